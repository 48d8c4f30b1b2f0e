// Rules for whole segops: hoisting them, and seeing that a result is only a view of another array.
#include "passes/common/simplify/internal.h"

#include "ir/analysis/affine.h"
#include "ir/analysis/operators.h"
#include "ir/guards.h"
#include "ir/modest.h"
#include "ir/walk.h"

typedef struct {
  const Simplifier *simplifier;
  Premises premises;
  Values free;
} Speculation;

// Whether a count stays small even where the op was never going to run, as one that is at most the
// size of an array does.
static bool is_modest(const Speculation *speculation, Value *count) {
  if (count->kind == VALUE_SIZE || count_is_modest(count)) {
    return true;
  }
  for (size_t i = 0; i < speculation->free.count; i++) {
    Values sizes = speculation->free.at[i]->type.sizes;
    for (size_t axis = 0; axis < sizes.count; axis++) {
      if (proves_at_most(speculation->simplifier, speculation->premises, count, sizes.at[axis],
                         0)) {
        return true;
      }
    }
  }
  return false;
}

static bool are_modest(const Speculation *speculation, Values counts) {
  for (size_t i = 0; i < counts.count; i++) {
    if (!is_modest(speculation, counts.at[i])) {
      return false;
    }
  }
  return true;
}

// Whether the op cannot be shown to be safe in the scope that it would move to.
static bool is_unproved(Op *op, void *state) {
  const Speculation *speculation = state;
  switch (op->code) {
  case OP_INDEX:
  case OP_UPDATE:
    return !proves_indices_inside(speculation->simplifier, speculation->premises,
                                  op->operands.at[0], op_group(op, LABEL_AT));
  case OP_VIEW:
    return !proves_window_inside(speculation->simplifier, speculation->premises, op->operands.at[0],
                                 op_window(op));
  case OP_FOR:
  case OP_SEGMAP:
  case OP_SEGREDUCE:
  case OP_SEGSCAN:
  case OP_SEGFILTER:
    return !are_modest(speculation, op_inputs(op));
  case OP_IF:
  case OP_ARRAY:
    return false;
  default:
    return !op_is_speculatable(op);
  }
}

static bool has_updated_result(const Simplifier *simplifier, const Op *old) {
  for (size_t i = 0; i < old->results.count; i++) {
    const Value *result = old->results.at[i];
    if (value_is_array(result) && may_be_updated(&simplifier->aliases, result)) {
      return true;
    }
  }
  return false;
}

static bool mark_proved(Op *op, void *tokens) {
  if (op_is_access_or_division(op) || op->guards.count > 0) {
    set_proved(op, *(Values *)tokens);
  }
  return false;
}

// Moves a segop out of the loops and segops that it does not depend on. It never leaves a branch,
// since it may be much work, and a cheap one stays, since it is better not stored at all. All that
// is in it must be proved safe in the new place, and then relies on that proof alone.
static void hoist_if_invariant(Simplifier *simplifier, const Op *old, Op *segop) {
  if (simplifier->scope->depth == 0 || segop->results.count == 0 ||
      has_updated_result(simplifier, old) || cheap_producer(segop->results.at[0])) {
    return;
  }
  Values free = without_tokens(simplifier->scratch, op_free_values(simplifier->scratch, segop));
  RegionScope *target = hoisting_target(simplifier, free, false);
  Values tokens = NO_VALUES;
  Speculation speculation = {simplifier, premises_in(target, &tokens), free};
  if (target != simplifier->scope && !walk_op(segop, is_unproved, &speculation)) {
    walk_op(segop, mark_proved, &tokens);
    op_remove(segop);
    op_insert(segop, target->region, NULL);
  }
}

// Gives the window the start along one axis of its array, and the steps of the segmap's axes that
// move along that one. Returns false unless the position is affine in the segmap's indices, and
// each of them moves along one axis at most.
static bool add_axis_to_window(Simplifier *simplifier, Window window, size_t axis,
                               AffineForm position) {
  Value *number = literal_i64(simplifier->builder, (int64_t)axis);
  for (size_t i = 0; i < position.count; i++) {
    const Value *index = position.at[i].variable;
    if (!index) {
      continue;
    }
    size_t k = index->position;
    if (index->kind != VALUE_PARAMETER ||
        (!value_is_integer(window.step.at[k], 0) && window.axes.at[k] != number)) {
      return false;
    }
    window.axes.at[k] = number;
    window.step.at[k] = emit_affine_coefficient(&simplifier->rewriter, position, index);
  }
  window.start.at[axis] = emit_affine_coefficient(&simplifier->rewriter, position, NULL);
  return true;
}

