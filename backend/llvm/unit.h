// One LLVM module on its way to machine code, with everything that LLVM needs for that. Units share
// nothing, so any number may be compiled at once.
#ifndef HEDDLE_BACKEND_LLVM_UNIT_H
#define HEDDLE_BACKEND_LLVM_UNIT_H

#include "backend/llvm/code.h"
#include "support/bytes.h"

#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>

typedef struct {
  LlvmCode code;
  Arena arena;
  LLVMTargetMachineRef machine;
  LLVMModuleRef library;          // The math library, from when it is read until it is linked.
  LLVMMemoryBufferRef output;     // What unit_emit made, unless someone has taken it.
  char *printed;                  // What unit_print made.
  char error[TRAP_MESSAGE_BYTES]; // The first that LLVM has reported, or empty.
} LlvmUnit;

typedef struct {
  unsigned architecture;  // 0 for the host.
  size_t parameter_bytes; // The most that a kernel takes.
} LlvmTarget;

// Registers the targets, once. Only code that uses LLVM without a unit has to call it.
void unit_start_llvm(void);
// Calls `body` with an empty unit, and releases that afterwards, also if an error is raised.
void unit_run(Trap *trap, LlvmTarget machine, void (*body)(LlvmUnit *unit, void *data), void *data);

// Raises the error that LLVM has reported in the unit, if there is one.
void unit_check(const LlvmUnit *unit, Status blame, const char *doing);
// Raises and consumes an error, if it is one.
void raise_llvm_error(Trap *trap, LLVMErrorRef error, const char *doing);

void unit_verify(LlvmUnit *unit);
// The passes are written as for `opt`.
void unit_optimize(LlvmUnit *unit, const char *passes);
// Turns off the code generator's own optimisations, for all that is emitted later.
void unit_hurry_code_generator(LlvmUnit *unit);
// Leaves PTX or an object file in `output`.
void unit_emit(LlvmUnit *unit);
// The same as a copy, with a zero byte after it.
Bytes unit_emit_bytes(LlvmUnit *unit, Arena *arena);
const char *unit_print(LlvmUnit *unit);

#endif
