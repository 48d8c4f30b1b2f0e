// The runtime on the simulator, driven as generated code would drive it.
#include "runtime/internal.h"
#include "support/scalar_type.h"
#include "support/vector.h"
#include "test/unit/harness/harness.h"

#include <stdlib.h>
#include <string.h>

#define KERNEL(name, body)                                                                         \
  ".version 8.3\n.target sm_75\n.address_size 64\n"                                                \
  ".extern .shared .align 16 .b8 room[];\n"                                                        \
  ".visible .entry " name "(.param .u64 record, .param .u32 launch, .param .u32 wary,\n"           \
  "                         .param .u64 word) {\n"                                                 \
  ".reg .u32 %r<3>; .reg .u64 %d<3>; ld.param.u64 %d0, [word];\n" body "\nret;\n}\n"

enum {
  KERNEL_NOTE,   // Stores its launch's number and whether it was warned of failures, at `word`.
  KERNEL_FAIL,   // Fails at site 0, with `word` as the first value.
  KERNEL_SHARE,  // Writes dynamic shared memory at the offset `word`.
  KERNEL_BROKEN, // Is not PTX.
  KERNEL_ABSENT, // Its source raises an error.
};

static const char *const ptx[] = {
    KERNEL ("note", "ld.param.u32 %r0, [launch]; ld.param.u32 %r1, [wary];\n"
                    "st.global.v2.u32 [%d0], {%r0, %r1};"),
    KERNEL ("fail", "ld.param.u64 %d1, [record]; ld.param.u32 %r0, [launch];\n"
                    "atom.global.cas.b32 %r1, [%d1], 0, %r0; st.global.u32 [%d1+4], 0;\n"
                    "st.global.u64 [%d1+8], %d0; st.global.u64 [%d1+16], 0x3e00;"),
    KERNEL ("share", "mov.u64 %d1, room; add.u64 %d1, %d1, %d0; st.shared.u32 [%d1], 1;"),
    KERNEL ("broken", "nonsense %r0;"),
    NULL,
};

static const heddle_rt_tables tables = {
    .kernel_count = COUNT_OF(ptx),
    .site_count = 2,
    .tuning_count = 2,
    .most_site_values = 2,
    .kernels = (const heddle_rt_kernel[]){{"note", 1, false},
                                          {"fail", 1, true},
                                          {"share", 1, false},
                                          {"broken", 1, false},
                                          {"absent", 1, false}},
    .sites = (const heddle_rt_site[]){{"a.hed", 3, 7, 2, (const uint8_t[]){SCALAR_I8, SCALAR_F16},
                                       (const char *const[]){"got ", " and ", "!"}},
                                      {"a.hed", 9, 1, 2, (const uint8_t[]){SCALAR_U64, SCALAR_BOOL},
                                       (const char *const[]){"", " is ", ""}}},
    .tuning_names = (const char *const[]){"first", "second"},
};

// Check runs each test in a process of its own, so these start afresh.
static Trap trap;
static Runtime *runtime;
static Residence residence;
static void *loaded;
static Driver simulator;
static struct {
  int sources, allocations, memsets, uploads, waits;
} counts;

static DriverResult count_allocation(DeviceAddress *address, size_t bytes) {
  counts.allocations++;
  return simulator.call_cuMemAlloc(address, bytes);
}

static DriverResult count_memset(DeviceAddress to, unsigned char byte, size_t bytes,
                                 DriverStream stream) {
  counts.memsets++;
  return simulator.call_cuMemsetD8Async(to, byte, bytes, stream);
}

static DriverResult count_upload(DeviceAddress to, const void *from, size_t bytes,
                                 DriverStream stream) {
  counts.uploads++;
  return simulator.call_cuMemcpyHtoDAsync(to, from, bytes, stream);
}

static DriverResult count_stream_wait(DriverStream stream) {
  counts.waits++;
  return simulator.call_cuStreamSynchronize(stream);
}

static DriverResult count_event_wait(DriverEvent event) {
  counts.waits++;
  return simulator.call_cuEventSynchronize(event);
}

