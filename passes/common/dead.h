// Removes dead code, for the passes that leave some. dead.c describes how.
#ifndef HEDDLE_PASSES_COMMON_DEAD_H
#define HEDDLE_PASSES_COMMON_DEAD_H

#include "ir/ir.h"

void remove_dead_code(Function *function, Arena *scratch);
// Leaves in an op's first region only the roots, and what they and the yields need. Other effects
// go, except for the asserts and checks in or before a loop that is left, and that only they may
// end.
void slice_body(const Op *owner, Ops roots, Arena *scratch);

#endif
