// Puts on consecutive lanes the axis of each kernel along which its accesses are contiguous, and
// stores its results in that order, behind a view:
//
//   ys = segmap(m, n) |j, i| { yield f(xs[i, j]) }
//
// becomes
//
//   stored = segmap(n, m) |i, j| { yield f(xs[i, j]) }
//   ys = stored, transposed
//
// A result that leaves the function, or that a loop or an update takes, is stored in the order in
// which it is taken. The last axis of a reduction or a scan cannot move; where that axis is
// strided, a second version puts the lanes across the segments, and runs if there are enough of
// them. A scan of too few takes them all a tile at a time (columns.c).
#include "ir/analysis/coalescing.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/estimate.h"
#include "ir/analysis/segops.h"
#include "kernels/scan/scan.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"
#include "passes/layout/align.h"
#include "passes/layout/chunks.h"
#include "passes/layout/columns.h"
#include "passes/layout/invariants.h"
#include "passes/layout/rows.h"
#include "passes/passes.h"

enum {
  DEFAULT_THREAD_SEGMENTS = 16384,
  // Long enough for the chunks' totals to add little traffic.
  CHUNK_LENGTH = 128,
  // Fewer neighbouring segments do not fill a sector of memory.
  MIN_LANES = 8,
  READS_IN_FLIGHT = 4,
  // The cycles that threads wait for each other's parts of a reduction, and that a multiprocessor
  // spends on each segment's.
  COMBINING_DEPTH = 1600,
  COMBINING_CYCLES = 8,
};

// With this share of its threads, a multiprocessor has enough reads in flight.
static const double BUSY_SHARE = 0.5;

typedef struct {
  Pass *pass;
  // From an array to its *demand*: the AxisOrder in which it must be stored, because a result, a
  // loop or an update takes it in that order.
  Map demands;
  Map carried; // From the result of a loop to the AxisOrder in which that carries it.
  Uses uses;
} LayoutChooser;

static void note_demand(LayoutChooser *layout, Value *value, AxisOrder order) {
  if (value_is_array(value)) {
    AxisOrder *demand = ARENA_NEW(layout->pass->scratch, AxisOrder);
    *demand = order;
    map_put(&layout->demands, under_permutations(value, demand), demand);
  }
}

// The order in which a branch or a loop passes on one of its results. What is demanded of a
// branch's result is demanded of what its arms yield.
static AxisOrder yield_order(const LayoutChooser *layout, const Op *op, size_t position) {
  const Map *orders = op && op->code == OP_IF ? &layout->demands : &layout->carried;
  bool has_result = op && position < op->results.count;
  const AxisOrder *order = has_result ? map_get(orders, op->results.at[position]) : NULL;
  return order ? *order : axes_natural();
}

static void choose_carried_orders(LayoutChooser *layout, const Op *loop) {
  for (size_t i = 0; i < loop->results.count; i++) {
    AxisOrder *order = ARENA_NEW(layout->pass->scratch, AxisOrder);
    *order = choose_carried_order(layout->pass->scratch, &layout->uses, loop, i);
    if (!axes_stay_from(*order, 0)) {
      map_put(&layout->carried, loop->results.at[i], order);
      note_demand(layout, loop_inits(loop).at[i], *order);
    }
  }
}

static void find_demands(LayoutChooser *layout, const Region *region) {
  for (size_t i = 0; i < region->yields.count; i++) {
    note_demand(layout, region->yields.at[i], yield_order(layout, region->parent, i));
  }
  FOR_EACH_OP_REVERSE (op, region) {
    if (op_is_segop(op) || op->code == OP_VIEW || op->code == OP_INDEX) {
      continue;
    }
    for (size_t i = 0; i < op->operands.count; i++) {
      note_demand(layout, op->operands.at[i], axes_natural());
    }
    if (op_is_loop(op)) {
      choose_carried_orders(layout, op);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      find_demands(layout, op->regions.at[i]);
    }
  }
}

static const AxisOrder *demand_on(const LayoutChooser *layout, Values results) {
  for (size_t i = 0; i < results.count; i++) {
    const AxisOrder *order = map_get(&layout->demands, results.at[i]);
    if (order) {
      return order;
    }
  }
  return NULL;
}

