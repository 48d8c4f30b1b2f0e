// Lowers accumulators. Where the operator is one op for each value, a contribution to one that
// threads share is an atomic instruction or a compare-and-swap loop for each. Any other operator is
// such a loop if it is on one scalar, and otherwise takes a lock.
#include "passes/lower/team.h"

#include "ir/walk.h"

enum {
  MIN_UNFLUSHED_BITS = (127 - 101) << 23, // 2^-101, as an f32.
  // About as many as the largest device runs threads, so that different bins seldom meet at one.
  DEVICE_LOCK_COUNT = 1 << 18,
};

static bool has_atomic(Opcode code, Scalar scalar) {
  if (scalar_bytes(scalar) < 4) {
    return false;
  }
  if (scalar_is(scalar, CLASS_FLOAT)) {
    return code == OP_ADD;
  }
  return code == OP_ADD || code == OP_MIN || code == OP_MAX || code == OP_AND || code == OP_OR ||
         code == OP_XOR;
}

static const Op *separable_op(const Op *open, size_t position) {
  const Op *op = operator_component(op_operator(open), position);
  return op && op_has_trait(op, TRAIT_COMMUTES) ? op : NULL;
}

static bool is_separable(const Op *open) {
  for (size_t i = 0; i < op_inputs(open).count; i++) {
    if (!separable_op(open, i)) {
      return false;
    }
  }
  return !region_can_fail_or_exhaust(op_operator(open));
}

bool accumulator_needs_locks(const Op *open) {
  Values results = op_operator(open)->yields;
  return !is_separable(open) && (results.count > 1 || value_is_array(results.at[0]));
}

bool accumulator_is_idempotent(const Op *open) {
  for (size_t i = 0; op_operator(open) && i < op_inputs(open).count; i++) {
    const Op *op = separable_op(open, i);
    if (!op ||
        (op->code != OP_MIN && op->code != OP_MAX && op->code != OP_AND && op->code != OP_OR)) {
      return false;
    }
  }
  return true;
}

// Bins in shared memory have the same addresses in every block, so all teams would queue for the
// same few of the device's locks.
static void make_bin_locks(Team *team, Accumulator *accumulator) {
  Builder *builder = team->kernel->device->builder;
  size_t axes = op_index_count(accumulator->open);
  Values sizes = op_inputs(accumulator->open).at[0]->type.sizes;
  Array locks = team_allocate(team, (Type){SCALAR_U32, values_slice(sizes, 0, axes)},
                              values_slice(accumulator->destinations[0].sizes, 0, axes));
  Value *count = emit_cast(builder, emit_product(builder, locks.sizes), SCALAR_I32);
  Range range = range_begin(builder, team->lane, count, team->size, NO_VALUES);
  emit_store(builder, emit_offset(builder, locks.address, range.counter, SCALAR_U32),
             VALUES(literal_integer(builder, SCALAR_U32, 0)));
  range_end(builder, &range, NO_VALUES);
  accumulator->bin_locks = locks;
}

static void share_in_team(Team *team, Accumulator *accumulator) {
  const Op *open = accumulator->open;
  accumulator->is_shared = accumulator->is_in_block = true;
  for (size_t i = 0; i < op_inputs(open).count; i++) {
    accumulator->destinations[i].is_contended = !op_operator(open);
    // Compare-and-swap would take the whole word, part of which may be past the array's end.
    if (op_operator(open) && scalar_bytes(accumulator->destinations[i].scalar) < sizeof(uint32_t)) {
      team->obstacle = "it has a histogram of elements narrower than 32 bits";
    }
  }
  if (op_operator(open) && region_can_fail(op_operator(open))) {
    team->obstacle = "an operator in it can fail";
  }
  if (op_operator(open) && accumulator_needs_locks(open)) {
    make_bin_locks(team, accumulator);
  }
  team_barrier(team);
}

void lower_open(Lowering *lowering, Op *open) {
  Values destinations = op_inputs(open);
  Accumulator *accumulator = ARENA_NEW(lowering->arena, Accumulator);
  accumulator->open = open;
  accumulator->destinations = ARENA_ARRAY(lowering->arena, Array, destinations.count);
  for (size_t i = 0; i < destinations.count; i++) {
    accumulator->destinations[i] = lowered_array(lowering, destinations.at[i]);
    retain_array(lowering, accumulator->destinations[i]);
  }
  if (lowering->team) {
    share_in_team(lowering->team, accumulator);
  }
  map_put(&lowering->accumulators, open->results.at[0], accumulator);
}

