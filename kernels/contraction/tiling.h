// Finds what the threads of a kernel could share while they run the same loop.
//
// The kernel's axes fall into *rows*, *columns* and a *batch*, such that some of the loop's reads
// are the same for all rows, or for all columns. A block then takes a tile of rows and columns, and
// makes each such read once. In a matrix product there are both; in n-body, only columns.
#ifndef HEDDLE_KERNELS_CONTRACTION_TILING_H
#define HEDDLE_KERNELS_CONTRACTION_TILING_H

#include "ir/analysis/affine.h"

typedef enum {
  SIDE_ROWS,
  SIDE_COLUMNS,
  SIDE_NEITHER,
} Side;

// A scalar of the loop's body that depends on the counter, and on one side at most. The block
// computes it once, and keeps it in shared memory.
typedef struct {
  Value *value;
  Side side;
  Ops ops;            // Those that compute it from the indices and the counter.
  bool is_along_loop; // Its values for consecutive counters are neighbours in memory.
} Staged;

typedef struct {
  Values indices;
  IndexSet sides[SIDE_NEITHER + 1]; // The last is the batch.
  const Op *loop;                   // A `for` or a segreduce, which may be the kernel itself.
  Value *count;
  Value *counter;
  VECTOR(Staged) staged;
  Ops fixed; // What comes before the loop, and what is the same in each of its iterations.
  Ops steps; // The rest of its body, less what only staged values need.
} Tiling;

// For a segreduce, or a segmap with a loop in it. Returns null if nothing could be shared.
Tiling *find_tiling(Arena *arena, const Op *kernel);
// Those of the values, one for each axis, whose axes are in the set.
Values values_in_axes(Arena *arena, Values values, IndexSet axes);
size_t staged_bytes(const Tiling *tiling);

#endif
