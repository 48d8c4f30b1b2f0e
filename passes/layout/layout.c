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
#include "ir/analysis/segops.h"
#include "kernels/scan/scan.h"
#include "passes/common/positions.h"
#include "passes/layout/align.h"
#include "passes/layout/chunks.h"
#include "passes/layout/columns.h"
#include "passes/passes.h"

enum {
  DEFAULT_THREAD_SEGMENTS = 16384,
  // Long enough for the chunks' totals to add little traffic.
  CHUNK_LENGTH = 128,
  // Fewer neighbouring segments do not fill a sector of memory.
  MIN_LANES = 8,
};

typedef struct {
  Pass *pass;
  // From an array to its *demand*: the AxisOrder in which it must be stored, because a result, a
  // loop or an update takes it in that order.
  Map demands;
} LayoutChooser;

static void note_demand(LayoutChooser *layout, Value *value, AxisOrder order) {
  if (value_is_array(value)) {
    AxisOrder *demand = ARENA_NEW(layout->pass->scratch, AxisOrder);
    *demand = order;
    map_put(&layout->demands, under_permutations(value, demand), demand);
  }
}

// What is demanded of a branch's result is demanded of what its arms yield.
static AxisOrder yield_order(const LayoutChooser *layout, const Op *op, size_t position) {
  const AxisOrder *demand =
      op && op->code == OP_IF ? map_get(&layout->demands, op->results.at[position]) : NULL;
  return demand ? *demand : axes_natural();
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
  Value *fallback = may_interleave ? emit_segments_for_threads(rewriter, op, chunking.stored)
                                   : literal_i64(builder, DEFAULT_THREAD_SEGMENTS);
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

static Values emit_in_own_order(Rewriter *rewriter, Op *op) {
  Values aligned = emit_aligned_reduction(rewriter, op);
  return aligned.count > 0 ? aligned : emit_reordered(rewriter, op, axes_natural());
}

static Values lay_out_segop(Rewriter *rewriter, Op *op) {
  const LayoutChooser *layout = rewriter->state;
  Location location = op->attributes.location;
  size_t rank = op_inputs(op).count;
  size_t movable = op->code == OP_SEGMAP ? rank : rank - 1;
  if (movable == 0 || op_has_flag(op, FLAG_SEQUENTIAL | FLAG_TEAM | FLAG_TILED)) {
    return emit_in_own_order(rewriter, op);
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

// Both arms store each result in the order that is demanded of it.
static void lay_out_branch(Rewriter *rewriter, const Op *op) {
  Builder *builder = rewriter->builder;
  Op *branch = clone_op_begin(rewriter, op);
  for (size_t arm = 0; arm < op->regions.count; arm++) {
    region_begin(builder, branch);
    Values yields = rewrite_ops(rewriter, op->regions.at[arm]);
    for (size_t i = 0; i < yields.count; i++) {
      AxisOrder order = yield_order(rewriter->state, op, i);
      yields.at[i] = emit_permuted(builder, yields.at[i], order);
    }
    region_end(builder, yields);
  }
  Values results = op_end(builder, branch);
  for (size_t i = 0; i < results.count; i++) {
    AxisOrder order = axes_inverse(yield_order(rewriter->state, op, i));
    results.at[i]->name = op->results.at[i]->name;
    rewrite_bind(rewriter, op->results.at[i], emit_permuted(builder, results.at[i], order));
  }
}

// What is inside a kernel or an accumulator's operator is copied as it is.
static bool lay_out_op(Rewriter *rewriter, Op *op) {
  if (op->code == OP_IF) {
    lay_out_branch(rewriter, op);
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
  LayoutChooser layout = {pass, {.arena = pass->scratch}};
  find_demands(&layout, function->body);
  rewrite_function(pass->module, function, pass->scratch, lay_out_op, &layout);
  if (function->is_entry) {
    make_results_dense(pass, function->body);
  }
}