// Of the first `count` axes, the one with the fewest strided accesses; the latest of equals.
static size_t best_axis(const Op *op, const StridedAccesses *strides, size_t count) {
  size_t best = count - 1;
  for (size_t axis = best; axis-- > 0;) {
    if (strides->along[axis] < strides->along[best] &&
        !value_is_integer(op->operands.at[axis], 1)) {
      best = axis;
    }
  }
  return best;
}

// The segop with its axes in another order. Returns its results as the old one had them.
static Values emit_reordered(Rewriter *rewriter, const Op *op, AxisOrder order) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  size_t rank = op_inputs(op).count;
  Op *clone = clone_op_begin(rewriter, op);
  for (size_t k = 0; k < rank; k++) {
    clone->operands.at[k] = rewritten(rewriter, op->operands.at[order.axes[k]]);
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    const Region *region = op->regions.at[i];
    Values parameters = clone_region_begin(rewriter, clone, region);
    for (size_t k = 0; k < rank && region != op_operator(op); k++) {
      parameters.at[k]->name = region->parameters.at[order.axes[k]]->name;
      rewrite_bind(rewriter, region->parameters.at[order.axes[k]], parameters.at[k]);
    }
    region_end(builder, rewrite_ops(rewriter, region));
  }
  return emit_all_permuted(builder, values_copy(arena, op_end(builder, clone)),
                           axes_inverse(order));
}

// With many segments a thread takes a whole one. With fewer, they are cut up to make more threads.
static Value *emit_chunk_count(Builder *builder, Value *has_many_segments, Value *length) {
  Value *chunks = emit_divide_up(builder, length, literal_i64(builder, CHUNK_LENGTH));
  chunks = emit_immediate(builder, OP_MAX, chunks, 1);
  return emit_select(builder, has_many_segments, literal_i64(builder, 1), chunks);
}

// The order of the threads of a chunked op, whose last axis counts chunks: that axis comes first,
// and the lanes' axis last.
static AxisOrder thread_order(size_t lane_axis, size_t last) {
  AxisOrder segments = axes_moving(lane_axis, last - 1);
  AxisOrder order = axes_natural();
  order.axes[0] = last;
  for (size_t k = 0; k < last; k++) {
    order.axes[k + 1] = segments.axes[k];
  }
  return order;
}

// The op as it was, with its results stored as those of the other versions are.
static Values emit_along_segments(Rewriter *rewriter, const Op *op, AxisOrder stored,
                                  bool is_demanded) {
  Values results = emit_reordered(rewriter, op, axes_natural());
  for (size_t i = reduction_count(op); i < results.count; i++) {
    Value *view = emit_permuted(rewriter->builder, results.at[i], stored);
    results.at[i] =
        is_demanded && view != results.at[i] ? emit_dense_copy(rewriter->builder, view) : view;
  }
  return results;
}

// From how many segments on a thread should reduce each. Threads that share a segment shorten the
// chain of its steps, but pay for combining their parts. A full device hides the chain.
static Value *emit_reductions_for_threads(Rewriter *rewriter, const Op *op, Value *length) {
  Estimator *estimator = estimator_on_host(rewriter->builder, rewriter->values.arena, NULL);
  const Algebra *a = &estimator->algebra;
  size_t weight = region_weight(op->regions.at[0]) + region_weight(op_operator(op));
  double step = (double)L2_LATENCY / READS_IN_FLIGHT + (double)weight * INSTRUCTION_LATENCY;
  Formula chain = formula_times(a, estimate_size(estimator, length), step);
  Value *is_short = emit_at_most(a, chain, formula_number(a, COMBINING_DEPTH));
  Formula each = formula_min(a, formula_times(a, chain, 1.0 / COMBINING_CYCLES),
                             formula_times(a, estimator->resident_threads, BUSY_SHARE));
  Formula segments = formula_select(a, is_short, (Formula){0},
                                    formula_multiply(a, each, estimator->multiprocessors));
  return emit_cast(rewriter->builder, emit_formula(a, segments), SCALAR_I64);
}

