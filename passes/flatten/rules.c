// The rules by which `flatten` distributes a nest; see passes/common/distribution/plan.h. These ops
// can be distributed:
//
//   a segop that makes no arrays inside    becomes a ragged kernel
//   a regular map around irregular work    becomes a new nest, which is flattened in turn
//   a loop around such ops                 runs on the host, if all segments take it equally often
//   an accumulator's open and close        become those of one accumulator for all segments
//
// A ragged kernel can store arrays of varying size, but sequential code cannot.
#include "passes/flatten/flatten.h"

#include "ir/analysis/costs.h"
#include "ir/analysis/operators.h"
#include "ir/analysis/segops.h"
#include "ir/walk.h"
#include "passes/common/loops.h"

enum {
  // A longer chain is cut by storing a value, or each of many kernels would repeat all of it.
  MAX_REPEATED_CHAIN = 64,
  // Of shared memory for each thread: what MAX_TUPLE_BYTES leaves beside the kernel's own tables.
  MAX_THREAD_BYTES = MAX_TUPLE_BYTES - 64,
};

static bool is_irregular(Op *op, void *root) {
  return op != root && op_is_segop(op) && !is_marked_sequential(op) &&
         any_is_inside_op(op_inputs(op), root);
}

bool holds_irregular(Op *op, const Op *root) {
  return walk_op(op, is_irregular, (void *)root);
}

bool region_holds_irregular(const Region *region) {
  return walk_region(region, is_irregular, region->parent);
}

bool has_irregular_array(Values values, const Op *root) {
  for (size_t i = 0; i < values.count; i++) {
    if (any_is_inside_op(values.at[i]->type.sizes, root)) {
      return true;
    }
  }
  return false;
}

const char *why_not_on_host(const Op *loop, const Op *root) {
  if (loop->code == OP_WHILE) {
    return "the number of its iterations may vary within the enclosing map";
  }
  if (value_is_inside_op(loop->operands.at[0], root)) {
    return "the number of its iterations varies within the enclosing map";
  }
  return values_contain_array(loop->results) ? "it carries an array" : NULL;
}

static bool outgrows_registers(const Op *op) {
  for (size_t i = 0; op->code != OP_VIEW && i < op->results.count; i++) {
    if (!fits_registers(op->results.at[i]->type)) {
      return true;
    }
  }
  return false;
}

bool makes_large_arrays(Op *op) {
  return needs_scratch(op) || op_holds(op, outgrows_registers);
}

static bool is_unrepeatable(const Op *op) {
  return !op_is_scalar_code(op) && op->code != OP_VIEW;
}

bool is_repeatable(Op *op) {
  return !op_holds(op, is_unrepeatable);
}

// The length of the longest chain of repeated ops that ends in this one.
static size_t repetition_cost(const Distribution *plan, Op *op) {
  if (!is_repeatable(op)) {
    return 0;
  }
  Values used = op_plan(plan, op)->free;
  size_t longest = 0;
  for (size_t i = 0; i < used.count; i++) {
    size_t chain = repeated_cost(plan, used.at[i]);
    longest = chain > longest ? chain : longest;
  }
  return longest < MAX_REPEATED_CHAIN || op->code == OP_VIEW ? longest + 1 : 0;
}

// A ragged kernel passes a segment's values to its elements through shared memory. This is an upper
// bound on the bytes that these take there.
static size_t context_bytes(const Distribution *plan, Values values) {
  size_t bytes = 0;
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = values.at[i];
    if (!value_is_inside_op(value, plan->root) || value_is_token(value)) {
      continue;
    }
    const Op *open = value_defined_by(value, OP_OPEN);
    const Op *view = value_defined_by(value, OP_VIEW);
    size_t rank = value_rank(open ? open->operands.at[0] : value);
    bytes += sizeof(int64_t) * (1 + 2 * rank) + (view ? context_bytes(plan, view->operands) : 0);
  }
  return bytes;
}

static bool fits_shared_memory(const Distribution *plan, const Op *op) {
  size_t bytes = context_bytes(plan, op_free_values(plan->arena, op));
  bytes += context_bytes(plan, op->results) + 2 * tuple_bytes(op->regions.at[0]->yields);
  if (op_operator(op)) {
    bytes += 2 * context_bytes(plan, region_free_values(plan->arena, op_operator(op)));
  }
  return bytes <= MAX_THREAD_BYTES;
}

// Whether it contributes to an accumulator from outside `outer`, in a way whose order can show.
static bool depends_on_order(Op *op, void *outer) {
  const Op *open = op->code == OP_CONTRIBUTE ? accumulator_scope(op->operands.at[0]) : NULL;
  if (!open || value_is_inside_op(op->operands.at[0], outer) || op_has_flag(open, FLAG_DISJOINT)) {
    return false;
  }
  return !op_operator(open) || !operator_is_exact(op_operator(open));
}

static bool must_keep_order(const Distribution *plan, Op *op) {
  return plan->pass->settings->deterministic && walk_op(op, depends_on_order, op);
}

static bool operator_reads_own_arrays(const Distribution *plan, const Op *op) {
  Values used = op_operator(op) ? region_free_values(plan->arena, op_operator(op)) : NO_VALUES;
  for (size_t i = 0; i < used.count; i++) {
    if (value_is_inside_op(used.at[i], plan->root) &&
        (value_is_array(used.at[i]) || used.at[i]->type.scalar == SCALAR_ACC)) {
      return true;
    }
  }
  return false;
}

