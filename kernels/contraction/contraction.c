// A #[tiled] segmap, such as a matrix product, whose loop reads values that whole rows or columns
// have in common (see tiling.h). It is the classic GEMM kernel, with the user's code in place of
// the loads, the multiply-add and the epilogue. A block takes a tile of rows and columns, and each
// of its threads a *register tile* of them. A *shared tile* holds one staged value for DEPTH steps.
//
//   __shared__ T as[DEPTH][TILE_ROWS], bs[DEPTH][TILE_COLUMNS];
//   T totals[ROWS][COLUMNS] = init;                          // the register tile
//   fetched = this thread's share of a and b, for the first DEPTH steps;
//   for (first = 0; first < count; first += DEPTH) {
//     as, bs = fetched;  __syncthreads();
//     if (first + DEPTH < count) fetched = the next;         // in flight during the steps
//     for (step < DEPTH) {
//       T a[ROWS] = as[step][...], b[COLUMNS] = bs[step][...];       // vector loads
//       for (i < ROWS, j < COLUMNS) totals[i][j] = body(totals[i][j], a[i], b[j]);
//     }
//     __syncthreads();
//   }
//   for (i < ROWS, j < COLUMNS) if (in bounds) result[row][column] = epilogue(totals[i][j]);
//
// Past the last row, column or step, a thread reads the last one again, so no read needs a branch.
#include "kernels/contraction/contraction.h"

#include "ir/analysis/operators.h"
#include "ir/walk.h"
#include "kernels/common/private_bins.h"

enum {
  UNROLLED_STEPS = 4,
  // With more ops than these in a step or outside the loop, or more bytes in an element's totals, a
  // thread takes fewer elements.
  MAX_LIGHT_STEP = 8,
  MAX_LIGHT_OUTSIDE = 40,
  MAX_LIGHT_BYTES = 8,
  // The most bytes of staged values, for one place and step, that the largest tiles are used for.
  MAX_BYTES_IN_LARGE_TILES = 16,
};

// How a tile is divided among threads. The arrays are indexed by Side: rows, columns, batch. All
// but `min_blocks` are powers of two.
typedef struct {
  size_t threads[SIDE_NEITHER + 1];
  size_t items[SIDE_NEITHER + 1]; // The register tile.
  size_t depth;                   // The steps in a shared tile.
  size_t min_blocks; // For each multiprocessor; with fewer the next is tried. 0 ends a list.
} TileGeometry;

static const TileGeometry LIGHT[] = {
    {{16, 16, 1}, {8, 8, 1}, .depth = 8, .min_blocks = 2},
    {{16, 16, 1}, {4, 4, 1}, .depth = 16, .min_blocks = 1},
    {{8, 8, 1}, {4, 4, 1}, .depth = 16},
};
static const TileGeometry HEAVY[] = {
    {{16, 16, 1}, {2, 2, 1}, .depth = 16},
};
static const TileGeometry WITHOUT_ROWS[] = {
    {{1, 256, 1}, {1, 4, 1}, .depth = 256, .min_blocks = 2},
    {{1, 256, 1}, {1, 1, 1}, .depth = 256},
};

// The segmap's axes, sorted by Side. A side's *positions* number the points of its axes.
typedef struct {
  const Op *segmap;
  const Tiling *tiling;
  Hosts sizes[SIDE_NEITHER + 1];
  Host lengths[SIDE_NEITHER]; // How many positions there are.
} TiledSpace;

// A block's tile, as one thread sees it. A *place* is an i32 distance from the tile's start.
typedef struct {
  const TiledSpace *space;
  const Tiling *tiling;
  TileGeometry geometry;
  Value *start[SIDE_NEITHER];    // A position.
  Value *lane[SIDE_NEITHER + 1]; // The thread's number among those along each side.
  Pointer *shared;               // A shared tile for each staged value.
  Values invariants;             // The segmap's indices, and the results of the fixed ops.
  Values *element_invariants;    // What those are for each element of the register tile.
} TiledBlock;

static size_t tile_length(TileGeometry geometry, Side side) {
  return geometry.threads[side] * geometry.items[side];
}

static size_t thread_count(TileGeometry geometry) {
  return geometry.threads[SIDE_ROWS] * geometry.threads[SIDE_COLUMNS];
}