static KernelText give_ptx(const void *source, Trap *caller, uint32_t kernel) {
  (void)source;
  counts.sources++;
  if (!ptx[kernel]) {
    trap_raise(caller, STATUS_INTERNAL, NOWHERE, "no such text");
  }
  return (KernelText){tables.kernels[kernel].name, ptx[kernel]};
}

static RuntimeCode give_launcher(const void *source, Trap *caller, uint32_t number);

static const CodeSupplier supplier = {give_ptx, give_launcher};

static void open_driver(void *path) {
  runtime = runtime_open(&trap, (DeviceChoice){.driver_path = path});
}

typedef enum {
  PLAIN,
  HOSTILE,
  CHECKED,
  MODE_COUNT
} Mode;

static void start(Mode mode) {
  setenv("PTXSIM_SEED", mode == HOSTILE ? "1" : "", true);
  setenv("PTXSIM_CHECK", mode == CHECKED ? "1" : "0", true);
  ck_assert_int_eq(trap_run(&trap, open_driver, SIMULATOR_PATH), STATUS_OK);
  simulator = runtime->driver;
  runtime->driver.call_cuMemAlloc = count_allocation;
  runtime->driver.call_cuMemsetD8Async = count_memset;
  runtime->driver.call_cuMemcpyHtoDAsync = count_upload;
  runtime->driver.call_cuStreamSynchronize = count_stream_wait;
  runtime->driver.call_cuEventSynchronize = count_event_wait;
}

static void stop(void) {
  residence_free(&residence, runtime);
  runtime_close(runtime);
}

typedef void (*Body)(heddle_rt_call *call, void *data);

typedef struct {
  Body body;
  int64_t number;
} Request;

static void run_and_wait(heddle_rt_call *call, void *data) {
  Request *request = data;
  runtime_use_code(
      call, &residence,
      &(RuntimeCode){
          .tables = &tables, .loaded = &loaded, .supplier = &supplier, .launcher_call_count = 2});
  request->body(call, &request->number);
  failure_wait(call);
}

static void make_call(void *request) {
  runtime_call(runtime, "test", run_and_wait, request);
}

static void succeeds(Body body, int64_t number) {
  ck_assert_msg(trap_run(&trap, make_call, &(Request){body, number}) == STATUS_OK, "%s",
                trap.message);
}

static void fails(Body body, int64_t number, Status status, const char *message) {
  ck_assert_int_eq(trap_run(&trap, make_call, &(Request){body, number}), status);
  ck_assert_msg(strstr(trap.message, message), "the message is: %s", trap.message);
}

// The code of a call, which is given one number.
#define BODY(name)                                                                                 \
  static void name##_with(heddle_rt_call *call, int64_t number);                                   \
  static void name(heddle_rt_call *call, void *data) {                                             \
    name##_with(call, *(int64_t *)data);                                                           \
  }                                                                                                \
  static void name##_with(heddle_rt_call *call, int64_t number)

static heddle_rt_buffer *allocate(heddle_rt_call *call, int64_t bytes) {
  return heddle_rt_allocate(call, 1, 1, &bytes);
}

static int32_t launch(heddle_rt_call *call, uint32_t kernel, int64_t blocks, int64_t shared_bytes,
                      uint64_t word) {
  void *parameters[] = {[HEDDLE_RT_HIDDEN_PARAMETERS] = &word};
  return heddle_rt_launch(call, kernel, blocks, shared_bytes, parameters);
}

static uint64_t read_word(heddle_rt_call *call, uint64_t address) {
  uint64_t word = 0;
  ck_assert_int_eq(heddle_rt_read(call, &word, address, sizeof word), 0);
  return word;
}

static uint64_t pooled_bytes(void) {
  uint64_t bytes = 0;
  for (const Allocation *idle = runtime->pool.idle; idle; idle = idle->next) {
    bytes += idle->capacity;
  }
  return bytes;
}

