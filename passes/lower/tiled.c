// Lowers a #[tiled] segmap. A block takes a tile of rows and columns, and each of its threads keeps
// the loop's values for several of them in registers. The loop goes by stages: while the block
// works through one in shared memory, the reads of the next are in flight.
//
// A thread's rows, and its columns, are spread across the tile so that stores coalesce, but are
// neighbours in shared memory so that one access loads them. Past an edge, it repeats the last one.
#include "passes/lower/map.h"

#include "ir/walk.h"
#include "passes/tile/tiling.h"

enum {
  UNROLLED_STEPS = 4,
  // With more ops than this in a step, or outside the loop, a thread takes fewer elements.
  MAX_LIGHT_STEP = 8,
  MAX_LIGHT_OUTSIDE = 40,
  MAX_LIGHT_BYTES = 8,
  MAX_BYTES_IN_LARGE_TILES = 16,
};

typedef struct {
  size_t threads[SIDE_NEITHER];
  size_t items[SIDE_NEITHER]; // For each thread.
  size_t depth;               // Steps in a stage.
} Geometry;

static const Geometry LARGE = {{16, 16}, {8, 8}, 8};
static const Geometry MEDIUM = {{16, 16}, {4, 4}, 16};
static const Geometry SMALL = {{8, 8}, {4, 4}, 16};
static const Geometry HEAVY = {{16, 16}, {2, 2}, 16};
static const Geometry LONG_LINE = {{1, 256}, {1, 4}, 256};
static const Geometry LINE = {{1, 256}, {1, 1}, 256};

typedef struct {
  Space space;
  Value *length;
  Value *first; // The tile's.
  Value *lane;  // An i32: the thread's place among those along this side.
} Edge;

typedef struct {
  const Tiling *tiling;
  Geometry geometry;
  Kernel *kernel;
  Lowering *device;
  Builder *builder;
  Arena *arena;
  Edge edges[SIDE_NEITHER];
  Values stores;    // The shared memory of each staged value.
  Values settled;   // The indices, and the results of the fixed ops.
  Values *elements; // What those are for each of the thread's elements.
} Tiles;

static size_t extent(Geometry geometry, Side side) {
  return side == SIDE_NEITHER ? 1 : geometry.threads[side] * geometry.items[side];
}

static size_t thread_count(Geometry geometry) {
  return geometry.threads[SIDE_ROWS] * geometry.threads[SIDE_COLUMNS];
}

static size_t element_count(Geometry geometry) {
  return geometry.items[SIDE_ROWS] * geometry.items[SIDE_COLUMNS];
}

static size_t item_of(Geometry geometry, Side side, size_t element) {
  size_t columns = geometry.items[SIDE_COLUMNS];
  return side == SIDE_ROWS ? element / columns : element % columns;
}

// Elements from one step to the next in shared memory. The padding spreads steps over the banks.
static size_t pitch(Geometry geometry, const Staged *staged) {
  size_t padding = VECTOR_BYTES / scalar_bytes(staged->value->type.scalar);
  return staged->side == SIDE_NEITHER ? 1 : extent(geometry, staged->side) + padding;
}

static void lower_each(Lowering *device, Ops ops) {
  for (size_t i = 0; i < ops.count; i++) {
    rewrite_op(&device->rewriter, ops.at[i]);
  }
}

static void bind_side(const Tiles *tiles, Side side, Values indices) {
  Values old = values_in_axes(tiles->arena, tiles->tiling->indices, tiles->tiling->sides[side]);
  rewrite_bind_all(&tiles->device->rewriter, old, values_slice(indices, 0, old.count));
}

static Value *position_in(const Tiles *tiles, Side side, Value *place) {
  return emit_add(tiles->builder, tiles->edges[side].first, emit_widened(tiles->builder, place));
}

static Value *clamped(Builder *builder, Value *position, Value *length) {
  return emit_binary(builder, OP_MIN, position, emit_immediate(builder, OP_SUB, length, 1));
}

