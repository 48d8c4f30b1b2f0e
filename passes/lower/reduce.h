// The ways to run a segreduce. Each is one launch that reads its input once, coalesced, and keeps
// the order of operands unless the operator commutes.
#ifndef HEDDLE_PASSES_LOWER_REDUCE_H
#define HEDDLE_PASSES_LOWER_REDUCE_H

#include "passes/lower/combine.h"

typedef struct {
  Lowering *host;
  Op *op;
  Values neutral;    // At the segop level.
  Values totals;     // The host addresses of the reductions.
  Sweep sweep;       // Less what depends on the kernel.
  Blocking blocking; // For a tile in shared memory.
  Value *segments;
  Value *length;
} Reduction;

// Segments of up to half a tile.
void reduce_short_segments(const Reduction *reduction);
// Segments whose neighbours in memory are other segments, as these streams read them.
void reduce_columns(const Reduction *reduction, Streams streams);
// Of the body and the operator together.
size_t element_weight(const Op *op);

#endif
