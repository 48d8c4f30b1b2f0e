// What becomes of a tile's totals. They pass through shared memory, where those of the slices meet,
// and which lets one copy of the epilogue take them in the order of the results:
//
//   shared[slice][row][column] = totals[i][j];
//   __syncthreads();
//   for (point = threadIdx.x; point < the tile's; point += THREADS)
//     result[point] = epilogue(shared[0][point] op shared[1][point] op ...);
//
// If several blocks sum a tile, each first stores its *part* in that way. The last to arrive loads
// all the parts as its totals, in their order, so the result does not depend on which block that
// is. The blocks that fold a row combine their parts likewise.
#include "kernels/contraction/internal.h"

enum {
  // Of the epilogues that are unrolled.
  MAX_UNROLLED_POINTS = 8,
  MAX_UNROLLED_POINTS_WEIGHT = 128,
  STORE_WEIGHT = 4,
};

// Shared memory.

static Pointers shared_totals(Kernel *k, const TiledBlock *block) {
  Values like = tiled_totals(block->tiling);
  Pointers pointers = {0};
  size_t bytes = 0;
  for (size_t i = 0; i < like.count; i++) {
    Pointer own = advance(k, block->memory, i32(k, bytes));
    VECTOR_PUSH(k->arena, &pointers, pointer_as(own, like.at[i]->type.scalar));
    bytes += totals_bytes(block->geometry, block->tiling, like.at[i]);
  }
  return pointers;
}

// Where a point of the register tile is among rows of this pitch, from the thread's first point.
static size_t point_offset(TileGeometry geometry, size_t point, size_t pitch) {
  size_t places[SIDE_NEITHER];
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    size_t item = item_of(geometry, side, point);
    size_t run = item_run(geometry, side);
    places[side] = item / run * run * geometry.lanes[side] + item % run;
  }
  return places[SIDE_ROWS] * pitch + places[SIDE_COLUMNS];
}

static Value *first_point(Kernel *k, const TiledBlock *block, size_t pitch) {
  Value *row = item_place(k, block, SIDE_ROWS, 0);
  return add(k, mul(k, row, pitch), item_place(k, block, SIDE_COLUMNS, 0));
}

static size_t slice_pitch(const TiledBlock *block) {
  return tile_length(block->geometry, SIDE_ROWS) * totals_pitch(block->geometry, block->tiling);
}

static void share_totals(Kernel *k, const TiledBlock *block, Values totals) {
  TileGeometry geometry = block->geometry;
  size_t pitch = totals_pitch(geometry, block->tiling);
  Value *first = add(k, mul(k, block->slice, slice_pitch(block)), first_point(k, block, pitch));
  Pointers own = advance_all(k, shared_totals(k, block), first);
  size_t run = item_run(geometry, SIDE_COLUMNS);
  for (size_t point = 0; point < thread_points(geometry); point += run) {
    Values tuples[MAX_RUN];
    for (size_t i = 0; i < run; i++) {
      tuples[i] = values_take(&totals, own.count);
    }
    store_tuples(k, own, i32(k, point_offset(geometry, point, pitch)), tuples, run);
  }
  sync_block(k);
}

// The totals of a run of points, over all slices.
static Values *gather_run(Kernel *k, const TiledBlock *block, Value *row, Value *column,
                          size_t run) {
  Value *offset = add(k, mul(k, row, totals_pitch(block->geometry, block->tiling)), column);
  Pointers first = advance_all(k, shared_totals(k, block), offset);
  Values *tuples = load_tuples(k, first, i32(k, 0), run);
  for (size_t slice = 1; slice < block->geometry.slices; slice++) {
    Values *more = load_tuples(k, first, i32(k, slice * slice_pitch(block)), run);
    for (size_t i = 0; i < run; i++) {
      tuples[i] = combine(combiner_of(k, tiled_loop(block->tiling), false), tuples[i], more[i]);
    }
  }
  return tuples;
}

static Value *rows_in_space(Kernel *k, const TiledBlock *block) {
  return min(k, block->room[SIDE_ROWS], tile_length(block->geometry, SIDE_ROWS));
}

// Parts.

