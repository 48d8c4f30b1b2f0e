// What the entry points of the driver API share: the lock, handles, and the queue of stream work.
#ifndef PTXSIM_DRIVER_H
#define PTXSIM_DRIVER_H

#include "driver/api.h"
#include "timing/timing.h"

// context.c

// What a call needs before it can start.
typedef enum {
  NEEDS_NOTHING,
  NEEDS_INIT,
  NEEDS_CONTEXT, // One that is current in this thread, and has met no fault.
} Need;

CUresult driver_enter(Need need);
CUresult driver_leave(CUresult result);

// Evaluates `call` under the one lock that makes the driver safe for threads.
#define LOCKED(need, call) driver_leave(__extension__(driver_enter(need) ?: (call)))

// The first fault, which every later call returns until the last context is gone.
extern CUresult sticky_error;

// Handles are checked before they are used, so a stale one is an error and not a crash.
typedef enum {
  HANDLE_NONE,
  HANDLE_CONTEXT,
  HANDLE_STREAM,
  HANDLE_EVENT,
  HANDLE_MODULE,
  HANDLE_FUNCTION,
} HandleKind;

void set_handle(const void *handle, HandleKind kind);
// A stream, event, module or function counts only in a context of the device that it was made on.
bool is_handle(const void *handle, HandleKind kind);
bool is_handle_of_any_device(const void *handle, HandleKind kind);
bool is_device(CUdevice device);

// module.c
void unload_all_modules(void);

// stream.c

struct CUstream_st {
  bool is_blocking;    // Whether it takes turns with the default stream.
  uint64_t awaited_by; // The latest wait that needs its work.
  Estimate latest_launch;
};

struct CUevent_st {
  bool is_recorded, is_timed;
  double milliseconds;
  Estimate latest_launch; // That of its stream, when it was recorded.
  uint64_t pending;       // The serial number of its latest record, until that runs.
};

typedef enum {
  WORK_LAUNCH,
  WORK_COPY,
  WORK_FILL,
  WORK_RECORD,
  WORK_WAIT,
} WorkKind;

// One end of a copy: a place in a region, or with no region, pageable host memory.
typedef struct {
  Region *region;
  uint8_t *bytes;
} Endpoint;

typedef struct Work {
  WorkKind kind;
  CUstream stream;
  LaunchRequest launch;
  Endpoint to, from;
  uint64_t size;
  uint32_t pattern, pattern_bytes;
  CUevent event;
  uint64_t serial, awaited_serial;
  void *owned; // Freed when the work is done.
  bool is_needed;
} Work;

// Replaces the handles that mean the default stream. Returns false if the handle is invalid.
bool resolve_stream(CUstream *stream);
// Runs the work now or, under a hostile schedule, when the host waits for it.
CUresult submit(Work work);
// The host waits for a stream or, given null, for the whole device.
CUresult synchronize(CUstream stream);
// The wait that comes with freeing memory or unloading code, which counts only if there is work.
CUresult finish_outstanding_work(void);

// transfer.c
CUresult perform_copy(const Work *work);
CUresult perform_fill(const Work *work);

#endif
