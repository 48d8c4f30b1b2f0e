// Gives a host loop around kernels a version in which one team runs all of it. Its steps then cost
// a barrier each, and not a launch:
//
//   s, out = for(t; init: s0, out0) { ... }
//
//   =>  s, out = #[versions] if(t >= team_from) {
//         lender = #[lent] open(out0)
//         result = open(scratch)
//         #[team] segmap(1) {
//           s, out = for(t; init: copy(s0), take(lender)) { ... }
//           put(lender; value: out)
//           (contribute each element of s to result)
//         }
//         yield close(result), close(lender)
//       } else { the loop as it was }
//
// An array that the loop updates in place is lent to the team, and so stays in global memory
// however large it is. The others, and the bins of histograms, are in shared memory, as in any
// team.
#include "ir/analysis/costs.h"
#include "ir/analysis/operators.h"
#include "ir/analysis/segops.h"
#include "ir/scalar.h"
#include "ir/walk.h"
#include "passes/common/fallback.h"
#include "passes/common/idioms.h"
#include "passes/passes.h"

static bool is_launched(const Op *op) {
  return op_is_segop(op) || op->code == OP_UPDATE_VIEW;
}

// The device's math library would give other bits. See place_math.c.
static bool needs_host_library(const Op *op) {
  bool is_math = opcode_is_scalar(op->code) &&
                 scalar_op_is_approximate(op->code, op->operands.at[0]->type.scalar);
  return !op_has_flag(op, FLAG_ON_DEVICE) &&
         (is_math || (op->callee && region_holds(op->callee->body, needs_host_library)));
}

static bool is_beyond_team(Op *op, void *settings) {
  bool has_no_order = op->code == OP_CONTRIBUTE && ((const Settings *)settings)->deterministic;
  bool combines_arrays = op_operator(op) && values_contain_array(op_group(op, LABEL_INIT));
  return has_no_order || combines_arrays || op_is_ordering(op) || op->code == OP_SEGFILTER ||
         op_has_flag(op, SCHEDULE_FLAGS | FLAG_VERSIONS | FLAG_FALLBACK) || needs_host_library(op);
}

// Where keys repeat, a team would queue for a bin that is in global memory, or that takes a loop of
// compare-and-swap, as a float does. The kernels of histograms avoid both.
static bool may_queue_for_bins(Op *op, void *loop) {
  if (op->code != OP_CONTRIBUTE || !op_is_inside_segop(op) ||
      !op_operator(accumulator_scope(op->operands.at[0]))) {
    return false;
  }
  return contribution_rounds(op) || !value_is_inside_op(op->operands.at[0], loop);
}

static bool changes_sizes(const Op *loop) {
  for (size_t i = 0; i < loop->results.count; i++) {
    if (!values_equal(loop->results.at[i]->type.sizes, loop_inits(loop).at[i]->type.sizes)) {
      return true;
    }
  }
  return false;
}

static bool suits_team(const Pass *pass, Op *op) {
  return op_is_loop(op) && !op_is_in_thread(op) && !is_marked_sequential(op) &&
         op_holds(op, is_launched) && !changes_sizes(op) &&
         !walk_op(op, is_beyond_team, (void *)pass->settings) &&
         !walk_op(op, may_queue_for_bins, op);
}

static bool is_histogram_like(Op *op, void *array) {
  Values bins = op->code == OP_OPEN && op_operator(op) ? op_inputs(op) : NO_VALUES;
  for (size_t i = 0; i < bins.count; i++) {
    if (values_equal(bins.at[i]->type.sizes, ((const Value *)array)->type.sizes)) {
      return true;
    }
  }
  return false;
}

// The bins of a histogram need shared memory, or the team would queue for atomics in global memory.
static bool should_lend(Op *loop, size_t position) {
  return updated_in_place(loop, position) &&
         !walk_op(loop, is_histogram_like, loop->results.at[position]);
}

