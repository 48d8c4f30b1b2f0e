// Conversions to and from f16 and bf16, and their fma. Where a target has no instruction for one,
// LLVM would call a support library that the process may lack, or round twice, so they are spelt
// out here.
#include "backend/scalar/scalar.h"

enum {
  F32_INFINITY = 0x7f800000,
  F16_INFINITY = 0x7c00,
  F16_QUIET_NAN = 0x7e00,
  BF16_QUIET_BIT = 0x40,
  // How many bits of an f32's fraction each type lacks.
  F16_DROPPED_BITS = 13,
  BF16_DROPPED_BITS = 16,
  // As the bits of an f32: the least normal f16, and the difference of the exponents' biases.
  F16_MIN_NORMAL = 113 << 23,
  F16_REBIAS = 112 << 23,
  FIRST_BF16_ARCHITECTURE = 80,
};

static LlvmValue as_f32(LlvmCode *code, LlvmValue bits) {
  return code_from_bits(code, bits, code_real_type(code, 32));
}

static LlvmValue widen_bf16(LlvmCode *code, LlvmValue half) {
  LlvmValue bits = code_resize(code, half, 32, false);
  return as_f32(code, code_immediate(code, LLVMShl, bits, BF16_DROPPED_BITS));
}

static LlvmValue widen_f16(LlvmCode *code, LlvmValue half) {
  if (code_is_device(code)) {
    return code_resize_real(code, code_from_bits(code, half, code_real_type(code, 16)), 32);
  }
  LlvmValue magnitude =
      code_resize(code, code_immediate(code, LLVMAnd, half, INT16_MAX), 32, false);
  LlvmValue aligned = code_immediate(code, LLVMShl, magnitude, F16_DROPPED_BITS);
  // Multiplying corrects the exponent's bias, for subnormals too.
  LlvmValue scaled = as_f32(code, aligned);
  LlvmValue finite = code_fmul(code, scaled, real_like(scaled, 0x1p112));
  LlvmValue special = as_f32(code, code_immediate(code, LLVMOr, aligned, F32_INFINITY));
  LlvmValue is_finite = code_compare_to(code, LLVMIntULT, magnitude, F16_INFINITY);
  LlvmValue positive = code_select(code, is_finite, finite, special);
  return code_intrinsic(code, "llvm.copysign", LLVM_VALUES(positive, widen_bf16(code, half)));
}

LlvmValue real_to_working(LlvmCode *code, Scalar type, LlvmValue value) {
  if (!scalar_is_half(type)) {
    return value;
  }
  return type == SCALAR_F16 ? widen_f16(code, value) : widen_bf16(code, value);
}

// Shifts right, rounding to the nearest and ties to even.
static LlvmValue drop_bits(LlvmCode *code, LlvmValue bits, int64_t count) {
  LlvmValue is_odd = code_immediate(code, LLVMAnd, code_immediate(code, LLVMLShr, bits, count), 1);
  LlvmValue bias = code_immediate(code, LLVMAdd, is_odd, (INT64_C(1) << (count - 1)) - 1);
  return code_immediate(code, LLVMLShr, code_add(code, bits, bias), count);
}

static LlvmValue narrow_to_bf16(LlvmCode *code, LlvmValue real) {
  if (code->architecture >= FIRST_BF16_ARCHITECTURE) {
    LLVMTypeRef type = LLVMBFloatTypeInContext(code->context);
    return code_to_bits(code, code_convert(code, LLVMFPTrunc, real, type));
  }
  LlvmValue bits = code_to_bits(code, real);
  LlvmValue rounded = drop_bits(code, bits, BF16_DROPPED_BITS);
  LlvmValue cut = code_immediate(code, LLVMLShr, bits, BF16_DROPPED_BITS);
  LlvmValue quiet = code_immediate(code, LLVMOr, cut, BF16_QUIET_BIT);
  LlvmValue is_nan = code_compare_reals(code, LLVMRealUNO, real, real);
  return code_resize(code, code_select(code, is_nan, quiet, rounded), 16, false);
}

