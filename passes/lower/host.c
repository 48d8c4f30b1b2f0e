// How the host runs statements, where that differs from a thread.
//
// Its arrays are counted. Every array value holds one reference to its buffer, from its definition
// to its last use in the region that defines it, and a yield hands that reference on. If that last
// use is a branch, each arm releases the array as soon as it has done with it.
//
// It also runs ahead of its kernels, and so may go on for a while after one has failed. It must
// live to report that: its divisions never trap, and its loops poll for a failure.
#include "passes/lower/lower.h"

#include "ir/guards.h"
#include "ir/walk.h"
#include "kernels/copy/copy.h"

enum {
  // The host runs no more iterations than this past a kernel that has failed.
  POLL_PERIOD = 4096,
  // The most computed elements of an `array` op that wait on the stack to be uploaded.
  MAX_UPLOADED_AT_ONCE = 1024,
};

typedef struct {
  LowerPass *pass;
  Values dying; // The arrays whose last use is the op being lowered.
} HostState;

LowerPass *pass_of(const HostCode *host) {
  return ((const HostState *)host->lowering->executor_state)->pass;
}

static Values *dying_arrays(Lowering *host) {
  return &((HostState *)host->executor_state)->dying;
}

// A backward walk through a region, which must release its own arrays and those `handed` to it.
typedef struct {
  const Region *region;
  Values handed;
  Map used_later;
} Lifetimes;

// The arrays among `values` that the region must release, and that nothing later uses.
static Values newly_dead(Lowering *host, Lifetimes *lifetimes, Values values) {
  Values dead = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    bool is_own =
        value_region(value) == lifetimes->region || values_contain(lifetimes->handed, value);
    if (value_is_array(value) && is_own && set_add(&lifetimes->used_later, value)) {
      VECTOR_PUSH(host->arena, &dead, value);
    }
  }
  return dead;
}

// Of the arrays that die in an op, those that its arms release, or else the others. An arm that may
// run after the other has been tried needs them still.
static Values dying_in(Lowering *host, const Op *op, bool in_arms) {
  Values dying = *dying_arrays(host);
  Values chosen = NO_VALUES;
  bool is_branch = op && op->code == OP_IF && !op_has_flag(op, FLAG_FALLBACK);
  for (size_t i = 0; i < dying.count; i++) {
    bool is_handed = is_branch && !values_contain(op->regions.at[0]->yields, dying.at[i]) &&
                     !values_contain(op->regions.at[1]->yields, dying.at[i]);
    if (is_handed == in_arms) {
      VECTOR_PUSH(host->arena, &chosen, dying.at[i]);
    }
  }
  return chosen;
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
} HostStep;

static void lower_host_ops(Lowering *host, const Region *region) {
  Lifetimes lifetimes = {region, dying_in(host, region->parent, true), {.arena = host->arena}};
  VECTOR(HostStep) steps = {0};
  newly_dead(host, &lifetimes, region->yields);
  FOR_EACH_OP_REVERSE (op, region) {
    HostStep step = {.op = op, .unused_results = newly_dead(host, &lifetimes, op->results)};
    step.dying = newly_dead(host, &lifetimes, used_by(host, op));
    VECTOR_PUSH(host->arena, &steps, step);
  }
  release_all(host, newly_dead(host, &lifetimes, region->parameters));
  release_all(host, newly_dead(host, &lifetimes, lifetimes.handed));

  Values *dying = dying_arrays(host);
  Values outer_dying = *dying;
  for (size_t i = steps.count; i-- > 0;) {
    *dying = steps.at[i].dying;
    lower_op(host, steps.at[i].op);
    release_all(host, dying_in(host, steps.at[i].op, false));
    release_all(host, steps.at[i].unused_results);
  }
  *dying = outer_dying;
}

// Releases the dying arrays that the loop's regions do not use, so that it can reuse their memory.
static void release_before_loop(Lowering *host, Op *loop) {
  Values *dying = dying_arrays(host);
  if (dying->count == 0) {
    return;
  }
  Values used_inside = NO_VALUES;
  for (size_t i = 0; i < loop->regions.count; i++) {
    values_append(host->arena, &used_inside, region_free_values(host->arena, loop->regions.at[i]));
  }
  Values still_needed = NO_VALUES;
  for (size_t i = 0; i < dying->count; i++) {
    if (values_contain(used_inside, dying->at[i])) {
      VECTOR_PUSH(host->arena, &still_needed, dying->at[i]);
    } else {
      release_array(host, lowered_array(host, dying->at[i]));
    }
  }
  *dying = still_needed;
}

