#include "ir/analysis/uses.h"

static bool is_covered(const Value *value) {
  return value_is_array(value) || value->type.scalar == SCALAR_ACC ||
         value_defined_by(value, OP_SEGREDUCE);
}

static void note_uses(Uses *uses, Values values, Op *user) {
  Arena *arena = uses->users.arena;
  for (size_t i = 0; i < values.count; i++) {
    if (!is_covered(values.at[i])) {
      continue;
    }
    Ops *users = map_get(&uses->users, values.at[i]);
    if (!users) {
      users = ARENA_NEW(arena, Ops);
      map_put(&uses->users, values.at[i], users);
    }
    VECTOR_PUSH(arena, users, user);
  }
}

static void note_region(Uses *uses, const Region *region) {
  FOR_EACH_OP (op, region) {
    note_uses(uses, op->operands, op);
    for (size_t i = 0; i < op->regions.count; i++) {
      note_region(uses, op->regions.at[i]);
    }
  }
  note_uses(uses, region->yields, NULL);
}

Uses uses_find(Arena *arena, const Function *function) {
  Uses uses = {.users.arena = arena};
  note_region(&uses, function->body);
  return uses;
}

Ops users_of(const Uses *uses, const Value *value) {
  const Ops *users = map_get(&uses->users, value);
  return users ? *users : (Ops){0};
}
