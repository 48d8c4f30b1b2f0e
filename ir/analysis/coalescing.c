#include "ir/analysis/coalescing.h"

#include "ir/analysis/affine.h"
#include "ir/analysis/aliases.h"

enum {
  // How many times an inner loop is taken to run, and the most that nested ones count for.
  LOOP_WEIGHT = 8,
  MAX_WEIGHT = 1 << 24,
  NO_AXIS = MAX_RANK,
};

typedef struct {
  const Op *segop;
  const Rewriter *rewriter;
  AffineAnalysis affine;
  StridedAccesses counts;
} AccessCounter;

// The array's axis whose elements are adjacent in memory, or NO_AXIS.
static size_t contiguous_axis(const AccessCounter *counter, Value *array) {
  array = counter->rewriter ? rewritten(counter->rewriter, array) : array;
  const Op *view = value_defined_by(array, OP_VIEW);
  if (!view) {
    return value_rank(array) - 1;
  }
  Window window = op_window(view);
  size_t behind = contiguous_axis(counter, view->operands.at[0]);
  for (size_t k = 0; k < window.axes.count; k++) {
    bool is_unit =
        value_is_integer(window.step.at[k], 1) || value_is_integer(window.step.at[k], -1);
    if (is_unit && value_is_integer(window.axes.at[k], (int64_t)behind)) {
      return k;
    }
  }
  return NO_AXIS;
}

// The indices with which the address of this element jumps.
static IndexSet address_jumps(const AccessCounter *counter, Value *array, Values position) {
  const Op *view = value_defined_by(array, OP_VIEW);
  IndexSet jumps =
      view ? address_jumps(counter, view->operands.at[0], op_group(view, LABEL_START)) : 0;
  size_t contiguous = contiguous_axis(counter, array);
  for (size_t axis = 0; axis < position.count; axis++) {
    Motion motion = affine_motion(&counter->affine, values_slice(position, axis, 1));
    jumps |= axis == contiguous ? motion.jumps : motion.moves;
  }
  return jumps;
}

Motion address_motion(const AffineAnalysis *affine, Value *array, Values position) {
  AccessCounter counter = {.affine = *affine};
  Motion motion = affine_motion(affine, position);
  for (const Op *view = value_defined_by(array, OP_VIEW); view;
       view = value_defined_by(view->operands.at[0], OP_VIEW)) {
    Motion start = affine_motion(affine, op_group(view, LABEL_START));
    motion = (Motion){motion.uses | start.uses, motion.direct | start.direct,
                      .moves = motion.moves | start.moves};
  }
  motion.jumps = address_jumps(&counter, array, position);
  return motion;
}

// An array that the thread has made is laid out to suit the thread, so it does not count.
static void count_access(AccessCounter *counter, Value *array, Values position, uint64_t weight) {
  if (value_is_inside_op(viewed_array(array), counter->segop)) {
    return;
  }
  IndexSet jumps = address_jumps(counter, array, position);
  for (size_t axis = 0; axis < op_inputs(counter->segop).count; axis++) {
    counter->counts.along[axis] += (jumps >> axis) & 1 ? weight : 0;
  }
}

static void count_in_region(AccessCounter *counter, const Region *region, uint64_t weight) {
  FOR_EACH_OP (op, region) {
    if (op->code == OP_INDEX || op->code == OP_CONTRIBUTE) {
      Values arrays = op_inputs(op->code == OP_INDEX ? op : accumulator_scope(op->operands.at[0]));
      for (size_t i = 0; i < arrays.count; i++) {
        count_access(counter, arrays.at[i], op_group(op, LABEL_AT), weight);
      }
    }
    bool repeats = op_has_trait(op, TRAIT_REPEATS) && weight < MAX_WEIGHT;
    for (size_t i = 0; i < op->regions.count; i++) {
      count_in_region(counter, op->regions.at[i], repeats ? weight * LOOP_WEIGHT : weight);
    }
  }
}

StridedAccesses count_strided_accesses(Arena *arena, const Op *segop, const Rewriter *rewriter) {
  AccessCounter counter = {.segop = segop, .rewriter = rewriter};
  for (size_t i = 0; i < segop->regions.count; i++) {
    const Region *region = segop->regions.at[i];
    if (region != op_operator(segop)) {
      counter.affine = affine_analyse(arena, region);
      count_in_region(&counter, region, 1);
    }
  }
  return counter.counts;
}
