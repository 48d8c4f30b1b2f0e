// Quoting source text in messages.
#ifndef HEDDLE_TOOLS_EXCERPT_H
#define HEDDLE_TOOLS_EXCERPT_H

#include "tools/heddle/files.h"

// A line without its ending. `start` is null if the source has no such line.
typedef struct {
  const char *start;
  size_t length;
} Line;

Line first_line(const SourceFile *source);
Line next_line(const SourceFile *source, Line line);

// Prints the line, or the part of a long one near the column, and a caret under the column.
void print_excerpt(FILE *stream, const SourceFile *source, Location location);

#endif
