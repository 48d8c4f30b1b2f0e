#include "ir/interpret/array.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// An array that has storage of its own keeps it right after its axes.
static StridedArray *allocate(ArrayHeap *heap, size_t element_bytes, size_t rank,
                              size_t storage_bytes) {
  size_t head_bytes = sizeof(StridedArray) + rank * sizeof(Axis);
  StridedArray *array =
      storage_bytes > 0 ? calloc(1, head_bytes + storage_bytes) : malloc(head_bytes);
  if (!array) {
    trap_raise(heap->trap, STATUS_ENVIRONMENT, NOWHERE, "out of host memory: asked for %zu bytes",
               storage_bytes);
  }
  *array = (StridedArray){.next = heap->first,
                          .references = 1,
                          .data = (char *)array + head_bytes,
                          .element_bytes = element_bytes,
                          .rank = rank};
  if (heap->first) {
    heap->first->previous = array;
  }
  heap->first = array;
  return array;
}

void heap_free(ArrayHeap *heap) {
  while (heap->first) {
    StridedArray *next = heap->first->next;
    free(heap->first);
    heap->first = next;
  }
}

bool count_elements(const int64_t *sizes, size_t rank, int64_t *count) {
  bool overflows = false;
  *count = 1;
  for (size_t axis = 0; axis < rank; axis++) {
    if (sizes[axis] == 0) {
      *count = 0;
      return true;
    }
    overflows |= __builtin_mul_overflow(*count, sizes[axis], count);
  }
  return !overflows;
}

// Gives the array row-major strides. An empty array's are all 0, so that no position in it leads
// outside its storage.
static void lay_out_densely(StridedArray *array, const int64_t *sizes) {
  int64_t count = 0;
  count_elements(sizes, array->rank, &count);
  int64_t stride = count > 0 ? (int64_t)array->element_bytes : 0;
  for (size_t axis = array->rank; axis-- > 0;) {
    array->axes[axis] = (Axis){sizes[axis], stride};
    stride *= sizes[axis];
  }
}

static StridedArray *allocate_dense(ArrayHeap *heap, size_t element_bytes, const int64_t *sizes,
                                    size_t rank) {
  int64_t bytes = 0;
  if (!count_elements(sizes, rank, &bytes) ||
      __builtin_mul_overflow(bytes, element_bytes, &bytes)) {
    trap_raise(heap->trap, STATUS_ENVIRONMENT, NOWHERE,
               "out of host memory: asked for more than %" PRId64 " bytes", INT64_MAX);
  }
  StridedArray *array = allocate(heap, element_bytes, rank, (size_t)bytes);
  lay_out_densely(array, sizes);
  return array;
}

StridedArray *array_zeros(ArrayHeap *heap, Scalar scalar, const int64_t *sizes, size_t rank) {
  return allocate_dense(heap, scalar_bytes(scalar), sizes, rank);
}

StridedArray *array_borrow(ArrayHeap *heap, Scalar scalar, const int64_t *sizes, size_t rank,
                           void *data) {
  StridedArray *array = allocate(heap, scalar_bytes(scalar), rank, 0);
  lay_out_densely(array, sizes);
  array->data = array_is_empty(array) ? array->data : data;
  array->is_read_only = true;
  return array;
}

static StridedArray *array_copy(ArrayHeap *heap, const StridedArray *array) {
  int64_t sizes[MAX_RANK];
  array_sizes(array, sizes);
  StridedArray *copy = allocate_dense(heap, array->element_bytes, sizes, array->rank);
  array_write_to(array, copy->data, copy->axes);
  return copy;
}

StridedArray *array_retain(StridedArray *array) {
  array->references++;
  return array;
}

StridedArray *array_view(ArrayHeap *heap, StridedArray *array, char *data, size_t rank) {
  StridedArray *view = allocate(heap, array->element_bytes, rank, 0);
  view->base = array_retain(array->base ? array->base : array);
  view->data = data;
  view->is_read_only = array->is_read_only;
  return view;
}

