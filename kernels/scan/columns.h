// Runs an #[interleaved] segscan.
#ifndef HEDDLE_KERNELS_SCAN_COLUMNS_H
#define HEDDLE_KERNELS_SCAN_COLUMNS_H

#include "kernels/vocabulary/kernel.h"

enum {
  // A tile then has room for a row for each lane.
  MAX_COLUMN_TUPLE_BYTES = 32
};

void scan_columns(HostCode *host, Op *segscan);

#endif
