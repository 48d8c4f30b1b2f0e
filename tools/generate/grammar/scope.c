// Choosing among the values, sizes and types in scope, within a budget of work.
#include "tools/generate/grammar/grammar.h"

enum {
  // The most elements that one op handles over a whole run.
  BUDGET = 12000
};

bool chance(Generator *generator, size_t odds) {
  return one_in(&generator->random, odds);
}

size_t choose(Generator *generator, size_t count) {
  return random_below(&generator->random, count);
}

bool is_reckless(Generator *generator) {
  return generator->failures == FAILURES_ANY && chance(generator, 3);
}

Value *number(Generator *generator, int64_t integer) {
  return literal_i64(&generator->builder, integer);
}

Values list_of(Generator *generator, Value *value) {
  return values_repeat(generator->arena, value, 1);
}

void pin(Generator *generator, bool is_pinned) {
  generator->builder.attributes.hints = is_pinned ? PINNED : NULL;
}

Value *offer(Generator *generator, Value *value) {
  if (!value_is_constant(value) && !values_contain(generator->scope.values, value)) {
    VECTOR_PUSH(generator->arena, &generator->scope.values, value);
  }
  return value;
}

Value *offer_used(Generator *generator, Value *value) {
  set_add(&generator->used, value);
  return offer(generator, value);
}

void offer_all(Generator *generator, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    offer(generator, values.at[i]);
  }
}

void set_bound(Generator *generator, Value *size, int64_t bound) {
  int64_t *stored = ARENA_NEW(generator->arena, int64_t);
  *stored = bound;
  map_put(&generator->bounds, size, stored);
}

Value *offer_size(Generator *generator, Value *size, int64_t bound) {
  set_bound(generator, size, bound);
  VECTOR_PUSH(generator->arena, &generator->scope.sizes, size);
  return size;
}

// An empty axis counts as 1, because the rest of a nest may run without it.
int64_t size_bound(const Generator *generator, const Value *size) {
  const int64_t *stored = map_get(&generator->bounds, size);
  INVARIANT(generator->arena->trap, stored || size->kind == VALUE_LITERAL);
  int64_t bound = size->kind == VALUE_LITERAL ? value_integer(size) : *stored;
  return bound > 1 ? bound : 1;
}

bool is_affordable(const Generator *generator, Type type, int64_t count) {
  int64_t work = generator->scope.repeats * count;
  for (size_t axis = 0; axis < type.sizes.count && work <= BUDGET; axis++) {
    work *= size_bound(generator, type.sizes.at[axis]);
  }
  return work <= BUDGET;
}

Available enter_scope(Generator *generator, int64_t repeats) {
  Available outer = generator->scope;
  generator->scope.repeats *= repeats;
  generator->scope.outer_count = outer.values.count;
  return outer;
}

Value *pick_value(Generator *generator, ValueTest test, Type like) {
  Values values = generator->scope.values;
  Value *picked = NULL;
  for (size_t i = values.count; i-- > 0;) {
    if (!test(generator, values.at[i], like)) {
      continue;
    }
    picked = values.at[i];
    if (set_has(&generator->used, picked) ? chance(generator, 3) : !chance(generator, 5)) {
      break;
    }
  }
  if (picked) {
    set_add(&generator->used, picked);
  }
  return picked;
}

static bool is_affordable_array(const Generator *generator, const Value *value, Type like) {
  (void)like;
  return value_is_array(value) && is_affordable(generator, value->type, 1);
}

Value *pick_array(Generator *generator) {
  return pick_value(generator, is_affordable_array, (Type){0});
}

Value *pick_size(Generator *generator, Type row) {
  Values sizes = generator->scope.sizes;
  for (int attempt = 0; attempt < 4; attempt++) {
    bool is_literal = sizes.count == 0 || chance(generator, 7);
    Value *size = is_literal ? number(generator, (int64_t)choose(generator, 5))
                             : sizes.at[choose(generator, sizes.count)];
    if (is_affordable(generator, row, size_bound(generator, size))) {
      return size;
    }
  }
  return number(generator, 1);
}

// A program keeps to a few types, so that its values often fit together.
Scalar pick_scalar(Generator *generator, ScalarClass classes) {
  Scalar scalar = RANDOM_ITEM(&generator->random, generator->palette);
  return scalar_is(scalar, classes) ? scalar : SCALAR_I64;
}

Type array_of(Generator *generator, Value *size, Type row) {
  return type_array_of(generator->arena, VALUES(size), row);
}

Type pick_type(Generator *generator) {
  const Value *model = chance(generator, 2) ? pick_array(generator) : NULL;
  if (model) {
    return model->type;
  }
  static const size_t ranks[] = {0, 0, 1, 1, 1, 2, 2, 3};
  Type type = scalar_type(pick_scalar(generator, CLASS_DATA));
  for (size_t rank = RANDOM_ITEM(&generator->random, ranks); rank > 0; rank--) {
    type = array_of(generator, pick_size(generator, type), type);
  }
  return type;
}
