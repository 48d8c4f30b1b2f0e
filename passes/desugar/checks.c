// The checks that the source level implies, worded as the interpreter words them, and the clamping
// that keeps sizes in types from ever being negative, wherever later passes move them.
#include "passes/desugar/desugar.h"

#include "ir/guards.h"
#include "ir/typing.h"

static bool is_checked(const Desugarer *desugarer) {
  return !(desugarer->builder->attributes.flags & FLAG_UNCHECKED);
}

Value *message_text(Desugarer *desugarer, const char *string) {
  return literal_string(desugarer->builder, string);
}

void require_that(Desugarer *desugarer, Value *condition, Values message) {
  if (!is_checked(desugarer) || value_is_integer(condition, true)) {
    return;
  }
  bool starts_with_text = message.at[0]->kind == VALUE_STRING;
  const char *opening = arena_format(desugarer->scratch, "%s: %s", desugarer->subject,
                                     starts_with_text ? message.at[0]->name : "");
  Values rest = values_drop(message, starts_with_text);
  message = values_concat(desugarer->scratch, VALUES(message_text(desugarer, opening)), rest);
  Builder unguarded = *desugarer->builder;
  unguarded.guards = NO_VALUES;
  rely_on(desugarer->builder, VALUES(op_token(emit_check(&unguarded, condition, message))));
}

void require_equal_sizes(Desugarer *desugarer, Values expected, Values actual) {
  for (size_t axis = 0; axis < expected.count && is_checked(desugarer); axis++) {
    Value *before = message_text(desugarer, "sizes differ: ");
    Value *between = message_text(desugarer, " and ");
    require_that(desugarer,
                 emit_binary(desugarer->builder, OP_EQ, expected.at[axis], actual.at[axis]),
                 VALUES(before, expected.at[axis], between, actual.at[axis]));
  }
}

// The rule is applied to the new operands, whose sizes may be equal where the old ones were not.
void require_agreements(Desugarer *desugarer, const Op *op) {
  Op *unfinished = clone_op_begin(&desugarer->rewriter, op);
  Typing typing = type_op(desugarer->scratch, unfinished, STATUS_INTERNAL);
  for (size_t i = 0; i < typing.agreements.count; i++) {
    Agreement sizes = typing.agreements.at[i];
    require_equal_sizes(desugarer, VALUES(sizes.expected), VALUES(sizes.actual));
  }
}

Value *emit_is_countable(Desugarer *desugarer, Values shape) {
  Builder *builder = desugarer->builder;
  Value *fits = literal_bool(builder, true);
  if (shape.count < 2) {
    return fits;
  }
  Value *product = shape.at[0];
  Value *least = shape.at[0];
  for (size_t axis = 1; axis < shape.count; axis++) {
    Value *high = emit_binary(builder, OP_MUL_HI, product, shape.at[axis]);
    product = emit_mul(builder, product, shape.at[axis]);
    fits = emit_and(builder, fits, emit_immediate(builder, OP_EQ, high, 0));
    fits = emit_and(builder, fits, emit_immediate(builder, OP_GE, product, 0));
    least = emit_binary(builder, OP_MIN, least, shape.at[axis]);
  }
  return emit_or(builder, fits, emit_immediate(builder, OP_EQ, least, 0));
}

void require_countable(Desugarer *desugarer, Values shape) {
  if (is_checked(desugarer)) {
    Value *is_countable = emit_is_countable(desugarer, shape);
    require_that(desugarer, is_countable,
                 VALUES(message_text(desugarer, "the number of elements does not fit an i64")));
  }
}

Values as_indices(Desugarer *desugarer, Values integers) {
  Values indices = values_copy(desugarer->scratch, integers);
  for (size_t i = 0; i < indices.count; i++) {
    indices.at[i] = emit_cast(desugarer->builder, integers.at[i], SCALAR_I64);
  }
  return indices;
}

Values checked_indices(Desugarer *desugarer, const Value *array, Values indices) {
  Values wide = as_indices(desugarer, indices);
  for (size_t axis = 0; axis < wide.count && is_checked(desugarer); axis++) {
    Value *size = value_size(array, axis);
    Value *before = message_text(desugarer, "position ");
    Value *between = message_text(desugarer, " is out of bounds for size ");
    require_that(desugarer, emit_in_range(desugarer->builder, wide.at[axis], size),
                 VALUES(before, indices.at[axis], between, size));
  }
  return wide;
}

static bool is_never_negative(const Desugarer *desugarer, Value *value) {
  return value->kind == VALUE_SIZE || map_get(&desugarer->sizes, value) == value ||
         unclamped(value) != value;
}

Value *test_negative_size(Desugarer *desugarer, Opcode comparison, Value *size, int64_t bound) {
  if (is_never_negative(desugarer, size)) {
    return literal_bool(desugarer->builder, false);
  }
  return emit_immediate(desugarer->builder, comparison, size, bound);
}

// The clamp goes right after the size's definition, so it is in scope wherever the size is.
Value *as_size(Desugarer *desugarer, Value *size) {
  Value *clamped = is_never_negative(desugarer, size) ? size : map_get(&desugarer->sizes, size);
  if (clamped) {
    return clamped;
  }
  Builder builder = *desugarer->builder;
  if (size->kind != VALUE_LITERAL) {
    builder.region = value_region(size);
    builder.before = size->op ? size->op->next : builder.region->first;
  }
  clamped = emit_immediate(&builder, OP_MAX, size, 0);
  map_put(&desugarer->sizes, size, clamped);
  map_put(&desugarer->sizes, clamped, clamped);
  return clamped;
}

Values as_shape(Desugarer *desugarer, Values sizes) {
  Values shape = values_copy(desugarer->scratch, sizes);
  for (size_t axis = 0; axis < shape.count; axis++) {
    shape.at[axis] = as_size(desugarer, sizes.at[axis]);
  }
  return shape;
}

Values checked_shape(Desugarer *desugarer, Values sizes) {
  for (size_t axis = 0; axis < sizes.count && is_checked(desugarer); axis++) {
    Value *size = sizes.at[axis];
    if (!is_never_negative(desugarer, size)) {
      Value *before = message_text(desugarer, "size ");
      Value *after = message_text(desugarer, " is negative");
      require_that(desugarer, emit_immediate(desugarer->builder, OP_GE, size, 0),
                   VALUES(before, size, after));
    }
  }
  return as_shape(desugarer, sizes);
}
