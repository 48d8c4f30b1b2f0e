// The scalar types, which the compiler and the runtime share.
#ifndef HEDDLE_SUPPORT_SCALAR_TYPE_H
#define HEDDLE_SUPPORT_SCALAR_TYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
  CLASS_BOOL = 1 << 0,
  CLASS_SIGNED = 1 << 1,
  CLASS_UNSIGNED = 1 << 2,
  CLASS_FLOAT = 1 << 3,
  CLASS_POINTER = 1 << 4,
  CLASS_ACCUMULATOR = 1 << 5,
  CLASS_INTEGER = CLASS_SIGNED | CLASS_UNSIGNED,
  CLASS_NUMBER = CLASS_INTEGER | CLASS_FLOAT,
  CLASS_BITS = CLASS_INTEGER | CLASS_BOOL,
  CLASS_DATA = CLASS_NUMBER | CLASS_BOOL,
  CLASS_STORABLE = CLASS_DATA | CLASS_POINTER,
} ScalarClass;

// Name, spelling, bytes in memory, class. `ptr` exists at the kernel level only, and `acc` is the
// handle of an accumulator.
#define SCALAR_TYPES(X)                                                                            \
  X(BOOL, "bool", 1, CLASS_BOOL)                                                                   \
  X(I8, "i8", 1, CLASS_SIGNED)                                                                     \
  X(I16, "i16", 2, CLASS_SIGNED)                                                                   \
  X(I32, "i32", 4, CLASS_SIGNED)                                                                   \
  X(I64, "i64", 8, CLASS_SIGNED)                                                                   \
  X(U8, "u8", 1, CLASS_UNSIGNED)                                                                   \
  X(U16, "u16", 2, CLASS_UNSIGNED)                                                                 \
  X(U32, "u32", 4, CLASS_UNSIGNED)                                                                 \
  X(U64, "u64", 8, CLASS_UNSIGNED)                                                                 \
  X(F16, "f16", 2, CLASS_FLOAT)                                                                    \
  X(BF16, "bf16", 2, CLASS_FLOAT)                                                                  \
  X(F32, "f32", 4, CLASS_FLOAT)                                                                    \
  X(F64, "f64", 8, CLASS_FLOAT)                                                                    \
  X(PTR, "ptr", 8, CLASS_POINTER)                                                                  \
  X(ACC, "acc", 0, CLASS_ACCUMULATOR)

typedef enum {
#define X(name, spelling, bytes, class) SCALAR_##name,
  SCALAR_TYPES(X)
#undef X
} Scalar;

enum {
  SCALAR_COUNT = SCALAR_ACC + 1
};

const char *scalar_name(Scalar scalar);
bool scalar_from_name(const char *name, size_t length, Scalar *scalar);
size_t scalar_bytes(Scalar scalar);
// Whether the type is in any of the classes.
bool scalar_is(Scalar scalar, ScalarClass classes);
// Whether it is f16 or bf16.
bool scalar_is_half(Scalar scalar);
// The unsigned integer type of a size in bytes.
Scalar scalar_unsigned(size_t bytes);

// A scalar travels as its bits in a uint64_t, with the unused high bits zero.
uint64_t scalar_truncate(Scalar scalar, uint64_t bits);
// The value of an integer or a bool; a u64 above INT64_MAX wraps.
int64_t scalar_to_integer(Scalar scalar, uint64_t bits);

#endif
