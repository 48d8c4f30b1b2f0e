// Type rules for the ops that make, view, read and update arrays.
#include "ir/typing/checker.h"

static size_t expect_axis(const Checker *checker, Label label, const Value *axis,
                          const Value *array) {
  return (size_t)expect_literal(checker, label, axis, 0, (int64_t)value_rank(array) - 1);
}

// The `axis:` of an op, which is 0 when left out.
static size_t chosen_axis(const Checker *checker, const Value *array) {
  if (!op_value(checker->op, LABEL_AXIS)) {
    return 0;
  }
  return expect_axis(checker, LABEL_AXIS, expect_count(checker, LABEL_AXIS, 1).at[0], array);
}

static Type with_unknown_size(const Checker *checker, Type type, size_t axis) {
  Type result = {type.scalar, values_copy(checker->arena, type.sizes)};
  result.sizes.at[axis] = NULL;
  return result;
}

// The type of what the indices after `at:` select.
static Type indexed_type(const Checker *checker, Value *array) {
  expect_some(checker, LABEL_AT);
  Values indices = expect_scalars(checker, LABEL_AT, ANY_COUNT, CLASS_INTEGER);
  return row_types(checker, VALUES(array), indices.count).at[0];
}

static void type_update(Checker *checker) {
  Value *array = expect_array(checker, LABEL_NONE);
  Type row = indexed_type(checker, array);
  agree_type(checker, LABEL_VALUE, expect_count(checker, LABEL_VALUE, 1).at[0], row);
  give(checker, array->type);
}

void expect_window(const Checker *checker, const Value *array, size_t rank) {
  expect_all(checker, LABEL_START, value_rank(array), SCALAR_I64);
  expect_all(checker, LABEL_STEP, rank, SCALAR_I64);
  Values axes = expect_count(checker, LABEL_AXES, rank);
  for (size_t i = 0; i < rank; i++) {
    expect_axis(checker, LABEL_AXES, axes.at[i], array);
  }
}

static void type_view(Checker *checker) {
  Value *array = expect_array(checker, LABEL_NONE);
  Values shape = expect_shape(checker, LABEL_SHAPE);
  expect_window(checker, array, shape.count);
  give(checker, (Type){array->type.scalar, shape});
}

static void type_update_view(Checker *checker) {
  Value *array = expect_array(checker, LABEL_NONE);
  Value *value = expect_array(checker, LABEL_VALUE);
  expect_like(checker, LABEL_VALUE, value, (Type){array->type.scalar, value->type.sizes});
  expect_window(checker, array, value_rank(value));
  give(checker, array->type);
}

// At the source level, a size in a shape is the result's only if it cannot be -1.
static Type requested_shape(const Checker *checker, const Value *array) {
  Type type = {array->type.scalar, values_copy(checker->arena, expect_shape(checker, LABEL_SHAPE))};
  if (checker->op->parent->function->level != LEVEL_SOURCE) {
    return type;
  }
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    const Value *size = type.sizes.at[axis];
    bool is_plain =
        size->kind == VALUE_LITERAL ? value_integer(size) >= 0 : size->kind == VALUE_SIZE;
    if (!is_plain) {
      type.sizes.at[axis] = NULL;
    }
  }
  return type;
}

static void type_expand(Checker *checker) {
  Value *array = expect_data(checker, LABEL_NONE, 1).at[0];
  Type type = requested_shape(checker, array);
  if (type.sizes.count < value_rank(array)) {
    type_error(checker, "the shape has fewer axes than %s",
               type_describe(checker->arena, array->type));
  }
  give(checker, type);
}

static void type_broadcast(Checker *checker) {
  expect_some(checker, LABEL_NONE);
  Values arrays = expect_data(checker, LABEL_NONE, ANY_COUNT);
  size_t rank = 0;
  for (size_t i = 0; i < arrays.count; i++) {
    rank = value_rank(arrays.at[i]) > rank ? value_rank(arrays.at[i]) : rank;
  }
  for (size_t i = 0; i < arrays.count; i++) {
    give(checker, type_unsized(checker, arrays.at[i]->type.scalar, rank));
  }
}

static void type_transpose(Checker *checker) {
  Value *array = expect_array(checker, LABEL_NONE);
  Values permutation = expect_count(checker, LABEL_PERM, value_rank(array));
  Type type = type_unsized(checker, array->type.scalar, permutation.count);
  for (size_t i = 0; i < permutation.count; i++) {
    size_t axis = expect_axis(checker, LABEL_PERM, permutation.at[i], array);
    if (values_contain(values_slice(permutation, 0, i), permutation.at[i])) {
      type_error(checker, "axis %zu is named twice", axis);
    }
    type.sizes.at[i] = value_size(array, axis);
  }
  give(checker, type);
}

static void type_concat(Checker *checker) {
  Values pieces = expect_arrays(checker, LABEL_NONE);
  Type first = pieces.at[0]->type;
  size_t joined = chosen_axis(checker, pieces.at[0]);
  for (size_t i = 1; i < pieces.count; i++) {
    expect_like(checker, LABEL_NONE, pieces.at[i], first);
    for (size_t axis = 0; axis < first.sizes.count; axis++) {
      if (axis != joined) {
        agree(checker, first.sizes.at[axis], value_size(pieces.at[i], axis));
      }
    }
  }
  give(checker, with_unknown_size(checker, first, joined));
}

