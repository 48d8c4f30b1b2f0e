#include "flags.cuh"
#include "merge_path.cuh"
#include "softmax.cuh"
#include "tabulated.cuh"

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <thrust/iterator/discard_iterator.h>

template <typename Owner> void ragged_softmax(Call &call) {
  auto offsets = call.argument<int64_t>();
  auto scores = call.argument<float>();
  float *shares = call.allocate<float>(scores.count);
  Read starts{offsets.at};
  call.run([&] {
    Owner::for_each_job(offsets.count - 1, [=] __device__(int segment) {
      int start = int(starts(segment));
      int stop = int(starts(segment + 1));
      if (Owner::any(start < stop)) {
        Softmax::normalise(hold<Owner>(start, stop, Read<float>{scores.at}), shares);
      }
    });
  });
  call.result(shares, {1, {scores.count}});
}

VARIANT(ragged_softmax_by_thread) {
  ragged_softmax<Thread>(call);
}

VARIANT(ragged_softmax_by_8_lanes) {
  ragged_softmax<EightLanes>(call);
}

VARIANT(ragged_softmax_by_warp) {
  ragged_softmax<Warp>(call);
}

VARIANT(ragged_softmax_by_block) {
  ragged_softmax<Block>(call);
}

// A tile finishes the segments that lie within it. Its two edges wait until their segments' pieces
// have been joined.
struct Edges {
  MergePath path;
  Read<float> scores;
  float *shares;
  Softmax *of_edges;    // The first and the last piece of each tile.
  Softmax *of_segments; // Only those at a corner are set.

  __device__ void finish_within_tile() const {
    Tile<float> tile(path, -FLT_MAX, scores);
    int edge = threadIdx.x == 0 ? 0 : tile.pieces - 1;
    tile.scan(Max{});
    float top_of_edge = tile.total(edge, -FLT_MAX);
#pragma unroll
    for (int i = 0; i < tile.count; i++) {
      tile.items[i] = expf(tile.items[i] - tile.total(tile.owners[i], 0));
    }
    tile.scan(Add{});
    if (threadIdx.x < 2) {
      of_edges[2 * blockIdx.x + threadIdx.x] = {top_of_edge, tile.total(edge, 0)};
    }
#pragma unroll
    for (int i = 0; i < tile.count; i++) {
      tile.items[i] = __fdividef(tile.items[i], tile.total(tile.owners[i], 1));
    }
    tile.stage();
    tile.store(shares, tile.start(1), tile.start(tile.pieces - 1));
  }

  // Joins the pieces of the tile's first segment, if it ends there.
  __device__ void join(int tile) const {
    int segment = path.corners[tile].segment;
    if (segment == path.corners[tile + 1].segment) {
      return;
    }
    int first = segment == 0 ? 0 : path.end_step(segment - 1) / path.steps;
    auto piece_in = [&](int other) { return of_edges[2 * other + (other < tile)]; };
    of_segments[segment] =
        Team<warp_size, 4>::reduce(first, tile + 1, piece_in, Softmax::of_nothing(), Add{});
  }

  __device__ void finish_edges() const {
    Corner first = path.corners[blockIdx.x];
    Corner last = path.corners[blockIdx.x + 1];
    auto finish = [&](int segment, int start, int stop) {
      if (start < stop) {
        of_segments[segment].apply(hold<Team<MergePath::threads, 4>>(start, stop, scores), shares);
      }
    };
    int start_of_last = max(path.start_of(last.segment), first.element);
    finish(first.segment, first.element, min(path.start_of(first.segment + 1), start_of_last));
    finish(last.segment, start_of_last, last.element);
  }
};

VARIANT(ragged_softmax_by_merge_path) {
  auto offsets = call.argument<int64_t>();
  auto scores = call.argument<float>();
  float *shares = call.allocate<float>(scores.count);
  MergePath path(call, offsets, scores.count);
  Edges edges{path,
              {scores.at},
              shares,
              call.allocate<Softmax>(2 * path.tiles),
              call.allocate<Softmax>(path.segments)};
  call.run([&] {
    path.find_corners();
    path.for_each_tile([=] __device__ { edges.finish_within_tile(); });
    Warp::for_each_job(path.tiles, [=] __device__(int tile) { edges.join(tile); });
    path.for_each_tile([=] __device__ { edges.finish_edges(); });
  });
  call.result(shares, {1, {scores.count}});
}

// Here only the segments that have elements are numbered.
struct CountStarts {
  const bool *starts;
  __host__ __device__ int operator()(int index) const {
    return starts[index] && index > 0;
  }
};

struct Weight {
  const float *scores;
  const int *keys;
  const float *tops;
  __host__ __device__ float operator()(int index) const {
    return expf(scores[index] - tops[keys[index]]);
  }
};

// Each element gets its segment's number, which is the key of two reductions.
VARIANT(ragged_softmax_by_key) {
  auto offsets = call.argument<int64_t>();
  auto scores = call.argument<float>();
  int count = scores.count;
  bool *starts = call.allocate<bool>(count);
  int *keys = call.allocate<int>(count);
  int *runs = call.allocate<int>(1);
  float *tops = call.allocate<float>(offsets.count);
  float *totals = call.allocate<float>(offsets.count);
  float *shares = call.allocate<float>(count);
  Weight weight{scores.at, keys, tops};
  auto number = call.prepare([&](void *scratch, size_t &bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, tabulated(CountStarts{starts}), keys,
                                         count);
  });
  auto reduction = [&](auto operands, float *results, auto combine) {
    return call.prepare([=](void *scratch, size_t &bytes) {
      return cub::DeviceReduce::ReduceByKey(scratch, bytes, keys, thrust::make_discard_iterator(),
                                            operands, results, runs, combine, count);
    });
  };
  auto find_tops = reduction(scores.at, tops, cuda::maximum<>{});
  auto find_totals = reduction(tabulated(weight), totals, cuda::std::plus<>{});
  call.run([&] {
    mark_starts(offsets, starts, count);
    number();
    find_tops();
    find_totals();
    for_each_index(count, [=] __device__(int i) { shares[i] = weight(i) / totals[keys[i]]; });
  });
  call.result(shares, {1, {count}});
}
