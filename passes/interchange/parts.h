// Finds the independent *parts* of an operator. Each of its results belongs to one part, and
// depends on no operand of another. All parts that have only scalars count as one.
#ifndef HEDDLE_PASSES_INTERCHANGE_PARTS_H
#define HEDDLE_PASSES_INTERCHANGE_PARTS_H

#include "ir/rewrite.h"

typedef struct OperatorPart {
  struct OperatorPart *merged_into;
} OperatorPart;

typedef struct {
  const Region *combine;
  VECTOR(const OperatorPart *) parts; // In the order of their first results.
  // From a value or an op of the operator to its part. One that depends on no operand has none.
  Map owners;
  Map shared_ops; // The maps and branches whose ops and results may belong to different parts.
  OperatorPart *of_result; // One for each result, before any are merged.
} OperatorParts;

OperatorParts *find_parts(Arena *arena, const Region *combine);
// Of one value for each result of the operator, those of a part.
Values values_of_part(const OperatorParts *parts, const OperatorPart *part, Values values);
// The reverse: puts a part's values in their places among `values`.
void place_part(const OperatorParts *parts, const OperatorPart *part, Values own, Values values);
// Gives `op`, whose operands are those of the part, the code of the operator that computes them.
void add_operator_of_part(Rewriter *rewriter, Op *op, const OperatorParts *parts,
                          const OperatorPart *part);

#endif
