// The driver API: its answers, its limits, its errors and the order of stream work.
#include "harness.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REFUSED(call) ck_assert_int_eq(call, CUDA_ERROR_INVALID_VALUE)

static CUfunction load_increment(void) {
  return load_kernel(module_with("", "red.add.u32 [%a], 1;"), "test");
}

static CUresult launch_one_thread(CUfunction kernel, CUdeviceptr address, CUstream stream) {
  void *arguments[] = {&address, &address};
  return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
}

static volatile uint32_t *pinned_word(void) {
  void *pointer = NULL;
  OK(cuMemAllocHost_v2(&pointer, sizeof(uint32_t)));
  return memset(pointer, 0, sizeof(uint32_t));
}

START_TEST(calls_need_initialisation_and_a_context) {
  CUdeviceptr address = 0;
  CUcontext context = NULL;
  ck_assert_int_eq(cuMemAlloc_v2(&address, 4), CUDA_ERROR_NOT_INITIALIZED);
  start(MODE_PLAIN);
  OK(cuCtxPopCurrent_v2(&context));
  ck_assert_int_eq(cuMemAlloc_v2(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
  OK(cuCtxPushCurrent_v2(context));
  OK(cuMemAlloc_v2(&address, 4));
}
END_TEST

START_TEST(the_device_is_an_h100) {
  static const int attributes[][2] = {{1, 1024}, {10, 32}, {16, 132}, {75, 9}, {97, 232448}};
  char name[64];
  const char *text = NULL;
  start(MODE_PLAIN);
  OK(cuDeviceGetName(name, sizeof name, 0));
  ck_assert_mem_eq(name, "ptxsim", 6);
  for (int i = 0; i < COUNT_OF(attributes); i++) {
    int value = 0;
    OK(cuDeviceGetAttribute(&value, attributes[i][0], 0));
    ck_assert_int_eq(value, attributes[i][1]);
  }
  ck_assert_int_eq(cuDeviceGetName(name, sizeof name, 1), CUDA_ERROR_INVALID_DEVICE);
  OK(cuGetErrorName(CUDA_ERROR_ILLEGAL_ADDRESS, &text));
  ck_assert_str_eq(text, "CUDA_ERROR_ILLEGAL_ADDRESS");
}
END_TEST

START_TEST(memory_is_backed_lazily) {
  start(_i);
  size_t size = 60ULL << 30;
  CUdeviceptr large = unwritten(size);
  OK(cuMemsetD32_v2(large + size - 4, 41, 1));
  OK(launch_one_thread(load_increment(), large + size - 4, NULL));
  ck_assert_uint_eq(word_at(large + size - 4, 0), 42);
  ck_assert_int_eq(cuMemAlloc_v2(&large, size), CUDA_ERROR_OUT_OF_MEMORY);
}
END_TEST

// The loop issues 3 instructions in each round, and the limit is for all launches together.
START_TEST(a_span_limit_stops_a_long_run) {
  setenv("PTXSIM_SPAN_LIMIT", "400000", 1);
  start(MODE_PLAIN);
  const char *body = "mov.u32 %r0, 0;"
                     "next: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 100000; @%p0 bra next;";
  CUfunction kernel = load_kernel(module_with("", body), "test");
  uint64_t span = 0;
  OK(run(kernel, (Run){2, 64, .pointers = {0}}));
  OK(ptxsimSpanInstructions(&span));
  ck_assert(span >= 300000 && span < 300010);
  ck_assert_int_eq(run(kernel, (Run){2, 64, .pointers = {0}}), CUDA_ERROR_LAUNCH_TIMEOUT);
  assert_reported("the span has passed PTXSIM_SPAN_LIMIT");
  OK(ptxsimSpanInstructions(&span));
  ck_assert(span > 400000 && span < 600000);
}
END_TEST

// Each of a block's two warps issues about 3,000 instructions.
START_TEST(an_instruction_limit_stops_a_wide_run) {
  setenv("PTXSIM_INSTRUCTION_LIMIT", "100000", 1);
  start(MODE_PLAIN);
  const char *body = "mov.u32 %r0, 0;"
                     "next: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 1000; @%p0 bra next;";
  CUfunction kernel = load_kernel(module_with("", body), "test");
  OK(run(kernel, (Run){10, 64, .pointers = {0}}));
  ck_assert_int_eq(run(kernel, (Run){10, 64, .pointers = {0}}), CUDA_ERROR_LAUNCH_TIMEOUT);
  assert_reported("the instructions have passed PTXSIM_INSTRUCTION_LIMIT");
}
END_TEST

START_TEST(a_dry_run_runs_no_kernel) {
  setenv("PTXSIM_DRY_RUN", "1", 1);
  start(MODE_PLAIN);
  OK(run(load_kernel(module_with("", "trap;"), "test"), (Run){1, 32, .pointers = {0}}));
}
END_TEST

START_TEST(memory_can_be_limited) {
  size_t available = 0;
  size_t total = 0;
  setenv("PTXSIM_MEMORY", "1000", 1);
  start(MODE_PLAIN);
  CUdeviceptr first = unwritten(600);
  CUdeviceptr second = 0;
  OK(cuMemGetInfo_v2(&available, &total));
  ck_assert(available == 400 && total == 1000);
  ck_assert_int_eq(cuMemAlloc_v2(&second, 401), CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemFree_v2(first));
  OK(cuMemAlloc_v2(&second, 1000));
}
END_TEST

START_TEST(a_bad_setting_fails_initialisation) {
  setenv("PTXSIM_SEED", "often", 1);
  REFUSED(cuInit(0));
}
END_TEST

START_TEST(bad_addresses_are_refused) {
  start(MODE_PLAIN);
  uint32_t words[4] = {0};
  CUdeviceptr address = zeros(12);
  REFUSED(cuMemcpyDtoH_v2(words, address, 16));
  REFUSED(cuMemcpyHtoD_v2((uintptr_t)words, words, 4));
  REFUSED(cuMemsetD32_v2(address + 2, 0, 1));
  REFUSED(cuMemFree_v2(address + 4));
  OK(cuMemsetD16_v2(address + 2, 0x1234, 3));
  ck_assert_uint_eq(word_at(address, 0), 0x12340000);
  ck_assert_uint_eq(word_at(address, 2), 0);
  OK(cuMemFree_v2(address));
  REFUSED(cuMemFree_v2(address));
}
END_TEST

START_TEST(a_fault_is_sticky_until_the_context_goes) {
  start(_i);
  CUfunction kernel = load_increment();
  CUdeviceptr address = zeros(4);
  CUcontext context = NULL;
  OK(cuMemFree_v2(address));
  ck_assert_int_eq(run(kernel, (Run){1, 1, .pointers = {address}}), CUDA_ERROR_ILLEGAL_ADDRESS);
  ck_assert_int_eq(cuMemAlloc_v2(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
  assert_reported("which is not allocated");
  OK(cuDevicePrimaryCtxRelease_v2(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuMemAlloc_v2(&address, 4));
  ck_assert_int_eq(launch_one_thread(kernel, address, NULL), CUDA_ERROR_INVALID_HANDLE);
}
END_TEST

static const char *const bad_bodies[][2] = {
    {"wgmma.fence.sync.aligned;", "PTX line 10: unknown instruction 'wgmma.fence.sync.aligned'"},
    {"add.wide.u32 %d0, %t, %t;", "unknown instruction 'add.wide.u32'"},
    {"add.u32 %r0, %r16, 1;", "unknown register or variable '%r16'"},
    {"add.u32 %r0, %r1;", "expected ',', not ';'"},
    {"ld.v2.u32 {%r0}, [%a];", "wrong number of operands for 'ld.v2.u32'"},
    {"mov.b128 %d0, {%d1, %d2};", "wrong number of operands for 'mov.b128'"},
    {"bra nowhere;", "PTX line 10: unknown label 'nowhere'"},
    {"call missing;", "call of 'missing', which the module does not define"},
    {"{", "but the text ends"},
};

START_TEST(bad_ptx_is_named_in_the_log) {
  start(MODE_PLAIN);
  char log[256];
  const int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)sizeof log};
  CUmodule module = NULL;
  const char *ptx = module_with(".extern .func missing();", bad_bodies[_i][0]);
  ck_assert_int_eq(cuModuleLoadDataEx(&module, ptx, 2, options, values), CUDA_ERROR_INVALID_PTX);
  ck_assert_ptr_nonnull(strstr(log, bad_bodies[_i][1]));
  assert_reported(log);
}
END_TEST

static const struct {
  const char *driver, *architecture, *header;
  CUresult result;
} pairings[] = {
    {"", "", "9.1 .target sm_90a", CUDA_SUCCESS},
    {"12090", "", "9.0 .target sm_90", CUDA_ERROR_UNSUPPORTED_PTX_VERSION},
    {"", "", "8.6 .target sm_100", CUDA_ERROR_INVALID_PTX},
    {"", "75", "7.0 .target sm_80", CUDA_ERROR_INVALID_PTX},
    {"10020", "75", "6.5 .target sm_75", CUDA_SUCCESS},
    {"10020", "75", "7.0 .target sm_75", CUDA_ERROR_UNSUPPORTED_PTX_VERSION},
    {"12060", "120", "8.6 .target sm_100", CUDA_ERROR_UNSUPPORTED_PTX_VERSION},
    {"12080", "120", "8.7 .target sm_100", CUDA_SUCCESS},
};

START_TEST(a_module_must_suit_the_driver_and_the_device) {
  setenv("PTXSIM_DRIVER", pairings[_i].driver, 1);
  setenv("PTXSIM_ARCH", pairings[_i].architecture, 1);
  start(MODE_PLAIN);
  char ptx[64];
  CUmodule module = NULL;
  snprintf(ptx, sizeof ptx, ".version %s .address_size 64", pairings[_i].header);
  ck_assert_int_eq(cuModuleLoadData(&module, ptx), pairings[_i].result);
}
END_TEST

START_TEST(shared_memory_follows_the_architecture) {
  setenv("PTXSIM_ARCH", "120", 1);
  start(MODE_PLAIN);
  int bytes = 0;
  CUfunction kernel = load_increment();
  OK(cuDeviceGetAttribute(&bytes, 97, 0));
  ck_assert_int_eq(bytes, 101376);
  OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes));
  REFUSED(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes + 1));
}
END_TEST