// For a reduction or a scan along a strided axis: a branch between a version whose lanes go across
// the segments, along `lane_axis`, and one for when there are too few of them.
static Values emit_both_versions(Rewriter *rewriter, const Op *op, size_t lane_axis) {
  const LayoutChooser *layout = rewriter->state;
  Builder *builder = rewriter->builder;
  Values space = rewritten_all(rewriter, op_inputs(op));
  size_t last = space.count - 1;
  size_t total_count = reduction_count(op);
  const AxisOrder *demand = demand_on(layout, values_drop(op->results, total_count));
  bool is_demanded = demand && axes_stay_from(*demand, last + 1);
  Chunking chunking = {.count = literal_i64(builder, 1),
                       .threads = axes_moving(lane_axis, last - 1),
                       .stored = is_demanded ? *demand : axes_moving(lane_axis, last)};
  bool may_interleave = op->code == OP_SEGSCAN && chunking.stored.axes[last] == lane_axis &&
                        scan_can_be_interleaved(layout->pass->settings, op);

  Value *segments = emit_product(builder, values_slice(space, 0, last));
  Value *fallback = literal_i64(builder, DEFAULT_THREAD_SEGMENTS);
  if (may_interleave) {
    fallback = emit_segments_for_threads(rewriter, op, chunking.stored);
  } else if (op->code == OP_SEGREDUCE) {
    fallback = emit_reductions_for_threads(rewriter, op, space.at[last]);
  }
  Value *threshold = emit_tuning(builder, "layout.thread_segments", fallback);
  Value *goes_across = emit_binary(builder, OP_GE, segments, threshold);
  // The lowering has its own way of sharing a reduction's columns among threads.
  if (op->code == OP_SEGSCAN && !may_interleave && body_is_repeatable(op)) {
    chunking.count = emit_chunk_count(builder, goes_across, space.at[last]);
    chunking.threads =
        value_is_integer(chunking.count, 1) ? chunking.threads : thread_order(lane_axis, last);
    Value *is_wide = emit_immediate(builder, OP_GE, space.at[lane_axis], MIN_LANES);
    goes_across = emit_or(builder, goes_across, is_wide);
  }
  Op *branch = if_begin(builder, goes_across);
  if_else(builder, branch, emit_in_chunks(&(Operands){.rewriter = rewriter, .op = op}, chunking));
  Values results = body_end(
      builder, may_interleave ? emit_interleaved(rewriter, op, chunking.stored)
                              : emit_along_segments(rewriter, op, chunking.stored, is_demanded));
  Values mapped =
      emit_all_permuted(builder, values_drop(results, total_count), axes_inverse(chunking.stored));
  return values_concat(rewriter->values.arena, values_slice(results, 0, total_count), mapped);
}

// A map can stage the rows that the body goes along, but takes a launch and stores the operands.
static Values emit_with_or_without_map(Rewriter *rewriter, Op *op) {
  Builder *builder = rewriter->builder;
  Builder before = *builder;
  Value *count = emit_product(builder, rewritten_all(rewriter, op_inputs(op)));
  Op *branch = if_begin(builder, emit_threshold(builder, op, "rows", count, 0));
  if_else(builder, branch, emit_after_own_map(rewriter, op));
  builder->attributes = before.attributes;
  builder->guards = before.guards;
  return body_end(builder, emit_reordered(rewriter, op, axes_natural()));
}

static Values emit_in_own_order(Rewriter *rewriter, Op *op) {
  if (body_loops_along_rows(rewriter->values.arena, op)) {
    // A scan sweeps such a body so slowly that the map always repays.
    return op->code == OP_SEGSCAN ? emit_after_own_map(rewriter, op)
                                  : emit_with_or_without_map(rewriter, op);
  }
  Values aligned = emit_aligned_reduction(rewriter, op);
  return aligned.count > 0 ? aligned : emit_reordered(rewriter, op, axes_natural());
}

// The order in which a map stores one of its results, if that puts its rows side by side. They are
// stored so where that is demanded, or suits all that read them.
static AxisOrder order_across(const LayoutChooser *layout, const Value *result) {
  size_t rank = op_inputs(result->op).count;
  const AxisOrder *demand = map_get(&layout->demands, result);
  if (value_rank(result) == rank) {
    return axes_natural();
  }
  if (demand) {
    return demand->axes[value_rank(result) - 1] < rank ? *demand : axes_natural();
  }
  bool suits = readers_follow_rows(layout->pass->scratch, &layout->uses, result);
  return suits ? rows_across(result, rank) : axes_natural();
}

