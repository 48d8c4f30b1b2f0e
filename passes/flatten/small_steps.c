// Lets threads take the small steps of a loop that the host runs. Before each of the host's
// iterations, each thread goes on alone until its segment is done or meets large work:
//
//   state = while(state) { yield condition is small and holds, and body is small } do { body }
//
// So the host takes only as many iterations as a segment has large ones. Segments are then at
// different iterations, so a `for` first becomes a `while` that carries its own counter. A loop
// that carries arrays is left out, since each thread would have to copy them in and out.
#include "passes/flatten/prepare.h"

#include "ir/walk.h"

enum {
  MAX_DEPTH = 8 // To which the definition of a size is followed.
};

// From `for` to `while`.

// Whether the value may jump about between iterations: it comes from the loop's state, from a read,
// or from the condition of a branch that was taken apart.
static bool is_erratic(const Value *value, const Op *loop, int depth) {
  const Op *op = value->op;
  if (!value_is_inside_op(value, loop) || counter_limit(value)) {
    return false;
  }
  if (!op || !opcode_is_scalar(op->code) || depth > MAX_DEPTH) {
    return true;
  }
  bool erratic =
      depth == 0 && op->code == OP_SELECT && value_is_inside_op(op->operands.at[0], loop);
  for (size_t i = 0; i < op_inputs(op).count && !erratic; i++) {
    erratic = is_erratic(op->operands.at[i], loop, depth + 1);
  }
  return erratic;
}

static bool has_erratic_size(Op *op, void *loop) {
  Values sizes = parallel_sizes(op);
  for (size_t i = 0; i < sizes.count; i++) {
    if (is_erratic(sizes.at[i], loop, 0)) {
      return true;
    }
  }
  return false;
}

// A loop of one count with steady steps is better off as it is, since the host need not wait in it.
bool count_in_threads(Preparer *preparer, Op *op) {
  if (op->code != OP_FOR || values_contain_array(op->results) ||
      !holds_parallel_work(op, preparer->root) ||
      !(value_is_inside_op(op->operands.at[0], preparer->root) ||
        walk_op(op, has_erratic_size, op))) {
    return false;
  }
  Builder *builder = preparer->builder;
  Rewriter *rewriter = &preparer->rewriter;
  Values count = rewritten_all(rewriter, op_inputs(op));
  Values inits = values_concat(preparer->arena, literal_zeros(builder, count),
                               rewritten_all(rewriter, loop_inits(op)));
  Op *loop = op_begin(builder, OP_WHILE, inits);
  Value *counter = region_begin(builder, loop).at[0];
  region_end(builder, VALUES(emit_binary(builder, OP_LT, counter, count.at[0])));
  Values state = region_begin(builder, loop);
  Value *next = emit_immediate(builder, OP_ADD, state.at[0], 1);
  Values yields = inline_region(rewriter, loop_body(op), state);
  Values results = body_end(builder, values_concat(preparer->arena, VALUES(next), yields));
  rewrite_bind_all(rewriter, op->results, values_drop(results, 1));
  return true;
}

// The kernel.

// Whether the thread takes the next iteration itself. Null if it cannot tell.
static Value *emit_takes_step(Flattener *flattener, const Op *loop, Values state, Value *most) {
  Builder *builder = flattener->builder;
  Value *no = literal_bool(builder, false);
  Value *may_ask = emit_region_is_small(flattener, loop->regions.at[0], state, most);
  Op *asks = if_begin(builder, may_ask ? may_ask : no);
  Op *goes_on = if_begin(builder, point_inline(flattener->point, loop->regions.at[0], state).at[0]);
  Value *is_small = emit_region_is_small(flattener, loop_body(loop), state, most);
  if_else(builder, goes_on, VALUES(is_small ? is_small : no));
  if_else(builder, asks, body_end(builder, VALUES(no)));
  Value *takes_step = body_end(builder, VALUES(no)).at[0];
  return may_ask && is_small ? takes_step : NULL;
}

// The host asks the condition again where a thread has stopped, so that must not contribute.
Values emit_small_steps(Flattener *flattener, const Op *loop) {
  Builder *builder = flattener->builder;
  const Region *condition = loop->regions.at[0];
  if (loop->code != OP_WHILE || values_contain_array(loop->results) ||
      region_contains(condition, OP_CONTRIBUTE)) {
    return NO_VALUES;
  }
  Value *most = emit_step_limit(flattener);
  if (!most) {
    return NO_VALUES;
  }
  NestPoint *point = batch_begin(flattener);
  Op *kernel = builder->region->parent;
  for (size_t i = 0; i < loop->regions.count; i++) {
    point_values(point, region_free_values(flattener->arena, loop->regions.at[i]));
  }
  Op *steps = op_begin(builder, OP_WHILE, point_values(point, condition->parameters));
  Value *takes_step = emit_takes_step(flattener, loop, region_begin(builder, steps), most);
  region_end(builder, VALUES(takes_step ? takes_step : literal_bool(builder, false)));
  Values state =
      body_end(builder, point_inline(point, loop_body(loop), region_begin(builder, steps)));
  state = body_end(builder, state);
  if (!takes_step) {
    op_remove(kernel);
  }
  return takes_step ? state : NO_VALUES;
}
