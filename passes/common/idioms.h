// Small pieces of segop-level code that several passes write.
#ifndef HEDDLE_PASSES_COMMON_IDIOMS_H
#define HEDDLE_PASSES_COMMON_IDIOMS_H

#include "ir/rewrite.h"

// The first begins a segreduce or a segscan, and leaves the cursor in its body. The second ends the
// body, and adds an operator that applies one commutative scalar op to each pair of operands.
Op *combining_begin(Builder *builder, Opcode code, Values space, Values neutral);
void combining_add_operator(Builder *builder, Values yields, Opcode code);

// An inclusive scan of `count` lengths. The first opens its body and returns the index; the second
// takes the length at that index. The sums saturate at a size that cannot be allocated, and so
// never wrap.
Value *lengths_scan_begin(Builder *builder, Value *count);
Value *lengths_scan_end(Builder *builder, Value *length);
// The sum of the lengths before a position, which may be the count, from their running sums.
Value *emit_length_before(Builder *builder, Value *sums, Value *position);

// An accumulator over a new array, each of whose elements is written once at most.
Value *open_new_array(Builder *builder, Type type);
// A segmap that writes the array to an accumulator, from these indices on. It goes along the last
// of their axes.
void contribute_part(Builder *builder, Value *accumulator, Values start, Value *array);

// The row or element at these indices of each array.
Values emit_rows(Builder *builder, Values arrays, Values indices);
// An array of this shape, or the scalar itself if the shape has no axes.
Value *emit_filled(Builder *builder, Value *filling, Values shape);
Value *emit_zeros(Builder *builder, Scalar scalar, Values shape);
// Ends the branch whose first arm the cursor is in. That arm gives the arrays, and the other gives
// arrays of the same types with unspecified contents.
Values if_end_or_scratch(Builder *builder, Values arrays);
// Clones an assert or a check, so that it can fail only where `applies` holds.
void clone_guard_if(Rewriter *rewriter, const Op *guard, Value *applies);
// For code, emitted after `previous`, that stands for several ops and gives their results in turn.
void bind_members(Rewriter *rewriter, Ops members, Values results, const Op *previous);
// An op of the same kind and attributes as `model`, over a new space, with the cursor in its body.
Op *segop_begin_like(Builder *builder, const Op *model, Values space, Values inits);
// Ends a segreduce or a segscan. A segscan first gets a last region that yields all it is given.
Values segop_end_plainly(Builder *builder, Op *op);
// How many bits an i64 has that is not negative.
Value *emit_bit_count(Builder *builder, Value *number);
// Whether `count` reaches a tuning value that is named after the op, such as map_3_9.team_from.
Value *emit_threshold(Builder *builder, const Op *op, const char *version, Value *count,
                      int64_t fallback);
// A threshold that every count reaches if `is_wanted`, and otherwise none.
Value *emit_always_or_never(Builder *builder, Value *is_wanted);
// Whether `count` reaches the tuning value of this name, which by default it does if `is_wanted`.
Value *emit_reaches(Builder *builder, Value *count, const char *name, Value *is_wanted);

#endif
