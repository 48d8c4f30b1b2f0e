// Spreads the irregular work that `extract` has left inside kernels over all threads.
//
//   segmap(n) |i| {                          tops = segmap(n) |i| {
//     length = ...                             length = ...
//     top = segreduce(length; ...) ...  =>     yield #[ragged] segreduce(length; ...) ...
//     segmap(length) |j| { ... top ... }     }
//   }                                        segmap(n) |i| {
//                                              length = ...
//                                              #[ragged] segmap(length) |j| { ... tops[i] ... }
//                                            }
//
// Each element of the outer map is a *segment*. Each kernel is left with one *ragged* op, whose
// elements the kernel divides evenly among its threads. prepare.h rewrites the nest, rules.c plans
// its distribution, and distribute.c emits that.
#include "passes/flatten/prepare.h"

#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/fallback.h"
#include "passes/common/loops.h"
#include "passes/common/operands.h"
#include "passes/passes.h"

enum {
  // Up to this length, one kernel with a thread for each segment beats several ragged kernels.
  DEFAULT_NEST_LENGTH = 8,
  // Up to this one it does if neighbouring segments are equally long, so that threads stay in step.
  DEFAULT_SHARED_LENGTH = 256,
};

// Remarks.

// `extract` has said that the op is sequential, and this pass knows better.
static void retract_miss(Pass *pass, const Op *op) {
  pass_retract_misses(pass, "extract", op->attributes.location);
}

static void remark_still_sequential(Pass *pass, const Op *op, const char *reason) {
  retract_miss(pass, op);
  remark_sequential(pass, op, reason);
}

static void remark_on_ragged(const Distribution *plan, const Op *op) {
  retract_miss(plan->pass, op);
  pass_remark(plan->pass, REMARK_DONE, op->attributes.location,
              "%s is flattened: its elements are divided evenly among all threads",
              source_name(op));
  for (size_t i = 0; i < op->regions.count; i++) {
    FOR_EACH_OP (inner, op->regions.at[i]) {
      if (holds_irregular(inner, plan->root)) {
        remark_still_sequential(plan->pass, inner,
                                any_is_inside_op(op_inputs(op), plan->root)
                                    ? "only one irregular level is flattened"
                                    : "the reduction or scan around it is flattened instead");
      } else if (op_is_segop(inner) && !is_marked_sequential(inner)) {
        remark_still_sequential(plan->pass, inner,
                                "each element of the flattened op gets one thread");
      }
    }
  }
}

static void remark_on_region(const Distribution *plan, const Region *region, bool is_flattened) {
  FOR_EACH_OP (op, region) {
    const char *reason = op_plan(plan, op)->reason;
    if (!has_role(plan, op, ROLE_DISTRIBUTED)) {
      if (reason && *reason && holds_irregular(op, plan->root)) {
        remark_still_sequential(plan->pass, op, reason);
      }
    } else if (op_is_loop(op)) {
      retract_miss(plan->pass, op);
      remark_on_region(plan, loop_body(op), is_flattened);
    } else if (is_inner_nest(plan, op)) {
      retract_miss(plan->pass, op);
    } else if (op_is_segop(op) && is_flattened) {
      remark_on_ragged(plan, op);
    }
  }
}

static bool retract_for_branch(Op *op, void *pass) {
  if (op->code == OP_IF) {
    retract_miss(pass, op);
  }
  return false;
}

static void remark_on_recomputed(Pass *pass, Ops maps) {
  for (size_t i = 0; i < maps.count; i++) {
    retract_miss(pass, maps.at[i]);
    pass_remark(pass, REMARK_DONE, maps.at[i]->attributes.location,
                "map is not stored: each read computes its element");
  }
}

// Versions.

// Whether no ragged op's size depends on the last index of a nest that had several axes.
static bool neighbours_share_lengths(const Distribution *plan, Ops ragged,
                                     const Value *last_index) {
  Map seen = {.arena = plan->arena};
  Values pending = NO_VALUES; // What the lengths are computed from.
  for (size_t i = 0; i < ragged.count; i++) {
    values_append(plan->arena, &pending, op_inputs(ragged.at[i]));
  }
  while (pending.count > 0) {
    const Value *value = pending.at[--pending.count];
    if (value == last_index) {
      return false;
    }
    const Op *op = value_binder(value)->op;
    if (op && value_is_inside_op(value, plan->root) && !value_is_token(value) &&
        set_add(&seen, op)) {
      values_append(plan->arena, &pending, op_free_values(plan->arena, op));
    }
  }
  return last_index->kind != VALUE_PARAMETER;
}

// Emits the test of whether a thread for each segment should run the whole nest. Returns null if
// the nest has no such version, and each ragged kernel is left to choose for itself.
static Value *emit_suits_threads(Builder *builder, const Distribution *plan,
                                 const Value *last_index, Values space) {
  SpreadWork work = find_spread_work(plan);
  if (plan->pass->settings->versions == VERSIONS_FLAT || work.has_inner_nest) {
    return NULL;
  }
  bool is_shared =
      neighbours_share_lengths(plan, work.ragged, last_index) && !work.has_irregular_arrays;
  if (!is_shared && work.ragged.count == 1) {
    return NULL;
  }
  Value *sharers = is_shared ? emit_immediate(builder, OP_MAX, space.at[space.count - 1], 1)
                             : literal_i64(builder, 1);
  Value *longest = emit_longest(builder, plan, sharers);
  if (!longest) {
    return NULL;
  }
  Value *limit = is_shared ? emit_tuning(builder, "flatten.shared_length",
                                         literal_i64(builder, DEFAULT_SHARED_LENGTH))
                           : emit_tuning(builder, "flatten.nest_length",
                                         literal_i64(builder, DEFAULT_NEST_LENGTH));
  return emit_binary(builder, OP_LE, longest, limit);
}

