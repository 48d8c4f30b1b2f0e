// Brings a nest into the shape that the rules of `flatten` expect. prepare.c describes how.
#ifndef HEDDLE_PASSES_FLATTEN_PREPARE_H
#define HEDDLE_PASSES_FLATTEN_PREPARE_H

#include "ir/analysis/copies.h"
#include "passes/flatten/flatten.h"

typedef struct {
  // A copy of a segmap, in no region, that has one axis and no parallel work under a branch.
  Op *nest;
  Value *last_index; // What stands for the segmap's last index in it.
  Ops recomputed;    // The inner maps that are not stored, since each read computes its element.
} PreparedNest;

PreparedNest prepare_nest(Builder *builder, Arena *arena, Op *segmap);

// The rest is shared by prepare.c and the files that it names.

typedef struct Preparer Preparer;

struct Preparer {
  Builder *builder;
  Arena *arena;
  PreparedNest prepared;
  Map recomputed; // The same maps, as a set.

  // Of one round.
  const Op *root;
  NeededCopies copies; // Those that the nest would need in a thread.
  Map top_regions;     // Those whose ops the rule is asked about.
  Rewriter rewriter;
  bool (*rule)(Preparer *preparer, Op *op);
};

// The rules of four rounds. Each emits what replaces the op and returns true, or declines it.
bool carry_windows(Preparer *preparer, Op *old);
bool reduce_to_basic_ops(Preparer *preparer, Op *op);
bool take_branch_apart(Preparer *preparer, Op *op);
bool count_in_threads(Preparer *preparer, Op *op);

#endif
