#include "ir/analysis/size_limits.h"

#include "ir/analysis/counterparts.h"
#include "ir/analysis/segops.h"
#include "ir/walk.h"

enum {
  // The most ops that are followed back from a size. Each may lead to two.
  MAX_CHAIN = 12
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

typedef struct {
  Arena *arena;
  const Op *kernel;
  Value *wanted;  // The only value that may be a term. If it is null, any outside the kernel may.
  Values terms;   // The size does not exceed the greatest of these.
  Values assumed; // What the loops on the way give. Their bodies may pass these on.
  bool stops_at_loops;
} LimitSearch;

static bool find_limit(LimitSearch *search, Value *size, int chain);

static bool find_limits(LimitSearch *search, Value *first, Value *second, int chain) {
  return find_limit(search, first, chain + 1) && find_limit(search, second, chain + 1);
}

static bool find_decided_limit(LimitSearch *search, const Op *decider, Value *size, int chain) {
  if (decider->code == OP_IF) {
    return find_limits(search, counterpart(size, decider->regions.at[0]->yields),
                       counterpart(size, decider->regions.at[1]->yields), chain);
  }
  if (search->stops_at_loops) {
    return false;
  }
  Value *result = counterpart(size, decider->results);
  if (values_contain(search->assumed, result)) {
    return true;
  }
  VECTOR_PUSH(search->arena, &search->assumed, result);
  bool is_found = find_limits(search, counterpart(size, loop_inits(decider)),
                              counterpart(size, loop_body(decider)->yields), chain);
  search->assumed.count--;
  return is_found;
}

static bool find_computed_limit(LimitSearch *search, const Op *op, int chain) {
  Value *const *operands = op->operands.at;
  size_t count = search->terms.count;
  switch (op->code) {
  case OP_MIN:
    if (find_limit(search, operands[1], chain + 1)) {
      return true;
    }
    search->terms.count = count;
    return find_limit(search, operands[0], chain + 1);
  case OP_MAX:
    return find_limits(search, operands[0], operands[1], chain);
  case OP_SELECT:
    return find_limits(search, operands[1], operands[2], chain);
  case OP_SUB:
  case OP_DIV:
  case OP_FLOOR_DIV:
  case OP_SHR:
    return is_natural(operands[1], 0) && find_limit(search, operands[0], chain + 1);
  case OP_REM:
  case OP_MOD:
    return is_natural(operands[1], 0) && find_limit(search, operands[1], chain + 1);
  default:
    return false;
  }
}

// Adds the size's terms. Returns false if it has none.
static bool find_limit(LimitSearch *search, Value *size, int chain) {
  bool is_inside = value_is_inside_op(size, search->kernel);
  if (search->wanted ? size == search->wanted || value_is_integer(size, 0) : !is_inside) {
    VECTOR_PUSH(search->arena, &search->terms, size);
    return true;
  }
  if (chain > MAX_CHAIN) {
    return false;
  }
  if (size->op && opcode_is_scalar(size->op->code)) {
    return find_computed_limit(search, size->op, chain);
  }
  if (is_inside && counter_limit(size)) {
    return find_limit(search, counter_limit(size), chain + 1);
  }
  return is_inside && decider_of(size) && find_decided_limit(search, decider_of(size), size, chain);
}

// Values from outside the kernel, the greatest of which the size does not exceed. There may be
// none.
static Values limit_terms(Arena *arena, const Op *kernel, Value *size) {
  LimitSearch search = {.arena = arena, .kernel = kernel};
  return find_limit(&search, size, 0) ? search.terms : NO_VALUES;
}

bool is_limited_by(Arena *arena, const Op *kernel, Value *size, Value *limit) {
  return find_limit(&(LimitSearch){arena, kernel, .wanted = limit}, size, 0);
}

Value *first_size_if_greatest(Arena *arena, const Op *kernel, Value *size) {
  const Op *loop = value_is_inside_op(size, kernel) ? decider_of(size) : NULL;
  Value *first = loop && op_is_loop(loop) ? counterpart(size, loop_inits(loop)) : NULL;
  return first && is_limited_by(arena, kernel, size, first) ? first : NULL;
}

typedef struct {
  Arena *arena;
  const Op *kernel;
  Values sizes;
} VaryingSizes;

static bool note_varying_sizes(Op *op, void *state) {
  VaryingSizes *search = state;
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
  VaryingSizes search = {arena, kernel, NO_VALUES};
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
  for (size_t i = 0; i < sizes.count; i++) {
    LimitSearch search = {arena, kernel, .stops_at_loops = true};
    if (!find_limit(&search, sizes.at[i], 0)) {
      return false;
    }
  }
  return depend_on_point(arena, kernel, sizes);
}

Value *emit_size_limit(Builder *builder, Arena *arena, const Op *kernel, Value *size) {
  Values terms = limit_terms(arena, kernel, size);
  if (terms.count == 0) {
    return NULL;
  }
  Value *most = terms.at[0];
  for (size_t i = 1; i < terms.count; i++) {
    most = emit_binary(builder, OP_MAX, most, terms.at[i]);
  }
  return most;
}

// Null if there are none, or the estimator does not have them all.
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
    Value *most = emit_greatest(estimator, limit_terms(arena, kernel, sizes.at[i]));
    if (most) {
      estimator_assume(estimator, sizes.at[i], most);
    }
    if (most && value_is_inside_op(unclamped(sizes.at[i]), kernel)) {
      estimator_assume(estimator, unclamped(sizes.at[i]), most);
    }
  }
}
