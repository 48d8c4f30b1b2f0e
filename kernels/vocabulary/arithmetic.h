// Short arithmetic. An operand is a Value *, a Host or a C integer. An integer takes the type of
// the operand beside it, and is an i64 if there is none; nothing else is converted. The result is a
// Host in host code, and a Value * elsewhere. Constants and identities fold, so `add(k, i, 0)` is
// `i`.
//
// Expressions may nest: operands are gathered in an initialiser list, which GCC and Clang both
// evaluate from left to right. They differ on a function's arguments, so at most one of those
// should emit code.
#ifndef HEDDLE_KERNELS_VOCABULARY_ARITHMETIC_H
#define HEDDLE_KERNELS_VOCABULARY_ARITHMETIC_H

#include "kernels/vocabulary/kernel.h"

#define add(code, a, b) BINARY(code, OP_ADD, a, b)
#define sub(code, a, b) BINARY(code, OP_SUB, a, b)
#define mul(code, a, b) BINARY(code, OP_MUL, a, b)
#define divide(code, a, b) BINARY(code, OP_DIV, a, b)
#define min(code, a, b) BINARY(code, OP_MIN, a, b)
#define max(code, a, b) BINARY(code, OP_MAX, a, b)
#define shl(code, a, b) BINARY(code, OP_SHL, a, b)
#define shr(code, a, b) BINARY(code, OP_SHR, a, b)
#define bit_and(code, a, b) BINARY(code, OP_AND, a, b)
#define bit_or(code, a, b) BINARY(code, OP_OR, a, b)
#define bit_xor(code, a, b) BINARY(code, OP_XOR, a, b)

#define eq(code, a, b) BINARY(code, OP_EQ, a, b)
#define ne(code, a, b) BINARY(code, OP_NE, a, b)
#define lt(code, a, b) BINARY(code, OP_LT, a, b)
#define le(code, a, b) BINARY(code, OP_LE, a, b)
#define gt(code, a, b) BINARY(code, OP_GT, a, b)
#define ge(code, a, b) BINARY(code, OP_GE, a, b)

// On bools. Both operands are always computed.
#define both(code, a, b) BINARY(code, OP_AND, a, b)
#define either(code, a, b) BINARY(code, OP_OR, a, b)
#define is_false(code, a) UNARY(code, OP_NOT, a)
// condition ? a : b
#define choose(code, condition, a, b)                                                              \
  RESULT(code, choose_operand(BUILDER(code), OPERANDS_3(code, condition, a, b)))

// Casts, which also make literals: `i32(k, 0)`. A Host is cast before it is passed to a kernel.
#define cast(code, a, scalar) RESULT(code, cast_operand(BUILDER(code), OPERAND(code, a), scalar))
#define boolean(code, a) cast(code, a, SCALAR_BOOL)
#define i32(code, a) cast(code, a, SCALAR_I32)
#define u32(code, a) cast(code, a, SCALAR_U32)
#define i64(code, a) cast(code, a, SCALAR_I64)
#define u64(code, a) cast(code, a, SCALAR_U64)
// An i32 that is not negative as an i64, which takes no instruction.
#define widen(code, a) i64(code, u32(code, a))
#define bitcast(code, a, scalar) RESULT(code, emit_bitcast(BUILDER(code), VALUE(code, a), scalar))

// For a count that is not negative and a positive divisor.
#define divide_up(code, count, divisor)                                                            \
  RESULT(code, divide_operands_up(BUILDER(code), OPERANDS_2(code, count, divisor)))
#define clamp(code, a, low, high) min(code, max(code, a, low), high)
// Whether 0 <= index < size, for i64 values and a size that is not negative.
#define in_range(code, index, size)                                                                \
  RESULT(code, operand_in_range(BUILDER(code), OPERANDS_2(code, index, size)))
// Of a list of i64 values, which are Hosts in host code; 1 for none.
#define product(code, factors) RESULT(code, emit_product(BUILDER(code), VALUE_LIST(code, factors)))