static void type_pad(Checker *checker) {
  Value *array = expect_array(checker, LABEL_NONE);
  expect_all(checker, LABEL_BEFORE, value_rank(array), SCALAR_I64);
  expect_all(checker, LABEL_AFTER, value_rank(array), SCALAR_I64);
  EXPECT_SIGNATURE(checker, LABEL_VALUE, array->type.scalar);
  give(checker, type_unsized(checker, array->type.scalar, value_rank(array)));
}

static void type_slice(Checker *checker) {
  Value *array = expect_array(checker, LABEL_NONE);
  const Label optional[] = {LABEL_START, LABEL_STOP, LABEL_STEP};
  for (size_t i = 0; i < COUNT_OF(optional); i++) {
    expect_all(checker, optional[i], op_value(checker->op, optional[i]) != NULL, SCALAR_I64);
  }
  give(checker, with_unknown_size(checker, array->type, chosen_axis(checker, array)));
}

static void type_coerce(Checker *checker) {
  Value *array = expect_array(checker, LABEL_NONE);
  Type type = {array->type.scalar, expect_all(checker, LABEL_SHAPE, value_rank(array), SCALAR_I64)};
  agree_type(checker, LABEL_NONE, array, type);
  if (op_value(checker->op, LABEL_NAME)) {
    expect_string(checker, LABEL_NAME);
  }
  give(checker, type);
}

static void type_array(Checker *checker) {
  Type row = expect_some(checker, LABEL_NONE).at[0]->type;
  Values rows = expect_data(checker, LABEL_NONE, ANY_COUNT);
  for (size_t i = 1; i < rows.count; i++) {
    agree_type(checker, LABEL_NONE, rows.at[i], row);
  }
  Module *module = checker->op->parent->function->module;
  Value *length = module_literal(module, SCALAR_I64, rows.count);
  give(checker, type_array_of(checker->arena, VALUES(length), row));
}

static void type_full(Checker *checker) {
  Type row = expect_data(checker, LABEL_NONE, 1).at[0]->type;
  give(checker, type_array_of(checker->arena, expect_shape(checker, LABEL_SHAPE), row));
}

static void type_scratch(Checker *checker) {
  expect_count(checker, LABEL_NONE, 0);
  Scalar scalar = expect_type(checker, LABEL_TYPE, CLASS_DATA);
  give(checker, (Type){scalar, expect_shape(checker, LABEL_SHAPE)});
}

static void type_topk(Checker *checker) {
  Value *array = expect_array(checker, LABEL_NONE);
  Values shape = values_copy(checker->arena, array->type.sizes);
  shape.at[shape.count - 1] = expect_all(checker, LABEL_K, 1, SCALAR_I64).at[0];
  give(checker, (Type){array->type.scalar, shape});
  give(checker, (Type){SCALAR_I64, shape});
}

static void type_sort(Checker *checker) {
  Value *keys = expect_array(checker, LABEL_NONE);
  give(checker, keys->type);
  Values values = expect_data(checker, LABEL_VALUES, ANY_COUNT);
  for (size_t i = 0; i < values.count; i++) {
    Type type = {values.at[i]->type.scalar, keys->type.sizes};
    agree_type(checker, LABEL_VALUES, values.at[i], type);
    give(checker, type);
  }
}

void type_array_op(Checker *checker) {
  switch (checker->op->code) {
  case OP_IOTA:
    give(checker, (Type){SCALAR_I64, expect_all(checker, LABEL_NONE, 1, SCALAR_I64)});
    break;
  case OP_FULL:
    type_full(checker);
    break;
  case OP_SIZE:
    chosen_axis(checker, expect_array(checker, LABEL_NONE));
    give_scalar(checker, SCALAR_I64);
    break;
  case OP_TRANSPOSE:
    type_transpose(checker);
    break;
  case OP_CONCAT:
    type_concat(checker);
    break;
  case OP_EXPAND:
    type_expand(checker);
    break;
  case OP_BROADCAST:
    type_broadcast(checker);
    break;
  case OP_PAD:
    type_pad(checker);
    break;
  case OP_SLICE:
    type_slice(checker);
    break;
  case OP_TOPK:
    type_topk(checker);
    break;
  case OP_SORT:
    type_sort(checker);
    break;
  case OP_COERCE:
    type_coerce(checker);
    break;
  case OP_INDEX:
    give(checker, indexed_type(checker, expect_array(checker, LABEL_NONE)));
    break;
  case OP_UPDATE:
    type_update(checker);
    break;
  case OP_VIEW:
    type_view(checker);
    break;
  case OP_UPDATE_VIEW:
    type_update_view(checker);
    break;
  case OP_RESHAPE:
    give(checker, requested_shape(checker, expect_array(checker, LABEL_NONE)));
    break;
  case OP_ARRAY:
    type_array(checker);
    break;
  case OP_SCRATCH:
    type_scratch(checker);
    break;
  case OP_COPY:
  case OP_OPAQUE:
    give(checker, expect_data(checker, LABEL_NONE, 1).at[0]->type);
    break;
  default:
    type_error(checker, "has no type rule");
  }
}
