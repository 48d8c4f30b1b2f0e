// A thread whose sequential loop goes along a whole array takes as many steps as
// the array has elements, so little is gained by making or copying that array in parallel.
#ifndef HEDDLE_PASSES_COMMON_DISTRIBUTION_ROW_LOOPS_H
#define HEDDLE_PASSES_COMMON_DISTRIBUTION_ROW_LOOPS_H

#include "ir/ir.h"

// Whether the op is or holds a `for` or a segop whose count is about this size, or a multiple.
bool counts_to(Op *op, const Value *size);
// Whether a thread makes the op's result about as fast as it could copy it.
bool is_light(const Op *op);

// The sizes of the work in an op of the kernel that threads could share, or none.
typedef Values (*WorkSizes)(Op *op, const Op *kernel);

// Whether all such work only fills or copies arrays that a loop beside it goes along.
bool is_outweighed_by_loops(Arena *arena, const Op *kernel, WorkSizes sizes_of);

#endif
