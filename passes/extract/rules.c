// Decides what `extract` does with each op of a nest. In order of preference, an op runs on the
// host, is repeated, is distributed, or stays sequential.
#include "passes/extract/rules.h"

#include "ir/analysis/aliases.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/distribution/row_loops.h"
#include "passes/common/loops.h"

enum {
  MAX_REPEATED_COST = 24,
  DIVISION_COST = 4
};

#define IRREGULAR "its size varies within the enclosing map"
#define NOTHING_INSIDE "nothing inside it is worth a kernel"
#define TOO_SMALL "it is too small to be worth a kernel"

static const char UNEVEN_LOOP[] = "the number of its iterations varies within the enclosing map";

// Ops on the host.

static bool is_worth_a_kernel(Op *op) {
  return op_contains_kernel(op) && (!op_is_segop(op) || !is_tiny_segop(op));
}

// An op whose guards vary needs a cut before it, which it is worth only if it is kernels itself, or
// if kernels depend on it. An array that is updated is not shared, since each point of the nest
// would then need a copy.
static bool can_run_on_host(const Distribution *plan, Op *op, Values used) {
  if (op->code == OP_OPEN || !are_invariant(plan, without_tokens(plan->arena, used))) {
    return false;
  }
  bool is_worth_a_cut = set_has(&facts_of(plan)->wanted, op) || is_worth_a_kernel(op);
  if (!are_invariant(plan, used) && (!is_worth_a_cut || map_get(&plan->refusals, op))) {
    return false;
  }
  return !set_has_any(&facts_of(plan)->updated, op->results);
}

// Whether to hoist an invariant op at once. The others are hoisted only when the host needs them,
// since to read an array it must wait for the device.
static bool belongs_on_host(const Distribution *plan, Op *op, Values used) {
  if (op_is_guard(op) || set_has(&facts_of(plan)->wanted, op)) {
    return true;
  }
  if (op_contains_kernel(op)) {
    return is_worth_a_kernel(op);
  }
  return are_on_host(plan, used) && op_is_speculatable(op);
}

static bool plan_invariant(Distribution *plan, Op *op) {
  OpPlan *planned = op_plan(plan, op);
  if (!can_run_on_host(plan, op, planned->free)) {
    return false;
  }
  Map *invariant = &facts_of(plan)->invariant;
  set_add(invariant, op);
  set_add_all(invariant, with_owned_sizes(plan->arena, op->results));
  if (op->token) {
    set_add(invariant, op->token);
  }
  planned->is_cut = !are_invariant(plan, planned->free);
  planned->reason = TOO_SMALL;
  if (belongs_on_host(plan, op, planned->free)) {
    hoist_op(plan, op);
  }
  return true;
}

// Repeated ops.

// Whether a read of the array may move past any later op of the nest.
static bool is_unchanged(const Distribution *plan, Value *array) {
  const Value *base = viewed_array(array);
  return facts_of(plan)->updated.count == 0 || !value_is_inside_op(base, plan->root) ||
         (base->op && op_is_segop(base->op) && !set_has(&facts_of(plan)->updated, base));
}

// Roughly the instructions, with those of the repeated ops that it uses. A view is no work.
static size_t repetition_cost(const Distribution *plan, Op *op) {
  const OpPlan *planned = op_plan(plan, op);
  if (op->code == OP_VIEW) {
    return 1;
  }
  bool is_cheap = opcode_is_scalar(op->code) && !op_calls_library(op);
  if (!is_cheap && !(op->code == OP_INDEX && is_unchanged(plan, op->operands.at[0]))) {
    return 0;
  }
  size_t cost = op_has_trait(op, TRAIT_DIVIDES) ? DIVISION_COST : 1;
  for (size_t i = 0; i < planned->free.count; i++) {
    Value *value = planned->free.at[i];
    if (!value_is_token(value) && is_made_in_batch(plan, value_binder(value), planned->batch)) {
      return 0;
    }
    cost += repeated_cost(plan, value);
  }
  return cost <= MAX_REPEATED_COST ? cost : 0;
}

// Updates in sequential code.

// Whether the op is inside the loop, with no segop between them.
static bool is_loop_around(const Op *loop, const Op *op) {
  const Op *outer = op->parent->parent;
  while (outer && outer != loop && !op_is_segop(outer)) {
    outer = outer->parent->parent;
  }
  return loop && outer == loop && op_is_loop(loop);
}

