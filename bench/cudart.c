// A stand-in for the CUDA runtime, so that a program built by nvcc runs on ptxsim. The real one
// needs hundreds of the driver's functions, some of them undocumented. This has what CUB and
// small programs call, for one thread, one device and one translation unit, whose PTX must be
// uncompressed.
//
// The runtime's error codes and attributes have the same numbers as the driver's.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// What nvcc registers: a wrapper that points to a container, which is a list of entries.
typedef struct {
  uint32_t magic, version;
  const char *container;
} Wrapper;

typedef struct {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t body_bytes;
} Container;

typedef struct {
  uint16_t kind, version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
} Entry;

enum {
  ENTRY_PTX = 1
};

typedef struct Kernel {
  const void *host_function;
  const char *name;
  struct Kernel *next;
} Kernel;

typedef struct {
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
} Configuration;

static CUmodule module;
static Kernel *kernels;
static Configuration configuration;
static cudaError_t last_error;

static cudaError_t note(CUresult result) {
  if (result != CUDA_SUCCESS) {
    last_error = (cudaError_t)result;
  }
  return (cudaError_t)result;
}

static const char *find_ptx(const Wrapper *wrapper) {
  const Container *container = (const Container *)wrapper->container;
  const char *body = wrapper->container + container->header_bytes;
  for (const char *at = body; at < body + container->body_bytes;) {
    const Entry *entry = (const Entry *)at;
    if (entry->kind == ENTRY_PTX) {
      return at + entry->header_bytes;
    }
    at += entry->header_bytes + entry->payload_bytes;
  }
  return NULL;
}

// Registering

void **__cudaRegisterFatBinary(const Wrapper *wrapper) {
  CUcontext context = NULL;
  note(cuInit(0));
  note(cuDevicePrimaryCtxRetain(&context, 0));
  note(cuCtxSetCurrent(context));
  note(cuModuleLoadData(&module, find_ptx(wrapper)));
  return (void **)&module;
}

void __cudaRegisterFunction(void **binary, const void *host_function, const char *name) {
  (void)binary;
  Kernel *kernel = malloc(sizeof *kernel);
  if (kernel) {
    *kernel = (Kernel){host_function, name, kernels};
    kernels = kernel;
  }
}

// The host never names a device variable, and the simulator lasts as long as the process.
void __cudaRegisterVar(void) {
}

void __cudaRegisterFatBinaryEnd(void) {
}

void __cudaUnregisterFatBinary(void) {
}

char __cudaInitModule(void) {
  return 1;
}

// Launching

static cudaError_t find_function(CUfunction *function, const void *host_function) {
  for (const Kernel *kernel = kernels; kernel; kernel = kernel->next) {
    if (kernel->host_function == host_function) {
      return note(cuModuleGetFunction(function, module, kernel->name));
    }
  }
  return note(CUDA_ERROR_NOT_FOUND);
}

cudaError_t __cudaGetKernel(CUfunction *function, const void *host_function) {
  return find_function(function, host_function);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configuration = (Configuration){grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                                       cudaStream_t *stream) {
  *grid = configuration.grid;
  *block = configuration.block;
  *shared_bytes = configuration.shared_bytes;
  *stream = configuration.stream;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(CUfunction function, dim3 grid, dim3 block, void **arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return note(cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                             (unsigned)shared_bytes, stream, arguments, NULL));
}

// Launch attributes only let kernels overlap, which the simulator never does.
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args) {
  CUfunction function = NULL;
  cudaError_t error = find_function(&function, func);
  return error ? error
               : __cudaLaunchKernel(function, config->gridDim, config->blockDim, args,
                                    config->dynamicSmemBytes, config->stream);
}

// CUB chooses its tiles by the PTX version.
cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func) {
  CUfunction function = NULL;
  memset(attr, 0, sizeof *attr);
  cudaError_t error = find_function(&function, func);
  if (error) {
    return error;
  }
  int shared_bytes = 0;
  cuFuncGetAttribute(&shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
  attr->sharedSizeBytes = (size_t)shared_bytes;
  cuFuncGetAttribute(&attr->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
  cuFuncGetAttribute(&attr->maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
  return note(cuFuncGetAttribute(&attr->ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION, function));
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value) {
  CUfunction function = NULL;
  cudaError_t error = find_function(&function, func);
  return error ? error : note(cuFuncSetAttribute(function, (CUfunction_attribute)attr, value));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *func,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned flags) {
  (void)flags;
  CUfunction function = NULL;
  cudaError_t error = find_function(&function, func);
  return error ? error
               : note(cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads,
                                                                  shared_bytes));
}

// The device and its errors

cudaError_t cudaGetDevice(int *device) {
  return note(cuCtxGetDevice(device));
}

cudaError_t cudaSetDevice(int device) {
  return note(cuDeviceGet(&device, device));
}

cudaError_t cudaGetDeviceCount(int *count) {
  return note(cuDeviceGetCount(count));
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
  return note(cuDeviceGetAttribute(value, (CUdevice_attribute)attribute, device));
}

cudaError_t cudaPeekAtLastError(void) {
  return last_error;
}

cudaError_t cudaGetLastError(void) {
  cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char *cudaGetErrorString(cudaError_t error) {
  const char *text = NULL;
  cuGetErrorString((CUresult)error, &text);
  return text ? text : "unknown error";
}

// Memory

cudaError_t cudaMalloc(void **pointer, size_t bytes) {
  CUdeviceptr address = 0;
  cudaError_t error = note(cuMemAlloc(&address, bytes));
  *pointer = (void *)address;
  return error;
}

cudaError_t cudaFree(void *pointer) {
  return note(cuMemFree((CUdeviceptr)pointer));
}

// The driver tells from the addresses which way a copy goes.
cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind) {
  (void)kind;
  return note(cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, bytes));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
  (void)kind;
  return note(cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, bytes, stream));
}

cudaError_t cudaMemset(void *to, int value, size_t bytes) {
  return note(cuMemsetD8((CUdeviceptr)to, (unsigned char)value, bytes));
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
  return note(cuMemsetD8Async((CUdeviceptr)to, (unsigned char)value, bytes, stream));
}

// Streams and events

cudaError_t cudaDeviceSynchronize(void) {
  return note(cuCtxSynchronize());
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return note(cuStreamSynchronize(stream));
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
  return note(cuEventCreate(event, 0));
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return note(cuEventDestroy(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return note(cuEventRecord(event, stream));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return note(cuEventSynchronize(event));
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return note(cuEventElapsedTime(milliseconds, start, end));
}
