// The interpreter's arrays: counted, strided views of storage that is freed with its last view.
#ifndef HEDDLE_IR_INTERPRET_ARRAY_H
#define HEDDLE_IR_INTERPRET_ARRAY_H

#include "ir/ir.h"

typedef struct StridedArray StridedArray;

// Knows every array in use, so that a failure can free them without unwinding.
typedef struct {
  Trap *trap;
  StridedArray *first;
} ArrayHeap;

typedef struct {
  int64_t size;
  int64_t stride; // In bytes.
} Axis;

struct StridedArray {
  StridedArray *previous;
  StridedArray *next;
  size_t references;
  StridedArray *base; // For a view, the array whose storage it shows; never itself a view.
  char *data;
  bool is_read_only; // The storage is the caller's, or an element appears more than once.
  size_t element_bytes;
  size_t rank;
  Axis axes[];
};

void heap_free(ArrayHeap *heap);

// Whether the product of sizes that are not negative fits an i64.
bool count_elements(const int64_t *sizes, size_t rank, int64_t *count);

// Each of these gives a new reference.
StridedArray *array_zeros(ArrayHeap *heap, Scalar scalar, const int64_t *sizes, size_t rank);
StridedArray *array_borrow(ArrayHeap *heap, Scalar scalar, const int64_t *sizes, size_t rank,
                           void *data);
StridedArray *array_retain(StridedArray *array);
// A view that starts at `data`. The caller fills in its axes.
StridedArray *array_view(ArrayHeap *heap, StridedArray *array, char *data, size_t rank);
// The view of the last axes that starts at `data`.
StridedArray *array_row(ArrayHeap *heap, StridedArray *array, char *data, size_t rank);
StridedArray *array_reshape(ArrayHeap *heap, StridedArray *array, const int64_t *sizes,
                            size_t rank);

// Accepts null.
void array_release(ArrayHeap *heap, StridedArray *array);
// Exchanges a reference for one to an equal array that nothing else can see.
StridedArray *array_make_private(ArrayHeap *heap, StridedArray *array);

void array_sizes(const StridedArray *array, int64_t *sizes);
bool array_is_empty(const StridedArray *array);
bool arrays_share_storage(const StridedArray *first, const StridedArray *second);
// Copies the elements to a place with the same sizes, which they do not overlap.
void array_write_to(const StridedArray *from, char *to, const Axis *to_axes);

uint64_t element_load(const char *address, size_t bytes);
void element_store(char *address, size_t bytes, uint64_t bits);

#endif
