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

// Runs a scan's last region over what was scanned.
static Values emit_last_region_as_map(const Operands *operands, Values scanned) {
  Rewriter *rewriter = operands->rewriter;
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  const Op *scan = operands->op;
  const Region *last = scan_last_region(scan);
  Values space = rewritten_all(rewriter, op_inputs(scan));
  if (scan_is_plain(scan)) {
    Values results = values_copy(arena, last->yields);
    for (size_t i = 0; i < results.count; i++) {
      results.at[i] = scanned.at[last->yields.at[i]->position - space.count];
    }
    return results;
  }
  Values indices = segmap_begin(builder, space)->regions.at[0]->parameters;
  Values arguments = values_concat(arena, indices, emit_rows(builder, scanned, indices));
  if (arguments.count < last->parameters.count) {
    values_append(arena, &arguments, values_drop(operands_at(operands, indices), scanned.count));
  }
  return body_end(builder, inline_region(rewriter, last, arguments));
}

Values operands_finish(const Operands *operands, Values combined) {
  if (operands->op->code == OP_SEGSCAN) {
    return emit_last_region_as_map(operands, combined);
  }
  Values mapped =
      operands->arrays.count > 0 ? values_drop(operands->arrays, combined.count) : NO_VALUES;
  return values_concat(operands->rewriter->values.arena, combined, mapped);
}
