// Tiles in shared memory, where each thread works through neighbouring elements in order.
#include "passes/lower/sweep.h"

enum {
  // What a thread holds of a tile: enough to hide a collective's cost, which grows with the tuple,
  // and little enough not to spill.
  BYTES_PER_THREAD = 128,
  BYTES_PER_OPERAND_BYTE = 4,
  MAX_HELD_BYTES = 192,
  MAX_ITEMS = 48,
  MIN_THREADS = 128,
};

size_t vector_width(Values values) {
  size_t width = VECTOR_BYTES;
  for (size_t i = 0; i < values.count; i++) {
    size_t fitting = VECTOR_BYTES / scalar_bytes(values.at[i]->type.scalar);
    width = fitting < width ? fitting : width;
  }
  return width;
}

// The most threads, in whole warps, whose items fit in shared memory.
static uint32_t fitting_threads(const Lowering *host, size_t thread_bytes) {
  size_t fitting = MAX_TILE_BYTES / thread_bytes / WARP_SIZE * WARP_SIZE;
  return fitting < block_size(host) ? (uint32_t)fitting : block_size(host);
}

// Items are an odd number of vectors, so that threads' accesses fall in different banks.
static size_t odd_vectors(size_t width, size_t most) {
  while (width > most && width > 1) {
    width /= 2;
  }
  size_t vectors = most / width;
  return vectors == 0 ? 1 : width * (vectors - 1 + vectors % 2);
}

// Items matter more than threads, since they share the cost of the collectives.
Blocking choose_blocking(const Lowering *host, Values operands, Values stored, size_t weight) {
  size_t stored_bytes = tuple_bytes(stored);
  size_t operand_bytes = tuple_bytes(operands);
  size_t chosen = host->pass->settings->items_per_thread;
  size_t budget = BYTES_PER_THREAD + BYTES_PER_OPERAND_BYTE * operand_bytes;
  const size_t limits[] = {chosen ? chosen : budget / operand_bytes,
                           MAX_TILE_BYTES / (MIN_THREADS * stored_bytes),
                           MAX_HELD_BYTES / operand_bytes, MAX_UNROLLED_WEIGHT / weight};
  size_t most = MAX_ITEMS;
  for (size_t i = 0; i < COUNT_OF(limits); i++) {
    most = limits[i] < most ? limits[i] : most;
  }
  Blocking blocking = {.items = odd_vectors(vector_width(operands), most)};
  blocking.threads = fitting_threads(host, blocking.items * stored_bytes);
  INVARIANT(host->arena->trap, blocking.threads > 0);
  return blocking;
}

Columns shared_columns(Kernel *kernel, Values like, size_t items) {
  Builder *builder = kernel->device->builder;
  Columns columns = {0};
  for (size_t i = 0; i < like.count; i++) {
    Scalar scalar = like.at[i]->type.scalar;
    size_t bytes = kernel->function->threads * items * scalar_bytes(scalar);
    Value *address = emit_unary(builder, OP_SHARED, literal_i64(builder, (int64_t)bytes));
    VECTOR_PUSH(kernel->device->arena, &columns, (Column){address, scalar});
  }
  return columns;
}

static size_t access_width(Column column, size_t items) {
  size_t width = VECTOR_BYTES / scalar_bytes(column.scalar);
  while (items % width != 0) {
    width /= 2;
  }
  return width;
}

static Value *item_address(Builder *builder, Column column, Value *slot, size_t item) {
  Value *first = emit_offset(builder, column.address, slot, column.scalar);
  return emit_offset(builder, first, literal_i32(builder, (int64_t)item), column.scalar);
}

Values *load_tuples(Kernel *kernel, Columns columns, Value *slot, size_t count) {
  Arena *arena = kernel->device->arena;
  Builder *builder = kernel->device->builder;
  Values *tuples = ARENA_ARRAY(arena, Values, count);
  for (size_t i = 0; i < columns.count; i++) {
    size_t width = access_width(columns.at[i], count);
    for (size_t item = 0; item < count; item += width) {
      Value *address = item_address(builder, columns.at[i], slot, item);
      Values run = emit_loads(builder, address, columns.at[i].scalar, width, false);
      for (size_t k = 0; k < width; k++) {
        VECTOR_PUSH(arena, &tuples[item + k], run.at[k]);
      }
    }
  }
  return tuples;
}

void store_tuples(Kernel *kernel, Columns columns, Value *slot, const Values *tuples,
                  size_t count) {
  Builder *builder = kernel->device->builder;
  for (size_t i = 0; i < columns.count; i++) {
    size_t width = access_width(columns.at[i], count);
    for (size_t item = 0; item < count; item += width) {
      Values run = NO_VALUES;
      for (size_t k = 0; k < width; k++) {
        VECTOR_PUSH(kernel->device->arena, &run, tuples[item + k].at[i]);
      }
      emit_store(builder, item_address(builder, columns.at[i], slot, item), run);
    }
  }
}

static Value *first_item(Kernel *kernel, size_t items) {
  return emit_immediate(kernel->device->builder, OP_MUL, kernel_thread(kernel), (int64_t)items);
}

Values *load_blocked(Kernel *kernel, Columns columns, size_t items) {
  return load_tuples(kernel, columns, first_item(kernel, items), items);
}

void store_blocked(Kernel *kernel, Columns columns, size_t items, const Values *tuples) {
  store_tuples(kernel, columns, first_item(kernel, items), tuples, items);
}

Values load_tuple(Kernel *kernel, Columns columns, Value *slot) {
  Builder *builder = kernel->device->builder;
  Values tuple = NO_VALUES;
  for (size_t i = 0; i < columns.count; i++) {
    Value *address = emit_offset(builder, columns.at[i].address, slot, columns.at[i].scalar);
    VECTOR_PUSH(kernel->device->arena, &tuple, emit_load(builder, address, columns.at[i].scalar));
  }
  return tuple;
}

void store_tuple(Kernel *kernel, Columns columns, Value *slot, Values tuple) {
  Builder *builder = kernel->device->builder;
  for (size_t i = 0; i < columns.count && i < tuple.count; i++) {
    Value *address = emit_offset(builder, columns.at[i].address, slot, columns.at[i].scalar);
    emit_store(builder, address, values_slice(tuple, i, 1));
  }
}
