// One call of an entry through the public interface: its values, and the words of
// include/heddle/abi.h that stand for them.
#ifndef HEDDLE_RUNTIME_INVOCATION_H
#define HEDDLE_RUNTIME_INVOCATION_H

#include "runtime/handles.h"
#include "runtime/tensor.h"

// The caller's memory, handed to the entry as though it were the pool's.
typedef struct {
  Allocation allocation; // First, so that an allocation's address is its donation's.
  heddle_owner *owner;
} Donation;

typedef struct {
  ProgramRequest base;
  const char *name;
  const heddle_value *arguments;
  size_t argument_count;
  heddle_value *results;
  size_t result_count;

  const heddle_entry *entry;
  bool has_buffers;    // The caller has given one for some result.
  bool has_other_code; // It has failed, and is worth making again.
  // These are in the context's frame.
  uint64_t *argument_words;
  uint64_t *result_words;
  Donation *donations;       // One for each argument.
  Destination *destinations; // At most one for each result.
  heddle_value *made;        // The results that heddle has made, until the call has succeeded.
} Invocation;

// Like the functions of internal.h, those that return a bool have recorded a failure if it is
// false.

// arguments.c

// Brings the arguments to the device, and fills in their words.
bool arguments_import(heddle_rt_call *call, Invocation *invocation);
// Fills in the words of the scalars, and of the arrays' sizes and strides.
bool arguments_describe(heddle_rt_call *call, const Invocation *invocation);

// results.c

// Raises STATUS_FAILED if a buffer of the caller's cannot take a result of its type.
void results_check_buffers(Invocation *invocation);
// Whether the call must wait for the device before it returns: some result is on the host, or there
// is no result, so that its outcome is all that it gives.
bool results_are_awaited(const Invocation *invocation);
// Lets the call allocate results straight in the caller's buffers, where that is safe.
void results_offer_buffers(heddle_rt_call *call, const Invocation *invocation);
// Puts each result where the caller wants it, given the result words or the interpreter's values.
void results_deliver(heddle_rt_call *call, Invocation *invocation);
void results_deliver_on_host(Invocation *invocation, const heddle_value *values);

#endif
