#include "flags.cuh"
#include "merge_path.cuh"
#include "tabulated.cuh"

#include <cub/device/device_scan.cuh>
#include <thrust/iterator/transform_output_iterator.h>

// A flag for a segment's start is packed above a value, so that a tile's state is one word.
__host__ __device__ inline uint64_t flagged(bool is_start, int value) {
  return uint64_t(is_start) << 32 | uint32_t(value);
}

struct AddWithinSegment {
  __device__ uint64_t operator()(uint64_t a, uint64_t b) const {
    return b >> 32 ? b : a >> 32 << 32 | uint32_t(a + b);
  }
};

struct Flagged {
  const bool *starts;
  const int *xs;
  __host__ __device__ uint64_t operator()(int index) const {
    return flagged(starts[index], xs[index]);
  }
};

struct Unflagged {
  __host__ __device__ int operator()(uint64_t word) const {
    return int(word);
  }
};

template <typename Owner> void ragged_scan(Call &call) {
  auto offsets = call.argument<int64_t>();
  auto xs = call.argument<int>();
  int *sums = call.allocate<int>(xs.count);
  Read starts{offsets.at};
  call.run([&] {
    Owner::for_each_job(offsets.count - 1, [=] __device__(int segment) {
      Owner::running_sums(int(starts(segment)), int(starts(segment + 1)), xs.at, sums);
    });
  });
  call.result(sums, {1, {xs.count}});
}

VARIANT(ragged_scan_by_thread) {
  ragged_scan<Thread>(call);
}

VARIANT(ragged_scan_by_8_lanes) {
  ragged_scan<EightLanes>(call);
}

VARIANT(ragged_scan_by_warp) {
  ragged_scan<Warp>(call);
}

VARIANT(ragged_scan_by_block) {
  ragged_scan<Block>(call);
}

// CUB's look-back carries the sum of a segment from tile to tile.
VARIANT(ragged_scan_by_merge_path) {
  using States = cub::ScanTileState<uint64_t>;
  using LookBack = cub::TilePrefixCallbackOp<uint64_t, AddWithinSegment, States>;
  auto offsets = call.argument<int64_t>();
  auto xs = call.argument<int>();
  int *sums = call.allocate<int>(xs.count);
  MergePath path(call, offsets, xs.count);
  size_t bytes = 0;
  States states;
  check(States::AllocationSize(path.tiles, bytes));
  check(states.Init(path.tiles, call.allocate<char>(bytes), bytes));
  call.run([&] {
    path.find_corners([=] __device__(Corner) { States(states).InitializeStatus(path.tiles); });
    path.for_each_tile([=] __device__ {
      __shared__ LookBack::TempStorage storage;
      States own_states = states;
      auto prefix = [&](Marked<int> total) {
        uint64_t word = flagged(total.piece > 0, total.item);
        if (blockIdx.x > 0) {
          return Marked<int>{0, int(LookBack(own_states, storage, {})(word))};
        }
        if (threadIdx.x == 0) {
          own_states.SetInclusive(0, word);
        }
        return Marked<int>{0, 0};
      };
      Tile<int> tile(path, 0, Read<int>{xs.at});
      tile.scan(Add{}, prefix);
      tile.store(sums, 0, tile.elements);
    });
  });
  call.result(sums, {1, {xs.count}});
}

// A byte for each element says whether it starts a segment, and one scan takes flags and values.
VARIANT(ragged_scan_by_flags) {
  auto offsets = call.argument<int64_t>();
  auto xs = call.argument<int>();
  bool *starts = call.allocate<bool>(xs.count);
  int *sums = call.allocate<int>(xs.count);
  auto scan = call.prepare([&](void *scratch, size_t &bytes) {
    return cub::DeviceScan::InclusiveScan(scratch, bytes, tabulated(Flagged{starts, xs.at}),
                                          thrust::make_transform_output_iterator(sums, Unflagged{}),
                                          AddWithinSegment{}, xs.count);
  });
  call.run([&] {
    mark_starts(offsets, starts, xs.count);
    scan();
  });
  call.result(sums, {1, {xs.count}});
}
