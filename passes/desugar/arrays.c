// The ops that make an array become segmaps, which can be fused away, or writes into scratch.
#include "passes/desugar/desugar.h"

#include "ir/analysis/segops.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"

enum {
  // A concatenation as a segmap has the code and the parameters of all its pieces in one kernel.
  // The tests cost less than storing it would, so it may have more pieces if it can then be fused.
  MAX_PIECES_IN_SEGMAP = 4,
  MAX_PIECES_TO_FUSE = 32,
};

static Values begin_segmap(Desugarer *desugarer, const Op *op, Values shape) {
  return region_begin(desugarer->builder, begin_replacement(desugarer, op, OP_SEGMAP, shape));
}

Value *desugar_iota(Desugarer *desugarer, const Op *op) {
  Values shape = checked_shape(desugarer, new_operands(desugarer, op, LABEL_NONE));
  return body_end(desugarer->builder, begin_segmap(desugarer, op, shape)).at[0];
}

Value *desugar_full(Desugarer *desugarer, const Op *op) {
  Value *value = new_operand(desugarer, op, LABEL_NONE);
  Values outer = checked_shape(desugarer, new_operands(desugarer, op, LABEL_SHAPE));
  Values shape = values_concat(desugarer->scratch, outer, value->type.sizes);
  require_countable(desugarer, shape);
  if (value_is_array(value)) {
    return stretch_to(desugarer, value, shape);
  }
  begin_segmap(desugarer, op, shape);
  return body_end(desugarer->builder, VALUES(value)).at[0];
}

Value *desugar_scratch(Desugarer *desugarer, const Op *op) {
  Values shape = checked_shape(desugarer, new_operands(desugarer, op, LABEL_SHAPE));
  require_countable(desugarer, shape);
  return emit_scratch(desugarer->builder, (Type){op->results.at[0]->type.scalar, shape});
}

// Gives size + before + after, and checks that it is not negative and has not wrapped. The sum of
// the three's quarters cannot wrap, so it differs from a quarter of the total by more than rounding
// only if the total did.
static Value *padded_size(Desugarer *desugarer, Value *size, Value *before, Value *after) {
  Builder *builder = desugarer->builder;
  Value *total = emit_add(builder, size, emit_add(builder, before, after));
  Value *quarters = emit_immediate(builder, OP_SHR, before, 2);
  quarters = emit_add(builder, quarters, emit_immediate(builder, OP_SHR, after, 2));
  quarters = emit_add(builder, quarters, emit_immediate(builder, OP_SHR, size, 2));
  Value *rounding = emit_sub(builder, emit_immediate(builder, OP_SHR, total, 2), quarters);
  Value *fits = emit_in_range(builder, rounding, literal_i64(builder, 3));
  fits = emit_and(builder, fits, emit_immediate(builder, OP_GE, total, 0));
  require_that(desugarer, fits,
               VALUES(message_text(desugarer, "widths "), before, message_text(desugarer, " and "),
                      after, message_text(desugarer, " do not fit size "), size));
  return as_size(desugarer, total);
}

Value *desugar_pad(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Value *array = new_operand(desugarer, op, LABEL_NONE);
  Values before = new_operands(desugarer, op, LABEL_BEFORE);
  Values after = new_operands(desugarer, op, LABEL_AFTER);
  Values shape = values_copy(desugarer->scratch, array->type.sizes);
  for (size_t axis = 0; axis < shape.count; axis++) {
    shape.at[axis] = padded_size(desugarer, shape.at[axis], before.at[axis], after.at[axis]);
  }
  require_countable(desugarer, shape);

  Values at = values_copy(desugarer->scratch, begin_segmap(desugarer, op, shape));
  Value *is_inside = literal_bool(builder, true);
  for (size_t axis = 0; axis < at.count; axis++) {
    at.at[axis] = emit_sub(builder, at.at[axis], before.at[axis]);
    Value *in_range = emit_in_range(builder, at.at[axis], value_size(array, axis));
    is_inside = emit_and(builder, is_inside, in_range);
  }
  Op *branch = if_begin(builder, is_inside);
  if_else(builder, branch, VALUES(emit_index(builder, array, at)));
  Values element = body_end(builder, VALUES(new_operand(desugarer, op, LABEL_VALUE)));
  return body_end(builder, element).at[0];
}

