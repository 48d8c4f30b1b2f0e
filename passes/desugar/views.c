// The ops that rearrange an array become `view`, or a `reshape` whose sizes are all spelled out.
#include "passes/desugar/desugar.h"

#include "ir/analysis/digits.h"
#include "passes/common/idioms.h"

Value *stretch_to(Desugarer *desugarer, Value *value, Values shape) {
  Builder *builder = desugarer->builder;
  if (values_equal(shape, value->type.sizes)) {
    return value;
  }
  if (!value_is_array(value)) {
    return emit_filled(builder, value, shape);
  }
  Value *zero = literal_i64(builder, 0);
  Window window = {.start = values_repeat(desugarer->scratch, zero, value_rank(value)),
                   .shape = shape,
                   .axes = values_repeat(desugarer->scratch, zero, shape.count),
                   .step = values_repeat(desugarer->scratch, zero, shape.count)};
  size_t added = shape.count - value_rank(value);
  for (size_t axis = 0; axis < value_rank(value); axis++) {
    Value *moves = emit_binary(builder, OP_EQ, value_size(value, axis), shape.at[added + axis]);
    window.axes.at[added + axis] = literal_i64(builder, (int64_t)axis);
    if (!value_is_integer(value_size(value, axis), 1) || value_is_integer(moves, true)) {
      window.step.at[added + axis] = emit_cast(builder, moves, SCALAR_I64);
    }
  }
  return emit_view(builder, value, window);
}

// How far a window reaches along one axis of its array. The ends saturate.
typedef struct {
  Value *least;
  Value *greatest;
} WindowReach;

static void extend_reach(Builder *builder, WindowReach *reach, Value *size, Value *step) {
  Value *moves = emit_immediate(builder, OP_SUB, size, 1);
  Value *distance = emit_mul(builder, moves, step);
  Value *is_forwards = emit_immediate(builder, OP_GT, step, 0);
  Value *from = emit_select(builder, is_forwards, reach->greatest, reach->least);
  Value *to = emit_add(builder, from, distance);

  Value *went_back = emit_binary(builder, OP_LT, to, from);
  Value *fits = emit_binary(builder, OP_EQ, went_back, emit_immediate(builder, OP_LT, distance, 0));
  if (!value_is_integer(step, 1) && !value_is_integer(step, -1)) {
    Value *high = emit_binary(builder, OP_MUL_HI, moves, step);
    Value *sign = emit_immediate(builder, OP_SHR, distance, 63);
    fits = emit_and(builder, fits, emit_binary(builder, OP_EQ, high, sign));
  }
  Value *limit = emit_select(builder, is_forwards, literal_i64(builder, INT64_MAX),
                             literal_i64(builder, INT64_MIN));
  to = emit_select(builder, fits, to, limit);
  reach->greatest = emit_select(builder, is_forwards, to, reach->greatest);
  reach->least = emit_select(builder, is_forwards, reach->least, to);
}

// Checks that a window stays inside its array. An empty window may lie anywhere.
static void require_window_inside(Desugarer *desugarer, const Value *array, Window window) {
  Builder *builder = desugarer->builder;
  Value *is_empty = literal_bool(builder, false);
  for (size_t k = 0; k < window.shape.count; k++) {
    is_empty = emit_or(builder, is_empty, emit_immediate(builder, OP_EQ, window.shape.at[k], 0));
  }
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    WindowReach reach = {window.start.at[axis], window.start.at[axis]};
    for (size_t k = 0; k < window.shape.count; k++) {
      if (value_is_integer(window.axes.at[k], (int64_t)axis)) {
        extend_reach(builder, &reach, window.shape.at[k], window.step.at[k]);
      }
    }
    Value *size = value_size(array, axis);
    Value *is_inside = emit_immediate(builder, OP_GE, reach.least, 0);
    is_inside = emit_and(builder, is_inside, emit_binary(builder, OP_LT, reach.greatest, size));
    require_that(desugarer, emit_or(builder, is_empty, is_inside),
                 VALUES(message_text(desugarer, "positions "), reach.least,
                        message_text(desugarer, " to "), reach.greatest,
                        message_text(desugarer, " are out of bounds for size "), size));
  }
}

