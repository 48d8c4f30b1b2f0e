// Loads, stores, stack slots and variables.
#include "backend/llvm/code.h"

#include <llvm-c/Target.h>
#include <string.h>

static unsigned type_bytes(const LlvmCode *code, LLVMTypeRef type) {
  return (unsigned)LLVMStoreSizeOfType(LLVMGetModuleDataLayout(code->module), type);
}

LlvmValue code_to_space(LlvmCode *code, LlvmValue pointer, AddressSpace space) {
  return code_convert(code, LLVMAddrSpaceCast, pointer, code_pointer_type(code, space));
}

LlvmValue code_offset(LlvmCode *code, LlvmValue pointer, LLVMTypeRef element, LlvmValue index) {
  return LLVMBuildGEP2(code->builder, code_stored_type(code, element), pointer, &index, 1, "");
}

LLVMTypeRef code_stored_type(const LlvmCode *code, LLVMTypeRef type) {
  return type == code_integer_type(code, 1) ? code_integer_type(code, 8) : type;
}

LlvmValue code_to_stored(LlvmCode *code, LlvmValue scalar) {
  return code_convert(code, LLVMZExt, scalar, code_stored_type(code, LLVMTypeOf(scalar)));
}

LlvmValue code_from_stored(LlvmCode *code, LlvmValue stored, LLVMTypeRef type) {
  return LLVMTypeOf(stored) == type ? stored : code_compare_to(code, LLVMIntNE, stored, 0);
}

static LlvmValue load_stored(LlvmCode *code, LLVMTypeRef type, LlvmValue pointer) {
  LlvmValue load = LLVMBuildLoad2(code->builder, code_stored_type(code, type), pointer, "");
  LLVMSetAlignment(load, type_bytes(code, type));
  return load;
}

LlvmValue code_load(LlvmCode *code, LLVMTypeRef type, LlvmValue pointer) {
  return code_from_stored(code, load_stored(code, type, pointer), type);
}

LlvmValue code_load_invariant(LlvmCode *code, LLVMTypeRef type, LlvmValue pointer) {
  const char *name = "invariant.load";
  unsigned kind = LLVMGetMDKindIDInContext(code->context, name, (unsigned)strlen(name));
  LLVMMetadataRef empty = LLVMMDNodeInContext2(code->context, NULL, 0);
  LlvmValue load = load_stored(code, type, pointer);
  LLVMSetMetadata(load, kind, LLVMMetadataAsValue(code->context, empty));
  return code_from_stored(code, load, type);
}

LlvmValue code_store(LlvmCode *code, LlvmValue pointer, LlvmValue value) {
  LlvmValue store = LLVMBuildStore(code->builder, code_to_stored(code, value), pointer);
  LLVMSetAlignment(store, type_bytes(code, LLVMTypeOf(value)));
  return store;
}

// Adds a stack slot to the function's first block, which holds nothing but slots and a jump to the
// code.
static LlvmValue new_slot(LlvmCode *code, LLVMTypeRef type) {
  LlvmBlock here = code_current_block(code);
  LlvmBlock entry = LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(here));
  LLVMPositionBuilderBefore(code->builder, LLVMGetBasicBlockTerminator(entry));
  LlvmValue slot = LLVMBuildAlloca(code->builder, type, "");
  code_resume(code, here);
  return slot;
}

LlvmValue code_stack(LlvmCode *code, size_t bytes, unsigned alignment) {
  LlvmValue slot =
      new_slot(code, LLVMArrayType2(code_integer_type(code, 8), bytes > 0 ? bytes : 1));
  LLVMSetAlignment(slot, alignment);
  return slot;
}

LlvmValue code_global(LlvmCode *code, const char *name, LlvmValue initial, AddressSpace space,
                      unsigned alignment) {
  LlvmValue global = LLVMAddGlobalInAddressSpace(code->module, LLVMTypeOf(initial), name, space);
  LLVMSetInitializer(global, initial);
  LLVMSetLinkage(global, LLVMInternalLinkage);
  LLVMSetAlignment(global, alignment);
  return global;
}

LlvmValue code_variable(LlvmCode *code, LlvmValue initial) {
  LlvmValue variable = new_slot(code, LLVMTypeOf(initial));
  code_set(code, variable, initial);
  return variable;
}

LlvmValue code_get(LlvmCode *code, LlvmValue variable) {
  return LLVMBuildLoad2(code->builder, LLVMGetAllocatedType(variable), variable, "");
}

void code_set(LlvmCode *code, LlvmValue variable, LlvmValue value) {
  LLVMBuildStore(code->builder, value, variable);
}

LlvmValues code_variables(LlvmCode *code, LlvmValues initial) {
  LlvmValues variables = llvm_values_new(code, initial.count);
  for (size_t i = 0; i < initial.count; i++) {
    variables.at[i] = code_variable(code, initial.at[i]);
  }
  return variables;
}

LlvmValues code_get_all(LlvmCode *code, LlvmValues variables) {
  LlvmValues values = llvm_values_new(code, variables.count);
  for (size_t i = 0; i < variables.count; i++) {
    values.at[i] = code_get(code, variables.at[i]);
  }
  return values;
}

void code_set_all(LlvmCode *code, LlvmValues variables, LlvmValues values) {
  for (size_t i = 0; i < variables.count; i++) {
    code_set(code, variables.at[i], values.at[i]);
  }
}
