// Saved programs: when their code is used, and when their source is compiled again.
#include "api/saved_file.h"
#include "heddle/inspect.h"
#include "ir/digest.h"
#include "test/unit/harness/embedding.h"

#include <stdlib.h>

static const char PROGRAM[] = "entry gather(xs: [n]i32, places: [m]i64) -> [m]i32 {\n"
                              "  yield map(places) |place| { yield xs[place] }\n"
                              "}\n"
                              "entry centered(rows: [n][m]i32) -> [n][m]i32 {\n"
                              "  yield map(rows) |row| {\n"
                              "    total = reduce(row; init: 0i32) |a, b| { yield add(a, b) }\n"
                              "    yield map(row) |x| { yield sub(x, total) }\n"
                              "  }\n"
                              "}\n";

static Trap trap;
static Arena arena = {.trap = &trap};

static void tear_down(void) {
  free_context();
  arena_free(&arena);
}

// Leaves a new context, with no device.
static Bytes save(const char *text) {
  Bytes saved = {0};
  if (text) {
    SUCCEED(parse(text, &program));
  }
  SUCCEED(heddle_program_save(program, &saved.at, &saved.count));
  saved.at = arena_string(&arena, saved.at, saved.count);
  free_context();
  new_context();
  return saved;
}

static void load(Bytes saved, heddle_device device) {
  SUCCEED(heddle_program_load(context, saved.at, saved.count, &program));
  SUCCEED(heddle_context_open(context, device, 0, NULL));
}

static void expect_gather_to_work(void) {
  ck_assert_str_eq(heddle_program_entry_at(program, 0)->parameters[0].declaration, "xs: [n]i32");
  heddle_value result = {0};
  EXPECT(heddle_call(program, "gather", ARGUMENTS(I32S(10, 20), I64S(2)), &result, 1),
         HEDDLE_FAILED, "out of bounds");
  heddle_location place = heddle_error_location(context);
  ck_assert(strcmp(place.file, "test.hed") == 0 && place.line == 2 && place.column == 37);
  SUCCEED(heddle_call(program, "gather", ARGUMENTS(I32S(10, 20), I64S(1, 1, 0)), &result, 1));
  expect_result(&result, I32S(20, 20, 10));
  int64_t size = 0;
  if (heddle_device_name(context)) {
    SUCCEED(heddle_result_sizes(program, "gather", ARGUMENTS(I32S(1), I64S(0, 0)), &size, 1));
    ck_assert_int_eq(size, 2);
  }
}

static void expect_warning(const char *part) {
  heddle_warning warning;
  ck_assert(heddle_program_warning(program, 0, &warning));
  ck_assert_msg(strstr(warning.message, part), "%s", warning.message);
  ck_assert(!heddle_program_warning(program, 1, &warning));
}

static const char *emit(heddle_output output) {
  const char *text = NULL;
  SUCCEED(heddle_program_emit(program, output, &text));
  return arena_format(&arena, "%s", text);
}

// LLVM 19 numbers the calls in its comments by a counter that lasts as long as the process.
static const char *emit_ptx_without_comments(void) {
  char *ptx = arena_format(&arena, "%s", emit(HEDDLE_OUTPUT_PTX));
  char *end = ptx;
  for (const char *at = ptx; *at;) {
    if (strncmp(at, "//", 2) == 0) {
      at += strcspn(at, "\n");
    } else {
      *end++ = *at++;
    }
  }
  *end = '\0';
  return ptx;
}

START_TEST(the_code_is_used_where_it_can_be) {
  SUCCEED(heddle_set_tuning(context, "block_size", "64"));
  Bytes saved = save(PROGRAM);
  SUCCEED(heddle_set_tuning(context, "block_size", "64"));
  load(saved, _i == 0 ? HEDDLE_DEVICE_SIMULATOR : HEDDLE_DEVICE_INTERPRETER);
  expect_gather_to_work();
  ck_assert(!heddle_program_warning(program, 0, &(heddle_warning){0}));
}

