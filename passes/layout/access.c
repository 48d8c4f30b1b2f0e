#include "passes/layout/access.h"

enum {
  // How many times an inner loop is taken to run, and the most that nested ones count for.
  LOOP_WEIGHT = 8,
  MAX_WEIGHT = 1 << 24,
  NO_AXIS = MAX_RANK,
};

// How an integer, or the address of an array's first element, changes from a point of the kernel to
// its neighbour. Each bit stands for an axis of the kernel.
typedef struct {
  uint64_t creeps; // By about one.
  uint64_t jumps;
  size_t dense_axis; // The array's axis whose elements are adjacent, or NO_AXIS.
  bool is_private;   // An array that the thread made, whose layout is not this pass's to choose.
} Motion;

typedef struct {
  const Rewriter *rewriter;
  const Op *segop;
  Map motions;
  Strides strides;
} Survey;

static size_t dense_axis_of_view(const Op *view, size_t dense_axis) {
  Window window = op_window(view);
  for (size_t k = 0; k < window.axes.count; k++) {
    bool is_unit =
        value_is_integer(window.step.at[k], 1) || value_is_integer(window.step.at[k], -1);
    if (is_unit && value_is_integer(window.axes.at[k], (int64_t)dense_axis)) {
      return k;
    }
  }
  return NO_AXIS;
}

static size_t dense_axis_of(const Value *array) {
  const Op *view = value_defined_by(array, OP_VIEW);
  return view ? dense_axis_of_view(view, dense_axis_of(view->operands.at[0]))
              : value_rank(array) - 1;
}

static Motion motion_of(const Survey *survey, Value *value) {
  const Motion *known = map_get(&survey->motions, value);
  if (known) {
    return *known;
  }
  if (!value_is_array(value)) {
    return (Motion){0};
  }
  return (Motion){.dense_axis = dense_axis_of(rewritten(survey->rewriter, value)),
                  .is_private = value_is_inside_op(value, survey->segop)};
}

static void set_motion(Survey *survey, const Value *value, Motion motion) {
  Motion *known = ARENA_NEW(survey->motions.arena, Motion);
  *known = motion;
  map_put(&survey->motions, value, known);
}

static Motion motion_at(const Survey *survey, Value *array, Values position) {
  Motion address = motion_of(survey, array);
  for (size_t axis = 0; axis < position.count; axis++) {
    Motion index = motion_of(survey, position.at[axis]);
    address.creeps |= axis == address.dense_axis ? index.creeps : 0;
    address.jumps |= index.jumps | (axis == address.dense_axis ? 0 : index.creeps);
  }
  return address;
}

static void count_access(Survey *survey, Motion address, uint64_t weight) {
  for (size_t axis = 0; axis < MAX_RANK && !address.is_private; axis++) {
    survey->strides.along[axis] += (address.jumps >> axis) & 1 ? weight : 0;
  }
}

static bool keeps_neighbours_close(Opcode code) {
  switch (code) {
  case OP_ADD:
  case OP_SUB:
  case OP_NEG:
  case OP_MIN:
  case OP_MAX:
  case OP_DIV:
  case OP_FLOOR_DIV:
  case OP_REM:
  case OP_MOD:
  case OP_SHR:
  case OP_CAST:
  case OP_SELECT:
    return true;
  default:
    return false;
  }
}

static void survey_scalar(Survey *survey, const Op *op) {
  Motion result = {0};
  for (size_t i = op->code == OP_SELECT; i < op->operands.count; i++) {
    Motion operand = motion_of(survey, op->operands.at[i]);
    result.creeps |= operand.creeps;
    result.jumps |= operand.jumps;
  }
  if (!keeps_neighbours_close(op->code)) {
    result = (Motion){.jumps = result.jumps | result.creeps};
  }
  set_motion(survey, op->results.at[0], result);
}

static void survey_region(Survey *survey, const Region *region, uint64_t weight);

static void survey_op(Survey *survey, const Op *op, uint64_t weight) {
  if (opcode_is_scalar(op->code)) {
    survey_scalar(survey, op);
  } else if (op->code == OP_VIEW) {
    Motion view = motion_at(survey, op->operands.at[0], op_group(op, LABEL_START));
    view.dense_axis = dense_axis_of_view(op, view.dense_axis);
    set_motion(survey, op->results.at[0], view);
  } else if (op->code == OP_INDEX) {
    Motion address = motion_at(survey, op->operands.at[0], op_group(op, LABEL_AT));
    count_access(survey, address, weight);
    set_motion(survey, op->results.at[0], (Motion){.jumps = address.jumps | address.creeps});
  } else if (op->code == OP_CONTRIBUTE) {
    Values destinations = op_inputs(accumulator_scope(op->operands.at[0]));
    for (size_t i = 0; i < destinations.count; i++) {
      count_access(survey, motion_at(survey, destinations.at[i], op_group(op, LABEL_AT)), weight);
    }
  }
  bool repeats = op_has_trait(op, TRAIT_REPEATS) && weight < MAX_WEIGHT;
  for (size_t i = 0; i < op->regions.count; i++) {
    survey_region(survey, op->regions.at[i], repeats ? weight * LOOP_WEIGHT : weight);
  }
}

static void survey_region(Survey *survey, const Region *region, uint64_t weight) {
  FOR_EACH_OP (op, region) {
    survey_op(survey, op, weight);
  }
}

Strides count_strided_accesses(const Rewriter *rewriter, const Op *segop) {
  Survey survey = {.rewriter = rewriter, .segop = segop, .motions.arena = rewriter->values.arena};
  for (size_t i = 0; i < segop->regions.count; i++) {
    const Region *region = segop->regions.at[i];
    if (region == op_operator(segop)) {
      continue;
    }
    for (size_t axis = 0; axis < op_inputs(segop).count; axis++) {
      set_motion(&survey, region->parameters.at[axis], (Motion){.creeps = 1ULL << axis});
    }
    survey_region(&survey, region, 1);
  }
  return survey.strides;
}