static LlvmValue narrow_to_f16(LlvmCode *code, LlvmValue real) {
  if (code_is_device(code)) {
    return code_to_bits(code, code_resize_real(code, real, 16));
  }
  LlvmValue bits = code_to_bits(code, real);
  LlvmValue magnitude = code_immediate(code, LLVMAnd, bits, INT32_MAX);
  LlvmValue rebiased = code_immediate(code, LLVMSub, magnitude, F16_REBIAS);
  LlvmValue normal = drop_bits(code, rebiased, F16_DROPPED_BITS);
  normal = code_intrinsic(code, "llvm.umin", LLVM_VALUES(normal, code_i32(code, F16_INFINITY)));
  // Just above 0.5, f32 has the spacing of f16's subnormals, so adding that does the rounding.
  LlvmValue sum = code_fadd(code, as_f32(code, magnitude), real_like(real, 0.5));
  LlvmValue subnormal = code_immediate(code, LLVMAnd, code_to_bits(code, sum), INT16_MAX);
  LlvmValue is_normal = code_compare_to(code, LLVMIntUGE, magnitude, F16_MIN_NORMAL);
  LlvmValue number = code_select(code, is_normal, normal, subnormal);
  LlvmValue is_nan = code_compare_to(code, LLVMIntUGT, magnitude, F32_INFINITY);
  LlvmValue positive = code_select(code, is_nan, code_i32(code, F16_QUIET_NAN), number);
  LlvmValue sign = code_immediate(code, LLVMAnd, code_immediate(code, LLVMLShr, bits, 16), 1 << 15);
  return code_resize(code, code_or(code, positive, sign), 16, false);
}

// Of the two f32 around an inexact f64, gives the one whose last bit is set. That is never a tie of
// a narrower type, so rounding it again is as good as rounding the f64.
static LlvmValue round_to_odd(LlvmCode *code, LlvmValue real) {
  LlvmValue nearest = code_resize_real(code, real, 32);
  LlvmValue size = code_intrinsic(code, "llvm.fabs", LLVM_VALUES(real));
  LlvmValue nearest_size =
      code_intrinsic(code, "llvm.fabs", LLVM_VALUES(code_resize_real(code, nearest, 64)));
  LlvmValue has_grown = code_compare_reals(code, LLVMRealOGT, nearest_size, size);
  LlvmValue is_inexact = code_compare_reals(code, LLVMRealONE, nearest_size, size);
  LlvmValue bits = code_to_bits(code, nearest);
  LlvmValue truncated = code_sub(code, bits, code_resize(code, has_grown, 32, false));
  return as_f32(code, code_or(code, truncated, code_resize(code, is_inexact, 32, false)));
}

LlvmValue real_from_working(LlvmCode *code, Scalar type, LlvmValue real) {
  if (!scalar_is_half(type)) {
    return code_resize_real(code, real, 8 * (unsigned)scalar_bytes(type));
  }
  LlvmValue single = llvm_bits(real) == 64 ? round_to_odd(code, real) : real;
  return type == SCALAR_F16 ? narrow_to_f16(code, single) : narrow_to_bf16(code, single);
}

// The product is exact in f64. The sum is rounded to odd, by its error from Knuth's two-sum.
static LlvmValue fma_in_f64(LlvmCode *code, Scalar type, LlvmValues halves) {
  LlvmValues wide = llvm_values_new(code, halves.count);
  for (size_t i = 0; i < halves.count; i++) {
    wide.at[i] = code_resize_real(code, real_to_working(code, type, halves.at[i]), 64);
  }
  LlvmValue product = code_fmul(code, wide.at[0], wide.at[1]);
  LlvmValue sum = code_fadd(code, product, wide.at[2]);
  LlvmValue part = code_fsub(code, sum, product);
  LlvmValue product_error = code_fsub(code, product, code_fsub(code, sum, part));
  LlvmValue error = code_fadd(code, product_error, code_fsub(code, wide.at[2], part));
  LlvmValue is_inexact =
      code_resize(code, code_compare_real_to(code, LLVMRealONE, error, 0), 64, false);
  LlvmValue bits = code_to_bits(code, sum);
  LlvmValue signs_differ =
      code_immediate(code, LLVMLShr, code_xor(code, bits, code_to_bits(code, error)), 63);
  LlvmValue truncated = code_sub(code, bits, code_and(code, signs_differ, is_inexact));
  LlvmValue odd = code_from_bits(code, code_or(code, truncated, is_inexact), LLVMTypeOf(sum));
  return real_from_working(code, type, odd);
}

LlvmValue half_fma(LlvmCode *code, Scalar type, LlvmValues halves) {
  bool is_f16 = type == SCALAR_F16;
  if (is_f16 ? !code_is_device(code) : code->architecture < FIRST_BF16_ARCHITECTURE) {
    return fma_in_f64(code, type, halves);
  }
  LLVMTypeRef native = is_f16 ? code_real_type(code, 16) : LLVMBFloatTypeInContext(code->context);
  LlvmValues reals = llvm_values_new(code, halves.count);
  for (size_t i = 0; i < halves.count; i++) {
    reals.at[i] = code_from_bits(code, halves.at[i], native);
  }
  return code_to_bits(code, code_intrinsic(code, "llvm.fma", reals));
}
