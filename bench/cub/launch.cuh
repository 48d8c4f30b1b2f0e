// Launches a lambda as a kernel, and the arithmetic on indices that most kernels need.
#pragma once

#include "call.cuh"

constexpr int warp_size = 32;
constexpr unsigned all_lanes = ~0U;

__host__ __device__ constexpr int divide_up(int64_t count, int share) {
  return int((count + share - 1) / share);
}

// Divides by multiplying, which is exact for any int that is not negative.
class Divisor {
public:
  explicit Divisor(int divisor) {
    while (int64_t(1) << (shift - 31) < divisor) {
      shift++;
    }
    multiplier = uint32_t(((uint64_t(1) << shift) + divisor - 1) / divisor);
  }

  __host__ __device__ int operator()(int dividend) const {
    return int(uint64_t(uint32_t(dividend)) * multiplier >> shift);
  }

private:
  uint32_t multiplier;
  int shift = 31;
};

template <int Threads, typename Body> __global__ __launch_bounds__(Threads) void kernel(Body body) {
  body();
}

template <int Threads, typename Body> void launch(dim3 blocks, Body body, size_t shared_bytes = 0) {
  if (blocks.x > 0 && blocks.y > 0) {
    kernel<Threads><<<blocks, Threads, shared_bytes>>>(body);
  }
}

// Gives a thread to each index.
template <typename Body> void for_each_index(int count, Body body) {
  constexpr int threads = 256;
  launch<threads>(divide_up(count, threads), [=] __device__ {
    int index = blockIdx.x * threads + threadIdx.x;
    if (index < count) {
      body(index);
    }
  });
}

inline int count_multiprocessors() {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return count;
}
