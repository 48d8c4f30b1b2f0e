// Powers of two, for i32 and i64 values.
#include "passes/lower/lower.h"

Value *power_of_two(Builder *builder, Value *log2) {
  return emit_binary(builder, OP_SHL, literal_integer(builder, log2->type.scalar, 1), log2);
}

Value *low_mask(Builder *builder, Value *count) {
  return emit_immediate(builder, OP_SUB, power_of_two(builder, count), 1);
}

Value *log2_up(Builder *builder, Value *count) {
  Scalar scalar = count->type.scalar;
  Value *last = emit_immediate(builder, OP_SUB, emit_immediate(builder, OP_MAX, count, 1), 1);
  Value *width = literal_integer(builder, scalar, 8 * (int64_t)scalar_bytes(scalar));
  return emit_sub(builder, width, emit_unary(builder, OP_CLZ, last));
}

Value *lanes_log2_within(Builder *builder, Value *count) {
  count = emit_immediate(builder, OP_MIN, emit_immediate(builder, OP_MAX, count, 1), WARP_SIZE);
  return emit_sub(builder, literal_i64(builder, 63), emit_unary(builder, OP_CLZ, count));
}
