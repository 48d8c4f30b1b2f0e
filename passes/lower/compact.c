// Lowers the scan that the `compact` pass makes of a filter, in one pass and without ranks. Each
// thread counts the survivors among its neighbouring elements, the block scans the counts and looks
// back for its place in the output, and the survivors are packed in shared memory so that the
// stores coalesce.
#include "passes/lower/combine.h"

enum {
  // A thread's flags fit one word.
  FLAG_BITS = 32
};

// A collective that sums.
static Values sum_with(Builder *builder, Op *collective) {
  Scalar scalar = collective->operands.at[0]->type.scalar;
  op_add(builder->module, collective, LABEL_INIT, VALUES(literal_integer(builder, scalar, 0)));
  Values operands = region_begin(builder, collective);
  return body_end(builder, VALUES(emit_add(builder, operands.at[0], operands.at[1])));
}

// The thread's flags, a bit for each item. Reading them as words keeps them out of registers.
static Value *load_flags(Kernel *kernel, Column flags, size_t items) {
  Builder *builder = kernel->device->builder;
  bool is_by_words = items % sizeof(uint32_t) == 0;
  size_t per_word = is_by_words ? sizeof(uint32_t) : 1;
  flags.scalar = is_by_words ? SCALAR_U32 : SCALAR_U8;
  Values *words = load_blocked(kernel, (Columns){&flags, 1, 0}, items / per_word);
  Value *bits = literal_integer(builder, SCALAR_U32, 0);
  for (size_t i = 0; i < items / per_word; i++) {
    Value *word = emit_cast(builder, words[i].at[0], SCALAR_U32);
    // The product has the lowest bit of each byte in its top four.
    Value *four =
        emit_immediate(builder, OP_SHR, emit_immediate(builder, OP_MUL, word, 0x10204080), 28);
    bits = emit_or(builder, bits, emit_immediate(builder, OP_SHL, four, (int64_t)(i * per_word)));
  }
  return bits;
}

static Value *survivors_before_tile(Kernel *kernel, Value *number, Value *survivors) {
  Builder *builder = kernel->device->builder;
  Value *total = emit_cast(builder, survivors, SCALAR_I64);
  Value *is_first = emit_immediate(builder, OP_EQ, number, 0);
  return sum_with(builder, look_back_begin(kernel, VALUES(total), number, is_first, is_first))
      .at[0];
}

static void pack(Kernel *kernel, Columns values, const Values *elements, size_t items, Value *flags,
                 Value *slot) {
  Builder *builder = kernel->device->builder;
  Values next = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    VECTOR_PUSH(kernel->device->arena, &next,
                emit_offset(builder, values.at[i].address, slot, values.at[i].scalar));
  }
  for (size_t item = 0; item < items; item++) {
    Value *bit = emit_immediate(builder, OP_AND, flags, INT64_C(1) << item);
    Op *guard = if_begin(builder, emit_immediate(builder, OP_NE, bit, 0));
    Values moved = values_copy(kernel->device->arena, next);
    for (size_t i = 0; i < values.count; i++) {
      emit_store(builder, next.at[i], values_slice(elements[item], i, 1));
      moved.at[i] = emit_offset(builder, next.at[i], literal_i32(builder, 1), values.at[i].scalar);
    }
    if_else(builder, guard, moved);
    next = body_end(builder, next);
  }
}

// Threads are shifted so that each warp's stores start on a multiple of 32 in the output.
static void write_out(Kernel *kernel, const Op *contribution, Columns values, Value *first,
                      Value *count) {
  Lowering *device = kernel->device;
  Builder *builder = device->builder;
  Accumulator *output = map_get(&device->accumulators, contribution->operands.at[0]);
  Value *threads = literal_i32(builder, kernel->function->threads);
  Value *shift =
      emit_immediate(builder, OP_AND, emit_cast(builder, first, SCALAR_I32), WARP_SIZE - 1);
  Value *start = emit_sub(builder, kernel_thread(kernel), shift);
  start = emit_select(builder, emit_immediate(builder, OP_LT, start, 0),
                      emit_add(builder, start, threads), start);
  Range range = range_begin(builder, start, count, threads, NO_VALUES);
  Value *position = emit_add(builder, first, emit_widened(builder, range.counter));
  contribute_at(device, output, VALUES(position), load_tuple(kernel, values, range.counter));
  range_end(builder, &range, NO_VALUES);
}

static void write_count(Kernel *kernel, const Op *contribution, Value *number, Value *count) {
  Builder *builder = kernel->device->builder;
  Value *last = emit_immediate(builder, OP_SUB, emit(builder, OP_BLOCK_COUNT, NO_VALUES), 1);
  Op *in_last_tile = if_begin(builder, emit_binary(builder, OP_EQ, number, last));
  Op *leader = first_thread_begin(kernel);
  contribute_at(kernel->device,
                map_get(&kernel->device->accumulators, contribution->operands.at[0]),
                VALUES(literal_i64(builder, 0)), VALUES(count));
  if_end_void(builder, leader);
  if_end_void(builder, in_last_tile);
}

void lower_compaction(Lowering *host, Op *segscan, Compaction form) {
  // The body less its first yield, which only repeats the second as a number.
  Region *body = segscan->regions.at[0];
  Values all_yields = body->yields;
  body->yields = values_drop(all_yields, 1);
  Values values = values_drop(body->yields, 1);
  Blocking blocking =
      choose_blocking(host, body->yields, body->yields, MAX_UNROLLED_WEIGHT / FLAG_BITS);
  size_t tile_size = blocking.threads * blocking.items;
  Value *length = lowered(host, segscan->operands.at[0]);
  Value *tiles =
      emit_divide_up(host->builder, length, literal_i64(host->builder, (int64_t)tile_size));

  Kernel *kernel = kernel_begin(host, segscan, "filter", blocking.threads, tiles);
  Builder *builder = kernel->device->builder;
  Columns columns = shared_columns(kernel, body->yields, blocking.items);
  Columns packed = {columns.at + 1, values.count, 0};
  Sweep sweep = {.body = body,
                 .host_sizes = VALUES(length),
                 .items = blocking.items,
                 .outputs = columns,
                 .neutral = VALUES(literal_bool(builder, false))};
  Value *number = take_ticket(kernel);
  Value *wide_number = emit_cast(builder, number, SCALAR_I64);
  sweep_tile(kernel, &sweep,
             tile_at(builder, wide_number, tile_size, kernel_import(kernel, length)), NO_VALUES);
  emit(builder, OP_WARP_BARRIER, NO_VALUES);
  Value *flags = load_flags(kernel, columns.at[0], blocking.items);
  Values *elements = load_blocked(kernel, packed, blocking.items);
  Value *own = emit_cast(builder, emit_unary(builder, OP_POPC, flags), SCALAR_I32);
  // Every thread has its elements before any packs over them.
  emit(builder, OP_BARRIER, NO_VALUES);
  Values counts = sum_with(builder, op_begin(builder, OP_BLOCK_SCAN, VALUES(own)));
  pack(kernel, packed, elements, blocking.items, flags, counts.at[0]);
  Value *first = survivors_before_tile(kernel, number, counts.at[1]);
  emit(builder, OP_BARRIER, NO_VALUES);
  write_out(kernel, form.survivors, packed, first, counts.at[1]);
  Value *count = emit_add(builder, first, emit_cast(builder, counts.at[1], SCALAR_I64));
  write_count(kernel, form.count, number, count);
  kernel_launch(kernel);
  body->yields = all_yields;
}
