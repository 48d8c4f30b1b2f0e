// Finds the sizes that loops turn out not to change, where the program did not say.
#ifndef HEDDLE_FRONTEND_LOOP_SIZES_H
#define HEDDLE_FRONTEND_LOOP_SIZES_H

#include "ir/ir.h"

// `undecided` is a set of sizes that the parameters of loops' bodies own. Each one that its loop
// is found to yield unchanged becomes the initial value's size. The set is used up.
void settle_loop_sizes(Function *function, Arena *scratch, Map *undecided);

#endif
