#include "ir/analysis/formula.h"

#include "support/floats.h"

enum {
  // A longer formula is settled, so that products of sums stay small.
  MAX_TERMS = 12,
};

// Adding this to an f64 below 2^51, and taking it away again, rounds to the nearest integer. Unlike
// `ceil`, that needs no call on any host.
static const double ROUNDING_BIAS = 0x1.8p52;
static const double NEARLY_HALF = 0.499;

static Value *literal_f64(const Algebra *algebra, double number) {
  return module_literal(algebra->builder->module, SCALAR_F64,
                        float_from_double(SCALAR_F64, number));
}

static Monomial *find_term(Formula formula, Values factors) {
  for (size_t i = 0; i < formula.count; i++) {
    if (values_equal(formula.at[i].factors, factors)) {
      return &formula.at[i];
    }
  }
  return NULL;
}

static double scale_of(Formula formula, Values factors) {
  const Monomial *term = find_term(formula, factors);
  return term ? term->scale : 0;
}

// The sum must be one that is being built, since its terms change in place.
static void add_term(const Algebra *algebra, Formula *sum, Monomial term) {
  Monomial *like = find_term(*sum, term.factors);
  if (like) {
    like->scale += term.scale;
  } else if (term.scale > 0) {
    VECTOR_PUSH(algebra->arena, sum, term);
  }
}

static Formula of_term(const Algebra *algebra, Monomial term) {
  Formula formula = {0};
  add_term(algebra, &formula, term);
  return formula;
}

static Formula kept_short(const Algebra *algebra, Formula formula) {
  return formula.count > MAX_TERMS ? formula_settle(algebra, formula) : formula;
}

Formula formula_number(const Algebra *algebra, double number) {
  return of_term(algebra, (Monomial){.scale = number});
}

Formula formula_of(const Algebra *algebra, Value *quantity) {
  if (quantity->kind == VALUE_LITERAL) {
    Value *number = emit_cast(algebra->builder, quantity, SCALAR_F64);
    return formula_number(algebra, float_to_double(SCALAR_F64, number->bits));
  }
  return of_term(algebra, (Monomial){1, values_copy(algebra->arena, VALUES(quantity))});
}

Formula formula_add(const Algebra *algebra, Formula first, Formula second) {
  Formula sum = {0};
  for (size_t i = 0; i < first.count + second.count; i++) {
    add_term(algebra, &sum, i < first.count ? first.at[i] : second.at[i - first.count]);
  }
  return kept_short(algebra, sum);
}

static Values merge_factors(Arena *arena, Values first, Values second) {
  Values merged = NO_VALUES;
  while (first.count > 0 || second.count > 0) {
    bool is_first = second.count == 0 || (first.count > 0 && first.at[0]->id < second.at[0]->id);
    values_append(arena, &merged, values_take(is_first ? &first : &second, 1));
  }
  return merged;
}

Formula formula_multiply(const Algebra *algebra, Formula first, Formula second) {
  Formula product = {0};
  for (size_t i = 0; i < first.count; i++) {
    for (size_t j = 0; j < second.count; j++) {
      Values factors = merge_factors(algebra->arena, first.at[i].factors, second.at[j].factors);
      add_term(algebra, &product, (Monomial){first.at[i].scale * second.at[j].scale, factors});
    }
  }
  return kept_short(algebra, product);
}

Formula formula_plus(const Algebra *algebra, Formula formula, double number) {
  return formula_add(algebra, formula, formula_number(algebra, number));
}

Formula formula_times(const Algebra *algebra, Formula formula, double number) {
  return formula_multiply(algebra, formula, formula_number(algebra, number));
}

Formula formula_envelope(const Algebra *algebra, Formula first, Formula second) {
  Formula excess = {0};
  for (size_t i = 0; i < second.count; i++) {
    Monomial term = second.at[i];
    term.scale -= scale_of(first, term.factors);
    add_term(algebra, &excess, term);
  }
  return formula_add(algebra, first, excess);
}

