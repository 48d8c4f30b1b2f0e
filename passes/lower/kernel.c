// Begins a kernel, passes host values to it, and launches it.
#include "passes/lower/lower.h"

#include "ir/walk.h"

#include <ctype.h>

enum {
  THREADS_PER_MULTIPROCESSOR = 2048
};

uint32_t block_size(const Lowering *lowering) {
  uint32_t chosen = lowering->pass->settings->block_size;
  return chosen ? chosen : DEFAULT_BLOCK_SIZE;
}

Value *resident_blocks(Lowering *host, uint32_t threads, const char *name) {
  Builder *builder = host->builder;
  Value *multiprocessors = emit(builder, OP_MULTIPROCESSORS, NO_VALUES);
  Value *fallback =
      emit_immediate(builder, OP_MUL, multiprocessors, THREADS_PER_MULTIPROCESSOR / threads);
  return emit_immediate(builder, OP_MAX, emit_tuning(builder, name, fallback), 1);
}

static Value *add_argument(Kernel *kernel, Value *host_value) {
  VECTOR_PUSH(kernel->host->arena, &kernel->arguments, host_value);
  Value *parameter =
      function_add_parameter(kernel->device->builder, kernel->function, host_value->type);
  parameter->name = host_value->name;
  return parameter;
}

Value *kernel_import(Kernel *kernel, Value *host_value) {
  if (value_is_constant(host_value)) {
    return host_value;
  }
  Value *parameter = map_get(&kernel->imported, host_value);
  if (!parameter) {
    parameter = add_argument(kernel, host_value);
    map_put(&kernel->imported, host_value, parameter);
  }
  return parameter;
}

Values kernel_import_all(Kernel *kernel, Values host_values) {
  Values parameters = NO_VALUES;
  for (size_t i = 0; i < host_values.count; i++) {
    VECTOR_PUSH(kernel->host->arena, &parameters, kernel_import(kernel, host_values.at[i]));
  }
  return parameters;
}

Value *kernel_argument_of(const Kernel *kernel, Value *device_value) {
  if (value_is_constant(device_value)) {
    return device_value;
  }
  bool is_parameter =
      device_value->kind == VALUE_PARAMETER && device_value->region == kernel->function->body;
  return is_parameter ? kernel->arguments.at[device_value->position] : NULL;
}

Value *kernel_add_pointer(Kernel *kernel) {
  return add_argument(kernel, literal_integer(kernel->host->builder, SCALAR_PTR, 0));
}

bool find_on_host(const Kernel *kernel, Values scalars, Values *found) {
  *found = values_copy(kernel->host->arena, scalars);
  for (size_t i = 0; i < scalars.count; i++) {
    if (scalars.at[i]->kind != VALUE_LITERAL) {
      found->at[i] = map_get(&kernel->host->rewriter.values, scalars.at[i]);
    }
    if (!found->at[i]) {
      return false;
    }
  }
  return true;
}

Value *kernel_import_i32(Kernel *kernel, Value *host_value) {
  return kernel_import(kernel, emit_cast(kernel->host->builder, host_value, SCALAR_I32));
}

Array kernel_import_array(Kernel *kernel, Array host_array) {
  Array array = host_array;
  array.buffer = NULL;
  array.address = kernel_import(kernel, host_array.address);
  array.sizes = kernel_import_all(kernel, host_array.sizes);
  array.strides = kernel_import_all(kernel, host_array.strides);
  return array;
}

static void bind_free_values(Kernel *kernel, Values values);

static void bind_accumulator(Kernel *kernel, Value *handle) {
  Arena *arena = kernel->host->arena;
  const Accumulator *outer = map_get(&kernel->host->accumulators, handle);
  size_t count = op_inputs(outer->open).count;
  Accumulator *inner = ARENA_NEW(arena, Accumulator);
  *inner = (Accumulator){.open = outer->open,
                         .destinations = ARENA_ARRAY(arena, Array, count),
                         .is_shared = kernel->function->threads > 1};
  for (size_t i = 0; i < count; i++) {
    inner->destinations[i] = kernel_import_array(kernel, outer->destinations[i]);
  }
  map_put(&kernel->device->accumulators, handle, inner);
  VECTOR_PUSH(arena, &kernel->accumulators, outer);
  if (op_operator(outer->open)) {
    bind_free_values(kernel, region_free_values(arena, op_operator(outer->open)));
  }
}

static void bind_free_values(Kernel *kernel, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    if (value->type.scalar == SCALAR_ACC) {
      bind_accumulator(kernel, value);
    } else if (value_is_array(value)) {
      Array array = kernel_import_array(kernel, lowered_array(kernel->host, value));
      array.is_read_only = !kernel->writes_inputs;
      bind_array(kernel->device, value, array);
    } else {
      Value *parameter = kernel_import(kernel, lowered(kernel->host, value));
      rewrite_bind(&kernel->device->rewriter, value, parameter);
    }
  }
}

