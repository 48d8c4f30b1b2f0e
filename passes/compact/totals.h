// A map cannot be fused into a scan if it also needs the scan's last element, as in a partition or
// a step of a radix sort. A reduction then finds that total first, and the scan is never stored:
//
//   ranks = segscan(n; ...) |i| { flag }           total = segreduce(n; ...) |i| { flag }
//   total = ranks[n - 1]                      =>   segscan(n; ...) |i| { flag } ... |i, rank| {
//   segmap(n) |i| { ... ranks[i], total ... }        ... rank, total ...
//                                                  }
#ifndef HEDDLE_PASSES_COMPACT_TOTALS_H
#define HEDDLE_PASSES_COMPACT_TOTALS_H

#include "passes/common/pass.h"

void find_totals_first(Pass *pass, Function *function);

#endif
