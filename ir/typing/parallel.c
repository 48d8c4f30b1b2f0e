// Type rules for parallel ops and accumulators, at the source and segop levels.
#include "ir/typing/checker.h"

static const Types no_types = {0};

// Arrays of what a body yields. Only a source-level map can own a size that its body defines.
static void give_rows(Checker *checker, Values outer_sizes, Values rows) {
  for (size_t i = 0; i < rows.count; i++) {
    Type type = type_array_of(checker->arena, outer_sizes, rows.at[i]->type);
    for (size_t axis = outer_sizes.count; axis < type.sizes.count; axis++) {
      if (!value_is_inside_op(type.sizes.at[axis], checker->op)) {
        continue;
      }
      if (op_is_segop(checker->op)) {
        type_error(checker, "it yields an array whose size is defined inside it");
      }
      type.sizes.at[axis] = NULL;
    }
    give(checker, type);
  }
}

static void agree_types(Checker *checker, Label label, Types types) {
  Values values = expect_count(checker, label, types.count);
  for (size_t i = 0; i < types.count; i++) {
    agree_type(checker, label, values.at[i], types.at[i]);
  }
}

static void type_map(Checker *checker) {
  Values arrays = expect_arrays(checker, LABEL_NONE);
  Value *length = agree_length(checker, arrays);
  const Region *body = expect_region(checker, row_types(checker, arrays, 1), no_types, true);
  give_rows(checker, VALUES(length), body ? body->yields : NO_VALUES);
}

static void type_flat_map(Checker *checker) {
  Values arrays = expect_arrays(checker, LABEL_NONE);
  agree_length(checker, arrays);
  const Region *body = expect_region(checker, row_types(checker, arrays, 1), no_types, true);
  if (body && body->yields.count == 0) {
    type_error(checker, "expected its region to yield at least 1 array");
  }
  for (size_t i = 0; body && i < body->yields.count; i++) {
    Type type = body->yields.at[i]->type;
    if (type.sizes.count == 0) {
      type_error(checker, "expected its region to yield an array, found %s",
                 type_describe(checker->arena, type));
    }
    Value element = {.type = type_row(type, 1)};
    give_rows(checker, VALUES(NULL), VALUES(&element));
  }
  give(checker, type_unsized(checker, SCALAR_I64, 1));
}

static Types one_type(const Checker *checker, Scalar scalar) {
  Types types = {0};
  VECTOR_PUSH(checker->arena, &types, scalar_type(scalar));
  return types;
}

static void type_filter(Checker *checker) {
  Values arrays = expect_arrays(checker, LABEL_NONE);
  agree_length(checker, arrays);
  Types rows = row_types(checker, arrays, 1);
  expect_region(checker, rows, one_type(checker, SCALAR_BOOL), false);
  for (size_t i = 0; i < rows.count; i++) {
    give(checker, type_array_of(checker->arena, VALUES(NULL), rows.at[i]));
  }
}

static void type_reduce_or_scan(Checker *checker) {
  Values arrays = expect_arrays(checker, LABEL_NONE);
  Value *length = agree_length(checker, arrays);
  Types rows = row_types(checker, arrays, 1);
  agree_types(checker, LABEL_INIT, rows);
  expect_operator(checker, no_types, rows);
  Values outer_sizes = checker->op->code == OP_SCAN ? VALUES(length) : NO_VALUES;
  for (size_t i = 0; i < rows.count; i++) {
    give(checker, type_array_of(checker->arena, outer_sizes, rows.at[i]));
  }
}

static void type_scatter_or_hist(Checker *checker) {
  Values destinations = expect_arrays(checker, LABEL_NONE);
  Values indices = expect_arrays(checker, LABEL_AT);
  for (size_t i = 0; i < indices.count; i++) {
    if (value_rank(indices.at[i]) != 1 || !scalar_is(indices.at[i]->type.scalar, CLASS_INTEGER)) {
      type_error(checker, "expected a vector of integers after 'at:', found %s",
                 type_describe(checker->arena, indices.at[i]->type));
    }
  }
  Value *length = agree_length(checker, indices);
  Types rows = row_types(checker, destinations, indices.count);
  Values values = expect_count(checker, LABEL_VALUES, destinations.count);
  for (size_t i = 0; i < values.count; i++) {
    Type expected = type_array_of(checker->arena, VALUES(length), rows.at[i]);
    agree_type(checker, LABEL_VALUES, values.at[i], expected);
  }
  if (checker->op->code == OP_HIST) {
    agree_types(checker, LABEL_INIT, rows);
    expect_operator(checker, no_types, rows);
    // The operator takes one row of each, so a position must be in all of them or in none.
    for (size_t i = 1; i < destinations.count; i++) {
      for (size_t axis = 0; axis < indices.count; axis++) {
        agree(checker, value_size(destinations.at[0], axis), value_size(destinations.at[i], axis));
      }
    }
  }
  give_all(checker, types_of(checker, destinations));
}

