// Finds the storages of each array, and the parameters that each loop owns.
#include "passes/place_copies/placer.h"

enum {
  // An array that comes through more branches than this is copied in the last one that is seen.
  MAX_BRANCHES_FOLLOWED = 64
};

Facts *facts_of(Placer *placer, const Value *array) {
  Facts *facts = map_get(&placer->facts, array);
  if (!facts) {
    facts = ARENA_NEW(placer->arena, Facts);
    map_put(&placer->facts, array, facts);
  }
  return facts;
}

void add_storage(Placer *placer, Value *array, Value *storage) {
  Facts *facts = facts_of(placer, array);
  if (!values_contain(facts->storages, storage)) {
    VECTOR_PUSH(placer->arena, &facts->storages, storage);
    VECTOR_PUSH(placer->arena, &facts_of(placer, storage)->aliases, array);
    if (facts->is_live) {
      VECTOR_PUSH(placer->arena, &facts_of(placer, storage)->live_aliases, array);
    }
  }
}

void share_storages(Placer *placer, Value *array, const Value *source) {
  const Facts *facts = facts_of(placer, source);
  facts_of(placer, array)->overlaps |= facts->overlaps;
  for (size_t i = 0; i < facts->storages.count; i++) {
    add_storage(placer, array, facts->storages.at[i]);
  }
}

void give_own_storage(Placer *placer, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      add_storage(placer, values.at[i], values.at[i]);
    }
  }
}

bool is_loop_body(const Region *region) {
  return region->parent && op_is_loop(region->parent) && loop_body(region->parent) == region;
}

const Region *repeated_region(const Region *region) {
  while (region->parent && !op_has_trait(region->parent, TRAIT_REPEATS)) {
    region = region->parent->parent;
  }
  return region;
}

const char *why_read_only(Placer *placer, const Value *array, const Region *region) {
  const Facts *facts = facts_of(placer, array);
  const Region *scope = repeated_region(region);
  if (facts->overlaps) {
    return "its elements may share memory";
  }
  for (size_t i = 0; i < facts->storages.count; i++) {
    const Value *storage = facts->storages.at[i];
    const Op *parent = storage->region ? storage->region->parent : NULL;
    if (!value_is_inside(storage, scope)) {
      return "it comes from outside the code that repeats here";
    }
    if (storage->region && !parent) {
      return "it is an argument (unless the caller donates it)";
    }
    if (storage->region && !is_loop_body(storage->region)) {
      return "it is a parameter of this region";
    }
  }
  return NULL;
}

Value *insert_copy(Placer *placer, Builder *builder, Value *array, const char *reason) {
  pass_remark(placer->pass, REMARK_MISSED, builder->attributes.location,
              "%s is copied for an update, since %s", array->name ? array->name : "an array",
              reason);
  builder->attributes.flags = FLAG_FOR_UPDATE;
  Value *copy = emit_unary(builder, OP_COPY, array);
  give_own_storage(placer, VALUES(copy));
  return copy;
}

Builder builder_at_yield(Placer *placer, Region *region) {
  Builder builder = builder_at_end(placer->pass->module, region);
  builder.attributes.location = region->parent->attributes.location;
  return builder;
}

// Where only one arm of a branch yields a read-only array, only that arm should pay for a copy.
static void copy_in_read_only_arm(Placer *placer, Value *array, const Region *user, int reach) {
  const Op *branch = value_defined_by(array, OP_IF);
  Facts *facts = facts_of(placer, array);
  if (!branch || reach == 0 || facts->has_arms_examined || !why_read_only(placer, array, user) ||
      repeated_region(branch->parent) != repeated_region(user)) {
    return;
  }
  facts->has_arms_examined = true;
  const char *reasons[2];
  for (size_t arm = 0; arm < 2; arm++) {
    Value *yielded = branch->regions.at[arm]->yields.at[array->position];
    copy_in_read_only_arm(placer, yielded, user, reach - 1);
    reasons[arm] = why_read_only(placer, yielded, user);
  }
  if (reasons[0] && reasons[1]) {
    return;
  }
  facts->storages = stand_ins_among(placer, facts->storages);
  facts->overlaps = false;
  for (size_t arm = 0; arm < 2; arm++) {
    Value **yielded = &branch->regions.at[arm]->yields.at[array->position];
    if (reasons[arm]) {
      Builder builder = builder_at_yield(placer, branch->regions.at[arm]);
      *yielded = insert_copy(placer, &builder, *yielded, reasons[arm]);
    }
    share_storages(placer, array, *yielded);
  }
  prolong_storages(placer, VALUES(array));
}

