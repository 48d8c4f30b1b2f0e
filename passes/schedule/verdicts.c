// Puts the formulas of one choice, and of the choices inside it, in a function of the sizes that
// they depend on. Equal formulas share a function, as the nests of a repeated layer do.
//
// The function is written in a module of its own, the workshop. Formulas leave much dead and
// repeated code behind, and only what is left after simplifying is copied out.
#include "passes/schedule/choice.h"

#include "ir/copy.h"
#include "ir/digest.h"
#include "ir/walk.h"
#include "passes/common/simplify/simplify.h"

static bool are_known(Estimator *estimator, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    bool is_count = !value_is_token(value) && scalar_is(value->type.scalar, CLASS_INTEGER);
    if (value_is_array(value) ? !are_known(estimator, value->type.sizes)
                              : is_count && !estimator_knows(estimator, value)) {
      return false;
    }
  }
  return true;
}

void give_verdict(const CostWalk *walk, const Op *choice, const Op *op, Values values) {
  Arena *arena = walk->algebra->arena;
  if (walk->verdicts && (choice == walk->estimator->subject ||
                         are_known(walk->estimator, op_free_values(arena, choice)))) {
    VECTOR_PUSH(arena, walk->verdicts, (Verdict){op, values_copy(arena, values)});
  }
}

typedef struct {
  Scheduler *scheduler;
  Op *choice;
  Module workshop;
  Arena simplifier_scratch;
} Hearing;

static bool note_operands(Op *op, void *used) {
  set_add_all(used, op->operands);
  for (size_t i = 0; i < op->regions.count; i++) {
    set_add_all(used, op->regions.at[i]->yields);
  }
  return false;
}

// Drops the parameters that the function does not use, and returns the arguments for the rest.
static Values drop_unused_parameters(Arena *arena, Function *function, Values arguments) {
  Region *body = function->body;
  Map used = {.arena = arena};
  set_add_all(&used, body->yields);
  walk_region(body, note_operands, &used);
  Values kept = NO_VALUES;
  for (size_t i = 0; i < arguments.count; i++) {
    if (set_has(&used, body->parameters.at[i])) {
      body->parameters.at[i]->position = kept.count;
      body->parameters.at[kept.count] = body->parameters.at[i];
      VECTOR_PUSH(arena, &kept, arguments.at[i]);
    }
  }
  body->parameters.count = kept.count;
  return kept;
}

// The module's function that is equal to this one of the workshop.
static Function *shared_function(Scheduler *scheduler, Function *function, Arena *arena) {
  Module *module = scheduler->pass->module;
  Map callees = {.arena = arena};
  Digest digest = digest_function((Digest){0}, function, &callees, arena);
  Function *shared = dictionary_get(&scheduler->functions, &digest, sizeof digest);
  if (!shared) {
    size_t number = scheduler->functions.map.count;
    do {
      function->name = arena_format(arena, "%s_costs_%zu", scheduler->entry->name, ++number);
    } while (module_find_function(module, function->name));
    shared = function_copy(module, function, &callees, arena);
    dictionary_put(&scheduler->functions, &digest, sizeof digest, shared);
  }
  return shared;
}

// A literal stays one, since it may spare a launcher some kernels.
static void hand_down(Scheduler *scheduler, Verdicts verdicts, Values yields, Values results) {
  Pass *pass = scheduler->pass;
  for (size_t i = 0; i < verdicts.count; i++) {
    Values *values = ARENA_NEW(pass->scratch, Values);
    while (values->count < verdicts.at[i].values.count) {
      const Value *yield = values_take(&yields, 1).at[0];
      Value *result = values_take(&results, 1).at[0];
      VECTOR_PUSH(pass->scratch, values,
                  yield->kind == VALUE_LITERAL
                      ? module_literal(pass->module, yield->type.scalar, yield->bits)
                      : result);
    }
    map_put(&scheduler->verdicts, verdicts.at[i].op, values);
  }
}

static void hear(void *data) {
  Hearing *hearing = data;
  Pass *pass = hearing->scheduler->pass;
  Arena *arena = &hearing->workshop.arena;
  Attributes attributes = {.location = hearing->choice->attributes.location};
  Builder builder = {&hearing->workshop, .attributes = attributes};
  Function *function = function_begin(&builder, "", LEVEL_SEGOP);
  Estimator *estimator = estimator_in_function(&builder, arena, hearing->choice);
  Verdicts verdicts = {0};
  CostWalk walk = cost_walk(estimator, pass->settings);
  walk.verdicts = &verdicts;
  host_op_cost(&walk, hearing->choice);

  Values yields = NO_VALUES;
  for (size_t i = 0; i < verdicts.count; i++) {
    values_append(arena, &yields, verdicts.at[i].values);
  }
  if (yields.count == 0) {
    return;
  }
  for (size_t i = 0; i < yields.count; i++) {
    function_add_result(&builder, function, yields.at[i]->type);
  }
  region_end(&builder, yields);
  simplify_function(function, &hearing->simplifier_scratch);

  builder = builder_before(pass->module, hearing->choice);
  builder.attributes = attributes;
  Op *call =
      op_begin(&builder, OP_CALL, drop_unused_parameters(arena, function, estimator->arguments));
  call->callee = shared_function(hearing->scheduler, function, arena);
  hand_down(hearing->scheduler, verdicts, function->body->yields, op_end(&builder, call));
}

Values verdict_on(Scheduler *scheduler, Op *op) {
  if (!map_get(&scheduler->verdicts, op)) {
    Trap *trap = scheduler->pass->module->trap;
    Hearing hearing = {scheduler, op, .simplifier_scratch.trap = trap};
    module_init(&hearing.workshop, trap);
    Status status = trap_run(trap, hear, &hearing);
    module_free(&hearing.workshop);
    arena_free(&hearing.simplifier_scratch);
    if (status != STATUS_OK) {
      trap_raise_again(trap);
    }
  }
  const Values *values = map_get(&scheduler->verdicts, op);
  return values ? *values : NO_VALUES;
}
