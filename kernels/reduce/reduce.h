// The kernels of a segreduce.
#ifndef HEDDLE_KERNELS_REDUCE_REDUCE_H
#define HEDDLE_KERNELS_REDUCE_REDUCE_H

#include "kernels/thread/thread.h"

// Allocates the op's results, and launches the kernel that fills them. The total of an op with one
// axis is left in an array with none, for the caller to read.
void lower_segreduce(HostCode *host, Op *segreduce);

#endif
