// Makes every choice between versions follow their estimated costs. Earlier passes only offer the
// versions, as the arms of a branch on a threshold. This pass writes the host code that works out
// what each arm would cost at the sizes of the call, and gives the threshold a default by which the
// cheaper runs. A user who sets the threshold still has the last word.
//
//   from = tuning(1; name: "map_3_9.thread_from")      is_cheaper = main_costs_1(n, m)
//   if(ge(n, from)) { A } else { B }              =>   default = select(is_cheaper, 0, max)
//                                                      from = tuning(default; name: ...)
//                                                      if(ge(n, from)) { A } else { B }
//
// It also decides how many threads a team has, and the shape of tiles. choice.h lists the versions,
// costs.h has the costs of code, and ir/analysis/estimate.h the model of the device.
#include "passes/schedule/choice.h"

#include "kernels/team/team.h"
#include "passes/common/idioms.h"
#include "passes/passes.h"

static Value *emit_suits_warps(Builder *builder, const Settings *settings, Values verdict) {
  if (settings->versions != VERSIONS_ALL) {
    return literal_bool(builder, settings->versions == VERSIONS_WARP);
  }
  Value *fallback = emit_select(builder, verdict.at[TEAM_WARPS_BEAT_BLOCKS],
                                literal_i64(builder, INT64_MAX), literal_i64(builder, 0));
  Value *widest = emit_tuning(builder, "team.warp_width", fallback);
  return emit_binary(builder, OP_LE, verdict.at[TEAM_WIDTH], widest);
}

// Gives the team its lanes, and returns whether it beats the versions after it.
static Value *schedule_team(Builder *builder, const Settings *settings, const Version *version,
                            Values verdict) {
  Value *in_warps = emit_suits_warps(builder, settings, verdict);
  Value *block =
      emit_select(builder, verdict.at[TEAM_MAY_SPILL],
                  literal_i64(builder, LANES_OF_SPILLING_BLOCK), literal_i64(builder, INT64_MAX));
  Value *lanes = emit_select(builder, in_warps, verdict.at[TEAM_LANES], block);
  op_add(builder->module, version->team, LABEL_LANES, VALUES(lanes));
  if (settings->versions != VERSIONS_ALL || op_has_flag(version->team, FLAG_TEAM_VERSION)) {
    return literal_bool(builder, true);
  }
  Value *blocks_win =
      emit_reaches(builder, version->count, "team.blocks_from", verdict.at[TEAM_BLOCKS_WIN]);
  return emit_select(builder, in_warps, verdict.at[TEAM_WARPS_WIN], blocks_win);
}

static void schedule_version(Scheduler *scheduler, const Version *version) {
  Pass *pass = scheduler->pass;
  Op *branch = version->branch;
  Values verdict = verdict_on(scheduler, branch);
  Builder builder = builder_before(pass->module, branch);
  builder.attributes = (Attributes){.location = branch->attributes.location};
  Value *is_wanted =
      version->team ? schedule_team(&builder, pass->settings, version, verdict) : verdict.at[0];
  branch->operands.at[0] = emit_reaches(&builder, version->count, version->threshold, is_wanted);
}

// A choice is made before those inside its versions, since it looks at them as they were offered.
static void schedule_region(Scheduler *scheduler, const Region *region) {
  FOR_EACH_OP (op, region) {
    VersionList versions = list_versions(scheduler->pass->scratch, op);
    if (versions.count > 0) {
      schedule_version(scheduler, &versions.at[0]);
    } else if (op_has_flag(op, FLAG_TILED) && !op_value(op, LABEL_TILES)) {
      op_add(scheduler->pass->module, op, LABEL_TILES, verdict_on(scheduler, op));
    }
    for (size_t i = 0; (op->code == OP_IF || op_is_loop(op)) && i < op->regions.count; i++) {
      schedule_region(scheduler, op->regions.at[i]);
    }
  }
}

void pass_schedule(Pass *pass, Function *function) {
  explain_choices(pass, function);
  Scheduler scheduler = {pass, function, .verdicts.arena = pass->scratch,
                         .functions.map.arena = pass->scratch};
  schedule_region(&scheduler, function->body);
}
