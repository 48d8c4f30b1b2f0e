// Splits the reductions, scans and accumulators whose operators have independent parts.
#ifndef HEDDLE_PASSES_INTERCHANGE_SPLIT_H
#define HEDDLE_PASSES_INTERCHANGE_SPLIT_H

#include "passes/common/pass.h"

// Returns whether there were any.
bool split_operators(Pass *pass, Function *function);

#endif
