// The sums of segments, and the product of a sparse matrix and a vector, which sums products.
#include "merge_path.cuh"
#include "tabulated.cuh"

#include <cub/device/device_segmented_reduce.cuh>

template <typename Owner> struct ByTeam {
  template <typename Load>
  static void sum(Call &call, Array<int64_t> offsets, int, Load load, float *sums) {
    Read starts{offsets.at};
    call.run([&] {
      Owner::for_each_job(offsets.count - 1, [=] __device__(int segment) {
        float total = Owner::sum(int(starts(segment)), int(starts(segment + 1)), load);
        if (Owner::is_leader()) {
          sums[segment] = total;
        }
      });
    });
  }
};

// Pieces that tiles may share are added atomically, to sums that the search has cleared.
struct ByMergePath {
  template <typename Load>
  static void sum(Call &call, Array<int64_t> offsets, int count, Load load, float *sums) {
    MergePath path(call, offsets, count);
    call.run([&] {
      path.find_corners([=] __device__(Corner corner) {
        if (corner.segment < path.segments) {
          sums[corner.segment] = 0;
        }
      });
      path.for_each_tile([=] __device__ {
        Tile<float> tile(path, 0, load);
        tile.scan(Add{});
        for (int piece = threadIdx.x; piece < tile.pieces; piece += tile.threads) {
          float *sum = sums + tile.corner.segment + piece;
          if (!tile.is_shared(piece)) {
            *sum = tile.total(piece, 0);
          } else if (!tile.is_empty(piece)) {
            atomicAdd(sum, tile.total(piece, 0));
          }
        }
      });
    });
  }
};

// CUB's segmented reduction, which gives each segment a block.
struct ByCub {
  template <typename Load>
  static void sum(Call &call, Array<int64_t> offsets, int, Load load, float *sums) {
    call.run([&](void *scratch, size_t &bytes) {
      return cub::DeviceSegmentedReduce::Sum(scratch, bytes, operands(load), sums,
                                             offsets.count - 1, offsets.at, offsets.at + 1);
    });
  }

  template <typename Load> static auto operands(Load load) {
    return tabulated(load);
  }

  // A pointer lets CUB load vectors.
  static const float *operands(Read<float> xs) {
    return xs.at;
  }
};

template <typename Method> void segment_sums(Call &call) {
  auto offsets = call.argument<int64_t>();
  auto xs = call.argument<float>();
  float *sums = call.allocate<float>(offsets.count - 1);
  Method::sum(call, offsets, xs.count, Read{xs.at}, sums);
  call.result(sums, {1, {offsets.count - 1}});
}

struct Product {
  Read<int> columns;
  Read<float> entries, xs;
  __device__ float operator()(int entry) const {
    return entries(entry) * xs(columns(entry));
  }
};

template <typename Method> void spmv(Call &call) {
  auto offsets = call.argument<int64_t>();
  auto columns = call.argument<int>();
  auto entries = call.argument<float>();
  auto xs = call.argument<float>();
  float *ys = call.allocate<float>(offsets.count - 1);
  Method::sum(call, offsets, entries.count, Product{{columns.at}, {entries.at}, {xs.at}}, ys);
  call.result(ys, {1, {offsets.count - 1}});
}

VARIANT(segment_sums_by_thread) {
  segment_sums<ByTeam<Thread>>(call);
}

VARIANT(segment_sums_by_8_lanes) {
  segment_sums<ByTeam<EightLanes>>(call);
}

VARIANT(segment_sums_by_warp) {
  segment_sums<ByTeam<Warp>>(call);
}

VARIANT(segment_sums_by_block) {
  segment_sums<ByTeam<Block>>(call);
}

VARIANT(segment_sums_by_segmented_reduce) {
  segment_sums<ByCub>(call);
}

VARIANT(segment_sums_by_merge_path) {
  segment_sums<ByMergePath>(call);
}

VARIANT(spmv_by_thread) {
  spmv<ByTeam<Thread>>(call);
}

VARIANT(spmv_by_8_lanes) {
  spmv<ByTeam<EightLanes>>(call);
}

VARIANT(spmv_by_warp) {
  spmv<ByTeam<Warp>>(call);
}

VARIANT(spmv_by_block) {
  spmv<ByTeam<Block>>(call);
}

VARIANT(spmv_by_segmented_reduce) {
  spmv<ByCub>(call);
}

VARIANT(spmv_by_merge_path) {
  spmv<ByMergePath>(call);
}
