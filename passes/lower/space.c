#include "passes/lower/space.h"

// The upper half of the multiplier, rounded up, is exact for 31 bits as the whole is for 63.
static Reciprocal narrowed(Builder *host, Reciprocal wide) {
  Value *upper = emit_cast(host, emit_immediate(host, OP_SHR, wide.multiplier, 32), SCALAR_U32);
  Value *multiplier = emit_immediate(host, OP_ADD, upper, 1);
  return (Reciprocal){multiplier, emit_cast(host, wide.shift, SCALAR_U32)};
}

Divider divider_new(Kernel *kernel, Value *host_divisor) {
  Builder *host = kernel->host->builder;
  if (host_divisor->kind == VALUE_LITERAL) {
    return (Divider){.divisor = emit_immediate(host, OP_MAX, host_divisor, 1)};
  }
  Values magic = emit_unary(host, OP_RECIPROCAL, host_divisor)->op->results;
  Reciprocal wide = {magic.at[0], magic.at[1]};
  return (Divider){kernel, host_divisor, wide, narrowed(host, wide)};
}

static Value *in_kernel(Divider divider, Value *value) {
  return divider.kernel ? kernel_import(divider.kernel, value) : value;
}

Value *divider_quotient(Builder *builder, Divider divider, Value *dividend) {
  Scalar scalar = dividend->type.scalar;
  Reciprocal reciprocal = scalar == SCALAR_I32 ? divider.narrow : divider.wide;
  Scalar bits = scalar_unsigned(scalar_bytes(scalar));
  Value *number = emit_cast(builder, dividend, bits);
  if (!reciprocal.multiplier) {
    Value *divisor = emit_cast(builder, divider.divisor, bits);
    return emit_cast(builder, emit_binary(builder, OP_DIV, number, divisor), scalar);
  }
  Value *doubled = emit_add(builder, number, number);
  Value *high = emit_binary(builder, OP_MUL_HI, doubled, in_kernel(divider, reciprocal.multiplier));
  // The mask spares the backend from handling an oversized shift.
  int64_t mask = 8 * (int64_t)scalar_bytes(scalar) - 1;
  Value *shift = emit_cast(builder, in_kernel(divider, reciprocal.shift), bits);
  shift = emit_immediate(builder, OP_AND, shift, mask);
  return emit_cast(builder, emit_binary(builder, OP_SHR, high, shift), scalar);
}

Value *divider_remainder(Builder *builder, Divider divider, Value *dividend, Value *quotient) {
  Value *divisor = emit_cast(builder, in_kernel(divider, divider.divisor), dividend->type.scalar);
  return emit_sub(builder, dividend, emit_mul(builder, quotient, divisor));
}

Space space_new(Kernel *kernel, Values host_sizes) {
  Space space = {host_sizes, ARENA_ARRAY(kernel->host->arena, Divider, host_sizes.count), false};
  for (size_t axis = 1; axis < host_sizes.count; axis++) {
    space.dividers[axis] = divider_new(kernel, host_sizes.at[axis]);
  }
  return space;
}

Values space_indices(Builder *builder, Space space, Value *position) {
  if (space.is_narrow) {
    position = emit_cast(builder, position, SCALAR_I32);
  }
  Values indices = values_repeat(&builder->module->arena, position, space.host_sizes.count);
  for (size_t axis = indices.count; axis-- > 1;) {
    Value *rest = indices.at[axis];
    indices.at[axis - 1] = divider_quotient(builder, space.dividers[axis], rest);
    indices.at[axis] = divider_remainder(builder, space.dividers[axis], rest, indices.at[axis - 1]);
  }
  for (size_t axis = 0; space.is_narrow && axis < indices.count; axis++) {
    indices.at[axis] = emit_widened(builder, indices.at[axis]);
  }
  return indices;
}
