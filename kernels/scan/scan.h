// Runs a segscan.
#ifndef HEDDLE_KERNELS_SCAN_SCAN_H
#define HEDDLE_KERNELS_SCAN_SCAN_H

#include "kernels/vocabulary/kernel.h"

void lower_segscan(HostCode *host, Op *segscan);

#endif
