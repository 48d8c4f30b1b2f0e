// The builder's shorthands.
#include "ir/builder.h"

#include "ir/fold.h"

#include <string.h>

Value *literal_integer(Builder *builder, Scalar scalar, int64_t integer) {
  return module_literal(builder->module, scalar, (uint64_t)integer);
}

Value *literal_i64(Builder *builder, int64_t integer) {
  return literal_integer(builder, SCALAR_I64, integer);
}

Value *literal_i32(Builder *builder, int64_t integer) {
  return literal_integer(builder, SCALAR_I32, integer);
}

Value *literal_bool(Builder *builder, bool truth) {
  return literal_integer(builder, SCALAR_BOOL, truth);
}

Value *literal_string(Builder *builder, const char *text) {
  return module_string(builder->module, text, strlen(text));
}

Values literal_zeros(Builder *builder, Values like) {
  Values zeros = values_copy(&builder->module->arena, like);
  for (size_t i = 0; i < zeros.count; i++) {
    zeros.at[i] = literal_integer(builder, like.at[i]->type.scalar, 0);
  }
  return zeros;
}

static Value *first_result(Builder *builder, Op *op) {
  Values results = op_end(builder, op);
  return results.count > 0 ? results.at[0] : NULL;
}

static bool loses_dependence(Opcode code, Values inputs, const Value *folded) {
  if (folded->type.scalar != SCALAR_I64) {
    return false;
  }
  // A select whose condition is a literal never depended on the other arm.
  size_t count = code == OP_SELECT ? 1 : inputs.count;
  for (size_t i = 0; i < count; i++) {
    if (inputs.at[i]->kind != VALUE_LITERAL && inputs.at[i] != folded) {
      return true;
    }
  }
  return false;
}

Value *emit_with(Builder *builder, Opcode code, Values inputs, Label label, Values labelled) {
  if (opcode_is_scalar(code)) {
    Scalar to = label == LABEL_TO ? labelled.at[0]->type.scalar : SCALAR_BOOL;
    Value *folded = fold_scalar(builder->module, code, inputs, to);
    if (folded && !(builder->keeps_dependences && loses_dependence(code, inputs, folded))) {
      return folded;
    }
  }
  Op *op = op_begin(builder, code, inputs);
  op_add(builder->module, op, label, labelled);
  return first_result(builder, op);
}

Value *emit(Builder *builder, Opcode code, Values inputs) {
  return emit_with(builder, code, inputs, LABEL_NONE, NO_VALUES);
}

Value *emit_unary(Builder *builder, Opcode code, Value *operand) {
  return emit(builder, code, VALUES(operand));
}

Value *emit_binary(Builder *builder, Opcode code, Value *left, Value *right) {
  return emit(builder, code, VALUES(left, right));
}

Value *emit_add(Builder *builder, Value *left, Value *right) {
  return emit_binary(builder, OP_ADD, left, right);
}

Value *emit_sub(Builder *builder, Value *left, Value *right) {
  return emit_binary(builder, OP_SUB, left, right);
}

Value *emit_mul(Builder *builder, Value *left, Value *right) {
  return emit_binary(builder, OP_MUL, left, right);
}

Value *emit_and(Builder *builder, Value *left, Value *right) {
  return emit_binary(builder, OP_AND, left, right);
}

Value *emit_or(Builder *builder, Value *left, Value *right) {
  return emit_binary(builder, OP_OR, left, right);
}

Value *emit_immediate(Builder *builder, Opcode code, Value *left, int64_t right) {
  return emit_binary(builder, code, left, literal_integer(builder, left->type.scalar, right));
}

Value *emit_select(Builder *builder, Value *condition, Value *if_true, Value *if_false) {
  return emit(builder, OP_SELECT, VALUES(condition, if_true, if_false));
}

Values emit_selects(Builder *builder, Value *condition, Values if_true, Values if_false) {
  Values chosen = values_copy(&builder->module->arena, if_true);
  for (size_t i = 0; i < chosen.count; i++) {
    chosen.at[i] = emit_select(builder, condition, if_true.at[i], if_false.at[i]);
  }
  return chosen;
}

Value *emit_cast(Builder *builder, Value *operand, Scalar to) {
  Value *type = module_type(builder->module, to);
  return emit_with(builder, OP_CAST, VALUES(operand), LABEL_TO, VALUES(type));
}

