// Brings a nest into the shape that the rules of `flatten` expect. prepare.c describes how.
#ifndef HEDDLE_PASSES_FLATTEN_PREPARE_H
#define HEDDLE_PASSES_FLATTEN_PREPARE_H

#include "passes/flatten/flatten.h"

typedef struct {
  // A copy of a segmap, in no region, that has one axis and no irregular op under a branch that
  // could do without it.
  Op *nest;
  Value *last_index; // What stands for the segmap's last index in it.
  Ops recomputed;    // The inner maps that are not stored, since each read computes its element.
} PreparedNest;

PreparedNest prepare_nest(Builder *builder, Arena *arena, Op *segmap);

// The rest is shared by prepare.c and branches.c.

typedef struct Preparer Preparer;

struct Preparer {
  Builder *builder;
  Arena *arena;
  PreparedNest prepared;
  Map recomputed; // The same maps, as a set.

  // Of one round.
  const Op *root;
  Rewriter rewriter;
  bool (*rule)(Preparer *preparer, Op *op);
};

// Whether the op updates an element, or a box whose sides run forwards along different axes.
bool updates_box(const Op *op);
// Makes such an update of `array`, which is a new value.
Value *update_by_map(Preparer *preparer, const Op *update, Value *array);
// Declines an op that is no branch around irregular work, or whose arms cannot both run.
bool take_branch_apart(Preparer *preparer, Op *op);

#endif
