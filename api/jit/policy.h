// How much code is specialised, and what is kept on disk.
#ifndef HEDDLE_API_JIT_POLICY_H
#define HEDDLE_API_JIT_POLICY_H

#include "support/arena.h"

#include <stdbool.h>

// The zeroed policy is generic code only, and nothing on disk.
typedef struct {
  bool specializes;
  uint64_t variant_limit; // For each entry.
  bool uses_disk;
  const char *folder; // Null for the user's own.
  uint64_t folder_bytes;
} CodePolicy;

// For a list of the library's options.
#define CODE_POLICY_OPTIONS "specialize", "variant-limit", "cache", "cache-folder", "cache-bytes"

// HEDDLE_SPECIALIZE=off and HEDDLE_CACHE=off change it.
CodePolicy code_policy_default(void);
// Returns false unless the name is among CODE_POLICY_OPTIONS, and raises STATUS_REJECTED for a
// value that it cannot take. The policy may then point into the arena.
bool code_policy_set(CodePolicy *policy, Arena *arena, const char *name, const char *value);
// The value of any option that is a switch.
bool parse_on_or_off(Trap *trap, const char *name, const char *value);

#endif
