#include "tools/generate/execute.h"

#include "api/program.h"
#include "ir/copy.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct Device {
  Trap *trap;
  heddle_context *context;
};

struct Executable {
  Device *device;
  heddle_program *program;
};

static void require(const Device *device, heddle_status status) {
  const Trap *error = &device->context->trap;
  if (status != HEDDLE_OK) {
    trap_raise(device->trap, (Status)status, error->location, "%s", error->message);
  }
}

static void open_simulator(void *data) {
  const Device *device = data;
  require(device, heddle_set_option(device->context, "cache", "off"));
  require(device, heddle_context_open(device->context, HEDDLE_DEVICE_SIMULATOR, 0, NULL));
}

Device *device_open(Trap *trap, const char *simulator) {
  Device *device = trap_allocate(trap, sizeof *device);
  *device = (Device){trap, heddle_context_new()};
  if (!device->context) {
    free(device);
    trap_raise(trap, STATUS_ENVIRONMENT, NOWHERE, "out of host memory");
  }
  device->context->simulator = simulator;
  if (trap_run(trap, open_simulator, device) != STATUS_OK) {
    device_close(device);
    trap_raise_again(trap);
  }
  return device;
}

void device_close(Device *device) {
  heddle_context_free(device->context);
  free(device);
}

uint64_t device_span(const Device *device) {
  void *library = dlopen(device->context->simulator, RTLD_NOW | RTLD_NOLOAD);
  void *symbol = library ? dlsym(library, "ptxsimSpanInstructions") : NULL;
  int (*read_span)(uint64_t *) = NULL;
  memcpy((void *)&read_span, (const void *)&symbol, sizeof symbol);
  uint64_t span = 0;
  bool is_read = read_span && read_span(&span) == 0;
  if (library) {
    dlclose(library);
  }
  if (!is_read) {
    trap_raise(device->trap, STATUS_ENVIRONMENT, NOWHERE, "the simulator does not give its span");
  }
  return span;
}

typedef struct {
  NewProgramRequest base;
  const Module *module;
} ModuleCopyRequest;

static void copy_module(void *data) {
  ModuleCopyRequest *request = data;
  Arena *scratch = &request->base.request.scratch;
  module_copy(&request->base.program->compilation->module, request->module, NULL, scratch);
  program_accept_module(request->base.program, scratch);
}

Executable *executable_new(Device *device, Module *module, const char *math_library) {
  Executable *executable = ARENA_NEW(&module->arena, Executable);
  executable->device = device;
  if (math_library) {
    require(device, heddle_set_option(device->context, "math-library", math_library));
  }
  ModuleCopyRequest request = {.module = module};
  require(device,
          program_create(device->context, &request.base, &executable->program, copy_module));
  return executable;
}

void executable_free(Executable *executable) {
  heddle_program_free(executable->program);
}

// A pointer travels as the integer of its address.
static heddle_scalar public_scalar(Scalar scalar) {
  return scalar == SCALAR_PTR ? HEDDLE_U64 : (heddle_scalar)scalar;
}

static const heddle_binder *binders_like(Arena *arena, const HostValue *values, size_t count) {
  heddle_binder *binders = ARENA_ARRAY(arena, heddle_binder, count);
  for (size_t i = 0; i < count; i++) {
    binders[i] = (heddle_binder){"?", public_scalar(values[i].scalar), values[i].rank};
  }
  return binders;
}

static void declare_entry(Compilation *compilation, Arena *arena, const SimulatedCall *invocation) {
  for (size_t i = 0; i < compilation->entries.count; i++) {
    heddle_entry *entry = &compilation->entries.at[i];
    if (strcmp(entry->name, invocation->entry) == 0) {
      entry->parameter_count = invocation->argument_count;
      entry->parameters = binders_like(arena, invocation->arguments, invocation->argument_count);
      entry->result_count = invocation->result_count;
      entry->results = binders_like(arena, invocation->results, invocation->result_count);
    }
  }
}

static void keep_result(Arena *arena, const heddle_value *result, HostValue *kept) {
  size_t bytes = scalar_bytes(kept->scalar);
  kept->sizes = ARENA_ARRAY(arena, int64_t, kept->rank);
  for (size_t axis = 0; axis < kept->rank; axis++) {
    kept->sizes[axis] = result->sizes[axis];
    bytes *= (size_t)result->sizes[axis];
  }
  kept->data = arena_string(arena, result->data, bytes);
}

void executable_call(Executable *executable, Arena *arena, const SimulatedCall *invocation) {
  declare_entry(executable->program->compilation, arena, invocation);
  heddle_value *arguments = ARENA_ARRAY(arena, heddle_value, invocation->argument_count);
  for (size_t i = 0; i < invocation->argument_count; i++) {
    const HostValue *value = &invocation->arguments[i];
    arguments[i] = (heddle_value){.scalar = public_scalar(value->scalar),
                                  .rank = value->rank,
                                  .sizes = value->sizes,
                                  .data = value->data};
  }
  heddle_value *results = ARENA_ARRAY(arena, heddle_value, invocation->result_count);
  require(executable->device,
          heddle_call(executable->program, invocation->entry, arguments, invocation->argument_count,
                      results, invocation->result_count));
  for (size_t i = 0; i < invocation->result_count; i++) {
    keep_result(arena, &results[i], &invocation->results[i]);
    heddle_value_release(&results[i]);
  }
}
