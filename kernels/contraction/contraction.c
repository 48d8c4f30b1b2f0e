// A #[tiled] op, such as a matrix product, whose loop reads values that whole rows or columns have
// in common (see tiling.h). It is the classic GEMM kernel, with the user's code in place of the
// loads, the multiply-add and the epilogue. A block takes a tile of rows and columns, and each of
// its threads a register tile of them. geometry.h has the shapes, and choice.h picks one.
//
//   __shared__ T as[2][DEPTH][TILE_ROWS], bs[2][DEPTH][TILE_COLUMNS];
//   T totals[ROWS][COLUMNS] = init;
//   for (first in the block's share of the steps, by DEPTH) {                     // sums.c
//     fetched = this thread's cells of a and b in the next stage;                 // stages.c
//     for (step in the slice's share of this stage) {
//       T a[ROWS] = as[buffer][step][...], b[COLUMNS] = bs[buffer][step][...];
//       for (i < ROWS, j < COLUMNS) totals[i][j] = body(totals[i][j], a[i], b[j]);
//     }
//     as[buffer ^ 1], bs[buffer ^ 1] = fetched;
//     __syncthreads();
//   }
//   if (splits > 1) {                                                             // totals.c
//     parts[blockIdx.x] = totals;
//     if (atomicInc(&arrived[tile], splits - 1) != splits - 1) return;
//     totals = the tile's parts, combined in order;
//   }
//   result[row][column] = epilogue(totals), by way of shared memory;
//
// In a fold, a block does that for several tiles along the columns, and reduces each row of them.
#include "kernels/contraction/contraction.h"

#include "kernels/common/private_bins.h"
#include "kernels/contraction/internal.h"

// Gives the block the tile with this number along a side.
static void move_to_tile(Kernel *k, TiledBlock *block, Side side, Value *number) {
  block->start[side] = mul(k, i32(k, number), tile_length(block->geometry, side));
  block->room[side] = sub(k, i32(k, block->launch->lengths[side]), block->start[side]);
}

// Runs the loops on one tile. Returns whether the block then has the tile's totals.
static Value *run_tile(Kernel *k, TiledBlock *block, Value *column_tile, Value *number,
                       Values *totals) {
  move_to_tile(k, block, SIDE_COLUMNS, column_tile);
  block->has_points = boolean(k, true);
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    Value *is_inside = lt(k, item_place(k, block, side, 0), block->room[side]);
    block->has_points = both(k, block->has_points, is_inside);
  }
  *totals = sum_tile(k, block);
  return merge_splits(k, block, number, totals);
}

static void fold_tiles(Kernel *k, TiledBlock *block, Value *group, Value *number) {
  const TiledLaunch *launch = block->launch;
  Values folded = combiner_of(k, k->op, false).neutral;
  Value *goes_on = boolean(k, true);
  Value *first = mul(k, group, launch->span);
  Value *end = min(k, add(k, first, launch->span), launch->tiles[SIDE_COLUMNS]);
  FOR (k, tile, first, end, 1, VAR(folded), VAR(goes_on)) {
    Values totals = NO_VALUES;
    goes_on = run_tile(k, block, tile, number, &totals);
    IF (k, goes_on, VAR(folded)) {
      folded = fold_tile(k, block, totals, folded);
    }
  }
  IF (k, goes_on) {
    Value *row_tile = divide_by_uniform(k, number, launch->groups).quotient;
    store_folded(k, block, row_tile, i32(k, group), folded);
  }
}

static void launch_tiles(HostCode *host, const TiledLaunch *launch, TileGeometry geometry) {
  const Tiling *tiling = launch->tiling;
  Hosts grid = hosts_copy(host->arena, launch->sizes[SIDE_NEITHER]);
  VECTOR_PUSH(host->arena, &grid, launch->tiles[SIDE_ROWS]);
  VECTOR_PUSH(host->arena, &grid, launch->groups);
  Host blocks = mul(host, product(host, grid), launch->splits);
  size_t rows = tile_length(geometry, SIDE_ROWS);
  size_t columns = tile_length(geometry, SIDE_COLUMNS);
  const char *kind = arena_format(host->arena, "tiled_%zux%zux%zu", rows, columns, geometry.depth);
  KERNEL (k, host, tiling->kernel, kind, (uint32_t)tile_threads(geometry), blocks) {
    privatise_histograms(k);
    Division own = divide_by_uniform(k, i32(k, block_id(k)), launch->splits);
    Values at = indices_at(k, grid, own.quotient);
    bind_scalars(k->lowering,
                 values_in_axes(k->arena, tiling->indices, tiling->sides[SIDE_NEITHER]),
                 values_take(&at, launch->sizes[SIDE_NEITHER].count));
    Division column = divide_by_power(k, thread_id(k), geometry.lanes[SIDE_COLUMNS]);
    Division row = divide_by_power(k, column.quotient, geometry.lanes[SIDE_ROWS]);
    TiledBlock block = {launch,
                        tiling,
                        geometry,
                        .lane = {row.remainder, column.remainder, i32(k, 0)},
                        .slice = geometry.slices > 1 ? row.quotient : i32(k, 0),
                        .split = own.remainder,
                        .memory = shared_array(k, SCALAR_U8, tile_shared_bytes(geometry, tiling))};
    move_to_tile(k, &block, SIDE_ROWS, at.at[0]);
    if (tiling_folds(tiling)) {
      fold_tiles(k, &block, at.at[1], own.quotient);
    } else {
      Values totals = NO_VALUES;
      IF (k, run_tile(k, &block, at.at[1], own.quotient, &totals)) {
        store_tile(k, &block, totals);
      }
    }
  }
}