static void bind_place(const Tiles *tiles, Side side, Value *place) {
  const Edge *edge = &tiles->edges[side];
  Value *position = clamped(tiles->builder, position_in(tiles, side, place), edge->length);
  bind_side(tiles, side, space_indices(tiles->builder, edge->space, position));
}

static Value *own_place(const Tiles *tiles, Side side, size_t element) {
  size_t skipped = item_of(tiles->geometry, side, element) * tiles->geometry.threads[side];
  return emit_immediate(tiles->builder, OP_ADD, tiles->edges[side].lane, (int64_t)skipped);
}

static Values side_sizes(Lowering *host, const Op *segmap, const Tiling *tiling, Side side) {
  return lowered_all(host, values_in_axes(host->arena, op_inputs(segmap), tiling->sides[side]));
}

// The batch's sizes, then the tiles along each side.
static Values grid_sizes(Lowering *host, const Op *segmap, const Tiling *tiling,
                         Geometry geometry) {
  Builder *builder = host->builder;
  Values sizes = side_sizes(host, segmap, tiling, SIDE_NEITHER);
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    Value *length = emit_product(builder, side_sizes(host, segmap, tiling, side));
    Value *tile = literal_i64(builder, (int64_t)extent(geometry, side));
    VECTOR_PUSH(host->arena, &sizes, emit_divide_up(builder, length, tile));
  }
  return sizes;
}

static Value *unsigned_quotient(Builder *builder, Value *number, size_t power_of_two) {
  return emit_immediate(builder, OP_SHR, number, __builtin_ctzll(power_of_two));
}

static Value *unsigned_remainder(Builder *builder, Value *number, size_t power_of_two) {
  return emit_immediate(builder, OP_AND, number, (int64_t)power_of_two - 1);
}

static void find_tile(Tiles *tiles, Values grid) {
  Kernel *kernel = tiles->kernel;
  Builder *builder = tiles->builder;
  Space space = space_new(kernel, grid);
  space.is_narrow = true;
  Values place = space_indices(builder, space, kernel_block(kernel));
  bind_side(tiles, SIDE_NEITHER, place);
  size_t across = tiles->geometry.threads[SIDE_COLUMNS];
  tiles->edges[SIDE_ROWS].lane = unsigned_quotient(builder, kernel_thread(kernel), across);
  tiles->edges[SIDE_COLUMNS].lane = unsigned_remainder(builder, kernel_thread(kernel), across);
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    Edge *edge = &tiles->edges[side];
    Values sizes = side_sizes(kernel->host, kernel->op, tiles->tiling, side);
    edge->space = space_new(kernel, sizes);
    edge->length = kernel_import(kernel, emit_product(kernel->host->builder, sizes));
    edge->first = emit_immediate(builder, OP_MUL, place.at[place.count - SIDE_NEITHER + side],
                                 (int64_t)extent(tiles->geometry, side));
  }
}

// Returns the loop's initial values, for one element after another.
static Values settle_elements(Tiles *tiles) {
  const Tiling *tiling = tiles->tiling;
  tiles->settled = values_copy(tiles->arena, tiling->indices);
  for (size_t i = 0; i < tiling->fixed.count; i++) {
    values_append(tiles->arena, &tiles->settled, tiling->fixed.at[i]->results);
  }
  Values inits = NO_VALUES;
  tiles->elements = ARENA_ARRAY(tiles->arena, Values, element_count(tiles->geometry));
  for (size_t element = 0; element < element_count(tiles->geometry); element++) {
    bind_place(tiles, SIDE_ROWS, own_place(tiles, SIDE_ROWS, element));
    bind_place(tiles, SIDE_COLUMNS, own_place(tiles, SIDE_COLUMNS, element));
    lower_each(tiles->device, tiling->fixed);
    tiles->elements[element] = lowered_all(tiles->device, tiles->settled);
    values_append(tiles->arena, &inits, lowered_all(tiles->device, loop_inits(tiling->loop)));
  }
  return inits;
}

