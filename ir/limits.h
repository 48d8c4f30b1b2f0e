// The bounds on a program. docs/using/limits.md lists them.
#ifndef HEDDLE_IR_LIMITS_H
#define HEDDLE_IR_LIMITS_H

#include "ir/ir.h"

enum {
  // Of regions and calls together. Every pass recurses over them.
  MAX_NESTING = 256,
  // Of a function once its calls are inlined, unless the program as written has more.
  MAX_INLINED_OPS = 250000,
  MAX_SOURCE_BYTES = 1 << 30,
};

// Rejects a verified module whose calls nest too deeply, or that inlining would make too large.
void check_limits(Module *module, Arena *scratch);
// `has_arrays` covers all that the function calls.
bool must_be_inlined(const Function *function, bool has_arrays);

#endif
