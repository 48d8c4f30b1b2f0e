// Scheduling and PTXSIM_CHECK, on kernels short enough to read at a glance. Each runs as two blocks
// of 64 threads, with 256 zeroed bytes at %a and 256 unwritten ones at %b.
#include "harness.h"

#include <stdio.h>

#define ONLY_BLOCK_0 "setp.ne.u32 %p7, %c, 0; @%p7 exit;"
#define ONLY_THREAD_0 "setp.ne.u32 %p7, %t, 0; @%p7 exit;"
#define MY_SHARED_WORD "mov.u32 %r8, words; mad.lo.u32 %r8, %t, 4, %r8;"
#define STORE_RESULT "st.global.u32 [%at], %r0;"

// Block 1 writes 5 and sets a flag; block 0 waits for the flag and reads.
#define MESSAGE(publish, poll, acquire)                                                            \
  ONLY_THREAD_0 "setp.eq.u32 %p0, %c, 0; @%p0 bra wait; st.global.u32 [%b], 5;" publish "exit;"    \
                "wait:" poll "setp.eq.u32 %p0, %r1, 0; @%p0 bra wait;" acquire                     \
                "ld.global.u32 %r0, [%b];" STORE_RESULT

// Each is right in every mode, and leaves `expected` in the first word at %a.
static const struct {
  const char *name, *body;
  uint32_t expected;
} correct[] = {
    {"release and acquire",
     MESSAGE("st.release.gpu.u32 [%a+4], 1;", "ld.acquire.gpu.u32 %r1, [%a+4];", ""), 5},
    {"fences around volatile accesses",
     MESSAGE("membar.gl; st.volatile.u32 [%a+4], 1;",
             "nanosleep.u32 20; ld.volatile.u32 %r1, [%a+4];", "membar.gl;"),
     5},
    {"a release passed on by a relaxed atomic",
     MESSAGE("red.release.gpu.add.u32 [%a+4], 2; red.add.u32 [%a+4], 1;",
             "atom.acquire.gpu.or.b32 %r1, [%a+4], 0; and.b32 %r1, %r1, 1;", ""),
     5},
    {"a 128-bit descriptor",
     ONLY_THREAD_0
     ".reg .b128 word; setp.eq.u32 %p0, %c, 0; @%p0 bra wait; mov.b64 %d0, 1;"
     "mov.b64 %d1, 6; mov.b128 word, {%d0, %d1}; st.relaxed.gpu.b128 [%a+16], word; exit;"
     "wait: ld.relaxed.gpu.b128 word, [%a+16]; mov.b128 {%d0, %d1}, word;"
     "setp.eq.u64 %p0, %d0, 0; @%p0 bra wait; st.u32 [%a], %d1;",
     6},
    {"plain global stores to one word", "st.global.u32 [%a], 3;", 3},
    {"shared stores of one value to one word",
     "st.shared.u32 [words], 8; bar.sync 0; ld.shared.u32 %r0, [words]; st.global.u32 [%a], %r0;",
     8},
    {"shared stores of one vector from each warp",
     "shr.u32 %r1, %t, 5; mov.u32 %r8, words; mad.lo.u32 %r8, %r1, 8, %r8;"
     "st.shared.v2.u32 [%r8], {7, %r1}; bar.sync 0; ld.shared.u32 %r0, [words+12];"
     "st.global.u32 [%a], %r0;",
     1},
    // Lane 0 gets the first word of the row that lane 8 names, which thread 28 stored.
    {"a load of two matrices",
     ONLY_BLOCK_0 MY_SHARED_WORD
     "st.shared.u32 [%r8], %t; bar.sync 0; not.b32 %r1, %t; and.b32 %r1, %r1, 15;"
     "mov.u32 %r2, words; mad.lo.u32 %r2, %r1, 16, %r2;"
     "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r0}, [%r2];" STORE_RESULT,
     28},
    // Word 41 is the second of row 10, which is the third row of the second matrix.
    {"a store of two matrices by one warp",
     ONLY_BLOCK_0
     "mov.u32 %r2, words; mad.lo.u32 %r2, %t, 16, %r2; add.u32 %r1, %t, 100;"
     "setp.ge.u32 %p0, %t, 32; @!%p0 stmatrix.sync.aligned.m8n8.x2.shared.b16 [%r2], {%t, %r1};"
     "bar.sync 0; ld.shared.u32 %r0, [words+164];" STORE_RESULT,
     109},
    {"neighbouring bytes",
     ONLY_BLOCK_0 "mov.u32 %r1, words; add.u32 %r1, %r1, %t; st.shared.u8 [%r1], %t; bar.sync 0;"
                  "ld.shared.u32 %r0, [words+4];" STORE_RESULT,
     0x07060504},
    {"a warp barrier reached at two places",
     ONLY_BLOCK_0 MY_SHARED_WORD
     "st.shared.u32 [%r8], %t; and.b32 %r1, %t, 1;"
     "setp.eq.u32 %p0, %r1, 1; @%p0 bra odd; bar.warp.sync -1; ld.shared.u32 %r0, [%r8+4];"
     "bra done; odd: bar.warp.sync -1; ld.shared.u32 %r0, [%r8+-4]; done:" STORE_RESULT,
     1},
    {"a producer warp that does not wait",
     ONLY_BLOCK_0 MY_SHARED_WORD
     "setp.lt.u32 %p0, %t, 32; @%p0 bra consume;"
     "st.shared.u32 [%r8], %t; bar.arrive 1, 64; exit;"
     "consume: bar.sync 1, 64; ld.shared.u32 %r0, [%r8+128];" STORE_RESULT,
     32},
    {"an early return before a barrier",
     ONLY_BLOCK_0 "setp.ge.u32 %p0, %t, 40; @%p0 ret; bar.red.popc.u32 %r0, 0, !%p0;" STORE_RESULT,
     40},
    {"a lane that waits for its sibling",
     ONLY_BLOCK_0
     "setp.eq.u32 %p0, %t, 1; @%p0 bra signal; setp.ne.u32 %p0, %t, 0; @%p0 exit;"
     "wait: ld.volatile.u32 %r0, [%a+4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra wait;" STORE_RESULT
     "exit; signal: st.volatile.u32 [%a+4], 9;",
     9},
    {"a long loop that polls a flag",
     ONLY_BLOCK_0 ONLY_THREAD_0
     "mov.u32 %r0, 0; again: ld.volatile.u32 %r1, [%a+4];"
     "add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 100000; @%p0 bra again;" STORE_RESULT,
     100000},
    {"unwritten data that a selection discards",
     "ld.u32 %r1, [%b]; add.f32 %r1, %r1, %r1; setp.lt.u32 %p0, %t, 64;"
     "selp.b32 %r0, 4, %r1, %p0;" STORE_RESULT,
     4},
    {"unwritten data that is masked off",
     "ld.u32 %r1, [%b]; and.b32 %r2, %r1, 0; or.b32 %r3, %r1, -1; sub.u32 %r0, %r2, %r3;"
     "setp.eq.u32 %p0, %r1, 0; setp.gt.u32 %p1, %t, 64; and.pred %p0, %p0, %p1; @%p0 "
     "trap;" STORE_RESULT,
     1},
    {"the written byte of a word",
     ONLY_BLOCK_0 ONLY_THREAD_0
     "st.u8 [%b+1], 7; ld.u32 %r1, [%b]; mov.b64 %d0, {%r9, %r1};"
     "shr.u64 %d0, %d0, 32; cvt.u32.u64 %r1, %d0; prmt.b32 %r0, %r1, 0, 0x4441;" STORE_RESULT,
     7},
};

