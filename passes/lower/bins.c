#include "passes/lower/bins.h"

#include "ir/walk.h"
#include "passes/lower/combine.h"
#include "passes/lower/space.h"

enum {
  // A block makes at least this many contributions for each bin of each of its copies.
  CONTRIBUTIONS_PER_BIN = 4,
  // Beside another algorithm's shared memory, more would leave too few blocks resident.
  MAX_BYTES_BESIDE = 16 * 1024,
  MAX_STATIC_BYTES = 48 * 1024,
  LOCK_COUNT = 1024,
  LOCK_BYTES = LOCK_COUNT * sizeof(uint32_t),
};

Values find_histograms(Lowering *host, const Op *op) {
  Values used = op_free_values(host->arena, op);
  Values handles = NO_VALUES;
  for (size_t i = 0; i < used.count; i++) {
    const Op *open = value_defined_by(used.at[i], OP_OPEN);
    Values neutral = open ? op_group(open, LABEL_INIT) : NO_VALUES;
    bool is_scalar = neutral.count > 0;
    for (size_t k = 0; k < neutral.count; k++) {
      is_scalar &= !value_is_array(neutral.at[k]);
    }
    if (is_scalar) {
      VECTOR_PUSH(host->arena, &handles, used.at[i]);
    }
  }
  return handles;
}

// One histogram, in a kernel.
struct Histogram {
  Kernel *kernel;
  Values segment;    // The leading indices, which all of the block's bins have.
  Values host_sizes; // Of the other axes.
  Accumulator *real;
  Values neutral;
  Columns columns; // Bin after bin, each with all its copies.
  Value *bins;     // An i32, as is the next. Both are 0 if contributions go to the real bins.
  Value *copies;
};

static Values host_sizes(Lowering *host, const Value *handle, size_t segment_axes) {
  const Accumulator *accumulator = map_get(&host->accumulators, handle);
  return values_drop(accumulator->destinations[0].sizes, segment_axes);
}

// Opens a loop in which the block's threads share the numbers below `count`.
static Range share_begin(Kernel *kernel, Value *count) {
  Builder *builder = kernel->device->builder;
  Value *threads = literal_i32(builder, kernel->function->threads);
  return range_begin(builder, kernel_thread(kernel), count, threads, NO_VALUES);
}

// A column is a whole number of vectors. Narrow bins need that: each is swapped along with the rest
// of its word.
static void fill_column(Kernel *kernel, Column column, Value *count, Value *value) {
  Builder *builder = kernel->device->builder;
  size_t width = VECTOR_BYTES / scalar_bytes(column.scalar);
  Range range =
      share_begin(kernel, emit_divide_up(builder, count, literal_i32(builder, (int64_t)width)));
  Value *slot = emit_immediate(builder, OP_MUL, range.counter, (int64_t)width);
  emit_store(builder, emit_offset(builder, column.address, slot, column.scalar),
             values_repeat(kernel->device->arena, value, width));
  range_end(builder, &range, NO_VALUES);
}

// Takes the next bytes of the kernel's dynamic shared memory.
static Value *take_shared(Kernel *kernel, Value *host_bytes) {
  Builder *builder = kernel->device->builder;
  Value *start = kernel_import(kernel, kernel->shared_bytes);
  kernel->shared_bytes = emit_add(kernel->host->builder, kernel->shared_bytes, host_bytes);
  return emit_offset(builder, emit(builder, OP_DYNAMIC_SHARED, NO_VALUES), start, SCALAR_U8);
}

static Accumulator *own_copy(const Histogram *histogram) {
  Kernel *kernel = histogram->kernel;
  Lowering *device = kernel->device;
  Builder *builder = device->builder;
  Accumulator *private = ARENA_NEW(device->arena, Accumulator);
  *private = *histogram->real;
  private->is_in_block = true;
  private->destinations = ARENA_ARRAY(device->arena, Array, histogram->columns.count);
  Value *mask = emit_immediate(builder, OP_SUB, histogram->copies, 1);
  Value *copy = emit_and(builder, kernel_thread(kernel), mask);
  Value *step = emit_widened(builder, histogram->copies);
  for (size_t i = 0; i < histogram->columns.count; i++) {
    Column column = histogram->columns.at[i];
    Value *first = emit_offset(builder, column.address, copy, column.scalar);
    Values sizes = histogram->real->destinations[i].sizes;
    size_t axes = histogram->segment.count;
    Array bins = array_packed(builder, column.scalar, first, values_drop(sizes, axes), step);
    Values no_strides = values_repeat(device->arena, literal_i64(builder, 0), axes);
    bins.sizes = sizes;
    bins.strides = values_concat(device->arena, no_strides, bins.strides);
    bins.is_packed = axes == 0;
    private->destinations[i] = bins;
  }
  return private;
}