// Where each piece starts, and then the total.
static Values piece_offsets(Desugarer *desugarer, Values pieces, size_t axis) {
  Builder *builder = desugarer->builder;
  Values offsets = values_repeat(desugarer->scratch, literal_i64(builder, 0), pieces.count + 1);
  Value *least = offsets.at[0];
  for (size_t i = 0; i < pieces.count; i++) {
    offsets.at[i + 1] = emit_add(builder, offsets.at[i], value_size(pieces.at[i], axis));
    least = i > 0 ? emit_binary(builder, OP_MIN, least, offsets.at[i + 1]) : least;
  }
  require_that(desugarer, emit_immediate(builder, OP_GE, least, 0),
               VALUES(message_text(desugarer, "the total size does not fit an i64")));
  return offsets;
}

// A binary search for the piece that has the element.
static Value *read_piece(Desugarer *desugarer, Values pieces, Values offsets, Values indices,
                         size_t axis) {
  Builder *builder = desugarer->builder;
  if (pieces.count == 1) {
    Values at = values_copy(desugarer->scratch, indices);
    at.at[axis] = emit_sub(builder, at.at[axis], offsets.at[0]);
    return emit_index(builder, pieces.at[0], at);
  }
  size_t half = pieces.count / 2;
  Op *branch = if_begin(builder, emit_binary(builder, OP_LT, indices.at[axis], offsets.at[half]));
  Value *element = read_piece(desugarer, values_slice(pieces, 0, half), offsets, indices, axis);
  if_else(builder, branch, VALUES(element));
  element =
      read_piece(desugarer, values_drop(pieces, half), values_drop(offsets, half), indices, axis);
  return body_end(builder, VALUES(element)).at[0];
}

// Whether the op gives a vector whose one use is as an input of a parallel op.
static bool is_only_swept(Arena *arena, const Op *op) {
  const Value *result = op->results.at[0];
  size_t sweeps = 0;
  for (const Op *later = op->next; later; later = later->next) {
    bool is_input = op_has_trait(later, TRAIT_PARALLEL) && values_contain(later->operands, result);
    if (!is_input && values_contain(op_free_values(arena, later), result)) {
      return false;
    }
    sweeps += is_input;
  }
  return sweeps == 1 && value_rank(result) == 1 && !values_contain(op->parent->yields, result);
}

static bool is_on_host(const Builder *builder) {
  const Op *outer = builder->region->parent;
  return !outer || !(op_is_segop(outer) || outer->code == OP_OPEN || op_is_in_thread(outer));
}

// A new array with each piece at its offset along an axis, which the pieces may lack. The host
// gives each piece a map of its own: those fuse with what computes the pieces, and share a launch.
static Value *assemble(Desugarer *desugarer, Type type, Values pieces, Values offsets,
                       size_t axis) {
  Builder *builder = desugarer->builder;
  bool has_maps = is_on_host(builder);
  Value *whole = has_maps ? open_new_array(builder, type) : emit_scratch(builder, type);
  for (size_t i = 0; i < pieces.count; i++) {
    Values start = literal_zeros(builder, type.sizes);
    start.at[axis] = offsets.at[i];
    if (has_maps) {
      contribute_part(builder, whole, start, pieces.at[i]);
    } else {
      size_t lacking = type.sizes.count - value_rank(pieces.at[i]);
      Window window = window_of_row(builder, whole, values_slice(start, 0, lacking));
      window.start = start;
      whole = emit_update_view(builder, whole, window, pieces.at[i]);
    }
  }
  return has_maps ? emit_close(builder, whole).at[0] : whole;
}

