// The cost of host code: its launches and its waits, as often as its loops repeat them.
#include "passes/schedule/choice.h"

#include "ir/analysis/aliases.h"
#include "ir/analysis/segops.h"
#include "ir/walk.h"

// A size that only the data decide is taken to be large. A version for large sizes loses only a few
// launches on small ones, whereas the reverse has no limit.
static const double UNKNOWN_SIZE = 1 << 16;
// What a launch touches is still there for the next, if it is no more than this share of the L2.
static const double KEPT_SHARE_OF_L2 = 0.75;

CostWalk cost_walk(Estimator *estimator, const Settings *settings) {
  const Algebra *algebra = &estimator->algebra;
  estimator->nominal_size = UNKNOWN_SIZE;
  return (CostWalk){estimator, algebra, settings, .touched.arena = algebra->arena};
}

Formula take_traffic(CostWalk *walk, EffortMeter *meter) {
  const Algebra *a = walk->algebra;
  Formula all = {0};
  Formula fresh = {0};
  size_t fresh_count = 0;
  for (size_t i = 0; i < meter->footprints.count; i++) {
    Footprint footprint = meter->footprints.at[i];
    all = formula_add(a, all, footprint.bytes);
    if (!walk->is_in_loop && !set_has(&walk->touched, footprint.array)) {
      fresh = formula_add(a, fresh, footprint.bytes);
      fresh_count++;
    }
  }
  bool are_all_fresh = fresh_count == meter->footprints.count;
  for (; meter->footprints.count > 0; meter->footprints.count--) {
    set_add(&walk->touched, meter->footprints.at[meter->footprints.count - 1].array);
  }
  if (are_all_fresh) {
    return all;
  }
  Value *fits = emit_at_most(a, all, formula_number(a, KEPT_SHARE_OF_L2 * L2_BYTES));
  return formula_select(a, fits, fresh, all);
}

CostWalk cost_walk_into(const CostWalk *walk, const Region *arm) {
  CostWalk inner = *walk;
  inner.touched = (Map){.arena = walk->algebra->arena};
  Values used = walk->touched.count > 0 ? region_free_values(walk->algebra->arena, arm) : NO_VALUES;
  for (size_t i = 0; i < used.count; i++) {
    if (value_is_array(used.at[i]) && set_has(&walk->touched, viewed_array(used.at[i]))) {
      set_add(&inner.touched, viewed_array(used.at[i]));
    }
  }
  return inner;
}

// A fallback's condition is hidden from the simplifier.
Value *typical_condition(Estimator *estimator, const Op *branch) {
  Value *condition = branch->operands.at[0];
  const Op *hiding = value_defined_by(condition, OP_OPAQUE);
  return typical_value(estimator, hiding ? hiding->operands.at[0] : condition);
}

// Where only the data decide, the dearer arm counts.
static Cost branch_cost(CostWalk *walk, Op *branch) {
  Estimator *estimator = walk->estimator;
  VersionList versions = list_versions(walk->algebra->arena, branch);
  if (versions.count > 0) {
    return estimate_versions(walk, versions);
  }
  Value *condition = typical_condition(estimator, branch);
  Cost arms[2] = {0};
  for (size_t i = 0; i < COUNT_OF(arms); i++) {
    if (!condition || !value_is_integer(condition, (int64_t)i)) {
      CostWalk inner = cost_walk_into(walk, branch->regions.at[i]);
      arms[i] = host_code_cost(&inner, branch->regions.at[i]);
    }
  }
  condition = condition ? condition : emit_is_cheaper(estimator, arms[1], arms[0]);
  return cost_select(estimator, condition, arms[0], arms[1]);
}

static Cost loop_cost(CostWalk *walk, const Op *loop) {
  bool was_in_loop = walk->is_in_loop;
  walk->is_in_loop = true;
  Cost each = {0};
  for (size_t i = 0; i < loop->regions.count; i++) {
    each = cost_then(walk->estimator, each, host_code_cost(walk, loop->regions.at[i]));
  }
  walk->is_in_loop = was_in_loop;
  return cost_repeated(walk->estimator, each, estimate_iterations(walk->estimator, loop));
}

static Cost copy_cost(CostWalk *walk, const Value *array) {
  Formula bytes = formula_times(walk->algebra, estimate_bytes(walk->estimator, array), 2);
  return streaming_cost(walk->estimator, bytes, 1);
}

// A map or a scan nearly always comes to write its result straight into the window.
static bool is_written_through(const Op *update) {
  const Op *maker = op_value(update, LABEL_VALUE)->op;
  return maker && maker->parent == update->parent &&
         (maker->code == OP_SEGMAP || maker->code == OP_SEGSCAN);
}

// The host reads the total of a reduction of one segment, unless `defer` has put it in a cell.
static bool is_awaited(const Op *segop) {
  bool gives_scalar = segop->results.count > 0 && !value_is_array(segop->results.at[0]);
  const Op *next = segop->next;
  return gives_scalar && !(next && next->code == OP_ARRAY && next->operands.count == 1 &&
                           next->operands.at[0]->op == segop);
}

Cost host_op_cost(CostWalk *walk, Op *op) {
  Estimator *estimator = walk->estimator;
  if (op_is_segop(op)) {
    Cost cost = kernel_cost(walk, op);
    return is_awaited(op) ? cost_then(estimator, cost, wait_cost(estimator)) : cost;
  }
  switch (op->code) {
  case OP_IF:
    return branch_cost(walk, op);
  case OP_FOR:
  case OP_WHILE:
    // A loop over single elements is one kernel.
    return op_contains_kernel(op) || region_contains(loop_body(op), OP_UPDATE_VIEW)
               ? loop_cost(walk, op)
               : (Cost){0};
  case OP_INDEX:
    return cost_then(estimator, streaming_cost(estimator, (Formula){0}, 1), wait_cost(estimator));
  case OP_UPDATE:
  case OP_CONTRIBUTE:
    return streaming_cost(estimator, (Formula){0}, 1);
  case OP_COPY:
  case OP_SORT:
  case OP_TOPK:
    return copy_cost(walk, op->operands.at[0]);
  case OP_UPDATE_VIEW:
    return is_written_through(op) ? (Cost){0} : copy_cost(walk, op_value(op, LABEL_VALUE));
  default:
    return (Cost){0};
  }
}

Cost host_code_cost(CostWalk *walk, const Region *region) {
  Cost cost = {0};
  FOR_EACH_OP (op, region) {
    if (op_is_team(op)) {
      continue;
    }
    Cost own = host_op_cost(walk, op);
    bool allocates = op_is_kernel(op) || op->code == OP_COPY || op->code == OP_SCRATCH;
    for (size_t i = 0; allocates && i < op->results.count; i++) {
      own.memory = formula_add(walk->algebra, own.memory,
                               estimate_bytes(walk->estimator, op->results.at[i]));
    }
    cost = cost_then(walk->estimator, cost, own);
    if (op->code == OP_IF || op_is_loop(op)) {
      set_add_all(&walk->touched, op->results);
    }
  }
  return cost;
}