// Combines some parts, in their order, with several in flight. Each is a run of `width` tuples at
// each of the offsets, and the next is `pitch` further on.
typedef struct {
  Combiner combiner;
  Pointers first;
  size_t pitch;
  const size_t *offsets;
  size_t runs;
  size_t width;
} PartSeries;

static Values add_part(Kernel *k, const PartSeries *series, Pointers part, Values totals) {
  Values next = NO_VALUES;
  for (size_t run = 0; run < series->runs; run++) {
    Values *tuples = load_tuples(k, part, i32(k, series->offsets[run]), series->width);
    for (size_t i = 0; i < series->width; i++) {
      Values own = values_take(&totals, part.count);
      values_append(k->arena, &next, combine(series->combiner, own, tuples[i]));
    }
  }
  return next;
}

static Values combine_parts(Kernel *k, const PartSeries *series, Value *number, Value *end) {
  Values totals = NO_VALUES;
  for (size_t i = 0; i < series->runs * series->width; i++) {
    values_append(k->arena, &totals, series->combiner.neutral);
  }
  size_t unrolled = parts_in_flight(series->combiner.region, series->runs * series->width);
  for (size_t count = unrolled; count > 0; count = count > 1) {
    FOR_FROM (k, number, sub(k, end, count - 1), count, VAR(totals)) {
      Pointers parts = advance_all(k, series->first, mul(k, widen(k, number), series->pitch));
      for (size_t i = 0; i < count; i++) {
        totals = add_part(k, series, advance_all(k, parts, i32(k, i * series->pitch)), totals);
      }
    }
  }
  return totals;
}

// Each of some lanes combines a stretch of the parts, so that their totals are in order too.
static Values combine_stretch(Kernel *k, const PartSeries *series, Host parts, Value *lane,
                              size_t lanes, Value *has_work) {
  Value *stretch = i32(k, divide_up(k->host, parts, lanes));
  Value *first = mul(k, lane, stretch);
  Value *end = min(k, add(k, first, stretch), i32(k, parts));
  return combine_parts(k, series, first, choose(k, has_work, end, 0));
}

// Splits.

// The rows that are left out are those of no thread that has points in the space.
static void store_part(Kernel *k, const TiledBlock *block, Pointers part) {
  TileGeometry geometry = block->geometry;
  size_t length = tile_length(geometry, SIDE_COLUMNS);
  size_t run = tile_points(geometry) >= MAX_RUN * tile_threads(geometry)
                   ? item_run(geometry, SIDE_COLUMNS)
                   : 1;
  Value *end = i32(k, tile_points(geometry));
  if (geometry.items[SIDE_ROWS] <= MAX_RUN) {
    end = mul(k, round_up(k, rows_in_space(k, block), geometry.items[SIDE_ROWS]), length);
  }
  FOR (k, point, mul(k, thread_id(k), run), end, run * tile_threads(geometry)) {
    Division at = divide_by_power(k, point, length);
    store_tuples(k, part, point, gather_run(k, block, at.quotient, at.remainder, run), run);
  }
}

static Values load_parts(Kernel *k, const TiledBlock *block, Pointers parts) {
  TileGeometry geometry = block->geometry;
  size_t length = tile_length(geometry, SIDE_COLUMNS);
  size_t width = item_run(geometry, SIDE_COLUMNS);
  size_t runs = thread_points(geometry) / width;
  size_t *offsets = ARENA_ARRAY(k->arena, size_t, runs);
  for (size_t run = 0; run < runs; run++) {
    offsets[run] = point_offset(geometry, run * width, length);
  }
  PartSeries series = {combiner_of(k, tiled_loop(block->tiling), false),
                       advance_all(k, parts, first_point(k, block, length)),
                       tile_points(geometry),
                       offsets,
                       runs,
                       width};
  return combine_stretch(k, &series, block->launch->splits, block->slice, geometry.slices,
                         block->has_points);
}

