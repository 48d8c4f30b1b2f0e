// One unit of a ragged op. Its elements are in *slots*, numbered from 0, and a table in shared
// memory has a row for each of the group's segments that has elements, by rank.
#ifndef HEDDLE_PASSES_LOWER_RAGGED_UNIT_H
#define HEDDLE_PASSES_LOWER_RAGGED_UNIT_H

#include "passes/lower/ragged/ragged.h"

enum {
  WALKED_SEGMENTS_LOG2 = 4,
};

// A segment at either end of the unit. Its first slot is -1 if it began earlier.
typedef struct {
  Value *rank;
  Value *first_slot;
} Edge;

typedef struct {
  const Group *group;
  Kernel *kernel;
  Builder *builder;
  const Op *inner;
  size_t items;
  Value *warp;
  Value *lane;
  Value *count; // The slots end here.

  // The thread's own segment.
  Value *is_present;
  Value *own_first;
  Value *own_end;

  Columns ends;  // -1 before the unit, and INT32_MAX from its last segment on.
  Columns rows;  // The context, and the index in the segment that slot 0 would have.
  Columns ranks; // For each slot.
  Columns yields;
  Columns operands; // The first of those.
  Edge first;
  Edge last;

  // While slots are visited.
  Value *origin; // Of the segment that a warp is walking through.
  Values prefix;
} Unit;

// table.c

Value *unit_load(const Unit *unit, Columns column, Value *position);
void unit_store_if(const Unit *unit, Value *condition, Columns columns, Value *position,
                   Values tuple);
void unit_barrier(const Unit *unit);
// An i64 position as an i32, from -1 to the unit's size.
Value *as_slot(const Unit *unit, Value *position);
// `start` is the place of slot 0 among the group's elements.
void fill_table(Unit *unit, Value *start);
// The rank of a slot's segment, which is among the `count` from `rank` on.
Value *search_rank(const Unit *unit, Value *slot, Value *rank, uint32_t count);
// Binds the context of a segment, and gives what the elements take for the index of slot 0.
Value *enter_segment(const Unit *unit, Value *rank);
Value *index_at(const Unit *unit, Value *origin, Value *slot);
Value *rank_at(const Unit *unit, Value *slot);

// tour.c

typedef Values (*Visit)(const Unit *unit, Value *slot, Values carried);

// A warp's part in visiting the slots from `begin` to `end`: every `stride`th chunk from the
// `first`.
typedef struct {
  Visit visit;
  const Region *region; // That each visit runs.
  Value *begin;
  Value *end;
  Value *first;
  int64_t stride;
} Tour;

Values visit_slots(const Unit *unit, const Tour *tour, Values carried);
void visit_all_slots(const Unit *unit, Visit visit, const Region *region);

// ranks.c and walk.c. Each runs the unit's elements, and leaves in `operands` their scan within the
// unit: for a reduction, at least where segments end.

void run_by_ranks(const Unit *unit);
// For a whole group of short segments.
void run_by_owners(const Unit *unit);
// For a map or a commutative reduction, of at most 2^WALKED_SEGMENTS_LOG2 segments.
void run_by_walking(Unit *unit);

#endif
