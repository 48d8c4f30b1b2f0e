// Finds the inner sizes of an empty map by evaluating its body on shapes alone. Every size is a
// scalar in a slot, so only scalars are computed. The elements of arrays are unknown, and so is
// whatever depends on one, comes out of a loop or divides by 0. An op that would fail has the sizes
// that compiled code computes for it (passes/desugar/row_sizes.c), where a negative one counts as
// 0.
#include "ir/interpret/machine.h"

#include "ir/scalar.h"

// As a size, any negative number stands for an unknown one.
enum {
  UNKNOWN = -1
};

static void estimate_region(Machine *machine, const Region *region);

static bool is_known(const Machine *machine, const Value *value) {
  return machine->unknown_in_round[value->id] != machine->round;
}

static bool are_known(const Machine *machine, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!is_known(machine, values.at[i])) {
      return false;
    }
  }
  return true;
}

static void learn(Machine *machine, const Value *value, uint64_t bits) {
  machine->unknown_in_round[value->id] = 0;
  machine->slots[value->id].bits = bits;
}

static int64_t integer_of(const Machine *machine, const Value *known) {
  return machine->slots[known->id].integer;
}

static int64_t not_below(int64_t least, int64_t number) {
  return number < least ? least : number;
}

static int64_t estimate(const Machine *machine, const Value *size) {
  return is_known(machine, size) ? not_below(0, integer_of(machine, size)) : UNKNOWN;
}

static void learn_size(Machine *machine, const Value *array, size_t axis, int64_t size) {
  if (size >= 0 && value_owns_size(array, axis)) {
    learn(machine, value_size(array, axis), (uint64_t)size);
  }
}

static void forget(Machine *machine, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = values.at[i];
    machine->unknown_in_round[value->id] = machine->round;
    for (size_t axis = 0; axis < value_rank(value); axis++) {
      if (value_owns_size(value, axis)) {
        machine->unknown_in_round[value_size(value, axis)->id] = machine->round;
      }
    }
  }
}

// Passes on what is known of a value, to one that may have more leading axes.
static void flow(Machine *machine, const Value *to, const Value *from) {
  if (!value_is_array(to) && is_known(machine, from)) {
    learn(machine, to, machine->slots[from->id].bits);
  }
  size_t added = value_rank(to) - value_rank(from);
  for (size_t axis = 0; axis < value_rank(from); axis++) {
    learn_size(machine, to, added + axis, estimate(machine, value_size(from, axis)));
  }
}

static void flow_size(Machine *machine, const Value *to, const Value *size) {
  if (is_known(machine, size)) {
    learn(machine, to, (uint64_t)estimate(machine, size));
  }
}

static void flow_all(Machine *machine, Values to, Values from) {
  for (size_t i = 0; i < to.count; i++) {
    flow(machine, to.at[i], from.at[i]);
  }
}

static void estimate_scalar(Machine *machine, const Op *op) {
  if (!are_known(machine, op->operands)) {
    return;
  }
  uint64_t operands[3];
  for (size_t i = 0; i < op->operands.count; i++) {
    operands[i] = machine->slots[op->operands.at[i]->id].bits;
  }
  const Value *result = op->results.at[0];
  uint64_t bits = 0;
  if (scalar_evaluate(op->code, op->operands.at[0]->type.scalar, result->type.scalar, operands,
                      &bits)) {
    learn(machine, result, bits);
  }
}

static void estimate_body(Machine *machine, const Region *body, Values results) {
  forget(machine, body->parameters);
  estimate_region(machine, body);
  flow_all(machine, results, body->yields);
}

// The length that a filter or a flat_map gives depends on every row, so it is known only if there
// are none.
static void estimate_total(Machine *machine, const Op *op, size_t array_count) {
  bool is_empty = estimate(machine, value_size(op->operands.at[0], 0)) == 0;
  for (size_t i = 0; is_empty && i < array_count; i++) {
    learn_size(machine, op->results.at[i], 0, 0);
  }
}

// Finds the sizes of a flat_map's results, and the length of its offsets.
static void estimate_flat_map(Machine *machine, const Op *op) {
  const Region *body = op->regions.at[0];
  estimate_total(machine, op, body->yields.count);
  estimate_body(machine, body, NO_VALUES);
  for (size_t i = 0; i < body->yields.count; i++) {
    const Value *row = body->yields.at[i];
    for (size_t axis = 1; axis < value_rank(row); axis++) {
      learn_size(machine, op->results.at[i], axis, estimate(machine, value_size(row, axis)));
    }
  }
  int64_t count = estimate(machine, value_size(op->operands.at[0], 0));
  if (count >= 0 && count < INT64_MAX) {
    learn_size(machine, op->results.at[body->yields.count], 0, count + 1);
  }
}