static void type_stream(Checker *checker) {
  Values arrays = expect_arrays(checker, LABEL_NONE);
  Value *length = agree_length(checker, arrays);
  Types carried = types_of(checker, expect_data(checker, LABEL_INIT, ANY_COUNT));
  Types parameters = types_concat(checker, index_types(checker, 1), carried);
  for (size_t i = 0; i < arrays.count; i++) {
    Type chunk = type_array_of(checker->arena, VALUES(NULL), type_row(arrays.at[i]->type, 1));
    VECTOR_PUSH(checker->arena, &parameters, chunk);
  }
  const Region *body = expect_region(checker, parameters, carried, true);
  give_all(checker, carried);
  for (size_t i = carried.count; body && i < body->yields.count; i++) {
    Value row = {.type = row_types(checker, values_slice(body->yields, i, 1), 1).at[0]};
    give_rows(checker, VALUES(length), VALUES(&row));
  }
}

// Returns the types of what is contributed.
static Types expect_destinations(Checker *checker) {
  Values destinations = expect_arrays(checker, LABEL_NONE);
  expect_literal(checker, LABEL_RANK, expect_count(checker, LABEL_RANK, 1).at[0], 1, MAX_RANK);
  size_t rank = op_index_count(checker->op);
  Types rows = row_types(checker, destinations, rank);
  for (size_t i = 1; i < destinations.count; i++) {
    for (size_t axis = 0; axis < rank; axis++) {
      agree(checker, value_size(destinations.at[0], axis), value_size(destinations.at[i], axis));
    }
  }
  return rows;
}

static void expect_optional_operator(Checker *checker, Types rows) {
  if (op_value(checker->op, LABEL_INIT)) {
    agree_types(checker, LABEL_INIT, rows);
    expect_operator(checker, index_types(checker, op_index_count(checker->op)), rows);
  }
}

static void type_accumulate(Checker *checker) {
  Types rows = expect_destinations(checker);
  const Region *body = expect_region(checker, one_type(checker, SCALAR_ACC), no_types, true);
  expect_optional_operator(checker, rows);
  give_all(checker, types_of(checker, op_inputs(checker->op)));
  give_rows(checker, NO_VALUES, body ? body->yields : NO_VALUES);
}

static const Op *expect_accumulator(const Checker *checker) {
  EXPECT_SIGNATURE(checker, LABEL_NONE, SCALAR_ACC);
  const Op *scope = accumulator_scope(checker->op->operands.at[0]);
  if (!scope) {
    type_error(checker, "an accumulator cannot be passed around");
  }
  return scope;
}

static void type_contribute(Checker *checker) {
  const Op *scope = expect_accumulator(checker);
  size_t rank = op_index_count(scope);
  expect_scalars(checker, LABEL_AT, rank, CLASS_INTEGER);
  agree_types(checker, LABEL_VALUES, row_types(checker, op_inputs(scope), rank));
}

// Returns the destination.
static const Value *expect_lender(const Checker *checker) {
  const Op *scope = expect_accumulator(checker);
  if (!op_has_flag(scope, FLAG_LENT) || op_inputs(scope).count != 1 || op_operator(scope)) {
    type_error(checker, "expected a #[lent] accumulator, with one destination and no operator");
  }
  return scope->operands.at[0];
}

static void type_take(Checker *checker) {
  const Value *array = expect_lender(checker);
  Values shape = expect_shape(checker, LABEL_SHAPE);
  expect_window(checker, array, shape.count);
  give(checker, (Type){array->type.scalar, shape});
}

static void type_put(Checker *checker) {
  const Value *array = expect_lender(checker);
  Value *value = expect_array(checker, LABEL_VALUE);
  expect_like(checker, LABEL_VALUE, value, (Type){array->type.scalar, value->type.sizes});
  expect_window(checker, array, value_rank(value));
}

