// The instructions that only compute registers from registers.
//
// Common ones have a loop over all 32 lanes that the C compiler vectorises. The rest share a loop
// over the active lanes, around a scalar function that follows the PTX manual case by case.
#ifndef PTXSIM_COMPUTE_H
#define PTXSIM_COMPUTE_H

#include "ptx/instruction.h"

#include <string.h>

// The function that executes an instruction, or null if it needs the machine.
Compute compute_for(const Instruction *instruction);
Compute integer_compute_for(const Instruction *instruction);
Compute float_compute_for(const Instruction *instruction);
Compute compare_compute_for(const Instruction *instruction);
Compute convert_compute_for(const Instruction *instruction);

// One lane of a floating-point instruction.
uint64_t float_scalar(const Instruction *instruction, const uint64_t sources[4]);

// Between the bits of any floating-point type and a double, which holds each of them exactly.
double float_decode(Type type, uint64_t bits);
uint64_t float_encode(Type type, double value, Rounding rounding);
// An operand or a result with the instruction's .ftz, .sat, .relu and .satfinite applied.
double float_operand(const Instruction *instruction, Type type, uint64_t bits);
uint64_t float_result(const Instruction *instruction, Type type, double value);

static inline float as_f32(uint64_t bits) {
  uint32_t word = (uint32_t)bits;
  float value = 0;
  memcpy(&value, &word, sizeof value);
  return value;
}

static inline double as_f64(uint64_t bits) {
  double value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// The device has only one single-precision NaN to give.
static inline uint64_t f32_bits(float value) {
  uint32_t word = 0;
  memcpy(&word, &value, sizeof word);
  return (word & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFFFFFF : word;
}

static inline uint64_t f64_bits(double value) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

// Defines a Compute whose result in each lane is `expression`. That may use the sources a, b and c,
// and `type` and `source_type`, the Extensions of the instruction's types.
#define LANEWISE(name, expression)                                                                 \
  VECTORISED static void name(const Operation *operation) {                                        \
    const uint64_t *first = operation->sources[0]->lane;                                           \
    const uint64_t *second = operation->sources[1]->lane;                                          \
    const uint64_t *third = operation->sources[2]->lane;                                           \
    uint64_t *result = operation->results->lane;                                                   \
    __attribute__((unused)) Extension type = extension_of(operation->instruction->type);           \
    __attribute__((unused)) Extension source_type =                                                \
        extension_of(operation->instruction->source_type);                                         \
    INDEPENDENT_ITERATIONS                                                                         \
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {                                            \
      __attribute__((unused)) uint64_t a = first[lane], b = second[lane], c = third[lane];         \
      result[lane] = (uint64_t)(expression);                                                       \
    }                                                                                              \
  }

// Calls `scalar` in each active lane.
static inline void compute_each(const Operation *operation,
                                uint64_t (*scalar)(const Instruction *, const uint64_t[4])) {
  for (Lanes rest = operation->lanes; rest; rest &= rest - 1) {
    unsigned lane = first_lane(rest);
    uint64_t sources[4];
    for (unsigned i = 0; i < 4; i++) {
      sources[i] = operation->sources[i]->lane[lane];
    }
    operation->results->lane[lane] = scalar(operation->instruction, sources);
  }
}

#endif
