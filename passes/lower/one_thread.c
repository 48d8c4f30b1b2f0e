// Runs a loop of the host, or a math function that is #[on_device], in one thread of the device.
#include "passes/lower/lower.h"

#include "ir/scalar.h"
#include "ir/walk.h"

static bool needs_device(Op *op, void *state) {
  (void)state;
  return op->code == OP_INDEX || op->code == OP_UPDATE || op->code == OP_CONTRIBUTE ||
         op_has_flag(op, FLAG_ON_DEVICE);
}

// It works on whole arrays, reads a tuning value, or calls the host's math library.
static bool needs_host(Op *op, void *state) {
  (void)state;
  if (opcode_is_scalar(op->code)) {
    return scalar_op_is_approximate(op->code, op->operands.at[0]->type.scalar) &&
           !op_has_flag(op, FLAG_ON_DEVICE);
  }
  return op_is_segop(op) || op_is_ordering(op) || op->code == OP_UPDATE_VIEW ||
         op->code == OP_TUNING;
}

// A loop that goes element by element would wait for the device in every iteration.
bool host_runs_in_one_thread(Op *op) {
  if (op->code == OP_CONTRIBUTE || op_has_flag(op, FLAG_ON_DEVICE)) {
    return true;
  }
  if (!op_is_loop(op) || walk_op(op, needs_host, NULL) || needs_scratch(op) ||
      !walk_op(op, needs_device, NULL)) {
    return false;
  }
  for (size_t i = 0; i < op->results.count; i++) {
    if (value_is_array(op->results.at[i]) && !loop_updates_in_place(op, i)) {
      return false;
    }
  }
  return true;
}

static Value *result_word(Builder *builder, Value *words, size_t position) {
  return emit_offset(builder, words, literal_i64(builder, (int64_t)position), SCALAR_U64);
}

void lower_in_one_thread(Lowering *host, Op *op) {
  Builder *builder = host->builder;
  Value *result_count = literal_i64(builder, (int64_t)op->results.count);
  Array words = host_allocate(host, SCALAR_U64, VALUES(result_count));
  Kernel *kernel = kernel_begin(host, op, "sequential", 1, literal_i64(builder, 1));
  Lowering *device = kernel->device;
  rewrite_op(&device->rewriter, op);
  for (size_t i = 0; i < op->results.count; i++) {
    if (!value_is_array(op->results.at[i])) {
      Value *word = result_word(device->builder, kernel_import(kernel, words.address), i);
      emit_store(device->builder, word, VALUES(lowered(device, op->results.at[i])));
    }
  }
  kernel_launch(kernel);

  for (size_t i = 0; i < op->results.count; i++) {
    Value *result = op->results.at[i];
    if (value_is_array(result)) {
      Array array = lowered_array(host, loop_inits(op).at[i]);
      announce_write(host, array);
      retain_array(host, array);
      bind_array(host, result, array);
    } else {
      Value *word = result_word(builder, words.address, i);
      rewrite_bind(&host->rewriter, result,
                   emit_typed(builder, OP_READ, VALUES(word), result->type.scalar));
    }
  }
  release_array(host, words);
}
