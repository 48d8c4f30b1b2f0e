// Runs a `sort` or a `topk` whose rows a block can handle in shared memory.
#ifndef HEDDLE_KERNELS_SORT_SORT_H
#define HEDDLE_KERNELS_SORT_SORT_H

#include "kernels/sort/key.h"
#include "kernels/vocabulary/kernel.h"

// It allocates the results. An op that is not marked #[in_block] is rejected.
void lower_ordering(HostCode *host, Op *op);

#endif
