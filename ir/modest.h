// A count is *modest* if it stays small whatever the program's data are: it is a small literal, or
// is bounded by such literals and the sizes of the function's arguments. A loop or an allocation by
// a modest count need wait for no assert.
#ifndef HEDDLE_IR_MODEST_H
#define HEDDLE_IR_MODEST_H

#include "ir/ir.h"

bool count_is_modest(const Value *count);
bool counts_are_modest(Values counts);
// For code that is outlined: makes a scalar parameter as modest as the value that it stands for.
void inherit_modesty(Value *parameter, const Value *argument);
// Whether its definition alone shows that an i64 is not negative. A parameter inherits that too.
bool is_plainly_natural(const Value *value);

#endif
