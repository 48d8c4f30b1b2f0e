// Calls on device memory, in the caller's context and streams. The simulator's schedule is hostile:
// work runs only once the host has waited for it, so a missing wait gives wrong values.
#include "driver/api.h"
#include "test/unit/harness/embedding.h"

#include <stdlib.h>

static const char PROGRAM[] =
    "entry double(xs: [n]i32) -> [n]i32 { yield map(xs) |x| { yield add(x, x) } }\n"
    "entry gather(xs: [n]i32, places: [m]i64) -> [m]i32 {\n"
    "  yield map(places) |place| { yield xs[place] }\n"
    "}\n"
    "entry set(xs: [n]i32, i: i64) -> [n]i32 { yield update(xs; at: i; value: -1i32) }\n"
    "entry set_first(xs: [n]i32, ys: [n]i32) -> [n]i32, [n]i32 {\n"
    "  yield update(xs; at: 0; value: -1i32), ys\n"
    "}\n"
    "fn guard(steps: [m]i64, i: i64, n: i64) -> [m]i64 {\n"
    "  yield map(steps) |step| { assert(lt(add(i, step), n); message: \"too far\") yield step }\n"
    "}\n"
    "entry put(xs: [n]i32, steps: [m]i64, i: i64, row: [1]i32) -> [n]i32 {\n"
    "  guard(steps, i, n)\n"
    "  yield #[unchecked] update(xs; at: i; value: -1i32)\n"
    "}\n"
    "entry put_row(xs: [n]i32, steps: [m]i64, i: i64, row: [k]i32) -> [n]i32 {\n"
    "  guard(steps, i, n)\n"
    "  yield #[unchecked] update_view(xs; start: i; axes: 0; step: 1; value: row)\n"
    "}\n"
    "entry swap(xs: [n]i32, ys: [n]i32) -> [n]i32, [n]i32 { yield ys, xs }\n"
    "entry tail(xs: [n]i32) -> [?]i32 { yield slice(xs; axis: 0; start: 1) }\n"
    "entry sum(xs: [n]i32) -> i32 { yield reduce(xs; init: 0i32) |a, b| { yield add(a, b) } }\n"
    "entry five(xs: [n]i32) -> i32, [n]i32 { yield 5i32, xs }\n"
    "entry length(xs: [n]i32) -> i64 { yield n }\n"
    "entry at(xs: [n]i64, i: i64) -> [n]i64 { yield map(xs) |x| { yield xs[add(x, i)] } }\n"
    "entry upto(k: i64) -> [k]i64 { yield iota(k) }\n"
    "entry upto_first(xs: [n]i64) -> [?]i64 { yield iota(xs[0]) }\n"
    "entry wait_then_at(xs: [n]i64) -> [?]i64 { yield map(iota(xs[0])) |i| { yield xs[i] } }\n"
    "fn halve(x: i64) -> i64 { yield while(x) |y| { yield ne(y, 1) } do |y| { yield div(y, 2) } }\n"
    "entry spin(xs: [n]i64) -> [n]i64 { yield map(xs) |x| { yield halve(x) } }\n"
    "entry repeat(xs: [n]i64) -> [n]i64 {\n"
    "  yield map(xs) |x| { yield for(sub(x, 1); init: 1) |i, a| { yield mul(a, a) } }\n"
    "}\n"
    "entry wild(xs: [n]i64) -> [n]i64 { yield map(xs) |x| { yield #[unchecked] xs[x] } }\n"
    "entry copied(xs: [n]i64) -> [n]i64 { yield map(xs) |x| { yield x } }\n"
    "entry all_small(xs: [n]i64) {\n"
    "  map(xs) |x| { assert(lt(x, 5); message: \"large\") yield x }\n"
    "  yield\n"
    "}\n"
    "entry either(xs: [n]i32, flips: bool) -> [n]i32, [n]i32 {\n"
    "  ups = scan(xs; init: 0i32) |a, b| { yield add(a, b) }\n"
    "  downs = map(xs) |x| { yield neg(x) }\n"
    "  yield if(flips) { yield downs, ups } else { yield ups, downs }\n"
    "}\n";

