// Lowers contributions to accumulators. Where threads share one, its operator decides how:
//
//   atomicAdd(&bin, value);                            // one commutative op for each value
//   while (!CAS(&bin, old = bin, op(old, value)));     // any other operator on one scalar
//   lock(key); bin = op(bin, value); unlock(key);      // the rest
#include "kernels/thread/accumulate.h"

#include "kernels/thread/statements.h"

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
  return !may_fail_in_kernel(op_operator(open));
}

bool accumulator_needs_locks(const Op *open) {
  Values results = op_operator(open)->yields;
  return !is_separable(open) && (results.count > 1 || value_is_array(results.at[0]));
}

bool accumulator_has_atomics(const Op *open) {
  for (size_t i = 0; i < op_inputs(open).count; i++) {
    if (!is_separable(open) ||
        !has_atomic(separable_op(open, i)->code, open->operands.at[i]->type.scalar)) {
      return false;
    }
  }
  return true;
}

bool accumulator_is_idempotent(const Op *open) {
  if (op_has_flag(open, FLAG_LENT)) {
    return false;
  }
  for (size_t i = 0; op_operator(open) && i < op_inputs(open).count; i++) {
    const Op *op = separable_op(open, i);
    if (!op ||
        (op->code != OP_MIN && op->code != OP_MAX && op->code != OP_AND && op->code != OP_OR)) {
      return false;
    }
  }
  return true;
}

Accumulator *accumulator_of(const Lowering *lowering, const Value *handle) {
  return map_get(&lowering->accumulators, handle);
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
  map_put(&lowering->accumulators, open->results.at[0], accumulator);
}

void lower_close(Lowering *lowering, Op *close) {
  const Accumulator *accumulator = accumulator_of(lowering, close->operands.at[0]);
  for (size_t i = 0; i < close->results.count; i++) {
    Array array = accumulator->destinations[i];
    array.is_contended = false;
    bind_array(lowering, close->results.at[i], array);
  }
}

// One contribution whose indices are in range.
typedef struct {
  Accumulator *accumulator;
  const Region *operator;
  Values indices;
  Values values; // At the segop level.
  Array *bins;   // One for each value.
} Contribution;

static Pointer bin_address(Kernel *k, Array bin) {
  return array_element(k->builder, bin, NO_VALUES);
}

// Opens the body of a compare-and-swap loop, and returns the old value. The body yields the new
// one.
static Values swap_begin(Kernel *k, Pointer bin) {
  Op *update = op_begin(k->builder, OP_ATOMIC_UPDATE, VALUES(bin.address));
  Module *module = k->builder->module;
  op_add(module, update, LABEL_TYPE, VALUES(module_type(module, bin.scalar)));
  return region_begin(k->builder, update);
}

static void swap_with_op(Kernel *k, Pointer bin, Opcode code, Value *value) {
  Value *old = swap_begin(k, bin).at[0];
  body_end(k->builder, VALUES(BINARY(k, code, old, value)));
}

// In global memory the instruction flushes subnormals. That cannot show when it adds 2^-101 or
// more: a subnormal is then lost in the rounding anyway, and no sum is one.
static void add_keeping_subnormals(Kernel *k, Pointer bin, Value *value) {
  Value *least = module_literal(k->builder->module, SCALAR_F32, MIN_UNFLUSHED_BITS);
  IF (k, lt(k, UNARY(k, OP_ABS, value), least)) {
    swap_with_op(k, bin, OP_ADD, value);
  } else {
    atomic(k, bin, "add", value);
  }
}

static void combine_separately(Kernel *k, const Contribution *contribution) {
  for (size_t i = 0; i < contribution->values.count; i++) {
    Pointer bin = bin_address(k, contribution->bins[i]);
    Value *value = lowered(k, contribution->values.at[i]);
    const Op *op = separable_op(contribution->accumulator->open, i);
    if (!has_atomic(op->code, bin.scalar)) {
      swap_with_op(k, bin, op->code, value);
    } else if (bin.scalar == SCALAR_F32 && !contribution->accumulator->is_in_block) {
      add_keeping_subnormals(k, bin, value);
    } else {
      atomic(k, bin, op_name(op), value);
    }
  }
}

static void combine_by_swapping(Kernel *k, const Contribution *contribution) {
  Values old = swap_begin(k, bin_address(k, contribution->bins[0]));
  Values values = lowered_all(k, contribution->values);
  body_end(k->builder,
           apply_operator(k, contribution->operator, contribution->indices, old, values));
}

static void overwrite(Kernel *k, const Contribution *contribution, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      thread_copy(k, contribution->bins[i], lowered_array(k, values.at[i]));
    } else {
      array_store(k->builder, contribution->bins[i], NO_VALUES, lowered(k, values.at[i]));
    }
  }
}

