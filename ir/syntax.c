#include "ir/syntax.h"

#include "support/floats.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
  MAX_QUOTED_BYTES = 60
};

bool is_digit(char character) {
  return character >= '0' && character <= '9';
}

bool is_name_character(char character) {
  return is_digit(character) || character == '_' || (character >= 'a' && character <= 'z') ||
         (character >= 'A' && character <= 'Z');
}

bool is_reserved_word(const char *word, size_t length) {
  static const char *const keywords[] = {"entry", "fn", "yield", "else", "do", "true", "false"};
  for (size_t i = 0; i < COUNT_OF(keywords); i++) {
    if (strlen(keywords[i]) == length && memcmp(keywords[i], word, length) == 0) {
      return true;
    }
  }
  Scalar scalar = SCALAR_BOOL;
  return scalar_from_name(word, length, &scalar) && scalar_is(scalar, CLASS_DATA);
}

static uint64_t sign_bit(Scalar scalar) {
  return (scalar_truncate(scalar, UINT64_MAX) >> 1) + 1;
}

// The bits below a float's exponent.
static uint64_t fraction_mask(Scalar scalar) {
  return (sign_bit(scalar) - 1) & ~float_from_double(scalar, INFINITY);
}

static uint64_t default_nan_payload(Scalar scalar) {
  return (fraction_mask(scalar) >> 1) + 1;
}

typedef struct {
  Module *module;
  Location location;
  const char *start;
  const char *next;
  const char *end;
} LiteralReader;

static _Noreturn void refuse(const LiteralReader *reader, const char *problem, const char *detail) {
  ptrdiff_t length = reader->end - reader->start;
  trap_raise(reader->module->trap, STATUS_REJECTED, reader->location, "'%.*s' %s%s",
             length < MAX_QUOTED_BYTES ? (int)length : MAX_QUOTED_BYTES, reader->start, problem,
             detail);
}

static bool accept(LiteralReader *reader, const char *prefix) {
  size_t length = strlen(prefix);
  if ((size_t)(reader->end - reader->next) < length || memcmp(reader->next, prefix, length) != 0) {
    return false;
  }
  reader->next += length;
  return true;
}

// The value of the next digit, or `base` if there is none.
static unsigned next_digit(const LiteralReader *reader, unsigned base) {
  if (reader->next == reader->end) {
    return base;
  }
  unsigned letter = (unsigned char)*reader->next | ('a' ^ 'A');
  if (base == 16 && letter >= 'a' && letter <= 'f') {
    return letter - 'a' + 10;
  }
  return is_digit(*reader->next) ? (unsigned)(*reader->next - '0') : base;
}

// Returns false if the number needs more than 64 bits.
static bool read_digits(LiteralReader *reader, unsigned base, uint64_t *number) {
  if (next_digit(reader, base) == base) {
    refuse(reader, "is not a literal", "");
  }
  bool fits = true;
  *number = 0;
  for (; next_digit(reader, base) < base; reader->next++) {
    fits &= !__builtin_mul_overflow(*number, base, number);
    fits &= !__builtin_add_overflow(*number, next_digit(reader, base), number);
  }
  return fits;
}

// Skips a fraction and an exponent, and returns whether there was either.
static bool skip_float_tail(LiteralReader *reader, unsigned base) {
  const char *start = reader->next;
  uint64_t ignored = 0;
  if (accept(reader, ".") && next_digit(reader, base) < base) {
    read_digits(reader, base, &ignored);
  }
  if (accept(reader, base == 16 ? "p" : "e") || accept(reader, base == 16 ? "P" : "E")) {
    if (!accept(reader, "-")) {
      accept(reader, "+");
    }
    read_digits(reader, 10, &ignored);
  }
  return reader->next != start;
}

static uint64_t largest_magnitude(Scalar scalar, bool is_negative) {
  if (scalar_is(scalar, CLASS_SIGNED)) {
    return sign_bit(scalar) - (is_negative ? 0 : 1);
  }
  return is_negative ? 0 : scalar_truncate(scalar, UINT64_MAX);
}

