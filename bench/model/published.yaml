# Times on an H100 that others have published, for the programs of published.cu, which follow their
# descriptions and code. docs/using/timing.md compares the timing model with them.
#
#   use           `fit` if the model's parameters were chosen by it, and otherwise `check`
#   power         the published time is for 2^power elements
#   simulated     the model is given 2^simulated, and its time is scaled up
#   microseconds  the published time, or what a published bandwidth comes to

# yencal's posts and yencal/gpu-bandwidth-benchmark: 675, 1,175, 2,000, 2,625 and 3,050 GB/s.
copy-1: {use: fit, power: 30, simulated: 26, microseconds: 3181, what: "A copy, 1 byte a thread"}
copy-2: {use: fit, power: 30, simulated: 27, microseconds: 1828, what: "2 bytes a thread"}
copy-4: {use: fit, power: 30, simulated: 28, microseconds: 1074, what: "4 bytes a thread"}
copy-8: {use: fit, power: 30, simulated: 29, microseconds: 818, what: "8 bytes a thread"}
copy-16: {use: fit, power: 30, simulated: 29, microseconds: 704, what: "16 bytes a thread"}
# The README of pranjalssh/fast.cu: 3,193 GB/s.
cub-sum: {use: fit, power: 30, simulated: 28, microseconds: 1345, what: "CUB's sum"}

# yencal/gpu-scan-optimization, at 4170904.
scan-warp: {use: fit, power: 30, simulated: 24, microseconds: 15060, what: "A scan, a warp looks back"}
scan-4: {use: fit, power: 30, simulated: 26, microseconds: 5290, what: "With 4 items a thread"}
scan-8: {use: check, power: 30, simulated: 26, microseconds: 4750, what: "With 8 items a thread"}
scan-12: {use: check, power: 30, simulated: 26, microseconds: 3440, what: "With 12 items a thread"}
scan-thread: {use: check, power: 30, simulated: 24, microseconds: 34300, what: "One thread looks back"}
scan-levels: {use: check, power: 30, simulated: 25, microseconds: 9330, what: "In several kernels"}
cub-scan: {use: check, power: 30, simulated: 27, microseconds: 3470, what: "CUB's scan of i32"}

# NVIDIA/cub#712, worked back from a difference and a ratio; and NVIDIA/cccl#9830.
cub-scan-i32: {use: check, power: 28, simulated: 27, microseconds: 845, what: "The same, by its makers"}
cub-scan-i8: {use: check, power: 28, simulated: 27, microseconds: 490, what: "CUB's scan of i8"}
cub-scan-f16: {use: check, power: 28, simulated: 26, microseconds: 747, what: "CUB's scan of f16"}

# yencal/gpu-histogram-optimization.
histogram-global: {use: fit, power: 30, simulated: 23, microseconds: 276000, what: "256 bins, global atomics"}
histogram-shared: {use: fit, power: 30, simulated: 28, microseconds: 1530, what: "Shared atomics"}
histogram-vectors: {use: check, power: 30, simulated: 29, microseconds: 470, what: "With 16 keys a load"}
cub-histogram: {use: check, power: 30, simulated: 29, microseconds: 500, what: "CUB's histogram"}

# NVIDIA/cccl#9768.
cub-sort: {use: check, power: 28, simulated: 26, microseconds: 5630, what: "CUB's sort of f32"}
