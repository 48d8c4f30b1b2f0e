// An empty map runs no body, so nothing in it can fail, and the sizes in it may even be negative.
// Distribution moves some of that body to the host, which must then first test that the map is not
// empty. This file finds out when the test is needed.
#include "ir/walk.h"
#include "passes/extract/nest.h"

typedef struct {
  const Distribution *plan;
  Map sound_sizes; // Known not to be negative even when the nest is empty.
} EmptySearch;

static void trust_sizes_of(EmptySearch *search, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    set_add_all(&search->sound_sizes, arrays.at[i]->type.sizes);
  }
}

static bool is_sound(const EmptySearch *search, const Value *size) {
  if (size->kind == VALUE_LITERAL) {
    return value_integer(size) >= 0;
  }
  const Op *maximum = value_defined_by(size, OP_MAX);
  return size->kind == VALUE_SIZE || set_has(&search->sound_sizes, size) ||
         (maximum && value_is_integer(maximum->operands.at[1], 0));
}

static bool may_be_negative(const EmptySearch *search, Values sizes) {
  for (size_t i = 0; i < sizes.count; i++) {
    if (!is_sound(search, sizes.at[i])) {
      return true;
    }
  }
  return false;
}

static bool region_needs_test(const EmptySearch *search, const Region *region);

// A map that only computes, such as a fill, cannot go wrong where its size is sound.
static bool is_harmless_map(const EmptySearch *search, const Op *op) {
  return op->code == OP_SEGMAP && !may_be_negative(search, op_inputs(op)) &&
         region_is_speculatable(op->regions.at[0]);
}

// A check or an assert needs no test around it. Its condition is weakened instead, which keeps the
// kernels out of a branch, and so free to fuse.
static bool op_needs_test(const EmptySearch *search, const Op *op) {
  OpRole role = op_plan(search->plan, op)->role;
  if (role == ROLE_HOST) {
    return !op_is_guard(op) && !op_is_speculatable(op) && !is_harmless_map(search, op);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    const Value *result = op->results.at[i];
    bool is_expanded = role != ROLE_SEQUENTIAL || is_stored(search->plan, result);
    if (is_expanded && may_be_negative(search, result->type.sizes)) {
      return true;
    }
  }
  if (role != ROLE_DISTRIBUTED) {
    return false;
  }
  if (op->code == OP_IF) {
    return region_needs_test(search, op->regions.at[0]) ||
           region_needs_test(search, op->regions.at[1]);
  }
  return op_is_loop(op) || (op_is_segop(op) && may_be_negative(search, op_inputs(op)));
}

static bool region_needs_test(const EmptySearch *search, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (op_needs_test(search, op)) {
      return true;
    }
  }
  return false;
}

bool needs_non_empty_test(const MapNest *nest, const Region *region) {
  EmptySearch search = {nest->plan, {.arena = nest->pass->scratch}};
  set_add_all(&search.sound_sizes, op_inputs(nest->plan->root));
  trust_sizes_of(&search, region->function->body->parameters);
  trust_sizes_of(&search, op_free_values(nest->pass->scratch, region->parent));
  trust_sizes_of(&search, region->parent->results);
  return region_needs_test(&search, region);
}

Value *emit_non_empty(const MapNest *nest) {
  Value *all = literal_bool(nest->builder, true);
  for (size_t axis = nest->non_empty; axis < nest->sizes.count; axis++) {
    Value *is_positive = emit_immediate(nest->builder, OP_GT, nest->sizes.at[axis], 0);
    all = emit_and(nest->builder, all, is_positive);
  }
  return all;
}
