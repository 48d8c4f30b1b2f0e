// A loop that updates an array may also read it as it was before the loop, such as a pivot. If it
// reads the same elements or rows in every iteration, it is enough to keep those:
//
//   for(n; init: xs) |j, ys| {                pivot = if(k is in range) { yield xs[k] } else { yield 0 }
//     t = check(k is in range)          =>    for(n; init: xs) |j, ys| {
//     ... xs[k; guards: t] ...                  t = check(k is in range)
//   }                                           ... pivot ...
//                                             }
#ifndef HEDDLE_PASSES_AVOID_COPIES_INVARIANTS_H
#define HEDDLE_PASSES_AVOID_COPIES_INVARIANTS_H

#include "ir/analysis/copies.h"
#include "passes/common/pass.h"

// Does nothing unless it can spare the loop all its uses of the array. Returns whether it has.
bool hoist_old_reads(Pass *pass, const CopyAnalysis *analysis, Op *loop, Value *array);

#endif
