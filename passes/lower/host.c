// Host code's memory. Every array value holds one reference to its buffer, from its definition to
// its last use in the region that defines it, and a yield hands that reference on.
#include "passes/lower/lower.h"

#include "ir/walk.h"

Array host_allocate(Lowering *host, Scalar scalar, Values sizes) {
  Builder *builder = host->builder;
  Values results = emit_typed(builder, OP_ALLOCATE, sizes, scalar)->op->results;
  Array array = array_packed(builder, scalar, results.at[1], sizes, literal_i64(builder, 1));
  array.buffer = results.at[0];
  return array;
}

void retain_array(Lowering *lowering, Array array) {
  if (!lowering->kernel) {
    emit_unary(lowering->builder, OP_RETAIN, array.buffer);
  }
}

void release_array(Lowering *lowering, Array array) {
  if (!lowering->kernel) {
    emit_unary(lowering->builder, OP_RELEASE, array.buffer);
  }
}

void release_buffers(Lowering *host, Values buffers) {
  for (size_t i = 0; i < buffers.count; i++) {
    emit_unary(host->builder, OP_RELEASE, buffers.at[i]);
  }
}

// The arrays of this region among `values` that nothing later uses.
static Values newly_dead(Lowering *host, const Region *region, Map *used_later, Values values) {
  Values dead = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    if (value_is_array(value) && value_region(value) == region && set_add(used_later, value)) {
      VECTOR_PUSH(host->arena, &dead, value);
    }
  }
  return dead;
}

// An accumulator's operator runs wherever there is a contribution, up to the `close`.
static Values used_by(Lowering *host, const Op *op) {
  const Region *operator =
      op->code == OP_CLOSE ? op_operator(accumulator_scope(op->operands.at[0])) : NULL;
  return operator ? region_free_values(host->arena, operator) : op_free_values(host->arena, op);
}

static void release_all(Lowering *host, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    release_array(host, lowered_array(host, arrays.at[i]));
  }
}

typedef struct {
  Op *op;
  Values dying;
  Values unused_results;
} Step;

void lower_host_ops(Lowering *host, const Region *region) {
  Map used_later = {.arena = host->arena};
  VECTOR(Step) steps = {0};
  newly_dead(host, region, &used_later, region->yields);
  FOR_EACH_OP_REVERSE (op, region) {
    Step step = {.op = op, .unused_results = newly_dead(host, region, &used_later, op->results)};
    step.dying = newly_dead(host, region, &used_later, used_by(host, op));
    VECTOR_PUSH(host->arena, &steps, step);
  }
  release_all(host, newly_dead(host, region, &used_later, region->parameters));

  Values outer_dying = host->dying;
  for (size_t i = steps.count; i-- > 0;) {
    host->dying = steps.at[i].dying;
    rewrite_op(&host->rewriter, steps.at[i].op);
    release_all(host, host->dying);
    release_all(host, steps.at[i].unused_results);
  }
  host->dying = outer_dying;
}

void release_before_loop(Lowering *lowering, const Op *loop) {
  if (lowering->dying.count == 0) {
    return;
  }
  Values used_inside = NO_VALUES;
  for (size_t i = 0; i < loop->regions.count; i++) {
    Values used = region_free_values(lowering->arena, loop->regions.at[i]);
    values_append(lowering->arena, &used_inside, used);
  }
  Values still_needed = NO_VALUES;
  for (size_t i = 0; i < lowering->dying.count; i++) {
    Value *array = lowering->dying.at[i];
    if (values_contain(used_inside, array)) {
      VECTOR_PUSH(lowering->arena, &still_needed, array);
    } else {
      release_array(lowering, lowered_array(lowering, array));
    }
  }
  lowering->dying = still_needed;
}

void retain_yields(Lowering *lowering, const Region *region) {
  Map handed_on = {.arena = lowering->arena};
  for (size_t i = 0; i < region->yields.count; i++) {
    Value *value = region->yields.at[i];
    if (value_is_array(value) && (value_region(value) != region || !set_add(&handed_on, value))) {
      retain_array(lowering, lowered_array(lowering, value));
    }
  }
}
