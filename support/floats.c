#include "support/floats.h"

#include <ctype.h>
#include <fenv.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  HALF_SIGN = 0x8000,
  // The powers of ten that are printed without an exponent.
  MIN_PLAIN_EXPONENT = -4,
  MAX_PLAIN_EXPONENT = 15,
};

// The layout of a 16-bit float.
typedef struct {
  int fraction_bits;
  int least_exponent; // Of a normal number.
  uint64_t infinity;
} HalfFormat;

static HalfFormat half_format(Scalar scalar) {
  return scalar == SCALAR_F16 ? (HalfFormat){10, -14, 0x7c00} : (HalfFormat){7, -126, 0x7f80};
}

static double half_magnitude(HalfFormat format, uint64_t bits) {
  if (bits >= format.infinity) {
    return bits == format.infinity ? INFINITY : NAN;
  }
  // Subnormals share the scale of the first binade, and lack only its leading one.
  uint64_t binade = bits >> format.fraction_bits;
  uint64_t doublings = binade > 0 ? binade - 1 : 0;
  uint64_t significand = bits - (doublings << format.fraction_bits);
  return ldexp((double)significand, (int)doublings + format.least_exponent - format.fraction_bits);
}

static uint64_t half_from_magnitude(HalfFormat format, double magnitude) {
  if (isnan(magnitude)) {
    return format.infinity | UINT64_C(1) << (format.fraction_bits - 1);
  }
  if (isinf(magnitude)) {
    return format.infinity;
  }
  bool is_normal = magnitude >= ldexp(1, format.least_exponent);
  int exponent = is_normal ? ilogb(magnitude) : format.least_exponent;
  // A significand that rounds up to the next power of two carries into the exponent.
  uint64_t significand = (uint64_t)nearbyint(ldexp(magnitude, format.fraction_bits - exponent));
  uint64_t doublings = (uint64_t)(exponent - format.least_exponent);
  uint64_t bits = (doublings << format.fraction_bits) + significand;
  return bits < format.infinity ? bits : format.infinity;
}

typedef union {
  float value;
  uint32_t bits;
} Single;

typedef union {
  double value;
  uint64_t bits;
} Double;

double float_to_double(Scalar scalar, uint64_t bits) {
  if (scalar == SCALAR_F64) {
    return (Double){.bits = bits}.value;
  }
  if (scalar == SCALAR_F32) {
    return (Single){.bits = (uint32_t)bits}.value;
  }
  double magnitude = half_magnitude(half_format(scalar), bits & (HALF_SIGN - 1));
  return bits & HALF_SIGN ? -magnitude : magnitude;
}

uint64_t float_from_double(Scalar scalar, double value) {
  if (scalar == SCALAR_F64) {
    return (Double){.value = value}.bits;
  }
  if (scalar == SCALAR_F32) {
    return (Single){.value = (float)value}.bits;
  }
  return (signbit(value) ? HALF_SIGN : 0) | half_from_magnitude(half_format(scalar), fabs(value));
}

// On the way to a narrower float, an inexact value is given an odd last bit. It can then never be
// taken for a tie, so the second rounding gives what a single one would have.
uint64_t float_from_integer(Scalar scalar, bool is_negative, uint64_t magnitude) {
  if (scalar != SCALAR_F64 && magnitude >> DBL_MANT_DIG != 0) {
    uint64_t last_bit = UINT64_C(1) << (64 - DBL_MANT_DIG);
    uint64_t dropped = magnitude & (last_bit - 1);
    magnitude = (magnitude - dropped) | (dropped != 0 ? last_bit : 0);
  }
  return float_from_double(scalar, is_negative ? -(double)magnitude : (double)magnitude);
}

static double read_rounding(const char *text, int direction, locale_t locale) {
  int saved = fegetround();
  fesetround(direction);
  double value = strtod_l(text, NULL, locale);
  fesetround(saved);
  return value;
}

static double read_rounding_to_odd(const char *text, locale_t locale) {
  Double below = {.value = read_rounding(text, FE_DOWNWARD, locale)};
  return below.bits & 1 ? below.value : read_rounding(text, FE_UPWARD, locale);
}

static bool parse_terminated(Scalar scalar, const char *text, locale_t locale, uint64_t *bits) {
  const char *digits = text + (*text == '-' || *text == '+');
  bool is_named = strcmp(digits, "inf") == 0 || strcmp(digits, "nan") == 0;
  if (!is_named && !isdigit((unsigned char)*digits) && *digits != '.') {
    return false;
  }
  char *end = NULL;
  double value = strtod_l(text, &end, locale);
  if (*end != '\0') {
    return false;
  }
  // Rounding twice goes wrong only if the first lands on a tie, and a tie has few digits.
  uint64_t beyond_ties = (UINT64_C(1) << (DBL_MANT_DIG - FLT_MANT_DIG - 1)) - 1;
  if (scalar != SCALAR_F64 && ((Double){.value = value}.bits & beyond_ties) == 0) {
    value = read_rounding_to_odd(text, locale);
  }
  *bits = float_from_double(scalar, value);
  return is_named || isfinite(float_to_double(scalar, *bits));
}

