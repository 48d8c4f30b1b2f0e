#include "runtime/tensor.h"

#include "support/scalar_type.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert((int)HEDDLE_F64 == (int)SCALAR_F64, "scalar types are converted by casts");

enum {
  KNOWN_FLAGS = HEDDLE_ON_DEVICE | HEDDLE_DONATED | HEDDLE_READ_ONLY
};

static size_t element_bytes(const heddle_value *value) {
  return scalar_bytes((Scalar)value->scalar);
}

static bool is_empty(const heddle_value *value) {
  for (size_t axis = 0; axis < value->rank; axis++) {
    if (value->sizes[axis] == 0) {
      return true;
    }
  }
  return false;
}

static bool is_too_large(const heddle_value *value) {
  int64_t bytes = (int64_t)element_bytes(value);
  for (size_t axis = 0; axis < value->rank; axis++) {
    if (__builtin_mul_overflow(bytes, value->sizes[axis], &bytes)) {
      return !is_empty(value);
    }
  }
  return false;
}

const char *tensor_shape_problem(Arena *arena, const heddle_value *value, heddle_scalar scalar,
                                 size_t rank) {
  if ((unsigned)value->scalar >= SCALAR_COUNT) {
    return "has an unknown scalar type";
  }
  if (value->scalar != scalar || value->rank != rank || rank > MAX_SOURCE_RANK) {
    return arena_format(arena, "has rank %zu and type %s", value->rank,
                        scalar_name((Scalar)value->scalar));
  }
  if (value->flags & ~(uint32_t)KNOWN_FLAGS) {
    return "has flags that this version of heddle does not know";
  }
  if (rank > 0 && !value->sizes) {
    return "has no sizes";
  }
  for (size_t axis = 0; axis < rank; axis++) {
    if (value->sizes[axis] < 0) {
      return arena_format(arena, "has the size %" PRId64, value->sizes[axis]);
    }
  }
  return is_too_large(value) ? "has too many elements" : NULL;
}

const char *tensor_problem(Arena *arena, const heddle_value *value, heddle_scalar scalar,
                           size_t rank) {
  const char *problem = tensor_shape_problem(arena, value, scalar, rank);
  return problem || value->data || is_empty(value) ? problem : "has no data";
}

const char *tensor_any_problem(Arena *arena, const heddle_value *value) {
  if ((unsigned)value->scalar > HEDDLE_F64) {
    return "has an unknown scalar type";
  }
  return tensor_problem(arena, value, value->scalar, value->rank);
}

const char *tensor_buffer_problem(Arena *arena, const heddle_value *buffer, heddle_scalar scalar,
                                  size_t rank) {
  const char *problem = tensor_problem(arena, buffer, scalar, rank);
  if (problem) {
    return problem;
  }
  if (buffer->flags & HEDDLE_READ_ONLY) {
    return "is read-only";
  }
  return tensor_is_dense(buffer) ? NULL : "is not dense and row-major";
}

const char *tensor_size_problem(Arena *arena, const heddle_value *buffer, const int64_t *sizes) {
  for (size_t axis = 0; axis < buffer->rank; axis++) {
    if (buffer->sizes[axis] != sizes[axis]) {
      return arena_format(arena, "has the size %" PRId64 " along axis %zu, and needs %" PRId64,
                          buffer->sizes[axis], axis, sizes[axis]);
    }
  }
  return NULL;
}

// A kernel that touched another GPU's memory would leave the whole CUDA context unusable.
const char *tensor_gpu_problem(Arena *arena, const heddle_value *value, const Runtime *runtime) {
  int gpu = tensor_is_on_device(value) && value->owner ? value->owner->gpu : UNKNOWN_GPU;
  if (!runtime || gpu == UNKNOWN_GPU || gpu == runtime->facts.ordinal) {
    return NULL;
  }
  return arena_format(arena, "is on GPU %d, and the context on GPU %d", gpu,
                      runtime->facts.ordinal);
}

// An empty array's product is right even where a partial one wraps.
uint64_t tensor_bytes(const heddle_value *value) {
  uint64_t bytes = element_bytes(value);
  for (size_t axis = 0; axis < value->rank; axis++) {
    bytes *= (uint64_t)value->sizes[axis];
  }
  return bytes;
}

AddressRange tensor_range(const heddle_value *value) {
  uint64_t first = (uintptr_t)value->data;
  if (!value->strides || is_empty(value)) {
    return (AddressRange){first, first + tensor_bytes(value)};
  }
  AddressRange range = {first, first + element_bytes(value)};
  for (size_t axis = 0; axis < value->rank; axis++) {
    uint64_t steps = (uint64_t)(value->sizes[axis] - 1);
    uint64_t reach = steps * (uint64_t)value->strides[axis] * element_bytes(value);
    *(value->strides[axis] < 0 ? &range.start : &range.end) += reach;
  }
  return range;
}

