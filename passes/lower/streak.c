// Merges contributions with equal keys before they reach memory, where they would queue. A thread
// holds back its latest one, and combines those that follow with it while the key stays the same.
// When it lets go, the lanes of its warp with that key merge too.
#include "passes/lower/lower.h"

#include "ir/walk.h"

// Variables of the thread. An index out of range holds nothing.
struct Streak {
  Value *has_equal_keys; // For a probe, which has none of the others.
  Values indices;
  Values values;
  Values neutral;
};

static Values variables_new(Lowering *device, Values initial) {
  Builder *builder = device->builder;
  Values variables = NO_VALUES;
  for (size_t i = 0; i < initial.count; i++) {
    Value *variable = emit_unary(builder, OP_LOCAL, literal_i64(builder, sizeof(uint64_t)));
    emit_store(builder, variable, values_slice(initial, i, 1));
    VECTOR_PUSH(device->arena, &variables, variable);
  }
  return variables;
}

static Values variables_get(Lowering *device, Values variables, Values like) {
  Values values = NO_VALUES;
  for (size_t i = 0; i < variables.count; i++) {
    Value *value = emit_load(device->builder, variables.at[i], like.at[i]->type.scalar);
    VECTOR_PUSH(device->arena, &values, value);
  }
  return values;
}

static void variables_set(Lowering *device, Values variables, Values values) {
  for (size_t i = 0; i < variables.count; i++) {
    emit_store(device->builder, variables.at[i], values_slice(values, i, 1));
  }
}

static Values merge_lanes(Lowering *device, Accumulator *accumulator, Values indices,
                          Values values) {
  Builder *builder = device->builder;
  Value *address = array_element(builder, accumulator->destinations[0], indices);
  Value *key = emit_bitcast(builder, address, SCALAR_U64);
  Op *merge = op_begin(builder, OP_MERGE_EQUAL, values);
  op_add(builder->module, merge, LABEL_AT, VALUES(key));
  Values operands = region_begin(builder, merge);
  return body_end(builder, apply_operator(device, op_operator(accumulator->open), indices,
                                          values_slice(operands, 0, values.count),
                                          values_drop(operands, values.count)));
}

static void let_go(Lowering *device, Accumulator *accumulator, Values indices, Values values) {
  Builder *builder = device->builder;
  Op *holds = if_begin(builder, array_holds(builder, accumulator->destinations[0], indices));
  Values merged = merge_lanes(device, accumulator, indices, values);
  if (accumulator->streak->has_equal_keys) {
    emit_store(builder, accumulator->streak->has_equal_keys, values_slice(merged, 1, 1));
  } else {
    Op *leads = if_begin(builder, merged.at[0]);
    contribute_at(device, accumulator, indices, values_drop(merged, 2));
    if_end_void(builder, leads);
  }
  if_end_void(builder, holds);
}

void streak_contribute(Lowering *device, Accumulator *accumulator, Values indices, Values values) {
  Builder *builder = device->builder;
  const Streak *streak = accumulator->streak;
  const Region *operator = op_operator(accumulator->open);
  if (streak->has_equal_keys) {
    let_go(device, accumulator, indices, values);
    return;
  }
  Values held_indices = variables_get(device, streak->indices, indices);
  Values held = variables_get(device, streak->values, values);
  // Only an operator that can do no harm may see what is out of range.
  Value *is_same = region_contains_trait(operator, TRAIT_UNSAFE | TRAIT_DIVIDES)
                       ? array_holds(builder, accumulator->destinations[0], indices)
                       : literal_bool(builder, true);
  for (size_t axis = 0; axis < indices.count; axis++) {
    Value *agrees = emit_binary(builder, OP_EQ, indices.at[axis], held_indices.at[axis]);
    is_same = emit_and(builder, is_same, agrees);
  }
  Op *continues = if_begin(builder, is_same);
  if_else(builder, continues, apply_operator(device, operator, indices, held, values));
  let_go(device, accumulator, held_indices, held);
  variables_set(device, streak->indices, indices);
  variables_set(device, streak->values, body_end(builder, values));
}

static Accumulator *accumulator_of(Kernel *kernel, const Value *handle) {
  return map_get(&kernel->device->accumulators, handle);
}

void probe_begin(Kernel *kernel, Values handles) {
  Lowering *device = kernel->device;
  kernel->skips_contributions = true;
  for (size_t i = 0; i < handles.count; i++) {
    Streak *streak = accumulator_of(kernel, handles.at[i])->streak =
        ARENA_NEW(device->arena, Streak);
    streak->has_equal_keys =
        variables_new(device, VALUES(literal_bool(device->builder, false))).at[0];
  }
}

Value *probe_end(Kernel *kernel, Values handles) {
  Builder *builder = kernel->device->builder;
  kernel->skips_contributions = false;
  Value *has_any = literal_bool(builder, false);
  for (size_t i = 0; i < handles.count; i++) {
    Accumulator *accumulator = accumulator_of(kernel, handles.at[i]);
    Value *has_some = emit_load(builder, accumulator->streak->has_equal_keys, SCALAR_BOOL);
    has_any = emit_or(builder, has_any, has_some);
    accumulator->streak = NULL;
  }
  return has_any;
}

static Values no_indices(Lowering *device, const Accumulator *accumulator) {
  size_t rank = accumulator->destinations[0].sizes.count;
  return values_repeat(device->arena, literal_i64(device->builder, -1), rank);
}

void streaks_begin(Kernel *kernel, Values handles) {
  Lowering *device = kernel->device;
  for (size_t i = 0; i < handles.count; i++) {
    Accumulator *accumulator = accumulator_of(kernel, handles.at[i]);
    Streak *streak = accumulator->streak = ARENA_NEW(device->arena, Streak);
    Values neutral = lowered_all(kernel->host, op_group(accumulator->open, LABEL_INIT));
    streak->neutral = kernel_import_all(kernel, neutral);
    streak->indices = variables_new(device, no_indices(device, accumulator));
    streak->values = variables_new(device, streak->neutral);
  }
}

void streaks_end(Kernel *kernel, Values handles) {
  Lowering *device = kernel->device;
  for (size_t i = 0; i < handles.count; i++) {
    Accumulator *accumulator = accumulator_of(kernel, handles.at[i]);
    const Streak *streak = accumulator->streak;
    Values indices = variables_get(device, streak->indices, no_indices(device, accumulator));
    let_go(device, accumulator, indices, variables_get(device, streak->values, streak->neutral));
    accumulator->streak = NULL;
  }
}
