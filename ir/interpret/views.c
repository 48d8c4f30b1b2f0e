// The ops that show an array's elements in another arrangement.
#include "ir/interpret/machine.h"

#include <inttypes.h>

// Checks the least and the greatest position that a window reaches along an axis of the array.
static void expect_window_inside(Machine *machine, const RunStep *step, const StridedArray *array,
                                 const int64_t *sizes, size_t rank, size_t axis) {
  const Cell *axes = step_group(step, LABEL_AXES);
  const Cell *steps = step_group(step, LABEL_STEP);
  int64_t start = step_group(step, LABEL_START)[axis].integer;
  int64_t ends[] = {start, start};
  for (size_t k = 0; k < rank; k++) {
    int64_t *end = &ends[steps[k].integer > 0];
    int64_t distance = 0;
    if (axes[k].integer == (int64_t)axis &&
        (__builtin_mul_overflow(sizes[k] - 1, steps[k].integer, &distance) ||
         __builtin_add_overflow(*end, distance, end))) {
      *end = steps[k].integer > 0 ? INT64_MAX : INT64_MIN;
    }
  }
  int64_t size = array->axes[axis].size;
  if (ends[0] < 0 || ends[1] >= size) {
    step_fail(machine, step,
              "positions %" PRId64 " to %" PRId64 " are out of bounds for size %" PRId64, ends[0],
              ends[1], size);
  }
}

static bool may_repeat_elements(const RunStep *step, const int64_t *sizes, size_t rank) {
  const Cell *axes = step_group(step, LABEL_AXES);
  const Cell *steps = step_group(step, LABEL_STEP);
  bool is_moved_along[MAX_RANK] = {false};
  for (size_t k = 0; k < rank; k++) {
    if (sizes[k] > 1 && (steps[k].integer == 0 || is_moved_along[axes[k].integer])) {
      return true;
    }
    is_moved_along[axes[k].integer] |= sizes[k] > 1;
  }
  return false;
}

StridedArray *window_view(Machine *machine, const RunStep *step, const int64_t *sizes,
                          size_t rank) {
  expect_sizes_not_negative(machine, step, sizes, rank);
  const RunStep *holder = op_uses_accumulator(step->op) ? step->operands[0].scope : step;
  StridedArray *array = holder->operands[0].array;
  StridedArray *view = array_view(&machine->heap, array, array->data, rank);
  for (size_t k = 0; k < rank; k++) {
    view->axes[k] = (Axis){.size = sizes[k]};
  }
  if (array_is_empty(view)) {
    return view;
  }
  const Cell *starts = step_group(step, LABEL_START);
  for (size_t axis = 0; axis < array->rank; axis++) {
    expect_window_inside(machine, step, array, sizes, rank, axis);
    view->data += starts[axis].integer * array->axes[axis].stride;
  }
  const Cell *axes = step_group(step, LABEL_AXES);
  const Cell *steps = step_group(step, LABEL_STEP);
  for (size_t k = 0; k < rank; k++) {
    if (sizes[k] > 1) {
      view->axes[k].stride = steps[k].integer * array->axes[axes[k].integer].stride;
    }
  }
  view->is_read_only |= may_repeat_elements(step, sizes, rank);
  return view;
}

void write_window(Machine *machine, const RunStep *step) {
  const StridedArray *value = step_group(step, LABEL_VALUE)->array;
  int64_t sizes[MAX_RANK];
  array_sizes(value, sizes);
  StridedArray *window = window_view(machine, step, sizes, value->rank);
  array_write_to(value, window->data, window->axes);
  array_release(&machine->heap, window);
}

static StridedArray *run_view(Machine *machine, const RunStep *step) {
  int64_t sizes[MAX_RANK];
  size_t rank = step_integers(step, LABEL_SHAPE, sizes);
  return window_view(machine, step, sizes, rank);
}

static StridedArray *run_transpose(Machine *machine, const RunStep *step) {
  StridedArray *array = step->operands[0].array;
  const Cell *permutation = step_group(step, LABEL_PERM);
  StridedArray *view = array_view(&machine->heap, array, array->data, array->rank);
  for (size_t axis = 0; axis < array->rank; axis++) {
    view->axes[axis] = array->axes[permutation[axis].integer];
  }
  return view;
}

