// Statements that make, view and update arrays.
#include "frontend/futhark/importer.h"

static Type result_type(Importer *importer, const Statement *statement) {
  WrittenType written = statement->pattern.at[0].type;
  Type type = {.scalar = written.scalar};
  for (size_t axis = 0; axis < written.sizes.count; axis++) {
    VECTOR_PUSH(importer->scratch, &type.sizes, lookup_data(importer, written.sizes.at[axis]));
  }
  return type;
}

static Value *operand(Importer *importer, const Statement *statement, size_t position) {
  return lookup_data(importer, statement->operands.at[position]);
}

Value *import_iota(Importer *importer, const Statement *statement) {
  Builder *builder = &importer->builder;
  Value *positions = emit_unary(builder, OP_IOTA, operand(importer, statement, 0));
  Value *start = operand(importer, statement, 1);
  Value *step = operand(importer, statement, 2);
  if (start->type.scalar == SCALAR_I64 && value_is_integer(start, 0) && value_is_integer(step, 1)) {
    return positions;
  }
  Op *map = op_begin(builder, OP_MAP, VALUES(positions));
  Value *position = emit_cast(builder, region_begin(builder, map).at[0], start->type.scalar);
  Value *element = emit_add(builder, start, emit_mul(builder, position, step));
  return body_end(builder, VALUES(element)).at[0];
}

Value *import_replicate(Importer *importer, const Statement *statement) {
  Value *row = operand(importer, statement, 0);
  Values shape = result_type(importer, statement).sizes;
  Values outer = take_values(importer, &shape, shape.count - value_rank(row));
  if (outer.count == 0) {
    return emit_unary(&importer->builder, OP_COPY, row);
  }
  return emit_with(&importer->builder, OP_FULL, VALUES(row), LABEL_SHAPE, outer);
}

Value *import_scratch(Importer *importer, const Statement *statement) {
  return emit_scratch(&importer->builder, result_type(importer, statement));
}

Value *import_reshape(Importer *importer, const Statement *statement) {
  return emit_with(&importer->builder, OP_RESHAPE, VALUES(operand(importer, statement, 0)),
                   LABEL_SHAPE, result_type(importer, statement).sizes);
}

Value *import_rearrange(Importer *importer, const Statement *statement) {
  Values permutation = lookup_all(importer, statement->operands);
  Values array = take_values(importer, &permutation, 1);
  return emit_with(&importer->builder, OP_TRANSPOSE, array, LABEL_PERM, permutation);
}

Value *import_concat(Importer *importer, const Statement *statement) {
  Values pieces = lookup_all(importer, statement->operands);
  Values axis = take_values(importer, &pieces, 1);
  return emit_with(&importer->builder, OP_CONCAT, pieces, LABEL_AXIS, axis);
}

static void add_span(Importer *importer, Window *window, size_t axis, Value *count, Value *step) {
  VECTOR_PUSH(importer->scratch, &window->shape, count);
  VECTOR_PUSH(importer->scratch, &window->axes, literal_i64(&importer->builder, (int64_t)axis));
  VECTOR_PUSH(importer->scratch, &window->step, step);
}

// All the spans of a flat slice move along the first axis. Axes with no subscript are kept whole.
static Window subscript_window(Importer *importer, const Statement *statement, const Value *array) {
  Window window = {0};
  for (size_t i = 0; i < statement->subscripts.count; i++) {
    const Subscript *subscript = &statement->subscripts.at[i];
    if (!statement->is_flat || i == 0) {
      VECTOR_PUSH(importer->scratch, &window.start, lookup_data(importer, subscript->start));
    }
    if (subscript->is_span) {
      Value *count = lookup_data(importer, subscript->count);
      Value *stride = lookup_data(importer, subscript->stride);
      add_span(importer, &window, statement->is_flat ? 0 : i, count, stride);
    }
  }
  if (window.start.count > value_rank(array)) {
    import_error(importer, "%s has fewer than %zu axes",
                 type_describe(importer->scratch, array->type), window.start.count);
  }
  for (size_t axis = window.start.count; axis < value_rank(array); axis++) {
    VECTOR_PUSH(importer->scratch, &window.start, literal_i64(&importer->builder, 0));
    add_span(importer, &window, axis, value_size(array, axis), literal_i64(&importer->builder, 1));
  }
  return window;
}

Value *import_index(Importer *importer, const Statement *statement) {
  Value *array = operand(importer, statement, 0);
  Window window = subscript_window(importer, statement, array);
  if (window.shape.count == 0) {
    return emit_index(&importer->builder, array, window.start);
  }
  return emit_view(&importer->builder, array, window);
}

// Whether the first and the last position along every axis are in the array.
static Value *emit_is_inside(Builder *builder, const Value *array, Window window) {
  Value *is_inside = emit_all_in_range(builder, window.start, array->type.sizes);
  for (size_t i = 0; i < window.axes.count; i++) {
    size_t axis = window.axes.at[i]->bits;
    Value *steps = emit_immediate(builder, OP_SUB, window.shape.at[i], 1);
    Value *distance = emit_mul(builder, steps, window.step.at[i]);
    Value *last = emit_add(builder, window.start.at[axis], distance);
    is_inside = emit_and(builder, is_inside, emit_in_range(builder, last, value_size(array, axis)));
  }
  return is_inside;
}

static Value *emit_update(Builder *builder, Value *array, Window window, Value *value) {
  if (window.shape.count == 0) {
    return emit_update_row(builder, array, window.start, value);
  }
  return emit_update_view(builder, array, window, value);
}

Value *import_update(Importer *importer, const Statement *statement) {
  Builder *builder = &importer->builder;
  Value *array = operand(importer, statement, 0);
  Value *value = operand(importer, statement, 1);
  Window window = subscript_window(importer, statement, array);
  if (!statement->ignores_out_of_range) {
    return emit_update(builder, array, window, value);
  }
  Op *branch = if_begin(builder, emit_is_inside(builder, array, window));
  if_else(builder, branch, VALUES(emit_update(builder, array, window, value)));
  return body_end(builder, VALUES(array)).at[0];
}
