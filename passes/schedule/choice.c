#include "passes/schedule/choice.h"

#include "ir/analysis/segops.h"
#include "ir/analysis/size_limits.h"
#include "ir/walk.h"

#include <string.h>

static bool find_offer(Op *op, Version *version) {
  const Op *test = op && op->code == OP_IF ? op->operands.at[0]->op : NULL;
  if (!test || (test->code != OP_GE && test->code != OP_LE)) {
    return false;
  }
  const Op *tuning = value_defined_by(test->operands.at[test->code == OP_GE], OP_TUNING);
  const char *name = tuning ? op_value(tuning, LABEL_NAME)->name : "";
  const char *last_word = strrchr(name, '_');
  if (!last_word || strcmp(last_word, "_from") != 0) {
    return false;
  }
  *version =
      (Version){op->regions.at[0], op, test->operands.at[test->code == OP_LE], .threshold = name};
  FOR_EACH_OP (inner, version->code) {
    version->team = op_is_team(inner) ? inner : version->team;
  }
  return true;
}

// The one op of the region that has any kernel, or null.
static Op *only_work(const Region *region) {
  Op *work = NULL;
  FOR_EACH_OP (op, region) {
    if (op_contains_kernel(op)) {
      if (work) {
        return NULL;
      }
      work = op;
    }
  }
  return work;
}

VersionList list_versions(Arena *arena, Op *op) {
  VersionList versions = {0};
  Region *rest = NULL;
  for (Version version; find_offer(op, &version); op = only_work(rest)) {
    VECTOR_PUSH(arena, &versions, version);
    rest = op->regions.at[1];
  }
  if (rest) {
    VECTOR_PUSH(arena, &versions, (Version){.code = rest});
  }
  return versions;
}

static void estimate_version(const CostWalk *outer, Version *version) {
  CostWalk walk = cost_walk_into(outer, version->code);
  if (version->team) {
    TeamCosts costs = team_costs(&walk, version->team);
    Cost around = host_code_cost(&walk, version->code);
    costs.in_warps = cost_then(walk.estimator, costs.in_warps, around);
    costs.in_blocks = cost_then(walk.estimator, costs.in_blocks, around);
    version->team_costs = costs;
    version->cost = cheaper_cost(walk.estimator, costs.in_warps, costs.in_blocks);
  } else {
    Cost cost = host_code_cost(&walk, version->code);
    version->cost = version->branch ? cost : cost_within_memory(walk.estimator, cost);
  }
}

static void judge_version(const CostWalk *walk, const Op *choice, const Version *version) {
  Estimator *estimator = walk->estimator;
  if (!version->team) {
    Value *wins = emit_is_cheaper(estimator, version->cost, version->best_of_rest);
    give_verdict(walk, choice, version->branch, VALUES(wins));
    return;
  }
  TeamCosts costs = version->team_costs;
  Value *values[] = {
      [TEAM_LANES] = costs.lanes, [TEAM_WIDTH] = costs.width, [TEAM_MAY_SPILL] = NULL};
  values[TEAM_WARPS_WIN] = emit_is_cheaper(estimator, costs.in_warps, version->best_of_rest);
  values[TEAM_BLOCKS_WIN] = emit_is_cheaper(estimator, costs.in_blocks, version->best_of_rest);
  values[TEAM_MAY_SPILL] =
      emit_binary(estimator->algebra.builder, OP_AND, costs.spills, values[TEAM_BLOCKS_WIN]);
  values[TEAM_WARPS_BEAT_BLOCKS] = emit_is_cheaper(estimator, costs.in_warps, costs.in_blocks);
  give_verdict(walk, choice, version->branch, (Values){values, COUNT_OF(values), 0});
}

static bool assume_limits_in_nest(Op *op, void *estimator) {
  if (op_is_segop(op) && !op_is_inside_segop(op)) {
    assume_size_limits(estimator, op);
  }
  return false;
}

// A team keeps a long segment to itself, and the host does not know the lengths. So the team at its
// worst, with all segments as long as they can be, must beat the flattened code at its best.
static CostWalk against_irregular_team(const CostWalk *walk, const Version *first) {
  CostWalk wary = *walk;
  if (first->team && is_irregular_within_limits(walk->algebra->arena, first->team)) {
    walk_op(first->branch, assume_limits_in_nest, walk->estimator);
    wary.flattens_nothing = true;
  }
  return wary;
}

Cost estimate_versions(const CostWalk *outer, VersionList versions) {
  CostWalk wary = against_irregular_team(outer, &versions.at[0]);
  const CostWalk *walk = &wary;
  Cost best = {0};
  for (size_t i = versions.count; i-- > 0;) {
    Version *version = &versions.at[i];
    estimate_version(walk, version);
    version->best_of_rest = best;
    if (version->branch) {
      judge_version(walk, versions.at[0].branch, version);
    }
    best = version->branch ? cheaper_cost(walk->estimator, version->cost, best) : version->cost;
  }
  return best;
}
