// Lowers branches and loops. An array passes through them as its buffer, its address, its sizes
// and its strides, so merging views copies nothing.
#include "passes/lower/team.h"

#include "ir/walk.h"

enum {
  // The host runs ahead of its kernels, but no more iterations than this past one that has failed.
  POLL_PERIOD = 4096
};

static void flatten_array(Lowering *lowering, Values *words, Array array) {
  if (!lowering->kernel) {
    VECTOR_PUSH(lowering->arena, words, array.buffer);
  }
  VECTOR_PUSH(lowering->arena, words, array.address);
  values_append(lowering->arena, words, array.sizes);
  values_append(lowering->arena, words, array.strides);
}

static Array take_array(Lowering *lowering, Values *words, Type type) {
  Array array = {.scalar = type.scalar};
  array.buffer = lowering->kernel ? NULL : values_take(words, 1).at[0];
  array.address = values_take(words, 1).at[0];
  array.sizes = values_take(words, type.sizes.count);
  array.strides = values_take(words, type.sizes.count);
  return array;
}

static void flatten(Lowering *lowering, Values *words, Value *value) {
  if (value_is_array(value)) {
    flatten_array(lowering, words, lowered_array(lowering, value));
  } else {
    VECTOR_PUSH(lowering->arena, words, lowered(lowering, value));
  }
}

static void bind_flattened(Lowering *lowering, Values *words, Value *value) {
  if (value_is_array(value)) {
    bind_array(lowering, value, take_array(lowering, words, value->type));
  } else {
    rewrite_bind(&lowering->rewriter, value, values_take(words, 1).at[0]);
  }
}

Values lower_arm(Lowering *lowering, const Region *arm) {
  lower_ops(lowering, arm);
  retain_yields(lowering, arm);
  Values words = NO_VALUES;
  for (size_t i = 0; i < arm->yields.count; i++) {
    flatten(lowering, &words, arm->yields.at[i]);
  }
  return words;
}

void lower_if(Lowering *lowering, Op *branch) {
  Builder *builder = lowering->builder;
  Value *condition = lowered(lowering, branch->operands.at[0]);
  bool has_trial = op_has_flag(branch, FLAG_FALLBACK) && !lowering->kernel;
  Values tried = NO_VALUES;
  if (has_trial) {
    tried = lower_trial(lowering, emit_unary(builder, OP_NOT, condition), branch->regions.at[1]);
    condition = emit_unary(builder, OP_NOT, values_take(&tried, 1).at[0]);
  }
  Op *lowered_branch = if_begin(builder, condition);
  if_else(builder, lowered_branch, lower_arm(lowering, branch->regions.at[0]));
  Values words = body_end(builder, has_trial ? tried : lower_arm(lowering, branch->regions.at[1]));
  for (size_t i = 0; i < branch->results.count; i++) {
    bind_flattened(lowering, &words, branch->results.at[i]);
  }
}

Array reuse_or_copy(Lowering *lowering, Value *condition, const Value *like, Array array) {
  Builder *builder = lowering->builder;
  if (value_is_integer(condition, true)) {
    retain_array(lowering, array);
    return array;
  }
  if (value_is_integer(condition, false)) {
    return copy_array(lowering, like, array);
  }
  Values reused = NO_VALUES;
  Values copied = NO_VALUES;
  Op *branch = if_begin(builder, condition);
  retain_array(lowering, array);
  flatten_array(lowering, &reused, array);
  if_else(builder, branch, reused);
  flatten_array(lowering, &copied, copy_array(lowering, like, array));
  Values words = body_end(builder, copied);
  Array result = take_array(lowering, &words, like->type);
  result.sizes = array.sizes;
  return result;
}

// A thread's arrays live in storage that is reused each time the code that makes them runs. So one
// that is made in a loop's body and carried on has to move out of the way first.
typedef enum {
  CARRY_WORDS,     // As it is.
  CARRY_NOTHING,   // It stays where it is.
  CARRY_FIXED,     // Copied back to one place, so that its address is a constant.
  CARRY_ALTERNATE, // Copied to whichever of two places the last iteration did not use.
} Carry;

typedef struct {
  Carry carry;
  Array fixed;  // For CARRY_NOTHING and CARRY_FIXED.
  Value *which; // For CARRY_ALTERNATE: the bool that names the place to copy to.
} Variable;

static Carry choose_carry(const Lowering *lowering, Op *loop, size_t position) {
  const Value *parameter = loop_carried(loop_body(loop)).at[position];
  if (!lowering->kernel || !value_is_array(parameter)) {
    return CARRY_WORDS;
  }
  if (loop_updates_in_place(loop, position)) {
    return CARRY_NOTHING;
  }
  if (lowering->team) {
    return CARRY_FIXED;
  }
  if (!makes_arrays(loop)) {
    return CARRY_WORDS;
  }
  return fits_registers(parameter->type) ? CARRY_FIXED : CARRY_ALTERNATE;
}

static Values begin_variables(Lowering *lowering, Op *loop, Variable *variables) {
  Values inits = loop_inits(loop);
  Values words = NO_VALUES;
  for (size_t i = 0; i < inits.count; i++) {
    Variable *variable = &variables[i];
    variable->carry = choose_carry(lowering, loop, i);
    if (value_is_array(inits.at[i])) {
      variable->fixed = lowered_array(lowering, inits.at[i]);
      retain_array(lowering, variable->fixed);
    }
    if (variable->carry == CARRY_FIXED) {
      variable->fixed = copy_array(lowering, loop->results.at[i], variable->fixed);
    } else if (variable->carry != CARRY_NOTHING) {
      flatten(lowering, &words, inits.at[i]);
    }
    if (variable->carry == CARRY_ALTERNATE) {
      VECTOR_PUSH(lowering->arena, &words, literal_bool(lowering->builder, false));
    }
  }
  return words;
}