static CUcontext own_context;
static CUstream own_stream;

static struct {
  int allocations;
  int live;
  size_t misalignment;
  bool is_exhausted;
  CUstream reader; // If set, it must be idle whenever memory comes back.
} heap;

static void *allocate(void *user, size_t bytes, void *stream) {
  ck_assert(user == &heap && stream == heddle_stream(context));
  CUdeviceptr address = 0;
  if (heap.is_exhausted || cuMemAlloc_v2(&address, bytes + heap.misalignment) != CUDA_SUCCESS) {
    return NULL;
  }
  heap.allocations++;
  heap.live++;
  return (void *)(uintptr_t)(address + heap.misalignment);
}

static void deallocate(void *user, void *memory, size_t bytes, void *stream) {
  ck_assert(user == &heap && bytes > 0 && stream);
  ck_assert(!heap.reader || cuStreamQuery(heap.reader) == CUDA_SUCCESS);
  ck_assert_int_ne(cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE);
  ck_assert_int_eq(cuMemFree_v2((uintptr_t)memory - heap.misalignment), CUDA_SUCCESS);
  heap.live--;
}

// The second of two devices, so that nothing works by assuming the first.
static void set_up(void) {
  setenv("PTXSIM_SEED", "1", true);
  setenv("PTXSIM_DEVICES", "2", true);
  ck_assert_int_eq(cuInit(0), CUDA_SUCCESS);
  ck_assert_int_eq(cuCtxCreate_v2(&own_context, 0, 1), CUDA_SUCCESS);
  ck_assert_int_eq(cuStreamCreate(&own_stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  new_context();
}

static void open_on_own_stream(void) {
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, own_context));
  SUCCEED(heddle_set_stream(context, own_stream));
  SUCCEED(parse(PROGRAM, &program));
}

static void open_with_allocator(void) {
  SUCCEED(heddle_set_allocator(context, &(heddle_allocator){allocate, deallocate, &heap}));
  open_on_own_stream();
}

// A list in device memory of the test's own, `offset` bytes into an allocation.
static heddle_value borrowed(heddle_value list, size_t offset) {
  size_t bytes = (size_t)list.sizes[0] * (list.scalar == HEDDLE_I64 ? 8 : 4);
  CUdeviceptr address = 0;
  ck_assert_int_eq(cuMemAlloc_v2(&address, offset + bytes), CUDA_SUCCESS);
  ck_assert_int_eq(cuMemcpyHtoD_v2(address + offset, list.data, bytes), CUDA_SUCCESS);
  list.data = (const void *)(uintptr_t)(address + offset);
  list.flags = HEDDLE_ON_DEVICE;
  return list;
}

static heddle_value donated(heddle_value value) {
  value.flags |= HEDDLE_DONATED;
  return value;
}

static heddle_value call(const char *entry, const heddle_value *arguments, size_t count) {
  heddle_value result = {.flags = HEDDLE_ON_DEVICE};
  SUCCEED(heddle_call(program, entry, arguments, count, &result, 1));
  return result;
}

START_TEST(a_call_is_queued_in_the_callers_stream_and_does_not_wait) {
  open_on_own_stream();
  heddle_value items = borrowed(I32S(1, 2, 3), 0);
  heddle_value places = borrowed(I64S(2, 0), 0);
  heddle_value doubled = call("double", &items, 1);
  heddle_value result = call("gather", ARGUMENTS(doubled, places));
  heddle_value_release(&doubled);
  int32_t seen[2] = {0};
  ck_assert_int_eq(cuMemcpyDtoH_v2(seen, (uintptr_t)result.data, sizeof seen), CUDA_SUCCESS);
  ck_assert(seen[0] == 0 && seen[1] == 0);
  ck_assert_int_eq(cuStreamSynchronize(own_stream), CUDA_SUCCESS);
  ck_assert_int_eq(cuMemcpyDtoH_v2(seen, (uintptr_t)result.data, sizeof seen), CUDA_SUCCESS);
  ck_assert(seen[0] == 6 && seen[1] == 2);
  heddle_value_release(&result);
  CUcontext current = NULL;
  ck_assert(cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == own_context);
}

