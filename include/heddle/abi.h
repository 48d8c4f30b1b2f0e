/* What generated code and the runtime expect of each other. Programs do not call any of this. */
#ifndef HEDDLE_ABI_H
#define HEDDLE_ABI_H

#include "runtime.h"

#define HEDDLE_ABI_VERSION 3

/* One call of an entry. It owns every buffer allocated in it, so a failure leaks nothing. */
typedef struct heddle_rt_call heddle_rt_call;

/* The head of a counted allocation of device memory, which is 256-aligned, and can be accessed up
 * to the next multiple of 4 bytes. A null buffer stands for memory that the caller lent. */
typedef struct heddle_rt_buffer {
  uint64_t address;
} heddle_rt_buffer;

/* Arguments and results are 64-bit words. A scalar is one word, zero-extended. An array argument
 * is its buffer (the entry takes over one reference), the address of its first element, its sizes,
 * and its strides in elements. An array result is its buffer, address and sizes; it is dense.
 * Returns 0, or non-zero once a function below has reported a failure. */
typedef int32_t (*heddle_rt_entry)(heddle_rt_call *call, const uint64_t *arguments,
                                   uint64_t *results);

/* A place where a program can fail. Its message is text[0], the first value, text[1], and so on. */
typedef struct heddle_rt_site {
  const char *file;
  uint32_t line;
  uint32_t column;
  uint32_t value_count;
  const uint8_t *value_types; /* Positions in the list of scalar types: bool, i8, ... f64. */
  const char *const *text;    /* One more than there are values. */
} heddle_rt_site;

typedef struct heddle_rt_kernel {
  const char *name;
  uint32_t threads;
  uint32_t can_fail;
} heddle_rt_kernel;

/* The tables that the numbers in generated code refer to. */
typedef struct heddle_rt_tables {
  uint32_t kernel_count;
  uint32_t site_count;
  uint32_t tuning_count;
  uint32_t most_site_values;
  const heddle_rt_kernel *kernels;
  const heddle_rt_site *sites;
  const char *const *tuning_names;
} heddle_rt_tables;

/* What an object file of `heddle compile --emit lib` holds. The first two members never change. */
struct heddle_library {
  uint32_t abi_version;
  const char *compiler_version;
  uint32_t architecture; /* 90 for sm_90. */
  uint32_t entry_count;
  const heddle_entry *entries;
  const heddle_rt_entry *functions;
  /* These take an entry's arguments, and give a word for each axis of each result: its size, or -1
   * if that depends on data. They touch no device memory. */
  const heddle_rt_entry *size_functions;
  const heddle_rt_tables *tables;
  const char *const *ptx; /* A module for each kernel. */
  const char *settings;   /* Such as "scan=single-pass block_size=auto". */
};

/* A call's failure record in device memory. The first thread to fail swaps `launch` from 0 to its
 * own launch's number, and fills in the rest. */
typedef struct heddle_rt_failure {
  uint32_t launch;
  uint32_t site;
  uint64_t values[];
} heddle_rt_failure;

/* Every kernel has three parameters before its own, which heddle_rt_launch fills in:
 *   the address of the failure record (64 bits);
 *   the launch's number within its call, from 1 (32 bits);
 *   whether an earlier launch of the call may have failed (32 bits). If so the kernel reads the
 *   record, and returns at once when that names another launch. */
#define HEDDLE_RT_HIDDEN_PARAMETERS 3

/* What a launch's threads know of their heap, in device memory. The heap is one arena that all
 * share, or several at which they take turns. An arena's counter is 1 more than the bytes taken
 * from it, and 0 between turns. A thread that finds no room raises `wanted`, and then fails with
 * the message HEDDLE_RT_HEAP_REFUSAL. */
typedef struct heddle_rt_heap_header {
  uint64_t arenas; /* 0 if the threads take no turns. */
  uint64_t arena_bytes;
  /* These two are distances from the header, modulo 2^64, so that code knows them to be global. */
  uint64_t memory;   /* To the first arena. */
  uint64_t counters; /* To a 64-bit counter for each arena. */
  uint64_t counter;  /* That of a shared arena. */
  uint64_t wanted;   /* The most bytes that a refused element is known to need. */
} heddle_rt_heap_header;

#define HEDDLE_RT_HEAP_ALIGNMENT 32
#define HEDDLE_RT_HEAP_REFUSAL "the device heap is full"

/* Functions that return int32_t return 0 on success; those that return an address or a pointer
 * return 0 on failure. Device work is queued in order, and heddle_rt_read waits for it. So does a
 * write outside the call's buffers, if a kernel may have failed. */

/* Room for the product of the sizes, which is checked for overflow. The count starts at 1. */
heddle_rt_buffer *heddle_rt_allocate(heddle_rt_call *call, uint64_t element_bytes, uint32_t rank,
                                     const int64_t *sizes);
/* Says that the next allocation may become the result whose buffer is this word of the results, so
 * that it can be served from the caller's own memory for that result. */
