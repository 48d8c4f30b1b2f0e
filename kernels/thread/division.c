// A GPU has no instruction that divides integers. Where the user's code divides by a number that
// the host knows, as it does to find digits or to wrap an index round, threads multiply by a
// reciprocal instead.
#include "ir/analysis/digits.h"
#include "kernels/thread/statements.h"

// Any other integers of 32 or 64 bits are tested first. Nearly always both are from 0 to 2^31,
// where all four kinds of division agree.
static bool divide_if_small(Kernel *k, Op *op) {
  Value *dividend = lowered(k, op->operands.at[0]);
  Value *divisor = lowered(k, op->operands.at[1]);
  Scalar scalar = dividend->type.scalar;
  Host uniform;
  if (!scalar_is(scalar, CLASS_INTEGER) || scalar_bytes(scalar) < sizeof(int32_t) ||
      divisor->kind == VALUE_LITERAL || !find_argument(k, divisor, &uniform)) {
    return false;
  }
  Scalar bits = scalar_unsigned(scalar_bytes(scalar));
  Value *is_divisor_small = lt(k, sub(k, cast(k, divisor, bits), 1), INT32_MAX);
  Value *limit = choose(k, is_divisor_small, cast(k, INT32_MAX, bits), 0);
  Value *result = NULL;
  IF (k, lt(k, cast(k, dividend, bits), limit), VAR(result)) {
    Division division = divide_by_uniform(k, i32(k, dividend), uniform);
    bool is_quotient = op->code == OP_DIV || op->code == OP_FLOOR_DIV;
    result = cast(k, u32(k, is_quotient ? division.quotient : division.remainder), scalar);
  } else {
    result = BINARY(k, op->code, dividend, divisor);
  }
  bind_scalar(k->lowering, op->results.at[0], result);
  return true;
}

// Whether the value is at most an index of the kernel's own space.
static bool is_part_of_point(const Kernel *k, const Value *value) {
  if (value_defined_by(value, OP_DIV) || value_defined_by(value, OP_REM)) {
    return is_part_of_point(k, value->op->operands.at[0]);
  }
  return value->kind == VALUE_PARAMETER && value->region->parent == k->op;
}

bool lower_division(Kernel *k, Op *op) {
  Value *dividend = op->operands.at[0];
  Host divisor;
  if (!divides_index_by_size(op) || !find_argument(k, lowered(k, op->operands.at[1]), &divisor)) {
    return divide_if_small(k, op);
  }
  bool is_narrow = k->lowering->is_narrow && is_part_of_point(k, dividend) &&
                   (divisor.value->kind != VALUE_LITERAL || divisor.value->bits <= INT32_MAX);
  Value *number = cast(k, lowered(k, dividend), is_narrow ? SCALAR_I32 : SCALAR_I64);
  Division division = divide_by_uniform(k, number, divisor);
  Value *part = op->code == OP_DIV ? division.quotient : division.remainder;
  bind_scalar(k->lowering, op->results.at[0], is_narrow ? widen(k, part) : part);
  return true;
}
