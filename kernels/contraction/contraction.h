// Runs a segmap whose threads can share what their loops read, as in a matrix product.
#ifndef HEDDLE_KERNELS_CONTRACTION_CONTRACTION_H
#define HEDDLE_KERNELS_CONTRACTION_CONTRACTION_H

#include "kernels/contraction/tiling.h"
#include "kernels/vocabulary/kernel.h"

// The results are already allocated. Returns false, having emitted nothing, if it cannot be tiled.
bool lower_by_tiling(HostCode *host, const Op *segmap);

#endif
