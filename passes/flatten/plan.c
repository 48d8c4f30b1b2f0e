// Gives each op of a nest its part. An attempt spreads whatever has not been refused, and then
// refuses the ops that would come between the making and the use of something that only a thread
// can hold. An attempt that refuses nothing is the plan.
#include "passes/flatten/flatten.h"

#include "ir/analysis/costs.h"
#include "ir/analysis/operators.h"
#include "ir/analysis/queries.h"
#include "ir/walk.h"
#include "passes/common/loops.h"

enum {
  MAX_SERIAL_ELEMENTS = 8,
  // A longer chain is cut by storing a value, or each of many kernels would repeat all of it.
  MAX_REPEATED_CHAIN = 64,
  // Of shared memory for each thread: what MAX_TUPLE_BYTES leaves beside the kernel's own tables.
  MAX_THREAD_BYTES = MAX_TUPLE_BYTES - 64,
};

const Casting *casting_of(const Flattening *plan, const Op *op) {
  return map_get(&plan->castings, op);
}

size_t last_needed(const Flattening *plan, const Value *value) {
  const size_t *last = map_get(&plan->last_uses, value);
  return last ? *last : 0;
}

bool varies(const Flattening *plan, const Value *value) {
  return value_is_inside_op(value, plan->root);
}

bool any_varies(const Flattening *plan, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (varies(plan, values.at[i])) {
      return true;
    }
  }
  return false;
}

static bool outgrows_registers(Op *op, void *state) {
  (void)state;
  for (size_t i = 0; op->code != OP_VIEW && i < op->results.count; i++) {
    if (!fits_registers(op->results.at[i]->type)) {
      return true;
    }
  }
  return false;
}

bool makes_large_arrays(Op *op) {
  return needs_scratch(op) || walk_op(op, outgrows_registers, NULL);
}

static bool is_unrepeatable(Op *op, void *state) {
  (void)state;
  if (op->code == OP_IF) {
    return values_contain_array(op->results);
  }
  return opcode_is_scalar(op->code) ? false : op->code != OP_INDEX && op->code != OP_VIEW;
}

// An upper bound on the bytes from which a thread can make the values again.
static size_t context_bytes(const Flattening *plan, Values values) {
  size_t bytes = 0;
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = values.at[i];
    if (!varies(plan, value) || value_is_token(value)) {
      continue;
    }
    const Op *open = value_defined_by(value, OP_OPEN);
    const Op *view = value_defined_by(value, OP_VIEW);
    size_t rank = value_rank(open ? open->operands.at[0] : value);
    bytes += sizeof(int64_t) * (1 + 2 * rank) + (view ? context_bytes(plan, view->operands) : 0);
  }
  return bytes;
}

static bool fits_shared_memory(const Flattening *plan, const Op *op) {
  size_t bytes = context_bytes(plan, op_free_values(plan->arena, op));
  bytes += context_bytes(plan, op->results) + 2 * tuple_bytes(op->regions.at[0]->yields);
  if (op_operator(op)) {
    bytes += 2 * context_bytes(plan, region_free_values(plan->arena, op_operator(op)));
  }
  return bytes <= MAX_THREAD_BYTES;
}

static bool depends_on_order(Op *op, void *outer) {
  const Op *open = op->code == OP_CONTRIBUTE ? accumulator_scope(op->operands.at[0]) : NULL;
  if (!open || value_is_inside_op(op->operands.at[0], outer) || op_has_flag(open, FLAG_DISJOINT)) {
    return false;
  }
  return !op_operator(open) || !operator_is_exact(op_operator(open));
}

static bool must_keep_order(const Flattening *plan, Op *op) {
  return plan->pass->settings->deterministic && walk_op(op, depends_on_order, op);
}

static bool operator_reads_own_arrays(const Flattening *plan, const Op *op) {
  Values used = op_operator(op) ? region_free_values(plan->arena, op_operator(op)) : NO_VALUES;
  for (size_t i = 0; i < used.count; i++) {
    if (varies(plan, used.at[i]) &&
        (value_is_array(used.at[i]) || used.at[i]->type.scalar == SCALAR_ACC)) {
      return true;
    }
  }
  return false;
}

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

static bool is_few(Values space) {
  const Value *size = space.at[0];
  return space.count == 1 && size->kind == VALUE_LITERAL &&
         value_integer(size) <= MAX_SERIAL_ELEMENTS;
}

