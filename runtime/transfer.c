// Copies to, from and within the device.
//
// A copy from ordinary host memory may wait for all earlier work, which would stall a host loop
// that writes one element in each iteration. So small uploads go through two page-locked staging
// buffers: the host fills one while the device drains the other, and waits only if it gets a whole
// buffer ahead.
#include "runtime/internal.h"

#include <string.h>

enum {
  STAGED_ALIGNMENT = 16
};

// Waiting for an event that was never recorded returns at once.
static bool switch_staging_buffer(Runtime *runtime) {
  unsigned next = (runtime->staging_buffer + 1) % STAGING_BUFFERS;
  if (!DRIVER_QUEUE(runtime, cuEventRecord, runtime->staging_drained[runtime->staging_buffer]) ||
      !DRIVER_CALL(runtime, cuEventSynchronize, runtime->staging_drained[next])) {
    return false;
  }
  runtime->staging_buffer = next;
  runtime->staged_bytes = 0;
  return true;
}

// Room for the bytes of one upload, or null on failure.
static void *reserve_staging(Runtime *runtime, size_t bytes) {
  if (!runtime->has_queued_work) {
    runtime->staged_bytes = 0;
  }
  if (runtime->staged_bytes + bytes > STAGING_BYTES && !switch_staging_buffer(runtime)) {
    return NULL;
  }
  void *room = runtime->pinned->staging[runtime->staging_buffer] + runtime->staged_bytes;
  runtime->staged_bytes += (bytes + STAGED_ALIGNMENT - 1) / STAGED_ALIGNMENT * STAGED_ALIGNMENT;
  return room;
}

// The driver does not promise to have read even ordinary memory by the time that it returns.
static bool upload_directly(Runtime *runtime, uint64_t to, const void *from, uint64_t bytes) {
  runtime->is_uploading = true;
  return DRIVER_QUEUE(runtime, cuMemcpyHtoDAsync, to, from, bytes) &&
         DRIVER_QUEUE(runtime, cuEventRecord, runtime->uploaded);
}

bool transfer_finish_uploads(Runtime *runtime) {
  bool must_wait = runtime->is_uploading;
  runtime->is_uploading = false;
  return !must_wait || DRIVER_CALL(runtime, cuEventSynchronize, runtime->uploaded);
}

bool transfer_upload(Runtime *runtime, uint64_t to, const void *from, uint64_t bytes) {
  if (bytes == 0) {
    return true;
  }
  if (bytes > MAX_STAGED_BYTES) {
    return upload_directly(runtime, to, from, bytes);
  }
  void *room = reserve_staging(runtime, bytes);
  return room && DRIVER_QUEUE(runtime, cuMemcpyHtoDAsync, to, memcpy(room, from, bytes), bytes);
}

// A memset is a kernel launch, which a few zeros do not need.
bool transfer_zeros(Runtime *runtime, uint64_t to, uint64_t bytes) {
  if (bytes == 0) {
    return true;
  }
  if (bytes > MAX_STAGED_BYTES) {
    return DRIVER_QUEUE(runtime, cuMemsetD8Async, to, 0, bytes);
  }
  void *room = reserve_staging(runtime, bytes);
  return room && DRIVER_QUEUE(runtime, cuMemcpyHtoDAsync, to, memset(room, 0, bytes), bytes);
}

bool transfer_copy(Runtime *runtime, uint64_t to, uint64_t from, uint64_t bytes) {
  return bytes == 0 || DRIVER_QUEUE(runtime, cuMemcpyDtoDAsync, to, from, bytes);
}

// Host code runs ahead of the asserts in its kernels, and an unchecked write may rely on them. One
// that would land in memory that is not the call's waits to hear that they held.
static bool may_write(heddle_rt_call *call, uint64_t to, uint64_t bytes) {
  return !call->may_have_failed || bytes == 0 || pool_holds(call, to, bytes) || failure_wait(call);
}

int32_t heddle_rt_upload(heddle_rt_call *call, uint64_t to, const void *from, uint64_t bytes) {
  Runtime *runtime = call->runtime;
  return status_of(may_write(call, to, bytes) && transfer_upload(runtime, to, from, bytes) &&
                   (bytes <= MAX_STAGED_BYTES || transfer_finish_uploads(runtime)));
}

int32_t heddle_rt_copy(heddle_rt_call *call, uint64_t to, uint64_t from, uint64_t bytes) {
  return status_of(may_write(call, to, bytes) && transfer_copy(call->runtime, to, from, bytes));
}

// A small value comes back with the failure record, in one wait. After a failure it may never have
// been written, so where that matters (it is large, or the simulator would object) the record comes
// first.
int32_t heddle_rt_read(heddle_rt_call *call, void *to, uint64_t from, uint64_t bytes) {
  Runtime *runtime = call->runtime;
  if (bytes == 0) {
    return status_of(failure_wait(call));
  }
  bool is_small = bytes <= MAILBOX_BYTES;
  if (failure_is_possible(call) && (runtime->is_checked || !is_small) && !failure_wait(call)) {
    return status_of(false);
  }
  void *destination = is_small ? runtime->pinned->mailbox : to;
  bool succeeded =
      DRIVER_QUEUE(runtime, cuMemcpyDtoHAsync, destination, from, bytes) && failure_wait(call);
  if (succeeded && is_small) {
    memcpy(to, destination, bytes);
  }
  return status_of(succeeded);
}
