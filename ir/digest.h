// 128-bit hashes, which tell equal code from other code, name compiled code, and serve as
// checksums. They are not cryptographic.
#ifndef HEDDLE_IR_DIGEST_H
#define HEDDLE_IR_DIGEST_H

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
// Covers the code as it is written, with its names and its places.
Digest digest_module(Digest before, const Module *module, Arena *scratch);
// Covers what a function does, and what it calls, but no name. Of the locations it covers those
// that a failure can be reported at, so two functions from different places in the source have one
// digest only once their places are relative; see ir/places.h. `callees` remembers the callees'
// digests.
Digest digest_function(Digest before, const Function *function, Map *callees, Arena *scratch);

static inline bool digest_equal(Digest first, Digest second) {
  return first.low == second.low && first.high == second.high;
}

#endif
