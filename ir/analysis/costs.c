#include "ir/analysis/costs.h"

#include "ir/analysis/digits.h"
#include "ir/builder.h"
#include "ir/walk.h"

enum {
  MAX_REGISTER_ELEMENTS = 32,
  LIBRARY_CALL_WEIGHT = 20,
  INDEX_DIVISION_WEIGHT = 4,
};

static Value *storage_origin(Value *array, const Region *region);

Value *storage_source(const Op *op, size_t position) {
  switch (op->code) {
  case OP_IF: {
    const Region *first = op->regions.at[0];
    const Region *second = op->regions.at[1];
    Value *origin = storage_origin(first->yields.at[position], first);
    return origin == storage_origin(second->yields.at[position], second) ? origin : NULL;
  }
  case OP_UPDATE:
  case OP_UPDATE_VIEW:
  case OP_OPAQUE:
    return op->operands.at[0];
  case OP_CLOSE:
    return accumulator_scope(op->operands.at[0])->operands.at[position];
  case OP_FOR:
  case OP_WHILE:
    return loop_updates_in_place(op, position) ? loop_inits(op).at[position] : NULL;
  default:
    return NULL;
  }
}

// Follows in-place updates back to a parameter of the region or a value from outside it. Gives null
// if the storage may be made in the region.
static Value *storage_origin(Value *array, const Region *region) {
  while (array && array->op && array->op->parent == region) {
    array = storage_source(array->op, array->position);
  }
  return array;
}

Value *updated_in_place(const Op *op, size_t position) {
  const Value *result = op->results.at[position];
  for (size_t axis = 0; axis < value_rank(result); axis++) {
    if (value_owns_size(result, axis)) {
      return NULL;
    }
  }
  return value_is_array(result) ? storage_source(op, position) : NULL;
}

bool loop_updates_in_place(const Op *loop, size_t position) {
  const Region *body = loop_body(loop);
  return storage_origin(body->yields.at[position], body) == loop_carried(body).at[position];
}

static bool windows_are_equal(Window first, Window second) {
  return values_equal(first.start, second.start) && values_equal(first.shape, second.shape) &&
         values_equal(first.axes, second.axes) && values_equal(first.step, second.step);
}

// Whether the op is a put into the accumulator of anything but that window, updated in place.
static bool puts_from_elsewhere(Op *op, void *accumulator) {
  if (op->code != OP_PUT || op->operands.at[0] != accumulator) {
    return false;
  }
  const Value *array = op_value(op, LABEL_VALUE);
  while (array && array->op && array->op->code != OP_TAKE) {
    array = storage_source(array->op, array->position);
  }
  const Op *take = array ? array->op : NULL;
  return !take || take->operands.at[0] != accumulator ||
         !windows_are_equal(op_window(take), op_window(op));
}

bool is_lent_in_place(const Op *op) {
  const Region *kernel = op->parent;
  while (kernel->parent && !op_is_segop(kernel->parent)) {
    kernel = kernel->parent->parent;
  }
  return !walk_region(kernel, puts_from_elsewhere, op->operands.at[0]);
}

int64_t register_count(Type type) {
  int64_t count = 1;
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    const Value *size = type.sizes.at[axis];
    if (size->kind != VALUE_LITERAL || size->bits > MAX_REGISTER_ELEMENTS) {
      return -1;
    }
    count *= value_integer(size);
    if (count > MAX_REGISTER_ELEMENTS) {
      return -1;
    }
  }
  return count;
}

bool fits_registers(Type type) {
  return register_count(type) >= 0;
}

static bool makes_array(const Op *op) {
  // Reshaping a vector never copies.
  if (op->code == OP_RESHAPE) {
    return value_rank(op->operands.at[0]) > 1;
  }
  if (op->code == OP_TAKE) {
    return !is_lent_in_place(op);
  }
  return (op->code == OP_SCRATCH || op->code == OP_ARRAY || op->code == OP_COPY) &&
         value_is_array(op->results.at[0]);
}

bool makes_arrays(const Op *op) {
  return op_holds(op, makes_array);
}

bool branch_gathers_result(const Op *branch, size_t position) {
  const Value *result = branch->results.at[position];
  return value_is_array(result) && fits_registers(result->type) &&
         !storage_source(branch, position) && makes_arrays(branch);
}

// Beside large arrays that are made outright, a thread needs memory to combine rows into an
// accumulator, and to carry a new array round a loop.
static bool uses_scratch(const Op *op) {
  if (makes_array(op)) {
    const Value *made = op->code == OP_RESHAPE ? op->operands.at[0] : op->results.at[0];
    return !fits_registers(made->type);
  }
  if (op->code == OP_CONTRIBUTE) {
    const Region *operator = op_operator(accumulator_scope(op->operands.at[0]));
    return operator &&
           (value_is_array(op_value(op, LABEL_VALUES)) || region_holds(operator, uses_scratch));
  }
  for (size_t i = 0; op_is_loop(op) && i < op->results.count; i++) {
    if (!fits_registers(op->results.at[i]->type) && !loop_updates_in_place(op, i) &&
        makes_arrays(op)) {
      return true;
    }
  }
  return false;
}

bool needs_scratch(const Op *op) {
  return op_holds(op, uses_scratch);
}

bool region_needs_scratch(const Region *region) {
  return region_holds(region, uses_scratch);
}

static bool add_weight(Op *op, void *weight) {
  bool is_array_op = op->results.count > 0 && value_is_array(op->results.at[0]);
  if (op_has_trait(op, TRAIT_REPEATS) || (is_array_op && op->code != OP_VIEW)) {
    *(size_t *)weight = HEAVY_WEIGHT;
    return true;
  }
  bool is_long = op_has_trait(op, TRAIT_LIBRARY | TRAIT_DIVIDES | TRAIT_EFFECT);
  size_t own = is_long ? LIBRARY_CALL_WEIGHT : 1;
  *(size_t *)weight += divides_index_by_size(op) ? INDEX_DIVISION_WEIGHT : own;
  return false;
}

size_t region_weight(const Region *region) {
  size_t weight = 1;
  for (size_t i = 0; i < region->yields.count; i++) {
    if (value_is_array(region->yields.at[i])) {
      return HEAVY_WEIGHT;
    }
  }
  walk_region(region, add_weight, &weight);
  return weight;
}