START_TEST(a_missing_or_wrong_driver_is_named) {
  ck_assert_int_eq(trap_run(&trap, open_driver, SOURCE_FOLDER "/none.so"), STATUS_ENVIRONMENT);
  ck_assert(strstr(trap.message, "cannot load the CUDA driver") && strstr(trap.message, "none.so"));
  ck_assert_int_eq(trap_run(&trap, open_driver, "libm.so.6"), STATUS_ENVIRONMENT);
  ck_assert(strstr(trap.message, "lacks cuInit") &&
            strstr(trap.message, "450 (CUDA 11.0) or later"));
}

START_TEST(a_driver_error_names_the_function_and_the_code) {
  setenv("PTXSIM_MEMORY", "plenty", true);
  ck_assert_int_eq(trap_run(&trap, open_driver, SIMULATOR_PATH), STATUS_ENVIRONMENT);
  ck_assert(strstr(trap.message, "cuInit") && strstr(trap.message, "CUDA_ERROR_INVALID_VALUE"));
}

START_TEST(each_version_of_ptx_has_its_driver) {
  ck_assert_int_eq(driver_needed_for("// Made by LLVM\n.version 6.3\n"), 0);
  ck_assert_int_eq(driver_needed_for(".version 7.8\n"), 11080);
  ck_assert_int_eq(driver_needed_for(".version 8.1\n"), 12010);
  ck_assert_int_eq(driver_needed_for(".version 8.7\n"), 12080);
  ck_assert_int_eq(driver_needed_for(".version 9.0\n"), 13000);
  ck_assert_int_eq(driver_needed_for(""), 0);
}

BODY(launch_notes) {
  uint64_t address = allocate(call, 8)->address;
  for (int64_t i = 0; i < number; i++) {
    ck_assert_int_eq(launch(call, KERNEL_NOTE, 1, 0, address), 0);
    ck_assert_int_eq(launch(call, KERNEL_ABSENT, 0, 0, 0), 0);
  }
  ck_assert_uint_eq(read_word(call, address), (uint64_t)number);
}

START_TEST(kernels_load_once_and_launches_count_from_one) {
  start(_i);
  succeeds(launch_notes, 3);
  succeeds(launch_notes, 2);
  ck_assert_int_eq(counts.sources, 1);
}

static DriverResult claim_capture(DriverStream stream, unsigned *status) {
  (void)stream;
  *status = 1;
  return DRIVER_SUCCESS;
}

static void move_to_stream(void *stream) {
  runtime_set_stream(runtime, stream);
}

START_TEST(a_stream_that_is_being_captured_is_left_alone) {
  start(PLAIN);
  runtime->driver.call_cuStreamIsCapturing = claim_capture;
  fails(launch_notes, 1, STATUS_REJECTED, "CUDA graph");
  ck_assert(counts.allocations == 0 && counts.uploads == 0 && counts.waits == 0);
  ck_assert_int_eq(trap_run(&trap, move_to_stream, NULL), STATUS_REJECTED);
  runtime->driver.call_cuStreamIsCapturing = simulator.call_cuStreamIsCapturing;
  succeeds(launch_notes, 1);
}

BODY(launch_kernel) {
  ck_assert_int_ne(launch(call, (uint32_t)number, 1, 0, 0), 0);
}

BODY(launch_blocks) {
  ck_assert_int_ne(launch(call, KERNEL_NOTE, number, 0, 0), 0);
}

BODY(launch_sharing) {
  launch(call, KERNEL_SHARE, 1, number, (uint64_t)number - 4);
}

START_TEST(a_launch_that_cannot_happen_says_why) {
  start(CHECKED);
  fails(launch_kernel, KERNEL_BROKEN, STATUS_ENVIRONMENT, "nonsense");
  fails(launch_kernel, KERNEL_ABSENT, STATUS_INTERNAL, "no such text");
  fails(launch_blocks, INT64_C(1) << 32, STATUS_ENVIRONMENT, "note needs 4294967296 blocks");
  fails(launch_sharing, 1 << 20, STATUS_ENVIRONMENT, "share needs 1048576 bytes");
  succeeds(launch_sharing, 1 << 10);
  succeeds(launch_sharing, 200 << 10);
  succeeds(launch_sharing, 100 << 10);
}

