// Rewrites code on small arrays as code on their elements.
#ifndef HEDDLE_PASSES_EXPAND_OPERATORS_UNROLL_H
#define HEDDLE_PASSES_EXPAND_OPERATORS_UNROLL_H

#include "ir/rewrite.h"

// A hook that does so. Its state is a Map, from each new array to the Values that it holds.
bool unroll_op(Rewriter *rewriter, Op *op);

// The next two are for a rewriter that has that hook, and for new values that fit registers.

// All the elements of these values, in row-major order.
Values elements_of(Rewriter *rewriter, Values values);
// The reverse: takes from the front of `elements` those of values that have the types of `like`.
Values take_values_like(Rewriter *rewriter, Values like, Values *elements);

#endif
