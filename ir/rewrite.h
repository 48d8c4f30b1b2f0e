// The one cloner. A pass rebuilds code through it, and steps in with a hook where it wants
// something other than a copy. Types are inferred afresh, so sizes follow by themselves.
#ifndef HEDDLE_IR_REWRITE_H
#define HEDDLE_IR_REWRITE_H

#include "ir/builder.h"

typedef struct Rewriter Rewriter;

// Either emits a replacement, binds the op's results and returns true, or emits nothing and returns
// false. While it runs, new ops take the old one's location and its grounds for being safe:
// its guards, #[proved] or #[unchecked]. Its token then stands for whatever was emitted that can
// fail.
typedef bool (*RewriteHook)(Rewriter *rewriter, Op *op);

// What all the code that is being rewritten has come to rely on, beyond its own guards.
typedef struct {
  Values guards;
  bool is_unchecked;
} Inheritance;

struct Rewriter {
  Builder *builder;
  Map values;            // From old to new. A value that is not in it stands for itself.
  Map tokens;            // From an old token to the Values that stand for it, which may be none.
  const Rewriter *outer; // Is asked about the tokens that this one does not know. It may be null.
  Inheritance inherited;
  RewriteHook hook;
  void *state;
};

// The hook may be null.
Rewriter rewriter_new(Builder *builder, Arena *scratch, RewriteHook hook, void *state);

Value *rewritten(const Rewriter *rewriter, Value *value);
Values rewritten_all(const Rewriter *rewriter, Values values);
// Also binds the sizes that the old value owns.
void rewrite_bind(Rewriter *rewriter, Value *old, Value *replacement);
void rewrite_bind_all(Rewriter *rewriter, Values old, Values replacements);

// The new tokens that stand for these.
Values rewritten_guards(const Rewriter *rewriter, Values guards);
// Does nothing if the old op has no token.
void rewrite_bind_token(Rewriter *rewriter, const Op *old, Values tokens);
// The same, with the tokens of all that was emitted at the cursor after `previous`, which is what
// builder_previous gave beforehand.
void rewrite_bind_emitted(Rewriter *rewriter, const Op *old, const Op *previous);
// What is emitted from here on takes the op's location and its grounds for being safe, as in a
// hook.
void rewrite_stand_in_for(Rewriter *rewriter, const Op *old);

// Asks the hook, and clones the op if that declines.
void rewrite_op(Rewriter *rewriter, Op *op);
// Clones this op, rewrites what is inside it, binds its results, and returns the clone.
Op *clone_op(Rewriter *rewriter, Op *op);
// The steps of clone_op, for a hook that changes one of them. The first gives an op that has
// operands and attributes; the second opens its next region as a copy of `region`, and binds and
// returns the parameters; the third does that, fills the region and ends it.
Op *clone_op_begin(Rewriter *rewriter, const Op *op);
Values clone_region_begin(Rewriter *rewriter, Op *clone, const Region *region);
void clone_region(Rewriter *rewriter, Op *clone, const Region *region);
// Gives values, and the sizes that they own, the names of those that they stand for.
void inherit_names(Values clones, Values originals);
// Makes new parameters own the sizes that the old ones own. They may have gained leading axes.
void inherit_owned_sizes(Module *module, Values parameters, Values originals);
// Binds an old region's parameters to those of the region that the cursor is in, which inherit
// their names and owned sizes.
void inherit_parameters(Rewriter *rewriter, const Region *region);

// Fills the region that the cursor is in with what stands for an old one, and ends it.
typedef void (*RegionRebuilder)(void *state, const Region *old);
// Emits a loop or a branch like `op`, whose carried values and results may differ from the old ones
// in number and type, and returns its results. A loop starts from `inits`. Only the counter of a
// `for` is bound: the other parameters and the results are left to the caller.
Values rebuild_control(Rewriter *rewriter, const Op *op, Values inits, RegionRebuilder rebuild,
                       void *state);

// Rewrites a region's ops at the cursor, and returns its yields. The parameters are already bound.
Values rewrite_ops(Rewriter *rewriter, const Region *region);
// The same, binding the parameters first.
Values inline_region(Rewriter *rewriter, const Region *region, Values arguments);

// For code that was safe because of where it was, as in a map's body or a branch's arm, and now
// stands in for the current op: it inherits that op's grounds. Assign what this returns to
// `inherited` afterwards.
Inheritance rewrite_inherit(Rewriter *rewriter);
// inline_region, between those two steps.
Values inline_region_guarded(Rewriter *rewriter, const Region *region, Values arguments);

// Empties a function's body, and returns the old one for rewrite_ops.
Region detach_body(Function *function);
// Replaces a function's code by its rewritten form. The parameters stay the same values.
void rewrite_function(Module *module, Function *function, Arena *scratch, RewriteHook hook,
                      void *state);

#endif
