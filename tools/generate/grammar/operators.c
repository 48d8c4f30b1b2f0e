// Associative operators, with their neutral elements and operands.
#include "tools/generate/grammar/grammar.h"

#include "support/floats.h"

#include <math.h>

static bool is_pair(const OperatorPart *part) {
  return part->kind == OPERATOR_ARGMAX || part->kind == OPERATOR_AFFINE ||
         part->kind == OPERATOR_SEGMENTED;
}

static Type second_type(const OperatorPart *part) {
  Scalar scalar = part->kind == OPERATOR_ARGMAX ? SCALAR_U16 : part->type.scalar;
  return (Type){part->kind == OPERATOR_SEGMENTED ? SCALAR_BOOL : scalar, part->type.sizes};
}

static Opcode pick_basic_opcode(Generator *generator, Scalar scalar) {
  static const Opcode codes[] = {OP_MIN, OP_MAX, OP_ADD, OP_ADD, OP_ADD,
                                 OP_MUL, OP_AND, OP_OR,  OP_XOR};
  for (;;) {
    Opcode code = RANDOM_ITEM(&generator->random, codes);
    // Sums of small whole numbers are exact in f32, which those of 16-bit floats are kept in.
    bool is_inexact = scalar_is(scalar, CLASS_FLOAT) && code == OP_MUL;
    if (scalar_is(scalar, opcode_info(code)->operand_classes) && !is_inexact) {
      return code;
    }
  }
}

static bool suits(OperatorKind kind, Type type) {
  switch (kind) {
  case OPERATOR_BASIC:
    return true;
  case OPERATOR_LATEST:
    return scalar_is(type.scalar, CLASS_BITS);
  case OPERATOR_SEGMENTED:
    return scalar_is(type.scalar, CLASS_NUMBER);
  case OPERATOR_CAPPED:
    return scalar_is(type.scalar, CLASS_UNSIGNED);
  case OPERATOR_PACKED_AFFINE:
    return scalar_is(type.scalar, CLASS_INTEGER) && type.sizes.count > 0 &&
           value_is_integer(type.sizes.at[type.sizes.count - 1], 2);
  default:
    return scalar_is(type.scalar, CLASS_INTEGER);
  }
}

OperatorPart pick_part(Generator *generator, Type type, bool must_commute) {
  OperatorKind kind = (OperatorKind)choose(generator, OPERATOR_PACKED_AFFINE + 1);
  if (!must_commute && suits(OPERATOR_PACKED_AFFINE, type) && chance(generator, 2)) {
    kind = OPERATOR_PACKED_AFFINE;
  }
  if (!suits(kind, type) || (must_commute && kind >= OPERATOR_LATEST) || chance(generator, 5)) {
    kind = OPERATOR_BASIC;
  }
  OperatorPart part = {.kind = kind, .type = type};
  part.code = pick_basic_opcode(generator, type.scalar);
  part.is_looped = chance(generator, 5) && !generator->is_wide;
  if (kind == OPERATOR_SHIFTED || kind == OPERATOR_LATEST) {
    bool is_by_element = type.sizes.count > 0 && chance(generator, 2);
    part.constant = is_by_element ? need(generator, type) : need_scalar(generator, type.scalar);
  }
  return part;
}

RandomOperator pick_operator(Generator *generator, Type type, bool must_commute) {
  RandomOperator combiner = {.part_count = chance(generator, 5) ? MAX_PARTS : 1, .commutes = true};
  for (size_t i = 0; i < combiner.part_count; i++) {
    combiner.parts[i] = pick_part(generator, type, must_commute);
    combiner.commutes &= combiner.parts[i].kind < OPERATOR_LATEST;
    type.scalar = pick_scalar(generator, CLASS_DATA);
    type.sizes = chance(generator, 2) ? type.sizes : NO_VALUES;
  }
  return combiner;
}

static Value *small_whole_number(Generator *generator, Value *scalar, Value *other) {
  (void)other;
  Builder *builder = &generator->builder;
  Value *integer = emit_immediate(builder, OP_REM, emit_cast(builder, scalar, SCALAR_I32), 8);
  Value *whole = emit_cast(builder, integer, scalar->type.scalar);
  // A sum of squares is a dot product, which is exact whether or not it is contracted.
  return chance(generator, 3) ? emit_mul(builder, whole, whole) : whole;
}

