// Runs the simplifier, which passes/common/simplify/simplify.c describes, as a pass of its own.
#include "passes/common/simplify/simplify.h"
#include "passes/passes.h"

void pass_simplify(Pass *pass, Function *function) {
  if (!function->is_simplified) {
    simplify_function(function, pass->scratch);
  }
}
