// Types, constants and computation on registers.
#include "backend/llvm/code.h"

LlvmValues llvm_values_new(const LlvmCode *code, size_t count) {
  return (LlvmValues){ARENA_ARRAY(code->arena, LlvmValue, count), count, 0};
}

LlvmValues llvm_values_concat(const LlvmCode *code, LlvmValues first, LlvmValues second) {
  LlvmValues both = llvm_values_new(code, first.count + second.count);
  for (size_t i = 0; i < both.count; i++) {
    both.at[i] = i < first.count ? first.at[i] : second.at[i - first.count];
  }
  return both;
}

LLVMTypeRef code_void_type(const LlvmCode *code) {
  return LLVMVoidTypeInContext(code->context);
}

LLVMTypeRef code_integer_type(const LlvmCode *code, unsigned bits) {
  return LLVMIntTypeInContext(code->context, bits);
}

LLVMTypeRef code_real_type(const LlvmCode *code, unsigned bits) {
  if (bits == 16) {
    return LLVMHalfTypeInContext(code->context);
  }
  return bits == 32 ? LLVMFloatTypeInContext(code->context)
                    : LLVMDoubleTypeInContext(code->context);
}

LLVMTypeRef code_pointer_type(const LlvmCode *code, AddressSpace space) {
  return LLVMPointerTypeInContext(code->context, space);
}

static LLVMTypeRef *types_of(const LlvmCode *code, LlvmValues values) {
  LLVMTypeRef *types = ARENA_ARRAY(code->arena, LLVMTypeRef, values.count);
  for (size_t i = 0; i < values.count; i++) {
    types[i] = LLVMTypeOf(values.at[i]);
  }
  return types;
}

LLVMTypeRef code_signature(const LlvmCode *code, LLVMTypeRef result, LlvmValues arguments) {
  return LLVMFunctionType(result, types_of(code, arguments), (unsigned)arguments.count, false);
}

static unsigned type_bits(LLVMTypeRef type) {
  switch (LLVMGetTypeKind(type)) {
  case LLVMIntegerTypeKind:
    return LLVMGetIntTypeWidth(type);
  case LLVMHalfTypeKind:
  case LLVMBFloatTypeKind:
    return 16;
  case LLVMFloatTypeKind:
    return 32;
  default:
    return 64;
  }
}

unsigned llvm_bits(LlvmValue value) {
  return type_bits(LLVMTypeOf(value));
}

static LlvmValue integer_of(LLVMTypeRef type, int64_t integer) {
  unsigned bits = type_bits(type);
  uint64_t mask = bits < 64 ? (UINT64_C(1) << bits) - 1 : UINT64_MAX;
  return LLVMConstInt(type, (uint64_t)integer & mask, false);
}

LlvmValue code_bool(const LlvmCode *code, bool truth) {
  return integer_of(code_integer_type(code, 1), truth);
}

LlvmValue code_i32(const LlvmCode *code, int64_t integer) {
  return integer_of(code_integer_type(code, 32), integer);
}

LlvmValue code_i64(const LlvmCode *code, int64_t integer) {
  return integer_of(code_integer_type(code, 64), integer);
}

LlvmValue integer_like(LlvmValue model, int64_t integer) {
  return integer_of(LLVMTypeOf(model), integer);
}

LlvmValue real_like(LlvmValue model, double real) {
  return LLVMConstReal(LLVMTypeOf(model), real);
}

#define X(name, opcode)                                                                            \
  LlvmValue code_##name(LlvmCode *code, LlvmValue left, LlvmValue right) {                         \
    return LLVMBuildBinOp(code->builder, opcode, left, right, "");                                 \
  }
CODE_BINARY_OPERATIONS(X)
#undef X

LlvmValue code_immediate(LlvmCode *code, LLVMOpcode opcode, LlvmValue left, int64_t right) {
  return LLVMBuildBinOp(code->builder, opcode, left, integer_like(left, right), "");
}

LlvmValue code_not(LlvmCode *code, LlvmValue operand) {
  return LLVMBuildNot(code->builder, operand, "");
}

LlvmValue code_negate(LlvmCode *code, LlvmValue operand) {
  if (LLVMGetTypeKind(LLVMTypeOf(operand)) == LLVMIntegerTypeKind) {
    return LLVMBuildNeg(code->builder, operand, "");
  }
  return LLVMBuildFNeg(code->builder, operand, "");
}

