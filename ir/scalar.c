// Integers are widened to 64 bits, computed there and wrapped. Floats are computed as doubles and
// rounded, which for the basic arithmetic of f32 gives exactly the IEEE result.
#include "ir/scalar.h"

#include "support/floats.h"

#include <math.h>

// What scalar_type.h answers through calls, in a form cheap enough for the interpreter's loop.
typedef struct {
  ScalarClass class;
  unsigned width;
  uint64_t mask;
  uint64_t sign; // 0 for the types that have none.
} Format;

#define WIDTH(bytes) ((bytes) > 0 ? 8 * (bytes) : 64)
#define MASK(bytes, class) ((class) == CLASS_BOOL ? 1 : UINT64_MAX >> (64 - WIDTH(bytes)))
#define SIGN(bytes, class)                                                                         \
  ((class) & (CLASS_SIGNED | CLASS_FLOAT) ? UINT64_C(1) << (WIDTH(bytes) - 1) : 0)

static const Format formats[] = {
#define X(name, spelling, bytes, class)                                                            \
  {class, WIDTH(bytes), MASK(bytes, class), SIGN(bytes, class)},
    SCALAR_TYPES(X)
#undef X
};

static uint64_t widen(const Format *format, uint64_t bits) {
  return (bits ^ format->sign) - format->sign;
}

static bool is_negative(const Format *format, uint64_t bits) {
  return (bits & format->sign) != 0;
}

static uint64_t magnitude(const Format *format, uint64_t bits) {
  return is_negative(format, bits) ? -widen(format, bits) : bits;
}

static bool is_less(const Format *format, uint64_t left, uint64_t right) {
  return (left ^ format->sign) < (right ^ format->sign);
}

// Dividing magnitudes leaves no case, such as MIN / -1, that could trap.
static uint64_t divide(Opcode code, const Format *format, uint64_t left, uint64_t right) {
  bool signs_differ = is_negative(format, left ^ right);
  uint64_t quotient = magnitude(format, left) / magnitude(format, right);
  quotient = signs_differ ? -quotient : quotient;
  uint64_t remainder = widen(format, left) - quotient * widen(format, right);
  if ((code == OP_FLOOR_DIV || code == OP_MOD) && signs_differ && remainder != 0) {
    quotient--;
    remainder += right;
  }
  return code == OP_DIV || code == OP_FLOOR_DIV ? quotient : remainder;
}

static uint64_t multiply_high(const Format *format, uint64_t left, uint64_t right) {
  uint64_t high = (uint64_t)((__uint128_t)left * right >> format->width);
  return high - (is_negative(format, left) ? right : 0) - (is_negative(format, right) ? left : 0);
}

static uint64_t power(const Format *format, uint64_t base, uint64_t exponent) {
  // Only 1 and -1 have a whole reciprocal, and each is its own.
  if (is_negative(format, exponent) && magnitude(format, base) != 1) {
    return 0;
  }
  uint64_t product = 1;
  for (; exponent != 0; exponent >>= 1) {
    product *= exponent & 1 ? base : 1;
    base *= base;
  }
  return product;
}

static uint64_t shift_right(const Format *format, uint64_t bits, uint64_t amount) {
  uint64_t fill = is_negative(format, bits) ? UINT64_MAX : 0;
  return amount < format->width ? ((widen(format, bits) ^ fill) >> amount) ^ fill : fill;
}

static uint64_t integer_result(Opcode code, const Format *format, const uint64_t *operands) {
  uint64_t x = operands[0];
  switch (code) {
  case OP_ADD:
    return x + operands[1];
  case OP_SUB:
    return x - operands[1];
  case OP_MUL:
    return x * operands[1];
  case OP_MUL_HI:
    return multiply_high(format, x, operands[1]);
  case OP_POW:
    return power(format, x, operands[1]);
  case OP_MIN:
    return is_less(format, x, operands[1]) ? x : operands[1];
  case OP_MAX:
    return is_less(format, x, operands[1]) ? operands[1] : x;
  case OP_NEG:
    return -x;
  case OP_ABS:
    return magnitude(format, x);
  case OP_SIGN:
    return is_negative(format, x) ? UINT64_MAX : x != 0;
  case OP_AND:
    return x & operands[1];
  case OP_OR:
    return x | operands[1];
  case OP_XOR:
    return x ^ operands[1];
  case OP_NOT:
    return ~x;
  case OP_SHL:
    return operands[1] < format->width ? x << operands[1] : 0;
  case OP_SHR:
    return shift_right(format, x, operands[1]);
  case OP_POPC:
    return (uint64_t)__builtin_popcountll(x);
  case OP_CLZ:
    return x == 0 ? format->width : (unsigned)__builtin_clzll(x) - (64 - format->width);
  case OP_CTZ:
    return x == 0 ? format->width : (unsigned)__builtin_ctzll(x);
  case OP_EQ:
    return x == operands[1];
  case OP_NE:
    return x != operands[1];
  case OP_LT:
    return is_less(format, x, operands[1]);
  case OP_LE:
    return !is_less(format, operands[1], x);
  case OP_GT:
    return is_less(format, operands[1], x);
  case OP_GE:
    return !is_less(format, x, operands[1]);
  default:
    return divide(code, format, x, operands[1]);
  }
}

