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
// Each element of the outer map is a *segment*. A kernel is left with one ragged op, whose elements
// are divided evenly as passes/lower/ragged/ragged.h describes.
#include "passes/flatten/flatten.h"

#include "ir/analysis/queries.h"
#include "ir/walk.h"
#include "passes/common/fallback.h"
#include "passes/common/idioms.h"
#include "passes/common/loops.h"
#include "passes/common/operands.h"
#include "passes/passes.h"

enum {
  // Up to these lengths a thread does the whole nest for a segment: one kernel in place of several,
  DEFAULT_NEST_LENGTH = 8,
  // or one whose neighbouring threads stay in step, since their segments are equally long.
  DEFAULT_SHARED_LENGTH = 256,
};

// Remarks.

// `extract` has said that the op is sequential, and this pass knows better.
static void retract_miss(Pass *pass, const Op *op) {
  pass_retract_misses(pass, "extract", op->attributes.location);
}

static void remark_sequential(Pass *pass, const Op *op, const char *reason) {
  retract_miss(pass, op);
  pass_remark(pass, REMARK_MISSED, op->attributes.location, "%s runs sequentially in a thread: %s",
              source_name(op), reason);
}

static void remark_on_ragged(const Flattening *plan, const Op *op) {
  retract_miss(plan->pass, op);
  pass_remark(plan->pass, REMARK_DONE, op->attributes.location,
              "%s is flattened: its elements are divided evenly among all threads",
              source_name(op));
  for (size_t i = 0; i < op->regions.count; i++) {
    FOR_EACH_OP (inner, op->regions.at[i]) {
      if (holds_irregular(inner, plan->root)) {
        remark_sequential(plan->pass, inner,
                          any_varies(plan, op_inputs(op))
                              ? "only one irregular level is flattened"
                              : "the reduction or scan around it is flattened instead");
      } else if (op_is_segop(inner) && !is_marked_sequential(inner)) {
        remark_sequential(plan->pass, inner, "each element of the flattened op gets one thread");
      }
    }
  }
}

static void remark_on_region(const Flattening *plan, const Region *region, bool is_flattened) {
  FOR_EACH_OP (op, region) {
    const Casting *casting = casting_of(plan, op);
    if (casting->part == PART_RAGGED && is_flattened) {
      remark_on_ragged(plan, op);
    } else if (casting->part == PART_NEST) {
      retract_miss(plan->pass, op);
    } else if (casting->part == PART_LOOP) {
      retract_miss(plan->pass, op);
      remark_on_region(plan, loop_body(op), is_flattened);
    } else if (casting->reason && holds_irregular(op, plan->root)) {
      remark_sequential(plan->pass, op, casting->reason);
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

static bool neighbours_share_lengths(const Flattening *plan, const Value *last_index) {
  Map seen = {.arena = plan->arena};
  Values pending = NO_VALUES; // What the lengths are computed from.
  for (size_t i = 0; i < plan->ragged.count; i++) {
    values_append(plan->arena, &pending, op_inputs(plan->ragged.at[i]));
  }
  while (pending.count > 0) {
    const Value *value = pending.at[--pending.count];
    if (value == last_index) {
      return false;
    }
    const Op *op = value->owner ? value->owner->op : value->op;
    if (op && varies(plan, value) && !value_is_token(value) && set_add(&seen, op)) {
      values_append(plan->arena, &pending, op_free_values(plan->arena, op));
    }
  }
  return last_index->kind != VALUE_PARAMETER;
}

// A thread would keep them on the heap.
static bool has_irregular_intermediates(const Flattening *plan) {
  for (size_t i = 0; i < plan->ragged.count; i++) {
    const Op *op = plan->ragged.at[i];
    if (values_contain_array(op->results) && any_varies(plan, op_inputs(op))) {
      return true;
    }
  }
  return false;
}

// Whether a thread for each segment is better, or null if only the ragged kernels should ask that.
static Value *emit_suits_threads(Builder *builder, const Flattening *plan, const Value *last_index,
                                 Values space) {
  if (plan->pass->settings->versions == VERSIONS_FLAT || plan->nest_count > 0) {
    return NULL;
  }
  bool is_shared = neighbours_share_lengths(plan, last_index) && !has_irregular_intermediates(plan);
  if (!is_shared && plan->ragged.count == 1) {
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

static bool has_irregular_ragged(const Flattening *plan) {
  for (size_t i = 0; i < plan->ragged.count; i++) {
    if (any_varies(plan, op_inputs(plan->ragged.at[i]))) {
      return true;
    }
  }
  return false;
}

static bool stores_arrays(const Flattening *plan) {
  FOR_EACH_OP (op, plan->root->regions.at[0]) {
    if (makes_large_arrays(op)) {
      return true;
    }
  }
  return false;
}

static Values in_shapes_of(Builder *builder, const Op *segmap, Values arrays) {
  for (size_t i = 0; op_inputs(segmap).count > 1 && i < arrays.count; i++) {
    arrays.at[i] = emit_with(builder, OP_RESHAPE, VALUES(arrays.at[i]), LABEL_SHAPE,
                             segmap->results.at[i]->type.sizes);
  }
  return arrays;
}

Values flatten_segmap(Pass *pass, Builder *builder, Op *segmap) {
  Prepared prepared = prepare_nest(builder, pass->scratch, segmap);
  const Flattening *plan = plan_flattening(pass, prepared.nest);
  bool is_flattened = has_irregular_ragged(plan) || plan->nest_count > 0;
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

static bool region_holds_irregular(const Region *region) {
  FOR_EACH_OP (op, region) {
    if (holds_irregular(op, region->parent)) {
      return true;
    }
  }
  return false;
}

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

static bool is_irregular_kernel(Op *op, void *state) {
  (void)state;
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
  if (!is_irregular_kernel(op, NULL)) {
    return false;
  }
  // The pass reads its own storage only where it has written it.
  rewriter->builder->attributes.flags |= FLAG_PROVED;
  Values results = op->code == OP_SEGMAP
                       ? flatten_segmap(pass, rewriter->builder, clone_op(rewriter, op))
                       : flatten_combining(pass, rewriter, op);
  rewrite_bind_all(rewriter, op->results, results);
  return true;
}

void pass_flatten(Pass *pass, Function *function) {
  if (pass->settings->versions != VERSIONS_THREAD &&
      walk_region(function->body, is_irregular_kernel, NULL)) {
    rewrite_function(pass->module, function, pass->scratch, flatten_op, pass);
  }
}
