// Rewrites a segop of a nest in the form that is lowered as a ragged one: it has one axis, writes
// its arrays through accumulators, and has an operator and a neutral element that all segments
// share.
//
// Where those would differ, the operator is tagged (see ir/tagged.h). Its context is then the
// scalars of the segment that it uses, or the segment's number if it uses an array.
#include "passes/flatten/flatten.h"

#include "ir/analysis/segops.h"
#include "ir/tagged.h"
#include "ir/walk.h"
#include "passes/common/positions.h"

// The tags of this segment's operands; none if the op needs none.
static Values emit_tags(const Flattener *flattener, const Op *op) {
  Values context = operator_context(flattener->plan, op);
  if (context.count == 0 && !any_is_inside_op(op_group(op, LABEL_INIT), flattener->plan->root)) {
    return NO_VALUES;
  }
  return values_concat(flattener->arena, VALUES(literal_bool(flattener->builder, true)),
                       values_contain_array(context) ? flattener->point->indices
                                                     : point_values(flattener->point, context));
}

static Values inline_operator(const Flattener *flattener, const Op *old, Values given,
                              Values operands) {
  Values context = operator_context(flattener->plan, old);
  if (values_contain_array(context)) {
    NestPoint *point = operator_segment_begin(flattener, given.at[0])->point;
    point->rewriter.outer = &flattener->point->rewriter;
    return point_inline(point, op_operator(old), operands);
  }
  Rewriter rewriter = rewriter_new(flattener->builder, flattener->arena, NULL, NULL);
  rewriter.outer = &flattener->point->rewriter;
  rewrite_bind_all(&rewriter, context, given);
  return inline_region(&rewriter, op_operator(old), operands);
}

static void add_operator(const Flattener *flattener, const Op *old, Op *op) {
  Builder *builder = flattener->builder;
  FlaggedPair pair =
      tagged_begin(builder, region_begin(builder, op), op_group(old, LABEL_INIT).count);
  Values given = values_drop(pair.right_tags, pair.right_tags.count > 0);
  Values operands = values_concat(flattener->arena, pair.left, pair.right);
  region_end(builder, tagged_end(builder, pair, inline_operator(flattener, old, given, operands)));
}

// A segop that is being emitted.
typedef struct {
  Flattener *flattener;
  const Op *old;
  Op *op;
  Values tags;
  Values operands; // The segment's parts of the arrays that stand in for the body, or none.
  HomePart *parts; // For each of the old op's arrays.
} RaggedOp;

static void store_rows(const RaggedOp *ragged, Values indices, Values rows) {
  for (size_t i = 0; i < rows.count; i++) {
    write_part(ragged->flattener, ragged->parts[i], indices, rows.at[i]);
  }
}

static void add_body(const RaggedOp *ragged) {
  Flattener *flattener = ragged->flattener;
  Builder *builder = flattener->builder;
  const Op *old = ragged->old;
  Values space = point_values(flattener->point, op_inputs(old));
  Values indices = emit_indices(builder, region_begin(builder, ragged->op).at[0], space);
  Values yields = ragged->operands.count > 0
                      ? emit_rows(builder, ragged->operands, indices)
                      : inline_region(&flattener->point->rewriter, old->regions.at[0], indices);
  Values operands = values_take(&yields, op_group(old, LABEL_INIT).count);
  operands = values_concat(flattener->arena, operands, ragged->tags);
  if (old->code == OP_SEGSCAN) {
    values_append(flattener->arena, &operands, yields);
  } else {
    store_rows(ragged, indices, yields);
  }
  region_end(builder, operands);
}

static void add_last_region(const RaggedOp *ragged) {
  Flattener *flattener = ragged->flattener;
  Values parameters = region_begin(flattener->builder, ragged->op);
  Values given = values_take(&parameters, 1 + op_group(ragged->old, LABEL_INIT).count);
  given = values_concat(flattener->arena, given, values_drop(parameters, ragged->tags.count));
  store_rows(ragged, values_slice(given, 0, 1),
             inline_region(&flattener->point->rewriter, scan_last_region(ragged->old), given));
  region_end(flattener->builder, NO_VALUES);
}

static HomePart *find_parts(const Flattener *flattener, const Op *old) {
  Values arrays = values_drop(old->results, reduction_count(old));
  HomePart *parts = ARENA_ARRAY(flattener->arena, HomePart, arrays.count);
  for (size_t i = 0; i < arrays.count; i++) {
    parts[i] = part_for(flattener, arrays.at[i]);
  }
  return parts;
}

void emit_ragged(Flattener *flattener, Op *old, Values operands) {
  Builder *builder = flattener->builder;
  NestPoint *point = flattener->point;
  point_values(point, op_plan(flattener->plan, old)->free);
  RaggedOp ragged = {flattener, old, .parts = find_parts(flattener, old)};
  ragged.operands = point_values(point, operands);
  Values neutral = point_values(point, op_group(old, LABEL_INIT));
  Values tags = emit_tags(flattener, old);
  Values tagged = values_concat(flattener->arena, neutral, tags);

  Value *length = emit_product(builder, point_values(point, op_inputs(old)));
  Op *op = op_begin(builder, old->code, VALUES(length));
  op->attributes = old->attributes;
  op->attributes.flags |= FLAG_RAGGED;
  op->guards = rewritten_guards(&point->rewriter, old->guards);
  op_add(builder->module, op, LABEL_INIT,
         tags.count > 0 ? literal_zeros(builder, tagged) : neutral);
  ragged.op = op;
  ragged.tags = tags;
  add_body(&ragged);
  if (op->code != OP_SEGMAP) {
    add_operator(flattener, old, op);
  }
  if (op->code == OP_SEGSCAN) {
    add_last_region(&ragged);
  }
  Values totals = op_end(builder, op);
  rewrite_bind_emitted(&point->rewriter, old, op->previous);
  VECTOR_PUSH(flattener->arena, &point->ops, old);
  if (op->code == OP_SEGREDUCE) {
    rewrite_bind_all(&point->rewriter, values_slice(old->results, 0, neutral.count),
                     emit_untagged(builder, totals, neutral));
  }
}