// Whether the first is at least the second, term by term, and so for all sizes.
static bool covers(Formula first, Formula second) {
  for (size_t i = 0; i < second.count; i++) {
    if (scale_of(first, second.at[i].factors) < second.at[i].scale) {
      return false;
    }
  }
  return true;
}

Formula formula_divide(const Algebra *algebra, Formula dividend, Formula divisor) {
  Value *inverse = emit_binary(algebra->builder, OP_DIV, literal_f64(algebra, 1),
                               emit_formula(algebra, divisor));
  return formula_multiply(algebra, dividend, formula_of(algebra, inverse));
}

// A comparison and a select are one instruction on the host, where `min` and `max` take several to
// deal with NaN.
static Formula emit_extreme(const Algebra *algebra, Opcode beats, Formula first, Formula second) {
  Value *left = emit_formula(algebra, first);
  Value *right = emit_formula(algebra, second);
  Value *is_left = emit_binary(algebra->builder, beats, left, right);
  return formula_of(algebra, emit_select(algebra->builder, is_left, left, right));
}

Formula formula_max(const Algebra *algebra, Formula first, Formula second) {
  if (covers(first, second) || covers(second, first)) {
    return covers(first, second) ? first : second;
  }
  return emit_extreme(algebra, OP_GT, first, second);
}

Formula formula_min(const Algebra *algebra, Formula first, Formula second) {
  if (covers(first, second) || covers(second, first)) {
    return covers(first, second) ? second : first;
  }
  return emit_extreme(algebra, OP_LT, first, second);
}

Formula formula_round_up(const Algebra *algebra, Formula formula) {
  Builder *builder = algebra->builder;
  Value *raised = emit_formula(algebra, formula_plus(algebra, formula, NEARLY_HALF));
  Value *bias = literal_f64(algebra, ROUNDING_BIAS);
  return formula_of(algebra, emit_sub(builder, emit_add(builder, raised, bias), bias));
}

Formula formula_select(const Algebra *algebra, Value *condition, Formula if_true,
                       Formula if_false) {
  if (condition->kind == VALUE_LITERAL) {
    return condition->bits ? if_true : if_false;
  }
  Value *first = emit_formula(algebra, if_true);
  Value *second = emit_formula(algebra, if_false);
  return formula_of(algebra, emit_select(algebra->builder, condition, first, second));
}

Value *emit_at_most(const Algebra *algebra, Formula first, Formula second) {
  if (covers(second, first)) {
    return literal_bool(algebra->builder, true);
  }
  Value *left = emit_formula(algebra, first);
  return emit_binary(algebra->builder, OP_LE, left, emit_formula(algebra, second));
}

// The scale comes last, so that terms with the same first factors share their products.
static Value *emit_term(const Algebra *algebra, Monomial term) {
  Builder *builder = algebra->builder;
  Value *product = NULL;
  for (size_t i = 0; i < term.factors.count; i++) {
    Value *factor = emit_cast(builder, term.factors.at[i], SCALAR_F64);
    product = product ? emit_mul(builder, product, factor) : factor;
  }
  if (product && term.scale == 1) {
    return product;
  }
  Value *scale = literal_f64(algebra, term.scale);
  return product ? emit_mul(builder, product, scale) : scale;
}

Value *emit_formula(const Algebra *algebra, Formula formula) {
  Value *sum = formula.count > 0 ? emit_term(algebra, formula.at[0]) : literal_f64(algebra, 0);
  for (size_t i = 1; i < formula.count; i++) {
    sum = emit_add(algebra->builder, sum, emit_term(algebra, formula.at[i]));
  }
  return sum;
}

Formula formula_settle(const Algebra *algebra, Formula formula) {
  return formula_of(algebra, emit_formula(algebra, formula));
}

bool formula_is_number(Formula formula) {
  return formula.count == 0 || (formula.count == 1 && formula.at[0].factors.count == 0);
}

double formula_constant(Formula formula) {
  return scale_of(formula, NO_VALUES);
}