// An accumulator for each array that the loop gives, and null for each scalar.
static Values open_results(Rewriter *rewriter, Op *loop) {
  Builder *builder = rewriter->builder;
  Values handles = rewritten_all(rewriter, loop_inits(loop));
  for (size_t i = 0; i < handles.count; i++) {
    Value *init = handles.at[i];
    if (should_lend(loop, i)) {
      handles.at[i] = emit_open_to_lend(builder, init);
    } else {
      handles.at[i] = value_is_array(init) ? open_new_array(builder, init->type) : NULL;
    }
  }
  return handles;
}

static bool is_lender(const Value *handle) {
  return handle && op_has_flag(handle->op, FLAG_LENT);
}

static Window all_of(Builder *builder, const Value *lender) {
  return window_of_row(builder, lender->op->operands.at[0], NO_VALUES);
}

// Clones the loop into the team. It starts from the arrays that are lent, and from the others as
// the team has loaded them, so it may update any of them in place.
static Values clone_loop(Rewriter *rewriter, const Op *loop, Values handles) {
  Builder *builder = rewriter->builder;
  RewriteHook hook = rewriter->hook;
  rewriter->hook = NULL;
  Op *clone = clone_op_begin(rewriter, loop);
  Values inits = loop_inits(clone);
  for (size_t i = 0; i < handles.count; i++) {
    if (is_lender(handles.at[i])) {
      inits.at[i] = emit_take(builder, handles.at[i], all_of(builder, handles.at[i]));
    } else if (handles.at[i]) {
      inits.at[i] = emit_unary(builder, OP_COPY, inits.at[i]);
    }
  }
  for (size_t i = 0; i < loop->regions.count; i++) {
    clone_region(rewriter, clone, loop->regions.at[i]);
  }
  rewriter->hook = hook;
  return op_end(builder, clone);
}

static Values emit_team_version(Rewriter *rewriter, Op *loop) {
  Builder *builder = rewriter->builder;
  Values handles = open_results(rewriter, loop);
  segmap_begin(builder, VALUES(literal_i64(builder, 1)))->attributes.flags |= FLAG_TEAM;
  Values results = values_copy(rewriter->values.arena, clone_loop(rewriter, loop, handles));
  Values scalars = NO_VALUES;
  for (size_t i = 0; i < results.count; i++) {
    if (is_lender(handles.at[i])) {
      emit_put(builder, handles.at[i], all_of(builder, handles.at[i]), results.at[i]);
    } else if (handles.at[i]) {
      contribute_part(builder, handles.at[i], literal_zeros(builder, results.at[i]->type.sizes),
                      results.at[i]);
    } else {
      VECTOR_PUSH(rewriter->values.arena, &scalars, results.at[i]);
    }
  }
  Values cells = body_end(builder, scalars);
  for (size_t i = 0; i < results.count; i++) {
    results.at[i] = handles.at[i] ? emit_close(builder, handles.at[i]).at[0]
                                  : emit_index(builder, values_take(&cells, 1).at[0],
                                               VALUES(literal_i64(builder, 0)));
  }
  return results;
}

static bool add_version(Rewriter *rewriter, Op *op) {
  Pass *pass = rewriter->state;
  Builder *builder = rewriter->builder;
  if (!suits_team(pass, op)) {
    return false;
  }
  pass_remark(pass, REMARK_DONE, op->attributes.location,
              "%s has a version that runs all its steps in one block", op_name(op));
  Value *steps =
      op->code == OP_FOR ? rewritten(rewriter, op->operands.at[0]) : literal_i64(builder, 1);
  Op *branch = if_begin(
      builder, emit_threshold(builder, op, "team", emit_cast(builder, steps, SCALAR_I64), 1));
  branch->attributes.flags |= FLAG_VERSIONS;
  if_else(builder, branch, emit_team_version(rewriter, op));
  Values results = body_end(builder, clone_op(rewriter, op)->results);
  inherit_names(results, op->results);
  rewrite_bind_all(rewriter, op->results, results);
  return true;
}

static bool needs_version(Op *op, void *pass) {
  return suits_team(pass, op);
}

void pass_loop_teams(Pass *pass, Function *function) {
  if (may_add_teams(pass->settings) && walk_region(function->body, needs_version, pass)) {
    rewrite_function(pass->module, function, pass->scratch, add_version, pass);
  }
}
