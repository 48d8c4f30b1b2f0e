// A *team* is the threads that run one point of a #[team] segmap: a block, or 1 to 32 lanes of a
// warp. Each of them runs the body's scalar code, with the same results. They share the work of its
// segops and copies, and keep its arrays in shared memory.
#ifndef HEDDLE_PASSES_LOWER_TEAM_H
#define HEDDLE_PASSES_LOWER_TEAM_H

#include "passes/lower/combine.h"

enum {
  // No team has as many elements in an array or a segop, so their positions fit 32 bits.
  MAX_TEAM_ELEMENTS = 1 << 24
};

struct Team {
  Kernel *kernel;
  Value *lane; // This and the next are i32.
  Value *size;
  Value *lanes;            // The size again for part of a warp, and null for a block.
  Value *memory;           // The team's part of shared memory.
  Value *bytes;            // A host value: how much of that is taken so far.
  Value *width;            // A host value: the most elements that the team shares at once.
  Value *work;             // A host value: the most points of any segop.
  size_t collective_bytes; // At most, of static shared memory.
  Map rows;             // From the results of segops to the global Arrays that they are written to.
  const char *obstacle; // Why the kernel cannot be used, or null.
};

// team.c
void lower_team(Lowering *host, Op *segmap);

// team_memory.c
// The product of host sizes, cut to MAX_TEAM_ELEMENTS.
Value *count_team_elements(Builder *host, Values sizes);
Array team_allocate(Team *team, Type type, Values sizes);
void team_barrier(Team *team);
// Waits for the team before and after.
void team_copy(Team *team, Array to, Array from);
// Between these, only the first thread runs, as a thread on its own, and the rest wait for it.
Op *leader_begin(Team *team);
void leader_end(Team *team, Op *branch);
// The point of a space at an i32 or i64 position.
Values team_indices(Team *team, Values sizes, Value *position);

// team_segops.c
void lower_segop_in_team(Team *team, Op *segop);

#endif