enum {
  SHORT_TEXT_BYTES = 1024
};

bool float_parse(Scalar scalar, const char *text, size_t length, uint64_t *bits) {
  // Only an absurdly long text takes an allocation, whose failure could not be told from bad input.
  char room[SHORT_TEXT_BYTES];
  char *copy = length < sizeof room ? room : malloc(length + 1);
  if (copy) {
    memcpy(copy, text, length);
    copy[length] = '\0';
  }
  locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  bool is_valid =
      copy && locale && strlen(copy) == length && parse_terminated(scalar, copy, locale, bits);
  if (locale) {
    freelocale(locale);
  }
  if (copy != room) {
    free(copy);
  }
  return is_valid;
}

// The number digits[0].digits[1]... times ten to the exponent.
typedef struct {
  char digits[DBL_DECIMAL_DIG + 1];
  int count;
  int exponent;
} Decimal;

// Only the digits are taken from printf, because its decimal point depends on the locale.
static Decimal round_to_digits(double magnitude, int count) {
  char text[2 * FLOAT_TEXT_BYTES];
  snprintf(text, sizeof text, "%.*e", count - 1, magnitude);
  Decimal decimal = {0};
  const char *next = text;
  for (; *next != 'e'; next++) {
    if (isdigit((unsigned char)*next)) {
      decimal.digits[decimal.count++] = *next;
    }
  }
  decimal.exponent = (int)strtol(next + 1, NULL, 10);
  return decimal;
}

static size_t write_plain(const Decimal *decimal, char *text) {
  int first = decimal->exponent > 0 ? decimal->exponent : 0;
  int last = decimal->exponent - decimal->count + 1;
  size_t length = 0;
  for (int power = first; power >= -1 || power >= last; power--) {
    int position = decimal->exponent - power;
    bool is_padding = position < 0 || position >= decimal->count;
    text[length++] = (char)(is_padding ? '0' : decimal->digits[position]);
    if (power == 0) {
      text[length++] = '.';
    }
  }
  text[length] = '\0';
  return length;
}

static size_t write_decimal(const Decimal *decimal, char *text, size_t room) {
  if (decimal->exponent >= MIN_PLAIN_EXPONENT && decimal->exponent <= MAX_PLAIN_EXPONENT) {
    return write_plain(decimal, text);
  }
  return (size_t)snprintf(text, room, "%c%s%se%d", decimal->digits[0],
                          decimal->count > 1 ? "." : "", decimal->digits + 1, decimal->exponent);
}

static bool reads_back(Scalar scalar, const Decimal *decimal, double magnitude) {
  char text[FLOAT_TEXT_BYTES];
  size_t length = write_decimal(decimal, text, sizeof text);
  uint64_t bits = 0;
  return float_parse(scalar, text, length, &bits) && float_to_double(scalar, bits) == magnitude;
}

// The next decimal up that has as many digits.
static Decimal next_decimal(Decimal decimal) {
  int last = decimal.count - 1;
  for (; last >= 0 && decimal.digits[last] == '9'; last--) {
    decimal.digits[last] = '0';
  }
  decimal.digits[last < 0 ? 0 : last]++;
  decimal.exponent += last < 0;
  return decimal;
}

// The fewest digits that parse back to the value. If some number of digits does, so does any
// greater number, so this bisects. Floats are twice as far apart above a power of two as below it,
// so there the nearest decimal may fail where the next one up does not.
static Decimal shortest_decimal(Scalar scalar, double magnitude) {
  int exponent = 0;
  bool is_power_of_two = frexp(magnitude, &exponent) == 0.5;
  Decimal shortest =
      round_to_digits(magnitude, scalar == SCALAR_F64 ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG);
  int too_few = 0;
  while (too_few + 1 < shortest.count) {
    Decimal candidate = round_to_digits(magnitude, (too_few + shortest.count) / 2);
    if (is_power_of_two && !reads_back(scalar, &candidate, magnitude)) {
      candidate = next_decimal(candidate);
    }
    if (reads_back(scalar, &candidate, magnitude)) {
      shortest = candidate;
    } else {
      too_few = candidate.count;
    }
  }
  return shortest;
}

size_t float_print(Scalar scalar, uint64_t bits, char buffer[static FLOAT_TEXT_BYTES]) {
  double value = float_to_double(scalar, bits);
  if (!isfinite(value)) {
    const char *infinity = value < 0 ? "-inf" : "inf";
    return (size_t)snprintf(buffer, FLOAT_TEXT_BYTES, "%s", isnan(value) ? "nan" : infinity);
  }
  size_t length = 0;
  if (signbit(value)) {
    buffer[length++] = '-';
  }
  Decimal decimal = shortest_decimal(scalar, fabs(value));
  return length + write_decimal(&decimal, buffer + length, FLOAT_TEXT_BYTES - length);
}
