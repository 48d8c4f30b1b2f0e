// Removes ops, and single results of branches, loops and segops, that nothing needs. Everything is
// dead until a result of the function or an effect is found to need it, so a value that only feeds
// itself around a loop goes too.
//
// Two effects are conditional. A contribution is needed if its accumulator is, and a check if the
// segop with results, or the accumulator, that it is in. Tokens are values too: an op is needed if
// its token is, and loses a token that is not.
#include "passes/common/dead.h"

#include "ir/guards.h"
#include "ir/rewrite.h"
#include "ir/walk.h"

typedef struct {
  Arena *scratch;
  Map live;       // Values and ops.
  Values pending; // Live values whose definitions have not been looked at.
  Map dependents; // From an op to the Ops that are live if it is.
  Ops roots;
  const Op *within; // If not null, the code around this op is left alone.
} Liveness;

static void need(Liveness *liveness, Value *value) {
  bool is_outside = liveness->within && !value_is_inside_op(value, liveness->within);
  if (!value_is_constant(value) && !is_outside && set_add(&liveness->live, value)) {
    VECTOR_PUSH(liveness->scratch, &liveness->pending, value);
  }
}

static void need_all(Liveness *liveness, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    need(liveness, values.at[i]);
  }
}

// Whether the op can lose some of its results and keep others.
static bool is_divisible(const Op *op) {
  return op->code == OP_IF || op_is_loop(op) || op_is_segop(op);
}

static void need_op(Liveness *liveness, Op *op) {
  if (!op || op == liveness->within || !set_add(&liveness->live, op)) {
    return;
  }
  need_all(liveness, op->guards);
  if (!is_divisible(op)) {
    need_all(liveness, op->operands);
    for (size_t i = 0; i < op->regions.count; i++) {
      need_all(liveness, op->regions.at[i]->yields);
    }
  } else {
    need_all(liveness, op->code == OP_WHILE ? op->regions.at[0]->yields : op_inputs(op));
    need_all(liveness, op_group(op, LABEL_LANES));
    need_all(liveness, op_group(op, LABEL_TILES));
  }
  const Ops *dependents = map_get(&liveness->dependents, op);
  for (size_t i = 0; dependents && i < dependents->count; i++) {
    need_op(liveness, dependents->at[i]);
  }
  need_op(liveness, op->parent->parent);
}

// One value stands for each thing that the body of a reduction or a scan yields.
static Values body_outputs(const Op *op) {
  if (op->code == OP_SEGSCAN) {
    return values_drop(scan_last_region(op)->parameters, op_inputs(op).count);
  }
  return op->results;
}

static void need_body_output(Liveness *liveness, const Op *op, size_t position) {
  need(liveness, op->regions.at[0]->yields.at[position]);
  Values neutral = op_group(op, LABEL_INIT);
  if (position < neutral.count) {
    need(liveness, neutral.at[position]);
    need(liveness, op_operator(op)->yields.at[position]);
  }
}

static void trace_result(Liveness *liveness, Op *op, size_t position) {
  need_op(liveness, op);
  if (op->code == OP_IF) {
    need(liveness, op->regions.at[0]->yields.at[position]);
    need(liveness, op->regions.at[1]->yields.at[position]);
  } else if (op_is_loop(op)) {
    need(liveness, loop_inits(op).at[position]);
    need(liveness, loop_body(op)->yields.at[position]);
  } else if (op->code == OP_SEGSCAN) {
    need(liveness, scan_last_region(op)->yields.at[position]);
  } else if (op_is_segop(op)) {
    need_body_output(liveness, op, position);
  }
  // Packing takes the flags, for which a filter's count stands.
  if (op->code == OP_SEGFILTER && position <= filter_packed_results(op).count) {
    need(liveness, op->results.at[0]);
  }
}

static void trace_parameter(Liveness *liveness, const Value *parameter) {
  const Op *op = parameter->region->parent;
  if (!op || !is_divisible(op) || counter_limit(parameter)) {
    return;
  }
  if (op_is_loop(op)) {
    need(liveness, op->results.at[carried_position(parameter)]);
  } else if (parameter->region == op_operator(op)) {
    need(liveness, body_outputs(op).at[parameter->position % parameter->region->yields.count]);
  } else {
    need_body_output(liveness, op, parameter->position - op_inputs(op).count);
  }
}

