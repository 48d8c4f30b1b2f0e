// Wide programs, which have few outer elements and many inner ones, and so show in their span if a
// row is left to one thread. Each is one nest or one fold of arrays, and has no fuel for other ops.
// Its arguments are only its sizes, so that a test of it is short and has the same data.
#include "tools/generate/grammar/grammar.h"

enum {
  // Odd, so that it scatters positions without losing any.
  HASH_FACTOR = 40503,
  HASH_SHIFT = 5,
};

static Value *emit_hashes(Generator *generator, Type type, Value *position) {
  Builder *builder = &generator->builder;
  if (type.sizes.count == 0) {
    Value *product = emit_immediate(builder, OP_MUL, position, HASH_FACTOR);
    return emit_cast(builder, emit_immediate(builder, OP_SHR, product, HASH_SHIFT), type.scalar);
  }
  Value *start = emit_mul(builder, position, type.sizes.at[0]);
  Op *map = op_begin(builder, OP_MAP, VALUES(emit_iota(generator, type.sizes.at[0])));
  Value *offset = region_begin(builder, map).at[0];
  Value *row = emit_hashes(generator, type_row(type, 1), emit_add(builder, start, offset));
  return body_end(builder, VALUES(row)).at[0];
}

// An array that stands for an argument: the compiler cannot see what it holds.
static void offer_data(Generator *generator, Scalar scalar, Values sizes) {
  Type type = {scalar, values_copy(generator->arena, sizes)};
  Value *hashes = emit_hashes(generator, type, number(generator, 0));
  offer_used(generator, emit_unary(&generator->builder, OP_OPAQUE, hashes));
}

static Value *entry_size(Generator *generator, WideSize which) {
  return generator->builder.region->function->body->parameters.at[which];
}

// The rows of a matrix, or one long row among a few or many short ones.
static Value *make_wide_nest(Generator *generator, Type contributed) {
  (void)contributed;
  Scalar scalar = pick_scalar(generator, CLASS_INTEGER);
  Value *width = chance(generator, 3) ? generator->scope.long_size : NULL;
  Value *count = entry_size(generator, width || chance(generator, 2) ? WIDE_FEW : WIDE_MANY);
  if (width) {
    offer_data(generator, scalar, VALUES(count, width));
  } else {
    offer_data(generator, scalar, VALUES(generator->scope.long_size));
  }
  if (chance(generator, 4)) {
    return emit_flat_nest(generator, count, scalar, width);
  }
  return emit_nest(generator, count, scalar, width,
                   width && chance(generator, 2) ? transform_row : fold_row);
}

// Many narrow rows, or a few long ones.
static void make_wide_fold(Generator *generator) {
  Value *length = generator->scope.long_size;
  Value *width = chance(generator, 2) ? entry_size(generator, WIDE_FEW)
                                      : number(generator, 2 + (int64_t)choose(generator, 3));
  if (chance(generator, 2)) {
    length = width;
    width = generator->scope.long_size;
  }
  offer_data(generator, generator->palette[0], VALUES(length, width));
  offer(generator, fold_arrays(generator, length, width));
}

void make_wide_statement(Generator *generator) {
  generator->scope.long_size = entry_size(generator, WIDE_LONG);
  if (chance(generator, 8)) {
    make_wide_fold(generator);
  } else if (chance(generator, 8)) {
    Type row = scalar_type(pick_scalar(generator, CLASS_INTEGER));
    Type bins = array_of(generator, entry_size(generator, WIDE_FEW), row);
    offer(generator, accumulate_around(generator, bins, make_wide_nest));
  } else {
    offer(generator, make_wide_nest(generator, (Type){0}));
  }
}