void heddle_rt_aim(heddle_rt_call *call, uint32_t word);
void heddle_rt_retain(heddle_rt_call *call, heddle_rt_buffer *buffer);
void heddle_rt_release(heddle_rt_call *call, heddle_rt_buffer *buffer);
/* 1 if the buffer is not null and has one reference, else 0. */
int32_t heddle_rt_is_unique(heddle_rt_call *call, heddle_rt_buffer *buffer);

/* Waits for the device, and fails if a kernel of this call has. */
int32_t heddle_rt_read(heddle_rt_call *call, void *to, uint64_t from, uint64_t bytes);
/* For an entry that might hang or fault on arbitrary elements. If an argument comes from a call
 * that may have failed, it waits for the device, and fails if one has. */
int32_t heddle_rt_await_arguments(heddle_rt_call *call);
/* For host code that may never end unless the kernels' checks have held. Once it has been called
 * `period` times while a kernel may have failed, it waits for the device, and fails if one has. */
int32_t heddle_rt_poll(heddle_rt_call *call, int64_t period);
/* The host's bytes may change as soon as this returns. */
int32_t heddle_rt_upload(heddle_rt_call *call, uint64_t to, const void *from, uint64_t bytes);
int32_t heddle_rt_copy(heddle_rt_call *call, uint64_t to, uint64_t from, uint64_t bytes);

/* `parameters` points to each of the kernel's parameters; the hidden ones' places are left to be
 * filled. A launch of no blocks does nothing. */
int32_t heddle_rt_launch(heddle_rt_call *call, uint32_t kernel, int64_t blocks,
                         int64_t shared_bytes, void **parameters);

/* Only under the JIT. Makes one of the entry's calls of a launcher, the host code of one parallel
 * op, which is compiled when it is first needed. A launcher is a heddle_rt_entry with no results,
 * and has tables of its own. Its arguments follow a hidden word, which this function fills in with
 * the number that the launcher's first site has for this call. */
int32_t heddle_rt_call_launcher(heddle_rt_call *call, uint32_t number, uint64_t *words);
#define HEDDLE_RT_HIDDEN_WORDS 1

/* 32-bit words that are 0, and that the next launch must leave 0. */
uint64_t heddle_rt_counters(heddle_rt_call *call, int64_t count);
/* 64-bit words, 256-aligned, for the next launch's look-back, and an epoch from 1 to 2^30 - 1 that
 * none of them holds yet. */
uint64_t heddle_rt_descriptors(heddle_rt_call *call, int64_t count, uint32_t *epoch);

/* Gives the next launch a heap, and returns the address of its header. At most `threads` threads
 * use it. Each takes up to `fixed_bytes` for arrays of known sizes, and is expected to take
 * `likely_bytes` of those. `varying_bytes` is the most that all may have at once for other arrays,
 * or 0 if there are none. The launch waits for the device unless the heap is known to be large
 * enough, and is repeated until it has been. It must use no descriptors. */
uint64_t heddle_rt_heap(heddle_rt_call *call, int64_t threads, int64_t likely_bytes,
                        int64_t fixed_bytes, int64_t varying_bytes);
/* After heddle_rt_heap: memory that must be as it is now each time the launch is repeated. */
int32_t heddle_rt_preserve(heddle_rt_call *call, uint64_t address, int64_t bytes);

/* A trial is host code that may be given up for other code if the device runs out of memory. Trials
 * nest. In one, heddle_rt_overwrite comes before each write to a buffer that may be older than it.
 * heddle_rt_end_trial must follow whether or not the code has failed. It returns 0 if it has not,
 * and also if it ran out of memory before any such write. All that it did to buffers is then
 * undone. */
int32_t heddle_rt_begin_trial(heddle_rt_call *call);
void heddle_rt_overwrite(heddle_rt_call *call, heddle_rt_buffer *buffer);
int32_t heddle_rt_end_trial(heddle_rt_call *call);

int64_t heddle_rt_multiprocessors(heddle_rt_call *call);
/* The most bytes of shared memory that a block can opt in to. */
int64_t heddle_rt_shared_limit(heddle_rt_call *call);
int64_t heddle_rt_tuning(heddle_rt_call *call, uint32_t name, int64_t fallback);
/* Host memory that the code keeps from call to call, and that is all zeros at first and once a
 * tuning value has been set. It always asks for the same number of words. Returns null if it fails.
 */
uint64_t *heddle_rt_memos(heddle_rt_call *call, int64_t words);
/* For 0 <= n < 2^63, n / divisor is mul_hi(2 * n, result[0]) >> result[1]. A divisor below 1 counts
 * as 1. */
void heddle_rt_reciprocal(int64_t divisor, uint64_t result[2]);

/* Calls `entry` on a stack that has room for `bytes` of frames, and gives what it returns. */
int32_t heddle_rt_with_stack(heddle_rt_call *call, const uint64_t *arguments, uint64_t *results,
                             heddle_rt_entry entry, uint64_t bytes);

/* Records a failure of host code. */
void heddle_rt_fail(heddle_rt_call *call, uint32_t site, const uint64_t *values);

#endif
