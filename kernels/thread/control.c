// Lowers the user's branches and loops. An array passes through them as its *words*: its buffer,
// address, sizes and strides. So merging views copies nothing.
#include "kernels/thread/statements.h"

#include "ir/walk.h"

enum {
  MAX_UNROLLED_OPS = 128,
  // The backend unrolls a loop of up to this literal count by itself.
  MAX_LITERAL_TURNS = 64,
};

static Values array_words(Lowering *lowering, Array array) {
  Values words = values_repeat(lowering->arena, array.buffer, lowering->host != NULL);
  values_append(lowering->arena, &words, VALUES(array.address));
  values_append(lowering->arena, &words, array.sizes);
  values_append(lowering->arena, &words, array.strides);
  return words;
}

static Array take_array(Lowering *lowering, Values *words, Type type) {
  Array array = {.scalar = type.scalar};
  array.buffer = lowering->host ? values_take(words, 1).at[0] : NULL;
  array.address = values_take(words, 1).at[0];
  array.sizes = values_take(words, type.sizes.count);
  array.strides = values_take(words, type.sizes.count);
  return array;
}

static void append_words(Lowering *lowering, Values *words, Value *value) {
  if (value_is_array(value)) {
    values_append(lowering->arena, words, array_words(lowering, lowered_array(lowering, value)));
  } else {
    VECTOR_PUSH(lowering->arena, words, lowered(lowering, value));
  }
}

static void bind_next_words(Lowering *lowering, Values *words, Value *value) {
  if (value_is_array(value)) {
    bind_array(lowering, value, take_array(lowering, words, value->type));
  } else {
    bind_scalar(lowering, value, values_take(words, 1).at[0]);
  }
}

void bind_words(Lowering *lowering, Values values, Values words) {
  for (size_t i = 0; i < values.count; i++) {
    bind_next_words(lowering, &words, values.at[i]);
  }
}

Values lower_arm(Lowering *lowering, const Region *arm) {
  lower_ops(lowering, arm);
  retain_yields(lowering, arm);
  Values words = NO_VALUES;
  for (size_t i = 0; i < arm->yields.count; i++) {
    append_words(lowering, &words, arm->yields.at[i]);
  }
  return words;
}

// This makes an `if` even of a literal condition, since a team may add to that; see kernels/team/.
void lower_if(Lowering *lowering, Op *branch) {
  Builder *builder = lowering->builder;
  Op *lowered_branch = if_begin(builder, lowered(lowering, branch->operands.at[0]));
  if_else(builder, lowered_branch, lower_arm(lowering, branch->regions.at[0]));
  Values words = body_end(builder, lower_arm(lowering, branch->regions.at[1]));
  bind_words(lowering, branch->results, words);
}

// `places` has an array for each result that is gathered, and one without an address for the rest.
static Values lower_arm_in_thread(Kernel *k, const Region *arm, const Array *places) {
  lower_ops(k->lowering, arm);
  Values words = NO_VALUES;
  for (size_t i = 0; i < arm->yields.count; i++) {
    if (places[i].address) {
      thread_copy(k, places[i], lowered_array(k, arm->yields.at[i]));
    } else {
      append_words(k->lowering, &words, arm->yields.at[i]);
    }
  }
  return words;
}

void lower_if_in_thread(Kernel *k, Op *branch) {
  Builder *builder = k->builder;
  Values results = branch->results;
  Array *places = ARENA_ARRAY(k->arena, Array, results.count);
  for (size_t i = 0; i < results.count; i++) {
    if (branch_gathers_result(branch, i)) {
      places[i] = private_allocate(k, results.at[i], results.at[i]->type.sizes, builder->region);
    }
  }
  Op *lowered_branch = if_begin(builder, lowered(k, branch->operands.at[0]));
  if_else(builder, lowered_branch, lower_arm_in_thread(k, branch->regions.at[0], places));
  Values words = body_end(builder, lower_arm_in_thread(k, branch->regions.at[1], places));
  for (size_t i = 0; i < results.count; i++) {
    if (places[i].address) {
      bind_array(k->lowering, results.at[i], places[i]);
    } else {
      bind_next_words(k->lowering, &words, results.at[i]);
    }
  }
}

Array reuse_or_copy(Lowering *lowering, Value *condition, const Value *like, Array array) {
  Array result = array;
  Values words = NO_VALUES;
  IF (lowering->builder, condition, VAR(words)) {
    retain_array(lowering, array);
    words = array_words(lowering, array);
  } else {
    result = copy_array(lowering, like, array);
    words = array_words(lowering, result);
  }
  // Words lose what is known of an array, so they are used only where there really are two arms.
  if (condition->kind != VALUE_LITERAL) {
    result = take_array(lowering, &words, like->type);
    result.sizes = array.sizes;
  }
  return result;
}

