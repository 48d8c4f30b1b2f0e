#include "kernels/vocabulary/arithmetic.h"

// A Host holds nothing but its value, so a list of either is a list of the other.
Hosts hosts_of(Values host_values) {
  return (Hosts){(Host *)host_values.at, host_values.count, 0};
}

Values values_of(Hosts hosts) {
  return (Values){(Value **)hosts.at, hosts.count, 0};
}

Hosts hosts_slice(Hosts hosts, size_t start, size_t count) {
  return hosts_of(values_slice(values_of(hosts), start, count));
}

Hosts hosts_drop(Hosts hosts, size_t count) {
  return hosts_slice(hosts, count, hosts.count - count);
}

Hosts hosts_copy(Arena *arena, Hosts hosts) {
  return hosts_of(values_copy(arena, values_of(hosts)));
}

Host hosts_last(Hosts hosts) {
  return hosts.at[hosts.count - 1];
}

Hosts hosts_leading(Hosts hosts) {
  return hosts_slice(hosts, 0, hosts.count - 1);
}

uint32_t block_size(const HostCode *host) {
  return host->settings->block_size ? host->settings->block_size : DEFAULT_BLOCK_SIZE;
}

Host tuning(HostCode *host, const char *name, Host fallback) {
  return as_host(emit_tuning(host->builder, name, fallback.value));
}

Host multiprocessors(HostCode *host) {
  return as_host(emit(host->builder, OP_MULTIPROCESSORS, NO_VALUES));
}

Host shared_limit(HostCode *host) {
  return as_host(emit(host->builder, OP_SHARED_LIMIT, NO_VALUES));
}

Host resident_blocks(HostCode *host, uint32_t threads, const char *name) {
  Host filling = mul(host, multiprocessors(host), THREADS_PER_MULTIPROCESSOR / threads);
  return max(host, tuning(host, name, filling), 1);
}

void remark_missed(HostCode *host, Location location, const char *message) {
  Remark remark = {.kind = REMARK_MISSED, .location = location, .message = message};
  VECTOR_PUSH(host->arena, &host->missed, remark);
}

Kernel *kernel_new(HostCode *host, const char *name, Location location, uint32_t threads,
                   Host blocks) {
  Kernel *k = ARENA_NEW(host->arena, Kernel);
  *k = (Kernel){.builder = ARENA_NEW(host->arena, Builder),
                .arena = host->arena,
                .host = host,
                .threads = threads,
                .blocks = blocks,
                .shared_bytes = i64(host, 0),
                .parameters.arena = host->arena,
                .reciprocals.arena = host->arena,
                .counter_count = i64(host, 0)};
  *k->builder = (Builder){.module = host->builder->module, .attributes.location = location};
  k->function = function_begin(k->builder, name, LEVEL_KERNEL);
  k->function->threads = threads;
  return k;
}

void kernel_end(Kernel *k) {
  region_end(k->builder, NO_VALUES);
  if (k->counters) {
    pass_late_argument(k, k->counters, UNARY(k->host, OP_COUNTERS, k->counter_count));
  }
}

void emit_launch(Kernel *k) {
  Builder *builder = k->host->builder;
  Op *launch = op_begin(builder, OP_CALL, k->arguments);
  launch->callee = k->function;
  op_add(builder->module, launch, LABEL_BLOCKS, VALUES(k->blocks.value));
  if (!value_is_integer(k->shared_bytes.value, 0)) {
    op_add(builder->module, launch, LABEL_SHARED, VALUES(k->shared_bytes.value));
  }
  op_end(builder, launch);
  for (size_t i = 0; i < k->temporaries.count; i++) {
    emit_unary(builder, OP_RELEASE, k->temporaries.at[i]);
  }
}

static Value *add_parameter(Kernel *k, Value *argument) {
  VECTOR_PUSH(k->arena, &k->arguments, argument);
  Value *parameter = function_add_parameter(k->builder, k->function, argument->type);
  parameter->name = argument->name;
  return parameter;
}

Value *imported(Kernel *k, Host value) {
  if (value_is_constant(value.value)) {
    return value.value;
  }
  Value *parameter = map_get(&k->parameters, value.value);
  if (!parameter) {
    parameter = add_parameter(k, value.value);
    map_put(&k->parameters, value.value, parameter);
  }
  return parameter;
}

Values imported_all(Kernel *k, Hosts values) {
  Values parameters = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    VECTOR_PUSH(k->arena, &parameters, imported(k, values.at[i]));
  }
  return parameters;
}

bool find_argument(const Kernel *k, Value *value, Host *argument) {
  bool is_parameter = value->kind == VALUE_PARAMETER && value->region == k->function->body;
  argument->value = is_parameter ? k->arguments.at[value->position] : value;
  return is_parameter || value_is_constant(value);
}

Value *late_parameter(Kernel *k) {
  return add_parameter(k, literal_integer(k->builder, SCALAR_PTR, 0));
}

void pass_late_argument(Kernel *k, Value *parameter, Host argument) {
  k->arguments.at[parameter->position] = argument.value;
}

Value *thread_id(Kernel *k) {
  return emit(k->builder, OP_THREAD_ID, NO_VALUES);
}

Value *lane_id(Kernel *k) {
  return bit_and(k, thread_id(k), WARP_SIZE - 1);
}

Value *warp_id(Kernel *k) {
  return shr(k, thread_id(k), LOG_WARP_SIZE);
}

Value *block_count(Kernel *k) {
  return emit(k->builder, OP_BLOCK_COUNT, NO_VALUES);
}

Value *block_id(Kernel *k) {
  return i64(k, emit(k->builder, OP_BLOCK_ID, NO_VALUES));
}

Value *global_thread_id(Kernel *k) {
  return add(k, mul(k, block_id(k), k->threads), i64(k, thread_id(k)));
}

Value *is_first_thread(Kernel *k) {
  return eq(k, thread_id(k), 0);
}

void sync_block(Kernel *k) {
  emit(k->builder, OP_BARRIER, NO_VALUES);
}

void sync_warp(Kernel *k) {
  emit(k->builder, OP_WARP_BARRIER, NO_VALUES);
}

Value *earlier_launch_has_failed(Kernel *k) {
  return emit(k->builder, OP_HAS_FAILED, NO_VALUES);
}

Value *shuffle(Kernel *k, Value *value, Value *lane) {
  return emit_binary(k->builder, OP_SHUFFLE, value, lane);
}
