// Compiling and calling through the public interface, with values in host memory.
#include "heddle/abi.h"
#include "heddle/inspect.h"
#include "test/unit/harness/embedding.h"

#include <locale.h>
#include <stdlib.h>

static const char GATHER[] = "entry gather(xs: [n]i32, places: [m]i64) -> [m]i32 {\n"
                             "  yield map(places) |place| { yield xs[place] }\n"
                             "}\n";
static const heddle_device DEVICES[] = {HEDDLE_DEVICE_INTERPRETER, HEDDLE_DEVICE_SIMULATOR};

static heddle_status gather(heddle_value items, heddle_value places, heddle_value *result) {
  return heddle_call(program, "gather", ARGUMENTS(items, places), result, 1);
}

START_TEST(entries_are_described_even_after_lowering) {
  const heddle_entry *entry = NULL;
  SUCCEED(parse(GATHER, &program));
  SUCCEED(heddle_program_lower(program));
  SUCCEED(heddle_program_entry(program, "gather", &entry));
  ck_assert_uint_eq(entry->parameter_count, 2);
  ck_assert_str_eq(entry->parameters[1].declaration, "places: [m]i64");
  ck_assert_uint_eq(entry->result_count, 1);
  ck_assert(entry->results[0].scalar == HEDDLE_I32 && entry->results[0].rank == 1);
  ck_assert(heddle_program_entry_at(program, 0) == entry && !heddle_program_entry_at(program, 1));
}

START_TEST(a_result_can_be_the_next_argument_and_its_buffer) {
  heddle_value result = {0};
  start(DEVICES[_i], GATHER);
  SUCCEED(gather(I32S(10, 20, 30), I64S(1, 2, 0), &result));
  const void *memory = result.data;
  SUCCEED(gather(result, I64S(1, 2, 0), &result));
  ck_assert_ptr_eq(result.data, memory);
  EXPECT(gather(result, I64S(1, 2), &result), HEDDLE_FAILED,
         "the buffer for result 1 of 'gather' ([m]i32) has the size 3 along axis 0, and needs 2");
  expect_result(&result, I32S(30, 10, 20));
}

START_TEST(host_arguments_may_have_any_strides_and_alignment) {
  start(DEVICES[_i], "entry same(xs: [n][m]i32) -> [n][m]i32 { yield xs }");
  const int32_t items[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  char bytes[sizeof items + 1];
  memcpy(bytes + 1, items, sizeof items);
  const struct {
    size_t first;
    int64_t strides[2];
    heddle_value expected;
  } cases[] = {
      {0, {3, 1}, I32S(0, 1, 2, 3, 4, 5)},   {0, {1, 2}, I32S(0, 2, 4, 1, 3, 5)},
      {5, {-3, -1}, I32S(5, 4, 3, 2, 1, 0)}, {1, {0, 1}, I32S(1, 2, 3, 1, 2, 3)},
      {4, {5, -2}, I32S(4, 2, 0, 9, 7, 5)},  {0, {6, 1}, I32S(0, 1, 2, 6, 7, 8)},
  };
  for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
    heddle_value matrix = {.scalar = HEDDLE_I32,
                           .rank = 2,
                           .sizes = (int64_t[]){2, 3},
                           .data = bytes + 1 + cases[i].first * sizeof *items,
                           .strides = cases[i].strides};
    heddle_value result = {0};
    SUCCEED(heddle_call(program, "same", &matrix, 1, &result, 1));
    expect_result(&result, cases[i].expected);
  }
}

START_TEST(a_call_works_after_one_that_failed) {
  heddle_value result = {0};
  start(DEVICES[_i], GATHER);
  EXPECT(gather(I32S(10, 20, 30), I64S(1, 3, 0), &result), HEDDLE_FAILED, "out of bounds");
  ck_assert_str_eq(heddle_error_location(context).file, "test.hed");
  ck_assert_uint_eq(heddle_error_location(context).line, 2);
  ck_assert(!result.owner && !result.data);
  SUCCEED(heddle_sync(context));
  SUCCEED(gather(I32S(10, 20, 30), I64S(1, 2, 0), &result));
  expect_result(&result, I32S(20, 30, 10));
}

// The failure interrupts kernels that share tickets, descriptors and counters between blocks.
START_TEST(scans_and_reductions_work_after_one_that_failed) {
  start(DEVICES[_i], "entry sums(n: i64, wrong: i64) -> i64 {\n"
                     "  ones = map(iota(n)) |i| {\n"
                     "    assert(ne(i, wrong); message: \"stopped at \", i)\n"
                     "    yield 1\n"
                     "  }\n"
                     "  counts = scan(ones; init: 0) |a, b| { yield add(a, b) }\n"
                     "  yield reduce(counts; init: 0) |a, b| { yield add(a, b) }\n"
                     "}\n");
  heddle_value result = {0};
  EXPECT(heddle_call(program, "sums", ARGUMENTS(I64(10000), I64(5000)), &result, 1), HEDDLE_FAILED,
         "stopped at 5000");
  SUCCEED(heddle_call(program, "sums", ARGUMENTS(I64(10000), I64(-1)), &result, 1));
  expect_result(&result, I64(50005000));
}