START_TEST(work_in_a_new_stream_follows_that_in_the_old) {
  open_on_own_stream();
  heddle_value first = call("double", ARGUMENTS(borrowed(I32S(1, 2), 0)));
  CUstream other = NULL;
  ck_assert_int_eq(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  SUCCEED(heddle_set_stream(context, other));
  heddle_value second = call("double", &first, 1);
  expect_result(&second, I32S(4, 8));
  heddle_value_release(&first);
}

START_TEST(a_stream_of_another_device_is_an_error) {
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, NULL));
  EXPECT(heddle_set_stream(context, own_stream), HEDDLE_ENVIRONMENT, "INVALID_HANDLE");
  free_context();
  new_context();
  EXPECT(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 2, NULL), HEDDLE_ENVIRONMENT,
         "invalid device ordinal");
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 1, NULL));
}

START_TEST(borrowed_arguments_may_have_any_strides_and_alignment) {
  open_on_own_stream();
  for (size_t offset = 0; offset <= 5; offset++) {
    heddle_value backwards = borrowed(I32S(1, 2, 3, 4, 5), offset);
    backwards.data = (const char *)backwards.data + 4 * sizeof(int32_t);
    backwards.sizes = &(int64_t){3};
    backwards.strides = &(int64_t){-2};
    heddle_value result = call("double", &backwards, 1);
    expect_result(&result, I32S(10, 6, 2));
  }
}

START_TEST(scalars_may_be_on_the_device) {
  open_on_own_stream();
  heddle_value position = to_device(I64(1));
  heddle_value changed = call("set", ARGUMENTS(I32S(5, 6, 7), position));
  heddle_value total = call("sum", &changed, 1);
  ck_assert(total.flags & HEDDLE_ON_DEVICE);
  expect_result(&total, SCALAR(HEDDLE_I32, int32_t, 11));
  heddle_value_release(&changed);
  heddle_value_release(&position);
}

START_TEST(sync_gives_the_first_failure_once_and_names_its_call) {
  open_on_own_stream();
  heddle_value items = borrowed(I32S(10, 20), 0);
  heddle_value results[] = {
      call("gather", ARGUMENTS(items, I64S(1))), call("gather", ARGUMENTS(items, I64S(7))),
      call("gather", ARGUMENTS(items, I64S(8))), call("gather", ARGUMENTS(items, I64S(0)))};
  // Neither a call that fails before it needs the device nor the end of the program loses it.
  heddle_value refused = {.flags = HEDDLE_ON_DEVICE};
  EXPECT(heddle_call(program, "set", ARGUMENTS(items, I64(9)), &refused, 1), HEDDLE_FAILED, "9");
  if (_i == 1) {
    heddle_program_free(program);
    program = NULL;
  }
  EXPECT(heddle_sync(context), HEDDLE_FAILED, "in call 2, of 'gather': ");
  ck_assert_ptr_nonnull(strstr(heddle_error_message(context), "7"));
  ck_assert_str_eq(heddle_error_location(context).file, "test.hed");
  ck_assert_uint_eq(heddle_error_location(context).line, 3);
  SUCCEED(heddle_sync(context));
  expect_result(&results[0], I32S(20));
  expect_result(&results[3], I32S(10));
  heddle_value_release(&results[1]);
  heddle_value_release(&results[2]);
}

typedef enum {
  AS_ARRAY,
  INTO_BUFFER,
  AS_SCALAR,
  AS_SIZE_OF_DEVICE_RESULT,
  AS_RESULT_SIZES,
  AS_OUTCOME_ALONE,
  AS_COPY,
  DELIVERY_COUNT
} Delivery;