// One of the values that a loop carries.
typedef struct {
  Carry carry;
  Array fixed;  // For CARRY_NOTHING and CARRY_FIXED.
  Value *which; // For CARRY_ALTERNATE: the bool that names the place to copy to.
} Carried;

static Carry choose_carry(const Lowering *lowering, Op *loop, size_t position) {
  const Value *parameter = loop_carried(loop_body(loop)).at[position];
  if (!lowering->executor->choose_carry || !value_is_array(parameter)) {
    return CARRY_WORDS;
  }
  return loop_updates_in_place(loop, position) ? CARRY_NOTHING
                                               : lowering->executor->choose_carry(loop, parameter);
}

// Decides how each value is carried, and gives the lowered loop's initial values.
static Values begin_carrying(Lowering *lowering, Op *loop, Carried *carried) {
  Values inits = loop_inits(loop);
  Values words = NO_VALUES;
  for (size_t i = 0; i < inits.count; i++) {
    Carry carry = carried[i].carry = choose_carry(lowering, loop, i);
    if (value_is_array(inits.at[i])) {
      carried[i].fixed = lowered_array(lowering, inits.at[i]);
      retain_array(lowering, carried[i].fixed);
    }
    if (carry == CARRY_FIXED) {
      carried[i].fixed = copy_array(lowering, loop->results.at[i], carried[i].fixed);
    } else if (carry != CARRY_NOTHING) {
      append_words(lowering, &words, inits.at[i]);
    }
    if (carry == CARRY_ALTERNATE) {
      VECTOR_PUSH(lowering->arena, &words, boolean(lowering->builder, false));
    }
  }
  return words;
}

static void bind_carried(Lowering *lowering, Carried *carried, Values values, Values words) {
  for (size_t i = 0; i < values.count; i++) {
    if (carried[i].carry == CARRY_NOTHING || carried[i].carry == CARRY_FIXED) {
      bind_array(lowering, values.at[i], carried[i].fixed);
    } else {
      bind_next_words(lowering, &words, values.at[i]);
    }
    if (carried[i].carry == CARRY_ALTERNATE) {
      carried[i].which = values_take(&words, 1).at[0];
    }
  }
}

// Moves the next value of a parameter to one of two spare places, and gives its words and then the
// next `which`. An array that still starts where it did is in none of the body's storage, and
// stays.
static Values alternate(Kernel *k, Value *parameter, Array next, Value *which) {
  const Region *body = k->builder->region;
  Values words = NO_VALUES;
  IF (k, eq(k, next.address, lowered_array(k, parameter).address), VAR(words), VAR(which)) {
    words = array_words(k->lowering, next);
  } else {
    Array spare = {0};
    // The two arms are two sites in the code, and so get two places.
    // NOLINTNEXTLINE(bugprone-branch-clone)
    IF (k, which, VAR(spare.address), VAR(spare.strides)) {
      spare = private_allocate(k, parameter, next.sizes, body);
    } else {
      spare = private_allocate(k, parameter, next.sizes, body);
    }
    thread_copy(k, spare, next);
    words = array_words(k->lowering, spare);
    which = is_false(k, which);
  }
  return values_concat(k->arena, words, VALUES(which));
}

// Gives the lowered body's yields.
static Values carry_on(Lowering *lowering, const Region *body, const Carried *carried) {
  Values parameters = loop_carried(body);
  Values words = NO_VALUES;
  Array *held = ARENA_ARRAY(lowering->arena, Array, parameters.count);
  for (size_t i = 0; i < parameters.count; i++) {
    Value *next = body->yields.at[i];
    if (carried[i].carry == CARRY_WORDS) {
      append_words(lowering, &words, next);
    } else if (carried[i].carry == CARRY_FIXED) {
      // What a segop has made is no view of a fixed place. Anything else might be.
      held[i] = lowered_array(lowering, next);
      if (!next->op || !op_is_segop(next->op)) {
        held[i] = copy_array(lowering, parameters.at[i], held[i]);
      }
    } else if (carried[i].carry == CARRY_ALTERNATE) {
      Values moved = alternate(lowering->kernel, parameters.at[i], lowered_array(lowering, next),
                               carried[i].which);
      values_append(lowering->arena, &words, moved);
    }
  }
  // Only now is nothing read any more from the places that these overwrite.
  for (size_t i = 0; i < parameters.count; i++) {
    if (carried[i].carry == CARRY_FIXED) {
      lowering->executor->copy(lowering, carried[i].fixed, held[i]);
    }
  }
  return words;
}

