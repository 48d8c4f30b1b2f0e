// Safety in the IR. An op that can fail gives a *token*, and an op that is safe only once that one
// has succeeded takes the token among its *guards*:
//
//   t: token = check(k is in range of n)
//   x = xs[k; guards: t]
//
// Tokens are free values like any other, so a pass that respects those keeps each op behind its
// checks. They hold nothing, are never yielded, and are gone at the kernel level. The token of a
// branch, a loop or a segop stands for all that is checked inside it, in every iteration.
//
// An op may also rely on the regions around it, as on a branch's condition or an index's range. So
// one that is not speculatable leaves a region only with a new proof.
#ifndef HEDDLE_IR_GUARDS_H
#define HEDDLE_IR_GUARDS_H

#include "ir/builder.h"

enum {
  // Longer lists are joined into one token, which keeps the IR linear in the size of the program.
  MAX_GUARDS = 16
};

// The op's token, which it gains if it has none yet.
Value *op_token(Op *op);
// Whether it is, or holds, an assert, a check or a call that reaches one. An accumulator's operator
// counts at its `close`.
bool op_can_fail(Op *op);
// The same, but only for asserts, and calls that reach one.
bool op_can_fail_assert(Op *op);

// What a window touches along one axis of its array: one position, or a length from the start. Both
// are null if it is anything else.
typedef struct {
  Value *position;
  Value *length;
} AxisUse;

AxisUse window_axis_use(Window window, size_t axis);

bool op_is_access_or_division(const Op *op);
// Whether it is an access or a division whose operands alone do not show that it is safe. At the
// segop level such an op has guards, or is #[proved] or #[unchecked].
bool op_may_fault(const Op *op);
// The counts by which it loops or may allocate.
Values op_counts(const Op *op);
// Whether it is a `while`, a `for` whose count is not modest, or a call that reaches either.
bool op_may_not_end(const Op *op);
// Whether it may not end, has a count or makes rows of a size that is not modest (ir/modest.h), or
// calls code that trusts its operands.
bool op_may_overrun(const Op *op);
// Whether it is safe only if its operands are what the program meant them to be, though no check of
// its own says so: it may overrun, or is an unchecked op that may fault. Such code might hang or
// fault on the values that stand in for those of an element that has failed.
bool op_trusts_operands(const Op *op);

Values without_tokens(Arena *arena, Values values);
// Adds the tokens that the list lacks. The list is never changed in place.
Values guards_union(Arena *arena, Values guards, Values more);
// What the builder emits from here on, to the end of the current region or rewritten op, relies on
// these too.
void rely_on(Builder *builder, Values tokens);
// The same for code that is safe by construction, and so needs no token: it becomes #[proved].
void emit_as_proved(Builder *builder);
// One token that stands for all of these: that of a check which cannot fail.
Value *emit_join(Builder *builder, Values tokens);
bool op_is_join(const Op *op);
// For an op that is shown to be safe where it is, given only these tokens.
void set_proved(Op *op, Values tokens);
// For op_end: drops the guards and the #[proved] that an op has no use for.
void trim_guards(Op *op);
// For the level that has no tokens.
void erase_guards(const Region *region);

#endif