// Emits nothing, and returns no values, if the map stores no rows side by side.
static Values emit_with_rows_across(Rewriter *rewriter, const Op *op) {
  const LayoutChooser *layout = rewriter->state;
  size_t rank = op_inputs(op).count;
  AxisOrder *stored = ARENA_ARRAY(layout->pass->scratch, AxisOrder, op->results.count);
  size_t lane_axis = rank;
  for (size_t i = 0; i < op->results.count; i++) {
    stored[i] = order_across(layout, op->results.at[i]);
    if (!axes_stay_from(stored[i], rank)) {
      lane_axis = stored[i].axes[value_rank(op->results.at[i]) - 1];
    }
  }
  if (lane_axis == rank || !can_store_rows_across(layout->pass->scratch, op)) {
    return NO_VALUES;
  }
  pass_remark(layout->pass, REMARK_DONE, op->attributes.location,
              "map stores its rows side by side, so that accesses coalesce");
  return emit_storing_across(rewriter, op, axes_moving(lane_axis, rank - 1), stored);
}

static Values lay_out_segop(Rewriter *rewriter, Op *op) {
  const LayoutChooser *layout = rewriter->state;
  Location location = op->attributes.location;
  size_t rank = op_inputs(op).count;
  size_t movable = op->code == OP_SEGMAP ? rank : rank - 1;
  if (movable == 0 || op_has_flag(op, FLAG_SEQUENTIAL | FLAG_TEAM | FLAG_TILED)) {
    return emit_in_own_order(rewriter, op);
  }
  Values across = op->code == OP_SEGMAP ? emit_with_rows_across(rewriter, op) : NO_VALUES;
  if (across.count > 0) {
    return across;
  }
  StridedAccesses strides = count_strided_accesses(layout->pass->scratch, op, rewriter);
  size_t best = best_axis(op, &strides, movable);
  if (movable < rank && strides.along[best] < strides.along[movable] &&
      !value_is_integer(op->operands.at[best], 1)) {
    pass_remark(
        layout->pass, REMARK_DONE, location,
        "%s runs along a strided axis, so its lanes go across the segments if there are enough",
        source_name(op));
    return emit_both_versions(rewriter, op, best);
  }
  const AxisOrder *demand = demand_on(layout, op->results);
  AxisOrder order =
      demand && axes_stay_from(*demand, movable) ? *demand : axes_moving(best, movable - 1);
  if (axes_stay_from(order, 0)) {
    return emit_in_own_order(rewriter, op);
  }
  pass_remark(layout->pass, REMARK_DONE, location,
              "%s has its axes reordered, so that accesses coalesce", source_name(op));
  return emit_reordered(rewriter, op, order);
}

// An array with its axes in this order, and stored so.
static Value *emit_stored_in_order(Builder *builder, Value *array, AxisOrder order) {
  AxisOrder behind = order;
  Value *stored = under_permutations(array, &behind);
  return axes_stay_from(behind, 0) ? stored
                                   : emit_dense_copy(builder, emit_permuted(builder, array, order));
}

// Binds a branch's or a loop's values to views of those that stand for them.
static void bind_passed_on(Rewriter *rewriter, const Op *op, Values old, Values stored) {
  for (size_t i = 0; i < old.count; i++) {
    AxisOrder order = axes_inverse(yield_order(rewriter->state, op, i));
    stored.at[i]->name = old.at[i]->name;
    rewrite_bind(rewriter, old.at[i], emit_permuted(rewriter->builder, stored.at[i], order));
  }
}

