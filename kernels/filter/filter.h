// Runs a filter.
#ifndef HEDDLE_KERNELS_FILTER_FILTER_H
#define HEDDLE_KERNELS_FILTER_FILTER_H

#include "kernels/vocabulary/kernel.h"

// The last two are the scan's contributions.
void lower_compaction(HostCode *host, Op *segscan, const Op *survivors, const Op *count);

#endif
