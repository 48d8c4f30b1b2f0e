// Futhark's binary format: `b`, a version, the rank, the type's name right-aligned in four bytes, a
// 64-bit size for each axis, and the elements, all little-endian.
#include "tools/heddle/values/values.h"

#include <string.h>

enum {
  VERSION = 2,
  NAME_BYTES = 4
};

static heddle_scalar read_type(ValueReader *reader) {
  const char *name = reader_take(reader, NAME_BYTES, "the type");
  size_t padding = 0;
  while (padding < NAME_BYTES && name[padding] == ' ') {
    padding++;
  }
  Scalar scalar = SCALAR_BOOL;
  if (!scalar_from_name(name + padding, NAME_BYTES - padding, &scalar) ||
      !scalar_is(scalar, CLASS_DATA)) {
    reader_fail(reader, name, "this binary value has an unknown type");
  }
  return (heddle_scalar)scalar;
}

heddle_value read_binary(ValueReader *reader) {
  reader->has_met_binary = true;
  const char *start = reader_take(reader, 3, "the header");
  if (start[1] != VERSION) {
    reader_fail(reader, start, "this binary value has version %d, and heddle reads version %d",
                start[1], VERSION);
  }
  heddle_value value = {.scalar = read_type(reader), .rank = (unsigned char)start[2]};
  int64_t *sizes = ARENA_ARRAY(reader->arena, int64_t, value.rank);
  for (size_t axis = 0; axis < value.rank; axis++) {
    const char *size = reader_take(reader, sizeof *sizes, "a size");
    memcpy(&sizes[axis], size, sizeof *sizes);
    if (sizes[axis] < 0) {
      reader_fail(reader, size, "this size is negative");
    }
  }
  value.sizes = sizes;
  reader_check_type(reader, start, &value);
  value.data = reader_take_elements(reader, &value);
  return value;
}

void write_binary(FILE *stream, const heddle_value *value) {
  fprintf(stream, "b%c%c%*s", VERSION, (int)value->rank, NAME_BYTES,
          scalar_name((Scalar)value->scalar));
  for (size_t axis = 0; axis < value->rank; axis++) {
    fwrite(&value->sizes[axis], sizeof *value->sizes, 1, stream);
  }
  write_elements(stream, value);
}
