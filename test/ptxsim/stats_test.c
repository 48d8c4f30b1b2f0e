// PTXSIM_STATS, on kernels whose counts can be worked out by eye.
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHARED_AT(stride) "mov.u32 %r1, words; mad.lo.u32 %r1, %t, " #stride ", %r1;"

// Each runs as 3 blocks of 2 warps. The harness adds 2 instructions to a warp: a mad and the ret.
static const struct {
  const char *body, *counter;
  long expected;
} cases[] = {
    {"ld.global.u32 %r0, [%at];", "read_bytes", 6L * 128},
    {"ld.global.u32 %r0, [%at+4];", "read_bytes", 6L * 160},
    {"ld.u32 %r0, [%a];", "read_bytes", 6L * 32},
    {"mad.wide.u32 %d0, %t, 64, %a; st.global.u8 [%d0], 0;", "write_bytes", 6L * 32 * 32},
    {"mad.wide.u32 %d0, %t, 16, %a; st.v2.u64 [%d0], {%d0, %d0};", "write_bytes", 6L * 512},
    {".local .u64 spill; st.local.u64 [spill], 0;", "write_bytes", 6L * 256},
    {"atom.add.u32 %r0, [%at], 1;", "write_bytes", 6L * 128},
    {"atom.add.u32 %r0, [%at], 1; ld.shared.u32 %r0, [words];", "read_bytes", 0},
    {"setp.lt.u32 %p0, %t, 5; @%p0 red.add.u32 [%a], 1; red.shared.add.u32 [words], 1;",
     "global_atomics", 3L * 5},
    {SHARED_AT(4) "ld.shared.u32 %r0, [%r1]; ld.shared.u32 %r0, [words];", "bank_conflicts", 0},
    {SHARED_AT(16) "ld.shared.v2.u64 {%d0, %d1}, [%r1];", "bank_conflicts", 0},
    {SHARED_AT(8) "ld.shared.u32 %r0, [%r1];", "bank_conflicts", 6},
    {SHARED_AT(32) "ld.shared.v2.u64 {%d0, %d1}, [%r1];", "bank_conflicts", 6L * 4},
    {SHARED_AT(128) "st.shared.u32 [%r1], 0;", "bank_conflicts", 6L * 31},
    {"mov.u32 %r0, %t; cvta.to.global.u64 %d0, %a;", "warp_instructions", 6L * 2},
    {"div.u32 %r0, %t, 3; rem.s64 %d0, %a, 3;", "warp_instructions", 6L * (2 + 16 + 64)},
    {"sqrt.rn.f32 %r0, %t; div.rn.f32 %r0, %r0, %r0; div.approx.f32 %r0, %r0, %r0;",
     "warp_instructions", 6L * (2 + 8 + 8 + 1)},
    {"mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.le.u32 %p0, %r0, %t; @%p0 bra again;",
     "warp_instructions", 3L * (2 + 3 * 32 + 2 + 3 * 64)},
    {"mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.le.u32 %p0, %r0, %t; @%p0 bra again;",
     "span_instructions", 2 + 3 * 64},
};

static void run_case(int index) {
  const char *ptx = module_with(".shared .align 16 .u32 words[2048];", cases[index].body);
  OK(run(load_kernel(ptx, "test"), (Run){3, 64, .pointers = {unwritten(4096)}}));
}

START_TEST(kernel_count_is_exact) {
  char *json = stats_after(run_case, _i);
  ck_assert_int_eq(number(json, cases[_i].counter), cases[_i].expected);
  ck_assert_int_eq(number(strstr(json, "\"kernels\""), cases[_i].counter), cases[_i].expected);
  free(json);
}
END_TEST

static void run_mixed_work(int size) {
  CUfunction kernel = load_kernel(module_with("", ""), "test");
  CUdeviceptr first = zeros((size_t)size);
  CUdeviceptr second = unwritten(24);
  OK(cuMemcpyDtoD_v2(second, first + 16, 24));
  OK(run(kernel, (Run){7, 32, .pointers = {first}}));
  OK(run(kernel, (Run){2, 96, .pointers = {first}}));
  word_at(second, 0);
  OK(cuMemFree_v2(first));
  unwritten(8);
}

START_TEST(totals_include_copies_and_memsets) {
  char *json = stats_after(run_mixed_work, 1000);
  ck_assert_int_eq(number(json, "launches"), 4);
  ck_assert_int_eq(number(json, "read_bytes"), 64);
  ck_assert_int_eq(number(json, "write_bytes"), 1024 + 32);
  ck_assert_int_eq(number(json, "span_instructions"), 2 + 2);
  ck_assert_int_eq(number(json, "host_syncs"), 3);
  ck_assert_int_eq(number(json, "peak_device_bytes"), 1024);
  const char *kernel = strstr(json, "{\"name\": \"test\"");
  ck_assert_int_eq(number(kernel, "launches"), 2);
  ck_assert_int_eq(number(kernel, "blocks"), 7);
  ck_assert_int_eq(number(kernel, "threads"), 96);
  free(json);
}
END_TEST

int main(void) {
  TCase *tests = tcase_create("all");
  tcase_add_loop_test(tests, kernel_count_is_exact, 0, COUNT_OF(cases));
  tcase_add_test(tests, totals_include_copies_and_memsets);
  return run_tests("stats", tests);
}