// A branch or a loop passes on each result in the order that has been chosen for it.
static void lay_out_control(Rewriter *rewriter, const Op *op) {
  Builder *builder = rewriter->builder;
  Op *clone = clone_op_begin(rewriter, op);
  Values inits = op_is_loop(op) ? loop_inits(clone) : NO_VALUES;
  for (size_t i = 0; i < inits.count; i++) {
    AxisOrder order = yield_order(rewriter->state, op, i);
    inits.at[i] =
        axes_stay_from(order, 0) ? inits.at[i] : emit_stored_in_order(builder, inits.at[i], order);
  }
  for (size_t k = 0; k < op->regions.count; k++) {
    const Region *region = op->regions.at[k];
    clone_region_begin(rewriter, clone, region);
    if (op_is_loop(op)) {
      bind_passed_on(rewriter, op, loop_carried(region), loop_carried(builder->region));
    }
    Values yields = rewrite_ops(rewriter, region);
    for (size_t i = 0; i < yields.count; i++) {
      yields.at[i] = emit_permuted(builder, yields.at[i], yield_order(rewriter->state, op, i));
    }
    region_end(builder, yields);
  }
  bind_passed_on(rewriter, op, op->results, op_end(builder, clone));
}

// What is inside a kernel or an accumulator's operator is copied as it is.
static bool lay_out_op(Rewriter *rewriter, Op *op) {
  const LayoutChooser *layout = rewriter->state;
  if (op->code == OP_IF || set_has_any(&layout->carried, op->results)) {
    lay_out_control(rewriter, op);
    return true;
  }
  if (op->code == OP_COPY && is_copied_again_by_rows(&layout->uses, op)) {
    rewrite_bind(rewriter, op->results.at[0], rewritten(rewriter, op->operands.at[0]));
    return true;
  }
  if (!op_is_segop(op) && op->code != OP_OPEN) {
    return false;
  }
  rewriter->hook = NULL;
  if (op->code == OP_OPEN) {
    clone_op(rewriter, op);
  } else {
    Values results = lay_out_segop(rewriter, op);
    for (size_t i = 0; i < results.count; i++) {
      results.at[i]->name = op->results.at[i]->name;
    }
    rewrite_bind_all(rewriter, op->results, results);
  }
  rewriter->hook = lay_out_op;
  return true;
}

// Replaces a view that a region yields by its array, if that is the same, or else by a copy.
static void yield_densely(Pass *pass, Region *region, size_t position) {
  Value **yield = &region->yields.at[position];
  AxisOrder order = axes_natural();
  Value *array = under_permutations(*yield, &order);
  *yield = axes_stay_from(order, 0) ? array : *yield;
  const Op *view = value_defined_by(*yield, OP_VIEW);
  if (!view || view_starts_like_its_array(view)) {
    return;
  }
  Builder builder = builder_at_end(pass->module, region);
  builder.attributes.location = view->attributes.location;
  if (value_defined_by(array, OP_SCRATCH)) {
    *yield = emit_scratch(&builder, (*yield)->type);
    return;
  }
  pass_remark(pass, REMARK_MISSED, view->attributes.location,
              "a view is copied: an entry's results are dense");
  *yield = emit_dense_copy(&builder, *yield);
}

// Where a result comes from a branch, only the arms that need a copy make one.
static void make_results_dense(Pass *pass, Region *body) {
  for (size_t i = 0; i < body->yields.count; i++) {
    yield_densely(pass, body, i);
  }
  Map seen = {.arena = pass->scratch};
  Values pending = values_copy(pass->scratch, body->yields);
  for (size_t next = 0; next < pending.count; next++) {
    const Value *value = pending.at[next];
    const Op *branch = value_defined_by(value, OP_IF);
    if (!branch || !value_is_array(value) || !set_add(&seen, value)) {
      continue;
    }
    for (size_t i = 0; i < branch->regions.count; i++) {
      Region *arm = branch->regions.at[i];
      yield_densely(pass, arm, value->position);
      VECTOR_PUSH(pass->scratch, &pending, arm->yields.at[value->position]);
    }
  }
}

void pass_layout(Pass *pass, Function *function) {
  LayoutChooser layout = {pass, .demands.arena = pass->scratch, .carried.arena = pass->scratch,
                          .uses = uses_find(pass->scratch, function)};
  find_demands(&layout, function->body);
  rewrite_function(pass->module, function, pass->scratch, lay_out_op, &layout);
  transpose_before_loops(pass, function);
  if (function->is_entry) {
    make_results_dense(pass, function->body);
  }
}
