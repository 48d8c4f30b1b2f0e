// Sorts of the rows of a matrix, and of segments.
#include "merge_path.cuh"
#include "ordered.cuh"
#include "rows.cuh"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>
#include <cub/warp/warp_load.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_store.cuh>

// Each of these reads its arguments, and can pack every key below the number of its segment.
struct Rows {
  using Key = float;
  Array<Key> keys;
  int segments;

  explicit Rows(Call &call) : keys(call.argument<Key>()), segments(keys.rows) {
  }

  auto starts() const {
    return row_starts(keys.columns);
  }

  void pack(uint64_t *packed) const {
    Read<Key> key{keys.at};
    Divisor row_of(keys.columns);
    for_each_index(keys.count, [=] __device__(int index) {
      packed[index] = uint64_t(row_of(index)) << 32 | ordered_word(key(index));
    });
  }

  void give(Call &call, const Key *results) const {
    call.result(results, keys.shape);
  }
};

struct Segments {
  using Key = int;
  Array<int64_t> offsets;
  Array<Key> keys;
  int segments;
  MergePath path;

  explicit Segments(Call &call)
      : offsets(call.argument<int64_t>()), keys(call.argument<Key>()), segments(offsets.count - 1),
        path(call, offsets, keys.count) {
  }

  const int64_t *starts() const {
    return offsets.at;
  }

  // Only the owners are wanted of the scan.
  void pack(uint64_t *packed) const {
    Read<Key> key{keys.at};
    path.find_corners();
    path.for_each_tile([=, path = path] __device__ {
      Tile<Key> tile(path, 0, key);
      tile.scan(Add{});
#pragma unroll
      for (int i = 0; i < tile.count; i++) {
        if (tile.place(i) < tile.elements) {
          packed[tile.corner.element + tile.place(i)] =
              uint64_t(tile.corner.segment + tile.owners[i]) << 32 | ordered_word(tile.items[i]);
        }
      }
    });
  }

  void give(Call &call, const Key *results) const {
    call.result(results, keys.shape);
    call.result(offsets.at, offsets.shape);
  }
};

// This groups the segments by length, and gives each part of a warp, a warp or a block.
template <typename Input> void by_segmented_sort(Call &call) {
  Input input(call);
  auto *results = call.allocate<typename Input::Key>(input.keys.count);
  call.run([&](void *scratch, size_t &bytes) {
    return cub::DeviceSegmentedSort::StableSortKeys(scratch, bytes, input.keys.at, results,
                                                    input.keys.count, input.segments,
                                                    input.starts(), input.starts() + 1);
  });
  input.give(call, results);
}

// This gives each segment a block, and launches once for each digit.
template <typename Input> void by_segmented_radix_sort(Call &call) {
  Input input(call);
  auto *results = call.allocate<typename Input::Key>(input.keys.count);
  call.run([&](void *scratch, size_t &bytes) {
    return cub::DeviceSegmentedRadixSort::SortKeys(scratch, bytes, input.keys.at, results,
                                                   input.keys.count, input.segments, input.starts(),
                                                   input.starts() + 1);
  });
  input.give(call, results);
}

// One sort by segment and key, which lets many blocks share a long segment.
template <typename Input> void by_one_sort(Call &call) {
  using Key = typename Input::Key;
  Input input(call);
  int count = input.keys.count;
  int bits = 32 + cuda::std::bit_width(unsigned(input.segments - 1));
  uint64_t *packed = call.allocate<uint64_t>(count);
  uint64_t *in_order = call.allocate<uint64_t>(count);
  Key *results = call.allocate<Key>(count);
  auto sort = call.prepare([&](void *scratch, size_t &bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, packed, in_order, count, 0, bits);
  });
  call.run([&] {
    input.pack(packed);
    sort();
    for_each_index(count, [=] __device__(int index) {
      results[index] = key_of<Key>(uint32_t(in_order[index]));
    });
  });
  input.give(call, results);
}

// A warp sorts each short row in its registers and shared memory.
VARIANT(sorted_rows_by_warp) {
  using Load = cub::WarpLoad<float, Warp::items, cub::WARP_LOAD_TRANSPOSE>;
  using Sort = cub::WarpMergeSort<float, Warp::items>;
  using Store = cub::WarpStore<float, Warp::items, cub::WARP_STORE_TRANSPOSE>;
  union Storage {
    Load::TempStorage load;
    Sort::TempStorage sort;
    Store::TempStorage store;
  };
  auto keys = call.argument<float>();
  require(keys.columns <= Warp::span, "the rows are too long for a warp");
  float *results = call.allocate<float>(keys.count);
  call.run([&] {
    Warp::for_each_job(keys.rows, [=] __device__(int row) {
      __shared__ Storage of_warps[Warp::block / warp_size];
      Storage &storage = of_warps[threadIdx.x / warp_size];
      int start = row * keys.columns;
      float items[Warp::items];
      Load(storage.load).Load(keys.at + start, items, keys.columns, INFINITY);
      __syncwarp();
      Sort(storage.sort).StableSort(items, cuda::std::less<>{});
      __syncwarp();
      Store(storage.store).Store(results + start, items, keys.columns);
    });
  });
  call.result(results, keys.shape);
}

VARIANT(sorted_rows_by_segmented_sort) {
  by_segmented_sort<Rows>(call);
}

VARIANT(sorted_rows_by_segmented_radix_sort) {
  by_segmented_radix_sort<Rows>(call);
}

VARIANT(sorted_rows_by_one_sort) {
  by_one_sort<Rows>(call);
}

VARIANT(sorted_segments_by_segmented_sort) {
  by_segmented_sort<Segments>(call);
}

VARIANT(sorted_segments_by_segmented_radix_sort) {
  by_segmented_radix_sort<Segments>(call);
}

VARIANT(sorted_segments_by_one_sort) {
  by_one_sort<Segments>(call);
}
