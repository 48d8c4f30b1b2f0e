#include "support/text.h"

#include "support/encoding.h"
#include "support/vector.h"

#include <stdio.h>
#include <string.h>

static char *extend(Text *text, size_t length) {
  text->bytes =
      vector_reserve(text->arena, text->bytes, text->length, &text->capacity, length + 1, 1);
  char *end = text->bytes + text->length;
  text->length += length;
  end[length] = '\0';
  return end;
}

void text_append_bytes(Text *text, const char *bytes, size_t length) {
  if (length > 0) {
    memcpy(extend(text, length), bytes, length);
  }
}

void text_append(Text *text, const char *string) {
  text_append_bytes(text, string, strlen(string));
}

void text_format(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  if (length <= 0) {
    return;
  }
  char *end = extend(text, (size_t)length);
  va_start(arguments, format);
  vsnprintf(end, (size_t)length + 1, format, arguments);
  va_end(arguments);
}

const char *text_string(const Text *text) {
  return text->bytes ? text->bytes : "";
}

void text_append_code_point(Text *text, uint32_t code) {
  static const unsigned char first_marks[] = {0x00, 0xc0, 0xe0, 0xf0};
  size_t extra = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  unsigned char bytes[4];
  for (size_t i = extra; i > 0; i--, code >>= 6) {
    bytes[i] = 0x80 | (code & 0x3f);
  }
  bytes[0] = (unsigned char)(first_marks[extra] | code);
  text_append_bytes(text, (const char *)bytes, extra + 1);
}

Location text_locate(const char *file, const char *bytes, size_t length, size_t offset) {
  Location location = {file, 1, 1};
  const char *end = bytes + length;
  const char *at = offset < length ? bytes + offset : end;
  for (const char *byte = skip_byte_order_mark(bytes, length); byte < at; byte++) {
    bool is_last = ends_line(byte, end);
    location.line += is_last;
    location.column = is_last ? 1 : location.column + 1;
  }
  return location;
}
