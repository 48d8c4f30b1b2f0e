// Orders of axes, and the views that put an array in one.
#ifndef HEDDLE_PASSES_COMMON_AXES_H
#define HEDDLE_PASSES_COMMON_AXES_H

#include "ir/builder.h"

// Position k holds the old axis that comes k-th. Every order covers all MAX_RANK axes.
typedef struct {
  size_t axes[MAX_RANK];
} AxisOrder;

AxisOrder axes_natural(void);
// The natural order, but with `axis` moved back to `position`.
AxisOrder axes_moving(size_t axis, size_t position);
AxisOrder axes_inverse(AxisOrder order);
// Whether the axes from `first` on stay where they are.
bool axes_stay_from(AxisOrder order, size_t first);
Values values_permuted(Arena *arena, Values values, AxisOrder order);

// Emits nothing for the natural order.
Value *emit_permuted(Builder *builder, Value *array, AxisOrder order);
Values emit_all_permuted(Builder *builder, Values arrays, AxisOrder order);
// Looks through views that only permute. An order of the view's axes becomes one of the array's.
Value *under_permutations(Value *array, AxisOrder *order);

#endif
