// Types, constants and computation on registers.
#include "backend/llvm/code.h"

Terms terms_new(const Code *code, size_t count) {
  return (Terms){ARENA_ARRAY(code->arena, Term, count), count, 0};
}

Terms terms_concat(const Code *code, Terms first, Terms second) {
  Terms both = terms_new(code, first.count + second.count);
  for (size_t i = 0; i < both.count; i++) {
    both.at[i] = i < first.count ? first.at[i] : second.at[i - first.count];
  }
  return both;
}

LLVMTypeRef code_void_type(const Code *code) {
  return LLVMVoidTypeInContext(code->context);
}

LLVMTypeRef code_integer_type(const Code *code, unsigned bits) {
  return LLVMIntTypeInContext(code->context, bits);
}

LLVMTypeRef code_real_type(const Code *code, unsigned bits) {
  if (bits == 16) {
    return LLVMHalfTypeInContext(code->context);
  }
  return bits == 32 ? LLVMFloatTypeInContext(code->context)
                    : LLVMDoubleTypeInContext(code->context);
}

LLVMTypeRef code_pointer_type(const Code *code, Space space) {
  return LLVMPointerTypeInContext(code->context, space);
}

static LLVMTypeRef *types_of(const Code *code, Terms terms) {
  LLVMTypeRef *types = ARENA_ARRAY(code->arena, LLVMTypeRef, terms.count);
  for (size_t i = 0; i < terms.count; i++) {
    types[i] = LLVMTypeOf(terms.at[i]);
  }
  return types;
}

LLVMTypeRef code_signature(const Code *code, LLVMTypeRef result, Terms arguments) {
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

unsigned term_bits(Term term) {
  return type_bits(LLVMTypeOf(term));
}

static Term integer_of(LLVMTypeRef type, int64_t integer) {
  unsigned bits = type_bits(type);
  uint64_t mask = bits < 64 ? (UINT64_C(1) << bits) - 1 : UINT64_MAX;
  return LLVMConstInt(type, (uint64_t)integer & mask, false);
}

Term code_bool(const Code *code, bool truth) {
  return integer_of(code_integer_type(code, 1), truth);
}

Term code_i32(const Code *code, int64_t integer) {
  return integer_of(code_integer_type(code, 32), integer);
}

Term code_i64(const Code *code, int64_t integer) {
  return integer_of(code_integer_type(code, 64), integer);
}

Term integer_like(Term model, int64_t integer) {
  return integer_of(LLVMTypeOf(model), integer);
}

Term real_like(Term model, double real) {
  return LLVMConstReal(LLVMTypeOf(model), real);
}

#define X(name, opcode)                                                                            \
  Term code_##name(Code *code, Term left, Term right) {                                            \
    return LLVMBuildBinOp(code->builder, opcode, left, right, "");                                 \
  }
CODE_BINARY_OPERATIONS(X)
#undef X

Term code_immediate(Code *code, LLVMOpcode opcode, Term left, int64_t right) {
  return LLVMBuildBinOp(code->builder, opcode, left, integer_like(left, right), "");
}

Term code_not(Code *code, Term operand) {
  return LLVMBuildNot(code->builder, operand, "");
}

Term code_negate(Code *code, Term operand) {
  if (LLVMGetTypeKind(LLVMTypeOf(operand)) == LLVMIntegerTypeKind) {
    return LLVMBuildNeg(code->builder, operand, "");
  }
  return LLVMBuildFNeg(code->builder, operand, "");
}

Term code_compare(Code *code, LLVMIntPredicate predicate, Term left, Term right) {
  return LLVMBuildICmp(code->builder, predicate, left, right, "");
}

Term code_compare_to(Code *code, LLVMIntPredicate predicate, Term left, int64_t right) {
  return code_compare(code, predicate, left, integer_like(left, right));
}

Term code_compare_reals(Code *code, LLVMRealPredicate predicate, Term left, Term right) {
  return LLVMBuildFCmp(code->builder, predicate, left, right, "");
}

Term code_compare_real_to(Code *code, LLVMRealPredicate predicate, Term left, double right) {
  return code_compare_reals(code, predicate, left, real_like(left, right));
}

Term code_select(Code *code, Term condition, Term if_true, Term if_false) {
  return LLVMBuildSelect(code->builder, condition, if_true, if_false, "");
}

Terms code_select_all(Code *code, Term condition, Terms if_true, Terms if_false) {
  Terms chosen = terms_new(code, if_true.count);
  for (size_t i = 0; i < chosen.count; i++) {
    chosen.at[i] = code_select(code, condition, if_true.at[i], if_false.at[i]);
  }
  return chosen;
}

Term code_convert(Code *code, LLVMOpcode opcode, Term operand, LLVMTypeRef to) {
  return LLVMBuildCast(code->builder, opcode, operand, to, "");
}

Term code_resize(Code *code, Term integer, unsigned bits, bool is_signed) {
  return LLVMBuildIntCast2(code->builder, integer, code_integer_type(code, bits), is_signed, "");
}

Term code_resize_real(Code *code, Term real, unsigned bits) {
  return LLVMBuildFPCast(code->builder, real, code_real_type(code, bits), "");
}

static bool is_pointer(LLVMTypeRef type) {
  return LLVMGetTypeKind(type) == LLVMPointerTypeKind;
}

Term code_to_bits(Code *code, Term scalar) {
  LLVMOpcode opcode = is_pointer(LLVMTypeOf(scalar)) ? LLVMPtrToInt : LLVMBitCast;
  return code_convert(code, opcode, scalar, code_integer_type(code, term_bits(scalar)));
}

Term code_from_bits(Code *code, Term bits, LLVMTypeRef to) {
  Term narrowed = code_resize(code, bits, type_bits(to), false);
  return code_convert(code, is_pointer(to) ? LLVMIntToPtr : LLVMBitCast, narrowed, to);
}

Term code_field(Code *code, Term structure, size_t position) {
  return LLVMBuildExtractValue(code->builder, structure, (unsigned)position, "");
}

Term code_structure(Code *code, Terms fields) {
  LLVMTypeRef *types = types_of(code, fields);
  Term structure =
      LLVMGetPoison(LLVMStructTypeInContext(code->context, types, (unsigned)fields.count, false));
  for (size_t i = 0; i < fields.count; i++) {
    structure = LLVMBuildInsertValue(code->builder, structure, fields.at[i], (unsigned)i, "");
  }
  return structure;
}

Term code_element(Code *code, Term vector, size_t position) {
  return LLVMBuildExtractElement(code->builder, vector, code_i32(code, (int64_t)position), "");
}

Term code_vector(Code *code, Terms elements) {
  Term vector = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(elements.at[0]), (unsigned)elements.count));
  for (size_t i = 0; i < elements.count; i++) {
    Term position = code_i32(code, (int64_t)i);
    vector = LLVMBuildInsertElement(code->builder, vector, elements.at[i], position, "");
  }
  return vector;
}
