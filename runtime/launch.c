// A program's code on a device: its launchers and kernels, each fetched when it first runs, and its
// launch-time tuning values.
#include "runtime/internal.h"

#include "support/vector.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
  LOG_BYTES = 2048
};

static void apply_setting(LoadedCode *loaded, const TuningSetting *setting) {
  const heddle_rt_tables *tables = loaded->code.tables;
  for (uint32_t i = 0; i < tables->tuning_count; i++) {
    if (strcmp(tables->tuning_names[i], setting->name) == 0) {
      loaded->tuning[i] = setting->value;
    }
  }
}

static LoadedCode *new_loaded_code(Trap *trap, Residence *residence, const RuntimeCode *code) {
  const heddle_rt_tables *tables = code->tables;
  size_t bytes = sizeof(LoadedCode) + tables->kernel_count * sizeof(KernelSlot) +
                 2 * sizeof(int64_t) * tables->tuning_count +
                 code->launcher_call_count * sizeof(LoadedCode *);
  LoadedCode *loaded = trap_allocate(trap, bytes);
  loaded->code = *code;
  loaded->tuning = (int64_t *)&loaded->kernels[tables->kernel_count];
  loaded->defaults = loaded->tuning + tables->tuning_count;
  loaded->launchers = (LoadedCode **)(loaded->defaults + tables->tuning_count);
  loaded->end_of_sites = tables->site_count;
  for (uint32_t i = 0; i < tables->tuning_count; i++) {
    loaded->tuning[i] = loaded->defaults[i] = -1;
  }
  for (const TuningSetting *setting = residence->settings; setting; setting = setting->next) {
    apply_setting(loaded, setting);
  }
  loaded->next = residence->loaded;
  residence->loaded = loaded;
  return loaded;
}

void runtime_use_code(heddle_rt_call *call, Residence *residence, const RuntimeCode *code) {
  if (!*code->loaded) {
    *code->loaded = new_loaded_code(call->runtime->trap, residence, code);
  }
  call->residence = residence;
  call->entry = call->loaded = *code->loaded;
}

// A launcher or a kernel that a call asks its code's supplier for.
typedef struct {
  heddle_rt_call *call;
  uint32_t number;
  KernelText kernel;
} Fetch;

static void fetch_launcher(void *data) {
  const Fetch *fetch = data;
  Trap *trap = fetch->call->runtime->trap;
  LoadedCode *entry = fetch->call->entry;
  RuntimeCode code = entry->code.supplier->launcher(entry->code.source, trap, fetch->number);
  LoadedCode *launcher = new_loaded_code(trap, fetch->call->residence, &code);
  launcher->first_site = entry->end_of_sites;
  entry->end_of_sites += code.tables->site_count;
  entry->launchers[fetch->number] = launcher;
}

int32_t heddle_rt_call_launcher(heddle_rt_call *call, uint32_t number, uint64_t *words) {
  if (!call->entry->launchers[number] &&
      !runtime_catch(call->runtime, fetch_launcher, &(Fetch){call, .number = number})) {
    return status_of(false);
  }
  const LoadedCode *launcher = call->loaded = call->entry->launchers[number];
  words[0] = launcher->first_site;
  bool succeeded = launcher->code.run(call, words, NULL) == 0;
  call->loaded = call->entry;
  bool must_wait = launcher->code.must_be_awaited && call->may_have_failed;
  return status_of(succeeded && (!must_wait || failure_wait(call)));
}

void residence_tune(Residence *residence, Trap *trap, const char *name, int64_t value) {
  TuningSetting *setting = residence->settings;
  while (setting && strcmp(setting->name, name) != 0) {
    setting = setting->next;
  }
  if (!setting) {
    setting = trap_allocate(trap, sizeof *setting);
    *setting = (TuningSetting){.next = residence->settings, .name = name};
    residence->settings = setting;
  }
  setting->value = value;
  for (LoadedCode *loaded = residence->loaded; loaded; loaded = loaded->next) {
    apply_setting(loaded, setting);
    free(loaded->memos);
    loaded->memos = NULL;
  }
}

int64_t residence_default(const Residence *residence, const char *name) {
  for (const LoadedCode *loaded = residence->loaded; loaded; loaded = loaded->next) {
    const heddle_rt_tables *tables = loaded->code.tables;
    for (uint32_t i = 0; i < tables->tuning_count; i++) {
      if (loaded->defaults[i] >= 0 && strcmp(tables->tuning_names[i], name) == 0) {
        return loaded->defaults[i];
      }
    }
  }
  return -1;
}

int64_t heddle_rt_tuning(heddle_rt_call *call, uint32_t name, int64_t fallback) {
  call->loaded->defaults[name] = fallback;
  int64_t value = call->loaded->tuning[name];
  return value < 0 ? fallback : value;
}

