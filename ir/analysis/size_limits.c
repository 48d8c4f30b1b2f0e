#include "ir/analysis/size_limits.h"

#include "ir/analysis/segops.h"
#include "ir/walk.h"

enum {
  // The most ops that are followed back from a size. Each may lead to two.
  MAX_CHAIN = 10
};

static bool is_natural(const Value *value, int chain) {
  if (value->kind == VALUE_LITERAL) {
    return value_integer(value) >= 0;
  }
  if (value->kind == VALUE_SIZE || counter_limit(value)) {
    return true;
  }
  if (!value->op || !opcode_is_scalar(value->op->code) || chain > MAX_CHAIN) {
    return false;
  }
  Value *const *operands = value->op->operands.at;
  switch (value->op->code) {
  case OP_MAX:
    return is_natural(operands[1], chain + 1) || is_natural(operands[0], chain + 1);
  case OP_MIN:
  case OP_ADD:
    return is_natural(operands[0], chain + 1) && is_natural(operands[1], chain + 1);
  case OP_REM:
    return is_natural(operands[0], chain + 1);
  case OP_MOD:
    return is_natural(operands[1], chain + 1);
  default:
    return false;
  }
}

// Adds to `terms` values from outside the kernel, the greatest of which the size does not exceed.
// Returns false if there are none such.
static bool find_limit(Arena *arena, const Op *kernel, Value *size, Values *terms, int chain) {
  if (!value_is_inside_op(size, kernel)) {
    VECTOR_PUSH(arena, terms, size);
    return true;
  }
  if (counter_limit(size)) {
    return find_limit(arena, kernel, counter_limit(size), terms, chain + 1);
  }
  if (!size->op || !opcode_is_scalar(size->op->code) || chain > MAX_CHAIN) {
    return false;
  }
  Value *const *operands = size->op->operands.at;
  size_t count = terms->count;
  switch (size->op->code) {
  case OP_MIN:
    if (find_limit(arena, kernel, operands[1], terms, chain + 1)) {
      return true;
    }
    terms->count = count;
    return find_limit(arena, kernel, operands[0], terms, chain + 1);
  case OP_MAX:
    return find_limit(arena, kernel, operands[0], terms, chain + 1) &&
           find_limit(arena, kernel, operands[1], terms, chain + 1);
  case OP_SELECT:
    return find_limit(arena, kernel, operands[1], terms, chain + 1) &&
           find_limit(arena, kernel, operands[2], terms, chain + 1);
  case OP_SUB:
  case OP_DIV:
  case OP_FLOOR_DIV:
  case OP_SHR:
    return is_natural(operands[1], 0) && find_limit(arena, kernel, operands[0], terms, chain + 1);
  case OP_REM:
  case OP_MOD:
    return is_natural(operands[1], 0) && find_limit(arena, kernel, operands[1], terms, chain + 1);
  default:
    return false;
  }
}

typedef struct {
  Arena *arena;
  const Op *kernel;
  Values sizes;
} LimitSearch;

static bool note_varying_sizes(Op *op, void *state) {
  LimitSearch *search = state;
  Values sizes = op_is_segop(op) ? op_inputs(op) : NO_VALUES;
  for (size_t i = 0; i < sizes.count; i++) {
    if (value_is_inside_op(sizes.at[i], search->kernel) &&
        !values_contain(search->sizes, sizes.at[i])) {
      VECTOR_PUSH(search->arena, &search->sizes, sizes.at[i]);
    }
  }
  return false;
}

static Values varying_sizes(Arena *arena, const Op *kernel) {
  LimitSearch search = {arena, kernel, NO_VALUES};
  walk_region(kernel->regions.at[0], note_varying_sizes, &search);
  return search.sizes;
}

// A size that follows only a loop's counter is the same at all points.
static bool depend_on_point(Arena *arena, const Op *kernel, Values pending) {
  Map seen = {.arena = arena};
  while (pending.count > 0) {
    Value *value = pending.at[--pending.count];
    if (value_is_token(value) || !value_is_inside_op(value, kernel) || !set_add(&seen, value)) {
      continue;
    }
    const Value *binder = value_binder(value);
    const Op *op = binder->op ? binder->op : binder->region->parent;
    if (op == kernel) {
      return true;
    }
    values_append(arena, &pending,
                  counter_limit(value) ? VALUES(counter_limit(value)) : op_free_values(arena, op));
  }
  return false;
}

bool is_irregular_within_limits(Arena *arena, const Op *kernel) {
  Values sizes = varying_sizes(arena, kernel);
  Values terms = NO_VALUES;
  for (size_t i = 0; i < sizes.count; i++) {
    if (!find_limit(arena, kernel, sizes.at[i], &terms, 0)) {
      return false;
    }
  }
  return depend_on_point(arena, kernel, sizes);
}

Value *emit_size_limit(Builder *builder, Arena *arena, const Op *kernel, Value *size) {
  Values terms = NO_VALUES;
  if (!find_limit(arena, kernel, size, &terms, 0)) {
    return NULL;
  }
  Value *most = terms.at[0];
  for (size_t i = 1; i < terms.count; i++) {
    most = emit_binary(builder, OP_MAX, most, terms.at[i]);
  }
  return most;
}

// Null if the estimator does not have them all.
static Value *emit_greatest(Estimator *estimator, Values terms) {
  Value *most = NULL;
  for (size_t i = 0; i < terms.count; i++) {
    Value *term = typical_value(estimator, terms.at[i]);
    if (!term) {
      return NULL;
    }
    most = most ? emit_binary(estimator->algebra.builder, OP_MAX, most, term) : term;
  }
  return most;
}

void assume_size_limits(Estimator *estimator, const Op *kernel) {
  Arena *arena = estimator->algebra.arena;
  Values sizes = varying_sizes(arena, kernel);
  for (size_t i = 0; i < sizes.count; i++) {
    Values terms = NO_VALUES;
    Value *most =
        find_limit(arena, kernel, sizes.at[i], &terms, 0) ? emit_greatest(estimator, terms) : NULL;
    if (most) {
      estimator_assume(estimator, sizes.at[i], most);
    }
    if (most && value_is_inside_op(unclamped(sizes.at[i]), kernel)) {
      estimator_assume(estimator, unclamped(sizes.at[i]), most);
    }
  }
}
