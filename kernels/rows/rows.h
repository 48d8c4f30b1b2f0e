// Finds a place for the rows that the threads of a kernel go along, so that its accesses coalesce.
#ifndef HEDDLE_KERNELS_ROWS_ROWS_H
#define HEDDLE_KERNELS_ROWS_ROWS_H

#include "kernels/thread/thread.h"

// Launches the kernels of an op, wherever its arrays are bound.
typedef void (*Algorithm)(HostCode *host, Op *op);

// Runs a segop whose points get a thread each. Either its rows are in shared memory, or the
// algorithm runs it, on transposed copies of the arrays that repay them.
void lower_with_rows(HostCode *host, Op *segop, Algorithm algorithm);

#endif
