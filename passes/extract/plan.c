// Plans the regions of a nest. Each attempt is hopeful: it makes parallel whatever has not been
// refused, and takes what a loop carries to be invariant until shown otherwise. An attempt that
// learns nothing new is the plan.
#include "passes/extract/plan.h"

#include "ir/analysis/queries.h"
#include "ir/guards.h"
#include "ir/walk.h"

enum {
  MAX_REPEATED_COST = 24,
  DIVISION_COST = 4
};

void refuse(Plan *plan, const Op *op, const char *reason) {
  if (op->code == OP_CLOSE) {
    op = accumulator_scope(op->operands.at[0]);
  }
  if (!map_get(&plan->refusals, op)) {
    map_put(&plan->refusals, op, (void *)reason);
    plan->is_stale = true;
  }
}

static bool is_worth_a_kernel(Op *op) {
  return op_contains_kernel(op) && (!op_is_segop(op) || !is_tiny(op_inputs(op)));
}

// An op whose guards vary is worth a cut between two kernels only if it is kernels itself. An array
// that is updated is not shared, since each point of the nest would then need a copy.
static bool can_run_on_host(const Plan *plan, Op *op, const Step *step) {
  if (op->code == OP_OPEN || !are_invariant(plan, without_tokens(plan->arena, step->free))) {
    return false;
  }
  if (!are_invariant(plan, step->free) &&
      (!is_worth_a_kernel(op) || map_get(&plan->refusals, op))) {
    return false;
  }
  return !set_has_any(&plan->updated, op->results);
}

// Other invariant ops wait until the host needs them: to read an array it must wait for the device.
static bool belongs_on_host(const Plan *plan, Op *op, const Step *step) {
  if (op_is_guard(op)) {
    return true;
  }
  if (op_contains_kernel(op)) {
    return is_worth_a_kernel(op);
  }
  return are_on_host(plan, step->free) && op_is_speculatable(op);
}

// Whether a read of the array may move past any later op of the nest.
static bool is_unchanged(const Plan *plan, Value *array) {
  const Value *base = viewed_array(array);
  return plan->updated.count == 0 || !value_is_inside_op(base, plan->root) ||
         (base->op && op_is_segop(base->op) && !set_has(&plan->updated, base));
}

// Returns 0 for an op that should run only once. A view is no work, and reads nothing.
static size_t repetition_cost(const Plan *plan, const Op *op, const Step *step) {
  if (op->code == OP_VIEW) {
    return 1;
  }
  bool is_cheap = opcode_is_scalar(op->code) && !op_calls_library(op);
  if (!is_cheap && !(op->code == OP_INDEX && is_unchanged(plan, op->operands.at[0]))) {
    return 0;
  }
  size_t cost = op_has_trait(op, TRAIT_DIVIDES) ? DIVISION_COST : 1;
  for (size_t i = 0; i < step->free.count; i++) {
    Value *value = step->free.at[i];
    if (!value_is_token(value) && is_made_in_batch(plan, value_binder(value), step->batch)) {
      return 0;
    }
    const Step *source = value->op ? plan_step(plan, value->op) : NULL;
    cost += source && source->role == ROLE_REPEATED ? source->cost : 0;
  }
  return cost <= MAX_REPEATED_COST ? cost : 0;
}

// Whether a thread makes the op's result about as fast as it could copy it.
static bool is_light(const Op *op) {
  if (op->code == OP_SEGMAP) {
    return !region_contains_trait(op->regions.at[0], TRAIT_REPEATS);
  }
  return op->regions.count == 0 && op->code != OP_CLOSE;
}

static bool is_loop_around(const Op *loop, const Op *op) {
  const Op *outer = op->parent->parent;
  while (outer && outer != loop && !op_is_segop(outer)) {
    outer = outer->parent->parent;
  }
  return loop && outer == loop && op_is_loop(loop);
}

// A thread must copy a stored array before it updates it. That must not happen in each iteration of
// a loop, and is pointless when the thread could as well have made the array.
static void claim_destinations(Plan *plan, Op *op, const Op *last_parallel) {
  Values arrays = find_updated(&plan->claimed, op);
  for (size_t i = 0; i < arrays.count; i++) {
    const Value *array = arrays.at[i];
    if (!value_is_inside_op(array, plan->root)) {
      continue;
    }
    if (!array->op && is_loop_around(array->region->parent, op)) {
      refuse(plan, array->region->parent,
             "it carries an array that sequential code updates in place");
    } else if (array->op && array->op == last_parallel && is_light(last_parallel)) {
      refuse(plan, last_parallel, "sequential code updates its result in place");
    }
  }
}

static void plan_op(Plan *plan, Op *op, Step *step, size_t depth) {
  step->is_invariant = can_run_on_host(plan, op, step);
  step->cost = repetition_cost(plan, op, step);
  step->role = step->cost > 0 ? ROLE_REPEATED : ROLE_SERIAL;
  if (step->is_invariant) {
    set_add_all(&plan->invariant, with_owned_sizes(plan->arena, op->results));
    if (op->token) {
      set_add(&plan->invariant, op->token);
    }
    step->is_late = !are_invariant(plan, step->free);
    step->reason = "it is too small to be worth a kernel";
    if (belongs_on_host(plan, op, step)) {
      hoist_op(plan, op);
    }
  } else if (step->role == ROLE_SERIAL) {
    step->reason = map_get(&plan->refusals, op);
    step->reason = step->reason ? step->reason : plan_parallel(plan, op, step, depth);
    step->role = step->reason ? ROLE_SERIAL : ROLE_PARALLEL;
  }
}

