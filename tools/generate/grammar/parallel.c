// Rules for maps, filters, reductions, scans, scatters, histograms, accumulators and streams.
#include "tools/generate/grammar/grammar.h"

static Op *parallel_begin(Generator *generator, Opcode code, Values inputs) {
  static const unsigned flags[] = {FLAG_SEQUENTIAL, FLAG_SEQUENTIAL_OUTER, FLAG_SEQUENTIAL_INNER};
  Op *op = op_begin(&generator->builder, code, inputs);
  if (chance(generator, generator->is_wide ? 100 : 25)) {
    op->attributes.flags |= RANDOM_ITEM(&generator->random, flags);
  }
  return op;
}

// The other results stay in scope, for whatever comes next.
static Value *parallel_end(Generator *generator, Op *op) {
  Values results = op_end(&generator->builder, op);
  offer_all(generator, values_drop(results, 1));
  return results.at[0];
}

Value *transform_elements(Generator *generator, Value *value, Transform transform, Value *other) {
  if (!value_is_array(value)) {
    return transform(generator, value, other);
  }
  Builder *builder = &generator->builder;
  Value *row = region_begin(builder, op_begin(builder, OP_MAP, VALUES(value))).at[0];
  return body_end(builder, VALUES(transform_elements(generator, row, transform, other))).at[0];
}

Available map_enter(Generator *generator, Op *map) {
  Value *length = value_size(map->operands.at[0], 0);
  Values rows = region_begin(&generator->builder, map);
  Available outer = enter_scope(generator, size_bound(generator, length));
  offer_all(generator, rows);
  for (size_t i = 0; i < rows.count; i++) {
    if (value_defined_by(map->operands.at[i], OP_IOTA)) {
      map_put(&generator->ranges, rows.at[i], length);
    }
  }
  return outer;
}

static Op *map_over(Generator *generator, Value *length) {
  Values inputs = list_of(generator, need_rows(generator, length));
  if (chance(generator, 3)) {
    VECTOR_PUSH(generator->arena, &inputs, need_rows(generator, length));
  }
  if (chance(generator, 3)) {
    VECTOR_PUSH(generator->arena, &inputs, emit_iota(generator, length));
  }
  return parallel_begin(generator, OP_MAP, inputs);
}

Value *make_map(Generator *generator, Type type) {
  Type row = type_row(type, 1);
  Op *map = map_over(generator, type.sizes.at[0]);
  Available outer = map_enter(generator, map);
  Values rows = list_of(generator, make_body(generator, row));
  if (generator->fuel > 0 && chance(generator, 5)) {
    Type second = {pick_scalar(generator, CLASS_DATA),
                   chance(generator, 2) ? row.sizes : NO_VALUES};
    VECTOR_PUSH(generator->arena, &rows, need(generator, second));
  }
  generator->scope = outer;
  region_end(&generator->builder, rows);
  return parallel_end(generator, map);
}

Value *make_filter(Generator *generator, Value *array) {
  Value *length = value_size(array, 0);
  Values inputs = list_of(generator, array);
  while (chance(generator, 3)) {
    VECTOR_PUSH(generator->arena, &inputs, need_rows(generator, length));
  }
  Op *filter = parallel_begin(generator, OP_FILTER, inputs);
  Available outer = map_enter(generator, filter);
  Value *keep = make_body(generator, scalar_type(SCALAR_BOOL));
  generator->scope = outer;
  region_end(&generator->builder, VALUES(keep));
  Value *first = parallel_end(generator, filter);
  for (size_t i = 0; i < inputs.count; i++) {
    set_bound(generator, value_size(filter->results.at[i], 0), size_bound(generator, length));
  }
  return first;
}

// A map that resizes each row. The new rows have one shape, but only the body says which.
Value *make_resizing_map(Generator *generator, Value *array) {
  if (value_rank(array) < 2 || value_rank(array) >= MAX_AXES) {
    return array;
  }
  Value *amount = need_between(generator, -2, 3);
  Op *map = parallel_begin(generator, OP_MAP, VALUES(array));
  Available outer = map_enter(generator, map);
  if (is_reckless(generator)) {
    amount = need_between(generator, 0, 1);
  } else if (chance(generator, 3)) {
    amount = emit_unary(&generator->builder, OP_OPAQUE, amount);
  }
  Value *row = resize(generator, need(generator, type_row(array->type, 1)), amount);
  generator->scope = outer;
  Value *result = body_end(&generator->builder, VALUES(row)).at[0];
  for (size_t axis = 0; axis < value_rank(row); axis++) {
    int64_t bound = size_bound(generator, value_size(row, axis));
    set_bound(generator, value_size(result, axis + 1), bound);
  }
  return result;
}

