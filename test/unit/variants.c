// The variant cache: which calls share code, and what happens at its limit and between threads.
#include "test/unit/harness/variants.h"
#include "api/program.h"

#include <pthread.h>
#include <stdlib.h>

static const char DOUBLE[] = "entry main(xs: [n]f32) -> [n]f32 {\n"
                             "  yield map(xs) |x| { yield add(x, x) }\n"
                             "}\n";
static const char COUNT_UP[] = "entry main(n: i64) -> [n]i64 { yield iota(n) }";

static heddle_variant variant_at(size_t index) {
  heddle_variant variant;
  ck_assert(heddle_program_variant(program, "main", index, &variant));
  return variant;
}

static heddle_value call_main(const heddle_value *arguments, size_t count) {
  heddle_value result = {0};
  SUCCEED(heddle_call(program, "main", arguments, count, &result, 1));
  return result;
}

static void count_up(int64_t count) {
  static const int64_t NUMBERS[] = {0, 1, 2, 3, 4};
  heddle_value result = call_main(ARGUMENTS(I64(count)));
  expect_result(&result, (heddle_value){HEDDLE_I64, 1, &count, .data = NUMBERS});
}

static heddle_value ramp_on_device(int64_t count) {
  static float numbers[1 << 15];
  for (int64_t i = 0; i < count; i++) {
    numbers[i] = (float)i;
  }
  return to_device((heddle_value){HEDDLE_F32, 1, &count, .data = numbers});
}

static heddle_value window(heddle_value whole, int64_t first, size_t rank, const int64_t *sizes) {
  return (heddle_value){HEDDLE_F32, rank, sizes, (const float *)whole.data + first,
                        .flags = HEDDLE_ON_DEVICE};
}

static void expect_ramp(heddle_value *result, int64_t count, int64_t first, int64_t step) {
  static float expected[1 << 15];
  for (int64_t i = 0; i < count; i++) {
    expected[i] = (float)(first + step * i);
  }
  expect_result(result, (heddle_value){HEDDLE_F32, 1, &count, .data = expected});
}

static const char *const SWITCHES[] = {"on", "off"};

START_TEST(a_result_has_the_size_of_its_own_call) {
  SUCCEED(heddle_set_option(context, "specialize", SWITCHES[_i]));
  start(HEDDLE_DEVICE_SIMULATOR, COUNT_UP);
  count_up(3);
  count_up(5);
  count_up(3);
  ck_assert_uint_eq(count_variants("main"), _i == 0);
  ck_assert_uint_eq(variant_at(0).compilations, 2);
}

// The simulator refuses a misaligned vector load.
START_TEST(one_program_takes_aligned_and_misaligned_views) {
  SUCCEED(heddle_set_option(context, "specialize", SWITCHES[_i]));
  start(HEDDLE_DEVICE_SIMULATOR, DOUBLE);
  heddle_value whole = ramp_on_device(1025);
  for (int64_t first = 0; first < 2; first++) {
    heddle_value result = call_main(ARGUMENTS(window(whole, first, 1, &(int64_t){1024})));
    expect_ramp(&result, 1024, 2 * first, 2);
  }
  ck_assert_uint_eq(count_variants("main"), _i == 0 ? 2 : 0);
  heddle_value_release(&whole);
}

// Blocks start in any order, and those after the failing one look back at it.
START_TEST(a_scan_that_fails_neither_hangs_nor_spoils_the_next_call) {
  enum {
    COUNT = 1000000
  };
  static int32_t places[COUNT];
  setenv("PTXSIM_SEED", "5", 1);
  start(HEDDLE_DEVICE_SIMULATOR, "entry main(table: [k]i32, places: [n]i32) -> [n]i32 {\n"
                                 "  xs = map(places) |i| { yield table[cast(i; to: i64)] }\n"
                                 "  yield scan(xs; init: 0i32) |a, b| { yield add(a, b) }\n"
                                 "}\n");
  const heddle_value arguments[] = {I32S(1, 2, 3),
                                    {HEDDLE_I32, 1, &(int64_t){COUNT}, .data = places}};
  places[COUNT / 2] = 3;
  EXPECT(heddle_call(program, "main", arguments, 2, &(heddle_value){0}, 1), HEDDLE_FAILED,
         "out of bounds");
  places[COUNT / 2] = 0;
  heddle_value result = call_main(arguments, 2);
  for (int32_t i = 0; i < COUNT; i++) {
    places[i] = i + 1;
  }
  expect_result(&result, arguments[1]);
}

