#include "passes/common/idioms.h"

#include "ir/analysis/segops.h"

#define MAX_TOTAL_LENGTH (INT64_C(1) << 61)

Op *combining_begin(Builder *builder, Opcode code, Values space, Values neutral) {
  Op *op = op_begin(builder, code, space);
  op->attributes.flags |= FLAG_COMMUTATIVE;
  op_add(builder->module, op, LABEL_INIT, neutral);
  region_begin(builder, op);
  return op;
}

void combining_add_operator(Builder *builder, Values yields, Opcode code) {
  Op *op = builder->region->parent;
  region_end(builder, yields);
  Values operands = region_begin(builder, op);
  Values results = values_copy(&builder->module->arena, op_group(op, LABEL_INIT));
  for (size_t i = 0; i < results.count; i++) {
    results.at[i] = emit_binary(builder, code, operands.at[i], operands.at[results.count + i]);
  }
  region_end(builder, results);
}

Value *lengths_scan_begin(Builder *builder, Value *count) {
  combining_begin(builder, OP_SEGSCAN, VALUES(count), VALUES(literal_i64(builder, 0)));
  return builder->region->parameters.at[0];
}

Value *lengths_scan_end(Builder *builder, Value *length) {
  Op *scan = builder->region->parent;
  region_end(builder, VALUES(emit_immediate(builder, OP_MIN, length, MAX_TOTAL_LENGTH)));
  Value *sum = emit(builder, OP_ADD, region_begin(builder, scan));
  region_end(builder, VALUES(emit_immediate(builder, OP_MIN, sum, MAX_TOTAL_LENGTH)));
  return segop_end_plainly(builder, scan).at[0];
}

Value *emit_length_before(Builder *builder, Value *sums, Value *position) {
  Op *guard = if_begin(builder, emit_immediate(builder, OP_GT, position, 0));
  Value *previous = emit_immediate(builder, OP_SUB, position, 1);
  if_else(builder, guard, VALUES(emit_index(builder, sums, VALUES(previous))));
  return body_end(builder, VALUES(literal_i64(builder, 0))).at[0];
}

Value *open_new_array(Builder *builder, Type type) {
  Op *open = open_begin(builder, VALUES(emit_scratch(builder, type)), type.sizes.count, NO_VALUES);
  open->attributes.flags |= FLAG_DISJOINT;
  return op_end(builder, open).at[0];
}

void contribute_part(Builder *builder, Value *accumulator, Values start, Value *array) {
  segmap_begin(builder, array->type.sizes);
  Values within = builder->region->parameters;
  Values at = values_copy(&builder->module->arena, start);
  for (size_t axis = 0, first = at.count - within.count; axis < within.count; axis++) {
    at.at[first + axis] = emit_add(builder, at.at[first + axis], within.at[axis]);
  }
  emit_contribute(builder, accumulator, at, VALUES(emit_index(builder, array, within)));
  body_end(builder, NO_VALUES);
}

Values emit_rows(Builder *builder, Values arrays, Values indices) {
  Values rows = values_copy(&builder->module->arena, arrays);
  for (size_t i = 0; i < rows.count; i++) {
    rows.at[i] = emit_row(builder, arrays.at[i], indices);
  }
  return rows;
}

Value *emit_filled(Builder *builder, Value *filling, Values shape) {
  if (shape.count == 0) {
    return filling;
  }
  segmap_begin(builder, shape);
  return body_end(builder, VALUES(filling)).at[0];
}

Value *emit_zeros(Builder *builder, Scalar scalar, Values shape) {
  return emit_filled(builder, module_literal(builder->module, scalar, 0), shape);
}

Values if_end_or_scratch(Builder *builder, Values arrays) {
  if_else(builder, builder->region->parent, arrays);
  Values unset = values_copy(&builder->module->arena, arrays);
  for (size_t i = 0; i < unset.count; i++) {
    unset.at[i] = emit_scratch(builder, arrays.at[i]->type);
  }
  return body_end(builder, unset);
}

void clone_guard_if(Rewriter *rewriter, const Op *guard, Value *applies) {
  Op *clone = clone_op_begin(rewriter, guard);
  Value *is_skipped = emit_unary(rewriter->builder, OP_NOT, applies);
  clone->operands.at[0] = emit_or(rewriter->builder, clone->operands.at[0], is_skipped);
  op_end(rewriter->builder, clone);
}

void bind_members(Rewriter *rewriter, Ops members, Values results, const Op *previous) {
  for (size_t i = 0; i < members.count; i++) {
    Values own = values_take(&results, members.at[i]->results.count);
    inherit_names(own, members.at[i]->results);
    rewrite_bind_all(rewriter, members.at[i]->results, own);
    rewrite_bind_emitted(rewriter, members.at[i], previous);
  }
}

Op *segop_begin_like(Builder *builder, const Op *model, Values space, Values inits) {
  Op *op = op_begin(builder, model->code, space);
  op->attributes = model->attributes;
  op_add(builder->module, op, LABEL_INIT, inits);
  region_begin(builder, op);
  return op;
}

Values segop_end_plainly(Builder *builder, Op *op) {
  if (op->code == OP_SEGSCAN) {
    Values parameters = region_begin(builder, op);
    region_end(builder, values_drop(parameters, op_inputs(op).count));
  }
  return op_end(builder, op);
}

Value *emit_threshold(Builder *builder, const Op *op, const char *version, Value *count,
                      int64_t fallback) {
  Location place = op->attributes.location;
  const char *name = arena_format(&builder->module->arena, "%s_%u_%u.%s_from", source_name(op),
                                  place.line, place.column, version);
  Value *least = emit_tuning(builder, name, literal_i64(builder, fallback));
  return emit_binary(builder, OP_GE, count, least);
}

Value *emit_always_or_never(Builder *builder, Value *is_wanted) {
  return emit_select(builder, is_wanted, literal_i64(builder, 0), literal_i64(builder, INT64_MAX));
}

Value *emit_reaches(Builder *builder, Value *count, const char *name, Value *is_wanted) {
  Value *least = emit_tuning(builder, name, emit_always_or_never(builder, is_wanted));
  return emit_binary(builder, OP_GE, count, least);
}

Value *emit_bit_count(Builder *builder, Value *number) {
  return emit_sub(builder, literal_i64(builder, 64), emit_unary(builder, OP_CLZ, number));
}