static Op *fold_begin(Generator *generator, Opcode code, Values inputs,
                      const RandomOperator *combiner) {
  Values neutral = emit_neutral(generator, combiner);
  Op *op = parallel_begin(generator, code, inputs);
  op_add(generator->builder.module, op, LABEL_INIT, neutral);
  return op;
}

Value *emit_fold(Generator *generator, Opcode code, Values operands,
                 const RandomOperator *combiner) {
  Op *op = fold_begin(generator, code, operands, combiner);
  add_operator(generator, op, combiner);
  return parallel_end(generator, op);
}

// A reduction or a scan. Now and then the other of the two takes the same input.
static Value *make_fold(Generator *generator, Opcode code, Value *length, Type row) {
  RandomOperator combiner = pick_operator(generator, row, false);
  Values operands = need_operands(generator, &combiner, VALUES(length));
  if (chance(generator, 8)) {
    Opcode other = code == OP_SCAN ? OP_REDUCE : OP_SCAN;
    offer(generator, emit_fold(generator, other, operands, &combiner));
  }
  return emit_fold(generator, code, operands, &combiner);
}

Value *make_reduce(Generator *generator, Type type) {
  if (type.sizes.count >= MAX_AXES) {
    return NULL;
  }
  return make_fold(generator, OP_REDUCE, pick_size(generator, type), type);
}

Value *make_scan(Generator *generator, Type type) {
  return make_fold(generator, OP_SCAN, type.sizes.at[0], type_row(type, 1));
}

Value *emit_sum(Generator *generator, Opcode code, Value *vector) {
  RandomOperator sum = {
      {{OPERATOR_BASIC, OP_ADD, type_row(vector->type, 1), NULL, false}}, 1, true};
  Op *op = fold_begin(generator, code, VALUES(vector), &sum);
  add_operator(generator, op, &sum);
  return op_end(&generator->builder, op).at[0];
}

// Of two vectors of i64: a sum, or a hash whose order matters.
static Value *emit_inner_product(Generator *generator, Value *left, Value *right) {
  Builder *builder = &generator->builder;
  if (chance(generator, 2)) {
    Op *map = op_begin(builder, OP_MAP, VALUES(left, right));
    Values pair = region_begin(builder, map);
    return emit_sum(generator, OP_REDUCE,
                    body_end(builder, VALUES(emit(builder, OP_XOR, pair))).at[0]);
  }
  for_begin(builder, value_size(left, 0), VALUES(number(generator, 1)));
  Values counter = values_slice(builder->region->parameters, 0, 1);
  Value *hash = emit_immediate(builder, OP_MUL, builder->region->parameters.at[1], 3);
  Value *one = emit_index(builder, left, counter);
  Value *term = emit_sub(builder, one, emit_index(builder, right, counter));
  return body_end(builder, VALUES(emit_add(builder, hash, term))).at[0];
}

// Combines each row of one matrix with each of another. Like a matrix product, it has reads that
// whole rows and columns of the result share.
Value *make_all_pairs(Generator *generator, Type type) {
  Builder *builder = &generator->builder;
  Type vector = array_of(generator, pick_size(generator, type), scalar_type(SCALAR_I64));
  if (type.sizes.count != 2 ||
      !is_affordable(generator, type, size_bound(generator, vector.sizes.at[0]))) {
    return NULL;
  }
  Value *rows = need(generator, array_of(generator, type.sizes.at[0], vector));
  Value *columns = need(generator, array_of(generator, type.sizes.at[1], vector));
  Value *base = need_scalar(generator, type.scalar);
  Value *row = region_begin(builder, op_begin(builder, OP_MAP, VALUES(rows))).at[0];
  Value *column = region_begin(builder, op_begin(builder, OP_MAP, VALUES(columns))).at[0];
  Value *bits = emit_immediate(builder, OP_AND, emit_inner_product(generator, row, column), 7);
  Values inner = body_end(builder, VALUES(mix(generator, base, bits)));
  return body_end(builder, inner).at[0];
}

static Value *near_range_of(Generator *generator, Value *scalar, Value *size) {
  return near_range(generator, emit_cast(&generator->builder, scalar, SCALAR_I64), size);
}

// One vector of positions for each of the sizes.
static Values need_positions(Generator *generator, Value *length, Values sizes) {
  Values positions = NO_VALUES;
  for (size_t axis = 0; axis < sizes.count; axis++) {
    Type type = array_of(generator, length, scalar_type(pick_scalar(generator, CLASS_INTEGER)));
    Value *vector = need(generator, type);
    if (!chance(generator, 4)) {
      vector = transform_elements(generator, vector, near_range_of, sizes.at[axis]);
    }
    VECTOR_PUSH(generator->arena, &positions, vector);
  }
  return positions;
}

static Value *as_count(Generator *generator, Value *flag, Value *other) {
  (void)other;
  return emit_cast(&generator->builder, flag, SCALAR_I64);
}

