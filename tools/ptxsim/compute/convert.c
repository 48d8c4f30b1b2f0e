// cvt, between any two of the integer and floating-point types.
#include "compute/compute.h"

#include <math.h>

// A result is extended by its own type, since its register may be wider than that.
LANEWISE(resize_integer, extend(type, extend(source_type, a)))
LANEWISE(widen_f32, f64_bits(as_f32(a)))
LANEWISE(narrow_f64, f32_bits((float)as_f64(a)))
LANEWISE(s32_to_f32, f32_bits((float)(int32_t)a))

static uint64_t largest_of(Type type) {
  return low_bits(type_bits(type) - is_signed(type));
}

static uint64_t smallest_of(Type type) {
  return is_signed(type) ? ~largest_of(type) : 0;
}

static uint64_t saturate_integer(Type type, uint64_t value, bool is_negative) {
  if (!is_negative) {
    return smaller(value, largest_of(type));
  }
  return is_signed(type) ? larger(value, smallest_of(type)) : 0;
}

static double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
  case ROUND_ZERO:
    return trunc(value);
  case ROUND_DOWN:
    return floor(value);
  case ROUND_UP:
    return ceil(value);
  default:
    return rint(value);
  }
}

static uint64_t float_to_integer(const Instruction *instruction, double value) {
  Type type = instruction->type;
  if (isnan(value)) {
    // The manual's odd case: zero, except from a double or to 64 bits.
    bool gives_top_bit = instruction->source_type == TYPE_F64 || type_bits(type) == 64;
    return gives_top_bit ? extend(extension_of(type), top_bit(type)) : 0;
  }
  if (value < 0) {
    return saturate_integer(type, value <= -0x1p63 ? 1ULL << 63 : (uint64_t)(int64_t)value, true);
  }
  return saturate_integer(type, value >= 0x1p64 ? UINT64_MAX : (uint64_t)value, false);
}

// An integer of more than 53 bits does not fit a double. For a double result it is rounded here;
// for a narrower one, what is cut off leaves the last bit set, so that it is rounded only once.
static double integer_to_double(const Instruction *instruction, uint64_t value, bool is_negative) {
  uint64_t magnitude = is_negative ? 0 - value : value;
  unsigned excess = magnitude >> 53 == 0 ? 0 : 11 - (unsigned)__builtin_clzll(magnitude);
  uint64_t kept = magnitude & ~low_bits(excess);
  uint64_t step = kept == magnitude ? 0 : low_bits(excess) + 1;
  double result = (double)kept;
  if (instruction->type != TYPE_F64) {
    result = (double)(kept | step);
  } else if (instruction->rounding == ROUND_NEAREST) {
    result = (double)magnitude;
  } else if (instruction->rounding == (is_negative ? ROUND_DOWN : ROUND_UP)) {
    result += (double)step;
  }
  return is_negative ? -result : result;
}

static uint64_t convert_element(const Instruction *instruction, uint64_t bits) {
  Type to = element_type(instruction->type);
  Type from = element_type(instruction->source_type);
  if (is_float(from)) {
    double value = float_operand(instruction, from, bits);
    if (has_flag(instruction, FLAG_INTEGRAL) || !is_float(to)) {
      value = round_to_integer(value, instruction->rounding);
    }
    return is_float(to) ? float_result(instruction, to, value)
                        : float_to_integer(instruction, value);
  }
  uint64_t value = extend(extension_of(from), bits);
  bool is_negative = is_signed(from) && (int64_t)value < 0;
  if (is_float(to)) {
    return float_result(instruction, to, integer_to_double(instruction, value, is_negative));
  }
  return saturate_integer(to, value, is_negative);
}

static uint64_t convert_scalar(const Instruction *instruction, const uint64_t sources[4]) {
  if (!is_pair(instruction->type)) {
    return convert_element(instruction, sources[0]);
  }
  // A pair is made from another pair, or from two sources of which the first goes on top.
  bool is_packed = is_pair(instruction->source_type);
  uint64_t upper = is_packed ? sources[0] >> half_bits(instruction->source_type) : sources[0];
  uint64_t lower = sources[is_packed ? 0 : 1];
  return convert_element(instruction, upper) << half_bits(instruction->type) |
         convert_element(instruction, lower);
}

static void general(const Operation *operation) {
  compute_each(operation, convert_scalar);
}

// cvt.pack: two saturated integers, shifted in below what is left of the third source.
static uint64_t pack_scalar(const Instruction *instruction, const uint64_t sources[4]) {
  unsigned bits = type_bits(instruction->type) == 8 ? 8 : 16;
  uint64_t packed = sources[2];
  for (unsigned i = 0; i < 2; i++) {
    uint64_t value = extend(extension_of(TYPE_S32), sources[i]);
    value = saturate_integer(instruction->type, value, (int64_t)value < 0);
    packed = packed << bits | (value & low_bits(bits));
  }
  return packed;
}

static void pack(const Operation *operation) {
  compute_each(operation, pack_scalar);
}

// An exponential starts with this. Whatever is below `least`, or is a NaN, becomes +0.
static inline uint64_t saturate(float value, float least) {
  return value >= least ? f32_bits(value < 1 ? value : 1) : 0;
}

LANEWISE(saturate_f32, saturate(as_f32(a), 0x1p-149F))
LANEWISE(flushing_saturate_f32, saturate(as_f32(a), 0x1p-126F))

Compute convert_compute_for(const Instruction *instruction) {
  if (instruction->opcode == OP_PACK) {
    return pack;
  }
  Type to = instruction->type;
  Type from = instruction->source_type;
  if (to == TYPE_F32 && from == TYPE_F32 && has_flag(instruction, FLAG_SAT) &&
      !has_flag(instruction, FLAG_INTEGRAL)) {
    return has_flag(instruction, FLAG_FTZ) ? flushing_saturate_f32 : saturate_f32;
  }
  if (instruction->rounding != ROUND_NEAREST ||
      has_flag(instruction, FLAG_SAT | FLAG_FTZ | FLAG_INTEGRAL)) {
    return general;
  }
  if (!is_float(to) && !is_float(from)) {
    return resize_integer;
  }
  if (to == TYPE_F32 && (from == TYPE_F64 || from == TYPE_S32)) {
    return from == TYPE_F64 ? narrow_f64 : s32_to_f32;
  }
  return to == TYPE_F64 && from == TYPE_F32 ? widen_f32 : general;
}
