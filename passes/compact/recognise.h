// Recognises a filter that a program spells out: a scan that sums flags, which gives each element
// its *rank*, and scatters of the flagged elements to rank - 1, into arrays as long as the last
// rank, the *total*.
#ifndef HEDDLE_PASSES_COMPACT_RECOGNISE_H
#define HEDDLE_PASSES_COMPACT_RECOGNISE_H

#include "ir/analysis/aliases.h"
#include "ir/analysis/uses.h"

typedef struct {
  Op *scan;
  Op *scatter; // The kernel whose body has the contributions. It may do other work too.
  Ops contributions;
  Values values; // What they write, one after another.
  Ops moved;     // The ops of that body that compute the values.
  Value *keep;   // The bool, in the scan's body, that the flag stands for.
  Map *twins;    // From a value to one that is known to be computed in the same way.
} SpelledFilter;

// Whether this segscan ranks a filter whose scatters can run where it does.
bool recognise_filter(const Aliases *aliases, const Uses *uses, Op *segscan, SpelledFilter *filter);
// Whether the op reads one of the scan's results at the scatter's own index.
bool reads_own_element(const SpelledFilter *filter, const Op *op);
// The same at the last index. These two need only the scan and the scatter to be known.
bool reads_last_element(const SpelledFilter *filter, const Op *op);

#endif
