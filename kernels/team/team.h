// The version of a nest in which a block, or part of a warp, runs each point of the outer map.
#ifndef HEDDLE_KERNELS_TEAM_TEAM_H
#define HEDDLE_KERNELS_TEAM_TEAM_H

#include "ir/analysis/affine.h"
#include "kernels/vocabulary/kernel.h"

enum {
  // Of a block whose teams are parts of warps. Four such blocks fit a multiprocessor.
  THREADS_IN_WARP_TEAMS = 128,
  MAX_WARP_TEAMS_BYTES = 48 * 1024,
  LANES_PER_SEGMENT = 8, // Their f32 elements fill a sector.
  // As the `lanes` of a team: it is a block, whose arrays may be in global memory.
  LANES_OF_SPILLING_BLOCK = 0,
  // Its arrays are long and slow to read, so it has all the threads that a block can.
  THREADS_IN_SPILLING_BLOCK = 1024,
  MAX_SPILLED_BYTES = 256 << 20, // Of all teams together.
};

// Whether the body's yield at this position is a row that a segop makes only for that. It then goes
// straight to global memory.
bool team_writes_directly(const Region *body, size_t position);
// Whether it has a kernel with its arrays in global memory. That is worth its code only where the
// nest would otherwise be flattened, at many launches for each step.
bool team_can_spill(const Op *segmap);
// Whether the arrays of a #[team] segmap fit the device's shared memory, or may spill. It is the
// literal `false` for one that teams can never run.
Host team_fits(HostCode *host, Op *segmap);
// Only where that holds.
void lower_team(HostCode *host, Op *segmap);
// Tells `heddle explain` why they never run it.
void remark_team_dropped(HostCode *host, const Op *segmap, const char *reason);

// segops.c

// Whether a reduction of several segments gives each to a group of up to LANES_PER_SEGMENT lanes,
// whose reads then coalesce, and not to one thread.
bool team_groups_segments(Arena *arena, const Op *segop);

// carry.c

// Whether a team's loop leaves the array that it starts from where that was made.
bool team_carries_where_made(const Op *loop, size_t position);
// The array that a team's loop carries, if this result of a segop is its next value and is written
// over it. Otherwise null.
Value *team_overwrites_carried(const Value *result);

// runs.c

// How a team's threads can take a segop's elements in runs of neighbours.
typedef struct {
  size_t width; // Of a run. It is 1 if they cannot.
  Ops accesses; // The body's reads and contributions along a row.
  AffineAnalysis analysis;
} TeamRuns;

TeamRuns find_team_runs(Arena *arena, const Op *segop);

#endif
