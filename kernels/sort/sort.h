// Runs a `sort` or a `topk` by sorting networks in shared memory, and merges of their results.
#ifndef HEDDLE_KERNELS_SORT_SORT_H
#define HEDDLE_KERNELS_SORT_SORT_H

#include "kernels/sort/key.h"
#include "kernels/vocabulary/kernel.h"

// It allocates the results. An op that is not marked #[in_block] is rejected.
void lower_ordering(HostCode *host, Op *op);

#endif
