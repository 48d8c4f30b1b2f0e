#include "ir/modest.h"

enum {
  MAX_MODEST_LITERAL = 1 << 24,
  // How far the definition of a count is followed.
  MAX_DEPTH = 6,
};

// On which sides an integer stays near 0. A count needs only the upper bound, but arithmetic needs
// both: it may wrap a very negative number round to a very large one.
enum {
  BOUNDED_BELOW = 1,
  BOUNDED_ABOVE = 2,
  BOUNDED = BOUNDED_BELOW | BOUNDED_ABOVE,
  // Beside those, in the bits of a parameter.
  STANDS_FOR_NATURAL = 4,
};

static unsigned bounds_of(const Value *value, int depth);

static unsigned bounds_of_literal(const Value *literal) {
  if (!scalar_is(literal->type.scalar, CLASS_SIGNED)) {
    return literal->bits <= MAX_MODEST_LITERAL ? BOUNDED : BOUNDED_BELOW;
  }
  return (value_integer(literal) >= -MAX_MODEST_LITERAL ? BOUNDED_BELOW : 0) |
         (value_integer(literal) <= MAX_MODEST_LITERAL ? BOUNDED_ABOVE : 0);
}

// An array that a branch or a loop gives may be a view that repeats, or may never be made, so its
// size is no more modest than those that it comes from.
static unsigned bounds_of_size(const Value *size, int depth) {
  const Value *array = size->owner;
  const Op *op = array->op ? array->op : array->region->parent;
  size_t axis = size->position;
  if (op && op->code == OP_IF) {
    const Value *first = op->regions.at[0]->yields.at[array->position];
    const Value *second = op->regions.at[1]->yields.at[array->position];
    return bounds_of(value_size(first, axis), depth) & bounds_of(value_size(second, axis), depth);
  }
  if (op && op_is_loop(op)) {
    size_t position = array->op ? array->position : carried_position(array);
    bool is_finished = op->results.count > 0;
    return is_finished && loop_keeps_size(op, position, axis)
               ? bounds_of(value_size(loop_inits(op).at[position], axis), depth)
               : BOUNDED_BELOW;
  }
  return op && op->code == OP_OPAQUE ? bounds_of(value_size(op->operands.at[0], axis), depth)
                                     : BOUNDED;
}

// The bounds that the op's last two operands both have, and those that either has.
typedef struct {
  unsigned both;
  unsigned either;
} Pair;

static Pair bounds_of_operands(const Op *op, int depth) {
  unsigned left = bounds_of(op->operands.at[op->operands.count - 2], depth);
  unsigned right = bounds_of(op->operands.at[op->operands.count - 1], depth);
  return (Pair){left & right, left | right};
}

static unsigned bounds_of_result(const Op *op, int depth) {
  switch (op->code) {
  case OP_MIN:
  case OP_MAX: {
    Pair pair = bounds_of_operands(op, depth);
    return pair.both | (pair.either & (op->code == OP_MIN ? BOUNDED_ABOVE : BOUNDED_BELOW));
  }
  case OP_SELECT:
    return bounds_of_operands(op, depth).both;
  case OP_ADD:
  case OP_SUB: {
    bool may_wrap = op->code == OP_SUB && !scalar_is(op->results.at[0]->type.scalar, CLASS_SIGNED);
    return !may_wrap && bounds_of_operands(op, depth).both == BOUNDED ? BOUNDED : 0;
  }
  case OP_DIV:
  case OP_SHR:
    return bounds_of(op->operands.at[0], depth) == BOUNDED ? BOUNDED : 0;
  default:
    return 0;
  }
}

static unsigned bounds_of(const Value *value, int depth) {
  if (value->kind == VALUE_LITERAL) {
    return bounds_of_literal(value);
  }
  if (scalar_bytes(value->type.scalar) <= sizeof(int16_t)) {
    return BOUNDED;
  }
  if (value->kind == VALUE_PARAMETER && (value->bits & BOUNDED)) {
    return (unsigned)value->bits & BOUNDED;
  }
  if (depth < 0) {
    return 0;
  }
  if (value->kind == VALUE_SIZE) {
    return bounds_of_size(value, depth - 1);
  }
  const Value *limit = counter_limit(value);
  if (limit) {
    return bounds_of(limit, depth - 1) | BOUNDED_BELOW;
  }
  unsigned bounds = value->op ? bounds_of_result(value->op, depth - 1) : 0;
  return scalar_is(value->type.scalar, CLASS_SIGNED) ? bounds : bounds | BOUNDED_BELOW;
}

bool count_is_modest(const Value *count) {
  return bounds_of(count, MAX_DEPTH) & BOUNDED_ABOVE;
}

// Whether one of the two is clamped by the other, as the bounds of a slice are.
static bool is_clamped_below(const Value *low, const Value *high) {
  return (value_defined_by(low, OP_MIN) && values_contain(low->op->operands, high)) ||
         (value_defined_by(high, OP_MAX) && values_contain(high->op->operands, low));
}

static bool is_natural_within(const Value *value, int depth) {
  if (value->kind == VALUE_LITERAL) {
    return value_integer(value) >= 0;
  }
  if (value->kind == VALUE_SIZE || counter_limit(value) ||
      (value->kind == VALUE_PARAMETER && (value->bits & STANDS_FOR_NATURAL))) {
    return true;
  }
  const Op *op = depth > 0 ? value->op : NULL;
  if (!op) {
    return false;
  }
  switch (op->code) {
  case OP_MAX:
    return is_natural_within(op->operands.at[1], depth - 1) ||
           is_natural_within(op->operands.at[0], depth - 1);
  case OP_REM:
  case OP_SHR:
    return is_natural_within(op->operands.at[0], depth - 1);
  case OP_MIN:
  case OP_DIV:
    return is_natural_within(op->operands.at[1], depth - 1) &&
           is_natural_within(op->operands.at[0], depth - 1);
  case OP_SUB:
    return is_clamped_below(op->operands.at[1], op->operands.at[0]) &&
           is_natural_within(op->operands.at[1], depth - 1);
  default:
    return false;
  }
}

bool is_plainly_natural(const Value *value) {
  return is_natural_within(value, MAX_DEPTH);
}

void inherit_modesty(Value *parameter, const Value *argument) {
  parameter->bits = bounds_of(argument, MAX_DEPTH);
  if (argument->type.scalar == SCALAR_I64 && is_plainly_natural(argument)) {
    parameter->bits |= STANDS_FOR_NATURAL;
  }
}

bool counts_are_modest(Values counts) {
  for (size_t i = 0; i < counts.count; i++) {
    if (!count_is_modest(counts.at[i])) {
      return false;
    }
  }
  return true;
}