// An accumulator is distributed only for the sake of what lies between its open and its close.
static void refuse_idle_accumulators(Plan *plan, const Region *region) {
  size_t last_worthwhile = 0;
  FOR_EACH_OP (op, region) {
    const Step *step = plan_step(plan, op);
    if (step->role != ROLE_PARALLEL) {
      continue;
    }
    last_worthwhile = step->is_worthwhile ? step->position : last_worthwhile;
    if (op->code == OP_CLOSE &&
        last_worthwhile < plan_step(plan, accumulator_scope(op->operands.at[0]))->position) {
      refuse(plan, op, "");
    }
  }
}

Scope *plan_roles(Plan *plan, const Region *region, size_t depth) {
  Scope *scope = ARENA_NEW(plan->arena, Scope);
  *scope = (Scope){.depth = depth, .last_batch = ++plan->batch_count};
  map_put(&plan->scopes, region, scope);
  const Op *last_parallel = NULL;
  FOR_EACH_OP (op, region) {
    Step *step = ARENA_NEW(plan->arena, Step);
    *step = (Step){.position = ++scope->op_count,
                   .batch = scope->last_batch,
                   .free = op_free_values(plan->arena, op)};
    map_put(&plan->steps, op, step);
    plan_op(plan, op, step, depth);
    if (ends_batch(step)) {
      scope->last_batch = ++plan->batch_count;
    }
    if (step->role == ROLE_PARALLEL) {
      last_parallel = op;
      scope->is_worthwhile = scope->is_worthwhile || step->is_worthwhile;
    } else if (step->role == ROLE_SERIAL) {
      claim_destinations(plan, op, last_parallel);
    }
  }
  refuse_idle_accumulators(plan, region);
  return scope;
}

static void note_uses(Map *last_uses, Values values, size_t position) {
  for (size_t i = 0; i < values.count; i++) {
    size_t *last = map_get(last_uses, values.at[i]);
    if (!last) {
      last = ARENA_NEW(last_uses->arena, size_t);
      map_put(last_uses, values.at[i], last);
    }
    *last = position > *last ? position : *last;
  }
}

static size_t last_use(const Map *last_uses, const Value *value) {
  const size_t *last = map_get(last_uses, value);
  return last ? *last : 0;
}

static void keep_until(Plan *plan, const Op *op, Value *value, size_t position) {
  if (is_invariant(plan, value)) {
    hoist_op(plan, op);
    return;
  }
  bool is_accumulator = value->type.scalar == SCALAR_ACC;
  if (!is_accumulator && are_regular(plan, VALUES(value), plan_scope(plan, op->parent)->depth)) {
    set_add(&plan->stored, value);
    hoist_values(plan, value->type.sizes);
    return;
  }
  for (; op && plan_step(plan, op)->position <= position; op = op->next) {
    if (ends_batch(plan_step(plan, op))) {
      refuse(plan, op,
             is_accumulator ? "it runs while an accumulator that is private to a thread is open"
                            : "it needs, or must run beside, an array whose size varies within "
                              "the enclosing map");
    }
  }
}

void plan_storage(Plan *plan, const Region *region) {
  const Scope *scope = plan_scope(plan, region);
  Map last_uses = {.arena = plan->arena};
  // Gathers come after the last batch.
  size_t next_kernel = scope->op_count + 1;
  for (size_t i = 0; i < region->yields.count; i++) {
    bool is_late = is_gathered(plan, region->yields.at[i], scope->last_batch);
    note_uses(&last_uses, values_slice(region->yields, i, 1), scope->op_count + is_late);
  }
  FOR_EACH_OP_REVERSE (op, region) {
    const Step *step = plan_step(plan, op);
    if (ends_batch(step)) {
      next_kernel = step->position;
    }
    if (step->role == ROLE_REPEATED) {
      note_uses(&last_uses, step->free, last_use(&last_uses, op->results.at[0]));
      continue;
    }
    Values results = with_owned_sizes(plan->arena, op->results);
    for (size_t i = 0; i < results.count && step->role == ROLE_SERIAL; i++) {
      size_t last = last_use(&last_uses, results.at[i]);
      if (last >= next_kernel) {
        keep_until(plan, op, results.at[i], last);
      }
    }
    note_uses(&last_uses, step->free, step->position);
  }
}

Plan *plan_nest(Arena *arena, Op *root) {
  const Map empty = {.arena = arena};
  Plan *plan = ARENA_NEW(arena, Plan);
  *plan =
      (Plan){.arena = arena, .root = root, .updated = empty, .refusals = empty, .varying = empty};
  find_updated(&plan->updated, root);
  do {
    plan->is_stale = false;
    plan->steps = plan->scopes = plan->invariant = plan->stored = plan->claimed = empty;
    Step step = {0};
    plan_parallel(plan, root, &step, 0);
  } while (plan->is_stale);
  return plan;
}
