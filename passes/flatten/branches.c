// Takes apart a branch around parallel work. Both arms then run for every segment, with sizes that
// are 0 for the segments that would not have gone that way:
//
//   total = if(c) {                          own = select(c, length, 0)
//     yield segreduce(length; ...) ...  =>   first = segreduce(own; ...) ...
//   } else { yield 7 }                       total = select(c, first, 7)
//
// Likewise a loop ends at once for them. Sequential code stays under a branch of its own. An array
// that the arms update in place goes through both in turn, and only one changes each segment's
// part.
#include "passes/flatten/prepare.h"

#include "ir/analysis/costs.h"
#include "ir/walk.h"

// An arm whose ops now run for every segment.
typedef struct {
  Preparer *preparer;
  Builder *builder;
  Rewriter *rewriter;
  Value *is_taken;
  Map sizes; // From a size to the same or 0, so that equal sizes stay equal.
} PredicatedArm;

// Whether a segment that skips the op has something to give for each result, at no cost, and with
// the same sizes.
static bool is_easily_skipped(const Op *op) {
  for (size_t i = 0; i < op->results.count; i++) {
    if (!fits_registers(op->results.at[i]->type) && !updated_in_place(op, i)) {
      return false;
    }
  }
  return true;
}

static bool needs_taking_apart(const Preparer *preparer, Op *op) {
  return op->code == OP_IF && !op_has_flag(op, SCHEDULE_FLAGS) &&
         (holds_parallel_work(op, preparer->root) || !is_easily_skipped(op));
}

// Whether the op runs for every segment, on empty arrays for those that go the other way.
static bool runs_on_nothing(const Preparer *preparer, Op *op) {
  if (op->code == OP_OPEN || op->code == OP_CLOSE || op->code == OP_VIEW) {
    return true;
  }
  if (op->code == OP_IF || op_is_update(op)) {
    return false;
  }
  return !is_easily_skipped(op) || holds_parallel_work(op, preparer->root);
}

static Value *size_if_taken(PredicatedArm *arm, Value *size) {
  if (!map_get(&arm->sizes, size)) {
    Value *own = emit_select(arm->builder, arm->is_taken, size, literal_i64(arm->builder, 0));
    map_put(&arm->sizes, size, own);
    map_put(&arm->sizes, own, own);
  }
  return map_get(&arm->sizes, size);
}

static Value *array_if_taken(PredicatedArm *arm, Value *array) {
  Value *size = size_if_taken(arm, value_size(array, 0));
  Values shape =
      values_concat(arm->preparer->arena, VALUES(size), values_drop(array->type.sizes, 1));
  return emit_with_shape(arm->builder, array, shape);
}

// A neutral element that the arm has made is empty where that is not taken, and so must the bins
// be.
static void fit_bins_to_neutral(const PredicatedArm *arm, const Op *open) {
  Values neutral = op_group(open, LABEL_INIT);
  for (size_t i = 0; i < neutral.count; i++) {
    Value **bins = &op_inputs(open).at[i];
    Values count = values_slice((*bins)->type.sizes, 0, op_index_count(open));
    Values shape = values_concat(arm->preparer->arena, count, neutral.at[i]->type.sizes);
    *bins = emit_with_shape(arm->builder, *bins, shape);
  }
}

static Values flatten_arm(Preparer *preparer, const Region *region, Value *is_taken);

// Whether the array becomes `last` through updates alone.
static bool is_updated_into(const Value *array, const Value *last) {
  while (last != array) {
    last = last->op ? storage_source(last->op, last->position) : NULL;
    if (!last) {
      return false;
    }
  }
  return true;
}

