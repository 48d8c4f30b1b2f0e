#include "passes/common/loops.h"

#include "ir/analysis/digits.h"
#include "ir/analysis/operators.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"

// A segop that is being turned into loops.
typedef struct {
  Rewriter *rewriter;
  Builder *builder;
  Arena *arena;
  const Op *op;
  Values neutral;
  size_t reduction_count; // Of its results, those that lack the last axis.
  size_t fixed_axes;      // Leading axes that an enclosing segmap covers.
  Digits digits;          // Of the last axis. Each gets a loop.
  Values digit_sizes;
} LoopNest;

// Returns the arrays with these rows in them, or the rows if no loop is around them.
static Values store_rows(const LoopNest *nest, Values arrays, Values indices, Values rows) {
  Values stored = NO_VALUES;
  indices = values_drop(indices, nest->fixed_axes);
  for (size_t i = 0; i < rows.count; i++) {
    Value *row = rows.at[i];
    VECTOR_PUSH(nest->arena, &stored,
                indices.count > 0 ? emit_update_row(nest->builder, arrays.at[i], indices, row)
                                  : row);
  }
  return stored;
}

Values emit_accumulation(Rewriter *rewriter, const Op *op, Values running, Values yields) {
  if (op->code == OP_SEGMAP) {
    return yields;
  }
  Arena *arena = rewriter->values.arena;
  Values operands = values_concat(arena, running, values_take(&yields, running.count));
  return values_concat(arena, inline_region(rewriter, op_operator(op), operands), yields);
}

Values emit_result_rows(Rewriter *rewriter, const Op *op, Values indices, Values accumulated) {
  if (op->code != OP_SEGSCAN) {
    return values_drop(accumulated, reduction_count(op));
  }
  return inline_region(rewriter, scan_last_region(op),
                       values_concat(rewriter->values.arena, indices, accumulated));
}

// `carried` is the operator's running values, and then the arrays that have an element here.
static Values emit_element(const LoopNest *nest, Values leading, Values digits, Values carried) {
  Values running = values_take(&carried, nest->neutral.count);
  Values yields =
      inline_at_digits(nest->rewriter, nest->op, &nest->digits, leading, nest->digit_sizes, digits);
  Values parameters = nest->op->regions.at[0]->parameters;
  Values indices = rewritten_all(nest->rewriter, parameters);
  Values accumulated = emit_accumulation(nest->rewriter, nest->op, running, yields);
  Values rows = emit_result_rows(nest->rewriter, nest->op, indices, accumulated);
  return values_concat(nest->arena, values_slice(accumulated, 0, running.count),
                       store_rows(nest, carried, indices, rows));
}

// Emits the loops over the digits after these.
static Values emit_digit_loops(const LoopNest *nest, Values leading, Values digits,
                               Values carried) {
  if (digits.count == nest->digit_sizes.count) {
    return emit_element(nest, leading, digits, carried);
  }
  for_begin(nest->builder, nest->digit_sizes.at[digits.count], carried);
  const Region *body = nest->builder->region;
  digits = values_concat(nest->arena, digits, values_slice(body->parameters, 0, 1));
  return body_end(nest->builder, emit_digit_loops(nest, leading, digits, loop_carried(body)));
}

// Emits the loops over the axes after `indices`. `arrays` are the op's results so far.
static Values emit_loops(const LoopNest *nest, Values indices, Values arrays) {
  Builder *builder = nest->builder;
  Values sizes = op_inputs(nest->op);
  if (indices.count + 1 < sizes.count) {
    for_begin(builder, rewritten(nest->rewriter, sizes.at[indices.count]), arrays);
    const Region *body = builder->region;
    Values inner = values_concat(nest->arena, indices, values_slice(body->parameters, 0, 1));
    return body_end(builder, emit_loops(nest, inner, loop_carried(body)));
  }
  Values mapped = values_drop(arrays, nest->reduction_count);
  Values results =
      emit_digit_loops(nest, indices, NO_VALUES, values_concat(nest->arena, nest->neutral, mapped));
  Values totals =
      store_rows(nest, arrays, indices, values_slice(results, 0, nest->reduction_count));
  return values_concat(nest->arena, totals, values_drop(results, nest->neutral.count));
}

// A map keeps its one loop, so that an array is filled by a loop over its size.
static void choose_digits(LoopNest *nest) {
  const Op *op = nest->op;
  bool is_split = op->code == OP_SEGREDUCE;
  nest->digits = is_split ? find_digits(nest->arena, op) : whole_index(nest->arena, op);
  nest->digit_sizes =
      nest->digits.list.count > 1
          ? emit_digit_sizes(nest->rewriter, &nest->digits)
          : rewritten_all(nest->rewriter, values_drop(op_inputs(op), op_inputs(op).count - 1));
}

Values emit_as_loops(Rewriter *rewriter, const Op *op, Values indices) {
  LoopNest nest = {.rewriter = rewriter,
                   .builder = rewriter->builder,
                   .arena = rewriter->values.arena,
                   .op = op,
                   .neutral = rewritten_all(rewriter, op_group(op, LABEL_INIT)),
                   .fixed_axes = indices.count};
  nest.reduction_count = reduction_count(op);
  // Each row fits its array, even where an operator's result has other names for its sizes.
  emit_as_proved(nest.builder);
  choose_digits(&nest);
  bool has_one_segment = indices.count + 1 == op_inputs(op).count;
  Values arrays = values_repeat(nest.arena, NULL, op->results.count);
  for (size_t i = has_one_segment ? nest.reduction_count : 0; i < arrays.count; i++) {
    Type type = type_row(op->results.at[i]->type, indices.count);
    type.sizes = rewritten_all(rewriter, type.sizes);
    arrays.at[i] = emit_scratch(nest.builder, type);
  }
  return emit_loops(&nest, indices, arrays);
}

void rewrite_as_loops(Rewriter *rewriter, const Op *op) {
  rewrite_bind_all(rewriter, op->results, emit_as_loops(rewriter, op, NO_VALUES));
}

const char *why_not_parallel(const Op *op) {
  Values neutral = op_group(op, LABEL_INIT);
  if (values_contain_array(neutral)) {
    return "its operator works on arrays";
  }
  if (op_has_flag(op, FLAG_SEQUENTIAL)) {
    return why_marked_sequential(op);
  }
  Values stored = op->code == OP_SEGSCAN ? op->regions.at[0]->yields : neutral;
  return tuple_bytes(stored) > MAX_TUPLE_BYTES ? "its tuples are too wide for shared memory" : NULL;
}
