// Modules, their functions, and launches.
#include "driver/driver.h"

#include <stdio.h>
#include <string.h>

enum {
  // Only the timing model finds out how many registers a kernel needs. This many never limit
  // occupancy.
  REPORTED_REGISTERS = 32,
  // The keys of cuLaunchKernel's `extra`.
  EXTRA_END = 0,
  EXTRA_BUFFER = 1,
};

static VECTOR(Module *) modules;

static bool is_binary(const char *image) {
  return strncmp(image, "\177ELF", 4) == 0 || strncmp(image, "\x50\xED\x55\xBA", 4) == 0;
}

// Ten times the newest version of PTX that an older driver reads. From CUDA 11.0 and PTX 7.0 the
// two rise together, except that CUDA 12.6 brought no new PTX.
static uint32_t newest_ptx(void) {
  uint32_t cuda =
      (uint32_t)(settings.driver_version / 1000 * 10 + settings.driver_version % 1000 / 10);
  if (cuda < 110) {
    return cuda >= 100 ? cuda - 37 : 0;
  }
  return cuda - 40 - (cuda >= 126);
}

// Unless it poses as an older driver, the simulator tries the PTX of later toolkits too.
static bool suits_device(const Module *module, LoadError *error) {
  uint32_t newest = newest_ptx();
  if (settings.driver_version < NEWEST_DRIVER && module->version > newest) {
    error->result = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    snprintf(error->text, sizeof error->text,
             "the module is PTX %u.%u, and the driver reads up to %u.%u", module->version / 10,
             module->version % 10, newest / 10, newest % 10);
  } else if (module->target > (uint32_t)settings.architecture) {
    error->result = CUDA_ERROR_INVALID_PTX;
    snprintf(error->text, sizeof error->text, "the module is for sm_%u, and the device is an sm_%d",
             module->target, settings.architecture);
  }
  return error->result == CUDA_SUCCESS;
}

static CUresult load(CUmodule *loaded, const char *image, LoadError *error) {
  if (!loaded || !image) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *error =
      (LoadError){CUDA_ERROR_NO_BINARY_FOR_GPU, "only PTX text is simulated, not machine code"};
  if (is_binary(image)) {
    report("%s", error->text);
    return error->result;
  }
  *error = (LoadError){0};
  Module *module = module_parse(image, error);
  if (module && !suits_device(module, error)) {
    module_free(module);
    module = NULL;
  }
  if (!module) {
    report("%s", error->text);
    return error->result;
  }
  APPEND(modules, module);
  set_handle(module, HANDLE_MODULE);
  *loaded = module;
  return CUDA_SUCCESS;
}

