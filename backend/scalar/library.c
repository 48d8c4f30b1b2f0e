// Calls of the math library: libm on the host, and libdevice or libclc on the device. The device's
// is a bitcode file, of which only the functions that are called are ever parsed.
#include "backend/scalar/scalar.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Target.h>
#include <string.h>

enum {
  // A function is inlined unless its copies would add more instructions than this to a caller.
  MAX_INLINED_INSTRUCTIONS = 4096,
};

static const char *c_name(Opcode opcode) {
  if (opcode == OP_REM) {
    return "fmod";
  }
  return opcode == OP_GAMMA ? "tgamma" : opcode_info(opcode)->name;
}

static LlvmValue call_named(LlvmCode *code, const char *name, LlvmValues operands) {
  return code_call_external(code, name, LLVMTypeOf(operands.at[0]), operands);
}

LlvmValues reals_to_f64(LlvmCode *code, LlvmValues reals) {
  LlvmValues wide = llvm_values_new(code, reals.count);
  for (size_t i = 0; i < reals.count; i++) {
    wide.at[i] = code_resize_real(code, reals.at[i], 64);
  }
  return wide;
}

static LlvmValue call_libm(LlvmCode *code, Opcode opcode, LlvmValues operands) {
  LlvmValue x = operands.at[0];
  if (opcode == OP_RSQRT) {
    return code_fdiv(code, real_like(x, 1), code_intrinsic(code, "llvm.sqrt", operands));
  }
  if (opcode == OP_LGAMMA) { // Plain lgamma sets a global.
    return call_named(code, "lgamma_r", LLVM_VALUES(x, code_stack(code, sizeof(int), sizeof(int))));
  }
  return call_named(code, c_name(opcode), operands);
}

static void read_library(LlvmUnit *unit, const char *path, Opcode opcode) {
  Trap *trap = unit->arena.trap;
  if (!path) {
    trap_raise(trap, STATUS_ENVIRONMENT, NOWHERE,
               "%s in a kernel needs a math library, and neither libdevice nor libclc was found",
               opcode_info(opcode)->name);
  }
  LLVMMemoryBufferRef buffer = NULL;
  char *message = NULL;
  if (LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &message)) {
    const char *reason = arena_format(&unit->arena, "%s", message);
    LLVMDisposeMessage(message);
    trap_raise(trap, STATUS_ENVIRONMENT, NOWHERE, "cannot read the math library %s: %s", path,
               reason);
  }
  const char *doing = arena_format(&unit->arena, "read the math library %s", path);
  if (LLVMGetBitcodeModuleInContext2(unit->code.context, buffer, &unit->library)) {
    LLVMDisposeMemoryBuffer(buffer);
  }
  unit_check(unit, STATUS_ENVIRONMENT, doing);
}

static bool is_libdevice(const LlvmUnit *unit) {
  return LLVMGetNamedFunction(unit->library, "__nv_exp") != NULL;
}

LlvmValue call_device_library(Emitter *emitter, Opcode opcode, LlvmValues operands) {
  LlvmUnit *unit = emitter->unit;
  const char *plain = c_name(opcode);
  bool is_f32 = llvm_bits(operands.at[0]) == 32;
  const char *name = NULL;
  if (is_libdevice(unit)) {
    name = arena_format(&unit->arena, "__nv_%s%s", plain, is_f32 ? "f" : "");
  } else {
    name = arena_format(&unit->arena, "_Z%zu%s%.*s", strlen(plain), plain, (int)operands.count,
                        is_f32 ? "ff" : "dd");
  }
  if (!LLVMGetNamedFunction(unit->library, name)) {
    trap_raise(unit->arena.trap, STATUS_ENVIRONMENT, NOWHERE, "the math library %s has no %s",
               emitter->backend->target.math_library, plain);
  }
  return call_named(emitter->code, name, operands);
}

// Keeps ptxas from seeing that an argument is a constant. It would evaluate the library's .approx
// instructions itself, perhaps not to the hardware's bits. Grids have one axis, so this adds a 0
// that ptxas cannot know.
static LlvmValue hide_constant(LlvmCode *code, LlvmValue real) {
  LlvmValue zero = code_intrinsic(code, "llvm.nvvm.read.ptx.sreg.ctaid.y", NO_LLVM_VALUES);
  LlvmValue bits =
      code_add(code, code_to_bits(code, real), code_resize(code, zero, llvm_bits(real), false));
  return code_from_bits(code, bits, LLVMTypeOf(real));
}

