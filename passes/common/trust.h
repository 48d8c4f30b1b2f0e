// Some ops trust their operands, with no check of their own: unchecked accesses, loops that may not
// end, and allocations of unknown size. These functions keep them behind what earns that trust.
#ifndef HEDDLE_PASSES_COMMON_TRUST_H
#define HEDDLE_PASSES_COMMON_TRUST_H

#include "ir/ir.h"

// Gives each such op the token of every earlier assert, unless it is an access that names its own.
// An op that may not end waits for every earlier check too.
void wait_for_asserts(Function *function, Arena *scratch);

// For checks that vouch for a value which does not depend on them: a size, or an element whose read
// is replaced by the arithmetic that made it. They become #[trusted].
void mark_trusted(Values guards);
// Gives each op that trusts its operands the token of every earlier #[trusted] check.
void wait_for_trusted_checks(Function *function, Arena *scratch);

#endif
