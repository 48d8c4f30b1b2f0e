// Runs a segscan.
#ifndef HEDDLE_KERNELS_SCAN_SCAN_H
#define HEDDLE_KERNELS_SCAN_SCAN_H

#include "ir/analysis/estimate.h"
#include "kernels/vocabulary/kernel.h"

void lower_segscan(HostCode *host, Op *segscan);
// Whether it could be #[interleaved], if it had no results.
bool scan_can_be_interleaved(const Settings *settings, const Op *segscan);

// Those of an #[interleaved] scan.
typedef struct {
  Formula matrices;
  Formula columns;
  Formula length;
} ColumnSizes;

Formula column_scan_traffic(const Algebra *algebra, const Op *segscan, ColumnSizes sizes);
Cost column_scan_cost(Estimator *estimator, const Op *segscan, ColumnSizes sizes);

#endif
