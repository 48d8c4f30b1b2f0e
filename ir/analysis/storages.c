#include "ir/analysis/storages.h"

#include "ir/analysis/aliases.h"
#include "ir/walk.h"

enum {
  // An array that comes through more branches than this is copied in the last one that is seen.
  MAX_BRANCHES_FOLLOWED = 64,
  MAX_RESULTS = 64, // As many as a ResultSet has bits.
};

// An array from outside the root is a storage.
ArrayFacts *array_facts(Storages *traced, const Value *array) {
  ArrayFacts *facts = map_get(&traced->facts, array);
  if (!facts) {
    facts = ARENA_NEW(traced->arena, ArrayFacts);
    map_put(&traced->facts, array, facts);
    if (traced->root->parent && value_is_array(array) && !value_is_inside(array, traced->root)) {
      add_storage(traced, (Value *)array, (Value *)array);
    }
  }
  return facts;
}

void add_storage(Storages *traced, Value *array, Value *storage) {
  ArrayFacts *facts = array_facts(traced, array);
  if (!values_contain(facts->storages, storage)) {
    VECTOR_PUSH(traced->arena, &facts->storages, storage);
    VECTOR_PUSH(traced->arena, &array_facts(traced, storage)->aliases, array);
    if (facts->is_live) {
      VECTOR_PUSH(traced->arena, &array_facts(traced, storage)->live_aliases, array);
    }
  }
}

static void share_storages(Storages *traced, Value *array, const Value *source) {
  const ArrayFacts *facts = array_facts(traced, source);
  array_facts(traced, array)->overlaps |= facts->overlaps;
  for (size_t i = 0; i < facts->storages.count; i++) {
    add_storage(traced, array, facts->storages.at[i]);
  }
}

static void give_own_storage(Storages *traced, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      add_storage(traced, values.at[i], values.at[i]);
    }
  }
}

bool is_loop_body(const Region *region) {
  return region->parent && op_is_loop(region->parent) && loop_body(region->parent) == region;
}

// The innermost region around this one that may run more than once, or the function's body.
static const Region *repeated_region(const Region *region) {
  while (region->parent && !op_has_trait(region->parent, TRAIT_REPEATS)) {
    region = region->parent->parent;
  }
  return region;
}

CopyReason why_read_only(Storages *traced, const Value *array, const Region *region) {
  const ArrayFacts *facts = array_facts(traced, array);
  const Region *scope = repeated_region(region);
  if (facts->overlaps) {
    return COPY_OF_OVERLAPPING;
  }
  for (size_t i = 0; i < facts->storages.count; i++) {
    const Value *storage = facts->storages.at[i];
    const Op *parent = storage->region ? storage->region->parent : NULL;
    if (!value_is_inside(storage, scope)) {
      return COPY_OF_OUTER;
    }
    if (storage->region && !parent) {
      return COPY_OF_ARGUMENT;
    }
    if (storage->region && !is_loop_body(storage->region)) {
      return COPY_OF_PARAMETER;
    }
  }
  return COPY_NEEDLESS;
}

// Expiry keeps lists of storages short. Each branch or loop of a chain may hand on its operand or
// make a new array, so the last result could be in any of their storages. But a storage has
// *expired* once only an op's results can still see it, and two that the same results see can never
// again be told apart. One of them then stands in for both.

// A bit for each of an op's results.
typedef uint64_t ResultSet;

static void use_at(Storages *traced, Values values, size_t time) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      ArrayFacts *facts = array_facts(traced, values.at[i]);
      facts->last_use = time > facts->last_use ? time : facts->last_use;
    }
  }
}

// Finds each array's last use, and returns the time at the region's end. What an accumulator's
// operator reads never expires, since the operator may run long after its op.
static size_t time_uses(Storages *traced, const Region *region, size_t time) {
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      time = time_uses(traced, op->regions.at[i], time);
    }
    use_at(traced, op->operands, ++time);
    if (op->code == OP_OPEN && op_operator(op)) {
      use_at(traced, region_free_values(traced->arena, op_operator(op)), SIZE_MAX);
    }
  }
  use_at(traced, region->yields, time + 1);
  return time;
}

// Keeps the arrays' storages from expiring before the arrays' last uses.
static void prolong_storages(Storages *traced, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    const ArrayFacts *array =
        value_is_array(arrays.at[i]) ? array_facts(traced, arrays.at[i]) : NULL;
    for (size_t k = 0; array && k < array->storages.count; k++) {
      ArrayFacts *storage = array_facts(traced, array->storages.at[k]);
      storage->expiry = array->last_use > storage->expiry ? array->last_use : storage->expiry;
    }
  }
}

