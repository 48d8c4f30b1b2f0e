// The sizes in an estimate. Code often computes its own, which are not at hand before it runs. So
// their arithmetic is repeated, once with every counter at its start and once at its end:
//
//   for(k) |i| {                    i is 0, and then k - 1
//     segreduce(sub(m, i)) ...      the size is the mean of m and m - k + 1
//   }
#include "ir/analysis/estimate.h"

#include "ir/analysis/counterparts.h"

enum {
  NOMINAL_ITERATIONS = 16,
  // The most ops that are followed back from a size.
  MAX_CHAIN = 200,
};

// A scalar at the start and at the end. Both are null if the data decide it.
typedef struct {
  Value *at[2];
  bool is_certain;
} Ends;

static Ends steady(Value *value) {
  return (Ends){{value, value}, .is_certain = true};
}

static Ends as_guess(Ends ends) {
  ends.is_certain = false;
  return ends;
}

static bool is_steady(Ends ends) {
  return ends.at[0] && ends.at[0] == ends.at[1];
}

static Ends remember(Estimator *estimator, const Value *scalar, Ends ends) {
  Ends *kept = ARENA_NEW(estimator->algebra.arena, Ends);
  *kept = ends;
  map_put(&estimator->typical, scalar, kept);
  return ends;
}

void estimator_assume(Estimator *estimator, const Value *integer, Value *value) {
  remember(estimator, integer, steady(value));
}

static Ends find_ends(Estimator *estimator, Value *scalar, size_t chain);

static Ends ends_below(Builder *builder, Value *limit) {
  if (!limit) {
    return (Ends){0};
  }
  Value *last = emit_immediate(builder, OP_SUB, emit_immediate(builder, OP_MAX, limit, 1), 1);
  return (Ends){.at = {literal_integer(builder, limit->type.scalar, 0), last}};
}

// The host may run a division that the program never gets to, so its divisor is kept from 0.
static Value *repeat_scalar_op(Builder *builder, const Op *op, Values operands) {
  Scalar scalar = operands.at[0]->type.scalar;
  if (op->code == OP_CAST || op->code == OP_BITCAST) {
    Value *type = module_type(builder->module, op->results.at[0]->type.scalar);
    return emit_with(builder, op->code, operands, LABEL_TO, VALUES(type));
  }
  if (op_has_trait(op, TRAIT_DIVIDES) && scalar_is(scalar, CLASS_INTEGER)) {
    operands.at[1] = emit_immediate(builder, OP_MAX, operands.at[1], 1);
  }
  return emit(builder, op->code, operands);
}

// A remainder of what varies may be anything up to its other operand, and so may a minimum of what
// is unknown. A select is then an arm that is known. A difference takes opposite ends, or the size
// of a slice between two unknown places would come to 0.
static Ends ends_of_result(Estimator *estimator, const Op *op, size_t chain) {
  Builder *builder = estimator->algebra.builder;
  Values inputs = op_inputs(op);
  bool is_integer = scalar_is(inputs.at[0]->type.scalar, CLASS_INTEGER);
  bool is_remainder = is_integer && (op->code == OP_REM || op->code == OP_MOD);
  if (op_has_trait(op, TRAIT_LIBRARY) && !is_remainder) {
    return (Ends){0};
  }
  Ends operands[3] = {0};
  bool are_known = true;
  bool are_steady = true;
  bool are_certain = true;
  for (size_t i = 0; i < inputs.count; i++) {
    operands[i] = find_ends(estimator, inputs.at[i], chain + 1);
    are_known &= operands[i].at[0] != NULL;
    are_steady &= is_steady(operands[i]);
    are_certain &= operands[i].is_certain;
  }
  if (is_remainder && !are_steady) {
    return ends_below(builder, operands[1].at[1]);
  }
  if (!are_known && op->code == OP_MIN) {
    Value *limit = operands[!operands[0].at[0]].at[1];
    return (Ends){.at = {limit ? literal_integer(builder, limit->type.scalar, 0) : NULL, limit}};
  }
  if (!are_known) {
    return op->code == OP_SELECT ? as_guess(operands[operands[1].at[0] ? 1 : 2]) : (Ends){0};
  }
  if (op->code == OP_SUB) {
    operands[1] = (Ends){.at = {operands[1].at[1], operands[1].at[0]}};
  }
  Ends result = {.is_certain = are_certain};
  for (size_t end = 0; end < 2; end++) {
    Values known = values_slice(
        VALUES(operands[0].at[end], operands[1].at[end], operands[2].at[end]), 0, inputs.count);
    result.at[end] = end > 0 && are_steady ? result.at[0] : repeat_scalar_op(builder, op, known);
  }
  return result;
}

// For what a branch gives, that of its first arm. For a size that a loop carries, its initial one.
// Otherwise null: a scalar that a loop carries may become anything.
static Value *first_source(const Value *value) {
  const Op *op = decider_of(value);
  if (op && op->code == OP_IF) {
    return counterpart(value, op->regions.at[0]->yields);
  }
  return op && value->kind == VALUE_SIZE ? counterpart(value, loop_inits(op)) : NULL;
}

static bool is_at_hand(const Estimator *estimator, const Value *scalar) {
  const Op *subject = estimator->subject;
  if (scalar->kind == VALUE_LITERAL || estimator->is_numeric) {
    return scalar->kind == VALUE_LITERAL;
  }
  return !subject || (!value_is_inside_op(scalar, subject) && value_binder(scalar)->op != subject);
}

