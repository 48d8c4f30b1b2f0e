// Prepares regions for running, and finds each array's last use, by walking backwards. An array
// from outside a loop lives until the loop ends. One from outside a branch is handed to whichever
// arm runs.
#include "ir/interpret/machine.h"

#include "ir/walk.h"

typedef struct {
  Machine *machine;
  Arena *arena;
  bool *is_live; // By value id.
  Map bodies;    // From each function to its block.
} Planner;

static RunBlock *plan_region(Planner *planner, const Region *region);

static SlotUse *plan_uses(Planner *planner, Values values) {
  SlotUse *uses = ARENA_ARRAY(planner->arena, SlotUse, values.count);
  for (size_t i = values.count; i-- > 0;) {
    const Value *value = values.at[i];
    uses[i].slot = value->id;
    if (value_is_array(value)) {
      uses[i].kind = planner->is_live[value->id] ? USE_SHARE : USE_MOVE;
      planner->is_live[value->id] = true;
    } else if (value->kind == VALUE_LITERAL) {
      planner->machine->slots[value->id].bits = value->bits;
    }
  }
  return uses;
}

static void set_liveness(Planner *planner, Values values, bool is_live) {
  for (size_t i = 0; i < values.count; i++) {
    planner->is_live[values.at[i]->id] = is_live;
  }
}

static void collect_dead_arrays(Planner *planner, Values values, Values *dead) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i]) && !planner->is_live[values.at[i]->id]) {
      VECTOR_PUSH(planner->arena, dead, values.at[i]);
    }
  }
}

static void plan_arms(Planner *planner, RunStep *step) {
  Values handed_over = NO_VALUES;
  collect_dead_arrays(planner, op_free_values(planner->arena, step->op), &handed_over);
  for (size_t i = 0; i < step->op->regions.count; i++) {
    set_liveness(planner, handed_over, false);
    step->blocks[i] = plan_region(planner, step->op->regions.at[i]);
    collect_dead_arrays(planner, handed_over, &step->blocks[i]->unused);
  }
  set_liveness(planner, handed_over, true);
}

// Keeps the arrays that the op's regions use until the step ends.
static void keep_free_arrays(Planner *planner, RunStep *step, const Op *op) {
  for (size_t i = 0; i < op->regions.count; i++) {
    size_t earlier = step->dying.count;
    Values free = region_free_values(planner->arena, op->regions.at[i]);
    collect_dead_arrays(planner, free, &step->dying);
    set_liveness(planner, values_drop(step->dying, earlier), true);
  }
}

static RunBlock *plan_callee(Planner *planner, const Function *function) {
  RunBlock *body = map_get(&planner->bodies, function);
  if (!body) {
    body = plan_region(planner, function->body);
    map_put(&planner->bodies, function, body);
    for (size_t i = 0; i < function->results.count; i++) {
      plan_uses(planner, function->results.at[i]->type.sizes);
    }
  }
  return body;
}

static void plan_blocks(Planner *planner, RunStep *step) {
  const Op *op = step->op;
  step->blocks = ARENA_ARRAY(planner->arena, RunBlock *, op->callee ? 1 : op->regions.count);
  if (op->callee) {
    step->blocks[0] = plan_callee(planner, op->callee);
  } else if (op->code == OP_IF || op->code == OP_MATCH) {
    plan_arms(planner, step);
  } else if (op->code == OP_CLOSE) {
    keep_free_arrays(planner, step, accumulator_scope(op->operands.at[0]));
  } else {
    keep_free_arrays(planner, step, op);
    for (size_t i = 0; i < op->regions.count; i++) {
      step->blocks[i] = plan_region(planner, op->regions.at[i]);
    }
  }
}

// Sizes are read from their slots, also those that are literals and that only a type mentions.
static void plan_definitions(Planner *planner, Values values, Values *unused) {
  collect_dead_arrays(planner, values, unused);
  for (size_t i = 0; i < values.count; i++) {
    plan_uses(planner, values.at[i]->type.sizes);
  }
}

static RunStep plan_op(Planner *planner, const Op *op) {
  Arena *arena = planner->arena;
  RunStep step = {.op = op, .code = op->code, .is_scalar = opcode_is_scalar(op->code)};
  if (step.is_scalar) {
    step.from = op->operands.at[0]->type.scalar;
    step.to = op->results.at[0]->type.scalar;
    step.result_slot = op->results.at[0]->id;
  } else {
    step.operands = ARENA_ARRAY(arena, Cell, op->operands.count);
    step.results = ARENA_ARRAY(arena, Cell, op->results.count);
    step.typing = ARENA_NEW(arena, Typing);
    *step.typing = type_op(arena, op, STATUS_INTERNAL);
    plan_definitions(planner, op->results, &step.dying);
    plan_blocks(planner, &step);
  }
  step.uses = plan_uses(planner, op->operands);
  return step;
}

static RunBlock *plan_region(Planner *planner, const Region *region) {
  RunBlock *block = ARENA_NEW(planner->arena, RunBlock);
  block->region = region;
  block->arguments = ARENA_ARRAY(planner->arena, Cell, region->parameters.count);
  block->yields = ARENA_ARRAY(planner->arena, Cell, region->yields.count);
  block->yield_uses = plan_uses(planner, region->yields);
  FOR_EACH_OP (op, region) {
    block->step_count++;
  }
  block->steps = ARENA_ARRAY(planner->arena, RunStep, block->step_count);
  size_t position = block->step_count;
  FOR_EACH_OP_REVERSE (op, region) {
    block->steps[--position] = plan_op(planner, op);
  }
  plan_definitions(planner, region->parameters, &block->unused);
  return block;
}

RunBlock *plan_function(Machine *machine, const Function *function) {
  Arena *arena = &machine->arena;
  size_t value_count = function->module->value_count;
  machine->slots = ARENA_ARRAY(arena, Cell, value_count);
  machine->unknown_in_round = ARENA_ARRAY(arena, uint64_t, value_count);
  Planner planner = {.machine = machine,
                     .arena = arena,
                     .is_live = ARENA_ARRAY(arena, bool, value_count),
                     .bodies.arena = arena};
  return plan_callee(&planner, function);
}