static const char *judge_segop(const Flattening *plan, Op *op) {
  if (is_marked_sequential(op)) {
    return "it is marked #[sequential]";
  }
  if (is_few(op_inputs(op)) && !is_destination(op)) {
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

static bool is_inner_nest(const Flattening *plan, Op *op) {
  return op->code == OP_SEGMAP && !any_varies(plan, op_inputs(op)) &&
         op_inputs(op).count < MAX_SOURCE_RANK && !is_marked_sequential(op) &&
         holds_irregular(op, plan->root) && !must_keep_order(plan, op);
}

static bool can_share_accumulator(const Flattening *plan, const Op *open) {
  Values destinations = op_inputs(open);
  Values sizes = destinations.at[0]->type.sizes;
  for (size_t i = 0; i < destinations.count; i++) {
    const Casting *maker = destinations.at[i]->op ? casting_of(plan, destinations.at[i]->op) : NULL;
    if (!maker || maker->part != PART_RAGGED ||
        !values_equal(destinations.at[i]->type.sizes, sizes)) {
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
  return !any_varies(plan, op_group(open, LABEL_INIT)) &&
         !any_varies(plan, region_free_values(plan->arena, operator));
}

static void refuse(Flattening *plan, const Op *op, const char *reason) {
  map_put(&plan->refusals, op->code == OP_CLOSE ? accumulator_scope(op->operands.at[0]) : op,
          (void *)reason);
  plan->is_stale = true;
}

static void plan_region(Flattening *plan, const Region *region);

static Part part_of_loop(Flattening *plan, Op *loop, Casting *casting) {
  casting->reason = why_not_on_host(loop, plan->root);
  if (casting->reason) {
    return PART_SERIAL;
  }
  size_t spread_before = plan->ragged.count + plan->nest_count;
  plan_region(plan, loop_body(loop));
  if (plan->ragged.count + plan->nest_count == spread_before) {
    refuse(plan, loop, "nothing inside it can be flattened");
  }
  return PART_LOOP;
}

static size_t chain_before(const Flattening *plan, const Op *op) {
  Values used = op_free_values(plan->arena, op);
  size_t longest = 0;
  for (size_t i = 0; i < used.count; i++) {
    const Casting *source = used.at[i]->op ? casting_of(plan, used.at[i]->op) : NULL;
    if (source && source->part == PART_REPEATED && source->chain > longest) {
      longest = source->chain;
    }
  }
  return longest;
}

static Part part_of_computation(const Flattening *plan, Op *op, Casting *casting) {
  if (walk_op(op, is_unrepeatable, NULL)) {
    return PART_SERIAL;
  }
  casting->chain = chain_before(plan, op) + 1;
  return casting->chain <= MAX_REPEATED_CHAIN || op->code == OP_VIEW ? PART_REPEATED : PART_SERIAL;
}

static Part part_of(Flattening *plan, Op *op, Casting *casting) {
  casting->reason = map_get(&plan->refusals, op);
  if (casting->reason) {
    return PART_SERIAL;
  }
  if (is_inner_nest(plan, op)) {
    plan->nest_count++;
    return PART_NEST;
  }
  if (op_is_segop(op)) {
    casting->reason = judge_segop(plan, op);
    return casting->reason ? PART_SERIAL : PART_RAGGED;
  }
  if (op_is_loop(op) && holds_irregular(op, plan->root)) {
    return part_of_loop(plan, op, casting);
  }
  if (op->code == OP_OPEN) {
    return can_share_accumulator(plan, op) ? PART_OPEN : PART_SERIAL;
  }
  if (op->code == OP_CLOSE) {
    bool is_shared = casting_of(plan, accumulator_scope(op->operands.at[0]))->part == PART_OPEN;
    return is_shared ? PART_CLOSE : PART_SERIAL;
  }
  if (op->code == OP_IF) {
    casting->reason =
        "an arm has a loop, a sort or a strided update, which cannot run for every segment";
  }
  return part_of_computation(plan, op, casting);
}

// An array whose sizes vary is found through them, and they are known only through their owner.
static void need_until(Flattening *plan, Values values, size_t position) {
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = values.at[i]->owner ? values.at[i]->owner : values.at[i];
    if (!varies(plan, value) || position <= last_needed(plan, value)) {
      continue;
    }
    size_t *last = ARENA_NEW(plan->arena, size_t);
    *last = position;
    map_put(&plan->last_uses, value, last);
    need_until(plan, value->type.sizes, position);
    if (value->op && casting_of(plan, value->op)->part == PART_REPEATED) {
      need_until(plan, op_free_values(plan->arena, value->op), position);
    }
  }
}

static bool can_be_stored(const Flattening *plan, const Value *value) {
  return value->type.scalar != SCALAR_ACC && !any_varies(plan, value->type.sizes);
}

static void keep_in_one_thread(Flattening *plan, const Op *maker, const Value *value) {
  for (const Op *op = maker; op; op = op->next) {
    const Casting *casting = casting_of(plan, op);
    if (casting->position <= last_needed(plan, value) && casting->part >= PART_RAGGED) {
      refuse(
          plan, op,
          value_is_array(value)
              ? "it needs, or must run beside, an array of varying size that sequential code makes"
              : "it runs while an accumulator that is private to a thread is open");
    }
  }
}

static void plan_region(Flattening *plan, const Region *region) {
  FOR_EACH_OP (op, region) {
    Casting *casting = ARENA_NEW(plan->arena, Casting);
    map_put(&plan->castings, op, casting);
    casting->position = ++plan->op_count;
    casting->part = part_of(plan, op, casting);
    if (casting->part == PART_RAGGED) {
      VECTOR_PUSH(plan->arena, &plan->ragged, op);
    }
    if (casting->part != PART_REPEATED) {
      need_until(plan, op_free_values(plan->arena, op), casting->position);
    }
    for (size_t i = 0; casting->part >= PART_RAGGED && i < op->results.count; i++) {
      need_until(plan, op->results.at[i]->type.sizes, casting->position);
    }
  }
  need_until(plan, region->yields, ++plan->op_count);
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; casting_of(plan, op)->part == PART_SERIAL && i < op->results.count; i++) {
      if (!can_be_stored(plan, op->results.at[i])) {
        keep_in_one_thread(plan, op, op->results.at[i]);
      }
    }
  }
}

Flattening *plan_flattening(Pass *pass, Op *root) {
  const Map empty = {.arena = pass->scratch};
  Flattening *plan = ARENA_NEW(pass->scratch, Flattening);
  *plan = (Flattening){.pass = pass, .arena = pass->scratch, .root = root, .refusals = empty};
  do {
    plan->is_stale = false;
    plan->castings = plan->last_uses = empty;
    plan->op_count = plan->ragged.count = plan->nest_count = 0;
    plan_region(plan, root->regions.at[0]);
  } while (plan->is_stale);
  return plan;
}
