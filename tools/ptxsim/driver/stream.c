// Streams and events.
//
// Ordinarily work runs inside the call that submits it. Under a hostile schedule it is queued, and
// a wait runs only what the host has a right to expect: so a missing wait gives stale data.
#include "driver/driver.h"

#include <stdlib.h>
#include <time.h>

static struct CUstream_st default_stream = {.is_blocking = true};
static VECTOR(Work) queue;
static uint64_t submitted;
static bool has_outstanding_work;

bool resolve_stream(CUstream *stream) {
  // Null, CU_STREAM_LEGACY or CU_STREAM_PER_THREAD.
  if ((uintptr_t)*stream <= 2) {
    *stream = &default_stream;
  }
  return *stream == &default_stream || is_handle(*stream, HANDLE_STREAM);
}

static CUresult perform_record(const Work *work) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  work->event->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
  if (settings.timing) {
    work->event->milliseconds = timeline_now() / 1e6;
    work->event->latest_launch = work->stream->latest_launch;
  }
  if (work->event->pending == work->serial) {
    work->event->pending = 0;
  }
  return CUDA_SUCCESS;
}

static CUresult perform_launch(const Work *work) {
  CUresult result = run_launch(&work->launch);
  work->stream->latest_launch = stats_latest_launch();
  return result;
}

static CUresult dispatch(const Work *work) {
  switch (work->kind) {
  case WORK_LAUNCH:
    return perform_launch(work);
  case WORK_COPY:
    return perform_copy(work);
  case WORK_FILL:
    return perform_fill(work);
  case WORK_RECORD:
    return work->event ? perform_record(work) : CUDA_SUCCESS;
  default:
    return CUDA_SUCCESS;
  }
}

static void perform(const Work *work) {
  if (sticky_error == CUDA_SUCCESS) {
    sticky_error = dispatch(work);
  }
  free(work->owned);
}

CUresult submit(Work work) {
  work.serial = ++submitted;
  has_outstanding_work = true;
  if (work.kind == WORK_RECORD) {
    work.event->pending = work.serial;
  }
  if (settings.hostile) {
    APPEND(queue, work);
  } else {
    perform(&work);
  }
  return sticky_error;
}

static void mark_serial(uint64_t serial) {
  for (uint32_t i = 0; i < queue.count; i++) {
    queue.at[i].is_needed |= queue.at[i].serial == serial;
  }
}

// Marks all that must run before the marked work, and before new work on `stream` if one is given.
static void mark_predecessors(CUstream stream) {
  static uint64_t wait;
  wait++;
  bool needs_default = stream && stream->is_blocking;
  bool needs_blocking = stream == &default_stream;
  if (stream) {
    stream->awaited_by = wait;
  }
  for (uint32_t i = queue.count; i-- > 0;) {
    Work *work = &queue.at[i];
    bool is_default = work->stream == &default_stream;
    work->is_needed |= work->stream->awaited_by == wait || (is_default && needs_default) ||
                       (work->stream->is_blocking && needs_blocking);
    if (work->is_needed) {
      work->stream->awaited_by = wait;
      needs_default |= work->stream->is_blocking;
      needs_blocking |= is_default;
    }
    if (work->is_needed && work->kind == WORK_WAIT) {
      mark_serial(work->awaited_serial);
    }
  }
}

static CUresult run_queue(bool runs_all) {
  uint32_t kept = 0;
  for (uint32_t i = 0; i < queue.count; i++) {
    if (runs_all || queue.at[i].is_needed) {
      perform(&queue.at[i]);
    } else {
      queue.at[kept++] = queue.at[i];
    }
  }
  queue.count = kept;
  return sticky_error;
}

CUresult synchronize(CUstream stream) {
  has_outstanding_work = false;
  mark_predecessors(stream);
  CUresult result = run_queue(stream == NULL);
  stats_add_host_sync();
  return result;
}

CUresult finish_outstanding_work(void) {
  return has_outstanding_work ? synchronize(NULL) : run_queue(true);
}

static CUresult create_stream(CUstream *stream, unsigned flags) {
  if (!stream || flags > CU_STREAM_NON_BLOCKING) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *stream = allocate_zeroed(1, sizeof **stream);
  (*stream)->is_blocking = flags != CU_STREAM_NON_BLOCKING;
  set_handle(*stream, HANDLE_STREAM);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return LOCKED(NEEDS_CONTEXT, create_stream(stream, flags));
}

