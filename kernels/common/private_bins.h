// Private copies of a histogram's bins, which each block keeps in shared memory and adds to the
// real ones at its end. Few bins get up to 32 copies, interleaved so that each lane has a bank to
// itself and equal keys do not collide.
#ifndef HEDDLE_KERNELS_COMMON_PRIVATE_BINS_H
#define HEDDLE_KERNELS_COMMON_PRIVATE_BINS_H

#include "kernels/thread/accumulate.h"

// For a kernel that has other work to do: gives its blocks private bins, if they repay it at
// launch, after any dynamic shared memory that it has so far. All threads must reach the kernel's
// end.
void privatise_histograms(Kernel *k);

// The rest is for a kernel that decides for itself.

// What all the histograms of a kernel need for one copy.
typedef struct {
  Host bins;
  Host bytes;
  int64_t lock_bytes; // For all copies.
} BinFootprint;

// The accumulators from outside that the op contributes scalars to through an operator.
Values find_histograms(Arena *arena, const Op *op);
// A copy leaves out the first `segment_axes` axes of the bins.
BinFootprint measure_histograms(HostCode *host, Values handles, size_t segment_axes);
// How many copies all of the op's elements pay for.
Host affordable_copies(HostCode *host, const Op *op, BinFootprint footprint);
// The bytes of dynamic shared memory that are left for bins.
Host room_for_bins(HostCode *host, BinFootprint footprint);
// A power of two from 1 to 32.
Host round_copies(HostCode *host, Host most);
// Gives the block copies of the bins whose leading indices are `segment`, and returns this lane's.
// They are ready after a barrier. With no copies it takes no memory.
Accumulator *begin_private_bins(Kernel *k, Value *handle, Host copies, Values segment);
// The same with one copy of a *slab*: `length` bins of a vector, from `first` on. Contributions to
// the others are dropped.
Accumulator *begin_private_slab(Kernel *k, Value *handle, Value *first, Host length);

#endif
