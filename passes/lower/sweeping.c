// The steps of a sweep: single elements, and runs of neighbours.
#include "passes/lower/sweeping.h"

#include "ir/walk.h"

static size_t wider(size_t bytes, Scalar scalar) {
  return scalar_bytes(scalar) > bytes ? scalar_bytes(scalar) : bytes;
}

static size_t width_for(const Sweep *sweep, Accesses accesses) {
  if (accesses.is_scattered || accesses.weight >= HEAVY_WEIGHT) {
    return 1;
  }
  size_t bytes = accesses.widest_bytes;
  for (size_t i = 0; i < sweep->inputs.count; i++) {
    bytes = wider(bytes, sweep->inputs.at[i].scalar);
  }
  for (size_t i = 0; i < sweep->outputs.count; i++) {
    bytes = wider(bytes, sweep->outputs.at[i].scalar);
  }
  for (size_t i = 0; i < sweep->results.count; i++) {
    bytes = wider(bytes, sweep->results.at[i]->type.scalar);
  }
  bool touches_memory = accesses.along.count + sweep->outputs.count + sweep->results.count > 0;
  return touches_memory ? VECTOR_BYTES / bytes : 1;
}

size_t sweep_width(Arena *arena, const Sweep *sweep) {
  return width_for(sweep, analyse_accesses(arena, sweep->body, sweep->host_sizes.count));
}

static size_t first_result(const Sweep *sweep) {
  return sweep->body->yields.count - sweep->results.count;
}

static Values failure_values(Lowering *device, const Sweep *sweep) {
  Values fallback = values_copy(device->arena, sweep->neutral);
  for (size_t i = fallback.count; i < sweep->body->yields.count; i++) {
    const Value *yield = sweep->body->yields.at[i];
    if (!value_is_array(yield)) {
      VECTOR_PUSH(device->arena, &fallback,
                  literal_integer(device->builder, yield->type.scalar, 0));
    }
  }
  return fallback;
}

Values sweep_element(Kernel *kernel, const Sweep *sweep, Streams streams, Value *position) {
  Lowering *device = kernel->device;
  Values yields = sweep->body->yields;
  bool may_fail = region_can_fail_or_exhaust(sweep->body);
  Op *attempt = may_fail ? attempt_begin(device, failure_values(device, sweep)) : NULL;
  lower_body(device, sweep->body, streams);
  Values scalars = NO_VALUES;
  for (size_t i = 0; i < yields.count; i++) {
    if (!value_is_array(yields.at[i])) {
      VECTOR_PUSH(device->arena, &scalars, lowered(device, yields.at[i]));
    } else if (i >= first_result(sweep)) {
      store_result(kernel, sweep->results.at[i - first_result(sweep)], position, yields.at[i]);
    }
  }
  if (attempt) {
    scalars = attempt_end(device, attempt, scalars);
  }
  Values element = values_repeat(device->arena, NULL, yields.count);
  for (size_t i = 0, next = 0; next < scalars.count; i++) {
    element.at[i] = value_is_array(yields.at[i]) ? NULL : scalars.at[next++];
  }
  return element;
}

// Narrow elements that are only passed on are read again as words, and so never unpacked.
static Values packed_if_passed_on(Builder *builder, Values run) {
  const Op *load = run.at[0] ? value_defined_by(run.at[0], OP_LOAD) : NULL;
  size_t bytes = load ? scalar_bytes(run.at[0]->type.scalar) : 0;
  size_t word_count = run.count * bytes / sizeof(uint32_t);
  if (word_count == 0 || bytes >= sizeof(uint32_t) || !values_equal(load->results, run)) {
    return run;
  }
  return emit_loads(builder, load->operands.at[0], SCALAR_U32, word_count,
                    op_has_flag(load, FLAG_READ_ONLY));
}

// The first part is the same for all slots, and the rounds' distances become offsets of accesses.
static Value *flat_address(const Sweeping *sweeping, Value *array, Value *slot, Scalar scalar) {
  Builder *builder = sweeping->builder;
  Value *address = emit_offset(builder, array, sweeping->start, scalar);
  const Op *sum = value_defined_by(slot, OP_ADD);
  if (sum && sum->operands.at[1]->kind == VALUE_LITERAL) {
    address = emit_offset(builder, address, sum->operands.at[0], scalar);
    slot = sum->operands.at[1];
  }
  return emit_offset(builder, address, slot, scalar);
}

