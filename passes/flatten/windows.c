// Rewrites a loop or a branch that only chooses a window of an array, so that it gives the window's
// place and not its elements. Those then stay where they are:
//
//   ys = for(k; init: xs) |i, zs| {          start, size = for(k; init: 0, n) |i, start, size| {
//     yield view(zs; start: i; ...)    =>      yield add(start, i), ...
//   }                                        }
//                                            ys = view(xs; start: start; shape: size; ...)
//
// Inner loops and branches are rewritten first, so each is asked only about chains of views.
#include "passes/flatten/prepare.h"

#include "ir/analysis/costs.h"
#include "ir/guards.h"
#include "passes/common/positions.h"

// Chains of views.

static Value *viewed_once(const Value *array) {
  return value_defined_by(array, OP_VIEW) ? array->op->operands.at[0] : NULL;
}

static bool is_window_of(const Value *array, const Value *base) {
  return array && (array == base || is_window_of(viewed_once(array), base));
}

// The axis of `base` that one of its window goes along.
static size_t axis_in(const Value *array, size_t axis, const Value *base) {
  if (array == base) {
    return axis;
  }
  return axis_in(viewed_once(array), (size_t)value_integer(op_window(array->op).axes.at[axis]),
                 base);
}

static Window window_in(Builder *builder, const Value *array, const Value *base) {
  if (array == base) {
    return window_of_row(builder, base, NO_VALUES);
  }
  return window_behind_window(builder_arithmetic(builder),
                              window_in(builder, viewed_once(array), base), op_window(array->op));
}

// Whether both are windows of `base` that go along the same axes.
static bool are_alike(const Value *first, const Value *second, const Value *base) {
  bool alike = is_window_of(first, base) && is_window_of(second, base);
  for (size_t axis = 0; alike && axis < value_rank(first); axis++) {
    alike = axis_in(first, axis, base) == axis_in(second, axis, base);
  }
  return alike;
}

// The array from outside the op of which this result is always a window, or null.
static Value *find_base(const Op *op, size_t position) {
  if (fits_registers(op->results.at[position]->type)) {
    return NULL;
  }
  if (op_is_loop(op)) {
    const Value *carried = loop_carried(loop_body(op)).at[position];
    const Value *next = loop_body(op)->yields.at[position];
    return are_alike(carried, next, carried) ? loop_inits(op).at[position] : NULL;
  }
  Value *first = op->regions.at[0]->yields.at[position];
  Value *base = first;
  while (base && !are_alike(first, op->regions.at[1]->yields.at[position], base)) {
    base = viewed_once(base);
  }
  return base;
}

// The new op has, in place of each such array, the starts, sizes and steps of its window.

typedef struct {
  Rewriter rewriter;
  Arena *arena;
  const Op *op;
  Values bases; // For each result. Null for one that stays as it is.
} WindowedOp;

static void append_place(Arena *arena, Values *values, Window window) {
  values_append(arena, values, window.start);
  values_append(arena, values, window.shape);
  values_append(arena, values, window.step);
}

static Value *take_window(const WindowedOp *windowed, size_t position, Values *values) {
  Builder *builder = windowed->rewriter.builder;
  Value *base = windowed->bases.at[position];
  const Value *model =
      op_is_loop(windowed->op) ? base : windowed->op->regions.at[0]->yields.at[position];
  Window window = {.start = values_take(values, value_rank(base))};
  window.shape = values_take(values, value_rank(model));
  window.step = values_take(values, value_rank(model));
  // Sizes that are known to stay the same keep their names.
  const Value *result = windowed->op->results.at[position];
  window.shape = values_copy(windowed->arena, window.shape);
  for (size_t axis = 0; axis < value_rank(model); axis++) {
    VECTOR_PUSH(windowed->arena, &window.axes,
                literal_i64(builder, (int64_t)axis_in(model, axis, base)));
    if (!value_owns_size(result, axis)) {
      window.shape.at[axis] = value_size(result, axis);
    }
  }
  emit_as_proved(builder);
  return emit_view(builder, base, window);
}

// Binds old results or parameters to what the new ones stand for.
static void bind_all(WindowedOp *windowed, Values old, Values values) {
  for (size_t i = 0; i < old.count; i++) {
    Values value =
        windowed->bases.at[i] ? VALUES(take_window(windowed, i, &values)) : values_take(&values, 1);
    if (value.at[0]->kind == VALUE_PARAMETER) {
      inherit_owned_sizes(windowed->rewriter.builder->module, value, values_slice(old, i, 1));
    }
    rewrite_bind(&windowed->rewriter, old.at[i], value.at[0]);
  }
}

// Each window among the new arrays is one of its base.
static Values with_places(const WindowedOp *windowed, Values arrays) {
  Values values = NO_VALUES;
  for (size_t i = 0; i < arrays.count; i++) {
    const Value *base = windowed->bases.at[i];
    if (base) {
      append_place(windowed->arena, &values,
                   window_in(windowed->rewriter.builder, arrays.at[i], base));
    } else {
      VECTOR_PUSH(windowed->arena, &values, arrays.at[i]);
    }
  }
  return values;
}

static void rebuild_region(void *state, const Region *old) {
  WindowedOp *windowed = state;
  Builder *builder = windowed->rewriter.builder;
  if (op_is_loop(windowed->op)) {
    bind_all(windowed, loop_carried(old), loop_carried(builder->region));
  }
  Values yields = rewrite_ops(&windowed->rewriter, old);
  bool is_condition = op_is_loop(windowed->op) && old != loop_body(windowed->op);
  region_end(builder, is_condition ? yields : with_places(windowed, yields));
}

bool carry_windows(Preparer *preparer, Op *old) {
  if (!op_is_loop(old) && old->code != OP_IF) {
    return false;
  }
  Builder *builder = preparer->builder;
  Op *op = clone_op(&preparer->rewriter, old);
  WindowedOp windowed = {rewriter_new(builder, preparer->arena, NULL, NULL), preparer->arena, op,
                         NO_VALUES};
  bool has_any = false;
  for (size_t i = 0; i < op->results.count; i++) {
    VECTOR_PUSH(preparer->arena, &windowed.bases, find_base(op, i));
    has_any |= windowed.bases.at[i] != NULL;
  }
  if (has_any) {
    op_remove(op);
    Values inits = op_is_loop(op) ? with_places(&windowed, loop_inits(op)) : NO_VALUES;
    Values results = rebuild_control(&windowed.rewriter, op, inits, rebuild_region, &windowed);
    if (op_can_fail(results.at[0]->op)) {
      rely_on(builder, VALUES(op_token(results.at[0]->op)));
    }
    bind_all(&windowed, op->results, results);
    for (size_t i = 0; i < op->results.count; i++) {
      Value *result = rewritten(&windowed.rewriter, op->results.at[i]);
      // The copy to the nest's results is parallel work, which a mere view would hide.
      bool is_copied =
          windowed.bases.at[i] && is_copied_to_results(old->results.at[i], preparer->root);
      rewrite_bind(&preparer->rewriter, old->results.at[i],
                   is_copied ? emit_dense_copy(builder, result) : result);
    }
  }
  return true;
}