void lower_close(Lowering *lowering, Op *close) {
  const Accumulator *accumulator = map_get(&lowering->accumulators, close->operands.at[0]);
  for (size_t i = 0; i < close->results.count; i++) {
    Array array = accumulator->destinations[i];
    array.is_contended = false;
    bind_array(lowering, close->results.at[i], array);
  }
  if (lowering->team) {
    team_barrier(lowering->team);
  }
}

// One contribution whose indices are in range.
typedef struct {
  Lowering *device;
  Accumulator *accumulator;
  const Region *operator;
  Values indices;
  Values values; // At the segop level.
  Array *targets;
} Contribution;

// Opens the region that is given the target's old value.
static Values swap_begin(Builder *builder, Array target) {
  Op *update = op_begin(builder, OP_ATOMIC_UPDATE, VALUES(target.address));
  op_add(builder->module, update, LABEL_TYPE, VALUES(module_type(builder->module, target.scalar)));
  return region_begin(builder, update);
}

static void swap_with_op(Builder *builder, Array target, Opcode code, Value *value) {
  Value *old = swap_begin(builder, target).at[0];
  body_end(builder, VALUES(emit_binary(builder, code, old, value)));
}

// In global memory the instruction flushes subnormals. That cannot show when it adds 2^-101 or
// more: a subnormal is then lost in the rounding anyway, and no sum is one.
static void add_keeping_subnormals(Builder *builder, Array target, Value *value) {
  Value *least = module_literal(builder->module, SCALAR_F32, MIN_UNFLUSHED_BITS);
  Op *tiny =
      if_begin(builder, emit_binary(builder, OP_LT, emit_unary(builder, OP_ABS, value), least));
  swap_with_op(builder, target, OP_ADD, value);
  if_else(builder, tiny, NO_VALUES);
  emit_atomic(builder, target.address, "add", value);
  body_end(builder, NO_VALUES);
}

static void combine_separately(const Contribution *contribution) {
  Builder *builder = contribution->device->builder;
  for (size_t i = 0; i < contribution->values.count; i++) {
    Array target = contribution->targets[i];
    Value *value = lowered(contribution->device, contribution->values.at[i]);
    const Op *op = separable_op(contribution->accumulator->open, i);
    if (!has_atomic(op->code, target.scalar)) {
      swap_with_op(builder, target, op->code, value);
    } else if (target.scalar == SCALAR_F32 && !contribution->accumulator->is_in_block) {
      add_keeping_subnormals(builder, target, value);
    } else {
      emit_atomic(builder, target.address, op_name(op), value);
    }
  }
}

static void combine_by_swapping(const Contribution *contribution) {
  Lowering *device = contribution->device;
  Builder *builder = device->builder;
  Values old = swap_begin(builder, contribution->targets[0]);
  Values values = lowered_all(device, contribution->values);
  body_end(builder,
           apply_operator(device, contribution->operator, contribution->indices, old, values));
}

static void overwrite(const Contribution *contribution, size_t position, Value *value) {
  Lowering *device = contribution->device;
  Array target = contribution->targets[position];
  if (value_is_array(value)) {
    thread_copy(device, target, lowered_array(device, value));
  } else {
    array_store(device->builder, target, lowered(device, value));
  }
}

// For a thread that has the targets to itself. The left operands are copies, since the results may
// be views of them.
static void combine_alone(const Contribution *contribution) {
  Lowering *device = contribution->device;
  const Region *operator = contribution->operator;
  size_t count = contribution->values.count;
  Values operands = values_drop(operator->parameters, contribution->indices.count);
  rewrite_bind_all(&device->rewriter,
                   values_slice(operator->parameters, 0, contribution->indices.count),
                   contribution->indices);
  for (size_t i = 0; i < count; i++) {
    Array target = contribution->targets[i];
    Value *value = contribution->values.at[i];
    if (value_is_array(value)) {
      bind_array(device, operands.at[i], copy_array(device, operands.at[i], target));
      bind_array(device, operands.at[count + i], lowered_array(device, value));
    } else {
      Value *old = emit_load(device->builder, target.address, target.scalar);
      rewrite_bind(&device->rewriter, operands.at[i], old);
      rewrite_bind(&device->rewriter, operands.at[count + i], lowered(device, value));
    }
  }
  lower_ops(device, operator);
  for (size_t i = 0; i < count; i++) {
    overwrite(contribution, i, operator->yields.at[i]);
  }
}

