// Balances ragged work, after Merrill and Garland's "Merge-based parallel sparse matrix-vector
// multiplication". The path takes a step for each element, and one for each segment's end. It is
// cut into tiles of equally many steps, whatever the lengths of the segments, and a block takes
// each.
//
// A piece is what a tile has of one segment. Only its first and last can be shared with other
// tiles.
#pragma once

#include "teams.cuh"

#include <cub/block/block_scan.cuh>

// Where a tile starts.
struct alignas(8) Corner {
  int segment, element;
};

struct MergePath {
  static constexpr int threads = 256;
  static constexpr int items = 11; // Odd, so that threads' runs of them start in different banks.
  static constexpr int steps = threads * items;

  const int64_t *offsets;
  int segments;
  int tiles;
  Corner *corners; // One more than there are tiles.

  MergePath(Call &call, Array<int64_t> offsets, int elements)
      : offsets(offsets.at), segments(offsets.count - 1),
        tiles(divide_up(int64_t(segments) + elements, steps)),
        corners(call.allocate<Corner>(tiles + 1)) {
  }

  __device__ int start_of(int segment) const {
    return int(__ldg(offsets + min(segment, segments)));
  }

  // The step on which a segment ends.
  __device__ int end_step(int segment) const {
    return start_of(segment + 1) + segment;
  }

  // A warp finds each corner, by a search with 32 probes at a time. All its lanes then call
  // `set_up(corner)`, which saves a launch for whatever else must precede the tiles.
  template <typename SetUp> void find_corners(SetUp set_up) const {
    MergePath path = *this;
    Warp::for_each_job(tiles + 1, [=] __device__(int tile) {
      int step = tile * steps;
      int low = 0;
      for (int high = path.segments; low < high;) {
        int stride = (high - low + warp_size - 1) / warp_size;
        int probe = low + (threadIdx.x % warp_size + 1) * stride - 1;
        bool has_ended = probe < high && path.end_step(probe) < step;
        low += __popc(__ballot_sync(all_lanes, has_ended)) * stride;
        high = min(high, low + stride - 1);
      }
      Corner corner{low, min(step - low, path.start_of(path.segments))};
      if (Warp::is_leader()) {
        path.corners[tile] = corner;
      }
      set_up(corner);
    });
  }

  void find_corners() const {
    find_corners([] __device__(Corner) {});
  }

  template <typename Body> void for_each_tile(Body body) const {
    launch<threads>(tiles, body);
  }
};

// An element, with its piece's number if it starts any piece but the first, and otherwise 0.
template <typename Item> struct Marked {
  int piece;
  Item item;
};

template <typename Combine> struct WithinPiece {
  template <typename Item>
  __device__ Marked<Item> operator()(Marked<Item> left, Marked<Item> right) const {
    return right.piece ? right : Marked<Item>{left.piece, Combine{}(left.item, right.item)};
  }
};

// The block's tile. Each thread has a run of consecutive elements, padded with the neutral one.
template <typename Item> class Tile {
public:
  static constexpr int threads = MergePath::threads;
  static constexpr int count = MergePath::items;

  Corner corner;
  int elements, pieces;
  Item items[count];
  int owners[count]; // The piece of each item, once the tile has been scanned.

  template <typename Load>
  __device__ Tile(MergePath path, Item neutral, Load load) : corner(path.corners[blockIdx.x]) {
    Corner next = path.corners[blockIdx.x + 1];
    elements = next.element - corner.element;
    pieces = next.segment - corner.segment + 1;
    if (elements > 0) {
#pragma unroll
      for (int i = 0; i < count; i++) {
        items[i] = load(corner.element + min(striped(i), elements - 1));
      }
    }
    auto start_of = [&](int piece) { return path.start_of(corner.segment + piece); };
    Team<threads, 4>::visit(0, pieces + 1, start_of, [&](int piece, int start) {
      shared().bounds[piece] = min(max(start - corner.element, 0), elements);
    });
#pragma unroll
    for (int i = 0; i < count; i++) {
      shared().items[striped(i)] = striped(i) < elements ? items[i] : neutral;
    }
    constexpr int marks_in_vector = sizeof(uint4) / sizeof(uint16_t);
    for (int i = threadIdx.x; i < MergePath::steps / marks_in_vector; i += threads) {
      reinterpret_cast<uint4 *>(shared().marks)[i] = {};
    }
    __syncthreads();
    // If the last piece is empty it marks the padding, so that nothing carries over into it.
    for (int piece = threadIdx.x + 1; piece < pieces; piece += threads) {
      if (!is_empty(piece) || piece == pieces - 1) {
        shared().marks[start(piece)] = piece;
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < count; i++) {
      items[i] = shared().items[place(i)];
      marks[i] = shared().marks[place(i)];
    }
  }

  // Where this thread's ith item is in the tile.
  __device__ static int place(int i) {
    return threadIdx.x * count + i;
  }

  __device__ int start(int piece) const {
    return shared().bounds[piece];
  }

  __device__ bool is_empty(int piece) const {
    return start(piece) == start(piece + 1);
  }

  __device__ bool is_shared(int piece) const {
    return piece == 0 || piece == pieces - 1;
  }

  // Scans the items of each piece into shared memory. `prefix` is as for cub::BlockScan.
  template <typename Combine, typename... Prefix> __device__ void scan(Combine, Prefix &...prefix) {
    Marked<Item> run[count];
#pragma unroll
    for (int i = 0; i < count; i++) {
      run[i] = {marks[i], items[i]};
    }
    Scan(shared().scan).InclusiveScan(run, run, WithinPiece<Combine>{}, prefix...);
#pragma unroll
    for (int i = 0; i < count; i++) {
      owners[i] = run[i].piece;
      shared().items[place(i)] = run[i].item;
    }
    __syncthreads();
  }

  // What the last scan gave for a piece's last element.
  __device__ Item total(int piece, Item neutral) const {
    return is_empty(piece) ? neutral : shared().items[start(piece + 1) - 1];
  }

  // Puts the items in shared memory, in place of the last scan.
  __device__ void stage() {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < count; i++) {
      shared().items[place(i)] = items[i];
    }
    __syncthreads();
  }

  // Writes part of what is in shared memory.
  __device__ void store(Item *results, int from, int to) const {
#pragma unroll
    for (int i = 0; i < count; i++) {
      if (striped(i) >= from && striped(i) < to) {
        results[corner.element + striped(i)] = shared().items[striped(i)];
      }
    }
  }

private:
  using Scan = cub::BlockScan<Marked<Item>, threads, cub::BLOCK_SCAN_WARP_SCANS>;

  struct Shared {
    Item items[MergePath::steps];
    alignas(uint4) uint16_t marks[MergePath::steps];
    uint16_t bounds[MergePath::steps + 2];
    typename Scan::TempStorage scan;
  };

  __device__ static Shared &shared() {
    __shared__ Shared memory;
    return memory;
  }

  __device__ static int striped(int i) {
    return i * threads + threadIdx.x;
  }

  int marks[count];
};
