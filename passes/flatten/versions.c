// Chooses at run time how far to flatten. Each further step costs launches, waits and memory, which
// short rows do not repay. So these have a version in which threads work alone:
//
//   a whole nest               one kernel, with a thread for each segment
//   a loop or a sort           the same, for that op alone
//   the body of a ragged op    the ragged kernel, with a thread for each element
#include "passes/flatten/flatten.h"

#include "ir/analysis/operators.h"
#include "ir/walk.h"

// For a nest that would take several ragged kernels, and for one in which neighbouring segments are
// equally long, so that threads stay in step.
static const WorkLimit NEST_LENGTH = {"flatten.nest_length", 0, 1};
static const WorkLimit SHARED_LENGTH = {"flatten.shared_length", 0, 1};
// A step of a loop on the host takes several launches. If segments leave the loop at different
// times, each step also has a filter and two waits.
static const WorkLimit EVEN_STEP_LENGTH = {"flatten.step_length", 3, 1};
static const WorkLimit STEP_LENGTH = {"flatten.step_length", 14, 1};
// A thread of a ragged kernel has many elements, one after another.
static const WorkLimit INNER_LENGTH = {"flatten.inner_length", 4, 20};

static bool always_flattens(const Flattener *flattener) {
  return flattener->plan->pass->settings->versions == VERSIONS_FLAT;
}

// For a loop or a sort.
static const WorkLimit *step_limit(const Distribution *plan, const Op *op) {
  bool is_uneven = op->code == OP_WHILE ||
                   (op->code == OP_FOR && value_is_inside_op(op->operands.at[0], plan->root));
  return is_uneven ? &STEP_LENGTH : &EVEN_STEP_LENGTH;
}

Value *emit_step_limit(Flattener *flattener) {
  return always_flattens(flattener) ? NULL : emit_limit(flattener, &STEP_LENGTH);
}

// A whole nest.

// The parallel ops of the nest's own body.
typedef struct {
  Ops ragged;
  Ops steps; // Loops and sorts.
  bool has_regular_level;
  bool has_irregular_arrays; // A thread for each segment would keep those on the heap.
} NestShape;

static NestShape find_shape(const Distribution *plan) {
  NestShape shape = {0};
  FOR_EACH_OP (op, plan->root->regions.at[0]) {
    if (!has_role(plan, op, ROLE_DISTRIBUTED)) {
      continue;
    }
    Treatment treatment = treatment_of(plan, op);
    bool size_varies = any_is_inside_op(op_inputs(op), plan->root);
    if (treatment == AS_HOST_LOOP || treatment == AS_SORT) {
      VECTOR_PUSH(plan->arena, &shape.steps, op);
    } else if (treatment == AS_NEST && op->code == OP_SEGMAP && !size_varies) {
      shape.has_regular_level = true;
    } else if (op_plan(plan, op)->is_worthwhile || treatment == AS_ACCUMULATOR) {
      VECTOR_PUSH(plan->arena, &shape.ragged, op);
    }
    shape.has_irregular_arrays |= has_irregular_array(op->results, plan->root);
  }
  return shape;
}

// Whether no ragged op's size depends on the last index of a nest that had several axes.
static bool neighbours_share_lengths(const Distribution *plan, Ops ragged,
                                     const Value *last_index) {
  Map seen = {.arena = plan->arena};
  Values pending = NO_VALUES; // What the lengths are computed from.
  for (size_t i = 0; i < ragged.count; i++) {
    values_append(plan->arena, &pending, op_inputs(ragged.at[i]));
  }
  while (pending.count > 0) {
    const Value *value = pending.at[--pending.count];
    if (value == last_index) {
      return false;
    }
    const Op *op = value_binder(value)->op;
    if (op && value_is_inside_op(value, plan->root) && !value_is_token(value) &&
        set_add(&seen, op)) {
      values_append(plan->arena, &pending, op_free_values(plan->arena, op));
    }
  }
  return last_index->kind != VALUE_PARAMETER;
}

