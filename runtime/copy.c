// Copying values between the host and the device.
#include "runtime/handles.h"
#include "runtime/tensor.h"

#include <string.h>

static bool download(heddle_rt_call *call, const heddle_value *from, const heddle_value *to) {
  if (heddle_rt_read(call, (void *)to->data, (uintptr_t)from->data, tensor_bytes(from)) != 0) {
    return false;
  }
  tensor_normalize_bools(to);
  return true;
}

static bool move_bytes(heddle_rt_call *call, const heddle_value *from, const heddle_value *to) {
  uint64_t bytes = tensor_bytes(from);
  uint64_t source = (uintptr_t)from->data;
  uint64_t target = (uintptr_t)to->data;
  if (tensor_is_on_device(from) && tensor_is_on_device(to)) {
    return source == target || transfer_copy(call->runtime, target, source, bytes);
  }
  if (tensor_is_on_device(from)) {
    return download(call, from, to);
  }
  if (tensor_is_on_device(to)) {
    return transfer_upload(call->runtime, target, from->data, bytes);
  }
  if (bytes > 0) {
    memmove((void *)to->data, from->data, bytes);
  }
  return true;
}

bool tensor_copy(heddle_rt_call *call, const heddle_value *from, const heddle_value *wanted,
                 heddle_value *made) {
  if (tensor_is_buffer(wanted)) {
    if (wanted->owner && tensor_is_on_device(wanted)) {
      wanted->owner->written_by = call->runtime->call_count;
    }
    // The buffer may be part of an argument that the device has yet to read.
    bool host_writes = !tensor_is_on_device(from) && !tensor_is_on_device(wanted);
    return (!host_writes || transfer_finish_uploads(call->runtime)) &&
           move_bytes(call, from, wanted);
  }
  if (!tensor_is_on_device(wanted)) {
    *made = tensor_new_on_host(call->runtime->trap, from);
    return move_bytes(call, from, made);
  }
  Allocation *allocation = pool_allocate(call->runtime, tensor_bytes(from));
  if (!allocation) {
    return false;
  }
  *made = tensor_new_on_device(call->runtime, from, allocation);
  made->data = (const void *)(uintptr_t)allocation->buffer.address;
  return move_bytes(call, from, made);
}

typedef struct {
  Request request;
  const heddle_value *from;
  heddle_value *to;
  heddle_value source; // Dense.
  heddle_value made;
} CopyRequest;

static void refuse(Trap *trap, const char *what, const char *problem) {
  if (problem) {
    trap_raise(trap, STATUS_FAILED, NOWHERE, "the %s of the copy %s", what, problem);
  }
}

static void check_copy(Arena *scratch, const Runtime *runtime, const heddle_value *from,
                       const heddle_value *to) {
  Trap *trap = scratch->trap;
  refuse(trap, "source", tensor_any_problem(scratch, from));
  refuse(trap, "source", tensor_gpu_problem(scratch, from, runtime));
  if (tensor_is_on_device(from) && !tensor_is_dense(from)) {
    refuse(trap, "source", "is on the device, and is not dense and row-major");
  }
  if (!tensor_is_buffer(to)) {
    return;
  }
  refuse(trap, "target", tensor_buffer_problem(scratch, to, from->scalar, from->rank));
  refuse(trap, "target", tensor_size_problem(scratch, to, from->sizes));
  refuse(trap, "target", tensor_gpu_problem(scratch, to, runtime));
  if (tensor_is_on_device(from) && tensor_is_on_device(to) && from->data != to->data &&
      ranges_overlap(tensor_range(from), tensor_range(to))) {
    refuse(trap, "target", "overlaps its source");
  }
}

static void copy_in_call(heddle_rt_call *call, void *data) {
  CopyRequest *request = data;
  tensor_copy(call, &request->source, request->to, &request->made);
}

static void copy_value(void *data) {
  CopyRequest *request = data;
  heddle_context *context = request->request.context;
  const heddle_value *from = request->from;
  heddle_value *to = request->to;
  REQUIRE_POINTER(context, from);
  REQUIRE_POINTER(context, to);
  Runtime *runtime = context_runtime(context);
  check_copy(&request->request.scratch, runtime, from, to);
  request->source = *from;
  if (!tensor_is_on_device(from)) {
    request->source.data = tensor_dense_data(&request->request.scratch, from);
  }
  if (!tensor_is_on_device(to)) {
    runtime_sync(runtime); // What a failed call has left is not fit to be read.
  }
  runtime_call(runtime, NULL, copy_in_call, request);
  if (request->made.owner) {
    *to = request->made;
  }
}

heddle_status heddle_value_copy(heddle_context *context, const heddle_value *from,
                                heddle_value *to) {
  CopyRequest request = {.from = from, .to = to};
  heddle_status status = context_serve(context, &request.request, copy_value);
  if (status != HEDDLE_OK) {
    heddle_value_release(&request.made);
  }
  return status;
}
