// The steps that a nest takes a row through. Each uses the row that it is given, so that all of
// them show in the result. One that does not apply gives null.
#include "tools/generate/grammar/grammar.h"

enum {
  MAX_UPDATES = 3,
  MAX_COPIES = 2,
};

static Value *length_of(const Value *row) {
  return value_size(row, 0);
}

// Opens a body that is given the row's elements and their positions.
static Available elements_begin(Generator *generator, Opcode code, Value *row) {
  Value *positions = emit_iota(generator, length_of(row));
  return nest_enter(generator, op_begin(&generator->builder, code, VALUES(row, positions)));
}

static Value *current_element(Generator *generator) {
  return offer_used(generator, generator->builder.region->parameters.at[0]);
}

static Value *map_with(Generator *generator, Value *row, GrammarRule make_term) {
  Available outer = elements_begin(generator, OP_MAP, row);
  Value *tripled = emit_immediate(&generator->builder, OP_MUL, current_element(generator), 3);
  Value *element = mix(generator, tripled, make_term(generator, tripled->type));
  generator->scope = outer;
  return body_end(&generator->builder, VALUES(element)).at[0];
}

static Value *map_row(Generator *generator, Value *row) {
  return map_with(generator, row, make_body);
}

static Value *level_term(Generator *generator, Type type) {
  return make_level(generator, type.scalar);
}

static Value *map_levels(Generator *generator, Value *row) {
  return map_with(generator, row, level_term);
}

static Value *fold_with_any_operator(Generator *generator, Opcode code, Value *row) {
  if (chance(generator, 2)) {
    return emit_sum(generator, code, row);
  }
  RandomOperator combiner = pick_operator(generator, type_row(row->type, 1), false);
  Values operands = complete_operands(generator, &combiner, row->type.sizes, row);
  return emit_fold(generator, code, operands, &combiner);
}

static Value *scan_row(Generator *generator, Value *row) {
  return fold_with_any_operator(generator, OP_SCAN, row);
}

static Value *reduce_row(Generator *generator, Value *row) {
  return fold_with_any_operator(generator, OP_REDUCE, row);
}

static Value *digest_row(Generator *generator, Value *row) {
  return emit_cast(&generator->builder, digest(generator, row), row->type.scalar);
}

static Value *shift_by_fold(Generator *generator, Value *row) {
  return transform_elements(generator, row, mix, fold_row(generator, row));
}

// As keys, or as values in the order of other keys.
static Value *sort_row(Generator *generator, Value *row) {
  Builder *builder = &generator->builder;
  if (chance(generator, 2)) {
    return emit_unary(builder, OP_SORT, row);
  }
  Value *keys = need(generator, (Type){pick_scalar(generator, CLASS_DATA), row->type.sizes});
  Op *op = op_begin(builder, OP_SORT, VALUES(keys));
  op_add(builder->module, op, LABEL_VALUES, VALUES(row));
  offer(generator, op_end(builder, op).at[0]);
  return op->results.at[1];
}

static Value *reverse_row(Generator *generator, Value *row) {
  Value *reversed = emit_slice(generator, row, 0, NULL, NULL, number(generator, -1));
  return with_type(generator, reversed, row->type);
}

static Value *scatter_row(Generator *generator, Value *row) {
  return scatter_into(generator, need(generator, row->type), row);
}

static Value *count_into(Generator *generator, Value *row, Value *bins) {
  RandomOperator combiner = pick_operator(generator, type_row(row->type, 1), true);
  Values values = complete_operands(generator, &combiner, row->type.sizes, row);
  return emit_histogram(generator, VALUES(bins), values, &combiner);
}

static Value *count_into_row(Generator *generator, Value *row) {
  return count_into(generator, row, length_of(row));
}

static Value *count_into_few(Generator *generator, Value *row) {
  return digest_row(generator, count_into(generator, row, number(generator, 5)));
}

static Value *update_few(Generator *generator, Value *row) {
  Builder *builder = &generator->builder;
  Value *count = chance(generator, 2) ? own_between(generator, 0, MAX_UPDATES)
                                      : need_between(generator, 1, MAX_UPDATES);
  Region *body = loop_body(for_begin(builder, count, VALUES(row)));
  Available outer = enter_scope(generator, MAX_UPDATES);
  offer_all(generator, body->parameters);
  Value *updated = update_somewhere(generator, loop_carried(body).at[0]);
  generator->scope = outer;
  return body_end(builder, VALUES(updated)).at[0];
}

// Adds a row that the other rules make.
static Value *add_any_row(Generator *generator, Value *row) {
  Builder *builder = &generator->builder;
  Value *other = make(generator, row->type);
  Values pair = region_begin(builder, op_begin(builder, OP_MAP, VALUES(row, other)));
  return body_end(builder, VALUES(emit(builder, OP_ADD, pair))).at[0];
}

static Value *transform_twice(Generator *generator, Value *row) {
  return transform_row(generator, transform_row(generator, row));
}

static Value *transform_in_branch(Generator *generator, Value *row) {
  return branch_around(generator, row, transform_row);
}

// Its length is found inside the nest, and yet is the same for all elements if the row's is.
static Value *take_share(Generator *generator, Value *row) {
  Value *parts = need_between(generator, 1, 2);
  Value *stop = emit_binary(&generator->builder, OP_DIV, length_of(row), parts);
  return emit_slice(generator, row, 0, NULL, stop, NULL);
}

static Value *drop_few(Generator *generator, Value *row) {
  return emit_slice(generator, row, 0, own_between(generator, 0, 3), NULL, NULL);
}

