// Finds the deferred reads of the host that kernels may repeat, in place of reading a cell.
#ifndef HEDDLE_PASSES_DEFER_READS_H
#define HEDDLE_PASSES_DEFER_READS_H

#include "ir/ir.h"

// Gives a set of ops.
Map find_repeatable_reads(Arena *arena, const Function *function, const Map *deferred);

#endif
