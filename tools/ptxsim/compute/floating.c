// Floating-point arithmetic.
//
// The general path computes in double and then rounds to the instruction's type. For + - * / and
// sqrt that equals rounding once, as a double has more than twice the precision of any narrower
// type. An .approx instruction gives the rounded exact result, which is within its error bound.
#include "compute/compute.h"

#include <fenv.h>
#include <math.h>

LANEWISE(add_f32, f32_bits(as_f32(a) + as_f32(b)))
LANEWISE(subtract_f32, f32_bits(as_f32(a) - as_f32(b)))
LANEWISE(multiply_f32, f32_bits(as_f32(a) * as_f32(b)))
LANEWISE(divide_f32, f32_bits(as_f32(a) / as_f32(b)))
LANEWISE(fused_f32, f32_bits(fmaf(as_f32(a), as_f32(b), as_f32(c))))
LANEWISE(add_f64, f64_bits(as_f64(a) + as_f64(b)))
LANEWISE(subtract_f64, f64_bits(as_f64(a) - as_f64(b)))
LANEWISE(multiply_f64, f64_bits(as_f64(a) * as_f64(b)))
LANEWISE(divide_f64, f64_bits(as_f64(a) / as_f64(b)))
LANEWISE(fused_f64, f64_bits(fma(as_f64(a), as_f64(b), as_f64(c))))
// These are additions on the device, so they need not change a NaN's sign or keep its payload.
LANEWISE(negate_f32, f32_bits(-as_f32(a)))
LANEWISE(absolute_f32, f32_bits(fabsf(as_f32(a))))
LANEWISE(negate_f64, isnan(as_f64(a)) ? a : f64_bits(-as_f64(a)))
LANEWISE(absolute_f64, isnan(as_f64(a)) ? a : f64_bits(fabs(as_f64(a))))
LANEWISE(copy_sign, a ^ ((a ^ b) & type.mask >> 1))

static inline uint64_t flush_f32(uint64_t bits) {
  return (bits & 0x7F800000) == 0 ? bits & 0x80000000 : bits;
}

static inline float flushed(uint64_t bits) {
  return as_f32(flush_f32(bits));
}

// An exponential consists mostly of these.
LANEWISE(flushing_fused_f32, flush_f32(f32_bits(fmaf(flushed(a), flushed(b), flushed(c)))))
LANEWISE(flushing_power_f32, flush_f32(f32_bits((float)exp2((double)flushed(a)))))
LANEWISE(power_f32, f32_bits((float)exp2((double)as_f32(a))))

// Skips a NaN, and puts -0 below +0.
static inline double extreme(bool is_minimum, double a, double b) {
  if (isnan(a) || isnan(b)) {
    return isnan(a) ? b : a;
  }
  bool a_is_less = a < b || (a == b && signbit(a));
  return a_is_less == is_minimum ? a : b;
}

LANEWISE(minimum_f32, f32_bits((float)extreme(true, as_f32(a), as_f32(b))))
LANEWISE(maximum_f32, f32_bits((float)extreme(false, as_f32(a), as_f32(b))))

static double choose_extreme(const Instruction *instruction, double a, double b) {
  if (has_flag(instruction, FLAG_NAN) && (isnan(a) || isnan(b))) {
    return NAN;
  }
  bool is_minimum = instruction->opcode == OP_MIN;
  if (!has_flag(instruction, FLAG_ABS)) {
    return extreme(is_minimum, a, b);
  }
  double magnitude = extreme(is_minimum, fabs(a), fabs(b));
  bool signs_differ = !signbit(a) != !signbit(b);
  return has_flag(instruction, FLAG_XORSIGN) && signs_differ ? -magnitude : magnitude;
}

// a * b + c for a type narrower than double. The product is exact. An inexact sum is made odd,
// which keeps the rounding that follows from seeing a tie that is not there.
static double narrow_fma(const Instruction *instruction, double a, double b, double c) {
  double product = a * b;
  double sum = product + c;
  if (instruction->rounding != ROUND_NEAREST || !isfinite(sum)) {
    return sum;
  }
  double part = sum - product;
  double error = (product - (sum - part)) + (c - part);
  if (error != 0 && f64_bits(sum) % 2 == 0) {
    return nextafter(sum, error > 0 ? INFINITY : -INFINITY);
  }
  return sum;
}

static double quotient(const Instruction *instruction, double a, double b) {
  // div.approx multiplies by a reciprocal, which for so large a divisor is flushed to zero.
  if (has_flag(instruction, FLAG_APPROX) && fabs(b) > 0x1p126) {
    return a * copysign(0, b);
  }
  return a / b;
}

static double evaluate(const Instruction *instruction, double a, double b, double c) {
  switch (instruction->opcode) {
  case OP_ADD:
    return a + b;
  case OP_SUB:
    return a - b;
  case OP_MUL:
    return a * b;
  case OP_MAD:
  case OP_FMA:
    return instruction->type == TYPE_F64 ? fma(a, b, c) : narrow_fma(instruction, a, b, c);
  case OP_DIV:
    return quotient(instruction, a, b);
  case OP_RCP:
    return 1 / a;
  case OP_SQRT:
    return sqrt(a);
  case OP_RSQRT:
    return 1 / sqrt(a);
  case OP_NEG:
    return -a;
  case OP_ABS:
    return fabs(a);
  case OP_MIN:
  case OP_MAX:
    a = choose_extreme(instruction, a, b);
    return instruction->source_count == 3 ? choose_extreme(instruction, a, c) : a;
  case OP_SIN:
    return sin(a);
  case OP_COS:
    return cos(a);
  case OP_LG2:
    return log2(a);
  case OP_EX2:
    return exp2(a);
  default:
    return tanh(a);
  }
}

