// The scalar ops, for host and device alike. They compute what ir/scalar.c does for every operand,
// so none of them may leave a case to LLVM's poison.
#ifndef HEDDLE_BACKEND_SCALAR_SCALAR_H
#define HEDDLE_BACKEND_SCALAR_SCALAR_H

#include "backend/emitter.h"

LlvmValue generate_scalar(Emitter *emitter, const Op *op);

// integer.c: ops on integers, bools and pointers.
LlvmValue generate_integer(LlvmCode *code, Opcode opcode, bool is_signed,
                           const LlvmValue *operands);

// real.c
LlvmValue generate_real(Emitter *emitter, Opcode opcode, Scalar type, LlvmValues operands);

// half.c. A float's working form is itself for f32 and f64, and an f32 for the 16-bit types.
LlvmValue real_to_working(LlvmCode *code, Scalar type, LlvmValue value);
// Rounds an f32 or an f64 to any float type, once.
LlvmValue real_from_working(LlvmCode *code, Scalar type, LlvmValue real);
// Takes and gives the bits of f16 or bf16, and rounds once.
LlvmValue half_fma(LlvmCode *code, Scalar type, LlvmValues halves);

// library.c: the ops with TRAIT_LIBRARY that are a function of C's, on f32 or f64.
LlvmValue call_library(Emitter *emitter, Opcode opcode, LlvmValues operands);
// The device library's function as it is, once call_library has read the file.
LlvmValue call_device_library(Emitter *emitter, Opcode opcode, LlvmValues operands);
LlvmValues reals_to_f64(LlvmCode *code, LlvmValues reals);
// Brings in what device code has called, and returns whether there was anything.
bool link_library(LlvmUnit *unit);

// libclc.c
LlvmValue call_libclc(Emitter *emitter, Opcode opcode, LlvmValues operands);

#endif