static int64_t operand_or(const Machine *machine, const Op *op, Label label, int64_t fallback) {
  const Value *value = op_value(op, label);
  return value ? machine->slots[value->id].integer : fallback;
}

// A negative bound counts from the end. Going backwards, bounds lie from -1 to size - 1.
static int64_t clamp_bound(int64_t bound, int64_t size, bool is_backwards) {
  int64_t least = is_backwards ? -1 : 0;
  bound += bound < 0 ? size : 0;
  if (bound < least) {
    return least;
  }
  return bound < size + least ? bound : size + least;
}

SliceRange slice_range(const Machine *machine, const Op *slice, int64_t size) {
  int64_t step = operand_or(machine, slice, LABEL_STEP, 1);
  step = step == 0 ? 1 : step;
  bool is_backwards = step < 0;
  int64_t start = operand_or(machine, slice, LABEL_START, is_backwards ? INT64_MAX : INT64_MIN);
  int64_t stop = operand_or(machine, slice, LABEL_STOP, is_backwards ? INT64_MIN : INT64_MAX);
  start = clamp_bound(start, size, is_backwards);
  stop = clamp_bound(stop, size, is_backwards);
  if (is_backwards ? stop >= start : stop <= start) {
    return (SliceRange){.step = 1};
  }
  int64_t count = (stop - start + (is_backwards ? 1 : -1)) / step + 1;
  return (SliceRange){start, count, count > 1 ? step : 1};
}

static void expect_strict_bounds(Machine *machine, const RunStep *step, int64_t size) {
  int64_t start = operand_or(machine, step->op, LABEL_START, 0);
  int64_t stop = operand_or(machine, step->op, LABEL_STOP, size);
  if (start < 0 || start > stop || stop > size) {
    step_fail(machine, step, "%" PRId64 " to %" PRId64 " is out of bounds for size %" PRId64, start,
              stop, size);
  }
}

static StridedArray *run_slice(Machine *machine, const RunStep *step) {
  StridedArray *array = step->operands[0].array;
  size_t axis = op_axis(step->op);
  Axis whole = array->axes[axis];
  if (op_has_flag(step->op, FLAG_STRICT)) {
    expect_strict_bounds(machine, step, whole.size);
  }
  SliceRange range = slice_range(machine, step->op, whole.size);
  if (operand_or(machine, step->op, LABEL_STEP, 1) == 0) {
    step_fail(machine, step, "the step is 0");
  }
  char *data = array->data + range.start * whole.stride;
  StridedArray *view = array_row(&machine->heap, array, data, array->rank);
  view->axes[axis] = (Axis){range.count, range.step * whole.stride};
  return view;
}

// Replaces a -1 among the sizes, and returns whether they then hold `count` elements.
static bool resolve_reshape(int64_t count, int64_t *sizes, size_t rank) {
  int64_t *inferred = NULL;
  for (size_t axis = 0; axis < rank; axis++) {
    if (sizes[axis] == -1 && !inferred) {
      inferred = &sizes[axis];
      *inferred = 1;
    } else if (sizes[axis] < 0) {
      return false;
    }
  }
  int64_t others = 0;
  if (!count_elements(sizes, rank, &others)) {
    return false;
  }
  if (!inferred || others == 0) {
    return !inferred && others == count;
  }
  *inferred = count / others;
  return count % others == 0;
}

static _Noreturn void fail_to_fit(Machine *machine, const RunStep *step,
                                  const StridedArray *array) {
  int64_t from[MAX_RANK];
  int64_t to[MAX_RANK];
  size_t rank = step_integers(step, LABEL_SHAPE, to);
  if (!array) {
    step_fail(machine, step, "cannot turn a scalar into %s", describe_sizes(machine, to, rank));
  }
  array_sizes(array, from);
  step_fail(machine, step, "cannot turn %s into %s", describe_sizes(machine, from, array->rank),
            describe_sizes(machine, to, rank));
}

