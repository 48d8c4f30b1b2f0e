// Emits the code of one point of a nest inside a new kernel, following a plan.
//
// A value of the old nest is brought into the kernel when it is first asked for. The pass reads it
// from where an earlier kernel stored it; or the op that gives it is repeated; or the host has it.
#ifndef HEDDLE_PASSES_COMMON_DISTRIBUTION_POINT_H
#define HEDDLE_PASSES_COMMON_DISTRIBUTION_POINT_H

#include "ir/rewrite.h"
#include "passes/common/distribution/plan.h"

typedef struct NestPoint NestPoint;

struct NestPoint {
  const Distribution *plan;
  Rewriter
      *host; // Knows the host's values, and the tokens that stand for those of earlier kernels.
  Values indices; // The kernel's, of which the leading ones are the nest's.
  // Emits a read of a stored value, or returns null if it is not stored.
  Value *(*fetch)(NestPoint *point, Value *old);
  void *state; // For `fetch`, and the rewriter's hook.

  Rewriter rewriter; // Its state is the point.
  Ops ops;           // The old ops that this kernel has taken over; not the repeated ones.
};

// Takes the fields down to `state`, and the hook through which the nest's ops are rewritten.
NestPoint *point_new(NestPoint fields, RewriteHook hook);

Value *point_value(NestPoint *point, Value *old);
Values point_values(NestPoint *point, Values old);
// Emits an old region, with all that it uses, and returns its yields.
Values point_inline(NestPoint *point, const Region *region, Values arguments);
// Emits sequential ops, with all that they use.
void point_run(NestPoint *point, Ops batch);
// Emits one sequential op, which updates the `taken` windows in place of the old `borrowed` arrays,
// and returns its results. Both lists have a null for each result that is not lent.
Values point_run_on_loan(NestPoint *point, Op *op, Values borrowed, Values taken);
// Ends the segmap whose body the point is, and returns arrays of these old values. What relied on a
// check in it from now on relies on the whole kernel.
Values point_end(NestPoint *point, Values yields);

#endif