BODY(fail_unobserved) {
  ck_assert_int_eq(launch(call, KERNEL_FAIL, 1, 0, (uint64_t)number), 0);
}

BODY(fail_then_read) {
  uint64_t unwritten = allocate(call, 8)->address;
  fail_unobserved_with(call, number);
  uint64_t word = 42;
  ck_assert_int_ne(heddle_rt_read(call, &word, unwritten, sizeof word), 0);
  ck_assert_uint_eq(word, 42);
}

BODY(fail_on_host) {
  heddle_rt_fail(call, 1, (uint64_t[]){(uint64_t)number, 1});
}

BODY(fail_on_both) {
  fail_unobserved_with(call, number);
  fail_on_host_with(call, number);
}

static int32_t launch_failure(heddle_rt_call *call, const uint64_t *words, uint64_t *results) {
  (void)results;
  return launch(call, KERNEL_FAIL, 1, 0, words[HEDDLE_RT_HIDDEN_WORDS]);
}

static RuntimeCode give_launcher(const void *source, Trap *caller, uint32_t number) {
  (void)source, (void)caller;
  return (RuntimeCode){launch_failure, &tables, .supplier = &supplier,
                       .must_be_awaited = number == 1};
}

BODY(fail_in_launcher) {
  uint64_t words[] = {[HEDDLE_RT_HIDDEN_WORDS] = 4};
  ck_assert_int_eq(heddle_rt_call_launcher(call, (uint32_t)number, words), number);
  ck_assert_uint_eq(words[0], (uint64_t)(number + 1) * tables.site_count);
}

START_TEST(a_launcher_is_awaited_only_if_its_failure_was_not_foreseen) {
  start(PLAIN);
  fails(fail_in_launcher, 0, STATUS_FAILED, "got 4");
  fails(fail_in_launcher, 1, STATUS_FAILED, "got 4");
  ck_assert_int_eq(counts.sources, 2);
  ck_assert_ptr_null(residence.kernels->next);
}

START_TEST(a_failure_has_its_place_and_values_and_the_next_call_works) {
  start(_i);
  fails(fail_unobserved, 0xFD, STATUS_FAILED, "got -3 and 1.5!");
  ck_assert_str_eq(trap.location.file, "a.hed");
  ck_assert(trap.location.line == 3 && trap.location.column == 7);
  succeeds(launch_notes, 1);
  fails(fail_then_read, 5, STATUS_FAILED, "got 5 and");
  fails(fail_on_host, -1, STATUS_FAILED, "18446744073709551615 is true");
  ck_assert_int_eq(trap.location.line, 9);
  fails(fail_on_both, 6, STATUS_FAILED, "got 6 and");
  succeeds(launch_notes, 1);
  ck_assert_ptr_null(runtime->pool.live);
}

BODY(note_after_failure) {
  uint64_t address = allocate(call, 8)->address;
  fail_unobserved_with(call, number);
  ck_assert_int_eq(launch(call, KERNEL_NOTE, 1, 0, address), 0);
  uint32_t note[2] = {0};
  ck_assert(DRIVER_QUEUE(runtime, cuMemcpyDtoHAsync, note, address, sizeof note));
  ck_assert(runtime_wait(runtime));
  ck_assert(note[0] == 2 && note[1] == 1);
}

START_TEST(a_launch_after_one_that_can_fail_is_warned) {
  start(PLAIN);
  fails(note_after_failure, 1, STATUS_FAILED, "got 1");
}

BODY(replace_steadily) {
  heddle_rt_buffer *old = allocate(call, number);
  for (int i = 0; i < 1000; i++) {
    heddle_rt_buffer *fresh = allocate(call, number);
    ck_assert_uint_ne(fresh->address, old->address);
    ck_assert_int_eq(launch(call, KERNEL_NOTE, 1, 0, fresh->address), 0);
    heddle_rt_release(call, old);
    old = fresh;
  }
}

