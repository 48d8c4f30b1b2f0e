// From an entry's result words to the caller's values.
#include "runtime/invocation.h"

#include <string.h>

enum {
  // What include/heddle/abi.h promises of a buffer.
  BUFFER_ALIGNMENT = 256,
  WORD_BYTES = 4,
};

static void refuse_buffer(Invocation *invocation, size_t position, const char *problem) {
  if (problem) {
    trap_raise(&invocation->base.request.context->trap, STATUS_FAILED, NOWHERE,
               "the buffer for result %zu of '%s' (%s) %s", position + 1, invocation->entry->name,
               invocation->entry->results[position].declaration, problem);
  }
}

static bool is_device_buffer(const heddle_value *result) {
  return tensor_is_buffer(result) && tensor_is_on_device(result);
}

// Whether any of the values is in this memory of the device.
static bool any_overlaps(const heddle_value *values, size_t count, AddressRange range) {
  for (size_t i = 0; i < count; i++) {
    if (is_device_buffer(&values[i]) && ranges_overlap(range, tensor_range(&values[i]))) {
      return true;
    }
  }
  return false;
}

void results_check_buffers(Invocation *invocation) {
  const Runtime *runtime = invocation->base.request.context->runtime;
  Arena *scratch = &invocation->base.request.scratch;
  for (size_t i = 0; i < invocation->result_count; i++) {
    const heddle_value *buffer = &invocation->results[i];
    const heddle_binder *type = &invocation->entry->results[i];
    if (!tensor_is_buffer(buffer)) {
      continue;
    }
    invocation->has_buffers = true;
    refuse_buffer(invocation, i, tensor_buffer_problem(scratch, buffer, type->scalar, type->rank));
    refuse_buffer(invocation, i, tensor_gpu_problem(scratch, buffer, runtime));
    if (tensor_is_on_device(buffer) && any_overlaps(invocation->results, i, tensor_range(buffer))) {
      refuse_buffer(invocation, i, "overlaps that of an earlier result");
    }
  }
}

static bool can_allocate_in(const Invocation *invocation, const heddle_value *buffer) {
  if (!is_device_buffer(buffer) || buffer->rank == 0) {
    return false;
  }
  AddressRange range = tensor_range(buffer);
  return range.start < range.end && range.start % BUFFER_ALIGNMENT == 0 &&
         range.end % WORD_BYTES == 0 &&
         !any_overlaps(invocation->arguments, invocation->argument_count, range);
}

void results_offer_buffers(heddle_rt_call *call, const Invocation *invocation) {
  call->destinations = invocation->destinations;
  uint32_t word = 0;
  for (size_t i = 0; invocation->has_buffers && i < invocation->result_count; i++) {
    const heddle_value *buffer = &invocation->results[i];
    if (can_allocate_in(invocation, buffer)) {
      Allocation allocation = {.buffer.address = (uintptr_t)buffer->data, .is_foreign = true};
      call->destinations[call->destination_count++] =
          (Destination){word + BUFFER_WORD, tensor_bytes(buffer), allocation};
    }
    word += result_word_count(invocation->entry->results[i].rank);
  }
}

// The result as the entry left it: a scalar on the host, or an array on the device.
static heddle_value raw_result(const heddle_binder *type, const uint64_t *words) {
  heddle_value value = {.scalar = type->scalar, .rank = type->rank, .data = words};
  if (type->rank > 0) {
    value.sizes = (const int64_t *)words + SIZE_WORDS;
    value.data = (const void *)(uintptr_t)words[ADDRESS_WORD];
    value.flags = HEDDLE_ON_DEVICE;
  }
  return value;
}

static Allocation *allocation_of(const uint64_t *words) {
  return (Allocation *)(uintptr_t)words[BUFFER_WORD];
}

