// PTXSIM_TIMING, on kernels that differ in one thing. Bytes are exact, and times are estimates that
// never vary, so each test asserts what the difference must do to them.
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MIB (1L << 20)
#define SHARED ".extern .shared .align 16 .u32 words[];"
// %r1 numbers the thread in the grid, and %d1 is the address of its word of `a`.
#define OWN_WORD "mov.u32 %r1, %ntid.x; mad.lo.u32 %r1, %c, %r1, %t; mad.wide.u32 %d1, %r1, 4, %a;"
#define TIMES(count, body)                                                                         \
  "mov.u32 %r9, 0; again: .pragma \"nounroll\";" body "add.u32 %r9, %r9, 1;"                       \
  "setp.lt.u32 %p7, %r9, " #count "; @%p7 bra again;"

static void start_timing(void) {
  setenv("PTXSIM_TIMING", "1", 1);
  start(MODE_PLAIN);
}

static CUevent record(void) {
  CUevent event = NULL;
  OK(cuEventCreate(&event, 0));
  OK(cuEventRecord(event, NULL));
  return event;
}

static PtxsimEstimate estimate_of(CUfunction kernel, Run how) {
  OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 200 << 10));
  OK(run(kernel, how));
  PtxsimEstimate estimate;
  OK(ptxsimEventEstimate(&estimate, record()));
  return estimate;
}

static PtxsimEstimate estimate(const char *body, Run how) {
  return estimate_of(load_kernel(module_with(SHARED, body), "test"), how);
}

// The memory is new, so no cache has it.
static Run cold(unsigned blocks, unsigned threads, unsigned shared_bytes) {
  return (Run){blocks, threads, {unwritten(64 * MIB), unwritten(64 * MIB)}, shared_bytes};
}

#define ASSERT_RATIO(slow, fast, least, most)                                                      \
  do {                                                                                             \
    double ratio = (slow).milliseconds / (fast).milliseconds;                                      \
    ck_assert_msg(ratio >= (least) && ratio <= (most), "the ratio is %.3f", ratio);                \
  } while (0)

// Each runs on 1 MiB of words, a thread for each.
static const struct {
  const char *body;
  long dram_bytes, l2_bytes;
} traffic[] = {
    {"ld.global.u32 %r0, [%d1];", MIB, MIB},
    {"ld.global.u32 %r0, [%d1]; ld.global.u32 %r2, [%d1];", MIB, MIB},
    {"ld.global.u32 %r0, [%d1]; ld.global.cg.u32 %r2, [%d1];", MIB, 2 * MIB},
    {"ld.global.u32 %r0, [%a];", 32, 132L * 32},
    {"st.global.u32 [%d1], 1; st.global.u32 [%d1], 2;", MIB, 2 * MIB},
    {"st.global.u32 [%d1], 1; ld.global.u32 %r0, [%d1];", MIB, 2 * MIB},
    {"st.global.u8 [%d1], 1; ld.global.u32 %r0, [%d1];", 2 * MIB, 2 * MIB},
    {"mad.wide.u32 %d1, %r1, 128, %a; ld.global.u8 %r0, [%d1];", 8 * MIB, 8 * MIB},
    {"red.global.add.u32 [%d1], 1;", 2 * MIB, MIB},
};

START_TEST(caches_count_exactly) {
  start_timing();
  char body[512];
  snprintf(body, sizeof body, "%s%s", OWN_WORD, traffic[_i].body);
  PtxsimEstimate found = estimate(body, cold(1024, 256, 0));
  ck_assert_int_eq(found.dram_bytes, traffic[_i].dram_bytes);
  ck_assert_int_eq(found.l2_bytes, traffic[_i].l2_bytes);
}
END_TEST

START_TEST(the_l2_outlasts_a_launch_until_it_is_overrun) {
  start_timing();
  const char *body = OWN_WORD "ld.global.u32 %r0, [%d1];";
  Run how = cold(1024, 256, 0);
  ck_assert_int_eq(estimate(body, how).dram_bytes, MIB);
  ck_assert_int_eq(estimate(body, how).dram_bytes, 0);
  static const char page[4096];
  OK(cuMemcpyHtoD_v2(how.pointers[0], page, sizeof page));
  ck_assert_int_eq(estimate(body, how).dram_bytes, sizeof page);
  OK(cuMemsetD8_v2(how.pointers[1], 0, 40 * MIB));
  ck_assert_int_eq(estimate(body, how).dram_bytes, MIB);
}
END_TEST