static Value *find_lock(const Contribution *contribution) {
  Kernel *kernel = contribution->device->kernel;
  Builder *builder = contribution->device->builder;
  Accumulator *accumulator = contribution->accumulator;
  if (accumulator->bin_locks.address) {
    return array_part(builder, accumulator->bin_locks, contribution->indices).address;
  }
  if (!accumulator->locks) {
    // Made ahead of everything, so that each later contribution can use it too.
    Builder here = *builder;
    *builder = builder_at_start(builder);
    accumulator->locks = kernel_counters(kernel, literal_i64(builder, DEVICE_LOCK_COUNT));
    accumulator->lock_count = DEVICE_LOCK_COUNT;
    *builder = here;
  }
  // Bins share locks by their addresses.
  Array target = contribution->targets[0];
  Value *address = emit_bitcast(builder, target.address, SCALAR_U64);
  Value *bin = emit_immediate(builder, OP_DIV, address, (int64_t)scalar_bytes(target.scalar));
  Value *slot = emit_immediate(builder, OP_AND, bin, accumulator->lock_count - 1);
  return emit_offset(builder, accumulator->locks, slot, SCALAR_U32);
}

static void combine_under_lock(const Contribution *contribution) {
  Builder *builder = contribution->device->builder;
  Value *lock = find_lock(contribution);
  region_begin(builder, op_begin(builder, OP_LOCKED, VALUES(lock)));
  // A failure must not leave with the lock held.
  region_begin(builder, op_begin(builder, OP_ATTEMPT, NO_VALUES));
  combine_alone(contribution);
  body_end(builder, NO_VALUES);
  body_end(builder, NO_VALUES);
}

static void combine(const Contribution *contribution) {
  Lowering *device = contribution->device;
  const Op *open = contribution->accumulator->open;
  // A thread that holds a bin's lock must not have to wait for its turn at the heap.
  bool makes_arrays =
      values_contain_array(contribution->values) || region_needs_scratch(contribution->operator);
  Op *attempt = makes_arrays && !device->kernel->turn ? attempt_begin(device, NO_VALUES) : NULL;
  if (!contribution->accumulator->is_shared) {
    combine_alone(contribution);
  } else if (is_separable(open)) {
    combine_separately(contribution);
  } else if (accumulator_needs_locks(open)) {
    combine_under_lock(contribution);
  } else {
    combine_by_swapping(contribution);
  }
  if (attempt) {
    attempt_end(device, attempt, NO_VALUES);
  }
}

void contribute_at(Lowering *device, Accumulator *accumulator, Values indices, Values values) {
  Contribution contribution = {.device = device,
                               .accumulator = accumulator,
                               .operator = op_operator(accumulator->open),
                               .indices = indices,
                               .values = values,
                               .targets = ARENA_ARRAY(device->arena, Array, values.count)};
  for (size_t i = 0; i < values.count; i++) {
    contribution.targets[i] = array_part(device->builder, accumulator->destinations[i], indices);
  }
  if (contribution.operator) {
    combine(&contribution);
    return;
  }
  for (size_t i = 0; i < values.count; i++) {
    overwrite(&contribution, i, values.at[i]);
  }
}

static void contribute_privately_if_preferred(Lowering *device, Accumulator *accumulator,
                                              Values indices, Values values) {
  if (!accumulator->prefers_private) {
    contribute_at(device, accumulator, indices, values);
    return;
  }
  Op *choice = if_begin(device->builder, accumulator->prefers_private);
  contribute_at(device, accumulator->private, indices, values);
  if_else(device->builder, choice, NO_VALUES);
  contribute_at(device, accumulator, indices, values);
  body_end(device->builder, NO_VALUES);
}

void lower_contribute(Lowering *lowering, Op *contribute) {
  Builder *builder = lowering->builder;
  Accumulator *accumulator = map_get(&lowering->accumulators, contribute->operands.at[0]);
  Values indices = lowered_all(lowering, op_group(contribute, LABEL_AT));
  Values values = op_group(contribute, LABEL_VALUES);
  if (accumulator->streak) {
    streak_contribute(lowering, accumulator, indices, lowered_all(lowering, values));
  } else if (!accumulator->is_shared || !lowering->kernel->skips_contributions) {
    Op *guard = if_begin(builder, array_holds(builder, accumulator->destinations[0], indices));
    contribute_privately_if_preferred(lowering, accumulator, indices, values);
    if_end_void(builder, guard);
  }
}