bool tensor_is_dense(const heddle_value *value) {
  if (!value->strides || is_empty(value)) {
    return true;
  }
  int64_t stride = 1;
  for (size_t axis = value->rank; axis-- > 0;) {
    if (value->sizes[axis] > 1 && value->strides[axis] != stride) {
      return false;
    }
    stride *= value->sizes[axis];
  }
  return true;
}

void tensor_strides(const heddle_value *value, int64_t *strides) {
  uint64_t stride = 1;
  for (size_t axis = value->rank; axis-- > 0;) {
    strides[axis] = value->strides ? value->strides[axis] : (int64_t)stride;
    stride *= (uint64_t)value->sizes[axis];
  }
}

// Copies what is at `from` along the axes from `axis` on, and returns the end of the copy.
static char *gather(char *to, const char *from, const heddle_value *value, size_t axis) {
  size_t bytes = element_bytes(value);
  if (axis == value->rank) {
    return mempcpy(to, from, bytes);
  }
  if (axis + 1 == value->rank && value->strides[axis] == 1) {
    return mempcpy(to, from, bytes * (size_t)value->sizes[axis]);
  }
  for (int64_t i = 0; i < value->sizes[axis]; i++) {
    to = gather(to, from + i * value->strides[axis] * (int64_t)bytes, value, axis + 1);
  }
  return to;
}

static bool has_bools_above_one(const heddle_value *dense) {
  const unsigned char *bytes = dense->data;
  uint64_t count = dense->scalar == HEDDLE_BOOL ? tensor_bytes(dense) : 0;
  unsigned char all_bits = 0;
  for (uint64_t i = 0; i < count; i++) {
    all_bits |= bytes[i];
  }
  return all_bits > 1;
}

void tensor_normalize_bools(const heddle_value *dense) {
  unsigned char *bytes = (unsigned char *)dense->data;
  uint64_t count = dense->scalar == HEDDLE_BOOL ? tensor_bytes(dense) : 0;
  for (uint64_t i = 0; i < count; i++) {
    bytes[i] = bytes[i] != 0;
  }
}

const void *tensor_dense_data(Arena *arena, const heddle_value *value) {
  bool is_dense = tensor_is_dense(value);
  bool is_aligned = (uintptr_t)value->data % element_bytes(value) == 0;
  if (is_dense && is_aligned && !has_bools_above_one(value)) {
    return value->data;
  }
  heddle_value copy = *value;
  char *elements = arena_allocate(arena, tensor_bytes(value), 1);
  if (is_dense) {
    memcpy(elements, value->data, tensor_bytes(value));
  } else {
    gather(elements, value->data, value, 0);
  }
  copy.data = elements;
  tensor_normalize_bools(&copy);
  return elements;
}

static inline heddle_value new_value(Trap *trap, const heddle_value *like, uint64_t host_bytes) {
  // The elements are not cleared, since they may be many, and are about to be written.
  heddle_owner *owner = malloc(sizeof *owner + like->rank * sizeof(int64_t) + host_bytes);
  if (!owner) {
    trap_raise(trap, STATUS_ENVIRONMENT, NOWHERE, "out of host memory");
  }
  *owner = (heddle_owner){.references = 1, .gpu = UNKNOWN_GPU};
  for (size_t axis = 0; axis < like->rank; axis++) {
    owner->sizes[axis] = like->sizes[axis];
  }
  return (heddle_value){
      .scalar = like->scalar, .rank = like->rank, .sizes = owner->sizes, .owner = owner};
}

heddle_value tensor_new_on_host(Trap *trap, const heddle_value *like) {
  heddle_value value = new_value(trap, like, tensor_bytes(like));
  value.data = value.sizes + value.rank;
  return value;
}

heddle_value tensor_new(Trap *trap, const heddle_value *like) {
  heddle_value value = new_value(trap, like, 0);
  value.data = like->data;
  value.flags = like->flags;
  return value;
}

heddle_value tensor_new_on_device(Runtime *runtime, const heddle_value *like,
                                  Allocation *allocation) {
  heddle_value value = new_value(runtime->trap, like, 0);
  value.data = like->data;
  value.flags = HEDDLE_ON_DEVICE;
  value.owner->gpu = runtime->facts.ordinal;
  value.owner->written_by = runtime->call_count;
  value.owner->runtime = runtime;
  value.owner->allocation = allocation;
  pool_lend(runtime, allocation);
  return value;
}

static void release_owner(heddle_owner *owner) {
  if (!owner || atomic_fetch_sub(&owner->references, 1) > 1) {
    return;
  }
  if (owner->allocation) {
    pool_let_go(owner->runtime, owner->allocation);
  }
  if (owner->import) {
    owner->free_import(owner->import);
  }
  release_owner(owner->lender);
  free(owner);
}

void heddle_value_retain(const heddle_value *value) {
  if (value && value->owner) {
    atomic_fetch_add(&value->owner->references, 1);
  }
}

void heddle_value_release(heddle_value *value) {
  if (value) {
    release_owner(value->owner);
    *value = (heddle_value){.flags = value->flags & HEDDLE_ON_DEVICE};
  }
}
