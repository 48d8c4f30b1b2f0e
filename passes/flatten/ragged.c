// Rewrites a segop of a nest in the form that is lowered as a ragged one: it has one axis, writes
// its arrays through accumulators, and has an operator and a neutral element that all segments
// share.
//
// Where they would differ, each operand is *tagged*: it starts with a bool that says that it is not
// the neutral element, and with the values of its segment that the operator uses.
#include "passes/flatten/flatten.h"

#include "ir/analysis/queries.h"
#include "ir/walk.h"
#include "passes/common/positions.h"

typedef struct {
  Stage *stage;
  Builder *builder;
  Arena *arena;
  const Op *old;
  Values space;
  Values neutral;  // The segment's own.
  Values captured; // Old values that the operator takes from the tags.
  Values tags;     // Of the segment's operands; none if they need none.
} Rewriting;

static void find_tags(Rewriting *rewriting) {
  const Flattening *plan = rewriting->stage->flattener->plan;
  const Op *old = rewriting->old;
  Values used =
      op_operator(old) ? region_free_values(rewriting->arena, op_operator(old)) : NO_VALUES;
  for (size_t i = 0; i < used.count; i++) {
    if (varies(plan, used.at[i]) && !value_is_token(used.at[i])) {
      VECTOR_PUSH(rewriting->arena, &rewriting->captured, used.at[i]);
    }
  }
  if (rewriting->captured.count > 0 || any_varies(plan, op_group(old, LABEL_INIT))) {
    rewriting->tags =
        values_concat(rewriting->arena, VALUES(literal_bool(rewriting->builder, true)),
                      stage_values(rewriting->stage, rewriting->captured));
  }
}

static Values shared_neutral(const Rewriting *rewriting) {
  Values neutral = values_concat(rewriting->arena, rewriting->tags, rewriting->neutral);
  return rewriting->tags.count > 0 ? literal_zeros(rewriting->builder, neutral) : neutral;
}

static void add_operator(const Rewriting *rewriting, Op *op) {
  Builder *builder = rewriting->builder;
  size_t tag_count = rewriting->tags.count;
  Values operands = region_begin(builder, op);
  Values left = values_slice(operands, 0, operands.count / 2);
  Values right = values_drop(operands, left.count);
  Rewriter rewriter = rewriter_new(builder, rewriting->arena, NULL, NULL);
  rewriter.outer = &rewriting->stage->rewriter;
  if (tag_count == 0) {
    region_end(builder, inline_region(&rewriter, op_operator(rewriting->old), operands));
    return;
  }
  Op *are_both_real = if_begin(builder, emit_and(builder, left.at[0], right.at[0]));
  rewrite_bind_all(&rewriter, rewriting->captured, values_slice(right, 1, tag_count - 1));
  Values plain =
      values_concat(rewriting->arena, values_drop(left, tag_count), values_drop(right, tag_count));
  Values combined = inline_region(&rewriter, op_operator(rewriting->old), plain);
  if_else(builder, are_both_real,
          values_concat(rewriting->arena, values_slice(right, 0, tag_count), combined));
  Values either = emit_selects(builder, left.at[0], left, right);
  region_end(builder, body_end(builder, either));
}

static void store_rows(const Rewriting *rewriting, Values indices, Values rows) {
  Builder *builder = rewriting->builder;
  Values results = values_drop(rewriting->old->results, reduction_count(rewriting->old));
  for (size_t i = 0; i < rows.count; i++) {
    Value *row = rows.at[i];
    Values within = NO_VALUES;
    if (value_is_array(row)) {
      within = segmap_begin(builder, row->type.sizes)->regions.at[0]->parameters;
    }
    const Home *home = map_get(&rewriting->stage->flattener->homes, results.at[i]);
    Values at = home_indices(rewriting->stage, results.at[i],
                             values_concat(rewriting->arena, indices, within));
    emit_contribute(builder, home->array, at, VALUES(emit_row(builder, row, within)));
    if (value_is_array(row)) {
      body_end(builder, NO_VALUES);
    }
  }
}

static void add_body(const Rewriting *rewriting, Op *op) {
  Builder *builder = rewriting->builder;
  Values indices = emit_indices(builder, region_begin(builder, op).at[0], rewriting->space);
  Values yields =
      inline_region(&rewriting->stage->rewriter, rewriting->old->regions.at[0], indices);
  if (op->code != OP_SEGSCAN) {
    store_rows(rewriting, indices, values_drop(yields, rewriting->neutral.count));
    yields = values_slice(yields, 0, rewriting->neutral.count);
  }
  region_end(builder, values_concat(rewriting->arena, rewriting->tags, yields));
}

static void add_last_region(const Rewriting *rewriting, Op *op) {
  Values given = region_begin(rewriting->builder, op);
  Values index = values_slice(given, 0, 1);
  given = values_concat(rewriting->arena, index, values_drop(given, 1 + rewriting->tags.count));
  store_rows(rewriting, index,
             inline_region(&rewriting->stage->rewriter, scan_last_region(rewriting->old), given));
  region_end(rewriting->builder, NO_VALUES);
}

static void bind_totals(const Rewriting *rewriting, Values totals) {
  size_t tag_count = rewriting->tags.count;
  for (size_t i = 0; i < reduction_count(rewriting->old); i++) {
    Value *total = totals.at[tag_count + i];
    if (tag_count > 0) {
      total = emit_select(rewriting->builder, totals.at[0], total, rewriting->neutral.at[i]);
    }
    rewrite_bind(&rewriting->stage->rewriter, rewriting->old->results.at[i], total);
  }
}

// Brings in what the op uses, and the places of its results.
static Rewriting rewriting_begin(Stage *stage, const Op *old) {
  Flattener *flattener = stage->flattener;
  stage_values(stage, op_free_values(flattener->arena, old));
  for (size_t i = reduction_count(old); i < old->results.count; i++) {
    locate(stage, old->results.at[i],
           *(const Home *)map_get(&flattener->homes, old->results.at[i]));
  }
  return (Rewriting){
      .stage = stage, .builder = stage->builder, .arena = flattener->arena, .old = old};
}

void emit_point(Stage *stage, const Op *segmap, Values indices) {
  Rewriting rewriting = rewriting_begin(stage, segmap);
  store_rows(&rewriting, indices, inline_region(&stage->rewriter, segmap->regions.at[0], indices));
}

void emit_ragged(Stage *stage, const Op *old) {
  Builder *builder = stage->builder;
  Rewriting rewriting = rewriting_begin(stage, old);
  rewriting.space = stage_values(stage, op_inputs(old));
  rewriting.neutral = stage_values(stage, op_group(old, LABEL_INIT));
  find_tags(&rewriting);

  Op *op = op_begin(builder, old->code, VALUES(emit_product(builder, rewriting.space)));
  op->attributes = old->attributes;
  op->attributes.flags |= FLAG_RAGGED;
  op->guards = rewritten_guards(&stage->rewriter, old->guards);
  op_add(builder->module, op, LABEL_INIT, shared_neutral(&rewriting));
  add_body(&rewriting, op);
  if (op->code != OP_SEGMAP) {
    add_operator(&rewriting, op);
  }
  if (op->code == OP_SEGSCAN) {
    add_last_region(&rewriting, op);
  }
  Values totals = op_end(builder, op);
  rewrite_bind_emitted(&stage->rewriter, old, op->previous);
  VECTOR_PUSH(rewriting.arena, &stage->ops, (Op *)old);
  bind_totals(&rewriting, totals);
}
