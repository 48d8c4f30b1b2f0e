// 128-bit hashes, as names for compiled code and as checksums. They are not cryptographic.
#ifndef HEDDLE_API_JIT_DIGEST_H
#define HEDDLE_API_JIT_DIGEST_H

#include "ir/ir.h"
#include "support/bytes.h"

// Start one as (Digest){0}.
typedef struct {
  uint64_t low;
  uint64_t high;
} Digest;

// Each gives the digest of a list that is one item longer.
Digest digest_bytes(Digest before, Bytes bytes);
Digest digest_string(Digest before, const char *string);
Digest digest_number(Digest before, uint64_t number);
// Covers the code, and the places that its errors name.
Digest digest_module(Digest before, const Module *module, Arena *scratch);

static inline bool digest_equal(Digest first, Digest second) {
  return first.low == second.low && first.high == second.high;
}

#endif
