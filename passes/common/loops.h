// Runs a segop as loops that fill its results element by element. sequentialize.c has an example.
#ifndef HEDDLE_PASSES_COMMON_LOOPS_H
#define HEDDLE_PASSES_COMMON_LOOPS_H

#include "ir/rewrite.h"

// Why no parallel algorithm takes this segop, or null if one does.
const char *why_not_parallel(const Op *op);

// Emits the loops at the rewriter's cursor. Returns the op's results, or their rows at the leading
// `indices`.
Values emit_as_loops(Rewriter *rewriter, const Op *op, Values indices);
// Emits all of the op so, and binds its results.
void rewrite_as_loops(Rewriter *rewriter, const Op *op);

// One iteration of such a loop, in two halves. The first combines the operands among the body's
// yields into the `running` values, and returns the new ones, followed by the other yields.
Values emit_accumulation(Rewriter *rewriter, const Op *op, Values running, Values yields);
// The second takes what the first gave, and returns the rows of the op's arrays at these indices.
Values emit_result_rows(Rewriter *rewriter, const Op *op, Values indices, Values accumulated);

#endif