// A thread must copy a stored array before it updates it, unless it has a loan. That must not slow
// down each iteration of a loop, and is pointless when the thread could as well have made the
// array.
static void claim_destinations(Distribution *plan, Op *op) {
  const Op *last_distributed = region_plan(plan, op->parent)->last_distributed;
  Values arrays = find_updated(&facts_of(plan)->claimed, op);
  for (size_t i = 0; i < arrays.count; i++) {
    const Value *array = arrays.at[i];
    if (!value_is_inside_op(array, plan->root)) {
      continue;
    }
    if (!array->op && is_loop_around(array->region->parent, op) && !is_cheap_to_copy(array, op)) {
      refuse(plan, array->region->parent,
             "it carries an array that sequential code updates in place");
    } else if (array->op && array->op == last_distributed && is_light(last_distributed)) {
      refuse(plan, last_distributed, "sequential code updates its result in place");
    }
  }
}

// Distributed ops. Each plan_ function returns null, or why its op stays sequential. Once it has
// planned the op's regions, it must say that through `refuse`, so that they are forgotten.

// Whether a thread that kept the accumulator to itself would spend its time on copying the
// destinations, or on making them.
static bool is_mostly_copying(const Distribution *plan, const Op *open, const Op *close) {
  Value *destination = open->operands.at[0];
  if (is_made_in_batch(plan, destination, op_plan(plan, open)->batch)) {
    return false;
  }
  for (Op *op = open->next; op != close->next; op = op->next) {
    if (op_holds(op, is_large_work) || is_cheap_to_copy(destination, op)) {
      return false;
    }
  }
  return true;
}

// An accumulator is distributed only for the sake of what lies between its open and its close, or
// of the copy that comes before them.
static void refuse_idle_accumulators(Distribution *plan, const Region *region) {
  size_t last_worthwhile = 0;
  FOR_EACH_OP (op, region) {
    const OpPlan *planned = op_plan(plan, op);
    if (planned->role != ROLE_DISTRIBUTED) {
      continue;
    }
    last_worthwhile = planned->is_worthwhile ? planned->position : last_worthwhile;
    const Op *open = op->code == OP_CLOSE ? accumulator_scope(op->operands.at[0]) : NULL;
    if (!open || last_worthwhile >= op_plan(plan, open)->position) {
      continue;
    }
    RegionPlan *whole = region_plan(plan, region);
    if (is_mostly_copying(plan, open, op)) {
      whole->is_worthwhile |= !is_expanded(plan, open->operands.at[0], whole->depth);
    } else {
      refuse(plan, op, "");
    }
  }
}

static RegionPlan *plan_inner_roles(Distribution *plan, const Region *region, size_t depth) {
  RegionPlan *whole = plan_roles(plan, region, depth);
  refuse_idle_accumulators(plan, region);
  return whole;
}

static void hoist_sizes(Distribution *plan, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    hoist_values(plan, arrays.at[i]->type.sizes);
  }
}

// Whether the region yields an array that is worth a copying kernel of its own.
static bool gathers(const Distribution *plan, const Region *region) {
  for (size_t i = 0; i < region->yields.count; i++) {
    if (is_gathered(plan, region->yields.at[i], region_plan(plan, region)->last_batch)) {
      return true;
    }
  }
  return false;
}

static bool hoists_a_segop(const Distribution *plan, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (has_role(plan, op, ROLE_HOST) && op_contains_kernel(op)) {
      return true;
    }
  }
  return false;
}

// Plans a region that a segop runs at each point of its space. Returns whether it has parallelism.
static bool plan_mapped_region(Distribution *plan, const Op *op, const Region *region,
                               size_t depth) {
  if (op_has_flag(op, FLAG_SEQUENTIAL_INNER)) {
    RegionPlan *unplanned = ARENA_NEW(plan->arena, RegionPlan);
    unplanned->is_flat = true;
    map_put(&plan->regions, region, unplanned);
    return false;
  }
  RegionPlan *whole = plan_inner_roles(plan, region, depth);
  plan_storage(plan, region);
  whole->is_worthwhile |= gathers(plan, region);
  whole->is_flat = !whole->is_worthwhile && !hoists_a_segop(plan, region);
  return whole->is_worthwhile;
}

