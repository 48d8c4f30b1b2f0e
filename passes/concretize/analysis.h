// Finds the questions about sizes whose answers change an entry's code. It runs once for an entry,
// before any size is known.
#ifndef HEDDLE_PASSES_CONCRETIZE_ANALYSIS_H
#define HEDDLE_PASSES_CONCRETIZE_ANALYSIS_H

#include "passes/concretize/key.h"

// What one walk of an entry finds.
typedef struct {
  Map exprs; // From a size or a scalar to its expression.
  // From an array parameter, or a reshape, to its decision. From an expand or a broadcast to a list
  // with one for each axis of each operand, or null where that axis has size 1 or provably keeps
  // its size. If a call has a key at all, no op that is here can fail in it.
  Map decisions;
} ShapeFacts;

typedef struct {
  KeyPlan plan;
  SizeExprPool pool;
  ShapeFacts facts;
  // If a call's answer to this decision is yes, `assumed` holds too, and says more. It may be null.
  const Decision *loops_keep_sizes;
  ShapeFacts assumed;
  bool is_trial;        // This walk takes no decisions.
  Dictionary questions; // To decisions, so that ops which ask the same share one.
  const char *file;     // The name of the latest location's file, as copied for the plan.
} ShapeAnalysis;

// The entry is at the source level, and calls are not looked into. The plan lives in `arena` and
// does not point into the module; the rest lives in `scratch`.
ShapeAnalysis analyse_shapes(Arena *arena, Arena *scratch, const Function *entry);

// Null if the value depends on data.
SizeExpr *analysis_expr(ShapeAnalysis *analysis, const Value *value);

// The steps of a walk, for loops.c.

// Starts with new facts.
void analyse_parameters(ShapeAnalysis *analysis, const Function *entry);
// Gives expressions to an op's results and the sizes that they own, and adds its decisions.
void analyse_op(ShapeAnalysis *analysis, const Op *op);
// The expression of a value that is in an array's type.
SizeExpr *analysis_size(ShapeAnalysis *analysis, const Value *size);
void analysis_set_origin(ShapeAnalysis *analysis, const char *subject, Location location);
// Returns an earlier decision if that asks the same, and null if the plan has no room.
Decision *analysis_decide(ShapeAnalysis *analysis, Decision decision);

#endif
