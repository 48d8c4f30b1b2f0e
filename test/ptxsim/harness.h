// What the simulator's tests share. Check runs each test in a process of its own, so each can set
// the PTXSIM_* variables before the driver reads them.
#ifndef PTXSIM_TEST_HARNESS_H
#define PTXSIM_TEST_HARNESS_H

#include "driver/api.h"

#include <check.h>
#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define OK(call) ck_assert_msg((call) == CUDA_SUCCESS, "%s failed: %s", #call, messages())

// A loop test over MODE_COUNT runs in each mode. Those from MODE_HOSTILE on differ in their seed.
enum {
  MODE_PLAIN,
  MODE_CHECKED,
  MODE_HOSTILE,
  MODE_HOSTILE_CHECKED,
  MODE_COUNT = MODE_HOSTILE_CHECKED + 2,
};

// Initialises the driver, makes a context current, and starts to collect stderr.
void start(int mode);
// All that the simulator has printed.
const char *messages(void);
// Asserts that it has printed exactly one line, which contains `text`.
void assert_reported(const char *text);

char *read_file(const char *path);
CUfunction load_kernel(const char *ptx, const char *name);

// The text of a module with one entry, "test", which has `body` and can use these registers:
// %p0-7, %h0-7 (16 bits), %r0-15, %d0-15 (64 bits), %a and %b (its two pointer parameters), %t
// (the thread's index), %c (the block's), and %at, which is %a + 4 * %t.
const char *module_with(const char *declarations, const char *body);
// The PTX line of the first line of that body, if the declarations have no line break.
enum {
  FIRST_BODY_LINE = 10
};

CUdeviceptr unwritten(size_t size);
CUdeviceptr zeros(size_t size);
CUdeviceptr upload(const void *data, size_t size);
void download(void *data, CUdeviceptr address, size_t size);
uint32_t word_at(CUdeviceptr address, size_t index);

typedef struct {
  unsigned blocks, threads;
  CUdeviceptr pointers[5];
  unsigned shared_bytes;
} Run;

// Launches a kernel whose parameters are all pointers, and waits for it.
CUresult run(CUfunction kernel, Run how);

// What PTXSIM_STATS writes after this work. That happens at exit, so it gets a process of its own.
char *stats_after(void (*work)(int), int argument);
// The value of the first such key, or -1.
long number(const char *json, const char *key);

// Repeatable numbers with no pattern.
uint32_t noise(uint32_t index);

int run_tests(const char *name, TCase *tests);

#endif
