// Reads Futhark's text format: `true`, `-3i32`, `0xffu8`, `1_000`, `2.5e-3f32`, `-f64.inf`,
// `[[1, 2], [3, 4]]`, `empty([0][3]i32)`. A number with no suffix takes the parameter's type.
#include "tools/heddle/values/values.h"

#include "support/floats.h"
#include "support/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
  UNKNOWN_SIZE = -1,
  MAX_QUOTED_BYTES = 40
};

typedef struct {
  const char *start;
  size_t length;
} Word;

typedef struct {
  ValueReader *reader;
  Scalar scalar;
  size_t rank;
  int64_t *sizes;
  Text elements;
} TextParser;

static int quoted_length(Word word) {
  return word.length < MAX_QUOTED_BYTES ? (int)word.length : MAX_QUOTED_BYTES;
}

static bool word_is(Word word, const char *text) {
  return word.length == strlen(text) && memcmp(word.start, text, word.length) == 0;
}

static bool drop_prefix(Word *word, const char *prefix) {
  size_t length = strlen(prefix);
  if (word->length < length || strncasecmp(word->start, prefix, length) != 0) {
    return false;
  }
  *word = (Word){word->start + length, word->length - length};
  return true;
}

// Returns whether the sign is a minus.
static bool drop_sign(Word *word) {
  bool is_negative = word->length > 0 && word->start[0] == '-';
  if (is_negative || (word->length > 0 && word->start[0] == '+')) {
    *word = (Word){word->start + 1, word->length - 1};
  }
  return is_negative;
}

static Word peek_word(const ValueReader *reader) {
  const char *end = reader->at;
  while (isalnum((unsigned char)*end) || *end == '.' || *end == '_' || *end == '+' ||
         (*end == '-' && end[1] != '-')) {
    end++;
  }
  return (Word){reader->at, (size_t)(end - reader->at)};
}

static _Noreturn void fail_to_find(const ValueReader *reader, const char *expected) {
  Word word = peek_word(reader);
  unsigned char byte = (unsigned char)*reader->at;
  const char *found = "the end of the input";
  if (word.length > 0 || isgraph(byte)) {
    found = arena_format(reader->arena, "'%.*s'", word.length > 0 ? quoted_length(word) : 1,
                         word.start);
  } else if (reader->at < reader->end) {
    found = arena_format(reader->arena, "the byte 0x%02X", byte);
  }
  reader_fail(reader, reader->at, "expected %s, found %s; the parameter is %s", expected, found,
              reader->parameter->declaration);
}

static _Noreturn void fail_at_scalar(const TextParser *parser) {
  const char *name = scalar_name(parser->scalar);
  fail_to_find(parser->reader,
               parser->scalar == SCALAR_BOOL
                   ? "true or false"
                   : arena_format(parser->reader->arena, "a number of type %s", name));
}

static _Noreturn void fail_to_fit(const TextParser *parser) {
  Word word = peek_word(parser->reader);
  reader_fail(parser->reader, word.start, "%.*s does not fit in %s", quoted_length(word),
              word.start, scalar_name(parser->scalar));
}

static bool is_hexadecimal(Word word) {
  return word.length > 2 && word.start[0] == '0' && tolower((unsigned char)word.start[1]) == 'x';
}

// Takes off the parameter's type as a suffix. Any other suffix stays, and is then not a number.
static Word drop_suffix(const TextParser *parser, Word word) {
  const char *suffix = scalar_name(parser->scalar);
  size_t length = strlen(suffix);
  if (word.length <= length || memcmp(word.start + word.length - length, suffix, length) != 0) {
    return word;
  }
  // In 0x1f32, the end is digits.
  bool is_digits = is_hexadecimal(word) && scalar_is(parser->scalar, CLASS_FLOAT) &&
                   !memchr(word.start, 'p', word.length) && !memchr(word.start, 'P', word.length);
  return is_digits ? word : (Word){word.start, word.length - length};
}

static unsigned digit_value(char digit) {
  if (isdigit((unsigned char)digit)) {
    return (unsigned)(digit - '0');
  }
  return isxdigit((unsigned char)digit) ? (unsigned)(tolower((unsigned char)digit) - 'a' + 10)
                                        : UINT32_MAX;
}

static uint64_t parse_integer(const TextParser *parser, bool is_negative, Word digits) {
  unsigned base = 10;
  if (digits.length > 2 && digits.start[0] == '0') {
    base = drop_prefix(&digits, "0x") ? 16 : (drop_prefix(&digits, "0b") ? 2 : 10);
  }
  if (digits.length == 0 || digits.start[0] == '_') {
    fail_at_scalar(parser);
  }
  uint64_t magnitude = 0;
  bool overflows = false;
  for (size_t i = 0; i < digits.length; i++) {
    unsigned digit = digit_value(digits.start[i]);
    if (digit < base) {
      overflows |= __builtin_mul_overflow(magnitude, base, &magnitude);
      overflows |= __builtin_add_overflow(magnitude, digit, &magnitude);
    } else if (digits.start[i] != '_') {
      fail_at_scalar(parser);
    }
  }
  uint64_t most = scalar_truncate(parser->scalar, UINT64_MAX);
  if (scalar_is(parser->scalar, CLASS_SIGNED)) {
    most = most / 2 + is_negative;
  } else if (is_negative) {
    most = 0;
  }
  if (overflows || magnitude > most) {
    fail_to_fit(parser);
  }
  return is_negative ? -magnitude : magnitude;
}