Value *emit_bitcast(Builder *builder, Value *operand, Scalar to) {
  Value *type = module_type(builder->module, to);
  return emit_with(builder, OP_BITCAST, VALUES(operand), LABEL_TO, VALUES(type));
}

Value *emit_product(Builder *builder, Values factors) {
  Value *product = literal_i64(builder, 1);
  for (size_t i = 0; i < factors.count; i++) {
    product = emit_mul(builder, product, factors.at[i]);
  }
  return product;
}

Value *emit_divide_up(Builder *builder, Value *count, Value *divisor) {
  Value *slack = emit_immediate(builder, OP_SUB, divisor, 1);
  return emit_binary(builder, OP_DIV, emit_add(builder, count, slack), divisor);
}

// As unsigned numbers, negative indices are larger than any size.
Value *emit_in_range(Builder *builder, Value *index, Value *size) {
  Value *unsigned_index = emit_cast(builder, index, SCALAR_U64);
  Value *unsigned_size = emit_cast(builder, size, SCALAR_U64);
  return emit_binary(builder, OP_LT, unsigned_index, unsigned_size);
}

Value *emit_all_in_range(Builder *builder, Values indices, Values sizes) {
  Value *is_inside = literal_bool(builder, true);
  for (size_t axis = 0; axis < indices.count; axis++) {
    Value *in_range = emit_in_range(builder, indices.at[axis], sizes.at[axis]);
    is_inside = emit_and(builder, is_inside, in_range);
  }
  return is_inside;
}

Op *emit_check(Builder *builder, Value *condition, Values message) {
  if (value_is_integer(condition, true)) {
    return NULL;
  }
  Op *check = op_begin(builder, OP_CHECK, VALUES(condition));
  op_add(builder->module, check, LABEL_MESSAGE, message);
  op_end(builder, check);
  return check;
}

Value *emit_tuning(Builder *builder, const char *name, Value *fallback) {
  return emit_with(builder, OP_TUNING, VALUES(fallback), LABEL_NAME,
                   VALUES(literal_string(builder, name)));
}

Value *emit_index(Builder *builder, Value *array, Values indices) {
  return emit_with(builder, OP_INDEX, VALUES(array), LABEL_AT, indices);
}

Op *open_begin(Builder *builder, Values destinations, size_t rank, Values inits) {
  Op *open = op_begin(builder, OP_OPEN, destinations);
  op_add(builder->module, open, LABEL_RANK, VALUES(literal_i64(builder, (int64_t)rank)));
  op_add(builder->module, open, LABEL_INIT, inits);
  return open;
}

Value *emit_open(Builder *builder, Values destinations, size_t rank) {
  return first_result(builder, open_begin(builder, destinations, rank, NO_VALUES));
}

Values emit_close(Builder *builder, Value *accumulator) {
  return op_end(builder, op_begin(builder, OP_CLOSE, VALUES(accumulator)));
}

void emit_contribute(Builder *builder, Value *accumulator, Values indices, Values values) {
  Op *op = op_begin(builder, OP_CONTRIBUTE, VALUES(accumulator));
  op_add(builder->module, op, LABEL_AT, indices);
  op_add(builder->module, op, LABEL_VALUES, values);
  op_end(builder, op);
}

Value *emit_scratch(Builder *builder, Type type) {
  Op *op = op_begin(builder, OP_SCRATCH, NO_VALUES);
  op_add(builder->module, op, LABEL_TYPE, VALUES(module_type(builder->module, type.scalar)));
  op_add(builder->module, op, LABEL_SHAPE, type.sizes);
  return first_result(builder, op);
}

Window op_window(const Op *op) {
  Window window = {op_group(op, LABEL_START), op_group(op, LABEL_SHAPE), op_group(op, LABEL_AXES),
                   op_group(op, LABEL_STEP)};
  if (op->code == OP_UPDATE_VIEW || op->code == OP_PUT) {
    window.shape = op_value(op, LABEL_VALUE)->type.sizes;
  }
  return window;
}