static void bind_variables(Lowering *lowering, Variable *variables, Values values, Values words) {
  for (size_t i = 0; i < values.count; i++) {
    if (variables[i].carry == CARRY_NOTHING || variables[i].carry == CARRY_FIXED) {
      bind_array(lowering, values.at[i], variables[i].fixed);
    } else {
      bind_flattened(lowering, &words, values.at[i]);
    }
    if (variables[i].carry == CARRY_ALTERNATE) {
      variables[i].which = values_take(&words, 1).at[0];
    }
  }
}

// An array that still starts where it did is in none of the body's storage, and is not copied.
static Values alternate(Lowering *device, Value *parameter, Array next, Value *which) {
  Builder *builder = device->builder;
  const Region *body = builder->region;
  Values kept = NO_VALUES;
  flatten_array(device, &kept, next);
  VECTOR_PUSH(device->arena, &kept, which);
  Value *old_address = lowered_array(device, parameter).address;
  if_else(builder, if_begin(builder, emit_binary(builder, OP_EQ, next.address, old_address)), kept);

  Op *choice = if_begin(builder, which);
  Array spare = private_allocate(device, parameter, next.sizes, body);
  if_else(builder, choice, values_concat(device->arena, VALUES(spare.address), spare.strides));
  spare = private_allocate(device, parameter, next.sizes, body);
  Values place =
      body_end(builder, values_concat(device->arena, VALUES(spare.address), spare.strides));
  spare.address = place.at[0];
  spare.strides = values_drop(place, 1);
  thread_copy(device, spare, next);

  Values moved = NO_VALUES;
  flatten_array(device, &moved, spare);
  VECTOR_PUSH(device->arena, &moved, emit_unary(builder, OP_NOT, which));
  return body_end(builder, moved);
}

static bool gives_array(Op *op, void *state) {
  (void)state;
  return op->code != OP_VIEW && values_contain_array(op->results);
}

static Values end_iteration(Lowering *lowering, const Region *body, const Variable *variables) {
  Values parameters = loop_carried(body);
  Values words = NO_VALUES;
  Array *held = ARENA_ARRAY(lowering->arena, Array, parameters.count);
  for (size_t i = 0; i < parameters.count; i++) {
    Value *next = body->yields.at[i];
    if (variables[i].carry == CARRY_WORDS) {
      flatten(lowering, &words, next);
    } else if (variables[i].carry == CARRY_FIXED) {
      held[i] = lowered_array(lowering, next);
      if (!next->op || !op_is_segop(next->op)) {
        held[i] = copy_array(lowering, parameters.at[i], held[i]);
      }
    } else if (variables[i].carry == CARRY_ALTERNATE) {
      Values moved =
          alternate(lowering, parameters.at[i], lowered_array(lowering, next), variables[i].which);
      values_append(lowering->arena, &words, moved);
    }
  }
  // Only now is nothing read any more from the places that these overwrite.
  for (size_t i = 0; i < parameters.count; i++) {
    if (variables[i].carry == CARRY_FIXED) {
      copy_elements(lowering, variables[i].fixed, held[i]);
    }
  }
  // The next iteration overwrites the arrays that this one made.
  if (lowering->team && walk_op(body->parent, gives_array, NULL)) {
    team_barrier(lowering->team);
  }
  return words;
}

// The condition only borrows the carried arrays, whereas a region releases its parameters.
static void lower_condition(Lowering *lowering, Op *loop, const Region *condition,
                            Variable *variables) {
  bind_variables(lowering, variables, condition->parameters, region_begin(lowering->builder, loop));
  for (size_t i = 0; i < condition->parameters.count; i++) {
    if (value_is_array(condition->parameters.at[i])) {
      retain_array(lowering, lowered_array(lowering, condition->parameters.at[i]));
    }
  }
  lower_ops(lowering, condition);
  region_end(lowering->builder, lowered_all(lowering, condition->yields));
}

// Any other loop counts its iterations towards a poll, since modest ones multiply when they nest.
static bool is_short(const Op *loop) {
  return loop->code == OP_FOR && loop->operands.at[0]->kind == VALUE_LITERAL &&
         loop->operands.at[0]->bits <= POLL_PERIOD;
}

void lower_loop(Lowering *lowering, Op *loop) {
  Builder *builder = lowering->builder;
  const Region *body = loop_body(loop);
  Variable *variables = ARENA_ARRAY(lowering->arena, Variable, loop->results.count);
  Values inits = begin_variables(lowering, loop, variables);
  release_before_loop(lowering, loop);
  if (loop->code == OP_FOR) {
    for_begin(builder, lowered(lowering, loop->operands.at[0]), inits);
    rewrite_bind(&lowering->rewriter, body->parameters.at[0], builder->region->parameters.at[0]);
  } else {
    Op *lowered_loop = op_begin(builder, OP_WHILE, inits);
    lower_condition(lowering, lowered_loop, loop->regions.at[0], variables);
    region_begin(builder, lowered_loop);
  }
  bind_variables(lowering, variables, loop_carried(body), loop_carried(builder->region));
  if (!lowering->kernel && !is_short(loop)) {
    emit_unary(builder, OP_POLL, literal_i64(builder, POLL_PERIOD));
  }
  lower_ops(lowering, body);
  retain_yields(lowering, body);
  Values results = body_end(builder, end_iteration(lowering, body, variables));
  bind_variables(lowering, variables, loop->results, results);
}