// A root is an effect that is always needed. If it is in an operator, that operator must keep one
// of its operands, or it would be removed.
static void need_root(Liveness *liveness, Op *root) {
  need_op(liveness, root);
  for (const Region *region = root->parent; region->parent; region = region->parent->parent) {
    if (op_is_segop(region->parent) && region == op_operator(region->parent)) {
      need(liveness, body_outputs(region->parent).at[0]);
    }
  }
}

static bool need_if_it_fails(Op *op, void *liveness) {
  if (op->regions.count == 0 && op_can_fail(op)) {
    need_root(liveness, op);
  }
  return false;
}

// A token stands for all that can fail inside its op. Only a slice would lose any of that.
static void trace_token(Liveness *liveness, Op *op) {
  need_op(liveness, op);
  if (liveness->within) {
    walk_op(op->code == OP_CLOSE ? accumulator_scope(op->operands.at[0]) : op, need_if_it_fails,
            liveness);
  }
}

static void trace(Liveness *liveness, const Value *value) {
  if (value->kind == VALUE_SIZE) {
    need(liveness, value->owner);
  } else if (value_is_token(value)) {
    trace_token(liveness, value->op);
  } else if (value->kind == VALUE_PARAMETER) {
    trace_parameter(liveness, value);
  } else {
    trace_result(liveness, value->op, value->position);
  }
}

// The op that must be live for this effect to matter, or null if it always does.
static const Op *reason_for(const Op *op) {
  if (op_uses_accumulator(op)) {
    return accumulator_scope(op->operands.at[0]);
  }
  const Op *outer = op->code == OP_CHECK ? op->parent->parent : NULL;
  while (outer && outer->code != OP_OPEN && !(op_is_segop(outer) && outer->results.count > 0)) {
    outer = outer->parent->parent;
  }
  return outer;
}

static bool note_effect(Op *op, void *state) {
  Liveness *liveness = state;
  if ((!op_has_trait(op, TRAIT_EFFECT) && op->code != OP_CLOSE) || op_is_join(op)) {
    return false;
  }
  if (liveness->within && op->code != OP_CONTRIBUTE && op->code != OP_CLOSE) {
    return false;
  }
  const Op *reason = reason_for(op);
  if (!reason) {
    VECTOR_PUSH(liveness->scratch, &liveness->roots, op);
    return false;
  }
  Ops *list = map_get(&liveness->dependents, reason);
  if (!list) {
    list = ARENA_NEW(liveness->scratch, Ops);
    map_put(&liveness->dependents, reason, list);
  }
  VECTOR_PUSH(liveness->scratch, list, op);
  return false;
}

// The values that stay: the first `fixed`, and each of the rest for which the value at the same
// place in `witnesses` is live. The witnesses repeat if they run out, as for an operator's two
// tuples.
static Values surviving(const Liveness *liveness, Arena *arena, Values values, size_t fixed,
                        Values witnesses) {
  Values kept = values_slice(values, 0, fixed);
  for (size_t i = fixed; i < values.count; i++) {
    if (set_has(&liveness->live, witnesses.at[(i - fixed) % witnesses.count])) {
      VECTOR_PUSH(arena, &kept, values.at[i]);
    }
  }
  return kept;
}

static Values renumbered(Values binders) {
  for (size_t i = 0; i < binders.count; i++) {
    binders.at[i]->position = i;
  }
  return binders;
}

static void prune_region(const Liveness *liveness, Region *region, size_t fixed, Values inputs,
                         Values outputs) {
  Arena *arena = &region->function->module->arena;
  region->parameters = renumbered(surviving(liveness, arena, region->parameters, fixed, inputs));
  if (outputs.count > 0) {
    region->yields = surviving(liveness, arena, region->yields, 0, outputs);
  }
}

static void prune_operands(const Liveness *liveness, Op *op, Values witnesses) {
  Module *module = op->parent->function->module;
  Label label = op->code == OP_WHILE ? LABEL_NONE : LABEL_INIT;
  Values fixed = op->code == OP_WHILE ? NO_VALUES : op_inputs(op);
  Values kept = surviving(liveness, &module->arena, op_group(op, label), 0, witnesses);
  Values tiles = op_group(op, LABEL_TILES);
  op->operands = NO_VALUES;
  for (size_t i = 0; i <= MAX_LABELS; i++) {
    op->group_ends[i] = 0;
  }
  op_add(module, op, LABEL_NONE, fixed);
  op_add(module, op, label, kept);
  op_add(module, op, LABEL_TILES, tiles);
}

