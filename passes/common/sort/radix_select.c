// Takes many elements from long rows. The last key to be kept is found from its highest digit down,
// with a histogram of the keys that share the digits found so far. One scan then packs the keys
// before it, and as many of its equals as there is room for, and those are sorted.
#include "passes/common/sort/sort.h"

enum {
  MAX_DIGIT_BITS = 11
};

// What is known of the last key that each row keeps. Both are arrays with a last axis of one
// element.
typedef struct {
  Value *key;    // The digits found so far, in the low bits.
  Value *wanted; // How many of the keys that start with them are kept.
} SelectBoundary;

static Value *key_at(const Ordering *ordering, Values indices) {
  return emit_key(ordering->builder, OP_TOPK,
                  emit_index(ordering->builder, ordering->keys, indices));
}

static Values row_of(const Ordering *ordering, Values indices) {
  return values_slice(indices, 0, ordering->rows.count);
}

// The one element that an array has for the row of these indices.
static Value *read_for_row(const Ordering *ordering, Value *array, Values indices) {
  Value *zero = literal_i64(ordering->builder, 0);
  return emit_index(ordering->builder, array, along_row(ordering, row_of(ordering, indices), zero));
}

static Value *fill_rows(const Ordering *ordering, Value *length, Value *element) {
  return emit_filled(ordering->builder, element, along_row(ordering, ordering->rows, length));
}

// A histogram, for each row, of the next digit of the keys that start with the digits found so far.
static Value *count_digits(const Ordering *ordering, SelectBoundary boundary, Value *shift,
                           int64_t bits) {
  Builder *builder = ordering->builder;
  Value *zero = literal_i64(builder, 0);
  Value *empty = fill_rows(ordering, literal_i64(builder, INT64_C(1) << bits), zero);
  Op *open = open_begin(builder, VALUES(empty), value_rank(empty), VALUES(zero));
  Values operands = values_drop(region_begin(builder, open), value_rank(empty));
  Value *counts =
      body_end(builder, VALUES(emit_add(builder, operands.at[0], operands.at[1]))).at[0];

  Values indices = segmap_begin(builder, ordering->keys->type.sizes)->regions.at[0]->parameters;
  Value *leading = emit_binary(builder, OP_SHR, key_at(ordering, indices), shift);
  Value *found =
      emit_immediate(builder, OP_SHL, read_for_row(ordering, boundary.key, indices), bits);
  // A key that starts otherwise is out of range.
  Value *digit = emit_cast(builder, emit_binary(builder, OP_XOR, leading, found), SCALAR_I64);
  emit_contribute(builder, counts, along_row(ordering, row_of(ordering, indices), digit),
                  VALUES(literal_i64(builder, 1)));
  body_end(builder, NO_VALUES);
  return emit_close(builder, counts).at[0];
}

// Scans that histogram for the digit at which the count reaches the number of keys that are wanted.
static SelectBoundary find_next_digit(const Ordering *ordering, SelectBoundary boundary,
                                      Value *counts, int64_t bits) {
  Builder *builder = ordering->builder;
  Value *zero = literal_i64(builder, 0);
  Value *next_key = open_new_array(builder, boundary.key->type);
  Value *next_wanted = open_new_array(builder, boundary.wanted->type);
  Op *scan = combining_begin(builder, OP_SEGSCAN, counts->type.sizes, VALUES(zero));
  Value *count = emit_index(builder, counts, builder->region->parameters);
  combining_add_operator(builder, VALUES(count, count), OP_ADD);

  Values given = region_begin(builder, scan);
  Values digit_and_counts = values_drop(given, ordering->rows.count);
  count = digit_and_counts.at[2];
  Value *before = emit_sub(builder, digit_and_counts.at[1], count);
  Value *wanted = emit_sub(builder, read_for_row(ordering, boundary.wanted, given), before);
  Op *guard =
      if_begin(builder, emit_in_range(builder, emit_immediate(builder, OP_SUB, wanted, 1), count));
  Value *key = emit_immediate(builder, OP_SHL, read_for_row(ordering, boundary.key, given), bits);
  key = emit_or(builder, key, emit_cast(builder, digit_and_counts.at[0], key->type.scalar));
  Values at = along_row(ordering, row_of(ordering, given), zero);
  emit_contribute(builder, next_key, at, VALUES(key));
  emit_contribute(builder, next_wanted, at, VALUES(wanted));
  if_end_void(builder, guard);
  body_end(builder, NO_VALUES);
  next_key = emit_close(builder, next_key).at[0];
  return (SelectBoundary){next_key, emit_close(builder, next_wanted).at[0]};
}

