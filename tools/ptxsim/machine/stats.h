// The counters that PTXSIM_STATS writes at exit.
#ifndef PTXSIM_STATS_H
#define PTXSIM_STATS_H

#include "ptx/module.h"

#define COUNTERS(X)                                                                                \
  X(launches)                                                                                      \
  X(read_bytes)                                                                                    \
  X(write_bytes)                                                                                   \
  X(warp_instructions)                                                                             \
  X(span_instructions)                                                                             \
  X(bank_conflicts)                                                                                \
  X(global_atomics)                                                                                \
  X(host_syncs)

typedef struct {
#define X(name) uint64_t name;
  COUNTERS(X)
#undef X
} Counters;

enum {
  SECTOR_BYTES = 32,
  LINE_BYTES = 128,
};

// What can bound a launch, and its name.
#define LIMITS(X)                                                                                  \
  X(LIMIT_LAUNCH, "launch")                                                                        \
  X(LIMIT_DRAM, "DRAM")                                                                            \
  X(LIMIT_L2, "L2")                                                                                \
  X(LIMIT_ATOMICS, "atomics")                                                                      \
  X(LIMIT_SHARED_PIPE, "shared memory and L1")                                                     \
  X(LIMIT_ISSUE, "issue")                                                                          \
  X(LIMIT_INTEGER_PIPE, "integer pipe")                                                            \
  X(LIMIT_DOUBLE_PIPE, "f64 pipe")                                                                 \
  X(LIMIT_SPECIAL_PIPE, "special functions")                                                       \
  X(LIMIT_FEW_BLOCKS, "too few blocks")                                                            \
  X(LIMIT_MEMORY_LATENCY, "memory latency")                                                        \
  X(LIMIT_INSTRUCTION_LATENCY, "instruction latency")                                              \
  X(LIMIT_OTHER_THREADS, "waits for other threads")

typedef enum {
#define X(limit, name) limit,
  LIMITS(X)
#undef X
  LIMIT_COUNT,
} Limit;

const char *limit_name(Limit limit);

// What the timing model says of a launch.
typedef struct {
  double nanoseconds;
  uint64_t dram_bytes, l2_bytes;
  Allocation allocation;
  uint64_t resident_warps;  // On the fullest multiprocessor.
  uint64_t bytes_in_flight; // Of loads from beyond the L1, on the average multiprocessor.
  Limit limit;
} Estimate;

void stats_add_launch(const char *kernel, uint64_t blocks, uint64_t threads, Counters counters,
                      Estimate estimate);
// The span_instructions and the warp_instructions of the launches that have ended.
uint64_t stats_span(void);
uint64_t stats_instructions(void);
// Its time includes the gap before it.
Estimate stats_latest_launch(void);
// A copy within the device, or a memset, which has source 0.
void stats_add_transfer(uint64_t destination, uint64_t source, uint64_t size);
void stats_add_host_sync(void);

#endif
