// Runs a segscan.
#ifndef HEDDLE_KERNELS_SCAN_SCAN_H
#define HEDDLE_KERNELS_SCAN_SCAN_H

#include "kernels/vocabulary/kernel.h"

enum {
  MAX_SCANNED_COLUMNS = 32
};

void lower_segscan(HostCode *host, Op *segscan);
// Whether it could be #[interleaved], if it had no results and at most that many columns.
bool scan_can_be_interleaved(const Settings *settings, const Op *segscan);

#endif