START_TEST(a_steady_loop_reuses_two_buffers_and_waits_once) {
  start(PLAIN);
  succeeds(replace_steadily, 1 << 20);
  ck_assert_int_eq(counts.waits, 1);
  succeeds(replace_steadily, 1 << 20);
  ck_assert_int_eq(counts.allocations, 2 + 1); // And the failure record.
  ck_assert_uint_eq(pooled_bytes(), 2 << 20);
}

BODY(replace_growing) {
  heddle_rt_buffer *old = NULL;
  for (int64_t i = 1; i <= 2000; i++) {
    heddle_rt_buffer *fresh = allocate(call, i * number);
    heddle_rt_release(call, old);
    old = fresh;
  }
}

START_TEST(a_growing_loop_does_not_hoard) {
  start(PLAIN);
  succeeds(replace_growing, 4096);
  ck_assert_int_le(counts.allocations, 100);
  ck_assert_uint_le(pooled_bytes(), UINT64_C(3) * 2000 * 4096);
}

BODY(allocate_once) {
  allocate(call, number);
}

BODY(allocate_cube) {
  heddle_rt_allocate(call, 4, 3, (int64_t[]){INT64_C(1) << 40, INT64_C(1) << 40, number});
}

START_TEST(short_memory_empties_the_pool_before_it_fails) {
  setenv("PTXSIM_MEMORY", "10000000", true);
  start(PLAIN);
  succeeds(allocate_once, 3000000);
  succeeds(allocate_once, 9000000);
  fails(allocate_once, 10000001, STATUS_ENVIRONMENT, "out of device memory: asked for 10000001");
  fails(allocate_once, INT64_MAX, STATUS_ENVIRONMENT, "asked for 9223372036854775807 bytes");
  fails(allocate_cube, 1, STATUS_ENVIRONMENT, "asked for about 5e+24 bytes");
  fails(allocate_cube, -2, STATUS_FAILED, "negative size -2");
  succeeds(allocate_cube, 0);
}

static DriverResult refusal;

// These three are refused unless the pool is empty.
static DriverResult load_if_roomy(DriverModule *module, const void *text, unsigned count,
                                  unsigned *options, void **values) {
  return pooled_bytes() > 0
             ? refusal
             : simulator.call_cuModuleLoadDataEx(module, text, count, options, values);
}

static DriverResult find_if_roomy(DriverFunction *function, DriverModule module, const char *name) {
  return pooled_bytes() > 0 ? refusal : simulator.call_cuModuleGetFunction(function, module, name);
}

static DriverResult launch_if_roomy(DriverFunction function, unsigned blocks, unsigned grid_y,
                                    unsigned grid_z, unsigned threads, unsigned block_y,
                                    unsigned block_z, unsigned shared_bytes, DriverStream stream,
                                    void **parameters, void **extra) {
  return pooled_bytes() > 0
             ? refusal
             : simulator.call_cuLaunchKernel(function, blocks, grid_y, grid_z, threads, block_y,
                                             block_z, shared_bytes, stream, parameters, extra);
}

START_TEST(the_pool_makes_room_for_the_drivers_own_needs) {
  start(HOSTILE);
  refusal = DRIVER_OUT_OF_MEMORY;
  if (_i == 0) {
    runtime->driver.call_cuModuleLoadDataEx = load_if_roomy;
  } else if (_i == 1) {
    runtime->driver.call_cuModuleGetFunction = find_if_roomy;
  } else {
    runtime->driver.call_cuLaunchKernel = launch_if_roomy;
  }
  succeeds(allocate_once, 3000000);
  succeeds(launch_notes, 2);
}

START_TEST(a_badly_installed_driver_comes_with_a_remedy) {
  static const struct {
    DriverResult result;
    const char *remedy;
  } cases[] = {{DRIVER_STUB_LIBRARY, "the toolkit's stub"},
               {DRIVER_NO_DEVICE, "CUDA_VISIBLE_DEVICES"},
               {DRIVER_NO_PTX_COMPILER, "libnvidia-ptxjitcompiler.so.1"},
               {DRIVER_PTX_DISABLED, "unset CUDA_DISABLE_PTX_JIT"},
               {DRIVER_MISMATCH, "restart"}};
  start(PLAIN);
  runtime->driver.call_cuModuleLoadDataEx = load_if_roomy;
  succeeds(allocate_once, 3000000);
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    refusal = cases[i].result;
    fails(launch_kernel, KERNEL_NOTE, STATUS_ENVIRONMENT, cases[i].remedy);
  }
}

