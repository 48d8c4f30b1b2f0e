// Changes to code where it stands. They keep the other ops and values, so that an analysis of those
// stays usable.
#ifndef HEDDLE_PASSES_AVOID_COPIES_EDITS_H
#define HEDDLE_PASSES_AVOID_COPIES_EDITS_H

#include "ir/rewrite.h"

// Gives the read's result another value. Returns the op that takes the read's place.
Op *replace_read(Op *read, Value *element);
// Replaces the uses of the arrays that the rewriter has bound, which must keep their types.
void replace_arrays(Rewriter *rewriter, const Region *region);

#endif
