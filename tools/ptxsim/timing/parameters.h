// Every number of the timing model, for an H100 SXM. Times are in cycles, unless a name says not.
//
// Each is PUBLISHED, or FITTED to the timings that bench/model/published.yaml marks for that, or
// ASSUMED for want of either. docs/using/timing.md gives the sources.
#ifndef PTXSIM_TIMING_PARAMETERS_H
#define PTXSIM_TIMING_PARAMETERS_H

#define CYCLES_PER_NS 1.98 // PUBLISHED

// The host and its queue of work.
#define HOST_SUBMIT_NS 2400.0 // PUBLISHED: launches back to back.
#define DEVICE_GAP_NS 1300.0  // PUBLISHED: launches in a graph.
#define HOST_WAIT_NS 2000.0   // ASSUMED: from the end of the work until the host goes on.

// Starting blocks.
#define BLOCK_TURNOVER                                                                             \
  400.0 // FITTED: from the end of a block to the start of the next in its place.
#define DISPATCH_INTERVAL 1.0   // ASSUMED: between two blocks, in the whole device.
#define WARP_START_INTERVAL 2.0 // ASSUMED: between two warps, in one multiprocessor.

// Instructions. An interval is how long one holds its pipe.
#define ARITHMETIC_LATENCY 4.0 // PUBLISHED, as are the next five.
#define INTEGER_INTERVAL 2.0
#define DOUBLE_INTERVAL 2.0
#define SPECIAL_LATENCY 25.0
#define SPECIAL_INTERVAL 8.0
#define SHUFFLE_INTERVAL 1.0 // Of the pipe that the four schedulers share.
#define SHUFFLE_LATENCY 24.0 // ASSUMED, as are the rest.
#define DOUBLE_LATENCY 8.0
#define BRANCH_LATENCY 14.0
#define BARRIER_LATENCY 24.0
#define SPECIAL_REGISTER_LATENCY 24.0
#define VOTE_LATENCY 12.0
#define REDUX_LATENCY 28.0
#define REDUX_INTERVAL 2.0
#define MATCH_LATENCY 16.0
#define MATCH_INTERVAL 2.0 // For each distinct value.

// Shared memory and the L1 cache, which are one array with one pipe.
#define SHARED_LATENCY 29.0        // PUBLISHED
#define L1_LATENCY 34.0            // PUBLISHED
#define SHARED_ATOMIC_INTERVAL 1.0 // ASSUMED: for each pass over the banks.
#define SHARED_RETRY_LATENCY 70.0  // ASSUMED: one trip of a loop of compare-and-swap.
#define ACCESS_QUEUE 64.0          // ASSUMED: how far a warp may run ahead of that pipe.
#define PORT_BYTES_PER_CYCLE 64.0  // ASSUMED: between a multiprocessor and the L2, each way.

// The L2 cache. A line lives in one of its two halves, and is far from half the multiprocessors.
#define L2_NEAR_LATENCY 265.0        // PUBLISHED
#define L2_FAR_LATENCY 400.0         // PUBLISHED
#define L2_READ_BYTES_PER_NS 9800.0  // PUBLISHED
#define L2_WRITE_BYTES_PER_NS 4900.0 // ASSUMED
#define ATOMIC_INTERVAL 5.8          // FITTED: between two sectors' atomics in one line.
#define FENCE_LATENCY 1000.0         // FITTED: beyond the wait for earlier accesses.
// FITTED: between two blocks that each wait for others and then publish, as in a look-back.
#define RELAY_INTERVAL 14.2
#define STORE_QUEUE 2048.0 // ASSUMED: how far a warp may run ahead of its stores.

// DRAM.
#define DRAM_LATENCY 650.0             // PUBLISHED
#define DRAM_READ_BYTES_PER_NS 3250.0  // FITTED
#define DRAM_WRITE_BYTES_PER_NS 2900.0 // FITTED
#define WRITE_BATCH 1050.0             // FITTED: how long a channel writes at a time.
#define REFRESH_PAUSE 300.0            // FITTED

enum {
  L1_AND_SHARED_BYTES = 256 << 10, // PUBLISHED
  // ASSUMED: of 50 MiB, since a line that the far half of the device reads is kept in both halves.
  L2_BYTES = 32 << 20,
  L2_SLICES = 80,          // PUBLISHED
  DRAM_CHANNELS = 160,     // PUBLISHED: five stacks of HBM3.
  DRAM_BURST_BYTES = 64,   // ASSUMED: the least that an access costs.
  REFRESH_INTERVAL = 8192, // ASSUMED
  // ASSUMED: the registers of a thread that hold no load in flight.
  OTHER_REGISTERS = 12,
  // ASSUMED: the most instructions that ptxas predicates, in place of a branch around them.
  MAX_PREDICATED = 10,
  // ASSUMED: the longest loop that ptxas unrolls, and how many trips it joins.
  MAX_UNROLLED = 44,
  UNROLLED_TRIPS = 4,
};

#endif