static heddle_status deliver(int delivery, heddle_value list, heddle_value *result) {
  static int64_t buffer[2];
  heddle_value first = list;
  first.rank = 0;
  switch (delivery) {
  case AS_ARRAY:
    return heddle_call(program, "at", ARGUMENTS(list, I64(0)), result, 1);
  case INTO_BUFFER:
    return heddle_call(program, "at", ARGUMENTS(list, I64(0)),
                       &(heddle_value){HEDDLE_I64, 1, list.sizes, .data = buffer}, 1);
  case AS_SCALAR:
    return heddle_call(program, "length", ARGUMENTS(I32S(1)), result, 1);
  case AS_SIZE_OF_DEVICE_RESULT:
    result->flags = HEDDLE_ON_DEVICE;
    return heddle_call(program, "upto_first", &list, 1, result, 1);
  case AS_RESULT_SIZES:
    return heddle_result_sizes(program, "upto", &first, 1, buffer, 1);
  case AS_OUTCOME_ALONE:
    return heddle_call(program, "all_small", &list, 1, NULL, 0);
  default:
    return heddle_value_copy(context, &list, result);
  }
}

START_TEST(whatever_delivers_to_the_host_reports_a_kept_failure_once) {
  open_on_own_stream();
  heddle_value list = borrowed(I64S(1, 0), 0);
  heddle_value spoilt = call("at", ARGUMENTS(list, I64(7)));
  heddle_value result = {0};
  EXPECT(deliver(_i, spoilt, &result), HEDDLE_FAILED, "in call 1, of 'at': ");
  ck_assert_ptr_null(result.owner);
  heddle_value sound = call("at", ARGUMENTS(list, I64(0)));
  SUCCEED(deliver(_i, sound, &result));
  SUCCEED(heddle_sync(context));
  heddle_value_release(&spoilt);
  heddle_value_release(&sound);
  heddle_value_release(&result);
}

START_TEST(a_call_that_has_checked_earlier_ones_keeps_its_own_failure) {
  open_on_own_stream();
  heddle_value sound = call("at", ARGUMENTS(borrowed(I64S(1, 0), 0), I64(0)));
  heddle_value spoilt = call("wait_then_at", ARGUMENTS(borrowed(I64S(3, 0), 0)));
  EXPECT(heddle_sync(context), HEDDLE_FAILED, "in call 2, of 'wait_then_at': ");
  heddle_value_release(&sound);
  heddle_value_release(&spoilt);
}

START_TEST(code_that_trusts_its_arguments_never_runs_on_what_a_failed_call_left) {
  const char *entry = (const char *[]){"spin", "repeat", "wild"}[_i];
  open_on_own_stream();
  heddle_value ones = call("copied", ARGUMENTS(borrowed(I64S(1, 1), 0)));
  ck_assert(!heddle_may_have_failed(context));
  heddle_value spoilt = call("at", ARGUMENTS(ones, I64(7)));
  heddle_value spoilt_too = call("copied", &spoilt, 1);
  heddle_value sound = call(entry, &ones, 1);
  ck_assert(heddle_may_have_failed(context));
  heddle_value result = {.flags = HEDDLE_ON_DEVICE};
  EXPECT(heddle_call(program, entry, &spoilt_too, 1, &result, 1), HEDDLE_FAILED, "in call 2,");
  ck_assert(!heddle_may_have_failed(context));
  expect_result(&sound, I64S(1, 1));
  heddle_value_release(&ones);
  heddle_value_release(&spoilt);
  heddle_value_release(&spoilt_too);
}

START_TEST(a_call_with_no_results_reports_its_own_failure) {
  open_on_own_stream();
  EXPECT(heddle_call(program, "all_small", ARGUMENTS(I64S(1, 9)), NULL, 0), HEDDLE_FAILED, "large");
}

START_TEST(a_failure_is_kept_through_thousands_of_calls) {
  open_on_own_stream();
  heddle_value items = borrowed(I32S(10, 20), 0);
  heddle_value result = {.flags = HEDDLE_ON_DEVICE};
  for (int64_t i = 1; i <= 2200; i++) {
    SUCCEED(heddle_call(program, "gather", ARGUMENTS(items, I64S(i == 1100 ? 2 : 1)), &result, 1));
  }
  heddle_value copy = {0};
  EXPECT(heddle_value_copy(context, &result, &copy), HEDDLE_FAILED, "in call 1100, of");
  expect_result(&result, I32S(20));
}

