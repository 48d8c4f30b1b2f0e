// Some ops trust their operands, with no check of their own: unchecked accesses, loops that may not
// end, and allocations of unknown size. These functions keep them behind what earns that trust.
#ifndef HEDDLE_PASSES_TRUST_H
#define HEDDLE_PASSES_TRUST_H

#include "ir/ir.h"

// Gives each such op the token of every earlier assert, unless it is an access that names its own.
// An op that may not end waits for every earlier check too.
void wait_for_asserts(Function *function, Arena *scratch);

// For a read that is replaced by the arithmetic which made its element. The value no longer depends
// on the read's checks, and so these become #[trusted].
void mark_trusted(Values guards);
// Gives each op that trusts its operands the token of every earlier #[trusted] check.
void wait_for_trusted_checks(Function *function, Arena *scratch);

#endif
