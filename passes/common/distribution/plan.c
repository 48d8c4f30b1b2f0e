// A plan is made in attempts. Each is optimistic, and distributes whatever has not been refused.
// Only afterwards can it see what that would have to store, and so refuse more. Refusals are never
// taken back, so the attempts end, and the first that learns nothing new is the plan.
#include "passes/common/distribution/plan.h"

#include "ir/analysis/costs.h"
#include "ir/analysis/digits.h"
#include "ir/analysis/segops.h"
#include "ir/walk.h"

enum {
  // Up to this many elements cost a thread less than storing them for another kernel does.
  MAX_TINY_ELEMENTS = 8
};

bool is_tiny(Values sizes) {
  int64_t elements = 1;
  for (size_t i = 0; i < sizes.count && elements <= MAX_TINY_ELEMENTS; i++) {
    if (sizes.at[i]->kind != VALUE_LITERAL || sizes.at[i]->bits > MAX_TINY_ELEMENTS) {
      return false;
    }
    elements *= value_integer(sizes.at[i]);
  }
  return elements <= MAX_TINY_ELEMENTS;
}

bool is_tiny_segop(const Op *op) {
  Values space = op_inputs(op);
  if (op->code != OP_SEGREDUCE || space.count > 1 || space.at[0]->kind != VALUE_LITERAL) {
    return is_tiny(space);
  }
  Digits digits = find_digits(&op->parent->function->module->arena, op);
  for (size_t i = 0; i < digits.list.count; i++) {
    if (digits.list.at[i].size.scale > MAX_TINY_ELEMENTS) {
      return false;
    }
  }
  return true;
}

Values parallel_sizes(const Op *op) {
  if (op_is_segop(op)) {
    return is_tiny_segop(op) ? NO_VALUES : op_inputs(op);
  }
  if (op_is_kernel(op)) {
    Values sizes = op->operands.at[0]->type.sizes;
    return is_tiny(sizes) ? NO_VALUES : sizes;
  }
  Values written = op->code == OP_COPY          ? op->results
                   : op->code == OP_UPDATE_VIEW ? op_group(op, LABEL_VALUE)
                                                : NO_VALUES;
  return written.count > 0 && !fits_registers(written.at[0]->type) ? written.at[0]->type.sizes
                                                                   : NO_VALUES;
}

void remark_sequential(Pass *pass, const Op *op, const char *reason) {
  pass_remark(pass, REMARK_MISSED, op->attributes.location, "%s runs sequentially in a thread: %s",
              source_name(op), reason);
}

// Roles.

// An accumulator's `open` and `close` always have the same role, which is decided at the `open`.
const char *refuse(Distribution *plan, const Op *op, const char *reason) {
  if (op->code == OP_CLOSE) {
    op = accumulator_scope(op->operands.at[0]);
  }
  if (!map_get(&plan->refusals, op)) {
    map_put(&plan->refusals, op, (void *)reason);
    plan->is_stale = true;
  }
  return reason;
}

size_t repeated_cost(const Distribution *plan, const Value *value) {
  return has_role(plan, value->op, ROLE_REPEATED) ? op_plan(plan, value->op)->cost : 0;
}

static const char *why_not_distributed(Distribution *plan, Op *op, OpPlan *planned) {
  if (op->code == OP_CLOSE) {
    return op_plan(plan, accumulator_scope(op->operands.at[0]))->reason;
  }
  const char *refusal = map_get(&plan->refusals, op);
  return refusal ? refusal : plan->rules->try_distribute(plan, op, planned);
}

static void choose_role(Distribution *plan, Op *op, OpPlan *planned) {
  const DistributionRules *rules = plan->rules;
  planned->cost = rules->repetition_cost(plan, op);
  planned->role = planned->cost > 0 ? ROLE_REPEATED : ROLE_SEQUENTIAL;
  bool is_invariant = rules->plan_invariant && rules->plan_invariant(plan, op);
  if (is_invariant || planned->role == ROLE_REPEATED) {
    return;
  }
  planned->reason = why_not_distributed(plan, op, planned);
  if (!planned->reason) {
    planned->role = ROLE_DISTRIBUTED;
    planned->is_cut = true;
  }
}

RegionPlan *plan_roles(Distribution *plan, const Region *region, size_t depth) {
  RegionPlan *whole = ARENA_NEW(plan->arena, RegionPlan);
  *whole = (RegionPlan){.depth = depth, .last_batch = ++plan->batch_count};
  map_put(&plan->regions, region, whole);
  FOR_EACH_OP (op, region) {
    OpPlan *planned = ARENA_NEW(plan->arena, OpPlan);
    *planned = (OpPlan){.position = ++whole->op_count,
                        .batch = whole->last_batch,
                        .free = op_free_values(plan->arena, op)};
    map_put(&plan->ops, op, planned);
    choose_role(plan, op, planned);
    if (planned->is_cut) {
      whole->last_batch = ++plan->batch_count;
    }
    if (planned->role == ROLE_DISTRIBUTED) {
      VECTOR_PUSH(plan->arena, &plan->distributed, op);
      whole->last_distributed = op;
      whole->is_worthwhile |= planned->is_worthwhile;
    } else if (planned->role == ROLE_SEQUENTIAL && plan->rules->note_sequential) {
      plan->rules->note_sequential(plan, op);
    }
  }
  return whole;
}