START_TEST(an_aligned_buffer_takes_its_result_with_no_allocation) {
  open_with_allocator();
  heddle_value items = borrowed(I32S(1, 2, 3), 0);
  heddle_value buffer = borrowed(I32S(0, 0, 0), 4);
  SUCCEED(heddle_call(program, "double", &items, 1, &buffer, 1));
  expect_elements(buffer, I32S(2, 4, 6));
  buffer = borrowed(I32S(0, 0, 0), 0);
  heap.allocations = 0;
  SUCCEED(heddle_call(program, "double", &items, 1, &buffer, 1));
  ck_assert(heap.allocations == 0 && !buffer.owner);
  expect_elements(buffer, I32S(2, 4, 6));
}

START_TEST(results_reach_their_own_buffers_whichever_they_were_made_in) {
  open_on_own_stream();
  heddle_value items = borrowed(I32S(1, 2, 3), 0);
  heddle_value buffers[] = {borrowed(I32S(0, 0, 0), 0), borrowed(I32S(0, 0, 0), 0)};
  heddle_value flips = SCALAR(HEDDLE_BOOL, bool, _i == 1);
  SUCCEED(heddle_call(program, "either", ARGUMENTS(items, flips), buffers, 2));
  expect_elements(buffers[_i], I32S(1, 3, 6));
  expect_elements(buffers[1 - _i], I32S(-1, -2, -3));
  heddle_value mixed[] = {{.flags = HEDDLE_ON_DEVICE}, buffers[0]};
  SUCCEED(heddle_call(program, "either", ARGUMENTS(items, flips), mixed, 2));
  expect_elements(mixed[_i], I32S(1, 3, 6));
  expect_elements(mixed[1 - _i], I32S(-1, -2, -3));
  heddle_value_release(&mixed[0]);
  buffers[1] = buffers[0];
  EXPECT(heddle_call(program, "either", ARGUMENTS(items, flips), buffers, 2), HEDDLE_FAILED,
         "overlaps that of an earlier result");
}

START_TEST(a_buffer_may_be_an_argument_too) {
  open_on_own_stream();
  heddle_value pair[] = {borrowed(I32S(1, 2, 3), 0), borrowed(I32S(4, 5, 6), 0)};
  SUCCEED(heddle_call(program, "gather", ARGUMENTS(pair[0], I64S(2, 0, 1)), &pair[0], 1));
  expect_elements(pair[0], I32S(3, 1, 2));
  SUCCEED(heddle_call(program, "swap", ARGUMENTS(donated(pair[0]), donated(pair[1])), pair, 2));
  expect_elements(pair[0], I32S(4, 5, 6));
  expect_elements(pair[1], I32S(3, 1, 2));
  heddle_value front = pair[0];
  front.sizes = &(int64_t){2};
  SUCCEED(heddle_call(program, "tail", ARGUMENTS(donated(pair[0])), &front, 1));
  expect_elements(front, I32S(5, 6));
}

START_TEST(an_argument_is_changed_only_if_donated) {
  open_on_own_stream();
  heddle_value items = borrowed(I32S(1, 2, 3), 0);
  heddle_value result = call("set", ARGUMENTS(items, I64(1)));
  expect_result(&result, I32S(1, -1, 3));
  heddle_value protected = donated(items);
  protected.flags |= HEDDLE_READ_ONLY;
  result = call("set", ARGUMENTS(protected, I64(1)));
  expect_result(&result, I32S(1, -1, 3));
  heddle_value pair[2] = {{0}};
  SUCCEED(heddle_call(program, "set_first", ARGUMENTS(donated(items), items), pair, 2));
  expect_result(&pair[0], I32S(-1, 2, 3));
  expect_result(&pair[1], I32S(1, 2, 3));
  expect_elements(items, I32S(1, 2, 3));
  result = call("set", ARGUMENTS(donated(items), I64(2)));
  ck_assert_ptr_eq(result.data, items.data);
  expect_result(&result, I32S(1, 2, -1));
}

