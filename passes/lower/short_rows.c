// Reduces or scans many short segments, the *rows*. A warp sweeps a multiple of 32 of them into
// shared memory, and each lane then goes through its own from end to end, so that there are no
// flags and no collectives.
#include "passes/lower/combine.h"

enum {
  THREADS = 128,
  // A block then needs at most 64 KiB, which every target has.
  MAX_ROW_BYTES = 512,
  // Lanes that are a multiple of this apart all use the same banks.
  BANK_BYTES = 128,
  // A lane takes several rows until it has this many elements, if the device stays full.
  WANTED_ELEMENTS = 64,
  MIN_BLOCKS = 256,
  SWEPT_VECTORS = 8,
  UNROLLED_ELEMENTS = 16,
  // What a loop leaves goes to one with this many times fewer elements.
  UNROLLING_RATIO = 4,
};

typedef struct {
  Kernel *kernel;
  Builder *builder;
  Combiner combiner;
  Sweep sweep;
  Columns columns; // The warp's part of shared memory.
  Span span;
  Value *first_row;
  Value *row_count; // This and the next are i32.
  Value *length;
  Values totals;
} Rows;

static Values stored_yields(const Op *op) {
  return op->code == OP_SEGSCAN ? op->regions.at[0]->yields : op_group(op, LABEL_INIT);
}

static Value *row_length(Lowering *host, const Op *op) {
  Values space = op_inputs(op);
  return lowered(host, space.at[space.count - 1]);
}

Value *rows_are_short(Lowering *host, const Op *op) {
  Builder *builder = host->builder;
  Values stored = stored_yields(op);
  Value *length = row_length(host, op);
  int64_t longest = (int64_t)(MAX_ROW_BYTES / tuple_bytes(stored));
  size_t colliding = BANK_BYTES / VECTOR_BYTES * vector_width(stored);
  Value *collides = emit_is_multiple(builder, length, colliding);
  Value *fits = emit_immediate(builder, OP_LE, length, longest);
  return emit_and(builder, fits, emit_unary(builder, OP_NOT, collides));
}

static Value *choose_rows_per_lane(Builder *host, const Op *op, Value *rows, Value *length) {
  Value *fitting = literal_i64(host, (int64_t)(MAX_ROW_BYTES / tuple_bytes(stored_yields(op))));
  length = emit_immediate(host, OP_MAX, length, 1);
  Value *count = emit_divide_up(host, literal_i64(host, WANTED_ELEMENTS), length);
  count = emit_binary(host, OP_MIN, count, emit_binary(host, OP_DIV, fitting, length));
  Value *filling = emit_immediate(host, OP_DIV, rows, (int64_t)THREADS * MIN_BLOCKS);
  return emit_immediate(host, OP_MAX, emit_binary(host, OP_MIN, count, filling), 1);
}

static void place_columns(Rows *rows, Value *warp, Value *host_elements) {
  Kernel *kernel = rows->kernel;
  Builder *host = kernel->host->builder;
  Builder *builder = rows->builder;
  Values stored = stored_yields(kernel->op);
  Value *elements = kernel_import_i32(kernel, host_elements);
  Value *warp_bytes = emit_immediate(builder, OP_MUL, elements, (int64_t)tuple_bytes(stored));
  Value *memory = emit(builder, OP_DYNAMIC_SHARED, NO_VALUES);
  Value *address = emit_offset(builder, memory, emit_mul(builder, warp, warp_bytes), SCALAR_U8);
  rows->columns =
      (Columns){ARENA_ARRAY(kernel->device->arena, Column, stored.count), stored.count, 0};
  for (size_t i = 0; i < stored.count; i++) {
    Scalar scalar = stored.at[i]->type.scalar;
    rows->columns.at[i] = (Column){address, scalar};
    address = emit_offset(builder, address, elements, scalar);
  }
  int64_t bytes = (int64_t)(THREADS / WARP_SIZE * tuple_bytes(stored));
  kernel->shared_bytes = emit_immediate(host, OP_MUL, host_elements, bytes);
}

static void sweep_rows(const Rows *rows, Sweep sweep) {
  sweep.items = SWEPT_VECTORS * sweep_width(rows->kernel->device->arena, &sweep);
  while (sweep.items > 1 && sweep.items * region_weight(sweep.body) > MAX_UNROLLED_WEIGHT / 2) {
    sweep.items /= 2;
  }
  sweep_span(rows->kernel, &sweep, rows->span, NO_VALUES);
}