// The size that all arms give a result, if they agree.
static int64_t common_size(const Machine *machine, const Value *result, size_t axis) {
  int64_t common = UNKNOWN;
  for (size_t arm = 0; arm < result->op->regions.count; arm++) {
    const Value *yield = result->op->regions.at[arm]->yields.at[result->position];
    int64_t size = estimate(machine, value_size(yield, axis));
    common = arm == 0 || size == common ? size : UNKNOWN;
  }
  return common;
}

static void estimate_all_arms(Machine *machine, const Op *op) {
  for (size_t arm = 0; values_contain_array(op->results) && arm < op->regions.count; arm++) {
    estimate_body(machine, op->regions.at[arm], NO_VALUES);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    const Value *result = op->results.at[i];
    for (size_t axis = 0; axis < value_rank(result); axis++) {
      learn_size(machine, result, axis, common_size(machine, result, axis));
    }
  }
}

static void estimate_branch(Machine *machine, const Op *op) {
  if (!is_known(machine, op->operands.at[0])) {
    estimate_all_arms(machine, op);
    return;
  }
  uint64_t bits = machine->slots[op->operands.at[0]->id].bits;
  size_t arm = op->code == OP_IF ? !bits : match_arm(op, bits);
  estimate_body(machine, op->regions.at[arm], op->results);
}

static void estimate_call(Machine *machine, const Op *op) {
  const Region *body = op->callee->body;
  forget(machine, body->parameters);
  flow_all(machine, body->parameters, op->operands);
  estimate_region(machine, body);
  flow_all(machine, op->results, body->yields);
}

static void estimate_stream(Machine *machine, const Op *op) {
  const Region *body = op->regions.at[0];
  forget(machine, body->parameters);
  flow_size(machine, body->parameters.at[0], value_size(op->operands.at[0], 0));
  Values inputs = op_inputs(op);
  Values given = values_drop(body->parameters, 1);
  Values carried = op_group(op, LABEL_INIT);
  flow_all(machine, values_take(&given, carried.count), carried);
  flow_all(machine, given, inputs);
  estimate_region(machine, body);
  flow_all(machine, op->results, body->yields);
}

static int64_t concat_size(const Machine *machine, const Op *op, size_t axis) {
  Values pieces = op_inputs(op);
  int64_t total = 0;
  for (size_t i = 0; i < pieces.count; i++) {
    int64_t size = estimate(machine, value_size(pieces.at[i], axis));
    if (size < 0 || __builtin_add_overflow(total, size, &total)) {
      return UNKNOWN;
    }
  }
  return total;
}

static int64_t pad_size(const Machine *machine, const Op *op, size_t axis) {
  int64_t size = estimate(machine, value_size(op->operands.at[0], axis));
  Value *before = op_group(op, LABEL_BEFORE).at[axis];
  Value *after = op_group(op, LABEL_AFTER).at[axis];
  if (size < 0 || !are_known(machine, VALUES(before, after))) {
    return UNKNOWN;
  }
  return not_below(0, padded_size(size, integer_of(machine, before), integer_of(machine, after)));
}

static int64_t slice_size(const Machine *machine, const Op *op, size_t axis) {
  int64_t size = estimate(machine, value_size(op->operands.at[0], axis));
  if (!are_known(machine, values_drop(op->operands, 1))) {
    return UNKNOWN;
  }
  const Value *start = op_value(op, LABEL_START);
  const Value *stop = op_value(op, LABEL_STOP);
  bool is_unclamped = op_has_flag(op, FLAG_STRICT) && !op_value(op, LABEL_STEP);
  if (size < 0 && !(is_unclamped && stop)) {
    return UNKNOWN;
  }
  if (is_unclamped) {
    uint64_t end = (uint64_t)(stop ? integer_of(machine, stop) : size);
    return not_below(0, (int64_t)(end - (uint64_t)(start ? integer_of(machine, start) : 0)));
  }
  return slice_range(machine, op, size).count;
}

