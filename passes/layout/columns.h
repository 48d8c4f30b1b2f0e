// Scans of segments that lie side by side in memory, as the columns of a matrix do.
#ifndef HEDDLE_PASSES_LAYOUT_COLUMNS_H
#define HEDDLE_PASSES_LAYOUT_COLUMNS_H

#include "ir/rewrite.h"
#include "passes/common/axes.h"

// The results of such a scan are stored in some order of its axes. The columns are the axes that
// come after the scanned one there.

// From how many segments on a thread should take each: 0 if that costs less than the #[interleaved]
// scan at these sizes, and otherwise never.
Value *emit_segments_for_threads(Rewriter *rewriter, const Op *scan, AxisOrder stored);
// Emits the scan as an #[interleaved] one, and returns its results as they are stored.
Values emit_interleaved(Rewriter *rewriter, const Op *scan, AxisOrder stored);

#endif
