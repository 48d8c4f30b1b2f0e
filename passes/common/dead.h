// Removes dead code, for the passes that leave some. dead.c describes how.
#ifndef HEDDLE_PASSES_COMMON_DEAD_H
#define HEDDLE_PASSES_COMMON_DEAD_H

#include "ir/ir.h"

void remove_dead_code(Function *function, Arena *scratch);

#endif
