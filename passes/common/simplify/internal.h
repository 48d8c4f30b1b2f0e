// What the parts of the simplifier share. simplify.c describes it.
#ifndef HEDDLE_PASSES_COMMON_SIMPLIFY_INTERNAL_H
#define HEDDLE_PASSES_COMMON_SIMPLIFY_INTERNAL_H

#include "ir/analysis/aliases.h"
#include "ir/rewrite.h"

// A region of the new code. It is open while the cursor is inside it.
typedef struct RegionScope {
  struct RegionScope *outer;
  Region *region;
  size_t depth;
  bool is_open;
} RegionScope;

// The rules take ops of the old code, but all that is recorded here is about the new code.
typedef struct {
  Rewriter rewriter;
  Builder *builder;
  Arena *scratch;
  Aliases aliases;
  RegionScope *scope;
  Map scopes;        // By region.
  Dictionary shared; // The latest op with each code and operands.
  Map stable;        // The arrays that are never updated.
  Map ranges;        // From an integer to its IntegerRange.
  Map truths;        // These three hold what branches, loops and checks establish.
  Map upper_bounds;
  Map lower_bounds;
  Values cited; // The tokens that proofs have relied on to drop a check or a branch, in order.
  bool has_refined_types; // A loop's array has turned out to keep one of its sizes.
} Simplifier;

// simplify.c

// Opens a scope for the region that the cursor has just entered; and ends both.
void simplifier_enter(Simplifier *simplifier);
void simplifier_leave(Simplifier *simplifier, Values yields);
// Null for a constant.
RegionScope *scope_of(const Simplifier *simplifier, const Value *value);
// The depth of the innermost scope that defines any of the values.
size_t deepest_scope(const Simplifier *simplifier, Values values);
// Binds an old value, and passes on what the alias analysis knows of it.
void replace_value(Simplifier *simplifier, Value *old, Value *replacement);
void replace_values(Simplifier *simplifier, Values old, Values replacements);
// Whether the array is never updated.
bool is_stable(const Simplifier *simplifier, const Value *array);
// Clones an op, simplifying its regions, and leaves it to be ended.
Op *clone_unfinished(Simplifier *simplifier, const Op *op);
// The scope just outside the outermost loop or segop that defines none of the values.
RegionScope *hoisting_target(const Simplifier *simplifier, Values values, bool may_leave_branches);
// Ends an op that has no regions in the given scope, unless an equal one is in scope already.
Values share_op(Simplifier *simplifier, Op *op, RegionScope *scope);

// ranges.c

typedef __int128_t Int128;

// What an integer can be wherever it is in scope.
typedef struct {
  Int128 least;
  Int128 greatest;
  bool is_exact; // The op that gives it does not wrap.
} IntegerRange;

IntegerRange range_of(const Simplifier *simplifier, const Value *value);
// The range that an op's result would have. The op need not exist yet.
IntegerRange range_of_op(const Simplifier *simplifier, Opcode code, Values inputs, Scalar result);

// facts.c

// What a proof may rely on, beyond the definitions of values.
typedef struct {
  const RegionScope *scope; // The facts of this scope and those around it; none if null.
  bool trusts_checks; // A check vanishes with an unused segop, so it can only prove other checks.
  // A proof that replaces an op uses no check whose operands are defined deeper than that op's are.
  // Otherwise the code that the op guards could no longer be hoisted.
  size_t max_depth;
  Values *tokens; // If not null, gains the tokens of the checks that the proof cites.
} Premises;

// No facts at all.
#define BY_DEFINITION ((Premises){0})

// All the facts of a scope.
Premises premises_in(const RegionScope *scope, Values *tokens);

// Whether left <= right + slack, as whole numbers.
bool proves_at_most(const Simplifier *simplifier, Premises premises, Value *left, Value *right,
                    Int128 slack);
bool proves_in_range(const Simplifier *simplifier, Premises premises, Value *index, Value *size);
bool proves_comparison(const Simplifier *simplifier, Premises premises, Opcode code,
                       Values operands, bool truth);
bool proves_truth(const Simplifier *simplifier, Premises premises, Value *condition, bool truth);
// These add facts, which hold for the rest of the current scope.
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
bool proves_window_inside(const Simplifier *simplifier, Premises premises, const Value *array,
                          Window window);
bool proves_indices_inside(const Simplifier *simplifier, Premises premises, const Value *array,
                           Values at);
// The segmap that gives the array, if its elements cost less to compute than to read; or null.
Op *cheap_producer(const Value *array);

// segops.c

void simplify_segop(Simplifier *simplifier, const Op *op);
// In a scan's last region, binds each scanned value that equals an earlier one to that.
void share_equal_scans(Simplifier *simplifier, const Op *scan);

#endif
