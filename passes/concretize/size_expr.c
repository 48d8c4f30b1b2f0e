#include "passes/concretize/size_expr.h"

#include "ir/scalar.h"

#include <inttypes.h>

static bool add_sizes(int64_t first, int64_t second, int64_t third, int64_t *sum) {
  // The widths of a pad may cancel where a partial sum would not fit.
  __extension__ __int128 wide = (__int128)first + second + third;
  *sum = (int64_t)wide;
  return wide >= 0 && wide <= INT64_MAX;
}

static int64_t clamp_to_slice(int64_t bound, int64_t size, int64_t least) {
  int64_t position = bound < 0 ? bound + size : bound;
  int64_t greatest = size + least;
  return position < least ? least : (position > greatest ? greatest : position);
}

static bool measure_slice(const SizeExpr *expr, const int64_t *slots, int64_t *length) {
  int64_t size = slots[expr->sources[0]];
  int64_t step = slots[expr->sources[3]];
  if (size < 0 || step == 0) {
    return false;
  }
  bool is_backwards = step < 0;
  int64_t least = is_backwards ? -1 : 0;
  int64_t start = is_backwards ? size - 1 : 0;
  int64_t stop = is_backwards ? -1 : size;
  start = expr->operands[1] ? clamp_to_slice(slots[expr->sources[1]], size, least) : start;
  stop = expr->operands[2] ? clamp_to_slice(slots[expr->sources[2]], size, least) : stop;
  int64_t distance = is_backwards ? start - stop : stop - start;
  uint64_t stride = is_backwards ? 0 - (uint64_t)step : (uint64_t)step;
  *length = distance > 0 ? (int64_t)(((uint64_t)distance - 1) / stride + 1) : 0;
  return true;
}

static bool compute_scalar(const SizeExpr *expr, const int64_t *slots, int64_t *value) {
  uint64_t operands[MAX_EXPR_OPERANDS];
  for (size_t i = 0; i < MAX_EXPR_OPERANDS; i++) {
    operands[i] = (uint64_t)slots[expr->sources[i]];
  }
  return scalar_evaluate(expr->code, expr->type, expr->to, operands, (uint64_t *)value);
}

// Every call runs this for every expression.
__attribute__((always_inline)) static inline bool compute(const SizeExpr *expr,
                                                          const int64_t *slots, int64_t *value) {
  int64_t first = slots[expr->sources[0]];
  int64_t second = slots[expr->sources[1]];
  switch (expr->kind) {
  case EXPR_SCALAR:
    return compute_scalar(expr, slots, value);
  case EXPR_SUM:
    return add_sizes(first, second, slots[expr->sources[2]], value);
  case EXPR_PRODUCT:
    return !__builtin_mul_overflow(first, second, value);
  case EXPR_QUOTIENT:
    *value = second > 0 ? first / second : -1;
    return second <= 0 || first % second == 0;
  case EXPR_OR_ELSE:
    *value = first == -1 ? second : first;
    return *value >= 0;
  case EXPR_TALLY:
    *value = first + (second == -1);
    return *value <= 1;
  case EXPR_BROADCAST:
    *value = first == 1 ? second : first;
    return *value >= 0 && (second == *value || second == 1);
  case EXPR_EQUAL:
    *value = first;
    return first == second;
  case EXPR_AT_MOST:
    *value = first;
    return first >= 0 && first <= second;
  case EXPR_SLICE:
    return measure_slice(expr, slots, value);
  case EXPR_CONSTANT:
  case EXPR_WORD:
    break;
  }
  *value = expr->number;
  return true;
}

void expr_set_slot(SizeExpr *expr, uint8_t slot) {
  expr->slot = slot;
  for (size_t i = 0; i < MAX_EXPR_OPERANDS; i++) {
    expr->sources[i] = expr->operands[i] ? expr->operands[i]->slot : 0;
  }
}

const SizeExpr *exprs_evaluate(SizeExprs exprs, const uint64_t *words, int64_t *slots) {
  for (size_t i = 0; i < exprs.count; i++) {
    const SizeExpr *expr = exprs.at[i];
    if (expr->kind == EXPR_WORD) {
      slots[i] = (int64_t)words[expr->number];
    } else if (expr->kind == EXPR_CONSTANT) {
      slots[i] = expr->number;
    } else if (!compute(expr, slots, &slots[i])) {
      return expr;
    }
    if (expr->is_size && slots[i] < 0) {
      return expr;
    }
  }
  return NULL;
}

