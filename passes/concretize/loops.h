// The sizes that loops carry unchanged.
#ifndef HEDDLE_PASSES_CONCRETIZE_LOOPS_H
#define HEDDLE_PASSES_CONCRETIZE_LOOPS_H

#include "passes/concretize/variant.h"

// After the first walk of an entry: fills in `loops_keep_sizes` and `assumed`, if that is of use.
void analyse_loops(ShapeAnalysis *analysis, const Function *entry);
// Clones a loop, and puts the sizes that it is known to keep in its types.
void concretize_loop(Variant *variant, const Op *loop);

#endif