START_TEST(any_damage_is_an_error) {
  Bytes saved = save(PROGRAM);
  for (size_t at = 20; at < saved.count; at += saved.count / 50) {
    EXPECT(heddle_program_load(context, saved.at, at, &program), HEDDLE_REJECTED, "cut short");
    ((char *)saved.at)[at] ^= 1;
    EXPECT(heddle_program_load(context, saved.at, saved.count, &program), HEDDLE_REJECTED,
           "damaged");
    ((char *)saved.at)[at] ^= 1;
  }
}

START_TEST(the_source_compiles_to_the_same_code) {
  SUCCEED(heddle_set_option(context, "deterministic", "on"));
  SUCCEED(heddle_set_tuning(context, "block_size", "64"));
  SUCCEED(parse(PROGRAM, &program));
  const char *manifest = emit(HEDDLE_OUTPUT_MANIFEST);
  const char *ptx = emit_ptx_without_comments();
  load(save(NULL), HEDDLE_DEVICE_SIMULATOR);
  ck_assert_str_eq(emit(HEDDLE_OUTPUT_MANIFEST), manifest);
  ck_assert(strcmp(emit_ptx_without_comments(), ptx) == 0);
}

// Changes the code as if another release, or another kind of host, had written it.
static Bytes with_code_changed(Bytes file, const char *old, const char *new) {
  SavedProgram saved = saved_file_decode(&arena, &arena, file);
  char *code = arena_string(&arena, saved.code.at, saved.code.count);
  size_t sealed = saved.code.count - sizeof(Digest);
  char *found = memmem(code, sealed, old, strlen(old));
  ck_assert_ptr_nonnull(found);
  memcpy(found, new, strlen(old));
  Digest checksum = digest_bytes((Digest){0}, (Bytes){code, sealed});
  memcpy(code + sealed, &checksum, sizeof checksum);
  saved.code.at = code;
  return saved_file_encode(&arena, &saved);
}

START_TEST(code_that_cannot_be_linked_is_compiled_again) {
  // The first bytes that are 1 and 3 are the versions of the encoding and of the interface.
  static const char *const CHANGES[][3] = {
      {"\001", "\011", "has format 9.3"},
      {"\003", "\011", "has format 1.9"},
      {"Linux", "Plan9", "Plan9"},
      {"heddle_rt_launch", "heddle_rt_absent", "cannot link"},
  };
  const char *const *change = CHANGES[_i];
  load(with_code_changed(save(PROGRAM), change[0], change[1]), HEDDLE_DEVICE_SIMULATOR);
  ck_assert_str_eq(heddle_error_message(context), "");
  expect_gather_to_work();
  expect_warning(change[2]);
}

START_TEST(code_for_other_settings_is_compiled_again) {
  SUCCEED(heddle_set_tuning(context, "scan", "two-pass"));
  Bytes saved = save(PROGRAM);
  SUCCEED(heddle_set_tuning(context, "block_size", "64"));
  load(saved, HEDDLE_DEVICE_SIMULATOR);
  expect_gather_to_work();
  expect_warning("asks for block_size=64");
  const char *manifest = emit(HEDDLE_OUTPUT_MANIFEST);
  ck_assert(strstr(manifest, "scan: two-pass") && strstr(manifest, "block_size: 64"));
}

static bool centers_in_threads(void) {
  heddle_value rows = {HEDDLE_I32, 2, (int64_t[]){2, 2}, .data = (int32_t[]){1, 2, 3, 4}};
  heddle_value result = {0};
  heddle_timing timing;
  SUCCEED(heddle_timing_start(context, true));
  SUCCEED(heddle_call(program, "centered", &rows, 1, &result, 1));
  SUCCEED(heddle_timing_stop(context, &timing));
  expect_result(&result, I32S(-2, -1, -4, -3));
  return timing.kernel_count == 1 && strstr(timing.kernels[0].name, "centered_map");
}

START_TEST(code_for_a_later_gpu_is_compiled_again_with_its_tuning) {
  SUCCEED(heddle_set_option(context, "arch", "sm_100"));
  SUCCEED(heddle_set_tuning(context, "map_5_9.thread_from", "1"));
  load(save(PROGRAM), HEDDLE_DEVICE_SIMULATOR);
  ck_assert(centers_in_threads());
  expect_warning("compiled for sm_100, and the device is an sm_90");
  expect_gather_to_work();
  Bytes again = save(NULL);
  load(again, HEDDLE_DEVICE_SIMULATOR);
  ck_assert(centers_in_threads());
  SUCCEED(heddle_program_tune(program, "map_5_9.thread_from", 1000));
  ck_assert(!centers_in_threads());
}