static bool stores_arrays(const Distribution *plan) {
  FOR_EACH_OP (op, plan->root->regions.at[0]) {
    if (makes_large_arrays(op)) {
      return true;
    }
  }
  return false;
}

// The flattened nest has one axis, so its results are given the segmap's again.
static Values in_shapes_of(Builder *builder, const Op *segmap, Values arrays) {
  for (size_t i = 0; op_inputs(segmap).count > 1 && i < arrays.count; i++) {
    arrays.at[i] = emit_with(builder, OP_RESHAPE, VALUES(arrays.at[i]), LABEL_SHAPE,
                             segmap->results.at[i]->type.sizes);
  }
  return arrays;
}

Values flatten_segmap(Pass *pass, Builder *builder, Op *segmap) {
  PreparedNest prepared = prepare_nest(builder, pass->scratch, segmap);
  const Distribution *plan = plan_flattening(pass, prepared.nest);
  bool is_flattened = find_spread_work(plan).is_irregular;
  if (is_flattened) {
    walk_op(segmap, retract_for_branch, pass);
    remark_on_recomputed(pass, prepared.recomputed);
  }
  remark_on_region(plan, plan->root->regions.at[0], is_flattened);
  if (!is_flattened) {
    return segmap->results;
  }
  op_remove(segmap);
  Value *suits_threads = emit_suits_threads(builder, plan, prepared.last_index, op_inputs(segmap));
  bool has_fallback = stores_arrays(plan) && may_fall_back(pass->settings, segmap);
  bool has_thread_version = suits_threads || has_fallback;
  if (has_thread_version) {
    Op *choice =
        has_fallback ? fallback_begin(builder, suits_threads) : if_begin(builder, suits_threads);
    op_insert(segmap, builder->region, NULL);
    if_else(builder, choice, segmap->results);
  }
  Values results = in_shapes_of(builder, segmap, emit_flattened(builder, plan));
  return has_thread_version ? body_end(builder, results) : results;
}

// Finding the nests.

// Runs a region of a reduction or a scan as a map of its own. `given` has its other parameters.
static Values run_as_map(Pass *pass, Rewriter *rewriter, const Region *region, Values given) {
  Builder *builder = rewriter->builder;
  Op *segmap = segmap_begin(builder, rewritten_all(rewriter, op_inputs(region->parent)));
  Values indices = builder->region->parameters;
  Values arguments = values_concat(pass->scratch, indices, emit_rows(builder, given, indices));
  body_end(builder, inline_region(rewriter, region, arguments));
  return flatten_segmap(pass, builder, segmap);
}

// The irregular work that was fused into a reduction or a scan is taken out again.
static Values flatten_combining(Pass *pass, Rewriter *rewriter, const Op *op) {
  Builder *builder = rewriter->builder;
  Operands operands = {.rewriter = rewriter, .op = op};
  if (region_holds_irregular(op->regions.at[0])) {
    operands.arrays = run_as_map(pass, rewriter, op->regions.at[0], NO_VALUES);
  }
  Op *clone = clone_op_begin(rewriter, op);
  region_end(builder, operands_at(&operands, region_begin(builder, clone)));
  clone_region(rewriter, clone, op_operator(op));
  if (op->code == OP_SEGREDUCE) {
    return op_end(builder, clone);
  }
  if (region_holds_irregular(scan_last_region(op))) {
    return run_as_map(pass, rewriter, scan_last_region(op), segop_end_plainly(builder, clone));
  }
  clone_region(rewriter, clone, scan_last_region(op));
  return op_end(builder, clone);
}

static bool is_irregular_kernel(const Op *op) {
  if (!op_is_segop(op) || op_has_flag(op, FLAG_TEAM) || op_is_in_thread(op) ||
      why_not_parallel(op)) {
    return false;
  }
  FOR_EACH_OP (inner, op->regions.at[0]) {
    if (op_has_flag(inner, FLAG_RAGGED)) {
      return false;
    }
  }
  return region_holds_irregular(op->regions.at[0]) ||
         (op->code == OP_SEGSCAN && region_holds_irregular(scan_last_region(op)));
}

static bool flatten_op(Rewriter *rewriter, Op *op) {
  Pass *pass = rewriter->state;
  if (!is_irregular_kernel(op)) {
    return false;
  }
  // The pass reads its own storage only where it has written it.
  emit_as_proved(rewriter->builder);
  Values results = op->code == OP_SEGMAP
                       ? flatten_segmap(pass, rewriter->builder, clone_op(rewriter, op))
                       : flatten_combining(pass, rewriter, op);
  rewrite_bind_all(rewriter, op->results, results);
  return true;
}

void pass_flatten(Pass *pass, Function *function) {
  if (pass->settings->versions != VERSIONS_THREAD &&
      region_holds(function->body, is_irregular_kernel)) {
    rewrite_function(pass->module, function, pass->scratch, flatten_op, pass);
  }
}