BODY(overrun) {
  launch(call, KERNEL_NOTE, 1, 0, allocate(call, number)->address + 8);
}

START_TEST(checking_sees_one_word_too_many) {
  start(CHECKED);
  succeeds(overrun, 16);
  ck_assert_uint_eq(pooled_bytes(), 0);
  fails(overrun, 12, STATUS_ENVIRONMENT, "CUDA_ERROR");
}

BODY(count_references) {
  heddle_rt_buffer *buffer = allocate(call, number);
  heddle_rt_retain(call, buffer);
  ck_assert(!heddle_rt_is_unique(call, buffer));
  heddle_rt_release(call, buffer);
  ck_assert(heddle_rt_is_unique(call, buffer));
  heddle_rt_retain(call, NULL);
  ck_assert(!heddle_rt_is_unique(call, NULL));
}

START_TEST(references_are_counted) {
  start(PLAIN);
  succeeds(count_references, 0);
}

// Enough words to go through both stages more than once.
BODY(upload_words) {
  size_t count = (size_t)number;
  uint64_t bytes = count * sizeof(uint32_t);
  uint64_t first = allocate(call, (int64_t)bytes)->address;
  uint64_t second = allocate(call, (int64_t)bytes)->address;
  int32_t status = 0;
  for (uint32_t i = 0; i < count; i++) {
    status |= heddle_rt_upload(call, first + i * sizeof i, &i, sizeof i);
  }
  uint32_t *words = malloc(bytes);
  status |= heddle_rt_copy(call, second, first, bytes) | heddle_rt_read(call, words, second, bytes);
  size_t right = 0;
  while (status == 0 && right < count && words[right] == right) {
    right++;
  }
  free(words);
  ck_assert_uint_eq(right, count);
}

START_TEST(small_uploads_keep_their_bytes_and_rarely_wait) {
  start(HOSTILE);
  succeeds(upload_words, 300000);
  ck_assert_int_le(counts.waits, 6);
}

static uint32_t last_epoch;

// Leaves its epoch in the last descriptor, as a scan would.
BODY(use_areas) {
  uint64_t counters = heddle_rt_counters(call, 2 * number);
  uint64_t more_counters = heddle_rt_counters(call, 2);
  ck_assert(more_counters < counters || more_counters >= counters + 8 * (uint64_t)number);
  uint32_t epoch = 0;
  uint64_t descriptors = heddle_rt_descriptors(call, number, &epoch);
  ck_assert(descriptors % 256 == 0 && epoch >= 1 && epoch <= LAST_EPOCH && epoch != last_epoch);
  uint64_t last = 8 * (uint64_t)(number - 1);
  ck_assert_uint_eq(read_word(call, counters + last), 0);
  ck_assert_uint_eq(read_word(call, more_counters), 0);
  ck_assert_uint_ne(read_word(call, descriptors + last), epoch);
  ck_assert(transfer_upload(runtime, descriptors + last, &epoch, sizeof epoch));
  last_epoch = epoch;
}

START_TEST(areas_are_cleared_only_when_they_grow) {
  start(_i);
  succeeds(use_areas, 100);
  succeeds(use_areas, 4000);
  ck_assert_int_eq(counts.memsets, 0);
  succeeds(use_areas, 100000);
  memset(&counts, 0, sizeof counts);
  succeeds(use_areas, 100000);
  succeeds(use_areas, 1);
  ck_assert(counts.memsets == 0 && counts.allocations == 0 && counts.uploads == 2);
}

START_TEST(descriptors_are_cleared_when_epochs_run_out) {
  start(_i);
  succeeds(use_areas, 10);
  runtime->epoch = LAST_EPOCH - 1;
  succeeds(use_areas, 20);
  ck_assert_uint_eq(last_epoch, LAST_EPOCH);
  succeeds(use_areas, 10);
  ck_assert_uint_eq(last_epoch, 1);
}