static Value *append_few(Generator *generator, Value *row) {
  Value *count = own_between(generator, 0, 2);
  set_bound(generator, count, 2);
  Value *added = need(generator, array_of(generator, count, type_row(row->type, 1)));
  return emit_concat(generator, row, added, 0);
}

static Value *filter_row(Generator *generator, Value *row) {
  Builder *builder = &generator->builder;
  Available outer = elements_begin(generator, OP_FILTER, row);
  Value *hash = mix(generator, current_element(generator), own_between(generator, 0, 6));
  Value *keep = emit_immediate(builder, OP_NE, emit_immediate(builder, OP_AND, hash, 7), 1);
  generator->scope = outer;
  Values kept = body_end(builder, VALUES(keep));
  for (size_t i = 0; i < kept.count; i++) {
    set_bound(generator, length_of(kept.at[i]), size_bound(generator, length_of(row)));
  }
  return kept.at[0];
}

// Replaces each element by none, one or two.
static Value *expand_row(Generator *generator, Value *row) {
  Available outer = elements_begin(generator, OP_FLAT_MAP, row);
  Value *element = current_element(generator);
  Value *count = own_between(generator, 0, MAX_COPIES);
  set_bound(generator, count, MAX_COPIES);
  Value *copies = emit_full(generator, element, VALUES(count));
  copies = chance(generator, 2) ? copies : map_row(generator, copies);
  generator->scope = outer;
  Value *joined = body_end(&generator->builder, VALUES(copies)).at[0];
  set_bound(generator, length_of(joined), MAX_COPIES * size_bound(generator, length_of(row)));
  return joined;
}

// A few of the greatest elements, or half of them.
static Value *take_greatest(Generator *generator, Value *row) {
  Builder *builder = &generator->builder;
  Value *few = chance(generator, 2) ? own_between(generator, 0, 4) : NULL;
  pin(generator, true);
  Value *count = few ? emit_binary(builder, OP_MIN, few, length_of(row))
                     : emit_immediate(builder, OP_DIV, length_of(row), 2);
  pin(generator, false);
  set_bound(generator, count, size_bound(generator, length_of(row)));
  Op *op = op_begin(builder, OP_TOPK, VALUES(row));
  op_add(builder->module, op, LABEL_K, VALUES(count));
  offer(generator, op_end(builder, op).at[1]);
  return op->results.at[0];
}

static Value *resize_twice(Generator *generator, Value *row) {
  return resize_row(generator, resize_row(generator, row));
}

static Value *resize_in_branch(Generator *generator, Value *row) {
  return branch_around(generator, row, resize_row);
}

static Value *fold_resized(Generator *generator, Value *row) {
  return fold_row(generator, resize_row(generator, row));
}

static Value *fold_in_branch(Generator *generator, Value *row) {
  return branch_around(generator, row, fold_row);
}

typedef struct {
  RowRule rule;
  size_t weight;
  bool holds_steps; // It is left out once the steps are spent, which ends the recursion.
} Step;

static RowRule pick_step(Generator *generator, const Step *steps, size_t count) {
  RowRule picked = NULL;
  size_t total = 0;
  for (size_t i = 0; i < count; i++) {
    // While there are steps to spend, those that spend them are the likelier.
    size_t weight = steps[i].weight;
    weight *= steps[i].holds_steps ? (generator->steps > 0 ? 3 : 0) : 1;
    total += weight;
    if (choose(generator, total) < weight) {
      picked = steps[i].rule;
    }
  }
  return picked;
}

static Value *take_step(Generator *generator, Value *row, const Step *steps, size_t count) {
  offer_used(generator, row);
  if (chance(generator, generator->failures == FAILURES_NONE ? 12 : 4)) {
    make_assertion(generator);
  }
  if (generator->scope.accumulator.handle && chance(generator, 2)) {
    make_contribution(generator);
  }
  for (;;) {
    RowRule rule = pick_step(generator, steps, count);
    generator->steps--;
    Value *result = rule(generator, row);
    if (result) {
      return offer_used(generator, result);
    }
    generator->steps++;
  }
}

Value *transform_row(Generator *generator, Value *row) {
  static const Step steps[] = {
      {map_row, 5, false},          {scan_row, 6, false},           {sort_row, 3, false},
      {reverse_row, 1, false},      {scatter_row, 1, false},        {count_into_row, 1, false},
      {update_few, 3, false},       {update_somewhere, 1, false},   {add_any_row, 2, false},
      {map_levels, 2, true},        {shift_by_fold, 2, true},       {transform_twice, 2, true},
      {transform_in_loop, 5, true}, {transform_in_branch, 3, true},
  };
  return take_step(generator, row, steps, COUNT_OF(steps));
}

Value *resize_row(Generator *generator, Value *row) {
  static const Step steps[] = {
      {transform_row, 14, false},  {take_share, 2, false},  {drop_few, 1, false},
      {append_few, 1, false},      {filter_row, 4, false},  {expand_row, 3, false},
      {take_greatest, 2, false},   {resize_twice, 1, true}, {resize_in_loop, 2, true},
      {resize_in_branch, 1, true},
  };
  return take_step(generator, row, steps, COUNT_OF(steps));
}

Value *fold_row(Generator *generator, Value *row) {
  static const Step steps[] = {
      {reduce_row, 4, false},  {digest_row, 4, false},  {count_into_few, 1, false},
      {fold_resized, 9, true}, {fold_in_loop, 3, true}, {fold_in_branch, 2, true},
  };
  return take_step(generator, row, steps, COUNT_OF(steps));
}