// As a later release would find it, once it has dropped a value and cannot use the code.
START_TEST(a_saved_tuning_value_that_is_gone_is_passed_over) {
  SavedProgram saved = saved_file_decode(&arena, &arena, save(PROGRAM));
  saved.launch_values = "scan.blocks=4";
  load(saved_file_encode(&arena, &saved), HEDDLE_DEVICE_SIMULATOR);
  expect_gather_to_work();
  expect_warning("no tuning value 'scan.blocks'");
}

START_TEST(a_lower_level_is_saved_as_code_alone) {
  SUCCEED(heddle_set_option(context, "arch", "sm_100"));
  load(save("#[level(segop)] entry f() -> i64 { yield 7 }"), HEDDLE_DEVICE_SIMULATOR);
  EXPECT(heddle_call(program, "f", NULL, 0, &(heddle_value){0}, 1), HEDDLE_ENVIRONMENT,
         "compiled for sm_100, and the device is an sm_90");
}

static heddle_status tune_from_file(const char *values) {
  const char *text = arena_format(&arena, "version: 1\ntuning: {%s}\n", values);
  return heddle_program_parse_tuning(program, "tuning.yaml", text, strlen(text));
}

START_TEST(compiled_code_passes_over_old_names_and_refuses_wrong_ones) {
  load(save(PROGRAM), HEDDLE_DEVICE_SIMULATOR);
  EXPECT(tune_from_file("map_5_9.thraed_from: 1"), HEDDLE_REJECTED, "did you mean");
  EXPECT(heddle_program_tune(program, "scan.blocks", 1), HEDDLE_REJECTED, "no tuning value");
  ck_assert(!centers_in_threads());
  SUCCEED(tune_from_file("reduce_6_13.tile_from: 2, map_5_9.thread_from: 1"));
  expect_warning("no tuning value 'reduce_6_13.tile_from'");
  ck_assert(centers_in_threads());
}

START_TEST(a_kernel_that_entries_share_fails_at_the_place_of_each) {
  load(save("entry a(xs: [n]i32) -> [n]i32 { yield map(xs) |x| { yield xs[x] } }\n"
            "entry b(ys: [m]i32) -> [m]i32 { yield map(ys) |y| { yield ys[y] } }\n"),
       HEDDLE_DEVICE_SIMULATOR);
  for (uint32_t line = 1; line <= 2; line++) {
    EXPECT(
        heddle_call(program, line == 1 ? "a" : "b", ARGUMENTS(I32S(0, 9)), &(heddle_value){0}, 1),
        HEDDLE_FAILED, "position 9");
    ck_assert_uint_eq(heddle_error_location(context).line, line);
  }
  const heddle_kernel *kernels = NULL;
  size_t count = 0;
  SUCCEED(heddle_program_kernels(program, &kernels, &count));
  ck_assert(count == 1 && kernels[0].line_count == 2);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, new_context, tear_down);
  tcase_add_loop_test(tests, the_code_is_used_where_it_can_be, 0, 2);
  tcase_add_test(tests, a_kernel_that_entries_share_fails_at_the_place_of_each);
  tcase_add_test(tests, any_damage_is_an_error);
  tcase_add_test(tests, the_source_compiles_to_the_same_code);
  tcase_add_loop_test(tests, code_that_cannot_be_linked_is_compiled_again, 0, 4);
  tcase_add_test(tests, code_for_other_settings_is_compiled_again);
  tcase_add_test(tests, code_for_a_later_gpu_is_compiled_again_with_its_tuning);
  tcase_add_test(tests, a_saved_tuning_value_that_is_gone_is_passed_over);
  tcase_add_test(tests, a_lower_level_is_saved_as_code_alone);
  tcase_add_test(tests, compiled_code_passes_over_old_names_and_refuses_wrong_ones);
}
