#include "kernels/vocabulary/arithmetic.h"

ScalarOperand value_operand(void *code, Value *value) {
  (void)code;
  return (ScalarOperand){.value = value};
}

ScalarOperand host_operand(HostCode *host, Host value) {
  return value_operand(host, value.value);
}

ScalarOperand imported_operand(Kernel *k, Host value) {
  return (ScalarOperand){.value = value.value, .importer = k};
}

ScalarOperand integer_operand(void *code, int64_t integer) {
  (void)code;
  return (ScalarOperand){.is_integer = true, .integer = integer};
}

ScalarOperand size_operand(void *code, size_t size) {
  return integer_operand(code, (int64_t)size);
}

Value *operand_value(Builder *builder, ScalarOperand operand, const Value *beside) {
  if (operand.is_integer) {
    return literal_integer(builder, beside ? beside->type.scalar : SCALAR_I64, operand.integer);
  }
  return operand.importer ? imported(operand.importer, as_host(operand.value)) : operand.value;
}

Builder *host_builder(HostCode *host) {
  return host->builder;
}

Builder *kernel_builder(Kernel *k) {
  return k->builder;
}

Builder *same_builder(Builder *builder) {
  return builder;
}

Host as_host(Value *value) {
  return (Host){value};
}

Value *same_value(Value *value) {
  return value;
}

Values same_values(Values values) {
  return values;
}

typedef struct {
  Value *left;
  Value *right;
} OperandPair;

static OperandPair pair_values(Builder *builder, const ScalarOperand operands[2]) {
  Value *left = operand_value(builder, operands[0], operands[1].value);
  return (OperandPair){left, operand_value(builder, operands[1], left)};
}

Value *combine_operands(Builder *builder, Opcode code, const ScalarOperand operands[2]) {
  OperandPair pair = pair_values(builder, operands);
  return emit_binary(builder, code, pair.left, pair.right);
}

Value *choose_operand(Builder *builder, const ScalarOperand operands[3]) {
  Value *condition = operand_value(builder, operands[0], NULL);
  OperandPair pair = pair_values(builder, operands + 1);
  return emit_select(builder, condition, pair.left, pair.right);
}

Value *divide_operands_up(Builder *builder, const ScalarOperand operands[2]) {
  OperandPair pair = pair_values(builder, operands);
  return emit_divide_up(builder, pair.left, pair.right);
}

Value *operand_in_range(Builder *builder, const ScalarOperand operands[2]) {
  OperandPair pair = pair_values(builder, operands);
  return emit_in_range(builder, pair.left, pair.right);
}

Value *cast_operand(Builder *builder, ScalarOperand operand, Scalar scalar) {
  if (operand.importer) {
    Builder *host = operand.importer->host->builder;
    return imported(operand.importer, as_host(emit_cast(host, operand.value, scalar)));
  }
  return emit_cast(builder, operand_value(builder, operand, NULL), scalar);
}

Value *emit_log2_up(Builder *builder, Value *count) {
  Value *last = sub(builder, max(builder, count, 1), 1);
  return sub(builder, 8 * scalar_bytes(count->type.scalar), UNARY(builder, OP_CLZ, last));
}
