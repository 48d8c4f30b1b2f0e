// Loops and segops of literal size are unrolled, and the elements of each small array are
// remembered, so that reading one gives the scalar itself. Where the position is not a literal, a
// chain of selects finds it, which keeps the array out of memory.
//
// Each array is still made, for any op that is not handled here. Most are dead code.
#include "passes/expand_operators/unroll.h"

#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "passes/common/loops.h"
#include "passes/common/positions.h"

enum {
  // Enough for a product of 5 by 5 matrices.
  MAX_UNROLLED_OPS = 1500
};

static Arena *arena_of(const Rewriter *rewriter) {
  return rewriter->values.arena;
}

static Values literal_point(Builder *builder, Values shape, int64_t position) {
  Values point = values_copy(&builder->module->arena, shape);
  for (size_t axis = shape.count; axis-- > 0;) {
    point.at[axis] = literal_i64(builder, position % value_integer(shape.at[axis]));
    position /= value_integer(shape.at[axis]);
  }
  return point;
}

Values elements_of(Rewriter *rewriter, Values values) {
  Values elements = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    const Values *known = map_get(rewriter->state, value);
    for (int64_t k = 0; k < register_count(value->type); k++) {
      Values point = literal_point(rewriter->builder, value->type.sizes, k);
      VECTOR_PUSH(arena_of(rewriter), &elements,
                  known ? known->at[k] : emit_row(rewriter->builder, value, point));
    }
  }
  return elements;
}

static Value *take_value(Rewriter *rewriter, Type type, Values *elements) {
  Values *own = ARENA_NEW(arena_of(rewriter), Values);
  *own = values_take(elements, (size_t)register_count(type));
  if (type.sizes.count == 0) {
    return own->at[0];
  }
  Value *array = emit(rewriter->builder, OP_ARRAY, *own);
  if (type.sizes.count > 1) {
    array = emit_with(rewriter->builder, OP_RESHAPE, VALUES(array), LABEL_SHAPE, type.sizes);
  }
  map_put(rewriter->state, array, own);
  return array;
}

Values take_values_like(Rewriter *rewriter, Values like, Values *elements) {
  Values values = values_copy(arena_of(rewriter), like);
  for (size_t i = 0; i < like.count; i++) {
    values.at[i] = take_value(rewriter, like.at[i]->type, elements);
  }
  return values;
}

static bool are_small(Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (register_count(values.at[i]->type) <= 0) {
      return false;
    }
  }
  return true;
}

static bool bind_results(Rewriter *rewriter, const Op *op, Values elements) {
  rewrite_bind_all(rewriter, op->results, take_values_like(rewriter, op->results, &elements));
  return true;
}

// Reads and updates. A position out of range has failed its check, and any element will do.

static Value *element_at(Builder *builder, const Value *array, Values elements, Values at) {
  Value *position = emit_flat_position(builder, array->type.sizes, at);
  if (position->kind == VALUE_LITERAL) {
    return elements.at[position->bits < elements.count ? position->bits : 0];
  }
  Value *element = elements.at[0];
  for (size_t k = 1; k < elements.count; k++) {
    Value *is_here = emit_immediate(builder, OP_EQ, position, (int64_t)k);
    element = emit_select(builder, is_here, elements.at[k], element);
  }
  return element;
}

static Values view_elements(Rewriter *rewriter, const Op *view, Values elements) {
  Builder *builder = rewriter->builder;
  Window window = op_window(view);
  window.start = rewritten_all(rewriter, window.start);
  window.step = rewritten_all(rewriter, window.step);
  Values shown = NO_VALUES;
  for (int64_t k = 0; k < register_count(view->results.at[0]->type); k++) {
    Values point = literal_point(builder, window.shape, k);
    Values at = position_behind_window(builder_arithmetic(builder), window, point);
    VECTOR_PUSH(arena_of(rewriter), &shown,
                element_at(builder, rewritten(rewriter, view->operands.at[0]), elements, at));
  }
  return shown;
}

static Values updated_elements(Rewriter *rewriter, const Op *update, Values elements) {
  Builder *builder = rewriter->builder;
  Values at = rewritten_all(rewriter, op_group(update, LABEL_AT));
  Value *position = emit_flat_position(builder, update->results.at[0]->type.sizes, at);
  Value *value = rewritten(rewriter, op_value(update, LABEL_VALUE));
  elements = values_copy(arena_of(rewriter), elements);
  for (size_t k = 0; k < elements.count; k++) {
    Value *is_here = emit_immediate(builder, OP_EQ, position, (int64_t)k);
    elements.at[k] = emit_select(builder, is_here, value, elements.at[k]);
  }
  return elements;
}

