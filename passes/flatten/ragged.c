// Rewrites a segop of a nest in the form that is lowered as a ragged one: it has one axis, writes
// its arrays through accumulators, and has an operator and a neutral element that all segments
// share.
//
// Where those would differ, the operator is tagged (see ir/tagged.h). Its context is then the
// values of the segment that it uses.
#include "passes/flatten/flatten.h"

#include "ir/analysis/segops.h"
#include "ir/tagged.h"
#include "ir/walk.h"
#include "passes/common/positions.h"

// The scalars of the nest that the op's operator uses.
static Values operator_context(const Distribution *plan, const Op *op) {
  Values used = op_operator(op) ? region_free_values(plan->arena, op_operator(op)) : NO_VALUES;
  Values context = NO_VALUES;
  for (size_t i = 0; i < used.count; i++) {
    if (value_is_inside_op(used.at[i], plan->root) && !value_is_token(used.at[i])) {
      VECTOR_PUSH(plan->arena, &context, used.at[i]);
    }
  }
  return context;
}

// The tags of this segment's operands; none if the op needs none.
static Values emit_tags(const Flattener *flattener, const Op *op) {
  Values context = operator_context(flattener->plan, op);
  if (context.count == 0 && !any_is_inside_op(op_group(op, LABEL_INIT), flattener->plan->root)) {
    return NO_VALUES;
  }
  return values_concat(flattener->arena, VALUES(literal_bool(flattener->builder, true)),
                       point_values(flattener->point, context));
}

static void add_operator(const Flattener *flattener, const Op *old, Op *op) {
  Builder *builder = flattener->builder;
  Rewriter rewriter = rewriter_new(builder, flattener->arena, NULL, NULL);
  rewriter.outer = &flattener->point->rewriter;
  FlaggedPair pair =
      tagged_begin(builder, region_begin(builder, op), op_group(old, LABEL_INIT).count);
  if (pair.right_tags.count > 0) {
    rewrite_bind_all(&rewriter, operator_context(flattener->plan, old),
                     values_drop(pair.right_tags, 1));
  }
  Values operands = values_concat(flattener->arena, pair.left, pair.right);
  region_end(builder,
             tagged_end(builder, pair, inline_region(&rewriter, op_operator(old), operands)));
}

// Writes the rows that the old op's arrays have at these indices to their homes.
static void store_rows(Flattener *flattener, const Op *old, Values indices, Values rows) {
  Builder *builder = flattener->builder;
  Values results = values_drop(old->results, reduction_count(old));
  for (size_t i = 0; i < rows.count; i++) {
    Value *row = rows.at[i];
    Values within = NO_VALUES;
    if (value_is_array(row)) {
      within = segmap_begin(builder, row->type.sizes)->regions.at[0]->parameters;
    }
    Values at =
        home_indices(flattener, results.at[i], values_concat(flattener->arena, indices, within));
    emit_contribute(builder, home_of(flattener, results.at[i])->array, at,
                    VALUES(emit_row(builder, row, within)));
    if (value_is_array(row)) {
      body_end(builder, NO_VALUES);
    }
  }
}

static void add_body(Flattener *flattener, const Op *old, Op *op, Values tags) {
  Builder *builder = flattener->builder;
  Values space = point_values(flattener->point, op_inputs(old));
  Values indices = emit_indices(builder, region_begin(builder, op).at[0], space);
  Values yields = inline_region(&flattener->point->rewriter, old->regions.at[0], indices);
  Values operands =
      values_concat(flattener->arena, values_take(&yields, op_group(old, LABEL_INIT).count), tags);
  if (op->code == OP_SEGSCAN) {
    values_append(flattener->arena, &operands, yields);
  } else {
    store_rows(flattener, old, indices, yields);
  }
  region_end(builder, operands);
}

static void add_last_region(Flattener *flattener, const Op *old, Op *op, Values tags) {
  Values parameters = region_begin(flattener->builder, op);
  Values given = values_take(&parameters, 1 + op_group(old, LABEL_INIT).count);
  given = values_concat(flattener->arena, given, values_drop(parameters, tags.count));
  store_rows(flattener, old, values_slice(given, 0, 1),
             inline_region(&flattener->point->rewriter, scan_last_region(old), given));
  region_end(flattener->builder, NO_VALUES);
}

// Brings into the kernel what the op uses, and the places of its results.
static void fetch_for(Flattener *flattener, const Op *old) {
  point_values(flattener->point, op_plan(flattener->plan, old)->free);
  for (size_t i = reduction_count(old); i < old->results.count; i++) {
    locate(flattener, old->results.at[i]);
  }
}

void emit_nest_element(Flattener *flattener, const Op *segmap, Values indices) {
  fetch_for(flattener, segmap);
  store_rows(flattener, segmap, indices,
             inline_region(&flattener->point->rewriter, segmap->regions.at[0], indices));
}

void emit_ragged(Flattener *flattener, Op *old) {
  Builder *builder = flattener->builder;
  NestPoint *point = flattener->point;
  fetch_for(flattener, old);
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
  add_body(flattener, old, op, tags);
  if (op->code != OP_SEGMAP) {
    add_operator(flattener, old, op);
  }
  if (op->code == OP_SEGSCAN) {
    add_last_region(flattener, old, op, tags);
  }
  Values totals = op_end(builder, op);
  rewrite_bind_emitted(&point->rewriter, old, op->previous);
  VECTOR_PUSH(flattener->arena, &point->ops, old);
  if (op->code == OP_SEGREDUCE) {
    rewrite_bind_all(&point->rewriter, values_slice(old->results, 0, neutral.count),
                     emit_untagged(builder, totals, neutral));
  }
}
