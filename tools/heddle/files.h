// Reading whole files, and writing files so that none is ever seen half written.
#ifndef HEDDLE_TOOLS_FILES_H
#define HEDDLE_TOOLS_FILES_H

#include "support/encoding.h"
#include "support/vector.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

// The bytes are followed by a 0.
typedef struct {
  const char *name;
  const char *bytes;
  size_t length;
} SourceFile;

static inline const char *source_text(const SourceFile *source) {
  return skip_byte_order_mark(source->bytes, source->length);
}

// "-" is stdin. A file that cannot be opened is bad usage.
SourceFile read_source(Arena *arena, const char *path);
bool has_suffix(const char *path, const char *suffix);
// Whether both paths lead to one regular file.
bool is_same_file(const char *first, const char *second);

typedef struct {
  const char *path;
  const char *temporary; // Null if the stream writes straight to `path`.
  FILE *stream;
} Output;

typedef VECTOR(Output) Outputs;

// "-" is stdout. A regular file is written under another name, until outputs_commit. A signal
// that ends the process removes it, so `outputs` must stay where it is until outputs_discard.
FILE *output_open(Arena *arena, Outputs *outputs, const char *path);
// Gives every file its name, once all are known to be complete. Also flushes stdout.
void outputs_commit(Trap *trap, Outputs *outputs);
// Removes whatever has not been committed.
void outputs_discard(Outputs *outputs);

#endif
