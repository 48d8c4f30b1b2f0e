#include "ir/analysis/affine.h"

enum {
  // A value whose form would be larger is a variable.
  MAX_TERMS = 32,
  MAX_FACTORS = 16,
  LAST_INDEX_BIT = 63,
};

typedef struct {
  AffineForm form; // Has no items, not even room for any, if the value is a variable.
  Motion motion;
} AffineFacts;

// Arithmetic on forms.

static AffineForm form_of_term(Arena *arena, AffineTerm term) {
  AffineForm form = {ARENA_NEW(arena, AffineTerm), term.scale != 0, 1};
  form.at[0] = term;
  return form;
}

// At most one of the terms has a variable.
static AffineTerm multiply_terms(Arena *arena, AffineTerm first, AffineTerm second) {
  Values factors = values_concat(arena, first.factors, second.factors);
  for (size_t i = first.factors.count; i < factors.count; i++) {
    for (size_t k = i; k > 0 && factors.at[k - 1]->id > factors.at[k]->id; k--) {
      Value *later = factors.at[k - 1];
      factors.at[k - 1] = factors.at[k];
      factors.at[k] = later;
    }
  }
  return (AffineTerm){first.scale * second.scale, factors,
                      first.variable ? first.variable : second.variable};
}

static size_t find_like_term(AffineForm form, AffineTerm term) {
  size_t i = 0;
  while (i < form.count && !(form.at[i].variable == term.variable &&
                             values_equal(form.at[i].factors, term.factors))) {
    i++;
  }
  return i;
}

static void remove_term(AffineForm *form, size_t position) {
  form->count--;
  for (size_t i = position; i < form->count; i++) {
    form->at[i] = form->at[i + 1];
  }
}

// Adds `multiplier` times a form to a sum that nothing else refers to. Returns false if the product
// is not affine, or is too large.
static bool add_product(Arena *arena, AffineForm *sum, AffineTerm multiplier, AffineForm form) {
  for (size_t i = 0; i < form.count; i++) {
    AffineTerm term = multiply_terms(arena, multiplier, form.at[i]);
    if ((multiplier.variable && form.at[i].variable) || term.factors.count > MAX_FACTORS) {
      return false;
    }
    size_t like = find_like_term(*sum, term);
    if (like == sum->count) {
      VECTOR_PUSH(arena, sum, term);
    } else {
      sum->at[like].scale += term.scale;
    }
    if (sum->at[like].scale == 0) {
      remove_term(sum, like);
    }
  }
  return sum->count <= MAX_TERMS;
}

const Op *division_of_parts(const Value *quotient, const Value *remainder) {
  const Op *first = quotient ? quotient->op : NULL;
  const Op *second = remainder ? remainder->op : NULL;
  bool match = first && second &&
               ((first->code == OP_DIV && second->code == OP_REM) ||
                (first->code == OP_FLOOR_DIV && second->code == OP_MOD));
  return match && values_equal(first->operands, second->operands) ? first : NULL;
}

// If the sum has c*divisor*quotient and c*remainder at these places, puts c*dividend for them.
static bool undo_division(const AffineAnalysis *analysis, AffineForm *sum, size_t quotient,
                          size_t remainder) {
  Arena *arena = analysis->facts.arena;
  const Op *division = division_of_parts(sum->at[quotient].variable, sum->at[remainder].variable);
  if (!division) {
    return false;
  }
  AffineTerm multiplier = {sum->at[remainder].scale, sum->at[remainder].factors, NULL};
  AffineTerm negated = {-multiplier.scale, multiplier.factors, sum->at[quotient].variable};
  AffineForm rest = form_of_term(arena, sum->at[quotient]);
  if (!add_product(arena, &rest, negated, affine_form(analysis, division->operands.at[1])) ||
      rest.count > 0) {
    return false;
  }
  for (size_t i = 0; i < sum->count; i++) {
    if (i != quotient && i != remainder) {
      VECTOR_PUSH(arena, &rest, sum->at[i]);
    }
  }
  bool fits =
      add_product(arena, &rest, multiplier, affine_form(analysis, division->operands.at[0]));
  *sum = fits ? rest : *sum;
  return fits;
}

static bool undo_any_division(const AffineAnalysis *analysis, AffineForm *sum) {
  for (size_t quotient = 0; quotient < sum->count; quotient++) {
    for (size_t remainder = 0; remainder < sum->count; remainder++) {
      if (undo_division(analysis, sum, quotient, remainder)) {
        return true;
      }
    }
  }
  return false;
}

