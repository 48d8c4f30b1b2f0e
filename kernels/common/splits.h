// Vector reads in a body that splits the last index of its space, as a reduction over several axes
// does. If each divisor is a multiple of a run's length, then along a run every quotient stays the
// same and every remainder moves by one. So one division serves the run, and xs[p / m, j, p % m] is
// one access.
#ifndef HEDDLE_KERNELS_COMMON_SPLITS_H
#define HEDDLE_KERNELS_COMMON_SPLITS_H

#include "kernels/common/reads.h"

typedef struct {
  Ops divisions; // Of the index, or of a remainder of it, by what the host knows.
  // Those whose last position is such a remainder plus what is the same along a run, as their other
  // positions are. They are unconditional, and rely on no check in the body.
  AffineReads reads;
  Ops positions; // The ops that give those positions, and the divisions, in the body's order.
  bool has_other_reads; // That move with the index, and are not in the pattern's `along` either.
} Splits;

Splits find_splits(Arena *arena, const Region *body, size_t rank, AffineReads along);
// Whether runs of `width` keep within the divisors, and the reads are contiguous and aligned.
Host splits_allow_runs(HostCode *host, const Splits *splits, size_t width);

// What a run has worked out and read before its elements are computed.
typedef struct {
  Values parts;    // What each division gives at its first element.
  Values *vectors; // For each read.
} SplitRun;

// The body's indices are bound to the run's first element.
SplitRun load_split_run(Kernel *k, const Splits *splits, size_t width);
// Binds the divisions and the reads for one element, and adds them to those that the body skips.
void bind_split_run(Kernel *k, const Splits *splits, SplitRun run, size_t element,
                    AffineReads *skipped);

#endif