// One value of a stage, by i32 coordinates.
typedef struct {
  Value *step;
  Value *place;
} Cell;

static size_t cell_count(Geometry geometry, const Staged *staged) {
  return geometry.depth * extent(geometry, staged->side);
}

static size_t round_count(Geometry geometry, const Staged *staged) {
  return (cell_count(geometry, staged) + thread_count(geometry) - 1) / thread_count(geometry);
}

// Threads go first along whichever coordinate is contiguous in global memory.
static Cell own_cell(const Tiles *tiles, const Staged *staged, size_t round) {
  Builder *builder = tiles->builder;
  Geometry geometry = tiles->geometry;
  size_t minor = staged->is_along_loop ? geometry.depth : extent(geometry, staged->side);
  Value *thread =
      unsigned_remainder(builder, kernel_thread(tiles->kernel), cell_count(geometry, staged));
  Value *fast = unsigned_remainder(builder, thread, minor);
  Value *slow = emit_immediate(builder, OP_ADD, unsigned_quotient(builder, thread, minor),
                               (int64_t)(round * thread_count(geometry) / minor));
  return staged->is_along_loop ? (Cell){fast, slow} : (Cell){slow, fast};
}

static void bind_counter(const Tiles *tiles, Value *counter) {
  rewrite_bind(&tiles->device->rewriter, tiles->tiling->counter, counter);
}

// The thread's share of the stage that starts at this step.
static Values fetch_stage(const Tiles *tiles, Value *first) {
  Builder *builder = tiles->builder;
  Value *count = lowered(tiles->device, tiles->tiling->count);
  Values fetched = NO_VALUES;
  for (size_t i = 0; i < tiles->tiling->staged.count; i++) {
    const Staged *staged = &tiles->tiling->staged.at[i];
    for (size_t round = 0; round < round_count(tiles->geometry, staged); round++) {
      Cell cell = own_cell(tiles, staged, round);
      if (staged->side != SIDE_NEITHER) {
        bind_place(tiles, staged->side, cell.place);
      }
      Value *counter = emit_add(builder, first, emit_widened(builder, cell.step));
      bind_counter(tiles, clamped(builder, counter, count));
      lower_each(tiles->device, staged->ops);
      VECTOR_PUSH(tiles->arena, &fetched, lowered(tiles->device, staged->value));
    }
  }
  return fetched;
}

static Value *shared_address(const Tiles *tiles, size_t number, Value *step, Value *slot) {
  const Staged *staged = &tiles->tiling->staged.at[number];
  Builder *builder = tiles->builder;
  Value *first = emit_immediate(builder, OP_MUL, step, (int64_t)pitch(tiles->geometry, staged));
  return emit_offset(builder, tiles->stores.at[number], emit_add(builder, first, slot),
                     staged->value->type.scalar);
}

// How many of a thread's items along the side are neighbours in shared memory.
static size_t run_length(Geometry geometry, const Staged *staged) {
  size_t most = VECTOR_BYTES / scalar_bytes(staged->value->type.scalar);
  size_t items = staged->side == SIDE_NEITHER ? 1 : geometry.items[staged->side];
  return items < most ? items : most;
}

static Value *slot_of(const Tiles *tiles, const Staged *staged, Value *place) {
  Builder *builder = tiles->builder;
  if (staged->side == SIDE_NEITHER) {
    return literal_i32(builder, 0);
  }
  size_t threads = tiles->geometry.threads[staged->side];
  size_t run = run_length(tiles->geometry, staged);
  Value *lane = unsigned_remainder(builder, place, threads);
  Value *item = unsigned_remainder(builder, unsigned_quotient(builder, place, threads), run);
  Value *group = emit_immediate(builder, OP_AND, place, -(int64_t)(threads * run));
  Value *within = emit_add(builder, emit_immediate(builder, OP_MUL, lane, (int64_t)run), item);
  return emit_add(builder, group, within);
}

