// What the files of the tiled kernel share. contraction.c explains the algorithm.
#ifndef HEDDLE_KERNELS_CONTRACTION_INTERNAL_H
#define HEDDLE_KERNELS_CONTRACTION_INTERNAL_H

#include "kernels/common/collectives.h"
#include "kernels/contraction/geometry.h"

// How the host divides a contraction among blocks. A side's *positions* number the points of its
// axes. They fit an i32, and so do the steps.
typedef struct {
  const Tiling *tiling;
  Hosts sizes[SIDE_NEITHER + 1];
  Host lengths[SIDE_NEITHER]; // How many positions there are.
  Hosts counts;
  Host steps;
  Hosts strides; // Of the results.
  // The rest depends on the geometry.
  Host tiles[SIDE_NEITHER];
  Host share;     // The steps for each block, which are whole stages,
  Host splits;    // and so the blocks that sum one tile.
  Host span;      // In a fold: the tiles along the columns for each block, which is 1 if it splits,
  Host groups;    // and so the blocks that fold one row.
  Host *has_runs; // For each staged value: whether its runs are aligned, and so can be vectors.
} TiledLaunch;

// A block's tile, as one thread sees it. A *place* is a distance from the tile's start. All the
// values but the bool are i32.
typedef struct {
  const TiledLaunch *launch;
  const Tiling *tiling;
  TileGeometry geometry;
  Value *start[SIDE_NEITHER];    // A position.
  Value *room[SIDE_NEITHER];     // The positions from there on, which may be more than the tile's.
  Value *lane[SIDE_NEITHER + 1]; // The thread's number among those along each side.
  Value *slice;
  Value *has_points; // Whether any of its register tile is in the space.
  Value *split;      // Which of the blocks that sum the tile it is.
  Pointer memory;    // To the bytes of shared memory.
} TiledBlock;

// An ATTEMPT at whose closing brace the whole block ends if any of its threads has failed. So no
// code runs on what that thread left undone.
#define BLOCK_ATTEMPT(k, may_fail, ...)                                                            \
  for (Value *has_failed = boolean(k, true); has_failed;                                           \
       end_block_if_any(k, may_fail, has_failed), has_failed = NULL)                               \
    for (Nesting nesting = attempt_begin(k, may_fail, VARS(VAR(has_failed), __VA_ARGS__));         \
         attempt_next(k, &nesting); has_failed = boolean(k, false))

// places.c

void end_block_if_any(Kernel *k, bool may_fail, Value *has_failed);
void lower_each(Kernel *k, Ops ops);
// With a point's indices bound: the first runs a step, whose counters and staged values are bound
// too, and gives the new totals. The second runs all of the kernel's body but its loop.
Values step_point(Kernel *k, const Tiling *tiling, Values totals);
void finish_point(Kernel *k, const Tiling *tiling, Values totals);
// For a number that is not negative, and a power of two.
Division divide_by_power(Kernel *k, Value *number, size_t power);
// How many of a thread's items along a side are neighbours.
size_t item_run(TileGeometry geometry, Side side);
// A point's row or column in the register tile, or 0 for the batch.
size_t item_of(TileGeometry geometry, Side side, size_t point);
Value *item_place(Kernel *k, const TiledBlock *block, Side side, size_t item);
// These bind the contraction's indices on one side, and its counters.
void bind_place(Kernel *k, const TiledBlock *block, Side side, Value *place);
void bind_step(Kernel *k, const TiledBlock *block, Value *step);

// stages.c

// The steps that are in shared memory together. All are i32.
typedef struct {
  Value *first;
  Value *left;   // The block's steps from there on, which may be more than a stage's.
  Value *buffer; // 0 or 1.
} TileStage;

Host runs_are_aligned(HostCode *host, const TiledLaunch *launch, const Staged *staged);
// Reads what this thread's cells are made from. The second gives zeros of the same types.
Values fetch_stage(Kernel *k, const TiledBlock *block, TileStage stage);
Values nothing_fetched(Kernel *k, const TiledBlock *block);
void store_stage(Kernel *k, const TiledBlock *block, TileStage stage, Values fetched);

// Steps of a stage that are unrolled together. They are a power of two, and start at a multiple.
typedef struct {
  TileStage stage;
  Value *first;
  size_t count;
} StepGroup;

// What the staged value with this number is for each of the thread's items, at one of those steps.
Values load_items(Kernel *k, const TiledBlock *block, size_t number, StepGroup group, size_t ahead);

// sums.c

// Runs the loops, and gives the outermost one's results for one point after another.
Values sum_tile(Kernel *k, const TiledBlock *block);

// totals.c

// If several blocks sum the tile, gives the last of them the totals of all. Returns whether this
// block goes on with the tile, whose number among all is given.
Value *merge_splits(Kernel *k, const TiledBlock *block, Value *number, Values *totals);
// Each runs the epilogue on the tile. The first stores the results. The second combines each row's,
// after `folded`, and the third stores those when the block has no more tiles.
void store_tile(Kernel *k, const TiledBlock *block, Values totals);
Values fold_tile(Kernel *k, const TiledBlock *block, Values totals, Values folded);
void store_folded(Kernel *k, const TiledBlock *block, Value *row_tile, Value *group, Values folded);

#endif
