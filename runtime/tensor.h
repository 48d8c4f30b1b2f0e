// The values of the public interface: checking the caller's, and making and owning heddle's.
#ifndef HEDDLE_RUNTIME_TENSOR_H
#define HEDDLE_RUNTIME_TENSOR_H

#include "heddle/runtime.h"
#include "runtime/internal.h"
#include "support/arena.h"
#include "support/words.h"

#include <stdatomic.h>

enum {
  UNKNOWN_GPU = -1,
};

// Keeps a value's sizes and memory. That is on the host, after the sizes; or one of the three
// below.
struct heddle_owner {
  atomic_size_t references;
  int gpu;             // The ordinal of the one that has the memory, or UNKNOWN_GPU.
  uint64_t written_by; // The number of the latest call when heddle last wrote to it, or 0.
  Runtime *runtime;
  Allocation *allocation;
  heddle_owner *lender; // Of the donated argument whose memory this result took over.
  void *import;         // Someone else's tensor.
  void (*free_import)(void *import);
  int64_t sizes[];
};

// From the first byte of an array to just after its last. Those of an empty array are equal.
typedef struct {
  uint64_t start;
  uint64_t end;
} AddressRange;

static inline bool tensor_is_on_device(const heddle_value *value) {
  return (value->flags & HEDDLE_ON_DEVICE) != 0;
}

// Whether a result comes with a buffer of the caller's.
static inline bool tensor_is_buffer(const heddle_value *result) {
  return result->data || result->sizes;
}

static inline bool ranges_overlap(AddressRange first, AddressRange second) {
  return first.start < first.end && second.start < second.end && first.start < second.end &&
         second.start < first.end;
}

// Each gives what is wrong, as the end of a sentence, or null. The first ignores the data.
const char *tensor_shape_problem(Arena *arena, const heddle_value *value, heddle_scalar scalar,
                                 size_t rank);
const char *tensor_problem(Arena *arena, const heddle_value *value, heddle_scalar scalar,
                           size_t rank);
// For a value that may have any type.
const char *tensor_any_problem(Arena *arena, const heddle_value *value);
const char *tensor_buffer_problem(Arena *arena, const heddle_value *buffer, heddle_scalar scalar,
                                  size_t rank);
const char *tensor_size_problem(Arena *arena, const heddle_value *buffer, const int64_t *sizes);
const char *tensor_gpu_problem(Arena *arena, const heddle_value *value, const Runtime *runtime);

// The rest take values that have no problem.

// Those that it would take if it were dense.
uint64_t tensor_bytes(const heddle_value *value);
AddressRange tensor_range(const heddle_value *value);
bool tensor_is_dense(const heddle_value *value);
// Its own, or else the row-major ones.
void tensor_strides(const heddle_value *value, int64_t *strides);
// Makes each bool of a dense value on the host 0 or 1. Any other byte is true, and kernels that
// only move it leave it as it is.
void tensor_normalize_bools(const heddle_value *dense);
// The elements of a value on the host, dense, aligned and with every bool 0 or 1: its own if they
// are, or else a copy.
const void *tensor_dense_data(Arena *arena, const heddle_value *value);

// Each gives a dense value with the type and sizes of `like`, and a new owner. The first has room
// for its elements. The others point where `like` does, and the third takes that allocation from
// the call.
heddle_value tensor_new_on_host(Trap *trap, const heddle_value *like);
heddle_value tensor_new(Trap *trap, const heddle_value *like);
heddle_value tensor_new_on_device(Runtime *runtime, const heddle_value *like,
                                  Allocation *allocation);

// copy.c

// Copies a dense value into `wanted` if that is a buffer, and otherwise into a new value, *made, on
// the side that `wanted` names. That must be released even if this records a failure.
bool tensor_copy(heddle_rt_call *call, const heddle_value *from, const heddle_value *wanted,
                 heddle_value *made);

#endif