// Each ends in a message that holds `message`, with or without a hostile schedule.
static const struct {
  const char *body, *message;
} faulty[] = {
    {MESSAGE("st.relaxed.gpu.u32 [%a+4], 1;", "ld.acquire.gpu.u32 %r1, [%a+4];", ""),
     "race: this load"},
    {MESSAGE("st.release.gpu.u32 [%a+4], 1;", "ld.relaxed.gpu.u32 %r1, [%a+4];", ""),
     "race: this load"},
    {MESSAGE("membar.cta; st.volatile.u32 [%a+4], 1;", "ld.acquire.gpu.u32 %r1, [%a+4];", ""),
     "race: this load"},
    {"red.cta.add.u32 [%a], 1;", "race: this atomic"},
    {"setp.eq.u32 %p0, %c, 0; @%p0 st.u32 [%a], 1; @!%p0 red.add.u32 [%a], 1;", "race: "},
    {"st.shared.u32 [words], %t;", "race: this store at offset 0 in shared memory"},
    {"shr.u32 %r1, %t, 5; st.shared.u32 [words], %r1;", "race: this store"},
    {"st.shared.u32 [words], 0; bar.sync 0; setp.eq.u32 %p0, %t, 3; selp.u32 %r1, 1, 0, %p0;"
     "st.shared.v2.u32 [words], {0, %r1};",
     "race: this store"},
    {"setp.lt.u32 %p0, %t, 32; @%p0 st.shared.u32 [words], 0; @!%p0 st.shared.u8 [words], 0;",
     "race: this store"},
    {"st.shared.u32 [words], 8; ld.shared.u32 %r0, [words];", "race: "},
    {MY_SHARED_WORD "st.shared.u32 [%r8], %t; bar.sync 0; ld.shared.u32 %r0, [words];"
                    "st.shared.u32 [%r8], %r0;",
     "race: "},
    {MY_SHARED_WORD "st.shared.u32 [%r8], %t; bar.warp.sync -1; ld.shared.u8 %r0, [words+1];",
     "race: "},
    {ONLY_BLOCK_0 "ld.global.nc.u32 %r0, [%at];" STORE_RESULT, "read-only load of bytes written"},
    {"ld.u32 %r1, [%b]; setp.eq.u32 %p0, %r1, 0; @%p0 bra out; out:",
     "unwritten data reaches a branch"},
    {"cvt.u64.u32 %d0, %r9; add.u64 %d0, %d0, %a; ld.u8 %r0, [%d0];",
     "unwritten data reaches an address"},
    {".local .u32 spill; ld.local.u32 %r0, [spill];" STORE_RESULT,
     "unwritten data reaches the host"},
    {"atom.add.u32 %r0, [%b], 1;" STORE_RESULT, "unwritten data reaches the host"},
    {"setp.ge.u32 %p0, %t, 16; @%p0 exit; shfl.sync.down.b32 %r0, %t, 8, 31, 0xFFFF;" STORE_RESULT,
     "unwritten data reaches the host"},
    {"ld.global.u8 %r0, [%a+256];", "out-of-bounds load of 1 bytes at offset 256"},
    {"ld.global.u32 %r0, [%a+-4];", "at offset -4 of an allocation of 256 bytes"},
    {".local .u32 spill; st.local.u32 [spill+8], 1;", "at offset 8 of local memory"},
    {"setp.lt.u32 %p0, %t, 32; @%p0 bra low; bar.sync 0; exit; low: bar.sync 0;",
     "divergent barrier"},
    {"setp.lt.u32 %p0, %t, 32; @%p0 bra low; barrier.sync 1; exit; low: barrier.sync 0;",
     "deadlock: this barrier"},
    {"and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0; selp.b32 %r1, -1, 0xFFFFFFFE, %p0;"
     "bar.warp.sync %r1;",
     "wrong .sync mask"},
    {"wait: ld.volatile.u32 %r0, [%a]; setp.eq.u32 %p0, %r0, 0; @%p0 bra wait;",
     "deadlock: this thread"},
    {"lock: atom.cas.b32 %r0, [%a], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra lock;",
     "deadlock: this thread"},
    {"forever: bar.sync 0; bra forever;", "deadlock: this thread"},
};

