// Reduces along an axis that is not contiguous, without a transpose. Neighbouring threads take
// neighbouring segments (the *columns*), a vector's worth each if memory allows, and a block has as
// many *bands* of such threads as fit. Bands and then blocks share the rows, and the last block of
// some columns to finish combines the blocks' parts.
#include "passes/lower/reduce.h"

enum {
  ROWS_PER_STEP = 8,
  // Fewer rows for each thread would not repay combining the parts.
  MIN_ROWS = 32,
  // With this many threads across or more, a block takes just a warp's worth, and has most bands.
  MANY_ACROSS = 4 * WARP_SIZE,
  BANDS_PER_ROUND = 8,
  MAX_HELD_BYTES = 64,
};

// Host values.
typedef struct {
  Value *across; // Threads in a band.
  Value *bands;
  Value *strips; // Of as many columns as a block takes.
  Value *sharers;
  Value *rows; // For each block.
} Grid;

// A thread's place, in i64 values. Its tuples hold those of its `width` columns, one after another.
typedef struct {
  const Reduction *reduction;
  Kernel *kernel;
  Builder *builder;
  Combiner combiner; // For one column.
  Values neutral;
  size_t width;
  Streams streams; // Those that are read as vectors.
  Grid grid;
  Columns exchange;
  Values parts; // Host addresses: for each sharer, a tuple for every column.
  Value *band;
  Value *column; // The first.
  Values column_indices;
  Value *has_work;
} Place;

typedef Values (*RowReader)(const Place *place, Value *row);

static Grid choose_grid(const Reduction *reduction, uint32_t threads, size_t width) {
  Lowering *host = reduction->host;
  Builder *builder = host->builder;
  Value *needed = emit_immediate(builder, OP_DIV, reduction->segments, (int64_t)width);
  needed = emit_immediate(builder, OP_MAX, needed, 1);
  Value *are_many = emit_immediate(builder, OP_GE, needed, MANY_ACROSS);
  Value *all = emit_immediate(builder, OP_MIN, needed, threads);
  Grid grid = {.across = emit_select(builder, are_many, literal_i64(builder, WARP_SIZE), all)};
  grid.bands = emit_binary(builder, OP_DIV, literal_i64(builder, threads), grid.across);
  grid.strips = emit_divide_up(builder, needed, grid.across);
  Value *length = emit_immediate(builder, OP_MAX, reduction->length, 1);
  Value *wanted =
      emit_divide_up(builder, resident_blocks(host, threads, "reduce.blocks"), grid.strips);
  Value *least = emit_immediate(builder, OP_MUL, grid.bands, MIN_ROWS);
  grid.rows = emit_binary(builder, OP_MAX, emit_divide_up(builder, length, wanted), least);
  grid.sharers = emit_divide_up(builder, length, grid.rows);
  return grid;
}

static Values column_of(const Place *place, Values tuple, size_t column) {
  size_t count = place->combiner.neutral.count;
  return values_slice(tuple, column * count, count);
}

static Values combine_columns(const Place *place, Values left, Values right) {
  Values total = NO_VALUES;
  for (size_t k = 0; k < place->width; k++) {
    values_append(
        place->kernel->device->arena, &total,
        combiner_apply(place->combiner, column_of(place, left, k), column_of(place, right, k)));
  }
  return total;
}

static Values read_element(const Place *place, Values indices, Value *column) {
  Kernel *kernel = place->kernel;
  Sweep sweep = place->reduction->sweep;
  sweep.neutral = place->combiner.neutral;
  rewrite_bind_all(&kernel->device->rewriter, sweep.body->parameters, indices);
  Value *first = emit_mul(place->builder, column, kernel_import(kernel, place->reduction->length));
  Value *position = emit_add(place->builder, first, indices.at[indices.count - 1]);
  Values element = sweep_element(kernel, &sweep, place->streams, position);
  for (size_t i = sweep.neutral.count; i < element.count; i++) {
    if (element.at[i]) {
      store_result(kernel, sweep.results.at[i - sweep.neutral.count], position, element.at[i]);
    }
  }
  return values_slice(element, 0, sweep.neutral.count);
}

