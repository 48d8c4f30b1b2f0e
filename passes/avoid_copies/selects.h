// A map that selects every element from an updated array, or else every one from the old array, is
// a choice between the two. As a branch it costs nothing, and the update can move into its arm:
//
//   ys = update(xs; ...)                                ys = update(xs; ...)
//   zs = segmap(n) |i| { select(c, ys[i], xs[i]) }  =>  zs = if(c) { yield ys } else { yield xs }
#ifndef HEDDLE_PASSES_AVOID_COPIES_SELECTS_H
#define HEDDLE_PASSES_AVOID_COPIES_SELECTS_H

#include "passes/common/pass.h"

// Returns whether there were any.
bool branch_on_selects(Pass *pass, Function *function);

#endif
