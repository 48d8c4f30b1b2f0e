// The device heap, as an embedding program sees it. The simulated device has 8 MB, and runs work
// only once the host has waited for it.
#include "driver/api.h"
#include "test/unit/harness/embedding.h"

#include <stdlib.h>

static const char PROGRAM[] =
    "fn parity(i: i64, length: i64) -> i64 {\n"
    "  table = for(2; init: scratch(; type: i64; shape: length)) |j, t| {\n"
    "    yield update(t; at: j; value: j)\n"
    "  }\n"
    "  yield table[and(i, 1)]\n"
    "}\n"
    "fn count(bins: [2]i64, keys: [n]i64) -> [2]i64 {\n"
    "  yield hist(bins; at: keys; values: full(1; shape: n); init: 0) |a, b| { yield add(a, b) }\n"
    "}\n"
    "entry fixed(bins: [2]i64, n: i64, m: i64) -> [2]i64 {\n"
    "  yield count(bins, map(iota(n)) |i| { yield parity(i, m) })\n"
    "}\n"
    "entry varying(bins: [2]i64, n: i64, m: i64) -> [2]i64 {\n"
    "  yield count(bins, map(iota(n)) |i| { yield parity(i, add(m, and(i, 7))) })\n"
    "}\n"
    "entry at(xs: [n]i64, i: i64) -> [n]i64 { yield map(xs) |x| { yield xs[add(x, i)] } }\n";

static const char *const ENTRIES[] = {"fixed", "varying"};

static CUstream stream;

// What the test's allocator may hand out at once, and has.
static size_t quota = SIZE_MAX;
static size_t taken;
static int allocations;

static void *allocate(void *user, size_t bytes, void *in_stream) {
  ck_assert(!user && in_stream == stream);
  CUdeviceptr address = 0;
  if (bytes > quota - taken || cuMemAlloc_v2(&address, bytes) != CUDA_SUCCESS) {
    return NULL;
  }
  taken += bytes;
  allocations++;
  return (void *)(uintptr_t)address;
}

static void deallocate(void *user, void *memory, size_t bytes, void *in_stream) {
  ck_assert(!user && cuStreamSynchronize(in_stream) == CUDA_SUCCESS);
  ck_assert_int_eq(cuMemFree_v2((uintptr_t)memory), CUDA_SUCCESS);
  taken -= bytes;
}

static void set_up(void) {
  setenv("PTXSIM_SEED", "1", true);
  setenv("PTXSIM_MEMORY", "8000000", true);
  ck_assert_int_eq(cuInit(0), CUDA_SUCCESS);
  new_context();
}

static void open_device(void) {
  CUcontext own = NULL;
  ck_assert_int_eq(cuCtxCreate_v2(&own, 0, 0), CUDA_SUCCESS);
  ck_assert_int_eq(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, own));
  SUCCEED(heddle_set_stream(context, stream));
  SUCCEED(parse(PROGRAM, &program));
}

// Adds 100 to each of two bins, in place, with 200 elements that need `length` words each.
static heddle_status count_into(heddle_value *bins, const char *entry, int64_t length) {
  heddle_value old = *bins;
  old.flags |= HEDDLE_DONATED;
  *bins = (heddle_value){.flags = HEDDLE_ON_DEVICE};
  heddle_status status =
      heddle_call(program, entry, ARGUMENTS(old, I64(200), I64(length)), bins, 1);
  heddle_value_release(&old);
  return status;
}

// The simulator never uses an address twice, so this grows with each allocation between two calls.
static CUdeviceptr next_address(void) {
  CUdeviceptr address = 0;
  ck_assert_int_eq(cuMemAlloc_v2(&address, 1), CUDA_SUCCESS);
  ck_assert_int_eq(cuMemFree_v2(address), CUDA_SUCCESS);
  return address;
}

// All threads fit at once with 1,000 words each, and take turns with 100,000.
START_TEST(a_repeated_call_allocates_nothing) {
  open_device();
  const char *entry = ENTRIES[_i % 2];
  int64_t length = _i < 2 ? 1000 : 100000;
  heddle_value bins = to_device(I64S(1, 2));
  SUCCEED(count_into(&bins, entry, length));
  CUdeviceptr first = next_address();
  CUdeviceptr second = next_address();
  SUCCEED(count_into(&bins, entry, length));
  SUCCEED(count_into(&bins, entry, length));
  ck_assert_uint_eq(next_address() - second, second - first);
  expect_result(&bins, I64S(301, 302));
}

START_TEST(a_call_whose_sizes_the_host_knows_does_not_wait) {
  open_device();
  heddle_value bins = to_device(I64S(0, 0));
  SUCCEED(count_into(&bins, "fixed", _i == 0 ? 1000 : 100000));
  ck_assert_int_eq(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  expect_result(&bins, I64S(100, 100));
}

START_TEST(threads_share_what_an_allocator_will_give) {
  SUCCEED(heddle_set_allocator(context, &(heddle_allocator){allocate, deallocate, NULL}));
  open_device();
  quota = 300000;
  heddle_value bins = to_device(I64S(0, 0));
  SUCCEED(count_into(&bins, ENTRIES[_i], 25000));
  expect_result(&bins, I64S(100, 100));
  ck_assert_int_gt(allocations, 0);
}

// The pool's idle blocks count as free, and go back to the driver when one element needs them.
START_TEST(one_element_may_take_nearly_all_memory_and_no_more) {
  open_device();
  heddle_value bins = to_device(I64S(0, 0));
  SUCCEED(count_into(&bins, ENTRIES[_i], 2000));
  SUCCEED(count_into(&bins, ENTRIES[_i], 900000));
  expect_elements(bins, I64S(200, 200));
  EXPECT(count_into(&bins, ENTRIES[_i], 1100000), HEDDLE_ENVIRONMENT,
         "out of device memory: the arrays of a single element need 88000");
  bins = to_device(I64S(0, 0));
  SUCCEED(count_into(&bins, ENTRIES[_i], 10));
  expect_result(&bins, I64S(100, 100));
}

// The first call's record is still unread when the second one's launch is refused memory.
START_TEST(a_refusal_is_no_failure_of_any_call) {
  open_device();
  heddle_value items = to_device(I64S(0, 1));
  heddle_value bins = to_device(I64S(0, 0));
  for (int round = 0; round < 3; round++) {
    heddle_value result = {.flags = HEDDLE_ON_DEVICE};
    SUCCEED(heddle_call(program, "at", ARGUMENTS(items, I64(0)), &result, 1));
    SUCCEED(count_into(&bins, "varying", 100000));
    heddle_value_release(&result);
  }
  SUCCEED(heddle_sync(context));
  expect_result(&bins, I64S(300, 300));
  heddle_value_release(&items);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, set_up, free_context);
  tcase_add_loop_test(tests, a_repeated_call_allocates_nothing, 0, 4);
  tcase_add_loop_test(tests, a_call_whose_sizes_the_host_knows_does_not_wait, 0, 2);
  tcase_add_loop_test(tests, threads_share_what_an_allocator_will_give, 0, 2);
  tcase_add_loop_test(tests, one_element_may_take_nearly_all_memory_and_no_more, 0, 2);
  tcase_add_test(tests, a_refusal_is_no_failure_of_any_call);
}
