// A map whose body has a segop of a length that varies from one point to the next.
#ifndef HEDDLE_KERNELS_RAGGED_RAGGED_H
#define HEDDLE_KERNELS_RAGGED_RAGGED_H

#include "kernels/vocabulary/kernel.h"

// The #[ragged] op in a segmap's body, or null.
Op *ragged_op_of(const Op *segmap);
// For a segmap that has one. It allocates the results.
void lower_ragged(HostCode *host, Op *segmap);

#endif
