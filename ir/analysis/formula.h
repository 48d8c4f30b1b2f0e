// Formulas of the sizes, for estimates of cost. A formula is a polynomial, such as 12*n*m + 40*n,
// in quantities that are not negative. Sums and products are worked out while compiling, so little
// is left for the host to evaluate. What is no polynomial, such as a maximum, becomes code at the
// builder's cursor, and its result is one more quantity.
//
// Literals fold. So the formula of sizes that are all known is a number, and emits nothing.
#ifndef HEDDLE_IR_ANALYSIS_FORMULA_H
#define HEDDLE_IR_ANALYSIS_FORMULA_H

#include "ir/builder.h"

typedef struct {
  double scale;   // Positive.
  Values factors; // Integers or f64, in order of creation.
} Monomial;

// No two terms have the same factors. The formula of 0 has no terms.
typedef VECTOR(Monomial) Formula;

// Where formulas are kept, and where their code goes.
typedef struct {
  Builder *builder;
  Arena *arena;
} Algebra;

Formula formula_number(const Algebra *algebra, double number);
// An integer or an f64 that is not negative.
Formula formula_of(const Algebra *algebra, Value *quantity);

Formula formula_add(const Algebra *algebra, Formula first, Formula second);
Formula formula_multiply(const Algebra *algebra, Formula first, Formula second);
// The formula plus a number, and times one.
Formula formula_plus(const Algebra *algebra, Formula formula, double number);
Formula formula_times(const Algebra *algebra, Formula formula, double number);
// The greater of each term, which is at least the maximum and at most the sum.
Formula formula_envelope(const Algebra *algebra, Formula first, Formula second);

// These emit code, unless the answer is the same for all sizes.

// The divisor must be positive.
Formula formula_divide(const Algebra *algebra, Formula dividend, Formula divisor);
Formula formula_max(const Algebra *algebra, Formula first, Formula second);
Formula formula_min(const Algebra *algebra, Formula first, Formula second);
Formula formula_round_up(const Algebra *algebra, Formula formula);
Formula formula_select(const Algebra *algebra, Value *condition, Formula if_true, Formula if_false);
// A bool: whether the first is no greater than the second.
Value *emit_at_most(const Algebra *algebra, Formula first, Formula second);
// An f64.
Value *emit_formula(const Algebra *algebra, Formula formula);
// The same value as a single quantity, so that what uses it does not multiply it out.
Formula formula_settle(const Algebra *algebra, Formula formula);

bool formula_is_number(Formula formula);
// Its constant term, which is its value if it is a number.
double formula_constant(Formula formula);

#endif
