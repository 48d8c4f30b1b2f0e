// Rules for branches, loops and calls.
#include "tools/generate/grammar/grammar.h"

enum {
  MAX_TRIPS = 3
};

static void add_arm(Generator *generator, Op *op, Type type, size_t count) {
  Available outer = enter_scope(generator, 1);
  region_begin(&generator->builder, op);
  Values yields = list_of(generator, make_body(generator, type));
  while (yields.count < count) {
    VECTOR_PUSH(generator->arena, &yields, need(generator, type));
  }
  region_end(&generator->builder, yields);
  generator->scope = outer;
}

static bool is_entry_scalar(const Generator *generator, const Value *value, Type like) {
  (void)like;
  return !value_is_array(value) && value_region(value) == generator->builder.region->function->body;
}

// A scalar from `least` to `most`. Only control flow that is the same for a whole nest can be
// moved out of it, so half are made from the function's own scalars.
static Value *need_selector(Generator *generator, int64_t least, int64_t most) {
  Builder *builder = &generator->builder;
  Value *shared = chance(generator, 2) ? pick_value(generator, is_entry_scalar, (Type){0}) : NULL;
  if (!shared) {
    return need_between(generator, least, most);
  }
  pin(generator, true);
  Value *integer = emit_cast(builder, shared, SCALAR_I64);
  Value *wrapped = emit_immediate(builder, OP_MOD, integer, most - least + 1);
  Value *selector = emit_immediate(builder, OP_ADD, wrapped, least);
  pin(generator, false);
  return selector;
}

static Value *need_condition(Generator *generator) {
  if (chance(generator, 2)) {
    return need(generator, scalar_type(SCALAR_BOOL));
  }
  return emit_cast(&generator->builder, need_selector(generator, 0, 1), SCALAR_BOOL);
}

Value *make_branch(Generator *generator, Type type) {
  Builder *builder = &generator->builder;
  size_t count = chance(generator, 4) ? 2 : 1;
  bool is_match = chance(generator, 5);
  Value *selector = is_match ? need_selector(generator, 0, 2) : need_condition(generator);
  Op *op = op_begin(builder, is_match ? OP_MATCH : OP_IF, VALUES(selector));
  if (is_match) {
    op_add(builder->module, op, LABEL_CASES, VALUES(number(generator, 2), number(generator, 0)));
    add_arm(generator, op, type, count);
  }
  add_arm(generator, op, type, count);
  add_arm(generator, op, type, count);
  offer_all(generator, op_end(builder, op));
  return op->results.at[0];
}

static Values make_iteration(Generator *generator, Values carried) {
  for (size_t i = carried.count; i-- > 0;) {
    offer(generator, carried.at[i]);
  }
  Values next = NO_VALUES;
  for (size_t i = 0; i < carried.count; i++) {
    Type type = carried.at[i]->type;
    bool updates = type.sizes.count > 0 && chance(generator, 4);
    Value *value = updates ? make_update(generator, type)
                           : (i == 0 ? make_body(generator, type) : need(generator, type));
    VECTOR_PUSH(generator->arena, &next, value);
  }
  return next;
}

static Values emit_for(Generator *generator, Value *count, Values inits) {
  Builder *builder = &generator->builder;
  Op *loop = for_begin(builder, count, inits);
  Value *counter = offer(generator, loop_body(loop)->parameters.at[0]);
  map_put(&generator->ranges, counter, count);
  return body_end(builder, make_iteration(generator, loop_carried(loop_body(loop))));
}

static Values emit_while(Generator *generator, Value *count, Values inits) {
  Builder *builder = &generator->builder;
  Value *zero = literal_integer(builder, count->type.scalar, 0);
  Op *loop = op_begin(builder, OP_WHILE, values_concat(generator->arena, VALUES(zero), inits));
  Values tested = region_begin(builder, loop);
  Available outer = enter_scope(generator, 1);
  offer_all(generator, tested);
  Type condition = scalar_type(SCALAR_BOOL);
  Value *goes_on = chance(generator, 3) ? make(generator, condition) : literal_bool(builder, true);
  generator->scope = outer;
  pin(generator, true);
  Value *is_early = emit_binary(builder, OP_LT, tested.at[0], count);
  region_end(builder, VALUES(emit_and(builder, is_early, goes_on)));
  Values carried = region_begin(builder, loop);
  Value *next_counter = emit_immediate(builder, OP_ADD, offer(generator, carried.at[0]), 1);
  pin(generator, false);
  Values next = make_iteration(generator, values_drop(carried, 1));
  Values yields = values_concat(generator->arena, VALUES(next_counter), next);
  return values_drop(body_end(builder, yields), 1);
}

static Value *need_trip_count(Generator *generator, Type type, int64_t *bound) {
  if (!is_affordable(generator, type, MAX_TRIPS) || chance(generator, 3)) {
    Value *size = pick_size(generator, type);
    *bound = size_bound(generator, size);
    return size;
  }
  *bound = MAX_TRIPS;
  Value *count = need_selector(generator, chance(generator, 3) ? -1 : 1, MAX_TRIPS);
  return chance(generator, 4) ? emit_cast(&generator->builder, count, SCALAR_I32) : count;
}