// Stores the yields of `count` neighbouring elements, with one access for each array.
static void store_run(const Sweeping *sweeping, const Values *elements, size_t count, Value *slot) {
  const Sweep *sweep = sweeping->sweep;
  Kernel *kernel = sweeping->kernel;
  for (size_t i = 0; i < sweep->body->yields.count; i++) {
    Values run = values_repeat(kernel->device->arena, NULL, count);
    for (size_t k = 0; k < count; k++) {
      run.at[k] = elements[k].at[i];
    }
    run = packed_if_passed_on(sweeping->builder, run);
    if (i < sweep->outputs.count) {
      Column column = sweep->outputs.at[i];
      emit_store(sweeping->builder,
                 emit_offset(sweeping->builder, column.address, slot, column.scalar), run);
    } else if (i >= first_result(sweep) && run.at[0]) {
      Array result = lowered_array(kernel->host, sweep->results.at[i - first_result(sweep)]);
      Value *address = kernel_import(kernel, result.address);
      emit_store(sweeping->builder, flat_address(sweeping, address, slot, result.scalar), run);
    }
  }
}

static Values load_inputs(const Sweeping *sweeping, size_t input, Value *slot, size_t count) {
  Column column = sweeping->sweep->inputs.at[input];
  Value *address = emit_offset(sweeping->builder, column.address, slot, column.scalar);
  return emit_loads(sweeping->builder, address, column.scalar, count, false);
}

static Values combine(const Sweeping *sweeping, Values carried, Values element) {
  if (!sweeping->sweep->operator) {
    return carried;
  }
  return apply_operator(sweeping->kernel->device, sweeping->sweep->operator, NO_VALUES, carried,
                        values_slice(element, 0, carried.count));
}

static Value *position_of(const Sweeping *sweeping, Value *slot) {
  Builder *builder = sweeping->builder;
  return emit_add(builder, sweeping->start, emit_cast(builder, slot, SCALAR_I64));
}

Values sweep_single(const Sweeping *sweeping, Value *slot, Values carried) {
  const Sweep *sweep = sweeping->sweep;
  Lowering *device = sweeping->kernel->device;
  Value *position = position_of(sweeping, slot);
  Values arguments = space_indices(sweeping->builder, sweeping->space, position);
  for (size_t i = 0; i < sweep->inputs.count; i++) {
    values_append(device->arena, &arguments, load_inputs(sweeping, i, slot, 1));
  }
  rewrite_bind_all(&device->rewriter, sweep->body->parameters, arguments);
  Values element = sweep_element(sweeping->kernel, sweep, (Streams){0}, position);
  store_run(sweeping, &element, 1, slot);
  return combine(sweeping, carried, element);
}

// A lane's `width` neighbours in one round.
typedef struct {
  Value *slot;
  Values indices; // Of the first.
  Values *reads;  // For each stream, and then each input.
} Run;

static Values read_ahead(const Sweeping *sweeping, Stream stream, const Run *run) {
  Lowering *device = sweeping->kernel->device;
  if (!sweeping->accesses.is_flat) {
    return load_stream(device, stream, run->indices, sweeping->width);
  }
  Array array = lowered_array(device, stream.op->operands.at[0]);
  Value *address = flat_address(sweeping, array.address, run->slot, array.scalar);
  return emit_loads(sweeping->builder, address, array.scalar, sweeping->width, true);
}

static Run load_run(const Sweeping *sweeping, Value *slot, Value *position) {
  Streams streams = sweeping->accesses.along;
  size_t input_count = sweeping->sweep->inputs.count;
  Run run = {.slot = slot};
  Space space = sweeping->space;
  space.is_narrow = sweeping->kernel->device->is_narrow;
  run.indices = space_indices(sweeping->builder, space, position);
  run.reads = ARENA_ARRAY(sweeping->kernel->device->arena, Values, streams.count + input_count);
  for (size_t i = 0; i < streams.count; i++) {
    run.reads[i] = read_ahead(sweeping, streams.at[i], &run);
  }
  for (size_t i = 0; i < input_count; i++) {
    run.reads[streams.count + i] = load_inputs(sweeping, i, run.slot, sweeping->width);
  }
  return run;
}

