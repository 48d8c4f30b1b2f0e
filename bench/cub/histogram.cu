#include "count_keys.cuh"

#include <cub/device/device_histogram.cuh>

struct Histogram {
  unsigned bins;
  Array<int> keys;
  int *counts;
  int blocks;

  explicit Histogram(Call &call)
      : bins(unsigned(call.scalar<int64_t>())), keys(call.argument<int>()),
        counts(call.allocate<int>(bins)), blocks(counting_blocks(keys.count)) {
  }

  template <typename Work> void run(Call &call, Work work) const {
    call.run(work);
    call.result(counts, {1, {bins}});
  }
};

// Integer levels would cost a 64-bit division for each key. Floats are exact up to 2^24 bins.
VARIANT(histogram_by_even_levels) {
  Histogram h(call);
  h.run(call, [&](void *scratch, size_t &bytes) {
    return cub::DeviceHistogram::HistogramEven(scratch, bytes, h.keys.at, h.counts, h.bins + 1,
                                               0.0f, float(h.bins), h.keys.count);
  });
}

VARIANT(histogram_by_shared_atomics) {
  Histogram h(call);
  auto itself = [] __device__(unsigned key) { return key; };
  h.run(call,
        [&] { count_in_shared(h.blocks, h.keys.at, h.keys.count, h.counts, h.bins, itself); });
}

VARIANT(histogram_by_global_atomics) {
  Histogram h(call);
  h.run(call, [&] {
    clear(h.counts, h.bins);
    launch<Counter::threads>(h.blocks, [=] __device__ {
      for_each_word(h.keys.at, h.keys.count, [&](unsigned key) {
        if (key < h.bins) {
          atomicAdd(&h.counts[key], 1);
        }
      });
    });
  });
}

// For skewed keys among many bins. The first key that comes to a slot in shared memory is counted
// there, and is likely to be a common one. The others go to global memory.
VARIANT(histogram_by_cached_atomics) {
  constexpr unsigned slots = 4096;
  constexpr unsigned vacant = ~0U;
  Histogram h(call);
  h.run(call, [&] {
    clear(h.counts, h.bins);
    launch<Counter::threads>(h.blocks, [=] __device__ {
      __shared__ unsigned tenants[slots];
      __shared__ int own[slots];
      for (unsigned slot = threadIdx.x; slot < slots; slot += Counter::threads) {
        tenants[slot] = vacant;
        own[slot] = 0;
      }
      __syncthreads();
      for_each_word(h.keys.at, h.keys.count, [&](unsigned key) {
        if (key >= h.bins) {
          return;
        }
        unsigned slot = key % slots;
        unsigned tenant = static_cast<volatile unsigned *>(tenants)[slot];
        if (tenant == vacant) {
          tenant = atomicCAS(&tenants[slot], vacant, key);
        }
        if (tenant == vacant || tenant == key) {
          atomicAdd(&own[slot], 1);
        } else {
          atomicAdd(&h.counts[key], 1);
        }
      });
      __syncthreads();
      for (unsigned slot = threadIdx.x; slot < slots; slot += Counter::threads) {
        if (own[slot]) {
          atomicAdd(&h.counts[tenants[slot]], own[slot]);
        }
      }
    });
  });
}
