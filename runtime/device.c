// Opening and closing a device, and turning the driver's return codes into messages.
#include "runtime/internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  OLDEST_ARCHITECTURE = 75
};

bool runtime_fail(Runtime *runtime, Status status, Location location, const char *format, ...) {
  RuntimeFailure *failure = &runtime->failure;
  if (failure->status != STATUS_OK) {
    return false;
  }
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(failure->message, sizeof failure->message, format, arguments);
  va_end(arguments);
  failure->status = status;
  failure->location = location;
  return false;
}

bool runtime_catch(Runtime *runtime, void (*body)(void *data), void *data) {
  Trap *trap = runtime->trap;
  return trap_run(trap, body, data) == STATUS_OK ||
         runtime_fail(runtime, trap->status, trap->location, "%s", trap->message);
}

void runtime_raise_failure(Runtime *runtime) {
  RuntimeFailure *failure = &runtime->failure;
  Status status = failure->status;
  if (status != STATUS_OK) {
    failure->status = STATUS_OK;
    trap_raise(runtime->trap, status, failure->location, "%s", failure->message);
  }
}

bool runtime_check(Runtime *runtime, DriverResult result, const char *function,
                   const char *detail) {
  if (result == DRIVER_SUCCESS) {
    return true;
  }
  const char *name = NULL;
  const char *description = NULL;
  if (runtime->driver.call_cuGetErrorName(result, &name) != DRIVER_SUCCESS ||
      runtime->driver.call_cuGetErrorString(result, &description) != DRIVER_SUCCESS) {
    return runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE,
                        "the CUDA driver's %s failed with error %u%s", function, result,
                        driver_remedy(result));
  }
  return runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE,
                      "the CUDA driver's %s failed: %s (%s)%s%s%s", function, description, name,
                      driver_remedy(result), *detail ? "\n" : "", detail);
}

bool runtime_enter(Runtime *runtime) {
  return DRIVER_CALL(runtime, cuCtxPushCurrent, runtime->context);
}

void runtime_leave(Runtime *runtime) {
  DriverContext left = NULL;
  DRIVER_CALL(runtime, cuCtxPopCurrent, &left);
}

DriverStream runtime_queue(Runtime *runtime) {
  runtime->has_queued_work = true;
  return runtime->stream;
}

bool runtime_wait(Runtime *runtime) {
  bool is_idle = !runtime->has_queued_work;
  runtime->has_queued_work = runtime->is_uploading = false;
  if (is_idle || DRIVER_CALL(runtime, cuStreamSynchronize, runtime->stream)) {
    return true;
  }
  // The caller now frees what a queued copy would write to. If the stream can still run, it must.
  DRIVER_CALL(runtime, cuStreamSynchronize, runtime->stream);
  return false;
}

// A replay would use staging buffers, allocations and epochs that have since been put to other
// uses.
bool runtime_require_no_capture(Runtime *runtime, DriverStream stream) {
  unsigned capture = 0;
  return DRIVER_CALL(runtime, cuStreamIsCapturing, stream, &capture) &&
         (capture == 0 || runtime_fail(runtime, STATUS_REJECTED, NOWHERE,
                                       "heddle's work cannot be captured into a CUDA graph"));
}

static bool get_attribute(Runtime *runtime, unsigned attribute, int *value) {
  return DRIVER_CALL(runtime, cuDeviceGetAttribute, value, attribute, runtime->device);
}

static bool is_switched_on(const char *variable) {
  const char *value = getenv(variable);
  return value && strtoull(value, NULL, 10) != 0;
}

static bool learn_facts(Runtime *runtime) {
  static const char simulator[] = "ptxsim";
  DeviceFacts *facts = &runtime->facts;
  int major = 0;
  int minor = 0;
  bool succeeded =
      DRIVER_CALL(runtime, cuDeviceGetName, facts->name, DEVICE_NAME_BYTES - 1, runtime->device) &&
      get_attribute(runtime, DRIVER_MAJOR_VERSION, &major) &&
      get_attribute(runtime, DRIVER_MINOR_VERSION, &minor) &&
      get_attribute(runtime, DRIVER_MULTIPROCESSORS, &facts->multiprocessors) &&
      get_attribute(runtime, DRIVER_MAX_BLOCKS, &facts->max_blocks) &&
      get_attribute(runtime, DRIVER_MAX_SHARED_BYTES, &facts->max_shared_bytes);
  facts->architecture = (unsigned)(10 * major + minor);
  facts->is_simulated = strncmp(facts->name, simulator, strlen(simulator)) == 0;
  facts->ordinal = runtime->device; // The driver numbers its devices by their ordinals.
  runtime->is_checked = facts->is_simulated && is_switched_on("PTXSIM_CHECK");
  if (succeeded && facts->architecture < OLDEST_ARCHITECTURE) {
    return runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE,
                        "%s is an sm_%u GPU; heddle needs sm_%d or later", facts->name,
                        facts->architecture, OLDEST_ARCHITECTURE);
  }
  return succeeded;
}

