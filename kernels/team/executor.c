// How a team runs the statements of its body. Its arrays are in shared memory, where each place in
// the code has its own storage. Whatever writes an array is followed by a barrier, and whatever
// overwrites one is also preceded by one. An array that is lent to the team stays in global memory.
#include "kernels/team/internal.h"

#include "ir/walk.h"
#include "kernels/thread/accumulate.h"

enum {
  UNROLLED_VECTORS = 4,
  UNROLLED_ELEMENTS = 8,
};

Host count_team_elements(HostCode *host, Hosts sizes) {
  Host count = i64(host, 1);
  for (size_t axis = 0; axis < sizes.count; axis++) {
    Host size = clamp(host, sizes.at[axis], 0, MAX_TEAM_ELEMENTS);
    count = min(host, mul(host, count, size), MAX_TEAM_ELEMENTS);
  }
  return count;
}

Array team_allocate(Kernel *k, Team *team, Type type, Values sizes) {
  HostCode *host = k->host;
  TeamNeeds *needs = &team->needs;
  Hosts limits;
  if (!find_size_limits(k, team, type.sizes, &limits)) {
    needs->obstacle = "it makes an array for whose size the host knows no limit";
    return array_dense(k->builder, pointer_as(team->memory, type.scalar), sizes);
  }
  Pointer first = pointer_as(advance(k, team->memory, i32(k, needs->bytes)), type.scalar);
  Host count = count_team_elements(host, limits);
  needs->bytes = add(host, needs->bytes, vector_bytes(host, count, type.scalar));
  needs->work = max(host, needs->work, count);
  Hosts known;
  bool are_known = find_on_host(k, type.sizes, &known);
  return array_dense(k->builder, first, are_known ? imported_all(k, known) : sizes);
}

void sync_team(Kernel *k, const Team *team) {
  const Op *previous = builder_previous(k->builder);
  if (previous && previous->code == (team->lanes ? OP_WARP_BARRIER : OP_BARRIER)) {
    return;
  }
  if (team->lanes) {
    emit_with(k->builder, OP_WARP_BARRIER, NO_VALUES, LABEL_LANES, VALUES(team->lanes));
  } else {
    sync_block(k);
  }
}

// Copies.

// A thread copies `count` vectors: from `offset` on, and `stride` apart, both in bytes.
static void copy_vectors(Kernel *k, Array to, Array from, Value *offset, Value *stride,
                         size_t count) {
  Pointer target = advance(k, ((Pointer){to.address, SCALAR_U8, false}), offset);
  Pointer source = advance(k, ((Pointer){from.address, SCALAR_U8, from.is_read_only}), offset);
  Values vectors[UNROLLED_VECTORS];
  for (size_t i = 0; i < count; i++) {
    vectors[i] = load_vector(k, pointer_as(source, SCALAR_U32), 0, VECTOR_BYTES / sizeof(uint32_t));
    source = advance(k, source, stride);
  }
  for (size_t i = 0; i < count; i++) {
    store_vector(k, pointer_as(target, SCALAR_U32), 0, vectors[i]);
    target = advance(k, target, stride);
  }
}

// A thread copies `count` elements, a team's size apart, with all their loads in flight. If there
// is a `last` position, it takes that one again for those beyond.
static void copy_batch(Kernel *k, const Team *team, Array to, Array from, Value *first, Value *last,
                       size_t count) {
  Values indices[UNROLLED_ELEMENTS];
  Value *elements[UNROLLED_ELEMENTS];
  for (size_t i = 0; i < count; i++) {
    Value *position = add(k, first, mul(k, team->size, i));
    indices[i] = indices_within(k, to.sizes, last ? min(k, position, last) : position);
    elements[i] = load(k, array_element(k->builder, from, indices[i]), 0);
  }
  for (size_t i = 0; i < count; i++) {
    Value *position = add(k, first, mul(k, team->size, i));
    IF (k, last && i > 0 ? le(k, position, last) : boolean(k, true)) {
      array_store(k->builder, to, indices[i], elements[i]);
    }
  }
}

