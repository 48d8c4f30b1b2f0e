// What each scalar op computes. The interpreter and the constant folder share it.
#ifndef HEDDLE_IR_SCALAR_H
#define HEDDLE_IR_SCALAR_H

#include "ir/ops.h"

// `type` is the first operand's type, and `to` the target of a cast. Returns false, for an integer
// division by zero, where there is no result.
bool scalar_evaluate(Opcode code, Scalar type, Scalar to, const uint64_t *operands,
                     uint64_t *result);
// Whether math libraries may differ in the last bits of the op's result, for operands of the type.
bool scalar_op_is_approximate(Opcode code, Scalar type);

#endif
