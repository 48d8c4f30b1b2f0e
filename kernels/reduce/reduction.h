// What the kernels of a segreduce have in common. Each is one launch that reads its input once,
// coalesced, and keeps the order of operands unless the operator commutes.
#ifndef HEDDLE_KERNELS_REDUCE_REDUCTION_H
#define HEDDLE_KERNELS_REDUCE_REDUCTION_H

#include "kernels/common/blocked.h"
#include "kernels/common/collectives.h"

typedef struct {
  Op *op;
  bool commutes;
  size_t weight; // Of the body and the operator together.
  Host segments;
  Host length;       // Of a segment.
  HostArrays totals; // A tuple for each segment.
  Sweep sweep;       // Each kernel completes a copy of it.
  Blocking blocking; // For a tile in shared memory.
} Reduction;

// How many elements a thread gets through, with `in_flight` of them at once, in the time that it
// takes to share a segment more widely and to combine the parts.
size_t patient_elements(const Reduction *reduction, size_t in_flight);

// A sweep that leaves the body's elements in a new tile of shared memory.
Sweep sweep_into_shared(Kernel *k, const Reduction *reduction);

// A block's place among the *sharers*, the blocks that reduce one segment, or one group of
// segments, between them. What a sharer finds for a segment is its *part*.
typedef struct Sharer Sharer;

struct Sharer {
  Host sharers; // Of each group.
  Host groups;
  Value *group;
  Value *total_position; // Where this thread would store a total,
  Value *part_position;  // and a part, among `segments * sharers` of them.
  // All the block's threads run these two. The first combines what they hold, if that is still to
  // do, and stores it. The second gives what they hold when they have read all the group's parts.
  void (*store_result)(Kernel *k, const Sharer *self, Pointers to, Value *position, Values own);
  Values (*reduce_parts)(Kernel *k, const Sharer *self, Pointers parts);
  const void *state; // For those two.
};

// Ends a kernel whose threads hold `own`, with no second launch: each sharer stores its part and
// arrives at a counter, and the last to arrive combines the parts, as in CUDA's
// threadFenceReduction sample.
void finish_in_last_block(Kernel *k, const Reduction *reduction, const Sharer *self, Values own);

// packed.c, for segments of up to half a tile.
void reduce_packed_segments(HostCode *host, const Reduction *reduction);
// windows.c, for segments that overlap in memory, or start less than a sector apart.
Host segments_are_windows(HostCode *host, const Reduction *reduction);
void reduce_windows(HostCode *host, const Reduction *reduction);
// Whether each starts one element after the last, and goes on along several other axes.
bool segments_lie_side_by_side(HostCode *host, const Reduction *reduction);
// columns.c, for segments whose neighbours in memory are other segments, as these reads have it.
void reduce_columns(HostCode *host, const Reduction *reduction, AffineReads reads);

#endif