// Finds the array outside the segmap that a row is a window onto, and relies on what the row's op
// does. A scalar's window has no axes.
static Value *source_of_row(Simplifier *simplifier, const Op *segmap, Value *row, Window *window) {
  if (!value_is_inside_op(row, segmap)) {
    *window = window_of_row(simplifier->builder, row, NO_VALUES);
    return value_is_array(row) ? row : NULL;
  }
  if (value_defined_by(row, OP_INDEX)) {
    *window = (Window){.start = op_group(row->op, LABEL_AT)};
  } else if (value_defined_by(row, OP_VIEW)) {
    *window = op_window(row->op);
  } else {
    return NULL;
  }
  if (any_is_inside_op(window->step, segmap) || any_is_inside_op(row->op->guards, segmap)) {
    return NULL;
  }
  simplifier->builder->attributes.flags |= row->op->attributes.flags & FLAG_UNCHECKED;
  rely_on(simplifier->builder, row->op->guards);
  return value_is_inside_op(row->op->operands.at[0], segmap) ? NULL : row->op->operands.at[0];
}

// A segmap's result as a view of another array, or else the result itself. The analysis of the
// segmap's body is made when the first result needs it.
static Value *as_view(Simplifier *simplifier, const Op *segmap, Value *result,
                      AffineAnalysis *affine) {
  Arena *scratch = simplifier->scratch;
  Window row = {0};
  simplifier->builder->attributes.flags &= FLAG_LOCATED;
  emit_as_proved(simplifier->builder);
  simplifier->builder->guards = simplifier->rewriter.inherited.guards;
  Value *array =
      source_of_row(simplifier, segmap, segmap->regions.at[0]->yields.at[result->position], &row);
  if (!array || !is_stable(simplifier, array)) {
    return result;
  }
  if (!affine->facts.arena) {
    *affine = affine_analyse(scratch, segmap->regions.at[0]);
  }
  Value *zero = literal_i64(simplifier->builder, 0);
  Values zeros = values_repeat(scratch, zero, op_inputs(segmap).count);
  Window window = {.start = values_repeat(scratch, zero, row.start.count),
                   .shape = result->type.sizes,
                   .axes = values_concat(scratch, zeros, row.axes),
                   .step = values_concat(scratch, zeros, row.step)};
  for (size_t axis = 0; axis < row.start.count; axis++) {
    if (!add_axis_to_window(simplifier, window, axis, affine_form(affine, row.start.at[axis]))) {
      return result;
    }
  }
  return simple_view(simplifier, array, window, true);
}

// The one scalar op that combines a component of the operands, by itself; or null.
static const Op *lone_combiner(const Region *combine, size_t component) {
  const Op *op = operator_component(combine, component);
  return op && op->operands.at[0] == combine->parameters.at[component] ? op : NULL;
}

static bool are_equal_components(const Op *op, size_t first, size_t second) {
  Values inits = op_group(op, LABEL_INIT);
  Values operands = op->regions.at[0]->yields;
  if (inits.at[first] != inits.at[second] || operands.at[first] != operands.at[second]) {
    return false;
  }
  const Op *one = lone_combiner(op_operator(op), first);
  const Op *other = lone_combiner(op_operator(op), second);
  return one && other && one->code == other->code;
}

void share_equal_scans(Simplifier *simplifier, const Op *scan) {
  Values scanned = values_drop(scan_last_region(scan)->parameters, op_inputs(scan).count);
  for (size_t later = 1; later < op_group(scan, LABEL_INIT).count; later++) {
    for (size_t earlier = 0; earlier < later; earlier++) {
      if (are_equal_components(scan, earlier, later)) {
        replace_value(simplifier, scanned.at[later],
                      rewritten(&simplifier->rewriter, scanned.at[earlier]));
        break;
      }
    }
  }
}

void simplify_segop(Simplifier *simplifier, const Op *op) {
  Op *segop = clone_unfinished(simplifier, op);
  Values results = values_copy(simplifier->scratch, op_end(simplifier->builder, segop));
  if (op_operator(segop) && operator_commutes(op_operator(segop))) {
    segop->attributes.flags |= FLAG_COMMUTATIVE;
  }
  hoist_if_invariant(simplifier, op, segop);
  if (op->code == OP_SEGMAP && !op_has_flag(op, FLAG_DENSE)) {
    AffineAnalysis affine = {0};
    for (size_t i = 0; i < results.count; i++) {
      if (!may_be_updated(&simplifier->aliases, op->results.at[i])) {
        results.at[i] = as_view(simplifier, segop, results.at[i], &affine);
      }
    }
  }
  replace_values(simplifier, op->results, results);
}
