#include "ir/analysis/operators.h"

#include "ir/walk.h"

enum {
  // The proof that an operator commutes gives up after this many ops for one result.
  STEPS_PER_RESULT = 256
};

size_t tuple_bytes(Values scalars) {
  size_t bytes = 0;
  for (size_t i = 0; i < scalars.count; i++) {
    bytes += scalar_bytes(scalars.at[i]->type.scalar);
  }
  return bytes;
}

// Even a comparison of floats counts: with zeros of both signs or a NaN, its winner depends on
// order.
static bool uses_floats(const Op *op) {
  for (size_t i = 0; i < op->operands.count; i++) {
    if (scalar_is(op->operands.at[i]->type.scalar, CLASS_FLOAT)) {
      return true;
    }
  }
  return op->code == OP_CALL;
}

bool operator_is_exact(const Region *operator_region) {
  return !region_holds(operator_region, uses_floats);
}

bool contribution_rounds(const Op *op) {
  const Region *combine =
      op->code == OP_CONTRIBUTE ? op_operator(accumulator_scope(op->operands.at[0])) : NULL;
  return combine && !operator_is_exact(combine);
}

typedef struct {
  const Region *combine;
  int steps_left;
} Mirror;

// Whether `first` is what `second` would be if the operator's operands were swapped.
static bool mirrors(Mirror *mirror, const Value *first, const Value *second) {
  const Region *combine = mirror->combine;
  if (value_region(first) != combine || value_region(second) != combine) {
    return first == second;
  }
  if (first->kind == VALUE_PARAMETER && second->kind == VALUE_PARAMETER) {
    return (first->position + combine->yields.count) % combine->parameters.count ==
           second->position;
  }
  if (!first->op || !value_defined_by(second, first->op->code) ||
      !opcode_is_scalar(first->op->code) || mirror->steps_left-- <= 0) {
    return false;
  }
  Values left = first->op->operands;
  Values right = second->op->operands;
  if (op_has_trait(first->op, TRAIT_COMMUTES) && mirrors(mirror, left.at[0], right.at[1]) &&
      mirrors(mirror, left.at[1], right.at[0])) {
    return true;
  }
  for (size_t i = 0; i < left.count; i++) {
    if (!mirrors(mirror, left.at[i], right.at[i])) {
      return false;
    }
  }
  return true;
}

// Swapping the operands must leave the expression for each result unchanged, but for the order of
// the operands of ops that commute. An operator with a check is left alone: it might fail only on
// operands that the written order never gives it.
bool operator_commutes(const Region *combine) {
  if (region_contains_trait(combine, TRAIT_EFFECT)) {
    return false;
  }
  for (size_t i = 0; i < combine->yields.count; i++) {
    Mirror mirror = {combine, STEPS_PER_RESULT};
    if (!mirrors(&mirror, combine->yields.at[i], combine->yields.at[i])) {
      return false;
    }
  }
  return true;
}

bool uses_bin_indices(Arena *arena, const Op *open) {
  const Region *combine = op_operator(open);
  Map used = {.arena = arena};
  set_add_all(&used, combine->yields);
  FOR_EACH_OP (op, combine) {
    set_add_all(&used, op_free_values(arena, op));
  }
  return set_has_any(&used, values_slice(combine->parameters, 0, op_index_count(open)));
}
