// Runs an op whose threads can share what their loops read, as in a matrix product. tiling.h finds
// that out, and choice.h says which tiles are cheapest and what they cost.
#ifndef HEDDLE_KERNELS_CONTRACTION_CONTRACTION_H
#define HEDDLE_KERNELS_CONTRACTION_CONTRACTION_H

#include "kernels/contraction/choice.h"
#include "kernels/vocabulary/kernel.h"

// The results are already allocated. Returns false, having emitted nothing, unless the op is marked
// #[tiled] and can be. The geometry among its `tiles` must be bound to a literal, since each has a
// launcher of its own.
bool lower_by_tiling(HostCode *host, const Op *op);
// How many the op has to choose from, which is none if it is not tiled.
size_t count_geometries(Arena *arena, const Op *op);

#endif
