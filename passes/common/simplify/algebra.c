// Identities of scalar ops. Each rule gives an existing value, or ops whose operands were defined
// earlier than the old ones, or puts an op in a form that no rule leaves again; so rewriting ends.
#include "passes/common/simplify/internal.h"

#include "ir/fold.h"
#include "ir/guards.h"
#include "support/floats.h"

static bool is_literal(const Value *value) {
  return value->kind == VALUE_LITERAL;
}

static Value *simple_binary(Simplifier *simplifier, Opcode code, Value *left, Value *right) {
  return simple_scalar(simplifier, code, VALUES(left, right));
}

static Value *simple_unary(Simplifier *simplifier, Opcode code, Value *operand) {
  return simple_scalar(simplifier, code, VALUES(operand));
}

static bool is_never_negative(const Simplifier *simplifier, const Value *value) {
  return range_of(simplifier, value).least >= 0;
}

// (x op a) op b is x op (a op b), for literals a and b.
static Value *gather_literals(Simplifier *simplifier, Opcode code, Value *left, Value *right) {
  const Op *inner = value_defined_by(left, code);
  if (!inner || !is_literal(right) || !is_literal(inner->operands.at[1])) {
    return NULL;
  }
  Value *both = simple_binary(simplifier, code, inner->operands.at[1], right);
  return simple_binary(simplifier, code, inner->operands.at[0], both);
}

// (x - y) + y is x.
static Value *cancel_in_sum(const Value *difference, const Value *addend) {
  const Op *sub = value_defined_by(difference, OP_SUB);
  return sub && sub->operands.at[1] == addend ? sub->operands.at[0] : NULL;
}

static Value *simplify_add(Simplifier *simplifier, Value *left, Value *right) {
  Value *rest = cancel_in_sum(left, right);
  rest = rest ? rest : cancel_in_sum(right, left);
  if (rest) {
    return rest;
  }
  const Op *negation = value_defined_by(right, OP_NEG);
  if (negation) {
    return simple_binary(simplifier, OP_SUB, left, negation->operands.at[0]);
  }
  return gather_literals(simplifier, OP_ADD, left, right);
}

static Value *simplify_sub(Simplifier *simplifier, Value *left, Value *right) {
  if (is_literal(right)) {
    return simple_binary(simplifier, OP_ADD, left, simple_unary(simplifier, OP_NEG, right));
  }
  const Op *sum = value_defined_by(left, OP_ADD);
  if (sum && values_contain(sum->operands, right)) {
    return sum->operands.at[sum->operands.at[0] == right];
  }
  const Op *difference = value_defined_by(right, OP_SUB);
  return difference && difference->operands.at[0] == left ? difference->operands.at[1] : NULL;
}

static Value *simplify_extremum(Simplifier *simplifier, Opcode code, Value *left, Value *right) {
  if (proves_at_most(simplifier, BY_DEFINITION, left, right, 0)) {
    return code == OP_MIN ? left : right;
  }
  if (proves_at_most(simplifier, BY_DEFINITION, right, left, 0)) {
    return code == OP_MIN ? right : left;
  }
  return gather_literals(simplifier, code, left, right);
}

static Value *simplify_division(Simplifier *simplifier, Opcode code, Value *left, Value *right) {
  if (!is_never_negative(simplifier, left) || !is_never_negative(simplifier, right)) {
    return NULL;
  }
  bool is_quotient = code == OP_DIV || code == OP_FLOOR_DIV;
  if (proves_at_most(simplifier, BY_DEFINITION, left, right, -1)) {
    return is_quotient ? literal_integer(simplifier->builder, left->type.scalar, 0) : left;
  }
  if (code == OP_FLOOR_DIV || code == OP_MOD) {
    return simple_binary(simplifier, is_quotient ? OP_DIV : OP_REM, left, right);
  }
  return NULL;
}

// The integer that a cast took, if the cast kept its value; otherwise null.
static Value *before_exact_cast(const Simplifier *simplifier, const Value *value) {
  const Op *cast = value_defined_by(value, OP_CAST);
  return cast && range_of(simplifier, value).is_exact ? cast->operands.at[0] : NULL;
}

