// Distributes each nest of segops into flat kernels, with arrays that have the nest's axes between
// them:
//
//   segmap(n) |i| {                                 sums = segreduce(n, m; ...) |i, j| {
//     sum = segreduce(m; ...) |j| {                   yield xs[i, j]
//       yield xs[i, j]                      =>      }
//     }                                             segmap(n, m) |i, j| {
//     yield segmap(m) |j| {                           yield div(xs[i, j], sums[i])
//       yield div(xs[i, j], sum)                    }
//     }
//   }
//
// A first round rewrites the segops that cannot be kernels as they stand. Then rules.h decides what
// becomes of each op in a nest, and nest.h emits that. Only inner ops whose sizes are the same for
// the whole nest are distributed here; `flatten` takes the others.
#include "ir/analysis/segops.h"
#include "ir/walk.h"
#include "passes/common/loops.h"
#include "passes/extract/nest.h"
#include "passes/passes.h"

// Preparing.

static bool needs_loop(const Op *op) {
  return op_is_segop(op) && op_has_flag(op, FLAG_SEQUENTIAL_OUTER) &&
         !op_has_flag(op, FLAG_SEQUENTIAL);
}

static bool prepare_op(Rewriter *rewriter, Op *op) {
  if (!needs_loop(op)) {
    return false;
  }
  pass_remark(rewriter->state, REMARK_MISSED, op->attributes.location,
              "%s runs as a loop: it is marked #[sequential_outer]", source_name(op));
  rewrite_as_loops(rewriter, op);
  return true;
}

// Remarks.

static void remark_on_regions(const Distribution *plan, const Op *outer);

static void remark_on_op(const Distribution *plan, Op *op) {
  Pass *pass = plan->pass;
  const OpPlan *planned = op_plan(plan, op);
  Location location = op->attributes.location;
  if (!op_contains_kernel(op) || has_role(plan, op, ROLE_HOST)) {
    return;
  }
  if (loan_of(plan, op)) {
    remark_sequential(pass, op, loan_of(plan, op)->reason);
    return;
  }
  if (!planned || planned->role == ROLE_SEQUENTIAL) {
    remark_sequential(pass, op, planned ? planned->reason : why_marked_sequential(op));
    return;
  }
  if (op_is_kernel(op)) {
    pass_remark(pass, REMARK_DONE, location, "%s runs in parallel across the enclosing map",
                source_name(op));
  } else if (planned->is_worthwhile) {
    pass_remark(pass, REMARK_DONE, location, "%s is interchanged with the enclosing map",
                source_name(op));
  }
  remark_on_regions(plan, op);
}

static void remark_on_regions(const Distribution *plan, const Op *outer) {
  for (size_t i = 0; i < outer->regions.count; i++) {
    FOR_EACH_OP (op, outer->regions.at[i]) {
      if (op->parent != op_operator(outer)) {
        remark_on_op(plan, op);
      } else if (op_contains_kernel(op)) {
        remark_sequential(plan->pass, op, "it is part of an operator");
      }
    }
  }
}

// Finding the nests.

static Op *clone_as_it_is(Rewriter *rewriter, Op *op) {
  RewriteHook hook = rewriter->hook;
  rewriter->hook = NULL;
  Op *clone = clone_op(rewriter, op);
  rewriter->hook = hook;
  return clone;
}

// A filter is a flat kernel already. An accumulator's operator runs in the threads that contribute,
// so its segops are not kernels.
static bool extract_op(Rewriter *rewriter, Op *op) {
  Pass *pass = rewriter->state;
  if (!op_is_segop(op) || op->code == OP_SEGFILTER || op_is_in_operator(op)) {
    return false;
  }
  if (op_is_team(op)) {
    clone_as_it_is(rewriter, op);
  } else if (is_marked_sequential(op)) {
    // With the mark on the op itself, and not on a loop around it, it gets one thread.
    clone_as_it_is(rewriter, op)->attributes.flags |= FLAG_SEQUENTIAL;
  } else {
    keep_short_windows_sequential(op);
    const Distribution *plan = plan_extraction(pass, op);
    remark_on_regions(plan, op);
    distribute_nest(plan, rewriter);
  }
  return true;
}

// A team is to its body what the device is to an entry, so the nests there are extracted likewise.
static bool extract_in_team(Rewriter *rewriter, Op *op) {
  if (!op_is_team(op)) {
    return false;
  }
  rewriter->hook = extract_op;
  clone_op(rewriter, op);
  rewriter->hook = extract_in_team;
  return true;
}

void pass_extract(Pass *pass, Function *function) {
  if (region_holds(function->body, needs_loop)) {
    rewrite_function(pass->module, function, pass->scratch, prepare_op, pass);
  }
  rewrite_function(pass->module, function, pass->scratch, extract_op, pass);
  if (region_holds(function->body, op_is_team)) {
    rewrite_function(pass->module, function, pass->scratch, extract_in_team, pass);
  }
}
