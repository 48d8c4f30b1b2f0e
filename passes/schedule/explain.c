// Says what each version would cost for the arguments that a user asks about. It evaluates the same
// formulas as the host would, for an H100.
#include "passes/schedule/choice.h"

#include "ir/walk.h"
#include "kernels/contraction/contraction.h"

#include <string.h>

typedef struct {
  Pass *pass;
  Estimator *estimator;
  bool has_choices;
} Explainer;

// The words are laid out as in include/heddle/abi.h.
static void assume_arguments(Estimator *estimator, Values parameters, const uint64_t *words) {
  Module *module = estimator->algebra.builder->module;
  for (size_t i = 0; i < parameters.count; i++) {
    const Value *parameter = parameters.at[i];
    size_t rank = value_rank(parameter);
    if (rank == 0) {
      estimator_assume(estimator, parameter,
                       module_literal(module, parameter->type.scalar, *words));
    }
    for (size_t axis = 0; axis < rank; axis++) {
      estimator_assume(estimator, value_size(parameter, axis),
                       module_literal(module, SCALAR_I64, words[2 + axis]));
    }
    words += rank == 0 ? 1 : 2 + 2 * rank;
  }
}

// Such as "the thread version", from the threshold map_3_9.thread_from.
static const char *version_name(Arena *arena, const Version *version) {
  if (!version->threshold) {
    return "the flat version";
  }
  const char *dot = strrchr(version->threshold, '.');
  const char *word = dot ? dot + 1 : version->threshold;
  return arena_format(arena, "the %.*s version", (int)(strrchr(word, '_') - word), word);
}

static void remark_on_candidate(Explainer *explainer, Location place, const char *name, Cost cost,
                                bool is_chosen) {
  Pass *pass = explainer->pass;
  if (is_impossible(cost)) {
    pass_remark(pass, REMARK_DONE, place, "%s cannot run: its arrays do not fit", name);
  } else {
    pass_remark(pass, REMARK_DONE, place, "%s %s %s", name, is_chosen ? "is cheapest, at" : "costs",
                cost_describe(pass->scratch, cost));
  }
}

static void remark_on_version(Explainer *explainer, Location place, const Version *version,
                              bool is_chosen) {
  Arena *arena = explainer->pass->scratch;
  if (!version->team) {
    remark_on_candidate(explainer, place, version_name(arena, version), version->cost, is_chosen);
    return;
  }
  TeamCosts costs = version->team_costs;
  bool in_warps = emit_is_cheaper(explainer->estimator, costs.in_warps, costs.in_blocks)->bits;
  const char *name = arena_format(arena, "a team of %d lane%s", (int)value_integer(costs.lanes),
                                  value_is_integer(costs.lanes, 1) ? "" : "s");
  remark_on_candidate(explainer, place, name, costs.in_warps, is_chosen && in_warps);
  remark_on_candidate(explainer, place, "a team of a block", costs.in_blocks,
                      is_chosen && !in_warps);
}

// Returns the code of the cheapest.
static const Region *explain_choice(Explainer *explainer, VersionList versions) {
  Estimator *estimator = explainer->estimator;
  Location place = versions.at[0].branch->attributes.location;
  CostWalk walk = cost_walk(estimator, explainer->pass->settings);
  explainer->has_choices = true;
  estimator->has_guessed = false;
  estimate_versions(&walk, versions);
  if (estimator->has_guessed) {
    pass_remark(explainer->pass, REMARK_DONE, place,
                "these costs guess at sizes or counts that depend on the data");
  }
  const Region *chosen = NULL;
  for (size_t i = 0; i < versions.count; i++) {
    const Version *version = &versions.at[i];
    bool wins = !chosen && (!version->branch ||
                            emit_is_cheaper(estimator, version->cost, version->best_of_rest)->bits);
    remark_on_version(explainer, place, version, wins);
    chosen = wins ? version->code : chosen;
  }
  return chosen;
}

static void explain_tiles(Explainer *explainer, const Op *op) {
  Arena *arena = explainer->pass->scratch;
  const Tiling *tiling = op_has_flag(op, FLAG_TILED) ? find_tiling(arena, op) : NULL;
  if (tiling) {
    const TileChoice *choice = choose_tiles(explainer->estimator, tiling, (Formula){0});
    pass_remark(explainer->pass, REMARK_DONE, op->attributes.location, "%s",
                tile_choice_describe(arena, choice));
  }
}

static void explain_region(Explainer *explainer, const Region *region) {
  FOR_EACH_OP (op, region) {
    explain_tiles(explainer, op);
    VersionList versions = list_versions(explainer->pass->scratch, op);
    if (versions.count > 0) {
      explain_region(explainer, explain_choice(explainer, versions));
      continue;
    }
    const Value *taken = op->code == OP_IF ? typical_condition(explainer->estimator, op) : NULL;
    for (size_t i = 0; (op->code == OP_IF || op_is_loop(op)) && i < op->regions.count; i++) {
      if (!taken || taken->bits != i) {
        explain_region(explainer, op->regions.at[i]);
      }
    }
  }
}

static void explain_whole(Explainer *explainer, const Function *entry) {
  Estimator *estimator = explainer->estimator;
  CostWalk walk = cost_walk(estimator, explainer->pass->settings);
  estimator->has_guessed = false;
  Cost cost = cost_then(estimator, host_code_cost(&walk, entry->body), wait_cost(estimator));
  if (!estimator->has_guessed) {
    pass_remark(explainer->pass, REMARK_DONE, entry->attributes.location,
                "with the wait for its results, the call costs %s",
                cost_describe(explainer->pass->scratch, cost));
  }
}

void explain_choices(Pass *pass, const Function *entry) {
  if (!entry->described_arguments || pass->settings->versions != VERSIONS_ALL) {
    return;
  }
  Explainer explainer = {pass, .estimator = estimator_of_numbers(pass->module, pass->scratch)};
  assume_arguments(explainer.estimator, entry->body->parameters, entry->described_arguments);
  explain_region(&explainer, entry->body);
  if (explainer.has_choices) {
    explain_whole(&explainer, entry);
  }
}