// Returns whether the op's result is affine in the variables of its operands.
static bool add_result(const AffineAnalysis *analysis, AffineForm *sum, const Op *op) {
  static const AffineTerm PLUS = {.scale = 1};
  static const AffineTerm MINUS = {.scale = UINT64_MAX};
  Arena *arena = analysis->facts.arena;
  Value *last = op->operands.at[op_inputs(op).count - 1];
  AffineForm left = affine_form(analysis, op->operands.at[0]);
  AffineForm right = affine_form(analysis, last);
  bool is_affine = true;
  switch (op->code) {
  case OP_ADD:
  case OP_SUB:
    return add_product(arena, sum, PLUS, left) &&
           add_product(arena, sum, op->code == OP_ADD ? PLUS : MINUS, right);
  case OP_NEG:
    return add_product(arena, sum, MINUS, left);
  case OP_MUL:
    for (size_t i = 0; i < left.count && is_affine; i++) {
      is_affine = add_product(arena, sum, left.at[i], right);
    }
    return is_affine;
  case OP_SHL:
    return last->kind == VALUE_LITERAL && last->bits < 64 &&
           add_product(arena, sum, (AffineTerm){.scale = UINT64_C(1) << last->bits}, left);
  default:
    return false;
  }
}

// Motions.

static Motion motion_of_form(const AffineAnalysis *analysis, AffineForm form) {
  Motion sum = {0};
  for (size_t i = 0; i < form.count; i++) {
    AffineTerm term = form.at[i];
    Motion part = affine_motion(analysis, term.variable ? VALUES(term.variable) : NO_VALUES);
    bool is_unit = term.factors.count == 0 && (term.scale == 1 || term.scale == UINT64_MAX);
    sum.moves |= part.moves;
    sum.jumps |= is_unit ? part.jumps : part.moves;
  }
  return sum;
}

// Whether the result mostly moves no further than the operands do.
static bool keeps_neighbours_close(Opcode code) {
  switch (code) {
  case OP_ADD:
  case OP_SUB:
  case OP_NEG:
  case OP_MIN:
  case OP_MAX:
  case OP_DIV:
  case OP_FLOOR_DIV:
  case OP_REM:
  case OP_MOD:
  case OP_SHR:
  case OP_CAST:
  case OP_SELECT:
    return true;
  default:
    return false;
  }
}

// For an op that has no regions. It leaves `uses` and `direct` to its caller.
static AffineFacts facts_of_result(const AffineAnalysis *analysis, const Op *op) {
  AffineForm form = form_of_term(analysis->facts.arena, (AffineTerm){0});
  if (opcode_is_scalar(op->code) && op->results.at[0]->type.scalar == SCALAR_I64 &&
      add_result(analysis, &form, op)) {
    // A position that was split into several axes takes a step for each to put together again.
    for (size_t step = 0; step < MAX_RANK && undo_any_division(analysis, &form); step++) {
    }
    return (AffineFacts){form, motion_of_form(analysis, form)};
  }
  Motion motion = affine_motion(analysis, values_drop(op->operands, op->code == OP_SELECT));
  motion.jumps = keeps_neighbours_close(op->code) ? motion.jumps : motion.moves;
  return (AffineFacts){.motion = motion};
}

// The walk.

static IndexSet index_bit(size_t number) {
  return (IndexSet)1 << (number < LAST_INDEX_BIT ? number : LAST_INDEX_BIT);
}

static void record(AffineAnalysis *analysis, Values values, AffineFacts facts) {
  AffineFacts *kept = ARENA_NEW(analysis->facts.arena, AffineFacts);
  *kept = facts;
  for (size_t i = 0; i < values.count; i++) {
    map_put(&analysis->facts, values.at[i], kept);
  }
}

static void add_uses(Motion *motion, Motion more) {
  motion->uses |= more.uses;
  motion->direct |= more.direct;
}

// `outer` counts the indices around the region. Returns those of them that anything in it uses.
static Motion analyse_region(AffineAnalysis *analysis, const Region *region, size_t outer) {
  size_t count = outer;
  Values parameters = region->parameters;
  while (parameters.count > 0) {
    IndexSet bit = index_bit(count++);
    bool is_index = counter_limit(parameters.at[0]) != NULL;
    record(analysis, values_take(&parameters, is_index ? 1 : parameters.count),
           (AffineFacts){.motion = {.uses = bit, .direct = bit, .moves = is_index ? bit : 0}});
  }
  Motion all = {0};
  FOR_EACH_OP (op, region) {
    AffineFacts facts = op->regions.count == 0 ? facts_of_result(analysis, op) : (AffineFacts){0};
    add_uses(&facts.motion, affine_motion(analysis, op->operands));
    for (size_t i = 0; i < op->regions.count; i++) {
      add_uses(&facts.motion, analyse_region(analysis, op->regions.at[i], count));
    }
    facts.motion.direct = op->code == OP_INDEX ? 0 : facts.motion.direct;
    record(analysis, op->results, facts);
    add_uses(&all, facts.motion);
  }
  add_uses(&all, affine_motion(analysis, region->yields));
  IndexSet around = outer > LAST_INDEX_BIT ? UINT64_MAX : index_bit(outer) - 1;
  return (Motion){.uses = all.uses & around, .direct = all.direct & around};
}

AffineAnalysis affine_analyse(Arena *arena, const Region *region) {
  AffineAnalysis analysis = {.facts.arena = arena};
  analyse_region(&analysis, region, 0);
  return analysis;
}

// Questions.

