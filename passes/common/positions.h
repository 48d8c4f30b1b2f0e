// Where an element of a view or a reshape lies in the array behind it.
#ifndef HEDDLE_PASSES_COMMON_POSITIONS_H
#define HEDDLE_PASSES_COMMON_POSITIONS_H

#include "ir/analysis/aliases.h"
#include "ir/rewrite.h"

// How a pass emits a binary op on two i64 values.
typedef struct {
  Value *(*emit)(void *state, Opcode code, Value *left, Value *right);
  void *state;
  Module *module;
} Arithmetic;

Arithmetic builder_arithmetic(Builder *builder);

Values position_behind_window(Arithmetic arithmetic, Window window, Values at);
// The window of a view, `outer`, of a view.
Window window_behind_window(Arithmetic arithmetic, Window inner, Window outer);
Values position_behind_reshape(Arithmetic arithmetic, Values old_shape, Values new_shape,
                               Values at);
// Whether the position behind the reshape takes divisions to find.
bool reshape_joins_axes(Values old_shape, Values new_shape);
// The row-major position of a point, which has at least one axis.
Value *emit_flat_position(Builder *builder, Values shape, Values at);
// What the factor is multiplied by, if the value is such a product. Otherwise null.
Value *other_factor(const Value *value, const Value *factor);
// The point of a space that has this row-major position.
Values emit_indices(Builder *builder, Value *position, Values space);
// Turns an index or a view that stays within one row of its array into one of that row.
Value *emit_read_of_row(Rewriter *rewriter, const Op *read, Value *row);

// Whether the view's last axis goes along another axis of its array than the last.
bool view_is_transposing(const Op *view);
// Whether the op reshapes such a view, and joins the axis that is contiguous behind it to others.
bool reshape_hides_transposition(const Op *reshape);
// A view that starts like its array is usually all of it, under other names for the sizes. Only the
// run can tell.
bool view_starts_like_its_array(const Op *view);
// A segmap that the simplifier does not turn back into a view.
Value *emit_dense_copy(Builder *builder, Value *array);

#endif
