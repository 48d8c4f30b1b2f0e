// The scalar ops, for host and device alike. They compute what ir/scalar.c does for every operand,
// so none of them may leave a case to LLVM's poison.
#ifndef HEDDLE_BACKEND_SCALAR_SCALAR_H
#define HEDDLE_BACKEND_SCALAR_SCALAR_H

#include "backend/emitter.h"

Term generate_scalar(Emitter *emitter, const Op *op);

// integer.c: ops on integers, bools and pointers.
Term generate_integer(Code *code, Opcode opcode, bool is_signed, const Term *operands);

// real.c
Term generate_real(Emitter *emitter, Opcode opcode, Scalar type, Terms operands);

// half.c. A float's working form is itself for f32 and f64, and an f32 for the 16-bit types.
Term real_to_working(Code *code, Scalar type, Term value);
// Rounds an f32 or an f64 to any float type, once.
Term real_from_working(Code *code, Scalar type, Term real);
// Takes and gives the bits of f16 or bf16, and rounds once.
Term half_fma(Code *code, Scalar type, Terms halves);

// library.c: the ops with TRAIT_LIBRARY that are a function of C's, on f32 or f64.
Term call_library(Emitter *emitter, Opcode opcode, Terms operands);
// The device library's function as it is, once call_library has read the file.
Term call_device_library(Emitter *emitter, Opcode opcode, Terms operands);
Terms reals_to_f64(Code *code, Terms reals);
// Brings in what device code has called, and returns whether there was anything.
bool link_library(Unit *unit);

// libclc.c
Term call_libclc(Emitter *emitter, Opcode opcode, Terms operands);

#endif