static Value *need_operand(Generator *generator, Type type, Values sizes) {
  Value *operand = need(generator, type_array_of(generator->arena, sizes, type));
  if (scalar_is(type.scalar, CLASS_FLOAT)) {
    pin(generator, true);
    operand = transform_elements(generator, operand, small_whole_number, NULL);
    pin(generator, false);
  }
  return operand;
}

Values complete_operands(Generator *generator, const RandomOperator *combiner, Values sizes,
                         Value *first) {
  Values operands = NO_VALUES;
  for (size_t i = 0; i < combiner->part_count; i++) {
    const OperatorPart *part = &combiner->parts[i];
    Value *operand = first && i == 0 ? first : need_operand(generator, part->type, sizes);
    VECTOR_PUSH(generator->arena, &operands, operand);
    if (is_pair(part)) {
      VECTOR_PUSH(generator->arena, &operands, need_operand(generator, second_type(part), sizes));
    }
  }
  return operands;
}

Values need_operands(Generator *generator, const RandomOperator *combiner, Values sizes) {
  return complete_operands(generator, combiner, sizes, NULL);
}

static uint64_t basic_neutral(Opcode code, Scalar scalar) {
  if (scalar_is(scalar, CLASS_FLOAT)) {
    return code == OP_ADD ? 0 : float_from_double(scalar, code == OP_MIN ? INFINITY : -INFINITY);
  }
  uint64_t ones = scalar_truncate(scalar, UINT64_MAX);
  uint64_t greatest = scalar_is(scalar, CLASS_SIGNED) ? ones >> 1 : ones;
  switch (code) {
  case OP_MIN:
    return greatest;
  case OP_MAX:
    return ~greatest;
  case OP_AND:
    return ones;
  default:
    return code == OP_MUL;
  }
}

static Value *emit_identity(Generator *generator, Type type) {
  Builder *builder = &generator->builder;
  Value *positions = emit_iota(generator, type.sizes.at[0]);
  Value *row = region_begin(builder, op_begin(builder, OP_MAP, VALUES(positions))).at[0];
  Value *column = region_begin(builder, op_begin(builder, OP_MAP, VALUES(positions))).at[0];
  Value *element = emit_cast(builder, emit_binary(builder, OP_EQ, row, column), type.scalar);
  return body_end(builder, body_end(builder, VALUES(element))).at[0];
}

static Value *first_neutral(Generator *generator, const OperatorPart *part) {
  Builder *builder = &generator->builder;
  Scalar scalar = part->type.scalar;
  switch (part->kind) {
  case OPERATOR_BASIC:
    return module_literal(builder->module, scalar, basic_neutral(part->code, scalar));
  case OPERATOR_ARGMAX:
    return module_literal(builder->module, scalar, basic_neutral(OP_MAX, scalar));
  case OPERATOR_SHIFTED:
  case OPERATOR_LATEST:
    return part->constant;
  case OPERATOR_PACKED_AFFINE:
    return emit(builder, OP_ARRAY,
                VALUES(literal_integer(builder, scalar, 1), literal_integer(builder, scalar, 0)));
  case OPERATOR_MATRIX:
    return emit_identity(generator, part->type);
  default:
    return literal_integer(builder, scalar, part->kind == OPERATOR_AFFINE);
  }
}

Values emit_neutral(Generator *generator, const RandomOperator *combiner) {
  Values neutral = NO_VALUES;
  pin(generator, true);
  for (size_t i = 0; i < combiner->part_count; i++) {
    const OperatorPart *part = &combiner->parts[i];
    Value *first = first_neutral(generator, part);
    Values sizes = values_slice(part->type.sizes, 0, part->type.sizes.count - value_rank(first));
    VECTOR_PUSH(generator->arena, &neutral, emit_full(generator, first, sizes));
    if (is_pair(part)) {
      Value *zero = literal_integer(&generator->builder, second_type(part).scalar, 0);
      VECTOR_PUSH(generator->arena, &neutral, emit_full(generator, zero, sizes));
    }
  }
  pin(generator, false);
  return neutral;
}

