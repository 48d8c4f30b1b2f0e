// Threads and blocks combining tuples with an operator. Each function here is one op of the kernel
// level, which ir/ops.h specifies and backend/device/ writes out. All keep the order of operands.
#ifndef HEDDLE_KERNELS_COMMON_COLLECTIVES_H
#define HEDDLE_KERNELS_COMMON_COLLECTIVES_H

#include "kernels/thread/thread.h"

// An operator in one kernel. If it is segmented, its tuples start with a bool that says that a
// segment starts among the elements that they stand for; the rest then covers the last segment.
typedef struct {
  Kernel *kernel;
  const Region *region; // Null if each scalar is combined by `opcode`.
  Opcode opcode;
  Values neutral;
  bool is_segmented;
} Combiner;

// The operator of a segreduce or a segscan.
Combiner combiner_of(Kernel *k, const Op *op, bool is_segmented);
// An operator on one integer whose neutral element is 0, such as OP_ADD.
Combiner combiner_for(Kernel *k, Opcode opcode, Scalar scalar);
// The same operator on tuples that have no flag.
Combiner unsegmented(Combiner combiner);
// A tuple with its flag put on or taken off. Neither changes it if the operator is not segmented.
Values with_flag(Combiner combiner, Value *flag, Values tuple);
Values without_flag(Combiner combiner, Values tuple);

// In one thread.
Values combine(Combiner combiner, Values left, Values right);
Values combine_all(Combiner combiner, const Values *tuples, size_t count);

typedef struct {
  Values before; // The combination of the threads before this one.
  Values total;  // Of all threads.
} Scanned;

// cub::BlockScan::ExclusiveScan.
Scanned block_scan(Combiner combiner, Values own);
// cub::BlockReduce: only thread 0 gets the total.
Values block_reduce(Combiner combiner, Values own);
// Each group of `lanes`, an i32 power of two, gives its total to its first lane.
Values warp_reduce_lanes(Combiner combiner, Values own, Value *lanes);
// These three are for a group of `lanes` that may be there without the rest of its warp, or for the
// block if `lanes` is null. Every thread gets the total.
Scanned team_scan(Combiner combiner, Values own, Value *lanes);
Values team_reduce(Combiner combiner, Values own, Value *lanes);
Value *any_lane(Kernel *k, Value *condition, Value *lanes);

// Between the blocks of a kernel that work on tiles.

// The block's tile, an i32, by an atomicInc that the last block wraps back to 0. Tiles are numbered
// in the order in which blocks start, so a tile that waits for earlier ones waits only for blocks
// that are running.
Value *take_ticket(Kernel *k);
// The same where the blocks take `count` tickets in all, from a u32 counter that is 0.
Value *take_ticket_from(Kernel *k, Pointer counter, Value *count);

// Descriptors that serve any number of tiles, for a kernel that does not have a block for each.
typedef struct {
  Pointer descriptors; // look_back_words for each place. Those of the first tiles must be 0.
  Value *places;       // A power of two. This and the next are i32.
  Value *tiles;
  Pointer counter; // A u32 that is 0.
} DescriptorRing;

typedef struct {
  Value *number;        // From take_ticket.
  Value *starts;        // Whether its first element starts a segment, as that of tile 0 does.
  Value *holds_start;   // Whether any of its elements does.
  bool has_fixed_order; // Each tile then awaits the one before, so that rounding never varies.
  const DescriptorRing *ring; // If null, the runtime lends descriptors for each block.
  // If it is set, a block has this many tiles, and one warp looks back for each on its own.
  Host warp_tiles;
} LookBackTile;

// cub::TilePrefixCallbackOp. Publishes the total of the tile's last segment, and gives every thread
// the combination of what the tiles before hold of its first. The operator is not segmented.
Values look_back(Combiner combiner, Values total, LookBackTile tile);

// Whether this block is the last of `blocks`, an i32, to arrive at a counter of zeroed_counters.
// That one sees all that the others stored before they arrived.
Value *arrives_last(Kernel *k, Pointer counter, Value *blocks);

#endif