// These two read and write only the upper word of a double.
static bool is_coarse(const Instruction *instruction) {
  return instruction->type == TYPE_F64 && has_flag(instruction, FLAG_APPROX) &&
         has_flag(instruction, FLAG_FTZ);
}

// With two types, as in fma.rn.f32.f16, every source but the last has the second.
static Type type_of_source(const Instruction *instruction, unsigned position) {
  bool is_last = position + 1 == instruction->source_count;
  return element_type(is_last ? instruction->type : instruction->source_type);
}

// One element of the result, from the sources' bits at `shift` and above.
static uint64_t compute_element(const Instruction *instruction, const uint64_t sources[4],
                                unsigned shift) {
  Type type = element_type(instruction->type);
  uint64_t kept = is_coarse(instruction) ? ~low_bits(32) : UINT64_MAX;
  double operands[3] = {0};
  for (unsigned i = 0; i < smaller(instruction->source_count, 3); i++) {
    operands[i] =
        float_operand(instruction, type_of_source(instruction, i), (sources[i] & kept) >> shift);
  }
  double value = evaluate(instruction, operands[0], operands[1], operands[2]);
  return (float_result(instruction, type, value) & kept) << shift;
}

uint64_t float_scalar(const Instruction *instruction, const uint64_t sources[4]) {
  uint64_t result = compute_element(instruction, sources, 0);
  if (is_pair(instruction->type)) {
    result |= compute_element(instruction, sources, half_bits(instruction->type));
  }
  return result;
}

// Not inlined, so that no arithmetic moves across a change of the rounding mode.
__attribute__((noinline)) static void general(const Operation *operation) {
  compute_each(operation, float_scalar);
}

// Null if the instruction has no fast path here.
static Compute single_compute_for(const Instruction *instruction) {
  if (instruction->type != TYPE_F32 || instruction->source_type != TYPE_F32 ||
      has_flag(instruction, FLAG_SAT | FLAG_RELU)) {
    return NULL;
  }
  bool flushes = has_flag(instruction, FLAG_FTZ);
  if (instruction->opcode == OP_FMA) {
    return flushes ? flushing_fused_f32 : fused_f32;
  }
  if (instruction->opcode == OP_EX2) {
    return flushes ? flushing_power_f32 : power_f32;
  }
  return NULL;
}

static void directed(const Operation *operation) {
  static const int modes[] = {
      [ROUND_ZERO] = FE_TOWARDZERO, [ROUND_DOWN] = FE_DOWNWARD, [ROUND_UP] = FE_UPWARD};
  // Volatile, so that a fast path is not inlined either.
  volatile Compute compute = single_compute_for(operation->instruction);
  fesetround(modes[operation->instruction->rounding]);
  (compute ? compute : general)(operation);
  fesetround(FE_TONEAREST);
}

static uint64_t has_class(const Instruction *instruction, const uint64_t sources[4]) {
  int class = instruction->type == TYPE_F32 ? fpclassify(as_f32(sources[0]))
                                            : fpclassify(as_f64(sources[0]));
  switch (instruction->mode) {
  case MODE_FINITE:
    return class != FP_NAN && class != FP_INFINITE;
  case MODE_INFINITE:
    return class == FP_INFINITE;
  case MODE_NUMBER:
    return class != FP_NAN;
  case MODE_NOTANUMBER:
    return class == FP_NAN;
  case MODE_NORMAL:
    return class == FP_NORMAL || class == FP_ZERO;
  default:
    return class == FP_SUBNORMAL;
  }
}

static void test_class(const Operation *operation) {
  compute_each(operation, has_class);
}

static Compute plain_compute_for(const Instruction *instruction) {
  bool is_single = instruction->type == TYPE_F32;
  bool is_binary_single = is_single && instruction->source_count == 2;
  switch (instruction->opcode) {
  case OP_ADD:
    return is_single ? add_f32 : add_f64;
  case OP_SUB:
    return is_single ? subtract_f32 : subtract_f64;
  case OP_MUL:
    return is_single ? multiply_f32 : multiply_f64;
  case OP_DIV:
    return is_single ? divide_f32 : divide_f64;
  case OP_MAD:
  case OP_FMA:
    return is_single ? fused_f32 : fused_f64;
  case OP_NEG:
    return is_single ? negate_f32 : negate_f64;
  case OP_ABS:
    return is_single ? absolute_f32 : absolute_f64;
  case OP_COPYSIGN:
    return copy_sign;
  case OP_MIN:
    return is_binary_single ? minimum_f32 : general;
  case OP_MAX:
    return is_binary_single ? maximum_f32 : general;
  case OP_TESTP:
    return test_class;
  default:
    return general;
  }
}

Compute float_compute_for(const Instruction *instruction) {
  if (instruction->rounding != ROUND_NEAREST) {
    return directed;
  }
  if (single_compute_for(instruction)) {
    return single_compute_for(instruction);
  }
  bool is_native = (instruction->type == TYPE_F32 || instruction->type == TYPE_F64) &&
                   instruction->source_type == instruction->type;
  bool is_modified =
      has_flag(instruction, FLAG_FTZ | FLAG_SAT | FLAG_RELU | FLAG_NAN | FLAG_ABS | FLAG_APPROX);
  return is_native && !is_modified ? plain_compute_for(instruction) : general;
}
