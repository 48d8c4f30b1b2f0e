// Type rules for scalar ops, control flow and calls.
#include "ir/typing/checker.h"

static void type_uniform(Checker *checker) {
  const OpInfo *info = opcode_info(checker->op->code);
  Values operands = expect_scalars(checker, LABEL_NONE, info->arity, info->operand_classes);
  Scalar scalar = operands.at[0]->type.scalar;
  for (size_t i = 1; i < operands.count; i++) {
    if (operands.at[i]->type.scalar != scalar) {
      type_error(checker, "operands must have one type, found %s and %s", scalar_name(scalar),
                 scalar_name(operands.at[i]->type.scalar));
    }
  }
  give_scalar(checker, info->traits & TRAIT_COMPARES ? SCALAR_BOOL : scalar);
}

static void type_select(Checker *checker) {
  Scalar scalar = expect_scalars(checker, LABEL_NONE, 3, CLASS_STORABLE).at[1]->type.scalar;
  EXPECT_SIGNATURE(checker, LABEL_NONE, SCALAR_BOOL, scalar, scalar);
  give_scalar(checker, scalar);
}

static void type_ldexp(Checker *checker) {
  Scalar scalar = expect_scalars(checker, LABEL_NONE, 2, CLASS_NUMBER).at[0]->type.scalar;
  if (!scalar_is(scalar, CLASS_FLOAT)) {
    type_error(checker, "expected a float, found %s", scalar_name(scalar));
  }
  EXPECT_SIGNATURE(checker, LABEL_NONE, scalar, SCALAR_I32);
  give_scalar(checker, scalar);
}

static void type_bitcast(Checker *checker) {
  Scalar from = expect_scalars(checker, LABEL_NONE, 1, CLASS_STORABLE).at[0]->type.scalar;
  Scalar to = expect_type(checker, LABEL_TO, CLASS_STORABLE);
  if (scalar_bytes(from) != scalar_bytes(to) || (from == SCALAR_BOOL) != (to == SCALAR_BOOL)) {
    type_error(checker, "%s and %s have different widths", scalar_name(from), scalar_name(to));
  }
  give_scalar(checker, to);
}

// A size is kept where all arms yield the same value for it, which is then defined outside them.
static void type_arms(Checker *checker, size_t arm_count) {
  const Types none = {0};
  const Region *first = expect_region(checker, none, none, true);
  Types results = first ? types_of(checker, first->yields) : none;
  for (size_t i = 1; i < arm_count; i++) {
    expect_region(checker, none, results, !first);
  }
  for (size_t i = 0; i < results.count; i++) {
    Type type = {results.at[i].scalar, values_copy(checker->arena, results.at[i].sizes)};
    for (size_t axis = 0; axis < type.sizes.count; axis++) {
      for (size_t arm = 0; arm < checker->op->regions.count && type.sizes.at[axis]; arm++) {
        Value *size = value_size(checker->op->regions.at[arm]->yields.at[i], axis);
        if (size != type.sizes.at[axis] || value_is_inside_op(size, checker->op)) {
          type.sizes.at[axis] = NULL;
        }
      }
    }
    give(checker, type);
  }
}

static void type_match(Checker *checker) {
  Scalar scalar = expect_scalars(checker, LABEL_NONE, 1, CLASS_BITS).at[0]->type.scalar;
  Values cases = expect_all(checker, LABEL_CASES, ANY_COUNT, scalar);
  for (size_t i = 0; i < cases.count; i++) {
    if (cases.at[i]->kind != VALUE_LITERAL) {
      type_error(checker, "cases must be literals");
    }
  }
  type_arms(checker, cases.count + 1);
}

// A result owns the sizes that the body's parameter owns.
static void give_loop_results(Checker *checker, const Region *body) {
  Values carried = body ? loop_carried(body) : NO_VALUES;
  for (size_t i = 0; i < carried.count; i++) {
    Type type = type_unsized(checker, carried.at[i]->type.scalar, value_rank(carried.at[i]));
    for (size_t axis = 0; axis < type.sizes.count; axis++) {
      if (!value_owns_size(carried.at[i], axis)) {
        type.sizes.at[axis] = value_size(carried.at[i], axis);
      }
    }
    give(checker, type);
  }
}

