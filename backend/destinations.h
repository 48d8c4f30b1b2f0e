// Finds the allocations of host code that may become an entry's results, so that the runtime can
// put them straight in the caller's own buffers. A wrong guess costs only a copy.
#ifndef HEDDLE_BACKEND_DESTINATIONS_H
#define HEDDLE_BACKEND_DESTINATIONS_H

#include "ir/ir.h"

// Maps each such `allocate` of the entry to a uint32_t: the position of the result's buffer.
void find_destinations(Map *destinations, const Function *entry);

#endif
