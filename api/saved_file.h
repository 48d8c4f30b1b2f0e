// The bytes of a saved program. Users store them, so every later release must read them.
#ifndef HEDDLE_API_SAVED_FILE_H
#define HEDDLE_API_SAVED_FILE_H

#include "heddle/runtime.h"
#include "support/arena.h"
#include "support/bytes.h"

typedef struct {
  const char *settings; // As NAME=VALUE words, such as "scan=two-pass block_size=auto".
  const heddle_entry *entries;
  size_t entry_count;
  const char *launch_values; // The same, for the launch-time values that are built into the code.
  const char *source;        // The source level as .hed text. Empty if the file has none.
  Bytes code;                // Encoded as api/jit/binary.h says.
} SavedProgram;

Bytes saved_file_encode(Arena *arena, const SavedProgram *saved);
// The code points into `file`, and the rest is copied into the arena. The code is not looked at
// unless the file holds nothing else. Raises STATUS_REJECTED unless the file is whole.
SavedProgram saved_file_decode(Arena *arena, Arena *scratch, Bytes file);

#endif
