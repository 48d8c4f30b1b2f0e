// The part of a sweep that is for a body which reads or yields small rows, such as 3 by 3 matrices.
#ifndef HEDDLE_KERNELS_COMMON_SMALL_ROWS_H
#define HEDDLE_KERNELS_COMMON_SMALL_ROWS_H

#include "kernels/common/sweep.h"

// The warp's `stage` for the sweeps of the kernel's op. It has no address if they need none.
Pointer small_row_stage(Kernel *k);
// Whether the op's algorithm moves the rows that it reads of this array through that stage.
bool stages_small_rows(Arena *arena, const Op *op, Value *array);
// Whether the sweep has a stage, and rows to pass through it.
bool has_small_rows(Arena *arena, const Sweep *sweep);
// Whether the arrays that it reads rows of are dense.
Host small_rows_are_dense(HostCode *host, const Sweep *sweep);
// For such a sweep: runs the body on the warp's share of a tile, which is whole, from slot `share`.
void sweep_small_rows(Kernel *k, const Sweep *sweep, Tile tile, Value *share);

#endif
