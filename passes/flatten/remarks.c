// What `flatten` tells `heddle explain`. `extract` has said that all this work is sequential, and
// this pass knows better.
#include "passes/flatten/flatten.h"

#include "ir/analysis/segops.h"
#include "ir/walk.h"

typedef struct {
  Pass *pass;
  const Op *segmap;
} RemarkedNest;

static bool retract_miss(Op *op, void *state) {
  const RemarkedNest *nest = state;
  if (op != nest->segmap && holds_parallel_work(op, nest->segmap)) {
    pass_retract_misses(nest->pass, "extract", op->attributes.location);
  }
  return false;
}

static const char *describe_treatment(Treatment treatment) {
  switch (treatment) {
  case AS_RAGGED:
    return "its elements are divided evenly among all threads";
  case AS_NEST:
    return "its elements are divided evenly among all threads, and so is large work inside them";
  case AS_HOST_LOOP:
    return "if its steps are large, the host runs it for all elements that are still in it";
  case AS_SORT:
    return "if any row is long, all rows are sorted at once";
  default:
    return NULL;
  }
}

static void remark_on_region(const Distribution *plan, const Region *region);

// The kernels in an op that runs in one thread, or in a region that one thread runs for each
// element. What is too small to matter is left out.
static void remark_on_inner(const Distribution *plan, const Op *op, const Region *region) {
  FOR_EACH_OP (inner, region) {
    if (region == op_operator(op) && op_contains_kernel(inner)) {
      remark_sequential(plan->pass, inner, "it is part of an operator");
    } else if (op_contains_kernel(inner) && why_marked_sequential(inner)) {
      remark_sequential(plan->pass, inner, why_marked_sequential(inner));
    }
  }
}

void remark_on_flattened(const Distribution *plan, Op *op, Treatment treatment) {
  if (describe_treatment(treatment)) {
    pass_remark(plan->pass, REMARK_DONE, op->attributes.location, "%s is flattened: %s",
                source_name(op), describe_treatment(treatment));
  }
}

static void remark_on_distributed(const Distribution *plan, Op *op) {
  Treatment treatment = treatment_of(plan, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    if (treatment == AS_HOST_LOOP) {
      remark_on_region(plan, op->regions.at[i]);
    } else {
      remark_on_inner(plan, op, op->regions.at[i]);
    }
  }
}

static void remark_on_region(const Distribution *plan, const Region *region) {
  FOR_EACH_OP (op, region) {
    const char *reason = op_plan(plan, op)->reason;
    if (op_contains_kernel(op) && why_marked_sequential(op)) {
      remark_sequential(plan->pass, op, why_marked_sequential(op));
    } else if (has_role(plan, op, ROLE_DISTRIBUTED)) {
      remark_on_distributed(plan, op);
    } else if (reason && *reason && holds_parallel_work(op, plan->root)) {
      remark_sequential(plan->pass, op, reason);
    }
  }
}

static bool remark_if_parallel(Op *op, void *state) {
  const RemarkedNest *nest = state;
  if (is_parallel_work(op, nest->segmap) && op_contains_kernel(op)) {
    remark_sequential(nest->pass, op, "its sizes are always too small to be worth flattening");
  }
  return false;
}

void remark_on_small_work(Pass *pass, Op *op, const Op *root) {
  RemarkedNest nest = {pass, root};
  for (size_t i = 0; i < op->regions.count; i++) {
    walk_region(op->regions.at[i], retract_miss, &nest);
    walk_region(op->regions.at[i], remark_if_parallel, &nest);
  }
  if (!op_is_segop(op)) {
    remark_if_parallel(op, &nest);
  }
}

void remark_on_flattening(const Distribution *plan, Op *segmap, Ops recomputed) {
  walk_op(segmap, retract_miss, &(RemarkedNest){plan->pass, segmap});
  for (size_t i = 0; i < recomputed.count && is_worth_flattening(plan); i++) {
    pass_remark(plan->pass, REMARK_DONE, recomputed.at[i]->attributes.location,
                "map is not stored: each read computes its element");
  }
  remark_on_region(plan, plan->root->regions.at[0]);
}
