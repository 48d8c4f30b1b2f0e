// Loops with a step, which need no division to count their turns.
#include "passes/lower/lower.h"

Range range_begin(Builder *builder, Value *first, Value *end, Value *step, Values inits) {
  Values carried = values_concat(&builder->module->arena, VALUES(first), inits);
  Op *loop = op_begin(builder, OP_WHILE, carried);
  Value *counter = region_begin(builder, loop).at[0];
  region_end(builder, VALUES(emit_binary(builder, OP_LT, counter, end)));
  carried = region_begin(builder, loop);
  return (Range){carried.at[0], values_drop(carried, 1), step};
}

Range whole_steps_begin(Builder *builder, Value *first, Value *own, Value *end, Value *step,
                        Values inits) {
  Value *last = emit_add(builder, emit_sub(builder, end, step), own);
  return range_begin(builder, first, emit_immediate(builder, OP_ADD, last, 1), step, inits);
}

Values range_end_at(Builder *builder, Range *range, Value *next, Values carried) {
  Values results = body_end(builder, values_concat(&builder->module->arena, VALUES(next), carried));
  range->counter = results.at[0];
  return values_drop(results, 1);
}

Values range_end(Builder *builder, Range *range, Values carried) {
  return range_end_at(builder, range, emit_add(builder, range->counter, range->step), carried);
}