// Each thread copies four words a trip.
#define TRIPS(body)                                                                                \
  "mad.lo.u32 %r1, %c, 32768, %t; mad.wide.u32 %d1, %r1, 4, %a;"                                   \
  "mad.wide.u32 %d2, %r1, 4, %b;" TIMES(32,                                                        \
                                        body "add.u64 %d1, %d1, 4096; add.u64 %d2, %d2, 4096;")
#define LOAD(kind, i) "ld.global" kind ".u32 %r" #i ", [%d1+" #i "000];"
#define STORE(i) "st.global.u32 [%d2+" #i "000], %r" #i ";"
#define ONE_BY_ONE(kind)                                                                           \
  TRIPS(LOAD(kind, 0) STORE(0) LOAD(kind, 1) STORE(1) LOAD(kind, 2) STORE(2) LOAD(kind, 3) STORE(3))

START_TEST(more_loads_in_flight_are_faster) {
  start_timing();
  PtxsimEstimate serial = estimate(ONE_BY_ONE(""), cold(132, 32, 0));
  PtxsimEstimate batched = estimate(
      TRIPS(LOAD("", 0) LOAD("", 1) LOAD("", 2) LOAD("", 3) STORE(0) STORE(1) STORE(2) STORE(3)),
      cold(132, 32, 0));
  ASSERT_RATIO(serial, batched, 2, 4);
  ck_assert_str_eq(serial.limit, "memory latency");
  ck_assert_uint_gt(batched.bytes_in_flight, 2 * serial.bytes_in_flight);
  // No store can alias a read-only load, so ptxas makes the batch itself.
  ASSERT_RATIO(estimate(ONE_BY_ONE(".nc"), cold(132, 32, 0)), batched, 0.9, 1.1);
}
END_TEST

#define SUM_LOOP(pragma)                                                                           \
  "mad.lo.u32 %r1, %c, 8192, %t; mad.wide.u32 %d1, %r1, 4, %a; mov.u32 %r9, 0; again:" pragma      \
  "ld.global.u32 %r0, [%d1]; add.u32 %r2, %r2, %r0; add.u64 %d1, %d1, 128; add.u32 %r9, %r9, 1;"   \
  "setp.lt.u32 %p0, %r9, 256; @%p0 bra again; st.global.u32 [%b], %r2;"

START_TEST(a_counted_loop_is_unrolled_unless_it_says_not) {
  start_timing();
  ASSERT_RATIO(estimate(SUM_LOOP(".pragma \"nounroll\";"), cold(132, 32, 0)),
               estimate(SUM_LOOP(""), cold(132, 32, 0)), 2.8, 4);
}
END_TEST

// Each block sums its row of 16,384 words, and has so much shared memory that it runs alone.
START_TEST(a_block_that_runs_alone_should_be_large) {
  start_timing();
  const char *body = "mov.u32 %r3, %ntid.x; mov.u32 %r4, %t;"
                     "again: mad.lo.u32 %r1, %c, 16384, %r4; mad.wide.u32 %d1, %r1, 4, %a;"
                     "ld.global.u32 %r0, [%d1]; add.u32 %r2, %r2, %r0; add.u32 %r4, %r4, %r3;"
                     "setp.lt.u32 %p0, %r4, 16384; @%p0 bra again; st.shared.u32 [words], %r2;";
  PtxsimEstimate small = estimate(body, cold(132, 256, 128 << 10));
  PtxsimEstimate large = estimate(body, cold(132, 1024, 128 << 10));
  ck_assert_int_eq(small.resident_warps, 8);
  ck_assert_int_eq(large.resident_warps, 32);
  ASSERT_RATIO(small, large, 2.2, 4);
}
END_TEST

#define FOUR(body) body body body body
#define SHARED_AT(stride)                                                                          \
  "mul.lo.u32 %r1, %t, " #stride "; and.b32 %r1, %r1, 4095; add.u32 %r1, %r1, 1024;"

