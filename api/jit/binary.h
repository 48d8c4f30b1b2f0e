// Compiled code as plain data, and its encoding in a file.
#ifndef HEDDLE_API_JIT_BINARY_H
#define HEDDLE_API_JIT_BINARY_H

#include "backend/backend.h"

typedef struct {
  unsigned architecture;
  heddle_rt_tables tables;
  HostObject host;
  const char **ptx; // A module for each kernel of the tables, or null where it is not compiled.
  Bytes attachment; // Whatever the writer wants back, such as the entries' types.
} Binary;

Bytes binary_encode(Arena *arena, const Binary *binary);
// Copies all that it needs into the arena. Raises STATUS_REJECTED unless the bytes are whole, and
// are for this version of the encoding and of the ABI, and for this kind of host. The checksum
// finds damage, not forgery: a binary holds native code, and is trusted like a shared library.
Binary binary_decode(Arena *arena, Bytes encoded);

#endif
