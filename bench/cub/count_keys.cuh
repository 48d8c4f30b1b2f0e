// The frame of a histogram whose blocks count in shared memory first.
#pragma once

#include "teams.cuh"

#include <algorithm>

using Counter = Team<1024, 2>;

// Few blocks have few counts to hand in, so there are no more than can be resident.
inline int counting_blocks(int count) {
  return std::clamp(divide_up(count, 4 * Counter::span), 1, 2 * count_multiprocessors());
}

// Visits the block's share of some 32-bit words, which it loads as vectors.
template <typename Use> __device__ void for_each_word(const void *words, int count, Use use) {
  int vectors = count / 4;
  int share = divide_up(vectors, gridDim.x * warp_size) * warp_size;
  int start = blockIdx.x * share;
  Counter::visit(start, min(start + share, vectors), Read<uint4>{static_cast<const uint4 *>(words)},
                 [&](int, uint4 vector) {
                   use(vector.x);
                   use(vector.y);
                   use(vector.z);
                   use(vector.w);
                 });
  if (blockIdx.x == 0 && threadIdx.x < count % 4) {
    use(static_cast<const unsigned *>(words)[4 * vectors + threadIdx.x]);
  }
}

// Counts each word in the bin `bin_of(word)`, if there is one.
template <typename BinOf>
void count_in_shared(int blocks, const void *words, int count, int *counts, unsigned bins,
                     BinOf bin_of) {
  auto body = [=] __device__ {
    extern __shared__ int own[];
    for (unsigned bin = threadIdx.x; bin < bins; bin += Counter::threads) {
      own[bin] = 0;
    }
    __syncthreads();
    for_each_word(words, count, [&](unsigned word) {
      if (unsigned bin = bin_of(word); bin < bins) {
        atomicAdd(&own[bin], 1);
      }
    });
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < bins; bin += Counter::threads) {
      if (own[bin]) {
        atomicAdd(&counts[bin], own[bin]);
      }
    }
  };
  clear(counts, bins);
  launch<Counter::threads>(blocks, body, bins * sizeof *counts);
}
