#include "ir/typing/checker.h"

#include <inttypes.h>

void type_error(const Checker *checker, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(checker->arena, format, arguments);
  va_end(arguments);
  trap_raise(checker->arena->trap, checker->blame, checker->op->attributes.location, "%s: %s",
             op_name(checker->op), message);
}

// Such as " after 'init:'", to follow a noun.
static const char *place(const Checker *checker, Label label) {
  return label == LABEL_NONE ? "" : arena_format(checker->arena, " after '%s:'", label_name(label));
}

static _Noreturn void mismatch(const Checker *checker, Label label, const char *expected,
                               const Value *found) {
  const char *description = type_describe(checker->arena, found->type);
  if (found->kind == VALUE_STRING || found->kind == VALUE_TYPE) {
    description = found->kind == VALUE_STRING ? "a string" : "a type";
  }
  type_error(checker, "expected %s%s, found %s", expected, place(checker, label), description);
}

static bool is_computed(const Value *value) {
  return value->kind != VALUE_STRING && value->kind != VALUE_TYPE;
}

static const char *describe_classes(ScalarClass classes) {
  switch (classes) {
  case CLASS_INTEGER:
    return "an integer";
  case CLASS_FLOAT:
    return "a float";
  case CLASS_NUMBER:
    return "a number";
  case CLASS_BITS:
    return "an integer or a bool";
  default:
    return "a scalar";
  }
}

Values expect_count(const Checker *checker, Label label, size_t count) {
  Values values = op_group(checker->op, label);
  if (count != ANY_COUNT && values.count != count) {
    type_error(checker, "expected %zu operand%s%s, found %zu", count, count == 1 ? "" : "s",
               place(checker, label), values.count);
  }
  return values;
}

Values expect_some(const Checker *checker, Label label) {
  Values values = op_group(checker->op, label);
  if (values.count == 0) {
    type_error(checker, "expected at least one operand%s", place(checker, label));
  }
  return values;
}

Values expect_data(const Checker *checker, Label label, size_t count) {
  Values values = expect_count(checker, label, count);
  for (size_t i = 0; i < values.count; i++) {
    if (!is_computed(values.at[i]) || !scalar_is(values.at[i]->type.scalar, CLASS_STORABLE)) {
      mismatch(checker, label, "a scalar or an array", values.at[i]);
    }
  }
  return values;
}

Values expect_arrays(const Checker *checker, Label label) {
  Values values = expect_some(checker, label);
  for (size_t i = 0; i < values.count; i++) {
    if (!value_is_array(values.at[i])) {
      mismatch(checker, label, "an array", values.at[i]);
    }
  }
  return values;
}

Value *expect_array(const Checker *checker, Label label) {
  expect_count(checker, label, 1);
  return expect_arrays(checker, label).at[0];
}

Values expect_scalars(const Checker *checker, Label label, size_t count, ScalarClass classes) {
  Values values = expect_count(checker, label, count);
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = values.at[i];
    if (!is_computed(value) || value_is_array(value) || !scalar_is(value->type.scalar, classes)) {
      mismatch(checker, label, describe_classes(classes), value);
    }
  }
  return values;
}

Values expect_all(const Checker *checker, Label label, size_t count, Scalar scalar) {
  Values values = expect_count(checker, label, count);
  for (size_t i = 0; i < values.count; i++) {
    expect_like(checker, label, values.at[i], scalar_type(scalar));
  }
  return values;
}

void expect_signature(const Checker *checker, Label label, const Scalar *scalars, size_t count) {
  Values values = expect_count(checker, label, count);
  for (size_t i = 0; i < count; i++) {
    expect_like(checker, label, values.at[i], scalar_type(scalars[i]));
  }
}

Values expect_shape(const Checker *checker, Label label) {
  expect_some(checker, label);
  return expect_all(checker, label, ANY_COUNT, SCALAR_I64);
}

int64_t expect_literal(const Checker *checker, Label label, const Value *value, int64_t least,
                       int64_t most) {
  if (value->kind != VALUE_LITERAL || value->type.scalar != SCALAR_I64) {
    mismatch(checker, label, "an i64 literal", value);
  }
  int64_t integer = value_integer(value);
  if (integer < least || integer > most) {
    type_error(checker, "expected %" PRId64 " to %" PRId64 "%s, found %" PRId64, least, most,
               place(checker, label), integer);
  }
  return integer;
}

Scalar expect_type(const Checker *checker, Label label, ScalarClass classes) {
  const Value *value = expect_count(checker, label, 1).at[0];
  if (value->kind != VALUE_TYPE || !scalar_is(value->type.scalar, classes)) {
    mismatch(checker, label, "a scalar type", value);
  }
  return value->type.scalar;
}

void expect_string(const Checker *checker, Label label) {
  const Value *value = expect_count(checker, label, 1).at[0];
  if (value->kind != VALUE_STRING) {
    mismatch(checker, label, "a string", value);
  }
}

void agree(Checker *checker, Value *expected, Value *actual) {
  if (expected != actual) {
    VECTOR_PUSH(checker->arena, &checker->typing.agreements, (Agreement){expected, actual});
  }
}

