# The probes of probes.cu. docs/using/measurements.md shows their results.
#
#   count       how many operations are timed. A GPU's clock needs tens of microseconds
#   each        what one operation is
#   kernel      a part of the name of each kernel that it launches
#   parameters  those of tools/ptxsim/timing/parameters.h that it bears on
#   architecture  the least that has its instruction

launch: {count: 256, each: "an empty launch, back to back", kernel: nothing, parameters: [HOST_SUBMIT_NS]}
launch-queued: {count: 64, each: "the gap between two queued kernels, with the start and end of one", kernel: Square, parameters: [DEVICE_GAP_NS]}
launch-and-wait: {count: 128, each: "an empty launch and a wait for it", kernel: nothing, parameters: [HOST_WAIT_NS]}
launch-and-read: {count: 128, each: "an empty launch and a copy of 4 bytes to the host", kernel: nothing, parameters: [HOST_WAIT_NS]}

blocks-of-32: {count: 131072, each: "an empty block of 32 threads", kernel: nothing, parameters: [DISPATCH_INTERVAL]}
blocks-of-256: {count: 65536, each: "an empty block of 256", kernel: nothing, parameters: [DISPATCH_INTERVAL, WARP_START_INTERVAL]}
blocks-of-1024: {count: 32768, each: "an empty block of 1,024", kernel: nothing, parameters: [WARP_START_INTERVAL, BLOCK_TURNOVER]}
block-turnover: {count: 128, each: "a wave of one empty block for each multiprocessor", kernel: nothing, parameters: [BLOCK_TURNOVER]}

multiply: {count: 65536, each: "a product that needs the one before", kernel: Square, parameters: [ARITHMETIC_LATENCY, CYCLES_PER_NS]}
multiply-and-branch: {count: 16384, each: "a trip of a loop round one product", kernel: Square, parameters: [BRANCH_LATENCY]}
barrier-of-32: {count: 16384, each: "a barrier of one warp", kernel: Barrier, parameters: [BARRIER_LATENCY]}
barrier-of-1024: {count: 4096, each: "a barrier of 32 warps", kernel: Barrier, parameters: [BARRIER_LATENCY]}
shuffle: {count: 16384, each: "a shuffle that needs the one before", kernel: Shuffle, parameters: [SHUFFLE_LATENCY]}
shuffle-interval: {count: 262144, each: "a shuffle, among 32 warps", kernel: Shuffle, parameters: [SHUFFLE_INTERVAL]}
vote: {count: 16384, each: "a comparison and a ballot that need the ones before", kernel: Vote, parameters: [VOTE_LATENCY]}
redux: {count: 16384, each: "an `xor` and a `redux` that need the ones before", kernel: Redux, parameters: [REDUX_LATENCY], architecture: 80}
redux-interval: {count: 131072, each: "the same, among 32 warps", kernel: Redux, parameters: [REDUX_INTERVAL], architecture: 80}
match-1: {count: 16384, each: "a `match` of equal values that needs the one before", kernel: Match, parameters: [MATCH_LATENCY]}
match-32: {count: 4096, each: "the same, of 32 distinct values", kernel: Match, parameters: [MATCH_LATENCY, MATCH_INTERVAL]}
match-1-interval: {count: 131072, each: "a `match` of equal values, among 32 warps", kernel: Match, parameters: [MATCH_INTERVAL]}
match-8-interval: {count: 32768, each: "the same, of 8 distinct values", kernel: Match, parameters: [MATCH_INTERVAL]}
match-32-interval: {count: 8192, each: "the same, of 32 distinct values", kernel: Match, parameters: [MATCH_INTERVAL]}
sleep-0: {count: 4096, each: "a `nanosleep` of 0", kernel: Sleep, parameters: []}
sleep-100: {count: 2048, each: "a `nanosleep` of 100", kernel: Sleep, parameters: []}
sleep-1000: {count: 512, each: "a `nanosleep` of 1,000", kernel: Sleep, parameters: []}
fence: {count: 1024, each: "a global store and a fence for the device", kernel: Publish, parameters: [FENCE_LATENCY]}
relay: {count: 512, each: "a relaxed store, until another block that polls has seen it", kernel: relay, parameters: [RELAY_INTERVAL, L2_FAR_LATENCY]}
relay-in-a-crowd: {count: 128, each: "the same, while 1,000 blocks poll the next word", kernel: relay, parameters: [RELAY_INTERVAL]}

