// What the algorithms of this folder share: the arrays of a launch, and how it reads and writes
// them. All put keys in ascending order (see key.h), and keep the first `kept` of each row. A sort
// keeps them all.
#ifndef HEDDLE_KERNELS_SORT_ALGORITHMS_H
#define HEDDLE_KERNELS_SORT_ALGORITHMS_H

#include "kernels/sort/costs.h"
#include "kernels/sort/network.h"
#include "kernels/thread/thread.h"

// What one launch reads and writes.
typedef struct {
  const Op *op;
  HostArray keys;
  // If the keys are an earlier launch's results: the position that each had. Otherwise null.
  const HostArray *origins;
  HostArrays results; // Dense. The keys, and then a topk's positions or a sort's values.
  Host rows;          // 0 if there is nothing to do.
  Host kept;          // Of each row.
} SortLaunch;

// The row of the keys that some entries come from.
typedef struct {
  Value *number;
  Values indices;
  Value *start; // The entries' positions count from here.
} SortRow;

// arrays.c

Host row_length(const SortLaunch *sort);
SortSizes sizes_of_sort(const SortLaunch *sort);
SortRow row_at(Kernel *k, const SortLaunch *sort, Value *number, Value *start);
// array[row][row.start + position], for the keys or an array of their shape.
Value *read_element(Kernel *k, HostArray array, SortRow row, Value *position);
// Stores the results that an entry stands for, at a flat index.
void write_results(Kernel *k, const SortLaunch *sort, SortRow row, Values entry, Value *index);

// packed.c: for rows of up to MAX_SORTED_IN_BLOCK elements.
void sort_packed_rows(HostCode *host, const SortLaunch *sort);
// merge.c: for longer rows, of up to MAX_MERGED elements.
void sort_by_merging(HostCode *host, const SortLaunch *sort, MergePlan plan);
// select.c: for a topk that keeps up to MAX_SELECTED_IN_BLOCK of each longer row.
void select_from_long_rows(HostCode *host, const SortLaunch *sort);
Cost cost_of_selecting(HostCode *host, Estimator *estimator, const SortLaunch *sort);

#endif
