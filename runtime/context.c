// Contexts: errors, the choice of a device, its stream, and waiting for it.
#include "runtime/handles.h"

#include "support/locate.h"

#include <stdio.h>
#include <stdlib.h>

_Static_assert((int)HEDDLE_INTERNAL == (int)STATUS_INTERNAL, "statuses are converted by casts");

const char *heddle_version(void) {
  return HEDDLE_VERSION;
}

heddle_context *heddle_context_new(void) {
  heddle_context *context = calloc(1, sizeof *context);
  if (context) {
    context->references = 1;
  }
  return context;
}

void heddle_context_free(heddle_context *context) {
  if (!context || --context->references > 0) {
    return;
  }
  runtime_close(context->runtime);
  if (context->compiler) {
    context->free_compiler(context->compiler);
  }
  free(context->frame);
  free(context);
}

const char *heddle_error_message(const heddle_context *context) {
  return context ? context->trap.message : "the context is null";
}

heddle_location heddle_error_location(const heddle_context *context) {
  return public_location(context ? context->trap.location : NOWHERE);
}

heddle_status heddle_private_serve(heddle_context *context, Request *request,
                                   void (*body)(void *request)) {
  if (!context) {
    return HEDDLE_REJECTED;
  }
  Trap *trap = &context->trap;
  *request = (Request){context, {.trap = trap}};
  trap->message[0] = '\0';
  trap->location = NOWHERE;
  Status status = trap_run(trap, body, request);
  if (status != STATUS_OK && trap->location.file && trap->location.file != context->error_file) {
    snprintf(context->error_file, sizeof context->error_file, "%s", trap->location.file);
    trap->location.file = context->error_file;
  }
  arena_free(&request->scratch);
  return (heddle_status)status;
}

Runtime *context_runtime(heddle_context *context) {
  if (!context->runtime) {
    trap_raise(&context->trap, STATUS_REJECTED, NOWHERE,
               context->interprets ? "this needs a GPU or the simulator, not the interpreter"
                                   : "the context has no open device");
  }
  return context->runtime;
}

static void require_no_device(heddle_context *context) {
  if (context->runtime || context->interprets) {
    trap_raise(&context->trap, STATUS_REJECTED, NOWHERE, "the context already has a device");
  }
}

static const char *locate_simulator(Arena *arena) {
  static const char SIMULATOR[] = "ptxsim/libcuda.so.1";
  const char *path = environment_variable(arena, "HEDDLE_SIMULATOR");
  if (!path) {
    path = existing_file(arena, library_folder(arena), SIMULATOR);
  }
  if (!path) {
    trap_raise(arena->trap, STATUS_ENVIRONMENT, NOWHERE,
               "cannot find the simulator: there is no %s beside libheddle_rt, and "
               "HEDDLE_SIMULATOR is not set",
               SIMULATOR);
  }
  return path;
}

typedef struct {
  Request request;
  heddle_device device;
  DeviceChoice choice;
} OpenRequest;

static void open_context(void *data) {
  OpenRequest *request = data;
  heddle_context *context = request->request.context;
  require_no_device(context);
  if (request->device == HEDDLE_DEVICE_INTERPRETER) {
    context->interprets = true;
    return;
  }
  if (request->device == HEDDLE_DEVICE_SIMULATOR) {
    request->choice.driver_path =
        context->simulator ? context->simulator : locate_simulator(&request->request.scratch);
  } else if (request->device != HEDDLE_DEVICE_CUDA) {
    trap_raise(&context->trap, STATUS_REJECTED, NOWHERE, "unknown device %d", (int)request->device);
  }
  request->choice.allocator = context->allocator;
  context->runtime = runtime_open(&context->trap, request->choice);
  context->architecture = runtime_facts(context->runtime)->architecture;
}

heddle_status heddle_context_open(heddle_context *context, heddle_device device, int ordinal,
                                  void *cuda_context) {
  OpenRequest request = {.device = device, .choice = {.ordinal = ordinal, .context = cuda_context}};
  return context_serve(context, &request.request, open_context);
}

const char *heddle_device_name(const heddle_context *context) {
  return context && context->runtime ? runtime_facts(context->runtime)->name : NULL;
}

int heddle_device_is_simulated(const heddle_context *context) {
  return context && context->runtime && runtime_facts(context->runtime)->is_simulated;
}

typedef struct {
  Request request;
  const heddle_allocator *allocator;
} AllocatorRequest;

static void set_allocator(void *data) {
  AllocatorRequest *request = data;
  heddle_context *context = request->request.context;
  const heddle_allocator *allocator = request->allocator;
  REQUIRE_POINTER(context, allocator);
  REQUIRE_POINTER(context, allocator->allocate);
  REQUIRE_POINTER(context, allocator->deallocate);
  require_no_device(context);
  context->allocator = *allocator;
}

heddle_status heddle_set_allocator(heddle_context *context, const heddle_allocator *allocator) {
  AllocatorRequest request = {.allocator = allocator};
  return context_serve(context, &request.request, set_allocator);
}

void *heddle_stream(const heddle_context *context) {
  return context && context->runtime ? runtime_stream(context->runtime) : NULL;
}

typedef struct {
  Request request;
  void *stream;
} StreamRequest;

static void set_stream(void *data) {
  StreamRequest *request = data;
  runtime_set_stream(context_runtime(request->request.context), request->stream);
}

heddle_status heddle_set_stream(heddle_context *context, void *stream) {
  StreamRequest request = {.stream = stream};
  return context_serve(context, &request.request, set_stream);
}

static void sync_context(void *data) {
  Request *request = data;
  if (!request->context->interprets) {
    runtime_sync(context_runtime(request->context));
  }
}

heddle_status heddle_sync(heddle_context *context) {
  Request request;
  return context_serve(context, &request, sync_context);
}

int heddle_may_have_failed(const heddle_context *context) {
  return context && context->runtime && runtime_may_have_failed_by(context->runtime, UINT64_MAX);
}

typedef struct {
  Request request;
  bool times_each_kernel;
  heddle_timing *timing;
} TimingRequest;

static void start_timing(void *data) {
  TimingRequest *request = data;
  runtime_start_timing(context_runtime(request->request.context), request->times_each_kernel);
}

heddle_status heddle_timing_start(heddle_context *context, int times_each_kernel) {
  TimingRequest request = {.times_each_kernel = times_each_kernel != 0};
  return context_serve(context, &request.request, start_timing);
}

static void stop_timing(void *data) {
  TimingRequest *request = data;
  heddle_context *context = request->request.context;
  heddle_timing *timing = request->timing;
  REQUIRE_POINTER(context, timing);
  *timing = runtime_stop_timing(context_runtime(context));
  runtime_sync(context->runtime);
}

heddle_status heddle_timing_stop(heddle_context *context, heddle_timing *timing) {
  TimingRequest request = {.timing = timing};
  return context_serve(context, &request.request, stop_timing);
}

int heddle_timing_estimates(const heddle_context *context,
                            const heddle_kernel_estimate **estimates) {
  return context && context->runtime && runtime_timing_estimates(context->runtime, estimates);
}