static Window checked_window(Desugarer *desugarer, const Op *op, Values shape) {
  Window window = {new_operands(desugarer, op, LABEL_START), shape, op_group(op, LABEL_AXES),
                   new_operands(desugarer, op, LABEL_STEP)};
  if (!op_has_flag(op, FLAG_UNCHECKED)) {
    require_window_inside(desugarer, new_operand(desugarer, op, LABEL_NONE), window);
  }
  return window;
}

Value *desugar_view(Desugarer *desugarer, const Op *op) {
  Values shape = checked_shape(desugarer, new_operands(desugarer, op, LABEL_SHAPE));
  Window window = checked_window(desugarer, op, shape);
  return emit_view(desugarer->builder, new_operand(desugarer, op, LABEL_NONE), window);
}

Value *desugar_update_view(Desugarer *desugarer, const Op *op) {
  Value *value = new_operand(desugarer, op, LABEL_VALUE);
  Window window = checked_window(desugarer, op, value->type.sizes);
  return emit_update_view(desugarer->builder, new_operand(desugarer, op, LABEL_NONE), window,
                          value);
}

Value *desugar_transpose(Desugarer *desugarer, const Op *op) {
  Value *array = new_operand(desugarer, op, LABEL_NONE);
  Window window = window_of_row(desugarer->builder, array, NO_VALUES);
  window.axes = op_group(op, LABEL_PERM);
  for (size_t k = 0; k < window.axes.count; k++) {
    window.shape.at[k] = value_size(array, (size_t)value_integer(window.axes.at[k]));
  }
  return emit_view(desugarer->builder, array, window);
}

// Gives the array between the bounds, which once they are checked need no clamping.
static Window require_strict_bounds(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Value *array = new_operand(desugarer, op, LABEL_NONE);
  Value *size = value_size(array, op_axis(op));
  Value *start = new_operand(desugarer, op, LABEL_START);
  Value *stop = new_operand(desugarer, op, LABEL_STOP);
  start = start ? start : literal_i64(builder, 0);
  stop = stop ? stop : size;
  Value *holds = emit_immediate(builder, OP_GE, start, 0);
  holds = emit_and(builder, holds, emit_binary(builder, OP_LE, start, stop));
  holds = emit_and(builder, holds, emit_binary(builder, OP_LE, stop, size));
  require_that(desugarer, holds,
               VALUES(start, message_text(desugarer, " to "), stop,
                      message_text(desugarer, " is out of bounds for size "), size));
  Window window = window_of_row(builder, array, NO_VALUES);
  window.start.at[op_axis(op)] = start;
  window.shape.at[op_axis(op)] = as_size(desugarer, emit_sub(builder, stop, start));
  return window;
}

// A negative bound counts from the end.
static Value *clamp_bound(Builder *builder, Value *bound, Value *size, WindowReach limits) {
  Value *is_negative = emit_immediate(builder, OP_LT, bound, 0);
  bound =
      emit_add(builder, bound, emit_select(builder, is_negative, size, literal_i64(builder, 0)));
  bound = emit_binary(builder, OP_MAX, bound, limits.least);
  return emit_binary(builder, OP_MIN, bound, limits.greatest);
}

// How many steps start within a distance that is measured in the steps' direction.
static Value *count_steps(Builder *builder, Value *distance, Value *step) {
  // As an unsigned number, even the most negative step has a magnitude.
  Value *stride = emit_cast(builder, emit_unary(builder, OP_ABS, step), SCALAR_U64);
  if (value_is_integer(stride, 1)) {
    return distance;
  }
  stride = emit_immediate(builder, OP_MAX, stride, 1);
  Value *length = emit_cast(builder, emit_immediate(builder, OP_MAX, distance, 0), SCALAR_U64);
  return emit_cast(builder, emit_divide_up(builder, length, stride), SCALAR_I64);
}

