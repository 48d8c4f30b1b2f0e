// Trials. Host code runs the fast version of a nest as one, and turns to a version that needs less
// memory if the device runs out. A trial starts by noting every buffer and its references. Taking
// it back frees the buffers that are new and resets the others' counts, which is enough so long as
// it has not written to one of those.
#include "runtime/internal.h"

#include <stdlib.h>

enum {
  FIRST_NOTES = 64
};

static bool note(Runtime *runtime, Allocation *allocation) {
  Trials *trials = &runtime->trials;
  if (trials->count == trials->capacity) {
    size_t capacity = trials->capacity > 0 ? 2 * trials->capacity : FIRST_NOTES;
    AllocationNote *notes = realloc(trials->notes, capacity * sizeof *notes);
    if (!notes) {
      return runtime_fail(runtime, STATUS_ENVIRONMENT, NOWHERE, "out of host memory");
    }
    trials->notes = notes;
    trials->capacity = capacity;
  }
  trials->notes[trials->count++] =
      (AllocationNote){allocation, allocation ? allocation->references : 0, false};
  return true;
}

static bool note_list(Runtime *runtime, Allocation *allocation) {
  while (allocation && note(runtime, allocation)) {
    allocation = allocation->next;
  }
  return allocation == NULL;
}

int32_t heddle_rt_begin_trial(heddle_rt_call *call) {
  Runtime *runtime = call->runtime;
  size_t count = runtime->trials.count;
  bool succeeded = note(runtime, NULL) && note_list(runtime, runtime->pool.live) &&
                   note_list(runtime, call->donations);
  for (size_t i = 0; succeeded && i < call->destination_count; i++) {
    succeeded = note(runtime, &call->destinations[i].allocation);
  }
  if (!succeeded) {
    runtime->trials.count = count;
  }
  return status_of(succeeded);
}

void heddle_rt_overwrite(heddle_rt_call *call, heddle_rt_buffer *buffer) {
  Trials *trials = &call->runtime->trials;
  for (size_t i = 0; i < trials->count; i++) {
    AllocationNote *known = &trials->notes[i];
    known->is_overwritten |= known->allocation == (Allocation *)buffer && known->references > 0;
  }
}

static void take_back(heddle_rt_call *call, const AllocationNote *notes, size_t count) {
  Runtime *runtime = call->runtime;
  for (Allocation *allocation = runtime->pool.live; allocation; allocation = allocation->next) {
    allocation->references = 0;
  }
  for (size_t i = 0; i < count; i++) {
    notes[i].allocation->references = notes[i].references;
  }
  for (Allocation *allocation = runtime->pool.live, *next; allocation; allocation = next) {
    next = allocation->next;
    if (allocation->references == 0) {
      allocation->references = 1;
      heddle_rt_release(call, &allocation->buffer);
    }
  }
  areas_end_launch(runtime);
}

int32_t heddle_rt_end_trial(heddle_rt_call *call) {
  Runtime *runtime = call->runtime;
  Trials *trials = &runtime->trials;
  size_t end = trials->count;
  bool has_overwritten = false;
  while (trials->notes[--trials->count].allocation) {
    has_overwritten |= trials->notes[trials->count].is_overwritten;
  }
  if (!has_overwritten && pool_forget_shortage(runtime)) {
    take_back(call, &trials->notes[trials->count + 1], end - trials->count - 1);
  }
  return status_of(runtime->failure.status == STATUS_OK);
}