START_TEST(module_variables_can_be_read) {
  start(MODE_CHECKED);
  CUmodule module = NULL;
  CUfunction kernel = NULL;
  CUdeviceptr address = 0;
  size_t size = 0;
  OK(cuModuleLoadData(&module, module_with(".global .u32 table[3] = {4, 5};", "")));
  OK(cuModuleGetGlobal_v2(&address, &size, module, "table"));
  ck_assert(size == 12 && word_at(address, 1) == 5 && word_at(address, 2) == 0);
  ck_assert_int_eq(cuModuleGetFunction(&kernel, module, "table"), CUDA_ERROR_NOT_FOUND);
  OK(cuModuleUnload(module));
  ck_assert_int_eq(cuModuleUnload(module), CUDA_ERROR_INVALID_HANDLE);
}
END_TEST

// The sizes are those that ptxas reports.
START_TEST(static_shared_memory_is_padded_for_dynamic) {
  static const struct {
    const char *declarations;
    int bytes;
  } cases[] = {{".shared .u8 fixed[20];", 20},
               {".shared .u8 fixed[20]; .extern .shared .align 4 .u8 more[];", 32},
               {".shared .u8 fixed[20]; .extern .shared .align 64 .u8 more[];", 64}};
  start(MODE_CHECKED);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    const char *ptx = module_with(cases[i].declarations, "st.shared.u8 [fixed], 1;");
    int bytes = 0;
    OK(cuFuncGetAttribute(&bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, load_kernel(ptx, "test")));
    ck_assert_int_eq(bytes, cases[i].bytes);
  }
}
END_TEST