static Value *simplify_comparison(Simplifier *simplifier, Opcode code, Value *left, Value *right) {
  for (int truth = 0; truth <= 1; truth++) {
    if (proves_comparison(simplifier, BY_DEFINITION, code, VALUES(left, right), truth)) {
      return literal_bool(simplifier->builder, truth);
    }
  }
  Value *first = before_exact_cast(simplifier, left);
  Value *second = before_exact_cast(simplifier, right);
  if (first && second && first->type.scalar == second->type.scalar) {
    return simple_binary(simplifier, code, first, second);
  }
  return NULL;
}

static Value *simplify_integers(Simplifier *simplifier, Opcode code, Value *left, Value *right) {
  switch (code) {
  case OP_ADD:
    return simplify_add(simplifier, left, right);
  case OP_SUB:
    return simplify_sub(simplifier, left, right);
  case OP_MUL:
    return value_is_integer(right, -1) ? simple_unary(simplifier, OP_NEG, left)
                                       : gather_literals(simplifier, code, left, right);
  case OP_AND:
  case OP_OR:
  case OP_XOR:
    return gather_literals(simplifier, code, left, right);
  case OP_MIN:
  case OP_MAX:
    return simplify_extremum(simplifier, code, left, right);
  case OP_DIV:
  case OP_FLOOR_DIV:
  case OP_REM:
  case OP_MOD:
    return simplify_division(simplifier, code, left, right);
  case OP_EQ:
  case OP_NE:
  case OP_LT:
  case OP_LE:
    return simplify_comparison(simplifier, code, left, right);
  default:
    return NULL;
  }
}

static bool is_float(const Value *value, double number) {
  return is_literal(value) && value->bits == float_from_double(value->type.scalar, number);
}

// Adding 0 is not among these, since it changes -0.
static Value *simplify_floats(Simplifier *simplifier, Opcode code, Value *left,
                              const Value *right) {
  if (code == OP_POW && is_float(right, 2.0)) {
    return simple_binary(simplifier, OP_MUL, left, left);
  }
  bool is_identity = ((code == OP_MUL || code == OP_DIV) && is_float(right, 1.0)) ||
                     (code == OP_ADD && is_float(right, -0.0)) ||
                     (code == OP_SUB && is_float(right, 0.0));
  return is_identity ? left : NULL;
}

static Value *simplify_bools(Simplifier *simplifier, Opcode code, Value *left, const Value *right) {
  if (!is_literal(right) || (code != OP_EQ && code != OP_NE && code != OP_XOR)) {
    return NULL;
  }
  return (code == OP_EQ) == (right->bits != 0) ? left : simple_unary(simplifier, OP_NOT, left);
}

static Value *simplify_binary(Simplifier *simplifier, Opcode code, Value *left, Value *right) {
  if (code == OP_GT || code == OP_GE) {
    return simple_binary(simplifier, code == OP_GT ? OP_LT : OP_LE, right, left);
  }
  if ((opcode_info(code)->traits & TRAIT_COMMUTES) && is_literal(left) && !is_literal(right)) {
    return simple_binary(simplifier, code, right, left);
  }
  Scalar scalar = left->type.scalar;
  if (scalar_is(scalar, CLASS_INTEGER)) {
    return simplify_integers(simplifier, code, left, right);
  }
  if (scalar_is(scalar, CLASS_FLOAT)) {
    return simplify_floats(simplifier, code, left, right);
  }
  return scalar == SCALAR_BOOL ? simplify_bools(simplifier, code, left, right) : NULL;
}

static Value *simplify_unary(Simplifier *simplifier, Opcode code, Value *operand) {
  const Op *inner = value_defined_by(operand, code);
  if (inner && (code == OP_NOT || code == OP_NEG)) {
    return inner->operands.at[0];
  }
  if (code == OP_ABS && scalar_is(operand->type.scalar, CLASS_INTEGER) &&
      is_never_negative(simplifier, operand)) {
    return operand;
  }
  return NULL;
}

static Value *simplify_select(Simplifier *simplifier, Value *condition, Value *first,
                              Value *second) {
  const Op *negation = value_defined_by(condition, OP_NOT);
  if (negation) {
    return simple_scalar(simplifier, OP_SELECT, VALUES(negation->operands.at[0], second, first));
  }
  if (first->type.scalar == SCALAR_BOOL && value_is_integer(second, false)) {
    return simple_binary(simplifier, OP_AND, condition, first);
  }
  if (first->type.scalar == SCALAR_BOOL && value_is_integer(first, true)) {
    return simple_binary(simplifier, OP_OR, condition, second);
  }
  return NULL;
}

