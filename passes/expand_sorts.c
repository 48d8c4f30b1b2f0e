// Gives each `sort` and `topk` of the host an algorithm. By now, those in regular nests work on
// whole arrays.
//
//   ys = sort(xs)     =>     ys = if(n fits a block, or merging costs less) {
//                                   yield #[in_block] sort(xs)
//                                 } else { yield for(8; init: xs) |digit, xs| { ... } }
//
// One that is marked sequential becomes a heap sort. One that is still inside a kernel is left to
// `flatten`, or else to `sequentialize`.
#include "ir/analysis/segops.h"
#include "ir/walk.h"
#include "passes/common/sort/sort.h"
#include "passes/passes.h"

static bool needs_algorithm(const Op *op) {
  return op_is_ordering(op) && !op_has_flag(op, FLAG_IN_BLOCK) && !op_is_in_thread(op);
}

static bool expand_op(Rewriter *rewriter, Op *op) {
  if (!needs_algorithm(op)) {
    return false;
  }
  rewrite_ordering(rewriter, op, is_marked_sequential(op) ? order_by_heap : order_in_parallel);
  return true;
}

void pass_expand_sorts(Pass *pass, Function *function) {
  if (region_holds(function->body, needs_algorithm)) {
    rewrite_function(pass->module, function, pass->scratch, expand_op, pass);
  }
}
