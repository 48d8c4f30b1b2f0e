// From a flat, row-major position to the indices of a point. A GPU has no instruction that divides
// integers, so the host works out a reciprocal of each size, and threads multiply by it.
#ifndef HEDDLE_KERNELS_VOCABULARY_SPACE_H
#define HEDDLE_KERNELS_VOCABULARY_SPACE_H

#include "kernels/vocabulary/kernel.h"

typedef struct {
  Value *quotient;
  Value *remainder;
} Division;

// A divisor with what it takes to divide by multiplying: the results of the `reciprocal` op.
typedef struct {
  Value *divisor;
  Value *multiplier;
  Value *shift;
} Divisor;

Division divide_by_reciprocal(Kernel *k, Value *dividend, Divisor by);
// For an i32 or an i64 that is not negative. A divisor of 0 gives some result, and no fault.
Division divide_by_uniform(Kernel *k, Value *dividend, Host divisor);

// The i64 indices of a position in a space of these sizes. An i32 position takes far fewer
// instructions.
Values indices_at(Kernel *k, Hosts sizes, Value *position);
// The same for sizes that the kernel has. It divides in earnest by those that are not parameters.
Values indices_within(Kernel *k, Values sizes, Value *position);

#endif
