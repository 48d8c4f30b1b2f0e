// Ops on floats. The 16-bit types are computed in f32 and rounded back, which for the basic
// arithmetic gives the same result as rounding once.
#include "backend/scalar/scalar.h"

#include <math.h>

static LlvmValue absolute(LlvmCode *code, LlvmValue real) {
  return code_intrinsic(code, "llvm.fabs", LLVM_VALUES(real));
}

static LlvmValue with_sign_of(LlvmCode *code, LlvmValue magnitude, LlvmValue sign) {
  return code_intrinsic(code, "llvm.copysign", LLVM_VALUES(magnitude, sign));
}

static LlvmValue is_nan(LlvmCode *code, LlvmValue real) {
  return code_compare_reals(code, LLVMRealUNO, real, real);
}

// These carry no fast-math flag, so LLVM does not contract them, and writes the .rn that keeps
// ptxas from doing so. passes/contract.c has made every fma that there is to be.
static LlvmValue add_or_multiply(LlvmCode *code, Opcode opcode, LlvmValue x, LlvmValue y) {
  if (opcode == OP_MUL) {
    return code_fmul(code, x, y);
  }
  return opcode == OP_ADD ? code_fadd(code, x, y) : code_fsub(code, x, y);
}

// pow, where an exponent of 2 gives the product x * x. The passes make that product wherever they
// see the 2, and a 2 that they do not see must give the same bits.
static LlvmValue power(Emitter *emitter, LlvmValue x, LlvmValue y) {
  LlvmCode *code = emitter->code;
  LlvmValue general = call_library(emitter, OP_POW, LLVM_VALUES(x, y));
  LlvmValue is_square = code_compare_real_to(code, LLVMRealOEQ, y, 2);
  return code_select(code, is_square, code_fmul(code, x, x), general);
}

// min or max, with -0 below +0 as in PTX. The host's instructions would give either zero.
static LlvmValue extreme(LlvmCode *code, Opcode opcode, LlvmValue x, LlvmValue y) {
  bool is_min = opcode == OP_MIN;
  if (code_is_device(code)) {
    return code_intrinsic(code, is_min ? "llvm.minnum" : "llvm.maxnum", LLVM_VALUES(x, y));
  }
  LlvmValue sign_wins =
      code_compare_to(code, is_min ? LLVMIntSLT : LLVMIntSGE, code_to_bits(code, x), 0);
  LlvmValue wins_tie = code_and(code, sign_wins, code_compare_reals(code, LLVMRealOEQ, x, y));
  LlvmValue is_beyond = code_compare_reals(code, is_min ? LLVMRealOLT : LLVMRealOGT, x, y);
  LlvmValue wins = code_or(code, is_beyond, wins_tie);
  return code_select(code, code_or(code, wins, is_nan(code, y)), x, y);
}

static LlvmValue modulo(Emitter *emitter, LlvmValue x, LlvmValue y) {
  LlvmCode *code = emitter->code;
  LlvmValue remainder = call_library(emitter, OP_REM, LLVM_VALUES(x, y));
  LlvmValue is_negative = code_compare_real_to(code, LLVMRealOLT, remainder, 0);
  LlvmValue signs_differ =
      code_xor(code, is_negative, code_compare_real_to(code, LLVMRealOLT, y, 0));
  LlvmValue moved = code_select(code, signs_differ, code_fadd(code, remainder, y), remainder);
  LlvmValue is_zero = code_compare_real_to(code, LLVMRealOEQ, remainder, 0);
  return code_select(code, is_zero, with_sign_of(code, real_like(y, 0), y), moved);
}

static LlvmValue sign_of(LlvmCode *code, LlvmValue x) {
  LlvmValue has_sign = code_compare_real_to(code, LLVMRealONE, x, 0);
  return code_select(code, has_sign, with_sign_of(code, real_like(x, 1), x), x);
}