// The condition only borrows the carried arrays, whereas a region releases its parameters.
static void lower_condition(Lowering *lowering, Op *loop, const Region *condition,
                            Carried *carried) {
  bind_carried(lowering, carried, condition->parameters, region_begin(lowering->builder, loop));
  for (size_t i = 0; i < condition->parameters.count; i++) {
    if (value_is_array(condition->parameters.at[i])) {
      retain_array(lowering, lowered_array(lowering, condition->parameters.at[i]));
    }
  }
  lower_ops(lowering, condition);
  region_end(lowering->builder, lowered_all(lowering, condition->yields));
}

static void run_hook(void (*hook)(Lowering *lowering, Op *loop), Lowering *lowering, Op *loop) {
  if (hook) {
    hook(lowering, loop);
  }
}

static bool is_more_than_a_step(const Op *op) {
  bool is_plain = opcode_is_scalar(op->code) || op->code == OP_INDEX || op->code == OP_UPDATE ||
                  op_is_guard(op);
  return !is_plain || op_calls_library(op);
}

// How many iterations a thread takes at once. It is 1 unless the body is light and straight.
static size_t choose_unrolling(const Lowering *lowering, const Op *loop) {
  const Region *body = loop_body(loop);
  if (lowering->unrolling <= 1 || loop->code != OP_FOR || region_holds(body, is_more_than_a_step)) {
    return 1;
  }
  const Value *count = loop->operands.at[0];
  size_t factor =
      count->kind == VALUE_LITERAL && count->bits <= MAX_LITERAL_TURNS ? 1 : lowering->unrolling;
  while (factor > 1 && factor * region_op_count(body) > MAX_UNROLLED_OPS) {
    factor /= 2;
  }
  return factor;
}

// Iterations from `first` on, of a `for` whose body is light.
static Values lower_steps(Lowering *lowering, const Region *body, Carried *carried, Value *first,
                          Value *count, Values words) {
  Builder *builder = lowering->builder;
  REPEAT (builder, step, count, VAR(words)) {
    bind_scalar(lowering, body->parameters.at[0], add(builder, first, step));
    bind_carried(lowering, carried, loop_carried(body), words);
    lower_ops(lowering, body);
    words = carry_on(lowering, body, carried);
  }
  return words;
}

// Rounds of a literal count, which the backend unrolls, and then the iterations that are left.
static Values lower_in_rounds(Lowering *lowering, const Op *loop, Carried *carried, Values words,
                              size_t factor) {
  Builder *builder = lowering->builder;
  Value *count = max(builder, lowered(lowering, loop->operands.at[0]), 0);
  Value *whole = round_down(builder, count, factor);
  Value *first = cast(builder, 0, count->type.scalar);
  FOR_FROM (builder, first, whole, factor, VAR(words)) {
    words = lower_steps(lowering, loop_body(loop), carried, first,
                        cast(builder, factor, count->type.scalar), words);
  }
  return lower_steps(lowering, loop_body(loop), carried, whole, sub(builder, count, whole), words);
}

void lower_loop(Lowering *lowering, Op *loop) {
  Builder *builder = lowering->builder;
  const Executor *executor = lowering->executor;
  const Region *body = loop_body(loop);
  Carried *carried = ARENA_ARRAY(lowering->arena, Carried, loop->results.count);
  Values inits = begin_carrying(lowering, loop, carried);
  size_t factor = choose_unrolling(lowering, loop);
  if (factor > 1) {
    Values words = lower_in_rounds(lowering, loop, carried, inits, factor);
    bind_carried(lowering, carried, loop->results, words);
    return;
  }
  run_hook(executor->before_loop, lowering, loop);
  if (loop->code == OP_FOR) {
    for_begin(builder, lowered(lowering, loop->operands.at[0]), inits);
    bind_scalar(lowering, body->parameters.at[0], builder->region->parameters.at[0]);
  } else {
    Op *lowered_loop = op_begin(builder, OP_WHILE, inits);
    lower_condition(lowering, lowered_loop, loop->regions.at[0], carried);
    region_begin(builder, lowered_loop);
  }
  bind_carried(lowering, carried, loop_carried(body), loop_carried(builder->region));
  run_hook(executor->begin_iteration, lowering, loop);
  lower_ops(lowering, body);
  retain_yields(lowering, body);
  Values yields = carry_on(lowering, body, carried);
  run_hook(executor->end_iteration, lowering, loop);
  bind_carried(lowering, carried, loop->results, body_end(builder, yields));
}