// Fills the log that two options describe, and replaces its capacity with its length.
static void write_log(const char *text, int buffer_option, unsigned count, const int *options,
                      void **values) {
  char *buffer = NULL;
  void **size = NULL;
  for (unsigned i = 0; i < count; i++) {
    buffer = options[i] == buffer_option ? values[i] : buffer;
    size = options[i] == buffer_option + 1 ? &values[i] : size;
  }
  if (buffer && size && (unsigned)(uintptr_t)*size > 0) {
    snprintf(buffer, (unsigned)(uintptr_t)*size, "%s", text);
    *size = (void *)(uintptr_t)strlen(buffer);
  }
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned option_count,
                            const int *options, void **values) {
  if (option_count > 0 && (!options || !values)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  LoadError error = {0};
  CUresult result = LOCKED(NEEDS_CONTEXT, load(module, image, &error));
  write_log("", CU_JIT_INFO_LOG_BUFFER, option_count, options, values);
  write_log(error.text, CU_JIT_ERROR_LOG_BUFFER, option_count, options, values);
  return result;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return cuModuleLoadDataEx(module, image, 0, NULL, NULL);
}

static CUresult unload(Module *module) {
  if (!is_handle_of_any_device(module, HANDLE_MODULE)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  CUresult result = finish_outstanding_work();
  for (uint32_t i = modules.count; i-- > 0;) {
    if (modules.at[i] == module) {
      modules.at[i] = modules.at[--modules.count];
    }
  }
  for (uint32_t i = 0; i < module->functions.count; i++) {
    set_handle(module->functions.at[i], HANDLE_NONE);
  }
  set_handle(module, HANDLE_NONE);
  module_free(module);
  return result;
}

CUresult cuModuleUnload(CUmodule module) {
  return LOCKED(NEEDS_CONTEXT, unload(module));
}

void unload_all_modules(void) {
  while (modules.count > 0) {
    unload(modules.at[modules.count - 1]);
  }
}

static CUresult prepare(Function *entry) {
  LoadError error = {0};
  entry->kernel = entry->kernel ? entry->kernel : kernel_link(entry, &error);
  if (entry->kernel) {
    set_handle(entry, HANDLE_FUNCTION);
  } else {
    report("%s", error.text);
  }
  return error.result;
}

static CUresult get_function(CUfunction *function, Module *module, const char *name) {
  if (!function || !name || !is_handle(module, HANDLE_MODULE)) {
    return function && name ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
  }
  for (uint32_t i = 0; i < module->functions.count; i++) {
    Function *entry = module->functions.at[i];
    if (entry->is_entry && entry->is_defined && strcmp(entry->name, name) == 0) {
      *function = entry;
      return prepare(entry);
    }
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return LOCKED(NEEDS_CONTEXT, get_function(function, module, name));
}

static CUresult get_global(CUdeviceptr *address, size_t *size, Module *module, const char *name) {
  if (!name || !is_handle(module, HANDLE_MODULE)) {
    return name ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
  }
  for (uint32_t i = 0; i < module->globals.count; i++) {
    const Variable *variable = module->globals.at[i];
    if (strcmp(variable->name, name) != 0) {
      continue;
    }
    if (address) {
      *address = variable->address;
    }
    if (size) {
      *size = variable->size;
    }
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, CUmodule module,
                              const char *name) {
  return LOCKED(NEEDS_CONTEXT, get_global(address, size, module, name));
}

static uint64_t thread_limit(const Function *entry) {
  uint64_t bound = larger(entry->max_threads, volume(entry->exact_threads));
  return bound != 0 ? smaller(bound, MAX_BLOCK_THREADS) : MAX_BLOCK_THREADS;
}

static CUresult get_attribute(int *value, int attribute, const Function *entry) {
  if (!is_handle(entry, HANDLE_FUNCTION)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  Kernel *kernel = entry->kernel;
  bool asks_ptxas = settings.timing && attribute == CU_FUNC_ATTRIBUTE_NUM_REGS;
  const int attributes[] = {
      [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = (int)thread_limit(entry),
      [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = (int)kernel->static_shared_bytes,
      [CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES] = (int)entry->module->constant_bytes,
      [CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = (int)kernel->local_bytes,
      [CU_FUNC_ATTRIBUTE_NUM_REGS] =
          asks_ptxas ? (int)register_allocation(kernel)->registers : REPORTED_REGISTERS,
      [CU_FUNC_ATTRIBUTE_PTX_VERSION] = (int)entry->module->target,
      [CU_FUNC_ATTRIBUTE_BINARY_VERSION] = settings.architecture,
      [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = (int)kernel->dynamic_shared_limit,
      [CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = -1,
  };
  if (!value || attribute < 0 || attribute >= (int)COUNT_OF(attributes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *value = attributes[attribute];
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction function) {
  return LOCKED(NEEDS_CONTEXT, get_attribute(value, attribute, function));
}

static CUresult set_attribute(Function *entry, int attribute, int value) {
  if (!is_handle(entry, HANDLE_FUNCTION)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    return value >= -1 && value <= 100 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  }
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 ||
      value > settings.opt_in_shared_bytes - (int)entry->kernel->static_shared_bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  entry->kernel->dynamic_shared_limit = (uint32_t)value;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, int attribute, int value) {
  return LOCKED(NEEDS_CONTEXT, set_attribute(function, attribute, value));
}

static CUresult get_occupancy(int *blocks, const Function *entry, int threads, size_t bytes) {
  if (!blocks || threads <= 0 || !is_handle(entry, HANDLE_FUNCTION)) {
    return blocks && threads > 0 ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
  }
  bool fits = (uint64_t)threads <= thread_limit(entry);
  *blocks = fits ? (int)resident_blocks(entry->kernel, (uint64_t)threads, bytes) : 0;
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
  return LOCKED(NEEDS_CONTEXT, get_occupancy(blocks, function, threads, shared_bytes));
}

static bool is_within(Dimensions size, Dimensions limit) {
  return size.x - 1 < limit.x && size.y - 1 < limit.y && size.z - 1 < limit.z;
}

static const char *find_launch_problem(const Function *entry, const LaunchRequest *request) {
  Dimensions threads = request->threads;
  if (!is_within(request->grid, (Dimensions){MAX_GRID_X, MAX_GRID_YZ, MAX_GRID_YZ})) {
    return "the grid is empty or too large";
  }
  if (!is_within(threads, (Dimensions){MAX_BLOCK_THREADS, MAX_BLOCK_THREADS, MAX_BLOCK_Z}) ||
      volume(threads) > thread_limit(entry)) {
    return "the block is empty, or larger than the device or .maxntid allows";
  }
  if (entry->exact_threads.x != 0 && memcmp(&threads, &entry->exact_threads, sizeof threads) != 0) {
    return "the block differs from .reqntid";
  }
  if (request->dynamic_shared_bytes > entry->kernel->dynamic_shared_limit) {
    return "more dynamic shared memory than the function's attribute allows";
  }
  return NULL;
}

static const uint8_t *find_packed_arguments(void **extra) {
  for (; extra && (uintptr_t)extra[0] != EXTRA_END; extra += 2) {
    if ((uintptr_t)extra[0] == EXTRA_BUFFER) {
      return extra[1];
    }
  }
  return NULL;
}

static CUresult launch(const Function *entry, LaunchRequest request, CUstream stream,
                       void **arguments, const uint8_t *packed) {
  if (!is_handle(entry, HANDLE_FUNCTION) || !resolve_stream(&stream)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  const char *problem = find_launch_problem(entry, &request);
  if (entry->parameters.count > 0 && !arguments == !packed) {
    problem = "its arguments must be given in exactly one way";
  }
  if (problem) {
    report("kernel %s cannot be launched: %s", entry->name, problem);
    return CUDA_ERROR_INVALID_VALUE;
  }
  request.kernel = entry->kernel;
  request.parameters = allocate_zeroed(entry->parameter_bytes, 1);
  for (uint32_t i = 0; i < entry->parameters.count; i++) {
    const Variable *parameter = entry->parameters.at[i];
    const void *value = arguments ? arguments[i] : packed + parameter->address;
    memcpy(request.parameters + parameter->address, value, parameter->size);
  }
  return submit((Work){WORK_LAUNCH, stream, request, .owned = request.parameters});
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
  LaunchRequest request = {.grid = {grid_x, grid_y, grid_z},
                           .threads = {block_x, block_y, block_z},
                           .dynamic_shared_bytes = shared_bytes};
  return LOCKED(NEEDS_CONTEXT,
                launch(function, request, stream, arguments, find_packed_arguments(extra)));
}
