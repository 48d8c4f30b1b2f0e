#include "frontend/source.h"

#include "support/encoding.h"
#include "support/text.h"

#include <string.h>

TextCursor source_open(Module *module, const char *file, const char *text, size_t length) {
  TextCursor source = {.next = length > 0 ? text : ""};
  source.end = source.next + length;
  source.location = (Location){arena_string(&module->arena, file, strlen(file)), 1, 1};
  if (length > MAX_SOURCE_BYTES) {
    trap_raise(module->trap, STATUS_REJECTED, source.location,
               "a program may have at most %d bytes, and this has %zu", MAX_SOURCE_BYTES, length);
  }
  source.next = skip_byte_order_mark(source.next, length);
  if (looks_like_utf16(text, length)) {
    trap_raise(module->trap, STATUS_REJECTED, source.location,
               "this looks like UTF-16 or binary data; programs are UTF-8 text");
  }
  const char *zero = memchr(source.next, '\0', (size_t)(source.end - source.next));
  if (zero) {
    source_advance(&source, (size_t)(zero - source.next));
    trap_raise(module->trap, STATUS_REJECTED, source.location, "a program cannot hold a zero byte");
  }
  return source;
}

bool source_is_done(const TextCursor *source) {
  return source->next == source->end;
}

char source_peek(const TextCursor *source, size_t distance) {
  if (distance >= (size_t)(source->end - source->next)) {
    return '\0';
  }
  return source->next[distance];
}

bool source_starts_with(const TextCursor *source, const char *prefix) {
  for (size_t i = 0; prefix[i]; i++) {
    if (source_peek(source, i) != prefix[i]) {
      return false;
    }
  }
  return true;
}

void source_advance(TextCursor *source, size_t count) {
  for (; count > 0 && !source_is_done(source); count--) {
    source->location.column++;
    if (ends_line(source->next++, source->end)) {
      source->location.line++;
      source->location.column = 1;
    }
  }
}

void source_skip_space(TextCursor *source, const char *comment_mark) {
  bool is_in_comment = false;
  for (; !source_is_done(source); source_advance(source, 1)) {
    char next = *source->next;
    if (next == '\n' || next == '\r') {
      is_in_comment = false;
    } else if (!is_in_comment && next != ' ' && next != '\t') {
      if (!source_starts_with(source, comment_mark)) {
        return;
      }
      is_in_comment = true;
    }
  }
}
