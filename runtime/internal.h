// What the runtime's files share. Generated code is never unwound, so these functions do not raise:
// they record a failure in the runtime and return false or null, and runtime_call raises it.
#ifndef HEDDLE_RUNTIME_INTERNAL_H
#define HEDDLE_RUNTIME_INTERNAL_H

#include "runtime/driver.h"
#include "runtime/runtime.h"

#include <limits.h>
#include <stdatomic.h>

// Device memory. It is on one of the pool's lists, or belongs to an Area or a result. A *foreign*
// one stands for the caller's memory during one call, and has none of those owners.
typedef struct Allocation {
  heddle_rt_buffer buffer; // First, so that a buffer's address is its allocation's.
  uint64_t capacity;
  uint64_t references;
  bool is_foreign;
  struct Allocation *next;
  struct Allocation **link; // The pointer to this allocation, in its list.
} Allocation;

typedef struct {
  Allocation *live; // What the running call owns.
  Allocation *idle;
  heddle_allocator allocator; // The caller's, if it has functions. Nothing is ever idle then.

  // Results come back from any thread, and even after the runtime has been closed.
  Allocation *_Atomic returned;
  atomic_size_t
      holders; // The allocations that results hold, and one more while the runtime is open.
} Pool;

// Device memory that outlasts calls, starts as zeros, and is lent to one launch at a time.
typedef struct {
  Allocation *allocation;
  uint64_t lent_bytes;
} Area;

enum {
  MAILBOX_BYTES = 256,
  MAX_STAGED_BYTES = 128 * 1024,
  STAGING_BYTES = 8 * MAX_STAGED_BYTES,
  STAGING_BUFFERS = 2,
};

// Page-locked host memory, which the device reads and writes without making the host wait.
typedef struct {
  unsigned char staging[STAGING_BUFFERS][STAGING_BYTES];
  unsigned char mailbox[MAILBOX_BYTES]; // Where small reads from the device arrive.
  uint32_t failed_launch;
} Pinned;

// An allocation as a trial found it. A note with no allocation marks the start of a trial.
typedef struct {
  Allocation *allocation;
  uint64_t references;
  bool is_overwritten;
} AllocationNote;

// The notes of the trials that are running, outermost first.
typedef struct {
  AllocationNote *notes;
  size_t count;
  size_t capacity;
} Trials;

typedef struct {
  Status status;
  Location location;
  char message[TRAP_MESSAGE_BYTES];
} RuntimeFailure;

// A call that returned while its kernels might still fail.
typedef struct {
  const struct LoadedCode *code;
  const char *entry;
  uint64_t number;
  uint64_t record_offset;
} Unchecked;

enum {
  MAX_UNCHECKED_CALLS = 1024,
  RECORD_AREA_BYTES = 32 * MAX_UNCHECKED_CALLS,
};

// The failure records of the calls that have not been checked. Each has its own, so that its
// failure stops no other call.
typedef struct {
  Area area;
  uint64_t used_bytes;
  size_t count;
  Unchecked calls[MAX_UNCHECKED_CALLS];
  RuntimeFailure first; // Since the last sync.
  char file[PATH_MAX];  // Of its location, since its program may be freed before it is reported.
} Records;

struct Runtime {
  Trap *trap;
  RuntimeFailure failure;
  Driver driver;
  DeviceFacts facts;
  // The simulator is checking accesses, so no slack or reuse may hide a wrong one.
  bool is_checked;

  int device;
  DriverContext context;
  bool has_retained_context;
  DriverStream own_stream;
  DriverStream stream;
  DriverEvent stream_left;
  bool has_queued_work;
  struct Timer *timer;
  bool times_each_kernel;
  uint64_t call_count;

  Pinned *pinned;
  DriverEvent staging_drained[STAGING_BUFFERS];
  unsigned staging_buffer; // The one that the host is filling.
  size_t staged_bytes;
  DriverEvent uploaded;
  bool is_uploading; // The device may yet read host memory that is not a staging buffer.

  Pool pool;
  Records records;
  Area counters;
  Area descriptors;
  uint32_t epoch;
  Area heap_header;
  Trials trials;
};

