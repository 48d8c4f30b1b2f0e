// What a program means: the interpreter's results, with sums of 16-bit floats kept in f32.
#ifndef HEDDLE_API_REFERENCE_H
#define HEDDLE_API_REFERENCE_H

#include "ir/interpret.h"

// Takes what `interpret` does, and leaves the entry's module as it is.
void reference_run(Arena *arena, const Function *entry, const HostValue *arguments,
                   HostValue *results);

#endif