static Word drop_underscores(Arena *arena, Word word) {
  if (!memchr(word.start, '_', word.length)) {
    return word;
  }
  char *kept = ARENA_ARRAY(arena, char, word.length);
  size_t length = 0;
  for (size_t i = 0; i < word.length; i++) {
    if (word.start[i] != '_') {
      kept[length++] = word.start[i];
    }
  }
  return (Word){kept, length};
}

static uint64_t parse_float(const TextParser *parser, bool is_negative, Word number) {
  Scalar scalar = parser->scalar;
  Word special = number;
  if (drop_prefix(&special, scalar_name(scalar)) && drop_prefix(&special, ".") &&
      (word_is(special, "inf") || word_is(special, "nan"))) {
    number = special;
  }
  if (number.length == 0 || strchr("+-_", number.start[0])) {
    fail_at_scalar(parser);
  }
  number = drop_underscores(parser->reader->arena, number);
  uint64_t bits = 0;
  if (!float_parse(scalar, number.start, number.length, &bits)) {
    if (float_parse(SCALAR_F64, number.start, number.length, &bits)) {
      fail_to_fit(parser);
    }
    fail_at_scalar(parser);
  }
  uint64_t sign = scalar_truncate(scalar, UINT64_MAX) / 2 + 1;
  return is_negative ? bits ^ sign : bits;
}

static uint64_t parse_scalar(const TextParser *parser, Word word) {
  if (parser->scalar == SCALAR_BOOL) {
    if (!word_is(word, "true") && !word_is(word, "false")) {
      fail_at_scalar(parser);
    }
    return word_is(word, "true");
  }
  bool is_negative = drop_sign(&word);
  Word number = drop_suffix(parser, word);
  return scalar_is(parser->scalar, CLASS_FLOAT) ? parse_float(parser, is_negative, number)
                                                : parse_integer(parser, is_negative, number);
}

static void read_scalar(TextParser *parser) {
  Word word = peek_word(parser->reader);
  uint64_t bits = parse_scalar(parser, word);
  text_append_bytes(&parser->elements, (const char *)&bits, scalar_bytes(parser->scalar));
  parser->reader->at += word.length;
}

static bool accept(ValueReader *reader, const char *text) {
  reader_has_more(reader);
  return reader_accept(reader, text);
}

static void expect(ValueReader *reader, const char *text) {
  if (!accept(reader, text)) {
    fail_to_find(reader, arena_format(reader->arena, "'%s'", text));
  }
}

static void record_size(TextParser *parser, const char *start, size_t axis, int64_t size) {
  if (parser->sizes[axis] != UNKNOWN_SIZE && parser->sizes[axis] != size) {
    reader_fail(parser->reader, start,
                "the array is ragged: this row has length %" PRId64
                ", and those before it have length %" PRId64,
                size, parser->sizes[axis]);
  }
  parser->sizes[axis] = size;
}

// What follows `empty`: ([2][0]i32).
static void read_empty(TextParser *parser, const char *start, size_t axis) {
  ValueReader *reader = parser->reader;
  bool is_empty = false;
  expect(reader, "(");
  for (; axis < parser->rank; axis++) {
    expect(reader, "[");
    reader_has_more(reader);
    int64_t size = reader_take_size(reader);
    expect(reader, "]");
    record_size(parser, start, axis, size);
    is_empty |= size == 0;
  }
  expect(reader, scalar_name(parser->scalar));
  expect(reader, ")");
  if (!is_empty) {
    reader_fail(reader, start, "an empty array must have a size of 0");
  }
}

// Recurses no deeper than the parameter's rank.
static void read_rows(TextParser *parser, size_t axis) {
  ValueReader *reader = parser->reader;
  reader_has_more(reader);
  const char *start = reader->at;
  if (axis == parser->rank) {
    read_scalar(parser);
    return;
  }
  if (reader_accept(reader, "empty")) {
    read_empty(parser, start, axis);
    return;
  }
  expect(reader, "[");
  int64_t size = 0;
  while (!accept(reader, "]")) {
    read_rows(parser, axis + 1);
    size++;
    if (!accept(reader, ",") && *reader->at != ']') {
      fail_to_find(reader, "',' or ']'");
    }
  }
  record_size(parser, start, axis, size);
  if (axis + 1 < parser->rank && parser->sizes[axis + 1] == UNKNOWN_SIZE) {
    reader_fail(reader, start, "[] does not say how long its rows are; write empty([0][3]%s)",
                scalar_name(parser->scalar));
  }
}

heddle_value read_text(ValueReader *reader) {
  const heddle_binder *parameter = reader->parameter;
  int64_t *sizes = ARENA_ARRAY(reader->arena, int64_t, parameter->rank);
  for (size_t axis = 0; axis < parameter->rank; axis++) {
    sizes[axis] = UNKNOWN_SIZE;
  }
  TextParser parser = {reader, (Scalar)parameter->scalar, parameter->rank, sizes,
                       .elements.arena = reader->arena};
  read_rows(&parser, 0);
  return (heddle_value){.scalar = parameter->scalar,
                        .rank = parameter->rank,
                        .sizes = sizes,
                        .data = text_string(&parser.elements)};
}
