// The simulator and the system's driver in one process.
#include "test/unit/harness/embedding.h"

#include <dlfcn.h>

static const char PROGRAM[] =
    "entry double(xs: [n]i32) -> [n]i32 { yield map(xs) |x| { yield add(x, x) } }";

static void run_on_simulator(void) {
  start(HEDDLE_DEVICE_SIMULATOR, PROGRAM);
  heddle_value result = {0};
  SUCCEED(heddle_call(program, "double", ARGUMENTS(I32S(1, 2)), &result, 1));
  expect_result(&result, I32S(2, 4));
}

static void load_driver(void) {
  void *driver = dlopen(STAND_IN_PATH, RTLD_NOW);
  ck_assert_ptr_nonnull(driver);
  ck_assert_ptr_eq(dlopen("libcuda.so.1", RTLD_NOW), driver);
}

static void expect_cuda_to_reach_driver(void) {
  heddle_context *other = heddle_context_new();
  ck_assert_int_eq(heddle_context_open(other, HEDDLE_DEVICE_CUDA, 0, NULL), HEDDLE_ENVIRONMENT);
  ck_assert_ptr_nonnull(strstr(heddle_error_message(other), "cuInit failed with error 100"));
  heddle_context_free(other);
}

START_TEST(the_simulator_does_not_take_the_drivers_name) {
  run_on_simulator();
  ck_assert_ptr_null(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
  load_driver();
  expect_cuda_to_reach_driver();
}

START_TEST(the_simulator_opens_after_the_driver) {
  load_driver();
  expect_cuda_to_reach_driver();
  run_on_simulator();
  expect_cuda_to_reach_driver();
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, new_context, free_context);
  tcase_add_test(tests, the_simulator_does_not_take_the_drivers_name);
  tcase_add_test(tests, the_simulator_opens_after_the_driver);
}