uint64_t *heddle_rt_memos(heddle_rt_call *call, int64_t words) {
  LoadedCode *loaded = call->loaded;
  if (!loaded->memos) {
    loaded->memos = calloc((size_t)words, sizeof *loaded->memos);
  }
  if (!loaded->memos) {
    runtime_fail(call->runtime, STATUS_ENVIRONMENT, NOWHERE, "out of host memory");
  }
  return loaded->memos;
}

// Unchecked calls refer to the tables, and queued launches to the modules.
static void unload_all(Runtime *runtime, const Residence *residence) {
  bool has_entered = runtime_enter(runtime);
  failure_settle(runtime);
  runtime_wait(runtime);
  for (LoadedKernel *kernel = residence->kernels, *next; kernel; kernel = next) {
    next = kernel->next;
    if (kernel->module) {
      DRIVER_CALL(runtime, cuModuleUnload, kernel->module);
    }
    free(kernel);
  }
  for (LoadedCode *loaded = residence->loaded, *next; loaded; loaded = next) {
    next = loaded->next;
    free(loaded->memos);
    free(loaded);
  }
  if (has_entered) {
    runtime_leave(runtime);
  }
  // The driver's complaint, if it had one, is for the next sync.
  if (runtime->records.first.status == STATUS_OK) {
    runtime->records.first = runtime->failure;
  }
  runtime->failure.status = STATUS_OK;
}

void residence_free(Residence *residence, Runtime *runtime) {
  if (residence->loaded) {
    unload_all(runtime, residence);
  }
  for (TuningSetting *setting = residence->settings, *next; setting; setting = next) {
    next = setting->next;
    free(setting);
  }
  *residence = (Residence){0};
}

static void fetch_kernel(void *data) {
  Fetch *fetch = data;
  const RuntimeCode *code = &fetch->call->loaded->code;
  fetch->kernel = code->supplier->kernel(code->source, fetch->call->runtime->trap, fetch->number);
}

// The program's record of the kernel with this name, which may be new. Null on failure.
static LoadedKernel *find_or_add_kernel(heddle_rt_call *call, const char *name) {
  Residence *residence = call->residence;
  for (LoadedKernel *kernel = residence->kernels; kernel; kernel = kernel->next) {
    if (kernel->name == name) {
      return kernel;
    }
  }
  LoadedKernel *kernel = malloc(sizeof *kernel);
  if (!kernel) {
    runtime_fail(call->runtime, STATUS_ENVIRONMENT, NOWHERE, "out of host memory");
    return NULL;
  }
  *kernel = (LoadedKernel){.next = residence->kernels, .name = name};
  residence->kernels = kernel;
  return kernel;
}

// The driver takes device memory of its own for a kernel's code and its threads' stacks. Returns
// whether it has just found too little, and the pool has given some back.
static bool makes_room(Runtime *runtime, DriverResult result) {
  return result == DRIVER_OUT_OF_MEMORY && runtime->pool.idle && pool_trim(runtime);
}

// The driver's own error names neither version, and before CUDA 11.1 it blames the PTX.
static bool require_recent_driver(Runtime *runtime, const char *kernel, const char *ptx) {
  int needed = driver_needed_for(ptx);
  int version = 0;
  return DRIVER_CALL(runtime, cuDriverGetVersion, &version) &&
         (version >= needed || runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE,
                                            "kernel %s needs an NVIDIA driver for CUDA %d.%d or "
                                            "later, and this one is for CUDA %d.%d",
                                            kernel, needed / 1000, needed % 1000 / 10,
                                            version / 1000, version % 1000 / 10));
}

static bool load_module(Runtime *runtime, LoadedKernel *kernel, const char *ptx) {
  if (!require_recent_driver(runtime, kernel->name, ptx)) {
    return false;
  }
  char log[LOG_BYTES] = "";
  unsigned options[] = {DRIVER_ERROR_LOG, DRIVER_ERROR_LOG_BYTES};
  DriverModule module = NULL;
  DriverResult result = DRIVER_SUCCESS;
  do {
    // The driver replaces the log's capacity with its length.
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)};
    result =
        runtime->driver.call_cuModuleLoadDataEx(&module, ptx, COUNT_OF(options), options, values);
  } while (makes_room(runtime, result));
  kernel->module = result == DRIVER_SUCCESS ? module : NULL;
  return runtime_check(runtime, result, "cuModuleLoadDataEx", log);
}

// With lazy loading, this is when the code reaches the device.
static bool find_function(Runtime *runtime, DriverModule module, const char *name,
                          DriverFunction *function) {
  DriverResult result = DRIVER_SUCCESS;
  do {
    result = runtime->driver.call_cuModuleGetFunction(function, module, name);
  } while (makes_room(runtime, result));
  return runtime_check(runtime, result, "cuModuleGetFunction", "");
}

static bool load_function(Runtime *runtime, LoadedKernel *kernel, const char *ptx) {
  DriverFunction function = NULL;
  bool succeeded = (kernel->module || load_module(runtime, kernel, ptx)) &&
                   find_function(runtime, kernel->module, kernel->name, &function) &&
                   DRIVER_CALL(runtime, cuFuncGetAttribute, &kernel->static_shared_bytes,
                               DRIVER_STATIC_SHARED_BYTES, function);
  kernel->function = succeeded ? function : NULL;
  return succeeded;
}

