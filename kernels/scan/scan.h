// Runs a segscan.
#ifndef HEDDLE_KERNELS_SCAN_SCAN_H
#define HEDDLE_KERNELS_SCAN_SCAN_H

#include "kernels/vocabulary/kernel.h"

// Whether it may run in one launch, in which tiles wait for earlier ones.
bool may_look_back(const Settings *settings, Op *segscan);
void lower_segscan(HostCode *host, Op *segscan);

#endif
