// Moves an update below the uses of its array's old contents. delay.c describes how.
#ifndef HEDDLE_PASSES_AVOID_COPIES_DELAY_H
#define HEDDLE_PASSES_AVOID_COPIES_DELAY_H

#include "ir/analysis/copies.h"
#include "passes/common/pass.h"

// The op overwrites the array, or holds one that does. Returns whether any code has changed. No
// op is removed, and no array is replaced, so the analysis can still be asked about them.
// Nothing in the arena is needed afterwards.
bool delay_update(Pass *pass, Arena *arena, const CopyAnalysis *analysis, Op *op, Value *array);

#endif
