// Branches and loops around the steps of a nest. Most of their conditions and counts differ between
// its elements, by position or by what a row holds.
#include "tools/generate/grammar/grammar.h"

enum {
  MAX_TRIPS = 3
};

static Value *wrap_between(Generator *generator, Value *integer, int64_t least, int64_t most) {
  Builder *builder = &generator->builder;
  pin(generator, true);
  Value *wrapped =
      emit_immediate(builder, OP_MOD, emit_cast(builder, integer, SCALAR_I64), most - least + 1);
  Value *result = emit_immediate(builder, OP_ADD, wrapped, least);
  pin(generator, false);
  return result;
}

Value *own_between(Generator *generator, int64_t least, int64_t most) {
  Value *own = generator->scope.own;
  if (chance(generator, 4)) {
    own = mix(generator, own, need_scalar(generator, pick_scalar(generator, CLASS_INTEGER)));
  }
  return wrap_between(generator, own, least, most);
}

// Like `own_between`, but sometimes it takes a reduction of the row to find out.
static Value *decide(Generator *generator, Value *row, int64_t least, int64_t most) {
  if (chance(generator, 4)) {
    return wrap_between(generator, emit_sum(generator, OP_REDUCE, row), least, most);
  }
  return own_between(generator, least, most);
}

// Gives what it yields. An idle arm hands on the row, or a scalar from outside.
static Value *add_arm(Generator *generator, Op *op, Value *row, RowRule rule, bool is_idle) {
  Available outer = enter_scope(generator, 1);
  region_begin(&generator->builder, op);
  Value *result = row;
  if (!is_idle) {
    result = rule(generator, row);
  } else if (rule == fold_row) {
    result = need_scalar(generator, row->type.scalar);
  }
  region_end(&generator->builder, VALUES(result));
  generator->scope = outer;
  return result;
}

Value *branch_around(Generator *generator, Value *row, RowRule rule) {
  Builder *builder = &generator->builder;
  Value *selector = decide(generator, row, 0, 2);
  Op *op = NULL;
  if (chance(generator, 5)) {
    op = op_begin(builder, OP_MATCH, VALUES(selector));
    op_add(builder->module, op, LABEL_CASES, VALUES(number(generator, 1), number(generator, 0)));
  } else {
    op = op_begin(builder, OP_IF, VALUES(emit_immediate(builder, OP_NE, selector, 0)));
  }
  int64_t longest = 0;
  for (size_t arm = 0; arm < (op->code == OP_MATCH ? 3U : 2U); arm++) {
    Value *yielded = add_arm(generator, op, row, rule, arm > 0 && chance(generator, 2));
    int64_t bound = value_is_array(yielded) ? size_bound(generator, value_size(yielded, 0)) : 0;
    longest = bound > longest ? bound : longest;
  }
  Value *result = op_end(builder, op).at[0];
  if (value_is_array(result) && value_owns_size(result, 0)) {
    set_bound(generator, value_size(result, 0), longest);
  }
  return result;
}

typedef struct {
  Value *row;
  Values inits;    // The row may be the first of them.
  bool is_resized; // Then its length may change.
  Op *op;
  Available outer;
  Value *counter;
  Values carried;
} Loop;

// Opens one of the loop's regions, whose first parameter counts the iterations.
static void loop_region_begin(Generator *generator, Loop *loop) {
  Values parameters = region_begin(&generator->builder, loop->op);
  loop->counter = parameters.at[0];
  loop->carried = values_drop(parameters, 1);
  if (loop->is_resized) {
    value_own_size(generator->builder.module, loop->carried.at[0], 0);
    set_bound(generator, value_size(loop->carried.at[0], 0),
              size_bound(generator, value_size(loop->row, 0)));
  }
}

// It goes on up to the count, and sometimes only while the row that it carries allows.
static void add_condition(Generator *generator, Loop *loop, Value *count) {
  Builder *builder = &generator->builder;
  loop_region_begin(generator, loop);
  Value *allows = literal_bool(builder, true);
  if (value_is_array(loop->carried.at[0]) && chance(generator, 2)) {
    Value *total = emit_sum(generator, OP_REDUCE, loop->carried.at[0]);
    allows = emit_immediate(builder, OP_NE, emit_immediate(builder, OP_MOD, total, 5), 1);
  }
  pin(generator, true);
  Value *is_early = emit_binary(builder, OP_LT, loop->counter, count);
  region_end(builder, VALUES(emit_and(builder, is_early, allows)));
  pin(generator, false);
}