static void copy_by_elements(Kernel *k, const Team *team, Array to, Array from, Value *count) {
  Value *position = team->lane;
  size_t batch = from.is_read_only ? UNROLLED_ELEMENTS / 2 : 1;
  // A block may have its multiprocessor to itself, and then waits even for shared memory.
  if (from.is_read_only || !team->lanes) {
    FOR_WHOLE_STEPS (k, position, team->lane, count, mul(k, team->size, UNROLLED_ELEMENTS)) {
      copy_batch(k, team, to, from, position, NULL, UNROLLED_ELEMENTS);
    }
  }
  FOR_FROM (k, position, count, mul(k, team->size, batch)) {
    copy_batch(k, team, to, from, position, batch > 1 ? sub(k, count, 1) : NULL, batch);
  }
}

static Value *suits_vectors(Kernel *k, Array array) {
  return both(k, is_aligned(k, array.address, VECTOR_BYTES), array_is_dense(k->builder, array));
}

void team_copy(Kernel *k, const Team *team, Array to, Array from) {
  sync_team(k, team);
  Value *count = i32(k, product(k, to.sizes));
  Value *bytes = mul(k, count, scalar_bytes(to.scalar));
  Value *is_whole = is_multiple(k, bytes, VECTOR_BYTES);
  IF (k, both(k, both(k, is_whole, suits_vectors(k, to)), suits_vectors(k, from))) {
    Value *own = mul(k, team->lane, VECTOR_BYTES);
    Value *stride = mul(k, team->size, VECTOR_BYTES);
    Value *offset = own;
    // Only loads from global memory gain by being in flight together.
    if (from.is_read_only) {
      Value *step = mul(k, stride, UNROLLED_VECTORS);
      FOR_WHOLE_STEPS (k, offset, own, bytes, step) {
        copy_vectors(k, to, from, offset, stride, UNROLLED_VECTORS);
      }
    }
    FOR_FROM (k, offset, bytes, stride) {
      copy_vectors(k, to, from, offset, stride, 1);
    }
  } else {
    copy_by_elements(k, team, to, from, count);
  }
  sync_team(k, team);
}

// Accumulators.

// Bins in shared memory have the same addresses in every block, so all teams would queue for the
// same few of the device's locks. A team has its own instead, one for each bin.
static Array make_bin_locks(Kernel *k, Team *team, const Accumulator *accumulator) {
  size_t axes = op_index_count(accumulator->open);
  Type type = {SCALAR_U32, values_slice(op_inputs(accumulator->open).at[0]->type.sizes, 0, axes)};
  Array locks =
      team_allocate(k, team, type, values_slice(accumulator->destinations[0].sizes, 0, axes));
  FOR (k, bin, team->lane, i32(k, product(k, locks.sizes)), team->size) {
    store(k, array_element(k->builder, locks, NO_VALUES), bin, u32(k, 0));
  }
  return locks;
}

// Prepares a new accumulator for the contributions of all the team's threads.
static void share_accumulator(Kernel *k, Team *team, Accumulator *accumulator) {
  const Op *open = accumulator->open;
  const Region *operator_region = op_operator(open);
  accumulator->is_shared = true;
  accumulator->is_in_block = !team->has_loans && !team->spills;
  for (size_t i = 0; i < op_inputs(open).count; i++) {
    accumulator->destinations[i].is_contended = !operator_region;
    // Compare-and-swap would take the whole word, part of which may be past the array's end.
    if (operator_region && scalar_bytes(accumulator->destinations[i].scalar) < sizeof(uint32_t)) {
      team->needs.obstacle = "it has a histogram of elements narrower than 32 bits";
    }
  }
  if (operator_region && region_can_fail(operator_region)) {
    team->needs.obstacle = "an operator in it can fail";
  }
  if (operator_region && accumulator_needs_locks(open)) {
    accumulator->bin_locks = make_bin_locks(k, team, accumulator);
  }
  sync_team(k, team);
}

// The executor.

