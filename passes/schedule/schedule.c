// Makes every choice between versions follow their estimated costs. Earlier passes only offer the
// versions, as the arms of a branch on a threshold. This pass writes the host code that works out
// what each arm would cost at the sizes of the call, and gives the threshold a default by which the
// cheaper runs. A user who sets the threshold still has the last word.
//
//   from = tuning(1; name: "map_3_9.thread_from")      threads = 2400 + 0.02 * n * m + ...
//   if(ge(n, from)) { A } else { B }              =>   others = ...
//                                                      default = select(le(threads, others), 0, max)
//                                                      from = tuning(default; name: ...)
//                                                      if(ge(n, from)) { A } else { B }
//
// It also decides how many threads a team has, and the shape of tiles. choice.h lists the versions,
// costs.h has the costs of code, and ir/analysis/estimate.h the model of the device.
#include "passes/schedule/choice.h"

#include "kernels/contraction/contraction.h"
#include "passes/passes.h"

// Whether the count reaches a threshold, which by default it does if `is_wanted`.
static Value *emit_reaches(Builder *builder, Value *count, const char *name, Value *is_wanted) {
  Value *fallback =
      emit_select(builder, is_wanted, literal_i64(builder, 0), literal_i64(builder, INT64_MAX));
  return emit_binary(builder, OP_GE, count, emit_tuning(builder, name, fallback));
}

static Value *emit_suits_warps(Estimator *estimator, const Settings *settings, TeamCosts costs) {
  Builder *builder = estimator->algebra.builder;
  if (settings->versions != VERSIONS_ALL) {
    return literal_bool(builder, settings->versions == VERSIONS_WARP);
  }
  Value *is_cheaper = emit_is_cheaper(estimator, costs.in_warps, costs.in_blocks);
  Value *fallback =
      emit_select(builder, is_cheaper, literal_i64(builder, INT64_MAX), literal_i64(builder, 0));
  Value *widest = emit_tuning(builder, "team.warp_width", fallback);
  return emit_binary(builder, OP_LE, costs.width, widest);
}

// Gives the team its lanes, and returns whether it beats the versions after it.
static Value *schedule_team(Estimator *estimator, const Settings *settings,
                            const Version *version) {
  Builder *builder = estimator->algebra.builder;
  TeamCosts costs = version->team_costs;
  Value *in_warps = emit_suits_warps(estimator, settings, costs);
  Value *lanes = emit_select(builder, in_warps, costs.lanes, literal_i64(builder, INT64_MAX));
  op_add(builder->module, version->team, LABEL_LANES, VALUES(lanes));
  if (settings->versions != VERSIONS_ALL || op_has_flag(version->team, FLAG_TEAM_VERSION)) {
    return literal_bool(builder, true);
  }
  Value *warps_win = emit_is_cheaper(estimator, costs.in_warps, version->best_of_rest);
  Value *blocks_win = emit_is_cheaper(estimator, costs.in_blocks, version->best_of_rest);
  blocks_win = emit_reaches(builder, version->count, "team.blocks_from", blocks_win);
  return emit_select(builder, in_warps, warps_win, blocks_win);
}

static void decide(Pass *pass, VersionList versions, Map *tiles) {
  Op *first = versions.at[0].branch;
  Builder builder = builder_before(pass->module, first);
  builder.attributes = (Attributes){.location = first->attributes.location};
  Estimator *estimator = estimator_on_host(&builder, pass->scratch, first);
  CostWalk walk = cost_walk(estimator, pass->settings);
  walk.tiles = tiles;
  estimate_versions(&walk, versions);
  for (const Version *version = versions.at; version->branch; version++) {
    builder.region = version->branch->parent;
    builder.before = version->branch;
    Value *is_wanted = version->team
                           ? schedule_team(estimator, pass->settings, version)
                           : emit_is_cheaper(estimator, version->cost, version->best_of_rest);
    version->branch->operands.at[0] =
        emit_reaches(&builder, version->count, version->threshold, is_wanted);
  }
}

// Gives the op its tiles. They have been chosen already if its cost has been asked for.
static void schedule_tiles(Pass *pass, Op *op, const TileChoice *choice) {
  const Tiling *tiling = choice ? NULL : find_tiling(pass->scratch, op);
  if (tiling) {
    Builder builder = builder_before(pass->module, op);
    builder.attributes = (Attributes){.location = op->attributes.location};
    choice = choose_tiles(estimator_on_host(&builder, pass->scratch, op), tiling, (Formula){0});
  }
  if (choice && !op_value(op, LABEL_TILES)) {
    op_add(pass->module, op, LABEL_TILES, VALUES(choice->geometry, choice->splits, choice->groups));
  }
}

// A choice is made before those inside its versions, since it looks at them as they were offered.
static void schedule_region(Pass *pass, const Region *region, Map *tiles) {
  FOR_EACH_OP (op, region) {
    VersionList versions = list_versions(pass->scratch, op);
    if (versions.count > 0) {
      decide(pass, versions, tiles);
      for (size_t i = 0; i < versions.count; i++) {
        schedule_region(pass, versions.at[i].code, tiles);
      }
    } else if (op_has_flag(op, FLAG_TILED)) {
      schedule_tiles(pass, op, map_get(tiles, op));
    } else if (op->code == OP_IF || op_is_loop(op)) {
      for (size_t i = 0; i < op->regions.count; i++) {
        schedule_region(pass, op->regions.at[i], tiles);
      }
    }
  }
}

void pass_schedule(Pass *pass, Function *function) {
  explain_choices(pass, function);
  schedule_region(pass, function->body, &(Map){.arena = pass->scratch});
}
