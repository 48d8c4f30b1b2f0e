// Intervals for integers. They follow from definitions alone, never from a branch or a check, so
// whatever is folded with them stays right wherever it is moved.
#include "passes/common/simplify/internal.h"

static Int128 smaller(Int128 first, Int128 second) {
  return first < second ? first : second;
}

static Int128 larger(Int128 first, Int128 second) {
  return first > second ? first : second;
}

static IntegerRange between(Int128 least, Int128 greatest) {
  return (IntegerRange){least, greatest, true};
}

static IntegerRange range_of_type(Scalar scalar) {
  Int128 count = scalar == SCALAR_BOOL ? 2 : (Int128)1 << (8 * scalar_bytes(scalar));
  Int128 least = scalar_is(scalar, CLASS_SIGNED) ? -count / 2 : 0;
  return (IntegerRange){least, least + count - 1, false};
}

IntegerRange range_of(const Simplifier *simplifier, const Value *value) {
  Scalar scalar = value->type.scalar;
  if (value->kind == VALUE_LITERAL) {
    Int128 integer = scalar_is(scalar, CLASS_SIGNED) ? (Int128)value_integer(value) : value->bits;
    return between(integer, integer);
  }
  if (value->kind == VALUE_SIZE) {
    return between(0, INT64_MAX);
  }
  const Value *limit = counter_limit(value);
  if (limit) {
    return between(0, larger(range_of(simplifier, limit).greatest - 1, 0));
  }
  uint32_t threads = simplifier->builder->region->function->threads;
  if (value_defined_by(value, OP_THREAD_ID) && threads > 0) {
    return between(0, threads - 1);
  }
  if (value_defined_by(value, OP_BLOCK_ID) || value_defined_by(value, OP_BLOCK_COUNT)) {
    return between(value->op->code == OP_BLOCK_COUNT, INT32_MAX);
  }
  const IntegerRange *known = map_get(&simplifier->ranges, value);
  return known ? *known : range_of_type(scalar);
}

// Wider than any type.
static IntegerRange unbounded(void) {
  return between(-((Int128)1 << 64), (Int128)1 << 64);
}

static IntegerRange multiply(IntegerRange left, IntegerRange right) {
  if (left.greatest > INT64_MAX && right.greatest > INT64_MAX) {
    return unbounded();
  }
  const Int128 corners[] = {left.least * right.least, left.least * right.greatest,
                            left.greatest * right.least, left.greatest * right.greatest};
  IntegerRange product = between(corners[0], corners[0]);
  for (size_t i = 1; i < COUNT_OF(corners); i++) {
    product = between(smaller(product.least, corners[i]), larger(product.greatest, corners[i]));
  }
  return product;
}

// A divisor is never 0 where the division runs.
static IntegerRange range_of_division(Opcode code, IntegerRange left, IntegerRange right) {
  if (right.least < 0) {
    return unbounded();
  }
  right = between(larger(right.least, 1), larger(right.greatest, 1));
  if (code == OP_DIV || code == OP_FLOOR_DIV) {
    return left.least >= 0 ? between(left.least / right.greatest, left.greatest / right.least)
                           : between(left.least, larger(left.greatest, 0));
  }
  if (left.least >= 0) {
    return between(0, smaller(left.greatest, right.greatest - 1));
  }
  return between(code == OP_MOD ? 0 : 1 - right.greatest, right.greatest - 1);
}

static IntegerRange range_of_shift(Opcode code, IntegerRange left, IntegerRange right) {
  if (left.least < 0 || right.least < 0 || right.greatest > 62) {
    return unbounded();
  }
  IntegerRange factor = between((Int128)1 << right.least, (Int128)1 << right.greatest);
  return code == OP_SHL ? multiply(left, factor) : range_of_division(OP_DIV, left, factor);
}

static IntegerRange range_of_mask(IntegerRange left, IntegerRange right) {
  if (left.least >= 0 && right.least >= 0) {
    return between(0, smaller(left.greatest, right.greatest));
  }
  if (left.least >= 0 || right.least >= 0) {
    return between(0, left.least >= 0 ? left.greatest : right.greatest);
  }
  return unbounded();
}

static IntegerRange range_of_difference(const Simplifier *simplifier, Value *first, Value *second) {
  IntegerRange left = range_of(simplifier, first);
  IntegerRange right = range_of(simplifier, second);
  IntegerRange difference = between(left.least - right.greatest, left.greatest - right.least);
  if (difference.least < 0 && proves_at_most(simplifier, BY_DEFINITION, second, first, 0)) {
    difference.least = 0;
  }
  return difference;
}

// The range that the result would have if integers never wrapped.
static IntegerRange ideal_range(const Simplifier *simplifier, Opcode code, Values inputs) {
  IntegerRange left = range_of(simplifier, inputs.at[code == OP_SELECT]);
  IntegerRange right = range_of(simplifier, inputs.at[inputs.count - 1]);
  switch (code) {
  case OP_CAST:
    return left;
  case OP_ADD:
    return between(left.least + right.least, left.greatest + right.greatest);
  case OP_SUB:
    return range_of_difference(simplifier, inputs.at[0], inputs.at[1]);
  case OP_MUL:
    return multiply(left, right);
  case OP_NEG:
    return between(-left.greatest, -left.least);
  case OP_ABS:
    return between(0, larger(-left.least, left.greatest));
  case OP_MIN:
    return between(smaller(left.least, right.least), smaller(left.greatest, right.greatest));
  case OP_MAX:
    return between(larger(left.least, right.least), larger(left.greatest, right.greatest));
  case OP_SELECT:
    return between(smaller(left.least, right.least), larger(left.greatest, right.greatest));
  case OP_DIV:
  case OP_FLOOR_DIV:
  case OP_REM:
  case OP_MOD:
    return range_of_division(code, left, right);
  case OP_SHL:
  case OP_SHR:
    return range_of_shift(code, left, right);
  case OP_AND:
    return range_of_mask(left, right);
  case OP_POPC:
  case OP_CLZ:
  case OP_CTZ:
    return between(0, 64);
  default:
    return unbounded();
  }
}

IntegerRange range_of_op(const Simplifier *simplifier, Opcode code, Values inputs, Scalar result) {
  IntegerRange whole = range_of_type(result);
  if (!scalar_is(inputs.at[inputs.count - 1]->type.scalar, CLASS_BITS)) {
    return whole;
  }
  IntegerRange ideal = ideal_range(simplifier, code, inputs);
  return ideal.least >= whole.least && ideal.greatest <= whole.greatest
             ? between(ideal.least, ideal.greatest)
             : whole;
}
