// The most that a size can be which varies within a kernel, as far as its arithmetic tells:
//
//   segmap(n) |i| {
//     length = sub(min(ends[i], m), start)       is at most m
//     segreduce(length) ...
//   }
//
// The limits serve estimates, and no proof rests on them: arithmetic is taken not to wrap round.
#ifndef HEDDLE_IR_ANALYSIS_SIZE_LIMITS_H
#define HEDDLE_IR_ANALYSIS_SIZE_LIMITS_H

#include "ir/analysis/estimate.h"

// Whether the sizes of the kernel's segops differ between its points, and all have limits. No
// loop may change them, since a team carries only arrays of one size.
bool is_irregular_within_limits(Arena *arena, const Op *kernel);
// Whether the size cannot exceed the other, which may vary too.
bool is_limited_by(Arena *arena, const Op *kernel, Value *size, Value *limit);
// For a size that a loop carries and can only shrink: what it starts as. Otherwise null.
Value *first_size_if_greatest(Arena *arena, const Op *kernel, Value *size);
// The limit of one size, as code before the kernel. Null if it has none.
Value *emit_size_limit(Builder *builder, Arena *arena, const Op *kernel, Value *size);
// Makes the estimator take each such size to be at its limit, if it has one.
void assume_size_limits(Estimator *estimator, const Op *kernel);

#endif