static Values read_elements(const Place *place, Value *row) {
  Lowering *device = place->kernel->device;
  Values indices = values_concat(device->arena, place->column_indices, VALUES(row));
  Values *reads = ARENA_ARRAY(device->arena, Values, place->streams.count);
  for (size_t i = 0; i < place->streams.count; i++) {
    reads[i] = load_stream(device, place->streams.at[i], indices, place->width);
  }
  Value **index = &indices.at[indices.count - 2];
  Value *first = *index;
  Values elements = NO_VALUES;
  for (size_t k = 0; k < place->width; k++) {
    for (size_t i = 0; i < place->streams.count; i++) {
      rewrite_bind(&device->rewriter, place->streams.at[i].op->results.at[0], reads[i].at[k]);
    }
    *index = emit_immediate(place->builder, OP_ADD, first, (int64_t)k);
    Value *column = emit_immediate(place->builder, OP_ADD, place->column, (int64_t)k);
    values_append(device->arena, &elements, read_element(place, indices, column));
  }
  return elements;
}

static Value *part_position(const Place *place, Value *sharer) {
  Value *columns = kernel_import(place->kernel, place->reduction->segments);
  return emit_add(place->builder, emit_mul(place->builder, sharer, columns), place->column);
}

// Each array of `addresses` has one scalar of the tuple for every column.
static Value *part_address(const Place *place, Values addresses, size_t which, Value *position) {
  return emit_offset(place->builder, kernel_import(place->kernel, addresses.at[which]), position,
                     place->neutral.at[which]->type.scalar);
}

static Values read_parts(const Place *place, Value *sharer) {
  Values tuple = values_copy(place->kernel->device->arena, place->neutral);
  size_t count = place->parts.count;
  Value *position = part_position(place, sharer);
  for (size_t i = 0; i < count; i++) {
    Value *address = part_address(place, place->parts, i, position);
    Values run = emit_loads(place->builder, address, tuple.at[i]->type.scalar, place->width, false);
    for (size_t k = 0; k < place->width; k++) {
      tuple.at[k * count + i] = run.at[k];
    }
  }
  return tuple;
}

static void write_parts(const Place *place, Values addresses, Value *position, Values tuple) {
  for (size_t i = 0; i < addresses.count; i++) {
    Values run = NO_VALUES;
    for (size_t k = 0; k < place->width; k++) {
      VECTOR_PUSH(place->kernel->device->arena, &run, column_of(place, tuple, k).at[i]);
    }
    emit_store(place->builder, part_address(place, addresses, i, position), run);
  }
}

// Combines rows from *row towards `end`, `unrolled` at a time, and leaves *row where it stops.
static Values fold_rows(const Place *place, RowReader read, Value **row, Value *end, Value *stride,
                        size_t unrolled, Values total) {
  Builder *builder = place->builder;
  Value *reach = emit_immediate(builder, OP_MUL, stride, (int64_t)unrolled - 1);
  Value *step = emit_add(builder, reach, stride);
  Range range = range_begin(builder, *row, emit_sub(builder, end, reach), step, total);
  total = range.carried;
  Value *current = range.counter;
  for (size_t i = 0; i < unrolled; i++) {
    total = combine_columns(place, total, read(place, current));
    current = emit_add(builder, current, stride);
  }
  total = range_end(builder, &range, total);
  *row = range.counter;
  return total;
}

// The thread's share of the rows from `first` to `end`, which are at most `most`. Bands take turns
// if the operator commutes, so that a warp reads one run of memory, and otherwise each takes a run.
static Values fold_band(const Place *place, RowReader read, Value *first, Value *end,
                        Value *host_most, size_t unrolled) {
  Builder *builder = place->builder;
  Kernel *kernel = place->kernel;
  Value *stride = literal_i64(builder, 1);
  if (op_has_flag(place->reduction->op, FLAG_COMMUTATIVE)) {
    stride = kernel_import(kernel, place->grid.bands);
    first = emit_add(builder, first, place->band);
  } else {
    Value *run =
        kernel_import(kernel, emit_divide_up(kernel->host->builder, host_most, place->grid.bands));
    first = emit_add(builder, first, emit_mul(builder, place->band, run));
    end = emit_binary(builder, OP_MIN, end, emit_add(builder, first, run));
  }
  end = emit_select(builder, place->has_work, end, first);
  Values total = place->neutral;
  if (unrolled > 1) {
    total = fold_rows(place, read, &first, end, stride, unrolled, total);
  }
  return fold_rows(place, read, &first, end, stride, 1, total);
}

