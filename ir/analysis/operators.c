#include "ir/analysis/operators.h"

#include "ir/walk.h"

size_t tuple_bytes(Values scalars) {
  size_t bytes = 0;
  for (size_t i = 0; i < scalars.count; i++) {
    bytes += scalar_bytes(scalars.at[i]->type.scalar);
  }
  return bytes;
}

// Even a comparison of floats counts: with zeros of both signs or a NaN, its winner depends on
// order.
static bool uses_floats(Op *op, void *state) {
  (void)state;
  for (size_t i = 0; i < op->operands.count; i++) {
    if (scalar_is(op->operands.at[i]->type.scalar, CLASS_FLOAT)) {
      return true;
    }
  }
  return op->code == OP_CALL;
}

bool operator_is_exact(const Region *operator_region) {
  return !walk_region(operator_region, uses_floats, NULL);
}