StridedArray *array_row(ArrayHeap *heap, StridedArray *array, char *data, size_t rank) {
  StridedArray *row = array_view(heap, array, data, rank);
  memcpy(row->axes, array->axes + (array->rank - rank), rank * sizeof(Axis));
  return row;
}

static bool is_dense(const StridedArray *array) {
  int64_t stride = (int64_t)array->element_bytes;
  for (size_t axis = array->rank; axis-- > 0;) {
    if (array->axes[axis].size != 1 && array->axes[axis].stride != stride) {
      return false;
    }
    stride *= array->axes[axis].size;
  }
  return true;
}

StridedArray *array_reshape(ArrayHeap *heap, StridedArray *array, const int64_t *sizes,
                            size_t rank) {
  StridedArray *dense = is_dense(array) ? array_retain(array) : array_copy(heap, array);
  StridedArray *view = array_view(heap, dense, dense->data, rank);
  lay_out_densely(view, sizes);
  array_release(heap, dense);
  return view;
}

void array_release(ArrayHeap *heap, StridedArray *array) {
  while (array && --array->references == 0) {
    StridedArray *base = array->base;
    *(array->previous ? &array->previous->next : &heap->first) = array->next;
    if (array->next) {
      array->next->previous = array->previous;
    }
    free(array);
    array = base;
  }
}

StridedArray *array_make_private(ArrayHeap *heap, StridedArray *array) {
  bool is_shared = array->references > 1 || (array->base && array->base->references > 1);
  if (!is_shared && !array->is_read_only) {
    return array;
  }
  StridedArray *copy = array_copy(heap, array);
  array_release(heap, array);
  return copy;
}

void array_sizes(const StridedArray *array, int64_t *sizes) {
  for (size_t axis = 0; axis < array->rank; axis++) {
    sizes[axis] = array->axes[axis].size;
  }
}

bool array_is_empty(const StridedArray *array) {
  for (size_t axis = 0; axis < array->rank; axis++) {
    if (array->axes[axis].size == 0) {
      return true;
    }
  }
  return false;
}

bool arrays_share_storage(const StridedArray *first, const StridedArray *second) {
  return (first->base ? first->base : first) == (second->base ? second->base : second);
}

static void write_axis(const StridedArray *array, size_t axis, const char *from, char *to,
                       const Axis *to_axes) {
  size_t bytes = array->element_bytes;
  if (axis == array->rank) {
    element_store(to, bytes, element_load(from, bytes));
    return;
  }
  Axis source = array->axes[axis];
  int64_t to_stride = to_axes[axis].stride;
  if (axis + 1 == array->rank && source.stride == (int64_t)bytes && to_stride == source.stride) {
    memcpy(to, from, (size_t)source.size * bytes);
    return;
  }
  for (int64_t i = 0; i < source.size; i++) {
    write_axis(array, axis + 1, from + i * source.stride, to + i * to_stride, to_axes);
  }
}

void array_write_to(const StridedArray *from, char *to, const Axis *to_axes) {
  if (!array_is_empty(from)) {
    write_axis(from, 0, from->data, to, to_axes);
  }
}

// Copies of a constant length compile to single moves. Hosts are little-endian.
static void move_bytes(void *to, const void *from, size_t bytes) {
  switch (bytes) {
  case 1:
    memcpy(to, from, 1);
    break;
  case 2:
    memcpy(to, from, 2);
    break;
  case 4:
    memcpy(to, from, 4);
    break;
  default:
    memcpy(to, from, 8);
  }
}

uint64_t element_load(const char *address, size_t bytes) {
  uint64_t bits = 0;
  move_bytes(&bits, address, bytes);
  return bits;
}

void element_store(char *address, size_t bytes, uint64_t bits) {
  move_bytes(address, &bits, bytes);
}