shared-i32-spread: {count: 131072, each: "a warp's atomic sum in 32 shared words, among 32 warps", kernel: SharedAddIi, parameters: [SHARED_ATOMIC_INTERVAL]}
shared-i32-one: {count: 32768, each: "the same, in one word", kernel: SharedAddIi, parameters: [SHARED_ATOMIC_INTERVAL]}
shared-f32-alone: {count: 4096, each: "a lone warp's atomic sum of floats in 32 shared words", kernel: SharedAddIf, parameters: [SHARED_RETRY_LATENCY]}
shared-f32-spread: {count: 8192, each: "the same, among 32 warps", kernel: SharedAddIf, parameters: [SHARED_RETRY_LATENCY, SHARED_ATOMIC_INTERVAL]}
shared-f32-one: {count: 1024, each: "the same, among 32 warps, in one word", kernel: SharedAddIf, parameters: [SHARED_RETRY_LATENCY, SHARED_ATOMIC_INTERVAL]}
global-i32-line: {count: 65536, each: "a warp's atomic sum in one global line, among 1,024 warps", kernel: GlobalAddIi, parameters: [ATOMIC_INTERVAL]}
global-i32-one: {count: 32768, each: "the same, in one word", kernel: GlobalAddIi, parameters: [ATOMIC_INTERVAL]}
global-f32-line: {count: 65536, each: "the same, of floats in one line", kernel: GlobalAddIf, parameters: [ATOMIC_INTERVAL]}
global-f32-one: {count: 32768, each: "the same, of floats in one word", kernel: GlobalAddIf, parameters: [ATOMIC_INTERVAL]}

port-read: {count: 16384, each: "a KiB that one multiprocessor reads from the L2", kernel: sweep_reading, parameters: [PORT_BYTES_PER_CYCLE]}
port-write: {count: 16384, each: "a KiB that it writes", kernel: sweep_writing, parameters: [PORT_BYTES_PER_CYCLE, STORE_QUEUE]}
read-16-mib: {count: 262144, each: "a KiB that the device reads, going round 16 MiB", kernel: sweep_reading, parameters: [L2_READ_BYTES_PER_NS]}
read-24-mib: {count: 262144, each: "the same, round 24 MiB", kernel: sweep_reading, parameters: [L2_BYTES]}
read-32-mib: {count: 262144, each: "the same, round 32 MiB", kernel: sweep_reading, parameters: [L2_BYTES]}
read-40-mib: {count: 262144, each: "the same, round 40 MiB", kernel: sweep_reading, parameters: [L2_BYTES]}
read-48-mib: {count: 262144, each: "the same, round 48 MiB", kernel: sweep_reading, parameters: [L2_BYTES]}
read-256-mib: {count: 262144, each: "the same, round 256 MiB", kernel: sweep_reading, parameters: [DRAM_READ_BYTES_PER_NS]}
read-sectors: {count: 131072, each: "a KiB of sectors, one from each line of 512 MiB", kernel: sweep_reading, parameters: [DRAM_BURST_BYTES]}
write-16-mib: {count: 262144, each: "a KiB that the device writes, going round 16 MiB", kernel: sweep_writing, parameters: [L2_WRITE_BYTES_PER_NS]}
write-256-mib: {count: 262144, each: "the same, round 256 MiB", kernel: sweep_writing, parameters: [DRAM_WRITE_BYTES_PER_NS]}
