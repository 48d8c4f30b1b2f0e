// The map that transposes what it reads.
#ifndef HEDDLE_KERNELS_MAP_TRANSPOSE_H
#define HEDDLE_KERNELS_MAP_TRANSPOSE_H

#include "kernels/common/sweep.h"

// For an op whose results are allocated. `across` is that of its AccessPattern, and is not empty.
void map_by_transposing(HostCode *host, Op *segmap, const Sweep *sweep, AffineReads across);

#endif
