// What the three formats share, and telling them apart.
#include "tools/heddle/values/values.h"

#include "support/encoding.h"
#include "support/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

ValueReader reader_new(Arena *arena, SourceFile source) {
  ValueReader reader = {arena, source, source_text(&source), source.bytes + source.length,
                        NULL,  false};
  if (looks_like_utf16(source.bytes, source.length)) {
    reader.has_met_binary = true;
    reader_fail(&reader, source.bytes, "this is UTF-16 text; save it as UTF-8");
  }
  return reader;
}

// The line and column of a position. They are counted only for an error, so that reading does not
// pay for them.
static Location locate(const ValueReader *reader, const char *at) {
  SourceFile source = reader->source;
  return text_locate(source.name, source.bytes, source.length, (size_t)(at - source.bytes));
}

void reader_fail(const ValueReader *reader, const char *at, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(reader->arena, format, arguments);
  va_end(arguments);
  Trap *trap = reader->arena->trap;
  if (!reader->has_met_binary) {
    trap_raise(trap, STATUS_FAILED, locate(reader, at), "%s", message);
  }
  Location file = {.file = reader->source.name};
  if (at == reader->source.bytes) {
    trap_raise(trap, STATUS_FAILED, file, "%s", message);
  }
  trap_raise(trap, STATUS_FAILED, file, "at byte %td: %s", at - reader->source.bytes, message);
}

bool reader_has_more(ValueReader *reader) {
  for (;;) {
    while (isspace((unsigned char)*reader->at)) {
      reader->at++;
    }
    if (reader->at[0] != '-' || reader->at[1] != '-') {
      return reader->at < reader->end;
    }
    reader->at += strcspn(reader->at, "\r\n");
  }
}

static bool comes_next(const ValueReader *reader, const char *text) {
  return *reader->at == *text && strncmp(reader->at, text, strlen(text)) == 0;
}

bool reader_accept(ValueReader *reader, const char *text) {
  if (!comes_next(reader, text)) {
    return false;
  }
  reader->at += strlen(text);
  return true;
}

const char *reader_take(ValueReader *reader, size_t count, const char *what) {
  const char *start = reader->at;
  size_t left = (size_t)(reader->end - start);
  if (count > left) {
    reader_fail(reader, start, "the input is cut short: %zu of the %zu bytes of %s are there", left,
                count, what);
  }
  reader->at += count;
  return start;
}

int64_t reader_take_size(ValueReader *reader) {
  const char *start = reader->at;
  if (!isdigit((unsigned char)*start)) {
    reader_fail(reader, start, "expected a size");
  }
  int64_t size = 0;
  for (; isdigit((unsigned char)*reader->at); reader->at++) {
    if (__builtin_mul_overflow(size, 10, &size) ||
        __builtin_add_overflow(size, *reader->at - '0', &size)) {
      reader_fail(reader, start, "this size is too large");
    }
  }
  return size;
}

void reader_check_type(const ValueReader *reader, const char *at, const heddle_value *value) {
  const heddle_binder *parameter = reader->parameter;
  if (value->scalar == parameter->scalar && value->rank == parameter->rank) {
    return;
  }
  Text sizes = {.arena = reader->arena};
  for (size_t axis = 0; axis < value->rank; axis++) {
    text_format(&sizes, "[%" PRId64 "]", value->sizes[axis]);
  }
  reader_fail(reader, at, "this value has type %s%s, but the parameter is %s", text_string(&sizes),
              scalar_name((Scalar)value->scalar), parameter->declaration);
}

char *reader_take_elements(ValueReader *reader, const heddle_value *value) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(element_count(value), element_bytes(value), &bytes) ||
      bytes == SIZE_MAX) {
    reader_fail(reader, reader->at, "the sizes of this array are too large");
  }
  const char *start = reader_take(reader, bytes, "the elements");
  char *elements = arena_string(reader->arena, start, bytes);
  for (size_t i = 0; value->scalar == HEDDLE_BOOL && i < bytes; i++) {
    elements[i] = (char)(elements[i] != 0);
  }
  return elements;
}

heddle_value read_value(ValueReader *reader, const heddle_binder *parameter) {
  reader->parameter = parameter;
  reader_has_more(reader);
  if (comes_next(reader, NPY_MAGIC)) {
    return read_npy(reader);
  }
  // A binary value starts with a `b` and a small version number.
  bool is_binary = reader->at[0] == 'b' && reader->at[1] > 0 && reader->at[1] < '\t';
  return is_binary ? read_binary(reader) : read_text(reader);
}

size_t element_count(const heddle_value *value) {
  size_t count = 1;
  for (size_t axis = 0; axis < value->rank; axis++) {
    if (__builtin_mul_overflow(count, value->sizes[axis], &count)) {
      count = SIZE_MAX;
    }
  }
  return count;
}

size_t element_bytes(const heddle_value *value) {
  return scalar_bytes((Scalar)value->scalar);
}

void write_elements(FILE *stream, const heddle_value *value) {
  size_t count = element_count(value);
  if (count > 0) {
    fwrite(value->data, element_bytes(value), count, stream);
  }
}
