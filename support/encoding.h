// What the first bytes of a file say about its encoding.
#ifndef HEDDLE_SUPPORT_ENCODING_H
#define HEDDLE_SUPPORT_ENCODING_H

#include <stdbool.h>
#include <string.h>

// Where the text starts. A byte-order mark is in no line and takes no column.
static inline const char *skip_byte_order_mark(const char *bytes, size_t length) {
  return length >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? bytes + 3 : bytes;
}

static inline bool has_utf16_mark(const char *bytes, size_t length) {
  return length >= 2 && (memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0);
}

// Without a mark, UTF-16 shows by the zero byte in an ASCII character.
static inline bool looks_like_utf16(const char *bytes, size_t length) {
  return has_utf16_mark(bytes, length) || (length >= 2 && (bytes[0] == '\0') != (bytes[1] == '\0'));
}

#endif
