// Gives a reduction over several axes one form, however it is spelled: a segreduce over the product
// of their sizes, whose body splits the index into digits (ir/analysis/digits.h).
//
//   sum(map(xs) |row| { sum(row) })
//   sum(reshape(xs; shape: -1))              =>    segreduce(n * m) |p| { yield xs[p / m, p % m] }
//   sum(reshape(transpose(xs); shape: -1))
//
// nested.c joins nests, across.c makes a nest of reductions along axes that lie apart, reshapes.c
// reads through the reshapes that the simplifier leaves, and order.c puts the digits in the order
// of memory.
#include "passes/join/join.h"

#include "passes/common/simplify/simplify.h"
#include "passes/passes.h"

Values emit_digits(Builder *builder, Arena *arena, Value *index, Values sizes) {
  Values digits = values_repeat(arena, index, sizes.count);
  for (size_t k = 1; k < sizes.count; k++) {
    Value *divisor = emit_product(builder, values_drop(sizes, k));
    divisor = k + 1 < sizes.count ? emit_immediate(builder, OP_MAX, divisor, 0) : divisor;
    digits.at[k] = emit_binary(builder, OP_REM, digits.at[k - 1], divisor);
    digits.at[k - 1] = emit_binary(builder, OP_DIV, digits.at[k - 1], divisor);
  }
  return digits;
}

void pass_join(Pass *pass, Function *function) {
  if (resolve_transposed_reshapes(pass, function)) {
    simplify_function(function, pass->scratch);
  }
  for (size_t round = 0; round < MAX_SOURCE_RANK && (join_nested_reductions(pass, function) ||
                                                     move_totals_to_readers(pass, function));
       round++) {
    simplify_function(function, pass->scratch);
  }
  if (order_digits(pass, function)) {
    simplify_function(function, pass->scratch);
  }
}