// The host queues the write without knowing that the kernel before it will fail.
START_TEST(a_write_that_a_failed_assert_guards_stays_inside_its_array) {
  open_on_own_stream();
  heddle_value whole = borrowed(I32S(1, 2, 3, 4, 5, 6), 0);
  heddle_value front = donated(whole);
  front.sizes = (int64_t[]){2};
  heddle_value row = borrowed(_i == 0 ? I32S(-1) : I32S(-1, -1), 0);
  const char *entry = _i == 0 ? "put" : "put_row";
  heddle_value result = call(entry, ARGUMENTS(front, I64S(0), I64(0), row));
  expect_result(&result, _i == 0 ? I32S(-1, 2) : I32S(-1, -1));
  result = (heddle_value){.flags = HEDDLE_ON_DEVICE};
  EXPECT(heddle_call(program, entry, ARGUMENTS(front, I64S(0), I64(3), row), &result, 1),
         HEDDLE_FAILED, "too far");
  expect_elements(whole, _i == 0 ? I32S(-1, 2, 3, 4, 5, 6) : I32S(-1, -1, 3, 4, 5, 6));
}

START_TEST(a_result_keeps_the_memory_that_was_donated_for_it) {
  open_with_allocator();
  heddle_value items = to_device(I32S(1, 2, 3, 4));
  for (int64_t i = 0; i < 3; i++) {
    heddle_value next = call("set", ARGUMENTS(donated(items), I64(i)));
    ck_assert_ptr_eq(next.data, items.data);
    heddle_value_release(&items);
    items = next;
  }
  expect_result(&items, I32S(-1, -1, -1, 4));
  free_context();
  ck_assert_int_eq(heap.live, 0);
}

START_TEST(an_allocator_that_fails_or_misaligns_is_an_error) {
  open_with_allocator();
  heddle_value result = {0};
  heap.is_exhausted = true;
  EXPECT(heddle_call(program, "double", ARGUMENTS(I32S(1)), &result, 1), HEDDLE_ENVIRONMENT,
         "out of device memory");
  heap.is_exhausted = false;
  heap.misalignment = 16;
  EXPECT(heddle_call(program, "double", ARGUMENTS(I32S(1)), &result, 1), HEDDLE_REJECTED,
         "not a multiple of 256");
  ck_assert_int_eq(heap.live, 0);
}

START_TEST(results_outlive_their_context) {
  open_on_own_stream();
  size_t before = 0;
  size_t after = 0;
  ck_assert_int_eq(cuMemGetInfo_v2(&before, NULL), CUDA_SUCCESS);
  heddle_value result = call("double", ARGUMENTS(I32S(21)));
  heddle_context_free(context);
  heddle_program_free(program);
  context = NULL;
  program = NULL;
  int32_t seen = 0;
  ck_assert_int_eq(cuMemcpyDtoH_v2(&seen, (uintptr_t)result.data, sizeof seen), CUDA_SUCCESS);
  ck_assert_int_eq(seen, 42);
  heddle_value_release(&result);
  ck_assert_int_eq(cuMemGetInfo_v2(&after, NULL), CUDA_SUCCESS);
  ck_assert_uint_eq(after, before);
}

// It is too large to be staged.
START_TEST(host_memory_may_change_once_a_call_has_returned) {
  static int32_t ordinary[40000];
  open_on_own_stream();
  void *page_locked = NULL;
  ck_assert_int_eq(cuMemHostAlloc(&page_locked, sizeof ordinary, 0), CUDA_SUCCESS);
  int32_t *memories[] = {ordinary, page_locked};
  for (size_t i = 0; i < 2; i++) {
    int32_t *numbers = memset(memories[i], 0, sizeof ordinary);
    numbers[9] = 7;
    heddle_value items = {HEDDLE_I32, 1, &(int64_t){40000}, .data = numbers};
    heddle_value copy = to_device(items);
    numbers[9] = 8;
    heddle_value picked = call("gather", ARGUMENTS(items, I64S(9)));
    numbers[9] = 9;
    expect_result(&picked, I32S(8));
    picked = call("gather", ARGUMENTS(copy, I64S(9)));
    expect_result(&picked, I32S(7));
    heddle_value_release(&copy);
  }
}

