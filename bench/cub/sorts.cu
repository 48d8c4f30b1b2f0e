// Positions are sorted as 32 bits and widened afterwards, which saves bytes in every round.
#include "launch.cuh"

#include <cub/device/device_radix_sort.cuh>

VARIANT(sorted) {
  auto keys = call.argument<int>();
  int *results = call.allocate<int>(keys.count);
  call.run([&](void *scratch, size_t &bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, keys.at, results, keys.count);
  });
  call.result(results, keys.shape);
}

// Sorts keys with their positions, and gives the first `count` of both.
template <bool IsDescending, typename Key>
auto sort_with_positions(Call &call, Array<Key> keys, int count) -> std::pair<Key *, int64_t *> {
  Key *in_order = call.allocate<Key>(keys.count);
  int *places = call.allocate<int>(keys.count);
  int *order = call.allocate<int>(keys.count);
  int64_t *positions = call.allocate<int64_t>(count);
  auto sort = call.prepare([&](void *scratch, size_t &bytes) {
    if constexpr (IsDescending) {
      return cub::DeviceRadixSort::SortPairsDescending(scratch, bytes, keys.at, in_order, places,
                                                       order, keys.count);
    } else {
      return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys.at, in_order, places, order,
                                             keys.count);
    }
  });
  call.run([&] {
    for_each_index(keys.count, [=] __device__(int index) { places[index] = index; });
    sort();
    for_each_index(count, [=] __device__(int index) { positions[index] = order[index]; });
  });
  return {in_order, positions};
}

VARIANT(positions) {
  auto keys = call.argument<int64_t>();
  call.result(sort_with_positions<false>(call, keys, keys.count).second, keys.shape);
}

VARIANT(largest_by_sort) {
  auto xs = call.argument<float>();
  int k = int(call.scalar<int64_t>());
  auto [values, positions] = sort_with_positions<true>(call, xs, k);
  call.result(values, {1, {k}});
  call.result(positions, {1, {k}});
}