// A kernel on the device. All of a program's code that launches it shares this.
typedef struct LoadedKernel {
  struct LoadedKernel *next;
  const char *name;
  DriverModule module;
  DriverFunction function;
  int static_shared_bytes;
  int64_t dynamic_shared_limit; // The most that the driver has been told to allow.
} LoadedKernel;

// A kernel of one set of tables.
typedef struct {
  LoadedKernel *loaded;      // Null before its first launch.
  uint64_t usual_heap_bytes; // What its last launch had, if that was put to use.
} KernelSlot;

typedef struct TuningSetting {
  struct TuningSetting *next;
  const char *name;
  int64_t value;
} TuningSetting;

// The kernels and tuning values of one set of tables.
typedef struct LoadedCode {
  struct LoadedCode *next;
  RuntimeCode code;
  int64_t *tuning;   // Negative where a value is not set.
  int64_t *defaults; // Negative where a value has not been read.
  uint64_t *memos;   // Null until the code asks for them.
  // A failure record numbers the entry's own sites first, and then those of its launchers, for each
  // call of one, in the order in which the calls were first made.
  uint32_t first_site;
  uint32_t end_of_sites;         // Of an entry: the number that its next launcher will start at.
  struct LoadedCode **launchers; // Of an entry, for each call of one. Null before that is made.
  KernelSlot kernels[];
} LoadedCode;

// The caller's buffer for a result, which an allocation of just its size may take.
typedef struct {
  uint32_t word; // Of the result's buffer.
  uint64_t bytes;
  Allocation allocation; // Free while it has no references.
} Destination;

// Memory that a launch changes, and that is put back before it is repeated.
typedef struct Preserved {
  struct Preserved *next;
  uint64_t address;
  uint64_t bytes;
  Allocation *copy;
} Preserved;

// The device heap of the launch that is being made. See heddle_rt_heap.
typedef struct {
  uint64_t address; // Of its header, or 0 if the launch has no heap.
  uint64_t threads;
  uint64_t likely_bytes; // This and the next are for each thread.
  uint64_t most_bytes;
  uint64_t varying_bytes;
  uint64_t limit; // On `bytes`.
  Preserved *preserved;
  Allocation *allocation;
  uint64_t bytes;
  heddle_rt_heap_header header;
} LaunchHeap;

struct heddle_rt_call {
  Runtime *runtime;
  Residence *residence;
  LoadedCode *entry;
  LoadedCode *loaded; // The code that is running: the entry's, or a launcher's.
  uint32_t launches;
  uint64_t record; // The address of its failure record, or 0 before it needs one.
  // A kernel that can fail has been launched since the failure record was last read.
  bool may_have_failed;
  int64_t polls;              // Since then.
  bool has_doubtful_argument; // An argument was written by an earlier call that may have failed.
  Allocation *donations;      // A list of the arguments that it may overwrite.
  Destination *destinations;
  size_t destination_count;
  Destination *aim; // Where the next allocation may go, or null. See heddle_rt_aim.
  LaunchHeap heap;
};

// The ABI's way to report an outcome.
static inline int32_t status_of(bool succeeded) {
  return succeeded ? 0 : 1;
}

// device.c

// Keeps the first failure, since later ones tend to be its consequences. Returns false.
bool runtime_fail(Runtime *runtime, Status status, Location location, const char *format, ...)
    PRINTF_LIKE(4) __attribute__((cold));
