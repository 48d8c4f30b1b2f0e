// The limits of the simulated device, an H100 SXM, and the driver's result codes.
#ifndef PTXSIM_DEVICE_H
#define PTXSIM_DEVICE_H

#define DEVICE_MEMORY_BYTES (80ULL << 30)

enum {
  DEFAULT_ARCHITECTURE = 90,
  NEWEST_DRIVER = 13000, // CUDA 13.0.
  MAX_DEVICES = 16,
  MULTIPROCESSORS = 132,
  SCHEDULERS = 4, // In a multiprocessor.
  MAX_BLOCK_THREADS = 1024,
  MAX_BLOCK_Z = 64,
  MAX_GRID_X = 0x7FFFFFFF,
  MAX_GRID_YZ = 65535,
  MAX_MULTIPROCESSOR_THREADS = 2048,
  MAX_MULTIPROCESSOR_BLOCKS = 32,
  MULTIPROCESSOR_REGISTERS = 65536,
  DEFAULT_SHARED_BYTES = 49152,
  RESERVED_SHARED_BYTES = 1024,
  MAX_LOCAL_BYTES = 524288,
  MAX_CONSTANT_BYTES = 65536,
  MAX_PARAMETER_BYTES = 32764,
  MAX_PARAMETER_BYTES_BEFORE_8_1 = 4352,
  BARRIER_COUNT = 16,
};

#define RESULTS(X)                                                                                 \
  X(CUDA_SUCCESS, 0, "no error")                                                                   \
  X(CUDA_ERROR_INVALID_VALUE, 1, "invalid argument")                                               \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2, "out of memory")                                                  \
  X(CUDA_ERROR_NOT_INITIALIZED, 3, "initialization error")                                         \
  X(CUDA_ERROR_NO_DEVICE, 100, "no CUDA-capable device is detected")                               \
  X(CUDA_ERROR_INVALID_DEVICE, 101, "invalid device ordinal")                                      \
  X(CUDA_ERROR_INVALID_IMAGE, 200, "device kernel image is invalid")                               \
  X(CUDA_ERROR_INVALID_CONTEXT, 201, "invalid device context")                                     \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209, "no kernel image is available for the device")              \
  X(CUDA_ERROR_INVALID_PTX, 218, "a PTX JIT compilation failed")                                   \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222, "the PTX is newer than the driver")                   \
  X(CUDA_ERROR_FILE_NOT_FOUND, 301, "file not found")                                              \
  X(CUDA_ERROR_INVALID_HANDLE, 400, "invalid resource handle")                                     \
  X(CUDA_ERROR_NOT_FOUND, 500, "named symbol not found")                                           \
  X(CUDA_ERROR_NOT_READY, 600, "device not ready")                                                 \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")                   \
  X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701, "too many resources requested for launch")            \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702, "the launch timed out and was terminated")                     \
  X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715, "an illegal instruction was encountered")                 \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716, "misaligned address")                                      \
  X(CUDA_ERROR_LAUNCH_FAILED, 719, "unspecified launch failure")                                   \
  X(CUDA_ERROR_NOT_SUPPORTED, 801, "operation not supported")                                      \
  X(CUDA_ERROR_UNKNOWN, 999, "unknown error")

typedef enum {
#define X(name, code, text) name = (code),
  RESULTS(X)
#undef X
} CUresult;

#endif
