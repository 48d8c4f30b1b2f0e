// Picks a rule for a type, by weight, until the fuel runs out.
#include "tools/generate/grammar/grammar.h"

enum {
  MAX_DEPTH = 7,
  FAVOURITE_FACTOR = 10,
  HAZARD_FACTOR = 24, // In a program that is meant to fail.
};

static const struct {
  GrammarRule rule;
  size_t scalar_weight;
  size_t array_weight;
} rules[] = {
    {make_arithmetic, 16, 0},
    {make_comparison, 12, 0},
    {make_conversion, 3, 0},
    {make_selection, 2, 0},
    {make_element, 8, 2},
    {make_branch, 2, 3},
    {make_loop, 2, 4},
    {make_call, 1, 1},
    {make_reduce, 10, 4},
    {make_stream, 1, 1},
    {make_map, 0, 24},
    {make_scan, 0, 7},
    {make_scatter, 0, 3},
    {make_histogram, 0, 3},
    {make_accumulation, 0, 2},
    {make_update, 0, 4},
    {make_window_update, 0, 2},
    {make_filled, 0, 2},
    {make_rearranged, 0, 6},
    {make_guarded_shared_code, 2, 0},
    {make_flattened_digest, 2, 0},
    {make_irregular_map, 0, 3},
    {make_all_pairs, 0, 3},
    {make_hazard, 1, 0},
    {make_multiply_add, 16, 0},
    {make_scaled_and_shifted, 0, 8},
    {make_math_agreement, 1, 0},
    {make_nest, 0, 3},
};

static GrammarRule pick_rule(Generator *generator, Type type) {
  GrammarRule picked = NULL;
  size_t total = 0;
  for (size_t i = 0; i < COUNT_OF(rules); i++) {
    size_t weight = type.sizes.count > 0 ? rules[i].array_weight : rules[i].scalar_weight;
    weight *= generator->favourites >> i & 1 ? FAVOURITE_FACTOR : 1;
    weight *=
        rules[i].rule == make_hazard && generator->failures != FAILURES_NONE ? HAZARD_FACTOR : 1;
    total += weight;
    if (choose(generator, total) < weight) {
      picked = rules[i].rule;
    }
  }
  return picked;
}

static bool is_scalar(const Generator *generator, const Value *value, Type like) {
  (void)generator;
  (void)like;
  return !value_is_array(value);
}

// The cheapest code that still gives varied data.
static Value *make_leaf(Generator *generator, Type type) {
  if (type.sizes.count > 0) {
    return chance(generator, 4) ? make_filled(generator, type) : make_map(generator, type);
  }
  Value *scalar = chance(generator, 6) ? NULL : pick_value(generator, is_scalar, type);
  return scalar ? emit_cast(&generator->builder, scalar, type.scalar)
                : make_literal(generator, type);
}

static bool has_fuel(const Generator *generator) {
  return generator->fuel > 0 && generator->depth < MAX_DEPTH;
}

Value *make(Generator *generator, Type type) {
  bool is_leaf = !has_fuel(generator);
  generator->fuel--;
  generator->depth++;
  Value *value = is_leaf ? make_leaf(generator, type) : NULL;
  while (!value) {
    value = pick_rule(generator, type)(generator, type);
  }
  generator->depth--;
  return offer_used(generator, value);
}

static bool has_type(const Generator *generator, const Value *value, Type type) {
  (void)generator;
  return value->type.scalar == type.scalar && values_equal(value->type.sizes, type.sizes);
}

Value *need(Generator *generator, Type type) {
  bool reuses = !has_fuel(generator) || !chance(generator, 3);
  Value *value = reuses ? pick_value(generator, has_type, type) : NULL;
  return value ? value : make(generator, type);
}

Value *need_scalar(Generator *generator, Scalar scalar) {
  Type type = scalar_type(scalar);
  return chance(generator, 7) ? make_literal(generator, type) : need(generator, type);
}

static bool has_length(const Generator *generator, const Value *value, Type like) {
  return value_is_array(value) && value_size(value, 0) == like.sizes.at[0] &&
         is_affordable(generator, value->type, 1);
}

Value *need_rows(Generator *generator, Value *length) {
  Type type = array_of(generator, length, scalar_type(pick_scalar(generator, CLASS_DATA)));
  if (has_fuel(generator) && chance(generator, 4)) {
    return make(generator, type);
  }
  Value *array = pick_value(generator, has_length, type);
  return array ? array : emit_iota(generator, length);
}

Value *absorb_unused(Generator *generator, Value *result, Value *statement) {
  Values local = values_drop(generator->scope.values, generator->scope.outer_count);
  Value *total = NULL;
  for (size_t i = 0; i < local.count; i++) {
    Value *value = local.at[i];
    // An array that is yielded as it was made is a case of its own for the passes.
    bool is_wanted = value == statement || !value_is_array(result) || chance(generator, 5);
    if (is_wanted && !chance(generator, 6) && set_add(&generator->used, value)) {
      Value *term = digest(generator, value);
      total = total ? emit_add(&generator->builder, total, term) : term;
    }
  }
  return total ? transform_elements(generator, result, mix, total) : result;
}

Value *make_body(Generator *generator, Type type) {
  Value *statement = NULL;
  while (has_fuel(generator) && chance(generator, 3)) {
    generator->depth++;
    statement = make_statement(generator);
    generator->depth--;
  }
  Value *result = chance(generator, 8) ? need(generator, type) : make(generator, type);
  if (generator->scope.accumulator.handle && chance(generator, 2)) {
    make_contribution(generator);
  }
  return absorb_unused(generator, result, statement);
}

Value *with_type(Generator *generator, Value *value, Type type) {
  if (values_equal(value->type.sizes, type.sizes)) {
    return value;
  }
  return emit_with(&generator->builder, OP_COERCE, VALUES(value), LABEL_SHAPE, type.sizes);
}
