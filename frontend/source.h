// A cursor over source text that knows its line and column, for both textual front ends.
#ifndef HEDDLE_FRONTEND_SOURCE_H
#define HEDDLE_FRONTEND_SOURCE_H

#include "ir/limits.h"

// A copy of it is a bookmark.
typedef struct {
  const char *next;
  const char *end;
  Location location; // Of `next`. Columns count bytes.
} TextCursor;

// Skips a byte order mark, and refuses text that is plainly not UTF-8.
TextCursor source_open(Module *module, const char *file, const char *text, size_t length);
bool source_is_done(const TextCursor *source);
// The byte that is `distance` ahead, or 0 beyond the end.
char source_peek(const TextCursor *source, size_t distance);
bool source_starts_with(const TextCursor *source, const char *prefix);
void source_advance(TextCursor *source, size_t count);
// Skips white space, and comments from `comment_mark` to the end of the line.
void source_skip_space(TextCursor *source, const char *comment_mark);

#endif
