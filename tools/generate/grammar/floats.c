// Rules that tempt the compiler to give one float two values.
#include "tools/generate/grammar/grammar.h"

#include "ir/scalar.h"

// a * b + c. The product is sometimes left in scope, where it may get another use.
Value *make_multiply_add(Generator *generator, Type type) {
  if (!scalar_is(type.scalar, CLASS_FLOAT)) {
    return NULL;
  }
  Builder *builder = &generator->builder;
  Value *first = need_scalar(generator, type.scalar);
  Value *term = emit_mul(builder, first, need_scalar(generator, type.scalar));
  if (chance(generator, 3)) {
    offer(generator, term);
  }
  if (chance(generator, 6)) {
    term = emit_unary(builder, OP_NEG, term);
  }
  Value *other = need_scalar(generator, type.scalar);
  Opcode code = chance(generator, 2) ? OP_ADD : OP_SUB;
  return emit(builder, code, chance(generator, 2) ? VALUES(term, other) : VALUES(other, term));
}

static Value *scale(Generator *generator, Value *scalar, Value *factor) {
  Builder *builder = &generator->builder;
  return emit_mul(builder, emit_cast(builder, scalar, factor->type.scalar), factor);
}

static Value *shift(Generator *generator, Value *scalar, Value *term) {
  return emit_add(&generator->builder, scalar, term);
}

// The products and the sums are maps of their own, which fusion may bring together, and which are
// cheap enough to be computed again wherever they are read.
Value *make_scaled_and_shifted(Generator *generator, Type type) {
  if (!scalar_is(type.scalar, CLASS_FLOAT)) {
    return NULL;
  }
  bool is_grid = type.sizes.count == 1 && chance(generator, 2);
  Value *source = is_grid ? emit_iota(generator, type.sizes.at[0]) : need(generator, type);
  Value *factor = need_scalar(generator, type.scalar);
  Value *products = offer(generator, transform_elements(generator, source, scale, factor));
  return transform_elements(generator, products, shift, need_scalar(generator, type.scalar));
}

static Opcode pick_math_function(Generator *generator, Scalar scalar) {
  for (;;) {
    Opcode code = (Opcode)choose(generator, opcode_count());
    if (scalar_op_is_approximate(code, scalar)) {
      return code;
    }
  }
}

// Whether a math function gives the same in a map as it does outside. Its bits depend on the
// library, but the answer is always yes.
Value *make_math_agreement(Generator *generator, Type type) {
  Builder *builder = &generator->builder;
  Scalar scalar = pick_scalar(generator, CLASS_FLOAT);
  if (!scalar_is(scalar, CLASS_FLOAT)) {
    return NULL;
  }
  Opcode code = pick_math_function(generator, scalar);
  size_t arity = opcode_info(code)->arity;
  Value *first = need_scalar(generator, scalar);
  Value *second = need_scalar(generator, scalar);
  pin(generator, true);
  Value *outside = emit(builder, code, values_slice(VALUES(first, second), 0, arity));
  Value *copies = emit_full(generator, first, VALUES(number(generator, 2)));
  Op *map = op_begin(builder, OP_MAP, VALUES(emit_unary(builder, OP_OPAQUE, copies)));
  Value *element = region_begin(builder, map).at[0];
  Value *row = emit(builder, code, values_slice(VALUES(element, second), 0, arity));
  Value *results = body_end(builder, VALUES(row)).at[0];
  Value *inside = emit_index(builder, results, VALUES(number(generator, 1)));
  Value *is_equal = emit_binary(builder, OP_EQ, inside, outside);
  Value *agrees = emit_or(builder, is_equal, emit_unary(builder, OP_IS_NAN, outside));
  pin(generator, false);
  return emit_cast(builder, agrees, type.scalar);
}
