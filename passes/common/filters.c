#include "passes/common/filters.h"

#include "passes/common/idioms.h"

Op *segfilter_begin(Builder *builder, Value *length, size_t packed_count) {
  Op *op = op_begin(builder, OP_SEGFILTER, VALUES(length));
  op_add(builder->module, op, LABEL_COUNT, VALUES(literal_i64(builder, (int64_t)packed_count)));
  region_begin(builder, op);
  return op;
}

Values emit_filter_as_scan(Rewriter *rewriter, const Op *segfilter) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  Value *zero = literal_i64(builder, 0);
  Value *length = rewritten(rewriter, segfilter->operands.at[0]);
  Value *total = open_new_array(builder, (Type){SCALAR_I64, VALUES(literal_i64(builder, 1))});
  Values outputs = values_copy(arena, values_drop(segfilter->results, 1));
  for (size_t i = 0; i < outputs.count; i++) {
    outputs.at[i] = open_new_array(builder, (Type){outputs.at[i]->type.scalar, VALUES(length)});
  }

  Op *scan = combining_begin(builder, OP_SEGSCAN, VALUES(length), VALUES(zero));
  scan->attributes.flags |= segfilter->attributes.flags & SCHEDULE_FLAGS;
  Values point = builder->region->parameters;
  Values yields = inline_region(rewriter, segfilter->regions.at[0], point);
  // What is not packed is stored at once. There may be more of it than a scan can pass on.
  size_t packed_count = filter_packed_results(segfilter).count;
  for (size_t i = packed_count; i < outputs.count; i++) {
    emit_contribute(builder, outputs.at[i], point, values_slice(yields, 1 + i, 1));
  }
  yields = values_slice(yields, 0, 1 + packed_count);
  Value *flag = emit_cast(builder, yields.at[0], SCALAR_I64);
  combining_add_operator(builder, values_concat(arena, VALUES(flag), yields), OP_ADD);

  // A contribution that is out of range is ignored, so neither of these needs a branch.
  Values given = region_begin(builder, scan);
  Value *index = values_take(&given, 1).at[0];
  Value *rank = values_take(&given, 1).at[0];
  Value *keep = values_take(&given, 1).at[0];
  Value *slot = emit_immediate(builder, OP_SUB, rank, 1);
  slot = emit_select(builder, keep, slot, literal_i64(builder, -1));
  for (size_t i = 0; i < packed_count; i++) {
    emit_contribute(builder, outputs.at[i], VALUES(slot), values_take(&given, 1));
  }
  Value *from_last = emit_sub(builder, emit_immediate(builder, OP_ADD, index, 1), length);
  emit_contribute(builder, total, VALUES(from_last), VALUES(rank));
  body_end(builder, NO_VALUES);

  for (size_t i = 0; i < outputs.count; i++) {
    outputs.at[i] = emit_close(builder, outputs.at[i]).at[0];
  }
  total = emit_close(builder, total).at[0];
  Op *choice = if_begin(builder, emit_immediate(builder, OP_GT, length, 0));
  if_else(builder, choice, VALUES(emit_index(builder, total, VALUES(zero))));
  Values count = body_end(builder, VALUES(zero));
  return values_concat(arena, count, outputs);
}
