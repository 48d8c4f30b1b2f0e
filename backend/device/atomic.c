// The three ways to update memory that other threads update too: one instruction, a loop around a
// compare-and-swap, and a lock.
#include "backend/device/device.h"
#include "backend/device/ptx.h"

#include <string.h>

enum {
  WORD_BYTES = 4,
  WORD_BITS = 32,
};

typedef struct {
  const char *name;
  ScalarClass classes;
  LLVMAtomicRMWBinOp instruction;
} AtomicKind;

static const AtomicKind atomic_kinds[] = {
    {"add", CLASS_INTEGER, LLVMAtomicRMWBinOpAdd}, {"add", CLASS_FLOAT, LLVMAtomicRMWBinOpFAdd},
    {"min", CLASS_SIGNED, LLVMAtomicRMWBinOpMin},  {"min", CLASS_UNSIGNED, LLVMAtomicRMWBinOpUMin},
    {"max", CLASS_SIGNED, LLVMAtomicRMWBinOpMax},  {"max", CLASS_UNSIGNED, LLVMAtomicRMWBinOpUMax},
    {"and", CLASS_INTEGER, LLVMAtomicRMWBinOpAnd}, {"or", CLASS_INTEGER, LLVMAtomicRMWBinOpOr},
    {"xor", CLASS_INTEGER, LLVMAtomicRMWBinOpXor},
};

LlvmValue generate_atomic(Emitter *emitter, const Op *op) {
  const char *name = op_value(op, LABEL_KIND)->name;
  Scalar scalar = op->results.at[0]->type.scalar;
  LlvmValue pointer = emitter_operand(emitter, op, LABEL_NONE);
  LlvmValue value = emitter_operand(emitter, op, LABEL_VALUE);
  for (size_t i = 0; i < COUNT_OF(atomic_kinds) && scalar_bytes(scalar) >= WORD_BYTES; i++) {
    if (strcmp(atomic_kinds[i].name, name) == 0 && scalar_is(scalar, atomic_kinds[i].classes)) {
      return ptx_atomic(emitter->code, atomic_kinds[i].instruction, pointer, value);
    }
  }
  trap_raise(emitter->code->arena->trap, STATUS_REJECTED, op->attributes.location,
             "there is no atomic \"%s\" on %s", name, scalar_name(scalar));
}

// A scalar within the aligned word that a compare-and-swap works on.
typedef struct {
  LlvmValue word_pointer;
  LLVMTypeRef word_type;
  LlvmValue shift;
} Field;

static Field locate_field(LlvmCode *code, LlvmValue pointer, size_t bytes) {
  if (bytes >= WORD_BYTES) {
    LLVMTypeRef type = code_integer_type(code, 8 * (unsigned)bytes);
    return (Field){pointer, type, LLVMConstNull(type)};
  }
  LlvmValue excess = code_immediate(code, LLVMAnd, code_to_bits(code, pointer), WORD_BYTES - 1);
  LlvmValue word =
      code_offset(code, pointer, code_integer_type(code, 8), code_negate(code, excess));
  LlvmValue shift = code_immediate(code, LLVMMul, code_resize(code, excess, WORD_BITS, false), 8);
  return (Field){word, LLVMTypeOf(shift), shift};
}

void generate_atomic_update(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  size_t bytes = scalar_bytes(op_value(op, LABEL_TYPE)->type.scalar);
  Field field = locate_field(code, emitter_operand(emitter, op, LABEL_NONE), bytes);
  LlvmValue seen = code_variable(code, ptx_load_relaxed(code, field.word_type, field.word_pointer));
  CODE_LOOP (code, loop) {
    LlvmValue word = code_get(code, seen);
    LlvmValue shifted = code_lshr(code, word, field.shift);
    LLVMTypeRef type = emitter_labelled_type(emitter, op);
    LlvmValue stored = code_from_bits(code, shifted, code_stored_type(code, type));
    LlvmValue old = code_from_stored(code, stored, type);
    LlvmValue updated = generate_region(emitter, op->regions.at[0], LLVM_VALUES(old)).at[0];
    LlvmValue old_bits = code_to_bits(code, stored);
    LlvmValue change = code_xor(code, old_bits, code_to_bits(code, code_to_stored(code, updated)));
    // An update that changes nothing, as most of a minimum's do, is complete.
    code_jump_if(code, code_compare_to(code, LLVMIntEQ, change, 0), loop.end);
    change = code_shl(code, code_resize(code, change, llvm_bits(word), false), field.shift);
    LlvmValue found =
        ptx_compare_and_swap(code, field.word_pointer, word, code_xor(code, word, change));
    code_jump_if(code, code_compare(code, LLVMIntEQ, found, word), loop.end);
    code_set(code, seen, found);
  }
}

static bool is_known_shared(const Value *pointer) {
  const Value *base = pointer_base(pointer);
  return value_defined_by(base, OP_SHARED) || value_defined_by(base, OP_DYNAMIC_SHARED);
}

void generate_locked(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValue lock = emitter_operand(emitter, op, LABEL_NONE);
  bool is_block_only = is_known_shared(op_inputs(op).at[0]);
  LlvmValue has_succeeded = code_variable(code, code_bool(code, false));
  CODE_LOOP (code, loop) {
    LlvmValue old = ptx_compare_and_swap(code, lock, code_i32(code, 0), code_i32(code, 1));
    CODE_IF (code, code_compare_to(code, LLVMIntEQ, old, 0)) {
      ptx_fence(code, is_block_only);
      LlvmBlock outer = begin_catching_failures(emitter);
      generate_region(emitter, op->regions.at[0], NO_LLVM_VALUES);
      code_set(code, has_succeeded, code_bool(code, true));
      end_catching_failures(emitter, outer);
      ptx_fence(code, is_block_only);
      ptx_store_relaxed(code, lock, code_i32(code, 0));
    }
    // If LLVM saw that this is the test above, it would move the region out of the loop, and the
    // lane that holds the lock would wait there for the lanes that spin on it.
    code_jump_if(code, code_compare_to(code, LLVMIntEQ, ptx_opaque(code, old), 0), loop.end);
  }
  code_expect(code, code_get(code, has_succeeded), emitter->frame->on_failure);
}
