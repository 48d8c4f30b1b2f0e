// A rule for ops that go badly wrong if they run ahead of their guards: they read far out of
// bounds, never end, or ask for more memory than there is. The guard is the op's own check or an
// earlier assert, and it often differs from row to row where the op does not, so that passes want
// to part the two.
#include "tools/generate/grammar/grammar.h"

enum {
  MAX_LENGTH = 6,
  // Far enough to leave any allocation, for an amount that the source also allocates by.
  FAR = 3000,
};

#define ABSURD (INT64_C(1) << 44)

typedef struct {
  Generator *generator;
  Builder *builder;
  Value *array; // Of i64, with one axis.
  Value *length;
  Value *amount;
} Subject;

// What the amount must be for an op to be safe.
typedef enum {
  NEEDS_POSITION, // In the array.
  NEEDS_LENGTH,   // The array's.
  NEEDS_SMALL,    // The op has no check of its own.
} Need;

static Value *with_label(Subject subject, Opcode code, Label label, Value *value) {
  return emit_with(subject.builder, code, VALUES(subject.array), label, VALUES(value));
}

static Value *one_element(Subject subject, Value *scalar) {
  return emit_unary(subject.builder, OP_ARRAY, scalar);
}

static Value *read_element(Subject subject) {
  return one_element(subject, with_label(subject, OP_INDEX, LABEL_AT, subject.amount));
}

static Value *write_element(Subject subject) {
  return emit_update_row(subject.builder, subject.array, VALUES(subject.amount), subject.length);
}

static Value *take_strictly(Subject subject) {
  Op *op = op_begin(subject.builder, OP_SLICE, VALUES(subject.array));
  op->attributes.flags |= FLAG_STRICT;
  op_add(subject.builder->module, op, LABEL_STOP, VALUES(subject.amount));
  return op_end(subject.builder, op).at[0];
}

static Window window_at(Subject subject, Value *start, Value *size) {
  Window window = window_of_row(subject.builder, subject.array, NO_VALUES);
  window.start.at[0] = start;
  window.shape.at[0] = size;
  return window;
}

static Value *view_element(Subject subject) {
  Value *one = number(subject.generator, 1);
  return emit_view(subject.builder, subject.array, window_at(subject, subject.amount, one));
}

static Value *write_window(Subject subject) {
  Window window = window_at(subject, subject.amount, NULL);
  return emit_update_view(subject.builder, subject.array, window,
                          one_element(subject, subject.length));
}

// Reads through a view in which the position comes to the amount alone, whatever the row.
static Value *read_through_diagonal(Subject subject) {
  Builder *builder = subject.builder;
  Value *zero = number(subject.generator, 0);
  Value *one = number(subject.generator, 1);
  Window window = {VALUES(zero), VALUES(one, subject.length), VALUES(zero, zero), VALUES(one, one)};
  Value *rows = emit_view(builder, subject.array, window);
  return one_element(subject, emit_index(builder, rows, VALUES(zero, subject.amount)));
}

// A loop that counts up to an element of an array. The read simplifies to arithmetic, so only its
// check keeps the loop short.
static Value *count_to_element(Subject subject) {
  Builder *builder = subject.builder;
  Value *count =
      emit_index(builder, emit_iota(subject.generator, subject.length), VALUES(subject.amount));
  for_begin(builder, count, VALUES(subject.length));
  Values parameters = builder->region->parameters;
  Value *tripled = emit_immediate(builder, OP_MUL, parameters.at[1], 3);
  return one_element(subject,
                     body_end(builder, VALUES(emit_add(builder, tripled, parameters.at[0]))).at[0]);
}

static Value *take_greatest(Subject subject) {
  return with_label(subject, OP_TOPK, LABEL_K, subject.amount);
}

static Value *divide_by_room(Subject subject) {
  Builder *builder = subject.builder;
  Value *room = emit_sub(builder, subject.length, subject.amount);
  room = emit_immediate(builder, OP_MAX, room, 0);
  return one_element(subject, emit_binary(builder, OP_DIV, number(subject.generator, FAR), room));
}

static Value *coerce_to_amount(Subject subject) {
  return with_label(subject, OP_COERCE, LABEL_SHAPE, subject.amount);
}

static Value *reshape_to_amount(Subject subject) {
  return with_label(subject, OP_RESHAPE, LABEL_SHAPE, subject.amount);
}

static Value *sort_as_values(Subject subject) {
  Op *op = op_begin(subject.builder, OP_SORT, VALUES(emit_iota(subject.generator, subject.amount)));
  op_add(subject.builder->module, op, LABEL_VALUES, VALUES(subject.array));
  return op_end(subject.builder, op).at[1];
}

static Value *zip_with_positions(Subject subject) {
  Builder *builder = subject.builder;
  Value *positions = emit_iota(subject.generator, subject.amount);
  Values pair = region_begin(builder, op_begin(builder, OP_MAP, VALUES(positions, subject.array)));
  return body_end(builder, VALUES(emit(builder, OP_XOR, pair))).at[0];
}

