// Ops on integers. A bool is an unsigned integer of one bit.
#include "backend/scalar/scalar.h"

static LlvmValue is_negative(LlvmCode *code, LlvmValue integer) {
  return code_compare_to(code, LLVMIntSLT, integer, 0);
}

static LlvmValue absolute(LlvmCode *code, LlvmValue integer) {
  return code_intrinsic(code, "llvm.abs", LLVM_VALUES(integer, code_bool(code, false)));
}

// Signed division and remainder. MIN / -1 is undefined in LLVM and traps on the host, so the
// instruction never gets a divisor of -1.
static LlvmValue divide_signed(LlvmCode *code, Opcode opcode, LlvmValue dividend,
                               LlvmValue divisor) {
  LlvmValue is_minus_one = code_compare_to(code, LLVMIntEQ, divisor, -1);
  LlvmValue safe = code_select(code, is_minus_one, integer_like(divisor, 1), divisor);
  if (opcode == OP_REM) {
    return code_srem(code, dividend, safe);
  }
  LlvmValue negated = code_negate(code, dividend);
  LlvmValue quotient = code_select(code, is_minus_one, negated, code_sdiv(code, dividend, safe));
  if (opcode == OP_DIV) {
    return quotient;
  }
  LlvmValue remainder = code_sub(code, dividend, code_mul(code, quotient, divisor));
  LlvmValue signs_differ = is_negative(code, code_xor(code, remainder, divisor));
  LlvmValue is_inexact = code_compare_to(code, LLVMIntNE, remainder, 0);
  LlvmValue rounded_up = code_and(code, signs_differ, is_inexact);
  if (opcode == OP_MOD) {
    return code_select(code, rounded_up, code_add(code, remainder, divisor), remainder);
  }
  return code_sub(code, quotient, code_resize(code, rounded_up, llvm_bits(quotient), false));
}

static LlvmValue divide(LlvmCode *code, Opcode opcode, bool is_signed, LlvmValue dividend,
                        LlvmValue divisor) {
  if (is_signed) {
    return divide_signed(code, opcode, dividend, divisor);
  }
  return opcode == OP_DIV || opcode == OP_FLOOR_DIV ? code_udiv(code, dividend, divisor)
                                                    : code_urem(code, dividend, divisor);
}

static LlvmValue multiply_high(LlvmCode *code, bool is_signed, LlvmValue left, LlvmValue right) {
  unsigned bits = llvm_bits(left);
  LlvmValue wide_left = code_resize(code, left, 2 * bits, is_signed);
  LlvmValue wide_right = code_resize(code, right, 2 * bits, is_signed);
  LlvmValue high = code_immediate(code, LLVMLShr, code_mul(code, wide_left, wide_right), bits);
  return code_resize(code, high, bits, false);
}

static LlvmValue power_unsigned(LlvmCode *code, LlvmValue base, LlvmValue exponent) {
  LlvmValue product = code_variable(code, integer_like(base, 1));
  LlvmValue square = code_variable(code, base);
  LlvmValue rest = code_variable(code, exponent);
  CODE_LOOP (code, loop) {
    LlvmValue bits = code_get(code, rest);
    code_jump_if(code, code_compare_to(code, LLVMIntEQ, bits, 0), loop.end);
    LlvmValue current = code_get(code, square);
    LlvmValue is_odd = code_resize(code, bits, 1, false);
    LlvmValue factor = code_select(code, is_odd, current, integer_like(base, 1));
    code_set(code, product, code_mul(code, code_get(code, product), factor));
    code_set(code, square, code_mul(code, current, current));
    code_set(code, rest, code_immediate(code, LLVMLShr, bits, 1));
  }
  return code_get(code, product);
}

// A signed power. With a negative exponent only 1 and -1 give a whole number, and each is its own
// reciprocal.
static LlvmValue power_signed(LlvmCode *code, LlvmValue base, LlvmValue exponent) {
  LlvmValue product = power_unsigned(code, base, absolute(code, exponent));
  LlvmValue is_fraction = code_compare_to(code, LLVMIntNE, absolute(code, base), 1);
  LlvmValue vanishes = code_and(code, is_fraction, is_negative(code, exponent));
  return code_select(code, vanishes, integer_like(base, 0), product);
}

