// A copy in which each thread moves one value.
#pragma once

#include "harness.cuh"

template <class T>
__global__ void copy_values(T *__restrict__ to, const T *__restrict__ from, size_t count) {
  size_t threads = size_t{gridDim.x} * blockDim.x;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads) {
    to[i] = from[i];
  }
}

template <class T> double time_copy(size_t bytes) {
  constexpr unsigned THREADS = 1024;
  auto *from = generate<uint64_t>(bytes / 8, noise);
  auto *to = allocate<uint64_t>(bytes / 8);
  size_t count = bytes / sizeof(T);
  double time = microseconds([&] {
    copy_values<<<count / THREADS, THREADS>>>(reinterpret_cast<T *>(to),
                                              reinterpret_cast<const T *>(from), count);
  });
  require(read(&to[bytes / 8 - 1]) == noise(bytes / 8 - 1), "the copy is wrong");
  return time;
}
