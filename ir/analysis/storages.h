// The first half of the analysis in copies.h, which alone uses this.
//
// A forward walk finds each array's *storages*: the values whose memory it may share. An update
// *consumes* its array's storages, and its result is a new one. A loop *owns* a parameter that
// its body consumes, and then consumes the initial value and what the body yields for it. So a copy
// goes before a loop instead of inside it.
#ifndef HEDDLE_IR_ANALYSIS_STORAGES_H
#define HEDDLE_IR_ANALYSIS_STORAGES_H

#include "ir/analysis/copies.h"

// What is known of an array. Times count the ops that have ended, in program order.
typedef struct {
  Values storages;
  bool overlaps; // Two of its elements may be one place in memory.
  size_t last_use;
  bool has_arms_examined; // For a branch's result: copy_in_read_only_arm has seen it.
  bool is_copied;         // For a view or a branch's result: a copy gives it a storage of its own.
  bool is_live;

  // The rest is for an array that is a storage.
  Values aliases;      // The arrays that may share it.
  Values live_aliases; // Those that are live, and some that were.
  size_t expiry;       // The last use of any alias that has been traced.
  bool is_consumed;
  bool stands_in; // It also stands for other storages, which have expired.
} ArrayFacts;

struct Storages {
  Arena *arena;
  const Region *root;
  CopyAssumptions assumed;
  Map facts;
  size_t clock;
  NeededCopies copies;
};

Storages *trace_storages(Arena *arena, const Region *root, CopyAssumptions assumed);

ArrayFacts *array_facts(Storages *traced, const Value *array);
void add_storage(Storages *traced, Value *array, Value *storage);
bool is_loop_body(const Region *region);
bool loop_owns(Storages *traced, const Op *loop, size_t position);
// Why code in this region cannot write to the array, whatever is live; COPY_NEEDLESS if it can.
CopyReason why_read_only(Storages *traced, const Value *array, const Region *region);

#endif