BODY(spoil_counters) {
  heddle_rt_upload(call, heddle_rt_counters(call, 2), &number, sizeof number);
  trap_raise(&trap, STATUS_FAILED, NOWHERE, "cut short");
}

START_TEST(counters_are_cleared_after_a_failure) {
  start(_i);
  fails(spoil_counters, 7, STATUS_FAILED, "cut short");
  succeeds(use_areas, 1);
}

BODY(read_tuning) {
  ck_assert_int_eq(heddle_rt_tuning(call, 0, 11), 11);
  ck_assert_int_eq(heddle_rt_tuning(call, 1, 22), number);
}

START_TEST(a_tuning_value_replaces_its_default) {
  start(PLAIN);
  succeeds(read_tuning, 22);
  residence_tune(&residence, &trap, "second", 0);
  residence_tune(&residence, &trap, "third", 1);
  succeeds(read_tuning, 0);
}

static void check_reciprocal(int64_t divisor) {
  uint64_t reciprocal[2];
  heddle_rt_reciprocal(divisor, reciprocal);
  uint64_t d = divisor < 1 ? 1 : (uint64_t)divisor;
  uint64_t last_multiple = INT64_MAX / d * d;
  const uint64_t numerators[] = {0, d - 1, d, last_multiple - 1, last_multiple, INT64_MAX};
  for (size_t i = 0; i < COUNT_OF(numerators); i++) {
    uint64_t high = (uint64_t)(((__uint128_t)2 * numerators[i] * reciprocal[0]) >> 64);
    ck_assert_uint_eq(high >> reciprocal[1], numerators[i] / d);
  }
}

START_TEST(reciprocals_divide_exactly) {
  for (int64_t divisor = -1; divisor < 1000; divisor++) {
    check_reciprocal(divisor);
  }
  for (int power = 10; power < 63; power++) {
    for (int offset = -1; offset <= 1; offset++) {
      check_reciprocal((INT64_C(1) << power) + offset);
    }
  }
  check_reciprocal(INT64_MAX);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, NULL, stop);
  tcase_add_test(tests, a_missing_or_wrong_driver_is_named);
  tcase_add_test(tests, a_driver_error_names_the_function_and_the_code);
  tcase_add_test(tests, each_version_of_ptx_has_its_driver);
  tcase_add_loop_test(tests, kernels_load_once_and_launches_count_from_one, 0, MODE_COUNT);
  tcase_add_test(tests, a_stream_that_is_being_captured_is_left_alone);
  tcase_add_test(tests, a_launcher_is_awaited_only_if_its_failure_was_not_foreseen);
  tcase_add_test(tests, a_launch_that_cannot_happen_says_why);
  tcase_add_loop_test(tests, a_failure_has_its_place_and_values_and_the_next_call_works, 0,
                      MODE_COUNT);
  tcase_add_test(tests, a_launch_after_one_that_can_fail_is_warned);
  tcase_add_test(tests, a_steady_loop_reuses_two_buffers_and_waits_once);
  tcase_add_test(tests, a_growing_loop_does_not_hoard);
  tcase_add_test(tests, short_memory_empties_the_pool_before_it_fails);
  tcase_add_loop_test(tests, the_pool_makes_room_for_the_drivers_own_needs, 0, 3);
  tcase_add_test(tests, a_badly_installed_driver_comes_with_a_remedy);
  tcase_add_test(tests, checking_sees_one_word_too_many);
  tcase_add_test(tests, references_are_counted);
  tcase_add_test(tests, small_uploads_keep_their_bytes_and_rarely_wait);
  tcase_add_loop_test(tests, areas_are_cleared_only_when_they_grow, 0, MODE_COUNT);
  tcase_add_loop_test(tests, descriptors_are_cleared_when_epochs_run_out, 0, MODE_COUNT);
  tcase_add_loop_test(tests, counters_are_cleared_after_a_failure, 0, MODE_COUNT);
  tcase_add_test(tests, a_tuning_value_replaces_its_default);
  tcase_add_test(tests, reciprocals_divide_exactly);
}
