// The two ways to combine the contributions to a histogram in a fixed order.
#ifndef HEDDLE_PASSES_ORDER_HISTOGRAMS_H
#define HEDDLE_PASSES_ORDER_HISTOGRAMS_H

#include "ir/analysis/estimate.h"
#include "passes/order/contributor.h"

// chunks.c: for any kernel, but with few threads if there are many bins.

void accumulate_in_chunks(const Contributor *contributor);
Cost cost_of_chunks(const Contributor *contributor, Estimator *estimator, Value *per_point);
// Of a launch whose threads each take some steps, and wait for memory in every one.
Cost cost_of_steps(Estimator *estimator, Formula threads, Formula steps, Formula traffic);

// sorted.c

// Whether it is known, or can be counted, how many contributions each element makes.
bool can_accumulate_sorted(const Contributor *contributor);
// Gives a bool: whether it has done the work. It does nothing if that would take too much memory.
Value *accumulate_sorted(Contributor *contributor);
// An i64 for estimates, which is 1 if it would have to be counted.
Value *emit_contributions_per_point(const Contributor *contributor);
Cost cost_of_sorting(const Contributor *contributor, Estimator *estimator);

#endif