static void store_stage(const Tiles *tiles, Values fetched) {
  Builder *builder = tiles->builder;
  for (size_t i = 0; i < tiles->tiling->staged.count; i++) {
    const Staged *staged = &tiles->tiling->staged.at[i];
    size_t cells = cell_count(tiles->geometry, staged);
    Value *has_cell =
        cells >= thread_count(tiles->geometry)
            ? literal_bool(builder, true)
            : emit_immediate(builder, OP_LT, kernel_thread(tiles->kernel), (int64_t)cells);
    Op *guard = if_begin(builder, has_cell);
    for (size_t round = 0; round < round_count(tiles->geometry, staged); round++) {
      Cell cell = own_cell(tiles, staged, round);
      Value *address = shared_address(tiles, i, cell.step, slot_of(tiles, staged, cell.place));
      emit_store(builder, address, values_slice(fetched, 0, 1));
      fetched = values_drop(fetched, 1);
    }
    if_end_void(builder, guard);
  }
}

// What the thread's items along the staged value's side have at this step.
static Values load_items(const Tiles *tiles, size_t number, Value *step) {
  const Staged *staged = &tiles->tiling->staged.at[number];
  Scalar scalar = staged->value->type.scalar;
  size_t run = run_length(tiles->geometry, staged);
  size_t count = staged->side == SIDE_NEITHER ? 1 : tiles->geometry.items[staged->side];
  Values items = NO_VALUES;
  for (size_t item = 0; item < count; item += run) {
    Value *slot = literal_i32(tiles->builder, 0);
    if (staged->side != SIDE_NEITHER) {
      slot = emit_immediate(tiles->builder, OP_MUL, tiles->edges[staged->side].lane, (int64_t)run);
      slot = emit_immediate(tiles->builder, OP_ADD, slot,
                            (int64_t)(item * tiles->geometry.threads[staged->side]));
    }
    Value *address = shared_address(tiles, number, step, slot);
    values_append(tiles->arena, &items, emit_loads(tiles->builder, address, scalar, run, false));
  }
  return items;
}

static Values run_step(const Tiles *tiles, Value *first, Value *step, Values carried) {
  const Tiling *tiling = tiles->tiling;
  Rewriter *rewriter = &tiles->device->rewriter;
  const Region *body = loop_body(tiling->loop);
  Values *items = ARENA_ARRAY(tiles->arena, Values, tiling->staged.count);
  for (size_t i = 0; i < tiling->staged.count; i++) {
    items[i] = load_items(tiles, i, step);
  }
  bind_counter(tiles, emit_add(tiles->builder, first, emit_widened(tiles->builder, step)));
  Values next = NO_VALUES;
  for (size_t element = 0; element < element_count(tiles->geometry); element++) {
    rewrite_bind_all(rewriter, tiles->settled, tiles->elements[element]);
    rewrite_bind_all(rewriter, loop_carried(body),
                     values_slice(carried, next.count, body->yields.count));
    for (size_t i = 0; i < tiling->staged.count; i++) {
      Side side = tiling->staged.at[i].side;
      size_t item = side == SIDE_NEITHER ? 0 : item_of(tiles->geometry, side, element);
      rewrite_bind(rewriter, tiling->staged.at[i].value, items[i].at[item]);
    }
    lower_each(tiles->device, tiling->steps);
    values_append(tiles->arena, &next, lowered_all(tiles->device, body->yields));
  }
  return next;
}