static void expect_tiles(Checker *checker) {
  if (op_value(checker->op, LABEL_TILES)) {
    EXPECT_SIGNATURE(checker, LABEL_TILES, SCALAR_I64, SCALAR_I64, SCALAR_I64);
  }
}

static void type_segmap(Checker *checker) {
  Values space = expect_shape(checker, LABEL_NONE);
  expect_tiles(checker);
  if (op_value(checker->op, LABEL_LANES)) {
    EXPECT_SIGNATURE(checker, LABEL_LANES, SCALAR_I64);
  }
  const Region *body = expect_region(checker, index_types(checker, space.count), no_types, true);
  give_rows(checker, space, body ? body->yields : NO_VALUES);
}

// States the body and the operator, and returns what the body yields beyond the operands.
static Values expect_body_and_operator(Checker *checker, Values space) {
  expect_some(checker, LABEL_INIT);
  Types operands = types_of(checker, expect_data(checker, LABEL_INIT, ANY_COUNT));
  const Region *body = expect_region(checker, index_types(checker, space.count), operands, true);
  expect_operator(checker, no_types, operands);
  return body ? values_drop(body->yields, operands.count) : NO_VALUES;
}

static void type_segreduce(Checker *checker) {
  Values space = expect_shape(checker, LABEL_NONE);
  expect_tiles(checker);
  Values mapped = expect_body_and_operator(checker, space);
  give_rows(checker, values_slice(space, 0, space.count - 1), op_group(checker->op, LABEL_INIT));
  give_rows(checker, space, mapped);
}

static void type_segscan(Checker *checker) {
  Values space = expect_shape(checker, LABEL_NONE);
  Values passed = expect_body_and_operator(checker, space);
  for (size_t i = 0; i < passed.count; i++) {
    if (value_is_array(passed.at[i])) {
      type_error(checker, "only scalars can be passed to its last region");
    }
  }
  Values given = values_concat(checker->arena, op_group(checker->op, LABEL_INIT), passed);
  Types indices = index_types(checker, space.count);
  Types parameters = types_concat(checker, indices, types_of(checker, given));
  const Region *post = expect_region(checker, parameters, no_types, true);
  give_rows(checker, space, post ? post->yields : NO_VALUES);
}

static void type_segfilter(Checker *checker) {
  Values space = expect_all(checker, LABEL_NONE, 1, SCALAR_I64);
  Value *packed_count = expect_count(checker, LABEL_COUNT, 1).at[0];
  const Region *body =
      expect_region(checker, index_types(checker, 1), one_type(checker, SCALAR_BOOL), true);
  give_scalar(checker, SCALAR_I64);
  if (!body) {
    return;
  }
  Values elements = values_drop(body->yields, 1);
  expect_literal(checker, LABEL_COUNT, packed_count, 0, (int64_t)elements.count);
  if (values_contain_array(elements)) {
    type_error(checker, "its region can yield only scalars");
  }
  give_rows(checker, space, elements);
}

void type_parallel_op(Checker *checker) {
  switch (checker->op->code) {
  case OP_MAP:
    type_map(checker);
    break;
  case OP_FLAT_MAP:
    type_flat_map(checker);
    break;
  case OP_FILTER:
    type_filter(checker);
    break;
  case OP_REDUCE:
  case OP_SCAN:
    type_reduce_or_scan(checker);
    break;
  case OP_SCATTER:
  case OP_HIST:
    type_scatter_or_hist(checker);
    break;
  case OP_STREAM:
    type_stream(checker);
    break;
  case OP_ACCUMULATE:
    type_accumulate(checker);
    break;
  case OP_OPEN:
    expect_optional_operator(checker, expect_destinations(checker));
    give_scalar(checker, SCALAR_ACC);
    break;
  case OP_CONTRIBUTE:
    type_contribute(checker);
    break;
  case OP_TAKE:
    type_take(checker);
    break;
  case OP_PUT:
    type_put(checker);
    break;
  case OP_CLOSE:
    give_all(checker, types_of(checker, op_inputs(expect_accumulator(checker))));
    break;
  case OP_SEGMAP:
    type_segmap(checker);
    break;
  case OP_SEGREDUCE:
    type_segreduce(checker);
    break;
  case OP_SEGSCAN:
    type_segscan(checker);
    break;
  case OP_SEGFILTER:
    type_segfilter(checker);
    break;
  default:
    type_error(checker, "has no type rule");
  }
}