// The first bands each combine a few of the `count` that have posted their tuples.
static Values combine_round(const Place *place, Values own, Value *count) {
  Builder *builder = place->builder;
  Value *thread = kernel_thread(place->kernel);
  store_tuple(place->kernel, place->exchange, thread, own);
  emit(builder, OP_BARRIER, NO_VALUES);
  Value *across = kernel_import_i32(place->kernel, place->grid.across);
  Value *band_start = emit_mul(builder, emit_cast(builder, place->band, SCALAR_I32), across);
  Value *first = emit_immediate(builder, OP_MUL, band_start, BANDS_PER_ROUND - 1);
  first = emit_add(builder, first, thread);
  Value *end = emit_add(builder, first, emit_immediate(builder, OP_MUL, across, BANDS_PER_ROUND));
  end = emit_binary(builder, OP_MIN, end, emit_mul(builder, count, across));
  Range range = range_begin(builder, first, end, across, place->neutral);
  Values band = load_tuple(place->kernel, place->exchange, range.counter);
  own = range_end(builder, &range, combine_columns(place, range.carried, band));
  emit(builder, OP_BARRIER, NO_VALUES);
  return own;
}

// Combines the bands' totals through shared memory, and stores them from the first band.
static void store_columns(const Place *place, Values own, Values addresses, Value *position) {
  Builder *builder = place->builder;
  Arena *arena = place->kernel->device->arena;
  Value *bands = kernel_import_i32(place->kernel, place->grid.bands);
  Op *loop = op_begin(builder, OP_WHILE, values_concat(arena, VALUES(bands), own));
  Value *count = region_begin(builder, loop).at[0];
  region_end(builder, VALUES(emit_immediate(builder, OP_GT, count, 1)));
  Values carried = region_begin(builder, loop);
  own = combine_round(place, values_drop(carried, 1), carried.at[0]);
  count = emit_divide_up(builder, carried.at[0], literal_i32(builder, BANDS_PER_ROUND));
  own = values_drop(body_end(builder, values_concat(arena, VALUES(count), own)), 1);

  Value *is_first = emit_immediate(builder, OP_EQ, place->band, 0);
  Op *leader = if_begin(builder, emit_and(builder, place->has_work, is_first));
  write_parts(place, addresses, position, own);
  if_end_void(builder, leader);
}

static void find_place(Place *place, Value *strip) {
  Kernel *kernel = place->kernel;
  Builder *builder = place->builder;
  Space block = space_new(kernel, VALUES(place->grid.bands, place->grid.across));
  block.is_narrow = true;
  Values within = space_indices(builder, block, kernel_thread(kernel));
  place->band = within.at[0];
  Value *first = emit_mul(builder, strip, kernel_import(kernel, place->grid.across));
  place->column = emit_immediate(builder, OP_MUL, emit_add(builder, first, within.at[1]),
                                 (int64_t)place->width);
  Values sizes = place->reduction->sweep.host_sizes;
  Space columns = space_new(kernel, values_slice(sizes, 0, sizes.count - 1));
  place->column_indices = space_indices(builder, columns, place->column);
  Value *segments = kernel_import(kernel, place->reduction->segments);
  Value *in_bounds = emit_binary(builder, OP_LT, place->column, segments);
  Value *bands = kernel_import(kernel, place->grid.bands);
  place->has_work = emit_and(builder, in_bounds, emit_binary(builder, OP_LT, place->band, bands));
}