START_TEST(wrong_arguments_are_errors) {
  const int32_t items[] = {10, 20, 30};
  const int64_t three = 3;
  const struct {
    heddle_value value;
    const char *message;
  } cases[] = {
      {{HEDDLE_F32, 1, &three, .data = items}, "(xs: [n]i32) has rank 1 and type f32"},
      {{HEDDLE_I32, 0, .data = items}, "has rank 0 and type i32"},
      {{(heddle_scalar)99, 1, &three, .data = items}, "has an unknown scalar type"},
      {{HEDDLE_I32, 1, .data = items}, "has no sizes"},
      {{HEDDLE_I32, 1, &(int64_t){-1}, .data = items}, "has the size -1"},
      {{HEDDLE_I32, 1, &(int64_t){INT64_MAX}, .data = items}, "has too many elements"},
      {{HEDDLE_I32, 1, .sizes = &three}, "has no data"},
      {{HEDDLE_I32, 1, &three, items, .flags = 64}, "has flags that"},
  };
  heddle_value result = {0};
  start(DEVICES[_i], GATHER);
  for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
    EXPECT(gather(cases[i].value, I64S(0), &result), HEDDLE_FAILED, cases[i].message);
  }
  EXPECT(heddle_call(program, "gather", NULL, 0, &result, 1), HEDDLE_FAILED,
         "takes 2 arguments, not 0");
  EXPECT(heddle_call(program, "gather", ARGUMENTS(I32S(1), I64S(0)), &result, 2), HEDDLE_FAILED,
         "gives 1 result, not 2");
  EXPECT(heddle_call(program, "gahter", NULL, 0, &result, 1), HEDDLE_REJECTED, "mean 'gather'");
  result = I64S(0);
  EXPECT(gather(I32S(1), I64S(0), &result), HEDDLE_FAILED, "result 1 of 'gather' ([m]i32) has");
  result = I32S(0, 0);
  result.strides = &(int64_t){-1};
  EXPECT(gather(I32S(1), I64S(0, 0), &result), HEDDLE_FAILED, "is not dense");
}

START_TEST(a_rejected_program_leaves_its_location) {
  SUCCEED(parse(GATHER, &program));
  heddle_program *rejected = program;
  EXPECT(parse("entry main() -> i32 {\n  yield nothing\n}", &rejected), HEDDLE_REJECTED, "nothing");
  ck_assert_ptr_null(rejected);
  heddle_location location = heddle_error_location(context);
  ck_assert_str_eq(location.file, "test.hed");
  ck_assert(location.line == 2 && location.column == 9);
}

START_TEST(null_handles_are_errors) {
  const char *text = NULL;
  const void *bytes = NULL;
  size_t count = 0;
  heddle_value value = I64(1);
  const heddle_status statuses[] = {
      heddle_set_option(NULL, "arch", "sm_80"),
      heddle_set_tuning(NULL, "scan", "two-pass"),
      heddle_parse_tuning(NULL, "", "", 0),
      heddle_context_open(NULL, HEDDLE_DEVICE_SIMULATOR, 0, NULL),
      heddle_set_stream(NULL, NULL),
      heddle_set_allocator(NULL, NULL),
      heddle_sync(NULL),
      heddle_timing_start(NULL, 0),
      heddle_timing_stop(NULL, NULL),
      heddle_value_copy(NULL, &value, &value),
      heddle_value_from_dlpack(NULL, NULL, &value),
      heddle_value_to_dlpack(NULL, &value, NULL),
      heddle_value_to_legacy_dlpack(NULL, &value, NULL),
      heddle_program_parse(NULL, HEDDLE_FORMAT_HED, "", "", 0, &program),
      heddle_program_load(NULL, "", 0, &program),
      heddle_program_link(NULL, NULL, &program),
      heddle_builder_finish(heddle_builder_new(NULL), &program),
      heddle_program_lower(NULL),
      heddle_program_entry(NULL, "main", NULL),
      heddle_program_tune(NULL, "heap_bytes", 1),
      heddle_program_tuning_names(NULL, NULL, &count),
      heddle_program_emit(NULL, HEDDLE_OUTPUT_IR, &text),
      heddle_program_emit_library(NULL, "name", &bytes, &count, &text),
      heddle_program_save(NULL, &bytes, &count),
      heddle_call(NULL, "main", NULL, 0, &value, 1),
      heddle_result_sizes(NULL, "main", NULL, 0, NULL, 0),
  };
  for (size_t i = 0; i < sizeof statuses / sizeof statuses[0]; i++) {
    ck_assert_msg(statuses[i] == HEDDLE_REJECTED, "call %zu gave %d", i, statuses[i]);
  }
  ck_assert(!heddle_stream(NULL) && !heddle_device_name(NULL) && !heddle_program_entry_at(NULL, 0));
  ck_assert(!heddle_device_is_simulated(NULL) && !heddle_program_remark(NULL, 0, NULL));
  heddle_value_retain(NULL);
  heddle_value_release(NULL);
}

