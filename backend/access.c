// Pointers, loads, stores, and the memory that an op owns. Pointers are all generic here. Each is
// cast from the space that it was made in, and LLVM infers the space of every access from that.
#include "backend/device/ptx.h"
#include "backend/emitter.h"

enum {
  WORD_BITS = 32
};

const Value *pointer_base(const Value *pointer) {
  while (value_defined_by(pointer, OP_OFFSET)) {
    pointer = op_inputs(pointer->op).at[0];
  }
  return pointer;
}

LlvmValues generate_offset(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues operands = emitter_operands(emitter, op, LABEL_NONE);
  bool is_signed = scalar_is(op_inputs(op).at[1]->type.scalar, CLASS_SIGNED);
  LlvmValue index = code_resize(code, operands.at[1], 64, is_signed);
  LLVMTypeRef element = emitter_labelled_type(emitter, op);
  return emitter_result(emitter, code_offset(code, operands.at[0], element, index));
}

// Several scalars travel as a vector. Those narrower than a word are packed into words by hand,
// because LLVM 19 splits a vector of them into one access for each.
typedef struct {
  unsigned scalar_bits;
  unsigned part_bits;
  size_t part_count;
  size_t scalars_per_part;
} WordPacking;

static WordPacking packing_of(Values scalars) {
  unsigned bits = 8 * (unsigned)scalar_bytes(scalars.at[0]->type.scalar);
  unsigned total = bits * (unsigned)scalars.count;
  unsigned word = total < WORD_BITS ? total : WORD_BITS;
  unsigned part = bits > word ? bits : word;
  return (WordPacking){bits, part, total / part, part / bits};
}

static int64_t shift_in_part(WordPacking packing, size_t position) {
  return (int64_t)(position % packing.scalars_per_part * packing.scalar_bits);
}

static LlvmValue load_whole(LlvmCode *code, const Op *op, LLVMTypeRef type, LlvmValue pointer) {
  if (op_has_flag(op, FLAG_READ_ONLY) && code_is_device(code)) {
    return code_load_invariant(code, type, code_to_space(code, pointer, SPACE_GLOBAL));
  }
  return code_load(code, type, pointer);
}

LlvmValues generate_load(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValue pointer = emitter_operand(emitter, op, LABEL_NONE);
  LLVMTypeRef type = emitter_labelled_type(emitter, op);
  if (op->results.count == 1) {
    return emitter_result(emitter, load_whole(code, op, type, pointer));
  }
  WordPacking packing = packing_of(op->results);
  LLVMTypeRef stored = code_stored_type(code, type);
  LLVMTypeRef part =
      packing.scalars_per_part > 1 ? code_integer_type(code, packing.part_bits) : type;
  bool is_vector = packing.part_count > 1;
  LLVMTypeRef whole_type = is_vector ? LLVMVectorType(part, (unsigned)packing.part_count) : part;
  LlvmValue whole = load_whole(code, op, whole_type, pointer);
  LlvmValues scalars = llvm_values_new(code, op->results.count);
  for (size_t i = 0; i < scalars.count; i++) {
    LlvmValue scalar = is_vector ? code_element(code, whole, i / packing.scalars_per_part) : whole;
    if (packing.scalars_per_part > 1) {
      LlvmValue shifted = code_immediate(code, LLVMLShr, scalar, shift_in_part(packing, i));
      scalar = code_from_stored(code, code_from_bits(code, shifted, stored), type);
    }
    scalars.at[i] = scalar;
  }
  return scalars;
}

static LlvmValues pack_parts(LlvmCode *code, WordPacking packing, LlvmValues scalars) {
  if (packing.scalars_per_part == 1) {
    return scalars;
  }
  LlvmValues parts = llvm_values_new(code, packing.part_count);
  for (size_t i = 0; i < scalars.count; i++) {
    LlvmValue *part = &parts.at[i / packing.scalars_per_part];
    LlvmValue widened = code_resize(code, scalars.at[i], packing.part_bits, false);
    LlvmValue shifted = code_immediate(code, LLVMShl, widened, shift_in_part(packing, i));
    *part = *part ? code_or(code, *part, shifted) : shifted;
  }
  return parts;
}

LlvmValues generate_store(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  WordPacking packing = packing_of(op_group(op, LABEL_VALUES));
  LlvmValues parts = pack_parts(code, packing, emitter_operands(emitter, op, LABEL_VALUES));
  LlvmValue whole = parts.count > 1 ? code_vector(code, parts) : parts.at[0];
  LlvmValue pointer = emitter_operand(emitter, op, LABEL_NONE);
  if (op_has_flag(op, FLAG_CONTENDED) && code_is_device(code) && parts.count == 1) {
    ptx_store_relaxed(code, pointer, whole);
  } else {
    code_store(code, pointer, whole);
  }
  return NO_LLVM_VALUES;
}

// On the device a table is in global memory: constant memory is small, and serialises lanes that
// read different places.
static LlvmValue new_table(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues elements = emitter_operands(emitter, op, LABEL_NONE);
  for (size_t i = 0; i < elements.count; i++) {
    elements.at[i] = code_to_stored(code, elements.at[i]);
  }
  LlvmValue contents = LLVMConstArray2(LLVMTypeOf(elements.at[0]), elements.at, elements.count);
  AddressSpace space = code_is_device(code) ? SPACE_GLOBAL : SPACE_GENERIC;
  LlvmValue table = code_global(code, "table", contents, space, MEMORY_ALIGNMENT);
  LLVMSetGlobalConstant(table, true);
  return table;
}

static LlvmValue new_storage(Emitter *emitter, const Op *op) {
  if (op->code == OP_TABLE) {
    return new_table(emitter, op);
  }
  size_t bytes = op_inputs(op).at[0]->bits;
  return op->code == OP_LOCAL ? code_stack(emitter->code, bytes, MEMORY_ALIGNMENT)
                              : ptx_static_shared(emitter->code, bytes, MEMORY_ALIGNMENT);
}

LlvmValues generate_storage(Emitter *emitter, const Op *op) {
  LlvmValue storage = map_get(&emitter->frame->storage, op);
  if (!storage) {
    storage = new_storage(emitter, op);
    map_put(&emitter->frame->storage, op, storage);
  }
  // LLVM 19 does not follow a stack slot through a loop unless its space is spelt out.
  if (op->code == OP_LOCAL && code_is_device(emitter->code)) {
    storage = code_to_space(emitter->code, storage, SPACE_LOCAL);
  }
  return emitter_result(emitter, code_to_space(emitter->code, storage, SPACE_GENERIC));
}