static Array allocate_array(Lowering *lowering, const Value *like, Values sizes) {
  bool is_carried = like->op && op_is_loop(like->op);
  if (is_carried && team_carries_where_made(like->op, like->position)) {
    return lowered_array(lowering, loop_inits(like->op).at[like->position]);
  }
  return team_allocate(lowering->kernel, lowering->executor_state, like->type, sizes);
}

static void copy_elements(Lowering *lowering, Array to, Array from) {
  if (to.address != from.address || !values_equal(to.strides, from.strides)) {
    team_copy(lowering->kernel, lowering->executor_state, to, from);
  }
}

// Shared memory does not limit how much is written to an array that is lent.
static void add_window_to_work(Kernel *k, Team *team, const Op *op) {
  Hosts limits;
  if (find_size_limits(k, team, op_value(op, LABEL_VALUE)->type.sizes, &limits) ||
      find_size_limits(k, team, op->operands.at[0]->type.sizes, &limits)) {
    team->needs.work = max(k->host, team->needs.work, count_team_elements(k->host, limits));
  }
}

// The team's first thread runs the op, as a thread on its own.
static void lower_in_first_thread(Kernel *k, const Team *team, Op *op) {
  k->lowering->executor = &THREAD_EXECUTOR;
  IF (k, eq(k, team->lane, 0)) {
    if (op->code == OP_ARRAY) {
      fill_array_literal(k->lowering, op);
    } else {
      lower_statement(k->lowering, op);
    }
  }
  k->lowering->executor = &TEAM_EXECUTOR;
}

// For an op that writes single elements, which the other threads wait for.
static void lower_in_leader(Kernel *k, const Team *team, Op *op) {
  sync_team(k, team);
  lower_in_first_thread(k, team, op);
  sync_team(k, team);
}

static bool lower_team_op(Lowering *lowering, Op *op) {
  Kernel *k = lowering->kernel;
  Team *team = lowering->executor_state;
  switch (op->code) {
  case OP_SEGMAP:
  case OP_SEGREDUCE:
  case OP_SEGSCAN:
    lower_segop_in_team(k, team, op);
    return true;
  case OP_ARRAY: {
    Value *result = op->results.at[0];
    bind_array(lowering, result, allocate_array(lowering, result, result->type.sizes));
    lower_in_leader(k, team, op);
    return true;
  }
  case OP_UPDATE:
    lower_in_leader(k, team, op);
    return true;
  case OP_UPDATE_VIEW:
    if (team->has_loans) {
      add_window_to_work(k, team, op);
    }
    return lower_statement(lowering, op);
  case OP_TAKE:
    team->has_loans = true;
    return lower_statement(lowering, op);
  case OP_OPEN:
    lower_statement(lowering, op);
    share_accumulator(k, team, accumulator_of(lowering, op->results.at[0]));
    return true;
  case OP_CONTRIBUTE:
    if (needs_scratch(op)) {
      team->needs.obstacle = "it contributes through an operator on arrays";
    }
    // The team never reads an accumulator of the host's.
    if (value_is_inside_op(op->operands.at[0], k->op) || values_contain_array(op->operands)) {
      lower_in_leader(k, team, op);
    } else {
      lower_in_first_thread(k, team, op);
    }
    return true;
  case OP_CLOSE:
    lower_statement(lowering, op);
    sync_team(k, team);
    return true;
  default:
    return lower_statement(lowering, op);
  }
}

static Carry choose_carry(Op *loop, const Value *parameter) {
  (void)loop;
  (void)parameter;
  return CARRY_FIXED;
}

static bool gives_array(const Op *op) {
  return op->code != OP_VIEW && values_contain_array(op->results);
}

// The next iteration overwrites the arrays that this one made, which a thread may still be reading.
static void end_iteration(Lowering *lowering, Op *loop) {
  if (op_holds(loop, gives_array)) {
    sync_team(lowering->kernel, lowering->executor_state);
  }
}

const Executor TEAM_EXECUTOR = {.lower_op = lower_team_op,
                                .allocate = allocate_array,
                                .copy = copy_elements,
                                .choose_carry = choose_carry,
                                .end_iteration = end_iteration};
