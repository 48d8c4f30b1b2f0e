// A stable radix sort from the lowest digit up, made of a reduction and two scans for each digit.
// Rows are cut into chunks so short that a count fits a byte, which lets two words count all
// sixteen digits at once:
//
//   counts[row, chunk]        = the sum of a 1 in each element's digit's byte
//   starts[row, chunk, digit] = a scan of those bytes, digit by digit and then chunk by chunk
//   an element goes to its digit's start, plus that digit's byte in a scan of its chunk
#include "passes/common/sort/sort.h"

enum {
  DIGIT_BITS = 4,
  DIGITS = 1 << DIGIT_BITS,
  COUNT_BITS = 8,
  COUNTS_PER_WORD = 64 / COUNT_BITS,
  // Below 256, so that a count fits a byte, and a whole number of 32-byte sectors for every type.
  CHUNK_LENGTH = 224,
};

// The pass over one digit.
typedef struct {
  const Ordering *ordering;
  Builder *builder;
  Values arrays; // The keys and values, as the earlier digits left them.
  Value *shift;
  Value *chunks;
  Values space; // Rows, chunks, and the elements of a chunk.
} RadixRound;

// An element of the round's space. The last chunk may reach past the row's end.
typedef struct {
  Values row;
  Value *chunk;
  Value *position;
  Value *in_bounds;
} ChunkElement;

static ChunkElement element_at(const RadixRound *round, Values indices) {
  Builder *builder = round->builder;
  size_t rank = round->ordering->rows.count;
  ChunkElement element = {.row = values_slice(indices, 0, rank), .chunk = indices.at[rank]};
  Value *first = emit_immediate(builder, OP_MUL, element.chunk, CHUNK_LENGTH);
  element.position = emit_add(builder, first, indices.at[rank + 1]);
  element.in_bounds = emit_binary(builder, OP_LT, element.position, round->ordering->length);
  return element;
}

static Value *digit_of(const RadixRound *round, Value *key) {
  Builder *builder = round->builder;
  Value *shifted = emit_binary(builder, OP_SHR, emit_key(builder, OP_SORT, key), round->shift);
  return emit_immediate(builder, OP_AND, emit_cast(builder, shifted, SCALAR_U32), DIGITS - 1);
}

static Value *is_in_first_word(Builder *builder, Value *digit) {
  return emit_immediate(builder, OP_LT, digit, COUNTS_PER_WORD);
}

static Value *place_in_word(Builder *builder, Value *digit) {
  Value *byte = emit_immediate(builder, OP_AND, digit, COUNTS_PER_WORD - 1);
  return emit_cast(builder, emit_immediate(builder, OP_MUL, byte, COUNT_BITS), SCALAR_U64);
}

static Value *count_of_digit(Builder *builder, Values words, Value *digit) {
  Value *word = emit_select(builder, is_in_first_word(builder, digit), words.at[0], words.at[1]);
  word = emit_binary(builder, OP_SHR, word, place_in_word(builder, digit));
  return emit_cast(builder, emit_immediate(builder, OP_AND, word, UINT8_MAX), SCALAR_I64);
}

// Begins a reduction or a scan of each chunk, whose two words count every digit. A scan still lacks
// its last region, to which it also passes the key.
static Op *begin_counting(const RadixRound *round, Opcode code) {
  Builder *builder = round->builder;
  Value *zero = literal_integer(builder, SCALAR_U64, 0);
  Op *op = combining_begin(builder, code, round->space, VALUES(zero, zero));
  ChunkElement element = element_at(round, builder->region->parameters);
  Value *last = emit_immediate(builder, OP_SUB, round->ordering->length, 1);
  Value *position = emit_binary(builder, OP_MIN, element.position, last);
  Value *key =
      emit_index(builder, round->arrays.at[0], along_row(round->ordering, element.row, position));
  Value *digit = digit_of(round, key);
  Value *one = emit_cast(builder, element.in_bounds, SCALAR_U64);
  one = emit_binary(builder, OP_SHL, one, place_in_word(builder, digit));
  Value *is_low = is_in_first_word(builder, digit);
  Value *low = emit_select(builder, is_low, one, zero);
  Value *high = emit_select(builder, is_low, zero, one);
  combining_add_operator(builder, code == OP_SEGSCAN ? VALUES(low, high, key) : VALUES(low, high),
                         OP_ADD);
  return op;
}