// These need no PTXSIM_CHECK.
static const struct {
  const char *body, *message;
  CUresult result;
} fatal[] = {
    {"mov.u64 %d0, 0; st.u32 [%d0], 1;", "address 0x0, which is not allocated",
     CUDA_ERROR_ILLEGAL_ADDRESS},
    {"st.shared.u32 [words+65536], 1;", "offset 65536 of shared memory",
     CUDA_ERROR_ILLEGAL_ADDRESS},
    {"ld.global.u64 %d0, [%a+4];", "misaligned load of 8 bytes", CUDA_ERROR_MISALIGNED_ADDRESS},
    {"trap;", "trap", CUDA_ERROR_LAUNCH_FAILED},
};

static uint32_t words[64];

static CUresult run_body(const char *body) {
  CUfunction kernel = load_kernel(module_with(".shared .align 16 .u32 words[64];", body), "test");
  Run how = {2, 64, .pointers = {zeros(sizeof words), unwritten(sizeof words)}};
  CUresult result = run(kernel, how);
  return result != CUDA_SUCCESS ? result : cuMemcpyDtoH_v2(words, how.pointers[0], sizeof words);
}

START_TEST(correct_kernels_pass) {
  start(_i);
  for (int i = 0; i < COUNT_OF(correct); i++) {
    ck_assert_msg(run_body(correct[i].body) == CUDA_SUCCESS, "%s: %s", correct[i].name, messages());
    ck_assert_msg(words[0] == correct[i].expected, "%s gives %u", correct[i].name, words[0]);
  }
}
END_TEST

static void assert_first_line_named(void) {
  char place[64];
  snprintf(place, sizeof place, "kernel test, PTX line %d, block (", FIRST_BODY_LINE);
  assert_reported(place);
}

START_TEST(faulty_kernel_is_caught) {
  start(_i % 2 == 0 ? MODE_CHECKED : MODE_HOSTILE_CHECKED);
  ck_assert_int_ne(run_body(faulty[_i / 2].body), CUDA_SUCCESS);
  assert_reported(faulty[_i / 2].message);
  assert_first_line_named();
}
END_TEST

START_TEST(fatal_fault_needs_no_checks) {
  start(MODE_PLAIN);
  ck_assert_int_eq(run_body(fatal[_i].body), fatal[_i].result);
  assert_reported(fatal[_i].message);
  assert_first_line_named();
}
END_TEST

