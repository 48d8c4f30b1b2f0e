// Rules for reductions, scans and histograms whose operands are arrays: vectors alone, vectors
// beside something independent, and small matrices that are multiplied.
#include "tools/generate/grammar/grammar.h"

enum {
  MAX_MATRIX_SIZE = 3,
  MAX_NARROW_SIZE = 5,
};

// Makes the diagonal odd and what is below it even. The determinant is then odd, so that no product
// of such matrices wraps round to 0.
static Value *make_invertible(Generator *generator, Value *matrices) {
  Builder *builder = &generator->builder;
  Value *positions = emit_iota(generator, value_size(matrices, 1));
  Value *matrix = region_begin(builder, op_begin(builder, OP_MAP, VALUES(matrices))).at[0];
  Values row = region_begin(builder, op_begin(builder, OP_MAP, VALUES(matrix, positions)));
  Values column = region_begin(builder, op_begin(builder, OP_MAP, VALUES(row.at[0], positions)));
  Value *is_diagonal = emit_binary(builder, OP_EQ, row.at[1], column.at[1]);
  Value *is_above = emit_binary(builder, OP_LT, row.at[1], column.at[1]);
  Value *even = emit_add(builder, column.at[0], column.at[0]);
  Value *element = emit_select(builder, is_above, column.at[0], mix(generator, even, is_diagonal));
  return body_end(builder, body_end(builder, body_end(builder, VALUES(element)))).at[0];
}

static Value *fold_matrices(Generator *generator, Opcode code, Value *length, Type row) {
  Type matrix = array_of(generator, row.sizes.at[0], row);
  RandomOperator product = {{{.kind = OPERATOR_MATRIX, .type = matrix}}, 1, false};
  Value *matrices = need(generator, array_of(generator, length, matrix));
  return emit_fold(generator, code, VALUES(make_invertible(generator, matrices)), &product);
}

// A vector, and two times in three also a scalar or a vector of the same or another length.
static RandomOperator pick_vector_operator(Generator *generator, Type row, bool must_commute) {
  RandomOperator combiner = {.part_count = chance(generator, 3) ? 1 : 2, .commutes = true};
  Type type = row;
  for (size_t i = 0; i < combiner.part_count; i++) {
    combiner.parts[i] = pick_part(generator, type, must_commute);
    combiner.commutes &= combiner.parts[i].kind < OPERATOR_LATEST;
    Value *width = chance(generator, 2) ? row.sizes.at[0] : number(generator, 3);
    type = scalar_type(pick_scalar(generator, CLASS_DATA));
    type = chance(generator, 2) ? type : array_of(generator, width, type);
  }
  return combiner;
}

Value *fold_arrays(Generator *generator, Value *length, Value *width) {
  static const Opcode codes[] = {OP_REDUCE, OP_SCAN, OP_SCAN, OP_HIST};
  Opcode code = RANDOM_ITEM(&generator->random, codes);
  Type row = array_of(generator, width, scalar_type(pick_scalar(generator, CLASS_INTEGER)));
  if (code != OP_HIST && size_bound(generator, width) <= MAX_MATRIX_SIZE && chance(generator, 2)) {
    return fold_matrices(generator, code, length, row);
  }
  RandomOperator combiner = pick_vector_operator(generator, row, code == OP_HIST);
  Values operands = need_operands(generator, &combiner, VALUES(length));
  if (code == OP_HIST) {
    return emit_histogram(generator, VALUES(number(generator, 2)), operands, &combiner);
  }
  return emit_fold(generator, code, operands, &combiner);
}

Value *make_array_fold(Generator *generator) {
  Type type = scalar_type(SCALAR_I64);
  Value *width = chance(generator, 2)
                     ? pick_size(generator, type)
                     : number(generator, 1 + (int64_t)choose(generator, MAX_NARROW_SIZE));
  type = array_of(generator, width, type);
  Value *length = pick_size(generator, type);
  if (chance(generator, 2)) {
    length = number(generator, pick_longest(generator, 2 * size_bound(generator, width)));
  }
  return offer(generator, fold_arrays(generator, length, width));
}
