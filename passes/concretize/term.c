#include "passes/concretize/term.h"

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

static bool measure_slice(const SizeTerm *term, const int64_t *slots, int64_t *length) {
  int64_t size = slots[term->sources[0]];
  int64_t step = slots[term->sources[3]];
  if (size < 0 || step == 0) {
    return false;
  }
  bool is_backwards = step < 0;
  int64_t least = is_backwards ? -1 : 0;
  int64_t start = is_backwards ? size - 1 : 0;
  int64_t stop = is_backwards ? -1 : size;
  start = term->operands[1] ? clamp_to_slice(slots[term->sources[1]], size, least) : start;
  stop = term->operands[2] ? clamp_to_slice(slots[term->sources[2]], size, least) : stop;
  int64_t distance = is_backwards ? start - stop : stop - start;
  uint64_t stride = is_backwards ? 0 - (uint64_t)step : (uint64_t)step;
  *length = distance > 0 ? (int64_t)(((uint64_t)distance - 1) / stride + 1) : 0;
  return true;
}

static bool compute_scalar(const SizeTerm *term, const int64_t *slots, int64_t *value) {
  uint64_t operands[MAX_TERM_OPERANDS];
  for (size_t i = 0; i < MAX_TERM_OPERANDS; i++) {
    operands[i] = (uint64_t)slots[term->sources[i]];
  }
  return scalar_evaluate(term->code, term->type, term->to, operands, (uint64_t *)value);
}

// Every call runs this for every term.
__attribute__((always_inline)) static inline bool compute(const SizeTerm *term,
                                                          const int64_t *slots, int64_t *value) {
  int64_t first = slots[term->sources[0]];
  int64_t second = slots[term->sources[1]];
  switch (term->kind) {
  case TERM_SCALAR:
    return compute_scalar(term, slots, value);
  case TERM_SUM:
    return add_sizes(first, second, slots[term->sources[2]], value);
  case TERM_PRODUCT:
    return !__builtin_mul_overflow(first, second, value);
  case TERM_QUOTIENT:
    *value = second > 0 ? first / second : -1;
    return second <= 0 || first % second == 0;
  case TERM_OR_ELSE:
    *value = first == -1 ? second : first;
    return *value >= 0;
  case TERM_TALLY:
    *value = first + (second == -1);
    return *value <= 1;
  case TERM_BROADCAST:
    *value = first == 1 ? second : first;
    return *value >= 0 && (second == *value || second == 1);
  case TERM_EQUAL:
    *value = first;
    return first == second;
  case TERM_AT_MOST:
    *value = first;
    return first >= 0 && first <= second;
  case TERM_SLICE:
    return measure_slice(term, slots, value);
  case TERM_CONSTANT:
  case TERM_WORD:
    break;
  }
  *value = term->number;
  return true;
}

void term_set_slot(SizeTerm *term, uint8_t slot) {
  term->slot = slot;
  for (size_t i = 0; i < MAX_TERM_OPERANDS; i++) {
    term->sources[i] = term->operands[i] ? term->operands[i]->slot : 0;
  }
}

const SizeTerm *terms_evaluate(SizeTerms terms, const uint64_t *words, int64_t *slots) {
  for (size_t i = 0; i < terms.count; i++) {
    const SizeTerm *term = terms.at[i];
    if (term->kind == TERM_WORD) {
      slots[i] = (int64_t)words[term->number];
    } else if (term->kind == TERM_CONSTANT) {
      slots[i] = term->number;
    } else if (!compute(term, slots, &slots[i])) {
      return term;
    }
    if (term->is_size && slots[i] < 0) {
      return term;
    }
  }
  return NULL;
}

