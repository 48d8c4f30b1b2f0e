// Programs that release 0.1 saved still run, and give what their sources give on the interpreter.
#include "test/unit/harness/embedding.h"

#include <stdio.h>
#include <stdlib.h>

enum {
  COUNT = 3000, // Several tiles, so that blocks look back and share a reduction.
  MAX_RESULTS = 2,
  MAX_FILE_BYTES = 1 << 20,
};

static const char *const PROGRAMS[] = {"collectives", "host", "memory", "nest", "stack"};

static int64_t numbers[COUNT];
static const heddle_value NUMBERS = {HEDDLE_I64, 1, &(const int64_t){COUNT}, .data = numbers};

static char contents[MAX_FILE_BYTES];

static size_t read_file(const char *name, const char *suffix) {
  char path[FILENAME_MAX];
  snprintf(path, sizeof path, "%s/test/released/0.1/%s%s", SOURCE_FOLDER, name, suffix);
  FILE *file = fopen(path, "rb");
  ck_assert_ptr_nonnull(file);
  size_t bytes = fread(contents, 1, sizeof contents - 1, file);
  fclose(file);
  contents[bytes] = '\0';
  return bytes;
}

static void set_up(void) {
  setenv("PTXSIM_CHECK", "1", true);
  for (int64_t i = 0; i < COUNT; i++) {
    numbers[i] = (i * i + 7) % COUNT;
  }
  new_context();
}

static void load(const char *name) {
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, NULL));
  size_t bytes = read_file(name, ".saved");
  SUCCEED(heddle_program_load(context, contents, bytes, &program));
}

static void interpret(const char *name, const heddle_entry *entry, heddle_value *results) {
  heddle_context *interpreter = heddle_context_new();
  heddle_program *source = NULL;
  size_t bytes = read_file(name, ".hed");
  ck_assert(!heddle_context_open(interpreter, HEDDLE_DEVICE_INTERPRETER, 0, NULL));
  ck_assert(!heddle_program_parse(interpreter, HEDDLE_FORMAT_HED, name, contents, bytes, &source));
  ck_assert(!heddle_call(source, entry->name, &NUMBERS, 1, results, entry->result_count));
  heddle_program_free(source);
  heddle_context_free(interpreter);
}

static void expect_what_source_gives(const char *name, const heddle_entry *entry) {
  heddle_value wanted[MAX_RESULTS] = {{0}};
  heddle_value found[MAX_RESULTS] = {{0}};
  interpret(name, entry, wanted);
  SUCCEED(heddle_call(program, entry->name, &NUMBERS, 1, found, entry->result_count));
  for (size_t i = 0; i < entry->result_count; i++) {
    int64_t count = 1;
    for (size_t axis = 0; axis < wanted[i].rank; axis++) {
      ck_assert_int_eq(found[i].sizes[axis], wanted[i].sizes[axis]);
      count *= wanted[i].sizes[axis];
    }
    expect_result(&found[i], (heddle_value){HEDDLE_I64, 1, &count, .data = wanted[i].data});
    heddle_value_release(&wanted[i]);
  }
}

START_TEST(every_entry_gives_what_its_source_does) {
  load(PROGRAMS[_i]);
  ck_assert_ptr_nonnull(heddle_program_entry_at(program, 0));
  for (size_t i = 0; heddle_program_entry_at(program, i); i++) {
    expect_what_source_gives(PROGRAMS[_i], heddle_program_entry_at(program, i));
  }
}

START_TEST(failures_keep_their_messages_and_places) {
  load("host");
  heddle_value result = {0};
  EXPECT(heddle_call(program, "last", ARGUMENTS(I64S(1)), &result, 1), HEDDLE_FAILED,
         "too few: 1 and 2.5");
  EXPECT(heddle_call(program, "gather", ARGUMENTS(I64S(0, 9)), &result, 1), HEDDLE_FAILED,
         "position 9 is out of bounds for size 2");
  result.flags = HEDDLE_ON_DEVICE;
  SUCCEED(heddle_call(program, "gather", ARGUMENTS(I64S(0, 9)), &result, 1));
  EXPECT(heddle_sync(context), HEDDLE_FAILED, "in call 3, of 'gather'");
  ck_assert_str_eq(heddle_error_location(context).file, "host.hed");
  ck_assert_uint_eq(heddle_error_location(context).line, 2);
  heddle_value_release(&result);
}

START_TEST(result_sizes_and_buffers_work) {
  load("host");
  int64_t size = 0;
  SUCCEED(heddle_result_sizes(program, "gather", &NUMBERS, 1, &size, 1));
  ck_assert_int_eq(size, COUNT);
  heddle_value buffer = to_device(I64S(0, 0));
  SUCCEED(heddle_call(program, "gather", ARGUMENTS(I64S(1, 1)), &buffer, 1));
  expect_result(&buffer, I64S(1, 1));
}

START_TEST(a_full_heap_is_an_error_that_tuning_mends) {
  load("memory");
  SUCCEED(heddle_program_tune(program, "heap_bytes", 256));
  EXPECT(heddle_call(program, "on_heap", &NUMBERS, 1, &(heddle_value){0}, 1), HEDDLE_FAILED,
         "heap");
  SUCCEED(heddle_program_tune(program, "heap_bytes", 1 << 24));
  expect_what_source_gives("memory", heddle_program_entry_at(program, 1));
}

START_TEST(a_tuning_file_chooses_the_version_that_runs) {
  load("nest");
  size_t bytes = read_file("nest", ".tuning.yaml");
  SUCCEED(heddle_program_parse_tuning(program, "nest.tuning.yaml", contents, bytes));
  ck_assert(!heddle_program_warning(program, 0, &(heddle_warning){0}));
  heddle_timing timing;
  SUCCEED(heddle_timing_start(context, true));
  expect_what_source_gives("nest", heddle_program_entry_at(program, 0));
  SUCCEED(heddle_timing_stop(context, &timing));
  ck_assert_str_eq(timing.kernels[0].name, "kernel_centered_map_1");
}

START_TEST(with_no_source_nothing_is_compiled_again) {
  load("host");
  const char *text = NULL;
  EXPECT(heddle_program_emit(program, HEDDLE_OUTPUT_IR, &text), HEDDLE_REJECTED, "has no IR");
  heddle_program *other = NULL;
  size_t bytes = read_file("host", ".saved");
  SUCCEED(heddle_set_tuning(context, "block_size", "32"));
  EXPECT(heddle_program_load(context, contents, bytes, &other), HEDDLE_REJECTED,
         "asks for block_size=32");
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, set_up, free_context);
  tcase_add_loop_test(tests, every_entry_gives_what_its_source_does, 0,
                      sizeof PROGRAMS / sizeof PROGRAMS[0]);
  tcase_add_test(tests, failures_keep_their_messages_and_places);
  tcase_add_test(tests, result_sizes_and_buffers_work);
  tcase_add_test(tests, a_full_heap_is_an_error_that_tuning_mends);
  tcase_add_test(tests, a_tuning_file_chooses_the_version_that_runs);
  tcase_add_test(tests, with_no_source_nothing_is_compiled_again);
}
