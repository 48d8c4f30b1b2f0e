// Decides whether one op of a nest can run for all points of the nest at once, and is worth it.
#include "ir/walk.h"
#include "passes/common/loops.h"
#include "passes/extract/plan.h"

#define IRREGULAR "its size varies within the enclosing map"
#define NOTHING_INSIDE "nothing inside it is worth a kernel"

const char UNEVEN_LOOP[] = "the number of its iterations varies within the enclosing map";

// For a refusal that is found only after the op's regions have been planned as parallel.
static const char *retract(Plan *plan, const Op *op, const char *reason) {
  refuse(plan, op, reason);
  return reason;
}

static void hoist_sizes(Plan *plan, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    hoist_values(plan, arrays.at[i]->type.sizes);
  }
}

static bool gathers(const Plan *plan, const Region *region) {
  for (size_t i = 0; i < region->yields.count; i++) {
    if (is_gathered(plan, region->yields.at[i], plan_scope(plan, region)->last_batch)) {
      return true;
    }
  }
  return false;
}

static bool hoists_a_segop(const Plan *plan, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (plan_step(plan, op)->role == ROLE_HOST && op_contains_kernel(op)) {
      return true;
    }
  }
  return false;
}

// Plans a region that a segop runs at each point of its space. Returns whether it has parallelism.
static bool plan_mapped_region(Plan *plan, const Op *op, const Region *region, size_t depth) {
  Scope *scope = NULL;
  if (op_has_flag(op, FLAG_SEQUENTIAL_INNER)) {
    scope = ARENA_NEW(plan->arena, Scope);
    scope->is_flat = true;
    map_put(&plan->scopes, region, scope);
  } else {
    scope = plan_roles(plan, region, depth);
    plan_storage(plan, region);
    scope->is_worthwhile = scope->is_worthwhile || gathers(plan, region);
    scope->is_flat = !scope->is_worthwhile && !hoists_a_segop(plan, region);
  }
  return scope->is_worthwhile;
}

// An operator is one piece of code for all segments, so the host supplies what it can.
static void hoist_for_operator(Plan *plan, const Op *op) {
  hoist_values(plan, op_group(op, LABEL_INIT));
  if (op_operator(op)) {
    hoist_values(plan, region_free_values(plan->arena, op_operator(op)));
  }
}

static const char *plan_segop(Plan *plan, Op *op, Step *step, size_t depth) {
  Values space = op_inputs(op);
  bool is_root = op == plan->root;
  if (!is_root) {
    if (!are_invariant(plan, space) || depth + space.count > MAX_SOURCE_RANK) {
      return IRREGULAR;
    }
    if (!are_regular(plan, op->results, depth)) {
      return "the size of its rows varies within the enclosing map";
    }
    if (why_not_parallel(op)) {
      return why_not_parallel(op);
    }
  }
  bool has_inner = plan_mapped_region(plan, op, op->regions.at[0], depth + space.count);
  if (op->code == OP_SEGSCAN) {
    has_inner =
        plan_mapped_region(plan, op, scan_last_region(op), depth + space.count) || has_inner;
  }
  if (!is_root && !has_inner && is_tiny(space)) {
    return retract(plan, op, "it is too small to be worth a kernel");
  }
  hoist_values(plan, space);
  hoist_sizes(plan, op->results);
  hoist_for_operator(plan, op);
  step->is_worthwhile = true;
  return NULL;
}

static void mark_owned_sizes(Plan *plan, const Value *value) {
  for (size_t axis = 0; axis < value_rank(value); axis++) {
    if (value_owns_size(value, axis)) {
      set_add(&plan->invariant, value_size(value, axis));
    }
  }
}

