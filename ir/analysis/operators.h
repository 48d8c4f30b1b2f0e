// What decides how a reduction's, scan's or histogram's operator can run in parallel.
#ifndef HEDDLE_IR_ANALYSIS_OPERATORS_H
#define HEDDLE_IR_ANALYSIS_OPERATORS_H

#include "ir/ir.h"

enum {
  // One warp's elements must fit in shared memory.
  MAX_TUPLE_BYTES = 1280
};

size_t tuple_bytes(Values scalars);
// Whether it gives the same bits however its operands are grouped, since it rounds nothing.
bool operator_is_exact(const Region *operator_region);
// Whether it is a contribution to an accumulator whose operator is not exact.
bool contribution_rounds(const Op *op);
// Whether it provably gives the same with its two operands swapped.
bool operator_commutes(const Region *combine);
// Whether an accumulator's operator uses the indices of its bin.
bool uses_bin_indices(Arena *arena, const Op *open);

#endif