// Evenly spaced positions for all rows, or as in a filter for those that are kept. The others are
// moved out of range.
static Value *need_distinct_positions(Generator *generator, Value *length) {
  Builder *builder = &generator->builder;
  static const int64_t steps[] = {1, 1, 2, -1};
  int64_t step = RANDOM_ITEM(&generator->random, steps);
  Value *start = step > 0 ? need_between(generator, -1, 1) : length;
  Value *keeps = chance(generator, 2)
                     ? need(generator, array_of(generator, length, scalar_type(SCALAR_BOOL)))
                     : emit_full(generator, literal_bool(builder, true), VALUES(length));
  pin(generator, true);
  Value *ranks = emit_iota(generator, length);
  if (chance(generator, 2)) {
    Value *counts = transform_elements(generator, keeps, as_count, NULL);
    Op *scan = emit_sum(generator, OP_SCAN, counts)->op;
    scan->attributes.hints = PINNED;
    ranks = scan->results.at[0];
    pin(generator, true);
  }
  Op *map = op_begin(builder, OP_MAP, VALUES(ranks, keeps));
  Values rows = region_begin(builder, map);
  Value *position = emit_add(builder, emit_immediate(builder, OP_MUL, rows.at[0], step), start);
  position = emit_select(builder, rows.at[1], position, number(generator, -1));
  Value *positions = body_end(builder, VALUES(position)).at[0];
  pin(generator, false);
  return positions;
}

Value *scatter_into(Generator *generator, Value *destination, Value *values) {
  Value *positions = need_distinct_positions(generator, value_size(values, 0));
  Op *op = parallel_begin(generator, OP_SCATTER, VALUES(destination));
  op_add(generator->builder.module, op, LABEL_AT, VALUES(positions));
  op_add(generator->builder.module, op, LABEL_VALUES, VALUES(values));
  return parallel_end(generator, op);
}

Value *make_scatter(Generator *generator, Type type) {
  Module *module = generator->builder.module;
  size_t rank = 1 + choose(generator, type.sizes.count);
  Type row = type_row(type, rank);
  Value *length = pick_size(generator, row);
  Values destinations = list_of(generator, need(generator, type));
  if (chance(generator, 5)) {
    Type second = {pick_scalar(generator, CLASS_DATA), type.sizes};
    VECTOR_PUSH(generator->arena, &destinations, need(generator, second));
  }
  Values values = NO_VALUES;
  for (size_t i = 0; i < destinations.count; i++) {
    row.scalar = destinations.at[i]->type.scalar;
    VECTOR_PUSH(generator->arena, &values, need(generator, array_of(generator, length, row)));
  }
  Values first = list_of(generator, need_distinct_positions(generator, length));
  Values others = need_positions(generator, length, values_slice(type.sizes, 1, rank - 1));
  Op *op = parallel_begin(generator, OP_SCATTER, destinations);
  op_add(module, op, LABEL_AT, values_concat(generator->arena, first, others));
  op_add(module, op, LABEL_VALUES, values);
  return parallel_end(generator, op);
}

Value *emit_histogram(Generator *generator, Values bins, Values values,
                      const RandomOperator *combiner) {
  Module *module = generator->builder.module;
  Values destinations = need_operands(generator, combiner, bins);
  Values positions = need_positions(generator, value_size(values.at[0], 0), bins);
  Op *op = fold_begin(generator, OP_HIST, destinations, combiner);
  op_add(module, op, LABEL_AT, positions);
  op_add(module, op, LABEL_VALUES, values);
  add_operator(generator, op, combiner);
  return parallel_end(generator, op);
}

Value *make_histogram(Generator *generator, Type type) {
  Values bins = values_slice(type.sizes, 0, 1 + choose(generator, type.sizes.count));
  Type row = type_row(type, bins.count);
  Value *length = pick_size(generator, row);
  RandomOperator combiner = pick_operator(generator, row, true);
  Values values = need_operands(generator, &combiner, VALUES(length));
  return emit_histogram(generator, bins, values, &combiner);
}

void make_contribution(Generator *generator) {
  Builder *builder = &generator->builder;
  OpenAccumulator accumulator = generator->scope.accumulator;
  const Op *scope = accumulator_scope(accumulator.handle);
  Type type = scope->operands.at[0]->type;
  size_t rank = op_index_count(scope);
  if (!generator->is_wide && !is_affordable(generator, type_row(type, rank), 1)) {
    return;
  }
  // Without this, making the operands could contribute in turn, without end.
  generator->scope.accumulator.handle = NULL;
  Values positions = NO_VALUES;
  for (size_t axis = 0; axis < rank; axis++) {
    Value *integer = need_scalar(generator, SCALAR_I64);
    VECTOR_PUSH(generator->arena, &positions, near_range(generator, integer, type.sizes.at[axis]));
  }
  Values values = accumulator.combiner ? need_operands(generator, accumulator.combiner, NO_VALUES)
                                       : list_of(generator, accumulator.constant);
  generator->scope.accumulator = accumulator;
  Op *op = op_begin(builder, OP_CONTRIBUTE, VALUES(accumulator.handle));
  op_add(builder->module, op, LABEL_AT, positions);
  op_add(builder->module, op, LABEL_VALUES, values);
  op_end(builder, op);
}

