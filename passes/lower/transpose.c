// Lowers a segmap that reads arrays across the grain. A block reads a two-dimensional tile of them
// into shared memory along their own last axis, and then runs the body along the space's.
#include "passes/lower/map.h"

enum {
  TRANSPOSE_TILE_LOG2 = 10,
  TRANSPOSE_TILE = 1 << TRANSPOSE_TILE_LOG2,
  SQUARE_SIDE_LOG2 = TRANSPOSE_TILE_LOG2 / 2,
  // One element of padding after each 32 keeps both directions free of bank conflicts.
  PADDED_TILE = TRANSPOSE_TILE + TRANSPOSE_TILE / WARP_SIZE,
  MAX_TRANSPOSED_STREAMS = MAX_TILE_BYTES / (PADDED_TILE * sizeof(int64_t)),
};

// A tile spans `rows` indices of the axis that is contiguous in what is read, and `columns` of the
// last axis. It is square unless one of the axes is short.
typedef struct {
  Kernel *kernel;
  const Sweep *sweep;
  Streams streams;
  Columns columns;
  size_t axis;
  Value *columns_log2;
  Value *rows_log2;
  Values corner; // The indices of the tile's first element.
} Transposition;

// The smallest k, up to the side of a square tile, for which size <= 2^k.
static Value *side_log2(Builder *builder, Value *size) {
  return emit_immediate(builder, OP_MIN, log2_up(builder, size), SQUARE_SIDE_LOG2);
}

static Value *low_bits(Builder *builder, Value *number, Value *count) {
  return emit_and(builder, number, low_mask(builder, count));
}

// Opens a branch that is taken if this place in the tile is in the space, and returns its indices.
static Values begin_element(const Transposition *tile, Value *row, Value *column) {
  Lowering *device = tile->kernel->device;
  Builder *builder = device->builder;
  Values indices = values_copy(device->arena, tile->corner);
  const size_t axes[] = {tile->axis, indices.count - 1};
  Value *offsets[] = {row, column};
  Value *is_inside = literal_bool(builder, true);
  for (size_t i = 0; i < COUNT_OF(axes); i++) {
    Value **index = &indices.at[axes[i]];
    *index = emit_add(builder, *index, emit_cast(builder, offsets[i], SCALAR_I64));
    Value *size = kernel_import(tile->kernel, tile->sweep->host_sizes.at[axes[i]]);
    is_inside = emit_and(builder, is_inside, emit_binary(builder, OP_LT, *index, size));
  }
  if_begin(builder, is_inside);
  return indices;
}

static Value *tile_slot(const Transposition *tile, size_t stream, Value *row, Value *column) {
  Builder *builder = tile->kernel->device->builder;
  Value *slot = emit_add(builder, emit_binary(builder, OP_SHL, row, tile->columns_log2), column);
  slot = emit_add(builder, slot, emit_immediate(builder, OP_SHR, slot, SQUARE_SIDE_LOG2));
  Column memory = tile->columns.at[stream];
  return emit_offset(builder, memory.address, slot, memory.scalar);
}

// The body's own check, which comes later, reports a read that is out of bounds.
static void stage_element(const Transposition *tile, Value *number) {
  Lowering *device = tile->kernel->device;
  Builder *builder = device->builder;
  Value *row = low_bits(builder, number, tile->rows_log2);
  Value *column = emit_binary(builder, OP_SHR, number, tile->rows_log2);
  Values indices = begin_element(tile, row, column);
  for (size_t i = 0; i < tile->streams.count; i++) {
    Array array = lowered_array(device, tile->streams.at[i].op->operands.at[0]);
    Values read_at = stream_indices(device, tile->streams.at[i], indices);
    Op *guard = if_begin(builder, array_holds(builder, array, read_at));
    Values element =
        emit_loads(builder, array_element(builder, array, read_at), array.scalar, 1, true);
    emit_store(builder, tile_slot(tile, i, row, column), element);
    if_end_void(builder, guard);
  }
  if_end_void(builder, builder->region->parent);
}