// Storage.

Values with_owned_sizes(Arena *arena, Values values) {
  Values all = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    VECTOR_PUSH(arena, &all, values.at[i]);
    for (size_t axis = 0; axis < value_rank(values.at[i]); axis++) {
      if (value_owns_size(values.at[i], axis)) {
        VECTOR_PUSH(arena, &all, value_size(values.at[i], axis));
      }
    }
  }
  return all;
}

// A position in the value's own region, or 0 if nothing needs it.
static size_t last_use(const Distribution *plan, const Value *value) {
  const size_t *last = map_get(&plan->last_uses, value);
  return last ? *last : 0;
}

// A stored array is found through its sizes, so those are needed for as long as it is.
static void need_until(Distribution *plan, const Region *region, Values values, size_t position) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_region(values.at[i]) == region && last_use(plan, values.at[i]) < position) {
      size_t *last = ARENA_NEW(plan->arena, size_t);
      *last = position;
      map_put(&plan->last_uses, values.at[i], last);
      need_until(plan, region, values.at[i]->type.sizes, position);
    }
  }
}

bool is_stored(const Distribution *plan, const Value *value) {
  const Op *op = value_binder(value)->op;
  return has_role(plan, op, ROLE_SEQUENTIAL) &&
         last_use(plan, value) >= op_plan(plan, op)->next_cut;
}

Values results_needed_after(const Distribution *plan, Ops ops, size_t position) {
  Values needed = NO_VALUES;
  for (size_t i = 0; i < ops.count; i++) {
    Values results = with_owned_sizes(plan->arena, ops.at[i]->results);
    for (size_t k = 0; k < results.count; k++) {
      if (last_use(plan, results.at[k]) > position) {
        VECTOR_PUSH(plan->arena, &needed, results.at[k]);
      }
    }
  }
  return needed;
}

// What cannot be stored stays in its thread, so nothing may be cut off while it lives.
static void store_or_refuse(Distribution *plan, const Op *op, Value *value) {
  const char *reason = value->type.scalar == SCALAR_ACC
                           ? "it runs while an accumulator that is private to a thread is open"
                           : plan->rules->try_store(plan, value);
  for (; reason && op && op_plan(plan, op)->position <= last_use(plan, value); op = op->next) {
    if (op_plan(plan, op)->is_cut) {
      refuse(plan, op, reason);
    }
  }
}

// A backward walk, so that all uses of an op's results are known when it is reached.
void plan_storage(Distribution *plan, const Region *region) {
  const RegionPlan *whole = region_plan(plan, region);
  for (size_t i = 0; i < region->yields.count; i++) {
    bool is_late = !plan->rules->is_yielded_late ||
                   plan->rules->is_yielded_late(plan, region->yields.at[i], whole->last_batch);
    need_until(plan, region, values_slice(region->yields, i, 1), whole->op_count + is_late);
  }
  size_t next_cut = whole->op_count + 1;
  FOR_EACH_OP_REVERSE (op, region) {
    OpPlan *planned = op_plan(plan, op);
    planned->next_cut = next_cut;
    next_cut = planned->is_cut ? planned->position : next_cut;
    Values results = with_owned_sizes(plan->arena, op->results);
    for (size_t i = 0; i < results.count; i++) {
      Value *result = results.at[i];
      if (planned->role == ROLE_REPEATED) {
        need_until(plan, region, planned->free, last_use(plan, result));
      } else if (planned->role == ROLE_DISTRIBUTED) {
        need_until(plan, region, result->type.sizes, planned->position);
      } else if (is_stored(plan, result)) {
        store_or_refuse(plan, op, result);
      }
    }
    if (planned->role != ROLE_REPEATED) {
      need_until(plan, region, planned->free, planned->position);
    }
  }
}

Distribution *plan_distribution(Pass *pass, Op *root, const DistributionRules *rules, void *state) {
  const Map empty = {.arena = pass->scratch};
  Distribution *plan = ARENA_NEW(pass->scratch, Distribution);
  *plan = (Distribution){pass, pass->scratch, root, rules, state, .refusals = empty};
  do {
    plan->is_stale = false;
    plan->ops = plan->regions = plan->last_uses = empty;
    plan->distributed.count = 0;
    rules->plan_root(plan);
  } while (plan->is_stale);
  return plan;
}