Value *desugar_concat(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Values pieces = new_operands(desugarer, op, LABEL_NONE);
  size_t axis = op_axis(op);
  Values offsets = piece_offsets(desugarer, pieces, axis);
  Values shape = values_copy(desugarer->scratch, pieces.at[0]->type.sizes);
  shape.at[axis] = as_size(desugarer, offsets.at[pieces.count]);
  if (pieces.count <= MAX_PIECES_IN_SEGMAP ||
      (pieces.count <= MAX_PIECES_TO_FUSE && is_on_host(builder) &&
       is_only_swept(desugarer->scratch, op))) {
    Values indices = begin_segmap(desugarer, op, shape);
    return body_end(builder, VALUES(read_piece(desugarer, pieces, offsets, indices, axis))).at[0];
  }
  return assemble(desugarer, (Type){pieces.at[0]->type.scalar, shape}, pieces, offsets, axis);
}

// Appends the elements of rows that are all written out, if they are.
static bool list_elements(Arena *arena, Values rows, Values *elements) {
  for (size_t i = 0; i < rows.count; i++) {
    const Op *reshape = value_defined_by(rows.at[i], OP_RESHAPE);
    const Op *list = value_defined_by(reshape ? reshape->operands.at[0] : rows.at[i], OP_ARRAY);
    if (!list) {
      return false;
    }
    values_append(arena, elements, list->operands);
  }
  return true;
}

Value *desugar_array(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Values rows = new_operands(desugarer, op, LABEL_NONE);
  if (!value_is_array(rows.at[0])) {
    return emit(builder, OP_ARRAY, rows);
  }
  Value *length = literal_i64(builder, (int64_t)rows.count);
  Type type = type_array_of(desugarer->scratch, VALUES(length), rows.at[0]->type);
  Values elements = NO_VALUES;
  if (list_elements(desugarer->scratch, rows, &elements)) {
    Value *flat = emit(builder, OP_ARRAY, elements);
    return emit_with(builder, OP_RESHAPE, VALUES(flat), LABEL_SHAPE, type.sizes);
  }
  Values offsets = NO_VALUES;
  for (size_t i = 0; i < rows.count; i++) {
    VECTOR_PUSH(desugarer->scratch, &offsets, literal_i64(builder, (int64_t)i));
  }
  return assemble(desugarer, type, rows, offsets, 0);
}

Values desugar_sort(Desugarer *desugarer, const Op *op) {
  Values arrays = rewritten_all(&desugarer->rewriter, op->operands);
  Op *sort = begin_replacement(desugarer, op, OP_SORT, values_slice(arrays, 0, 1));
  for (size_t i = 1; i < arrays.count; i++) {
    Value *values = emit_with_shape(desugarer->builder, arrays.at[i], arrays.at[0]->type.sizes);
    op_add(desugarer->builder->module, sort, LABEL_VALUES, VALUES(values));
  }
  return op_end(desugarer->builder, sort);
}

Values desugar_topk(Desugarer *desugarer, const Op *op) {
  Builder *builder = desugarer->builder;
  Value *array = new_operand(desugarer, op, LABEL_NONE);
  Value *length = value_size(array, value_rank(array) - 1);
  Value *count = new_operand(desugarer, op, LABEL_K);
  Value *is_at_most_all = emit_binary(builder, OP_LE, count, length);
  Value *fits = emit_and(builder, emit_immediate(builder, OP_GE, count, 0), is_at_most_all);
  require_that(desugarer, fits,
               VALUES(message_text(desugarer, "cannot take "), count,
                      message_text(desugarer, " of "), length,
                      message_text(desugarer, " elements")));
  Op *topk = begin_replacement(desugarer, op, OP_TOPK, VALUES(array));
  op_add(builder->module, topk, LABEL_K, VALUES(as_size(desugarer, count)));
  return op_end(builder, topk);
}