// A blocking stream keeps in order with CUDA's default one, where the work of a caller who names no
// stream is.
static bool create_resources(Runtime *runtime) {
  void *pinned = NULL;
  bool succeeded =
      DRIVER_CALL(runtime, cuStreamCreate, &runtime->own_stream, DRIVER_STREAM_BLOCKING) &&
      DRIVER_CALL(runtime, cuEventCreate, &runtime->stream_left, DRIVER_EVENT_UNTIMED) &&
      DRIVER_CALL(runtime, cuEventCreate, &runtime->uploaded, DRIVER_EVENT_UNTIMED) &&
      DRIVER_CALL(runtime, cuMemHostAlloc, &pinned, sizeof(Pinned), 0);
  runtime->pinned = pinned;
  runtime->stream = runtime->own_stream;
  for (size_t i = 0; succeeded && i < STAGING_BUFFERS; i++) {
    succeeded =
        DRIVER_CALL(runtime, cuEventCreate, &runtime->staging_drained[i], DRIVER_EVENT_UNTIMED);
  }
  return succeeded;
}

void runtime_destroy_event(Runtime *runtime, DriverEvent event) {
  if (event) {
    DRIVER_CALL(runtime, cuEventDestroy, event);
  }
}

static void free_unused_memory(Runtime *runtime) {
  runtime_wait(runtime);
  areas_discard(runtime);
  pool_collect(runtime);
  pool_release_live(runtime);
  pool_trim(runtime);
}

// The caller's stream may be destroyed once the context is freed, though results live on.
static void give_up_stream(Runtime *runtime) {
  free_unused_memory(runtime);
  runtime->stream = runtime->own_stream;
}

static void destroy_resources(Runtime *runtime) {
  // Results that have outlived their context may be in use in any stream.
  if (runtime->pool.returned) {
    runtime_check(runtime, runtime->driver.call_cuCtxSynchronize(), "cuCtxSynchronize", "");
  }
  free_unused_memory(runtime);
  timing_free(runtime);
  for (size_t i = 0; i < STAGING_BUFFERS; i++) {
    runtime_destroy_event(runtime, runtime->staging_drained[i]);
  }
  runtime_destroy_event(runtime, runtime->stream_left);
  runtime_destroy_event(runtime, runtime->uploaded);
  if (runtime->pinned) {
    DRIVER_CALL(runtime, cuMemFreeHost, runtime->pinned);
  }
  if (runtime->own_stream) {
    DRIVER_CALL(runtime, cuStreamDestroy, runtime->own_stream);
  }
}

static bool retain_primary_context(Runtime *runtime, int ordinal) {
  runtime->has_retained_context =
      DRIVER_CALL(runtime, cuDeviceGet, &runtime->device, ordinal) &&
      DRIVER_CALL(runtime, cuDevicePrimaryCtxRetain, &runtime->context, runtime->device);
  return runtime->has_retained_context;
}

static void open_device(void *data) {
  Runtime *runtime = data;
  if (DRIVER_CALL(runtime, cuInit, 0) &&
      (runtime->context || retain_primary_context(runtime, runtime->facts.ordinal)) &&
      runtime_enter(runtime)) {
    if (DRIVER_CALL(runtime, cuCtxGetDevice, &runtime->device) && learn_facts(runtime)) {
      create_resources(runtime);
    }
    runtime_leave(runtime);
  }
  runtime_raise_failure(runtime);
}

Runtime *runtime_open(Trap *trap, DeviceChoice choice) {
  Driver driver = driver_load(trap, choice.driver_path);
  Runtime *runtime = trap_allocate(trap, sizeof *runtime);
  runtime->trap = trap;
  runtime->driver = driver;
  runtime->facts.ordinal = choice.ordinal;
  runtime->context = choice.context;
  runtime->pool = (Pool){.allocator = choice.allocator, .holders = 1};
  if (trap_run(trap, open_device, runtime) != STATUS_OK) {
    runtime_destroy(runtime);
    trap_raise_again(trap);
  }
  return runtime;
}

// There is no one to report a failure to, and the host's memory must be freed whatever happens.
static void clean_up(Runtime *runtime, void (*work)(Runtime *runtime)) {
  bool has_entered = runtime->context && runtime_enter(runtime);
  work(runtime);
  if (has_entered) {
    runtime_leave(runtime);
  }
}

void runtime_destroy(Runtime *runtime) {
  clean_up(runtime, destroy_resources);
  if (runtime->has_retained_context) {
    DRIVER_CALL(runtime, cuDevicePrimaryCtxRelease, runtime->device);
  }
  free(runtime->trials.notes);
  free(runtime);
}

void runtime_close(Runtime *runtime) {
  if (runtime) {
    clean_up(runtime, give_up_stream);
    pool_let_go(runtime, NULL);
  }
}

void *runtime_stream(const Runtime *runtime) {
  return runtime->stream;
}

// The pool, the areas and the staging buffers all count on work running in the order in which it is
// queued.
void runtime_set_stream(Runtime *runtime, void *stream) {
  if (stream != runtime->stream && runtime_enter(runtime)) {
    if (runtime_require_no_capture(runtime, stream) &&
        DRIVER_QUEUE(runtime, cuEventRecord, runtime->stream_left) &&
        DRIVER_CALL(runtime, cuStreamWaitEvent, stream, runtime->stream_left, 0)) {
      runtime->stream = stream;
    }
    runtime_leave(runtime);
  }
  runtime_raise_failure(runtime);
}

const DeviceFacts *runtime_facts(const Runtime *runtime) {
  return &runtime->facts;
}