static void type_for(Checker *checker) {
  Types counter = types_of(checker, expect_scalars(checker, LABEL_NONE, 1, CLASS_INTEGER));
  Types carried = types_of(checker, expect_data(checker, LABEL_INIT, ANY_COUNT));
  Types parameters = types_concat(checker, counter, carried);
  give_loop_results(checker, expect_region(checker, parameters, carried, false));
}

static void type_while(Checker *checker) {
  Types carried = types_of(checker, expect_data(checker, LABEL_NONE, ANY_COUNT));
  Types condition = {0};
  VECTOR_PUSH(checker->arena, &condition, scalar_type(SCALAR_BOOL));
  expect_region(checker, carried, condition, false);
  give_loop_results(checker, expect_region(checker, carried, carried, false));
}

// What a size in the callee's signature is at this call; null if only the callee knows.
static Value *size_at_call(Value *size, const Function *callee, Values arguments) {
  if (size->kind == VALUE_LITERAL) {
    return size;
  }
  if (value_region(size) != callee->body) {
    return NULL;
  }
  if (size->kind == VALUE_SIZE) {
    return value_size(arguments.at[size->owner->position], size->position);
  }
  return arguments.at[size->position];
}

static Type type_at_call(const Checker *checker, Type declared, Values arguments) {
  Type type = type_unsized(checker, declared.scalar, declared.sizes.count);
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    type.sizes.at[axis] = size_at_call(declared.sizes.at[axis], checker->op->callee, arguments);
  }
  return type;
}

static void type_call(Checker *checker) {
  const Function *callee = checker->op->callee;
  if (!callee) {
    type_error(checker, "a call is written with the name of its function");
  }
  Values parameters = callee->body->parameters;
  Values arguments = expect_data(checker, LABEL_NONE, parameters.count);
  for (size_t i = 0; i < arguments.count; i++) {
    expect_like(checker, LABEL_NONE, arguments.at[i], parameters.at[i]->type);
  }
  for (size_t i = 0; i < arguments.count; i++) {
    Type type = type_at_call(checker, parameters.at[i]->type, arguments);
    agree_type(checker, LABEL_NONE, arguments.at[i], type);
  }
  bool is_launch = callee->threads > 0;
  expect_all(checker, LABEL_BLOCKS, is_launch, SCALAR_I64);
  expect_all(checker, LABEL_SHARED, is_launch && op_value(checker->op, LABEL_SHARED), SCALAR_I64);
  for (size_t i = 0; i < callee->results.count; i++) {
    give(checker, type_at_call(checker, callee->results.at[i]->type, arguments));
  }
}

static void type_assert(Checker *checker) {
  EXPECT_SIGNATURE(checker, LABEL_NONE, SCALAR_BOOL);
  Values parts = op_group(checker->op, LABEL_MESSAGE);
  for (size_t i = 0; i < parts.count; i++) {
    const Value *part = parts.at[i];
    if (part->kind == VALUE_TYPE || value_is_array(part) ||
        !scalar_is(part->type.scalar, CLASS_DATA)) {
      type_error(checker, "a message is made of strings and scalars");
    }
  }
}

void type_common_op(Checker *checker) {
  switch (checker->op->code) {
  case OP_SELECT:
    type_select(checker);
    break;
  case OP_LDEXP:
    type_ldexp(checker);
    break;
  case OP_CAST:
    expect_scalars(checker, LABEL_NONE, 1, CLASS_DATA);
    give_scalar(checker, expect_type(checker, LABEL_TO, CLASS_DATA));
    break;
  case OP_BITCAST:
    type_bitcast(checker);
    break;
  case OP_IF:
    EXPECT_SIGNATURE(checker, LABEL_NONE, SCALAR_BOOL);
    type_arms(checker, 2);
    break;
  case OP_TOGETHER:
    expect_count(checker, LABEL_NONE, 0);
    type_arms(checker, 1);
    break;
  case OP_MATCH:
    type_match(checker);
    break;
  case OP_FOR:
    type_for(checker);
    break;
  case OP_WHILE:
    type_while(checker);
    break;
  case OP_CALL:
    type_call(checker);
    break;
  case OP_ASSERT:
  case OP_CHECK:
    type_assert(checker);
    break;
  case OP_TUNING:
    EXPECT_SIGNATURE(checker, LABEL_NONE, SCALAR_I64);
    expect_string(checker, LABEL_NAME);
    give_scalar(checker, SCALAR_I64);
    break;
  default:
    type_uniform(checker);
  }
}
