// What the parts of the desugar pass share. desugar.c describes the pass.
#ifndef HEDDLE_PASSES_DESUGAR_DESUGAR_H
#define HEDDLE_PASSES_DESUGAR_DESUGAR_H

#include "ir/rewrite.h"

typedef struct {
  Rewriter rewriter;
  Builder *builder;
  Arena *scratch;
  const char *subject; // The op or function that a failed check names.
  Map sizes;           // From a new i64 to the same clamped at 0.
  Map accumulators;    // From an old accumulator to the Values that replace it.
  Map marked;          // A set of ops, for row_sizes.c.
  const Op *measured;  // A flat_map whose body is being run only for its sizes, or null.
} Desugarer;

// desugar.c

// The op's operands after a label, as new values.
Values new_operands(Desugarer *desugarer, const Op *op, Label label);
// The first of them, or null.
Value *new_operand(Desugarer *desugarer, const Op *op, Label label);
// Begins an op that takes over the attributes of the one that it replaces.
Op *begin_replacement(Desugarer *desugarer, const Op *old, Opcode code, Values inputs);
// Rewrites a region's ops, and checks that what it yields first has the sizes of `expected`.
Values desugar_region(Desugarer *desugarer, const Region *region, Values expected);

// checks.c. Under #[unchecked] these check nothing.

Value *message_text(Desugarer *desugarer, const char *string);
// The rest of what the current rule emits relies on the check. The message follows the subject's
// name.
void require_that(Desugarer *desugarer, Value *condition, Values message);
void require_equal_sizes(Desugarer *desugarer, Values expected, Values actual);
// The sizes that the op's type rule says must agree.
void require_agreements(Desugarer *desugarer, const Op *op);
void require_countable(Desugarer *desugarer, Values shape);
// Checks the bounds of indices into the leading axes, and returns them as i64.
Values checked_indices(Desugarer *desugarer, const Value *array, Values indices);
// Checks that no size is negative, and returns them as as_shape does.
Values checked_shape(Desugarer *desugarer, Values sizes);

// max(size, 0), and always the same value for the same size, so that equal types stay equal.
Value *as_size(Desugarer *desugarer, Value *size);
Values as_shape(Desugarer *desugarer, Values sizes);
// Such as `size < 0` or `size == -1`; false without any code for a size that cannot be negative.
Value *test_negative_size(Desugarer *desugarer, Opcode comparison, Value *size, int64_t bound);
// Whether the product of sizes that are not negative fits an i64.
Value *emit_is_countable(Desugarer *desugarer, Values shape);
Values as_indices(Desugarer *desugarer, Values integers);

// views.c

// Repeats a scalar or an array along new leading axes, and along its own axes of size 1.
Value *stretch_to(Desugarer *desugarer, Value *value, Values shape);
Value *desugar_view(Desugarer *desugarer, const Op *op);
Value *desugar_update_view(Desugarer *desugarer, const Op *op);
Value *desugar_transpose(Desugarer *desugarer, const Op *op);
Value *desugar_slice(Desugarer *desugarer, const Op *op);
Value *desugar_reshape(Desugarer *desugarer, const Op *op);
Value *desugar_expand(Desugarer *desugarer, const Op *op);
Values desugar_broadcast(Desugarer *desugarer, const Op *op);

// arrays.c

Value *desugar_iota(Desugarer *desugarer, const Op *op);
Value *desugar_full(Desugarer *desugarer, const Op *op);
Value *desugar_scratch(Desugarer *desugarer, const Op *op);
Value *desugar_pad(Desugarer *desugarer, const Op *op);
Value *desugar_concat(Desugarer *desugarer, const Op *op);
Value *desugar_array(Desugarer *desugarer, const Op *op);
Values desugar_sort(Desugarer *desugarer, const Op *op);
Values desugar_topk(Desugarer *desugarer, const Op *op);

// parallel.c

Values desugar_map(Desugarer *desugarer, const Op *op);
Values desugar_reduce_or_scan(Desugarer *desugarer, const Op *op);
Values desugar_stream(Desugarer *desugarer, const Op *op);
Values desugar_scatter_or_hist(Desugarer *desugarer, const Op *op);
Values desugar_accumulate(Desugarer *desugarer, const Op *op);
void desugar_contribute(Desugarer *desugarer, const Op *op);

// filter.c

Values desugar_filter(Desugarer *desugarer, const Op *op);

// flat_map.c

Values desugar_flat_map(Desugarer *desugarer, const Op *op);

// row_sizes.c

// For the unfinished segmap whose body the cursor is in: the rows, under sizes from outside it.
Values with_outer_sizes(Desugarer *desugarer, Op *segmap, Values rows);

// match.c
Values desugar_match(Desugarer *desugarer, const Op *op);

#endif
