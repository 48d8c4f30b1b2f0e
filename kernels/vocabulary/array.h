// An array of the segop level, once it is lowered: an address, sizes and strides.
#ifndef HEDDLE_KERNELS_VOCABULARY_ARRAY_H
#define HEDDLE_KERNELS_VOCABULARY_ARRAY_H

#include "kernels/vocabulary/memory.h"

// In a kernel, or in code that serves both sides.
typedef struct {
  Scalar scalar;
  Value *buffer; // In host code, the allocation, whose references are counted. Null in a kernel.
  Value *address;
  Values sizes;
  Values strides;    // In elements.
  bool is_packed;    // Known to be row-major, up to a factor common to all strides.
  bool is_contended; // Shared memory where several threads may overwrite one element.
  bool is_read_only; // Global memory that the kernel never writes.
} Array;

// The same, as a kernel's generator sees one in host code.
typedef struct {
  Scalar scalar;
  Host buffer;
  Host address;
  Hosts sizes;
  Hosts strides;
  bool is_packed;
} HostArray;

typedef VECTOR(HostArray) HostArrays;

HostArray host_array_of(Array array);
// For the functions below that take a Builder.
Array plain_array(HostArray array);

// To the first element, for use in host code.
Pointer host_pointer(HostArray array);

// A new dense array in global memory, and the end of it.
HostArray host_allocate(HostCode *host, Scalar scalar, Hosts sizes);
void host_release(HostCode *host, HostArray array);
// For an array that the code can do without. Gives whether it is wanted and the device has room for
// it, and only then is it allocated.
Host host_try_to_allocate(HostCode *host, Host is_wanted, Scalar scalar, Hosts sizes,
                          HostArray *array);
// Dense arrays for `count` tuples like this one, which pass from one launch to another.
HostArrays host_allocate_tuples(HostCode *host, Values like, Host count);
void host_release_tuples(HostCode *host, HostArrays arrays);

Array imported_array(Kernel *k, HostArray array);
// To the first element.
Pointer imported_pointer(Kernel *k, HostArray array);
Pointers imported_pointers(Kernel *k, HostArrays arrays);

// Row-major, with `step` elements between neighbours, and with 1.
Array array_packed(Builder *builder, Pointer first, Values sizes, Value *step);
Array array_dense(Builder *builder, Pointer first, Values sizes);
Array array_window(Builder *builder, Array array, Window window);
// What is left after fixing the leading indices.
Array array_part(Builder *builder, Array array, Values indices);
// The first element of that part.
Pointer array_element(Builder *builder, Array array, Values indices);
// Overwrites an element, in a way that other threads may race with if the array is contended.
void array_store(Builder *builder, Array array, Values indices, Value *value);

// Whether the leading indices are in range.
Value *array_holds(Builder *builder, Array array, Values indices);
// No two elements are further apart than this.
Value *array_extent(Builder *builder, Array array);
// Whether the strides are those of array_packed, and of array_dense.
Value *array_is_packed(Builder *builder, Array array);
Value *array_is_dense(Builder *builder, Array array);
// Whether an address is a multiple of this power of two.
#define is_aligned(code, address, bytes)                                                           \
  is_multiple(code, bitcast(code, address, SCALAR_U64), bytes)

#endif
