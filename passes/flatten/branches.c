// Takes apart a branch around irregular work. Both arms then run for every segment, with sizes that
// are 0 for the segments that would not have gone that way:
//
//   total = if(c) {                          own = select(c, length, 0)
//     yield segreduce(length; ...) ...  =>   first = segreduce(own; ...) ...
//   } else { yield 7 }                       total = select(c, first, 7)
#include "passes/flatten/prepare.h"

#include "ir/walk.h"

// An arm whose ops now run for every segment.
typedef struct {
  Preparer *preparer;
  Builder *builder;
  Rewriter *rewriter;
  Value *is_taken;
  Map sizes; // From a size to the same or 0, so that equal sizes stay equal.
} PredicatedArm;

static bool gives_only_scalars(const Op *op) {
  return op->code != OP_OPEN && !values_contain_array(op->results);
}

// Whether the op does no harm, and little work, if the arrays that it is given and makes are empty.
static bool can_run_on_nothing(const Op *op) {
  switch (op->code) {
  case OP_VIEW:
  case OP_RESHAPE:
  case OP_SCRATCH:
  case OP_COPY:
  case OP_ARRAY:
  case OP_OPEN:
  case OP_CLOSE:
    return true;
  default:
    return op_is_segop(op) || updates_box(op);
  }
}

static bool can_take_apart(const Op *branch) {
  for (size_t i = 0; i < branch->regions.count; i++) {
    FOR_EACH_OP (op, branch->regions.at[i]) {
      if (!gives_only_scalars(op) && !can_run_on_nothing(op) &&
          !(op->code == OP_IF && can_take_apart(op))) {
        return false;
      }
    }
  }
  return true;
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

static void run_on_nothing_unless_taken(PredicatedArm *arm, Op *op) {
  if (updates_box(op)) {
    Value *array = array_if_taken(arm, rewritten(arm->rewriter, op->operands.at[0]));
    rewrite_bind(arm->rewriter, op->results.at[0], update_by_map(arm->preparer, op, array));
    return;
  }
  Op *clone = clone_op_begin(arm->rewriter, op);
  Values shape = op_is_segop(op) ? op_inputs(clone) : op_group(clone, LABEL_SHAPE);
  if (shape.count > 0) {
    shape.at[0] = size_if_taken(arm, shape.at[0]);
  }
  Values inputs = op_inputs(clone);
  for (size_t i = 0; op->code != OP_VIEW && i < inputs.count; i++) {
    if (value_is_array(inputs.at[i])) {
      inputs.at[i] = array_if_taken(arm, inputs.at[i]);
    }
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    clone_region(arm->rewriter, clone, op->regions.at[i]);
  }
  rewrite_bind_all(arm->rewriter, op->results, op_end(arm->builder, clone));
}

// Puts scalar code that is not safe to speculate under a branch of its own.
static void skip_unless_taken(const PredicatedArm *arm, Op *op) {
  Builder *builder = arm->builder;
  Op *guard = if_begin(builder, arm->is_taken);
  guard->attributes.location = op->attributes.location;
  rewrite_op(arm->rewriter, op);
  Values results = rewritten_all(arm->rewriter, op->results);
  Values zeros = literal_zeros(builder, results);
  if_else(builder, guard, results);
  rewrite_bind_all(arm->rewriter, op->results, body_end(builder, zeros));
  rewrite_bind_emitted(arm->rewriter, op, guard->previous);
}

static void take_apart(Preparer *preparer, const Op *branch, Value *is_reached);

static Values flatten_arm(Preparer *preparer, const Region *region, Value *is_taken) {
  PredicatedArm arm = {
      preparer, preparer->builder, &preparer->rewriter, is_taken, {.arena = preparer->arena}};
  FOR_EACH_OP (op, region) {
    bool matters = !gives_only_scalars(op) || holds_irregular(op, preparer->root);
    if (op->code == OP_IF && matters && can_take_apart(op)) {
      const Op *previous = builder_previous(arm.builder);
      take_apart(preparer, op, is_taken);
      rewrite_bind_emitted(arm.rewriter, op, previous);
    } else if (matters && can_run_on_nothing(op)) {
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

// `is_reached` says whether the segment takes all the arms that were around this branch.
static void take_apart(Preparer *preparer, const Op *branch, Value *is_reached) {
  Builder *builder = preparer->builder;
  Value *condition = rewritten(&preparer->rewriter, branch->operands.at[0]);
  Value *otherwise = emit_unary(builder, OP_NOT, condition);
  Values first =
      flatten_arm(preparer, branch->regions.at[0], emit_and(builder, is_reached, condition));
  Values second =
      flatten_arm(preparer, branch->regions.at[1], emit_and(builder, is_reached, otherwise));
  for (size_t i = 0; i < first.count; i++) {
    Value *old = branch->results.at[i];
    Values choice = VALUES(condition, first.at[i], second.at[i]);
    rewrite_bind(&preparer->rewriter, old,
                 value_is_array(old) ? choose_array(preparer, old, is_reached, choice)
                                     : emit(builder, OP_SELECT, choice));
  }
}

bool take_branch_apart(Preparer *preparer, Op *op) {
  if (op->code != OP_IF || !can_take_apart(op) ||
      !(holds_irregular(op, preparer->root) || has_irregular_array(op->results, preparer->root))) {
    return false;
  }
  take_apart(preparer, op, literal_bool(preparer->builder, true));
  return true;
}