const char *term_describe_failure(Arena *arena, const SizeTerm *term, const int64_t *slots) {
  int64_t first = slots[term->sources[0]];
  int64_t second = slots[term->sources[1]];
  int64_t value = 0;
  if (compute(term, slots, &value)) {
    return arena_format(arena, "size %" PRId64 " is negative", slots[term->slot]);
  }
  switch (term->kind) {
  case TERM_SUM:
    return arena_format(arena, "%" PRId64 " + %" PRId64 " + %" PRId64 " is not a size", first,
                        second, slots[term->sources[2]]);
  case TERM_PRODUCT:
    return arena_format(arena, "%" PRId64 " * %" PRId64 " does not fit an i64", first, second);
  case TERM_QUOTIENT:
    return arena_format(arena, "%" PRId64 " elements do not fit sizes whose product is %" PRId64,
                        first, second);
  case TERM_OR_ELSE:
    return first == -1 ? "the size -1 cannot be inferred"
                       : arena_format(arena, "size %" PRId64 " is negative", first);
  case TERM_TALLY:
    return "more than one size is -1";
  case TERM_BROADCAST:
  case TERM_EQUAL:
    return arena_format(arena, "sizes differ: %" PRId64 " and %" PRId64, first, second);
  case TERM_AT_MOST:
    return first < 0 ? arena_format(arena, "size %" PRId64 " is negative", first)
                     : arena_format(arena, "%" PRId64 " is more than %" PRId64, first, second);
  case TERM_SLICE:
    return arena_format(arena, "cannot step by %" PRId64 " through size %" PRId64,
                        slots[term->sources[3]], first);
  case TERM_SCALAR:
  case TERM_CONSTANT:
  case TERM_WORD:
    break;
  }
  return "division by zero";
}

bool term_is_constant(const SizeTerm *term, int64_t constant) {
  return term && term->kind == TERM_CONSTANT && term->number == constant;
}

static SizeTerm *intern_term(TermPool *pool, SizeTerm shape) {
  uint64_t key[5 + MAX_TERM_OPERANDS] = {shape.kind, shape.code, shape.type, shape.to,
                                         (uint64_t)shape.number};
  for (size_t i = 0; i < MAX_TERM_OPERANDS; i++) {
    key[5 + i] = (uintptr_t)shape.operands[i];
  }
  SizeTerm *term = dictionary_get(&pool->known, key, sizeof key);
  if (!term) {
    term = ARENA_NEW(pool->arena, SizeTerm);
    *term = shape;
    term->origin = pool->origin;
    dictionary_put(&pool->known, key, sizeof key, term);
    VECTOR_PUSH(pool->known.map.arena, &pool->all, term);
  }
  return term;
}

SizeTerm *term_constant(TermPool *pool, int64_t constant) {
  return intern_term(pool, (SizeTerm){.kind = TERM_CONSTANT, .number = constant});
}

SizeTerm *term_word(TermPool *pool, size_t position) {
  return intern_term(pool, (SizeTerm){.kind = TERM_WORD, .number = (int64_t)position});
}

static SizeTerm *other_than_one(SizeTerm *first, SizeTerm *second) {
  return term_is_constant(first, 1) ? second : (term_is_constant(second, 1) ? first : NULL);
}

// The operand that the term always equals, if any.
static SizeTerm *same_operand(const SizeTerm *shape) {
  SizeTerm *first = shape->operands[0];
  SizeTerm *second = shape->operands[1];
  switch (shape->kind) {
  case TERM_SUM:
    return term_is_constant(second, 0) && term_is_constant(shape->operands[2], 0) ? first : NULL;
  case TERM_BROADCAST:
    return first == second ? first : other_than_one(first, second);
  case TERM_PRODUCT:
    return other_than_one(first, second);
  case TERM_EQUAL:
    return first == second ? first : NULL;
  default:
    return NULL;
  }
}

SizeTerm *term_new(TermPool *pool, SizeTerm shape) {
  int64_t operands[MAX_TERM_OPERANDS] = {0};
  bool is_constant = true;
  for (size_t i = 0; i < MAX_TERM_OPERANDS; i++) {
    const SizeTerm *operand = shape.operands[i];
    is_constant &= !operand || operand->kind == TERM_CONSTANT;
    operands[i] = operand ? operand->number : 0;
    shape.sources[i] = (uint8_t)i;
  }
  int64_t value = 0;
  if (is_constant && compute(&shape, operands, &value)) {
    return term_constant(pool, value);
  }
  SizeTerm *same = same_operand(&shape);
  if (same) {
    return same;
  }
  SizeTerm *term = intern_term(pool, shape);
  term->is_conditional |= pool->is_conditional;
  return term;
}

SizeTerm *term_binary(TermPool *pool, TermKind kind, SizeTerm *first, SizeTerm *second) {
  if (!first || !second) {
    return NULL;
  }
  return term_new(pool, (SizeTerm){.kind = kind, .operands = {first, second}});
}
