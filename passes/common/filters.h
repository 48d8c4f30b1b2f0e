// Building a segfilter, and doing its work without one.
#ifndef HEDDLE_PASSES_COMMON_FILTERS_H
#define HEDDLE_PASSES_COMMON_FILTERS_H

#include "ir/analysis/operators.h"
#include "ir/rewrite.h"

enum {
  // The most that a segfilter packs for each element. It leaves room for a flag and a rank.
  MAX_PACKED_BYTES = MAX_TUPLE_BYTES / 2
};

// A segfilter that packs this many arrays, with the cursor in its body.
Op *segfilter_begin(Builder *builder, Value *length, size_t packed_count);

// Emits a scan that scatters, and returns what stands for the segfilter's results. Unlike a
// segfilter, that can run anywhere: in a thread, in a team or in two passes.
//
//   count, ys = segfilter(n; count: 1) |i| {       segscan(n; init: 0) |i| {
//     yield keep, x                          =>      yield cast(keep; to: i64), keep, x
//   }                                              } |a, b| { yield add(a, b) } |i, rank, keep, x|
//   {
//                                                    contribute(ys; at: keep ? rank - 1 : -1; x)
//                                                    contribute(count; at: i + 1 - n; rank)
//                                                  }
Values emit_filter_as_scan(Rewriter *rewriter, const Op *segfilter);

#endif
