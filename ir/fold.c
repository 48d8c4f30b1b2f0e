#include "ir/fold.h"

#include "ir/scalar.h"

static Scalar result_type(Opcode code, Values inputs, Scalar to) {
  if (code == OP_CAST || code == OP_BITCAST) {
    return to;
  }
  return opcode_info(code)->traits & TRAIT_COMPARES ? SCALAR_BOOL : inputs.at[0]->type.scalar;
}

static Value *fold_literals(Module *module, Opcode code, Values inputs, Scalar to) {
  uint64_t operands[3] = {0};
  Scalar type = inputs.at[0]->type.scalar;
  // The device's math library might give other bits than the compiler's.
  if (inputs.count > COUNT_OF(operands) || type == SCALAR_PTR || to == SCALAR_PTR ||
      scalar_op_is_approximate(code, type)) {
    return NULL;
  }
  for (size_t i = 0; i < inputs.count; i++) {
    if (inputs.at[i]->kind != VALUE_LITERAL) {
      return NULL;
    }
    operands[i] = inputs.at[i]->bits;
  }
  uint64_t result = 0;
  if (!scalar_evaluate(code, type, to, operands, &result)) {
    return NULL;
  }
  return module_literal(module, result_type(code, inputs, to), result);
}

static Value *fold_select(Value *condition, Value *if_true, Value *if_false) {
  if (condition->kind == VALUE_LITERAL) {
    return condition->bits ? if_true : if_false;
  }
  if (if_true->type.scalar == SCALAR_BOOL && value_is_integer(if_true, true) &&
      value_is_integer(if_false, false)) {
    return condition;
  }
  return if_true == if_false ? if_true : NULL;
}

static Value *fold_same_operands(Module *module, Opcode code, Value *operand) {
  switch (code) {
  case OP_AND:
  case OP_OR:
  case OP_MIN:
  case OP_MAX:
    return operand;
  case OP_SUB:
  case OP_XOR:
    return module_literal(module, operand->type.scalar, 0);
  case OP_EQ:
  case OP_LE:
  case OP_GE:
    return module_literal(module, SCALAR_BOOL, true);
  case OP_NE:
  case OP_LT:
  case OP_GT:
    return module_literal(module, SCALAR_BOOL, false);
  default:
    return NULL;
  }
}

static bool is_masked_off(const Value *value, uint64_t bits) {
  const Op *masking = value_defined_by(value, OP_AND);
  const Value *mask = masking ? masking->operands.at[1] : NULL;
  return mask && mask->kind == VALUE_LITERAL && (mask->bits & bits) == 0;
}

static Value *fold_right_literal(Module *module, Opcode code, Value *left, Value *right) {
  bool is_zero = right->bits == 0;
  bool is_one = right->bits == 1;
  bool is_all_ones = right->bits == scalar_truncate(right->type.scalar, UINT64_MAX);
  switch (code) {
  case OP_ADD:
  case OP_SUB:
  case OP_XOR:
  case OP_SHL:
  case OP_SHR:
    return is_zero ? left : NULL;
  case OP_MUL:
    return is_zero ? right : (is_one ? left : NULL);
  case OP_DIV:
  case OP_FLOOR_DIV:
    return is_one ? left : NULL;
  case OP_REM:
  case OP_MOD:
    return is_one ? module_literal(module, left->type.scalar, 0) : NULL;
  case OP_AND:
    if (is_zero || is_masked_off(left, right->bits)) {
      return module_literal(module, left->type.scalar, 0);
    }
    return is_all_ones ? left : NULL;
  case OP_OR:
    return is_zero ? left : (is_all_ones ? right : NULL);
  default:
    return NULL;
  }
}

// Applies identities such as x + 0 = x. Floats have none of them, because of NaN and -0.
static Value *fold_integers(Module *module, Opcode code, Value *left, Value *right) {
  if (left == right) {
    return fold_same_operands(module, code, left);
  }
  if (right->kind == VALUE_LITERAL) {
    return fold_right_literal(module, code, left, right);
  }
  if (left->kind == VALUE_LITERAL && (opcode_info(code)->traits & TRAIT_COMMUTES)) {
    return fold_right_literal(module, code, right, left);
  }
  return NULL;
}

// Whether the operands suit the op. An op that they do not suit is not folded, so that the type
// rules report it.
static bool is_well_typed(Opcode code, Values inputs, Scalar to) {
  const OpInfo *info = opcode_info(code);
  // The simplifier finds the result of a branch between arrays by folding a select of them.
  if (values_contain_array(code == OP_SELECT ? values_slice(inputs, 0, 1) : inputs)) {
    return false;
  }
  Scalar type = inputs.at[0]->type.scalar;
  switch (code) {
  case OP_SELECT:
    return type == SCALAR_BOOL && inputs.at[1]->type.scalar == inputs.at[2]->type.scalar;
  case OP_LDEXP:
    return scalar_is(type, CLASS_FLOAT) && inputs.at[1]->type.scalar == SCALAR_I32;
  case OP_BITCAST:
    return scalar_bytes(type) == scalar_bytes(to) && (type == SCALAR_BOOL) == (to == SCALAR_BOOL);
  default:
    for (size_t i = 1; i < inputs.count; i++) {
      if (inputs.at[i]->type.scalar != type) {
        return false;
      }
    }
    return code == OP_CAST || scalar_is(type, info->operand_classes);
  }
}

Value *fold_scalar(Module *module, Opcode code, Values inputs, Scalar to) {
  if (!is_well_typed(code, inputs, to)) {
    return NULL;
  }
  if (code == OP_SELECT) {
    return fold_select(inputs.at[0], inputs.at[1], inputs.at[2]);
  }
  Scalar type = inputs.at[0]->type.scalar;
  if ((code == OP_CAST || code == OP_BITCAST) && type == to) {
    return inputs.at[0];
  }
  const Op *earlier = code == OP_BITCAST ? value_defined_by(inputs.at[0], OP_BITCAST) : NULL;
  if (earlier && type == SCALAR_PTR && earlier->operands.at[0]->type.scalar == to) {
    return earlier->operands.at[0];
  }
  bool is_binary = opcode_info(code)->arity == 2;
  Value *constant = fold_literals(module, code, inputs, to);
  if (constant || !is_binary || !scalar_is(type, CLASS_BITS)) {
    return constant;
  }
  return fold_integers(module, code, inputs.at[0], inputs.at[1]);
}