static const struct {
  const char *body, *limit;
  unsigned blocks;
} limits[] = {
    {"", "launch", 1},
    {TIMES(999, "mul.f32 %r0, %r0, %r0;"), "too few blocks", 1},
    {TIMES(24, FOUR(FOUR("fma.rn.f32 %r0, %r1, %r1, %r0; fma.rn.f32 %r2, %r1, %r1, %r2;"))),
     "issue", 99},
    {TIMES(24, FOUR(FOUR("min.u32 %r0, %r0, %t;"))), "integer pipe", 99},
    {TIMES(24, FOUR(FOUR("fma.rn.f64 %d0, %d1, %d1, %d0;"))), "f64 pipe", 99},
    {TIMES(24, FOUR("ex2.approx.ftz.f32 %r0, %r0;")), "special functions", 99},
    {SHARED_AT(128) TIMES(20, "st.shared.u32 [%r1], 0;"), "shared memory and L1", 99},
    {"and.b32 %r1, %t, 7; mad.wide.u32 %d1, %r1, 4, %a; red.global.add.u32 [%d1], 1;", "atomics",
     132},
    {OWN_WORD "mad.wide.u32 %d1, %r1, 16, %a; ld.global.v4.u32 {%r2, %r3, %r4, %r5}, [%d1];"
              "st.shared.v4.u32 [words], {%r2, %r3, %r4, %r5};",
     "DRAM", 2048},
    {"bar.sync 0; setp.ne.u32 %p0, %t, 0; @%p0 bra done; mad.wide.u32 %d1, %c, 4, %a;"
     "wait: ld.relaxed.gpu.u32 %r0, [%d1]; setp.ne.u32 %p0, %r0, %c; @%p0 bra wait;"
     "add.u32 %r0, %r0, 1; st.relaxed.gpu.u32 [%d1+4], %r0; done: bar.sync 0;",
     "waits for other threads", 264},
    // All blocks poll one word, which the first writes to at its start and at its end.
    {"bar.sync 0; or.b32 %r1, %t, %c; setp.eq.u32 %p0, %r1, 0; @%p0 bra work;"
     "setp.ne.u32 %p0, %t, 0; @%p0 bra done;"
     "wait: ld.relaxed.gpu.u32 %r0, [%a]; setp.ne.u32 %p0, %r0, 7; @%p0 bra wait; bra done;"
     "work: st.relaxed.gpu.u32 [%a], 1;" TIMES(2000, "") "st.relaxed.gpu.u32 [%a], 7;"
                                                         "done: bar.sync 0;",
     "waits for other threads", 264},
};

START_TEST(the_limit_is_named) {
  start_timing();
  ck_assert_str_eq(estimate(limits[_i].body, cold(limits[_i].blocks, 1024, 4096)).limit,
                   limits[_i].limit);
}
END_TEST

// nvcc keeps even a constant mask in a register, and ptxas sees through that.
#define SHUFFLES(mask) mask TIMES(99, FOUR(FOUR("shfl.sync.bfly.b32 %r0, %r0, 1, 31, %r5;")))

START_TEST(only_a_mask_that_varies_slows_a_shuffle) {
  start_timing();
  ASSERT_RATIO(estimate(SHUFFLES("ld.global.u32 %r5, [%a]; not.b32 %r5, %r5;"), cold(1, 32, 0)),
               estimate(SHUFFLES("mov.u32 %r5, -1;"), cold(1, 32, 0)), 2, 3);
}
END_TEST

// Four words that lie side by side, from an address that is a multiple of 16 or only may be.
#define NEIGHBOURS(address)                                                                        \
  address TIMES(24, FOUR("ld.shared.u32 %r2, [%r1]; ld.shared.u32 %r3, [%r1+4]; ld.shared.u32 "    \
                         "%r4, [%r1+8]; ld.shared.u32 %r5, [%r1+12];"))

START_TEST(aligned_neighbours_in_shared_memory_are_one_access) {
  start_timing();
  const char *unknown =
      NEIGHBOURS("ld.global.u32 %r0, [%a]; mad.lo.u32 %r1, %t, 16, %r0; add.u32 %r1, %r1, 1024;");
  ASSERT_RATIO(estimate(unknown, cold(1, 1024, 16384)),
               estimate(NEIGHBOURS("mad.lo.u32 %r1, %t, 16, 1024;"), cold(1, 1024, 16384)), 3, 4);
}
END_TEST

