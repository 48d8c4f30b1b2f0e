// Gives work along the rows of a matrix, and reductions down its columns, a version in which they
// share one pass over it. A layer norm's backward step is of that kind, as are row and column sums:
//
//   rs = segmap(n) |i| { yield segreduce(d) |j| { yield xs[i, j] } }
//   cs = segmap(d) |j| { yield segreduce(n) |i| { yield xs[i, j] } }
//
//   =>  rs, cs = #[versions] if(n >= rows_from) { one pass, in teams that take whole rows }
//                else { #[versions] if(n >= strips_from) { one pass, in teams that take strips }
//                       else { the two as they were } }
#include "passes/fuse_columns/crossing.h"

#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/fallback.h"
#include "passes/common/idioms.h"
#include "passes/common/simplify/simplify.h"
#include "passes/passes.h"

#include <inttypes.h>

typedef struct {
  Pass *pass;
  Map crossings; // By each of their members.
} ColumnFuser;

// Gathers the members of each crossing in the host's code.
static void find_crossings(ColumnFuser *fuser, const Aliases *aliases, Region *region) {
  for (Op *op = region->first; op; op = op->next) {
    Crossing found;
    if (op_is_segop(op) && find_crossing(aliases, op, &found)) {
      Crossing *crossing = ARENA_NEW(aliases->arena, Crossing);
      *crossing = found;
      gather(&found.gathering);
      for (size_t i = 0; i < found.gathering.members.count; i++) {
        op = found.gathering.members.at[i];
        map_put(&fuser->crossings, op, crossing);
      }
    } else if ((op->code == OP_IF || op_is_loop(op)) && !op_has_flag(op, SCHEDULE_FLAGS)) {
      for (size_t i = 0; i < op->regions.count; i++) {
        find_crossings(fuser, aliases, op->regions.at[i]);
      }
    }
  }
}

static Values emit_members(Rewriter *rewriter, const Crossing *crossing) {
  Values results = NO_VALUES;
  for (size_t i = 0; i < crossing->gathering.members.count; i++) {
    Op *member = crossing->gathering.members.at[i];
    values_append(rewriter->values.arena, &results, clone_op(rewriter, member)->results);
    for (size_t k = 0; member == crossing->rows.levels.at[0] && k < crossing->reshapes.count; k++) {
      clone_op(rewriter, crossing->reshapes.at[k]);
    }
  }
  return results;
}

static void emit_crossing(Rewriter *rewriter, const Crossing *crossing) {
  Builder *builder = rewriter->builder;
  Ops members = crossing->gathering.members;
  const Op *previous = builder_previous(builder);
  rewrite_stand_in_for(rewriter, crossing->rows.levels.at[0]);
  for (size_t i = 0; i < members.count + crossing->reshapes.count; i++) {
    const Op *op = i < members.count ? members.at[i] : crossing->reshapes.at[i - members.count];
    rely_on(builder, rewritten_guards(rewriter, op->guards));
  }
  emit_as_proved(builder);
  single_pass_begin(rewriter, crossing, false);
  if (crossing->allows_strips) {
    single_pass_begin(rewriter, crossing, true);
  }
  Values results = body_end(builder, emit_members(rewriter, crossing));
  if (crossing->allows_strips) {
    results = body_end(builder, results);
  }
  bind_members(rewriter, members, results, previous);
}

// Rewrites a region's ops, where the first member of a crossing stands for them all.
static bool fuse_op(Rewriter *rewriter, Op *op) {
  const ColumnFuser *fuser = rewriter->state;
  const Crossing *crossing = map_get(&fuser->crossings, op);
  if (!crossing) {
    return false;
  }
  Ops members = crossing->gathering.members;
  if (op != members.at[members.count - 1]) {
    return true;
  }
  for (size_t i = 0; i < crossing->columns.count; i++) {
    pass_remark(fuser->pass, REMARK_DONE, crossing->columns.at[i].segmap->attributes.location,
                "has a version in which its columns are reduced in the pass over the rows on "
                "line %" PRIu32,
                crossing->rows.levels.at[0]->attributes.location.line);
  }
  emit_crossing(rewriter, crossing);
  return true;
}

// Interchange leaves a reduction down a column reading a view of each row.
static bool is_view_in_column(const Op *op) {
  const Op *reduction = op->parent->parent;
  const Op *segmap = reduction ? reduction->parent->parent : NULL;
  return op->code == OP_VIEW && segmap && reduction->code == OP_SEGREDUCE &&
         segmap->code == OP_SEGMAP && !op_is_in_thread(segmap);
}

void pass_fuse_columns(Pass *pass, Function *function) {
  if (!may_add_teams(pass->settings)) {
    return;
  }
  if (region_holds(function->body, is_view_in_column)) {
    simplify_function(function, pass->scratch);
  }
  ColumnFuser fuser = {pass, {.arena = pass->scratch}};
  Aliases aliases = aliases_find(pass->scratch, function);
  find_crossings(&fuser, &aliases, function->body);
  if (fuser.crossings.count > 0) {
    rewrite_function(pass->module, function, pass->scratch, fuse_op, &fuser);
  }
}
