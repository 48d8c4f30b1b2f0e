// The kernels of a segmap that contributes to histograms.
#ifndef HEDDLE_KERNELS_HISTOGRAM_HISTOGRAM_H
#define HEDDLE_KERNELS_HISTOGRAM_HISTOGRAM_H

#include "kernels/common/sweep.h"

// For an op that needs no scratch, and whose results are allocated. `sweep` is that of a plain map,
// and `handles` are from find_histograms.
void lower_histograms(HostCode *host, Op *segmap, Sweep sweep, Values handles);

#endif
