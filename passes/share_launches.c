// Lets maps that do not depend on each other share a launch, whatever their sizes and types:
//
//   as = segmap(n) ...            as, bs = if(the launch that this saves matters) {
//   bs = segmap(m, k) ...   =>      yield together { as = segmap(n) ...; bs = segmap(m, k) ... }
//                                 } else { the two as they were }
//
// Maps sink to the last of their group, and never rise, so no array is made sooner than it was. But
// all their inputs and results are alive at once. So maps that take long enough to hide the cost of
// a launch keep their own.
#include "ir/analysis/costs.h"
#include "ir/analysis/estimate.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "kernels/common/reads.h"
#include "passes/common/gathering.h"
#include "passes/common/idioms.h"
#include "passes/passes.h"

#include <inttypes.h>

// The least share of the maps' time that sharing must save, to be worth the memory.
static const double LEAST_SAVING = 0.1;

typedef struct {
  Pass *pass;
  Aliases aliases;
  Map groups; // From each member to the Ops of its group.
} LaunchSharer;

// Finding the groups.

// Whether it is a map whose kernel is a plain sweep.
static bool can_share(Arena *arena, const Op *op) {
  return op->code == OP_SEGMAP && !op_holds(op, op_needs_own_kernel) && !needs_scratch(op) &&
         find_access_pattern(arena, op->regions.at[0], op_inputs(op).count).across.count == 0;
}

// Maps may fill different places of one new array, as the parts of a concat do.
static bool is_independent(Arena *arena, const Gathering *group, const Op *op) {
  Values used = op_free_values(arena, op);
  for (size_t i = 0; i < used.count; i++) {
    const Op *open = value_defined_by(used.at[i], OP_OPEN);
    bool is_disjoint = open && op_has_flag(open, FLAG_DISJOINT) && !op_has_flag(open, FLAG_LENT);
    if (gathering_holds(group, used.at[i]) && (!is_disjoint || set_has(&group->held, open))) {
      return false;
    }
  }
  return true;
}

typedef struct {
  Gathering gathering;
  bool can_fail;
} LaunchGroup;

// Takes the op into account, and returns false if the group must be launched before it. A failure
// of the group's is reported ahead of a later one of the host's, as it is without sharing.
static bool extend_group(Arena *arena, LaunchGroup *group, Op *op) {
  Gathering *gathering = &group->gathering;
  if (!can_sink_past(gathering, op)) {
    return false;
  }
  if (can_share(arena, op) && is_independent(arena, gathering, op)) {
    add_member(gathering, op);
    group->can_fail |= op_can_fail(op);
    return true;
  }
  if (gathering->members.count == 0 || !depends_on_gathering(gathering, op)) {
    return !group->can_fail || !op_can_fail(op);
  }
  if (op->code == OP_VIEW || op->code == OP_RESHAPE || op->code == OP_CLOSE) {
    add_follower(gathering, op);
    return true;
  }
  return false;
}

static void end_group(LaunchSharer *sharer, LaunchGroup *group) {
  if (group->gathering.members.count > 1) {
    Ops *members = ARENA_NEW(sharer->pass->scratch, Ops);
    *members = group->gathering.members;
    gather(&group->gathering);
    for (size_t i = 0; i < members->count; i++) {
      map_put(&sharer->groups, members->at[i], members);
    }
  }
  *group = (LaunchGroup){.gathering = gathering_new(&sharer->aliases)};
}

static void find_groups(LaunchSharer *sharer, Region *region) {
  Arena *arena = sharer->pass->scratch;
  LaunchGroup group = {.gathering = gathering_new(&sharer->aliases)};
  FOR_EACH_OP (op, region) {
    if (!extend_group(arena, &group, op)) {
      end_group(sharer, &group);
      extend_group(arena, &group, op);
    }
    for (size_t i = 0; (op->code == OP_IF || op_is_loop(op)) && i < op->regions.count; i++) {
      find_groups(sharer, op->regions.at[i]);
    }
  }
  end_group(sharer, &group);
}

// Choosing between the versions.

// The bytes that a map reads and writes at each point.
static bool add_bytes(Op *op, void *bytes) {
  Values moved = op->code == OP_INDEX ? op->results : NO_VALUES;
  moved = op->code == OP_CONTRIBUTE ? op_group(op, LABEL_VALUES) : moved;
  moved = op->code == OP_SEGMAP ? op->results : moved;
  for (size_t i = 0; i < moved.count; i++) {
    *(size_t *)bytes += scalar_bytes(moved.at[i]->type.scalar);
  }
  return false;
}

// Emits whether the group should share a launch. It should if a launch costs enough beside the
// traffic of the average map.
static Value *emit_should_share(Rewriter *rewriter, Ops members) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  Algebra algebra = {builder, arena};
  Formula traffic = {0};
  for (size_t i = 0; i < members.count; i++) {
    size_t bytes = 0;
    walk_op(members.at[i], add_bytes, &bytes);
    Formula own = formula_number(&algebra, (double)bytes / (double)(members.count - 1));
    Values sizes = rewritten_all(rewriter, op_inputs(members.at[i]));
    for (size_t axis = 0; axis < sizes.count; axis++) {
      own = formula_multiply(&algebra, own, formula_of(&algebra, sizes.at[axis]));
    }
    traffic = formula_add(&algebra, traffic, own);
  }
  double most = launch_cost_in_bytes() / LEAST_SAVING;
  Value *bytes = emit_cast(builder, emit_formula(&algebra, traffic), SCALAR_I64);
  return emit_unary(builder, OP_NOT,
                    emit_threshold(builder, members.at[0], "alone", bytes, (int64_t)most));
}

// Rewriting.

static Values clone_members(Rewriter *rewriter, Ops members) {
  Values results = NO_VALUES;
  for (size_t i = 0; i < members.count; i++) {
    values_append(rewriter->values.arena, &results, clone_op(rewriter, members.at[i])->results);
  }
  return results;
}

static void emit_group(Rewriter *rewriter, Ops members) {
  Builder *builder = rewriter->builder;
  const Op *previous = builder_previous(builder);
  builder->attributes.location = members.at[0]->attributes.location;
  Op *branch = if_begin(builder, emit_should_share(rewriter, members));
  region_begin(builder, op_begin(builder, OP_TOGETHER, NO_VALUES));
  if_else(builder, branch, body_end(builder, clone_members(rewriter, members)));
  Values results = body_end(builder, clone_members(rewriter, members));
  bind_members(rewriter, members, results, previous);
}

// The last member of a group stands for them all.
static bool share_op(Rewriter *rewriter, Op *op) {
  const LaunchSharer *sharer = rewriter->state;
  const Ops *members = map_get(&sharer->groups, op);
  if (members && op == members->at[members->count - 1]) {
    emit_group(rewriter, *members);
  }
  if (members && op != members->at[0]) {
    pass_remark(sharer->pass, REMARK_DONE, op->attributes.location,
                "shares a launch with the map on line %" PRIu32 ", unless they are large",
                members->at[0]->attributes.location.line);
  }
  return members != NULL;
}

void pass_share_launches(Pass *pass, Function *function) {
  LaunchSharer sharer = {pass, aliases_find(pass->scratch, function), {.arena = pass->scratch}};
  find_groups(&sharer, function->body);
  if (sharer.groups.count > 0) {
    rewrite_function(pass->module, function, pass->scratch, share_op, &sharer);
  }
}
