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
  int most_blocks;
  int most_shared_bytes;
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

// One compiled function of the host, with the kernels that it launches.
typedef struct {
  heddle_rt_entry run;
  const heddle_rt_tables *tables;
  // Where the runtime keeps the kernels of these tables, once they are in use. Null at first.
  void **loaded;
  // Gives the PTX of a kernel that is about to be launched for the first time.
  const char *(*ptx)(const void *source, Trap *trap, uint32_t kernel);
  const void *source;
} RuntimeCode;

// What one program has on a device, for all its variants. It starts as zeros.
typedef struct {
  struct LoadedCode *loaded;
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

#endif
