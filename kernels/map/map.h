// The kernels of a segmap whose body runs in one thread.
#ifndef HEDDLE_KERNELS_MAP_MAP_H
#define HEDDLE_KERNELS_MAP_MAP_H

#include "kernels/thread/thread.h"

// Allocates the op's results, and launches the kernel that fills them.
void lower_segmap(HostCode *host, Op *segmap);

#endif
