// Follows a value into the loop or the branch that gives it. The value may be a result, a loop's
// parameter, or a size that either owns.
#ifndef HEDDLE_IR_ANALYSIS_COUNTERPARTS_H
#define HEDDLE_IR_ANALYSIS_COUNTERPARTS_H

#include "ir/ir.h"

// That loop or branch. It is null for any other value, and for a loop's counter.
static inline const Op *decider_of(const Value *value) {
  const Value *binder = value_binder(value);
  const Op *op = binder->kind == VALUE_PARAMETER ? binder->region->parent : binder->op;
  return op && !counter_limit(value) && (op_is_loop(op) || op->code == OP_IF) ? op : NULL;
}

// What stands in the value's place among some that correspond to its decider's results, such as a
// loop's initial values or an arm's yields.
static inline Value *counterpart(const Value *value, Values values) {
  const Value *binder = value_binder(value);
  Value *other = values.at[binder->op ? binder->position : carried_position(binder)];
  return value == binder ? other : value_size(other, value->position);
}

#endif