// A storage from outside the code that repeats here, or a parameter of that code, decides whether
// an array may be written, and so never expires.
static bool has_expired(Storages *traced, const Value *storage, const Op *op) {
  const Region *scope = repeated_region(op->parent);
  return array_facts(traced, storage)->expiry <= traced->clock && storage->region != scope &&
         value_is_inside(storage, scope);
}

static ResultSet results_that_see(Storages *traced, const Value *storage, const Op *op) {
  ResultSet results = 0;
  for (size_t i = 0; i < op->results.count; i++) {
    if (values_contain(array_facts(traced, op->results.at[i])->storages, storage)) {
      results |= UINT64_C(1) << i;
    }
  }
  return results;
}

// Of the expired storages that the same results see, the newest stands in.
static Value *find_stand_in(Storages *traced, Value *storage, Values storages, const Op *op) {
  ResultSet results = results_that_see(traced, storage, op);
  Value *newest = storage;
  for (size_t i = 0; i < storages.count; i++) {
    Value *other = storages.at[i];
    if (other->id > newest->id && has_expired(traced, other, op) &&
        results_that_see(traced, other, op) == results) {
      newest = other;
    }
  }
  return newest;
}

static Values needed_storages(Storages *traced, const Value *result, const Op *op) {
  Values storages = array_facts(traced, result)->storages;
  Values needed = NO_VALUES;
  for (size_t i = 0; i < storages.count; i++) {
    Value *storage = storages.at[i];
    Value *stand_in =
        has_expired(traced, storage, op) ? find_stand_in(traced, storage, storages, op) : storage;
    if (stand_in == storage) {
      VECTOR_PUSH(traced->arena, &needed, storage);
    } else {
      array_facts(traced, stand_in)->stands_in = true;
    }
  }
  return needed;
}

// For an op that has just ended, before its results prolong anything.
static void forget_expired_storages(Storages *traced, const Op *op) {
  if ((op->code != OP_IF && !op_is_loop(op)) || op->results.count > MAX_RESULTS) {
    return;
  }
  Values needed[MAX_RESULTS];
  for (size_t i = 0; i < op->results.count; i++) {
    needed[i] = needed_storages(traced, op->results.at[i], op);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    array_facts(traced, op->results.at[i])->storages = needed[i];
  }
}

static Values stand_ins_among(Storages *traced, Values storages) {
  Values stand_ins = NO_VALUES;
  for (size_t i = 0; i < storages.count; i++) {
    if (array_facts(traced, storages.at[i])->stands_in) {
      VECTOR_PUSH(traced->arena, &stand_ins, storages.at[i]);
    }
  }
  return stand_ins;
}

// The walk.

// Where only one arm of a branch yields a read-only array, only that arm should pay for a copy.
static void copy_in_read_only_arm(Storages *traced, Value *array, const Region *user, int reach) {
  const Op *branch = value_defined_by(array, OP_IF);
  ArrayFacts *facts = array_facts(traced, array);
  if (!branch || reach == 0 || facts->has_arms_examined || !why_read_only(traced, array, user) ||
      repeated_region(branch->parent) != repeated_region(user)) {
    return;
  }
  facts->has_arms_examined = true;
  CopyReason reasons[2];
  for (size_t arm = 0; arm < 2; arm++) {
    Value *yielded = branch->regions.at[arm]->yields.at[array->position];
    copy_in_read_only_arm(traced, yielded, user, reach - 1);
    reasons[arm] = why_read_only(traced, yielded, user);
  }
  if (reasons[0] && reasons[1]) {
    return;
  }
  facts->storages = stand_ins_among(traced, facts->storages);
  facts->overlaps = false;
  for (size_t arm = 0; arm < 2; arm++) {
    Region *region = branch->regions.at[arm];
    Value **yielded = &region->yields.at[array->position];
    if (reasons[arm]) {
      NeededCopy copy = {reasons[arm], *yielded, yielded, region, .updated = *yielded};
      VECTOR_PUSH(traced->arena, &traced->copies, copy);
      facts->is_copied = true;
      add_storage(traced, array, array);
    } else {
      share_storages(traced, array, *yielded);
    }
  }
  prolong_storages(traced, VALUES(array));
}