// A nest of one ragged kernel leaves the choice to that, unless the host can tell without a launch.
Value *emit_nest_suits_threads(Flattener *flattener, const Value *last_index, Values space) {
  Builder *builder = flattener->builder;
  const Distribution *plan = flattener->plan;
  if (always_flattens(flattener)) {
    return literal_bool(builder, false);
  }
  NestShape shape = find_shape(plan);
  WorkQuery query = {.limit = &SHARED_LENGTH};
  if (shape.steps.count > 0) {
    Op *first = shape.steps.at[0];
    bool is_all_work = shape.steps.count == 1 && shape.ragged.count == 0 &&
                       !shape.has_regular_level && copied_sizes(first, plan->root).count == 0;
    flattener->large_op = is_all_work ? first : NULL;
    query.limit = query.probed_limit = step_limit(plan, first);
  } else if (shape.has_regular_level) {
    // The nest that it leads to will ask for itself.
    query.probed_limit = NULL;
  } else if (neighbours_share_lengths(plan, shape.ragged, last_index) &&
             !shape.has_irregular_arrays) {
    query.probed_limit = &SHARED_LENGTH;
    query.stride = emit_immediate(builder, OP_MAX, space.at[space.count - 1], 1);
  } else if (plan->pass->settings->deterministic && op_holds(plan->root, contribution_rounds)) {
    // The `order` pass would sort a ragged kernel's contributions.
    query.probed_limit = &SHARED_LENGTH;
  } else if (shape.ragged.count > 1) {
    query.probed_limit = &NEST_LENGTH;
  }
  return emit_work_is_small(flattener, query);
}

// One op.

// A regular map's new nest costs nothing to make, and has versions of its own. Threads cannot store
// an array whose size they find only as they go.
static bool has_thread_version(const Flattener *flattener, Op *op) {
  const Distribution *plan = flattener->plan;
  if (always_flattens(flattener) || op == flattener->large_op) {
    return false;
  }
  if (op_is_segop(op)) {
    bool is_regular_map = op->code == OP_SEGMAP && !any_is_inside_op(op_inputs(op), plan->root);
    return !is_regular_map && can_be_ragged(plan, op);
  }
  return with_owned_sizes(plan->arena, op->results).count == op->results.count;
}

Value *emit_op_suits_threads(Flattener *flattener, Op *op) {
  const WorkLimit *limit = op_is_segop(op) ? &INNER_LENGTH : step_limit(flattener->plan, op);
  return has_thread_version(flattener, op)
             ? emit_work_is_small(flattener, (WorkQuery){op, limit, limit, NULL})
             : literal_bool(flattener->builder, false);
}

// Gives the arrays of the op's stored results, each in the kind of home that new storage has. What
// else the arm has stored is out of scope afterwards.
static Values emit_arm(Flattener *flattener, Op *op, OpEmitter emit_op) {
  size_t layout_count = flattener->layouts.count;
  emit_op(flattener, op);
  flattener->layouts.count = layout_count;
  Values arrays = NO_VALUES;
  for (size_t i = 0; i < op->results.count; i++) {
    Value *result = op->results.at[i];
    Home *home = home_of(flattener, result);
    bool has_rows = is_stored_in_rows(flattener, result->type);
    Value *ends = has_rows ? NULL : dense_layout(flattener, result->type.sizes).ends;
    if (home && (home->ends != ends || home->segments != flattener->segments)) {
      *home = emit_stored_copy(flattener, result, result->type);
    }
    values_append(flattener->arena, &arrays, home ? VALUES(home->array) : NO_VALUES);
  }
  return arrays;
}

void emit_op_versions(Flattener *flattener, Op *op, Value *test, OpEmitter first,
                      OpEmitter second) {
  Builder *builder = flattener->builder;
  if (value_is_integer(test, false)) {
    second(flattener, op);
    return;
  }
  for (size_t i = 0; i < op->results.count; i++) {
    if (!is_stored_in_rows(flattener, op->results.at[i]->type)) {
      dense_layout(flattener, op->results.at[i]->type.sizes);
    }
  }
  Ops checks = flattener->batch;
  Op *branch = if_begin(builder, test);
  if_else(builder, branch, emit_arm(flattener, op, first));
  // The second arm starts as the first did.
  flattener->batch = checks;
  for (size_t i = 0; i < checks.count; i++) {
    if (checks.at[i]->token) {
      map_put(&flattener->host.tokens, checks.at[i]->token, NULL);
    }
  }
  for (size_t i = 0; i < op->results.count; i++) {
    map_put(&flattener->homes, op->results.at[i], NULL);
  }
  Values arrays = body_end(builder, emit_arm(flattener, op, second));
  for (size_t i = 0; i < op->results.count; i++) {
    Home *home = home_of(flattener, op->results.at[i]);
    if (home) {
      home->array = values_take(&arrays, 1).at[0];
    }
  }
  for (size_t i = 0; i < checks.count; i++) {
    rewrite_bind_emitted(&flattener->host, checks.at[i], branch->previous);
  }
}