Window window_of_row(Builder *builder, const Value *array, Values indices) {
  Arena *arena = &builder->module->arena;
  Values shape = values_drop(array->type.sizes, indices.count);
  Values zeros = values_repeat(arena, literal_i64(builder, 0), shape.count);
  Window window = {.start = values_concat(arena, indices, zeros),
                   .shape = values_copy(arena, shape),
                   .step = values_repeat(arena, literal_i64(builder, 1), shape.count)};
  for (size_t axis = indices.count; axis < value_rank(array); axis++) {
    VECTOR_PUSH(arena, &window.axes, literal_i64(builder, (int64_t)axis));
  }
  return window;
}

Op *window_op_begin(Builder *builder, Opcode code, Value *array, Window window) {
  Op *op = op_begin(builder, code, VALUES(array));
  op_add(builder->module, op, LABEL_START, window.start);
  op_add(builder->module, op, LABEL_SHAPE,
         opcode_has_label(code, LABEL_SHAPE) ? window.shape : NO_VALUES);
  op_add(builder->module, op, LABEL_AXES, window.axes);
  op_add(builder->module, op, LABEL_STEP, window.step);
  return op;
}

Value *emit_view(Builder *builder, Value *array, Window window) {
  return first_result(builder, window_op_begin(builder, OP_VIEW, array, window));
}

Value *emit_with_shape(Builder *builder, Value *array, Values shape) {
  if (values_equal(shape, array->type.sizes)) {
    return array;
  }
  Window window = window_of_row(builder, array, NO_VALUES);
  window.shape = shape;
  return emit_view(builder, array, window);
}

Value *emit_update_view(Builder *builder, Value *array, Window window, Value *value) {
  Op *op = window_op_begin(builder, OP_UPDATE_VIEW, array, window);
  op_add(builder->module, op, LABEL_VALUE, VALUES(value));
  return first_result(builder, op);
}

Value *emit_open_to_lend(Builder *builder, Value *array) {
  Op *open = open_begin(builder, VALUES(array), value_rank(array), NO_VALUES);
  open->attributes.flags |= FLAG_DISJOINT | FLAG_LENT;
  return first_result(builder, open);
}

Value *emit_take(Builder *builder, Value *accumulator, Window window) {
  return first_result(builder, window_op_begin(builder, OP_TAKE, accumulator, window));
}

void emit_put(Builder *builder, Value *accumulator, Window window, Value *value) {
  Op *op = window_op_begin(builder, OP_PUT, accumulator, window);
  op_add(builder->module, op, LABEL_VALUE, VALUES(value));
  op_end(builder, op);
}

Value *emit_row(Builder *builder, Value *array, Values indices) {
  if (indices.count == 0) {
    return array;
  }
  if (indices.count == value_rank(array)) {
    return emit_index(builder, array, indices);
  }
  return emit_view(builder, array, window_of_row(builder, array, indices));
}

Value *emit_update_row(Builder *builder, Value *array, Values indices, Value *value) {
  if (value_is_array(value)) {
    return emit_update_view(builder, array, window_of_row(builder, array, indices), value);
  }
  Op *op = op_begin(builder, OP_UPDATE, VALUES(array));
  op_add(builder->module, op, LABEL_AT, indices);
  op_add(builder->module, op, LABEL_VALUE, VALUES(value));
  return first_result(builder, op);
}

Op *if_begin(Builder *builder, Value *condition) {
  Op *branch = op_begin(builder, OP_IF, VALUES(condition));
  region_begin(builder, branch);
  return branch;
}

void if_else(Builder *builder, Op *branch, Values yields) {
  region_end(builder, yields);
  region_begin(builder, branch);
}

void if_end_void(Builder *builder, Op *branch) {
  if_else(builder, branch, NO_VALUES);
  body_end(builder, NO_VALUES);
}

Op *for_begin(Builder *builder, Value *count, Values inits) {
  Op *loop = op_begin(builder, OP_FOR, VALUES(count));
  op_add(builder->module, loop, LABEL_INIT, inits);
  region_begin(builder, loop);
  return loop;
}

Op *segmap_begin(Builder *builder, Values sizes) {
  Op *segmap = op_begin(builder, OP_SEGMAP, sizes);
  region_begin(builder, segmap);
  return segmap;
}

Values body_end(Builder *builder, Values yields) {
  Op *op = builder->region->parent;
  region_end(builder, yields);
  return op_end(builder, op);
}
