// Runs a segfilter.
#ifndef HEDDLE_KERNELS_FILTER_FILTER_H
#define HEDDLE_KERNELS_FILTER_FILTER_H

#include "kernels/vocabulary/kernel.h"

// Its body must not need the heap. If it has no elements, nothing is launched, and the count is not
// written.
void lower_segfilter(HostCode *host, Op *segfilter);

#endif
