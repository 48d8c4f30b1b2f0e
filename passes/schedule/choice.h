// A choice among versions, and what each would cost.
#ifndef HEDDLE_PASSES_SCHEDULE_CHOICE_H
#define HEDDLE_PASSES_SCHEDULE_CHOICE_H

#include "passes/common/pass.h"
#include "passes/schedule/costs.h"

// One version of some work. All but the last of a choice are the first arm of a host branch on
// `count >= threshold`, for a tuning value named *_from. The next is in that branch's second arm.
typedef struct {
  Region *code;
  Op *branch; // This and the next two are null for the last.
  Value *count;
  const char *threshold;
  Op *team; // The #[team] segmap that does its main work, or null.

  // Once they are estimated:
  Cost cost;
  TeamCosts team_costs;
  Cost best_of_rest; // The least of those after it.
} Version;

typedef VECTOR(Version) VersionList;

// The versions that start with this op, which are none unless it is such a branch.
VersionList list_versions(Arena *arena, Op *op);
// Each starts as the walk stands. Returns the least cost.
Cost estimate_versions(const CostWalk *outer, VersionList versions);

// The verdict on a version is whether it beats those after it. That on a team has these values, and
// that on a #[tiled] op has its `tiles`.
enum {
  TEAM_WARPS_WIN,
  TEAM_BLOCKS_WIN,
  TEAM_WARPS_BEAT_BLOCKS,
  TEAM_LANES,
  TEAM_WIDTH,
  TEAM_MAY_SPILL,
};

// verdicts.c

typedef struct {
  Pass *pass;
  const Function *entry;
  Map verdicts;         // From a version's branch or a #[tiled] op to its Values.
  Dictionary functions; // Those that work them out, by digest.
} Scheduler;

// Emits the code that decides the op's choice before it, unless that of an outer choice has.
Values verdict_on(Scheduler *scheduler, Op *op);

// explain.c

// If the entry has arguments that a user asks about, remarks on the choices that they lead to.
void explain_choices(Pass *pass, const Function *entry);

#endif
