// Fences, which tell the host when the work that was queued before them is done.
#include "runtime/handles.h"
#include "runtime/internal.h"

#include <stdlib.h>

struct heddle_fence {
  heddle_context *context;
  DriverEvent event;
};

typedef struct {
  Request request;
  heddle_fence *fence;
  heddle_fence **made;
  int *is_passed;
} FenceRequest;

static void place_fence(void *data) {
  FenceRequest *request = data;
  heddle_context *context = request->request.context;
  heddle_fence **fence = request->made;
  REQUIRE_POINTER(context, fence);
  Runtime *runtime = context_runtime(context);
  request->fence = trap_allocate(&context->trap, sizeof(heddle_fence));
  request->fence->context = context;
  context->references++;
  DriverEvent event = NULL;
  if (runtime_enter(runtime)) {
    if (runtime_require_no_capture(runtime, runtime->stream) &&
        DRIVER_CALL(runtime, cuEventCreate, &event, DRIVER_EVENT_UNTIMED)) {
      request->fence->event = event;
      DRIVER_QUEUE(runtime, cuEventRecord, event);
    }
    runtime_leave(runtime);
  }
  runtime_raise_failure(runtime);
}

heddle_status heddle_fence_new(heddle_context *context, heddle_fence **fence) {
  FenceRequest request = {.made = fence};
  heddle_status status = context_serve(context, &request.request, place_fence);
  if (status != HEDDLE_OK) {
    heddle_fence_free(request.fence);
  }
  if (fence) {
    *fence = status == HEDDLE_OK ? request.fence : NULL;
  }
  return status;
}

static void query_fence(void *data) {
  FenceRequest *request = data;
  heddle_context *context = request->request.context;
  int *is_passed = request->is_passed;
  REQUIRE_POINTER(context, is_passed);
  Runtime *runtime = context->runtime;
  if (runtime_enter(runtime)) {
    DriverResult result = runtime->driver.call_cuEventQuery(request->fence->event);
    *is_passed = result != DRIVER_NOT_READY && runtime_check(runtime, result, "cuEventQuery", "");
    runtime_leave(runtime);
  }
  runtime_raise_failure(runtime);
}

heddle_status heddle_fence_query(heddle_fence *fence, int *is_passed) {
  FenceRequest request = {.fence = fence, .is_passed = is_passed};
  return context_serve(fence ? fence->context : NULL, &request.request, query_fence);
}

static void await_and_destroy(Runtime *runtime, DriverEvent event) {
  bool has_entered = runtime_enter(runtime);
  DRIVER_CALL(runtime, cuEventSynchronize, event);
  runtime_destroy_event(runtime, event);
  if (has_entered) {
    runtime_leave(runtime);
  }
  // A driver that has faulted says so again at the next call.
  runtime->failure.status = STATUS_OK;
}

void heddle_fence_free(heddle_fence *fence) {
  if (!fence) {
    return;
  }
  if (fence->event) {
    await_and_destroy(fence->context->runtime, fence->event);
  }
  heddle_context_free(fence->context);
  free(fence);
}
