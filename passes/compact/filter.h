// Recognises a filter: a scan of flags that are 0 or 1, and scatters to rank - 1 of the flagged
// elements, into arrays as long as the last rank.
#ifndef HEDDLE_PASSES_COMPACT_FILTER_H
#define HEDDLE_PASSES_COMPACT_FILTER_H

#include "ir/analysis/aliases.h"
#include "ir/analysis/uses.h"

// What is known of a function, whose ops are met in program order.
typedef struct {
  Aliases aliases;
  Uses uses;
  Dictionary checks; // By the comparison that each tests.
} FilterSearch;

typedef struct {
  const FilterSearch *search;
  Op *scan;
  Op *scatter; // The kernel whose body has the contributions. It may do other work too.
  Ops contributions;
  Values values; // Of them all.
  Ops moved;     // The ops of that body that compute the values.
  Value *keep;   // The bool, in the scan's body, that the flag stands for.
} Filter;

FilterSearch filter_search_new(Arena *arena, const Function *function);
void filter_search_pass_check(FilterSearch *search, Op *check);
// Whether this segscan ranks a filter whose scatters can run where it does.
bool filter_match(const FilterSearch *search, Op *segscan, Filter *filter);
// Whether the op reads one of the scan's results at the scatter's own index.
bool filter_reads_element(const Filter *filter, const Op *op);

#endif