// A reduction or a scan that has lost its operator is a map, and so is a filter without its flags.
static void turn_into_segmap(const Liveness *liveness, Op *op) {
  Region *body = op->regions.at[0];
  if (op->code == OP_SEGSCAN) {
    Builder builder = builder_at_end(body->function->module, body);
    Rewriter rewriter = rewriter_new(&builder, liveness->scratch, NULL, NULL);
    Values arguments = values_concat(liveness->scratch, body->parameters, body->yields);
    region_end(&builder, inline_region(&rewriter, scan_last_region(op), arguments));
  }
  op->code = OP_SEGMAP;
  op->regions.count = 1;
  op->attributes.flags &= ~(unsigned)FLAG_COMMUTATIVE;
}

static void prune_filter(const Liveness *liveness, Op *op) {
  Module *module = op->parent->function->module;
  Values packed = filter_packed_results(op);
  size_t packed_count = surviving(liveness, liveness->scratch, packed, 0, packed).count;
  prune_operands(liveness, op, NO_VALUES);
  if (set_has(&liveness->live, op->results.at[0])) {
    op_add(module, op, LABEL_COUNT, VALUES(module_literal(module, SCALAR_I64, packed_count)));
  } else {
    turn_into_segmap(liveness, op);
  }
}

static void prune_segop(const Liveness *liveness, Op *op) {
  size_t rank = op_inputs(op).count;
  Values outputs = body_outputs(op);
  prune_region(liveness, op->regions.at[0], rank, NO_VALUES, outputs);
  if (op->code == OP_SEGFILTER) {
    prune_filter(liveness, op);
    return;
  }
  if (op->code == OP_SEGMAP) {
    return;
  }
  Values operands = values_slice(outputs, 0, op_group(op, LABEL_INIT).count);
  prune_region(liveness, op_operator(op), 0, operands, operands);
  prune_operands(liveness, op, operands);
  if (op->code == OP_SEGSCAN) {
    prune_region(liveness, scan_last_region(op), rank, outputs, op->results);
  }
  if (!op_value(op, LABEL_INIT)) {
    turn_into_segmap(liveness, op);
  }
}

static void prune(const Liveness *liveness, Op *op) {
  if (op_is_segop(op)) {
    prune_segop(liveness, op);
  } else {
    for (size_t i = 0; i < op->regions.count; i++) {
      bool is_test = op->code == OP_WHILE && i == 0;
      prune_region(liveness, op->regions.at[i], op->code == OP_FOR, op->results,
                   is_test ? NO_VALUES : op->results);
    }
  }
  if (op_is_loop(op)) {
    prune_operands(liveness, op, op->results);
  }
  Arena *arena = &op->parent->function->module->arena;
  op->results = renumbered(surviving(liveness, arena, op->results, 0, op->results));
}

static void sweep(const Liveness *liveness, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (!set_has(&liveness->live, op)) {
      op_remove(op);
      continue;
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      sweep(liveness, op->regions.at[i]);
    }
    if (op->token && !set_has(&liveness->live, op->token)) {
      op->token = NULL;
    }
    if (is_divisible(op)) {
      prune(liveness, op);
    }
  }
}

static void trace_pending(Liveness *liveness) {
  while (liveness->pending.count > 0) {
    trace(liveness, liveness->pending.at[--liveness->pending.count]);
  }
}

static void find_live(Liveness *liveness, const Region *region) {
  walk_region(region, note_effect, liveness);
  for (size_t i = 0; i < liveness->roots.count; i++) {
    need_root(liveness, liveness->roots.at[i]);
  }
  need_all(liveness, region->yields);
  trace_pending(liveness);
}

void remove_dead_code(Function *function, Arena *scratch) {
  Liveness liveness = {.scratch = scratch, .live.arena = scratch, .dependents.arena = scratch};
  find_live(&liveness, function->body);
  sweep(&liveness, function->body);
}

static bool is_live_and_may_not_end(Op *op, void *state) {
  return set_has(&((Liveness *)state)->live, op) && op_may_not_end(op);
}

void slice_body(const Op *owner, Ops roots, Arena *scratch) {
  Liveness liveness = {.scratch = scratch,
                       .live.arena = scratch,
                       .dependents.arena = scratch,
                       .roots = roots,
                       .within = owner};
  const Region *body = owner->regions.at[0];
  find_live(&liveness, body);
  bool must_fail = false;
  FOR_EACH_OP_REVERSE (op, body) {
    must_fail = must_fail || walk_op(op, is_live_and_may_not_end, &liveness);
    if (must_fail) {
      walk_op(op, need_if_it_fails, &liveness);
    }
  }
  trace_pending(&liveness);
  sweep(&liveness, body);
}
