// How the blocks of a reduction or a scan pass totals to each other.
#include "passes/lower/combine.h"

Values partials_allocate(Lowering *host, Values like, Value *count, Values *buffers) {
  Values addresses = NO_VALUES;
  for (size_t i = 0; i < like.count; i++) {
    Array array = host_allocate(host, like.at[i]->type.scalar, VALUES(count));
    VECTOR_PUSH(host->arena, buffers, array.buffer);
    VECTOR_PUSH(host->arena, &addresses, array.address);
  }
  return addresses;
}

Values partials_load(Kernel *kernel, Values addresses, Values like, Value *position) {
  Builder *builder = kernel->device->builder;
  Values tuple = NO_VALUES;
  for (size_t i = 0; i < addresses.count; i++) {
    Scalar scalar = like.at[i]->type.scalar;
    Value *address = emit_offset(builder, kernel_import(kernel, addresses.at[i]), position, scalar);
    VECTOR_PUSH(kernel->device->arena, &tuple, emit_load(builder, address, scalar));
  }
  return tuple;
}

void partials_store(Kernel *kernel, Values addresses, Value *position, Values tuple) {
  Builder *builder = kernel->device->builder;
  for (size_t i = 0; i < addresses.count; i++) {
    Value *first = kernel_import(kernel, addresses.at[i]);
    emit_store(builder, emit_offset(builder, first, position, tuple.at[i]->type.scalar),
               values_slice(tuple, i, 1));
  }
}

Op *first_thread_begin(Kernel *kernel) {
  Builder *builder = kernel->device->builder;
  return if_begin(builder, emit_immediate(builder, OP_EQ, kernel_thread(kernel), 0));
}

// Tiles are numbered in the order in which blocks start, so a tile waits only for running blocks.
Value *take_ticket(Kernel *kernel) {
  Builder *builder = kernel->device->builder;
  Value *counter = kernel_counters(kernel, literal_i64(builder, 1));
  return emit_binary(builder, OP_TICKET, counter, emit(builder, OP_BLOCK_COUNT, NO_VALUES));
}

Op *look_back_begin(Kernel *kernel, Values total, Value *number, Value *starts,
                    Value *holds_start) {
  Builder *host = kernel->host->builder;
  Builder *builder = kernel->device->builder;
  Value *words = emit_immediate(host, OP_MUL, kernel->blocks, (int64_t)look_back_words(total));
  Values descriptors = emit_unary(host, OP_DESCRIPTORS, words)->op->results;
  Op *op = op_begin(builder, OP_LOOK_BACK, total);
  op_add(builder->module, op, LABEL_AT, kernel_import_all(kernel, descriptors));
  op_add(builder->module, op, LABEL_AT, VALUES(number));
  op_add(builder->module, op, LABEL_SEGMENT, VALUES(starts, holds_start));
  return op;
}