START_TEST(launch_limits_are_enforced) {
  start(MODE_CHECKED);
  const char *ptx = module_with(".shared .u8 fixed[1024]; .extern .shared .align 16 .u8 more[];",
                                "st.shared.u8 [fixed], 1; st.shared.u8 [more+99999], 1;");
  CUfunction kernel = load_kernel(ptx, "test");
  int blocks = 0;
  REFUSED(run(kernel, (Run){.blocks = 0, .threads = 1}));
  REFUSED(run(kernel, (Run){.blocks = 1, .threads = 1025}));
  REFUSED(run(kernel, (Run){1, 1, .shared_bytes = 49152 - 1023}));
  REFUSED(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 232448));
  OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 100000));
  OK(run(kernel, (Run){1, 1, .shared_bytes = 100000}));
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, 256, 100000));
  ck_assert_int_eq(blocks, 2);
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, 256, 0));
  ck_assert_int_eq(blocks, 8);
  ck_assert_int_eq(run(kernel, (Run){1, 1, .shared_bytes = 99999}), CUDA_ERROR_ILLEGAL_ADDRESS);
}
END_TEST

START_TEST(grids_and_blocks_have_three_dimensions) {
  start(_i);
  const char *body =
      "mov.u32 %r1, %tid.y; mov.u32 %r2, %tid.z; mov.u32 %r3, %ctaid.z;"
      "mad.lo.u32 %r0, %r1, 10, %t; mad.lo.u32 %r0, %r2, 100, %r0;"
      "mad.lo.u32 %r0, %r3, 1000, %r0; red.max.u32 [%a], %r0; red.add.u32 [%a+4], 1;";
  CUdeviceptr address = zeros(8);
  void *arguments[] = {&address, &address};
  CUfunction kernel = load_kernel(module_with("", body), "test");
  OK(cuLaunchKernel(kernel, 2, 3, 4, 5, 6, 7, 0, NULL, arguments, NULL));
  ck_assert_uint_eq(word_at(address, 0), 3654);
  ck_assert_uint_eq(word_at(address, 1), 5040);
}
END_TEST