// Such as main_scan_3. PTX allows only letters, digits and underscores, and a letter first.
static const char *kernel_name(Lowering *host, const char *kind) {
  const Module *module = host->pass->module;
  const char *entry = host->builder->region->function->name;
  const char *prefix = isalpha((unsigned char)entry[0]) ? "" : "entry";
  for (size_t number = module->functions.count;; number++) {
    char *name = arena_format(host->arena, "%s%s_%s_%zu", prefix, entry, kind, number);
    for (char *letter = name; *letter; letter++) {
      if ((unsigned char)*letter > 'z' || !isalnum((unsigned char)*letter)) {
        *letter = '_';
      }
    }
    if (!module_find_function(module, name)) {
      return name;
    }
  }
}

Kernel *kernel_new(Lowering *host, const char *name, Location location, uint32_t threads) {
  Kernel *kernel = ARENA_NEW(host->arena, Kernel);
  Builder builder = {.module = host->pass->module, .attributes.location = location};
  kernel->function = function_begin(&builder, name, LEVEL_KERNEL);
  kernel->function->threads = threads;
  kernel->host = host;
  kernel->device = lowering_new(host->pass, builder);
  kernel->device->kernel = kernel;
  kernel->imported.arena = host->arena;
  return kernel;
}

// Elements that are swept as one sequence reach only threads with ids below their count, but an
// operator runs in every thread.
static Value *count_workers(Lowering *host, const Op *op, Value *threads) {
  if (!op_is_segop(op) || (op->code == OP_SEGREDUCE && op_inputs(op).count > 1) ||
      (op_operator(op) && region_needs_scratch(op_operator(op)))) {
    return threads;
  }
  Value *elements = emit_product(host->builder, lowered_all(host, op_inputs(op)));
  return emit_binary(host->builder, OP_MIN, threads, elements);
}

Kernel *kernel_begin(Lowering *host, const Op *op, const char *kind, uint32_t threads,
                     Value *blocks) {
  Kernel *kernel = kernel_new(host, kernel_name(host, kind), op->attributes.location, threads);
  kernel->op = op;
  kernel->blocks = blocks;
  kernel->workers = count_workers(host, op, emit_immediate(host->builder, OP_MUL, blocks, threads));
  kernel->writes_inputs = !op_is_segop(op);
  bind_free_values(kernel, op_free_values(host->arena, op));
  return kernel;
}

// A launch has one run of counters, whose length is known only once the kernel is complete.
Value *kernel_counters(Kernel *kernel, Value *host_count) {
  Builder *host = kernel->host->builder;
  if (!kernel->counters) {
    kernel->counters = kernel_add_pointer(kernel);
    kernel->counter_count = literal_i64(host, 0);
  }
  Value *first = kernel_import(kernel, kernel->counter_count);
  kernel->counter_count = emit_add(host, kernel->counter_count, host_count);
  return emit_offset(kernel->device->builder, kernel->counters, first, SCALAR_U32);
}

void emit_launch(Lowering *host, Function *kernel, Values arguments, Value *blocks,
                 Value *shared_bytes) {
  Op *launch = op_begin(host->builder, OP_CALL, arguments);
  launch->callee = kernel;
  op_add(host->pass->module, launch, LABEL_BLOCKS, VALUES(blocks));
  op_add(host->pass->module, launch, LABEL_SHARED, shared_bytes ? VALUES(shared_bytes) : NO_VALUES);
  op_end(host->builder, launch);
}

void kernel_launch(Kernel *kernel) {
  Builder *host = kernel->host->builder;
  merge_histograms(kernel);
  region_end(kernel->device->builder, NO_VALUES);
  if (kernel->counters) {
    kernel->arguments.at[kernel->counters->position] =
        emit_unary(host, OP_COUNTERS, kernel->counter_count);
  }
  for (size_t i = 0; i < kernel->accumulators.count && !kernel->skips_contributions; i++) {
    announce_contributions(kernel->host, kernel->accumulators.at[i]);
  }
  if (kernel->heap) {
    heap_request(kernel);
  }
  emit_launch(kernel->host, kernel->function, kernel->arguments, kernel->blocks,
              kernel->shared_bytes);
  release_buffers(kernel->host, kernel->temporaries);
}

Value *kernel_thread(Kernel *kernel) {
  return emit(kernel->device->builder, OP_THREAD_ID, NO_VALUES);
}

Value *kernel_block(Kernel *kernel) {
  Builder *builder = kernel->device->builder;
  return emit_cast(builder, emit(builder, OP_BLOCK_ID, NO_VALUES), SCALAR_I64);
}

Value *kernel_global_thread(Kernel *kernel) {
  Builder *builder = kernel->device->builder;
  Value *first = emit_immediate(builder, OP_MUL, kernel_block(kernel), kernel->function->threads);
  return emit_add(builder, first, emit_cast(builder, kernel_thread(kernel), SCALAR_I64));
}
