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
#include "passes/common/chunks.h"
#include "passes/common/loops.h"
#include "passes/common/operands.h"
#include "passes/extract/nest.h"
#include "passes/passes.h"

enum {
  DEFAULT_MAX_CHUNKS = 4096
};

// Preparing.

static const Op *outermost_segop(const Op *op) {
  const Op *outermost = op;
  for (const Op *outer = op->parent->parent; outer; outer = outer->parent->parent) {
    outermost = op_is_segop(outer) ? outer : outermost;
  }
  return outermost;
}

static bool is_in_operator(const Op *op) {
  for (const Region *region = op->parent; region->parent; region = region->parent->parent) {
    if (region == op_operator(region->parent)) {
      return true;
    }
  }
  return false;
}

// Whether to cut a reduction or a scan that no parallel algorithm takes into chunks. That pays only
// if they become a kernel, which is all but certain if its sizes come from outside the nest.
static bool needs_chunks(const Op *op) {
  if (!op_is_segop(op) || !why_not_parallel(op) || is_marked_sequential(op) || is_in_operator(op)) {
    return false;
  }
  const Op *root = outermost_segop(op);
  Values space = op_inputs(op);
  return !any_is_inside_op(space, root) && (op == root || !is_tiny(space));
}

static bool needs_loop(const Op *op) {
  return op_is_segop(op) && op_has_flag(op, FLAG_SEQUENTIAL_OUTER) &&
         !op_has_flag(op, FLAG_SEQUENTIAL);
}

static bool needs_preparing(const Op *op) {
  return needs_loop(op) || needs_chunks(op);
}

// Only the host reads tuning values, so this one is read at the start of the function.
static Value *emit_max_chunks(const Builder *builder) {
  Builder start = builder_at_start(builder);
  return emit_tuning(&start, "extract.chunks", literal_i64(&start, DEFAULT_MAX_CHUNKS));
}

// One thread runs each chunk, and one combines their totals. With the square root of the length as
// their number, the two take equally long.
static void split_into_chunks(Rewriter *rewriter, const Op *op) {
  Builder *builder = rewriter->builder;
  Values space = op_inputs(op);
  Value *length = emit_cast(builder, rewritten(rewriter, space.at[space.count - 1]), SCALAR_F64);
  Value *count = emit_cast(builder, emit_unary(builder, OP_SQRT, length), SCALAR_I64);
  count = emit_binary(builder, OP_MIN, count, emit_max_chunks(builder));
  Chunking chunking = {emit_immediate(builder, OP_MAX, count, 1), axes_natural(), axes_natural()};
  Operands operands = op->code == OP_SEGSCAN ? operands_prepare(rewriter, op)
                                             : (Operands){.rewriter = rewriter, .op = op};
  rewrite_bind_all(rewriter, op->results, emit_in_chunks(&operands, chunking));
}

static bool prepare_op(Rewriter *rewriter, Op *op) {
  Pass *pass = rewriter->state;
  if (needs_loop(op)) {
    pass_remark(pass, REMARK_MISSED, op->attributes.location,
                "%s runs as a loop: it is marked #[sequential_outer]", source_name(op));
    rewrite_as_loops(rewriter, op);
    return true;
  }
  if (needs_chunks(op)) {
    pass_remark(pass, REMARK_DONE, op->attributes.location,
                "%s runs in chunks, one to a thread: %s", source_name(op), why_not_parallel(op));
    split_into_chunks(rewriter, op);
    return true;
  }
  return false;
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
  if (!planned || planned->role == ROLE_SEQUENTIAL) {
    remark_sequential(pass, op,
                      planned ? planned->reason : "the op around it is marked #[sequential_inner]");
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

// The op was marked sequential, or a loop around it was. With the mark on the op itself,
// `sequentialize` gives it one thread.
static void keep_sequential(Rewriter *rewriter, Op *op) {
  RewriteHook hook = rewriter->hook;
  rewriter->hook = NULL;
  clone_op(rewriter, op)->attributes.flags |= FLAG_SEQUENTIAL;
  rewriter->hook = hook;
}

// A filter is a flat kernel already. An accumulator's operator runs in the threads that contribute,
// so its segops are not kernels.
static bool extract_op(Rewriter *rewriter, Op *op) {
  Pass *pass = rewriter->state;
  if (!op_is_segop(op) || op->code == OP_SEGFILTER || is_in_operator(op)) {
    return false;
  }
  if (is_marked_sequential(op)) {
    keep_sequential(rewriter, op);
  } else {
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
  if (region_holds(function->body, needs_preparing)) {
    rewrite_function(pass->module, function, pass->scratch, prepare_op, pass);
  }
  rewrite_function(pass->module, function, pass->scratch, extract_op, pass);
  if (region_holds(function->body, op_is_team)) {
    rewrite_function(pass->module, function, pass->scratch, extract_in_team, pass);
  }
}
