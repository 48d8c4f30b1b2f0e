// Each macro is a C `for` loop whose condition calls one of the `next` functions here. That opens a
// region and returns true, so that C runs the body, or closes the op and returns false.
#include "kernels/vocabulary/flow.h"

Var value_variable(Value **value) {
  return (Var){.value = value};
}

Var tuple_variable(Values *tuple) {
  return (Var){.tuple = tuple};
}

Var host_variable(Host *host) {
  return value_variable(&host->value);
}

static Values held_by(Var variable) {
  return variable.tuple ? *variable.tuple : (Values){variable.value, 1, 0};
}

static void assign(Arena *arena, Var variable, Values values) {
  if (variable.tuple) {
    *variable.tuple = values_copy(arena, values);
  } else {
    *variable.value = values.at[0];
  }
}

Values variables_get(Arena *arena, Vars variables) {
  Values values = NO_VALUES;
  for (size_t i = 0; i < variables.count; i++) {
    values_append(arena, &values, held_by(variables.at[i]));
  }
  return values;
}

void variables_set(Arena *arena, Vars variables, Values values) {
  for (size_t i = 0; i < variables.count; i++) {
    assign(arena, variables.at[i], values_take(&values, held_by(variables.at[i]).count));
  }
}

Nesting branch_begin(Builder *builder, Value *condition, Vars variables) {
  Nesting branch = {builder, .variables = variables, .is_in_first_arm = true};
  if (condition->kind == VALUE_LITERAL) {
    branch.is_in_first_arm = value_integer(condition) != 0;
    return branch;
  }
  Arena *arena = &builder->module->arena;
  branch.before = ARENA_ARRAY(arena, Values, variables.count);
  for (size_t i = 0; i < variables.count; i++) {
    branch.before[i] = values_copy(arena, held_by(variables.at[i]));
  }
  branch.op = if_begin(builder, condition);
  return branch;
}

bool branch_next(Nesting *branch) {
  if (branch->passes++ == 0) {
    return true;
  }
  if (!branch->op) {
    return false;
  }
  Arena *arena = &branch->builder->module->arena;
  Values yields = variables_get(arena, branch->variables);
  if (!branch->is_in_first_arm) {
    variables_set(arena, branch->variables, body_end(branch->builder, yields));
    return false;
  }
  if_else(branch->builder, branch->op, yields);
  for (size_t i = 0; i < branch->variables.count; i++) {
    assign(arena, branch->variables.at[i], branch->before[i]);
  }
  branch->is_in_first_arm = false;
  return true;
}

// A loop's parameters are its counter and then its variables. So are a `while` loop's results.
static void take_counter_and_variables(Nesting *loop, Values values) {
  *loop->counter = values.at[0];
  variables_set(&loop->builder->module->arena, loop->variables, values_drop(values, 1));
}

// A `while` loop, which needs no division to count its iterations.
Nesting loop_begin(Builder *builder, Value **counter, const ScalarOperand bounds[3],
                   Vars variables) {
  Arena *arena = &builder->module->arena;
  const Value *typed = bounds[0].value ? bounds[0].value : bounds[1].value;
  typed = typed ? typed : bounds[2].value;
  Value *first = operand_value(builder, bounds[0], typed);
  Value *end = operand_value(builder, bounds[1], typed);
  Value *step = operand_value(builder, bounds[2], typed);
  Values inits = values_concat(arena, VALUES(first), variables_get(arena, variables));
  Nesting loop = {builder, op_begin(builder, OP_WHILE, inits), variables, .counter = counter,
                  .step = step};
  Value *tested = region_begin(builder, loop.op).at[0];
  region_end(builder, VALUES(lt(builder, tested, end)));
  take_counter_and_variables(&loop, region_begin(builder, loop.op));
  return loop;
}

Nesting repeat_begin(Builder *builder, Value **counter, Value *count, Vars variables) {
  Op *op = for_begin(builder, count, variables_get(&builder->module->arena, variables));
  Nesting loop = {builder, op, variables, .counter = counter};
  take_counter_and_variables(&loop, builder->region->parameters);
  return loop;
}

bool loop_next(Nesting *loop) {
  if (loop->passes++ == 0) {
    return true;
  }
  Builder *builder = loop->builder;
  Arena *arena = &builder->module->arena;
  Values yields = variables_get(arena, loop->variables);
  if (loop->step) {
    Value *next = add(builder, *loop->counter, loop->step);
    take_counter_and_variables(loop, body_end(builder, values_concat(arena, VALUES(next), yields)));
  } else {
    variables_set(arena, loop->variables, body_end(builder, yields));
  }
  return false;
}

Nesting while_begin(Builder *builder, Vars variables) {
  Arena *arena = &builder->module->arena;
  Op *op = op_begin(builder, OP_WHILE, variables_get(arena, variables));
  variables_set(arena, variables, region_begin(builder, op));
  return (Nesting){builder, op, .variables = variables};
}

bool while_next(Nesting *loop, Value *condition) {
  if (loop->passes == 0) {
    region_end(loop->builder, VALUES(condition));
    Values parameters = region_begin(loop->builder, loop->op);
    variables_set(&loop->builder->module->arena, loop->variables, parameters);
  }
  return loop_next(loop);
}