// In a register tile.
static size_t element_count(TileGeometry geometry) {
  return geometry.items[SIDE_ROWS] * geometry.items[SIDE_COLUMNS];
}

// An element's row or column in the register tile, or 0 for the batch.
static size_t item_of(TileGeometry geometry, Side side, size_t element) {
  return (side == SIDE_ROWS ? element / geometry.items[SIDE_COLUMNS] : element) %
         geometry.items[side];
}

// For a number that is not negative, and a power of two.
static Division divide_by_power(Kernel *k, Value *number, size_t power) {
  return (Division){shr(k, number, __builtin_ctzll(power)), bit_and(k, number, power - 1)};
}

static void lower_each(Kernel *k, Ops ops) {
  for (size_t i = 0; i < ops.count; i++) {
    lower_op(k->lowering, ops.at[i]);
  }
}

// From threads to the segmap's indices.

// The blocks' space: the batch's axes, and then the tiles along the rows and the columns.
static Hosts grid_sizes(HostCode *host, const TiledSpace *space, TileGeometry geometry) {
  Hosts sizes = hosts_copy(host->arena, space->sizes[SIDE_NEITHER]);
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    Host tiles = divide_up(host, space->lengths[side], tile_length(geometry, side));
    VECTOR_PUSH(host->arena, &sizes, tiles);
  }
  return sizes;
}

static void bind_side(Kernel *k, const Tiling *tiling, Side side, Values indices) {
  bind_scalars(k->lowering, values_in_axes(k->arena, tiling->indices, tiling->sides[side]),
               indices);
}

// Finds this block's tile and the thread's lanes in it, and binds the batch's indices.
static TiledBlock locate_block(Kernel *k, const TiledSpace *space, TileGeometry geometry,
                               Hosts grid) {
  Values at = indices_at(k, grid, i32(k, block_id(k)));
  bind_side(k, space->tiling, SIDE_NEITHER, values_take(&at, space->sizes[SIDE_NEITHER].count));
  Division thread = divide_by_power(k, thread_id(k), geometry.threads[SIDE_COLUMNS]);
  TiledBlock block = {space, space->tiling, geometry,
                      .lane = {thread.quotient, thread.remainder, i32(k, 0)}};
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    block.start[side] = mul(k, at.at[side], tile_length(geometry, side));
  }
  return block;
}

// The place of an element of the register tile. A thread's items are spread across the block's
// tile, so that the stores of neighbouring threads coalesce.
static Value *element_place(Kernel *k, const TiledBlock *block, Side side, size_t element) {
  return add(k, block->lane[side],
             item_of(block->geometry, side, element) * block->geometry.threads[side]);
}

static Value *position_at(Kernel *k, const TiledBlock *block, Side side, Value *place) {
  return add(k, block->start[side], widen(k, place));
}

// Binds the indices of one side to those of a place, or of the last position if it is past that.
static void bind_place(Kernel *k, const TiledBlock *block, Side side, Value *place) {
  const TiledSpace *space = block->space;
  Value *position = min(k, position_at(k, block, side, place), sub(k, space->lengths[side], 1));
  bind_side(k, block->tiling, side, indices_at(k, space->sizes[side], position));
}

// Shared tiles.

// One value of a shared tile. Both are i32.
typedef struct {
  Value *step;
  Value *place;
} SharedTileCell;

static size_t cell_count(TileGeometry geometry, const Staged *staged) {
  return geometry.depth * tile_length(geometry, staged->side);
}

static size_t cells_per_thread(TileGeometry geometry, const Staged *staged) {
  return (cell_count(geometry, staged) + thread_count(geometry) - 1) / thread_count(geometry);
}

// How many cells one access can load.
static size_t cells_per_vector(const Staged *staged) {
  return VECTOR_BYTES / scalar_bytes(staged->value->type.scalar);
}

// The distance from one step to the next. A vector of padding spreads the steps over the banks.
static size_t pitch(TileGeometry geometry, const Staged *staged) {
  return staged->side == SIDE_NEITHER
             ? 1
             : tile_length(geometry, staged->side) + cells_per_vector(staged);
}

