// A string that grows in an arena.
#ifndef HEDDLE_SUPPORT_TEXT_H
#define HEDDLE_SUPPORT_TEXT_H

#include "support/arena.h"

#include <stdbool.h>

// Start one as (Text){.arena = arena}.
typedef struct {
  Arena *arena;
  char *bytes;
  size_t length;
  size_t capacity;
} Text;

void text_append_bytes(Text *text, const char *bytes, size_t length);
void text_append(Text *text, const char *string);
// Appends a Unicode code point as UTF-8.
void text_append_code_point(Text *text, uint32_t code);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);
// The text so far, terminated.
const char *text_string(const Text *text);

// The line and column of the byte at `offset` in a file's bytes.
Location text_locate(const char *file, const char *bytes, size_t length, size_t offset);

// Whether a line ends with this byte: a line feed, or a carriage return that none follows.
static inline bool ends_line(const char *byte, const char *end) {
  return *byte == '\n' || (*byte == '\r' && (byte + 1 == end || byte[1] != '\n'));
}

#endif
