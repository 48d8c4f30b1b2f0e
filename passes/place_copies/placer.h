// What the parts of place-copies share. place_copies.c describes the pass.
#ifndef HEDDLE_PASSES_PLACE_COPIES_PLACER_H
#define HEDDLE_PASSES_PLACE_COPIES_PLACER_H

#include "ir/builder.h"
#include "passes/common/pass.h"

// Of an array. A time counts the ops that have ended.
typedef struct {
  Values storages;
  bool overlaps; // Two of its elements may be one place in memory.
  size_t last_use;
  bool has_arms_examined; // Of a branch's result.
  bool is_live;

  // Of a storage.
  Values aliases;      // The arrays that may share it.
  Values live_aliases; // Those that are live, and some that were.
  size_t expiry;       // The last use of any alias that has been traced.
  bool is_consumed;
  bool stands_in; // For others that have expired.
} Facts;

typedef struct {
  Pass *pass;
  Arena *arena;
  Map facts;
  size_t clock;
  Values made_live; // In order, so that a branch can undo its own.
} Placer;

// storages.c

Facts *facts_of(Placer *placer, const Value *array);
void add_storage(Placer *placer, Value *array, Value *storage);
void share_storages(Placer *placer, Value *array, const Value *source);
void give_own_storage(Placer *placer, Values values);
bool is_loop_body(const Region *region);
// The innermost region around this one that may run more than once, or the function's body.
const Region *repeated_region(const Region *region);
// Why code in this region cannot write to the array, whatever is live; null if it can.
const char *why_read_only(Placer *placer, const Value *array, const Region *region);
Value *insert_copy(Placer *placer, Builder *builder, Value *array, const char *reason);
Builder builder_at_yield(Placer *placer, Region *region);
bool loop_owns(Placer *placer, const Op *loop, size_t position);
// The forward walk.
void trace_storages(Placer *placer, const Region *body);

// expiry.c

void find_last_uses(Placer *placer, const Region *body);
// Keeps the arrays' storages from expiring before the arrays' last uses.
void prolong_storages(Placer *placer, Values arrays);
// For an op that has just ended, before its results prolong anything.
void forget_expired_storages(Placer *placer, const Op *op);
Values stand_ins_among(Placer *placer, Values storages);

#endif