static Value *read_number(LiteralReader *reader, bool is_negative) {
  unsigned base = accept(reader, "0x") || accept(reader, "0X") ? 16 : 10;
  uint64_t bits = 0;
  bool fits = read_digits(reader, base, &bits);
  bool is_fractional = skip_float_tail(reader, base);
  size_t suffix_length = (size_t)(reader->end - reader->next);
  Scalar scalar = SCALAR_I64;
  if (suffix_length > 0 && (!scalar_from_name(reader->next, suffix_length, &scalar) ||
                            !scalar_is(scalar, CLASS_NUMBER | CLASS_POINTER))) {
    refuse(reader, "is not a literal: a number ends in its type, as in 1i32 or 0.5f32", "");
  }
  if (scalar_is(scalar, CLASS_FLOAT)) {
    fits = float_parse(scalar, reader->start, (size_t)(reader->next - reader->start), &bits);
  } else if (is_fractional) {
    refuse(reader, "needs a float type as its suffix, as in 0.5f32", "");
  } else {
    fits &= bits <= largest_magnitude(scalar, is_negative);
    bits = is_negative ? -bits : bits;
  }
  if (!fits) {
    refuse(reader, "does not fit in ", scalar_name(scalar));
  }
  return module_literal(reader->module, scalar, bits);
}

static Value *read_non_finite(LiteralReader *reader, bool is_negative) {
  const char *point = memchr(reader->next, '.', (size_t)(reader->end - reader->next));
  Scalar scalar = SCALAR_BOOL;
  if (!point || !scalar_from_name(reader->next, (size_t)(point - reader->next), &scalar) ||
      !scalar_is(scalar, CLASS_FLOAT)) {
    refuse(reader, "is not a literal", "");
  }
  reader->next = point + 1;
  uint64_t payload = 0;
  if (accept(reader, "nan:0x")) {
    if (!read_digits(reader, 16, &payload) || payload == 0 || payload > fraction_mask(scalar)) {
      refuse(reader, "is not a NaN of ", scalar_name(scalar));
    }
  } else if (accept(reader, "nan")) {
    payload = default_nan_payload(scalar);
  } else if (!accept(reader, "inf")) {
    refuse(reader, "is not a literal: the named floats are inf and nan", "");
  }
  if (reader->next != reader->end) {
    refuse(reader, "is not a literal", "");
  }
  uint64_t infinity = float_from_double(scalar, is_negative ? -INFINITY : INFINITY);
  return module_literal(reader->module, scalar, infinity | payload);
}

Value *literal_parse(Module *module, Location location, const char *text, size_t length) {
  LiteralReader reader = {module, location, text, text, text + length};
  bool is_true = accept(&reader, "true");
  if ((is_true || accept(&reader, "false")) && reader.next == reader.end) {
    return module_literal(module, SCALAR_BOOL, is_true);
  }
  reader.next = text;
  bool is_negative = accept(&reader, "-");
  if (next_digit(&reader, 10) < 10) {
    return read_number(&reader, is_negative);
  }
  return read_non_finite(&reader, is_negative);
}

static void print_float(Text *text, Scalar scalar, uint64_t bits) {
  if (isfinite(float_to_double(scalar, bits))) {
    char digits[FLOAT_TEXT_BYTES];
    float_print(scalar, bits, digits);
    text_format(text, "%s%s", digits, scalar_name(scalar));
    return;
  }
  uint64_t payload = bits & fraction_mask(scalar);
  text_format(text, "%s%s.%s", bits & sign_bit(scalar) ? "-" : "", scalar_name(scalar),
              payload == 0 ? "inf" : "nan");
  if (payload != 0 && payload != default_nan_payload(scalar)) {
    text_format(text, ":0x%" PRIx64, payload);
  }
}

void literal_print(Text *text, const Value *literal) {
  Scalar scalar = literal->type.scalar;
  if (scalar == SCALAR_BOOL) {
    text_append(text, literal->bits ? "true" : "false");
  } else if (scalar_is(scalar, CLASS_FLOAT)) {
    print_float(text, scalar, literal->bits);
  } else if (scalar_is(scalar, CLASS_SIGNED)) {
    text_format(text, "%" PRId64 "%s", value_integer(literal),
                scalar == SCALAR_I64 ? "" : scalar_name(scalar));
  } else {
    text_format(text, "%" PRIu64 "%s", literal->bits, scalar_name(scalar));
  }
}
