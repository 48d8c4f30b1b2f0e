// What the planner knows about values: which are invariant, regular, small, or updated in place.
#include "ir/analysis/queries.h"
#include "ir/walk.h"
#include "passes/extract/plan.h"

enum {
  // Up to this many elements cost a thread less than storing them for another kernel does.
  MAX_TINY_ELEMENTS = 8
};

// Contributions must be made by every point of the nest, so no accumulator counts as invariant.
bool is_invariant(const Plan *plan, const Value *value) {
  if (value_is_constant(value)) {
    return true;
  }
  return value->type.scalar != SCALAR_ACC &&
         (set_has(&plan->invariant, value) || !value_is_inside_op(value, plan->root));
}

bool are_invariant(const Plan *plan, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!is_invariant(plan, values.at[i])) {
      return false;
    }
  }
  return true;
}

static Op *defining_op(const Value *value) {
  return value->owner ? value->owner->op : value->op;
}

bool are_on_host(const Plan *plan, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    const Op *op = defining_op(values.at[i]);
    const Step *step = op ? plan_step(plan, op) : NULL;
    if (step && step->is_invariant && step->role != ROLE_HOST) {
      return false;
    }
  }
  return are_invariant(plan, values);
}

bool are_regular(const Plan *plan, Values values, size_t depth) {
  for (size_t i = 0; i < values.count; i++) {
    if (!are_invariant(plan, values.at[i]->type.sizes) ||
        depth + value_rank(values.at[i]) > MAX_SOURCE_RANK) {
      return false;
    }
  }
  return true;
}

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

bool is_made_in_batch(const Plan *plan, Value *array, size_t batch) {
  const Op *op = viewed_array(array)->op;
  const Step *step = op ? plan_step(plan, op) : NULL;
  return step && step->role == ROLE_SERIAL && step->batch == batch;
}

bool is_gathered(const Plan *plan, Value *value, size_t batch) {
  return !is_tiny(value->type.sizes) && !is_made_in_batch(plan, value, batch);
}

void hoist_op(Plan *plan, const Op *op) {
  Ops pending = {0};
  VECTOR_PUSH(plan->arena, &pending, (Op *)op);
  while (pending.count > 0) {
    const Op *next = pending.at[--pending.count];
    Step *step = next ? plan_step(plan, next) : NULL;
    if (!step || !step->is_invariant || step->role == ROLE_HOST) {
      continue;
    }
    step->role = ROLE_HOST;
    for (size_t i = 0; i < step->free.count; i++) {
      VECTOR_PUSH(plan->arena, &pending, defining_op(step->free.at[i]));
    }
  }
}

void hoist_values(Plan *plan, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    hoist_op(plan, defining_op(values.at[i]));
  }
}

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
