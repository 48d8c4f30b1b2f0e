// Lowers a segmap. Usually each block sweeps one tile.
#include "passes/lower/map.h"

#include "passes/lower/bins.h"

enum {
  // Two 128-bit loads in flight for each array, or four scalar ones.
  VECTOR_ROUNDS = 2,
  SCALAR_ROUNDS = 4,
  SMALLEST_TRANSPOSED_PLANE = 256,
};

static size_t choose_items(const Lowering *host, const Sweep *sweep) {
  size_t width = sweep_width(host->arena, sweep);
  size_t chosen = host->pass->settings->items_per_thread;
  size_t items = chosen ? chosen : (width > 1 ? width * VECTOR_ROUNDS : SCALAR_ROUNDS);
  size_t weight = region_weight(sweep->body);
  while (items > 1 && items * weight > MAX_UNROLLED_WEIGHT / 2) {
    items /= 2;
  }
  return items;
}

static void sweep_tile_number(Kernel *kernel, const Sweep *sweep, Value *number, Value *total) {
  size_t tile_size = kernel->function->threads * sweep->items;
  Tile tile = tile_at(kernel->device->builder, number, tile_size, kernel_import(kernel, total));
  sweep_tile(kernel, sweep, tile, NO_VALUES);
}

static Value *count_tiles(Lowering *host, const Sweep *sweep, uint32_t threads) {
  Value *total = emit_product(host->builder, sweep->host_sizes);
  Value *tile_size = literal_i64(host->builder, (int64_t)(threads * sweep->items));
  return emit_divide_up(host->builder, total, tile_size);
}

// The kernel's blocks take the tiles in turn.
static void sweep_all_tiles(Kernel *kernel, const Sweep *sweep) {
  Builder *builder = kernel->device->builder;
  Value *tiles = count_tiles(kernel->host, sweep, kernel->function->threads);
  Value *first = kernel_block(kernel);
  Range range = range_begin(builder, first, kernel_import(kernel, tiles),
                            kernel_import(kernel, kernel->blocks), NO_VALUES);
  Value *total = emit_product(kernel->host->builder, sweep->host_sizes);
  sweep_tile_number(kernel, sweep, range.counter, total);
  range_end(builder, &range, NO_VALUES);
}

static void lower_by_tiles(Lowering *host, Op *segmap, const Sweep *sweep) {
  Builder *builder = host->builder;
  uint32_t threads = block_size(host);
  Value *total = emit_product(builder, sweep->host_sizes);
  Value *blocks = count_tiles(host, sweep, threads);
  // Scratch is allocated for each thread of the grid, so then the grid is kept small.
  bool is_bounded = needs_scratch(segmap);
  if (is_bounded) {
    blocks = emit_binary(builder, OP_MIN, blocks, resident_blocks(host, threads, "map.blocks"));
  }
  Kernel *kernel = kernel_begin(host, segmap, "map", threads, blocks);
  privatise_histograms(kernel);
  if (is_bounded) {
    sweep_all_tiles(kernel, sweep);
  } else {
    sweep_tile_number(kernel, sweep, kernel_block(kernel), total);
  }
  kernel_launch(kernel);
}

// A transposing block holds one plane at most, so many small planes would leave it nearly idle.
// They are read directly, and the cache makes up for the order.
static void lower_across(Lowering *host, Op *segmap, const Sweep *sweep, Streams across) {
  Builder *builder = host->builder;
  Values sizes = sweep->host_sizes;
  if (sizes.count == 2) {
    lower_by_transposing(host, segmap, sweep, across);
    return;
  }
  Value *plane = emit_mul(builder, sizes.at[across.at[0].axis], sizes.at[sizes.count - 1]);
  Op *choice = if_begin(builder, emit_immediate(builder, OP_GE, plane, SMALLEST_TRANSPOSED_PLANE));
  lower_by_transposing(host, segmap, sweep, across);
  if_else(builder, choice, NO_VALUES);
  lower_by_tiles(host, segmap, sweep);
  body_end(builder, NO_VALUES);
}

void lower_segmap(Lowering *host, Op *segmap) {
  allocate_results(host, segmap->results);
  if (op_has_flag(segmap, FLAG_TILED) && lower_by_tiling(host, segmap)) {
    return;
  }
  Sweep sweep = {.body = segmap->regions.at[0],
                 .host_sizes = lowered_all(host, op_inputs(segmap)),
                 .results = segmap->results};
  sweep.items = choose_items(host, &sweep);
  Accesses accesses = analyse_accesses(host->arena, sweep.body, sweep.host_sizes.count);
  Values histograms = find_histograms(host, segmap);
  bool may_use_shared = !needs_scratch(segmap);
  if (may_use_shared && histograms.count > 0) {
    lower_histograms(host, segmap, sweep, histograms);
  } else if (may_use_shared && accesses.across.count > 0 && accesses.weight < HEAVY_WEIGHT) {
    lower_across(host, segmap, &sweep, accesses.across);
  } else {
    lower_by_tiles(host, segmap, &sweep);
  }
}