// Fills the slot of one of the running code's kernels. Null on failure.
__attribute__((cold, noinline)) static LoadedKernel *load_kernel(heddle_rt_call *call,
                                                                 uint32_t number) {
  Fetch fetch = {call, .number = number};
  if (!runtime_catch(call->runtime, fetch_kernel, &fetch)) {
    return NULL;
  }
  LoadedKernel *kernel = find_or_add_kernel(call, fetch.kernel.name);
  if (!kernel || (!kernel->function && !load_function(call->runtime, kernel, fetch.kernel.ptx))) {
    return NULL;
  }
  call->loaded->kernels[number].loaded = kernel;
  return kernel;
}

// A kernel gets more than 48 KiB in all only if it asks.
static bool allow_shared_memory(Runtime *runtime, LoadedKernel *loaded, int64_t bytes) {
  int available = runtime->facts.max_shared_bytes - loaded->static_shared_bytes;
  if (bytes < 0 || bytes > available) {
    return runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE,
                        "kernel %s needs %" PRId64
                        " bytes of dynamic shared memory, and the device allows it %d",
                        loaded->name, bytes, available);
  }
  if (bytes > loaded->dynamic_shared_limit) {
    if (!DRIVER_CALL(runtime, cuFuncSetAttribute, loaded->function, DRIVER_DYNAMIC_SHARED_LIMIT,
                     (int)bytes)) {
      return false;
    }
    loaded->dynamic_shared_limit = bytes;
  }
  return true;
}

static bool queue_launch(Runtime *runtime, DriverFunction function, unsigned blocks,
                         unsigned threads, unsigned shared_bytes, void **parameters) {
  DriverResult result = DRIVER_SUCCESS;
  do {
    result =
        runtime->driver.call_cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes,
                                            runtime_queue(runtime), parameters, NULL);
  } while (makes_room(runtime, result));
  return runtime_check(runtime, result, "cuLaunchKernel", "");
}

static bool launch(heddle_rt_call *call, uint32_t number, int64_t blocks, int64_t shared_bytes,
                   void **parameters) {
  Runtime *runtime = call->runtime;
  const heddle_rt_kernel *kernel = &call->loaded->code.tables->kernels[number];
  LoadedKernel *loaded = call->loaded->kernels[number].loaded;
  if (blocks < 0 || blocks > runtime->facts.max_blocks) {
    return runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE,
                        "kernel %s needs %" PRId64 " blocks, and the device allows %d",
                        kernel->name, blocks, runtime->facts.max_blocks);
  }
  uint64_t record = failure_record(call);
  if (record != 0 && !loaded) {
    loaded = load_kernel(call, number);
  }
  if (record == 0 || !loaded || !allow_shared_memory(runtime, loaded, shared_bytes)) {
    return false;
  }
  // In the record, 0 means that no launch has failed.
  call->launches = call->launches == UINT32_MAX ? 1 : call->launches + 1;
  uint32_t may_have_failed = call->may_have_failed;
  void *hidden[HEDDLE_RT_HIDDEN_PARAMETERS] = {&record, &call->launches, &may_have_failed};
  memcpy((void *)parameters, (void *)hidden, sizeof hidden);
  call->may_have_failed |= kernel->can_fail != 0;
  bool is_timed = runtime->times_each_kernel;
  return (!is_timed || timing_begin_launch(runtime, loaded->name)) &&
         queue_launch(runtime, loaded->function, (unsigned)blocks, kernel->threads,
                      (unsigned)shared_bytes, parameters) &&
         (!is_timed || timing_end_launch(runtime));
}

static bool launch_with_heap(heddle_rt_call *call, uint32_t number, int64_t blocks,
                             int64_t shared_bytes, void **parameters) {
  KernelSlot *slot = &call->loaded->kernels[number];
  // The driver needs memory for the code before the heap takes its share.
  bool must_launch = blocks != 0 && failure_record(call) != 0 &&
                     (slot->loaded || load_kernel(call, number)) && heap_prepare(call, slot);
  while (must_launch) {
    must_launch =
        launch(call, number, blocks, shared_bytes, parameters) && heap_calls_for_repeat(call, slot);
  }
  heap_end_launch(call);
  return call->runtime->failure.status == STATUS_OK;
}

int32_t heddle_rt_launch(heddle_rt_call *call, uint32_t kernel, int64_t blocks,
                         int64_t shared_bytes, void **parameters) {
  areas_end_launch(call->runtime);
  if (call->heap.address != 0) {
    return status_of(launch_with_heap(call, kernel, blocks, shared_bytes, parameters));
  }
  return status_of(blocks == 0 || launch(call, kernel, blocks, shared_bytes, parameters));
}