// The move into %r3 needs this trip's load, however much later its value is used.
START_TEST(passing_a_load_from_register_to_register_hides_nothing) {
  start_timing();
#define TRIP(moves)                                                                                \
  OWN_WORD "mov.u32 %r2, 0; mov.u32 %r3, 0;" TIMES(                                                \
      99, "ld.global.u32 %r0, [%d1]; add.u64 %d1, %d1, 128;" moves)
  ASSERT_RATIO(
      estimate(TRIP("add.u32 %r4, %r4, %r2; mov.u32 %r2, %r3; mov.u32 %r3, %r0;"), cold(1, 32, 0)),
      estimate(TRIP("add.u32 %r4, %r4, %r0;"), cold(1, 32, 0)), 0.95, 1.05);
}
END_TEST

#define GATHER                                                                                     \
  "mad.lo.u32 %r1, %r1, 2654435, 7; and.b32 %r2, %r1, 0x1FFFF; mad.wide.u32 %d1, %r2, 128, %a; "   \
  "ld.global.u32 %r0, [%d1]; add.u32 %r4, %r4, %r0;"

START_TEST(a_launch_finishes_its_own_requests) {
  start_timing();
  const char *small = OWN_WORD "ld.global.u32 %r0, [%d1]; st.shared.u32 [words], %r0;";
  PtxsimEstimate before = estimate(small, cold(132, 32, 16));
  PtxsimEstimate gather = estimate(OWN_WORD FOUR(GATHER GATHER), cold(528, 256, 0));
  // The L2 serves at most 9,800 bytes in a nanosecond, and a lone sector takes the time of two.
  ck_assert_double_ge(gather.milliseconds * 1e6, 2.0 * (double)gather.l2_bytes / 9800);
  ASSERT_RATIO(estimate(small, cold(132, 32, 16)), before, 0.9, 1.1);
}
END_TEST

START_TEST(no_launch_writes_faster_than_dram) {
  start_timing();
  const char *body =
      OWN_WORD "mad.wide.u32 %d1, %r1, 16, %a; st.global.v4.u32 [%d1], {0, 0, 0, 0};";
  PtxsimEstimate found = estimate(body, cold(1024, 1024, 0));
  // The gap before a launch is 1,300 ns.
  ck_assert_double_ge(found.milliseconds * 1e6 - 1300, 16.0 * MIB / 2900);
}
END_TEST

