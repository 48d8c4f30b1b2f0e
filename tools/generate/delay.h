// Tests that a function's guards say all that its ops rely on, whatever the passes happen to do.
#ifndef HEDDLE_TOOLS_GENERATE_DELAY_H
#define HEDDLE_TOOLS_GENERATE_DELAY_H

#include "ir/ir.h"

// Moves each op that can fail as far down its region as its results and its token allow. An op that
// lacks a guard then runs ahead of its check, and the interpreter sees it go wrong.
void delay_failures(Region *region, Arena *scratch);

#endif
