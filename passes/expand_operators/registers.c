// Turns an operator on small arrays into one on tuples of their elements:
//
//   segscan(n; init: e) |i| { yield row i of xs } |a: [2]f32, b: [2]f32| {...} |i, s| { yield s }
//
// becomes
//
//   segscan(n; init: e[0], e[1]) |i| { yield xs[i, 0], xs[i, 1] }
//     |a0, a1, b0, b1| {...} |i, s0, s1| { yield array(s0, s1) }
//
// The ordinary kernels take that, and what was fused into the op stays there.
#include "ir/analysis/costs.h"
#include "ir/guards.h"
#include "passes/common/idioms.h"
#include "passes/expand_operators/expand.h"
#include "passes/expand_operators/unroll.h"

bool operands_fit_registers(const Op *op) {
  Values inits = op_group(op, LABEL_INIT);
  int64_t total = 0;
  for (size_t i = 0; i < inits.count; i++) {
    int64_t count = register_count(inits.at[i]->type);
    if (count <= 0) {
      return false;
    }
    total += count;
  }
  return values_contain_array(inits) && total <= MAX_OPERAND_ELEMENTS;
}

// The elements of the leading yields, which are operands, and then the other yields as they are.
static Values with_operands_spread(Rewriter *rewriter, Values inits, Values yields) {
  Values operands = values_copy(rewriter->values.arena, values_take(&yields, inits.count));
  for (size_t i = 0; i < inits.count; i++) {
    operands.at[i] = emit_with_shape(rewriter->builder, operands.at[i], inits.at[i]->type.sizes);
  }
  return values_concat(rewriter->values.arena, elements_of(rewriter, operands), yields);
}

static void add_operator(Rewriter *rewriter, const Op *op, Op *wider) {
  const Region *combine = op_operator(op);
  Values inits = op_group(op, LABEL_INIT);
  Values elements = region_begin(rewriter->builder, wider);
  Values left = take_values_like(rewriter, inits, &elements);
  Values right = take_values_like(rewriter, inits, &elements);
  Values yields =
      inline_region(rewriter, combine, values_concat(rewriter->values.arena, left, right));
  region_end(rewriter->builder, with_operands_spread(rewriter, inits, yields));
}

static Values finish_scan(Rewriter *rewriter, const Op *op, Op *wider) {
  Arena *arena = rewriter->values.arena;
  Values given = region_begin(rewriter->builder, wider);
  Values arguments = values_copy(arena, values_take(&given, op_inputs(op).count));
  values_append(arena, &arguments, take_values_like(rewriter, op_group(op, LABEL_INIT), &given));
  values_append(arena, &arguments, given);
  return body_end(rewriter->builder, inline_region(rewriter, scan_last_region(op), arguments));
}

// Puts the totals together again.
static Values finish_reduction(Rewriter *rewriter, const Op *op, Op *wider) {
  Builder *builder = rewriter->builder;
  Values mapped = op_end(builder, wider);
  Values elements = values_take(&mapped, op_group(wider, LABEL_INIT).count);
  Values segments = values_slice(op_inputs(wider), 0, op_inputs(wider).count - 1);
  if (segments.count > 0) {
    elements =
        emit_rows(builder, elements, segmap_begin(builder, segments)->regions.at[0]->parameters);
  }
  Values totals = take_values_like(rewriter, op_group(op, LABEL_INIT), &elements);
  totals = segments.count > 0 ? body_end(builder, totals) : totals;
  return values_concat(rewriter->values.arena, totals, mapped);
}

Values emit_in_registers(Rewriter *rewriter, const Op *op) {
  Builder *builder = rewriter->builder;
  Rewriter outer = *rewriter;
  rewriter->hook = unroll_op;
  rewriter->state = &(Map){.arena = rewriter->values.arena};
  emit_as_proved(builder);
  Values inits = op_group(op, LABEL_INIT);
  Values neutral = with_operands_spread(rewriter, inits, rewritten_all(rewriter, inits));
  Op *wider = segop_begin_like(builder, op, rewritten_all(rewriter, op_inputs(op)), neutral);
  Values yields = inline_region(rewriter, op->regions.at[0], builder->region->parameters);
  region_end(builder, with_operands_spread(rewriter, inits, yields));
  add_operator(rewriter, op, wider);
  Values results = (op->code == OP_SEGSCAN ? finish_scan : finish_reduction)(rewriter, op, wider);
  rewriter->hook = outer.hook;
  rewriter->state = outer.state;
  return results;
}