START_TEST(a_result_may_be_written_over_an_argument_on_the_host) {
  static int32_t numbers[40000] = {7};
  open_on_own_stream();
  heddle_value items = {HEDDLE_I32, 1, &(int64_t){40000}, .data = numbers};
  heddle_value results[] = {{HEDDLE_I32, .data = numbers}, {.flags = HEDDLE_ON_DEVICE}};
  SUCCEED(heddle_call(program, "five", &items, 1, results, 2));
  ck_assert_int_eq(numbers[0], 5);
  heddle_value picked = call("gather", ARGUMENTS(results[1], I64S(0)));
  expect_result(&picked, I32S(7));
  heddle_value_release(&results[1]);
}

START_TEST(the_contexts_own_stream_keeps_in_order_with_the_default_one) {
  SUCCEED(heddle_context_open(context, HEDDLE_DEVICE_SIMULATOR, 0, own_context));
  SUCCEED(parse(PROGRAM, &program));
  heddle_value items = borrowed(I32S(1, 2), 0);
  ck_assert_int_eq(cuMemsetD32_v2((uintptr_t)items.data, 5, 2), CUDA_SUCCESS);
  heddle_value result = call("double", &items, 1);
  int32_t seen[2] = {0};
  ck_assert_int_eq(cuMemcpyDtoH_v2(seen, (uintptr_t)result.data, sizeof seen), CUDA_SUCCESS);
  ck_assert(seen[0] == 10 && seen[1] == 10);
  heddle_value_release(&result);
}