START_TEST(null_pointers_are_errors) {
  heddle_value value = {0};
  start(HEDDLE_DEVICE_SIMULATOR, GATHER);
  EXPECT(heddle_set_tuning(context, "scan", NULL), HEDDLE_REJECTED, "value is null");
  EXPECT(heddle_program_emit(program, HEDDLE_OUTPUT_IR, NULL), HEDDLE_REJECTED, "text is null");
  EXPECT(parse(GATHER, NULL), HEDDLE_REJECTED, "program is null");
  EXPECT(heddle_call(program, NULL, NULL, 2, &value, 1), HEDDLE_REJECTED, "name is null");
  EXPECT(heddle_call(program, "gather", NULL, 2, &value, 1), HEDDLE_REJECTED, "arguments is null");
  EXPECT(gather(I32S(1), I64S(0), NULL), HEDDLE_REJECTED, "results is null");
  EXPECT(heddle_value_copy(context, NULL, &value), HEDDLE_REJECTED, "from is null");
  EXPECT(heddle_timing_stop(context, NULL), HEDDLE_REJECTED, "timing is null");
  EXPECT(heddle_program_save(program, NULL, NULL), HEDDLE_REJECTED, "saved is null");
}

START_TEST(calls_out_of_order_are_errors) {
  heddle_value result = {0};
  SUCCEED(parse(GATHER, &program));
  EXPECT(gather(I32S(1), I64S(0), &result), HEDDLE_REJECTED, "no open device");
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_INTERPRETER, 0, NULL));
  EXPECT(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, NULL), HEDDLE_REJECTED,
         "already");
  EXPECT(heddle_timing_start(context, 0), HEDDLE_REJECTED, "not the interpreter");
  SUCCEED(heddle_program_lower(program));
  EXPECT(heddle_program_run_pass(program, "fuse"), HEDDLE_REJECTED, "has been lowered");
  SUCCEED(gather(I32S(1), I64S(0), &result));
  expect_result(&result, I32S(1));
}

START_TEST(one_program_compiles_for_several_targets) {
  const char *text = NULL;
  SUCCEED(parse(GATHER, &program));
  SUCCEED(heddle_set_option(context, "arch", "sm_80"));
  SUCCEED(heddle_program_emit(program, HEDDLE_OUTPUT_PTX, &text));
  ck_assert_ptr_nonnull(strstr(text, ".target sm_80"));
  SUCCEED(heddle_set_option(context, "arch", "sm_75"));
  SUCCEED(heddle_program_emit(program, HEDDLE_OUTPUT_PTX, &text));
  ck_assert_ptr_nonnull(strstr(text, ".target sm_75"));
  const heddle_kernel *kernels = NULL;
  size_t count = 0;
  SUCCEED(heddle_program_kernels(program, &kernels, &count));
  ck_assert_uint_ge(count, 1);
  ck_assert_ptr_nonnull(strstr(text, kernels[0].name));
  ck_assert_uint_eq(kernels[0].lines[0].line, 2);
  SUCCEED(heddle_program_emit(program, HEDDLE_OUTPUT_IR, &text));
  ck_assert_ptr_nonnull(strstr(text, "map(places)"));
}

START_TEST(a_library_for_another_runtime_is_refused) {
  heddle_library library = {.abi_version = HEDDLE_ABI_VERSION + 1, .compiler_version = "9.9.9"};
  EXPECT(heddle_program_link(context, &library, &program), HEDDLE_REJECTED,
         "compiled by heddle 9.9.9 for version");
  ck_assert_ptr_null(program);
}