static LlvmValue compute(Emitter *emitter, Opcode opcode, LlvmValues operands) {
  LlvmCode *code = emitter->code;
  LlvmValue x = operands.at[0];
  LlvmValue y = operands.count > 1 ? operands.at[1] : NULL;
  switch (opcode) {
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
    return add_or_multiply(code, opcode, x, y);
  case OP_DIV:
    return code_fdiv(code, x, y);
  case OP_FLOOR_DIV:
    return code_intrinsic(code, "llvm.floor", LLVM_VALUES(code_fdiv(code, x, y)));
  case OP_MOD:
    return modulo(emitter, x, y);
  case OP_POW:
    return power(emitter, x, y);
  case OP_MIN:
  case OP_MAX:
    return extreme(code, opcode, x, y);
  case OP_NEG:
    return code_negate(code, x);
  case OP_ABS:
    return absolute(code, x);
  case OP_COPYSIGN:
    return with_sign_of(code, x, y);
  case OP_SIGN:
    return sign_of(code, x);
  case OP_EQ:
    return code_compare_reals(code, LLVMRealOEQ, x, y);
  case OP_NE:
    return code_compare_reals(code, LLVMRealUNE, x, y);
  case OP_LT:
    return code_compare_reals(code, LLVMRealOLT, x, y);
  case OP_LE:
    return code_compare_reals(code, LLVMRealOLE, x, y);
  case OP_GT:
    return code_compare_reals(code, LLVMRealOGT, x, y);
  case OP_GE:
    return code_compare_reals(code, LLVMRealOGE, x, y);
  case OP_IS_NAN:
    return is_nan(code, x);
  case OP_IS_INF:
    return code_compare_real_to(code, LLVMRealOEQ, absolute(code, x), INFINITY);
  case OP_FMA:
    return code_intrinsic(code, "llvm.fma", operands);
  case OP_SQRT:
    return code_intrinsic(code, "llvm.sqrt", operands);
  case OP_FLOOR:
    return code_intrinsic(code, "llvm.floor", operands);
  case OP_CEIL:
    return code_intrinsic(code, "llvm.ceil", operands);
  case OP_TRUNC:
    return code_intrinsic(code, "llvm.trunc", operands);
  case OP_ROUND:
    return code_intrinsic(code, "llvm.roundeven", operands);
  case OP_LDEXP:
    return code_intrinsic_of(code, "llvm.ldexp", LLVMTypeOf(x), LLVMTypeOf(y), operands);
  default:
    return call_library(emitter, opcode, operands);
  }
}

static LlvmValue sign_bit(LlvmCode *code, LlvmValue bits) {
  return code_and(code, bits, integer_like(bits, (int64_t)(UINT64_C(1) << (llvm_bits(bits) - 1))));
}

// nextafter, by adding or subtracting 1 from the bits: neighbouring floats of one sign have
// neighbouring bits.
static LlvmValue next_after(LlvmCode *code, Scalar type, LlvmValue from, LlvmValue towards) {
  LlvmValue x = real_to_working(code, type, from);
  LlvmValue y = real_to_working(code, type, towards);
  LlvmValue bits = code_to_bits(code, from);
  LlvmValue target = code_to_bits(code, towards);
  LlvmValue is_rising = code_compare_reals(code, LLVMRealOLT, x, y);
  LlvmValue shrinks = code_xor(code, is_rising, code_compare_real_to(code, LLVMRealOGT, x, 0));
  LlvmValue step = code_select(code, shrinks, integer_like(bits, -1), integer_like(bits, 1));
  LlvmValue next = code_add(code, bits, step);
  LlvmValue least = code_immediate(code, LLVMOr, sign_bit(code, target), 1);
  next = code_select(code, code_compare_real_to(code, LLVMRealOEQ, x, 0), least, next);
  next = code_select(code, code_compare_reals(code, LLVMRealUEQ, x, y), target, next);
  next = code_select(code, is_nan(code, x), bits, next);
  return code_from_bits(code, next, LLVMTypeOf(from));
}

// The ops that a 16-bit float needs no f32 for; null for the others.
static LlvmValue compute_half(LlvmCode *code, Opcode opcode, Scalar type,
                              const LlvmValue *operands) {
  switch (opcode) {
  case OP_NEG:
    return code_immediate(code, LLVMXor, operands[0], INT16_MIN);
  case OP_ABS:
    return code_immediate(code, LLVMAnd, operands[0], INT16_MAX);
  case OP_COPYSIGN: {
    LlvmValue magnitude = compute_half(code, OP_ABS, type, operands);
    return code_or(code, magnitude, sign_bit(code, operands[1]));
  }
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
    if (type == SCALAR_F16 && code_is_device(code)) {
      LlvmValue x = code_from_bits(code, operands[0], code_real_type(code, 16));
      LlvmValue y = code_from_bits(code, operands[1], code_real_type(code, 16));
      return code_to_bits(code, add_or_multiply(code, opcode, x, y));
    }
    return NULL;
  default:
    return NULL;
  }
}

LlvmValue generate_real(Emitter *emitter, Opcode opcode, Scalar type, LlvmValues operands) {
  LlvmCode *code = emitter->code;
  if (opcode == OP_NEXTAFTER) {
    return next_after(code, type, operands.at[0], operands.at[1]);
  }
  if (opcode == OP_FMA && scalar_is_half(type)) {
    return half_fma(code, type, operands);
  }
  LlvmValue direct = scalar_is_half(type) ? compute_half(code, opcode, type, operands.at) : NULL;
  if (direct) {
    return direct;
  }
  LlvmValues working = llvm_values_new(code, operands.count);
  for (size_t i = 0; i < operands.count; i++) {
    bool is_exponent = opcode == OP_LDEXP && i == 1;
    working.at[i] = is_exponent ? operands.at[i] : real_to_working(code, type, operands.at[i]);
  }
  LlvmValue result = compute(emitter, opcode, working);
  bool is_bool = (opcode_info(opcode)->traits & TRAIT_COMPARES) != 0;
  return is_bool ? result : real_from_working(code, type, result);
}