static Values run_stage(const Tiles *tiles, Value *first, Value *left, Values carried) {
  Builder *builder = tiles->builder;
  Value *steps = emit_immediate(builder, OP_MIN, left, (int64_t)tiles->geometry.depth);
  steps = emit_cast(builder, steps, SCALAR_I32);
  Value *whole = emit_immediate(builder, OP_AND, steps, -UNROLLED_STEPS);
  Value *stride = literal_i32(builder, UNROLLED_STEPS);
  Range unrolled = range_begin(builder, literal_i32(builder, 0), whole, stride, carried);
  carried = unrolled.carried;
  for (int64_t i = 0; i < UNROLLED_STEPS; i++) {
    carried = run_step(tiles, first, emit_immediate(builder, OP_ADD, unrolled.counter, i), carried);
  }
  carried = range_end(builder, &unrolled, carried);
  Range rest = range_begin(builder, whole, steps, literal_i32(builder, 1), carried);
  return range_end(builder, &rest, run_step(tiles, first, rest.counter, rest.carried));
}

static Values run_stages(const Tiles *tiles, Values inits) {
  Builder *builder = tiles->builder;
  Value *count = lowered(tiles->device, tiles->tiling->count);
  Value *zero = literal_i64(builder, 0);
  Value *depth = literal_i64(builder, (int64_t)tiles->geometry.depth);
  Values carried = values_concat(tiles->arena, inits, fetch_stage(tiles, zero));
  Range stages = range_begin(builder, zero, count, depth, carried);
  Values fetched = values_drop(stages.carried, inits.count);
  store_stage(tiles, fetched);
  emit(builder, OP_BARRIER, NO_VALUES);
  Value *left = emit_sub(builder, count, stages.counter);
  Op *ahead = if_begin(builder, emit_binary(builder, OP_GT, left, depth));
  if_else(builder, ahead, fetch_stage(tiles, emit_add(builder, stages.counter, depth)));
  fetched = body_end(builder, fetched);
  carried = run_stage(tiles, stages.counter, left, values_slice(stages.carried, 0, inits.count));
  emit(builder, OP_BARRIER, NO_VALUES);
  carried = range_end(builder, &stages, values_concat(tiles->arena, carried, fetched));
  return values_slice(carried, 0, inits.count);
}

static void finish_element(const Tiles *tiles, size_t element, Values totals) {
  Builder *builder = tiles->builder;
  Lowering *device = tiles->device;
  const Op *segmap = tiles->kernel->op;
  Value *in_bounds = literal_bool(builder, true);
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    Value *position = position_in(tiles, side, own_place(tiles, side, element));
    in_bounds = emit_and(builder, in_bounds,
                         emit_binary(builder, OP_LT, position, tiles->edges[side].length));
  }
  Op *guard = if_begin(builder, in_bounds);
  // A thread that fails still has to reach the merging of histograms.
  bool may_fail = region_can_fail_or_exhaust(segmap->regions.at[0]);
  if (may_fail) {
    region_begin(builder, op_begin(builder, OP_ATTEMPT, NO_VALUES));
  }
  rewrite_bind_all(&device->rewriter, tiles->settled, tiles->elements[element]);
  rewrite_bind_all(&device->rewriter, tiles->tiling->loop->results, totals);
  for (Op *op = tiles->tiling->loop->next; op; op = op->next) {
    rewrite_op(&device->rewriter, op);
  }
  Values indices = lowered_all(device, tiles->tiling->indices);
  Values sizes = lowered_all(device, op_inputs(segmap));
  Value *position = indices.at[0];
  for (size_t axis = 1; axis < indices.count; axis++) {
    position = emit_add(builder, emit_mul(builder, position, sizes.at[axis]), indices.at[axis]);
  }
  for (size_t i = 0; i < segmap->results.count; i++) {
    store_result(tiles->kernel, segmap->results.at[i], position,
                 segmap->regions.at[0]->yields.at[i]);
  }
  if (may_fail) {
    body_end(builder, NO_VALUES);
  }
  if_end_void(builder, guard);
}