START_TEST(result_sizes_are_known_unless_they_depend_on_elements) {
  start(HEDDLE_DEVICE_SIMULATOR,
        "entry f(xs: [n]i64, k: i64) -> [?]i64, i64, [?][?]i64, [?]i64, [?]i64 {\n"
        "  assert(ge(k, 0); message: \"k is \", k)\n"
        "  sum = reduce(xs; init: 0) |a, b| { yield add(a, b) }\n"
        "  scaled = map(concat(xs, xs)) |x| { yield mul(x, sum) }\n"
        "  doubled = for(k; init: xs) |i, ys| { yield concat(ys, ys) }\n"
        "  power = while(1) |p| { yield lt(p, n) } do |p| { yield mul(p, 2) }\n"
        "  yield scaled, sum, full(0; shape: sum, add(k, 1)), doubled, iota(power)\n"
        "}\n");
  heddle_value shape = {.scalar = HEDDLE_I64, .rank = 1, .sizes = &(int64_t){5}};
  int64_t sizes[5];
  SUCCEED(heddle_result_sizes(program, "f", ARGUMENTS(shape, I64(3)), sizes, 5));
  ck_assert_int_eq(memcmp(sizes, (int64_t[]){10, -1, 4, 40, 8}, sizeof sizes), 0);
  EXPECT(heddle_result_sizes(program, "f", ARGUMENTS(shape, I64(-2)), sizes, 5), HEDDLE_FAILED,
         "k is -2");
  EXPECT(heddle_result_sizes(program, "f", ARGUMENTS(shape, I64(3)), sizes, 4), HEDDLE_FAILED,
         "gives 5 sizes, not 4");
}

START_TEST(launch_time_tuning_is_listed_and_set_between_calls) {
  SUCCEED(heddle_set_tuning(context, "knob", "5"));
  start(HEDDLE_DEVICE_SIMULATOR,
        "#[level(segop)] entry f() -> i64 { yield tuning(7; name: \"knob\") }");
  heddle_value result = {0};
  SUCCEED(heddle_call(program, "f", NULL, 0, &result, 1));
  expect_result(&result, I64(5));
  const char *const *names = NULL;
  size_t count = 0;
  SUCCEED(heddle_program_tuning_names(program, &names, &count));
  ck_assert(count == 1 && strcmp(names[0], "knob") == 0);
  SUCCEED(heddle_program_tune(program, "knob", 0));
  SUCCEED(heddle_call(program, "f", NULL, 0, &result, 1));
  expect_result(&result, I64(0));
  SUCCEED(heddle_program_tune(program, "knob", -1));
  SUCCEED(heddle_call(program, "f", NULL, 0, &result, 1));
  expect_result(&result, I64(7));
  EXPECT(heddle_program_tune(program, "block_size", 64), HEDDLE_REJECTED,
         "no tuning value 'block_size' at launch");
}

#ifdef LOCALE_FOLDER
START_TEST(numbers_do_not_follow_the_callers_locale) {
  setenv("LOCPATH", LOCALE_FOLDER, 1);
  ck_assert(setlocale(LC_NUMERIC, "comma"));
  start(DEVICES[_i], "entry scale(xs: [n]f32) -> [n]f32 {\n"
                     "  assert(gt(n, 1); message: \"found \", 0.25f64)\n"
                     "  yield map(xs) |x| { yield mul(x, 1.5f32) }\n"
                     "}\n");
  const char *text = NULL;
  SUCCEED(heddle_program_emit(program, HEDDLE_OUTPUT_IR, &text));
  ck_assert(strstr(text, "1.5f32"));
  heddle_value result = {0};
  EXPECT(heddle_call(program, "scale", ARGUMENTS(LIST(HEDDLE_F32, float, 1)), &result, 1),
         HEDDLE_FAILED, "found 0.25");
  SUCCEED(heddle_call(program, "scale", ARGUMENTS(LIST(HEDDLE_F32, float, 1, 2)), &result, 1));
  expect_result(&result, LIST(HEDDLE_F32, float, 1.5F, 3));
}
#endif

void add_tests(TCase *tests) {
  int device_count = sizeof DEVICES / sizeof DEVICES[0];
  tcase_add_checked_fixture(tests, new_context, free_context);
  tcase_add_test(tests, entries_are_described_even_after_lowering);
  tcase_add_loop_test(tests, a_result_can_be_the_next_argument_and_its_buffer, 0, device_count);
  tcase_add_loop_test(tests, host_arguments_may_have_any_strides_and_alignment, 0, device_count);
  tcase_add_loop_test(tests, a_call_works_after_one_that_failed, 0, device_count);
  tcase_add_loop_test(tests, scans_and_reductions_work_after_one_that_failed, 0, device_count);
  tcase_add_loop_test(tests, wrong_arguments_are_errors, 0, device_count);
  tcase_add_test(tests, a_rejected_program_leaves_its_location);
#ifdef LOCALE_FOLDER
  tcase_add_loop_test(tests, numbers_do_not_follow_the_callers_locale, 0, device_count);
#endif
  tcase_add_test(tests, null_handles_are_errors);
  tcase_add_test(tests, null_pointers_are_errors);
  tcase_add_test(tests, calls_out_of_order_are_errors);
  tcase_add_test(tests, one_program_compiles_for_several_targets);
  tcase_add_test(tests, a_library_for_another_runtime_is_refused);
  tcase_add_test(tests, result_sizes_are_known_unless_they_depend_on_elements);
  tcase_add_test(tests, launch_time_tuning_is_listed_and_set_between_calls);
}
