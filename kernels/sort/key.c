#include "kernels/sort/key.h"

#include "kernels/vocabulary/arithmetic.h"

size_t key_bits(Scalar scalar) {
  return scalar == SCALAR_BOOL ? 1 : 8 * scalar_bytes(scalar);
}

Scalar key_type(Scalar scalar) {
  return key_bits(scalar) > 32 ? SCALAR_U64 : SCALAR_U32;
}

static Value *sign_bit(Builder *builder, Scalar scalar) {
  return module_literal(builder->module, key_type(scalar), UINT64_C(1) << (key_bits(scalar) - 1));
}

static Value *all_bits(Builder *builder, Scalar scalar) {
  return module_literal(builder->module, key_type(scalar), UINT64_MAX >> (64 - key_bits(scalar)));
}

// A float's key is the sign bit's value plus or minus its magnitude. NaNs have the greatest key.
static Value *float_key(Builder *builder, Value *element, Value *bits) {
  Scalar scalar = element->type.scalar;
  Value *sign = sign_bit(builder, scalar);
  Value *negative = add(builder, UNARY(builder, OP_NEG, bits), add(builder, sign, sign));
  Value *positive = add(builder, bits, sign);
  Value *key = choose(builder, ge(builder, bits, sign), negative, positive);
  return choose(builder, UNARY(builder, OP_IS_NAN, element), all_bits(builder, scalar), key);
}

// A topk wants the greatest elements first.
static Value *invert_for_topk(Builder *builder, Opcode code, Value *key, Scalar scalar) {
  return code == OP_TOPK ? bit_xor(builder, key, all_bits(builder, scalar)) : key;
}

Value *emit_key(Builder *builder, Opcode code, Value *element) {
  Scalar scalar = element->type.scalar;
  Value *key = element;
  if (scalar != SCALAR_BOOL) {
    key = bitcast(builder, element, scalar_unsigned(scalar_bytes(scalar)));
  }
  key = cast(builder, key, key_type(scalar));
  if (scalar_is(scalar, CLASS_FLOAT)) {
    key = float_key(builder, element, key);
  } else if (scalar_is(scalar, CLASS_SIGNED)) {
    key = bit_xor(builder, key, sign_bit(builder, scalar));
  }
  return invert_for_topk(builder, code, key, scalar);
}

Value *emit_key_element(Builder *builder, Opcode code, Value *key, Scalar scalar) {
  Value *bits = invert_for_topk(builder, code, key, scalar);
  if (scalar == SCALAR_BOOL) {
    return boolean(builder, bits);
  }
  Value *sign = sign_bit(builder, scalar);
  if (scalar_is(scalar, CLASS_FLOAT)) {
    Value *positive = sub(builder, bits, sign);
    Value *negative = UNARY(builder, OP_NEG, bits);
    bits = choose(builder, ge(builder, bits, sign), positive, negative);
  } else if (scalar_is(scalar, CLASS_SIGNED)) {
    bits = bit_xor(builder, bits, sign);
  }
  return bitcast(builder, cast(builder, bits, scalar_unsigned(scalar_bytes(scalar))), scalar);
}

Value *emit_key_is_unique(Builder *builder, Value *element) {
  if (!scalar_is(element->type.scalar, CLASS_FLOAT)) {
    return boolean(builder, true);
  }
  return gt(builder, UNARY(builder, OP_ABS, element), 0);
}

Value *emit_precedes(Builder *builder, Values first, Values second) {
  Value *is_less = lt(builder, first.at[0], second.at[0]);
  if (first.count == 1) {
    return is_less;
  }
  Value *is_tied = eq(builder, first.at[0], second.at[0]);
  return either(builder, is_less, both(builder, is_tied, lt(builder, first.at[1], second.at[1])));
}
