// The disk cache: a folder of files, each named by a digest, that any number of threads and
// processes share. Whatever goes wrong with it counts as a miss.
#ifndef HEDDLE_API_JIT_DISK_H
#define HEDDLE_API_JIT_DISK_H

#include "api/jit/policy.h"
#include "ir/digest.h"

typedef struct {
  const char *folder; // Null if there is no cache.
  uint64_t most_bytes;
} Disk;

// Touches nothing yet.
Disk disk_new(Arena *arena, CodePolicy policy);

// The contents are terminated, and null if they are missing or damaged, or if another user
// could have written them.
Bytes disk_read(Disk disk, Arena *arena, Digest name);
// Makes room by removing the files that have gone unused for longest.
void disk_write(Disk disk, Digest name, Bytes contents);
void disk_remove(Disk disk, Digest name);

#endif
