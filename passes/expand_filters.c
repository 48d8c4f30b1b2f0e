// Turns each segfilter into a scan that scatters.
#include "ir/walk.h"
#include "passes/common/filters.h"
#include "passes/passes.h"

static bool expand_op(Rewriter *rewriter, Op *op) {
  if (op->code != OP_SEGFILTER) {
    return false;
  }
  rewrite_bind_all(rewriter, op->results, emit_filter_as_scan(rewriter, op));
  return true;
}

void pass_expand_filters(Pass *pass, Function *function) {
  if (region_contains(function->body, OP_SEGFILTER)) {
    rewrite_function(pass->module, function, pass->scratch, expand_op, pass);
  }
}