Accumulator *begin_private_bins(Kernel *kernel, Value *handle, Value *copies, Values segment) {
  Lowering *host = kernel->host;
  Histogram *histogram = ARENA_NEW(host->arena, Histogram);
  *histogram = (Histogram){.kernel = kernel,
                           .segment = segment,
                           .host_sizes = host_sizes(host, handle, segment.count),
                           .real = map_get(&kernel->device->accumulators, handle)};
  histogram->neutral =
      kernel_import_all(kernel, lowered_all(host, op_group(handle->op, LABEL_INIT)));
  Value *bins = emit_product(host->builder, histogram->host_sizes);
  Value *slots = emit_mul(host->builder, bins, copies);
  histogram->bins = kernel_import_i32(kernel, emit_binary(host->builder, OP_MIN, bins, slots));
  histogram->copies = kernel_import_i32(kernel, copies);
  for (size_t i = 0; i < histogram->neutral.count; i++) {
    Scalar scalar = histogram->neutral.at[i]->type.scalar;
    Column column = {take_shared(kernel, emit_vector_bytes(host->builder, slots, scalar)), scalar};
    VECTOR_PUSH(host->arena, &histogram->columns, column);
    fill_column(kernel, column, kernel_import_i32(kernel, slots), histogram->neutral.at[i]);
  }
  Accumulator *private = own_copy(histogram);
  if (accumulator_needs_locks(handle->op)) {
    Value *sets = emit_immediate(host->builder, OP_MIN, copies, 1);
    Value *locks = take_shared(kernel, emit_immediate(host->builder, OP_MUL, sets, LOCK_BYTES));
    Value *count = emit_immediate(host->builder, OP_MUL, sets, LOCK_COUNT);
    fill_column(kernel, (Column){locks, SCALAR_U32}, kernel_import_i32(kernel, count),
                literal_integer(host->builder, SCALAR_U32, 0));
    private->locks = locks;
    private->lock_count = LOCK_COUNT;
  }
  VECTOR_PUSH(host->arena, &kernel->histograms, histogram);
  return private;
}

static Value *differs_in_bits(Builder *builder, Values first, Values second) {
  Value *differs = literal_bool(builder, false);
  for (size_t i = 0; i < first.count; i++) {
    Scalar scalar = first.at[i]->type.scalar;
    Scalar bits = scalar_is(scalar, CLASS_FLOAT) ? scalar_unsigned(scalar_bytes(scalar)) : scalar;
    Value *left = emit_bitcast(builder, first.at[i], bits);
    Value *right = emit_bitcast(builder, second.at[i], bits);
    differs = emit_or(builder, differs, emit_binary(builder, OP_NE, left, right));
  }
  return differs;
}

// Each thread starts at another copy of its bin, so that they read different banks.
static void merge_histogram(const Histogram *histogram) {
  Kernel *kernel = histogram->kernel;
  Lowering *device = kernel->device;
  Builder *builder = device->builder;
  Range range = share_begin(kernel, histogram->bins);
  Value *bin = range.counter;
  Value *wide_bin = emit_cast(builder, bin, SCALAR_I64);
  Values indices = space_indices(builder, space_new(kernel, histogram->host_sizes), wide_bin);
  indices = values_concat(device->arena, histogram->segment, indices);
  Value *turn = emit_and(builder, bin, emit_immediate(builder, OP_SUB, histogram->copies, 1));
  Value *first = emit_add(builder, emit_mul(builder, bin, histogram->copies), turn);

  for_begin(builder, histogram->copies, histogram->neutral);
  const Region *loop = builder->region;
  Value *slot = emit_binary(builder, OP_XOR, first, loop->parameters.at[0]);
  Values copy = load_tuple(kernel, histogram->columns, slot);
  Values total = body_end(builder, apply_operator(device, op_operator(histogram->real->open),
                                                  indices, loop_carried(loop), copy));
  Op *used = if_begin(builder, differs_in_bits(builder, total, histogram->neutral));
  contribute_at(device, histogram->real, indices, total);
  if_end_void(builder, used);
  range_end(builder, &range, NO_VALUES);
}

