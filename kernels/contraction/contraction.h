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

// Inside a team, each thread may take a square of points, and read what they share once.

enum {
  DIRECT_SIDE = 4,
  // That is worth it if each would have this many points anyway.
  MIN_DIRECT_POINTS = 4,
};

// Null unless the team's segop is a light contraction with rows, and has no check.
const Tiling *find_direct_tiling(Arena *arena, const Op *segop);
// For a team of this many threads, which is an i32, as its lanes are. The op's points must fit one
// too, and its results are bound.
Value *repays_direct_tiles(Kernel *k, const Tiling *tiling, Value *threads);
void contract_directly(Kernel *k, const Tiling *tiling, Value *lane, Value *threads);

#endif
