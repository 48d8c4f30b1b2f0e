// Scans of a few segments that lie side by side in memory, as the columns of a narrow matrix do.
#ifndef HEDDLE_PASSES_LAYOUT_COLUMNS_H
#define HEDDLE_PASSES_LAYOUT_COLUMNS_H

#include "ir/rewrite.h"
#include "passes/common/axes.h"

// The results of such a scan are stored in some order of its axes. The columns are the axes that
// come after the scanned one there, and this gives how many columns that makes.
Value *emit_column_count(Rewriter *rewriter, const Op *scan, AxisOrder stored);
// Emits the scan as an #[interleaved] one, and returns its results as they are stored.
Values emit_interleaved(Rewriter *rewriter, const Op *scan, AxisOrder stored);

#endif
