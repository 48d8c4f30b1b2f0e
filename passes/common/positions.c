#include "passes/common/positions.h"

static Value *emit_with_builder(void *builder, Opcode code, Value *left, Value *right) {
  return emit_binary(builder, code, left, right);
}

Arithmetic builder_arithmetic(Builder *builder) {
  return (Arithmetic){emit_with_builder, builder, builder->module};
}

static Value *apply(Arithmetic arithmetic, Opcode code, Value *left, Value *right) {
  return arithmetic.emit(arithmetic.state, code, left, right);
}

Values position_behind_window(Arithmetic arithmetic, Window window, Values at) {
  Values position = values_copy(&arithmetic.module->arena, window.start);
  for (size_t k = 0; k < at.count; k++) {
    Value **coordinate = &position.at[value_integer(window.axes.at[k])];
    Value *distance = apply(arithmetic, OP_MUL, at.at[k], window.step.at[k]);
    *coordinate = apply(arithmetic, OP_ADD, *coordinate, distance);
  }
  return position;
}

Window window_behind_window(Arithmetic arithmetic, Window inner, Window outer) {
  Arena *arena = &arithmetic.module->arena;
  Window both = {.start = position_behind_window(arithmetic, inner, outer.start),
                 .shape = outer.shape,
                 .axes = values_copy(arena, outer.axes),
                 .step = values_copy(arena, outer.step)};
  for (size_t k = 0; k < both.shape.count; k++) {
    size_t axis = (size_t)value_integer(outer.axes.at[k]);
    both.axes.at[k] = inner.axes.at[axis];
    both.step.at[k] = apply(arithmetic, OP_MUL, outer.step.at[k], inner.step.at[axis]);
  }
  return both;
}

// A reshape rearranges only the axes between those that both shapes share at their ends.
typedef struct {
  size_t first;
  size_t old_count;
  size_t new_count;
} ChangedAxes;

static ChangedAxes changed_axes(Values from, Values to) {
  size_t shortest = from.count < to.count ? from.count : to.count;
  size_t head = 0;
  size_t tail = 0;
  while (head < shortest && from.at[head] == to.at[head]) {
    head++;
  }
  while (head + tail < shortest && from.at[from.count - 1 - tail] == to.at[to.count - 1 - tail]) {
    tail++;
  }
  return (ChangedAxes){head, from.count - head - tail, to.count - head - tail};
}

bool reshape_joins_axes(Values old_shape, Values new_shape) {
  ChangedAxes changed = changed_axes(old_shape, new_shape);
  return changed.old_count > 1 && changed.new_count > 0;
}

Values position_behind_reshape(Arithmetic arithmetic, Values old_shape, Values new_shape,
                               Values at) {
  Arena *arena = &arithmetic.module->arena;
  ChangedAxes changed = changed_axes(old_shape, new_shape);
  size_t end = changed.first + changed.new_count;
  Value *flat = module_literal(arithmetic.module, SCALAR_I64, 0);
  for (size_t axis = changed.first; axis < end; axis++) {
    flat = apply(arithmetic, OP_MUL, flat, new_shape.at[axis]);
    flat = apply(arithmetic, OP_ADD, flat, at.at[axis]);
  }
  Values middle = values_repeat(arena, flat, changed.old_count);
  for (size_t axis = changed.old_count; changed.new_count > 0 && axis-- > 1;) {
    Value *size = old_shape.at[changed.first + axis];
    middle.at[axis] = apply(arithmetic, OP_REM, flat, size);
    flat = apply(arithmetic, OP_DIV, flat, size);
    middle.at[0] = flat;
  }
  Values leading = values_concat(arena, values_slice(at, 0, changed.first), middle);
  return values_concat(arena, leading, values_drop(at, end));
}

Value *emit_flat_position(Builder *builder, Values shape, Values at) {
  Value *flat = at.at[0];
  for (size_t axis = 1; axis < at.count; axis++) {
    flat = emit_add(builder, emit_mul(builder, flat, shape.at[axis]), at.at[axis]);
  }
  return flat;
}

Value *other_factor(const Value *value, const Value *factor) {
  const Op *product = value_defined_by(value, OP_MUL);
  for (size_t side = 0; product && side < 2; side++) {
    if (product->operands.at[side] == factor) {
      return product->operands.at[1 - side];
    }
  }
  return NULL;
}

Values emit_indices(Builder *builder, Value *position, Values space) {
  Value *count = emit_product(builder, space);
  return position_behind_reshape(builder_arithmetic(builder), space, VALUES(count),
                                 VALUES(position));
}

static bool window_starts_like_its_array(Window window) {
  for (size_t k = 0; k < window.axes.count; k++) {
    if (!value_is_integer(window.axes.at[k], (int64_t)k) ||
        !value_is_integer(window.start.at[k], 0) || !value_is_integer(window.step.at[k], 1)) {
      return false;
    }
  }
  return window.axes.count == window.start.count;
}

bool view_starts_like_its_array(const Op *view) {
  return window_starts_like_its_array(op_window(view));
}

Value *emit_read_of_row(Rewriter *rewriter, const Op *read, Value *row) {
  Builder *builder = rewriter->builder;
  size_t axes = value_rank(read->operands.at[0]) - value_rank(row);
  if (read->code == OP_INDEX) {
    return emit_row(builder, row,
                    rewritten_all(rewriter, values_drop(op_group(read, LABEL_AT), axes)));
  }
  Window window = op_window(clone_op_begin(rewriter, read));
  window.start = values_drop(window.start, axes);
  for (size_t k = 0; k < window.axes.count; k++) {
    window.axes.at[k] = literal_i64(builder, value_integer(window.axes.at[k]) - (int64_t)axes);
  }
  return window_starts_like_its_array(window) ? emit_with_shape(builder, row, window.shape)
                                              : emit_view(builder, row, window);
}

bool view_is_transposing(const Op *view) {
  Window window = op_window(view);
  size_t last = window.axes.count - 1;
  int64_t last_behind = (int64_t)window.start.count - 1;
  for (size_t k = 0; k < last; k++) {
    if (value_is_integer(window.axes.at[k], last_behind) &&
        !value_is_integer(window.step.at[k], 0)) {
      return !value_is_integer(window.axes.at[last], last_behind) &&
             !value_is_integer(window.step.at[last], 0);
    }
  }
  return false;
}

bool reshape_hides_transposition(const Op *reshape) {
  const Op *view =
      reshape->code == OP_RESHAPE ? value_defined_by(reshape->operands.at[0], OP_VIEW) : NULL;
  if (!view || !view_is_transposing(view)) {
    return false;
  }
  Window window = op_window(view);
  ChangedAxes changed = changed_axes(window.shape, op_group(reshape, LABEL_SHAPE));
  bool joins = false;
  for (size_t k = changed.first; k < changed.first + changed.old_count; k++) {
    joins |= value_is_integer(window.axes.at[k], (int64_t)window.start.count - 1);
  }
  return joins && changed.old_count > 1 && changed.new_count > 0;
}

Value *emit_dense_copy(Builder *builder, Value *array) {
  segmap_begin(builder, array->type.sizes)->attributes.flags |= FLAG_DENSE;
  Values indices = builder->region->parameters;
  return body_end(builder, VALUES(emit_index(builder, array, indices))).at[0];
}
