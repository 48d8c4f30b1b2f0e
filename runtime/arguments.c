// From the caller's values to an entry's argument words.
#include "runtime/invocation.h"

#include "support/scalar_type.h"

#include <string.h>

enum {
  WORD_BYTES = 4
};

// CUDA's hosts are little-endian, so a scalar's bytes are the first of its word.
static bool describe_scalar(heddle_rt_call *call, const heddle_value *scalar, uint64_t *word) {
  size_t bytes = scalar_bytes((Scalar)scalar->scalar);
  *word = 0;
  if (tensor_is_on_device(scalar)) {
    return heddle_rt_read(call, word, (uintptr_t)scalar->data, bytes) == 0;
  }
  memcpy(word, scalar->data, bytes);
  return true;
}

static void describe_array(const heddle_value *array, uint64_t *words) {
  words[BUFFER_WORD] = 0;
  words[ADDRESS_WORD] = (uintptr_t)array->data;
  for (size_t axis = 0; axis < array->rank; axis++) {
    words[SIZE_WORDS + axis] = (uint64_t)array->sizes[axis];
  }
  tensor_strides(array, (int64_t *)words + SIZE_WORDS + array->rank);
}

bool arguments_describe(heddle_rt_call *call, const Invocation *invocation) {
  uint64_t *words = invocation->argument_words;
  for (size_t i = 0; i < invocation->argument_count; i++) {
    const heddle_value *argument = &invocation->arguments[i];
    if (argument->rank > 0) {
      describe_array(argument, words);
    } else if (!describe_scalar(call, argument, words)) {
      return false;
    }
    words += argument_word_count(argument->rank);
  }
  return true;
}

// Copies every byte that the array spans into an allocation of the call's, keeping its strides. The
// entry may reuse the allocation only if the array is dense, since otherwise its elements may
// coincide.
static bool move_to_allocation(heddle_rt_call *call, const heddle_value *array, uint64_t *words) {
  AddressRange range = tensor_range(array);
  uint64_t bytes = range.end - range.start;
  Allocation *allocation = pool_allocate(call->runtime, bytes);
  if (!allocation) {
    return false;
  }
  uint64_t start = allocation->buffer.address;
  words[BUFFER_WORD] = tensor_is_dense(array) ? (uintptr_t)allocation : 0;
  words[ADDRESS_WORD] = start + ((uintptr_t)array->data - range.start);
  if (tensor_is_on_device(array)) {
    return transfer_copy(call->runtime, start, range.start, bytes);
  }
  return transfer_upload(call->runtime, start, (const void *)(uintptr_t)range.start, bytes);
}

// An array with gaps is packed first, so that the gaps are neither read nor sent.
static bool upload(heddle_rt_call *call, Arena *scratch, heddle_value array, uint64_t *words) {
  AddressRange range = tensor_range(&array);
  if (range.end - range.start > tensor_bytes(&array)) {
    array.data = tensor_dense_data(scratch, &array);
    array.strides = NULL;
    describe_array(&array, words);
  }
  return move_to_allocation(call, &array, words);
}

// An atomic on a narrow element writes its whole word.
static bool has_whole_words(const heddle_value *array, AddressRange range) {
  const Allocation *allocation = array->owner ? array->owner->allocation : NULL;
  return (allocation && allocation->buffer.address == range.start) ||
         (range.start % WORD_BYTES == 0 && range.end % WORD_BYTES == 0);
}

static bool can_donate(const Invocation *invocation, size_t position) {
  const heddle_value *array = &invocation->arguments[position];
  if ((array->flags & (HEDDLE_DONATED | HEDDLE_READ_ONLY)) != HEDDLE_DONATED ||
      !tensor_is_dense(array)) {
    return false;
  }
  AddressRange range = tensor_range(array);
  for (size_t i = 0; i < invocation->argument_count; i++) {
    const heddle_value *other = &invocation->arguments[i];
    if (i != position && tensor_is_on_device(other) && ranges_overlap(range, tensor_range(other))) {
      return false;
    }
  }
  return has_whole_words(array, range);
}

static bool import_array(heddle_rt_call *call, Invocation *invocation, size_t position,
                         uint64_t *words) {
  const heddle_value *array = &invocation->arguments[position];
  if (!tensor_is_on_device(array)) {
    return upload(call, &invocation->base.request.scratch, *array, words);
  }
  if (words[ADDRESS_WORD] % scalar_bytes((Scalar)array->scalar) != 0) {
    return move_to_allocation(call, array, words);
  }
  if (can_donate(invocation, position)) {
    Donation *donation = &invocation->donations[position];
    donation->allocation = (Allocation){.buffer.address = words[ADDRESS_WORD],
                                        .capacity = tensor_bytes(array),
                                        .references = 1,
                                        .is_foreign = true,
                                        .next = call->donations};
    call->donations = &donation->allocation;
    donation->owner = array->owner;
    words[BUFFER_WORD] = (uintptr_t)donation;
  }
  return true;
}

bool arguments_import(heddle_rt_call *call, Invocation *invocation) {
  if (!arguments_describe(call, invocation)) {
    return false;
  }
  uint64_t *words = invocation->argument_words;
  for (size_t i = 0; i < invocation->argument_count; i++) {
    size_t rank = invocation->arguments[i].rank;
    if (rank > 0 && !import_array(call, invocation, i, words)) {
      return false;
    }
    words += argument_word_count(rank);
  }
  return true;
}
