// Loads, stores, stack slots and variables.
#include "backend/llvm/code.h"

#include <llvm-c/Target.h>
#include <string.h>

static unsigned type_bytes(const Code *code, LLVMTypeRef type) {
  return (unsigned)LLVMStoreSizeOfType(LLVMGetModuleDataLayout(code->module), type);
}

Term code_to_space(Code *code, Term pointer, Space space) {
  return code_convert(code, LLVMAddrSpaceCast, pointer, code_pointer_type(code, space));
}

Term code_offset(Code *code, Term pointer, LLVMTypeRef element, Term index) {
  return LLVMBuildGEP2(code->builder, code_stored_type(code, element), pointer, &index, 1, "");
}

LLVMTypeRef code_stored_type(const Code *code, LLVMTypeRef type) {
  return type == code_integer_type(code, 1) ? code_integer_type(code, 8) : type;
}

Term code_to_stored(Code *code, Term scalar) {
  return code_convert(code, LLVMZExt, scalar, code_stored_type(code, LLVMTypeOf(scalar)));
}

Term code_from_stored(Code *code, Term stored, LLVMTypeRef type) {
  return LLVMTypeOf(stored) == type ? stored : code_compare_to(code, LLVMIntNE, stored, 0);
}

static Term load_stored(Code *code, LLVMTypeRef type, Term pointer) {
  Term load = LLVMBuildLoad2(code->builder, code_stored_type(code, type), pointer, "");
  LLVMSetAlignment(load, type_bytes(code, type));
  return load;
}

Term code_load(Code *code, LLVMTypeRef type, Term pointer) {
  return code_from_stored(code, load_stored(code, type, pointer), type);
}

Term code_load_invariant(Code *code, LLVMTypeRef type, Term pointer) {
  const char *name = "invariant.load";
  unsigned kind = LLVMGetMDKindIDInContext(code->context, name, (unsigned)strlen(name));
  LLVMMetadataRef empty = LLVMMDNodeInContext2(code->context, NULL, 0);
  Term load = load_stored(code, type, pointer);
  LLVMSetMetadata(load, kind, LLVMMetadataAsValue(code->context, empty));
  return code_from_stored(code, load, type);
}

Term code_store(Code *code, Term pointer, Term value) {
  Term store = LLVMBuildStore(code->builder, code_to_stored(code, value), pointer);
  LLVMSetAlignment(store, type_bytes(code, LLVMTypeOf(value)));
  return store;
}

// Adds a stack slot to the function's first block, which holds nothing but slots and a jump to the
// code.
static Term new_slot(Code *code, LLVMTypeRef type) {
  Block here = code_current_block(code);
  Block entry = LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(here));
  LLVMPositionBuilderBefore(code->builder, LLVMGetBasicBlockTerminator(entry));
  Term slot = LLVMBuildAlloca(code->builder, type, "");
  code_resume(code, here);
  return slot;
}

Term code_stack(Code *code, size_t bytes, unsigned alignment) {
  Term slot = new_slot(code, LLVMArrayType2(code_integer_type(code, 8), bytes > 0 ? bytes : 1));
  LLVMSetAlignment(slot, alignment);
  return slot;
}

Term code_global(Code *code, const char *name, Term initial, Space space, unsigned alignment) {
  Term global = LLVMAddGlobalInAddressSpace(code->module, LLVMTypeOf(initial), name, space);
  LLVMSetInitializer(global, initial);
  LLVMSetLinkage(global, LLVMInternalLinkage);
  LLVMSetAlignment(global, alignment);
  return global;
}

Term code_variable(Code *code, Term initial) {
  Term variable = new_slot(code, LLVMTypeOf(initial));
  code_set(code, variable, initial);
  return variable;
}

Term code_get(Code *code, Term variable) {
  return LLVMBuildLoad2(code->builder, LLVMGetAllocatedType(variable), variable, "");
}

void code_set(Code *code, Term variable, Term value) {
  LLVMBuildStore(code->builder, value, variable);
}

Terms code_variables(Code *code, Terms initial) {
  Terms variables = terms_new(code, initial.count);
  for (size_t i = 0; i < initial.count; i++) {
    variables.at[i] = code_variable(code, initial.at[i]);
  }
  return variables;
}

Terms code_get_all(Code *code, Terms variables) {
  Terms values = terms_new(code, variables.count);
  for (size_t i = 0; i < variables.count; i++) {
    values.at[i] = code_get(code, variables.at[i]);
  }
  return values;
}

void code_set_all(Code *code, Terms variables, Terms values) {
  for (size_t i = 0; i < variables.count; i++) {
    code_set(code, variables.at[i], values.at[i]);
  }
}
