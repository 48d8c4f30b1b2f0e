// Rules for scalars.
#include "tools/generate/grammar/grammar.h"

// Left out are the float ops that a device need not round as the host does, and those that show
// the sign of a NaN.
static bool is_exact(Opcode code, Scalar scalar) {
  bool is_float = scalar_is(scalar, CLASS_FLOAT);
  return !is_float || (!(opcode_info(code)->traits & TRAIT_LIBRARY) && code != OP_COPYSIGN);
}

static Opcode pick_opcode(Generator *generator, Scalar scalar, bool compares) {
  static const Opcode all[] = {
#define X(name, ...) OP_##name,
      SCALAR_OPS(X)
#undef X
  };
  // These keep more of their operands' variety than most.
  static const Opcode usual[] = {OP_ADD, OP_SUB, OP_MUL, OP_XOR};
  for (;;) {
    Opcode code = chance(generator, 8) ? RANDOM_ITEM(&generator->random, usual)
                                       : RANDOM_ITEM(&generator->random, all);
    const OpInfo *info = opcode_info(code);
    if (scalar_is(scalar, info->operand_classes) && is_exact(code, scalar) &&
        compares == ((info->traits & TRAIT_COMPARES) != 0)) {
      return code;
    }
  }
}

Value *make_literal(Generator *generator, Type type) {
  uint64_t bits = random_scalar(&generator->random, type.scalar);
  return module_literal(generator->builder.module, type.scalar, bits);
}

static Value *emit_division(Generator *generator, Opcode code, Value *left, Value *right) {
  Builder *builder = &generator->builder;
  if (is_reckless(generator)) {
    return emit_binary(builder, code, left, right);
  }
  if (chance(generator, 2)) {
    return emit_binary(builder, code, left, emit_immediate(builder, OP_OR, right, 1));
  }
  Op *guard = if_begin(builder, emit_immediate(builder, OP_NE, right, 0));
  if_else(builder, guard, VALUES(emit_binary(builder, code, left, right)));
  return body_end(builder, VALUES(left)).at[0];
}

static Value *emit_operation(Generator *generator, Scalar scalar, bool compares) {
  Builder *builder = &generator->builder;
  Opcode code = pick_opcode(generator, scalar, compares);
  const OpInfo *info = opcode_info(code);
  Values operands = values_repeat(generator->arena, NULL, info->arity);
  for (size_t i = 0; i < info->arity; i++) {
    operands.at[i] = need_scalar(generator, scalar);
  }
  bool is_float = scalar_is(scalar, CLASS_FLOAT);
  if (!is_float && info->traits & TRAIT_DIVIDES) {
    return emit_division(generator, code, operands.at[0], operands.at[1]);
  }
  return emit(builder, code, operands);
}

Value *make_arithmetic(Generator *generator, Type type) {
  return emit_operation(generator, type.scalar, false);
}

Value *make_comparison(Generator *generator, Type type) {
  if (type.scalar != SCALAR_BOOL) {
    return NULL;
  }
  return emit_operation(generator, pick_scalar(generator, CLASS_DATA), true);
}

Value *make_conversion(Generator *generator, Type type) {
  Builder *builder = &generator->builder;
  Value *array = chance(generator, 4) ? pick_array(generator) : NULL;
  if (array) {
    Value *axis = number(generator, (int64_t)choose(generator, value_rank(array)));
    Value *size = emit_with(builder, OP_SIZE, VALUES(array), LABEL_AXIS, VALUES(axis));
    return emit_cast(builder, size, type.scalar);
  }
  if (type.scalar != SCALAR_BOOL && chance(generator, 5)) {
    Value *bits = need_scalar(generator, scalar_unsigned(scalar_bytes(type.scalar)));
    return emit_bitcast(builder, bits, type.scalar);
  }
  return emit_cast(builder, need_scalar(generator, pick_scalar(generator, CLASS_DATA)),
                   type.scalar);
}

Value *make_selection(Generator *generator, Type type) {
  Value *condition = need_scalar(generator, SCALAR_BOOL);
  Value *if_true = need_scalar(generator, type.scalar);
  Value *if_false = need_scalar(generator, type.scalar);
  return emit_select(&generator->builder, condition, if_true, if_false);
}

Value *need_between(Generator *generator, int64_t least, int64_t most) {
  Builder *builder = &generator->builder;
  int64_t count = most - least + 1;
  if (chance(generator, 4)) {
    return number(generator, least + (int64_t)choose(generator, (size_t)count));
  }
  Value *source = need(generator, scalar_type(pick_scalar(generator, CLASS_INTEGER)));
  Value *integer = emit_cast(builder, source, SCALAR_I64);
  pin(generator, true);
  Value *result =
      emit_immediate(builder, OP_ADD, emit_immediate(builder, OP_MOD, integer, count), least);
  pin(generator, false);
  return result;
}

Value *near_range(Generator *generator, Value *integer, Value *size) {
  Builder *builder = &generator->builder;
  Value *wrapped = emit_binary(builder, OP_MOD, integer, emit_immediate(builder, OP_ADD, size, 2));
  return emit_immediate(builder, OP_SUB, wrapped, 1);
}

Value *mix(Generator *generator, Value *scalar, Value *other) {
  Builder *builder = &generator->builder;
  if (scalar->type.scalar == SCALAR_BOOL) {
    Value *bit = emit_immediate(builder, OP_AND, other, 1);
    return emit_binary(builder, OP_XOR, scalar, emit_cast(builder, bit, SCALAR_BOOL));
  }
  return emit_add(builder, scalar, emit_cast(builder, other, scalar->type.scalar));
}
