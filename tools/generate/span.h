// The second oracle: a run must be about as parallel as its source allows.
#ifndef HEDDLE_TOOLS_GENERATE_SPAN_H
#define HEDDLE_TOOLS_GENERATE_SPAN_H

#include "ir/interpret.h"

// The most `span_instructions` that a run of such a cost may have.
uint64_t span_bound(IdealCost cost);

// Whether the run would exceed its bound if its widest op were left to one thread.
bool span_is_decisive(IdealCost cost);

#endif
