// A device, and calls of generated code on it, which itself uses include/heddle/abi.h. A runtime
// serves one thread at a time.
#ifndef HEDDLE_RUNTIME_RUNTIME_H
#define HEDDLE_RUNTIME_RUNTIME_H

#include "heddle/abi.h"
#include "support/trap.h"

#include <stdbool.h>

// A device, with a stream in one of its contexts, and a source of its memory.
typedef struct Runtime Runtime;

enum {
  DEVICE_NAME_BYTES = 256
};

typedef struct {
  char name[DEVICE_NAME_BYTES];
  int ordinal;
  bool is_simulated;
  unsigned architecture; // 90 for sm_90.
  int multiprocessors;
  int max_blocks;
  int max_shared_bytes;
} DeviceFacts;

// The zeroed choice is the system's first GPU, its primary context, and a pool of the runtime's
// own.
typedef struct {
  const char *driver_path;
  int ordinal;
  void *context;
  heddle_allocator allocator;
} DeviceChoice;

// Errors of this and of every function below are raised on `trap`.
Runtime *runtime_open(Trap *trap, DeviceChoice choice);
// What it holds is freed once the last result has been released. Null is allowed.
void runtime_close(Runtime *runtime);
const DeviceFacts *runtime_facts(const Runtime *runtime);

typedef struct {
  const char *name; // Kernels whose names are one pointer are one kernel, and are loaded once.
  const char *ptx;
} KernelText;

typedef struct RuntimeCode RuntimeCode;

// How the runtime gets code that is about to run for the first time. Each may raise an error.
typedef struct {
  KernelText (*kernel)(const void *source, Trap *trap, uint32_t kernel);
  // For heddle_rt_call_launcher. Null if the code has no use for that.
  RuntimeCode (*launcher)(const void *source, Trap *trap, uint32_t number);
} CodeSupplier;

// One compiled function of the host, with the kernels that it launches.
struct RuntimeCode {
  heddle_rt_entry run;
  const heddle_rt_tables *tables;
  // Where the runtime keeps the kernels of an entry's tables, once they are in use. Null at first.
  void **loaded;
  const CodeSupplier *supplier;
  const void *source;
  uint32_t launcher_call_count;
  // Of a launcher: its kernels can fail, and those that follow them would not notice.
  bool must_be_awaited;
};

// A program's loaded code and kernels on one device, and its launch-time tuning values, for all its
// variants. It starts as zeros.
typedef struct {
  struct LoadedCode *loaded;
  struct LoadedKernel *kernels;
  struct TuningSetting *settings;
} Residence;

// Sets a launch-time tuning value or, if `value` is negative, unsets it. The name must last.
void residence_tune(Residence *residence, Trap *trap, const char *name, int64_t value);
// What a call has found its default to be, or -1.
int64_t residence_default(const Residence *residence, const char *name);
// Waits for the device if it has any code. The runtime may be null if it has none.
void residence_free(Residence *residence, Runtime *runtime);

// Runs `body` as one call, and frees every buffer that is left. Then raises the call's failure, if
// the body raised one or a function of the ABI recorded one. A kernel's failure that nothing has
// waited for is kept for runtime_sync, which names the call by `entry`; that is null if the body
// launches nothing.
void runtime_call(Runtime *runtime, const char *entry,
                  void (*body)(heddle_rt_call *call, void *data), void *data);
// Makes the call's kernels, failure sites and tuning values those of this code.
void runtime_use_code(heddle_rt_call *call, Residence *residence, const RuntimeCode *code);

// Whether a failure that has not been reported may have come from this call or an earlier one.
bool runtime_may_have_failed_by(const Runtime *runtime, uint64_t call_number);
// Waits for the stream, and raises the first failure that has been kept.
void runtime_sync(Runtime *runtime);
void *runtime_stream(const Runtime *runtime);
void runtime_set_stream(Runtime *runtime, void *stream);

void runtime_start_timing(Runtime *runtime, bool times_each_kernel);
heddle_timing runtime_stop_timing(Runtime *runtime);
bool runtime_timing_estimates(const Runtime *runtime, const heddle_kernel_estimate **estimates);

#endif