// For an op whose first operand is an array.
static bool unroll_access(Rewriter *rewriter, const Op *op) {
  Value *array = rewritten(rewriter, op->operands.at[0]);
  const Values *elements = map_get(rewriter->state, array);
  if (!elements) {
    return false;
  }
  switch (op->code) {
  case OP_INDEX: {
    Values at = rewritten_all(rewriter, op_group(op, LABEL_AT));
    return bind_results(rewriter, op, VALUES(element_at(rewriter->builder, array, *elements, at)));
  }
  case OP_VIEW:
    return bind_results(rewriter, op, view_elements(rewriter, op, *elements));
  case OP_UPDATE:
    return bind_results(rewriter, op, updated_elements(rewriter, op, *elements));
  default:
    return register_count(op->results.at[0]->type) == (int64_t)elements->count &&
           bind_results(rewriter, op, *elements);
  }
}

// Control.

// How often a `for` or a segop runs its body, if that is a small literal. Otherwise 0.
static size_t trip_count(const Op *op) {
  bool has_count = op->code == OP_FOR || (op_is_segop(op) && op->code != OP_SEGFILTER);
  int64_t count = has_count ? register_count((Type){.sizes = op_inputs(op)}) : 0;
  return count > 0 ? (size_t)count : 0;
}

// Roughly the ops that it becomes. It stops counting beyond the limit.
static size_t unrolled_size(const Op *op) {
  size_t size = 0;
  for (size_t i = 0; i < op->regions.count; i++) {
    FOR_EACH_OP (inner, op->regions.at[i]) {
      size += size <= MAX_UNROLLED_OPS ? unrolled_size(inner) : 0;
    }
  }
  return trip_count(op) > 0 ? size * trip_count(op) : size + 1;
}

static void unroll_loop(Rewriter *rewriter, const Op *loop) {
  Values carried = rewritten_all(rewriter, loop_inits(loop));
  for (size_t k = 0; k < trip_count(loop); k++) {
    Value *counter =
        literal_integer(rewriter->builder, loop->operands.at[0]->type.scalar, (int64_t)k);
    carried = inline_region(rewriter, loop_body(loop),
                            values_concat(arena_of(rewriter), VALUES(counter), carried));
  }
  rewrite_bind_all(rewriter, loop->results, carried);
}

// A row's sizes may have other names than those of the array that it goes into.
static void append_rows(Rewriter *rewriter, Values *lists, Values arrays, Values rows) {
  for (size_t i = 0; i < rows.count; i++) {
    size_t outer_axes = value_rank(arrays.at[i]) - value_rank(rows.at[i]);
    Values shape = values_drop(arrays.at[i]->type.sizes, outer_axes);
    Value *row = emit_with_shape(rewriter->builder, rows.at[i], shape);
    values_append(arena_of(rewriter), &lists[i], elements_of(rewriter, VALUES(row)));
  }
}

static void unroll_segop(Rewriter *rewriter, const Op *op) {
  Values space = op_inputs(op);
  size_t length = (size_t)value_integer(space.at[space.count - 1]);
  size_t totals = reduction_count(op);
  Values inits = rewritten_all(rewriter, op_group(op, LABEL_INIT));
  Values *lists = ARENA_ARRAY(arena_of(rewriter), Values, op->results.count);
  Values running = inits;
  for (size_t k = 0; k < trip_count(op); k++) {
    Values point = literal_point(rewriter->builder, space, (int64_t)k);
    Values yields = inline_region(rewriter, op->regions.at[0], point);
    Values accumulated = emit_accumulation(rewriter, op, running, yields);
    append_rows(rewriter, lists + totals, values_drop(op->results, totals),
                emit_result_rows(rewriter, op, point, accumulated));
    running = values_slice(accumulated, 0, inits.count);
    if ((k + 1) % length == 0) {
      append_rows(rewriter, lists, op->results, values_slice(running, 0, totals));
      running = inits;
    }
  }
  for (size_t i = 0; i < op->results.count; i++) {
    rewrite_bind(rewriter, op->results.at[i],
                 take_value(rewriter, op->results.at[i]->type, &lists[i]));
  }
}

static bool unroll_repetition(Rewriter *rewriter, const Op *op) {
  if (trip_count(op) == 0 || unrolled_size(op) > MAX_UNROLLED_OPS) {
    return false;
  }
  Inheritance outer = rewrite_inherit(rewriter);
  (op->code == OP_FOR ? unroll_loop : unroll_segop)(rewriter, op);
  rewriter->inherited = outer;
  return true;
}

static void unroll_arm(void *rewriter, const Region *arm) {
  Values elements = elements_of(rewriter, rewrite_ops(rewriter, arm));
  region_end(((Rewriter *)rewriter)->builder, elements);
}

bool unroll_op(Rewriter *rewriter, Op *op) {
  if (!are_small(op->results)) {
    return false;
  }
  switch (op->code) {
  case OP_ARRAY:
    return bind_results(rewriter, op, rewritten_all(rewriter, op->operands));
  case OP_INDEX:
  case OP_VIEW:
  case OP_UPDATE:
  case OP_COPY:
  case OP_RESHAPE:
    return unroll_access(rewriter, op);
  case OP_IF:
    emit_as_proved(rewriter->builder);
    return bind_results(rewriter, op,
                        rebuild_control(rewriter, op, NO_VALUES, unroll_arm, rewriter));
  default:
    emit_as_proved(rewriter->builder);
    return unroll_repetition(rewriter, op);
  }
}
