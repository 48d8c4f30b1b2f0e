// One kernel, or one launcher, may serve several places in the source, and a failure in it must
// name the right one. So its ops have *relative* locations, with no file and a line k, and each
// call of it lists its own places, of which the op means the k-th. Those may be relative in their
// turn.
#ifndef HEDDLE_IR_PLACES_H
#define HEDDLE_IR_PLACES_H

#include "ir/ir.h"

// Makes the locations of a function's ops relative, and returns what they were. The function's own
// location, which stays as it is, comes first, and then those of its checks.
const Places *make_places_relative(Function *function, Arena *arena, Arena *scratch);
// What a location of a callee means at a call with these places, which may be null.
Location location_at_call(Location location, const Places *places);

#endif