static Value *make_trip_count(Generator *generator, Value *row) {
  if (chance(generator, 3)) {
    return need_between(generator, 1, MAX_TRIPS);
  }
  return decide(generator, row, chance(generator, 2) ? 0 : 1, MAX_TRIPS);
}

static void loop_begin(Generator *generator, Loop *loop) {
  Builder *builder = &generator->builder;
  Value *count = make_trip_count(generator, loop->row);
  if (chance(generator, 3)) {
    Values inits = values_concat(generator->arena, VALUES(number(generator, 0)), loop->inits);
    loop->op = op_begin(builder, OP_WHILE, inits);
    add_condition(generator, loop, count);
  } else {
    loop->op = op_begin(builder, OP_FOR, VALUES(count));
    op_add(builder->module, loop->op, LABEL_INIT, loop->inits);
  }
  loop_region_begin(generator, loop);
  loop->outer = enter_scope(generator, MAX_TRIPS);
  offer(generator, loop->counter);
  if (chance(generator, 3)) {
    pin(generator, true);
    generator->scope.own = emit_add(builder, generator->scope.own, loop->counter);
    pin(generator, false);
  }
}

// Gives the first result, and leaves the others in scope.
static Value *loop_end(Generator *generator, const Loop *loop, Values next) {
  Builder *builder = &generator->builder;
  Values counted = NO_VALUES;
  if (loop->op->code == OP_WHILE) {
    pin(generator, true);
    counted = list_of(generator, emit_immediate(builder, OP_ADD, loop->counter, 1));
    pin(generator, false);
  }
  generator->scope = loop->outer;
  Values results = body_end(builder, values_concat(generator->arena, counted, next));
  offer_all(generator, values_drop(results, counted.count + 1));
  return results.at[counted.count];
}

// What a loop keeps beside its row: a total, or a tiny array with a place for each iteration.
static Value *make_record(Generator *generator, Scalar scalar) {
  Value *zero = literal_integer(&generator->builder, scalar, 0);
  return chance(generator, 2) ? zero
                              : emit_full(generator, zero, VALUES(number(generator, MAX_TRIPS)));
}

static Value *add_to_record(Generator *generator, Value *record, Value *counter, Value *row) {
  Builder *builder = &generator->builder;
  Value *total = fold_row(generator, row);
  if (!value_is_array(record)) {
    return emit_add(builder, record, total);
  }
  Op *update = op_begin(builder, OP_UPDATE, VALUES(record));
  op_add(builder->module, update, LABEL_AT, VALUES(counter));
  op_add(builder->module, update, LABEL_VALUE, VALUES(total));
  return op_end(builder, update).at[0];
}

// A wide program is far beyond the budget, and only its steps limit it.
static bool can_repeat(const Generator *generator, const Value *row) {
  return generator->is_wide || is_affordable(generator, row->type, MAX_TRIPS);
}

static Value *carry_row(Generator *generator, Value *row, bool is_resized) {
  if (!can_repeat(generator, row)) {
    return NULL;
  }
  Loop loop = {.row = row, .inits = list_of(generator, row), .is_resized = is_resized};
  if (chance(generator, 3)) {
    VECTOR_PUSH(generator->arena, &loop.inits, make_record(generator, row->type.scalar));
  }
  loop_begin(generator, &loop);
  Value *carried = loop.carried.at[0];
  Values next = list_of(generator, (is_resized ? resize_row : transform_row)(generator, carried));
  if (loop.carried.count > 1) {
    Value *record = add_to_record(generator, loop.carried.at[1], loop.counter, carried);
    VECTOR_PUSH(generator->arena, &next, record);
  }
  Value *result = loop_end(generator, &loop, next);
  if (is_resized) {
    set_bound(generator, value_size(result, 0), size_bound(generator, value_size(next.at[0], 0)));
  }
  return result;
}

Value *transform_in_loop(Generator *generator, Value *row) {
  return carry_row(generator, row, false);
}

Value *resize_in_loop(Generator *generator, Value *row) {
  return carry_row(generator, row, true);
}

// Carries a scalar. Each iteration folds a part of the row that its counter picks, or the whole row
// shifted by that scalar.
Value *fold_in_loop(Generator *generator, Value *row) {
  if (!can_repeat(generator, row)) {
    return NULL;
  }
  Loop loop = {.row = row, .inits = list_of(generator, need_scalar(generator, row->type.scalar))};
  loop_begin(generator, &loop);
  Value *total = loop.carried.at[0];
  Value *part = chance(generator, 2) ? emit_slice(generator, row, 0, loop.counter, NULL, NULL)
                                     : transform_elements(generator, row, mix, total);
  Value *next = mix(generator, total, fold_row(generator, part));
  return loop_end(generator, &loop, VALUES(next));
}