static bool is_like(const Value *value, Type type) {
  return is_computed(value) && value->type.scalar == type.scalar &&
         value_rank(value) == type.sizes.count;
}

void expect_like(const Checker *checker, Label label, const Value *value, Type type) {
  if (!is_like(value, type)) {
    mismatch(checker, label, type_describe(checker->arena, type), value);
  }
}

void agree_type(Checker *checker, Label label, const Value *value, Type type) {
  expect_like(checker, label, value, type);
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    agree(checker, type.sizes.at[axis], value_size(value, axis));
  }
}

Value *agree_length(Checker *checker, Values arrays) {
  Value *length = value_size(arrays.at[0], 0);
  for (size_t i = 1; i < arrays.count; i++) {
    agree(checker, length, value_size(arrays.at[i], 0));
  }
  return length;
}

Types row_types(const Checker *checker, Values arrays, size_t axes) {
  Types types = {0};
  for (size_t i = 0; i < arrays.count; i++) {
    if (value_rank(arrays.at[i]) < axes) {
      type_error(checker, "%s has fewer than %zu axes",
                 type_describe(checker->arena, arrays.at[i]->type), axes);
    }
    VECTOR_PUSH(checker->arena, &types, type_row(arrays.at[i]->type, axes));
  }
  return types;
}

Types types_of(const Checker *checker, Values values) {
  return row_types(checker, values, 0);
}

Types index_types(const Checker *checker, size_t count) {
  Types types = {0};
  for (size_t i = 0; i < count; i++) {
    VECTOR_PUSH(checker->arena, &types, scalar_type(SCALAR_I64));
  }
  return types;
}

Types types_concat(const Checker *checker, Types first, Types second) {
  first.capacity = 0;
  for (size_t i = 0; i < second.count; i++) {
    VECTOR_PUSH(checker->arena, &first, second.at[i]);
  }
  return first;
}

Type type_unsized(const Checker *checker, Scalar scalar, size_t rank) {
  return (Type){scalar, values_repeat(checker->arena, NULL, rank)};
}

static void check_yields(const Checker *checker, const Region *region, RegionRule rule) {
  Values yields = region->yields;
  if (yields.count < rule.yields.count || (!rule.is_open && yields.count > rule.yields.count)) {
    type_error(checker, "expected its region to yield %s%zu value%s, found %zu",
               rule.is_open ? "at least " : "", rule.yields.count,
               rule.yields.count == 1 ? "" : "s", yields.count);
  }
  for (size_t i = 0; i < yields.count; i++) {
    const Value *value = yields.at[i];
    if (!is_computed(value) || value->type.scalar == SCALAR_ACC) {
      type_error(checker, "only scalars and arrays can be yielded");
    }
    if (i < rule.yields.count && !is_like(value, rule.yields.at[i])) {
      type_error(checker, "expected its region to yield %s, found %s",
                 type_describe(checker->arena, rule.yields.at[i]),
                 type_describe(checker->arena, value->type));
    }
  }
}

const Region *expect_region(Checker *checker, Types parameters, Types yields, bool is_open) {
  size_t position = checker->typing.regions.count;
  RegionRule rule = {parameters, yields, is_open};
  VECTOR_PUSH(checker->arena, &checker->typing.regions, rule);
  if (position >= checker->op->regions.count) {
    return NULL;
  }
  check_yields(checker, checker->op->regions.at[position], rule);
  return checker->op->regions.at[position];
}

void expect_operator(Checker *checker, Types leading, Types operands) {
  Types both = types_concat(checker, operands, operands);
  expect_region(checker, types_concat(checker, leading, both), operands, false);
}

void give(Checker *checker, Type type) {
  int most = checker->op->parent->function->level == LEVEL_SOURCE ? MAX_SOURCE_RANK : MAX_RANK;
  if (type.sizes.count > (size_t)most) {
    type_error(checker, "an array may have at most %d axes", most);
  }
  VECTOR_PUSH(checker->arena, &checker->typing.results, type);
}

void give_all(Checker *checker, Types types) {
  for (size_t i = 0; i < types.count; i++) {
    give(checker, types.at[i]);
  }
}

void give_scalar(Checker *checker, Scalar scalar) {
  give(checker, scalar_type(scalar));
}

Typing type_op(Arena *arena, const Op *op, Status blame) {
  Checker checker = {.arena = arena, .op = op, .blame = blame};
  bool describes_device = op->code == OP_MULTIPROCESSORS || op->code == OP_SHARED_LIMIT;
  if (describes_device || (op_has_trait(op, IN_KERNEL) && !op_has_trait(op, IN_ARRAYS))) {
    type_kernel_op(&checker);
  } else if (op_has_trait(op, IN_KERNEL) || op->code == OP_MATCH || op->code == OP_TOGETHER) {
    type_common_op(&checker);
  } else if (op_has_trait(op, TRAIT_REPEATS) || op_uses_accumulator(op)) {
    type_parallel_op(&checker);
  } else {
    type_array_op(&checker);
  }
  return checker.typing;
}