static Value *apply_rules(Simplifier *simplifier, Opcode code, Values inputs) {
  if (code == OP_SELECT) {
    return simplify_select(simplifier, inputs.at[0], inputs.at[1], inputs.at[2]);
  }
  switch (opcode_info(code)->arity) {
  case 1:
    return simplify_unary(simplifier, code, inputs.at[0]);
  case 2:
    return simplify_binary(simplifier, code, inputs.at[0], inputs.at[1]);
  default:
    return NULL;
  }
}

static bool may_divide_by_zero(const Simplifier *simplifier, Opcode code, Values inputs) {
  return (opcode_info(code)->traits & TRAIT_DIVIDES) &&
         scalar_is(inputs.at[1]->type.scalar, CLASS_INTEGER) &&
         range_of(simplifier, inputs.at[1]).least <= 0 &&
         range_of(simplifier, inputs.at[1]).greatest >= 0;
}

// Emits an op that no rule applies to, as far out as it can go. `type` is that of its result.
static Value *place(Simplifier *simplifier, Opcode code, Values inputs, Scalar type) {
  Builder *builder = simplifier->builder;
  IntegerRange *range = NULL;
  if (scalar_is(type, CLASS_INTEGER)) {
    range = ARENA_NEW(simplifier->scratch, IntegerRange);
    *range = range_of_op(simplifier, code, inputs, type);
    if (range->least == range->greatest) {
      return literal_integer(builder, type, (int64_t)range->least);
    }
  }
  Op *op = op_begin(builder, code, inputs);
  if (opcode_has_label(code, LABEL_TO)) {
    op_add(builder->module, op, LABEL_TO, VALUES(module_type(builder->module, type)));
  }
  RegionScope *scope = simplifier->scope;
  if (!may_divide_by_zero(simplifier, code, inputs)) {
    if (op_has_trait(op, TRAIT_DIVIDES)) {
      set_proved(op, NO_VALUES);
    }
    scope = hoisting_target(simplifier, inputs, true);
  }
  Value *result = share_op(simplifier, op, scope).at[0];
  if (range) {
    map_put(&simplifier->ranges, result, range);
  }
  return result;
}

Value *simple_scalar(Simplifier *simplifier, Opcode code, Values inputs) {
  Value *simpler = fold_scalar(simplifier->builder->module, code, inputs, SCALAR_BOOL);
  simpler = simpler ? simpler : apply_rules(simplifier, code, inputs);
  if (simpler) {
    return simpler;
  }
  bool compares = opcode_info(code)->traits & TRAIT_COMPARES;
  Scalar type = compares ? SCALAR_BOOL : inputs.at[code == OP_SELECT]->type.scalar;
  return place(simplifier, code, inputs, type);
}

// Whether converting straight from what `inner` took gives the same as going through it.
static bool can_skip(const Simplifier *simplifier, const Op *inner, Scalar to) {
  const Value *middle = inner->results.at[0];
  if (inner->code == OP_BITCAST) {
    return true;
  }
  if (!scalar_is(inner->operands.at[0]->type.scalar, CLASS_BITS) ||
      !scalar_is(middle->type.scalar, CLASS_INTEGER)) {
    return false;
  }
  bool drops_the_rest =
      scalar_is(to, CLASS_INTEGER) && scalar_bytes(to) <= scalar_bytes(middle->type.scalar);
  return drops_the_rest || range_of(simplifier, middle).is_exact;
}

Value *simple_conversion(Simplifier *simplifier, Opcode code, Value *operand, Scalar to) {
  Value *folded = fold_scalar(simplifier->builder->module, code, VALUES(operand), to);
  if (folded) {
    return folded;
  }
  const Op *inner = value_defined_by(operand, code);
  if (inner && can_skip(simplifier, inner, to)) {
    return simple_conversion(simplifier, code, inner->operands.at[0], to);
  }
  return place(simplifier, code, VALUES(operand), to);
}
