// This CUB has no top-k. Here a histogram of the leading bits tells the host which elements may be
// among the k greatest, and only those are sorted.
#include "count_keys.cuh"
#include "ordered.cuh"
#include "tabulated.cuh"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

constexpr int leading_bits = 12;
constexpr int bins = 1 << leading_bits;

// An element's key, above its position.
struct Entry {
  const float *xs;
  __device__ uint64_t operator()(int index) const {
    return uint64_t(ordered_word(__ldg(xs + index))) << 32 | uint32_t(index);
  }
};

struct IsCandidate {
  unsigned least_bin;
  __device__ bool operator()(uint64_t entry) const {
    return entry >> (64 - leading_bits) >= least_bin;
  }
};

VARIANT(largest_by_selection) {
  auto xs = call.argument<float>();
  int k = int(call.scalar<int64_t>());
  require(k <= xs.count, "there are fewer than k elements");
  int blocks = counting_blocks(xs.count);
  int *counts = call.allocate<int>(bins);
  int *selected = call.allocate<int>(1);
  uint64_t *entries = call.allocate<uint64_t>(xs.count);
  uint64_t *in_order = call.allocate<uint64_t>(xs.count);
  float *values = call.allocate<float>(k);
  int64_t *positions = call.allocate<int64_t>(k);
  unsigned least_bin = 0;
  int candidates = xs.count; // At most, for the size of the scratch memory.
  auto select = call.prepare([&](void *scratch, size_t &bytes) {
    return cub::DeviceSelect::If(scratch, bytes, tabulated(Entry{xs.at}), entries, selected,
                                 xs.count, IsCandidate{least_bin});
  });
  auto sort = call.prepare([&](void *scratch, size_t &bytes) {
    return cub::DeviceRadixSort::SortKeysDescending(scratch, bytes, entries, in_order, candidates,
                                                    32, 64);
  });
  call.run([&] {
    count_in_shared(blocks, xs.at, xs.count, counts, bins, [] __device__(unsigned word) {
      return ordered_word(__uint_as_float(word)) >> (32 - leading_bits);
    });
    int on_host[bins];
    check(cudaMemcpy(on_host, counts, sizeof on_host, cudaMemcpyDeviceToHost));
    for (least_bin = bins, candidates = 0; candidates < k;) {
      candidates += on_host[--least_bin];
    }
    select();
    sort();
    for_each_index(k, [=] __device__(int index) {
      uint64_t entry = in_order[index];
      values[index] = key_of<float>(entry >> 32);
      positions[index] = uint32_t(entry);
    });
  });
  call.result(values, {1, {k}});
  call.result(positions, {1, {k}});
}
