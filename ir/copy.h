// Copies code from one module to another, exactly as it stands.
#ifndef HEDDLE_IR_COPY_H
#define HEDDLE_IR_COPY_H

#include "ir/ir.h"

// Fills an empty module, which shares no memory with the original. Given an entry, it copies only
// that and what it calls, and the result does not depend on the rest. The original is only read.
void module_copy(Module *copy, const Module *original, const Function *entry, Arena *scratch);
// Adds a copy of one function to a module. The functions that it calls are copied too, unless they
// are in that module already, or `callees` has copies of them from an earlier call.
Function *function_copy(Module *module, const Function *original, Map *callees, Arena *scratch);
// Makes a function whose body is a copy of the ops. Its parameters stand for `parameters`, which
// must list every value that the ops take from outside, and each array's sizes before the array.
// The function is in the module's memory but not in its list, and it borrows its names and its
// callees from the ops.
Function *outline_ops(Module *module, Ops ops, Values parameters, Arena *scratch);

#endif
