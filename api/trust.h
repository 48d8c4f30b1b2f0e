// Which entries must not run on the unspecified elements that a failed call leaves.
#ifndef HEDDLE_API_TRUST_H
#define HEDDLE_API_TRUST_H

#include "ir/ir.h"

// Whether arbitrary elements in its arguments could keep it from ending, or lead it out of bounds.
// Any other entry at worst gives unspecified results, or fails a check of its own.
bool entry_trusts_its_arguments(const Function *entry, Arena *scratch);

#endif
