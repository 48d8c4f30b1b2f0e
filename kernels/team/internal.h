// What the files of the team kernels share. team.c explains the algorithm.
#ifndef HEDDLE_KERNELS_TEAM_INTERNAL_H
#define HEDDLE_KERNELS_TEAM_INTERNAL_H

#include "kernels/common/collectives.h"
#include "kernels/team/team.h"
#include "kernels/thread/statements.h"

enum {
  // No team has as many elements in an array or a segop, so their positions fit 32 bits.
  MAX_TEAM_ELEMENTS = 1 << 24
};

// What one team needs, for the code that has been generated so far.
typedef struct {
  Host bytes;           // Of dynamic shared memory.
  size_t warp_bytes;    // Of static shared memory for each warp, at most.
  Host work;            // The most points of any segop, or elements of any array.
  const char *obstacle; // Why the kernel cannot be used, or null.
} TeamNeeds;

// The static shared memory of a block of so many threads. Its collectives also keep their totals.
static inline size_t collective_bytes(TeamNeeds needs, size_t threads) {
  return (threads / WARP_SIZE + 1) * needs.warp_bytes;
}

typedef struct {
  Value *lane; // The thread's number in the team. This and the next two are i32.
  Value *size;
  Value *lanes;        // As collectives take it: the size for part of a warp, and null for a block.
  Pointer memory;      // To the bytes of the team's part of shared memory.
  Map rows;            // From the results of segops to the global Arrays that they are written to.
  Map bounds;          // From scalars of the segop level, once they have been asked for.
  size_t bounds_depth; // How many of those are being looked for.
  bool has_loans;      // Some arrays that it updates are lent to it, and so in global memory.
  bool spills;         // All its arrays are in global memory.
  TeamNeeds needs;
} Team;

// bounds.c

// Finds the most that each of these sizes of the segop level can be, if the host can tell.
bool find_size_limits(Kernel *k, Team *team, Values sizes, Hosts *limits);

// executor.c

// Its state is a Team.
extern const Executor TEAM_EXECUTOR;

// The product of the sizes, cut to MAX_TEAM_ELEMENTS.
Host count_team_elements(HostCode *host, Hosts sizes);
// An array in shared memory. `type` is of the segop level, and `sizes` are lowered.
Array team_allocate(Kernel *k, Team *team, Type type, Values sizes);
// A barrier, unless the last op was one.
void sync_team(Kernel *k, const Team *team);
// Waits for the team before and after.
void team_copy(Kernel *k, const Team *team, Array to, Array from);

// runs.c

// Whether the sizes, the strides and the addresses at hand allow runs.
Value *allows_team_runs(Kernel *k, const Team *team, const Op *segop, const TeamRuns *runs);
// Takes the run that starts at an i64 index, and adds its operands to the total.
Values visit_run(Kernel *k, const Op *segop, const TeamRuns *runs, Combiner combiner, Value *first,
                 Values total);
// Takes the elements at some i64 indices, with all their reads before any of their writes.
Values visit_apart(Kernel *k, const Op *segop, const TeamRuns *runs, Combiner combiner,
                   Values indices, Values total);

// segops.c

void lower_segop_in_team(Kernel *k, Team *team, Op *op);

#endif
