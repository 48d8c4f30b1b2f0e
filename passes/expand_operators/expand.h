// The forms that `expand-operators` gives to an op whose operator works on arrays.
#ifndef HEDDLE_PASSES_EXPAND_OPERATORS_EXPAND_H
#define HEDDLE_PASSES_EXPAND_OPERATORS_EXPAND_H

#include "ir/rewrite.h"
#include "passes/common/pass.h"

enum {
  // In all of an operand's arrays together.
  MAX_OPERAND_ELEMENTS = 32
};

// expand.c

// Whether it is a reduction or a scan that may run in parallel, but that no kernel takes as it is.
bool needs_expanding(const Op *op);
// One version's results, under the sizes that the op's have outside all versions.
Values with_sizes_of(Rewriter *rewriter, const Op *op, Values results);

// choices.c

// A choice between two tuples of rows, which is made for each element.
Values select_rows(Builder *builder, Value *condition, Values if_true, Values if_false);
// As rewrite_ops, but a branch that only chooses between rows becomes such a choice.
Values rewrite_operator(Rewriter *rewriter, const Region *combine);

// registers.c

bool operands_fit_registers(const Op *op);
// Emits what replaces such a reduction or scan, and returns its results.
Values emit_in_registers(Rewriter *rewriter, const Op *op);

// tree.c

// The same for any reduction or scan.
Values emit_as_tree(Rewriter *rewriter, const Op *op);

// small_sizes.c

// Gives each nest that would gain by it a version for each small size of its operands.
void version_small_sizes(Pass *pass, Function *function);

// sorted_bins.c

// Gives each histogram of rows a version that is a sort and a scan.
void sort_contributions(Pass *pass, Function *function);

#endif