// What stands for a value that is at hand, where the cursor is.
static Value *taken_in(Estimator *estimator, Value *scalar) {
  Builder *builder = estimator->algebra.builder;
  if (scalar->kind == VALUE_LITERAL) {
    return module_literal(builder->module, scalar->type.scalar, scalar->bits);
  }
  scalar = estimator->rewriter ? rewritten(estimator->rewriter, scalar) : scalar;
  if (!estimator->is_in_function) {
    return scalar;
  }
  VECTOR_PUSH(estimator->algebra.arena, &estimator->arguments, scalar);
  Value *parameter = function_add_parameter(builder, builder->region->function, scalar->type);
  if (scalar->kind == VALUE_SIZE) {
    map_put(&estimator->clamped, parameter, parameter);
  }
  return parameter;
}

Value *ask_device(const Estimator *estimator, Opcode code) {
  Builder *builder = estimator->algebra.builder;
  int64_t nominal = code == OP_MULTIPROCESSORS ? NOMINAL_MULTIPROCESSORS : NOMINAL_SHARED_LIMIT;
  return estimator->is_numeric ? literal_i64(builder, nominal) : emit(builder, code, NO_VALUES);
}

static Ends work_out(Estimator *estimator, Value *scalar, size_t chain) {
  if (is_at_hand(estimator, scalar)) {
    return steady(taken_in(estimator, scalar));
  }
  if (chain > MAX_CHAIN) {
    return (Ends){0};
  }
  if (counter_limit(scalar)) {
    Value *limit = find_ends(estimator, counter_limit(scalar), chain + 1).at[1];
    return ends_below(estimator->algebra.builder, limit);
  }
  // Other passes' choices by cost ask about the device too.
  if (value_defined_by(scalar, OP_MULTIPROCESSORS) || value_defined_by(scalar, OP_SHARED_LIMIT)) {
    return steady(ask_device(estimator, scalar->op->code));
  }
  if (scalar->op && opcode_is_scalar(scalar->op->code)) {
    return ends_of_result(estimator, scalar->op, chain);
  }
  const Op *op = scalar->op;
  Value *source = op && op->code == OP_TUNING ? op->operands.at[0] : first_source(scalar);
  return source ? as_guess(find_ends(estimator, source, chain + 1)) : (Ends){0};
}

static Ends find_ends(Estimator *estimator, Value *scalar, size_t chain) {
  const Ends *known = map_get(&estimator->typical, scalar);
  return known ? *known : remember(estimator, scalar, work_out(estimator, scalar, chain));
}

Value *typical_value(Estimator *estimator, Value *scalar) {
  Ends ends = find_ends(estimator, scalar, 0);
  return is_steady(ends) ? ends.at[0] : NULL;
}

bool estimator_knows(Estimator *estimator, Value *scalar) {
  return find_ends(estimator, scalar, 0).is_certain;
}

// One quantity stands for each count wherever it is used, so that like terms meet.
static Formula not_below_zero(Estimator *estimator, Value *count) {
  Value *clamped = count->kind == VALUE_SIZE ? count : map_get(&estimator->clamped, count);
  if (!clamped) {
    clamped = emit_immediate(estimator->algebra.builder, OP_MAX, count, 0);
    map_put(&estimator->clamped, count, clamped);
  }
  return formula_of(&estimator->algebra, clamped);
}

static Formula count_at(Estimator *estimator, Value *count, size_t end, double nominal) {
  // Taking a product apart lets terms meet too, and gives each unknown factor the nominal size.
  const Op *product = value_defined_by(count, OP_MUL);
  if (product && product->operands.at[0]->kind == VALUE_SIZE) {
    Formula first = count_at(estimator, product->operands.at[0], end, nominal);
    Formula second = count_at(estimator, product->operands.at[1], end, nominal);
    return formula_multiply(&estimator->algebra, first, second);
  }
  Value *value = find_ends(estimator, unclamped(count), 0).at[end];
  estimator->has_guessed |= !value;
  return value ? not_below_zero(estimator, value) : formula_number(&estimator->algebra, nominal);
}

static Formula mean_product(Estimator *estimator, Values counts, double nominal) {
  const Algebra *a = &estimator->algebra;
  Formula mean = {0};
  for (size_t end = 0; end < 2; end++) {
    Formula half = formula_number(a, 0.5);
    for (size_t i = 0; i < counts.count; i++) {
      half = formula_multiply(a, half, count_at(estimator, counts.at[i], end, nominal));
    }
    mean = formula_add(a, mean, half);
  }
  return mean;
}

Formula estimate_points(Estimator *estimator, Values sizes) {
  return mean_product(estimator, sizes, estimator->nominal_size);
}

Formula estimate_size(Estimator *estimator, Value *size) {
  return estimate_points(estimator, VALUES(size));
}

Formula estimate_bytes(Estimator *estimator, const Value *array) {
  return formula_times(&estimator->algebra, estimate_points(estimator, array->type.sizes),
                       (double)scalar_bytes(array->type.scalar));
}

Formula estimate_iterations(Estimator *estimator, const Op *loop) {
  estimator->has_guessed |= loop->code == OP_WHILE;
  return loop->code == OP_FOR ? mean_product(estimator, op_inputs(loop), NOMINAL_ITERATIONS)
                              : formula_number(&estimator->algebra, NOMINAL_ITERATIONS);
}
