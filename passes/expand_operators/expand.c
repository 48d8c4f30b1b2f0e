// The kernels that reduce and scan combine scalars. After `interchange`, an operator that still
// works on arrays is not a map, and this pass rewrites its op in terms that kernels have:
//
// - Small arrays become tuples of scalars, which stay in registers (registers.c). Where only the
//   call knows the sizes, small ones get versions of their own (small_sizes.c).
// - Any others are combined by a tree of maps, whose inner parallelism `extract` then distributes
//   (tree.c). So are tuples that are too wide for a kernel. A few operands need only a loop,
//   and so do the short ones among segments of differing lengths.
// - A histogram can become a sort and such a scan (sorted_bins.c).
//
// Each round brings the ops inside an operator out of it, so the rounds end.
#include "passes/expand_operators/expand.h"

#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/distribution/plan.h"
#include "passes/common/loops.h"
#include "passes/common/simplify/simplify.h"
#include "passes/passes.h"

enum {
  // A thread that has a segment to itself is three times as fast with a loop as with a tree.
  MAX_LOOPED_LENGTH = 256
};

bool needs_expanding(const Op *op) {
  return op_is_segop(op) && why_not_parallel(op) && !is_marked_sequential(op) &&
         !op_is_in_operator(op);
}

Values with_sizes_of(Rewriter *rewriter, const Op *op, Values results) {
  results = values_copy(rewriter->values.arena, results);
  for (size_t i = 0; i < results.count; i++) {
    Values shape = rewritten_all(rewriter, op->results.at[i]->type.sizes);
    results.at[i] = emit_with_shape(rewriter->builder, results.at[i], shape);
  }
  return results;
}

static bool has_few_operands(const Op *op) {
  return op_inputs(op).count == 1 && is_tiny(op_inputs(op)) &&
         values_contain_array(op_group(op, LABEL_INIT));
}

static bool length_may_vary(const Op *op) {
  for (const Op *outer = op->parent->parent; outer; outer = outer->parent->parent) {
    if (op_is_segop(outer) && any_is_inside_op(op_inputs(op), outer)) {
      return op_inputs(op).count == 1;
    }
  }
  return false;
}

static Values emit_loop_or_tree(Rewriter *rewriter, const Op *op) {
  Builder *builder = rewriter->builder;
  emit_as_proved(builder);
  Value *length = rewritten(rewriter, op->operands.at[0]);
  Op *branch = if_begin(builder, emit_immediate(builder, OP_LE, length, MAX_LOOPED_LENGTH));
  if_else(builder, branch, with_sizes_of(rewriter, op, emit_as_loops(rewriter, op, NO_VALUES)));
  return body_end(builder, with_sizes_of(rewriter, op, emit_as_tree(rewriter, op)));
}

static bool expand_op(Rewriter *rewriter, Op *op) {
  Pass *pass = rewriter->state;
  Location location = op->attributes.location;
  if (!needs_expanding(op)) {
    return false;
  }
  // What is inside the op waits for the next round, when it is in its new place.
  rewriter->hook = NULL;
  if (operands_fit_registers(op)) {
    pass_remark(pass, REMARK_DONE, location,
                "%s keeps small arrays in registers, where one thread runs all of its operator",
                source_name(op));
    rewrite_bind_all(rewriter, op->results, emit_in_registers(rewriter, op));
  } else if (has_few_operands(op)) {
    pass_remark(pass, REMARK_DONE, location,
                "%s runs as a loop around its operator: it has too few operands for a tree",
                source_name(op));
    rewrite_as_loops(rewriter, op);
  } else if (length_may_vary(op)) {
    pass_remark(pass, REMARK_DONE, location,
                "%s runs as a loop around its operator up to %d operands, and beyond that as a "
                "tree of maps over pairs",
                source_name(op), MAX_LOOPED_LENGTH);
    rewrite_bind_all(rewriter, op->results, emit_loop_or_tree(rewriter, op));
  } else {
    pass_remark(pass, REMARK_DONE, location, "%s runs as a tree of maps over pairs: %s",
                source_name(op),
                values_contain_array(op_group(op, LABEL_INIT))
                    ? "its operator is not a map, and its arrays may not fit registers"
                    : why_not_parallel(op));
    rewrite_bind_all(rewriter, op->results, emit_as_tree(rewriter, op));
  }
  rewriter->hook = expand_op;
  return true;
}

static bool is_accumulator_of_arrays(const Op *op) {
  return op->code == OP_OPEN && values_contain_array(op_group(op, LABEL_INIT));
}

void pass_expand_operators(Pass *pass, Function *function) {
  if (region_holds(function->body, is_accumulator_of_arrays)) {
    sort_contributions(pass, function);
  }
  if (region_holds(function->body, needs_expanding)) {
    version_small_sizes(pass, function);
    simplify_function(function, pass->scratch);
  }
  while (region_holds(function->body, needs_expanding)) {
    rewrite_function(pass->module, function, pass->scratch, expand_op, pass);
    simplify_function(function, pass->scratch);
  }
}
