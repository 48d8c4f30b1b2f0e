// Turns a segfilter into a scan that scatters, where its own kernel cannot be used. In that kernel
// each tile waits for the ones before it. scan=two-pass forbids that, and so does a body that needs
// the heap, since a thread that waits for its turn there would hold up all later tiles.
#include "ir/analysis/costs.h"
#include "ir/walk.h"
#include "passes/common/filters.h"
#include "passes/passes.h"

static bool needs_scan(Op *op, void *pass) {
  const Settings *settings = ((const Pass *)pass)->settings;
  return op->code == OP_SEGFILTER && (settings->scan != SCAN_SINGLE_PASS || needs_scratch(op));
}

static bool expand_op(Rewriter *rewriter, Op *op) {
  if (!needs_scan(op, rewriter->state)) {
    return false;
  }
  rewrite_bind_all(rewriter, op->results, emit_filter_as_scan(rewriter, op));
  return true;
}

void pass_expand_filters(Pass *pass, Function *function) {
  if (walk_region(function->body, needs_scan, pass)) {
    rewrite_function(pass->module, function, pass->scratch, expand_op, pass);
  }
}