// The 16-bit types are computed in f32.
static double to_working_precision(Scalar type, double value) {
  return type == SCALAR_F64 ? value : (float)value;
}

static double reciprocal_root(double x) {
  return 1 / sqrt(x);
}

// Plain lgamma sets a global.
static double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

static double sign_of(double x) {
  return x == 0 || isnan(x) ? x : copysign(1, x);
}

static double (*const unary_functions[])(double) = {
    [OP_SIGN] = sign_of,
    [OP_SQRT] = sqrt,
    [OP_FLOOR] = floor,
    [OP_CEIL] = ceil,
    [OP_TRUNC] = trunc,
    [OP_ROUND] = nearbyint,
    [OP_CBRT] = cbrt,
    [OP_EXP] = exp,
    [OP_EXP2] = exp2,
    [OP_EXPM1] = expm1,
    [OP_LOG] = log,
    [OP_LOG2] = log2,
    [OP_LOG10] = log10,
    [OP_LOG1P] = log1p,
    [OP_SIN] = sin,
    [OP_COS] = cos,
    [OP_TAN] = tan,
    [OP_ASIN] = asin,
    [OP_ACOS] = acos,
    [OP_ATAN] = atan,
    [OP_SINH] = sinh,
    [OP_COSH] = cosh,
    [OP_TANH] = tanh,
    [OP_ASINH] = asinh,
    [OP_ACOSH] = acosh,
    [OP_ATANH] = atanh,
    [OP_ERF] = erf,
    [OP_ERFC] = erfc,
    [OP_GAMMA] = tgamma,
    [OP_LGAMMA] = log_gamma,
    [OP_RSQRT] = reciprocal_root,
};

static double modulo(double x, double y) {
  double remainder = fmod(x, y);
  if (remainder == 0) {
    return copysign(0, y);
  }
  return (remainder < 0) == (y < 0) ? remainder : remainder + y;
}

// C's fmin and fmax may give either zero.
static double minimum(double x, double y) {
  return isnan(y) || x < y || (x == y && signbit(x)) ? x : y;
}

static double maximum(double x, double y) {
  return isnan(y) || x > y || (x == y && !signbit(x)) ? x : y;
}

static double binary_function(Opcode code, Scalar type, double x, double y) {
  switch (code) {
  case OP_ADD:
    return x + y;
  case OP_SUB:
    return x - y;
  case OP_MUL:
    return x * y;
  case OP_DIV:
    return x / y;
  case OP_REM:
    return fmod(x, y);
  case OP_FLOOR_DIV:
    return floor(to_working_precision(type, x / y));
  case OP_MOD:
    return modulo(x, y);
  case OP_POW:
    return y == 2 ? x * x : pow(x, y);
  case OP_MIN:
    return minimum(x, y);
  case OP_MAX:
    return maximum(x, y);
  case OP_HYPOT:
    return hypot(x, y);
  default:
    return atan2(x, y);
  }
}

// The product of 16-bit floats is exact in a double, but the sum may not be. Of the two doubles
// around it, this gives the odd one, which is never a tie of a narrower type.
static double fma_rounded_to_odd(double x, double y, double z) {
  double product = x * y;
  double sum = product + z;
  double part = sum - product;
  double error = (product - (sum - part)) + (z - part);
  bool is_odd = float_from_double(SCALAR_F64, sum) & 1;
  return !isfinite(sum) || error == 0 || is_odd ? sum : nextafter(sum, copysign(INFINITY, error));
}

static uint64_t fused_multiply_add(Scalar type, const uint64_t *operands) {
  double x = float_to_double(type, operands[0]);
  double y = float_to_double(type, operands[1]);
  double z = float_to_double(type, operands[2]);
  if (scalar_is_half(type)) {
    return float_from_double(type, fma_rounded_to_odd(x, y, z));
  }
  return float_from_double(type,
                           type == SCALAR_F64 ? fma(x, y, z) : fmaf((float)x, (float)y, (float)z));
}

