// Casts, and the choice between integer and float code for the other scalar ops.
#include "backend/scalar/scalar.h"

enum {
  // An i64 with these bits clear always fits the significand of an f64.
  EXCESS_BITS = 0x7ff,
};

// An integer that an f64 holds exactly, and that rounds as this one does to any narrower float:
// where the low bits do not fit, one higher bit stands for all of them.
static LlvmValue fold_excess_bits(LlvmCode *code, LlvmValue integer, bool is_signed) {
  LlvmValue carried = code_immediate(code, LLVMAnd, integer, EXCESS_BITS);
  carried = code_immediate(code, LLVMAdd, carried, EXCESS_BITS);
  LlvmValue folded = code_immediate(code, LLVMAnd, code_or(code, integer, carried), ~EXCESS_BITS);
  LlvmValue magnitude =
      is_signed ? code_intrinsic(code, "llvm.abs", LLVM_VALUES(integer, code_bool(code, false)))
                : integer;
  LlvmValue is_exact = code_compare_to(code, LLVMIntULT, magnitude, INT64_C(1) << 53);
  return code_select(code, is_exact, integer, folded);
}

static LlvmValue integer_to_real(Emitter *emitter, LlvmValue integer, bool is_signed, Scalar to) {
  LlvmCode *code = emitter->code;
  LLVMOpcode opcode = is_signed ? LLVMSIToFP : LLVMUIToFP;
  if (!scalar_is_half(to)) {
    return code_convert(code, opcode, integer, emitter_type(emitter, to));
  }
  // What an f32 cannot hold is beyond the range of f16, but not of bf16.
  bool needs_f64 = to == SCALAR_BF16 && llvm_bits(integer) > 16;
  if (needs_f64 && llvm_bits(integer) == 64) {
    integer = fold_excess_bits(code, integer, is_signed);
  }
  LlvmValue exact = code_convert(code, opcode, integer, code_real_type(code, needs_f64 ? 64 : 32));
  return real_from_working(code, to, exact);
}

static LlvmValue cast_integer(Emitter *emitter, LlvmValue integer, bool is_signed, Scalar to) {
  if (to == SCALAR_BOOL) {
    return code_compare_to(emitter->code, LLVMIntNE, integer, 0);
  }
  if (scalar_is(to, CLASS_FLOAT)) {
    return integer_to_real(emitter, integer, is_signed, to);
  }
  return code_resize(emitter->code, integer, 8 * (unsigned)scalar_bytes(to), is_signed);
}

static LlvmValue cast_real(Emitter *emitter, LlvmValue real, Scalar to) {
  LlvmCode *code = emitter->code;
  if (to == SCALAR_BOOL) {
    return code_compare_real_to(code, LLVMRealUNE, real, 0);
  }
  if (scalar_is(to, CLASS_FLOAT)) {
    return real_from_working(code, to, real);
  }
  const char *name = scalar_is(to, CLASS_SIGNED) ? "llvm.fptosi.sat" : "llvm.fptoui.sat";
  return code_intrinsic_of(code, name, emitter_type(emitter, to), LLVMTypeOf(real),
                           LLVM_VALUES(real));
}

static LlvmValue generate_cast(Emitter *emitter, LlvmValue value, Scalar from, Scalar to) {
  if (from == to) {
    return value;
  }
  if (scalar_is(from, CLASS_FLOAT)) {
    return cast_real(emitter, real_to_working(emitter->code, from, value), to);
  }
  return cast_integer(emitter, value, scalar_is(from, CLASS_SIGNED), to);
}

static LlvmValue generate_bitcast(Emitter *emitter, LlvmValue value, Scalar to) {
  LlvmCode *code = emitter->code;
  return code_from_bits(code, code_to_bits(code, value), emitter_type(emitter, to));
}

// The fma for an add of a #[summed] product, or of its negation; null if the op is not one.
static LlvmValue contract_sum(Emitter *emitter, const Op *op) {
  Scalar type = op->results.at[0]->type.scalar;
  for (size_t i = op->code == OP_ADD && scalar_is(type, CLASS_FLOAT) ? 2 : 0; i-- > 0;) {
    const Op *negation = value_defined_by(op->operands.at[i], OP_NEG);
    const Op *product =
        value_defined_by(negation ? negation->operands.at[0] : op->operands.at[i], OP_MUL);
    if (product && op_has_flag(product, FLAG_SUMMED)) {
      LlvmValues inputs =
          emitter_values(emitter, VALUES(product->operands.at[0], product->operands.at[1],
                                         op->operands.at[1 - i]));
      if (negation) {
        inputs.at[0] = generate_real(emitter, OP_NEG, type, LLVM_VALUES(inputs.at[0]));
      }
      return generate_real(emitter, OP_FMA, type, inputs);
    }
  }
  return NULL;
}

LlvmValue generate_scalar(Emitter *emitter, const Op *op) {
  LlvmValue contracted = contract_sum(emitter, op);
  if (contracted) {
    return contracted;
  }
  LlvmCode *code = emitter->code;
  LlvmValues operands = emitter_operands(emitter, op, LABEL_NONE);
  Scalar type = op_inputs(op).at[0]->type.scalar;
  Scalar result = op->results.at[0]->type.scalar;
  switch (op->code) {
  case OP_SELECT:
    return code_select(code, operands.at[0], operands.at[1], operands.at[2]);
  case OP_CAST:
    return generate_cast(emitter, operands.at[0], type, result);
  case OP_BITCAST:
    return generate_bitcast(emitter, operands.at[0], result);
  default:
    return scalar_is(type, CLASS_FLOAT)
               ? generate_real(emitter, op->code, type, operands)
               : generate_integer(code, op->code, scalar_is(type, CLASS_SIGNED), operands.at);
  }
}