// Calls body(data), and records an error that it raises.
bool runtime_catch(Runtime *runtime, void (*body)(void *data), void *data);
void runtime_raise_failure(Runtime *runtime);
// `detail` is added to the message, unless it is empty.
bool runtime_check(Runtime *runtime, DriverResult result, const char *function, const char *detail);
#define DRIVER_CALL(runtime, function, ...)                                                        \
  runtime_check(runtime, (runtime)->driver.call_##function(__VA_ARGS__), #function, "")
// The stream, for work that is about to be queued in it.
DriverStream runtime_queue(Runtime *runtime);
// As DRIVER_CALL, for a function that queues work and takes the stream last.
#define DRIVER_QUEUE(runtime, function, ...)                                                       \
  DRIVER_CALL(runtime, function, __VA_ARGS__, runtime_queue(runtime))

// Make the context current, and restore the thread's own.
bool runtime_enter(Runtime *runtime);
void runtime_leave(Runtime *runtime);
bool runtime_wait(Runtime *runtime);
// Fails if the stream is being captured into a CUDA graph.
bool runtime_require_no_capture(Runtime *runtime, DriverStream stream);
void runtime_destroy_event(Runtime *runtime, DriverEvent event);
// Frees everything. It is for whoever lets go of the runtime last.
void runtime_destroy(Runtime *runtime);

// pool.c

// How the message of every failure for want of device memory starts.
#define OUT_OF_DEVICE_MEMORY "out of device memory"

// A live allocation with one reference.
Allocation *pool_allocate(Runtime *runtime, uint64_t bytes);
// Clears the runtime's failure if that is for want of device memory, and says whether it was.
bool pool_forget_shortage(Runtime *runtime);
uint64_t pool_idle_bytes(const Runtime *runtime);
// Whether the bytes are all in one allocation that the call may write.
bool pool_holds(const heddle_rt_call *call, uint64_t address, uint64_t bytes);
// Frees what the call has left.
void pool_release_live(Runtime *runtime);
// Gives the idle allocations back to the driver.
bool pool_trim(Runtime *runtime);
// Take a live allocation from the call, so that it outlasts it, and hand one back.
void pool_detach(Allocation *allocation);
void pool_attach(Runtime *runtime, Allocation *allocation);
// Takes a live allocation from the call, for a result.
void pool_lend(Runtime *runtime, Allocation *allocation);
// The runtime lives while it is open, and while any result has its memory. This gives back a
// result's allocation or, given null, says that it is closed. The last such call frees it. Any
// thread may call.
void pool_let_go(Runtime *runtime, Allocation *allocation);
// Makes the allocations that results have given back available again.
void pool_collect(Runtime *runtime);

// transfer.c

// The source must stay as it is until the uploads are finished, as they are by the end of a call.
bool transfer_upload(Runtime *runtime, uint64_t to, const void *from, uint64_t bytes);
bool transfer_finish_uploads(Runtime *runtime);
bool transfer_copy(Runtime *runtime, uint64_t to, uint64_t from, uint64_t bytes);
bool transfer_zeros(Runtime *runtime, uint64_t to, uint64_t bytes);

// areas.c

enum {
  LAST_EPOCH = (1 << 30) - 1
};

// The address of the area's first `bytes`, which are zeros if it had to grow; 0 on failure.
uint64_t area_reserve(Runtime *runtime, Area *area, uint64_t bytes);
// Takes back what was lent to a launch.
void areas_end_launch(Runtime *runtime);
// Hand an area's memory, or that of all, to the pool, so that it starts again from zeros.
void area_discard(Runtime *runtime, Area *area);
void areas_discard(Runtime *runtime);

// heap.c

// Gives the launch the heap that heddle_rt_heap asked for.
bool heap_prepare(heddle_rt_call *call, const KernelSlot *kernel);
// After the launch: whether its heap was too small, and all is now ready to launch it again.
bool heap_calls_for_repeat(heddle_rt_call *call, KernelSlot *kernel);
void heap_end_launch(heddle_rt_call *call);

// failure.c

// The address of a failure record with room for any of the program's sites; 0 on failure.
uint64_t failure_record(heddle_rt_call *call);
// Whether failure_wait might find anything.
bool failure_is_possible(const heddle_rt_call *call);
// Waits for the device, and fails if a kernel of the call has, or one of an earlier call whose
// failure has not been reported.
bool failure_wait(heddle_rt_call *call);
// Keeps the record of a call that is returning before its kernels have been checked.
void failure_defer(heddle_rt_call *call, const char *entry);
// Checks the calls that have been deferred, waiting if there are any, and keeps their first
// failure.
bool failure_settle(Runtime *runtime);
// Makes the failure that was kept the runtime's, unless that has one. Returns whether there is
// none.
bool failure_report_kept(Runtime *runtime);

// timing.c

// Bracket a launch while each kernel is timed.
bool timing_begin_launch(Runtime *runtime, const char *kernel);
bool timing_end_launch(Runtime *runtime);
void timing_free(Runtime *runtime);

#endif
