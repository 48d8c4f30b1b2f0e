// Bindings, and the beginning and the end of an op's kernel.
#include "kernels/thread/statements.h"

#include "ir/walk.h"
#include "kernels/thread/accumulate.h"

enum {
  // A thread that goes along rows in global memory has this many steps' reads in flight.
  ROW_UNROLLING = 8
};

Lowering *host_lowering(HostCode *host) {
  return host->lowering;
}

Lowering *kernel_lowering(Kernel *k) {
  return k->lowering;
}

Lowering *same_lowering(Lowering *lowering) {
  return lowering;
}

Array same_array(Array array) {
  return array;
}

Array bound_array(Lowering *lowering, const Value *array) {
  const Array *found = map_get(&lowering->arrays, array);
  INVARIANT(lowering->arena->trap, found != NULL);
  return *found;
}

void bind_scalar(Lowering *lowering, Value *value, Value *scalar) {
  rewrite_bind(&lowering->rewriter, value, scalar);
}

void bind_scalars(Lowering *lowering, Values values, Values scalars) {
  rewrite_bind_all(&lowering->rewriter, values, scalars);
}

void bind_array(Lowering *lowering, Value *value, Array array) {
  Array *stored = ARENA_NEW(lowering->arena, Array);
  *stored = array;
  map_put(&lowering->arrays, value, stored);
  for (size_t axis = 0; axis < value_rank(value); axis++) {
    if (value_owns_size(value, axis)) {
      bind_scalar(lowering, value_size(value, axis), array.sizes.at[axis]);
    }
  }
}

bool find_on_host(const Kernel *k, Values scalars, Hosts *found) {
  Values known = values_copy(k->arena, scalars);
  for (size_t i = 0; i < scalars.count; i++) {
    if (scalars.at[i]->kind != VALUE_LITERAL) {
      known.at[i] = map_get(&k->host->lowering->rewriter.values, scalars.at[i]);
    }
    if (!known.at[i]) {
      return false;
    }
  }
  *found = hosts_of(known);
  return true;
}

static bool ask_executor(Rewriter *rewriter, Op *op) {
  Lowering *lowering = rewriter->state;
  lowering->builder->attributes.flags &= ~(unsigned)FLAG_UNCHECKED;
  return lowering->executor->lower_op(lowering, op);
}

static Lowering *lowering_new(Arena *arena, Builder *builder, const Executor *executor) {
  Lowering *lowering = ARENA_NEW(arena, Lowering);
  *lowering = (Lowering){.arena = arena,
                         .builder = builder,
                         .rewriter = rewriter_new(builder, arena, ask_executor, lowering),
                         .arrays.arena = arena,
                         .accumulators.arena = arena,
                         .places.arena = arena,
                         .executor = executor};
  return lowering;
}

HostCode *host_code_new(Arena *arena, Builder builder, const Settings *settings,
                        const Executor *executor, void *executor_state) {
  HostCode *host = ARENA_NEW(arena, HostCode);
  *host = (HostCode){ARENA_NEW(arena, Builder), arena, .settings = settings};
  *host->builder = builder;
  host->lowering = lowering_new(arena, host->builder, executor);
  host->lowering->host = host;
  host->lowering->executor_state = executor_state;
  return host;
}

void lower_op(Lowering *lowering, Op *op) {
  rewrite_op(&lowering->rewriter, op);
}

void lower_ops(Lowering *lowering, const Region *region) {
  if (lowering->executor->lower_ops) {
    lowering->executor->lower_ops(lowering, region);
  } else {
    rewrite_ops(&lowering->rewriter, region);
  }
}

bool may_fail_in_kernel(const Region *region) {
  return region_needs_scratch(region) || region_can_fail(region);
}

Values apply_operator(Kernel *k, const Region *operator_region, Values leading, Values left,
                      Values right) {
  Values arguments = values_concat(k->arena, leading, values_concat(k->arena, left, right));
  ATTEMPT (k, may_fail_in_kernel(operator_region), VAR(left)) {
    left = inline_region(&k->lowering->rewriter, operator_region, arguments);
  }
  return left;
}

HostArrays result_arrays(HostCode *host, const Op *op) {
  HostArrays arrays = {0};
  for (size_t i = 0; i < op->results.count; i++) {
    VECTOR_PUSH(host->arena, &arrays, lowered_array(host, op->results.at[i]));
  }
  return arrays;
}

