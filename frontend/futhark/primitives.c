#include "frontend/futhark/primitives.h"

#include "frontend/futhark/tree.h"

#include <string.h>

typedef struct Primitive Primitive;

// Gives a scalar, which is then cast to the result's type.
typedef Value *(*Recipe)(Builder *builder, const Primitive *primitive, Values operands,
                         Scalar result);

struct Primitive {
  const char *name; // Less its width or type, which the operands show anyway.
  Recipe recipe;
  Opcode code;
  unsigned char arity;
  bool is_unsigned;
};

static Value *zero_like(Builder *builder, const Value *value) {
  return literal_integer(builder, value->type.scalar, 0);
}

static Value *direct(Builder *builder, const Primitive *primitive, Values operands, Scalar result) {
  (void)result;
  return emit(builder, primitive->code, operands);
}

static Value *convert(Builder *builder, const Primitive *primitive, Values operands,
                      Scalar result) {
  if (primitive->code == OP_BITCAST) {
    return emit_bitcast(builder, operands.at[0], result);
  }
  return emit_cast(builder, operands.at[0], result);
}

static Value *negate(Builder *builder, const Primitive *primitive, Values operands, Scalar result) {
  return emit(builder, result == SCALAR_BOOL ? OP_NOT : primitive->code, operands);
}

// The op on the first two operands, plus the third.
static Value *then_add(Builder *builder, const Primitive *primitive, Values operands,
                       Scalar result) {
  (void)result;
  Value *product = emit(builder, primitive->code, values_slice(operands, 0, 2));
  return emit_add(builder, product, operands.at[2]);
}

static Value *interpolate(Builder *builder, const Primitive *primitive, Values operands,
                          Scalar result) {
  Value *distance = emit_sub(builder, operands.at[1], operands.at[0]);
  return then_add(builder, primitive, VALUES(distance, operands.at[2], operands.at[0]), result);
}

static Value *divide_up(Builder *builder, const Primitive *primitive, Values operands,
                        Scalar result) {
  Value *sum = emit(builder, OP_ADD, operands);
  Value *dividend = emit_immediate(builder, OP_SUB, sum, 1);
  return direct(builder, primitive, VALUES(dividend, operands.at[1]), result);
}

// Converts a float to an integer as Futhark does. Infinities and NaN give 0. It goes through a
// wider integer so that the result wraps, as it must when a negative number becomes unsigned.
static Value *truncate_float(Builder *builder, const Primitive *primitive, Values operands,
                             Scalar result) {
  Value *number = operands.at[0];
  bool is_wide = primitive->is_unsigned || result == SCALAR_I64;
  Value *integer = emit_cast(builder, number, is_wide ? SCALAR_I64 : SCALAR_I32);
  if (primitive->is_unsigned && result == SCALAR_I64) {
    Value *large = emit_cast(builder, emit_cast(builder, number, SCALAR_U64), SCALAR_I64);
    Value *is_negative = emit_binary(builder, OP_LT, number, zero_like(builder, number));
    integer = emit_select(builder, is_negative, integer, large);
  }
  Value *is_infinite = emit_unary(builder, OP_IS_INF, number);
  return emit_select(builder, is_infinite, zero_like(builder, integer), integer);
}

#define SIGNED(name, code, arity) {name, direct, OP_##code, arity, false}
#define UNSIGNED(name, code, arity) {name, direct, OP_##code, arity, true}
#define CONVERSION(name, is_unsigned) {name, convert, OP_CAST, 1, is_unsigned}

// Those that heddle spells the same way, such as sqrt and xor, are found in the op table.
static const Primitive primitives[] = {
    SIGNED("add_nw", ADD, 2),
    SIGNED("sub_nw", SUB, 2),
    SIGNED("mul_nw", MUL, 2),
    SIGNED("sdiv", FLOOR_DIV, 2),
    SIGNED("smod", MOD, 2),
    SIGNED("squot", DIV, 2),
    SIGNED("srem", REM, 2),
    SIGNED("smin", MIN, 2),
    SIGNED("smax", MAX, 2),
    SIGNED("ashr", SHR, 2),
    SIGNED("slt", LT, 2),
    SIGNED("sle", LE, 2),
    SIGNED("ssignum", SIGN, 1),
    SIGNED("complement", NOT, 1),
    SIGNED("smul_hi", MUL_HI, 2),
    UNSIGNED("udiv", DIV, 2),
    UNSIGNED("umod", REM, 2),
    UNSIGNED("umin", MIN, 2),
    UNSIGNED("umax", MAX, 2),
    UNSIGNED("lshr", SHR, 2),
    UNSIGNED("ult", LT, 2),
    UNSIGNED("ule", LE, 2),
    UNSIGNED("usignum", SIGN, 1),
    UNSIGNED("umul_hi", MUL_HI, 2),
    UNSIGNED("pow", POW, 2),
    SIGNED("fadd", ADD, 2),
    SIGNED("fsub", SUB, 2),
    SIGNED("fmul", MUL, 2),
    SIGNED("fdiv", DIV, 2),
    SIGNED("fmod", REM, 2),
    SIGNED("fpow", POW, 2),
    SIGNED("fmin", MIN, 2),
    SIGNED("fmax", MAX, 2),
    SIGNED("fabs", ABS, 1),
    SIGNED("fsignum", SIGN, 1),
    SIGNED("isnan", IS_NAN, 1),
    SIGNED("isinf", IS_INF, 1),
    SIGNED("ldexp", LDEXP, 2),
    SIGNED("logand", AND, 2),
    SIGNED("logor", OR, 2),
    SIGNED("llt", LT, 2),
    SIGNED("lle", LE, 2),
    SIGNED("cond", SELECT, 3),
    CONVERSION("sext", false),
    CONVERSION("zext", true),
    CONVERSION("sitofp", false),
    CONVERSION("uitofp", true),
    CONVERSION("fpconv", false),
    CONVERSION("itob", false),
    CONVERSION("ftob", false),
    CONVERSION("btoi", false),
    CONVERSION("btof", false),
    {"fptosi", truncate_float, OP_CAST, 1, false},
    {"fptoui", truncate_float, OP_CAST, 1, true},
    {"to_bits", convert, OP_BITCAST, 1, false},
    {"from_bits", convert, OP_BITCAST, 1, false},
    {"neg", negate, OP_NEG, 1, false},
    {"sdiv_up", divide_up, OP_FLOOR_DIV, 2, false},
    {"udiv_up", divide_up, OP_DIV, 2, true},
    {"mad", then_add, OP_MUL, 3, false},
    {"smad_hi", then_add, OP_MUL_HI, 3, false},
    {"umad_hi", then_add, OP_MUL_HI, 3, true},
    {"lerp", interpolate, OP_MUL, 3, false},
};

