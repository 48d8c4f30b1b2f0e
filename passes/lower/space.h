// A segmented op's index space, laid out flat in row-major order.
#ifndef HEDDLE_PASSES_LOWER_SPACE_H
#define HEDDLE_PASSES_LOWER_SPACE_H

#include "passes/lower/lower.h"

// What it takes to divide by multiplying. Both are null if the divisor is a literal.
typedef struct {
  Value *multiplier;
  Value *shift;
} Reciprocal;

// A divisor that is the same for a whole launch. The host works out its reciprocal for each width,
// and a kernel is passed only what it uses.
typedef struct {
  Kernel *kernel; // Null if the values are the kernel's own.
  Value *divisor;
  Reciprocal wide;
  Reciprocal narrow;
} Divider;

Divider divider_new(Kernel *kernel, Value *host_divisor);
// For an i64 or an i32 that is not negative.
Value *divider_quotient(Builder *builder, Divider divider, Value *dividend);
Value *divider_remainder(Builder *builder, Divider divider, Value *dividend, Value *quotient);

typedef struct {
  Values host_sizes;
  Divider *dividers; // For each axis but the first.
  bool is_narrow;    // Its positions fit 32 bits.
} Space;

Space space_new(Kernel *kernel, Values host_sizes);
Values space_indices(Builder *builder, Space space, Value *position);

#endif
