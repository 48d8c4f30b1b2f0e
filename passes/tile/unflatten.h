// Prepares for tiles a reduction of all the totals of a contraction.
#ifndef HEDDLE_PASSES_TILE_UNFLATTEN_H
#define HEDDLE_PASSES_TILE_UNFLATTEN_H

#include "passes/common/pass.h"

void unflatten_readers(Pass *pass, Function *function);

#endif
