// Accumulators, which are what scatters and histograms contribute to.
#ifndef HEDDLE_KERNELS_THREAD_ACCUMULATE_H
#define HEDDLE_KERNELS_THREAD_ACCUMULATE_H

#include "kernels/thread/thread.h"

typedef struct WarpAggregation WarpAggregation;

struct Accumulator {
  const Op *open;
  Array *destinations;
  bool is_shared;     // Other threads contribute too.
  bool is_in_block;   // Its destinations are in shared memory.
  Pointer locks;      // Which the bins of a shared one have in common, once it needs them.
  int64_t lock_count; // A power of two.
  Array bin_locks;    // In their place in a team: one for each bin.
  Value *first_bin;   // If not null, its destinations are only a slab, which starts at this index.
  WarpAggregation *aggregation; // While equal keys are looked for or merged.
  // If not null, whether contributions go to the block's private bins instead.
  Value *prefers_private;
  Accumulator *private;
  // In host code: how many of the trials around can take back contributions to it, unless
  // `is_too_large` holds.
  size_t allowing_trials;
  Value *is_too_large;
};

// accumulate.c

// For the handle that an `open` gives; null for any other value.
Accumulator *accumulator_of(const Lowering *lowering, const Value *handle);
bool accumulator_needs_locks(const Op *open);
// Whether the operator is one atomic instruction for each value.
bool accumulator_has_atomics(const Op *open);
// Whether making some contributions twice changes nothing.
bool accumulator_is_idempotent(const Op *open);
void lower_open(Lowering *lowering, Op *open);
void lower_contribute(Kernel *k, Op *contribute);
void lower_close(Lowering *lowering, Op *close);
// The indices are lowered, and in range.
void contribute_at(Kernel *k, Accumulator *accumulator, Values indices, Values values);

// warp_aggregation.c, for accumulators of scalars.

// Between these two, contributions to the handles are not made. The second gives how many lanes
// repeated another's key, as an i32.
void probe_begin(Kernel *k, Values handles);
Value *probe_end(Kernel *k, Values handles);
// Between these two, contributions with equal keys are merged before they reach memory.
void aggregation_begin(Kernel *k, Values handles);
void aggregation_end(Kernel *k, Values handles);
// A contribution between either pair. The indices need not be in range.
void aggregate_contribution(Kernel *k, Accumulator *accumulator, Values indices, Values values);

#endif