static StridedArray *run_reshape(Machine *machine, const RunStep *step) {
  StridedArray *array = step->operands[0].array;
  int64_t sizes[MAX_RANK];
  array_sizes(array, sizes);
  int64_t count = 0;
  bool is_countable = count_elements(sizes, array->rank, &count);
  size_t rank = step_integers(step, LABEL_SHAPE, sizes);
  if (!is_countable || !resolve_reshape(count, sizes, rank)) {
    fail_to_fit(machine, step, array);
  }
  return array_reshape(&machine->heap, array, sizes, rank);
}

static StridedArray *as_array(Machine *machine, const Value *value, Cell cell) {
  if (value_is_array(value)) {
    return array_retain(cell.array);
  }
  StridedArray *array = array_zeros(&machine->heap, value->type.scalar, NULL, 0);
  element_store(array->data, array->element_bytes, cell.bits);
  return array;
}

StridedArray *stretch(Machine *machine, const Value *value, Cell cell, const int64_t *sizes,
                      size_t rank) {
  StridedArray *array = as_array(machine, value, cell);
  StridedArray *view = array_view(&machine->heap, array, array->data, rank);
  size_t added = rank - array->rank;
  for (size_t axis = 0; axis < rank; axis++) {
    Axis old = axis < added ? (Axis){.size = 1} : array->axes[axis - added];
    view->axes[axis] = old.size == sizes[axis] ? old : (Axis){.size = sizes[axis]};
    view->is_read_only |= old.size != sizes[axis];
  }
  array_release(&machine->heap, array);
  return view;
}

static StridedArray *run_expand(Machine *machine, const RunStep *step) {
  const Value *input = step->op->operands.at[0];
  const StridedArray *array = value_is_array(input) ? step->operands[0].array : NULL;
  int64_t sizes[MAX_RANK];
  size_t rank = step_integers(step, LABEL_SHAPE, sizes);
  size_t added = rank - value_rank(input);
  for (size_t axis = 0; axis < rank; axis++) {
    bool is_new = !array || axis < added;
    int64_t old = is_new ? 1 : array->axes[axis - added].size;
    if (sizes[axis] == -1 && !is_new) {
      sizes[axis] = old;
    }
    if (sizes[axis] < 0 || (old != 1 && old != sizes[axis])) {
      fail_to_fit(machine, step, array);
    }
  }
  return stretch(machine, input, step->operands[0], sizes, rank);
}

static int64_t broadcast_size(Machine *machine, const RunStep *step, size_t from_last) {
  Values inputs = step->op->operands;
  int64_t size = 1;
  for (size_t i = 0; i < inputs.count; i++) {
    size_t rank = value_rank(inputs.at[i]);
    int64_t other = from_last < rank ? step->operands[i].array->axes[rank - 1 - from_last].size : 1;
    if (size == 1) {
      size = other;
    } else if (other != 1) {
      expect_equal_sizes(machine, step, size, other);
    }
  }
  return size;
}

static void run_broadcast(Machine *machine, RunStep *step) {
  Values inputs = step->op->operands;
  size_t rank = value_rank(step->op->results.at[0]);
  int64_t sizes[MAX_RANK];
  for (size_t axis = 0; axis < rank; axis++) {
    sizes[axis] = broadcast_size(machine, step, rank - 1 - axis);
  }
  for (size_t i = 0; i < inputs.count; i++) {
    if (rank == 0) {
      step->results[i] = step->operands[i];
    } else {
      step->results[i].array = stretch(machine, inputs.at[i], step->operands[i], sizes, rank);
    }
  }
}

void run_view_op(Machine *machine, RunStep *step) {
  switch (step->code) {
  case OP_VIEW:
    step->results[0].array = run_view(machine, step);
    break;
  case OP_TRANSPOSE:
    step->results[0].array = run_transpose(machine, step);
    break;
  case OP_SLICE:
    step->results[0].array = run_slice(machine, step);
    break;
  case OP_RESHAPE:
    step->results[0].array = run_reshape(machine, step);
    break;
  case OP_EXPAND:
    step->results[0].array = run_expand(machine, step);
    break;
  default:
    run_broadcast(machine, step);
  }
}
