// Every number of the timing model, for an H100 SXM. Times are in cycles, unless a name says not.
// An interval is how long one instruction or request holds what serves it.
#ifndef PTXSIM_TIMING_PARAMETERS_H
#define PTXSIM_TIMING_PARAMETERS_H

// Published by others. docs/using/timing.md gives the sources.

#define CYCLES_PER_NS 1.98
#define HOST_SUBMIT_NS 2400.0 // Launches back to back.
#define DEVICE_GAP_NS 1300.0  // Launches in a graph.
#define ARITHMETIC_LATENCY 4.0
#define INTEGER_INTERVAL 2.0
#define SPECIAL_LATENCY 25.0
#define SPECIAL_INTERVAL 8.0
#define SHUFFLE_INTERVAL 1.0 // Of the pipe that the four schedulers share.
#define SHARED_LATENCY 29.0
#define L1_LATENCY 34.0
#define L1_AND_SHARED_BYTES (256 << 10)
// A line lives in one half of the L2, and is far from the multiprocessors of the other.
#define L2_NEAR_LATENCY 265.0
#define L2_FAR_LATENCY 400.0
#define L2_READ_BYTES_PER_NS 9800.0
#define DRAM_LATENCY 650.0

// Fitted to the timings that bench/model/published.yaml marks for that.

#define BLOCK_TURNOVER 400.0 // From the end of a block to the start of the next in its place.
#define DRAM_READ_BYTES_PER_NS 3250.0
#define DRAM_WRITE_BYTES_PER_NS 2900.0
#define WRITE_BATCH 1050.0   // How long a channel of DRAM writes at a time.
#define REFRESH_PAUSE 300.0  // Of a bank of DRAM.
#define ATOMIC_INTERVAL 5.8  // For each sector, in one line.
#define FENCE_LATENCY 1000.0 // Beyond the wait for earlier accesses.
#define RELAY_INTERVAL 14.2  // For each block that waits for others and then publishes.

// Assumed. bench/model/probes.yaml has the kernels that will measure most of these.

#define HOST_WAIT_NS 2000.0     // From the end of the work until the host goes on.
#define DISPATCH_INTERVAL 1.0   // For each block, in the whole device.
#define WARP_START_INTERVAL 2.0 // For each warp, in one multiprocessor.
#define DOUBLE_LATENCY 8.0
#define DOUBLE_INTERVAL 2.0
#define SHUFFLE_LATENCY 24.0
#define BRANCH_LATENCY 14.0
#define BARRIER_LATENCY 24.0
#define SPECIAL_REGISTER_LATENCY 24.0
#define VOTE_LATENCY 12.0
#define REDUX_LATENCY 28.0
#define REDUX_INTERVAL 2.0
#define MATCH_LATENCY 16.0
#define MATCH_INTERVAL 2.0         // For each distinct value.
#define SHARED_ATOMIC_INTERVAL 1.0 // For each pass over the banks.
#define SHARED_RETRY_LATENCY 70.0  // One trip of a loop of compare-and-swap.
#define ACCESS_QUEUE 64.0          // How far a warp may run ahead of shared memory's pipe,
#define STORE_QUEUE 2048.0         // and of its global stores.
#define PORT_BYTES_PER_CYCLE 64.0  // Between a multiprocessor and the L2, each way.
#define L2_WRITE_BYTES_PER_NS 4900.0
// Of 50 MiB, since a line that the far half of the device reads is kept in both halves.
#define L2_BYTES (32 << 20)
#define L2_SLICES 80
#define DRAM_CHANNELS 160
#define DRAM_BURST_BYTES 64 // The least that an access costs.
#define REFRESH_INTERVAL 8192

// What ptxas does, roughly, as its output shows.

#define OTHER_REGISTERS 12 // Of a thread, that hold no load in flight.
#define MAX_PREDICATED 10  // Instructions that it predicates, in place of a branch around them.
#define MAX_UNROLLED 44    // Instructions of a loop that it unrolls,
#define UNROLLED_TRIPS 4   // and how many trips it joins.

#endif