START_TEST(hostile_streams_run_only_what_is_awaited) {
  start(MODE_HOSTILE);
  CUfunction kernel = load_increment();
  volatile uint32_t *first = pinned_word();
  volatile uint32_t *second = pinned_word();
  CUstream streams[2];
  CUevent event = NULL;
  OK(cuStreamCreate(&streams[0], CU_STREAM_NON_BLOCKING));
  OK(cuStreamCreate(&streams[1], CU_STREAM_NON_BLOCKING));
  OK(cuEventCreate(&event, 0));
  OK(launch_one_thread(kernel, (uintptr_t)first, streams[0]));
  OK(cuEventRecord(event, streams[0]));
  OK(launch_one_thread(kernel, (uintptr_t)first, streams[0]));
  OK(launch_one_thread(kernel, (uintptr_t)second, streams[1]));
  OK(cuStreamSynchronize(NULL));
  ck_assert(*first == 0 && *second == 0);
  OK(cuStreamSynchronize(streams[1]));
  ck_assert(*first == 0 && *second == 1);
  OK(cuStreamWaitEvent(streams[1], event, 0));
  OK(cuStreamSynchronize(streams[1]));
  ck_assert_uint_eq(*first, 1);
  OK(cuCtxSynchronize());
  ck_assert_uint_eq(*first, 2);
  OK(cuEventDestroy_v2(event));
  OK(cuStreamDestroy_v2(streams[0]));
  OK(cuStreamDestroy_v2(streams[1]));
}
END_TEST

START_TEST(hostile_copies_read_pinned_memory_late) {
  start(MODE_HOSTILE);
  volatile uint32_t *pinned = pinned_word();
  uint32_t pageable = 1;
  uint32_t results[2] = {0};
  CUdeviceptr address = unwritten(sizeof results);
  OK(cuMemcpyHtoDAsync_v2(address, &pageable, 4, NULL));
  OK(cuMemcpyHtoDAsync_v2(address + 4, (const void *)pinned, 4, NULL));
  OK(cuMemcpyDtoHAsync_v2(results, address, sizeof results, NULL));
  *pinned = ++pageable;
  ck_assert_uint_eq(results[0], 0);
  OK(cuStreamSynchronize(NULL));
  ck_assert(results[0] == 1 && results[1] == 2);
}
END_TEST