// Whether all the op's destinations go through both arms, and so must keep their sizes. `inputs`
// stand for them, and must still agree in length.
static bool opens_in_place(const Op *op, Values inputs) {
  const Op *branch = op->parent->parent;
  if (op->code != OP_OPEN || branch->code != OP_IF) {
    return false;
  }
  Values destinations = op_inputs(op);
  for (size_t i = 0; i < destinations.count; i++) {
    bool is_given = false;
    for (size_t k = 0; k < branch->results.count; k++) {
      is_given |= updated_in_place(branch, k) &&
                  is_updated_into(destinations.at[i], op->parent->yields.at[k]);
    }
    if (!is_given || value_size(inputs.at[i], 0) != value_size(inputs.at[0], 0)) {
      return false;
    }
  }
  return true;
}

static void run_on_nothing_unless_taken(PredicatedArm *arm, Op *op) {
  Builder *builder = arm->builder;
  Op *clone = clone_op_begin(arm->rewriter, op);
  Values shape = op_is_segop(op) ? op_inputs(clone)
                                 : op_group(clone, op->code == OP_TOPK ? LABEL_K : LABEL_SHAPE);
  if (shape.count > 0) {
    shape.at[0] = size_if_taken(arm, shape.at[0]);
  }
  Values inputs = op_is_ordering(op) ? clone->operands : op_inputs(clone);
  bool keeps_inputs = op->code == OP_VIEW || op_is_loop(op) || opens_in_place(op, inputs);
  for (size_t i = 0; !keeps_inputs && i < inputs.count; i++) {
    if (value_is_array(inputs.at[i])) {
      inputs.at[i] = array_if_taken(arm, inputs.at[i]);
    }
  }
  if (op->code == OP_OPEN) {
    fit_bins_to_neutral(arm, clone);
  } else if (op->code == OP_FOR) {
    Value *zero = literal_zeros(builder, inputs).at[0];
    inputs.at[0] = emit_select(builder, arm->is_taken, inputs.at[0], zero);
  } else if (op->code == OP_WHILE) {
    clone_region_begin(arm->rewriter, clone, op->regions.at[0]);
    Value *holds = flatten_arm(arm->preparer, op->regions.at[0], arm->is_taken).at[0];
    region_end(builder, VALUES(emit_and(builder, arm->is_taken, holds)));
  }
  for (size_t i = clone->regions.count; i < op->regions.count; i++) {
    clone_region(arm->rewriter, clone, op->regions.at[i]);
  }
  rewrite_bind_all(arm->rewriter, op->results, op_end(builder, clone));
}

// What a segment that skips an op has in place of one of its results.
static Value *emit_stand_in(const PredicatedArm *arm, const Value *result) {
  Builder *builder = arm->builder;
  Value *zero = literal_i64(builder, 0);
  if (!value_is_array(result)) {
    return module_literal(builder->module, result->type.scalar, 0);
  }
  Value *source = updated_in_place(result->op, result->position);
  if (source) {
    return source;
  }
  Type empty = {result->type.scalar, values_repeat(arm->preparer->arena, zero, value_rank(result))};
  return emit_scratch(builder, fits_registers(result->type) ? result->type : empty);
}

static void skip_unless_taken(const PredicatedArm *arm, Op *op) {
  Builder *builder = arm->builder;
  Op *guard = if_begin(builder, arm->is_taken);
  guard->attributes.location = op->attributes.location;
  Values results = clone_op(arm->rewriter, op)->results;
  if_else(builder, guard, results);
  Values stand_ins = NO_VALUES;
  for (size_t i = 0; i < results.count; i++) {
    VECTOR_PUSH(arm->preparer->arena, &stand_ins, emit_stand_in(arm, results.at[i]));
  }
  rewrite_bind_all(arm->rewriter, op->results, body_end(builder, stand_ins));
  rewrite_bind_emitted(arm->rewriter, op, guard->previous);
}

static void take_apart(Preparer *preparer, const Op *branch, Value *is_reached);