static void compute_element(const Transposition *tile, Value *number) {
  Kernel *kernel = tile->kernel;
  Lowering *device = kernel->device;
  Builder *builder = device->builder;
  Value *row = emit_binary(builder, OP_SHR, number, tile->columns_log2);
  Value *column = low_bits(builder, number, tile->columns_log2);
  Values indices = begin_element(tile, row, column);
  rewrite_bind_all(&device->rewriter, tile->sweep->body->parameters, indices);
  for (size_t i = 0; i < tile->streams.count; i++) {
    Value *element =
        emit_load(builder, tile_slot(tile, i, row, column), tile->columns.at[i].scalar);
    rewrite_bind(&device->rewriter, tile->streams.at[i].op->results.at[0], element);
  }
  Values element = sweep_element(kernel, tile->sweep, tile->streams, NULL);
  for (size_t i = 0; i < element.count; i++) {
    Array result =
        kernel_import_array(kernel, lowered_array(kernel->host, tile->sweep->results.at[i]));
    emit_store(builder, array_element(builder, result, indices), values_slice(element, i, 1));
  }
  if_end_void(builder, builder->region->parent);
}

static void for_each_element(const Transposition *tile,
                             void (*visit)(const Transposition *tile, Value *number)) {
  Builder *builder = tile->kernel->device->builder;
  for_begin(builder, literal_i32(builder, TRANSPOSE_TILE / DEFAULT_BLOCK_SIZE), NO_VALUES);
  Value *first =
      emit_immediate(builder, OP_MUL, builder->region->parameters.at[0], DEFAULT_BLOCK_SIZE);
  visit(tile, emit_add(builder, first, kernel_thread(tile->kernel)));
  body_end(builder, NO_VALUES);
}

static void stage_streams(Transposition *tile, Streams across) {
  Lowering *device = tile->kernel->device;
  for (size_t i = 0; i < across.count && tile->streams.count < MAX_TRANSPOSED_STREAMS; i++) {
    if (across.at[i].axis == tile->axis) {
      Scalar scalar = across.at[i].op->results.at[0]->type.scalar;
      Value *bytes = literal_i64(device->builder, PADDED_TILE * (int64_t)scalar_bytes(scalar));
      VECTOR_PUSH(device->arena, &tile->streams, across.at[i]);
      VECTOR_PUSH(device->arena, &tile->columns,
                  (Column){emit_unary(device->builder, OP_SHARED, bytes), scalar});
    }
  }
  for_each_element(tile, stage_element);
  emit(device->builder, OP_BARRIER, NO_VALUES);
}

void lower_by_transposing(Lowering *host, Op *segmap, const Sweep *sweep, Streams across) {
  Builder *builder = host->builder;
  size_t axis = across.at[0].axis;
  size_t last = sweep->host_sizes.count - 1;
  Value *tile_log2 = literal_i64(builder, TRANSPOSE_TILE_LOG2);
  Value *narrow = side_log2(builder, sweep->host_sizes.at[last]);
  Value *wide = emit_sub(builder, tile_log2, side_log2(builder, sweep->host_sizes.at[axis]));
  Value *is_narrow = emit_immediate(builder, OP_LT, narrow, SQUARE_SIDE_LOG2);
  Value *columns_log2 = emit_select(builder, is_narrow, narrow, wide);
  Value *rows_log2 = emit_sub(builder, tile_log2, columns_log2);
  Values grid = values_copy(host->arena, sweep->host_sizes);
  grid.at[axis] = emit_divide_up(builder, grid.at[axis], power_of_two(builder, rows_log2));
  grid.at[last] = emit_divide_up(builder, grid.at[last], power_of_two(builder, columns_log2));

  Kernel *kernel =
      kernel_begin(host, segmap, "transpose", DEFAULT_BLOCK_SIZE, emit_product(builder, grid));
  Builder *device = kernel->device->builder;
  Transposition tile = {.kernel = kernel, .sweep = sweep, .axis = axis};
  rows_log2 = kernel_import(kernel, rows_log2);
  columns_log2 = kernel_import(kernel, columns_log2);
  tile.rows_log2 = emit_cast(device, rows_log2, SCALAR_I32);
  tile.columns_log2 = emit_cast(device, columns_log2, SCALAR_I32);
  Value *block = kernel_block(kernel);
  tile.corner = space_indices(device, space_new(kernel, grid), block);
  tile.corner.at[axis] = emit_binary(device, OP_SHL, tile.corner.at[axis], rows_log2);
  tile.corner.at[last] = emit_binary(device, OP_SHL, tile.corner.at[last], columns_log2);
  stage_streams(&tile, across);
  for_each_element(&tile, compute_element);
  kernel_launch(kernel);
}