// All but short loops count their iterations towards a poll, since modest ones multiply when they
// nest.
static void poll_in_loop(Lowering *host, Op *loop) {
  bool is_short = loop->code == OP_FOR && loop->operands.at[0]->kind == VALUE_LITERAL &&
                  loop->operands.at[0]->bits <= POLL_PERIOD;
  if (!is_short) {
    UNARY(host->builder, OP_POLL, POLL_PERIOD);
  }
}

static void divide_without_trapping(Lowering *host, Op *op) {
  Builder *builder = host->builder;
  Value *divisor = lowered(host, op->operands.at[1]);
  divisor = choose(builder, eq(builder, divisor, 0), 1, divisor);
  bind_scalar(host, op->results.at[0],
              BINARY(builder, op->code, lowered(host, op->operands.at[0]), divisor));
}

static Array allocate_on_host(Lowering *host, const Value *like, Values sizes) {
  return plain_array(host_allocate(host->host, like->type.scalar, hosts_of(sizes)));
}

static void copy_on_host(Lowering *host, Array to, Array from) {
  host_copy(host->host, host_array_of(to), host_array_of(from));
}

static void upload(Builder *builder, Array array, size_t first, size_t count, Value *source) {
  Pointer place = array_element(builder, array, VALUES(i64(builder, first)));
  emit(builder, OP_UPLOAD,
       VALUES(place.address, source, i64(builder, count * scalar_bytes(array.scalar))));
}

static void lower_array_literal(Lowering *host, Op *op) {
  Builder *builder = host->builder;
  Value *result = op->results.at[0];
  // The cell of a total came with its segreduce.
  if (map_get(&host->arrays, result)) {
    return;
  }
  Array array = allocate_on_host(host, result, result->type.sizes);
  bind_array(host, result, array);
  Values elements = lowered_all(host, op->operands);
  if (suits_table(op, elements)) {
    upload(builder, array, 0, elements.count, emit(builder, OP_TABLE, elements));
    return;
  }
  size_t most = elements.count < MAX_UPLOADED_AT_ONCE ? elements.count : MAX_UPLOADED_AT_ONCE;
  Pointer stack = {UNARY(builder, OP_LOCAL, most * scalar_bytes(array.scalar)),
                   .scalar = array.scalar};
  for (size_t done = 0; done < elements.count; done += most) {
    size_t count = elements.count - done < most ? elements.count - done : most;
    store_each(builder, array_dense(builder, stack, array.sizes),
               values_slice(elements, done, count));
    upload(builder, array, done, count, stack.address);
  }
}

// A copy that is made only to be updated is needless if nothing else has the storage.
static void lower_copy_for_update(Lowering *host, Op *op) {
  Builder *builder = host->builder;
  Array source = lowered_array(host, op->operands.at[0]);
  Value *is_reusable =
      both(builder, UNARY(builder, OP_IS_UNIQUE, source.buffer), array_is_dense(builder, source));
  bind_array(host, op->results.at[0], reuse_or_copy(host, is_reusable, op->results.at[0], source));
}

static bool lower_host_op(Lowering *host, Op *op) {
  if (lower_on_device(host->host, op)) {
    return true;
  }
  if (op_has_trait(op, TRAIT_DIVIDES) && !op_is_speculatable(op)) {
    divide_without_trapping(host, op);
  } else if (op->code == OP_IF && op_has_flag(op, FLAG_FALLBACK)) {
    lower_with_fallback(host, op);
  } else if (op->code == OP_ARRAY) {
    lower_array_literal(host, op);
  } else if (op->code == OP_COPY && op_has_flag(op, FLAG_FOR_UPDATE) &&
             values_contain(*dying_arrays(host), op->operands.at[0])) {
    lower_copy_for_update(host, op);
  } else {
    // A callee is scalar code, which neither polls nor divides with care.
    if (op->code == OP_CALL && op_may_overrun(op)) {
      UNARY(host->builder, OP_POLL, 1);
    }
    return lower_statement(host, op);
  }
  return true;
}

static const Executor HOST_EXECUTOR = {.lower_op = lower_host_op,
                                       .allocate = allocate_on_host,
                                       .copy = copy_on_host,
                                       .lower_ops = lower_host_ops,
                                       .before_loop = release_before_loop,
                                       .begin_iteration = poll_in_loop};

HostCode *host_code_begin(LowerPass *pass, Arena *arena, Builder builder) {
  HostState *state = ARENA_NEW(arena, HostState);
  state->pass = pass;
  return host_code_new(arena, builder, pass->settings, &HOST_EXECUTOR, state);
}