#define COPY "cp.async.ca.shared.global [words], [%d1], 4; cp.async.commit_group;"
#define COPIES(pending)                                                                            \
  OWN_WORD TIMES(99, COPY "add.u64 %d1, %d1, 128; cp.async.wait_group " #pending ";")

START_TEST(asynchronous_copies_overlap_until_they_are_awaited) {
  start_timing();
  ASSERT_RATIO(estimate(COPIES(0), cold(1, 32, 16)), estimate(COPIES(3), cold(1, 32, 16)), 3, 4);
}
END_TEST

// The clock is stopped for most of these launches. In the last, one block runs for far longer.
#define STREAM                                                                                     \
  OWN_WORD "ld.global.u32 %r0, [%d1]; st.shared.u32 [words], %r0; bar.sync 0;" TIMES(24, "")

START_TEST(sampling_keeps_the_rate_and_the_stragglers) {
  start_timing();
  const char *straggling = STREAM "setp.ne.u32 %p0, %r1, 2500000; @%p0 exit;"
                                  "longer: add.u32 %r9, %r9, 1; mul.lo.u32 %r0, %r9, %r9;"
                                  "setp.lt.u32 %p0, %r0, 1000000000; @%p0 bra longer;";
  PtxsimEstimate whole = estimate(STREAM, cold(1056, 1024, 16));
  PtxsimEstimate sampled = estimate(STREAM, cold(4 * 1056, 1024, 16));
  // Each pays once for its launch. With the clock never stopped, this is 3.15.
  ASSERT_RATIO(sampled, whole, 3, 3.3);
  ck_assert_int_eq(sampled.dram_bytes, 4 * whole.dram_bytes);
  // Its 31,600 trips each take more than 20 cycles.
  ck_assert_double_gt(estimate(straggling, cold(4 * 1056, 1024, 16)).milliseconds, 0.3);
}
END_TEST

// One warp of each block runs for long. More work for the others, which end early, cannot help it.
START_TEST(sampling_notices_that_warps_end) {
  start_timing();
#define UNEVEN(trips)                                                                              \
  "setp.lt.u32 %p0, %t, 32; selp.u32 %r1, 2000, " #trips                                           \
  ", %p0; mov.u32 %r9, 0; again: .pragma \"nounroll\"; add.u32 %r9, %r9, 1; setp.lt.u32 %p0, "     \
  "%r9, %r1; @%p0 bra again;"
  ASSERT_RATIO(estimate(UNEVEN(300), cold(264, 1024, 0)), estimate(UNEVEN(1), cold(264, 1024, 0)),
               1, 1.5);
}
END_TEST

// The threads of some blocks all store to one line, and the others each to a word of their own.
#define CROWDED(first, count)                                                                      \
  OWN_WORD "sub.u32 %r2, %c, " #first "; setp.lt.u32 %p0, %r2, " #count ";"                        \
           "and.b32 %r3, %t, 31; @%p0 mad.wide.u32 %d1, %r3, 4, %a;"                               \
           "st.global.u32 [%d1], %t;"

START_TEST(sampling_notices_a_hot_spot) {
  start_timing();
  PtxsimEstimate crowded = estimate(CROWDED(0, 2000), cold(2000, 1024, 0));
  PtxsimEstimate spread = estimate(CROWDED(0, 0), cold(14000, 1024, 0));
  PtxsimEstimate both = {.milliseconds = crowded.milliseconds + spread.milliseconds};
  ck_assert_str_eq(crowded.limit, "L2");
  ASSERT_RATIO(estimate(CROWDED(9000, 2000), cold(16000, 1024, 0)), both, 0.85, 1.15);
}
END_TEST

static int resident_blocks(CUfunction kernel) {
  int blocks = 0;
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, 256, 0));
  return blocks;
}

START_TEST(registers_come_from_ptxas_if_it_answers) {
  char folder[] = "ptxsim-tools-XXXXXX";
  char path[64];
  ck_assert_ptr_nonnull(mkdtemp(folder));
  snprintf(path, sizeof path, "%s/ptxas", folder);
  FILE *script = fopen(path, "w");
  ck_assert_ptr_nonnull(script);
  fputs("#!/bin/sh\necho 'ptxas info    : Used 100 registers, used 0 barriers' >&2\n", script);
  fclose(script);
  chmod(path, S_IRWXU);
  setenv("PATH", folder, 1);
  start_timing();
  CUfunction kernel = load_kernel(module_with("", ""), "test");
  PtxsimEstimate exact = estimate_of(kernel, cold(1056, 256, 0));
  unlink(path);
  rmdir(folder);
  ck_assert(exact.registers_are_exact);
  ck_assert_int_eq(exact.registers, 100);
  ck_assert_int_eq(exact.resident_warps, 16);
  ck_assert_int_eq(resident_blocks(kernel), 2);

  PtxsimEstimate guessed = estimate("", cold(1056, 256, 0));
  ck_assert(!guessed.registers_are_exact);
  ck_assert_int_eq(guessed.resident_warps, 64);
}
END_TEST

static void launch_ten(int waits) {
  CUfunction kernel = load_kernel(module_with("", ""), "test");
  CUdeviceptr pointer = upload("", 1);
  void *arguments[] = {&pointer, &pointer};
  for (int i = 0; i < 10; i++) {
    OK(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, NULL, arguments, NULL));
    if (waits) {
      OK(cuCtxSynchronize());
    }
  }
}

START_TEST(the_whole_run_has_the_waits_of_the_host) {
  setenv("PTXSIM_TIMING", "1", 1);
  char *queued = stats_after(launch_ten, false);
  char *awaited = stats_after(launch_ten, true);
  long kernels = number(strstr(queued, "\"kernels\""), "estimated_ns");
  ck_assert_int_eq(number(strstr(awaited, "\"kernels\""), "estimated_ns"), kernels);
  // Queued launches overlap with the host, and the last is awaited in either case.
  ck_assert_int_le(labs(number(queued, "estimated_ns") - (10L * 2400 + kernels / 10 + 2000)), 50);
  ck_assert_int_le(labs(number(awaited, "estimated_ns") - (10L * 2400 + kernels + 10L * 2000)), 1);
  free(queued);
  free(awaited);
}
END_TEST