AffineForm affine_form(const AffineAnalysis *analysis, Value *value) {
  Arena *arena = analysis->facts.arena;
  const AffineFacts *facts = map_get(&analysis->facts, value_binder(value));
  if (facts) {
    return facts->form.at ? facts->form
                          : form_of_term(arena, (AffineTerm){.scale = 1, .variable = value});
  }
  return form_of_term(arena, value->kind == VALUE_LITERAL
                                 ? (AffineTerm){.scale = value->bits}
                                 : (AffineTerm){1, values_repeat(arena, value, 1), NULL});
}

Motion affine_motion(const AffineAnalysis *analysis, Values values) {
  Motion all = {0};
  for (size_t i = 0; i < values.count; i++) {
    const AffineFacts *facts = map_get(&analysis->facts, value_binder(values.at[i]));
    if (facts) {
      add_uses(&all, facts->motion);
      all.moves |= facts->motion.moves;
      all.jumps |= facts->motion.jumps;
    }
  }
  return all;
}

Value *affine_shifted_variable(AffineForm form) {
  Value *variable = NULL;
  for (size_t i = 0; i < form.count; i++) {
    AffineTerm term = form.at[i];
    if (term.variable && (variable || term.scale != 1 || term.factors.count > 0)) {
      return NULL;
    }
    variable = term.variable ? term.variable : variable;
  }
  return variable;
}

Value *emit_affine_coefficient(Rewriter *rewriter, AffineForm form, const Value *variable) {
  Builder *builder = rewriter->builder;
  Value *sum = literal_i64(builder, 0);
  for (size_t i = 0; i < form.count; i++) {
    if (form.at[i].variable == variable) {
      Value *product = emit_product(builder, rewritten_all(rewriter, form.at[i].factors));
      sum = emit_add(builder, sum,
                     emit_immediate(builder, OP_MUL, product, (int64_t)form.at[i].scale));
    }
  }
  return sum;
}

// Recovering variables. A form such as w*h*i + w*j + k, where k < w and j < h, is a number in mixed
// radix, and its digits are read off from the lowest.

static uint64_t magnitude(uint64_t scale) {
  return scale > INT64_MAX ? -scale : scale;
}

// Variables are ignored.
static bool term_divides(AffineTerm divisor, AffineTerm term) {
  size_t found = 0;
  for (size_t i = 0; i < term.factors.count && found < divisor.factors.count; i++) {
    found += term.factors.at[i] == divisor.factors.at[found];
  }
  return found == divisor.factors.count && divisor.scale != 0 &&
         magnitude(term.scale) % magnitude(divisor.scale) == 0;
}

// Whether a term can be told from the sum of the others. `radix` is the product of the limits of
// the lower digits, and so not 0. If it can, that gains this one's limit.
static bool is_lowest_digit(const AffineAnalysis *analysis, AffineForm digits, size_t position,
                            AffineTerm *radix) {
  Arena *arena = analysis->facts.arena;
  AffineTerm digit = digits.at[position];
  if (!term_divides((AffineTerm){1, digit.factors, NULL}, *radix)) {
    return false;
  }
  if (digits.count == 1) {
    return true;
  }
  Value *count = counter_limit(digit.variable);
  AffineForm limit = count ? affine_form(analysis, count) : (AffineForm){0};
  if (limit.count != 1 || limit.at[0].variable) {
    return false;
  }
  AffineTerm span = multiply_terms(arena, digit, limit.at[0]);
  for (size_t i = 0; i < digits.count; i++) {
    if (i != position && !term_divides(span, digits.at[i])) {
      return false;
    }
  }
  *radix = multiply_terms(arena, *radix, limit.at[0]);
  return true;
}

static void recover_digits(const AffineAnalysis *analysis, Value *position, Values *known) {
  Arena *arena = analysis->facts.arena;
  AffineForm form = affine_form(analysis, position);
  AffineForm digits = {0};
  for (size_t i = 0; i < form.count; i++) {
    if (form.at[i].variable) {
      VECTOR_PUSH(arena, &digits, form.at[i]);
    }
  }
  AffineTerm radix = {.scale = 1};
  for (size_t i = 0; i < digits.count;) {
    if (!is_lowest_digit(analysis, digits, i, &radix)) {
      i++;
      continue;
    }
    if (!values_contain(*known, digits.at[i].variable)) {
      VECTOR_PUSH(arena, known, digits.at[i].variable);
    }
    remove_term(&digits, i);
    i = 0;
  }
}

// A quotient and its remainder give their dividend, which is then one more position.
Values affine_recoverable(const AffineAnalysis *analysis, Values positions) {
  Values known = NO_VALUES;
  for (size_t i = 0; i < positions.count; i++) {
    recover_digits(analysis, positions.at[i], &known);
  }
  for (size_t later = 0; later < known.count; later++) {
    for (size_t earlier = 0; earlier < later; earlier++) {
      const Op *division = division_of_parts(known.at[earlier], known.at[later]);
      division = division ? division : division_of_parts(known.at[later], known.at[earlier]);
      if (division && !map_get(&analysis->facts, value_binder(division->operands.at[1]))) {
        recover_digits(analysis, division->operands.at[0], &known);
      }
    }
  }
  return known;
}