static Values pair_of(Generator *generator, Value *first, Value *second) {
  return values_copy(generator->arena, VALUES(first, second));
}

static Value *add_capped(Builder *builder, Value *left, Value *right) {
  Value *sum = emit_add(builder, left, right);
  Op *branch = if_begin(builder, emit_binary(builder, OP_LT, sum, left));
  if_else(builder, branch, VALUES(literal_integer(builder, sum->type.scalar, -1)));
  return body_end(builder, VALUES(sum)).at[0];
}

// The greater pair, by its first element and then its second.
static Values greater_pair(Generator *generator, Values left, Values right) {
  Builder *builder = &generator->builder;
  Value *ties = emit_binary(builder, OP_EQ, left.at[0], right.at[0]);
  Value *by_first = emit_binary(builder, OP_GT, left.at[0], right.at[0]);
  Value *by_second = emit_binary(builder, OP_GT, left.at[1], right.at[1]);
  Op *branch = if_begin(builder, emit_select(builder, ties, by_second, by_first));
  if_else(builder, branch, left);
  return body_end(builder, right);
}

// (a, b) stands for x -> a * x + b.
static Values compose_affine(Generator *generator, Values left, Values right) {
  Builder *builder = &generator->builder;
  Value *factor = emit_mul(builder, left.at[0], right.at[0]);
  Value *offset = emit_add(builder, emit_mul(builder, left.at[1], right.at[0]), right.at[1]);
  return pair_of(generator, factor, offset);
}

static Values unpack(Generator *generator, Value *array) {
  Value *first = emit_index(&generator->builder, array, VALUES(number(generator, 0)));
  Value *second = emit_index(&generator->builder, array, VALUES(number(generator, 1)));
  return pair_of(generator, first, second);
}

static Values add_within_segment(Generator *generator, Values left, Values right) {
  Builder *builder = &generator->builder;
  Value *sum = emit_add(builder, left.at[0], right.at[0]);
  Value *total = emit_select(builder, right.at[1], right.at[0], sum);
  return pair_of(generator, total, emit_binary(builder, OP_OR, left.at[1], right.at[1]));
}

static Value *multiply_matrices(Generator *generator, Value *left, Value *right) {
  Builder *builder = &generator->builder;
  Value *columns = emit_with(builder, OP_TRANSPOSE, VALUES(right), LABEL_PERM,
                             VALUES(number(generator, 1), number(generator, 0)));
  Value *row = region_begin(builder, op_begin(builder, OP_MAP, VALUES(left))).at[0];
  Value *column = region_begin(builder, op_begin(builder, OP_MAP, VALUES(columns))).at[0];
  Values factors = region_begin(builder, op_begin(builder, OP_MAP, VALUES(row, column)));
  Value *products = body_end(builder, VALUES(emit(builder, OP_MUL, factors))).at[0];
  Op *sum = op_begin(builder, OP_REDUCE, VALUES(products));
  op_add(builder->module, sum, LABEL_INIT, literal_zeros(builder, VALUES(products)));
  Values terms = region_begin(builder, sum);
  Values element = body_end(builder, VALUES(emit(builder, OP_ADD, terms)));
  return body_end(builder, body_end(builder, element)).at[0];
}

static Values combine_elements(Generator *generator, const OperatorPart *part, Values left,
                               Values right) {
  Builder *builder = &generator->builder;
  Value *a = left.at[0];
  Value *b = right.at[0];
  switch (part->kind) {
  case OPERATOR_BASIC:
    return list_of(generator, emit_binary(builder, part->code, a, b));
  case OPERATOR_SHIFTED:
    return list_of(generator, emit_sub(builder, emit_add(builder, a, b), part->constant));
  case OPERATOR_CAPPED:
    return list_of(generator, add_capped(builder, a, b));
  case OPERATOR_ARGMAX:
    return greater_pair(generator, left, right);
  case OPERATOR_LATEST:
    return list_of(generator,
                   emit_select(builder, emit_binary(builder, OP_EQ, b, part->constant), a, b));
  case OPERATOR_AFFINE:
    return compose_affine(generator, left, right);
  case OPERATOR_SEGMENTED:
    return add_within_segment(generator, left, right);
  case OPERATOR_PACKED_AFFINE:
    left = unpack(generator, a);
    right = unpack(generator, b);
    return list_of(generator, emit(builder, OP_ARRAY, compose_affine(generator, left, right)));
  case OPERATOR_MATRIX:
    return list_of(generator, multiply_matrices(generator, a, b));
  }
  return NO_VALUES;
}

