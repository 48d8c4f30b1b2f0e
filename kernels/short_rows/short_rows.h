// Reductions and scans in which one thread takes each segment. They are for an op that has several
// axes and needs no scratch, and whose results are allocated.
#ifndef HEDDLE_KERNELS_SHORT_ROWS_SHORT_ROWS_H
#define HEDDLE_KERNELS_SHORT_ROWS_SHORT_ROWS_H

#include "kernels/thread/thread.h"

// Whether the segments suit this. The other two functions require it.
Host rows_are_short(HostCode *host, const Op *op);
void scan_short_rows(HostCode *host, Op *segscan);
// `totals` are the arrays of the op's first results, which have a tuple for each segment.
void reduce_short_rows(HostCode *host, Op *segreduce, HostArrays totals);

#endif