// The host works in f64, as the interpreter does, so that the two give the same bits.
LlvmValue call_library(Emitter *emitter, Opcode opcode, LlvmValues operands) {
  LlvmCode *code = emitter->code;
  unsigned bits = llvm_bits(operands.at[0]);
  if (!code_is_device(code)) {
    return code_resize_real(code, call_libm(code, opcode, reals_to_f64(code, operands)), bits);
  }
  if (!emitter->unit->library) {
    read_library(emitter->unit, emitter->backend->target.math_library, opcode);
  }
  if (LLVMIsConstant(operands.at[0])) {
    operands = llvm_values_concat(code, operands, NO_LLVM_VALUES);
    operands.at[0] = hide_constant(code, operands.at[0]);
  }
  return is_libdevice(emitter->unit) ? call_device_library(emitter, opcode, operands)
                                     : call_libclc(emitter, opcode, operands);
}

static size_t instruction_count(LlvmValue function) {
  size_t count = 0;
  for (LlvmBlock block = LLVMGetFirstBasicBlock(function); block;
       block = LLVMGetNextBasicBlock(block)) {
    for (LlvmValue at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at)) {
      count++;
    }
  }
  return count;
}

// The most calls of the function that any one caller makes. Counting by caller keeps a kernel's
// code the same in a whole module as when it is compiled alone.
static size_t most_uses(Arena *arena, LlvmValue function) {
  Map counts = {.arena = arena};
  size_t most = 0;
  for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
    LlvmValue user = LLVMIsAInstruction(LLVMGetUser(use));
    LlvmValue caller = user ? LLVMGetBasicBlockParent(LLVMGetInstructionParent(user)) : function;
    size_t *count = map_get(&counts, caller);
    if (!count) {
      count = ARENA_NEW(arena, size_t);
      map_put(&counts, caller, count);
    }
    ++*count;
    most = *count > most ? *count : most;
  }
  return most;
}

static void choose_inlining(const LlvmCode *code, LlvmValue function) {
  if (code_has_attribute(function, "noinline")) {
    return;
  }
  size_t uses = most_uses(code->arena, function);
  if (uses <= 1 || (uses - 1) * instruction_count(function) <= MAX_INLINED_INSTRUCTIONS) {
    code_add_attribute(code, function, "alwaysinline");
  } else {
    code_remove_attribute(function, "alwaysinline");
  }
}

// Gives a definition the linkage with which the linker takes it only if it is used.
static void make_optional(LlvmValue global) {
  if (!LLVMIsDeclaration(global)) {
    LLVMSetLinkage(global, LLVMLinkOnceODRLinkage);
  }
}

static bool make_internal(LlvmValue global) {
  bool is_from_library = LLVMGetLinkage(global) == LLVMLinkOnceODRLinkage;
  if (is_from_library) {
    LLVMSetLinkage(global, LLVMInternalLinkage);
  }
  return is_from_library;
}

// Replaces an fmuladd by an fma. LLVM rounds the product of an fmuladd whose factors it knows, so a
// function's result would depend on which of its arguments are constants.
static void always_fuse(const LlvmCode *code, LlvmValue fmuladd) {
  LLVMTypeRef type = LLVMGetReturnType(LLVMGlobalGetValueType(fmuladd));
  unsigned fma = LLVMLookupIntrinsicID("llvm.fma", strlen("llvm.fma"));
  LLVMReplaceAllUsesWith(fmuladd, LLVMGetIntrinsicDeclaration(code->module, fma, &type, 1));
}

static void adopt_function(LlvmUnit *unit, LlvmValue function) {
  size_t length = 0;
  const char *name = LLVMGetValueName2(function, &length);
  if (strncmp(name, "llvm.fmuladd.", strlen("llvm.fmuladd.")) == 0) {
    always_fuse(&unit->code, function);
  } else if (make_internal(function)) {
    choose_inlining(&unit->code, function);
  } else if (LLVMIsDeclaration(function) && !LLVMGetIntrinsicID(function) &&
             strcmp(name, "__nvvm_reflect") != 0) {
    trap_raise(unit->arena.trap, STATUS_ENVIRONMENT, NOWHERE,
               "the math library calls %s, which it does not define", name);
  }
}

bool link_library(LlvmUnit *unit) {
  LLVMModuleRef module = unit->code.module;
  LLVMModuleRef library = unit->library;
  if (!library) {
    return false;
  }
  LLVMSetTarget(library, LLVMGetTarget(module));
  LLVMSetDataLayout(library, LLVMGetDataLayoutStr(module));
  for (LlvmValue at = LLVMGetFirstFunction(library); at; at = LLVMGetNextFunction(at)) {
    make_optional(at);
  }
  for (LlvmValue at = LLVMGetFirstGlobal(library); at; at = LLVMGetNextGlobal(at)) {
    make_optional(at);
  }
  unit->library = NULL;
  LLVMLinkModules2(module, library);
  unit_check(unit, STATUS_ENVIRONMENT, "link the math library");
  for (LlvmValue at = LLVMGetFirstFunction(module); at; at = LLVMGetNextFunction(at)) {
    adopt_function(unit, at);
  }
  for (LlvmValue at = LLVMGetFirstGlobal(module); at; at = LLVMGetNextGlobal(at)) {
    make_internal(at);
  }
  return true;
}