// Powers of two, for i32 and i64 values.
#define is_multiple(code, a, power) eq(code, bit_and(code, a, (int64_t)(power) - 1), 0)
#define round_down(code, a, power) bit_and(code, a, -(int64_t)(power))
#define round_up(code, a, power) round_down(code, add(code, a, (int64_t)(power) - 1), power)
#define power_of_two(code, log2) shl(code, 1, log2)
// A number whose lowest `count` bits are set.
#define low_mask(code, count) sub(code, power_of_two(code, count), 1)
// The least e with 2^e >= a.
#define log2_up(code, a) RESULT(code, emit_log2_up(BUILDER(code), VALUE(code, a)))
// The logarithm of the most lanes, a power of two from 1 to 32, that do not exceed this i64.
#define lanes_log2_within(code, a) sub(code, 63, UNARY(code, OP_CLZ, clamp(code, a, 1, WARP_SIZE)))

// Any other scalar op of ir/ops.h, such as UNARY(k, OP_POPC, bits).
#define UNARY(code, opcode, a) RESULT(code, emit_unary(BUILDER(code), opcode, VALUE(code, a)))
#define BINARY(code, opcode, a, b)                                                                 \
  RESULT(code, combine_operands(BUILDER(code), opcode, OPERANDS_2(code, a, b)))

// The rest is how the words above tell their arguments apart.

typedef struct {
  Value *value;
  Kernel *importer; // If not null, `value` is the host's, and this kernel uses it.
  bool is_integer;
  int64_t integer;
} ScalarOperand;

// Neither is defined. Each is chosen for a value on the wrong side, and names the mistake in the C
// compiler's message.
void device_value_in_host_code(void);
void host_value_outside_host_code_or_kernel(void);

// clang-format off
#define OPERAND(code, a)                                                                           \
  _Generic((a),                                                                                    \
    Value *: _Generic((code), HostCode *: device_value_in_host_code, default: value_operand),      \
    Host: _Generic((code), HostCode *: host_operand, Kernel *: imported_operand,                   \
                   default: host_value_outside_host_code_or_kernel),                               \
    size_t: size_operand,                                                                          \
    default: integer_operand)(code, a)
#define BUILDER(code)                                                                              \
  _Generic((code), HostCode *: host_builder, Kernel *: kernel_builder, Builder *: same_builder)(code)
#define RESULT(code, value) _Generic((code), HostCode *: as_host, default: same_value)(value)
#define VALUE_LIST(code, list) _Generic((code), HostCode *: values_of, default: same_values)(list)
// clang-format on

#define VALUE(code, a) operand_value(BUILDER(code), OPERAND(code, a), NULL)
#define OPERANDS_2(code, a, b) ((ScalarOperand[]){OPERAND(code, a), OPERAND(code, b)})
#define OPERANDS_3(code, a, b, c)                                                                  \
  ((ScalarOperand[]){OPERAND(code, a), OPERAND(code, b), OPERAND(code, c)})

ScalarOperand value_operand(void *code, Value *value);
ScalarOperand host_operand(HostCode *host, Host value);
ScalarOperand imported_operand(Kernel *k, Host value);
ScalarOperand integer_operand(void *code, int64_t integer);
ScalarOperand size_operand(void *code, size_t size);
// An integer takes the type of `beside`, which may be null.
Value *operand_value(Builder *builder, ScalarOperand operand, const Value *beside);

Builder *host_builder(HostCode *host);
Builder *kernel_builder(Kernel *k);
Builder *same_builder(Builder *builder);
Host as_host(Value *value);
Value *same_value(Value *value);
Values same_values(Values values);

Value *combine_operands(Builder *builder, Opcode code, const ScalarOperand operands[2]);
Value *choose_operand(Builder *builder, const ScalarOperand operands[3]);
Value *divide_operands_up(Builder *builder, const ScalarOperand operands[2]);
Value *operand_in_range(Builder *builder, const ScalarOperand operands[2]);
Value *cast_operand(Builder *builder, ScalarOperand operand, Scalar scalar);
Value *emit_log2_up(Builder *builder, Value *count);

#endif
