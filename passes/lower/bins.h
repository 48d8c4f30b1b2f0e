// Private copies of a histogram's bins, which each block keeps in shared memory and adds to the
// real ones at its end. Few bins get up to 32 copies, interleaved so that each lane has a bank to
// itself and equal keys do not collide.
#ifndef HEDDLE_PASSES_LOWER_BINS_H
#define HEDDLE_PASSES_LOWER_BINS_H

#include "passes/lower/lower.h"

// What all the histograms of a kernel need for one copy.
typedef struct {
  Value *bins;
  Value *bytes;
  int64_t lock_bytes; // For all copies.
} Footprint;

// The accumulators from outside that the op contributes scalars to through an operator.
Values find_histograms(Lowering *host, const Op *op);
// A copy leaves out the first `segment_axes` axes of the bins.
Footprint measure_histograms(Lowering *host, Values handles, size_t segment_axes);
// How many copies all of the op's elements pay for.
Value *affordable_copies(Lowering *host, const Op *op, Footprint footprint);
// The bytes of dynamic shared memory that are left for bins.
Value *room_for_bins(Builder *builder, Footprint footprint);
// A power of two from 1 to 32.
Value *round_copies(Builder *builder, Value *most);
// Gives the block copies of the bins whose leading indices are `segment`, and returns this lane's.
// They are ready after a barrier. With no copies it takes no memory.
Accumulator *begin_private_bins(Kernel *kernel, Value *handle, Value *copies, Values segment);

#endif