// A map that contributes, and also has a result.
static Value *make_contributing_map(Generator *generator, Type contributed) {
  Value *count = pick_size(generator, contributed);
  if (chance(generator, 2)) {
    Type row = scalar_type(pick_scalar(generator, CLASS_DATA));
    return make_nest(generator, array_of(generator, count, row));
  }
  Op *map = map_over(generator, count);
  Available outer = map_enter(generator, map);
  Value *row = make_body(generator, scalar_type(pick_scalar(generator, CLASS_DATA)));
  make_contribution(generator);
  generator->scope = outer;
  return body_end(&generator->builder, VALUES(row)).at[0];
}

Value *accumulate_around(Generator *generator, Type type, GrammarRule rule) {
  Builder *builder = &generator->builder;
  Values bins = values_slice(type.sizes, 0, 1 + choose(generator, type.sizes.count));
  Type row = type_row(type, bins.count);
  RandomOperator combiner = pick_operator(generator, row, true);
  OpenAccumulator accumulator = {.combiner = chance(generator, 4) ? NULL : &combiner};
  Op *op = NULL;
  if (accumulator.combiner) {
    op = fold_begin(generator, OP_ACCUMULATE, need_operands(generator, &combiner, bins), &combiner);
  } else {
    accumulator.constant = need(generator, row);
    op = op_begin(builder, OP_ACCUMULATE, VALUES(need(generator, type)));
  }
  op_add(builder->module, op, LABEL_RANK, VALUES(number(generator, (int64_t)bins.count)));
  Available outer = enter_scope(generator, 1);
  accumulator.handle = region_begin(builder, op).at[0];
  generator->scope.accumulator = accumulator;
  region_end(builder, VALUES(rule(generator, row)));
  generator->scope = outer;
  if (accumulator.combiner) {
    add_operator(generator, op, &combiner);
  }
  return parallel_end(generator, op);
}

Value *make_accumulation(Generator *generator, Type type) {
  return accumulate_around(generator, type, make_contributing_map);
}

// A stream that sums a vector and maps over it. The chunks stay out of scope, so that their size
// cannot show in a result.
Value *make_stream(Generator *generator, Type type) {
  Builder *builder = &generator->builder;
  bool is_scalar = type.sizes.count == 0;
  Type row = is_scalar ? type : type_row(type, 1);
  Value *length = is_scalar ? pick_size(generator, type) : type.sizes.at[0];
  Scalar scalar = pick_scalar(generator, CLASS_INTEGER);
  Value *vector = need(generator, array_of(generator, length, scalar_type(scalar)));
  Value *start = need_scalar(generator, scalar);
  Op *stream = op_begin(builder, OP_STREAM, VALUES(vector));
  op_add(builder->module, stream, LABEL_INIT, VALUES(start));
  Values parameters = region_begin(builder, stream);
  Value *chunk = parameters.at[2];
  set_bound(generator, value_size(chunk, 0), size_bound(generator, length));
  Value *total = emit_add(builder, parameters.at[1], emit_sum(generator, OP_REDUCE, chunk));
  Available outer = map_enter(generator, op_begin(builder, OP_MAP, VALUES(chunk)));
  Value *rows = body_end(builder, VALUES(make_body(generator, row))).at[0];
  generator->scope = outer;
  Values results = body_end(builder, VALUES(total, rows));
  offer_all(generator, results);
  return is_scalar ? emit_cast(builder, results.at[0], type.scalar) : results.at[1];
}

// Each row is weighted by its position, so that a change of order shows.
Value *digest(Generator *generator, Value *value) {
  Builder *builder = &generator->builder;
  if (!value_is_array(value)) {
    return emit_cast(builder, value, SCALAR_U32);
  }
  Value *positions = emit_iota(generator, value_size(value, 0));
  Values rows = region_begin(builder, op_begin(builder, OP_MAP, VALUES(value, positions)));
  Value *weight = emit_immediate(builder, OP_ADD, emit_cast(builder, rows.at[1], SCALAR_U32), 1);
  Value *term = emit_mul(builder, digest(generator, rows.at[0]), weight);
  return emit_sum(generator, OP_REDUCE, body_end(builder, VALUES(term)).at[0]);
}
