// The map. Each block sweeps one tile of the op's space, laid out flat:
//
//   share = blockIdx.x * TILE + warp * 32 * ITEMS;           // the warp's elements
//   if (all of the share is in the space && the arrays are aligned) {
//     for (r < ROUNDS) in[r] = *(float4 *)&xs[share + (r * 32 + lane) * 4];      // unrolled
//     for (r < ROUNDS) {
//       for (j < 4) out[j] = body(in[r][j]);
//       *(float4 *)&ys[share + (r * 32 + lane) * 4] = out;
//     }
//   } else {
//     for (i = share + lane; i < min(share + 32 * ITEMS, n); i += 32) ys[i] = body(xs[i]);
//   }
//
// Two kinds of map have kernels of their own: those that contribute to histograms, and those that
// read an array transposed.
#include "kernels/map/map.h"

#include "ir/walk.h"
#include "kernels/common/plane_tiles.h"
#include "kernels/common/private_bins.h"
#include "kernels/common/small_rows.h"
#include "kernels/histogram/histogram.h"
#include "kernels/map/transpose.h"

enum {
  // Two 128-bit loads in flight for each array, or four scalar ones.
  VECTOR_ROUNDS = 2,
  SCALAR_ROUNDS = 4,
  // Staging rows takes a second copy of the body.
  MAX_OPS_FOR_STAGED_ROWS = 128,
};

static size_t choose_items(HostCode *host, const Sweep *sweep) {
  size_t width = sweep_width(host->arena, sweep);
  AccessPattern pattern = find_access_pattern(host->arena, sweep->body, sweep->sizes.count);
  // Narrow elements take more rounds, so that as many bytes are in flight.
  bool is_narrow = pattern.along.count > 0 && pattern.widest_bytes < sizeof(uint32_t);
  size_t rounds = SCALAR_ROUNDS * (is_narrow ? sizeof(uint32_t) / pattern.widest_bytes : 1);
  size_t chosen = host->settings->items_per_thread;
  size_t items = chosen ? chosen : (width > 1 ? width * VECTOR_ROUNDS : rounds);
  size_t weight = region_weight(sweep->body);
  while (items > 1 && items * weight > MAX_UNROLLED_WEIGHT / 2) {
    items /= 2;
  }
  return items;
}

// Whether it does so little beside yielding rows that their stores had better coalesce.
static bool is_bound_by_rows(const Op *segmap) {
  const Region *body = segmap->regions.at[0];
  return values_contain_array(body->yields) && region_op_count(body) <= MAX_OPS_FOR_STAGED_ROWS &&
         !region_contains(body, OP_CONTRIBUTE);
}

// A thread that cannot have its elements in flight together takes only one, until the device is
// full.
static Host choose_tile_size(HostCode *host, const Sweep *sweep, uint32_t threads, Host total) {
  if (sweep->items == 1 || region_weight(sweep->body) >= HEAVY_WEIGHT) {
    return i64(host, threads * sweep->items);
  }
  Host filling = mul(host, multiprocessors(host), THREADS_PER_MULTIPROCESSOR);
  Host rounds = clamp(host, divide_up(host, total, filling), 1, sweep->items);
  return mul(host, choose(host, sweep_takes_runs(host, sweep), sweep->items, rounds), threads);
}

static Tile tile_of(Kernel *k, Value *number, Host size, Host total) {
  Value *start = mul(k, number, size);
  return (Tile){start, .count = i32(k, min(k, sub(k, total, start), size))};
}

static void map_by_tiles(HostCode *host, Op *segmap, const Sweep *sweep) {
  uint32_t threads = block_size(host);
  Host total = product(host, sweep->sizes);
  Host tile_size = choose_tile_size(host, sweep, threads, total);
  Host tiles = divide_up(host, total, tile_size);
  // Scratch is allocated for each thread of the grid. So an op that needs some gets no more blocks
  // than fill the device, and they take the tiles in turn.
  bool is_bounded = needs_scratch(segmap);
  Host blocks = is_bounded ? min(host, tiles, resident_blocks(host, threads, "map.blocks")) : tiles;
  KERNEL (k, host, segmap, "map", threads, blocks) {
    privatise_histograms(k);
    if (is_bounded) {
      FOR (k, number, block_id(k), tiles, blocks) {
        sweep_tile(k, sweep, tile_of(k, number, tile_size, total), NO_VALUES);
      }
    } else {
      Sweep staged = *sweep;
      staged.stage = is_bound_by_rows(segmap) ? small_row_stage(k) : (Pointer){0};
      sweep_tile(k, &staged, tile_of(k, block_id(k), tile_size, total), NO_VALUES);
    }
  }
}

// A transposing block stays within one plane of the two axes that it swaps, so many small planes
// would leave it nearly idle. Those are read directly, and the cache makes up for the order.
static Host repays_transposing(HostCode *host, Hosts sizes, size_t axis) {
  if (sizes.count == 2) {
    return boolean(host, true);
  }
  return ge(host, mul(host, sizes.at[axis], hosts_last(sizes)), MIN_TILED_PLANE);
}

void lower_segmap(HostCode *host, Op *segmap) {
  Hosts sizes = lowered_all(host, op_inputs(segmap));
  Sweep sweep = {segmap->regions.at[0], sizes, .results = segmap->results};
  sweep.items = choose_items(host, &sweep);
  AccessPattern pattern = find_access_pattern(host->arena, sweep.body, sizes.count);
  Values histograms = find_histograms(host->arena, segmap);
  bool has_scratch = needs_scratch(segmap);
  if (!has_scratch && histograms.count > 0) {
    lower_histograms(host, segmap, sweep, histograms);
  } else if (has_scratch || pattern.across.count == 0 || pattern.weight >= HEAVY_WEIGHT) {
    map_by_tiles(host, segmap, &sweep);
  } else IF (host, repays_transposing(host, sizes, pattern.across.at[0].axis)) {
    map_by_transposing(host, segmap, &sweep, pattern.across);
  } else {
    map_by_tiles(host, segmap, &sweep);
  }
}