// How many of its items a thread loads at once.
static size_t load_width(TileGeometry geometry, const Staged *staged) {
  size_t items = geometry.items[staged->side];
  return items < cells_per_vector(staged) ? items : cells_per_vector(staged);
}

// The cell that this thread copies in a round. Neighbouring threads take cells that are neighbours
// in global memory.
static SharedTileCell own_cell(Kernel *k, TileGeometry geometry, const Staged *staged,
                               size_t round) {
  size_t minor = staged->is_along_loop ? geometry.depth : tile_length(geometry, staged->side);
  Value *thread = bit_and(k, thread_id(k), cell_count(geometry, staged) - 1);
  Division at = divide_by_power(k, thread, minor);
  Value *major = add(k, at.quotient, round * thread_count(geometry) / minor);
  return staged->is_along_loop ? (SharedTileCell){at.remainder, major}
                               : (SharedTileCell){major, at.remainder};
}

// Where a cell is stored. Places are permuted, so that a thread's items become neighbours.
static Value *cell_offset(Kernel *k, TileGeometry geometry, const Staged *staged,
                          SharedTileCell cell) {
  if (staged->side == SIDE_NEITHER) {
    return cell.step;
  }
  size_t threads = geometry.threads[staged->side];
  size_t width = load_width(geometry, staged);
  Division owner = divide_by_power(k, cell.place, threads); // Its item, and its lane.
  Value *within = add(k, mul(k, owner.remainder, width), bit_and(k, owner.quotient, width - 1));
  Value *permuted = add(k, round_down(k, cell.place, threads * width), within);
  return add(k, mul(k, cell.step, pitch(geometry, staged)), permuted);
}

// Computes, in registers, this thread's cells of the shared tiles that start at step `first`.
static Values fetch_cells(Kernel *k, const TiledBlock *block, Value *first) {
  const Tiling *tiling = block->tiling;
  Values fetched = NO_VALUES;
  for (size_t i = 0; i < tiling->staged.count; i++) {
    const Staged *staged = &tiling->staged.at[i];
    for (size_t round = 0; round < cells_per_thread(block->geometry, staged); round++) {
      SharedTileCell cell = own_cell(k, block->geometry, staged, round);
      if (staged->side != SIDE_NEITHER) {
        bind_place(k, block, staged->side, cell.place);
      }
      Value *step = add(k, first, widen(k, cell.step));
      bind_scalar(k->lowering, tiling->counter, min(k, step, sub(k, lowered(k, tiling->count), 1)));
      lower_each(k, staged->ops);
      VECTOR_PUSH(k->arena, &fetched, lowered(k, staged->value));
    }
  }
  return fetched;
}

// Stores those in shared memory.
static void stage_cells(Kernel *k, const TiledBlock *block, Values fetched) {
  TileGeometry geometry = block->geometry;
  for (size_t i = 0; i < block->tiling->staged.count; i++) {
    const Staged *staged = &block->tiling->staged.at[i];
    Values own = values_take(&fetched, cells_per_thread(geometry, staged));
    size_t cells = cell_count(geometry, staged);
    IF (k, cells < thread_count(geometry) ? lt(k, thread_id(k), cells) : boolean(k, true)) {
      for (size_t round = 0; round < own.count; round++) {
        SharedTileCell cell = own_cell(k, geometry, staged, round);
        store(k, block->shared[i], cell_offset(k, geometry, staged, cell), own.at[round]);
      }
    }
  }
}

// What the staged value with this number is at one step, for each of the thread's rows or columns.
static Values load_items(Kernel *k, const TiledBlock *block, size_t number, Value *step) {
  TileGeometry geometry = block->geometry;
  const Staged *staged = &block->tiling->staged.at[number];
  Side side = staged->side;
  size_t width = load_width(geometry, staged);
  Values items = NO_VALUES;
  for (size_t item = 0; item < geometry.items[side]; item += width) {
    Value *permuted = add(k, mul(k, block->lane[side], width), item * geometry.threads[side]);
    Value *offset = add(k, mul(k, step, pitch(geometry, staged)), permuted);
    values_append(k->arena, &items, load_vector(k, block->shared[number], offset, width));
  }
  return items;
}

// The register tile. Its *totals* are the loop's carried values, for one element after another.

