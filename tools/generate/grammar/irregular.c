// Rules for maps whose inner work has a length of its own in each row.
#include "tools/generate/grammar/grammar.h"

// A multiplier that scatters the small integers of the arguments.
enum {
  SCATTERING_PRIME = 7919
};

// Some of these span several warps, and some several blocks.
int64_t pick_longest(Generator *generator, int64_t count) {
  static const int64_t lengths[] = {2, 5, 12, 40, 150, 700, 2500};
  size_t choice = choose(generator, COUNT_OF(lengths));
  while (choice > 0 &&
         !is_affordable(generator, scalar_type(SCALAR_I64), count * lengths[choice])) {
    choice--;
  }
  return lengths[choice];
}

Value *make_length(Generator *generator, Value *position, int64_t longest) {
  Builder *builder = &generator->builder;
  Value *seed = emit_add(builder, position, need_between(generator, 0, 9));
  seed = emit_immediate(builder, OP_MUL, seed, SCATTERING_PRIME);
  int64_t usual = chance(generator, 2) ? longest : 2 * (int64_t)choose(generator, 2);
  pin(generator, true);
  Value *is_long = emit_immediate(builder, OP_EQ, emit_immediate(builder, OP_MOD, seed, 5), 0);
  Value *count =
      emit_select(builder, is_long, number(generator, longest + 1), number(generator, usual + 1));
  Value *length = emit_binary(builder, OP_MOD, seed, count);
  pin(generator, false);
  return length;
}

// A slice between two offsets, as from a matrix of compressed rows. Gives its length.
static Value *offer_stretch(Generator *generator, Value *length, int64_t longest) {
  Builder *builder = &generator->builder;
  Value *array = chance(generator, 2) ? pick_array(generator) : NULL;
  if (!array) {
    return length;
  }
  Value *start = need_between(generator, 0, 2);
  Value *stretch = emit_slice(generator, array, 0, start, emit_add(builder, start, length), NULL);
  int64_t bound = size_bound(generator, value_size(array, 0));
  set_bound(generator, value_size(stretch, 0), bound < longest ? bound : longest);
  return value_size(offer(generator, stretch), 0);
}

// Opens the body of a map or a flat_map, in which most new arrays have the row's own length.
static Available irregular_begin(Generator *generator, Opcode code, Value *count, Value **length) {
  Value *rows = need_rows(generator, count);
  Op *op = op_begin(&generator->builder, code, VALUES(rows, emit_iota(generator, count)));
  Available outer = map_enter(generator, op);
  int64_t longest = pick_longest(generator, 1);
  Value *drawn = make_length(generator, generator->builder.region->parameters.at[1], longest);
  set_bound(generator, drawn, longest);
  *length = offer_stretch(generator, drawn, longest);
  for (size_t i = 0; i <= 2 * outer.sizes.count && i < MAX_AXES; i++) {
    offer_size(generator, *length, size_bound(generator, *length));
  }
  for (size_t i = choose(generator, 3); i > 0; i--) {
    Type row = scalar_type(pick_scalar(generator, CLASS_DATA));
    map_put(&generator->used, make(generator, array_of(generator, *length, row)), NULL);
  }
  return outer;
}

Value *make_irregular_map(Generator *generator, Type type) {
  Value *length = NULL;
  Available outer = irregular_begin(generator, OP_MAP, type.sizes.at[0], &length);
  Value *row = make_body(generator, type_row(type, 1));
  generator->scope = outer;
  return body_end(&generator->builder, VALUES(row)).at[0];
}

Value *make_flat_map(Generator *generator) {
  Value *count = pick_size(generator, scalar_type(SCALAR_I64));
  Value *length = NULL;
  Available outer = irregular_begin(generator, OP_FLAT_MAP, count, &length);
  Values rows = NO_VALUES;
  do {
    Type row = scalar_type(pick_scalar(generator, CLASS_DATA));
    if (chance(generator, 5) && is_affordable(generator, row, 3 * size_bound(generator, length))) {
      row = array_of(generator, number(generator, (int64_t)choose(generator, 4)), row);
    }
    VECTOR_PUSH(generator->arena, &rows, make_body(generator, array_of(generator, length, row)));
  } while (rows.count < 2 && chance(generator, 4));
  generator->scope = outer;
  Values results = body_end(&generator->builder, rows);
  for (size_t i = 0; i < rows.count; i++) {
    set_bound(generator, value_size(results.at[i], 0),
              size_bound(generator, count) * size_bound(generator, length));
  }
  set_bound(generator, value_size(results.at[rows.count], 0), size_bound(generator, count) + 1);
  offer_all(generator, results);
  return results.at[0];
}