// Its work still completes, and nothing can wait for it later, so it runs now.
static CUresult destroy_stream(CUstream stream) {
  if (!is_handle(stream, HANDLE_STREAM)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  mark_predecessors(stream);
  run_queue(false);
  set_handle(stream, HANDLE_NONE);
  free(stream);
  return sticky_error;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return LOCKED(NEEDS_INIT, destroy_stream(stream));
}

CUresult cuStreamSynchronize(CUstream stream) {
  return LOCKED(NEEDS_CONTEXT,
                resolve_stream(&stream) ? synchronize(stream) : CUDA_ERROR_INVALID_HANDLE);
}

// A host that polls is waiting too: it is told "not ready", and by its next poll the work is done.
static CUresult poll_marked_work(void) {
  uint32_t before = queue.count;
  run_queue(false);
  return queue.count < before ? CUDA_ERROR_NOT_READY : sticky_error;
}

static CUresult query_stream(CUstream stream) {
  if (!resolve_stream(&stream)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  mark_predecessors(stream);
  return poll_marked_work();
}

CUresult cuStreamQuery(CUstream stream) {
  return LOCKED(NEEDS_CONTEXT, query_stream(stream));
}

// Graphs are not simulated, so no stream is ever being captured.
static CUresult query_capture(CUstream stream, unsigned *status) {
  if (!status) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *status = 0;
  return resolve_stream(&stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamIsCapturing(CUstream stream, unsigned *status) {
  return LOCKED(NEEDS_CONTEXT, query_capture(stream, status));
}

static CUresult wait_for_event(CUstream stream, CUevent event) {
  if (!resolve_stream(&stream) || !is_handle_of_any_device(event, HANDLE_EVENT)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  return submit((Work){WORK_WAIT, stream, .awaited_serial = event->pending});
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return LOCKED(NEEDS_CONTEXT,
                flags == 0 ? wait_for_event(stream, event) : CUDA_ERROR_INVALID_VALUE);
}

static CUresult create_event(CUevent *event, unsigned flags) {
  if (!event) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *event = allocate_zeroed(1, sizeof **event);
  (*event)->is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
  set_handle(*event, HANDLE_EVENT);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return LOCKED(NEEDS_CONTEXT, create_event(event, flags));
}

static CUresult destroy_event(CUevent event) {
  if (!is_handle(event, HANDLE_EVENT)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  for (uint32_t i = 0; i < queue.count; i++) {
    queue.at[i].event = queue.at[i].event == event ? NULL : queue.at[i].event;
  }
  set_handle(event, HANDLE_NONE);
  free(event);
  return sticky_error;
}

CUresult cuEventDestroy_v2(CUevent event) {
  return LOCKED(NEEDS_INIT, destroy_event(event));
}

static CUresult record_event(CUevent event, CUstream stream) {
  if (!resolve_stream(&stream) || !is_handle(event, HANDLE_EVENT)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  event->is_recorded = true;
  return submit((Work){WORK_RECORD, stream, .event = event});
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return LOCKED(NEEDS_CONTEXT, record_event(event, stream));
}

static CUresult await_event(CUevent event, bool blocks) {
  if (!is_handle(event, HANDLE_EVENT)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  mark_serial(event->pending);
  mark_predecessors(NULL);
  if (!blocks) {
    return poll_marked_work();
  }
  CUresult result = run_queue(false);
  stats_add_host_sync();
  return result;
}

CUresult cuEventSynchronize(CUevent event) {
  return LOCKED(NEEDS_CONTEXT, await_event(event, true));
}

CUresult cuEventQuery(CUevent event) {
  return LOCKED(NEEDS_CONTEXT, await_event(event, false));
}

static bool has_time(CUevent event) {
  return is_handle(event, HANDLE_EVENT) && event->is_timed && event->is_recorded;
}

// Without timing, this is the time that the simulation took, which says nothing about a GPU.
static CUresult elapsed_time(float *milliseconds, CUevent start, CUevent end) {
  if (!milliseconds || !has_time(start) || !has_time(end)) {
    return milliseconds ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
  }
  if (start->pending != 0 || end->pending != 0) {
    return CUDA_ERROR_NOT_READY;
  }
  *milliseconds = (float)(end->milliseconds - start->milliseconds);
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return LOCKED(NEEDS_CONTEXT, elapsed_time(milliseconds, start, end));
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime(milliseconds, start, end);
}
