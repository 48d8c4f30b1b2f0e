#include "tools/heddle/excerpt.h"

#include "support/text.h"

#include <string.h>

enum {
  // A line of values may be megabytes long.
  CONTEXT_BYTES = 100
};

static Line line_at(const SourceFile *source, const char *start) {
  const char *end = start;
  while (end < source->bytes + source->length && *end != '\n' && *end != '\r') {
    end++;
  }
  return (Line){start, (size_t)(end - start)};
}

Line first_line(const SourceFile *source) {
  return line_at(source, source_text(source));
}

Line next_line(const SourceFile *source, Line line) {
  const char *end = source->bytes + source->length;
  const char *mark = line.start + line.length;
  return mark < end ? line_at(source, mark + (ends_line(mark, end) ? 1 : 2)) : (Line){0};
}

static bool continues_character(char byte) {
  return ((unsigned char)byte & 0xC0) == 0x80;
}

static bool is_control(char byte) {
  return ((unsigned char)byte < ' ' && byte != '\t') || byte == 0x7F;
}

void print_excerpt(FILE *stream, const SourceFile *source, Location location) {
  Line line = first_line(source);
  for (uint32_t number = 1; number < location.line && line.start; number++) {
    line = next_line(source, line);
  }
  if (!line.start || line.length == 0 || location.column == 0) {
    return;
  }
  size_t caret = location.column - 1 < line.length ? location.column - 1 : line.length;
  size_t from = caret > CONTEXT_BYTES ? caret - CONTEXT_BYTES / 2 : 0;
  size_t to = line.length - caret > CONTEXT_BYTES ? caret + CONTEXT_BYTES / 2 : line.length;
  fputs(from > 0 ? "..." : "", stream);
  for (size_t i = from; i < to; i++) {
    fputc(is_control(line.start[i]) ? '?' : line.start[i], stream);
  }
  fputs(to < line.length ? "...\n" : "\n", stream);
  fputs(from > 0 ? "   " : "", stream);
  for (size_t i = from; i < caret; i++) {
    if (!continues_character(line.start[i])) {
      fputc(line.start[i] == '\t' ? '\t' : ' ', stream);
    }
  }
  fputs("^\n", stream);
}
