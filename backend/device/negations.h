#ifndef HEDDLE_BACKEND_DEVICE_NEGATIONS_H
#define HEDDLE_BACKEND_DEVICE_NEGATIONS_H

#include "support/arena.h"

// Gives PTX with the same meaning, in which ptxas can find no negation under a nested min or max.
const char *hide_negations(Arena *arena, const char *ptx);

#endif