// An operator is one piece of code for all segments, so the host supplies what it can.
static void hoist_for_operator(Distribution *plan, const Op *op) {
  hoist_values(plan, op_group(op, LABEL_INIT));
  if (op_operator(op)) {
    hoist_values(plan, region_free_values(plan->arena, op_operator(op)));
  }
}

// Returns whether the regions have parallelism of their own.
static bool plan_segop_regions(Distribution *plan, const Op *op, size_t depth) {
  depth += op_inputs(op).count;
  bool has_inner = plan_mapped_region(plan, op, op->regions.at[0], depth);
  if (op->code == OP_SEGSCAN) {
    has_inner |= plan_mapped_region(plan, op, scan_last_region(op), depth);
  }
  return has_inner;
}

// Whether it is a map that only adds an axis to the map around it. However short
// that axis is, it then needs no kernel or storage of its own, and its accesses coalesce.
static bool extends_its_map(const Distribution *plan, const Op *op) {
  const Region *around = op->parent;
  if (op->code != OP_SEGMAP || around->parent->code != OP_SEGMAP || op != around->last ||
      !values_equal(op->results, around->yields) || op->results.count == 0) {
    return false;
  }
  for (const Op *earlier = op->previous; earlier; earlier = earlier->previous) {
    if (op_plan(plan, earlier)->role == ROLE_SEQUENTIAL ||
        op_plan(plan, earlier)->role == ROLE_DISTRIBUTED) {
      return false;
    }
  }
  const Op *map = around->parent;
  return map == plan->root || !is_tiny_segop(map) || extends_its_map(plan, map);
}

static const char *plan_segop(Distribution *plan, Op *op, OpPlan *planned, size_t depth) {
  Values space = op_inputs(op);
  if (!demand_invariant(plan, space) || depth + space.count > MAX_SOURCE_RANK) {
    return IRREGULAR;
  }
  if (!are_regular(plan, op->results, depth)) {
    return "the size of its rows varies within the enclosing map";
  }
  if (why_not_parallel(op)) {
    return why_not_parallel(op);
  }
  if (!plan_segop_regions(plan, op, depth) && is_tiny_segop(op) &&
      (region_weight(op->regions.at[0]) >= HEAVY_WEIGHT || !extends_its_map(plan, op))) {
    return refuse(plan, op, TOO_SMALL);
  }
  hoist_values(plan, space);
  hoist_sizes(plan, op->results);
  hoist_for_operator(plan, op);
  planned->is_worthwhile = true;
  return NULL;
}

// Once a loop or a branch runs on the host, so do the sizes that its values own.
static void mark_sizes_invariant(Distribution *plan, const Value *value) {
  for (size_t axis = 0; axis < value_rank(value); axis++) {
    if (value_owns_size(value, axis)) {
      set_add(&facts_of(plan)->invariant, value_size(value, axis));
    }
  }
}

static bool is_parallel_work(const Op *op) {
  if (op->code == OP_UPDATE_VIEW || op->code == OP_COPY) {
    const Value *copied = op->code == OP_COPY ? op->operands.at[0] : op_value(op, LABEL_VALUE);
    return !fits_registers(copied->type);
  }
  return op_is_kernel(op) && parallel_sizes(op).count > 0;
}

static const char *plan_branch(Distribution *plan, Op *op, OpPlan *planned, size_t depth) {
  if (op_holds(op, is_parallel_work) ? !demand_invariant(plan, op->operands)
                                     : !are_invariant(plan, op->operands)) {
    return "its condition varies within the enclosing map";
  }
  if (!op_contains_kernel(op) && !values_contain_array(op->results)) {
    return "";
  }
  const Region *arms[] = {op->regions.at[0], op->regions.at[1]};
  bool has_arrays_to_copy = false;
  for (size_t i = 0; i < COUNT_OF(arms); i++) {
    planned->is_worthwhile =
        plan_inner_roles(plan, arms[i], depth)->is_worthwhile || planned->is_worthwhile;
    if (!are_regular(plan, arms[i]->yields, depth)) {
      return refuse(plan, op, "the size of its result varies within the enclosing map");
    }
    has_arrays_to_copy = has_arrays_to_copy || gathers(plan, arms[i]);
  }
  if (!planned->is_worthwhile && !has_arrays_to_copy) {
    return refuse(plan, op, NOTHING_INSIDE);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    Values yields = VALUES(arms[0]->yields.at[i], arms[1]->yields.at[i]);
    mark_sizes_invariant(plan, op->results.at[i]);
    hoist_sizes(plan, yields);
    if (are_invariant(plan, yields) && !set_has(&facts_of(plan)->updated, op->results.at[i])) {
      set_add(&facts_of(plan)->invariant, op->results.at[i]);
      hoist_values(plan, yields);
    }
  }
  plan_storage(plan, arms[0]);
  plan_storage(plan, arms[1]);
  hoist_values(plan, op->operands);
  return NULL;
}

