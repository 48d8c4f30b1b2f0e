// A sweep runs a body once for each element of a tile, with coalesced accesses. It is the part that
// maps, reductions and scans have in common.
//
// Each warp takes one contiguous share of the tile. If that share is whole and the arrays allow, a
// lane takes `width` neighbours at a time, in unrolled rounds of 128-bit accesses with 32-bit
// indices. Otherwise lanes take single elements, in a loop.
#ifndef HEDDLE_PASSES_LOWER_SWEEP_H
#define HEDDLE_PASSES_LOWER_SWEEP_H

#include "ir/analysis/operators.h"
#include "passes/lower/access.h"

enum {
  // Unrolled code stays below about this many instructions.
  MAX_UNROLLED_WEIGHT = 1600,
  // Static shared memory is limited to 48 KiB, and collectives need some.
  MAX_TILE_BYTES = WARP_SIZE * MAX_TUPLE_BYTES,
};

// A run of flat positions. Those from `start + skipped` up to `start + count` are in it.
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
  bool is_aligned; // `start` is a multiple of 32. It must be, if the sweep has columns.
} Span;

// A tile's worth of scalars in shared memory.
typedef struct {
  Value *address;
  Scalar scalar;
} Column;

typedef VECTOR(Column) Columns;

// The body's parameters are the indices and then `inputs`. Its first yields go to `outputs`, or are
// combined by `operator`; its last ones go to `results`; any in between are dropped.
typedef struct {
  const Region *body;
  Values host_sizes;
  size_t items; // For each thread.
  Columns inputs;
  Columns outputs;
  // A commutative operator, or null.
  const Region *operator;
  // In the kernel: what the first yields are if the body fails, or outside the tile.
  Values neutral;
  Values results;
} Sweep;

// How many neighbours a lane of this sweep would like to take at once.
size_t sweep_width(Arena *arena, const Sweep *sweep);
// Returns `carried` combined with this thread's elements; it is empty without an operator.
Values sweep_tile(Kernel *kernel, const Sweep *sweep, Tile tile, Values carried);
// The same, where `items` is how many elements a thread has in flight.
Values sweep_span(Kernel *kernel, const Sweep *sweep, Span span, Values carried);
// Runs the body on one element, whose parameters and `streams` are bound. Returns the scalars that
// it yields, with null for each array, which it has stored.
Values sweep_element(Kernel *kernel, const Sweep *sweep, Streams streams, Value *position);

// The tile that has this number, of those that cover the positions up to `end` from 0.
Tile tile_at(Builder *builder, Value *number, size_t tile_size, Value *end);
// The same from `first`, rounded down so that accesses are aligned. One more tile may be needed.
Tile tile_within(Builder *builder, Value *number, size_t tile_size, Value *first, Value *end);

// Blocked work, where each thread takes `items` neighbours of the tile from shared memory.
typedef struct {
  uint32_t threads;
  size_t items;
} Blocking;

// For an operator on `operands`, with `stored` in shared memory, and code of this weight for each
// element.
Blocking choose_blocking(const Lowering *host, Values operands, Values stored, size_t weight);
Columns shared_columns(Kernel *kernel, Values like, size_t items);
// The thread's own neighbours, as one tuple for each.
Values *load_blocked(Kernel *kernel, Columns columns, size_t items);
void store_blocked(Kernel *kernel, Columns columns, size_t items, const Values *tuples);
// `count` neighbouring tuples, from a slot that is a multiple of their number or of a vector's.
Values *load_tuples(Kernel *kernel, Columns columns, Value *slot, size_t count);
void store_tuples(Kernel *kernel, Columns columns, Value *slot, const Values *tuples, size_t count);
// How many of these fit a vector.
size_t vector_width(Values values);
// One tuple. Columns beyond the tuple's end are left alone.
Values load_tuple(Kernel *kernel, Columns columns, Value *slot);
void store_tuple(Kernel *kernel, Columns columns, Value *slot, Values tuple);

#endif
