// Copies that the host asks of the whole device.
#ifndef HEDDLE_KERNELS_COPY_COPY_H
#define HEDDLE_KERNELS_COPY_COPY_H

#include "kernels/vocabulary/array.h"

// The arrays have one shape, and any strides.
void host_copy(HostCode *host, HostArray to, HostArray from);

#endif