// Assumes that each carried value that starts invariant stays so, unless an earlier attempt found
// otherwise.
static void assume_carried(Distribution *plan, const Op *loop) {
  Values inits = loop_inits(loop);
  for (size_t i = 0; i < inits.count; i++) {
    Value *result = loop->results.at[i];
    Value *first = loop_carried(loop->regions.at[0]).at[i];
    Value *carried = loop_carried(loop_body(loop)).at[i];
    bool is_shared = is_invariant(plan, inits.at[i]) &&
                     !set_has(&facts_of(plan)->varying, result) &&
                     !set_has(&facts_of(plan)->updated, carried);
    Values forms = VALUES(result, first, carried);
    for (size_t k = 0; k < forms.count; k++) {
      mark_sizes_invariant(plan, forms.at[k]);
      if (is_shared) {
        set_add(&facts_of(plan)->invariant, forms.at[k]);
      }
    }
  }
}

// Tests that assumption on what the body yields.
static void confirm_carried(Distribution *plan, const Op *loop) {
  Values inits = loop_inits(loop);
  Values yields = loop_body(loop)->yields;
  hoist_sizes(plan, inits);
  hoist_sizes(plan, yields);
  for (size_t i = 0; i < inits.count; i++) {
    if (!is_invariant(plan, loop->results.at[i])) {
      continue;
    }
    if (is_invariant(plan, yields.at[i])) {
      hoist_values(plan, VALUES(inits.at[i], yields.at[i]));
    } else {
      set_add(&facts_of(plan)->varying, loop->results.at[i]);
      plan->is_stale = true;
    }
  }
}

// A refused loop's results are unknown to the host, whatever was assumed.
static const char *refuse_loop(Distribution *plan, const Op *loop, const char *reason) {
  Values results = with_owned_sizes(plan->arena, loop->results);
  for (size_t i = 0; i < results.count; i++) {
    map_put(&facts_of(plan)->invariant, results.at[i], NULL);
  }
  return refuse(plan, loop, reason);
}

static const char *plan_loop(Distribution *plan, Op *loop, OpPlan *planned, size_t depth) {
  const char *irregular = "it carries an array whose size varies within the enclosing map";
  Values count = loop->code == OP_FOR ? op_inputs(loop) : NO_VALUES;
  if (!op_holds(loop, is_parallel_work)) {
    return NOTHING_INSIDE;
  }
  if (!demand_invariant(plan, count)) {
    return UNEVEN_LOOP;
  }
  if (!are_regular(plan, loop_inits(loop), depth)) {
    return irregular;
  }
  if (loop->code == OP_FOR) {
    set_add(&facts_of(plan)->invariant, loop_body(loop)->parameters.at[0]);
  }
  assume_carried(plan, loop);
  for (size_t i = 0; i < loop->regions.count; i++) {
    const RegionPlan *whole = plan_inner_roles(plan, loop->regions.at[i], depth);
    planned->is_worthwhile = planned->is_worthwhile || whole->is_worthwhile;
  }
  Values condition = loop->code == OP_FOR ? count : loop->regions.at[0]->yields;
  if (!are_invariant(plan, condition)) {
    return refuse_loop(plan, loop, UNEVEN_LOOP);
  }
  if (!are_regular(plan, loop_body(loop)->yields, depth)) {
    return refuse_loop(plan, loop, irregular);
  }
  // If the assumption fails, ops that looked invariant may be worth distributing in the next
  // attempt.
  confirm_carried(plan, loop);
  if (!planned->is_worthwhile && !plan->is_stale) {
    return refuse_loop(plan, loop, NOTHING_INSIDE);
  }
  hoist_values(plan, condition);
  for (size_t i = 0; i < loop->regions.count; i++) {
    plan_storage(plan, loop->regions.at[i]);
  }
  return NULL;
}

