// The steps of the `join` pass, which join.c describes. Each returns whether it changed the
// function, which then needs simplifying.
#ifndef HEDDLE_PASSES_JOIN_JOIN_H
#define HEDDLE_PASSES_JOIN_JOIN_H

#include "ir/rewrite.h"
#include "passes/common/pass.h"

// nested.c joins the innermost two reductions of each nest.
bool join_nested_reductions(Pass *pass, Function *function);
// reshapes.c
bool resolve_transposed_reshapes(Pass *pass, Function *function);
// order.c
bool order_digits(Pass *pass, Function *function);

// Whether the op is a reduction that may take its elements in any order.
bool is_unordered_reduction(const Op *op);
// The digits of an index that counts to the product of these sizes. The most significant is split
// off first, so that the simplifier can put the last ones together again where they index
// neighbouring axes.
Values emit_digits(Builder *builder, Arena *arena, Value *index, Values sizes);

#endif