void merge_histograms(Kernel *kernel) {
  if (kernel->histograms.count == 0) {
    return;
  }
  Builder *builder = kernel->device->builder;
  emit(builder, OP_BARRIER, NO_VALUES);
  for (size_t i = 0; i < kernel->histograms.count; i++) {
    merge_histogram(kernel->histograms.at[i]);
  }
}

Footprint measure_histograms(Lowering *host, Values handles, size_t segment_axes) {
  Builder *builder = host->builder;
  Footprint footprint = {literal_i64(builder, 0), literal_i64(builder, 0), 0};
  for (size_t i = 0; i < handles.count; i++) {
    Value *bins = emit_product(builder, host_sizes(host, handles.at[i], segment_axes));
    Values neutral = op_group(handles.at[i]->op, LABEL_INIT);
    footprint.bins = emit_add(builder, footprint.bins, bins);
    footprint.lock_bytes += accumulator_needs_locks(handles.at[i]->op) ? LOCK_BYTES : 0;
    for (size_t k = 0; k < neutral.count; k++) {
      Value *bytes = emit_vector_bytes(builder, bins, neutral.at[k]->type.scalar);
      footprint.bytes = emit_add(builder, footprint.bytes, bytes);
    }
  }
  footprint.bytes = emit_immediate(builder, OP_MAX, footprint.bytes, 1);
  return footprint;
}

Value *affordable_copies(Lowering *host, const Op *op, Footprint footprint) {
  Builder *builder = host->builder;
  Value *cost = emit_immediate(builder, OP_MUL, footprint.bins, CONTRIBUTIONS_PER_BIN);
  cost = emit_immediate(builder, OP_MAX, cost, 1);
  return emit_binary(builder, OP_DIV, emit_product(builder, lowered_all(host, op_inputs(op))),
                     cost);
}

Value *room_for_bins(Builder *builder, Footprint footprint) {
  return emit_immediate(builder, OP_SUB, emit(builder, OP_SHARED_LIMIT, NO_VALUES),
                        footprint.lock_bytes);
}

Value *round_copies(Builder *builder, Value *most) {
  return power_of_two(builder, lanes_log2_within(builder, most));
}

void privatise_histograms(Kernel *kernel) {
  Lowering *host = kernel->host;
  Builder *builder = host->builder;
  Values handles = find_histograms(host, kernel->op);
  if (handles.count == 0) {
    return;
  }
  kernel->shared_bytes = kernel->shared_bytes ? kernel->shared_bytes : literal_i64(builder, 0);
  Footprint footprint = measure_histograms(host, handles, 0);
  Value *taken = emit_immediate(builder, OP_ADD, kernel->shared_bytes, MAX_STATIC_BYTES);
  Value *room = emit_sub(builder, room_for_bins(builder, footprint), taken);
  room = emit_immediate(builder, OP_MIN, room, MAX_BYTES_BESIDE);
  Value *fitting = emit_binary(builder, OP_DIV, room, footprint.bytes);
  Value *affordable = affordable_copies(host, kernel->op, footprint);
  Value *blocks = emit_immediate(builder, OP_MAX, kernel->blocks, 1);
  Value *most =
      emit_binary(builder, OP_MIN, fitting, emit_binary(builder, OP_DIV, affordable, blocks));
  Value *pays = emit_immediate(builder, OP_GT, most, 0);
  Value *copies = emit_select(builder, pays, round_copies(builder, most), literal_i64(builder, 0));
  for (size_t i = 0; i < handles.count; i++) {
    Accumulator *real = map_get(&kernel->device->accumulators, handles.at[i]);
    real->private = begin_private_bins(kernel, handles.at[i], copies, NO_VALUES);
    // Any thread may run the operator when the copies are merged.
    if (region_needs_scratch(op_operator(handles.at[i]->op))) {
      kernel->workers = emit_immediate(builder, OP_MUL, kernel->blocks, kernel->function->threads);
    }
    real->prefers_private = kernel_import(kernel, pays);
  }
  emit(kernel->device->builder, OP_BARRIER, NO_VALUES);
}
