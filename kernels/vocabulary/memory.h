// Loads and stores in a kernel, and the memory that a kernel can ask for.
#ifndef HEDDLE_KERNELS_VOCABULARY_MEMORY_H
#define HEDDLE_KERNELS_VOCABULARY_MEMORY_H

#include "kernels/vocabulary/arithmetic.h"

// An address, in any kind of memory, and what is stored there.
typedef struct {
  Value *address;
  Scalar scalar;
  bool is_read_only; // Global memory that the kernel never writes, which loads faster.
} Pointer;

// Tuples are stored as one array for each of their scalars, so a pointer to tuples is several.
typedef VECTOR(Pointer) Pointers;

// p + i, p[i] and p[i] = value. The index is an operand of any integer type.
#define advance(code, p, i) pointer_advance(BUILDER(code), p, VALUE(code, i))
#define load(code, p, i) pointer_load(BUILDER(code), advance(code, p, i), 1).at[0]
#define store(code, p, i, value) pointer_store(BUILDER(code), advance(code, p, i), VALUES(value))
// Neighbours in one access: a power of two bytes, at most VECTOR_BYTES, aligned to its size.
#define load_vector(code, p, i, count) pointer_load(BUILDER(code), advance(code, p, i), count)
#define store_vector(code, p, i, values) pointer_store(BUILDER(code), advance(code, p, i), values)
// The same address, as one of another scalar.
Pointer pointer_as(Pointer p, Scalar scalar);
// One relaxed atomic instruction, which gives the old value. ir/ops.h lists the kinds.
Value *atomic(Kernel *k, Pointer p, const char *kind, Value *value);

// Host code reaches the device's memory through the runtime. A read waits for the device.
Host host_read(HostCode *host, Pointer p);
void host_write(HostCode *host, Pointer p, Host value);

Pointers pointers_slice(Pointers pointers, size_t start, size_t count);
Pointers advance_all(Kernel *k, Pointers pointers, Value *index);
Values load_tuple(Kernel *k, Pointers pointers, Value *index);
// It stops at the end of the shorter list.
void store_tuple(Kernel *k, Pointers pointers, Value *index, Values tuple);
// `count` neighbouring tuples in the widest accesses, from an index that is a multiple of their
// number or of a vector's.
Values *load_tuples(Kernel *k, Pointers pointers, Value *index, size_t count);
void store_tuples(Kernel *k, Pointers pointers, Value *index, const Values *tuples, size_t count);
// How many neighbouring tuples like this one fit a vector for each scalar.
size_t vector_width(Values like);

// __shared__ T array[count], and one of those for each scalar of a tuple.
Pointer shared_array(Kernel *k, Scalar scalar, size_t count);
Pointers shared_tuples(Kernel *k, Values like, size_t count);
// The next bytes of the launch's dynamic shared memory. Take whole vectors, to keep it aligned.
Pointer dynamic_shared(Kernel *k, Scalar scalar, Host bytes);
// Global memory that lasts for the launch, for `count` tuples like this one.
Pointers temporary_tuples(Kernel *k, Values like, Host count);
// `count` u32 words in global memory that are 0, and that the kernel must leave 0.
Pointer zeroed_counters(Kernel *k, Host count);
// Variables of the thread that live in memory, until LLVM puts them in registers. Use them where an
// assignment is too deep inside the user's code for VAR to reach.
Pointers local_tuple(Kernel *k, Values initial);

// The bytes of `count` elements, rounded up to whole vectors.
#define vector_bytes(code, count, scalar)                                                          \
  round_up(code, mul(code, count, scalar_bytes(scalar)), VECTOR_BYTES)

// The rest is what the macros are made of.

Pointer pointer_advance(Builder *builder, Pointer p, Value *index);
Values pointer_load(Builder *builder, Pointer p, size_t count);
void pointer_store(Builder *builder, Pointer p, Values values);
// An op whose one label is `type`.
Value *emit_typed(Builder *builder, Opcode code, Values inputs, Scalar scalar);

#endif