static SelectBoundary find_boundary(const Ordering *ordering) {
  Builder *builder = ordering->builder;
  Scalar scalar = ordering->keys->type.scalar;
  int64_t rounds = (int64_t)(key_bits(scalar) + MAX_DIGIT_BITS - 1) / MAX_DIGIT_BITS;
  int64_t bits = ((int64_t)key_bits(scalar) + rounds - 1) / rounds;
  Value *one = literal_i64(builder, 1);
  Value *no_digits = fill_rows(ordering, one, literal_integer(builder, key_type(scalar), 0));
  Value *wanted = fill_rows(ordering, one, ordering->kept);
  for_begin(builder, literal_integer(builder, key_type(scalar), rounds), VALUES(no_digits, wanted));
  Values state = builder->region->parameters;
  SelectBoundary boundary = {state.at[1], state.at[2]};
  Value *left =
      emit_sub(builder, literal_integer(builder, key_type(scalar), rounds - 1), state.at[0]);
  Value *counts =
      count_digits(ordering, boundary, emit_immediate(builder, OP_MUL, left, bits), bits);
  boundary = find_next_digit(ordering, boundary, counts, bits);
  state = body_end(builder, VALUES(boundary.key, boundary.wanted));
  return (SelectBoundary){state.at[0], state.at[1]};
}

// Gives the kept keys and their positions. Equal keys are in the order of their positions.
static Values pack_kept(const Ordering *ordering, SelectBoundary boundary) {
  Builder *builder = ordering->builder;
  Value *zero = literal_i64(builder, 0);
  Values shape = along_row(ordering, ordering->rows, ordering->kept);
  Scalar narrow = scalar_unsigned(scalar_bytes(ordering->keys->type.scalar));
  Value *keys = open_new_array(builder, (Type){narrow, shape});
  Value *positions = open_new_array(builder, (Type){SCALAR_I64, shape});

  Op *scan = combining_begin(builder, OP_SEGSCAN, ordering->keys->type.sizes, VALUES(zero, zero));
  Value *key = key_at(ordering, builder->region->parameters);
  Value *last = read_for_row(ordering, boundary.key, builder->region->parameters);
  Value *before = emit_cast(builder, emit_binary(builder, OP_LT, key, last), SCALAR_I64);
  Value *equal = emit_cast(builder, emit_binary(builder, OP_EQ, key, last), SCALAR_I64);
  combining_add_operator(builder, VALUES(before, equal, key), OP_ADD);

  Values given = region_begin(builder, scan);
  Values own = values_drop(given, ordering->rows.count);
  key = own.at[3];
  last = read_for_row(ordering, boundary.key, given);
  Op *guard = if_begin(builder, emit_binary(builder, OP_LE, key, last));
  // The equals come last, and those that there is no room for fall off the end.
  Value *place = emit_sub(builder, ordering->kept, read_for_row(ordering, boundary.wanted, given));
  place = emit_add(builder, place, own.at[2]);
  place = emit_select(builder, emit_binary(builder, OP_LT, key, last), own.at[1], place);
  Values at =
      along_row(ordering, row_of(ordering, given), emit_immediate(builder, OP_SUB, place, 1));
  emit_contribute(builder, keys, at, VALUES(emit_cast(builder, key, narrow)));
  emit_contribute(builder, positions, at, VALUES(own.at[0]));
  if_end_void(builder, guard);
  body_end(builder, NO_VALUES);
  keys = emit_close(builder, keys).at[0];
  return values_copy(ordering->arena, VALUES(keys, emit_close(builder, positions).at[0]));
}

Values select_by_digits(const Ordering *ordering) {
  Builder *builder = ordering->builder;
  Values kept = pack_kept(ordering, find_boundary(ordering));
  Ordering sort = ordering_new(builder, ordering->arena, OP_SORT, kept, NULL);
  Value *positions = order_in_parallel(&sort).at[1];
  Values indices = segmap_begin(builder, positions->type.sizes)->regions.at[0]->parameters;
  Value *position = emit_index(builder, positions, indices);
  return body_end(builder, ordering_results_at(ordering, row_of(ordering, indices), position));
}
