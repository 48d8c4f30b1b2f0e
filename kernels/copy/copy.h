// Copies that the host asks of the whole device.
#ifndef HEDDLE_KERNELS_COPY_COPY_H
#define HEDDLE_KERNELS_COPY_COPY_H

#include "kernels/vocabulary/array.h"

// How the name of each kernel that copies starts, until the kernel is shared and renamed.
#define COPY_KERNEL_PREFIX "copy_"

// The arrays have one shape, and any strides.
void host_copy(HostCode *host, HostArray to, HostArray from);
// Writes the transpose of a dense matrix that has so many rows and columns.
void host_transpose(HostCode *host, Pointer to, Pointer from, Host rows, Host columns);

#endif