static double arithmetic(Opcode code, Scalar type, const uint64_t *operands) {
  double x = float_to_double(type, operands[0]);
  if (code == OP_LDEXP) {
    return ldexp(x, (int)scalar_to_integer(SCALAR_I32, operands[1]));
  }
  if (opcode_info(code)->arity == 1) {
    return unary_functions[code](x);
  }
  return binary_function(code, type, x, float_to_double(type, operands[1]));
}

// Neighbouring floats of one sign have neighbouring bits.
static uint64_t next_after(Scalar type, uint64_t from, uint64_t towards) {
  double x = float_to_double(type, from);
  double y = float_to_double(type, towards);
  if (isnan(x)) {
    return from;
  }
  if (isnan(y) || x == y) {
    return towards;
  }
  if (x == 0) {
    return (towards & formats[type].sign) | 1;
  }
  return (x < y) == (x > 0) ? from + 1 : from - 1;
}

static uint64_t float_result(Opcode code, Scalar type, const uint64_t *operands) {
  uint64_t sign = formats[type].sign;
  switch (code) {
  case OP_NEG:
    return operands[0] ^ sign;
  case OP_ABS:
    return operands[0] & ~sign;
  case OP_COPYSIGN:
    return (operands[0] & ~sign) | (operands[1] & sign);
  case OP_NEXTAFTER:
    return next_after(type, operands[0], operands[1]);
  case OP_FMA:
    return fused_multiply_add(type, operands);
  case OP_IS_NAN:
    return isnan(float_to_double(type, operands[0])) != 0;
  case OP_IS_INF:
    return isinf(float_to_double(type, operands[0])) != 0;
  case OP_EQ:
    return float_to_double(type, operands[0]) == float_to_double(type, operands[1]);
  case OP_NE:
    return float_to_double(type, operands[0]) != float_to_double(type, operands[1]);
  case OP_LT:
    return float_to_double(type, operands[0]) < float_to_double(type, operands[1]);
  case OP_LE:
    return float_to_double(type, operands[0]) <= float_to_double(type, operands[1]);
  case OP_GT:
    return float_to_double(type, operands[0]) > float_to_double(type, operands[1]);
  case OP_GE:
    return float_to_double(type, operands[0]) >= float_to_double(type, operands[1]);
  default:
    return float_from_double(type, to_working_precision(type, arithmetic(code, type, operands)));
  }
}

static uint64_t saturate(const Format *format, double value) {
  uint64_t largest = format->mask ^ format->sign;
  // Where converting `largest` rounds, it rounds up to the first value that does not fit.
  if (value >= (double)largest) {
    return largest;
  }
  if (value <= -(double)format->sign) {
    return format->sign;
  }
  if (isnan(value)) {
    return 0;
  }
  return value < 0 ? -(uint64_t)-value & format->mask : (uint64_t)value;
}

static uint64_t cast_float(Scalar to, double value) {
  if (formats[to].class == CLASS_FLOAT) {
    return float_from_double(to, value);
  }
  return to == SCALAR_BOOL ? value != 0 : saturate(&formats[to], value);
}

static uint64_t cast_integer(Scalar to, const Format *from, uint64_t bits) {
  if (formats[to].class == CLASS_FLOAT) {
    return float_from_integer(to, is_negative(from, bits), magnitude(from, bits));
  }
  return to == SCALAR_BOOL ? bits != 0 : widen(from, bits) & formats[to].mask;
}

static uint64_t cast(Scalar from, Scalar to, uint64_t bits) {
  if (from == to) {
    return bits;
  }
  return formats[from].class == CLASS_FLOAT ? cast_float(to, float_to_double(from, bits))
                                            : cast_integer(to, &formats[from], bits);
}

static const bool divides[] = {
#define X(name, spelling, arity, classes, traits) ((traits) & TRAIT_DIVIDES) != 0,
    SCALAR_OPS(X)
#undef X
};

bool scalar_op_is_approximate(Opcode code, Scalar type) {
  return (opcode_info(code)->traits & TRAIT_LIBRARY) && formats[type].class == CLASS_FLOAT &&
         code != OP_REM && code != OP_MOD && code != OP_LDEXP;
}

bool scalar_evaluate(Opcode code, Scalar type, Scalar to, const uint64_t *operands,
                     uint64_t *result) {
  const Format *format = &formats[type];
  if (code == OP_SELECT) {
    *result = operands[0] ? operands[1] : operands[2];
  } else if (code == OP_CAST) {
    *result = cast(type, to, operands[0]);
  } else if (code == OP_BITCAST) {
    *result = operands[0] & formats[to].mask;
  } else if (format->class == CLASS_FLOAT) {
    *result = float_result(code, type, operands);
  } else if (divides[code] && operands[1] == 0) {
    return false;
  } else {
    *result = integer_result(code, format, operands) & format->mask;
  }
  return true;
}