static const char *plan_branch(Plan *plan, Op *op, Step *step, size_t depth) {
  if (!are_invariant(plan, op->operands)) {
    return "its condition varies within the enclosing map";
  }
  if (!op_contains_kernel(op) && !values_contain_array(op->results)) {
    return "";
  }
  const Region *arms[] = {op->regions.at[0], op->regions.at[1]};
  bool has_arrays_to_copy = false;
  for (size_t i = 0; i < COUNT_OF(arms); i++) {
    step->is_worthwhile = plan_roles(plan, arms[i], depth)->is_worthwhile || step->is_worthwhile;
    if (!are_regular(plan, arms[i]->yields, depth)) {
      return retract(plan, op, "the size of its result varies within the enclosing map");
    }
    has_arrays_to_copy = has_arrays_to_copy || gathers(plan, arms[i]);
  }
  if (!step->is_worthwhile && !has_arrays_to_copy) {
    return retract(plan, op, NOTHING_INSIDE);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    Values yields = VALUES(arms[0]->yields.at[i], arms[1]->yields.at[i]);
    mark_owned_sizes(plan, op->results.at[i]);
    hoist_sizes(plan, yields);
    if (are_invariant(plan, yields) && !set_has(&plan->updated, op->results.at[i])) {
      set_add(&plan->invariant, op->results.at[i]);
      hoist_values(plan, yields);
    }
  }
  plan_storage(plan, arms[0]);
  plan_storage(plan, arms[1]);
  hoist_values(plan, op->operands);
  return NULL;
}

// Takes each carried value to be invariant if it starts so, and each changing size in any case.
static void assume_carried(Plan *plan, const Op *loop) {
  Values inits = loop_inits(loop);
  for (size_t i = 0; i < inits.count; i++) {
    Value *result = loop->results.at[i];
    Value *first = loop_carried(loop->regions.at[0]).at[i];
    Value *carried = loop_carried(loop_body(loop)).at[i];
    bool is_shared = is_invariant(plan, inits.at[i]) && !set_has(&plan->varying, result) &&
                     !set_has(&plan->updated, carried);
    Values forms = VALUES(result, first, carried);
    for (size_t k = 0; k < forms.count; k++) {
      mark_owned_sizes(plan, forms.at[k]);
      if (is_shared) {
        set_add(&plan->invariant, forms.at[k]);
      }
    }
  }
}

static void confirm_carried(Plan *plan, const Op *loop) {
  Values inits = loop_inits(loop);
  Values yields = loop_body(loop)->yields;
  hoist_sizes(plan, inits);
  hoist_sizes(plan, yields);
  for (size_t i = 0; i < inits.count; i++) {
    if (!is_invariant(plan, loop->results.at[i])) {
      continue;
    }
    if (is_invariant(plan, yields.at[i])) {
      hoist_values(plan, VALUES(inits.at[i], yields.at[i]));
    } else {
      set_add(&plan->varying, loop->results.at[i]);
      plan->is_stale = true;
    }
  }
}

// A refused loop's results are unknown to the host, whatever was assumed.
static const char *retract_loop(Plan *plan, const Op *loop, const char *reason) {
  Values results = with_owned_sizes(plan->arena, loop->results);
  for (size_t i = 0; i < results.count; i++) {
    map_put(&plan->invariant, results.at[i], NULL);
  }
  return retract(plan, loop, reason);
}

static const char *plan_loop(Plan *plan, Op *loop, Step *step, size_t depth) {
  const char *irregular = "it carries an array whose size varies within the enclosing map";
  Values count = loop->code == OP_FOR ? op_inputs(loop) : NO_VALUES;
  if (!op_contains_kernel(loop)) {
    return "";
  }
  if (!are_invariant(plan, count)) {
    return UNEVEN_LOOP;
  }
  if (!are_regular(plan, loop_inits(loop), depth)) {
    return irregular;
  }
  if (loop->code == OP_FOR) {
    set_add(&plan->invariant, loop_body(loop)->parameters.at[0]);
  }
  assume_carried(plan, loop);
  for (size_t i = 0; i < loop->regions.count; i++) {
    const Scope *scope = plan_roles(plan, loop->regions.at[i], depth);
    step->is_worthwhile = step->is_worthwhile || scope->is_worthwhile;
  }
  Values condition = loop->code == OP_FOR ? count : loop->regions.at[0]->yields;
  if (!are_invariant(plan, condition)) {
    return retract_loop(plan, loop, UNEVEN_LOOP);
  }
  if (!are_regular(plan, loop_body(loop)->yields, depth)) {
    return retract_loop(plan, loop, irregular);
  }
  // While an assumption is in doubt, so is the verdict on the ops that it made invariant.
  confirm_carried(plan, loop);
  if (!step->is_worthwhile && !plan->is_stale) {
    return retract_loop(plan, loop, NOTHING_INSIDE);
  }
  hoist_values(plan, condition);
  for (size_t i = 0; i < loop->regions.count; i++) {
    plan_storage(plan, loop->regions.at[i]);
  }
  return NULL;
}

