#include "passes/common/operands.h"

#include "ir/analysis/segops.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"

enum {
  MAX_REPEATED_OPS = 32
};

// A check may run more often or less than it was written. An assert may not.
static bool is_costly_to_repeat(const Op *op) {
  return !opcode_is_scalar(op->code) && op->code != OP_INDEX && op->code != OP_VIEW &&
         op->code != OP_CHECK;
}

bool body_is_repeatable(const Op *op) {
  const Region *body = op->regions.at[0];
  return region_op_count(body) <= MAX_REPEATED_OPS && !region_holds(body, is_costly_to_repeat);
}

Operands operands_prepare(Rewriter *rewriter, const Op *op) {
  Operands operands = {.rewriter = rewriter, .op = op};
  const Region *body = op->regions.at[0];
  bool has_mapped_results = op->code == OP_SEGREDUCE && op->results.count > reduction_count(op);
  if (has_mapped_results || !body_is_repeatable(op)) {
    Op *map = op_begin(rewriter->builder, OP_SEGMAP, rewritten_all(rewriter, op_inputs(op)));
    map->attributes.flags |= op->attributes.flags & FLAG_SEQUENTIAL_INNER;
    clone_region(rewriter, map, body);
    operands.arrays = op_end(rewriter->builder, map);
  }
  return operands;
}

Values operands_at(const Operands *operands, Values indices) {
  if (operands->arrays.count > 0) {
    return emit_rows(operands->rewriter->builder, operands->arrays, indices);
  }
  return inline_region(operands->rewriter, operands->op->regions.at[0], indices);
}