// A result may have ended up in the caller's buffer for another result, or at another address in
// its own. This moves it to new memory, so that filling the buffers cannot overwrite it.
static bool move_aside(heddle_rt_call *call, Invocation *invocation, size_t position,
                       uint64_t *words) {
  const heddle_value *wanted = &invocation->results[position];
  const heddle_binder *type = &invocation->entry->results[position];
  if (tensor_is_buffer(wanted)) {
    Arena *scratch = &invocation->base.request.scratch;
    const int64_t *sizes = raw_result(type, words).sizes;
    refuse_buffer(invocation, position, tensor_size_problem(scratch, wanted, sizes));
  }
  if (type->rank == 0 || !allocation_of(words)->is_foreign) {
    return true;
  }
  heddle_value raw = raw_result(type, words);
  if (is_device_buffer(wanted) && wanted->data == raw.data) {
    return true;
  }
  uint64_t bytes = tensor_bytes(&raw);
  if (bytes > 0 &&
      !any_overlaps(invocation->results, invocation->result_count, tensor_range(&raw))) {
    return true;
  }
  Allocation *allocation = pool_allocate(call->runtime, bytes);
  if (!allocation) {
    return false;
  }
  words[BUFFER_WORD] = (uintptr_t)allocation;
  words[ADDRESS_WORD] = allocation->buffer.address;
  return transfer_copy(call->runtime, allocation->buffer.address, (uintptr_t)raw.data, bytes);
}

// For a result that is in a donated argument's memory, whose owner it must keep alive. It refers to
// the first owner of that memory, so a loop that donates each result again builds no chain.
static heddle_value borrow_donation(Runtime *runtime, const heddle_value *raw,
                                    const Donation *donation) {
  heddle_value value = tensor_new(runtime->trap, raw);
  value.owner->gpu = runtime->facts.ordinal;
  value.owner->written_by = runtime->call_count;
  heddle_owner *lender = donation->owner;
  if (lender && lender->lender) {
    lender = lender->lender;
  }
  if (lender) {
    atomic_fetch_add(&lender->references, 1);
  }
  value.owner->lender = lender;
  return value;
}

static bool deliver(heddle_rt_call *call, Invocation *invocation, size_t position,
                    const uint64_t *words) {
  Runtime *runtime = call->runtime;
  const heddle_value *wanted = &invocation->results[position];
  heddle_value *made = &invocation->made[position];
  heddle_value raw = raw_result(&invocation->entry->results[position], words);
  if (tensor_is_buffer(wanted) || !tensor_is_on_device(wanted) || raw.rank == 0) {
    return tensor_copy(call, &raw, wanted, made);
  }
  Allocation *allocation = allocation_of(words);
  *made = allocation->is_foreign ? borrow_donation(runtime, &raw, (const Donation *)allocation)
                                 : tensor_new_on_device(runtime, &raw, allocation);
  return true;
}

bool results_are_awaited(const Invocation *invocation) {
  for (size_t i = 0; i < invocation->result_count; i++) {
    if (!tensor_is_on_device(&invocation->results[i])) {
      return true;
    }
  }
  return invocation->result_count == 0;
}

void results_deliver(heddle_rt_call *call, Invocation *invocation) {
  const heddle_binder *types = invocation->entry->results;
  uint64_t *words = invocation->result_words;
  for (size_t i = 0; i < invocation->result_count; i++) {
    if (!move_aside(call, invocation, i, words)) {
      return;
    }
    words += result_word_count(types[i].rank);
  }
  words = invocation->result_words;
  for (size_t i = 0; i < invocation->result_count; i++) {
    if (!deliver(call, invocation, i, words)) {
      return;
    }
    words += result_word_count(types[i].rank);
  }
  // The host never gets a value from a call that has failed, even one that the failure left alone.
  if (results_are_awaited(invocation)) {
    failure_wait(call);
  }
}

void results_deliver_on_host(Invocation *invocation, const heddle_value *values) {
  Arena *scratch = &invocation->base.request.scratch;
  for (size_t i = 0; i < invocation->result_count; i++) {
    const heddle_value *wanted = &invocation->results[i];
    if (tensor_is_buffer(wanted)) {
      refuse_buffer(invocation, i, tensor_size_problem(scratch, wanted, values[i].sizes));
    } else {
      invocation->made[i] = tensor_new_on_host(scratch->trap, &values[i]);
      wanted = &invocation->made[i];
    }
    if (tensor_bytes(wanted) > 0) {
      memmove((void *)wanted->data, values[i].data, tensor_bytes(wanted));
    }
  }
}