static const char *plan_open(Plan *plan, const Op *op, size_t depth) {
  Values inits = op_group(op, LABEL_INIT);
  if (!are_regular(plan, op_inputs(op), depth) || !are_regular(plan, inits, depth)) {
    return IRREGULAR;
  }
  hoist_sizes(plan, op_inputs(op));
  hoist_sizes(plan, inits);
  hoist_for_operator(plan, op);
  return NULL;
}

// Whether the array is already one row of a larger one, which an update can be made to directly.
static bool is_expanded(const Plan *plan, const Value *array, size_t depth) {
  const Scope *scope = plan_scope(plan, value_region(array));
  const Step *step = array->op ? plan_step(plan, array->op) : NULL;
  return scope && scope->depth == depth && (!step || step->role == ROLE_PARALLEL);
}

// The ops that make one array and have no region.
static const char *plan_array_op(Plan *plan, const Op *op, Step *step, size_t depth) {
  Value *result = op->results.at[0];
  if (!value_is_array(result) || !are_regular(plan, op->operands, depth) ||
      !are_regular(plan, op->results, depth) ||
      (op->code != OP_SCRATCH && is_made_in_batch(plan, op->operands.at[0], step->batch))) {
    return "";
  }
  bool is_update = op->code == OP_UPDATE || op->code == OP_UPDATE_VIEW;
  bool is_in_place = is_update && is_expanded(plan, op->operands.at[0], depth);
  if (is_tiny(result->type.sizes) && !is_in_place) {
    return "";
  }
  if (is_update) {
    step->is_worthwhile = !is_in_place || !is_tiny(op_value(op, LABEL_VALUE)->type.sizes);
  } else {
    step->is_worthwhile = op->code == OP_COPY;
  }
  hoist_sizes(plan, op->operands);
  hoist_sizes(plan, op->results);
  return NULL;
}

static const char *plan_ordering(Plan *plan, const Op *op, Step *step, size_t depth) {
  if (!are_regular(plan, op->operands, depth) || !are_regular(plan, op->results, depth)) {
    return IRREGULAR;
  }
  hoist_sizes(plan, op->operands);
  hoist_sizes(plan, op->results);
  step->is_worthwhile = true;
  return NULL;
}

const char *plan_parallel(Plan *plan, Op *op, Step *step, size_t depth) {
  if (op != plan->root && op->code != OP_CLOSE && op_has_flag(op, FLAG_SEQUENTIAL)) {
    return "it is marked #[sequential]";
  }
  switch (op->code) {
  case OP_SEGMAP:
  case OP_SEGREDUCE:
  case OP_SEGSCAN:
    return plan_segop(plan, op, step, depth);
  case OP_SORT:
  case OP_TOPK:
    return plan_ordering(plan, op, step, depth);
  case OP_IF:
    return plan_branch(plan, op, step, depth);
  case OP_FOR:
  case OP_WHILE:
    return plan_loop(plan, op, step, depth);
  case OP_OPEN:
    return plan_open(plan, op, depth);
  case OP_CLOSE:
    return plan_step(plan, accumulator_scope(op->operands.at[0]))->reason;
  case OP_UPDATE:
  case OP_UPDATE_VIEW:
  case OP_RESHAPE:
  case OP_SCRATCH:
  case OP_COPY:
  case OP_OPAQUE:
    return plan_array_op(plan, op, step, depth);
  default:
    return "";
  }
}
