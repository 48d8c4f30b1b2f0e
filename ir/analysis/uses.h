// Which ops use a value.
#ifndef HEDDLE_IR_ANALYSIS_USES_H
#define HEDDLE_IR_ANALYSIS_USES_H

#include "ir/ir.h"

// Describes a function as it was when uses_find ran.
typedef struct {
  Map users;
} Uses;

// Only arrays and accumulators, and the totals of reductions, are covered.
Uses uses_find(Arena *arena, const Function *function);
// In program order, once for each operand, with null for a yield.
Ops users_of(const Uses *uses, const Value *value);

#endif