static void launch_tiles(Lowering *host, const Op *segmap, const Tiling *tiling,
                         Geometry geometry) {
  Values grid = grid_sizes(host, segmap, tiling, geometry);
  Kernel *kernel = kernel_begin(host, segmap, "tiled", (uint32_t)thread_count(geometry),
                                emit_product(host->builder, grid));
  privatise_histograms(kernel);
  Builder *builder = kernel->device->builder;
  Tiles tiles = {tiling, geometry, kernel, kernel->device, builder, .arena = host->arena};
  tiles.stores = values_repeat(host->arena, NULL, tiling->staged.count);
  for (size_t i = 0; i < tiling->staged.count; i++) {
    const Staged *staged = &tiling->staged.at[i];
    size_t bytes =
        geometry.depth * pitch(geometry, staged) * scalar_bytes(staged->value->type.scalar);
    tiles.stores.at[i] = emit_unary(builder, OP_SHARED, literal_i64(builder, (int64_t)bytes));
  }
  find_tile(&tiles, grid);
  Values totals = run_stages(&tiles, settle_elements(&tiles));
  size_t width = tiling->loop->results.count;
  for (size_t element = 0; element < element_count(geometry); element++) {
    finish_element(&tiles, element, values_slice(totals, element * width, width));
  }
  kernel_launch(kernel);
}

// Takes the first of the geometries that gives every multiprocessor a block or two, or the last.
static void launch_first_that_fills(Lowering *host, const Op *segmap, const Tiling *tiling,
                                    const Geometry *const *geometries) {
  Builder *builder = host->builder;
  if (!geometries[1]) {
    launch_tiles(host, segmap, tiling, *geometries[0]);
    return;
  }
  Geometry geometry = *geometries[0];
  Value *least = emit(builder, OP_MULTIPROCESSORS, NO_VALUES);
  least = emit_tuning(builder, "tile.blocks_from", least);
  least = emit_immediate(builder, OP_MUL, least, geometries[0] == &MEDIUM ? 1 : 2);
  Value *blocks = emit_product(builder, grid_sizes(host, segmap, tiling, geometry));
  Value *fills = emit_binary(builder, OP_GE, blocks, least);
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    Value *length = emit_product(builder, side_sizes(host, segmap, tiling, side));
    fills = emit_and(builder, fills,
                     emit_immediate(builder, OP_GE, length, (int64_t)extent(geometry, side)));
  }
  Op *choice = if_begin(builder, fills);
  launch_tiles(host, segmap, tiling, geometry);
  if_else(builder, choice, NO_VALUES);
  launch_first_that_fills(host, segmap, tiling, geometries + 1);
  body_end(builder, NO_VALUES);
}

bool lower_by_tiling(Lowering *host, const Op *segmap) {
  static const Geometry *const light[] = {&LARGE, &MEDIUM, &SMALL, NULL};
  static const Geometry *const heavy[] = {&HEAVY, NULL};
  static const Geometry *const lines[] = {&LONG_LINE, &LINE, NULL};
  const Tiling *tiling = find_tiling(host->arena, segmap);
  if (!tiling || needs_scratch((Op *)segmap)) {
    return false;
  }
  size_t step_weight = region_weight(loop_body(tiling->loop));
  size_t outside =
      region_op_count(segmap->regions.at[0]) - region_op_count(loop_body(tiling->loop));
  bool is_light = step_weight < HEAVY_WEIGHT && tiling->steps.count <= MAX_LIGHT_STEP &&
                  outside <= MAX_LIGHT_OUTSIDE;
  size_t bytes = tuple_bytes(tiling->loop->results);
  const Geometry *const *geometries = heavy;
  if (!tiling->sides[SIDE_ROWS]) {
    geometries = lines + (step_weight >= HEAVY_WEIGHT);
  } else if (is_light && bytes <= MAX_LIGHT_BYTES) {
    bool is_lean = bytes <= sizeof(float) && staged_bytes(tiling) <= MAX_BYTES_IN_LARGE_TILES;
    geometries = light + !is_lean;
  }
  launch_first_that_fills(host, segmap, tiling, geometries);
  return true;
}