LlvmValue code_compare(LlvmCode *code, LLVMIntPredicate predicate, LlvmValue left,
                       LlvmValue right) {
  return LLVMBuildICmp(code->builder, predicate, left, right, "");
}

LlvmValue code_compare_to(LlvmCode *code, LLVMIntPredicate predicate, LlvmValue left,
                          int64_t right) {
  return code_compare(code, predicate, left, integer_like(left, right));
}

LlvmValue code_compare_reals(LlvmCode *code, LLVMRealPredicate predicate, LlvmValue left,
                             LlvmValue right) {
  return LLVMBuildFCmp(code->builder, predicate, left, right, "");
}

LlvmValue code_compare_real_to(LlvmCode *code, LLVMRealPredicate predicate, LlvmValue left,
                               double right) {
  return code_compare_reals(code, predicate, left, real_like(left, right));
}

LlvmValue code_select(LlvmCode *code, LlvmValue condition, LlvmValue if_true, LlvmValue if_false) {
  return LLVMBuildSelect(code->builder, condition, if_true, if_false, "");
}

LlvmValues code_select_all(LlvmCode *code, LlvmValue condition, LlvmValues if_true,
                           LlvmValues if_false) {
  LlvmValues chosen = llvm_values_new(code, if_true.count);
  for (size_t i = 0; i < chosen.count; i++) {
    chosen.at[i] = code_select(code, condition, if_true.at[i], if_false.at[i]);
  }
  return chosen;
}

LlvmValue code_convert(LlvmCode *code, LLVMOpcode opcode, LlvmValue operand, LLVMTypeRef to) {
  return LLVMBuildCast(code->builder, opcode, operand, to, "");
}

LlvmValue code_resize(LlvmCode *code, LlvmValue integer, unsigned bits, bool is_signed) {
  return LLVMBuildIntCast2(code->builder, integer, code_integer_type(code, bits), is_signed, "");
}

LlvmValue code_resize_real(LlvmCode *code, LlvmValue real, unsigned bits) {
  return LLVMBuildFPCast(code->builder, real, code_real_type(code, bits), "");
}

static bool is_pointer(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMPointerTypeKind;
}

LlvmValue code_to_bits(LlvmCode *code, LlvmValue scalar) {
  LLVMOpcode opcode = is_pointer(LLVMTypeOf(scalar)) ? LLVMPtrToInt : LLVMBitCast;
  return code_convert(code, opcode, scalar, code_integer_type(code, llvm_bits(scalar)));
}

LlvmValue code_from_bits(LlvmCode *code, LlvmValue bits, LLVMTypeRef to) {
  LlvmValue narrowed = code_resize(code, bits, type_bits(to), false);
  return code_convert(code, is_pointer(to) ? LLVMIntToPtr : LLVMBitCast, narrowed, to);
}

LlvmValue code_field(LlvmCode *code, LlvmValue structure, size_t position) {
  return LLVMBuildExtractValue(code->builder, structure, (unsigned)position, "");
}

LlvmValue code_structure(LlvmCode *code, LlvmValues fields) {
  LLVMTypeRef *types = types_of(code, fields);
  LlvmValue structure =
      LLVMGetPoison(LLVMStructTypeInContext(code->context, types, (unsigned)fields.count, false));
  for (size_t i = 0; i < fields.count; i++) {
    structure = LLVMBuildInsertValue(code->builder, structure, fields.at[i], (unsigned)i, "");
  }
  return structure;
}

LlvmValue code_element(LlvmCode *code, LlvmValue vector, size_t position) {
  return LLVMBuildExtractElement(code->builder, vector, code_i32(code, (int64_t)position), "");
}

LlvmValue code_vector(LlvmCode *code, LlvmValues elements) {
  LlvmValue vector =
      LLVMGetPoison(LLVMVectorType(LLVMTypeOf(elements.at[0]), (unsigned)elements.count));
  for (size_t i = 0; i < elements.count; i++) {
    LlvmValue position = code_i32(code, (int64_t)i);
    vector = LLVMBuildInsertElement(code->builder, vector, elements.at[i], position, "");
  }
  return vector;
}
