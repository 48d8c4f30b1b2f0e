#include "ir/walk.h"

bool walk_op(Op *op, OpVisitor visit, void *state) {
  if (visit(op, state)) {
    return true;
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    if (walk_region(op->regions.at[i], visit, state)) {
      return true;
    }
  }
  return false;
}

bool walk_region(const Region *region, OpVisitor visit, void *state) {
  FOR_EACH_OP (op, region) {
    if (walk_op(op, visit, state)) {
      return true;
    }
  }
  return false;
}

static bool passes_test(Op *op, void *test) {
  return (*(OpTest *)test)(op);
}

bool op_holds(const Op *op, OpTest test) {
  return walk_op((Op *)op, passes_test, (void *)&test);
}

bool region_holds(const Region *region, OpTest test) {
  return walk_region(region, passes_test, (void *)&test);
}

static bool has_trait(Op *op, void *traits) {
  return op_has_trait(op, *(Traits *)traits);
}

bool op_contains_trait(Op *op, Traits traits) {
  return walk_op(op, has_trait, &traits);
}

bool region_contains_trait(const Region *region, Traits traits) {
  return walk_region(region, has_trait, &traits);
}

static bool has_code(Op *op, void *code) {
  return op->code == *(Opcode *)code;
}

bool region_contains(const Region *region, Opcode code) {
  return walk_region(region, has_code, &code);
}

static bool can_fail(const Op *op) {
  return op_is_guard(op) || op->code == OP_CALL;
}

bool region_can_fail(const Region *region) {
  return region_holds(region, can_fail);
}

static bool count_op(Op *op, void *count) {
  (void)op;
  ++*(size_t *)count;
  return false;
}

size_t region_op_count(const Region *region) {
  size_t count = 0;
  walk_region(region, count_op, &count);
  return count;
}

size_t region_nesting(const Region *region) {
  size_t deepest = 0;
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      size_t depth = 1 + region_nesting(op->regions.at[i]);
      deepest = depth > deepest ? depth : deepest;
    }
  }
  return deepest;
}

static bool is_never_zero(const Value *value) {
  if (value->kind == VALUE_LITERAL) {
    return value->bits != 0;
  }
  const Op *maximum = value_defined_by(value, OP_MAX);
  for (size_t i = 0; maximum && i < maximum->operands.count; i++) {
    const Value *bound = maximum->operands.at[i];
    if (bound->kind == VALUE_LITERAL && value_integer(bound) > 0) {
      return true;
    }
  }
  return false;
}

static bool needs_guards(const Op *op) {
  if (op_has_trait(op, TRAIT_DIVIDES)) {
    const Value *divisor = op->operands.at[1];
    return scalar_is(divisor->type.scalar, CLASS_INTEGER) && !is_never_zero(divisor);
  }
  return op->code != OP_IF && op_has_trait(op, TRAIT_UNSAFE | TRAIT_EFFECT);
}

bool op_is_speculatable(const Op *op) {
  return !op_holds(op, needs_guards);
}

bool region_is_speculatable(const Region *region) {
  return !region_holds(region, needs_guards);
}

bool op_contains_kernel(Op *op) {
  return op_holds(op, op_is_kernel);
}

// A value is free when it is used without having been seen, as a definition or as a use.
typedef struct {
  Map seen;
  Values free;
} FreeValues;

static void note_uses(FreeValues *search, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    bool owner_is_local =
        value->kind == VALUE_SIZE && map_get(&search->seen, value->owner) == (void *)search;
    if (!value_is_constant(value) && !owner_is_local && set_add(&search->seen, value)) {
      VECTOR_PUSH(search->seen.arena, &search->free, value);
    }
  }
}

// Definitions map to the search itself, which tells them from uses.
static void note_definitions(FreeValues *search, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    map_put(&search->seen, values.at[i], search);
  }
}

static void search_region(FreeValues *search, const Region *region);

static void search_op(FreeValues *search, const Op *op) {
  note_uses(search, op->operands);
  note_uses(search, op->guards);
  for (size_t i = 0; i < op->regions.count; i++) {
    search_region(search, op->regions.at[i]);
  }
  note_definitions(search, op->results);
  note_definitions(search, op->token ? VALUES(op->token) : NO_VALUES);
}

static void search_region(FreeValues *search, const Region *region) {
  note_definitions(search, region->parameters);
  FOR_EACH_OP (op, region) {
    search_op(search, op);
  }
  note_uses(search, region->yields);
}

Values op_free_values(Arena *arena, const Op *op) {
  FreeValues search = {.seen.arena = arena};
  search_op(&search, op);
  return search.free;
}

Values region_free_values(Arena *arena, const Region *region) {
  FreeValues search = {.seen.arena = arena};
  search_region(&search, region);
  return search.free;
}