static void join_sharers(Place *place, Value *strip, Value *sharer, Values own) {
  Kernel *kernel = place->kernel;
  Builder *host = kernel->host->builder;
  Builder *builder = place->builder;
  const Reduction *reduction = place->reduction;
  Grid grid = place->grid;
  Value *is_shared = emit_cast(host, emit_immediate(host, OP_GT, grid.sharers, 1), SCALAR_I64);
  Value *part_count = emit_product(host, VALUES(is_shared, grid.sharers, reduction->segments));
  place->parts =
      partials_allocate(kernel->host, reduction->neutral, part_count, &kernel->temporaries);
  Value *counters = kernel_counters(kernel, emit_mul(host, is_shared, grid.strips));
  Value *sharers = kernel_import(kernel, grid.sharers);

  Op *alone = if_begin(builder, emit_immediate(builder, OP_EQ, sharers, 1));
  store_columns(place, own, reduction->totals, place->column);
  if_else(builder, alone, NO_VALUES);
  store_columns(place, own, place->parts, part_position(place, sharer));
  Value *counter = emit_offset(builder, counters, strip, SCALAR_U32);
  Op *last = if_begin(
      builder, emit_binary(builder, OP_ARRIVE, counter, emit_cast(builder, sharers, SCALAR_I32)));
  own = fold_band(place, read_parts, literal_i64(builder, 0), sharers, grid.sharers, 1);
  store_columns(place, own, reduction->totals, place->column);
  if_end_void(builder, last);
  body_end(builder, NO_VALUES);
}

static void launch_columns(const Reduction *reduction, Streams streams, size_t width) {
  Lowering *host = reduction->host;
  uint32_t threads = reduction->blocking.threads;
  Place place = {.reduction = reduction, .width = width, .streams = streams};
  Grid grid = place.grid = choose_grid(reduction, threads, width);
  // With no segments the operator must not run at all, since it may assert.
  Value *strips = emit_binary(host->builder, OP_MIN, grid.strips, reduction->segments);
  Value *blocks = emit_mul(host->builder, grid.sharers, strips);
  Kernel *kernel = place.kernel =
      kernel_begin(host, reduction->op, "reduce_columns", threads, blocks);
  privatise_histograms(kernel);
  Builder *builder = place.builder = kernel->device->builder;
  place.combiner = combiner_new(kernel, false);
  for (size_t k = 0; k < width; k++) {
    values_append(host->arena, &place.neutral, place.combiner.neutral);
  }
  place.exchange = shared_columns(kernel, place.neutral, 1);
  Space blocks_space = space_new(kernel, VALUES(grid.sharers, grid.strips));
  blocks_space.is_narrow = true;
  Values corner = space_indices(builder, blocks_space, kernel_block(kernel));
  find_place(&place, corner.at[1]);

  Value *rows = kernel_import(kernel, grid.rows);
  Value *first = emit_mul(builder, corner.at[0], rows);
  Value *end = emit_binary(builder, OP_MIN, emit_add(builder, first, rows),
                           kernel_import(kernel, reduction->length));
  bool is_light = element_weight(reduction->op) * width * ROWS_PER_STEP <= MAX_UNROLLED_WEIGHT / 4;
  Values own =
      fold_band(&place, read_elements, first, end, grid.rows, is_light ? ROWS_PER_STEP : 1);
  join_sharers(&place, corner.at[1], corner.at[0], own);
  kernel_launch(kernel);
}

static size_t choose_width(const Reduction *reduction, Streams streams) {
  size_t width = vector_width(reduction->neutral);
  for (size_t i = 0; i < streams.count; i++) {
    size_t fitting = vector_width(streams.at[i].op->results);
    width = fitting < width ? fitting : width;
  }
  while (width > 1 && (width * tuple_bytes(reduction->neutral) > MAX_HELD_BYTES ||
                       width * element_weight(reduction->op) > MAX_UNROLLED_WEIGHT / 8)) {
    width /= 2;
  }
  return width;
}

void reduce_columns(const Reduction *reduction, Streams streams) {
  Builder *builder = reduction->host->builder;
  Values sizes = reduction->sweep.host_sizes;
  size_t width = choose_width(reduction, streams);
  if (width == 1) {
    launch_columns(reduction, (Streams){0}, 1);
    return;
  }
  Value *suits = emit_is_multiple(builder, sizes.at[sizes.count - 2], width);
  for (size_t i = 0; i < streams.count; i++) {
    Value *allows = stream_is_vectorisable(reduction->host, streams.at[i], sizes, false, width);
    suits = emit_and(builder, suits, allows);
  }
  Op *choice = if_begin(builder, suits);
  launch_columns(reduction, streams, width);
  if_else(builder, choice, NO_VALUES);
  launch_columns(reduction, (Streams){0}, 1);
  body_end(builder, NO_VALUES);
}