const char *expr_describe_failure(Arena *arena, const SizeExpr *expr, const int64_t *slots) {
  int64_t first = slots[expr->sources[0]];
  int64_t second = slots[expr->sources[1]];
  int64_t value = 0;
  if (compute(expr, slots, &value)) {
    return arena_format(arena, "size %" PRId64 " is negative", slots[expr->slot]);
  }
  switch (expr->kind) {
  case EXPR_SUM:
    return arena_format(arena, "%" PRId64 " + %" PRId64 " + %" PRId64 " is not a size", first,
                        second, slots[expr->sources[2]]);
  case EXPR_PRODUCT:
    return arena_format(arena, "%" PRId64 " * %" PRId64 " does not fit an i64", first, second);
  case EXPR_QUOTIENT:
    return arena_format(arena, "%" PRId64 " elements do not fit sizes whose product is %" PRId64,
                        first, second);
  case EXPR_OR_ELSE:
    return first == -1 ? "the size -1 cannot be inferred"
                       : arena_format(arena, "size %" PRId64 " is negative", first);
  case EXPR_TALLY:
    return "more than one size is -1";
  case EXPR_BROADCAST:
  case EXPR_EQUAL:
    return arena_format(arena, "sizes differ: %" PRId64 " and %" PRId64, first, second);
  case EXPR_AT_MOST:
    return first < 0 ? arena_format(arena, "size %" PRId64 " is negative", first)
                     : arena_format(arena, "%" PRId64 " is more than %" PRId64, first, second);
  case EXPR_SLICE:
    return arena_format(arena, "cannot step by %" PRId64 " through size %" PRId64,
                        slots[expr->sources[3]], first);
  case EXPR_SCALAR:
  case EXPR_CONSTANT:
  case EXPR_WORD:
    break;
  }
  return "division by zero";
}

bool expr_is_constant(const SizeExpr *expr, int64_t constant) {
  return expr && expr->kind == EXPR_CONSTANT && expr->number == constant;
}

static SizeExpr *intern_expr(SizeExprPool *pool, SizeExpr shape) {
  uint64_t key[5 + MAX_EXPR_OPERANDS] = {shape.kind, shape.code, shape.type, shape.to,
                                         (uint64_t)shape.number};
  for (size_t i = 0; i < MAX_EXPR_OPERANDS; i++) {
    key[5 + i] = (uintptr_t)shape.operands[i];
  }
  SizeExpr *expr = dictionary_get(&pool->known, key, sizeof key);
  if (!expr) {
    expr = ARENA_NEW(pool->arena, SizeExpr);
    *expr = shape;
    expr->origin = pool->origin;
    dictionary_put(&pool->known, key, sizeof key, expr);
    VECTOR_PUSH(pool->known.map.arena, &pool->all, expr);
  }
  return expr;
}

SizeExpr *expr_constant(SizeExprPool *pool, int64_t constant) {
  return intern_expr(pool, (SizeExpr){.kind = EXPR_CONSTANT, .number = constant});
}

SizeExpr *expr_word(SizeExprPool *pool, size_t position) {
  return intern_expr(pool, (SizeExpr){.kind = EXPR_WORD, .number = (int64_t)position});
}

static SizeExpr *other_than_one(SizeExpr *first, SizeExpr *second) {
  return expr_is_constant(first, 1) ? second : (expr_is_constant(second, 1) ? first : NULL);
}

// The operand that the expression always equals, if any.
static SizeExpr *same_operand(const SizeExpr *shape) {
  SizeExpr *first = shape->operands[0];
  SizeExpr *second = shape->operands[1];
  switch (shape->kind) {
  case EXPR_SUM:
    return expr_is_constant(second, 0) && expr_is_constant(shape->operands[2], 0) ? first : NULL;
  case EXPR_BROADCAST:
    return first == second ? first : other_than_one(first, second);
  case EXPR_PRODUCT:
    return other_than_one(first, second);
  case EXPR_EQUAL:
    return first == second ? first : NULL;
  default:
    return NULL;
  }
}

SizeExpr *expr_new(SizeExprPool *pool, SizeExpr shape) {
  int64_t operands[MAX_EXPR_OPERANDS] = {0};
  bool is_constant = true;
  for (size_t i = 0; i < MAX_EXPR_OPERANDS; i++) {
    const SizeExpr *operand = shape.operands[i];
    is_constant &= !operand || operand->kind == EXPR_CONSTANT;
    operands[i] = operand ? operand->number : 0;
    shape.sources[i] = (uint8_t)i;
  }
  int64_t value = 0;
  if (is_constant && compute(&shape, operands, &value)) {
    return expr_constant(pool, value);
  }
  SizeExpr *same = same_operand(&shape);
  if (same) {
    return same;
  }
  SizeExpr *expr = intern_expr(pool, shape);
  expr->is_conditional |= pool->is_conditional;
  return expr;
}

SizeExpr *expr_binary(SizeExprPool *pool, SizeExprKind kind, SizeExpr *first, SizeExpr *second) {
  if (!first || !second) {
    return NULL;
  }
  return expr_new(pool, (SizeExpr){.kind = kind, .operands = {first, second}});
}