static LlvmValue shift(LlvmCode *code, LLVMOpcode opcode, LlvmValue integer, LlvmValue amount) {
  int64_t last = llvm_bits(integer) - 1;
  LlvmValue is_oversized = code_compare_to(code, LLVMIntUGT, amount, last);
  if (opcode == LLVMAShr) {
    LlvmValue clamped = code_select(code, is_oversized, integer_like(amount, last), amount);
    return code_ashr(code, integer, clamped);
  }
  // Without the mask, LLVM 22 leaves the test to PTX's shifts, which see only the amount's low
  // word.
  LlvmValue masked = code_immediate(code, LLVMAnd, amount, last);
  LlvmValue shifted =
      opcode == LLVMShl ? code_shl(code, integer, masked) : code_lshr(code, integer, masked);
  return code_select(code, is_oversized, integer_like(integer, 0), shifted);
}

static LlvmValue sign_of(LlvmCode *code, bool is_signed, LlvmValue integer) {
  LlvmValue is_nonzero = code_compare_to(code, LLVMIntNE, integer, 0);
  LlvmValue unit = code_resize(code, is_nonzero, llvm_bits(integer), false);
  if (!is_signed) {
    return unit;
  }
  return code_or(code, unit, code_immediate(code, LLVMAShr, integer, llvm_bits(integer) - 1));
}

LlvmValue generate_integer(LlvmCode *code, Opcode opcode, bool is_signed,
                           const LlvmValue *operands) {
  LlvmValue x = operands[0];
  LlvmValue y = opcode_info(opcode)->arity > 1 ? operands[1] : NULL;
  LlvmValue zero_is_poison = code_bool(code, false);
  switch (opcode) {
  case OP_ADD:
    return code_add(code, x, y);
  case OP_SUB:
    return code_sub(code, x, y);
  case OP_MUL:
    return code_mul(code, x, y);
  case OP_MUL_HI:
    return multiply_high(code, is_signed, x, y);
  case OP_DIV:
  case OP_REM:
  case OP_FLOOR_DIV:
  case OP_MOD:
    return divide(code, opcode, is_signed, x, y);
  case OP_POW:
    return is_signed ? power_signed(code, x, y) : power_unsigned(code, x, y);
  case OP_MIN:
    return code_intrinsic(code, is_signed ? "llvm.smin" : "llvm.umin", LLVM_VALUES(x, y));
  case OP_MAX:
    return code_intrinsic(code, is_signed ? "llvm.smax" : "llvm.umax", LLVM_VALUES(x, y));
  case OP_NEG:
    return code_negate(code, x);
  case OP_ABS:
    return is_signed ? absolute(code, x) : x;
  case OP_SIGN:
    return sign_of(code, is_signed, x);
  case OP_AND:
    return code_and(code, x, y);
  case OP_OR:
    return code_or(code, x, y);
  case OP_XOR:
    return code_xor(code, x, y);
  case OP_NOT:
    return code_not(code, x);
  case OP_SHL:
    return shift(code, LLVMShl, x, y);
  case OP_SHR:
    return shift(code, is_signed ? LLVMAShr : LLVMLShr, x, y);
  case OP_POPC:
    return code_intrinsic(code, "llvm.ctpop", LLVM_VALUES(x));
  case OP_CLZ:
    return code_intrinsic(code, "llvm.ctlz", LLVM_VALUES(x, zero_is_poison));
  case OP_CTZ:
    return code_intrinsic(code, "llvm.cttz", LLVM_VALUES(x, zero_is_poison));
  case OP_EQ:
    return code_compare(code, LLVMIntEQ, x, y);
  case OP_NE:
    return code_compare(code, LLVMIntNE, x, y);
  case OP_LT:
    return code_compare(code, is_signed ? LLVMIntSLT : LLVMIntULT, x, y);
  case OP_LE:
    return code_compare(code, is_signed ? LLVMIntSLE : LLVMIntULE, x, y);
  case OP_GT:
    return code_compare(code, is_signed ? LLVMIntSGT : LLVMIntUGT, x, y);
  case OP_GE:
    return code_compare(code, is_signed ? LLVMIntSGE : LLVMIntUGE, x, y);
  default:
    trap_raise(code->arena->trap, STATUS_INTERNAL, NOWHERE, "%s does not take integers",
               opcode_info(opcode)->name);
  }
}
