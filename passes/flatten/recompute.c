// An array of varying size costs a scan, a buffer and a kernel. One that a cheap map makes, and
// that is only read an element at a time, is not made at all: each read computes its element.
#include "passes/flatten/flatten.h"

#include "ir/walk.h"
#include "passes/common/idioms.h"

enum {
  MAX_RECOMPUTED_OPS = 40
};

typedef struct {
  const Op *segmap;
  const Map *recomputed;
} Candidate;

static bool is_read_of(const Op *op, Values arrays) {
  return op->code == OP_INDEX && values_contain(arrays, op->operands.at[0]);
}

static bool has_result_of(Values values, const Op *op) {
  for (size_t i = 0; i < values.count; i++) {
    if (values.at[i]->op == op && value_is_array(values.at[i])) {
      return true;
    }
  }
  return false;
}

static bool needs_whole_result(Op *op, void *state) {
  const Op *segmap = state;
  for (size_t i = 0; i < op->regions.count; i++) {
    if (has_result_of(op->regions.at[i]->yields, segmap)) {
      return true;
    }
  }
  return has_result_of(op->operands, segmap) && !is_read_of(op, segmap->results);
}

static bool uses_result(Op *op, void *segmap) {
  return has_result_of(op->operands, segmap) || needs_whole_result(op, segmap);
}

// A chain of recomputed maps could multiply the work at every link.
static bool is_costly(Op *op, void *state) {
  const Candidate *candidate = state;
  switch (op->code) {
  case OP_SEGMAP:
    return op != candidate->segmap && (op->token || op->parent->parent->code != OP_SEGMAP ||
                                       walk_region(op->parent, uses_result, op));
  case OP_INDEX:
    return op->operands.at[0]->op && set_has(candidate->recomputed, op->operands.at[0]->op);
  case OP_IF:
    return values_contain_array(op->results);
  default:
    return !opcode_is_scalar(op->code) && op->code != OP_VIEW && !op_is_guard(op);
  }
}

bool is_worth_recomputing(Op *op, const Map *recomputed) {
  if (op->code != OP_SEGMAP || op->results.count == 0 || op_has_flag(op, FLAG_DENSE) ||
      region_op_count(op->regions.at[0]) > MAX_RECOMPUTED_OPS) {
    return false;
  }
  return !walk_op(op, is_costly, &(Candidate){op, recomputed}) &&
         !walk_op(op->parent->parent, needs_whole_result, op);
}

void keep_only_asserts(Rewriter *rewriter, const Op *segmap) {
  if (!segmap->token && !region_contains(segmap->regions.at[0], OP_ASSERT)) {
    return;
  }
  Builder *builder = rewriter->builder;
  segop_begin_like(builder, segmap, rewritten_all(rewriter, op_inputs(segmap)), NO_VALUES);
  rewrite_bind_all(rewriter, segmap->regions.at[0]->parameters, builder->region->parameters);
  FOR_EACH_OP (op, segmap->regions.at[0]) {
    if (op->code == OP_SEGMAP) {
      keep_only_asserts(rewriter, op);
    } else {
      rewrite_op(rewriter, op);
    }
  }
  body_end(builder, NO_VALUES);
}

Value *recompute_element(Rewriter *rewriter, const Value *array, Values indices) {
  const Region *body = array->op->regions.at[0];
  rewrite_bind_all(rewriter, body->parameters, values_slice(indices, 0, body->parameters.count));
  Inheritance outer = rewrite_inherit(rewriter);
  FOR_EACH_OP (op, body) {
    if (op->code != OP_SEGMAP) {
      rewrite_op(rewriter, op);
    }
  }
  rewriter->inherited = outer;
  Value *row = body->yields.at[array->position];
  indices = values_drop(indices, body->parameters.count);
  if (value_defined_by(row, OP_SEGMAP) && row->op->parent == body) {
    return recompute_element(rewriter, row, indices);
  }
  return emit_row(rewriter->builder, rewritten(rewriter, row), indices);
}
