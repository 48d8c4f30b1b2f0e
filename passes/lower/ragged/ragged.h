// Lowers a segmap that the `flatten` pass has left with one #[ragged] segop in its body:
//
//   segmap(n) |i| {
//     ...                                    the prologue: reads and checks, which may run twice
//     total = #[ragged] segreduce(length; ...) |j| { ... }            or a segmap or a segscan
//     ...                                    the epilogue
//   }
//
// A block takes a *group* of segments, one for each thread, runs their prologues and scans their
// lengths. That lays their elements end to end, and those are cut into *units* of equal size. If a
// group has one unit, its block goes on to run it. Otherwise the group is queued, and a second
// launch has a block for each queued unit, which runs the group's prologues again. So nothing is
// stored for an element or a segment, and no block has more than a group and a unit to do.
#ifndef HEDDLE_PASSES_LOWER_RAGGED_RAGGED_H
#define HEDDLE_PASSES_LOWER_RAGGED_RAGGED_H

#include "passes/lower/combine.h"

// What some code needs of a prologue. Views are made again from scalars.
typedef struct {
  Values scalars;
  Ops views;
} Context;

typedef struct {
  Lowering *host;
  Op *segmap;
  Op *inner;
  Context of_elements;
  Context of_segment; // The first scalars are those of the elements.
  // If there are any, the elements use their index only to add it to these scalars, and these for
  // nothing else.
  Values bases;
  // Its operator rounds, and the results must not depend on the schedule or on addresses.
  bool has_fixed_order;
  Blocking blocking;
  int64_t unit_size;
} Ragged;

// A group in one kernel, as one thread sees it.
typedef struct {
  const Ragged *ragged;
  Kernel *kernel;
  Builder *builder;
  Combiner combiner; // On no operands, for a map.

  Value *segment;
  Value *is_sound; // It exists, and its prologue has not failed. Otherwise its length is 0.
  Values scalars;  // Of its context.
  Value *length;
  Value *first_read; // An i32: the address, in elements, of its first stream. Null if it has none.

  // From place_segments.
  Value *begin;  // Among the group's elements, which start with a gap that aligns their reads.
  Value *rank;   // An i32: how many segments before it have elements.
  Value *end;    // Of the last segment.
  Value *filled; // An i32: how many segments have elements.
} Group;

// ragged.c

// The #[ragged] op in a segmap's body, or null.
Op *ragged_op_of(const Op *segmap);
void lower_ragged(Lowering *host, Op *segmap);

// group.c

Group group_begin(const Ragged *ragged, Kernel *kernel, Value *number);
// Whether every segment is better left to its own thread.
Value *group_suits_threads(const Group *group);
// Lays the segments end to end. An i32 is cheaper than an i64, but its places are right only if the
// end is within one unit.
void place_segments(Group *group, Scalar scalar);
void bind_context(const Group *group, const Context *context, Values scalars);
// Runs a region of the ragged op for one element, and gives what it yields.
Values run_element(const Group *group, const Region *region, Values arguments);
// Each thread goes through its own segment. Gives the totals of a reduction.
Values run_in_threads(const Group *group);
void finish_segment(const Group *group, Value *finishes, Values totals);

// table.c

// The shared memory that each thread takes, beside that for its items.
size_t table_bytes(const Ragged *ragged);

// unit.c

// Runs a unit, and gives the totals of a reduction to each thread whose segment ends in it.
// `ticket` numbers it among the launch's, or is null if the group has no other unit.
Values run_unit(const Group *group, Value *number, Value *ticket);

#endif
