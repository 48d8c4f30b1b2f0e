// A GPU has no instruction that divides integers. Where the user's code divides an index by a size
// that the host knows, as it does to find digits, threads multiply by a reciprocal instead.
#include "ir/analysis/digits.h"
#include "kernels/thread/statements.h"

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
  if (dividend->type.scalar != SCALAR_I64 || !is_plainly_natural(dividend) ||
      !is_plainly_natural(op->operands.at[1]) ||
      !find_argument(k, lowered(k, op->operands.at[1]), &divisor)) {
    return false;
  }
  bool is_narrow = k->lowering->is_narrow && is_part_of_point(k, dividend) &&
                   (divisor.value->kind != VALUE_LITERAL || divisor.value->bits <= INT32_MAX);
  Value *number = cast(k, lowered(k, dividend), is_narrow ? SCALAR_I32 : SCALAR_I64);
  Division division = divide_by_uniform(k, number, divisor);
  Value *part = op->code == OP_DIV ? division.quotient : division.remainder;
  bind_scalar(k->lowering, op->results.at[0], is_narrow ? widen(k, part) : part);
  return true;
}