Value *desugar_slice(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Value *array = new_operand(desugarer, op, LABEL_NONE);
  size_t axis = op_axis(op);
  Value *size = value_size(array, axis);
  Value *start = new_operand(desugarer, op, LABEL_START);
  Value *stop = new_operand(desugarer, op, LABEL_STOP);
  Value *step = new_operand(desugarer, op, LABEL_STEP);
  if (op_has_flag(op, FLAG_STRICT)) {
    Window between = require_strict_bounds(desugarer, op);
    if (!step) {
      return emit_view(builder, array, between);
    }
  }
  step = step ? step : literal_i64(builder, 1);
  require_that(desugarer, emit_immediate(builder, OP_NE, step, 0),
               VALUES(message_text(desugarer, "the step is 0")));

  // Going backwards, bounds lie from -1 to size - 1.
  Value *is_backwards = emit_immediate(builder, OP_LT, step, 0);
  WindowReach limits = {.least = emit_immediate(builder, OP_SHR, step, 63)};
  limits.greatest = emit_add(builder, size, limits.least);
  start = start ? clamp_bound(builder, start, size, limits)
                : emit_select(builder, is_backwards, limits.greatest, limits.least);
  stop = stop ? clamp_bound(builder, stop, size, limits)
              : emit_select(builder, is_backwards, limits.least, limits.greatest);
  Value *low = emit_select(builder, is_backwards, stop, start);
  Value *high = emit_select(builder, is_backwards, start, stop);
  Value *count = count_steps(builder, emit_sub(builder, high, low), step);

  Window window = window_of_row(builder, array, NO_VALUES);
  window.start.at[axis] = start;
  window.shape.at[axis] = as_size(desugarer, count);
  window.step.at[axis] = step;
  return emit_view(builder, array, window);
}

// Appends such as "[2][3]" to a message that ends in "[".
static void describe_sizes(Desugarer *desugarer, Values *message, Values sizes,
                           const char *ending) {
  for (size_t axis = 0; axis < sizes.count; axis++) {
    Value *separator = message_text(desugarer, axis + 1 < sizes.count ? "][" : ending);
    values_append(desugarer->scratch, message, VALUES(sizes.at[axis], separator));
  }
}

static void require_fit(Desugarer *desugarer, Value *fits, const Value *value, Values requested) {
  Values message = NO_VALUES;
  const char *opening = value_is_array(value) ? "cannot turn [" : "cannot turn a scalar into [";
  VECTOR_PUSH(desugarer->scratch, &message, message_text(desugarer, opening));
  describe_sizes(desugarer, &message, value->type.sizes, "] into [");
  describe_sizes(desugarer, &message, requested, "]");
  require_that(desugarer, fits, message);
}

static bool multiplies_own_sizes(Arena *arena, const Value *array, Value *size) {
  SizeProduct rest = {0};
  return value_defined_by(size, OP_MUL) &&
         size_product_divide(arena, size_product(arena, array->type.sizes),
                             size_product(arena, VALUES(size)), &rest);
}

