// A rule for code that all rows of a map share, and that is safe only after a guard which differs
// from row to row. Passes want to run such code once, ahead of the map, and so of the guard.
#include "tools/generate/grammar/grammar.h"

enum {
  MAX_QUOTIENT = 12
};

static bool is_shared_integer(const Generator *generator, const Value *value, Type like) {
  (void)like;
  return !value_is_array(value) && scalar_is(value->type.scalar, CLASS_INTEGER) &&
         value_region(value) != generator->builder.region;
}

static bool is_shared_array(const Generator *generator, const Value *value, Type like) {
  (void)like;
  return value_is_array(value) && value_region(value) != generator->builder.region &&
         is_affordable(generator, type_row(value->type, 1), 1);
}

// A row of the array, or without one, as many positions as a division by the integer gives.
static Value *emit_shared_code(Generator *generator, Value *array, Value *integer,
                               bool is_unchecked) {
  Builder *builder = &generator->builder;
  Op *op = NULL;
  if (array) {
    op = op_begin(builder, OP_INDEX, VALUES(array));
    op_add(builder->module, op, LABEL_AT, VALUES(integer));
  } else {
    op = op_begin(builder, OP_DIV, VALUES(number(generator, MAX_QUOTIENT), integer));
  }
  op->attributes.flags |= is_unchecked ? FLAG_UNCHECKED : 0;
  Value *result = op_end(builder, op).at[0];
  return array ? result : emit_iota(generator, result);
}

Value *make_guarded_shared_code(Generator *generator, Type type) {
  Builder *builder = &generator->builder;
  Value *source = pick_value(generator, is_shared_integer, type);
  if (!source || generator->scope.repeats == 1 || !is_affordable(generator, type, MAX_QUOTIENT)) {
    return NULL;
  }
  Value *array = chance(generator, 2) ? pick_value(generator, is_shared_array, type) : NULL;
  Value *own = need_between(generator, 0, 15);
  bool is_asserted = generator->failures != FAILURES_NONE && chance(generator, 2);

  pin(generator, true);
  Value *integer = emit_immediate(builder, OP_MOD, emit_cast(builder, source, SCALAR_I64), 4);
  Value *is_safe = array ? emit_binary(builder, OP_LT, integer, value_size(array, 0))
                         : emit_immediate(builder, OP_NE, integer, 0);
  Value *guard = emit_and(builder, is_safe, emit_immediate(builder, OP_NE, own, 7));
  if (is_asserted) {
    emit_assertion(generator, guard, own);
  }
  Op *branch = is_asserted ? NULL : if_begin(builder, guard);
  // The shared code's own check may be the failure that is reported, in place of the assert.
  bool must_show_assert = is_asserted && generator->failures == FAILURES_ASSERTS;
  bool is_unchecked = chance(generator, 2) || must_show_assert;
  Value *shared = emit_shared_code(generator, array, integer, is_unchecked);
  pin(generator, false);

  Value *result = digest(generator, transform_elements(generator, shared, mix, own));
  if (branch) {
    if_else(builder, branch, VALUES(result));
    result = body_end(builder, VALUES(literal_integer(builder, SCALAR_U32, 0))).at[0];
  }
  return emit_cast(builder, result, type.scalar);
}