// Runs the code that does not change in the loop for each element, and returns the initial totals.
static Values run_prologue(Kernel *k, TiledBlock *block) {
  const Tiling *tiling = block->tiling;
  block->invariants = values_copy(k->arena, tiling->indices);
  for (size_t i = 0; i < tiling->fixed.count; i++) {
    values_append(k->arena, &block->invariants, tiling->fixed.at[i]->results);
  }
  block->element_invariants = ARENA_ARRAY(k->arena, Values, element_count(block->geometry));
  Values totals = NO_VALUES;
  for (size_t element = 0; element < element_count(block->geometry); element++) {
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
      bind_place(k, block, side, element_place(k, block, side, element));
    }
    lower_each(k, tiling->fixed);
    block->element_invariants[element] = lowered_all(k, block->invariants);
    values_append(k->arena, &totals, lowered_all(k, loop_inits(tiling->loop)));
  }
  return totals;
}

// Runs iteration `first + step` of the loop for each element, and returns the new totals.
static Values run_step(Kernel *k, const TiledBlock *block, Value *first, Value *step,
                       Values totals) {
  const Tiling *tiling = block->tiling;
  const Region *body = loop_body(tiling->loop);
  Values *items = ARENA_ARRAY(k->arena, Values, tiling->staged.count);
  for (size_t i = 0; i < tiling->staged.count; i++) {
    items[i] = load_items(k, block, i, step);
  }
  bind_scalar(k->lowering, tiling->counter, add(k, first, widen(k, step)));
  Values next = NO_VALUES;
  for (size_t element = 0; element < element_count(block->geometry); element++) {
    bind_scalars(k->lowering, block->invariants, block->element_invariants[element]);
    bind_scalars(k->lowering, loop_carried(body), values_take(&totals, body->yields.count));
    for (size_t i = 0; i < tiling->staged.count; i++) {
      const Staged *staged = &tiling->staged.at[i];
      size_t item = item_of(block->geometry, staged->side, element);
      bind_scalars(k->lowering, VALUES(staged->value), values_slice(items[i], item, 1));
    }
    lower_each(k, tiling->steps);
    values_append(k->arena, &next, lowered_all(k, body->yields));
  }
  return next;
}

// Runs the first `steps`, an i32, of those in the shared tiles.
static Values run_steps(Kernel *k, const TiledBlock *block, Value *first, Value *steps,
                        Values totals) {
  Value *unrolled = round_down(k, steps, UNROLLED_STEPS);
  FOR (k, step, i32(k, 0), unrolled, UNROLLED_STEPS, VAR(totals)) {
    for (size_t i = 0; i < UNROLLED_STEPS; i++) {
      totals = run_step(k, block, first, add(k, step, i), totals);
    }
  }
  FOR (k, step, unrolled, steps, 1, VAR(totals)) {
    totals = run_step(k, block, first, step, totals);
  }
  return totals;
}

// Runs the code after the loop on one element's totals, and stores the segmap's results.
static void run_epilogue(Kernel *k, const TiledBlock *block, size_t element, Values totals) {
  const Tiling *tiling = block->tiling;
  const Region *body = k->op->regions.at[0];
  Value *in_bounds = boolean(k, true);
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    Value *position = position_at(k, block, side, element_place(k, block, side, element));
    in_bounds = both(k, in_bounds, lt(k, position, block->space->lengths[side]));
  }
  IF (k, in_bounds) {
    // A thread that fails must still reach the merging of private bins.
    ATTEMPT (k, may_fail_in_kernel(body)) {
      bind_scalars(k->lowering, block->invariants, block->element_invariants[element]);
      bind_scalars(k->lowering, tiling->loop->results, totals);
      for (Op *op = tiling->loop->next; op; op = op->next) {
        lower_op(k->lowering, op);
      }
      Values indices = lowered_all(k, tiling->indices);
      Values sizes = lowered_all(k, op_inputs(k->op));
      Value *flat = indices.at[0];
      for (size_t axis = 1; axis < indices.count; axis++) {
        flat = add(k, mul(k, flat, sizes.at[axis]), indices.at[axis]);
      }
      for (size_t i = 0; i < k->op->results.count; i++) {
        store_row(k, k->op->results.at[i], flat, body->yields.at[i]);
      }
    }
  }
}