static Values compute_run(const Sweeping *sweeping, Run run, Values carried) {
  Lowering *device = sweeping->kernel->device;
  const Sweep *sweep = sweeping->sweep;
  Streams streams = sweeping->accesses.along;
  size_t last = run.indices.count - 1;
  Values *elements = ARENA_ARRAY(device->arena, Values, sweeping->width);
  for (size_t k = 0; k < sweeping->width; k++) {
    Values arguments = values_copy(device->arena, run.indices);
    arguments.at[last] = emit_immediate(sweeping->builder, OP_ADD, arguments.at[last], (int64_t)k);
    for (size_t i = 0; i < sweep->inputs.count; i++) {
      VECTOR_PUSH(device->arena, &arguments, run.reads[streams.count + i].at[k]);
    }
    rewrite_bind_all(&device->rewriter, sweep->body->parameters, arguments);
    for (size_t i = 0; i < streams.count; i++) {
      rewrite_bind(&device->rewriter, streams.at[i].op->results.at[0], run.reads[i].at[k]);
    }
    elements[k] = sweep_element(sweeping->kernel, sweep, streams, NULL);
    carried = combine(sweeping, carried, elements[k]);
  }
  store_run(sweeping, elements, sweeping->width, run.slot);
  return carried;
}

static bool needs_indices(const Sweeping *sweeping) {
  return !sweeping->accesses.is_flat && sweeping->sweep->host_sizes.count > 1;
}

// All loads come first, so that they are in flight together.
Values sweep_runs(const Sweeping *sweeping, Value *slot, Value *distance, size_t rounds,
                  Values carried) {
  Builder *builder = sweeping->builder;
  Lowering *device = sweeping->kernel->device;
  Run *runs = ARENA_ARRAY(device->arena, Run, rounds);
  device->is_narrow = needs_indices(sweeping);
  Scalar width = device->is_narrow ? SCALAR_I32 : SCALAR_I64;
  Value *start = emit_cast(builder, sweeping->start, width);
  Value *position = emit_add(builder, start, emit_cast(builder, slot, width));
  for (size_t round = 0; round < rounds; round++) {
    Value *ahead = emit_immediate(builder, OP_MUL, distance, (int64_t)round);
    Value *own_slot = emit_add(builder, slot, ahead);
    Value *own_position = emit_add(builder, position, emit_cast(builder, ahead, width));
    runs[round] = load_run(sweeping, own_slot, own_position);
  }
  for (size_t round = 0; round < rounds; round++) {
    carried = compute_run(sweeping, runs[round], carried);
  }
  device->is_narrow = false;
  return carried;
}

// Whether positions in the space, and in every array that the body reads, fit 32 bits.
static Value *indices_are_narrow(Lowering *host, const Sweep *sweep) {
  Builder *builder = host->builder;
  Value *most = emit_product(builder, sweep->host_sizes);
  Values used = region_free_values(host->arena, sweep->body);
  for (size_t i = 0; i < used.count; i++) {
    if (value_is_array(used.at[i])) {
      Value *extent = array_extent(builder, lowered_array(host, used.at[i]));
      most = emit_binary(builder, OP_MAX, most, extent);
    }
  }
  return emit_immediate(builder, OP_LE, most, INT32_MAX);
}

Value *sweep_allows_runs(const Sweeping *sweeping) {
  Lowering *host = sweeping->kernel->host;
  Values sizes = sweeping->sweep->host_sizes;
  Accesses accesses = sweeping->accesses;
  Value *allowed = literal_bool(host->builder, true);
  // Then a run must not reach into the next row.
  if (needs_indices(sweeping)) {
    allowed = emit_is_multiple(host->builder, sizes.at[sizes.count - 1], sweeping->width);
    allowed = emit_and(host->builder, allowed, indices_are_narrow(host, sweeping->sweep));
  }
  for (size_t i = 0; i < accesses.along.count; i++) {
    Value *suits = stream_is_vectorisable(host, accesses.along.at[i], sizes, accesses.is_flat,
                                          sweeping->width);
    allowed = emit_and(host->builder, allowed, suits);
  }
  return kernel_import(sweeping->kernel, allowed);
}

Sweeping sweeping_new(Kernel *kernel, const Sweep *sweep, Value *start) {
  Sweeping sweeping = {
      .kernel = kernel, .builder = kernel->device->builder, .sweep = sweep, .start = start};
  sweeping.accesses = analyse_accesses(kernel->host->arena, sweep->body, sweep->host_sizes.count);
  sweeping.space = space_new(kernel, sweep->host_sizes);
  sweeping.width = width_for(sweep, sweeping.accesses);
  while (sweep->items % sweeping.width != 0) {
    sweeping.width /= 2;
  }
  size_t weight = sweeping.accesses.weight + (sweep->operator ? region_weight(sweep->operator) : 0);
  sweeping.has_runs = sweep->items > 1 && weight * sweep->items <= MAX_UNROLLED_WEIGHT;
  return sweeping;
}