static Values combine(Generator *generator, const OperatorPart *part, Values left, Values right);

static Values rows_at(Generator *generator, Values arrays, Value *position) {
  Values rows = values_copy(generator->arena, arrays);
  for (size_t i = 0; i < arrays.count; i++) {
    rows.at[i] = emit_with(&generator->builder, OP_INDEX, values_slice(arrays, i, 1), LABEL_AT,
                           VALUES(position));
  }
  return rows;
}

static bool varies_by_element(const OperatorPart *part) {
  return part->constant && value_is_array(part->constant);
}

static Values combine_in_loop(Generator *generator, const OperatorPart *part, Values left,
                              Values right) {
  Builder *builder = &generator->builder;
  Region *body = loop_body(for_begin(builder, value_size(left.at[0], 0), left));
  Values position = values_slice(body->parameters, 0, 1);
  Values left_rows = rows_at(generator, loop_carried(body), position.at[0]);
  Values right_rows = rows_at(generator, right, position.at[0]);
  OperatorPart inner = *part;
  if (varies_by_element(part)) {
    inner.constant = rows_at(generator, VALUES(part->constant), position.at[0]).at[0];
  }
  Values rows = combine(generator, &inner, left_rows, right_rows);
  Values updated = NO_VALUES;
  for (size_t i = 0; i < rows.count; i++) {
    Op *update = op_begin(builder, OP_UPDATE, values_slice(loop_carried(body), i, 1));
    op_add(builder->module, update, LABEL_AT, position);
    op_add(builder->module, update, LABEL_VALUE, values_slice(rows, i, 1));
    values_append(generator->arena, &updated, op_end(builder, update));
  }
  return body_end(builder, updated);
}

static Values combine(Generator *generator, const OperatorPart *part, Values left, Values right) {
  if (part->kind == OPERATOR_MATRIX ||
      value_rank(left.at[0]) == (part->kind == OPERATOR_PACKED_AFFINE ? 1 : 0)) {
    return combine_elements(generator, part, left, right);
  }
  if (part->is_looped) {
    return combine_in_loop(generator, part, left, right);
  }
  Builder *builder = &generator->builder;
  Values inputs = values_concat(generator->arena, left, right);
  if (varies_by_element(part)) {
    VECTOR_PUSH(generator->arena, &inputs, part->constant);
  }
  Values rows = region_begin(builder, op_begin(builder, OP_MAP, inputs));
  OperatorPart inner = *part;
  if (varies_by_element(part)) {
    inner.constant = rows.at[rows.count - 1];
  }
  return body_end(builder, combine(generator, &inner, values_slice(rows, 0, left.count),
                                   values_slice(rows, left.count, right.count)));
}

void add_operator(Generator *generator, Op *op, const RandomOperator *combiner) {
  if (combiner->commutes && chance(generator, 2)) {
    op->attributes.flags |= FLAG_COMMUTATIVE;
  }
  size_t width = op_group(op, LABEL_INIT).count;
  Values parameters = region_begin(&generator->builder, op);
  Values operands = values_drop(parameters, parameters.count - 2 * width);
  Values results = NO_VALUES;
  pin(generator, true);
  for (size_t i = 0; i < combiner->part_count; i++) {
    size_t count = is_pair(&combiner->parts[i]) ? 2 : 1;
    Values left = values_slice(operands, results.count, count);
    Values right = values_slice(operands, width + results.count, count);
    values_append(generator->arena, &results, combine(generator, &combiner->parts[i], left, right));
  }
  pin(generator, false);
  region_end(&generator->builder, results);
}