// Half the lanes take a detour that is laid out after the join, and loop a different number of
// times each.
START_TEST(lanes_reconverge_unless_the_schedule_is_hostile) {
  start(_i);
  OK(run_body(ONLY_BLOCK_0
              "and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 1; @%p0 bra detour;"
              "join: activemask.b32 %r0;" STORE_RESULT "exit;"
              "detour: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, %t; @%p0 bra detour; bra join;"));
  for (int i = 0; i < COUNT_OF(words); i++) {
    ck_assert_int_eq(words[i] == UINT32_MAX, _i < MODE_HOSTILE);
  }
}
END_TEST

START_TEST(blocks_start_in_order_unless_the_schedule_is_hostile) {
  start(_i);
  const char *body = "atom.add.u32 %r0, [%b], 1; mad.wide.u32 %d0, %r0, 4, %a; st.u32 [%d0], %c;";
  Run how = {61, 1, .pointers = {zeros(sizeof words), zeros(4)}};
  OK(run(load_kernel(module_with("", body), "test"), how));
  download(words, how.pointers[0], sizeof words);
  uint64_t started = 0;
  unsigned in_place = 0;
  for (unsigned i = 0; i < how.blocks; i++) {
    started |= 1ULL << words[i];
    in_place += words[i] == i;
  }
  ck_assert_uint_eq(started, (1ULL << how.blocks) - 1);
  ck_assert(_i < MODE_HOSTILE ? in_place == how.blocks : in_place < 10);
}
END_TEST

// An H100 holds 132 * 32 blocks of one warp.
START_TEST(a_grid_barrier_works_only_if_all_blocks_fit) {
  start(MODE_PLAIN);
  const char *body = "mov.u32 %r1, %nctaid.x; red.add.u32 [%a], 1;"
                     "wait: ld.volatile.u32 %r0, [%a]; setp.lt.u32 %p0, %r0, %r1; @%p0 bra wait;";
  CUfunction kernel = load_kernel(module_with("", body), "test");
  OK(run(kernel, (Run){132 * 32, 1, .pointers = {zeros(4)}}));
  ck_assert_int_eq(run(kernel, (Run){132 * 32 + 1, 1, .pointers = {zeros(4)}}),
                   CUDA_ERROR_LAUNCH_TIMEOUT);
}
END_TEST

// Each warp waits for the one before and then works for long before it passes the turn on.
// Meanwhile all the others look stuck.
START_TEST(a_slow_relay_is_no_deadlock) {
  start(_i);
  const char *body = "shr.u32 %r1, %t, 5; mov.u32 %r2, 0;"
                     "wait: ld.volatile.u32 %r0, [%a]; setp.lt.u32 %p0, %r0, %r1; @%p0 bra wait;"
                     "work: add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 5000; @%p0 bra work;"
                     "bar.warp.sync -1; add.u32 %r1, %r1, 1; red.max.u32 [%a], %r1;";
  Run how = {1, 256, .pointers = {zeros(4)}};
  OK(run(load_kernel(module_with("", body), "test"), how));
  ck_assert_uint_eq(word_at(how.pointers[0], 0), 8);
}
END_TEST

START_TEST(unwritten_bytes_are_followed_through_copies) {
  start(MODE_CHECKED);
  CUdeviceptr source = unwritten(16);
  CUdeviceptr copy = zeros(16);
  OK(cuMemsetD8_v2(source, 1, 13));
  OK(cuMemcpyDtoD_v2(copy, source, 16));
  ck_assert_uint_eq(word_at(copy, 2), 0x01010101);
  ck_assert_int_eq(cuMemcpyDtoH_v2(words, copy, 16), CUDA_ERROR_LAUNCH_FAILED);
  assert_reported("unwritten data reaches the host: byte 13 of an allocation of 16 bytes");
}
END_TEST

int main(void) {
  TCase *tests = tcase_create("all");
  tcase_add_loop_test(tests, correct_kernels_pass, 0, MODE_COUNT + 2);
  tcase_add_loop_test(tests, faulty_kernel_is_caught, 0, 2 * COUNT_OF(faulty));
  tcase_add_loop_test(tests, fatal_fault_needs_no_checks, 0, COUNT_OF(fatal));
  tcase_add_loop_test(tests, lanes_reconverge_unless_the_schedule_is_hostile, 0, MODE_COUNT);
  tcase_add_loop_test(tests, blocks_start_in_order_unless_the_schedule_is_hostile, 0, MODE_COUNT);
  tcase_add_test(tests, a_grid_barrier_works_only_if_all_blocks_fit);
  tcase_add_loop_test(tests, a_slow_relay_is_no_deadlock, 0, MODE_COUNT);
  tcase_add_test(tests, unwritten_bytes_are_followed_through_copies);
  return run_tests("checks", tests);
}