Value *merge_splits(Kernel *k, const TiledBlock *block, Value *number, Values *totals) {
  HostCode *host = k->host;
  const TiledLaunch *launch = block->launch;
  Value *goes_on = boolean(k, true);
  if (!block->tiling->splits) {
    return goes_on;
  }
  // A block that has its tile to itself needs no memory.
  Host blocks = choose(host, gt(host, launch->splits, 1), k->blocks, 0);
  size_t points = tile_points(block->geometry);
  Pointers parts = temporary_tuples(k, tiled_totals(block->tiling), mul(host, blocks, points));
  Pointer arrived = zeroed_counters(k, blocks);
  Value *splits = i32(k, launch->splits);
  Values merged = *totals;
  IF (k, gt(k, splits, 1), VAR(goes_on), VAR(merged)) {
    parts = advance_all(k, parts, mul(k, widen(k, mul(k, number, splits)), points));
    share_totals(k, block, merged);
    store_part(k, block, advance_all(k, parts, mul(k, widen(k, block->split), points)));
    goes_on = arrives_last(k, advance(k, arrived, number), splits);
    merged = literal_zeros(k->builder, merged);
    IF (k, goes_on, VAR(merged)) {
      merged = load_parts(k, block, parts);
    }
  }
  *totals = merged;
  return goes_on;
}

// The epilogue.

static void run_epilogue(Kernel *k, const TiledBlock *block, Value *row, Value *column,
                         Values totals) {
  bind_place(k, block, SIDE_ROWS, row);
  bind_place(k, block, SIDE_COLUMNS, column);
  finish_point(k, block->tiling, totals);
}

// Where the results of the point whose indices are bound go. The rows come last, since all else
// stays the same while a thread goes down its column.
static Value *result_position(Kernel *k, const TiledBlock *block) {
  const Tiling *tiling = block->tiling;
  Hosts strides = block->launch->strides;
  Value *parts[2] = {i64(k, 0), i64(k, 0)};
  for (size_t axis = 0; axis < strides.count; axis++) {
    size_t part = (tiling->sides[SIDE_ROWS] >> axis) & 1;
    parts[part] =
        add(k, parts[part], mul(k, lowered(k, tiling->indices.at[axis]), strides.at[axis]));
  }
  return add(k, parts[0], parts[1]);
}

static size_t unrolled_epilogues(const TiledBlock *block, size_t most) {
  size_t weight = epilogue_weight(block->tiling) + STORE_WEIGHT + 2 * block->geometry.slices;
  size_t count = most < MAX_UNROLLED_POINTS ? most : MAX_UNROLLED_POINTS;
  while (count > 1 && count * weight > MAX_UNROLLED_POINTS_WEIGHT) {
    count /= 2;
  }
  return count > 0 ? count : 1;
}

static void store_point(Kernel *k, const TiledBlock *block, Value *row, Value *column) {
  const Region *body = k->op->regions.at[0];
  // A thread that fails must still reach the merging of private bins.
  ATTEMPT (k, may_fail_in_kernel(body)) {
    run_epilogue(k, block, row, column, gather_run(k, block, row, column, 1)[0]);
    Value *position = result_position(k, block);
    for (size_t i = 0; i < k->op->results.count; i++) {
      store_row(k, k->op->results.at[i], position, body->yields.at[i]);
    }
  }
}

// A thread keeps its column and goes down the rows, or goes along the row if there is only one.
void store_tile(Kernel *k, const TiledBlock *block, Values totals) {
  TileGeometry geometry = block->geometry;
  share_totals(k, block, totals);
  size_t length = tile_length(geometry, SIDE_COLUMNS);
  bool has_rows = tile_length(geometry, SIDE_ROWS) > 1;
  Division at = divide_by_power(k, thread_id(k), length);
  Value *moving = has_rows ? at.quotient : thread_id(k);
  size_t stride = has_rows ? tile_threads(geometry) / length : tile_threads(geometry);
  Value *columns = min(k, block->room[SIDE_COLUMNS], length);
  Value *end =
      has_rows ? choose(k, lt(k, at.remainder, columns), rows_in_space(k, block), 0) : columns;
  size_t unrolled = unrolled_epilogues(block, tile_points(geometry) / tile_threads(geometry));
  for (size_t count = unrolled; count > 0; count = count > 1) {
    FOR_FROM (k, moving, sub(k, end, (count - 1) * stride), count * stride) {
      for (size_t i = 0; i < count; i++) {
        Value *place = add(k, moving, i * stride);
        store_point(k, block, has_rows ? place : i32(k, 0), has_rows ? at.remainder : place);
      }
    }
  }
}

