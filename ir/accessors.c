// What the operands, regions and results of particular ops stand for. ir.h declares these.
#include "ir/ir.h"

Values loop_inits(const Op *loop) {
  return loop->code == OP_FOR ? op_group(loop, LABEL_INIT) : op_inputs(loop);
}

Region *loop_body(const Op *loop) {
  return loop->regions.at[loop->code == OP_FOR ? 0 : 1];
}

Values loop_carried(const Region *region) {
  return values_drop(region->parameters, region->parent->code == OP_FOR ? 1 : 0);
}

size_t carried_position(const Value *parameter) {
  return parameter->position - (parameter->region->parent->code == OP_FOR);
}

bool loop_keeps_value(const Op *loop, size_t position) {
  const Region *body = loop_body(loop);
  const Value *yield = body->yields.at[position];
  return yield == loop_carried(body).at[position] || yield == loop_inits(loop).at[position];
}

// Carried arrays may trade places, so this follows the size from yield to parameter until it comes
// round.
bool loop_keeps_size(const Op *loop, size_t position, size_t axis) {
  const Region *body = loop_body(loop);
  Values inits = loop_inits(loop);
  Values carried = loop_carried(body);
  INVARIANT(body->function->module->trap, position < inits.count && position < carried.count);
  const Value *initial = value_size(inits.at[position], axis);
  const Value *first = value_size(carried.at[position], axis);
  for (size_t step = 0; step < inits.count && first != initial; step++) {
    const Value *size = value_size(body->yields.at[position], axis);
    if (size == initial || size == first) {
      return true;
    }
    if (size->kind != VALUE_SIZE || size->owner->region != body) {
      return false;
    }
    position = carried_position(size->owner);
    axis = size->position;
    if (value_size(inits.at[position], axis) != initial) {
      return false;
    }
    if (size == value_size(body->yields.at[position], axis)) {
      return true;
    }
  }
  return first == initial;
}

bool op_is_loop(const Op *op) {
  return op->code == OP_FOR || op->code == OP_WHILE;
}

bool op_is_update(const Op *op) {
  return op && (op->code == OP_UPDATE || op->code == OP_UPDATE_VIEW);
}

bool op_is_addition(const Op *op) {
  return op && (op->code == OP_ADD || op->code == OP_SUB);
}

bool op_is_guard(const Op *op) {
  return op->code == OP_ASSERT || op->code == OP_CHECK;
}

bool op_may_assert(const Op *op) {
  return op->code == OP_ASSERT || op->code == OP_CALL;
}

bool op_calls_library(const Op *op) {
  return op_has_trait(op, TRAIT_LIBRARY) &&
         (op->code == OP_POW || scalar_is(op->operands.at[0]->type.scalar, CLASS_FLOAT));
}

Values op_destinations(const Op *op) {
  bool writes = op_is_update(op) || op->code == OP_OPEN;
  return writes ? op_inputs(op) : NO_VALUES;
}

bool op_gives_alias(const Op *op) {
  return op->code == OP_VIEW || op->code == OP_RESHAPE || op->code == OP_OPAQUE;
}

bool op_is_segop(const Op *op) {
  return op->code == OP_SEGMAP || op->code == OP_SEGREDUCE || op->code == OP_SEGSCAN ||
         op->code == OP_SEGFILTER;
}

bool op_is_ordering(const Op *op) {
  return op->code == OP_SORT || op->code == OP_TOPK;
}

bool op_is_kernel(const Op *op) {
  return op_is_segop(op) || op_is_ordering(op);
}

bool op_is_scalar_code(const Op *op) {
  return opcode_is_scalar(op->code) || op->code == OP_INDEX ||
         (op->code == OP_IF && !values_contain_array(op->results));
}

bool op_is_inside_segop(const Op *op) {
  do {
    op = op->parent->parent;
  } while (op && !op_is_segop(op));
  return op != NULL;
}

const Op *operator_component(const Region *combine, size_t position) {
  size_t count = combine->yields.count;
  Values operands = values_drop(combine->parameters, combine->parameters.count - 2 * count);
  const Op *op = combine->yields.at[position]->op;
  bool is_component = op && opcode_is_scalar(op->code) && op->operands.count == 2 &&
                      values_contain(op->operands, operands.at[position]) &&
                      values_contain(op->operands, operands.at[count + position]);
  return is_component ? op : NULL;
}

Region *scan_last_region(const Op *segscan) {
  return segscan->regions.at[2];
}

Values filter_packed_results(const Op *segfilter) {
  return values_slice(segfilter->results, 1,
                      (size_t)value_integer(op_value(segfilter, LABEL_COUNT)));
}

size_t op_index_count(const Op *op) {
  return (size_t)value_integer(op_value(op, LABEL_RANK));
}

Region *op_operator(const Op *op) {
  size_t position = 0;
  switch (op->code) {
  case OP_ACCUMULATE:
  case OP_SEGREDUCE:
  case OP_SEGSCAN:
    position = 1;
    break;
  case OP_REDUCE:
  case OP_SCAN:
  case OP_HIST:
  case OP_OPEN:
  case OP_WARP_REDUCE:
  case OP_TEAM_REDUCE:
  case OP_TEAM_SCAN:
  case OP_MERGE_EQUAL:
  case OP_BLOCK_REDUCE:
  case OP_BLOCK_SCAN:
  case OP_LOOK_BACK:
    break;
  default:
    return NULL;
  }
  return position < op->regions.count ? op->regions.at[position] : NULL;
}

Value *counter_limit(const Value *value) {
  const Op *op = value->kind == VALUE_PARAMETER ? value->region->parent : NULL;
  if (!op || (op->code != OP_FOR && !op_is_segop(op)) || value->region == op_operator(op)) {
    return NULL;
  }
  return value->position < op_inputs(op).count ? op->operands.at[value->position] : NULL;
}

Value *unclamped(Value *size) {
  const Op *clamp = value_defined_by(size, OP_MAX);
  return clamp && value_is_integer(clamp->operands.at[1], 0) ? clamp->operands.at[0] : size;
}

bool op_uses_accumulator(const Op *op) {
  return op->code == OP_CONTRIBUTE || op->code == OP_TAKE || op->code == OP_PUT ||
         op->code == OP_CLOSE;
}

Op *accumulator_scope(const Value *accumulator) {
  if (accumulator->kind != VALUE_PARAMETER) {
    return value_defined_by(accumulator, OP_OPEN);
  }
  Op *parent = accumulator->region ? accumulator->region->parent : NULL;
  return parent && parent->code == OP_ACCUMULATE ? parent : NULL;
}

size_t look_back_words(Values scalars) {
  size_t words = 0;
  for (size_t i = 0; i < scalars.count; i++) {
    words += scalar_bytes(scalars.at[i]->type.scalar) > 4 ? 2 : 1;
  }
  return words;
}
