// Arrays are joined into sets wherever one may stand for another: views, the arms of branches, and
// what loops and operators carry. The result of an update starts a new set, since reading it cannot
// keep the old contents alive.
#include "ir/analysis/aliases.h"

#include "ir/walk.h"

// A node of a union-find forest. Only a root has updates.
typedef struct AliasSet {
  struct AliasSet *parent;
  VECTOR(size_t) updates; // The numbers of the ops that update it, in order.
} AliasSet;

static AliasSet *root_of(AliasSet *set) {
  while (set && set->parent != set) {
    set->parent = set->parent->parent;
    set = set->parent;
  }
  return set;
}

static AliasSet *alias_set_of(Aliases *aliases, const Value *array) {
  AliasSet *set = map_get(&aliases->sets, array);
  if (!set) {
    set = ARENA_NEW(aliases->arena, AliasSet);
    set->parent = set;
    map_put(&aliases->sets, array, set);
  }
  return root_of(set);
}

// Joins the arrays of `first` with those at the same places in `second`, which may have more.
static void join(Aliases *aliases, Values first, Values second) {
  for (size_t i = 0; i < first.count; i++) {
    if (value_is_array(first.at[i])) {
      AliasSet *root = alias_set_of(aliases, second.at[i]);
      alias_set_of(aliases, first.at[i])->parent = root;
    }
  }
}

// An operator may give either operand or the neutral element, so all of them share one set.
static void join_operator(Aliases *aliases, const Op *op, Values operands) {
  const Region *combine = op_operator(op);
  if (!combine) {
    return;
  }
  Values neutral = op_group(op, LABEL_INIT);
  size_t count = combine->parameters.count;
  join(aliases, neutral, values_drop(combine->parameters, count - 2 * neutral.count));
  join(aliases, neutral, values_drop(combine->parameters, count - neutral.count));
  join(aliases, neutral, combine->yields);
  join(aliases, neutral, operands);
}

static void join_loop(Aliases *aliases, const Op *loop) {
  join(aliases, loop->results, loop_inits(loop));
  join(aliases, loop->results, loop_body(loop)->yields);
  for (size_t i = 0; i < loop->regions.count; i++) {
    join(aliases, loop->results, loop_carried(loop->regions.at[i]));
  }
}

static bool join_aliases(Op *op, void *aliases) {
  if (op_gives_alias(op)) {
    join(aliases, op->results, op->operands);
  }
  switch (op->code) {
  case OP_IF:
    join(aliases, op->results, op->regions.at[0]->yields);
    join(aliases, op->results, op->regions.at[1]->yields);
    break;
  case OP_FOR:
  case OP_WHILE:
    join_loop(aliases, op);
    break;
  case OP_SEGREDUCE:
    join_operator(aliases, op, op->regions.at[0]->yields);
    join(aliases, op_group(op, LABEL_INIT), op->results);
    break;
  case OP_SEGSCAN:
    join_operator(aliases, op, op->regions.at[0]->yields);
    join(aliases, op_group(op, LABEL_INIT),
         values_drop(scan_last_region(op)->parameters, op_inputs(op).count));
    break;
  case OP_CONTRIBUTE:
    join_operator(aliases, accumulator_scope(op->operands.at[0]), op_group(op, LABEL_VALUES));
    break;
  default:
    break;
  }
  return false;
}

// Numbers the ops from `next`, and returns the first number that is left.
static size_t record_updates(Aliases *aliases, const Region *region, size_t next) {
  FOR_EACH_OP (op, region) {
    OpSpan *span = ARENA_NEW(aliases->arena, OpSpan);
    map_put(&aliases->spans, op, span);
    span->first = next++;
    Values destinations = op_destinations(op);
    for (size_t i = 0; i < destinations.count; i++) {
      AliasSet *set = alias_set_of(aliases, destinations.at[i]);
      VECTOR_PUSH(aliases->arena, &set->updates, span->first);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      next = record_updates(aliases, op->regions.at[i], next);
    }
    span->last = next - 1;
  }
  return next;
}

bool op_has_destination(const Op *op) {
  return op_destinations(op).count > 0;
}

Value *viewed_array(Value *value) {
  while (value_defined_by(value, OP_VIEW)) {
    value = value->op->operands.at[0];
  }
  return value;
}

bool window_is_one_to_one(Window window) {
  for (size_t k = 0; k < window.shape.count; k++) {
    bool moves = window.step.at[k]->kind == VALUE_LITERAL && window.step.at[k]->bits != 0;
    if (!value_is_integer(window.shape.at[k], 1) &&
        (!moves || values_contain(values_slice(window.axes, 0, k), window.axes.at[k]))) {
      return false;
    }
  }
  return true;
}

static Aliases no_aliases(Arena *arena, const Module *module) {
  return (Aliases){arena, {.arena = arena}, {.arena = arena}, module->value_count};
}

Aliases aliases_within(Arena *arena, const Module *module, const Region *region) {
  Aliases aliases = no_aliases(arena, module);
  walk_region(region, join_aliases, &aliases);
  record_updates(&aliases, region, 0);
  return aliases;
}

Aliases aliases_find(Arena *arena, const Function *function) {
  return function->level == LEVEL_SEGOP ? aliases_within(arena, function->module, function->body)
                                        : no_aliases(arena, function->module);
}

bool may_be_updated(const Aliases *aliases, const Value *array) {
  const AliasSet *set = root_of(map_get(&aliases->sets, array));
  return array->id >= aliases->value_count || (set && set->updates.count > 0);
}

OpSpan op_span(const Aliases *aliases, const Op *op) {
  return *(OpSpan *)map_get(&aliases->spans, op);
}

size_t next_update(const Aliases *aliases, const Value *array, const Op *op) {
  const AliasSet *set = root_of(map_get(&aliases->sets, array));
  if (!set) {
    return NEVER;
  }
  size_t last = op_span(aliases, op).last;
  size_t low = 0;
  size_t high = set->updates.count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (set->updates.at[middle] > last) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low < set->updates.count ? set->updates.at[low] : NEVER;
}

size_t next_update_of_own(const Aliases *aliases, const Op *root, const Op *op, size_t rank) {
  Values used = op_free_values(aliases->arena, op);
  size_t first = NEVER;
  for (size_t i = 0; i < used.count; i++) {
    const Value *array = viewed_array(used.at[i]);
    if (value_rank(array) >= rank && value_is_inside_op(array, root)) {
      size_t update = next_update(aliases, used.at[i], op);
      first = update < first ? update : first;
    }
  }
  return first;
}
