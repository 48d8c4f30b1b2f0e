// A *sweep* runs a body once for each element of a tile, with coalesced accesses. It is the part
// that maps, reductions and scans have in common, and does the work of CUB's BlockLoad and
// BlockStore with the user's code fused in.
#ifndef HEDDLE_KERNELS_COMMON_SWEEP_H
#define HEDDLE_KERNELS_COMMON_SWEEP_H

#include "ir/analysis/operators.h"
#include "kernels/common/reads.h"

enum {
  // Unrolled code stays below about this many instructions.
  MAX_UNROLLED_WEIGHT = 1600,
  // Static shared memory is limited to 48 KiB, and collectives need some.
  MAX_TILE_BYTES = WARP_SIZE * MAX_TUPLE_BYTES,
  // How many elements a lane has in flight where a stretch cannot be read in vectors.
  SINGLE_ROUNDS = 4,
};

// The flat positions that a block takes at once: those from `start + skipped` up to `start +
// count`. A *slot* is a position's i32 distance from `start`.
typedef struct {
  Value *start;   // An i64 multiple of 32.
  Value *skipped; // An i32, or null for none.
  Value *count;   // An i32, at most the block's size times the items.
} Tile;

// Any number of flat positions, shared by any number of threads. All but `start` are i32.
typedef struct {
  Value *start;
  Value *count; // At most 2^30.
  Value *lane;
  Value *lanes;
  bool starts_aligned; // `start` is a multiple of 32. It must be, if there are inputs or outputs.
  Value *segment;      // Null, or the number of the one segment that has all the positions.
} Stretch;

// The body's parameters are the indices and then `inputs`. Its first yields go to `outputs`, or are
// combined by `operator`; its last ones go to `results`; any in between are dropped.
typedef struct {
  const Region *body;
  Hosts sizes;     // Of the op's space.
  size_t items;    // For each thread.
  Pointers inputs; // These two are in shared memory, and indexed by slot.
  Pointers outputs;
  const Region *operator; // A commutative operator, or null.
  Values neutral;         // What the first yields are if the body fails, or outside the tile.
  Values results;         // Of the op.
  Pointer stage;          // If it has an address, small rows pass through it. See small_rows.h.
  bool follows_splits;    // Whether its runs may read through divisions of the index. See splits.h.
} Sweep;

// The tile that has this number, of those that cover the positions up to `end` from 0.
Tile tile_at(Kernel *k, Value *number, size_t tile_size, Value *end);
// The same from `first`, rounded down so that accesses are aligned. One more tile may be needed.
Tile tile_within(Kernel *k, Value *number, size_t tile_size, Value *first, Value *end);

// How many neighbours a lane of this sweep would like to take at once.
size_t sweep_width(Arena *arena, const Sweep *sweep);
// Whether the arrays allow that.
Host sweep_takes_runs(HostCode *host, const Sweep *sweep);
// Returns `carried` combined with this thread's elements; it is empty without an operator.
Values sweep_tile(Kernel *k, const Sweep *sweep, Tile tile, Values carried);
// The same, where `items` is how many elements a thread has in flight.
Values sweep_stretch(Kernel *k, const Sweep *sweep, Stretch stretch, Values carried);
// Runs the body on one element, whose parameters and `reads` are bound. Returns the scalars that it
// yields, with null for each array, which it has stored.
Values sweep_element(Kernel *k, const Sweep *sweep, AffineReads reads, Value *position);

#endif