static bool cut_suffix(const char *name, size_t *length, const char *suffix) {
  size_t cut = strlen(suffix);
  if (*length <= cut || memcmp(name + *length - cut, suffix, cut) != 0) {
    return false;
  }
  *length -= cut;
  return true;
}

// The length of "add" in "add32", of "log2" in "log2_32", or of "eq" in "eq_f32".
static size_t stem_length(const char *name) {
  static const char *const suffixes[] = {"_i8",  "_i16",  "_i32",  "_i64", "_f16", "_f32",
                                         "_f64", "_bool", "_unit", "_16",  "_32",  "_64",
                                         "8",    "16",    "32",    "64"};
  size_t length = strlen(name);
  for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
    if (cut_suffix(name, &length, suffixes[i])) {
      break;
    }
  }
  return length;
}

// The recipe is null if there is no such primitive. A "safe" division survives a divisor of 0.
static Primitive find_primitive(const char *name, bool *is_safe) {
  size_t length = stem_length(name);
  *is_safe = cut_suffix(name, &length, "_safe");
  for (size_t i = 0; i < COUNT_OF(primitives); i++) {
    if (strlen(primitives[i].name) == length && memcmp(primitives[i].name, name, length) == 0) {
      return primitives[i];
    }
  }
  Opcode code = OP_ADD;
  if (opcode_from_name(name, length, &code) && opcode_info(code)->arity > 0) {
    return (Primitive){name, direct, code, (unsigned char)opcode_info(code)->arity, false};
  }
  return (Primitive){0};
}

bool is_primitive(const char *name) {
  bool is_safe = false;
  return find_primitive(name, &is_safe).recipe != NULL;
}

static Values as_unsigned(Builder *builder, Values operands) {
  Values converted = values_copy(&builder->module->arena, operands);
  for (size_t i = 0; i < operands.count; i++) {
    Scalar scalar = operands.at[i]->type.scalar;
    if (scalar_is(scalar, CLASS_SIGNED)) {
      converted.at[i] = emit_cast(builder, operands.at[i], scalar_unsigned(scalar_bytes(scalar)));
    }
  }
  return converted;
}

static Value *divide_safely(Builder *builder, const Primitive *primitive, Values operands,
                            Scalar result) {
  Value *is_zero = emit_immediate(builder, OP_EQ, operands.at[1], 0);
  Value *one = literal_integer(builder, operands.at[1]->type.scalar, 1);
  Value *divisor = emit_select(builder, is_zero, one, operands.at[1]);
  Value *quotient = primitive->recipe(builder, primitive, VALUES(operands.at[0], divisor), result);
  return emit_select(builder, is_zero, zero_like(builder, quotient), quotient);
}

Value *emit_primitive(Builder *builder, const char *name, Values operands, Scalar result) {
  bool is_safe = false;
  Primitive primitive = find_primitive(name, &is_safe);
  Location location = builder->attributes.location;
  if (!primitive.recipe || (is_safe && primitive.arity != 2)) {
    trap_raise(builder->module->trap, STATUS_REJECTED, location,
               "unknown function '%s'" VERSION_ADVICE, name);
  }
  // Its operands are erased.
  if (strcmp(name, "eq_unit") == 0) {
    return literal_bool(builder, true);
  }
  if (operands.count != primitive.arity) {
    trap_raise(builder->module->trap, STATUS_REJECTED, location,
               "%s: expected %d operands, found %zu", name, primitive.arity, operands.count);
  }
  if (primitive.is_unsigned) {
    operands = as_unsigned(builder, operands);
  }
  Recipe recipe = is_safe ? divide_safely : primitive.recipe;
  return emit_cast(builder, recipe(builder, &primitive, operands, result), result);
}
