#include "support/scalar_type.h"

#include <string.h>

static const struct {
  const char *name;
  size_t bytes;
  ScalarClass class;
} scalars[] = {
#define X(name, spelling, bytes, class) {spelling, bytes, class},
    SCALAR_TYPES(X)
#undef X
};

const char *scalar_name(Scalar scalar) {
  return scalars[scalar].name;
}

bool scalar_from_name(const char *name, size_t length, Scalar *scalar) {
  for (int i = 0; i < SCALAR_COUNT; i++) {
    if (strlen(scalars[i].name) == length && memcmp(scalars[i].name, name, length) == 0) {
      *scalar = (Scalar)i;
      return true;
    }
  }
  return false;
}

size_t scalar_bytes(Scalar scalar) {
  return scalars[scalar].bytes;
}

bool scalar_is(Scalar scalar, ScalarClass classes) {
  return (scalars[scalar].class & classes) != 0;
}

bool scalar_is_half(Scalar scalar) {
  return scalar == SCALAR_F16 || scalar == SCALAR_BF16;
}

Scalar scalar_unsigned(size_t bytes) {
  switch (bytes) {
  case 1:
    return SCALAR_U8;
  case 2:
    return SCALAR_U16;
  case 4:
    return SCALAR_U32;
  default:
    return SCALAR_U64;
  }
}

uint64_t scalar_truncate(Scalar scalar, uint64_t bits) {
  size_t width = scalar == SCALAR_BOOL ? 1 : 8 * scalar_bytes(scalar);
  return width >= 64 ? bits : bits & ((UINT64_C(1) << width) - 1);
}

int64_t scalar_to_integer(Scalar scalar, uint64_t bits) {
  if (!scalar_is(scalar, CLASS_SIGNED)) {
    return (int64_t)bits;
  }
  uint64_t sign = (scalar_truncate(scalar, UINT64_MAX) >> 1) + 1;
  return (int64_t)((bits ^ sign) - sign);
}
