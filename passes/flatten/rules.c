// A ragged kernel can store arrays of varying size. So can sequential code, if their sizes are
// known before it runs, but it then gets a kernel of its own.
#include "passes/flatten/rules.h"

#include "ir/analysis/aliases.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/operators.h"
#include "ir/analysis/segops.h"
#include "ir/modest.h"
#include "ir/walk.h"
#include "kernels/thread/accumulate.h"
#include "passes/common/loops.h"

enum {
  // A longer chain is cut by storing a value, or each of many kernels would repeat all of it.
  MAX_REPEATED_CHAIN = 64,
  MAX_CHOICE_DEPTH = 4, // Through how many branches an array is followed.
  // Of shared memory for each thread: what MAX_TUPLE_BYTES leaves beside the kernel's own tables.
  MAX_THREAD_BYTES = MAX_TUPLE_BYTES - 64,
};

// Parallel work.

bool has_irregular_array(Values values, const Op *root) {
  for (size_t i = 0; i < values.count; i++) {
    if (any_is_inside_op(values.at[i]->type.sizes, root)) {
      return true;
    }
  }
  return false;
}

bool has_large_array(Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!fits_registers(values.at[i]->type)) {
      return true;
    }
  }
  return false;
}

static bool gives_back(const Op *branch, const Value *array) {
  for (size_t i = 0; i < branch->results.count; i++) {
    if (updated_in_place(branch, i) == array) {
      return true;
    }
  }
  return false;
}

static bool may_be_from_outside(Value *array, const Op *root, int depth) {
  array = viewed_array(array);
  if (!value_is_inside_op(array, root)) {
    return true;
  }
  const Op *branch = depth < MAX_CHOICE_DEPTH ? value_defined_by(array, OP_IF) : NULL;
  for (size_t i = 0; branch && i < branch->regions.count; i++) {
    if (may_be_from_outside(branch->regions.at[i]->yields.at[array->position], root, depth + 1)) {
      return true;
    }
  }
  return false;
}

// Whether the op needs a copy of an array that it updates. It does if that is from outside the
// nest, or from outside a loop or a segop, or a branch that does not give it as a result.
static bool updates_copy(const Op *op, Value *array, const Op *root) {
  if (may_be_from_outside(array, root, 0)) {
    return true;
  }
  for (; op->parent != value_region(viewed_array(array)); op = op->parent->parent) {
    if (op->parent->parent->code != OP_IF || !gives_back(op->parent->parent, array)) {
      return true;
    }
  }
  return false;
}

// A large array that the op needs a copy of in order to update it, or null.
static Value *copied_destination(const Op *op, const Op *root) {
  Values arrays =
      op_is_loop(op) && op_holds(op, op_has_destination) ? loop_inits(op) : op_destinations(op);
  for (size_t i = 0; i < arrays.count; i++) {
    if (!fits_registers(arrays.at[i]->type) && updates_copy(op, arrays.at[i], root)) {
      return arrays.at[i];
    }
  }
  return NULL;
}

bool is_copied_to_results(const Value *array, const Op *root) {
  Values yields = root->regions.at[0]->yields;
  for (size_t i = 0; i < yields.count; i++) {
    if (!fits_registers(yields.at[i]->type) && viewed_array(yields.at[i]) == array) {
      return true;
    }
  }
  return false;
}

static bool makes_large_array(const Op *op) {
  return has_large_array(op->results) && op->code != OP_VIEW && op->code != OP_IF &&
         !op_is_loop(op);
}

// A large row of the nest's results that a branch gives, or a loop that only chooses among arrays.
// Null if there is none.
static Value *chosen_result(const Op *op, const Op *root) {
  for (size_t i = 0; i < op->results.count && (op->code == OP_IF || op_is_loop(op)); i++) {
    if (is_copied_to_results(op->results.at[i], root)) {
      return op->code == OP_IF || !op_holds(op, makes_large_array) ? op->results.at[i] : NULL;
    }
  }
  return NULL;
}

Values copied_sizes(const Op *op, const Op *root) {
  const Value *array = chosen_result(op, root);
  array = array ? array : copied_destination(op, root);
  return array ? array->type.sizes : NO_VALUES;
}

bool is_parallel_work(Op *op, const Op *root) {
  return op != root && (parallel_sizes(op).count > 0 || copied_sizes(op, root).count > 0) &&
         !is_marked_sequential(op);
}

static bool find_parallel_work(Op *op, void *root) {
  return is_parallel_work(op, root);
}

bool holds_parallel_work(Op *op, const Op *root) {
  return walk_op(op, find_parallel_work, (void *)root);
}

bool region_holds_parallel_work(const Region *region, const Op *root) {
  return walk_region(region, find_parallel_work, (void *)root);
}

static bool outgrows_registers(const Op *op) {
  return op->code != OP_VIEW && (has_large_array(op->results) || op_is_ordering(op));
}

bool makes_large_arrays(Op *op) {
  return needs_scratch(op) || op_holds(op, outgrows_registers);
}

