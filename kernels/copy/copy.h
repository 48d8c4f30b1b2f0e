// Copies that the host asks of the whole device.
#ifndef HEDDLE_KERNELS_COPY_COPY_H
#define HEDDLE_KERNELS_COPY_COPY_H

#include "kernels/vocabulary/array.h"

// How the name of each kernel that copies starts.
#define COPY_KERNEL_PREFIX "heddle_copy_"

// The arrays have one shape, and any strides.
void host_copy(HostCode *host, HostArray to, HostArray from);

#endif