static int64_t inferred_reshape_size(const Machine *machine, const Op *op) {
  Values old = op->operands.at[0]->type.sizes;
  Values shape = op_group(op, LABEL_SHAPE);
  int64_t sizes[MAX_RANK];
  for (size_t i = 0; i < old.count; i++) {
    sizes[i] = estimate(machine, old.at[i]);
    if (sizes[i] < 0) {
      return UNKNOWN;
    }
  }
  int64_t count = 0;
  if (!count_elements(sizes, old.count, &count) || !are_known(machine, shape)) {
    return UNKNOWN;
  }
  uint64_t others = 1;
  for (size_t i = 0; i < shape.count; i++) {
    int64_t size = integer_of(machine, shape.at[i]);
    others *= (uint64_t)(size == -1 ? 1 : size);
  }
  return count / not_below(1, (int64_t)others);
}

// The size of an input's axis, when its last axis is lined up with the result's.
static int64_t aligned_size(const Machine *machine, const Op *op, const Value *input, size_t axis,
                            int64_t fallback) {
  size_t added = value_rank(op->results.at[0]) - value_rank(input);
  return axis < added ? fallback : estimate(machine, value_size(input, axis - added));
}

static int64_t requested_size(const Machine *machine, const Op *op, size_t axis) {
  const Value *size = op_group(op, LABEL_SHAPE).at[axis];
  if (!is_known(machine, size) || integer_of(machine, size) != -1) {
    return estimate(machine, size);
  }
  return op->code == OP_RESHAPE ? inferred_reshape_size(machine, op)
                                : aligned_size(machine, op, op->operands.at[0], axis, UNKNOWN);
}

static int64_t broadcast_size(const Machine *machine, const Op *op, size_t axis) {
  int64_t common = 1;
  for (size_t i = 0; i < op->operands.count; i++) {
    int64_t size = aligned_size(machine, op, op->operands.at[i], axis, 1);
    common = common == 1 ? size : common;
  }
  return common;
}

static void estimate_sizes(Machine *machine, const Op *op,
                           int64_t (*size_of)(const Machine *, const Op *, size_t)) {
  const Value *result = op->results.at[0];
  for (size_t axis = 0; axis < value_rank(result); axis++) {
    if (value_owns_size(result, axis)) {
      learn_size(machine, result, axis, size_of(machine, op, axis));
    }
  }
}

static void estimate_op(Machine *machine, const Op *op) {
  forget(machine, op->results);
  switch (op->code) {
  case OP_SIZE:
    flow_size(machine, op->results.at[0], value_size(op->operands.at[0], op_axis(op)));
    break;
  case OP_SELECT:
    if (is_known(machine, op->operands.at[0])) {
      bool is_true = machine->slots[op->operands.at[0]->id].bits;
      flow(machine, op->results.at[0], op->operands.at[is_true ? 1 : 2]);
    }
    break;
  case OP_COPY:
    flow(machine, op->results.at[0], op->operands.at[0]);
    break;
  case OP_IF:
  case OP_MATCH:
    estimate_branch(machine, op);
    break;
  case OP_CALL:
    estimate_call(machine, op);
    break;
  case OP_MAP:
    estimate_body(machine, op->regions.at[0], op->results);
    break;
  case OP_FLAT_MAP:
    estimate_flat_map(machine, op);
    break;
  case OP_FILTER:
    estimate_total(machine, op, op->results.count);
    break;
  case OP_ACCUMULATE:
    estimate_body(machine, op->regions.at[0], values_drop(op->results, op_inputs(op).count));
    break;
  case OP_STREAM:
    estimate_stream(machine, op);
    break;
  case OP_CONCAT:
    estimate_sizes(machine, op, concat_size);
    break;
  case OP_PAD:
    estimate_sizes(machine, op, pad_size);
    break;
  case OP_SLICE:
    estimate_sizes(machine, op, slice_size);
    break;
  case OP_RESHAPE:
  case OP_EXPAND:
    estimate_sizes(machine, op, requested_size);
    break;
  case OP_BROADCAST:
    estimate_sizes(machine, op, broadcast_size);
    break;
  default:
    if (opcode_is_scalar(op->code)) {
      estimate_scalar(machine, op);
    }
  }
}

static void estimate_region(Machine *machine, const Region *region) {
  FOR_EACH_OP (op, region) {
    estimate_op(machine, op);
  }
}

void find_sizes_of_empty_map(Machine *machine, const Op *map) {
  machine->round++;
  estimate_op(machine, map);
  for (size_t i = 0; i < map->results.count; i++) {
    const Value *result = map->results.at[i];
    for (size_t axis = 1; axis < value_rank(result); axis++) {
      if (!is_known(machine, value_size(result, axis))) {
        learn_size(machine, result, axis, 0);
      }
    }
  }
}
