// The part of the CUDA driver API that heddle uses, declared without the toolkit and found at run
// time. test/driver/table.c holds all of it against cuda.h.
#ifndef HEDDLE_RUNTIME_DRIVER_H
#define HEDDLE_RUNTIME_DRIVER_H

#include "support/trap.h"

#include <stddef.h>

typedef unsigned DriverResult;
typedef unsigned long long DeviceAddress;
typedef struct CUctx_st *DriverContext;
typedef struct CUstream_st *DriverStream;
typedef struct CUevent_st *DriverEvent;
typedef struct CUmod_st *DriverModule;
typedef struct CUfunc_st *DriverFunction;
struct heddle_kernel_estimate;

// Our name, the toolkit's, and the value.
#define DRIVER_CONSTANTS(X)                                                                        \
  X(SUCCESS, CUDA_SUCCESS, 0)                                                                      \
  X(OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                                    \
  X(STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY, 34)                                                     \
  X(NOT_READY, CUDA_ERROR_NOT_READY, 600)                                                          \
  X(NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED, 801)                                                  \
  X(NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100)                                                          \
  X(NO_PTX_COMPILER, CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)                                       \
  X(PTX_DISABLED, CUDA_ERROR_JIT_COMPILATION_DISABLED, 223)                                        \
  X(MISMATCH, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                                              \
  X(STREAM_BLOCKING, CU_STREAM_DEFAULT, 0)                                                         \
  X(EVENT_TIMED, CU_EVENT_DEFAULT, 0)                                                              \
  X(EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING, 2)                                                     \
  X(MAX_BLOCKS, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                                             \
  X(MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                 \
  X(MAJOR_VERSION, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                               \
  X(MINOR_VERSION, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                               \
  X(MAX_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                   \
  X(STATIC_SHARED_BYTES, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                                   \
  X(DYNAMIC_SHARED_LIMIT, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                      \
  X(ERROR_LOG, CU_JIT_ERROR_LOG_BUFFER, 5)                                                         \
  X(ERROR_LOG_BYTES, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)

enum {
#define X(name, toolkit_name, value) DRIVER_##name = (value),
  DRIVER_CONSTANTS(X)
#undef X
};

// Name, the suffix of its symbol, and parameters. The symbol without the suffix still exists, with
// an older meaning. cuEventElapsedTime has a second version too, but only since CUDA 12.8.
#define DRIVER_FUNCTIONS(X)                                                                        \
  X(cuInit, "", unsigned)                                                                          \
  X(cuDriverGetVersion, "", int *)                                                                 \
  X(cuGetErrorName, "", DriverResult, const char **)                                               \
  X(cuGetErrorString, "", DriverResult, const char **)                                             \
  X(cuDeviceGet, "", int *, int)                                                                   \
  X(cuDeviceGetName, "", char *, int, int)                                                         \
  X(cuDeviceGetAttribute, "", int *, unsigned, int)                                                \
  X(cuDevicePrimaryCtxRetain, "", DriverContext *, int)                                            \
  X(cuDevicePrimaryCtxRelease, "_v2", int)                                                         \
  X(cuCtxPushCurrent, "_v2", DriverContext)                                                        \
  X(cuCtxPopCurrent, "_v2", DriverContext *)                                                       \
  X(cuCtxGetDevice, "", int *)                                                                     \
  X(cuCtxSynchronize, "", void)                                                                    \
  X(cuStreamWaitEvent, "", DriverStream, DriverEvent, unsigned)                                    \
  X(cuStreamCreate, "", DriverStream *, unsigned)                                                  \
  X(cuStreamDestroy, "_v2", DriverStream)                                                          \
  X(cuStreamSynchronize, "", DriverStream)                                                         \
  X(cuStreamIsCapturing, "", DriverStream, unsigned *)                                             \
  X(cuEventCreate, "", DriverEvent *, unsigned)                                                    \
  X(cuEventDestroy, "_v2", DriverEvent)                                                            \
  X(cuEventRecord, "", DriverEvent, DriverStream)                                                  \
  X(cuEventQuery, "", DriverEvent)                                                                 \
  X(cuEventSynchronize, "", DriverEvent)                                                           \
  X(cuEventElapsedTime, "", float *, DriverEvent, DriverEvent)                                     \
  X(cuMemGetInfo, "_v2", size_t *, size_t *)                                                       \
  X(cuMemAlloc, "_v2", DeviceAddress *, size_t)                                                    \
  X(cuMemFree, "_v2", DeviceAddress)                                                               \
  X(cuMemHostAlloc, "", void **, size_t, unsigned)                                                 \
  X(cuMemFreeHost, "", void *)                                                                     \
  X(cuMemcpyHtoDAsync, "_v2", DeviceAddress, const void *, size_t, DriverStream)                   \
  X(cuMemcpyDtoHAsync, "_v2", void *, DeviceAddress, size_t, DriverStream)                         \
  X(cuMemcpyDtoDAsync, "_v2", DeviceAddress, DeviceAddress, size_t, DriverStream)                  \
  X(cuMemsetD8Async, "", DeviceAddress, unsigned char, size_t, DriverStream)                       \
  X(cuModuleLoadDataEx, "", DriverModule *, const void *, unsigned, unsigned *, void **)           \
  X(cuModuleUnload, "", DriverModule)                                                              \
  X(cuModuleGetFunction, "", DriverFunction *, DriverModule, const char *)                         \
  X(cuFuncGetAttribute, "", int *, unsigned, DriverFunction)                                       \
  X(cuFuncSetAttribute, "", DriverFunction, unsigned, int)                                         \
  X(cuLaunchKernel, "", DriverFunction, unsigned, unsigned, unsigned, unsigned, unsigned,          \
    unsigned, unsigned, DriverStream, void **, void **)

// Members are pasted together, as in call_cuInit, so that cuda.h's macros leave them alone.
typedef struct {
#define X(name, suffix, ...) DriverResult (*call_##name)(__VA_ARGS__);
  DRIVER_FUNCTIONS(X)
#undef X
  // Only the simulator has this, which describes the last launch before an event.
  DriverResult (*call_ptxsimEventEstimate)(struct heddle_kernel_estimate *, DriverEvent);
} Driver;

// Opens the library at `path`, or the system's driver if that is null, and finds every function.
// The library is never closed again: a driver has threads and exit handlers of its own.
Driver driver_load(Trap *trap, const char *path);

// What to do about an error that comes from how the machine is set up, to follow the driver's own
// words. Empty for any other.
const char *driver_remedy(DriverResult result);

// The oldest driver that reads this PTX, numbered as cuDriverGetVersion does: 12010 for CUDA 12.1.
// It is 0 if any that heddle can open does.
int driver_needed_for(const char *ptx);

#endif