// For a piece that is a power of two.
static Host count_pieces(HostCode *host, Host length, size_t piece) {
  return shr(host, add(host, length, piece - 1), __builtin_ctzll(piece));
}

// Cuts a count, which is positive, into at most so many equal shares. Gives the size of one.
static Host share_out(HostCode *host, Host count, Host shares) {
  return divide_up(host, count, clamp(host, shares, 1, count));
}

static void divide_work(HostCode *host, TiledLaunch *launch, TileGeometry geometry, Host splits,
                        Host groups) {
  const Tiling *tiling = launch->tiling;
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    launch->tiles[side] = count_pieces(host, launch->lengths[side], tile_length(geometry, side));
  }
  launch->share = launch->steps;
  launch->splits = launch->span = i64(host, 1);
  launch->groups = launch->tiles[SIDE_COLUMNS];
  if (tiling->splits) {
    Host stages = max(host, count_pieces(host, launch->steps, geometry.depth), 1);
    Host own = share_out(host, stages, splits);
    launch->share = mul(host, own, geometry.depth);
    launch->splits = divide_up(host, stages, own);
  }
  if (tiling_folds(tiling)) {
    Host tiles = max(host, launch->tiles[SIDE_COLUMNS], 1);
    groups = choose(host, gt(host, launch->splits, 1), tiles, groups);
    launch->span = share_out(host, tiles, groups);
    launch->groups = divide_up(host, tiles, launch->span);
  }
}

bool lower_by_tiling(HostCode *host, const Op *op) {
  const Tiling *tiling = op_has_flag(op, FLAG_TILED) ? find_tiling(host->arena, op) : NULL;
  if (!tiling) {
    return false;
  }
  TiledLaunch launch = {tiling, .has_runs = ARENA_ARRAY(host->arena, Host, tiling->staged.count)};
  for (Side side = SIDE_ROWS; side <= SIDE_NEITHER; side++) {
    launch.sizes[side] =
        lowered_all(host, values_in_axes(host->arena, op_inputs(op), tiling->sides[side]));
  }
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    launch.lengths[side] = product(host, launch.sizes[side]);
  }
  for (size_t i = 0; i < tiling->counts.count; i++) {
    VECTOR_PUSH(host->arena, &launch.counts, i64(host, lowered(host, tiling->counts.at[i])));
  }
  Hosts sizes = lowered_all(host, op_inputs(op));
  sizes.count -= tiling_folds(tiling);
  for (size_t axis = 0; axis < sizes.count; axis++) {
    VECTOR_PUSH(host->arena, &launch.strides, product(host, hosts_drop(sizes, axis + 1)));
  }
  launch.steps = product(host, launch.counts);
  for (size_t i = 0; i < tiling->staged.count; i++) {
    launch.has_runs[i] = runs_are_aligned(host, &launch, &tiling->staged.at[i]);
  }
  Hosts choice = lowered_all(host, op_group(op, LABEL_TILES));
  choice = choice.count > 0 ? choice : HOSTS(i64(host, 0), i64(host, 1), i64(host, 1));
  TileGeometries geometries = list_geometries(host->arena, tiling);
  uint64_t number = choice.at[0].value->kind == VALUE_LITERAL ? choice.at[0].value->bits : 0;
  TileGeometry geometry = geometries.at[number < geometries.count ? number : 0];
  divide_work(host, &launch, geometry, choice.at[1], choice.at[2]);
  launch_tiles(host, &launch, geometry);
  return true;
}

size_t count_geometries(Arena *arena, const Op *op) {
  const Tiling *tiling = op_has_flag(op, FLAG_TILED) ? find_tiling(arena, op) : NULL;
  return tiling ? list_geometries(arena, tiling).count : 0;
}
