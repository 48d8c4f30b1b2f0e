// The ways to sort and select that are made of other ops.
#ifndef HEDDLE_PASSES_COMMON_SORT_SORT_H
#define HEDDLE_PASSES_COMMON_SORT_SORT_H

#include "kernels/sort/key.h"
#include "passes/common/idioms.h"

// A `sort` or a `topk` that is being replaced.
typedef struct {
  Builder *builder;
  Arena *arena;
  Opcode code;
  Value *keys;
  Values values; // What a sort moves along with the keys.
  Values rows;   // The sizes of all axes but the last.
  Value *length;
  Value *kept; // The last size of the results.
  Value *bits; // An i64: the keys of a sort differ only in this many of their lowest bits.
  // The arrays are copies that a radix sort frees as it goes, and that a merge sort would keep.
  bool spares_memory;
} Ordering;

Ordering ordering_new(Builder *builder, Arena *arena, Opcode code, Values arrays, Value *kept);
// The indices of a row, or its sizes, and then one more.
Values along_row(const Ordering *ordering, Values row, Value *last);
// What the results hold for the element at this position of a row.
Values ordering_results_at(const Ordering *ordering, Values row, Value *position);

// Replaces the op by one of the algorithms below.
void rewrite_ordering(Rewriter *rewriter, const Op *op, Values (*order)(const Ordering *ordering));

// Each of these returns the op's results.

// Whichever of the parallel ways costs least for the sizes at run time.
Values order_in_parallel(const Ordering *ordering);
// heap.c: in one thread for each row.
Values order_by_heap(const Ordering *ordering);
// radix_sort.c
Values sort_by_digits(const Ordering *ordering);
// radix_select.c
Values select_by_digits(const Ordering *ordering);

#endif
