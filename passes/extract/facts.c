// What the rules of `extract` know about values: which are invariant, regular, or updated in place.
#include "ir/analysis/aliases.h"
#include "ir/walk.h"
#include "passes/extract/rules.h"

// Contributions must be made by every point of the nest, so no accumulator counts as invariant.
bool is_invariant(const Distribution *plan, const Value *value) {
  if (value_is_constant(value)) {
    return true;
  }
  return value->type.scalar != SCALAR_ACC &&
         (set_has(&facts_of(plan)->invariant, value) || !value_is_inside_op(value, plan->root));
}

bool are_invariant(const Distribution *plan, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!is_invariant(plan, values.at[i])) {
      return false;
    }
  }
  return true;
}

// Whether the host could run the op, and so far does not.
static bool is_hoistable(const Distribution *plan, const Op *op) {
  return op && set_has(&facts_of(plan)->invariant, op) && !has_role(plan, op, ROLE_HOST);
}

bool are_on_host(const Distribution *plan, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (is_hoistable(plan, value_binder(values.at[i])->op)) {
      return false;
    }
  }
  return are_invariant(plan, values);
}

bool are_regular(const Distribution *plan, Values values, size_t depth) {
  for (size_t i = 0; i < values.count; i++) {
    if (!are_invariant(plan, values.at[i]->type.sizes) ||
        depth + value_rank(values.at[i]) > MAX_SOURCE_RANK) {
      return false;
    }
  }
  return true;
}

bool is_made_in_batch(const Distribution *plan, Value *array, size_t batch) {
  const Op *op = viewed_array(array)->op;
  return has_role(plan, op, ROLE_SEQUENTIAL) && op_plan(plan, op)->batch == batch;
}

bool is_gathered(const Distribution *plan, Value *value, size_t batch) {
  return !is_tiny(value->type.sizes) && !is_made_in_batch(plan, value, batch);
}

bool is_expanded(const Distribution *plan, const Value *array, size_t depth) {
  const RegionPlan *whole = region_plan(plan, value_region(array));
  return whole && whole->depth == depth &&
         (!array->op || has_role(plan, array->op, ROLE_DISTRIBUTED));
}

// Adds to `found` the ops that give those of the values that vary. Returns false if the host could
// not run one of them, whatever its operands were.
static bool find_varying_ops(const Distribution *plan, Values values, Map *seen, Ops *found) {
  for (size_t i = 0; i < values.count; i++) {
    Op *op = value_binder(values.at[i])->op;
    if (value_is_token(values.at[i]) || is_invariant(plan, values.at[i])) {
      continue;
    }
    if (!op || !op_plan(plan, op) || op->code == OP_OPEN || map_get(&plan->refusals, op) ||
        set_has_any(&facts_of(plan)->updated, op->results)) {
      return false;
    }
    if (set_add(seen, op)) {
      VECTOR_PUSH(plan->arena, found, op);
    }
  }
  return true;
}

bool demand_invariant(Distribution *plan, Values values) {
  Map seen = {.arena = plan->arena};
  Ops found = {0};
  bool only_guards_vary = find_varying_ops(plan, values, &seen, &found);
  for (size_t i = 0; only_guards_vary && i < found.count; i++) {
    only_guards_vary = find_varying_ops(plan, op_plan(plan, found.at[i])->free, &seen, &found);
  }
  for (size_t i = 0; only_guards_vary && i < found.count; i++) {
    plan->is_stale |= set_add(&facts_of(plan)->wanted, found.at[i]);
  }
  return only_guards_vary && found.count == 0;
}

void hoist_op(Distribution *plan, const Op *op) {
  Ops pending = {0};
  VECTOR_PUSH(plan->arena, &pending, (Op *)op);
  while (pending.count > 0) {
    const Op *next = pending.at[--pending.count];
    if (!is_hoistable(plan, next)) {
      continue;
    }
    OpPlan *planned = op_plan(plan, next);
    planned->role = ROLE_HOST;
    for (size_t i = 0; i < planned->free.count; i++) {
      VECTOR_PUSH(plan->arena, &pending, value_binder(planned->free.at[i])->op);
    }
  }
}

void hoist_values(Distribution *plan, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    hoist_op(plan, value_binder(values.at[i])->op);
  }
}

typedef struct {
  Map *seen;
  Values found;
} UpdateSearch;

static void reach(UpdateSearch *search, Value *array) {
  if (set_add(search->seen, array)) {
    VECTOR_PUSH(search->seen->arena, &search->found, array);
  }
}

static bool reach_destinations(Op *op, void *search) {
  Values destinations = op_destinations(op);
  for (size_t i = 0; i < destinations.count; i++) {
    reach(search, destinations.at[i]);
  }
  return false;
}

// Reaches the arrays whose storage this one may have.
static void reach_sources(UpdateSearch *search, const Value *array) {
  const Op *op = array->op ? array->op : array->region->parent;
  size_t position = array->position;
  if (!op) {
    return;
  }
  if (op_gives_alias(op)) {
    reach(search, op->operands.at[0]);
  }
  switch (op->code) {
  case OP_UPDATE:
  case OP_UPDATE_VIEW:
    reach(search, op->operands.at[0]);
    break;
  case OP_CLOSE:
    reach(search, accumulator_scope(op->operands.at[0])->operands.at[position]);
    break;
  case OP_IF:
    reach(search, op->regions.at[0]->yields.at[position]);
    reach(search, op->regions.at[1]->yields.at[position]);
    break;
  case OP_FOR:
  case OP_WHILE:
    position = array->op ? position : carried_position(array);
    reach(search, loop_carried(loop_body(op)).at[position]);
    reach(search, loop_inits(op).at[position]);
    reach(search, loop_body(op)->yields.at[position]);
    break;
  default:
    break;
  }
}

Values find_updated(Map *seen, Op *op) {
  UpdateSearch search = {.seen = seen};
  walk_op(op, reach_destinations, &search);
  for (size_t i = 0; i < search.found.count; i++) {
    reach_sources(&search, search.found.at[i]);
  }
  return search.found;
}