// For each row, chunk and digit: where the chunk's first element with that digit goes.
static Value *find_starts(const RadixRound *round, Values counts) {
  Builder *builder = round->builder;
  const Ordering *ordering = round->ordering;
  size_t rank = ordering->rows.count;
  Value *digits = literal_i64(builder, DIGITS);
  Values shape = values_concat(ordering->arena, ordering->rows, VALUES(round->chunks, digits));
  Value *starts = open_new_array(builder, (Type){SCALAR_I64, shape});

  Values space = along_row(ordering, ordering->rows, emit_mul(builder, digits, round->chunks));
  Op *scan = combining_begin(builder, OP_SEGSCAN, space, VALUES(literal_i64(builder, 0)));
  Values indices = builder->region->parameters;
  Value *divisor = emit_immediate(builder, OP_MAX, round->chunks, 1);
  Value *digit = emit_binary(builder, OP_DIV, indices.at[rank], divisor);
  Value *chunk = emit_sub(builder, indices.at[rank], emit_mul(builder, digit, divisor));
  Values at = along_row(ordering, values_slice(indices, 0, rank), chunk);
  Value *count = count_of_digit(builder, emit_rows(builder, counts, at), digit);
  combining_add_operator(builder, VALUES(count, count, chunk, digit), OP_ADD);

  Values given = region_begin(builder, scan);
  at = values_concat(ordering->arena, values_slice(given, 0, rank), values_drop(given, rank + 3));
  emit_contribute(builder, starts, at,
                  VALUES(emit_sub(builder, given.at[rank + 1], given.at[rank + 2])));
  body_end(builder, NO_VALUES);
  return emit_close(builder, starts).at[0];
}

// Scatters the keys and values to their places for this digit.
static Values move_elements(const RadixRound *round, Value *starts) {
  Builder *builder = round->builder;
  const Ordering *ordering = round->ordering;
  Values moved = values_copy(ordering->arena, round->arrays);
  for (size_t i = 0; i < moved.count; i++) {
    moved.at[i] = open_new_array(builder, moved.at[i]->type);
  }
  Values given = region_begin(builder, begin_counting(round, OP_SEGSCAN));
  ChunkElement element = element_at(round, given);
  Values counts = values_drop(given, round->space.count);
  Value *key = counts.at[2];
  Op *guard = if_begin(builder, element.in_bounds);
  Value *digit = digit_of(round, key);
  Value *column = emit_cast(builder, digit, SCALAR_I64);
  Values at = values_concat(ordering->arena, element.row, VALUES(element.chunk, column));
  Value *place = emit_immediate(builder, OP_SUB, emit_index(builder, starts, at), 1);
  place = emit_add(builder, place, count_of_digit(builder, counts, digit));
  for (size_t i = 0; i < moved.count; i++) {
    Values from = along_row(ordering, element.row, element.position);
    Value *value = i == 0 ? key : emit_index(builder, round->arrays.at[i], from);
    emit_contribute(builder, moved.at[i], along_row(ordering, element.row, place), VALUES(value));
  }
  if_end_void(builder, guard);
  body_end(builder, NO_VALUES);
  for (size_t i = 0; i < moved.count; i++) {
    moved.at[i] = emit_close(builder, moved.at[i]).at[0];
  }
  return moved;
}

Values sort_by_digits(const Ordering *ordering) {
  Builder *builder = ordering->builder;
  Scalar scalar = ordering->keys->type.scalar;
  Value *chunk_length = literal_i64(builder, CHUNK_LENGTH);
  RadixRound round = {.ordering = ordering, .builder = builder};
  round.chunks = emit_divide_up(builder, ordering->length, chunk_length);
  round.space = values_concat(ordering->arena, ordering->rows, VALUES(round.chunks, chunk_length));

  Value *rounds = emit_divide_up(builder, ordering->bits, literal_i64(builder, DIGIT_BITS));
  for_begin(builder, emit_cast(builder, rounds, key_type(scalar)),
            values_concat(ordering->arena, VALUES(ordering->keys), ordering->values));
  round.shift = emit_immediate(builder, OP_MUL, builder->region->parameters.at[0], DIGIT_BITS);
  round.arrays = loop_carried(builder->region);
  Values counts = op_end(builder, begin_counting(&round, OP_SEGREDUCE));
  return body_end(builder, move_elements(&round, find_starts(&round, counts)));
}
