// The steps of the `join` pass, which join.c describes. Each returns whether it changed the
// function, which then needs simplifying.
#ifndef HEDDLE_PASSES_JOIN_JOIN_H
#define HEDDLE_PASSES_JOIN_JOIN_H

#include "ir/rewrite.h"
#include "passes/common/pass.h"

// A reduction of the totals of another.
typedef struct {
  Op *outer;
  Op *map;     // Its body ends with the inner one. It may be the outer reduction itself.
  Op *reduced; // That map or one around it, along whose axis the outer reduction goes.
  Op *inner;
  Values totals; // The inner one that each operand of the outer reduction is.
} ReductionNest;

// Whether it is a segreduce over one axis that gives only scalar totals. The op may be null.
bool is_plain_reduction(const Op *op);
bool should_join(Arena *arena, const ReductionNest *nest);

// across.c
bool move_totals_to_readers(Pass *pass, Function *function);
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