// Notes that code in `user` updates the array. Only the parameters of the innermost loop around
// that code become owned: a loop that has ended does not own one because its result is updated.
static void mark_consumed(Storages *traced, Value *array, const Region *user) {
  copy_in_read_only_arm(traced, array, user, MAX_BRANCHES_FOLLOWED);
  Values storages = array_facts(traced, array)->storages;
  if (why_read_only(traced, array, user)) {
    return;
  }
  const Region *scope = repeated_region(user);
  for (size_t i = 0; i < storages.count; i++) {
    array_facts(traced, storages.at[i])->is_consumed |= storages.at[i]->region == scope;
  }
}

bool loop_owns(Storages *traced, const Op *loop, size_t position) {
  const Value *parameter = loop_carried(loop_body(loop)).at[position];
  return value_is_array(parameter) && array_facts(traced, parameter)->is_consumed;
}

// Owning one parameter consumes what is yielded for it, which may be another.
static void settle_ownership(Storages *traced, const Op *loop) {
  const Region *body = loop_body(loop);
  bool *is_settled = ARENA_ARRAY(traced->arena, bool, body->yields.count);
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = 0; i < body->yields.count; i++) {
      if (!is_settled[i] && loop_owns(traced, loop, i)) {
        mark_consumed(traced, body->yields.at[i], body);
        mark_consumed(traced, loop_inits(loop).at[i], loop->parent);
        is_settled[i] = changed = true;
      }
    }
  }
}

// A result that the loop does not own is whatever can reach it through the parameters.
static void trace_loop_result(Storages *traced, const Op *loop, Value *result, size_t position) {
  const Region *body = loop_body(loop);
  Value *parameter = loop_carried(body).at[position];
  if (values_contain(array_facts(traced, result)->storages, parameter)) {
    return;
  }
  add_storage(traced, result, parameter);
  share_storages(traced, result, loop_inits(loop).at[position]);
  const ArrayFacts *yielded = array_facts(traced, body->yields.at[position]);
  array_facts(traced, result)->overlaps |= yielded->overlaps;
  for (size_t i = 0; i < yielded->storages.count; i++) {
    Value *storage = yielded->storages.at[i];
    if (storage->region == body && !loop_owns(traced, loop, carried_position(storage))) {
      trace_loop_result(traced, loop, result, carried_position(storage));
    } else {
      add_storage(traced, result, storage);
    }
  }
}

static void trace_left_out(Storages *traced, const Op *op, Value *result) {
  Values used = op_free_values(traced->arena, op);
  for (size_t i = 0; i < used.count; i++) {
    if (value_is_array(used.at[i])) {
      share_storages(traced, result, used.at[i]);
    }
  }
}

static void trace_result(Storages *traced, const Op *op, Value *result) {
  if (op_gives_alias(op)) {
    share_storages(traced, result, op->operands.at[0]);
    array_facts(traced, result)->overlaps |=
        op->code == OP_VIEW && !window_is_one_to_one(op_window(op));
  } else if (op->code == OP_IF) {
    share_storages(traced, result, op->regions.at[0]->yields.at[result->position]);
    share_storages(traced, result, op->regions.at[1]->yields.at[result->position]);
  } else if (op_is_loop(op) && !loop_owns(traced, op, result->position)) {
    trace_loop_result(traced, op, result, result->position);
  } else if (traced->assumed.left_out && set_has(traced->assumed.left_out, op)) {
    trace_left_out(traced, op, result);
  } else {
    add_storage(traced, result, result);
  }
}

static void trace_region(Storages *traced, const Region *region) {
  give_own_storage(traced, region->parameters);
  prolong_storages(traced, region->parameters);
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      trace_region(traced, op->regions.at[i]);
    }
    for (size_t i = 0; i < op_destinations(op).count; i++) {
      mark_consumed(traced, op->operands.at[i], region);
    }
    if (op_is_loop(op)) {
      settle_ownership(traced, op);
    }
    for (size_t i = 0; i < op->results.count; i++) {
      if (value_is_array(op->results.at[i])) {
        trace_result(traced, op, op->results.at[i]);
      }
    }
    traced->clock++;
    forget_expired_storages(traced, op);
    prolong_storages(traced, op->results);
  }
}

Storages *trace_storages(Arena *arena, const Region *root, CopyAssumptions assumed) {
  Storages *traced = ARENA_NEW(arena, Storages);
  *traced = (Storages){arena, root, assumed, .facts.arena = arena};
  time_uses(traced, root, 0);
  trace_region(traced, root);
  return traced;
}