Value *make_loop(Generator *generator, Type type) {
  int64_t bound = 0;
  Value *count = need_trip_count(generator, type, &bound);
  // A loop of launches costs the simulator far more than its elements do.
  if (generator->scope.repeats * bound > 100 && generator->depth < 3 && bound > 8) {
    return NULL;
  }
  Values inits = list_of(generator, need(generator, type));
  if (chance(generator, 3)) {
    Type second = chance(generator, 2) ? type : scalar_type(pick_scalar(generator, CLASS_DATA));
    VECTOR_PUSH(generator->arena, &inits, need(generator, second));
  }
  Available outer = enter_scope(generator, bound);
  Values results = (chance(generator, 3) ? emit_while : emit_for)(generator, count, inits);
  generator->scope = outer;
  offer_all(generator, results);
  return results.at[0];
}

// A function that is being made for one call.
typedef struct {
  Function *function;
  Values arguments;
  Map sizes; // From the caller's to the callee's.
} NewCallee;

// Sizes that the callee does not have yet become parameters.
static Type pass_type(Generator *generator, NewCallee *callee, Type type) {
  Type inner = {type.scalar, values_copy(generator->arena, type.sizes)};
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    Value *size = type.sizes.at[axis];
    if (size->kind != VALUE_LITERAL && !map_get(&callee->sizes, size)) {
      Value *parameter = function_add_parameter(&generator->builder, callee->function, size->type);
      map_put(&callee->sizes, size, offer_size(generator, parameter, size_bound(generator, size)));
      VECTOR_PUSH(generator->arena, &callee->arguments, size);
    }
    inner.sizes.at[axis] = size->kind == VALUE_LITERAL ? size : map_get(&callee->sizes, size);
  }
  return inner;
}

static void pass_argument(Generator *generator, NewCallee *callee, Value *argument) {
  Type type = pass_type(generator, callee, argument->type);
  offer(generator, function_add_parameter(&generator->builder, callee->function, type));
  VECTOR_PUSH(generator->arena, &callee->arguments, argument);
}

Value *make_call(Generator *generator, Type type) {
  Builder *builder = &generator->builder;
  Value *first = need(generator, pick_type(generator));
  Value *second = need(generator, type);
  Builder caller = *builder;
  Available outer = generator->scope;
  generator->scope = (Available){.repeats = outer.repeats};
  const char *name = arena_format(generator->arena, "f%zu", builder->module->functions.count);
  NewCallee callee = {function_begin(builder, name, LEVEL_SOURCE), .sizes.arena = generator->arena};
  callee.function->attributes.flags = chance(generator, 2) ? FLAG_NOINLINE : 0;
  pass_argument(generator, &callee, first);
  pass_argument(generator, &callee, second);
  Type result = pass_type(generator, &callee, type);
  function_add_result(builder, callee.function, result);
  region_end(builder, VALUES(make_body(generator, result)));
  *builder = caller;
  generator->scope = outer;
  Op *call = op_begin(builder, OP_CALL, callee.arguments);
  call->callee = callee.function;
  return op_end(builder, call).at[0];
}

static void bound_owned_sizes(Generator *generator, Value *result, Values alternatives) {
  for (size_t axis = 0; axis < value_rank(result); axis++) {
    int64_t bound = 0;
    for (size_t i = 0; i < alternatives.count; i++) {
      int64_t other = size_bound(generator, value_size(alternatives.at[i], axis));
      bound = other > bound ? other : bound;
    }
    if (value_owns_size(result, axis)) {
      set_bound(generator, value_size(result, axis), bound);
    }
  }
}

Value *make_uneven_branch(Generator *generator, Value *array) {
  Builder *builder = &generator->builder;
  Type row = type_row(array->type, 1);
  Type other = array_of(generator, pick_size(generator, row), row);
  Op *branch = if_begin(builder, need_condition(generator));
  Available outer = enter_scope(generator, 1);
  Value *made = make_body(generator, other);
  generator->scope = outer;
  if_else(builder, branch, VALUES(made));
  Value *result = body_end(builder, VALUES(array)).at[0];
  bound_owned_sizes(generator, result, VALUES(made, array));
  return result;
}

// A loop that adds a row to the array in each iteration.
Value *make_growing_loop(Generator *generator, Value *array) {
  Builder *builder = &generator->builder;
  if (!is_affordable(generator, array->type, (int64_t)MAX_TRIPS * MAX_TRIPS)) {
    return array;
  }
  int64_t bound = size_bound(generator, value_size(array, 0)) + MAX_TRIPS;
  Op *loop = for_begin(builder, need_selector(generator, 0, MAX_TRIPS), VALUES(array));
  Value *carried = loop_carried(loop_body(loop)).at[0];
  value_own_size(builder->module, carried, 0);
  Available outer = enter_scope(generator, MAX_TRIPS);
  offer_size(generator, value_size(carried, 0), bound);
  offer_all(generator, loop_body(loop)->parameters);
  Value *kept = make_body(generator, carried->type);
  Value *added =
      need(generator, array_of(generator, number(generator, 1), type_row(array->type, 1)));
  generator->scope = outer;
  Value *result = body_end(builder, VALUES(emit(builder, OP_CONCAT, VALUES(kept, added)))).at[0];
  set_bound(generator, value_size(result, 0), bound);
  return result;
}
