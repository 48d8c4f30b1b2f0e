// The ways to run a segmap. Its results are already allocated.
#ifndef HEDDLE_PASSES_LOWER_MAP_H
#define HEDDLE_PASSES_LOWER_MAP_H

#include "passes/lower/sweep.h"

// transpose.c
void lower_by_transposing(Lowering *host, Op *segmap, const Sweep *sweep, Streams across);

// tiled.c. Returns false, having done nothing, if the op has nothing to share.
bool lower_by_tiling(Lowering *host, const Op *segmap);

// histogram.c
void lower_histograms(Lowering *host, Op *segmap, Sweep sweep, Values handles);

#endif
