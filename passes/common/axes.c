#include "passes/common/axes.h"

AxisOrder axes_natural(void) {
  AxisOrder order;
  for (size_t k = 0; k < MAX_RANK; k++) {
    order.axes[k] = k;
  }
  return order;
}

AxisOrder axes_moving(size_t axis, size_t position) {
  AxisOrder order = axes_natural();
  for (size_t k = axis; k < position; k++) {
    order.axes[k] = k + 1;
  }
  order.axes[position] = axis;
  return order;
}

AxisOrder axes_inverse(AxisOrder order) {
  AxisOrder result;
  for (size_t k = 0; k < MAX_RANK; k++) {
    result.axes[order.axes[k]] = k;
  }
  return result;
}

bool axes_stay_from(AxisOrder order, size_t first) {
  for (size_t k = first; k < MAX_RANK; k++) {
    if (order.axes[k] != k) {
      return false;
    }
  }
  return true;
}

Values values_permuted(Arena *arena, Values values, AxisOrder order) {
  Values result = values_copy(arena, values);
  for (size_t k = 0; k < values.count; k++) {
    result.at[k] = values.at[order.axes[k]];
  }
  return result;
}

Value *emit_permuted(Builder *builder, Value *array, AxisOrder order) {
  Window window = window_of_row(builder, array, NO_VALUES);
  bool is_identity = true;
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    window.shape.at[axis] = value_size(array, order.axes[axis]);
    window.axes.at[axis] = literal_i64(builder, (int64_t)order.axes[axis]);
    is_identity = is_identity && order.axes[axis] == axis;
  }
  return is_identity ? array : emit_view(builder, array, window);
}

Values emit_all_permuted(Builder *builder, Values arrays, AxisOrder order) {
  Values views = values_copy(&builder->module->arena, arrays);
  for (size_t i = 0; i < views.count; i++) {
    views.at[i] = emit_permuted(builder, arrays.at[i], order);
  }
  return views;
}

static bool view_is_permutation(const Op *view) {
  const Value *array = view->operands.at[0];
  Window window = op_window(view);
  if (window.shape.count != value_rank(array)) {
    return false;
  }
  for (size_t k = 0; k < window.shape.count; k++) {
    size_t axis = (size_t)value_integer(window.axes.at[k]);
    if (!value_is_integer(window.start.at[k], 0) || !value_is_integer(window.step.at[k], 1) ||
        window.shape.at[k] != value_size(array, axis) ||
        values_contain(values_slice(window.axes, 0, k), window.axes.at[k])) {
      return false;
    }
  }
  return true;
}

Value *under_permutations(Value *array, AxisOrder *order) {
  while (value_defined_by(array, OP_VIEW) && view_is_permutation(array->op)) {
    Values axes = op_group(array->op, LABEL_AXES);
    for (size_t k = 0; k < axes.count; k++) {
      order->axes[k] = (size_t)value_integer(axes.at[order->axes[k]]);
    }
    array = array->op->operands.at[0];
  }
  return array;
}
