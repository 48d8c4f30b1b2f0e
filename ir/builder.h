// Builds IR at a cursor. Any op is built in the same three steps:
//
//   Op *scan = op_begin(builder, OP_SCAN, inputs);
//   op_add(builder->module, scan, LABEL_INIT, neutral);
//   Values operands = region_begin(builder, scan);
//   region_end(builder, VALUES(emit_add(builder, operands.at[0], operands.at[1])));
//   Values results = op_end(builder, scan);
//
// An op joins its region only at op_end. Until then, what is emitted into that region lands before
// it, which is how a pass hoists code while it rebuilds a body.
//
// C leaves the order of arguments open, so use at most one emitting call in an argument list.
#ifndef HEDDLE_IR_BUILDER_H
#define HEDDLE_IR_BUILDER_H

#include "ir/ir.h"

typedef struct {
  Module *module;
  Region *region;
  Op *before;            // Null for the end of the region.
  Attributes attributes; // What new ops start with.
  Values guards;         // The same, for the ops that have a use for guards.
  // For front ends: a type error is the program's fault, not heddle's, and literal sizes that must
  // agree and do not are one.
  bool is_front_end;
  // An i64 still depends on all that it is computed from: x * 0 and x - x are not folded.
  bool keeps_dependences;
} Builder;

Builder builder_before(Module *module, Op *op);
Builder builder_at_end(Module *module, Region *region);
// The same builder, before all the code of its function.
Builder builder_at_start(const Builder *builder);

// The op just before the cursor, or null.
Op *builder_previous(const Builder *builder);

// Adds a function, and moves the cursor to its empty body. Its yields are set by region_end.
Function *function_begin(Builder *builder, const char *name, Level level);
// Each of these owns the sizes that are null in `type`.
Value *function_add_parameter(Builder *builder, Function *function, Type type);
Value *function_add_result(Builder *builder, Function *function, Type type);

Op *op_begin(Builder *builder, Opcode code, Values inputs);
// Checks the operands, adds the op's next region, moves the cursor into it, and returns its
// parameters. A loop's parameters have their initial values' sizes, and so must what the body
// yields; for a size that may change, call value_own_size in each of the loop's regions.
Values region_begin(Builder *builder, Op *op);
// Sets the yields, and moves the cursor back to where the region's op began.
void region_end(Builder *builder, Values yields);
// Checks the op, gives it results, and inserts it, exactly as it is.
Values op_end(Builder *builder, Op *op);

// The rest are shorthands. They fold constants and identities, so they may emit nothing.

Value *literal_integer(Builder *builder, Scalar scalar, int64_t integer);
Value *literal_i64(Builder *builder, int64_t integer);
Value *literal_i32(Builder *builder, int64_t integer);
Value *literal_bool(Builder *builder, bool truth);
Value *literal_string(Builder *builder, const char *text);
// A 0 of each value's scalar type.
Values literal_zeros(Builder *builder, Values like);

// Any op with no labels and no regions. Returns its first result, or null if it has none.
Value *emit(Builder *builder, Opcode code, Values inputs);
// The same with one label.
Value *emit_with(Builder *builder, Opcode code, Values inputs, Label label, Values labelled);
Value *emit_unary(Builder *builder, Opcode code, Value *operand);
Value *emit_binary(Builder *builder, Opcode code, Value *left, Value *right);
Value *emit_add(Builder *builder, Value *left, Value *right);
Value *emit_sub(Builder *builder, Value *left, Value *right);
Value *emit_mul(Builder *builder, Value *left, Value *right);
Value *emit_and(Builder *builder, Value *left, Value *right);
Value *emit_or(Builder *builder, Value *left, Value *right);
// The right operand is a literal of the left one's type.
Value *emit_immediate(Builder *builder, Opcode code, Value *left, int64_t right);
Value *emit_select(Builder *builder, Value *condition, Value *if_true, Value *if_false);
// One select for each pair.
Values emit_selects(Builder *builder, Value *condition, Values if_true, Values if_false);
Value *emit_cast(Builder *builder, Value *operand, Scalar to);
Value *emit_bitcast(Builder *builder, Value *operand, Scalar to);
// Of i64 values; 1 for none.
Value *emit_product(Builder *builder, Values factors);
// For a count that is not negative and a positive divisor.
Value *emit_divide_up(Builder *builder, Value *count, Value *divisor);
// Whether 0 <= index < size, for i64 values and a size that is not negative.
Value *emit_in_range(Builder *builder, Value *index, Value *size);
// The same for each index and the size at its position.
Value *emit_all_in_range(Builder *builder, Values indices, Values sizes);
// Gives null if the condition is the literal `true`.
Op *emit_check(Builder *builder, Value *condition, Values message);
Value *emit_tuning(Builder *builder, const char *name, Value *fallback);

Value *emit_index(Builder *builder, Value *array, Values indices);
// Begins an accumulator whose bins have `rank` indices. With `inits`, it still lacks its operator.
Op *open_begin(Builder *builder, Values destinations, size_t rank, Values inits);
// One that has no operator.
Value *emit_open(Builder *builder, Values destinations, size_t rank);
Values emit_close(Builder *builder, Value *accumulator);
void emit_contribute(Builder *builder, Value *accumulator, Values indices, Values values);
Value *emit_scratch(Builder *builder, Type type);

// The operands of `view`, and but for the shape those of `update_view`.
typedef struct {
  Values start;
  Values shape;
  Values axes;
  Values step;
} Window;

Window op_window(const Op *op);
// The window onto what is left after fixing the leading indices. With none, the whole array.
Window window_of_row(Builder *builder, const Value *array, Values indices);
// Begins a `view` or a `take`, or an `update_view` or a `put` that still lacks its value.
Op *window_op_begin(Builder *builder, Opcode code, Value *array, Window window);
Value *emit_view(Builder *builder, Value *array, Window window);
// The array under other sizes, which are no larger than its own.
Value *emit_with_shape(Builder *builder, Value *array, Values shape);
Value *emit_update_view(Builder *builder, Value *array, Window window, Value *value);
// An accumulator that lends windows of the array to threads, and the two ops on it.
Value *emit_open_to_lend(Builder *builder, Value *array);
Value *emit_take(Builder *builder, Value *accumulator, Window window);
void emit_put(Builder *builder, Value *accumulator, Window window, Value *value);
// Read or replace an element or a row, with the ops that the segop level has for each.
Value *emit_row(Builder *builder, Value *array, Values indices);
Value *emit_update_row(Builder *builder, Value *array, Values indices, Value *value);

// if_begin, the first arm, if_else, the second arm, body_end. if_end_void closes one that has
// neither results nor a second arm.
Op *if_begin(Builder *builder, Value *condition);
void if_else(Builder *builder, Op *branch, Values yields);
// Opens a loop's body, whose parameters are the counter and then the carried values.
Op *for_begin(Builder *builder, Value *count, Values inits);
// Opens a segmap's body, whose parameters are the indices.
Op *segmap_begin(Builder *builder, Values sizes);
// Ends the last region of the op that the cursor is in, and then that op.
Values body_end(Builder *builder, Values yields);
void if_end_void(Builder *builder, Op *branch);

#endif
