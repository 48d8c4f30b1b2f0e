// The vocabulary that the type rules are written in.
#ifndef HEDDLE_IR_TYPING_CHECKER_H
#define HEDDLE_IR_TYPING_CHECKER_H

#include "ir/typing.h"

typedef struct {
  Arena *arena;
  const Op *op;
  Status blame;
  Typing typing;
} Checker;

#define ANY_COUNT SIZE_MAX

_Noreturn void type_error(const Checker *checker, const char *format, ...) PRINTF_LIKE(2);

// Each of these returns the operands after a label, having checked them. Without a count there
// must be exactly one.
Values expect_count(const Checker *checker, Label label, size_t count);
Values expect_some(const Checker *checker, Label label);
// Scalars or arrays that a program can compute with.
Values expect_data(const Checker *checker, Label label, size_t count);
// At least one array.
Values expect_arrays(const Checker *checker, Label label);
Value *expect_array(const Checker *checker, Label label);
Values expect_scalars(const Checker *checker, Label label, size_t count, ScalarClass classes);
Values expect_all(const Checker *checker, Label label, size_t count, Scalar scalar);
// Scalars of exactly these types.
void expect_signature(const Checker *checker, Label label, const Scalar *scalars, size_t count);
// At least one i64.
Values expect_shape(const Checker *checker, Label label);
// A literal i64 from `least` to `most`.
int64_t expect_literal(const Checker *checker, Label label, const Value *value, int64_t least,
                       int64_t most);
Scalar expect_type(const Checker *checker, Label label, ScalarClass classes);
// The start, axes and steps of a window onto the array that has this many axes.
void expect_window(const Checker *checker, const Value *array, size_t rank);
void expect_string(const Checker *checker, Label label);

#define EXPECT_SIGNATURE(checker, label, ...)                                                      \
  expect_signature(checker, label, (const Scalar[]){__VA_ARGS__},                                  \
                   sizeof((const Scalar[]){__VA_ARGS__}) / sizeof(Scalar))

void agree(Checker *checker, Value *expected, Value *actual);
// The same scalar type and rank. agree_type also makes the sizes agree.
void expect_like(const Checker *checker, Label label, const Value *value, Type type);
void agree_type(Checker *checker, Label label, const Value *value, Type type);
// Arrays that must have one length, which it returns.
Value *agree_length(Checker *checker, Values arrays);

Types types_of(const Checker *checker, Values values);
Types row_types(const Checker *checker, Values arrays, size_t axes);
Types index_types(const Checker *checker, size_t count);
Types types_concat(const Checker *checker, Types first, Types second);
// The same scalar type, with this many sizes that the result owns.
Type type_unsized(const Checker *checker, Scalar scalar, size_t rank);

// States the op's next region. Returns it, its yields checked, or null if it is not built yet.
const Region *expect_region(Checker *checker, Types parameters, Types yields, bool is_open);
// A region |leading..., a..., b...| that yields the operands' types.
void expect_operator(Checker *checker, Types leading, Types operands);

void give(Checker *checker, Type type);
void give_all(Checker *checker, Types types);
void give_scalar(Checker *checker, Scalar scalar);

// The rules, by family.
void type_common_op(Checker *checker);
void type_array_op(Checker *checker);
void type_parallel_op(Checker *checker);
void type_kernel_op(Checker *checker);

#endif
