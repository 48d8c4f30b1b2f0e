// The simplifier. It is a pass, and `fuse` and `lower` also run it on the code that they write.
#ifndef HEDDLE_PASSES_COMMON_SIMPLIFY_SIMPLIFY_H
#define HEDDLE_PASSES_COMMON_SIMPLIFY_SIMPLIFY_H

#include "ir/ir.h"

// Frees all that is in `scratch`, once for each round.
void simplify_function(Function *function, Arena *scratch);

#endif
