#include "passes/lower/combine.h"

Combiner combiner_of(Kernel *kernel, const Op *op, bool is_segmented) {
  Lowering *device = kernel->device;
  Values neutral = lowered_all(device, op_group(op, LABEL_INIT));
  if (is_segmented) {
    neutral = values_concat(device->arena, VALUES(literal_bool(device->builder, false)), neutral);
  }
  return (Combiner){kernel, op_operator(op), neutral, is_segmented};
}

Combiner combiner_new(Kernel *kernel, bool is_segmented) {
  return combiner_of(kernel, kernel->op, is_segmented);
}

Combiner combiner_plain(Combiner combiner) {
  combiner.neutral = values_drop(combiner.neutral, combiner.is_segmented);
  combiner.is_segmented = false;
  return combiner;
}

Values combiner_apply(Combiner combiner, Values left, Values right) {
  Lowering *device = combiner.kernel->device;
  Builder *builder = device->builder;
  if (!combiner.is_segmented) {
    return apply_operator(device, combiner.region, NO_VALUES, left, right);
  }
  Value *holds_start = emit_or(builder, left.at[0], right.at[0]);
  if_else(builder, if_begin(builder, right.at[0]), values_drop(right, 1));
  Values joined =
      combiner_apply(combiner_plain(combiner), values_drop(left, 1), values_drop(right, 1));
  return values_concat(device->arena, VALUES(holds_start), body_end(builder, joined));
}

Values combiner_fold(Combiner combiner, const Values *tuples, size_t count) {
  Values total = tuples[0];
  for (size_t i = 1; i < count; i++) {
    total = combiner_apply(combiner, total, tuples[i]);
  }
  return total;
}

Values combiner_finish(Combiner combiner, Op *collective) {
  Builder *builder = combiner.kernel->device->builder;
  size_t count = combiner.neutral.count;
  if (opcode_has_label(collective->code, LABEL_INIT)) {
    op_add(builder->module, collective, LABEL_INIT, combiner.neutral);
  }
  Values operands = region_begin(builder, collective);
  return body_end(builder, combiner_apply(combiner, values_slice(operands, 0, count),
                                          values_drop(operands, count)));
}

Values combiner_collective(Combiner combiner, Opcode code, Values tuple) {
  return combiner_finish(combiner, op_begin(combiner.kernel->device->builder, code, tuple));
}

Values combiner_reduce_lanes(Combiner combiner, Values tuple, Value *lanes) {
  Builder *builder = combiner.kernel->device->builder;
  Op *collective = op_begin(builder, OP_WARP_REDUCE, tuple);
  op_add(builder->module, collective, LABEL_LANES, VALUES(lanes));
  return combiner_finish(combiner, collective);
}

Value *emit_any_lane(Builder *builder, Value *condition, Value *lanes) {
  Op *vote = op_begin(builder, OP_TEAM_REDUCE, VALUES(emit_cast(builder, condition, SCALAR_U32)));
  op_add(builder->module, vote, LABEL_INIT, VALUES(literal_integer(builder, SCALAR_U32, 0)));
  op_add(builder->module, vote, LABEL_LANES, lanes ? VALUES(lanes) : NO_VALUES);
  Values operands = region_begin(builder, vote);
  Value *either = emit_or(builder, operands.at[0], operands.at[1]);
  return emit_cast(builder, body_end(builder, VALUES(either)).at[0], SCALAR_BOOL);
}