// Whether a later accumulator is opened on a result. It can be shared only if the op is ragged.
static bool is_destination(const Op *op) {
  for (const Op *later = op->next; later; later = later->next) {
    for (size_t i = 0; later->code == OP_OPEN && i < op->results.count; i++) {
      if (values_contain(later->operands, op->results.at[i])) {
        return true;
      }
    }
  }
  return false;
}

static const char *why_not_ragged(const Distribution *plan, Op *op) {
  if (is_marked_sequential(op)) {
    return "it is marked #[sequential]";
  }
  if (is_tiny(op_inputs(op)) && !is_destination(op)) {
    return "it is too small to be worth a kernel";
  }
  if (why_not_parallel(op)) {
    return why_not_parallel(op);
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    FOR_EACH_OP (inner, op->regions.at[i]) {
      if (makes_large_arrays(inner)) {
        return "each of its elements makes an array";
      }
    }
  }
  if (op->code != OP_SEGMAP && op_inputs(op).count > 1) {
    return "it has several segments of its own";
  }
  if (operator_reads_own_arrays(plan, op)) {
    return "its operator uses an array of the enclosing map";
  }
  if (op->code == OP_SEGSCAN && scan_must_fail_early(op)) {
    return "an element can fail, and what follows the scan is unchecked or loops";
  }
  if (must_keep_order(plan, op)) {
    return "with --deterministic, the order of its contributions must be fixed";
  }
  return fits_shared_memory(plan, op) ? NULL : "it uses too many values of the enclosing map";
}

bool is_inner_nest(const Distribution *plan, Op *op) {
  return op->code == OP_SEGMAP && !any_is_inside_op(op_inputs(op), plan->root) &&
         op_inputs(op).count < MAX_SOURCE_RANK && !is_marked_sequential(op) &&
         holds_irregular(op, plan->root) && !must_keep_order(plan, op);
}

SpreadWork find_spread_work(const Distribution *plan) {
  SpreadWork work = {0};
  for (size_t i = 0; i < plan->distributed.count; i++) {
    Op *op = plan->distributed.at[i];
    if (is_inner_nest(plan, op)) {
      work.has_inner_nest = work.is_irregular = true;
    } else if (op_is_segop(op)) {
      VECTOR_PUSH(plan->arena, &work.ragged, op);
      bool size_varies = any_is_inside_op(op_inputs(op), plan->root);
      work.is_irregular |= size_varies;
      work.has_irregular_arrays |= size_varies && values_contain_array(op->results);
    }
  }
  return work;
}

// The destinations must have storage of one layout, with a scalar in each bin. The operator must be
// the same for all segments, and must not use its bin's indices, since those change.
static bool can_share_accumulator(const Distribution *plan, const Op *open) {
  Values destinations = op_inputs(open);
  Values sizes = destinations.at[0]->type.sizes;
  for (size_t i = 0; i < destinations.count; i++) {
    Op *maker = destinations.at[i]->op;
    if (!has_role(plan, maker, ROLE_DISTRIBUTED) || !op_is_segop(maker) ||
        is_inner_nest(plan, maker) || !values_equal(destinations.at[i]->type.sizes, sizes)) {
      return false;
    }
  }
  if (!value_is_integer(op_value(open, LABEL_RANK), (int64_t)sizes.count) ||
      sizes.count >= MAX_SOURCE_RANK) {
    return false;
  }
  const Region *operator = op_operator(open);
  if (!operator) {
    return true;
  }
  Values used = values_copy(plan->arena, operator->yields);
  FOR_EACH_OP (op, operator) {
    values_append(plan->arena, &used, op_free_values(plan->arena, op));
  }
  for (size_t axis = 0; axis < sizes.count; axis++) {
    if (values_contain(used, operator->parameters.at[axis])) {
      return false;
    }
  }
  return !any_is_inside_op(op_group(open, LABEL_INIT), plan->root) &&
         !any_is_inside_op(region_free_values(plan->arena, operator), plan->root);
}

static const RegionPlan *plan_region(Distribution *plan, const Region *region) {
  const RegionPlan *whole = plan_roles(plan, region, 1);
  plan_storage(plan, region);
  return whole;
}

static const char *plan_loop(Distribution *plan, const Op *loop) {
  const char *reason = why_not_on_host(loop, plan->root);
  if (!reason && !plan_region(plan, loop_body(loop))->is_worthwhile) {
    return refuse(plan, loop, "nothing inside it can be flattened");
  }
  return reason;
}

static const char *try_distribute(Distribution *plan, Op *op, OpPlan *planned) {
  planned->is_worthwhile = op->code != OP_OPEN;
  if (op_is_segop(op)) {
    return is_inner_nest(plan, op) ? NULL : why_not_ragged(plan, op);
  }
  if (op_is_loop(op) && holds_irregular(op, plan->root)) {
    return plan_loop(plan, op);
  }
  if (op->code == OP_IF) {
    return "an arm has a loop, a sort or a strided update, which cannot run for every segment";
  }
  return op->code == OP_OPEN && can_share_accumulator(plan, op) ? NULL : "";
}

static const char *try_store(Distribution *plan, Value *value) {
  return any_is_inside_op(value->type.sizes, plan->root)
             ? "it needs, or must run beside, an array of varying size that sequential code makes"
             : NULL;
}

static void plan_root(Distribution *plan) {
  plan_region(plan, plan->root->regions.at[0]);
}

static const DistributionRules RULES = {.plan_root = plan_root,
                                        .repetition_cost = repetition_cost,
                                        .try_distribute = try_distribute,
                                        .try_store = try_store};

Distribution *plan_flattening(Pass *pass, Op *root) {
  return plan_distribution(pass, root, &RULES, NULL);
}
