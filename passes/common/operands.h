// Takes a reduction or a scan apart, to get at its operands in another order, or more than once.
#ifndef HEDDLE_PASSES_COMMON_OPERANDS_H
#define HEDDLE_PASSES_COMMON_OPERANDS_H

#include "ir/rewrite.h"

// What the body of a segreduce or a segscan yields.
typedef struct {
  Rewriter *rewriter;
  const Op *op;
  // One for each yield. There are none if the body is cheap enough to run wherever it is needed.
  Values arrays;
} Operands;

// Whether the body only reads, and is cheap.
bool body_is_repeatable(const Op *op);
// Runs the body as a segmap of its own, unless it is repeatable.
Operands operands_prepare(Rewriter *rewriter, const Op *op);
// All that the body yields at a point of the op's space.
Values operands_at(const Operands *operands, Values indices);
// The op's results, given a reduction's totals, or the arrays of what a scan gives its last region.
Values operands_finish(const Operands *operands, Values combined);

#endif
