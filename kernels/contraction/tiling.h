// Recognises a *contraction*: a kernel whose points run the same loop, and could share what it
// reads. Its body is the user's code, in which this finds the parts of a matrix product:
//
//   segmap(b, n, m) |s, i, j| {               a batch, rows and columns
//     sum = segreduce(k; init: 0) |l| {       the tiled loop, which may also be a `for`
//       x = relu(xs[s, i, l])                 staged: the same for all columns
//       y = ys[l, j]                          staged: the same for all rows
//       yield mul(x, y)                       a step, with the operator
//     } |a, b| { yield add(a, b) }
//     yield add(sum, bias[j])                 the epilogue
//   }
//
// Each side may be several axes. A product with a vector has no rows, and in n-body not even the
// columns have staged values. The tiled loop may be inside `for` loops whose counts depend only on
// the batch. If the kernel is a segreduce, it *folds* what the epilogue gives along the columns.
#ifndef HEDDLE_KERNELS_CONTRACTION_TILING_H
#define HEDDLE_KERNELS_CONTRACTION_TILING_H

#include "ir/analysis/affine.h"

typedef enum {
  SIDE_ROWS,
  SIDE_COLUMNS,
  SIDE_NEITHER,
} Side;

// A read whose last index is some index of the contraction, plus what does not change with that.
typedef struct {
  const Op *op;
  AffineForm last;
} RunRead;

// A scalar of the loop's body that depends on the counter, and on one side at most. A block
// computes it once for each place and step, and keeps it in shared memory.
typedef struct {
  Value *value;
  Side side;
  Ops ops;            // Those that compute it, and the checks that they may rely on.
  Values reads;       // What those of them give that read memory.
  bool is_along_loop; // Its values for consecutive steps are neighbours in memory.
  // The index that moves from one neighbour to the next, and all the reads that depend on it. There
  // are none unless each could take several neighbours at once.
  Value *moving;
  VECTOR(RunRead) runs;
} Staged;

// A loop on the way to the steps, with the code that comes before it.
typedef struct {
  const Op *loop;
  Ops uniform; // The same for a whole tile.
  Ops fixed;   // The rest.
} TiledLevel;

typedef struct {
  const Op *kernel;
  Values indices;
  IndexSet sides[SIDE_NEITHER + 1]; // The last is the batch.
  // From the outside in. The last is the tiled loop, and its code includes what is the same in all
  // steps.
  VECTOR(TiledLevel) levels;
  // The tiled loop may be a perfect nest, whose steps are numbered in row-major order.
  Values counts;
  Values counters;
  const Region *body; // The innermost.
  VECTOR(Staged) staged;
  Ops steps;   // What is left of the body.
  bool splits; // The steps may be divided into stretches, whose totals are combined in order.
  bool commutes;
} Tiling;

// Both return null if nothing could be shared. The first is for a segmap or a segreduce that has
// the loop in its body, where no other is tried if one is marked #[tiled]. The second is for a
// segreduce whose last axis is the loop.
Tiling *find_tiling(Arena *arena, const Op *kernel);
Tiling *find_tiling_of_segments(Arena *arena, const Op *segreduce);

// For a kernel that is about to lose its tokens and its other inner segops. It leaves #[tiled] on
// just the kernel and the loops that tiles take, so that the same ones are found again, or else on
// nothing.
void mark_tiling(Arena *arena, Op *kernel);

const Op *tiled_loop(const Tiling *tiling);
// What the outermost loop gives for each point.
Values tiled_totals(const Tiling *tiling);
bool tiling_folds(const Tiling *tiling);
bool any_can_fail(Ops ops);
// Whether a staged value or a step has a check.
bool stages_can_fail(const Tiling *tiling);
// Whether the op is one of those whose results are a Staged's `reads`.
bool op_is_read(const Op *op);
// Those of the values, one for each axis, whose axes are in the set.
Values values_in_axes(Arena *arena, Values values, IndexSet axes);

#endif