// Folds. Each row has some neighbouring lanes of a warp, and the first of them keeps its total.

static Values fold_point(Kernel *k, const TiledBlock *block, Value *row, Value *column,
                         Values totals, Values own) {
  const Region *body = k->op->regions.at[0];
  Combiner combiner = combiner_of(k, k->op, false);
  Values operands = combiner.neutral;
  ATTEMPT (k, may_fail_in_kernel(body), VAR(operands)) {
    run_epilogue(k, block, row, column, totals);
    operands = lowered_all(k, body->yields);
  }
  return combine(combiner, own, operands);
}

Values fold_tile(Kernel *k, const TiledBlock *block, Values totals, Values folded) {
  TileGeometry geometry = block->geometry;
  share_totals(k, block, totals);
  size_t lanes = lanes_per_row(geometry);
  size_t stretch = tile_length(geometry, SIDE_COLUMNS) / lanes;
  Division at = divide_by_power(k, thread_id(k), lanes);
  Value *has_row = lt(k, at.quotient, rows_in_space(k, block));
  Value *column = mul(k, at.remainder, stretch);
  Value *end = choose(k, has_row, min(k, add(k, column, stretch), block->room[SIDE_COLUMNS]), 0);
  Combiner combiner = combiner_of(k, k->op, false);
  Values own = combiner.neutral;
  size_t unrolled = unrolled_epilogues(block, stretch);
  for (size_t count = unrolled; count > 0; count = count > 1) {
    FOR_FROM (k, column, sub(k, end, count - 1), count, VAR(own)) {
      size_t run = count < MAX_RUN ? count : MAX_RUN;
      for (size_t first = 0; first < count; first += run) {
        Values *gathered = gather_run(k, block, at.quotient, add(k, column, first), run);
        for (size_t i = 0; i < run; i++) {
          own = fold_point(k, block, at.quotient, add(k, column, first + i), gathered[i], own);
        }
      }
    }
  }
  own = warp_reduce_lanes(combiner, own, i32(k, lanes));
  IF (k, both(k, has_row, eq(k, at.remainder, 0)), VAR(folded)) {
    folded = combine(combiner, folded, own);
  }
  sync_block(k);
  return folded;
}

void store_folded(Kernel *k, const TiledBlock *block, Value *row_tile, Value *group,
                  Values folded) {
  HostCode *host = k->host;
  const TiledLaunch *launch = block->launch;
  size_t rows = tile_length(block->geometry, SIDE_ROWS);
  size_t lanes = lanes_per_row(block->geometry);
  Division at = divide_by_power(k, thread_id(k), lanes);
  Value *has_row = lt(k, at.quotient, rows_in_space(k, block));
  Value *has_total = both(k, has_row, eq(k, at.remainder, 0));

  Host blocks = choose(host, gt(host, launch->groups, 1), k->blocks, 0);
  Pointers parts = temporary_tuples(k, folded, mul(host, blocks, rows));
  Pointer arrived = zeroed_counters(k, blocks);
  Value *groups = i32(k, launch->groups);
  IF (k, gt(k, groups, 1), VAR(folded), VAR(has_total)) {
    Value *first = mul(k, widen(k, mul(k, row_tile, groups)), rows);
    parts = advance_all(k, parts, add(k, first, widen(k, at.quotient)));
    IF (k, has_total) {
      store_tuple(k, parts, mul(k, widen(k, group), rows), folded);
    }
    Value *is_last = arrives_last(k, advance(k, arrived, row_tile), groups);
    IF (k, is_last, VAR(folded)) {
      PartSeries series = {combiner_of(k, k->op, false), parts, rows, (size_t[]){0}, 1, 1};
      Values own = combine_stretch(k, &series, launch->groups, at.remainder, lanes, has_row);
      folded = warp_reduce_lanes(series.combiner, own, i32(k, lanes));
    }
    has_total = both(k, has_total, is_last);
  }
  IF (k, has_total) {
    bind_place(k, block, SIDE_ROWS, at.quotient);
    Value *position = result_position(k, block);
    store_tuple(k, imported_pointers(k, result_arrays(host, k->op)), position, folded);
  }
}