static Value *scatter_as_values(Subject subject) {
  Builder *builder = subject.builder;
  Value *positions = emit_iota(subject.generator, subject.amount);
  Op *op = op_begin(builder, OP_SCATTER, VALUES(positions));
  op_add(builder->module, op, LABEL_AT, VALUES(positions));
  op_add(builder->module, op, LABEL_VALUES, VALUES(subject.array));
  return op_end(builder, op).at[0];
}

static Value *count_up(Subject subject) {
  return emit_iota(subject.generator, subject.amount);
}

static Value *fill_and_update(Subject subject) {
  Builder *builder = subject.builder;
  Value *size = emit_immediate(builder, OP_ADD, subject.amount, 1);
  Value *table = emit_full(subject.generator, subject.length, VALUES(size));
  return emit_update_row(builder, table, VALUES(subject.amount), size);
}

static Value *loop_over_array(Subject subject) {
  Builder *builder = subject.builder;
  for_begin(builder, subject.amount, VALUES(subject.array));
  Values parameters = builder->region->parameters;
  Values element = region_begin(builder, op_begin(builder, OP_MAP, values_drop(parameters, 1)));
  Value *next = emit_binary(builder, OP_XOR, element.at[0], parameters.at[0]);
  return body_end(builder, body_end(builder, VALUES(next))).at[0];
}

// A loop that searches for the amount, and never ends unless that is small.
static Value *search_for_amount(Subject subject) {
  Builder *builder = subject.builder;
  Op *loop = op_begin(builder, OP_WHILE, VALUES(number(subject.generator, 0)));
  Value *tested = region_begin(builder, loop).at[0];
  region_end(builder, VALUES(emit_binary(builder, OP_NE, tested, subject.amount)));
  Value *next = emit_immediate(builder, OP_ADD, region_begin(builder, loop).at[0], 1);
  return one_element(subject,
                     body_end(builder, VALUES(emit_immediate(builder, OP_AND, next, 15))).at[0]);
}

typedef struct {
  Value *(*emit)(Subject subject); // Gives an array of i64 with one axis.
  Need need;
} Hazard;

static const Hazard HAZARDS[] = {
    {read_element, NEEDS_POSITION},
    {write_element, NEEDS_POSITION},
    {take_strictly, NEEDS_POSITION},
    {view_element, NEEDS_POSITION},
    {write_window, NEEDS_POSITION},
    {read_through_diagonal, NEEDS_POSITION},
    {count_to_element, NEEDS_POSITION},
    {take_greatest, NEEDS_POSITION},
    {divide_by_room, NEEDS_POSITION},
    {coerce_to_amount, NEEDS_LENGTH},
    {reshape_to_amount, NEEDS_LENGTH},
    {sort_as_values, NEEDS_LENGTH},
    {zip_with_positions, NEEDS_LENGTH},
    {scatter_as_values, NEEDS_LENGTH},
    {count_up, NEEDS_SMALL},
    {fill_and_update, NEEDS_SMALL},
    {loop_over_array, NEEDS_SMALL},
    {search_for_amount, NEEDS_SMALL},
};

static bool is_integer(const Generator *generator, const Value *value, Type like) {
  (void)generator;
  (void)like;
  return !value_is_array(value) && scalar_is(value->type.scalar, CLASS_INTEGER);
}

static bool is_outer_integer(const Generator *generator, const Value *value, Type like) {
  return is_integer(generator, value, like) && value_region(value) != generator->builder.region;
}

static bool is_outer_vector(const Generator *generator, const Value *value, Type like) {
  (void)like;
  return value_rank(value) == 1 && value->type.scalar == SCALAR_I64 &&
         value_region(value) != generator->builder.region;
}

// From 0 to `count` - 1, and more often than not the same for all rows.
static Value *pick_amount(Generator *generator, int64_t count) {
  Builder *builder = &generator->builder;
  Value *source =
      pick_value(generator, chance(generator, 4) ? is_integer : is_outer_integer, (Type){0});
  source = source ? emit_cast(builder, source, SCALAR_I64) : need_between(generator, 0, count - 1);
  return emit_immediate(builder, OP_MOD, source, count);
}

// A stored array, or more often the start of one, whose length is the row's own.
static Value *pick_vector(Generator *generator, Value *own) {
  Builder *builder = &generator->builder;
  Value *array = pick_value(generator, is_outer_vector, (Type){0});
  if (!array) {
    array = emit_unary(builder, OP_OPAQUE, emit_iota(generator, number(generator, MAX_LENGTH)));
  }
  Value *stop = chance(generator, 3) ? number(generator, MAX_LENGTH) : own;
  return emit_slice(generator, array, 0, NULL, stop, NULL);
}

