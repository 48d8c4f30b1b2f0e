// Sweeps a share of a tile that cannot be read in vectors, with several loads in flight.
#ifndef HEDDLE_KERNELS_COMMON_BATCHES_H
#define HEDDLE_KERNELS_COMMON_BATCHES_H

#include "kernels/common/sweep.h"

// Whether the body may run again for an element, since it has no effect and cannot fail.
bool only_reads(const Region *body);
// Whether the sweep only fills its outputs, with a body that only reads and cannot fail.
bool suits_batches(const Sweep *sweep);
// Takes a lane's slots, which are a warp's width apart, from `first` on.
void sweep_in_batches(Kernel *k, const Sweep *sweep, Tile tile, Value *first);

#endif
