#include "flags.cuh"
#include "merge_path.cuh"

#include <cub/device/device_scan.cuh>

struct Search {
  Array<int64_t> offsets;
  Array<int> targets, depths;
  int depth;
  int *next;

  explicit Search(Call &call)
      : offsets(call.argument<int64_t>()), targets(call.argument<int>()),
        depths(call.argument<int>()), depth(call.scalar<int>()),
        next(call.allocate<int>(depths.count)) {
  }

  template <typename Work> void run(Call &call, Work follow_edges) const {
    call.run([&] {
      check(cudaMemcpyAsync(next, depths.at, depths.count * sizeof *next, cudaMemcpyDefault));
      follow_edges();
    });
    call.result(next, depths.shape);
  }

  __device__ bool is_in_frontier(int node) const {
    return __ldg(depths.at + node) == depth;
  }

  // Gives the node if it has not been reached, and otherwise -1.
  __device__ int if_new(int node) const {
    return __ldg(depths.at + node) < 0 ? node : -1;
  }

  __device__ void reach(int node) const {
    if (node >= 0) {
      next[node] = depth + 1;
    }
  }
};

template <typename Owner> void bfs_step(Call &call) {
  Search search(call);
  Read starts{search.offsets.at};
  Read targets{search.targets.at};
  search.run(call, [&] {
    Owner::for_each_job(search.depths.count, [=] __device__(int node) {
      int start = int(starts(node));
      int stop = int(starts(node + 1));
      Owner::visit(
          start, search.is_in_frontier(node) ? stop : start,
          [&](int edge) { return search.if_new(targets(edge)); },
          [&](int, int target) { search.reach(target); });
    });
  });
}

VARIANT(bfs_step_by_thread) {
  bfs_step<Thread>(call);
}

VARIANT(bfs_step_by_8_lanes) {
  bfs_step<EightLanes>(call);
}

VARIANT(bfs_step_by_warp) {
  bfs_step<Warp>(call);
}

VARIANT(bfs_step_by_block) {
  bfs_step<Block>(call);
}

// Only the owners are wanted of the scan. Edges that are not followed all look at node 0.
VARIANT(bfs_step_by_merge_path) {
  Search search(call);
  MergePath path(call, search.offsets, search.targets.count);
  search.run(call, [&] {
    path.find_corners();
    path.for_each_tile([=] __device__ {
      Tile<int> tile(path, 0, Read<int>{search.targets.at});
      tile.scan(Add{});
      bool is_followed[tile.count];
#pragma unroll
      for (int i = 0; i < tile.count; i++) {
        int source = min(tile.corner.segment + tile.owners[i], path.segments - 1);
        is_followed[i] = search.is_in_frontier(source) && tile.place(i) < tile.elements;
      }
#pragma unroll
      for (int i = 0; i < tile.count; i++) {
        tile.items[i] = search.if_new(is_followed[i] ? tile.items[i] : 0);
      }
#pragma unroll
      for (int i = 0; i < tile.count; i++) {
        search.reach(is_followed[i] ? tile.items[i] : -1);
      }
    });
  });
}

// One thread for each edge, once a scan has told each the node that it leaves.
VARIANT(bfs_step_by_edge) {
  Search search(call);
  int edges = search.targets.count;
  int *sources = call.allocate<int>(edges);
  auto spread = call.prepare([&](void *scratch, size_t &bytes) {
    return cub::DeviceScan::InclusiveScan(scratch, bytes, sources, cuda::maximum<>{}, edges);
  });
  search.run(call, [&] {
    mark_starts(search.offsets, sources, edges);
    spread();
    for_each_index(edges, [=] __device__(int edge) {
      if (search.is_in_frontier(sources[edge])) {
        search.reach(search.if_new(search.targets.at[edge]));
      }
    });
  });
}
