// Rules for nests that are hard to run in parallel. A nest is a map that gives each of its elements
// a row, and takes that through a few steps (steps.c), some of them under control flow that differs
// between the elements (divergence.c). A step may hold another level, with rows of its own.
#include "tools/generate/grammar/grammar.h"

enum {
  MAX_STEPS = 6,
  MIN_WIDE_STEPS = 3,
  // In a wide program, the most rows that are all long, and the longest of the other rows.
  MAX_LONG_ROWS = 4,
  MAX_SHORT_LENGTH = 12,
  // Rows leave this much of the budget for the loops and levels inside them.
  HEADROOM = 6,
};

Available nest_enter(Generator *generator, Op *op) {
  Available outer = map_enter(generator, op);
  Values rows = generator->builder.region->parameters;
  Value *position = rows.at[rows.count - 1];
  pin(generator, true);
  generator->scope.own = outer.own ? emit_add(&generator->builder, outer.own, position) : position;
  pin(generator, false);
  Value *length = value_size(op->operands.at[0], 0);
  if (outer.own && size_bound(generator, length) > MAX_SHORT_LENGTH) {
    generator->scope.long_size = NULL;
  }
  return outer;
}

// A length that is the same for all elements. The compiler knows it half of the time.
static Value *make_regular_length(Generator *generator, int64_t count) {
  Value *length = number(generator, pick_longest(generator, count * HEADROOM));
  if (chance(generator, 2)) {
    return length;
  }
  Value *extra = pick_size(generator, array_of(generator, length, scalar_type(SCALAR_I64)));
  int64_t bound = size_bound(generator, length) + size_bound(generator, extra);
  pin(generator, true);
  length = emit_add(&generator->builder, length, extra);
  pin(generator, false);
  set_bound(generator, length, bound);
  return length;
}

static Value *make_own_length(Generator *generator) {
  int64_t longest = pick_longest(generator, HEADROOM);
  Value *length = make_length(generator, generator->scope.own, longest);
  set_bound(generator, length, longest);
  return length;
}

// All rows are long, if they are few. Or else the second is, and the others are short.
static Value *make_long_length(Generator *generator) {
  Builder *builder = &generator->builder;
  Available *scope = &generator->scope;
  Value *length = scope->long_size;
  if (scope->repeats <= MAX_LONG_ROWS && chance(generator, 4)) {
    length = emit_sub(builder, length, own_between(generator, 0, 2));
  } else {
    Value *usual = own_between(generator, 0, chance(generator, 2) ? 2 : MAX_SHORT_LENGTH);
    pin(generator, true);
    length = emit_select(builder, emit_immediate(builder, OP_EQ, scope->own, 1), length, usual);
    pin(generator, false);
  }
  set_bound(generator, length, size_bound(generator, scope->long_size));
  return length;
}

static Value *make_any_length(Generator *generator) {
  if (generator->scope.long_size) {
    return make_long_length(generator);
  }
  return chance(generator, 4) ? make_regular_length(generator, 1) : make_own_length(generator);
}

static bool is_vector_of(const Generator *generator, const Value *value, Type like) {
  return value_rank(value) == 1 && value->type.scalar == like.scalar &&
         value_region(value) != generator->builder.region;
}

// A stretch of a vector from outside, as from a matrix of compressed rows, or null.
static Value *make_stretch(Generator *generator, Scalar scalar, Value *length) {
  Value *vector = pick_value(generator, is_vector_of, scalar_type(scalar));
  if (!vector || size_bound(generator, value_size(vector, 0)) < size_bound(generator, length)) {
    return NULL;
  }
  Value *start = own_between(generator, 0, 2);
  Value *stop = emit_add(&generator->builder, start, length);
  Value *stretch = emit_slice(generator, vector, 0, start, stop, NULL);
  set_bound(generator, value_size(stretch, 0), size_bound(generator, length));
  return stretch;
}

// A row whose elements come from their positions, or from levels of their own.
static Value *tabulate(Generator *generator, Scalar scalar, Value *length, bool has_level) {
  Builder *builder = &generator->builder;
  Op *map = op_begin(builder, OP_MAP, VALUES(emit_iota(generator, length)));
  Available outer = nest_enter(generator, map);
  Value *own = emit_cast(builder, generator->scope.own, scalar);
  Value *element = has_level ? make_level(generator, scalar) : emit_mul(builder, own, own);
  generator->scope = outer;
  return body_end(builder, VALUES(element)).at[0];
}