static void launch_tiles(HostCode *host, const TiledSpace *space, TileGeometry geometry) {
  const Tiling *tiling = space->tiling;
  Hosts grid = grid_sizes(host, space, geometry);
  KERNEL (k, host, space->segmap, "tiled", (uint32_t)thread_count(geometry), product(host, grid)) {
    privatise_histograms(k);
    TiledBlock block = locate_block(k, space, geometry, grid);
    block.shared = ARENA_ARRAY(k->arena, Pointer, tiling->staged.count);
    for (size_t i = 0; i < tiling->staged.count; i++) {
      const Staged *staged = &tiling->staged.at[i];
      size_t size = geometry.depth * pitch(geometry, staged);
      block.shared[i] = shared_array(k, staged->value->type.scalar, size);
    }

    Values totals = run_prologue(k, &block);
    Values fetched = fetch_cells(k, &block, i64(k, 0));
    Value *count = lowered(k, tiling->count);
    FOR (k, first, 0, count, geometry.depth, VAR(totals), VAR(fetched)) {
      stage_cells(k, &block, fetched);
      sync_block(k);
      Value *left = sub(k, count, first);
      IF (k, gt(k, left, geometry.depth), VAR(fetched)) {
        fetched = fetch_cells(k, &block, add(k, first, geometry.depth));
      }
      totals = run_steps(k, &block, first, i32(k, min(k, left, geometry.depth)), totals);
      sync_block(k);
    }

    for (size_t element = 0; element < element_count(geometry); element++) {
      run_epilogue(k, &block, element, values_take(&totals, tiling->loop->results.count));
    }
  }
}

// Launches the first geometry of a list that fills its tiles and the device, or else the last.
static void launch_first_that_fills(HostCode *host, const TiledSpace *space,
                                    const TileGeometry *geometry) {
  if (geometry->min_blocks == 0) {
    launch_tiles(host, space, *geometry);
    return;
  }
  Host unit = tuning(host, "tile.blocks_from", multiprocessors(host));
  Host blocks = product(host, grid_sizes(host, space, *geometry));
  Host fills = ge(host, blocks, mul(host, unit, geometry->min_blocks));
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    fills = both(host, fills, ge(host, space->lengths[side], tile_length(*geometry, side)));
  }
  IF (host, fills) {
    launch_tiles(host, space, *geometry);
  } else {
    launch_first_that_fills(host, space, geometry + 1);
  }
}

// The list of geometries whose register tiles suit the size of the code and of its values.
static const TileGeometry *choose_geometries(const Op *segmap, const Tiling *tiling) {
  const Region *body = loop_body(tiling->loop);
  bool has_heavy_step = region_weight(body) >= HEAVY_WEIGHT;
  if (!tiling->sides[SIDE_ROWS]) {
    return &WITHOUT_ROWS[has_heavy_step ? 1 : 0];
  }
  size_t outside = region_op_count(segmap->regions.at[0]) - region_op_count(body);
  size_t bytes = tuple_bytes(tiling->loop->results);
  if (has_heavy_step || tiling->steps.count > MAX_LIGHT_STEP || outside > MAX_LIGHT_OUTSIDE ||
      bytes > MAX_LIGHT_BYTES) {
    return HEAVY;
  }
  bool allows_largest = bytes <= sizeof(float) && staged_bytes(tiling) <= MAX_BYTES_IN_LARGE_TILES;
  return &LIGHT[allows_largest ? 0 : 1];
}

bool lower_by_tiling(HostCode *host, const Op *segmap) {
  const Tiling *tiling = find_tiling(host->arena, segmap);
  if (!tiling || needs_scratch((Op *)segmap)) {
    return false;
  }
  TiledSpace space = {.segmap = segmap, .tiling = tiling};
  for (Side side = SIDE_ROWS; side <= SIDE_NEITHER; side++) {
    Values sizes = values_in_axes(host->arena, op_inputs(segmap), tiling->sides[side]);
    space.sizes[side] = lowered_all(host, sizes);
  }
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    space.lengths[side] = product(host, space.sizes[side]);
  }
  launch_first_that_fills(host, &space, choose_geometries(segmap, tiling));
  return true;
}