static Values flatten_arm(Preparer *preparer, const Region *region, Value *is_taken) {
  PredicatedArm arm = {
      preparer, preparer->builder, &preparer->rewriter, is_taken, {.arena = preparer->arena}};
  FOR_EACH_OP (op, region) {
    if (needs_taking_apart(preparer, op)) {
      const Op *previous = builder_previous(arm.builder);
      take_apart(preparer, op, is_taken);
      rewrite_bind_emitted(arm.rewriter, op, previous);
    } else if (runs_on_nothing(preparer, op)) {
      run_on_nothing_unless_taken(&arm, op);
    } else if (op_is_guard(op)) {
      clone_guard_if(arm.rewriter, op, is_taken);
    } else if (op_is_speculatable(op)) {
      rewrite_op(arm.rewriter, op);
    } else {
      skip_unless_taken(&arm, op);
    }
  }
  return rewritten_all(arm.rewriter, region->yields);
}

// A map that copies one of two arrays. `choice` is the condition and the two.
static Value *choose_array(Preparer *preparer, const Value *old, Value *is_reached, Values choice) {
  Builder *builder = preparer->builder;
  Values shape = rewritten_all(&preparer->rewriter, old->type.sizes);
  for (size_t axis = 0; axis < shape.count; axis++) {
    if (value_owns_size(old, axis)) {
      shape.at[axis] = emit_select(builder, choice.at[0], value_size(choice.at[1], axis),
                                   value_size(choice.at[2], axis));
    }
  }
  shape.at[0] = emit_select(builder, is_reached, shape.at[0], literal_i64(builder, 0));
  Values indices = segmap_begin(builder, shape)->regions.at[0]->parameters;
  Op *branch = if_begin(builder, choice.at[0]);
  if_else(builder, branch, VALUES(emit_index(builder, choice.at[1], indices)));
  Values element = body_end(builder, VALUES(emit_index(builder, choice.at[2], indices)));
  return body_end(builder, element).at[0];
}

// For each result, the old array that both arms update in place to give it, or null.
static Values find_sources(const Preparer *preparer, const Op *branch) {
  Values sources = values_repeat(preparer->arena, NULL, branch->results.count);
  for (size_t i = 0; i < sources.count; i++) {
    Value *source = updated_in_place(branch, i);
    sources.at[i] = source && !values_contain(sources, source) ? source : NULL;
  }
  return sources;
}

// `is_reached` says whether the segment takes all the arms that were around this branch.
static void take_apart(Preparer *preparer, const Op *branch, Value *is_reached) {
  Builder *builder = preparer->builder;
  Rewriter *rewriter = &preparer->rewriter;
  Value *condition = rewritten(rewriter, branch->operands.at[0]);
  Value *otherwise = emit_unary(builder, OP_NOT, condition);
  Values first =
      flatten_arm(preparer, branch->regions.at[0], emit_and(builder, is_reached, condition));
  // The second arm goes on from what the first has made of each source.
  Values sources = find_sources(preparer, branch);
  Values before = values_repeat(preparer->arena, NULL, sources.count);
  for (size_t i = 0; i < sources.count; i++) {
    if (sources.at[i] && is_updated_into(rewritten(rewriter, sources.at[i]), first.at[i])) {
      before.at[i] = rewritten(rewriter, sources.at[i]);
      rewrite_bind(rewriter, sources.at[i], first.at[i]);
    }
  }
  Values second =
      flatten_arm(preparer, branch->regions.at[1], emit_and(builder, is_reached, otherwise));
  for (size_t i = 0; i < first.count; i++) {
    Value *old = branch->results.at[i];
    if (before.at[i]) {
      rewrite_bind(rewriter, sources.at[i], before.at[i]);
      if (is_updated_into(first.at[i], second.at[i])) {
        rewrite_bind(rewriter, old, second.at[i]);
        continue;
      }
    }
    Values choice = VALUES(condition, first.at[i], second.at[i]);
    rewrite_bind(rewriter, old,
                 value_is_array(old) ? choose_array(preparer, old, is_reached, choice)
                                     : emit(builder, OP_SELECT, choice));
  }
}

bool take_branch_apart(Preparer *preparer, Op *op) {
  if (!needs_taking_apart(preparer, op)) {
    return false;
  }
  take_apart(preparer, op, literal_bool(preparer->builder, true));
  return true;
}
