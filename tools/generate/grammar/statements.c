// Statements, which work from the bottom up.
#include "tools/generate/grammar/grammar.h"

enum {
  MAX_IRREGULAR_SIZE = 4
};

void emit_assertion(Generator *generator, Value *condition, Value *shown) {
  Value *text = literal_string(&generator->builder, ASSERTION_TEXT);
  emit_with(&generator->builder, OP_ASSERT, VALUES(condition), LABEL_MESSAGE, VALUES(text, shown));
}

void make_assertion(Generator *generator) {
  Value *value = need_between(generator, 0, 9);
  int64_t limit = generator->failures == FAILURES_NONE ? 10 : 8;
  emit_assertion(generator, emit_immediate(&generator->builder, OP_LT, value, limit), value);
}

// Inside a map, its size differs from row to row.
static Value *make_irregular(Generator *generator) {
  Type row = scalar_type(pick_scalar(generator, CLASS_DATA));
  if (!is_affordable(generator, row, MAX_IRREGULAR_SIZE)) {
    return NULL;
  }
  Value *size = need_between(generator, 0, MAX_IRREGULAR_SIZE);
  return make(generator, array_of(generator, offer_size(generator, size, MAX_IRREGULAR_SIZE), row));
}

static Value *make_with_new_sizes(Generator *generator, Value *array) {
  switch (choose(generator, 8)) {
  case 0:
    return make_uneven_branch(generator, array);
  case 1:
    return make_growing_loop(generator, array);
  case 2:
    return make_resizing_map(generator, array);
  case 3:
  case 4:
    return make_filter(generator, array);
  default:
    return resize(generator, array, need_between(generator, -2, 3));
  }
}

static Value *make_from_array(Generator *generator) {
  Value *array = pick_array(generator);
  Value *result = array ? make_with_new_sizes(generator, array) : NULL;
  if (!result || !is_affordable(generator, result->type, 1)) {
    return NULL;
  }
  for (size_t axis = 0; axis < value_rank(result); axis++) {
    Value *size = value_size(result, axis);
    if (!values_contain(generator->scope.sizes, size)) {
      offer_size(generator, size, size_bound(generator, size));
    }
  }
  return offer(generator, result);
}

// Nests and operators on arrays, which the other rules seldom come upon by chance.
static Value *make_parallel_statement(Generator *generator) {
  if (chance(generator, 5)) {
    return make_array_fold(generator);
  }
  if (chance(generator, 4)) {
    return make_flat_nest(generator);
  }
  Type type = scalar_type(pick_scalar(generator, CLASS_INTEGER));
  for (size_t rank = 1 + choose(generator, 2); rank > 0; rank--) {
    type = array_of(generator, pick_size(generator, type), type);
  }
  Value *result = (chance(generator, 6) ? make_accumulation : make_nest)(generator, type);
  return offer(generator, result);
}

static Value *make_any_statement(Generator *generator) {
  generator->fuel--;
  if (chance(generator, generator->depth == 0 ? 6 : 30)) {
    return make_parallel_statement(generator);
  }
  size_t choice = choose(generator, 10);
  if (choice == 0 || (generator->failures != FAILURES_NONE && choice == 1)) {
    make_assertion(generator);
    return NULL;
  }
  if (choice == 2 && chance(generator, generator->scope.repeats > 1 ? 6 : 2)) {
    return make_flat_map(generator);
  }
  if (choice < 3 && generator->scope.repeats > 1) {
    return make_irregular(generator);
  }
  return choice < 5 ? make_from_array(generator) : make(generator, pick_type(generator));
}

Value *make_statement(Generator *generator) {
  Value *value = make_any_statement(generator);
  if (value) {
    map_put(&generator->used, value, NULL);
  }
  return value;
}