// The rows of a result are evenly spaced, though not always row-major.
void store_row(Kernel *k, const Value *result, Value *position, Value *row) {
  HostArray whole = lowered_array(k->host, result);
  const ThreadRows *rows = k->host->lowering->rows;
  if (!value_is_array(row)) {
    store(k, imported_pointer(k, whole), position, lowered(k, row));
  } else if (!rows || !maker_of_rows(rows, result)) {
    size_t leading = whole.sizes.count - value_rank(row);
    Array to = imported_array(k, whole);
    to.sizes = values_drop(to.sizes, leading - 1);
    to.strides = values_drop(to.strides, leading - 1);
    thread_copy(k, array_part(k->builder, to, VALUES(position)), lowered_array(k, row));
  }
}

static void bind_free_values(Kernel *k, Values values);

static void bind_accumulator(Kernel *k, Value *handle) {
  const Accumulator *outer = accumulator_of(k->host->lowering, handle);
  size_t count = op_inputs(outer->open).count;
  Accumulator *inner = ARENA_NEW(k->arena, Accumulator);
  *inner = (Accumulator){.open = outer->open,
                         .destinations = ARENA_ARRAY(k->arena, Array, count),
                         .is_shared = k->threads > 1};
  for (size_t i = 0; i < count; i++) {
    inner->destinations[i] = imported_array(k, host_array_of(outer->destinations[i]));
  }
  map_put(&k->lowering->accumulators, handle, inner);
  VECTOR_PUSH(k->arena, &k->lowering->host_accumulators, outer);
  if (op_operator(outer->open)) {
    bind_free_values(k, region_free_values(k->arena, op_operator(outer->open)));
  }
}

static bool is_destination(const Value *array, Values used) {
  for (size_t i = 0; i < used.count; i++) {
    const Op *open = value_defined_by(used.at[i], OP_OPEN);
    if (open && values_contain(op_inputs(open), array)) {
      return true;
    }
  }
  return false;
}

static void bind_free_values(Kernel *k, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    if (value->type.scalar == SCALAR_ACC) {
      bind_accumulator(k, value);
    } else if (value_is_array(value)) {
      Array array = imported_array(k, lowered_array(k->host, value));
      // Only a loop that runs in one thread updates arrays from outside, but for accumulators.
      array.is_read_only = !is_destination(value, values) && op_is_segop(k->op);
      bind_array(k->lowering, value, array);
    } else {
      bind_scalar(k->lowering, value, imported(k, lowered(k->host, value)));
    }
  }
}

// How many of the grid's threads can come to make arrays. Elements that are swept as one sequence
// reach only threads with ids below their count, but an operator runs in every thread.
static Host count_workers(HostCode *host, const Op *op, Host threads) {
  if (!op_is_segop(op) || (op->code == OP_SEGREDUCE && op_inputs(op).count > 1) ||
      (op_operator(op) && region_needs_scratch(op_operator(op)))) {
    return threads;
  }
  return min(host, threads, product(host, lowered_all(host, op_inputs(op))));
}

Kernel *kernel_begin(HostCode *host, const Op *op, const char *kind, uint32_t threads,
                     Host blocks) {
  Kernel *k = kernel_new(host, kind, op->attributes.location, threads, blocks);
  k->op = op;
  k->lowering = lowering_new(k->arena, k->builder, &THREAD_EXECUTOR);
  k->lowering->kernel = k;
  k->lowering->unrolling = host->lowering->rows ? ROW_UNROLLING : 1;
  k->lowering->workers = count_workers(host, op, mul(host, blocks, threads));
  bind_free_values(k, op_free_values(k->arena, op));
  return k;
}

// A trial cannot take contributions back, unless every trial around has made ready for them.
static void announce_contributions(Lowering *host, const Accumulator *accumulator) {
  if (host->trial_depth == 0) {
    return;
  }
  Builder *builder = host->builder;
  bool all_allow = accumulator->allowing_trials == host->trial_depth;
  IF (builder, all_allow ? accumulator->is_too_large : boolean(builder, true)) {
    for (size_t i = 0; i < op_inputs(accumulator->open).count; i++) {
      announce_write(host, accumulator->destinations[i]);
    }
  }
}

void kernel_launch(Kernel *k) {
  Lowering *lowering = k->lowering;
  if (lowering->epilogue.emit) {
    lowering->epilogue.emit(k, lowering->epilogue.state);
  }
  kernel_end(k);
  if (lowering->skips_contributions) {
    lowering->host_accumulators.count = 0;
  }
  for (size_t i = 0; i < lowering->host_accumulators.count; i++) {
    announce_contributions(k->host->lowering, lowering->host_accumulators.at[i]);
  }
  if (lowering->heap) {
    heap_request(k);
  }
  emit_launch(k);
}
