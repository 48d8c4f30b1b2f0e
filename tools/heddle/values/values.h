// Values in three formats: Futhark's text, Futhark's binary, and NumPy's .npy. A value is always
// read for a parameter, whose type it must have. Errors are raised as STATUS_FAILED.
#ifndef HEDDLE_TOOLS_VALUES_H
#define HEDDLE_TOOLS_VALUES_H

#include "heddle/heddle.h"
#include "support/scalar_type.h"
#include "tools/heddle/files.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are copied as they are");

enum {
  // The most that Futhark's binary format can hold.
  MAX_AXES = 255
};

typedef struct {
  Arena *arena;
  SourceFile source;
  const char *at;
  const char *end;
  const heddle_binder *parameter;
  // Lines and columns mean nothing in binary data, or after it.
  bool has_met_binary;
} ValueReader;

ValueReader reader_new(Arena *arena, SourceFile source);
// Skips blanks and comments, and tells whether anything follows them.
bool reader_has_more(ValueReader *reader);
// Reads a value in whichever format it has.
heddle_value read_value(ValueReader *reader, const heddle_binder *parameter);

heddle_value read_text(ValueReader *reader);
heddle_value read_binary(ValueReader *reader);
heddle_value read_npy(ValueReader *reader);

// A failure to write is left in the stream's error flag.
void write_text(FILE *stream, const heddle_value *value);
void write_binary(FILE *stream, const heddle_value *value);
void write_npy(Arena *arena, FILE *stream, const heddle_value *value);

// What the formats share.

#define NPY_MAGIC "\x93NUMPY"

_Noreturn void reader_fail(const ValueReader *reader, const char *at, const char *format, ...)
    PRINTF_LIKE(3);
// Steps over the text, if it comes next.
bool reader_accept(ValueReader *reader, const char *text);
// Steps over bytes that must be there. `what` names them in the error.
const char *reader_take(ValueReader *reader, size_t count, const char *what);
// Reads a decimal size.
int64_t reader_take_size(ValueReader *reader);
// Checks a value's type against the parameter's.
void reader_check_type(const ValueReader *reader, const char *at, const heddle_value *value);
// Gives an aligned copy of the elements that come next, for a value whose sizes are known.
char *reader_take_elements(ValueReader *reader, const heddle_value *value);

// SIZE_MAX if the product is too large.
size_t element_count(const heddle_value *value);
size_t element_bytes(const heddle_value *value);
void write_elements(FILE *stream, const heddle_value *value);

#endif