// Spells out every size of a reshape. Any of them may turn out, at run time, to be the -1 that is
// inferred from the others.
Value *desugar_reshape(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Value *array = new_operand(desugarer, op, LABEL_NONE);
  Values requested = new_operands(desugarer, op, LABEL_SHAPE);
  Values is_inferred = values_copy(desugarer->scratch, requested);
  Values shape = values_copy(desugarer->scratch, requested);
  Value *infers = literal_bool(builder, false);
  Value *is_malformed = infers;
  for (size_t k = 0; k < shape.count; k++) {
    Value *is_too_small = test_negative_size(desugarer, OP_LT, requested.at[k], -1);
    is_inferred.at[k] = test_negative_size(desugarer, OP_EQ, requested.at[k], -1);
    is_malformed = emit_or(builder, is_malformed, is_too_small);
    is_malformed = emit_or(builder, is_malformed, emit_and(builder, infers, is_inferred.at[k]));
    infers = emit_or(builder, infers, is_inferred.at[k]);
    shape.at[k] = emit_select(builder, is_inferred.at[k], literal_i64(builder, 1), requested.at[k]);
  }
  Value *fits = emit_unary(builder, OP_NOT, is_malformed);
  fits = emit_and(builder, fits, emit_is_countable(desugarer, array->type.sizes));
  fits = emit_and(builder, fits, emit_is_countable(desugarer, shape));

  Value *count = emit_product(builder, array->type.sizes);
  Value *others = emit_product(builder, shape);
  Value *inferred = literal_i64(builder, 1);
  if (!value_is_integer(infers, false)) {
    Value *quotient =
        emit_binary(builder, OP_DIV, count, emit_immediate(builder, OP_MAX, others, 1));
    inferred = emit_select(builder, infers, quotient, inferred);
    Value *is_ambiguous = emit_and(builder, infers, emit_immediate(builder, OP_EQ, others, 0));
    fits = emit_and(builder, fits, emit_unary(builder, OP_NOT, is_ambiguous));
  }
  Value *keeps_count = emit_binary(builder, OP_EQ, emit_mul(builder, others, inferred), count);
  require_fit(desugarer, emit_and(builder, fits, keeps_count), array, requested);

  for (size_t k = 0; k < shape.count; k++) {
    shape.at[k] = multiplies_own_sizes(desugarer->scratch, array, requested.at[k])
                      ? requested.at[k]
                      : emit_select(builder, is_inferred.at[k], inferred, requested.at[k]);
  }
  return emit_with(builder, OP_RESHAPE, VALUES(array), LABEL_SHAPE, as_shape(desugarer, shape));
}

Value *desugar_expand(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Value *value = new_operand(desugarer, op, LABEL_NONE);
  Values requested = new_operands(desugarer, op, LABEL_SHAPE);
  Values shape = values_copy(desugarer->scratch, requested);
  size_t added = shape.count - value_rank(value);
  Value *fits = literal_bool(builder, true);
  for (size_t k = 0; k < shape.count; k++) {
    if (k >= added) {
      Value *old = value_size(value, k - added);
      Value *is_kept = test_negative_size(desugarer, OP_EQ, requested.at[k], -1);
      shape.at[k] = emit_select(builder, is_kept, old, requested.at[k]);
      Value *stays = emit_binary(builder, OP_EQ, old, shape.at[k]);
      Value *stretches = emit_immediate(builder, OP_EQ, old, 1);
      fits = emit_and(builder, fits, emit_or(builder, stays, stretches));
    }
    Value *is_negative = test_negative_size(desugarer, OP_LT, shape.at[k], 0);
    fits = emit_and(builder, fits, emit_unary(builder, OP_NOT, is_negative));
  }
  require_fit(desugarer, fits, value, requested);
  return stretch_to(desugarer, value, as_shape(desugarer, shape));
}

static Value *broadcast_sizes(Desugarer *desugarer, Value *size, Value *other) {
  Builder *builder = desugarer->builder;
  if (size == other || value_is_integer(other, 1)) {
    return size;
  }
  Value *common = emit_select(builder, emit_immediate(builder, OP_EQ, size, 1), other, size);
  Value *agrees = emit_binary(builder, OP_EQ, common, other);
  if (!value_is_integer(agrees, true)) {
    agrees = emit_or(builder, agrees, emit_immediate(builder, OP_EQ, other, 1));
  }
  require_that(desugarer, agrees,
               VALUES(message_text(desugarer, "sizes differ: "), size,
                      message_text(desugarer, " and "), other));
  return common;
}

Values desugar_broadcast(Desugarer *desugarer, const Op *op) {
  Values values = new_operands(desugarer, op, LABEL_NONE);
  size_t rank = value_rank(op->results.at[0]);
  Values shape = values_repeat(desugarer->scratch, literal_i64(desugarer->builder, 1), rank);
  for (size_t i = 0; i < values.count; i++) {
    size_t added = rank - value_rank(values.at[i]);
    for (size_t k = added; k < rank; k++) {
      shape.at[k] = broadcast_sizes(desugarer, shape.at[k], value_size(values.at[i], k - added));
    }
  }
  shape = as_shape(desugarer, shape);
  for (size_t i = 0; i < values.count; i++) {
    values.at[i] = stretch_to(desugarer, values.at[i], shape);
  }
  return values;
}
