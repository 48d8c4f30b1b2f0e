// What each way to sort long rows costs, and the plan of a merge sort. These emit host code at the
// estimator's cursor, at the segop or the kernel level.
#ifndef HEDDLE_KERNELS_SORT_COSTS_H
#define HEDDLE_KERNELS_SORT_COSTS_H

#include "ir/analysis/estimate.h"
#include "kernels/sort/key.h"

enum {
  // In a pass of merges, a block makes 2^SEARCHES_LOG2 binary searches.
  SEARCHES_LOG2 = 10,
  SEARCHES_PER_THREAD = 4,
  MAX_WAYS_LOG2 = 4,
  // The entries of a block, of which there are most with two ways, must lie in one run.
  MIN_TILE_LOG2 = SEARCHES_LOG2 - 1,

  // A selecting block reads half a tile in each step.
  READS_PER_STEP = MAX_SORTED_IN_BLOCK / 2,
};

typedef struct {
  Scalar scalar;      // Of the keys.
  size_t value_bytes; // Of what each key has beside it in the results.
  Value *rows;
  Value *length;
  Value *kept;
} SortSizes;

// All are i64.
typedef struct {
  Value *tile_log2;
  Value *levels;    // How often the runs must double in length.
  Value *ways_log2; // Of the runs that a pass merges into one.
  Value *passes;
} MergePlan;

// Whether the results take more than the keys to make.
bool needs_positions(SortSizes sizes);
// A null `tile_log2` stands for the longest tile, which suits all but small arrays.
MergePlan plan_merges(Estimator *estimator, SortSizes sizes, Value *tile_log2);
Cost merge_sort_cost(Estimator *estimator, SortSizes sizes, MergePlan plan);
// Of one launch, in which a block selects from each row.
Cost selection_cost(Estimator *estimator, SortSizes sizes);
// The keys differ only in this many of their lowest bits.
Cost radix_sort_cost(Estimator *estimator, SortSizes sizes, Value *bits);
// It ends by sorting what it keeps, for a share of what it would cost to sort all.
Cost radix_select_cost(Estimator *estimator, SortSizes sizes, Cost whole_sort);

#endif