static Value *make_row(Generator *generator, Scalar scalar) {
  if (generator->steps > 0 && chance(generator, 4)) {
    generator->steps--;
    Value *length = own_between(generator, 1, 3);
    set_bound(generator, length, 3);
    return tabulate(generator, scalar, length, true);
  }
  Value *length = make_any_length(generator);
  Value *stretch = chance(generator, 3) ? NULL : make_stretch(generator, scalar, length);
  return stretch ? stretch : tabulate(generator, scalar, length, false);
}

Value *make_level(Generator *generator, Scalar scalar) {
  return fold_row(generator, make_row(generator, scalar));
}

typedef struct {
  Available outer;
  int outer_steps;
  Value *row;
} Nest;

// With a width, the rows are those of a matrix.
static Nest nest_begin(Generator *generator, Opcode code, Value *count, Scalar scalar,
                       Value *width) {
  Values inputs = NO_VALUES;
  if (width) {
    Type matrix = array_of(generator, count, array_of(generator, width, scalar_type(scalar)));
    inputs = list_of(generator, need(generator, matrix));
  }
  VECTOR_PUSH(generator->arena, &inputs, emit_iota(generator, count));
  Nest nest = {.outer_steps = generator->steps};
  nest.outer = nest_enter(generator, op_begin(&generator->builder, code, inputs));
  size_t least = generator->is_wide ? MIN_WIDE_STEPS : 1;
  // A nest that the other rules put inside a nest stays small.
  size_t most = nest.outer.own ? 2 : MAX_STEPS;
  generator->steps = (int)(least + choose(generator, most - least + 1));
  nest.row = width ? generator->builder.region->parameters.at[0] : make_row(generator, scalar);
  return nest;
}

static Values nest_end(Generator *generator, Nest nest, Value *result) {
  result = absorb_unused(generator, offer_used(generator, result), NULL);
  generator->scope = nest.outer;
  generator->steps = nest.outer_steps;
  return body_end(&generator->builder, VALUES(result));
}

// Null for irregular rows.
static Value *pick_width(Generator *generator, Value *count) {
  return chance(generator, 3) ? make_regular_length(generator, size_bound(generator, count)) : NULL;
}

Value *emit_nest(Generator *generator, Value *count, Scalar scalar, Value *width, RowRule rule) {
  Nest nest = nest_begin(generator, OP_MAP, count, scalar, width);
  return nest_end(generator, nest, rule(generator, nest.row)).at[0];
}

Value *make_nest(Generator *generator, Type type) {
  Value *count = type.sizes.at[0];
  Type row = type_row(type, 1);
  if (row.sizes.count == 1 && scalar_is(row.scalar, CLASS_INTEGER)) {
    return emit_nest(generator, count, row.scalar, row.sizes.at[0], transform_row);
  }
  Scalar scalar = pick_scalar(generator, CLASS_INTEGER);
  Nest nest = nest_begin(generator, OP_MAP, count, scalar, pick_width(generator, count));
  Value *total = fold_row(generator, nest.row);
  Value *result = row.sizes.count > 0
                      ? transform_elements(generator, need(generator, row), mix, total)
                      : emit_cast(&generator->builder, total, row.scalar);
  return nest_end(generator, nest, result).at[0];
}

Value *emit_flat_nest(Generator *generator, Value *count, Scalar scalar, Value *width) {
  Nest nest = nest_begin(generator, OP_FLAT_MAP, count, scalar, width);
  Value *row = resize_row(generator, nest.row);
  Values results = nest_end(generator, nest, row);
  int64_t rows = size_bound(generator, count);
  set_bound(generator, value_size(results.at[0], 0),
            rows * size_bound(generator, value_size(row, 0)));
  set_bound(generator, value_size(results.at[1], 0), rows + 1);
  offer_all(generator, results);
  return results.at[0];
}

Value *make_flat_nest(Generator *generator) {
  Value *count = pick_size(generator, scalar_type(SCALAR_I64));
  Scalar scalar = pick_scalar(generator, CLASS_INTEGER);
  return emit_flat_nest(generator, count, scalar, pick_width(generator, count));
}
