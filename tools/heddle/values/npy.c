// NumPy's .npy, versions 1 to 3: a magic string, a version, the length of a header, the header, and
// the elements. The header is a Python dictionary:
//
//   {'descr': '<i4', 'fortran_order': False, 'shape': (2, 3), }
#include "tools/heddle/values/values.h"

#include "support/text.h"

#include <inttypes.h>
#include <string.h>

enum {
  HEADER_ALIGNMENT = 64
};

// NumPy has no bf16. The packages that add one save it as two raw bytes.
static const char *const TYPE_CODES[] = {
    [HEDDLE_BOOL] = "b1", [HEDDLE_I8] = "i1",  [HEDDLE_I16] = "i2",  [HEDDLE_I32] = "i4",
    [HEDDLE_I64] = "i8",  [HEDDLE_U8] = "u1",  [HEDDLE_U16] = "u2",  [HEDDLE_U32] = "u4",
    [HEDDLE_U64] = "u8",  [HEDDLE_F16] = "f2", [HEDDLE_BF16] = "V2", [HEDDLE_F32] = "f4",
    [HEDDLE_F64] = "f8"};

typedef struct {
  heddle_value value;
  bool has_type;
  bool is_big_endian;
  bool is_column_major;
} NpyHeader;

static bool accept(ValueReader *reader, const char *text) {
  reader_has_more(reader);
  return reader_accept(reader, text);
}

static void expect(ValueReader *reader, const char *text) {
  if (!accept(reader, text)) {
    reader_fail(reader, reader->at, "the .npy header is damaged: expected '%s'", text);
  }
}

static const char *read_string(ValueReader *reader) {
  const char *quote = "\"";
  if (!accept(reader, quote)) {
    quote = "'";
    expect(reader, quote);
  }
  const char *start = reader->at;
  while (*reader->at >= ' ' && *reader->at != *quote) {
    reader->at++;
  }
  const char *string = arena_string(reader->arena, start, (size_t)(reader->at - start));
  expect(reader, quote);
  return string;
}

static void read_type(ValueReader *reader, NpyHeader *header) {
  const char *start = reader->at;
  if (accept(reader, "[")) {
    reader_fail(reader, start, "this is a structured array; save each field as a file of its own");
  }
  const char *description = read_string(reader);
  header->is_big_endian = description[0] == '>';
  const char *code = description + strspn(description, "<>|=");
  for (size_t i = 0; i < COUNT_OF(TYPE_CODES); i++) {
    if (strcmp(code, TYPE_CODES[i]) == 0) {
      header->value.scalar = (heddle_scalar)i;
      header->has_type = true;
      return;
    }
  }
  reader_fail(reader, start, "heddle has no type for NumPy's '%s'; the parameter is %s",
              description, reader->parameter->declaration);
}

static void read_shape(ValueReader *reader, heddle_value *value) {
  int64_t *sizes = ARENA_ARRAY(reader->arena, int64_t, MAX_AXES);
  value->sizes = sizes;
  value->rank = 0;
  expect(reader, "(");
  while (!accept(reader, ")")) {
    if (value->rank == MAX_AXES) {
      reader_fail(reader, reader->at, "this array has too many axes");
    }
    sizes[value->rank++] = reader_take_size(reader);
    reader_accept(reader, "L"); // As Python 2 wrote long integers.
    accept(reader, ",");
  }
}

static NpyHeader read_dictionary(ValueReader *reader) {
  NpyHeader header = {0};
  const char *start = reader->at;
  expect(reader, "{");
  while (!accept(reader, "}")) {
    const char *key = read_string(reader);
    expect(reader, ":");
    if (strcmp(key, "descr") == 0) {
      read_type(reader, &header);
    } else if (strcmp(key, "shape") == 0) {
      read_shape(reader, &header.value);
    } else if (strcmp(key, "fortran_order") != 0) {
      reader_fail(reader, start, "the .npy header has the unknown key '%s'", key);
    } else if (accept(reader, "True")) {
      header.is_column_major = true;
    } else {
      expect(reader, "False");
    }
    accept(reader, ",");
  }
  if (!header.has_type || !header.value.sizes) {
    reader_fail(reader, start, "the .npy header lacks a type or a shape");
  }
  return header;
}

static NpyHeader read_header(ValueReader *reader) {
  if (!reader_accept(reader, NPY_MAGIC)) {
    reader_fail(reader, reader->at, "this is not a .npy file, as numpy.save writes one");
  }
  const char *version = reader_take(reader, 2, "the version");
  if (version[0] < 1 || version[0] > 3) {
    reader_fail(reader, version, "this .npy file has version %d, and heddle reads 1 to 3",
                (unsigned char)version[0]);
  }
  uint32_t length = 0;
  size_t length_bytes = version[0] == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
  memcpy(&length, reader_take(reader, length_bytes, "the header's length"), length_bytes);
  ValueReader inside = *reader;
  reader_take(reader, length, "the header");
  NpyHeader header = read_dictionary(&inside);
  if (inside.at > reader->at) {
    reader_fail(reader, reader->at, "the .npy header is longer than it says");
  }
  return header;
}

static void swap_bytes(char *elements, size_t count, size_t bytes) {
  for (char *element = elements; element < elements + count * bytes; element += bytes) {
    for (size_t i = 0; i < bytes / 2; i++) {
      char byte = element[i];
      element[i] = element[bytes - 1 - i];
      element[bytes - 1 - i] = byte;
    }
  }
}

static char *to_row_major(Arena *arena, const heddle_value *value, const char *elements) {
  size_t count = element_count(value);
  size_t bytes = element_bytes(value);
  char *reordered = arena_allocate(arena, count, bytes);
  for (size_t from = 0; from < count; from++) {
    // The first axis varies fastest in the source, and slowest in the result.
    size_t to = 0;
    size_t rest = from;
    for (size_t axis = 0; axis < value->rank; axis++) {
      size_t size = (size_t)value->sizes[axis];
      to = to * size + rest % size;
      rest /= size;
    }
    memcpy(reordered + to * bytes, elements + from * bytes, bytes);
  }
  return reordered;
}

heddle_value read_npy(ValueReader *reader) {
  const char *start = reader->at;
  reader->has_met_binary = true;
  NpyHeader header = read_header(reader);
  heddle_value value = header.value;
  reader_check_type(reader, start, &value);
  char *elements = reader_take_elements(reader, &value);
  if (header.is_big_endian) {
    swap_bytes(elements, element_count(&value), element_bytes(&value));
  }
  value.data = header.is_column_major ? to_row_major(reader->arena, &value, elements) : elements;
  return value;
}

void write_npy(Arena *arena, FILE *stream, const heddle_value *value) {
  static const char PREFIX[] = NPY_MAGIC "\x01"; // With its terminator, version 1.0.
  Text header = {.arena = arena};
  text_format(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
              element_bytes(value) == 1 ? '|' : '<', TYPE_CODES[value->scalar]);
  for (size_t axis = 0; axis < value->rank; axis++) {
    text_format(&header, "%s%" PRId64, axis > 0 ? ", " : "", value->sizes[axis]);
  }
  text_append(&header, value->rank == 1 ? ",), }" : "), }");
  while ((sizeof PREFIX + sizeof(uint16_t) + header.length + 1) % HEADER_ALIGNMENT != 0) {
    text_append(&header, " ");
  }
  text_append(&header, "\n");
  uint16_t length = (uint16_t)header.length;
  fwrite(PREFIX, sizeof PREFIX, 1, stream);
  fwrite(&length, sizeof length, 1, stream);
  fputs(text_string(&header), stream);
  write_elements(stream, value);
}