// Every pair chooses its code, and a sample of them runs it.
START_TEST(a_split_compiles_once_for_each_alignment) {
  start(HEDDLE_DEVICE_SIMULATOR, "entry main(xs: [n][h]f32, b: i64, s: i64) -> [b][s][h]f32 {\n"
                                 "  yield reshape(xs; shape: b, s, h)\n"
                                 "}\n");
  heddle_value whole = ramp_on_device(1 << 15);
  for (int64_t b = 2; b <= 100; b++) {
    for (int64_t s = 2; s <= 100; s++) {
      int64_t first = (b + s) % 4;
      const int64_t sizes[] = {b * s, 2 + b % 2};
      const heddle_value arguments[] = {window(whole, first, 2, sizes), I64(b), I64(s)};
      SUCCEED(heddle_program_precompile(program, "main", arguments, 3));
      if (b * s % 49 == 0) {
        heddle_value result = call_main(arguments, 3);
        ck_assert(result.sizes[0] == b && result.sizes[1] == s);
        expect_ramp(&result, sizes[0] * sizes[1], first, 1);
      }
    }
  }
  ck_assert_uint_eq(count_variants("main"), 2);
  ck_assert_str_eq(variant_at(1).cause.message,
                   "xs is contiguous, but not aligned to 16 bytes, unlike in variant 1");
  heddle_value_release(&whole);
}

START_TEST(each_variant_names_its_cause) {
  SUCCEED(heddle_set_option(context, "variant-limit", "2"));
  start(HEDDLE_DEVICE_SIMULATOR, COUNT_UP);
  count_up(4);
  count_up(1);
  count_up(0);
  count_up(2);
  ck_assert_str_eq(variant_at(0).cause.message, "the first call");
  ck_assert_str_eq(variant_at(1).cause.message,
                   "iota: axis 0 has one element, unlike in variant 1");
  ck_assert_uint_eq(variant_at(1).cause.location.column, 38);
  ck_assert(variant_at(2).is_generic && variant_at(2).cause.is_missed);
  ck_assert_str_eq(variant_at(2).cause.message,
                   "every result is empty, unlike in variant 1, but the limit of variants is 2");
  ck_assert(!heddle_program_variant(program, "main", 3, &(heddle_variant){0}));
}

START_TEST(arguments_that_fail_take_no_place_in_the_cache) {
  start(HEDDLE_DEVICE_SIMULATOR, COUNT_UP);
  EXPECT(heddle_call(program, "main", ARGUMENTS(I64(-2)), &(heddle_value){0}, 1), HEDDLE_FAILED,
         "iota");
  ck_assert_uint_eq(count_variants("main"), 0);
  count_up(2);
}

START_TEST(a_precompiled_call_compiles_nothing) {
  start(HEDDLE_DEVICE_SIMULATOR, COUNT_UP);
  SUCCEED(heddle_program_precompile(program, "main", ARGUMENTS(I64(INT64_C(1) << 40))));
  size_t compilations = variant_at(0).compilations;
  count_up(3);
  ck_assert(count_variants("main") == 1 && variant_at(0).compilations == compilations);
  EXPECT(heddle_program_precompile(program, "main", NULL, 0), HEDDLE_FAILED, "takes 1 argument");
  EXPECT(heddle_program_precompile(program, "main", ARGUMENTS(I32S(1))), HEDDLE_FAILED,
         "argument 1 of 'main' (n: i64) has another type");
}

START_TEST(a_device_is_refused_if_it_is_older_than_the_precompiled_code) {
  SUCCEED(heddle_set_option(context, "arch", "sm_100"));
  SUCCEED(parse(COUNT_UP, &program));
  SUCCEED(heddle_program_precompile(program, "main", ARGUMENTS(I64(3))));
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, NULL));
  EXPECT(heddle_call(program, "main", ARGUMENTS(I64(3)), &(heddle_value){0}, 1), HEDDLE_ENVIRONMENT,
         "compiled for sm_100, and the device is an sm_90");
}

// Each of these would give one element for every n.
START_TEST(a_specialised_program_is_not_taken_for_the_generic_code) {
  static const char REFUSAL[] = "has been specialised";
  start(HEDDLE_DEVICE_SIMULATOR, COUNT_UP);
  SUCCEED(heddle_program_specialize(program, "main", ARGUMENTS(I64(1))));
  const void *code = NULL;
  size_t bytes = 0;
  const char *header = NULL;
  EXPECT(heddle_program_save(program, &code, &bytes), HEDDLE_REJECTED, REFUSAL);
  EXPECT(heddle_program_emit_library(program, "up", &code, &bytes, &header), HEDDLE_REJECTED,
         REFUSAL);
  count_up(3);
}