// A loop that has ended does not come to own a parameter because its result is updated.
static void mark_consumed(Placer *placer, Value *array, const Region *user) {
  copy_in_read_only_arm(placer, array, user, MAX_BRANCHES_FOLLOWED);
  Values storages = facts_of(placer, array)->storages;
  if (why_read_only(placer, array, user)) {
    return;
  }
  const Region *scope = repeated_region(user);
  for (size_t i = 0; i < storages.count; i++) {
    facts_of(placer, storages.at[i])->is_consumed |= storages.at[i]->region == scope;
  }
}

bool loop_owns(Placer *placer, const Op *loop, size_t position) {
  const Value *parameter = loop_carried(loop_body(loop)).at[position];
  return value_is_array(parameter) && facts_of(placer, parameter)->is_consumed;
}

// Owning one parameter consumes what is yielded for it, which may be another.
static void settle_ownership(Placer *placer, const Op *loop) {
  const Region *body = loop_body(loop);
  bool *is_settled = ARENA_ARRAY(placer->arena, bool, body->yields.count);
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = 0; i < body->yields.count; i++) {
      if (!is_settled[i] && loop_owns(placer, loop, i)) {
        mark_consumed(placer, body->yields.at[i], body);
        mark_consumed(placer, loop_inits(loop).at[i], loop->parent);
        is_settled[i] = changed = true;
      }
    }
  }
}

// A result that the loop does not own is whatever can reach it through the parameters.
static void trace_loop_result(Placer *placer, const Op *loop, Value *result, size_t position) {
  const Region *body = loop_body(loop);
  Value *parameter = loop_carried(body).at[position];
  if (values_contain(facts_of(placer, result)->storages, parameter)) {
    return;
  }
  add_storage(placer, result, parameter);
  share_storages(placer, result, loop_inits(loop).at[position]);
  const Facts *yielded = facts_of(placer, body->yields.at[position]);
  facts_of(placer, result)->overlaps |= yielded->overlaps;
  for (size_t i = 0; i < yielded->storages.count; i++) {
    Value *storage = yielded->storages.at[i];
    if (storage->region == body && !loop_owns(placer, loop, carried_position(storage))) {
      trace_loop_result(placer, loop, result, carried_position(storage));
    } else {
      add_storage(placer, result, storage);
    }
  }
}

static bool view_may_overlap(const Op *view) {
  Window window = op_window(view);
  for (size_t i = 0; i < window.axes.count; i++) {
    const Value *step = window.step.at[i];
    bool moves = step->kind == VALUE_LITERAL && step->bits != 0;
    if (!value_is_integer(window.shape.at[i], 1) &&
        (!moves || values_contain(values_slice(window.axes, 0, i), window.axes.at[i]))) {
      return true;
    }
  }
  return false;
}

static void trace_result(Placer *placer, const Op *op, Value *result) {
  if (op_gives_alias(op)) {
    share_storages(placer, result, op->operands.at[0]);
    facts_of(placer, result)->overlaps |= op->code == OP_VIEW && view_may_overlap(op);
  } else if (op->code == OP_IF) {
    share_storages(placer, result, op->regions.at[0]->yields.at[result->position]);
    share_storages(placer, result, op->regions.at[1]->yields.at[result->position]);
  } else if (op_is_loop(op) && !loop_owns(placer, op, result->position)) {
    trace_loop_result(placer, op, result, result->position);
  } else {
    add_storage(placer, result, result);
  }
}

static void trace_region(Placer *placer, const Region *region) {
  give_own_storage(placer, region->parameters);
  prolong_storages(placer, region->parameters);
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      trace_region(placer, op->regions.at[i]);
    }
    for (size_t i = 0; i < op_destinations(op).count; i++) {
      mark_consumed(placer, op->operands.at[i], region);
    }
    if (op_is_loop(op)) {
      settle_ownership(placer, op);
    }
    for (size_t i = 0; i < op->results.count; i++) {
      if (value_is_array(op->results.at[i])) {
        trace_result(placer, op, op->results.at[i]);
      }
    }
    placer->clock++;
    forget_expired_storages(placer, op);
    prolong_storages(placer, op->results);
  }
}

void trace_storages(Placer *placer, const Region *body) {
  find_last_uses(placer, body);
  trace_region(placer, body);
}
