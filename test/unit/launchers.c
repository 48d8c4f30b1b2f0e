// What is lowered and compiled, and when: each launcher and each kernel once, and only if it runs.
#include "api/jit/internal.h"
#include "api/program.h"
#include "heddle/variants.h"
#include "runtime/internal.h"
#include "test/unit/harness/embedding.h"

static const char CHOICE[] =
    "entry main(k: i64, xs: [n]i32) -> [n]i32 {\n"
    "  ys = if(eq(k, 0)) { yield map(xs) |x| { yield add(x, x) } } else {\n"
    "    yield if(eq(k, 1)) { yield map(xs) |x| { yield mul(x, x) } } else {\n"
    "      yield if(eq(k, 2)) { yield map(xs) |y| { yield add(y, y) } } else {\n"
    "        yield map(xs) |x| { yield xs[x] }\n"
    "  }}}\n"
    "  yield ys\n"
    "}\n";

static const CodeUnit *variant_unit(size_t index) {
  const CodeVariant *variant = code_cache_entry(program_code(program), "main")->variants;
  while (index-- > 0) {
    variant = variant->next;
  }
  return &variant->unit;
}

#define EXPECT_WORK(unit, lowered, compiled)                                                       \
  do {                                                                                             \
    ck_assert_uint_eq((unit)->lowerings, lowered);                                                 \
    ck_assert_uint_eq((unit)->compilations, compiled);                                             \
  } while (0)

static void choose(int64_t arm, heddle_value argument, heddle_value expected) {
  heddle_value result = {0};
  SUCCEED(heddle_call(program, "main", ARGUMENTS(I64(arm), argument), &result, 1));
  expect_result(&result, expected);
}

// The entry is one lowering and one compilation. A launcher is one more of each, and so is the
// compilation of its kernel.
START_TEST(an_arm_is_lowered_when_it_first_runs) {
  start(HEDDLE_DEVICE_SIMULATOR, CHOICE);
  choose(0, I32S(1, 3), I32S(2, 6));
  const CodeUnit *unit = variant_unit(0);
  ck_assert_uint_eq(unit->entry.links.calls.count, 4);
  ck_assert_uint_eq(unit->entry.links.launchers.count, 3);
  EXPECT_WORK(unit, 2, 3);
  choose(2, I32S(1, 3), I32S(2, 6));
  EXPECT_WORK(unit, 2, 3);
  choose(1, I32S(1, 3), I32S(1, 9));
  choose(1, I32S(2, 4, 5), I32S(4, 16, 25));
  EXPECT_WORK(unit, 3, 5);
}

START_TEST(what_has_been_compiled_keeps_no_ir) {
  start(HEDDLE_DEVICE_SIMULATOR, CHOICE);
  choose(1, I32S(1, 3), I32S(1, 9));
  const CodeUnit *unit = variant_unit(0);
  ck_assert_ptr_null(unit->draft.arena.chunks);
  for (size_t i = 0; i < unit->entry.links.launchers.count; i++) {
    ck_assert_ptr_null(unit->launchers[i].lowered.arena.chunks);
  }
}

START_TEST(a_precompiled_call_lowers_nothing) {
  start(HEDDLE_DEVICE_SIMULATOR, CHOICE);
  SUCCEED(heddle_program_precompile(program, "main", ARGUMENTS(I64(0), I32S(1, 0))));
  size_t compilations = variant_unit(0)->compilations;
  choose(3, I32S(1, 0), I32S(0, 1));
  EXPECT_WORK(variant_unit(0), 4, compilations);
}

// The second variant differs only in an argument that the map does not read.
START_TEST(variants_share_launchers_and_kernels) {
  start(HEDDLE_DEVICE_SIMULATOR, "entry main(k: i64, xs: [n]i32, ys: [m]i32) -> [?]i32 {\n"
                                 "  yield if(eq(k, 0)) { yield map(xs) |x| { yield add(x, x) } }\n"
                                 "  else { yield map(ys) |y| { yield mul(y, y) } }\n"
                                 "}\n");
  static const int64_t NO_STEP = 0;
  heddle_value other = I32S(5, 6, 7);
  for (size_t i = 0; i < 2; i++) {
    heddle_value result = {0};
    SUCCEED(heddle_call(program, "main", ARGUMENTS(I64(0), I32S(1, 3), other), &result, 1));
    expect_result(&result, I32S(2, 6));
    other.strides = &NO_STEP;
  }
  EXPECT_WORK(variant_unit(0), 2, 3);
  EXPECT_WORK(variant_unit(1), 1, 1);
  const Residence *residence = &program->residence;
  ck_assert(residence->kernels && !residence->kernels->next);
}

START_TEST(a_failure_that_is_reported_later_names_its_launchers_place) {
  start(HEDDLE_DEVICE_SIMULATOR, CHOICE);
  heddle_value wild = to_device(I32S(1, 7));
  heddle_value results[2] = {{.flags = HEDDLE_ON_DEVICE}, {.flags = HEDDLE_ON_DEVICE}};
  SUCCEED(heddle_call(program, "main", ARGUMENTS(I64(3), wild), &results[0], 1));
  SUCCEED(heddle_call(program, "main", ARGUMENTS(I64(0), wild), &results[1], 1));
  EXPECT(heddle_sync(context), HEDDLE_FAILED, "7");
  ck_assert_uint_eq(heddle_error_location(context).line, 5);
  heddle_value_release(&results[0]);
  heddle_value_release(&results[1]);
  heddle_value_release(&wild);
}

START_TEST(an_error_in_a_late_kernel_is_returned) {
  SUCCEED(heddle_set_option(context, "math-library", "/nonexistent/math.bc"));
  start(HEDDLE_DEVICE_SIMULATOR,
        "entry main(k: i64, xs: [n]i32) -> [n]i32 {\n"
        "  yield if(eq(k, 0)) { yield map(xs) |x| { yield add(x, x) } }\n"
        "  else { yield map(xs) |x| { yield cast(erf(cast(x; to: f64)); to: i32) } }\n"
        "}\n");
  for (size_t i = 0; i < 2; i++) {
    EXPECT(heddle_call(program, "main", ARGUMENTS(I64(1), I32S(1)), &(heddle_value){0}, 1),
           HEDDLE_ENVIRONMENT, "math.bc");
    choose(0, I32S(1, 3), I32S(2, 6));
  }
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, new_context, free_context);
  tcase_add_test(tests, an_arm_is_lowered_when_it_first_runs);
  tcase_add_test(tests, what_has_been_compiled_keeps_no_ir);
  tcase_add_test(tests, a_precompiled_call_lowers_nothing);
  tcase_add_test(tests, variants_share_launchers_and_kernels);
  tcase_add_test(tests, a_failure_that_is_reported_later_names_its_launchers_place);
  tcase_add_test(tests, an_error_in_a_late_kernel_is_returned);
}