// For a thread that has the bins to itself. The left operands are copies, since the results may be
// views of them.
static void combine_alone(Kernel *k, const Contribution *contribution) {
  Lowering *lowering = k->lowering;
  Values parameters = contribution->operator->parameters;
  bind_scalars(lowering, values_take(&parameters, contribution->indices.count),
               contribution->indices);
  Values left = values_take(&parameters, contribution->values.count);
  Values right = parameters;
  for (size_t i = 0; i < left.count; i++) {
    Value *value = contribution->values.at[i];
    if (value_is_array(value)) {
      bind_array(lowering, left.at[i], copy_array(lowering, left.at[i], contribution->bins[i]));
      bind_array(lowering, right.at[i], lowered_array(k, value));
    } else {
      bind_scalar(lowering, left.at[i], load(k, bin_address(k, contribution->bins[i]), 0));
      bind_scalar(lowering, right.at[i], lowered(k, value));
    }
  }
  lower_ops(lowering, contribution->operator);
  overwrite(k, contribution, contribution->operator->yields);
}

static Pointer find_lock(Kernel *k, const Contribution *contribution) {
  Accumulator *accumulator = contribution->accumulator;
  if (accumulator->bin_locks.address) {
    return array_element(k->builder, accumulator->bin_locks, contribution->indices);
  }
  if (!accumulator->locks.address) {
    // Made ahead of everything, so that each later contribution can use it too.
    Builder here = *k->builder;
    *k->builder = builder_at_start(&here);
    accumulator->locks = zeroed_counters(k, i64(k->host, DEVICE_LOCK_COUNT));
    accumulator->lock_count = DEVICE_LOCK_COUNT;
    *k->builder = here;
  }
  // Bins share locks by their addresses.
  Array bin = contribution->bins[0];
  Value *number = divide(k, bitcast(k, bin.address, SCALAR_U64), scalar_bytes(bin.scalar));
  return advance(k, accumulator->locks, bit_and(k, number, accumulator->lock_count - 1));
}

static void combine_under_lock(Kernel *k, const Contribution *contribution) {
  Builder *builder = k->builder;
  Pointer lock = find_lock(k, contribution);
  region_begin(builder, op_begin(builder, OP_LOCKED, VALUES(lock.address)));
  // A failure must not leave with the lock held.
  ATTEMPT (k, true) {
    combine_alone(k, contribution);
  }
  body_end(builder, NO_VALUES);
}

void contribute_at(Kernel *k, Accumulator *accumulator, Values indices, Values values) {
  const Op *open = accumulator->open;
  Contribution contribution = {accumulator, op_operator(open), indices, values,
                               ARENA_ARRAY(k->arena, Array, values.count)};
  for (size_t i = 0; i < values.count; i++) {
    contribution.bins[i] = array_part(k->builder, accumulator->destinations[i], indices);
  }
  if (!contribution.operator) {
    overwrite(k, &contribution, values);
    return;
  }
  // A thread that holds a bin's lock must not have to wait for its turn at the heap, so the turn
  // starts out here.
  bool makes_arrays = values_contain_array(values) || region_needs_scratch(contribution.operator);
  ATTEMPT (k, makes_arrays && !k->lowering->turn) {
    if (!accumulator->is_shared) {
      combine_alone(k, &contribution);
    } else if (is_separable(open)) {
      combine_separately(k, &contribution);
    } else if (accumulator_needs_locks(open)) {
      combine_under_lock(k, &contribution);
    } else {
      combine_by_swapping(k, &contribution);
    }
  }
}

void lower_contribute(Kernel *k, Op *contribute) {
  Accumulator *accumulator = accumulator_of(k->lowering, contribute->operands.at[0]);
  Values indices = lowered_all(k, op_group(contribute, LABEL_AT));
  Values values = op_group(contribute, LABEL_VALUES);
  if (accumulator->first_bin) {
    indices = values_copy(k->arena, indices);
    indices.at[0] = sub(k, indices.at[0], accumulator->first_bin);
  }
  if (accumulator->aggregation) {
    aggregate_contribution(k, accumulator, indices, lowered_all(k, values));
  } else if (!accumulator->is_shared || !k->lowering->skips_contributions) {
    IF (k, array_holds(k->builder, accumulator->destinations[0], indices)) {
      IF (k, accumulator->private ? accumulator->prefers_private : boolean(k, false)) {
        contribute_at(k, accumulator->private, indices, values);
      } else {
        contribute_at(k, accumulator, indices, values);
      }
    }
  }
}