static const char *plan_open(Distribution *plan, const Op *op, size_t depth) {
  Values inits = op_group(op, LABEL_INIT);
  if (!are_regular(plan, op_inputs(op), depth) || !are_regular(plan, inits, depth)) {
    return IRREGULAR;
  }
  hoist_sizes(plan, op_inputs(op));
  hoist_sizes(plan, inits);
  hoist_for_operator(plan, op);
  return NULL;
}

// The ops that make one array and have no region.
static const char *plan_array_op(Distribution *plan, const Op *op, OpPlan *planned, size_t depth) {
  Value *result = op->results.at[0];
  if (!value_is_array(result) || !are_regular(plan, op->operands, depth) ||
      !are_regular(plan, op->results, depth) ||
      (op->code != OP_SCRATCH && is_made_in_batch(plan, op->operands.at[0], planned->batch))) {
    return "";
  }
  bool is_update = op_is_update(op);
  bool is_in_place = is_update && is_expanded(plan, op->operands.at[0], depth);
  if (is_tiny(result->type.sizes) && !is_in_place) {
    return "";
  }
  if (is_update) {
    planned->is_worthwhile = !is_in_place || !is_tiny(op_value(op, LABEL_VALUE)->type.sizes);
  } else {
    planned->is_worthwhile = op->code == OP_COPY;
  }
  hoist_sizes(plan, op->operands);
  hoist_sizes(plan, op->results);
  return NULL;
}

static const char *plan_ordering(Distribution *plan, const Op *op, OpPlan *planned, size_t depth) {
  if (!are_regular(plan, op->operands, depth) || !are_regular(plan, op->results, depth)) {
    return IRREGULAR;
  }
  hoist_sizes(plan, op->operands);
  hoist_sizes(plan, op->results);
  planned->is_worthwhile = true;
  return NULL;
}

static const char *plan_parallel(Distribution *plan, Op *op, OpPlan *planned) {
  size_t depth = region_plan(plan, op->parent)->depth;
  if (op_has_flag(op, FLAG_SEQUENTIAL)) {
    return why_marked_sequential(op);
  }
  switch (op->code) {
  case OP_SEGMAP:
  case OP_SEGREDUCE:
  case OP_SEGSCAN:
    return plan_segop(plan, op, planned, depth);
  case OP_SORT:
  case OP_TOPK:
    return plan_ordering(plan, op, planned, depth);
  case OP_IF:
    return plan_branch(plan, op, planned, depth);
  case OP_FOR:
  case OP_WHILE:
    return plan_loop(plan, op, planned, depth);
  case OP_OPEN:
    return plan_open(plan, op, depth);
  case OP_UPDATE:
  case OP_UPDATE_VIEW:
  case OP_RESHAPE:
  case OP_SCRATCH:
  case OP_COPY:
  case OP_OPAQUE:
    return plan_array_op(plan, op, planned, depth);
  default:
    return "";
  }
}

static const char *try_distribute(Distribution *plan, Op *op, OpPlan *planned) {
  const char *reason = plan_parallel(plan, op, planned);
  return reason && !plan_loan(plan, op, reason) ? reason : NULL;
}

// An invariant value needs no storage, since the host can compute it instead.
static const char *try_store(Distribution *plan, Value *value) {
  if (is_invariant(plan, value)) {
    hoist_values(plan, VALUES(value));
    return NULL;
  }
  if (!are_regular(plan, VALUES(value), region_plan(plan, value_region(value))->depth)) {
    return "it needs, or must run beside, an array whose size varies within the enclosing map";
  }
  hoist_values(plan, value->type.sizes);
  return NULL;
}

static void plan_root(Distribution *plan) {
  NestFacts *facts = facts_of(plan);
  facts->invariant = facts->claimed = facts->loans = (Map){.arena = plan->arena};
  plan_segop_regions(plan, plan->root, 0);
}

static const DistributionRules RULES = {.plan_root = plan_root,
                                        .repetition_cost = repetition_cost,
                                        .plan_invariant = plan_invariant,
                                        .try_distribute = try_distribute,
                                        .note_sequential = claim_destinations,
                                        .try_store = try_store,
                                        .is_yielded_late = is_gathered};

Distribution *plan_extraction(Pass *pass, Op *root) {
  NestFacts *facts = ARENA_NEW(pass->scratch, NestFacts);
  *facts = (NestFacts){.updated.arena = pass->scratch,
                       .wanted.arena = pass->scratch,
                       .varying.arena = pass->scratch};
  find_updated(&facts->updated, root);
  return plan_distribution(pass, root, &RULES, facts);
}
