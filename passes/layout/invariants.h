// Transposes once, before a loop of the host, the arrays that each of its launches would.
#ifndef HEDDLE_PASSES_LAYOUT_INVARIANTS_H
#define HEDDLE_PASSES_LAYOUT_INVARIANTS_H

#include "passes/common/pass.h"

// The kernels must have their final order of axes.
void transpose_before_loops(Pass *pass, Function *function);

#endif
