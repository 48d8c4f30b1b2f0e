// Spreads over all threads the parallel work that `extract` has left inside kernels: that whose
// size, count or condition varies within the map.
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
// elements the kernel divides evenly among its threads. prepare.h rewrites the nest, rules.h plans
// its distribution, and distribute.c emits that. levels.c, loops.c and sorts.c emit the ops that
// take more than one kernel, and versions.c leaves short rows to threads.
#include "passes/flatten/prepare.h"

#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/dead.h"
#include "passes/common/distribution/row_loops.h"
#include "passes/common/fallback.h"
#include "passes/common/loops.h"
#include "passes/common/operands.h"
#include "passes/passes.h"

// The flattened nest has one axis, so its results are given the segmap's again.
static Values in_shapes_of(Builder *builder, const Op *segmap, Values arrays) {
  for (size_t i = 0; op_inputs(segmap).count > 1 && i < arrays.count; i++) {
    arrays.at[i] = emit_with(builder, OP_RESHAPE, VALUES(arrays.at[i]), LABEL_SHAPE,
                             segmap->results.at[i]->type.sizes);
  }
  return arrays;
}

Values flatten_segmap(Pass *pass, Builder *builder, Op *segmap) {
  if (!holds_parallel_work(segmap, segmap)) {
    return segmap->results;
  }
  PreparedNest prepared = prepare_nest(builder, pass->scratch, segmap);
  const Distribution *plan = plan_flattening(pass, prepared.nest);
  if (!is_worth_flattening(plan)) {
    remark_on_flattening(plan, segmap, prepared.recomputed);
    return segmap->results;
  }
  op_remove(segmap);
  Flattener *flattener = flattener_new(builder, plan);
  Value *suits_threads = emit_nest_suits_threads(flattener, prepared.last_index, op_inputs(segmap));
  if (value_is_integer(suits_threads, true)) {
    op_insert(segmap, builder->region, NULL);
    remark_on_small_work(pass, segmap, segmap);
    return segmap->results;
  }
  remark_on_flattening(plan, segmap, prepared.recomputed);
  suits_threads = value_is_integer(suits_threads, false) ? NULL : suits_threads;
  bool has_fallback =
      region_makes_large_arrays(plan->root->regions.at[0]) && may_fall_back(pass->settings, segmap);
  bool has_thread_version = suits_threads || has_fallback;
  if (has_thread_version) {
    Op *choice =
        has_fallback ? fallback_begin(builder, suits_threads) : if_begin(builder, suits_threads);
    op_insert(segmap, builder->region, NULL);
    if_else(builder, choice, segmap->results);
  }
  Values results = in_shapes_of(builder, segmap, emit_flattened(flattener));
  return has_thread_version ? body_end(builder, results) : results;
}

// Finding the nests.

// Runs a region of a reduction, a scan or a filter as a map of its own. `given` has its other
// parameters.
static Values run_as_map(Pass *pass, Rewriter *rewriter, const Region *region, Values given) {
  Builder *builder = rewriter->builder;
  Op *segmap = segmap_begin(builder, rewritten_all(rewriter, op_inputs(region->parent)));
  Values indices = builder->region->parameters;
  Values arguments = values_concat(pass->scratch, indices, emit_rows(builder, given, indices));
  body_end(builder, inline_region(rewriter, region, arguments));
  return flatten_segmap(pass, builder, segmap);
}

// The parallel work that was fused into a reduction, a scan or a filter is taken out again.
static Values flatten_combining(Pass *pass, Rewriter *rewriter, const Op *op) {
  Builder *builder = rewriter->builder;
  Operands operands = {.rewriter = rewriter, .op = op};
  if (region_holds_parallel_work(op->regions.at[0], op)) {
    operands.arrays = run_as_map(pass, rewriter, op->regions.at[0], NO_VALUES);
  }
  Op *clone = clone_op_begin(rewriter, op);
  region_end(builder, operands_at(&operands, region_begin(builder, clone)));
  if (op_operator(op)) {
    clone_region(rewriter, clone, op_operator(op));
  }
  if (op->code != OP_SEGSCAN) {
    return op_end(builder, clone);
  }
  if (region_holds_parallel_work(scan_last_region(op), op)) {
    return run_as_map(pass, rewriter, scan_last_region(op), segop_end_plainly(builder, clone));
  }
  clone_region(rewriter, clone, scan_last_region(op));
  return op_end(builder, clone);
}

static Values flattened_sizes(Op *op, const Op *root) {
  if (!is_parallel_work(op, root)) {
    return NO_VALUES;
  }
  return parallel_sizes(op).count > 0 ? parallel_sizes(op) : copied_sizes(op, root);
}

static bool leaves_work_to_threads(const Op *op) {
  if (!op_is_segop(op) || op_has_flag(op, FLAG_TEAM | FLAG_TILED | FLAG_THREADS) ||
      op_is_in_thread(op) || why_not_parallel(op)) {
    return false;
  }
  FOR_EACH_OP (inner, op->regions.at[0]) {
    if (op_has_flag(inner, FLAG_RAGGED) || inner->code == OP_TAKE) {
      return false;
    }
  }
  return region_holds_parallel_work(op->regions.at[0], op) ||
         (op->code == OP_SEGSCAN && region_holds_parallel_work(scan_last_region(op), op));
}

static bool flatten_op(Rewriter *rewriter, Op *op) {
  Pass *pass = rewriter->state;
  if (!leaves_work_to_threads(op)) {
    return false;
  }
  if (op->code == OP_SEGMAP && pass->settings->versions != VERSIONS_FLAT &&
      is_outweighed_by_loops(pass->scratch, op, flattened_sizes)) {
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
      region_holds(function->body, leaves_work_to_threads)) {
    rewrite_function(pass->module, function, pass->scratch, flatten_op, pass);
    // A view that nothing reads would still keep its array from being updated in place.
    remove_dead_code(function, pass->scratch);
  }
}