START_TEST(hostile_copies_read_much_pageable_memory_late) {
  static uint32_t pageable[20000];
  start(MODE_HOSTILE);
  CUdeviceptr address = unwritten(sizeof pageable);
  OK(cuMemcpyHtoDAsync_v2(address, pageable, sizeof pageable, NULL));
  pageable[0] = 1;
  uint32_t result = 0;
  OK(cuMemcpyDtoH_v2(&result, address, sizeof result));
  ck_assert_uint_eq(result, 1);
}
END_TEST

START_TEST(a_checked_copy_may_not_overlap_its_source) {
  start(MODE_CHECKED);
  CUdeviceptr address = zeros(16);
  OK(cuMemcpyDtoD_v2(address + 8, address, 8));
  OK(cuMemcpyDtoD_v2(address, address, 8));
  ck_assert_int_eq(cuMemcpyDtoD_v2(address + 7, address, 8), CUDA_ERROR_INVALID_VALUE);
  ck_assert_int_eq(cuMemcpyDtoD_v2(address, address + 7, 8), CUDA_ERROR_INVALID_VALUE);
}
END_TEST

enum {
  HOST_THREADS = 4,
  LAUNCHES_EACH = 25000,
};

typedef struct {
  CUcontext context;
  CUfunction kernel;
  CUdeviceptr counter;
} Job;

// A launch that fails shows in the count.
static void *launch_many(void *argument) {
  const Job *job = argument;
  cuCtxSetCurrent(job->context);
  for (int i = 0; i < LAUNCHES_EACH; i++) {
    launch_one_thread(job->kernel, job->counter, NULL);
  }
  return NULL;
}

START_TEST(host_threads_may_launch_at_once) {
  start(_i);
  Job job = {.kernel = load_increment(), .counter = zeros(4)};
  OK(cuCtxGetCurrent(&job.context));
  pthread_t threads[HOST_THREADS];
  for (int i = 0; i < HOST_THREADS; i++) {
    ck_assert_int_eq(pthread_create(&threads[i], NULL, launch_many, &job), 0);
  }
  for (int i = 0; i < HOST_THREADS; i++) {
    pthread_join(threads[i], NULL);
  }
  ck_assert_uint_eq(word_at(job.counter, 0), (uintmax_t)HOST_THREADS * LAUNCHES_EACH);
}
END_TEST

int main(void) {
  TCase *tests = tcase_create("all");
  tcase_add_test(tests, calls_need_initialisation_and_a_context);
  tcase_add_test(tests, the_device_is_an_h100);
  tcase_add_loop_test(tests, memory_is_backed_lazily, MODE_PLAIN, MODE_CHECKED + 1);
  tcase_add_test(tests, a_span_limit_stops_a_long_run);
  tcase_add_test(tests, an_instruction_limit_stops_a_wide_run);
  tcase_add_test(tests, a_dry_run_runs_no_kernel);
  tcase_add_test(tests, memory_can_be_limited);
  tcase_add_test(tests, a_bad_setting_fails_initialisation);
  tcase_add_test(tests, bad_addresses_are_refused);
  tcase_add_loop_test(tests, a_fault_is_sticky_until_the_context_goes, 0, MODE_COUNT);
  tcase_add_loop_test(tests, bad_ptx_is_named_in_the_log, 0, COUNT_OF(bad_bodies));
  tcase_add_loop_test(tests, a_module_must_suit_the_driver_and_the_device, 0, COUNT_OF(pairings));
  tcase_add_test(tests, shared_memory_follows_the_architecture);
  tcase_add_test(tests, module_variables_can_be_read);
  tcase_add_test(tests, static_shared_memory_is_padded_for_dynamic);
  tcase_add_test(tests, launch_limits_are_enforced);
  tcase_add_loop_test(tests, grids_and_blocks_have_three_dimensions, 0, MODE_COUNT);
  tcase_add_test(tests, hostile_streams_run_only_what_is_awaited);
  tcase_add_test(tests, hostile_copies_read_pinned_memory_late);
  tcase_add_test(tests, hostile_copies_read_much_pageable_memory_late);
  tcase_add_test(tests, a_checked_copy_may_not_overlap_its_source);
  tcase_add_loop_test(tests, host_threads_may_launch_at_once, MODE_PLAIN, MODE_HOSTILE + 1);
  return run_tests("driver", tests);
}