// Begins the kernel, and fills shared memory.
static Rows rows_begin(Lowering *host, Op *op, const char *kind) {
  Values sizes = lowered_all(host, op_inputs(op));
  Value *length = row_length(host, op);
  Value *count = emit_product(host->builder, values_slice(sizes, 0, sizes.count - 1));
  Value *per_lane = choose_rows_per_lane(host->builder, op, count, length);
  Value *per_warp = emit_immediate(host->builder, OP_MUL, per_lane, WARP_SIZE);
  Value *per_block = emit_immediate(host->builder, OP_MUL, per_lane, THREADS);
  Kernel *kernel =
      kernel_begin(host, op, kind, THREADS, emit_divide_up(host->builder, count, per_block));
  Builder *builder = kernel->device->builder;
  Rows rows = {.kernel = kernel, .builder = builder, .combiner = combiner_new(kernel, false)};

  Value *warp = emit_immediate(builder, OP_SHR, kernel_thread(kernel), LOG_WARP_SIZE);
  place_columns(&rows, warp, emit_mul(host->builder, per_warp, length));
  privatise_histograms(kernel);
  Value *number = emit_immediate(builder, OP_SHR, kernel_global_thread(kernel), LOG_WARP_SIZE);
  rows.first_row = emit_mul(builder, number, kernel_import(kernel, per_warp));
  Value *remaining = emit_sub(builder, kernel_import(kernel, count), rows.first_row);
  remaining = emit_binary(builder, OP_MIN, remaining, kernel_import(kernel, per_warp));
  rows.row_count = emit_immediate(builder, OP_MAX, emit_cast(builder, remaining, SCALAR_I32), 0);
  rows.length = kernel_import_i32(kernel, length);
  rows.span = (Span){.lanes = literal_i32(builder, WARP_SIZE), .is_aligned = true};
  rows.span.start = emit_mul(builder, rows.first_row, kernel_import(kernel, length));
  rows.span.count = emit_mul(builder, rows.row_count, rows.length);
  rows.span.lane = emit_immediate(builder, OP_AND, kernel_thread(kernel), WARP_SIZE - 1);

  rows.sweep = (Sweep){.body = op->regions.at[0], .host_sizes = sizes, .outputs = rows.columns};
  rows.sweep.neutral = rows.combiner.neutral;
  if (op->code == OP_SEGREDUCE) {
    rows.sweep.results = values_drop(op->results, rows.combiner.neutral.count);
  }
  sweep_rows(&rows, rows.sweep);
  emit(builder, OP_WARP_BARRIER, NO_VALUES);
  return rows;
}

// Combines `width` neighbours into the total, and for a scan replaces each by the total so far.
static Values step_along(const Rows *rows, Columns operands, size_t width, size_t item,
                         Values total) {
  Value *slot = literal_i32(rows->builder, (int64_t)item);
  Values *tuples = load_tuples(rows->kernel, operands, slot, width);
  for (size_t k = 0; k < width; k++) {
    total = combiner_apply(rows->combiner, total, tuples[k]);
    tuples[k] = total;
  }
  if (rows->kernel->op->code == OP_SEGSCAN) {
    store_tuples(rows->kernel, operands, slot, tuples, width);
  }
  return total;
}

// Goes from *slot towards `end` in steps of `count` elements, and leaves *slot where it stops.
static Values go_along(const Rows *rows, Value **slot, Value *end, size_t width, size_t count,
                       Values total) {
  Builder *builder = rows->builder;
  Value *limit = emit_immediate(builder, OP_SUB, end, (int64_t)(count - width));
  Range range = range_begin(builder, *slot, limit, literal_i32(builder, (int64_t)count), total);
  // Any columns after these only pass through to a scan's last region.
  Columns operands = {ARENA_ARRAY(rows->kernel->device->arena, Column, total.count), total.count,
                      0};
  for (size_t i = 0; i < total.count; i++) {
    Column column = rows->columns.at[i];
    column.address = emit_offset(builder, column.address, range.counter, column.scalar);
    operands.at[i] = column;
  }
  total = range.carried;
  for (size_t item = 0; item < count; item += width) {
    total = step_along(rows, operands, width, item, total);
  }
  total = range_end(builder, &range, total);
  *slot = range.counter;
  return total;
}

// For rows whose length is a multiple of `width`.
static void take_rows(const Rows *rows, size_t width, size_t unrolled) {
  Builder *builder = rows->builder;
  Range range = range_begin(builder, rows->span.lane, rows->row_count, rows->span.lanes, NO_VALUES);
  Value *slot = emit_mul(builder, range.counter, rows->length);
  Value *end = emit_add(builder, slot, rows->length);
  Values total = rows->combiner.neutral;
  for (; unrolled > width; unrolled /= UNROLLING_RATIO) {
    total = go_along(rows, &slot, end, width, unrolled, total);
  }
  total = go_along(rows, &slot, end, width, width, total);
  Value *row = emit_add(builder, rows->first_row, emit_widened(builder, range.counter));
  partials_store(rows->kernel, rows->totals, row, total);
  range_end(builder, &range, NO_VALUES);
}

// Takes the widest accesses that the length allows.
static void take_rows_by_length(const Rows *rows, size_t width) {
  Builder *builder = rows->builder;
  size_t weight = region_weight(rows->combiner.region);
  bool is_light = weight * UNROLLED_ELEMENTS <= MAX_UNROLLED_WEIGHT / 8;
  if (width == 1 || !is_light) {
    take_rows(rows, 1, is_light ? UNROLLED_ELEMENTS : 1);
    return;
  }
  Op *choice = if_begin(builder, emit_is_multiple(builder, rows->length, width));
  take_rows(rows, width, width > 2 ? UNROLLED_ELEMENTS : width);
  if_else(builder, choice, NO_VALUES);
  take_rows_by_length(rows, width > 4 ? 4 : width / 2);
  body_end(builder, NO_VALUES);
}

void reduce_short_rows(Lowering *host, Op *segreduce, Values totals) {
  Rows rows = rows_begin(host, segreduce, "reduce_by_thread");
  rows.totals = totals;
  take_rows_by_length(&rows, vector_width(rows.combiner.neutral));
  kernel_launch(rows.kernel);
}

void scan_short_rows(Lowering *host, Op *segscan) {
  Rows rows = rows_begin(host, segscan, "scan_by_thread");
  take_rows_by_length(&rows, vector_width(rows.combiner.neutral));
  emit(rows.builder, OP_WARP_BARRIER, NO_VALUES);
  sweep_rows(&rows, (Sweep){.body = scan_last_region(segscan),
                            .host_sizes = rows.sweep.host_sizes,
                            .inputs = rows.columns,
                            .results = segscan->results});
  kernel_launch(rows.kernel);
}
