#include "passes/sort/key.h"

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

// Negative floats lie below the sign bit by their magnitude, and positive ones above it.
static Value *float_key(Builder *builder, Value *element, Value *bits) {
  Scalar scalar = element->type.scalar;
  Value *sign = sign_bit(builder, scalar);
  Value *negative = emit_unary(builder, OP_NEG, bits);
  negative = emit_add(builder, negative, emit_add(builder, sign, sign));
  Value *positive = emit_add(builder, bits, sign);
  Value *key = emit_select(builder, emit_binary(builder, OP_GE, bits, sign), negative, positive);
  return emit_select(builder, emit_unary(builder, OP_IS_NAN, element), all_bits(builder, scalar),
                     key);
}

static Value *directed(Builder *builder, Opcode code, Value *key, Scalar scalar) {
  return code == OP_TOPK ? emit_binary(builder, OP_XOR, key, all_bits(builder, scalar)) : key;
}

Value *emit_key(Builder *builder, Opcode code, Value *element) {
  Scalar scalar = element->type.scalar;
  Value *key = element;
  if (scalar != SCALAR_BOOL) {
    key = emit_bitcast(builder, element, scalar_unsigned(scalar_bytes(scalar)));
  }
  key = emit_cast(builder, key, key_type(scalar));
  if (scalar_is(scalar, CLASS_FLOAT)) {
    key = float_key(builder, element, key);
  } else if (scalar_is(scalar, CLASS_SIGNED)) {
    key = emit_binary(builder, OP_XOR, key, sign_bit(builder, scalar));
  }
  return directed(builder, code, key, scalar);
}

Value *emit_key_element(Builder *builder, Opcode code, Value *key, Scalar scalar) {
  Value *bits = directed(builder, code, key, scalar);
  if (scalar == SCALAR_BOOL) {
    return emit_cast(builder, bits, scalar);
  }
  Value *sign = sign_bit(builder, scalar);
  if (scalar_is(scalar, CLASS_FLOAT)) {
    Value *positive = emit_sub(builder, bits, sign);
    Value *negative = emit_unary(builder, OP_NEG, bits);
    bits = emit_select(builder, emit_binary(builder, OP_GE, bits, sign), positive, negative);
  } else if (scalar_is(scalar, CLASS_SIGNED)) {
    bits = emit_binary(builder, OP_XOR, bits, sign);
  }
  bits = emit_cast(builder, bits, scalar_unsigned(scalar_bytes(scalar)));
  return emit_bitcast(builder, bits, scalar);
}

Value *emit_key_is_unique(Builder *builder, Value *element) {
  if (!scalar_is(element->type.scalar, CLASS_FLOAT)) {
    return literal_bool(builder, true);
  }
  Value *zero = module_literal(builder->module, element->type.scalar, 0);
  return emit_binary(builder, OP_GT, emit_unary(builder, OP_ABS, element), zero);
}

Value *emit_precedes(Builder *builder, Values first, Values second) {
  Value *is_less = emit_binary(builder, OP_LT, first.at[0], second.at[0]);
  if (first.count == 1) {
    return is_less;
  }
  Value *is_tied = emit_binary(builder, OP_EQ, first.at[0], second.at[0]);
  Value *wins_tie = emit_binary(builder, OP_LT, first.at[1], second.at[1]);
  return emit_or(builder, is_less, emit_and(builder, is_tied, wins_tie));
}