static Value *emit_is_safe(Subject subject, Need need) {
  if (need == NEEDS_LENGTH) {
    return emit_binary(subject.builder, OP_EQ, subject.amount, subject.length);
  }
  Value *limit = need == NEEDS_POSITION ? subject.length : number(subject.generator, MAX_LENGTH);
  return emit_in_range(subject.builder, subject.amount, limit);
}

// The assert stands alone, or inside an op that nothing else needs.
static void assert_somewhere(Generator *generator, Value *is_safe, Value *own) {
  Builder *builder = &generator->builder;
  size_t place = choose(generator, 5);
  Value *always = emit_immediate(builder, OP_GE, emit_unary(builder, OP_OPAQUE, own), 0);
  Value *count = emit_immediate(builder, OP_ADD, own, 1);
  Value *shown = own;
  if (place == 0) {
    Value *positions = emit_iota(generator, chance(generator, 2) ? count : number(generator, 9));
    shown = region_begin(builder, op_begin(builder, OP_MAP, VALUES(positions))).at[0];
    always = emit_immediate(builder, OP_GE, emit_unary(builder, OP_OPAQUE, shown), 0);
  } else if (place == 1) {
    for_begin(builder, count, VALUES(own));
  } else if (place == 2) {
    if_begin(builder, always);
  }
  emit_assertion(generator, emit_and(builder, is_safe, always), shown);
  if (place == 2) {
    if_end_void(builder, builder->region->parent);
  } else if (place < 2) {
    body_end(builder, VALUES(shown));
  }
}

static Value *sum_up(Generator *generator, Opcode code, Value *array) {
  Builder *builder = &generator->builder;
  Op *op = op_begin(builder, code, VALUES(array));
  op_add(builder->module, op, LABEL_INIT, VALUES(number(generator, 0)));
  return body_end(builder, VALUES(emit(builder, OP_ADD, region_begin(builder, op)))).at[0];
}

// Uses the hazard's result in an op that has no check of its own, and may become a kernel or a read
// by the host.
static Value *consume(Generator *generator, Value *array) {
  Builder *builder = &generator->builder;
  switch (choose(generator, 7)) {
  case 0:
    return emit_unary(builder, OP_SORT, array);
  case 1:
    return emit_unary(builder, OP_OPAQUE, emit_unary(builder, OP_COPY, array));
  case 2:
    return sum_up(generator, OP_SCAN, array);
  case 3:
    return emit(builder, OP_CONCAT, VALUES(array, array));
  case 4: {
    Value *total = sum_up(generator, OP_REDUCE, array);
    return emit_iota(generator, emit_immediate(builder, OP_AND, total, 7));
  }
  default:
    return array;
  }
}

// Only a program that is meant to fail leaves the amount unsafe. Others test it in a branch.
Value *make_hazard(Generator *generator, Type type) {
  Builder *builder = &generator->builder;
  if (!is_affordable(generator, type, (int64_t)4 * MAX_LENGTH)) {
    return NULL;
  }
  Hazard hazard = RANDOM_ITEM(&generator->random, HAZARDS);
  Value *own = need_between(generator, 1, MAX_LENGTH);
  Subject subject = {generator, builder, .amount = pick_amount(generator, 4)};

  pin(generator, true);
  subject.array = pick_vector(generator, own);
  subject.length = value_size(subject.array, 0);
  Value *is_wild = emit_immediate(builder, OP_EQ, subject.amount, 3);
  Value *tame =
      hazard.need == NEEDS_LENGTH && chance(generator, 2) ? subject.length : subject.amount;
  Value *wild = number(generator, hazard.need == NEEDS_LENGTH ? FAR : ABSURD);
  subject.amount = emit_select(builder, is_wild, wild, tame);

  Value *is_safe = emit_is_safe(subject, hazard.need);
  bool is_left_to_checks =
      generator->failures == FAILURES_ANY && hazard.need != NEEDS_SMALL && !chance(generator, 4);
  Op *branch = generator->failures == FAILURES_NONE ? if_begin(builder, is_safe) : NULL;
  if (!branch && !is_left_to_checks) {
    assert_somewhere(generator, is_safe, own);
  }
  // A check of its own could be the failure that is reported, in place of the assert.
  bool is_unchecked =
      !is_left_to_checks && (generator->failures == FAILURES_ASSERTS || chance(generator, 2));
  unsigned flags = builder->attributes.flags;
  builder->attributes.flags |= is_unchecked ? FLAG_UNCHECKED : 0;
  Value *array = hazard.emit(subject);
  builder->attributes.flags = flags;
  Value *result = sum_up(generator, OP_REDUCE, consume(generator, array));
  if (branch) {
    if_else(builder, branch, VALUES(result));
    result = body_end(builder, VALUES(own)).at[0];
  }
  pin(generator, false);
  return emit_cast(builder, result, type.scalar);
}