START_TEST(a_result_outlives_the_callers_stream_and_is_freed_once_unused) {
  open_with_allocator();
  heddle_value result = call("double", ARGUMENTS(I32S(21)));
  CUstream reader = NULL;
  ck_assert_int_eq(cuStreamCreate(&reader, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  free_context();
  ck_assert_int_eq(cuStreamDestroy_v2(own_stream), CUDA_SUCCESS);
  int32_t seen = 0;
  ck_assert_int_eq(cuMemcpyDtoHAsync_v2(&seen, (uintptr_t)result.data, sizeof seen, reader),
                   CUDA_SUCCESS);
  heap.reader = reader;
  heddle_value_release(&result);
  ck_assert(seen == 42 && heap.live == 0);
}

// The simulator's devices share one memory, so only the check can make these fail.
START_TEST(a_value_of_another_gpu_is_refused) {
  static const char MESSAGE[] = "is on GPU 1, and the context on GPU 0";
  open_on_own_stream();
  heddle_value values[3] = {to_device(I32S(1, 2))};
  values[1] = call("set", ARGUMENTS(donated(borrowed(I32S(1, 2), 0)), I64(0)));
  heddle_value exported = to_device(I32S(1, 2));
  struct DLManagedTensorVersioned *tensor = NULL;
  SUCCEED(heddle_value_to_dlpack(context, &exported, &tensor));
  SUCCEED(heddle_value_from_dlpack(context, tensor, &values[2]));
  free_context();
  new_context();
  start(HEDDLE_DEVICE_SIMULATOR, PROGRAM);
  for (heddle_value *value = values; value < values + 3; value++) {
    heddle_value result = {0};
    EXPECT(heddle_call(program, "double", value, 1, &result, 1), HEDDLE_FAILED, MESSAGE);
    EXPECT(heddle_call(program, "double", ARGUMENTS(I32S(1, 2)), value, 1), HEDDLE_FAILED, MESSAGE);
    EXPECT(heddle_value_copy(context, value, &result), HEDDLE_FAILED, MESSAGE);
    EXPECT(heddle_value_copy(context, &I32S(1, 2), value), HEDDLE_FAILED, MESSAGE);
    EXPECT(heddle_value_to_dlpack(context, value, &tensor), HEDDLE_FAILED, MESSAGE);
    heddle_value_release(value);
  }
}

START_TEST(each_kernel_is_timed_on_request) {
  open_on_own_stream();
  heddle_timing timing;
  EXPECT(heddle_timing_stop(context, &timing), HEDDLE_REJECTED, "has not been started");
  heddle_value items = to_device(I32S(1, 2, 3));
  SUCCEED(heddle_timing_start(context, true));
  for (int i = 0; i < 1100; i++) {
    SUCCEED(heddle_call(program, "double", &items, 1, &items, 1));
  }
  heddle_value total = call("sum", &items, 1);
  SUCCEED(heddle_timing_stop(context, &timing));
  ck_assert_uint_eq(timing.kernel_count, 2);
  const heddle_kernel_time *kernels = timing.kernels;
  ck_assert(strstr(kernels[0].name, "double") && kernels[0].launches == 1100);
  ck_assert(strstr(kernels[1].name, "sum") && kernels[1].launches == 1);
  ck_assert(kernels[0].milliseconds > 0 && timing.milliseconds > kernels[1].milliseconds);
  SUCCEED(heddle_timing_start(context, false));
  SUCCEED(heddle_call(program, "double", &items, 1, &items, 1));
  SUCCEED(heddle_timing_stop(context, &timing));
  ck_assert_uint_eq(timing.kernel_count, 0);
  ck_assert(!heddle_timing_estimates(context, NULL) && !heddle_timing_estimates(NULL, NULL));
  heddle_value_release(&items);
  heddle_value_release(&total);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, set_up, free_context);
  tcase_add_test(tests, a_call_is_queued_in_the_callers_stream_and_does_not_wait);
  tcase_add_test(tests, work_in_a_new_stream_follows_that_in_the_old);
  tcase_add_test(tests, a_stream_of_another_device_is_an_error);
  tcase_add_test(tests, borrowed_arguments_may_have_any_strides_and_alignment);
  tcase_add_test(tests, scalars_may_be_on_the_device);
  tcase_add_loop_test(tests, sync_gives_the_first_failure_once_and_names_its_call, 0, 2);
  tcase_add_loop_test(tests, whatever_delivers_to_the_host_reports_a_kept_failure_once, 0,
                      DELIVERY_COUNT);
  tcase_add_test(tests, a_call_that_has_checked_earlier_ones_keeps_its_own_failure);
  tcase_add_loop_test(tests, code_that_trusts_its_arguments_never_runs_on_what_a_failed_call_left,
                      0, 3);
  tcase_add_test(tests, a_call_with_no_results_reports_its_own_failure);
  tcase_add_test(tests, a_failure_is_kept_through_thousands_of_calls);
  tcase_add_test(tests, an_aligned_buffer_takes_its_result_with_no_allocation);
  tcase_add_loop_test(tests, results_reach_their_own_buffers_whichever_they_were_made_in, 0, 2);
  tcase_add_test(tests, a_buffer_may_be_an_argument_too);
  tcase_add_test(tests, an_argument_is_changed_only_if_donated);
  tcase_add_loop_test(tests, a_write_that_a_failed_assert_guards_stays_inside_its_array, 0, 2);
  tcase_add_test(tests, a_result_keeps_the_memory_that_was_donated_for_it);
  tcase_add_test(tests, an_allocator_that_fails_or_misaligns_is_an_error);
  tcase_add_test(tests, results_outlive_their_context);
  tcase_add_test(tests, host_memory_may_change_once_a_call_has_returned);
  tcase_add_test(tests, a_result_may_be_written_over_an_argument_on_the_host);
  tcase_add_test(tests, the_contexts_own_stream_keeps_in_order_with_the_default_one);
  tcase_add_test(tests, a_result_outlives_the_callers_stream_and_is_freed_once_unused);
  tcase_add_test(tests, a_value_of_another_gpu_is_refused);
  tcase_add_test(tests, each_kernel_is_timed_on_request);
}
