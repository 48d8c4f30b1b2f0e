// Estimates how well a kernel's memory accesses would coalesce with each of its axes on the lanes.
#ifndef HEDDLE_IR_ANALYSIS_COALESCING_H
#define HEDDLE_IR_ANALYSIS_COALESCING_H

#include "ir/analysis/affine.h"

// For each axis, how many of a thread's accesses jump through memory along it. One in a loop counts
// several times.
typedef struct {
  uint64_t along[MAX_RANK];
} StridedAccesses;

// Counts reads and contributions, and not the writing of results. Arrays are taken as row-major
// unless they are views. If `rewriter` is not null, it gives the arrays that the kernel will read
// in place of its present ones.
StridedAccesses count_strided_accesses(Arena *arena, const Op *segop, const Rewriter *rewriter);
// How the address of an element, or of a row, follows the indices of the analysed region.
Motion address_motion(const AffineAnalysis *affine, Value *array, Values position);

#endif
