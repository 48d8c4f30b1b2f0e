// Finds the questions about sizes whose answers change an entry's code. It runs once for an entry,
// before any size is known.
#ifndef HEDDLE_PASSES_CONCRETIZE_ANALYSIS_H
#define HEDDLE_PASSES_CONCRETIZE_ANALYSIS_H

#include "passes/concretize/key.h"

typedef struct {
  KeyPlan plan;
  SizeExprPool pool;
  Map exprs; // From a size or a scalar to its expression.
  // From an array parameter, or a reshape, to its decision. From an expand or a broadcast to a list
  // with one for each axis of each operand, or null where that axis has size 1 or provably keeps
  // its size. If a call has a key at all, no op that is here can fail in it.
  Map decisions;
  Dictionary questions; // To decisions, so that ops which ask the same share one.
  const char *file;     // The name of the latest location's file, as copied for the plan.
} ShapeAnalysis;

// The entry is at the source level, and calls are not looked into. The plan lives in `arena` and
// does not point into the module; the rest lives in `scratch`.
ShapeAnalysis analyse_shapes(Arena *arena, Arena *scratch, const Function *entry);

// Null if the value depends on data.
SizeExpr *analysis_expr(ShapeAnalysis *analysis, const Value *value);

#endif