// With room for one variant, the order decides which calls get the generic code. The sums round.
START_TEST(results_do_not_depend_on_the_order_of_calls) {
  static const char SUMS[] = "entry main(xs: [n][m]f32) -> [n]f32 {\n"
                             "  yield map(xs) |row| {\n"
                             "    parts = map(row) |x| { yield div(x, 7.0f32) }\n"
                             "    yield reduce(parts; init: 0.0f32) |a, b| { yield add(a, b) }\n"
                             "  }\n"
                             "}\n";
  static const struct {
    int64_t first;
    int64_t sizes[2];
  } CALLS[] = {{0, {3, 5000}}, {0, {40, 1}}, {1, {3, 5000}}};
  enum {
    CALL_COUNT = COUNT_OF(CALLS)
  };
  SUCCEED(heddle_set_option(context, "variant-limit", "1"));
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, NULL));
  heddle_value whole = ramp_on_device(1 << 15);
  heddle_value results[CALL_COUNT] = {0};
  for (size_t leader = 0; leader < CALL_COUNT; leader++) {
    heddle_program_free(program);
    SUCCEED(parse(SUMS, &program));
    for (size_t k = 0; k < CALL_COUNT; k++) {
      size_t i = (leader + k) % CALL_COUNT;
      heddle_value result = call_main(ARGUMENTS(window(whole, CALLS[i].first, 2, CALLS[i].sizes)));
      if (leader > 0) {
        expect_result(&results[i], result);
      }
      results[i] = result;
    }
    ck_assert(variant_at(1).is_generic);
  }
  for (size_t i = 0; i < CALL_COUNT; i++) {
    heddle_value_release(&results[i]);
  }
  heddle_value_release(&whole);
}

enum {
  THREADS = 6,
  KEYS = 3
};

typedef struct {
  pthread_t thread;
  pthread_barrier_t *start;
  CodeEntry *entry;
  size_t first_key;
  Trap trap;
  Status status;
  const JitCode *code[KEYS];
  const char *ptx[KEYS];
} Caller;

// The keys are those of an aligned, a misaligned and a strided argument.
static void ask_for_every_key(void *data) {
  static const uint64_t WORDS[KEYS][4] = {{0, 256, 9, 1}, {0, 260, 9, 1}, {0, 256, 9, 2}};
  Caller *caller = data;
  for (size_t i = 0; i < KEYS; i++) {
    size_t key = (caller->first_key + i) % KEYS;
    caller->code[key] = code_for_call(caller->entry, &caller->trap, WORDS[key]);
    const RuntimeCode *code = &caller->code[key]->runtime;
    caller->ptx[key] = code->supplier->kernel(code->source, &caller->trap, 0).ptx;
  }
}

static void *run_caller(void *data) {
  Caller *caller = data;
  pthread_barrier_wait(caller->start);
  caller->status = trap_run(&caller->trap, ask_for_every_key, caller);
  return NULL;
}

START_TEST(threads_that_share_a_cache_compile_each_variant_once) {
  SUCCEED(heddle_set_option(context, "variant-limit", "2"));
  SUCCEED(parse(DOUBLE, &program));
  CodeEntry *entry = code_cache_entry(program_code(program), "main");
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, THREADS);
  Caller callers[THREADS];
  for (size_t i = 0; i < THREADS; i++) {
    callers[i] = (Caller){.start = &barrier, .entry = entry, .first_key = i % KEYS};
    ck_assert_int_eq(pthread_create(&callers[i].thread, NULL, run_caller, &callers[i]), 0);
  }
  for (size_t i = 0; i < THREADS; i++) {
    pthread_join(callers[i].thread, NULL);
    ck_assert_msg(callers[i].status == STATUS_OK, "%s", callers[i].trap.message);
    for (size_t key = 0; key < KEYS; key++) {
      ck_assert(callers[i].code[key] == callers[0].code[key]);
      ck_assert(callers[i].ptx[key] == callers[0].ptx[key]);
    }
  }
  pthread_barrier_destroy(&barrier);
  ck_assert_uint_eq(count_variants("main"), 2);
  // Each compiles its host code, and its kernel unless another has already compiled the same one.
  for (size_t i = 0; i < KEYS; i++) {
    ck_assert_uint_ge(variant_at(i).compilations, 1);
    ck_assert_uint_le(variant_at(i).compilations, 2);
  }
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, new_context, free_context);
  tcase_add_loop_test(tests, a_result_has_the_size_of_its_own_call, 0, 2);
  tcase_add_loop_test(tests, one_program_takes_aligned_and_misaligned_views, 0, 2);
  tcase_add_test(tests, a_scan_that_fails_neither_hangs_nor_spoils_the_next_call);
  tcase_add_test(tests, a_split_compiles_once_for_each_alignment);
  tcase_add_test(tests, each_variant_names_its_cause);
  tcase_add_test(tests, arguments_that_fail_take_no_place_in_the_cache);
  tcase_add_test(tests, a_precompiled_call_compiles_nothing);
  tcase_add_test(tests, a_device_is_refused_if_it_is_older_than_the_precompiled_code);
  tcase_add_test(tests, a_specialised_program_is_not_taken_for_the_generic_code);
  tcase_add_test(tests, results_do_not_depend_on_the_order_of_calls);
  tcase_add_test(tests, threads_that_share_a_cache_compile_each_variant_once);
}
