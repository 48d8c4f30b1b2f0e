// Operators on tuples that carry a bool flag. There are two, and each is associative if the plain
// operator inside it is. Both work at any level, and are emitted in three steps:
//
//   FlaggedPair pair = segmented_begin(builder, left, right);
//   Values combined = ...the plain operator on pair.left and pair.right...;
//   Values result = segmented_end(builder, pair, combined);
#ifndef HEDDLE_IR_TAGGED_H
#define HEDDLE_IR_TAGGED_H

#include "ir/builder.h"

// Two tuples that are being combined.
typedef struct {
  Values left; // What the plain operator takes.
  Values right;
  Values left_tags; // What else the tuples hold: the flag, and then any context.
  Values right_tags;
} FlaggedPair;

// The *segmented* operator turns a scan of many segments into one flat scan. A tuple is
// (flag, values...). The flag says that a segment starts among the elements that the tuple stands
// for, and the values then cover only the last such segment:
//
//   (f, a) . (g, b) = (f or g, g ? b : op(a, b))
FlaggedPair segmented_begin(Builder *builder, Values left, Values right);
Values segmented_end(Builder *builder, FlaggedPair pair, Values combined);

// The *tagged* operator lets one kernel serve segments that each have a neutral element or an
// operator of their own. A tuple is (values..., flag, context...), where the context is whatever
// the operator must know about the segment. The flag is set on every real operand, so any tuple
// without it is neutral for all segments:
//
//   x . y = x.flag and y.flag ? (op(x.values, y.values), y.flag, y.context) : x.flag ? x : y
//
// `operands` has both tuples, of `count` values each and then their tags. If there are no tags,
// these two emit nothing.
FlaggedPair tagged_begin(Builder *builder, Values operands, size_t count);
Values tagged_end(Builder *builder, FlaggedPair pair, Values combined);
// The values of a tagged total, or the segment's own neutral element if the segment was empty.
Values emit_untagged(Builder *builder, Values total, Values neutral);

#endif
