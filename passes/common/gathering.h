// Brings ops of one region next to each other, so that they can run as one. A walk through the
// region makes some ops *members*, which sink to the last of them. The ops on the way that depend
// on a member are *followers*, and go after them all.
#ifndef HEDDLE_PASSES_COMMON_GATHERING_H
#define HEDDLE_PASSES_COMMON_GATHERING_H

#include "ir/analysis/aliases.h"

typedef struct {
  const Aliases *aliases;
  Ops members;
  Ops followers;
  size_t passed_followers; // How many of those come before the last member.
  Map held;                // The ops of both kinds, and the accumulators that they use.
  size_t deadline;         // The first update of an array that they read.
} Gathering;

Gathering gathering_new(const Aliases *aliases);
// Whether a member or a follower makes the value, or uses it as an accumulator.
bool gathering_holds(const Gathering *gathering, const Value *value);
bool depends_on_gathering(const Gathering *gathering, const Op *op);
// Whether all of them can sink past the op, without making an update copy its array.
bool can_sink_past(const Gathering *gathering, const Op *op);
void add_member(Gathering *gathering, Op *op);
void add_follower(Gathering *gathering, Op *op);
// Moves the ops. The members may use the followers only if those are about to be cloned for them.
void gather(const Gathering *gathering);

#endif
