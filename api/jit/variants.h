// Calls that are described, and not made.
#ifndef HEDDLE_API_JIT_VARIANTS_H
#define HEDDLE_API_JIT_VARIANTS_H

#include "api/program.h"

// Raises STATUS_REJECTED, at `location`, unless the program has such an entry.
const heddle_entry *variants_find_entry(ProgramRequest *request, const char *name,
                                        Location location);
// Compiles all of the code that a call with these words would use.
void variants_precompile(ProgramRequest *request, const char *entry, const uint64_t *arguments);

#endif
