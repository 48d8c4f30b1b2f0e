// Makes up for the places where libclc falls short of libm and libdevice.
#include "backend/scalar/scalar.h"

#include <math.h>

enum {
  // Beyond this magnitude, gamma overflows or vanishes.
  GAMMA_RANGE = 190
};

// Brings a very negative argument of gamma into range. Down there gamma is a zero or a pole, in a
// pattern that repeats with a period of 2.
static LlvmValue wrap_into_range(LlvmCode *code, LlvmValue x) {
  LlvmValue periods =
      code_intrinsic(code, "llvm.floor", LLVM_VALUES(code_fmul(code, x, real_like(x, 0.5))));
  LlvmValue phase = code_fsub(code, x, code_fadd(code, periods, periods));
  LlvmValue wrapped = code_fsub(code, phase, real_like(x, GAMMA_RANGE));
  return code_select(code, code_compare_real_to(code, LLVMRealOLT, x, -GAMMA_RANGE), wrapped, x);
}

// libclc's gamma is exp(lgamma(x)), which loses a bit for each doubling of lgamma(x). So the
// argument is first brought to [1, 2), where lgamma is small, by gamma(x + 1) = x * gamma(x).
static LlvmValue reduced_gamma(Emitter *emitter, LlvmValue x) {
  LlvmCode *code = emitter->code;
  LlvmValue one = real_like(x, 1);
  LlvmValue argument = code_variable(code, x);
  LlvmValue product = code_variable(code, one);
  LlvmValue is_in_range = code_compare_real_to(code, LLVMRealOLT, x, GAMMA_RANGE);
  LlvmValue is_whole =
      code_compare_reals(code, LLVMRealOEQ, x, code_intrinsic(code, "llvm.floor", LLVM_VALUES(x)));
  LlvmValue is_pole = code_and(code, is_whole, code_compare_real_to(code, LLVMRealOLT, x, 0));
  CODE_IF (code, code_and(code, is_in_range, code_not(code, is_pole))) {
    CODE_LOOP (code, down) {
      LlvmValue lower = code_fsub(code, code_get(code, argument), one);
      code_jump_if(code, code_compare_reals(code, LLVMRealOLT, lower, one), down.end);
      code_set(code, product, code_fmul(code, code_get(code, product), lower));
      code_set(code, argument, lower);
    }
    CODE_LOOP (code, up) {
      LlvmValue current = code_get(code, argument);
      code_jump_if(code, code_compare_reals(code, LLVMRealOGE, current, one), up.end);
      code_set(code, product, code_fdiv(code, code_get(code, product), current));
      code_set(code, argument, code_fadd(code, current, one));
    }
  }
  LlvmValue base = call_device_library(emitter, OP_GAMMA, LLVM_VALUES(code_get(code, argument)));
  return code_fmul(code, code_get(code, product), base);
}

// Calls a function that indexes a table with its argument, where a NaN would be a wild load.
static LlvmValue call_without_nan(Emitter *emitter, Opcode opcode, LlvmValue x) {
  LlvmCode *code = emitter->code;
  LlvmValue is_nan = code_compare_reals(code, LLVMRealUNO, x, x);
  LlvmValue number = code_select(code, is_nan, real_like(x, 0), x);
  return code_select(code, is_nan, x, call_device_library(emitter, opcode, LLVM_VALUES(number)));
}

// libclc's lgamma, but with +inf for -inf, where it gives -inf. It also takes tiny negative f32 for
// poles, so it is called on f64.
static LlvmValue log_gamma(Emitter *emitter, LlvmValue x) {
  LlvmCode *code = emitter->code;
  LlvmValue is_lowest = code_compare_real_to(code, LLVMRealOEQ, x, -INFINITY);
  LlvmValue result = call_device_library(emitter, OP_LGAMMA, LLVM_VALUES(x));
  return code_select(code, is_lowest, real_like(x, INFINITY), result);
}

// libclc's pow overflows inside on a huge exponent. All exponents from 2^64 up give the same
// results, so this clamps them.
static LlvmValue power(Emitter *emitter, LlvmValue base, LlvmValue exponent) {
  LlvmCode *code = emitter->code;
  LlvmValue size = code_intrinsic(code, "llvm.fabs", LLVM_VALUES(exponent));
  LlvmValue limit = real_like(exponent, 0x1p64);
  LlvmValue is_huge = code_compare_reals(code, LLVMRealOGT, size, limit);
  LlvmValue bound = code_intrinsic(code, "llvm.copysign", LLVM_VALUES(limit, exponent));
  LlvmValue clamped = code_select(code, is_huge, bound, exponent);
  return call_device_library(emitter, OP_POW, LLVM_VALUES(base, clamped));
}

// In f32, libclc's exponentials flush subnormal results to zero, so a small result is computed as
// the square of a larger one.
static LlvmValue exponential(Emitter *emitter, Opcode opcode, LlvmValue x) {
  LlvmCode *code = emitter->code;
  LlvmValue is_small = code_compare_real_to(code, LLVMRealOLT, x, opcode == OP_EXP ? -87 : -125);
  LlvmValue argument = code_select(code, is_small, code_fmul(code, x, real_like(x, 0.5)), x);
  LlvmValue result = call_device_library(emitter, opcode, LLVM_VALUES(argument));
  return code_select(code, is_small, code_fmul(code, result, result), result);
}

LlvmValue call_libclc(Emitter *emitter, Opcode opcode, LlvmValues operands) {
  LlvmCode *code = emitter->code;
  LlvmValue x = operands.at[0];
  unsigned bits = llvm_bits(x);
  switch (opcode) {
  case OP_GAMMA:
    x = wrap_into_range(code, code_resize_real(code, x, 64));
    return code_resize_real(code, reduced_gamma(emitter, x), bits);
  case OP_LGAMMA:
    return code_resize_real(code, log_gamma(emitter, code_resize_real(code, x, 64)), bits);
  case OP_EXP:
  case OP_EXP2:
    return bits == 32 ? exponential(emitter, opcode, x)
                      : call_device_library(emitter, opcode, operands);
  case OP_POW:
    return power(emitter, x, operands.at[1]);
  case OP_EXPM1:
  case OP_SIN:
  case OP_TAN:
  case OP_ASIN:
  case OP_ATAN:
  case OP_ERF: {
    // These lose the sign of -0.
    LlvmValue result = call_device_library(emitter, opcode, operands);
    return code_select(code, code_compare_real_to(code, LLVMRealOEQ, x, 0), x, result);
  }
  case OP_SINH:
  case OP_COSH:
    return call_without_nan(emitter, opcode, x);
  case OP_REM:
  case OP_ERFC: {
    // In f32, these flush subnormals to zero.
    LlvmValue wide = call_device_library(emitter, opcode, reals_to_f64(code, operands));
    return code_resize_real(code, wide, bits);
  }
  default:
    return call_device_library(emitter, opcode, operands);
  }
}
