// Histograms of random bytes, with 32 blocks for each multiprocessor of an H100.
#pragma once

#include "harness.cuh"

constexpr int BINS = 256;

// Calls `count` with each key, which it loads as part of a Packet.
template <class Packet, class Count>
__device__ void for_each_key(const uint8_t *__restrict__ keys, int length, Count count) {
  const auto *packets = reinterpret_cast<const Packet *>(keys);
  int threads = gridDim.x * blockDim.x;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < length / int{sizeof(Packet)};
       i += threads) {
    union {
      Packet whole;
      uint8_t keys[sizeof(Packet)];
    } packet = {packets[i]};
#pragma unroll
    for (uint8_t key : packet.keys) {
      count(key);
    }
  }
}

__global__ void count_in_global(const uint8_t *__restrict__ keys, int length, int *counts) {
  for_each_key<uint8_t>(keys, length, [&](int key) { atomicAdd(&counts[key], 1); });
}

template <class Packet>
__global__ void count_in_shared(const uint8_t *__restrict__ keys, int length, int *counts) {
  __shared__ int own[BINS];
  if (threadIdx.x < BINS) {
    own[threadIdx.x] = 0;
  }
  __syncthreads();
  for_each_key<Packet>(keys, length, [&](int key) { atomicAdd(&own[key], 1); });
  __syncthreads();
  if (threadIdx.x < BINS && own[threadIdx.x] != 0) {
    atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
  }
}

// `prepare` is given the keys and the counts, and returns the work.
template <class Prepare> double time_counting(size_t length, Prepare prepare) {
  auto *keys = reinterpret_cast<uint8_t *>(generate<uint64_t>(length / 8, noise));
  int *counts = generate<int>(BINS, [](size_t) { return 0; });
  double time = microseconds(prepare(keys, counts));
  size_t total = 0;
  for (int bin = 0; bin < BINS; bin++) {
    total += read(&counts[bin]);
  }
  require(total > 0 && total % length == 0, "the histogram is wrong");
  return time;
}

template <void (*KERNEL)(const uint8_t *, int, int *)> double time_histogram(size_t length) {
  return time_counting(length, [=](const uint8_t *keys, int *counts) {
    return [=] {
      KERNEL
        <<<132 * 32, 512>>>(keys, length, counts);
    };
  });
}
