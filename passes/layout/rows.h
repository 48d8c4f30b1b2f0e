// Kernels whose threads each read or yield a row.
#ifndef HEDDLE_PASSES_LAYOUT_ROWS_H
#define HEDDLE_PASSES_LAYOUT_ROWS_H

#include "ir/analysis/uses.h"
#include "ir/rewrite.h"
#include "passes/common/axes.h"

// Whether the op is a reduction or a scan, each of whose operands takes a loop along a row.
bool body_loops_along_rows(Arena *arena, const Op *op);
// Runs the op's body as a map, which can have those rows in shared memory, and then the op.
Values emit_after_own_map(Rewriter *rewriter, const Op *op);

// The order of an array's axes in which its rows lie side by side: the `leading` ones come last.
AxisOrder rows_across(const Value *array, size_t leading);

// Whether a `copy` of the host only gives the threads of the next kernel a row each. They never
// write to it, so they may as well have the original's.
bool is_copied_again_by_rows(const Uses *uses, const Op *copy);
// Whether only kernels use this result of a segmap, and their neighbouring threads read
// neighbouring rows of it.
bool readers_follow_rows(Arena *arena, const Uses *uses, const Value *result);
// The order in which a loop of the host should carry one of its values.
AxisOrder choose_carried_order(Arena *arena, const Uses *uses, const Op *loop, size_t position);

// Whether a segmap's threads could store its rows in any order of the results' axes.
bool can_store_rows_across(Arena *arena, const Op *segmap);
// The segmap with its space in this order, and each result stored in its own. Returns the results
// as the op had them.
Values emit_storing_across(Rewriter *rewriter, const Op *segmap, AxisOrder space,
                           const AxisOrder *stored);

#endif