// Blocks share out tickets, and the one that has ticket n waits for word n. By the clock they spin
// and all get some; in the usual order the first block takes them all.
static void run_relay(int argument) {
  (void)argument;
  const char *body =
      "next: atom.add.u32 %r1, [%b], 1; setp.ge.u32 %p0, %r1, 50; @%p0 exit;"
      "mad.wide.u32 %d1, %r1, 8, %a;"
      "wait: ld.relaxed.gpu.u32 %r0, [%d1]; setp.ne.u32 %p0, %r0, %r1; @%p0 bra wait;"
      "st.u32 [%d1+4], %c; add.u32 %r0, %r0, 1; st.relaxed.gpu.u32 [%d1+8], %r0;"
      "bra next;";
  Run how = {8, 1, .pointers = {zeros(8192), upload((const uint32_t[]){0, 7}, 8)}};
  OK(run(load_kernel(module_with("", body), "test"), how));
  ck_assert_uint_eq(word_at(how.pointers[1], 0), 50 + 8);
  ck_assert_uint_eq(word_at(how.pointers[1], 1), 7);
  for (size_t ticket = 0; ticket < 50; ticket++) {
    ck_assert_uint_eq(word_at(how.pointers[0], 2 * ticket + 1), 0);
  }
}

START_TEST(timing_changes_no_result_and_no_count) {
  static const char *const counters[] = {"read_bytes",        "write_bytes",    "warp_instructions",
                                         "span_instructions", "global_atomics", "host_syncs"};
  setenv("PTXSIM_TIMING", "0", 1);
  char *plain = stats_after(run_relay, 0);
  setenv("PTXSIM_TIMING", "1", 1);
  char *timed = stats_after(run_relay, 0);
  ck_assert_int_eq(number(plain, "estimated_ns"), -1);
  // Each of the 50 steps waits for a trip to the L2.
  ck_assert_int_gt(number(strstr(timed, "\"kernels\""), "estimated_ns"), 50L * 130);
  for (int i = 0; i < COUNT_OF(counters); i++) {
    ck_assert_int_eq(number(timed, counters[i]), number(plain, counters[i]));
  }
  free(plain);
  free(timed);
}
END_TEST

int main(void) {
  // The tests give the same figures whether or not the machine has ptxas.
  setenv("PATH", "/nonexistent", 1);
  TCase *tests = tcase_create("all");
  tcase_add_loop_test(tests, caches_count_exactly, 0, COUNT_OF(traffic));
  tcase_add_test(tests, the_l2_outlasts_a_launch_until_it_is_overrun);
  tcase_add_test(tests, more_loads_in_flight_are_faster);
  tcase_add_test(tests, a_counted_loop_is_unrolled_unless_it_says_not);
  tcase_add_test(tests, a_block_that_runs_alone_should_be_large);
  tcase_add_loop_test(tests, the_limit_is_named, 0, COUNT_OF(limits));
  tcase_add_test(tests, only_a_mask_that_varies_slows_a_shuffle);
  tcase_add_test(tests, aligned_neighbours_in_shared_memory_are_one_access);
  tcase_add_test(tests, passing_a_load_from_register_to_register_hides_nothing);
  tcase_add_test(tests, a_launch_finishes_its_own_requests);
  tcase_add_test(tests, sampling_notices_that_warps_end);
  tcase_add_test(tests, sampling_notices_a_hot_spot);
  tcase_add_test(tests, no_launch_writes_faster_than_dram);
  tcase_add_test(tests, asynchronous_copies_overlap_until_they_are_awaited);
  tcase_add_test(tests, sampling_keeps_the_rate_and_the_stragglers);
  tcase_add_test(tests, registers_come_from_ptxas_if_it_answers);
  tcase_add_test(tests, the_whole_run_has_the_waits_of_the_host);
  tcase_add_test(tests, timing_changes_no_result_and_no_count);
  return run_tests("timing", tests);
}