bool region_makes_large_arrays(const Region *region) {
  return region_needs_scratch(region) || region_holds(region, outgrows_registers);
}

// Repeated ops.

static bool is_unrepeatable(const Op *op) {
  return !op_is_scalar_code(op) && op->code != OP_VIEW;
}

// A read that ran again after an update of its array would force a copy of that.
static bool reads_before_update(const Distribution *plan, const Op *op) {
  return op->code != OP_VIEW && next_update_of_own(plan->state, plan->root, op, 1) != NEVER;
}

// The length of the longest chain of repeated ops that ends in this one.
static size_t repetition_cost(const Distribution *plan, Op *op) {
  if (op_holds(op, is_unrepeatable) || reads_before_update(plan, op)) {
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

// Segops.

Values operator_context(const Distribution *plan, const Op *op) {
  Values used = op_operator(op) ? region_free_values(plan->arena, op_operator(op)) : NO_VALUES;
  Values context = NO_VALUES;
  for (size_t i = 0; i < used.count; i++) {
    if (value_is_inside_op(used.at[i], plan->root) && !value_is_token(used.at[i])) {
      VECTOR_PUSH(plan->arena, &context, used.at[i]);
    }
  }
  return context;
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

// Without its body, the op reads its operands from arrays like its results.
static bool fits_shared_memory(const Distribution *plan, const Op *op, bool has_body) {
  Values yields = op->regions.at[0]->yields;
  size_t bytes = context_bytes(plan, op->results) + 2 * tuple_bytes(yields);
  if (has_body) {
    bytes += context_bytes(plan, op_free_values(plan->arena, op));
  } else {
    bytes += yields.count * sizeof(int64_t);
    if (op->code == OP_SEGSCAN) {
      bytes += context_bytes(plan, region_free_values(plan->arena, scan_last_region(op)));
    }
  }
  if (op_operator(op)) {
    Values context = operator_context(plan, op);
    bytes += 2 * (values_contain_array(context) ? sizeof(int64_t) : context_bytes(plan, context));
  }
  return bytes <= MAX_THREAD_BYTES;
}

// Why no ragged kernel can combine the op's operands, wherever those come from.
static const char *why_not_combined(const Distribution *plan, const Op *op) {
  if (why_not_parallel(op)) {
    return why_not_parallel(op);
  }
  if (op_inputs(op).count > 1) {
    return "it has several rows, and an attribute that fixes its schedule";
  }
  if (region_makes_large_arrays(op_operator(op))) {
    return "its operator makes a large array";
  }
  return fits_shared_memory(plan, op, false) ? NULL : "its tuples are too wide for shared memory";
}

// Whether it contributes to an accumulator from outside `outer` by a lock or a compare-and-swap.
// Equal keys would then queue, since only the kernel of a flat map merges them first.
static bool may_contend(Op *op, void *outer) {
  const Op *open = op->code == OP_CONTRIBUTE ? accumulator_scope(op->operands.at[0]) : NULL;
  return open && !value_is_inside_op(op->operands.at[0], outer) && op_operator(open) &&
         !accumulator_has_atomics(open);
}

bool holds_contention(const Region *region) {
  return walk_region(region, may_contend, region->parent);
}

bool can_be_ragged(const Distribution *plan, Op *op) {
  const Region *body = op->regions.at[0];
  return !region_makes_large_arrays(body) && !holds_contention(body) &&
         fits_shared_memory(plan, op, true);
}

static const char *plan_segop(const Distribution *plan, Op *op) {
  if (op_inputs(op).count >= MAX_SOURCE_RANK) {
    return "it has too many axes";
  }
  return op->code == OP_SEGMAP ? NULL : why_not_combined(plan, op);
}

// Accumulators.

static bool has_arrays_in_bins(const Op *open) {
  Values destinations = op_inputs(open);
  for (size_t i = 0; i < destinations.count; i++) {
    if (value_rank(destinations.at[i]) != op_index_count(open)) {
      return true;
    }
  }
  return false;
}

static bool is_open_around_parallel_work(const Distribution *plan, Op *open) {
  for (Op *op = open; op->code != OP_CLOSE || op->operands.at[0]->op != open; op = op->next) {
    if (holds_parallel_work(op, plan->root)) {
      return true;
    }
  }
  return false;
}

// Sequential code.

// Whether a thread that updated the array in this batch would first have to copy a lot.
static bool is_large_and_stored(const Distribution *plan, Value *array, size_t batch) {
  const Op *maker = viewed_array(array)->op;
  bool is_made_here =
      has_role(plan, maker, ROLE_SEQUENTIAL) && op_plan(plan, maker)->batch == batch;
  return !fits_registers(array->type) && !is_made_here;
}

static bool owns_sizes(const Distribution *plan, Values values) {
  return with_owned_sizes(plan->arena, values).count > values.count;
}

bool has_unchecked_rows(const Distribution *plan, const Op *op) {
  for (size_t i = 0; i < op->results.count && op->guards.count > 0; i++) {
    Values sizes = op->results.at[i]->type.sizes;
    if (!any_is_inside_op(sizes, plan->root) && !counts_are_modest(sizes)) {
      return true;
    }
  }
  return false;
}

// Whether the op should work on its arrays where they are kept between kernels.
static bool works_on_stored_arrays(const Distribution *plan, const Op *op, size_t batch) {
  if (owns_sizes(plan, op->results)) {
    return false;
  }
  for (size_t i = 0; i < op->results.count; i++) {
    Value *source = updated_in_place(op, i);
    if (source && is_large_and_stored(plan, source, batch)) {
      return true;
    }
  }
  return has_irregular_array(op->results, plan->root) || has_unchecked_rows(plan, op);
}

// Returns whether all segments share the accumulator.
static bool plan_open(Distribution *plan, Op *open, const OpPlan *planned) {
  Values destinations = op_inputs(open);
  bool is_wanted = is_open_around_parallel_work(plan, open);
  for (size_t i = 0; i < destinations.count; i++) {
    is_wanted = is_wanted || is_large_and_stored(plan, destinations.at[i], planned->batch);
  }
  if (!is_wanted || !has_arrays_in_bins(open)) {
    return is_wanted;
  }
  for (Op *op = open->next; op; op = op->next) {
    if (values_contain(op_free_values(plan->arena, op), open->results.at[0]) &&
        op->code != OP_CLOSE) {
      refuse(plan, op, "its accumulator's operator works on arrays");
    }
  }
  return false;
}

// Loops.

static const RegionPlan *plan_region(Distribution *plan, const Region *region) {
  const RegionPlan *whole = plan_roles(plan, region, 1);
  plan_storage(plan, region);
  return whole;
}

static bool loop_holds_parallel_work(const Op *op, const Op *root) {
  return op_is_loop(op) && (region_holds_parallel_work(op->regions.at[0], root) ||
                            region_holds_parallel_work(loop_body(op), root));
}

static const char *plan_loop(Distribution *plan, const Op *loop) {
  bool is_worthwhile = false;
  for (size_t i = 0; i < loop->regions.count; i++) {
    is_worthwhile |= plan_region(plan, loop->regions.at[i])->is_worthwhile;
  }
  return is_worthwhile || plan->is_stale ? NULL
                                         : refuse(plan, loop, "nothing inside it can be flattened");
}

// Any op.

Treatment treatment_of(const Distribution *plan, Op *op) {
  if (op->code == OP_OPEN || op->code == OP_CLOSE) {
    return AS_ACCUMULATOR;
  }
  if (op->code == OP_SCRATCH) {
    return AS_STORAGE;
  }
  if (op_is_segop(op) && holds_parallel_work(op, plan->root) && !is_marked_sequential(op)) {
    bool is_nest =
        region_holds_parallel_work(op->regions.at[0], plan->root) || !can_be_ragged(plan, op);
    return is_nest ? AS_NEST : AS_RAGGED;
  }
  if (op->code == OP_SORT && is_parallel_work(op, plan->root)) {
    return AS_SORT;
  }
  return loop_holds_parallel_work(op, plan->root) ? AS_HOST_LOOP : AS_SEQUENTIAL;
}

// The reason is empty for an op that has no parallel work to lose.
static const char *try_distribute(Distribution *plan, Op *op, OpPlan *planned) {
  Treatment treatment = treatment_of(plan, op);
  switch (treatment) {
  case AS_ACCUMULATOR:
    return plan_open(plan, op, planned) ? NULL : "";
  case AS_STORAGE:
    return has_large_array(op->results) ? NULL : "";
  case AS_SEQUENTIAL:
    planned->is_worthwhile = holds_parallel_work(op, plan->root);
    return works_on_stored_arrays(plan, op, planned->batch) ? NULL : "";
  default:
    break;
  }
  planned->is_worthwhile = true;
  if (treatment == AS_HOST_LOOP) {
    return plan_loop(plan, op);
  }
  return treatment == AS_SORT ? NULL : plan_segop(plan, op);
}

// A loop's body must store all that it yields.
static const char *try_store(Distribution *plan, Value *value) {
  const char *reason =
      "it needs, or must run beside, an array that a sequential loop resizes as it updates it";
  if (!any_is_inside_op(value->type.sizes, plan->root)) {
    return NULL;
  }
  const Op *around = value_region(value)->parent;
  return around == plan->root ? reason : refuse(plan, around, reason);
}

bool is_worth_flattening(const Distribution *plan) {
  return region_plan(plan, plan->root->regions.at[0])->is_worthwhile;
}

static void plan_root(Distribution *plan) {
  plan_region(plan, plan->root->regions.at[0]);
}

static const DistributionRules RULES = {.plan_root = plan_root,
                                        .repetition_cost = repetition_cost,
                                        .try_distribute = try_distribute,
                                        .try_store = try_store};

Distribution *plan_flattening(Pass *pass, Op *root) {
  Aliases *aliases = ARENA_NEW(pass->scratch, Aliases);
  *aliases = aliases_within(pass->scratch, pass->module, root->regions.at[0]);
  return plan_distribution(pass, root, &RULES, aliases);
}
