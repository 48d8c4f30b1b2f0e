// The costs of the versions that the scheduler chooses among. host.c follows host code, kernel.c
// has the kernels in which threads work alone, and team.c those of teams.
#ifndef HEDDLE_PASSES_SCHEDULE_COSTS_H
#define HEDDLE_PASSES_SCHEDULE_COSTS_H

#include "ir/analysis/effort.h"
#include "kernels/settings.h"

// What the costs decide about an op; see choice.h.
typedef struct {
  const Op *op;
  Values values;
} Verdict;

typedef VECTOR(Verdict) Verdicts;

// A walk through one version, in the order of its launches.
typedef struct {
  Estimator *estimator;
  const Algebra *algebra;
  const Settings *settings;
  Map touched;           // The arrays that earlier launches have left in the L2, if they fit there.
  bool is_in_loop;       // Then all have been touched before.
  Verdicts *verdicts;    // Those so far, or null if none are wanted.
  bool flattens_nothing; // A flattened nest costs only its launches and waits.
} CostWalk;

// host.c

CostWalk cost_walk(Estimator *estimator, const Settings *settings);
// A walk of its own through one arm of a branch, which starts with what has been touched so far.
CostWalk cost_walk_into(const CostWalk *walk, const Region *arm);
// Null if it depends on the data.
Value *typical_condition(Estimator *estimator, const Op *branch);
// Each choice in the region counts as its cheaper arm. The region's own team is left out.
Cost host_code_cost(CostWalk *walk, const Region *region);
Cost host_op_cost(CostWalk *walk, Op *op);
// The bytes that DRAM moves for what the meter has measured since the last call.
Formula take_traffic(CostWalk *walk, EffortMeter *meter);

// verdicts.c

// The op is part of `choice`. The verdict is dropped if that depends on sizes that the walk can
// only guess, so that the choice is made again when they are known.
void give_verdict(const CostWalk *walk, const Op *choice, const Op *op, Values values);

// kernel.c

Cost kernel_cost(CostWalk *walk, const Op *segop);
// A guess at the registers of a thread that runs the op's code.
double estimate_registers(const Op *op);

// team.c

typedef struct {
  Value *width;  // The most elements that a team's threads could share at once.
  Value *lanes;  // How many a team should have, if it is part of a warp.
  Value *spills; // A bool: whether a block may keep its arrays in global memory.
  Cost in_warps;
  Cost in_blocks;
} TeamCosts;

TeamCosts team_costs(CostWalk *walk, const Op *team);
// Whether a cost of numbers is that of teams that cannot run.
bool is_impossible(Cost cost);

#endif
