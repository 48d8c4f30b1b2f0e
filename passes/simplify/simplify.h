// What the parts of the simplifier share. simplify.c describes the pass.
#ifndef HEDDLE_PASSES_SIMPLIFY_SIMPLIFY_H
#define HEDDLE_PASSES_SIMPLIFY_SIMPLIFY_H

#include "ir/analysis/aliases.h"
#include "ir/rewrite.h"

// A region of the new code. It is open while the cursor is inside it.
typedef struct Scope {
  struct Scope *outer;
  Region *region;
  size_t depth;
  bool is_open;
} Scope;

// Rules are given old ops. All else here is about the new code.
typedef struct {
  Rewriter rewriter;
  Builder *builder;
  Arena *scratch;
  Aliases aliases;
  Scope *scope;
  Map scopes;        // By region.
  Dictionary shared; // The latest op with each code and operands.
  Map stable;        // The arrays that are never updated.
  Map ranges;
  Map truths; // These three hold what branches, loops and checks establish.
  Map upper_bounds;
  Map lower_bounds;
  Values cited; // The tokens that have stood in for a check or a condition, in order.
  bool has_refined_types;
} Simplifier;

// simplify.c

void simplifier_enter(Simplifier *simplifier);
void simplifier_leave(Simplifier *simplifier, Values yields);
Scope *scope_of(const Simplifier *simplifier, const Value *value);
// The depth of the innermost scope that defines any of the values.
size_t deepest_scope(const Simplifier *simplifier, Values values);
// Binds an old value, and passes on what the alias analysis knows of it.
void replace_value(Simplifier *simplifier, Value *old, Value *replacement);
void replace_values(Simplifier *simplifier, Values old, Values replacements);
bool is_stable(const Simplifier *simplifier, const Value *array);
// Clones an op, simplifying its regions, and leaves it to be ended.
Op *clone_unfinished(Simplifier *simplifier, const Op *op);
// The scope just outside the outermost loop or segop that defines none of the values.
Scope *hoisting_target(const Simplifier *simplifier, Values values, bool may_leave_branches);
// Ends an op that has no regions in the given scope, unless an equal one is in scope already.
Values share_op(Simplifier *simplifier, Op *op, Scope *scope);

// ranges.c

typedef __int128_t Wide;

// What an integer can be wherever it is in scope.
typedef struct {
  Wide least;
  Wide greatest;
  bool is_exact; // The op that gives it does not wrap.
} Range;

Range range_of(const Simplifier *simplifier, const Value *value);
// Of the result of an op that need not exist yet.
Range range_of_op(const Simplifier *simplifier, Opcode code, Values inputs, Scalar result);

// facts.c

// What a proof may rely on, beyond the definitions of values.
typedef struct {
  const Scope *scope; // The facts of this scope and those around it; none if null.
  bool trusts_checks; // A check may vanish, so it can stand in only for other checks.
  // If the proof is to replace something, how deep that one's operands are defined. A check that
  // varies more must not stand in for it, or what it guards could no longer be hoisted.
  size_t most_depth;
  Values *tokens; // If not null, gains the tokens of the checks that the proof cites.
} Grounds;

#define BY_DEFINITION ((Grounds){0})

// All the facts of a scope.
Grounds grounds_in(const Scope *scope, Values *tokens);

// Whether left <= right + slack, as whole numbers.
bool proves_at_most(const Simplifier *simplifier, Grounds grounds, Value *left, Value *right,
                    Wide slack);
bool proves_in_range(const Simplifier *simplifier, Grounds grounds, Value *index, Value *size);
bool proves_comparison(const Simplifier *simplifier, Grounds grounds, Opcode code, Values operands,
                       bool truth);
bool proves_truth(const Simplifier *simplifier, Grounds grounds, Value *condition, bool truth);
// These hold for the rest of the current scope.
void learn_truth(Simplifier *simplifier, Value *condition, bool truth);
void learn_from_guard(Simplifier *simplifier, Op *guard);
void learn_positive(Simplifier *simplifier, Value *count);

// algebra.c. Each makes a scalar op, or finds that none is needed.

Value *simple_scalar(Simplifier *simplifier, Opcode code, Values inputs);
Value *simple_conversion(Simplifier *simplifier, Opcode code, Value *operand, Scalar to);

// control.c

void simplify_guard(Simplifier *simplifier, Op *op);
void simplify_branch(Simplifier *simplifier, const Op *op);
void simplify_loop(Simplifier *simplifier, const Op *op);

// arrays.c

Value *simple_index(Simplifier *simplifier, Value *array, Values at);
// `is_final` says that the view is never updated.
Value *simple_view(Simplifier *simplifier, Value *array, Window window, bool is_final);
Value *simple_reshape(Simplifier *simplifier, Value *array, Values shape);
void simplify_copy(Simplifier *simplifier, Op *op);
// Computes the value of an `update_view` straight into its place, if that is cheap.
bool write_in_place(Simplifier *simplifier, const Op *op);
bool proves_window_inside(const Simplifier *simplifier, Grounds grounds, const Value *array,
                          Window window);
bool proves_indices_inside(const Simplifier *simplifier, Grounds grounds, const Value *array,
                           Values at);
// The segmap that gives the array, if its elements cost less to compute than to read; or null.
Op *cheap_producer(const Value *array);

// segops.c

void simplify_segop(Simplifier *simplifier, const Op *op);
// In a scan's last region, binds each scanned value that equals an earlier one to that.
void share_equal_scans(Simplifier *simplifier, const Op *scan);

#endif
