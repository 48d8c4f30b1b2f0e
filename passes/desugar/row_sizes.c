// A segmap's result is allocated before its body runs, so the sizes of its rows must be known
// first. Where the body defines one, it is computed again outside if that takes no element of an
// array and no loop. Otherwise the body is probed at index 0, and every row is checked against
// that. An empty map has no row to probe. Its sizes are those that can be computed on the path that
// its branches would take, and 0 for the rest, as in ir/interpret/shapes.c.
#include "passes/desugar/desugar.h"

#include "ir/walk.h"

// A value of the body, as it is computed outside.
typedef struct {
  Value *value;
  Value *is_valid; // False where it took an unknown arm, or divided by 0.
  bool is_certain; // It is valid whenever the body runs without failing.
} Guess;

typedef struct {
  const Op *segmap;
  Builder outside;
  Map guesses;
} Estimate;

static Guess guess_of(Estimate *estimate, Value *value) {
  const Guess *guess = map_get(&estimate->guesses, value);
  if (guess) {
    return *guess;
  }
  Builder *builder = &estimate->outside;
  bool is_known = !value_is_inside_op(value, estimate->segmap);
  return (Guess){is_known ? value : literal_integer(builder, value->type.scalar, 0),
                 literal_bool(builder, is_known), is_known};
}

static void set_guess(Estimate *estimate, const Value *value, Guess guess) {
  Guess *kept = ARENA_NEW(estimate->guesses.arena, Guess);
  *kept = guess;
  map_put(&estimate->guesses, value, kept);
}

static bool have_guesses(const Estimate *estimate, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!map_get(&estimate->guesses, values.at[i]) &&
        value_is_inside_op(values.at[i], estimate->segmap)) {
      return false;
    }
  }
  return true;
}

// Out here nothing guards a division. If its divisor is 0, the body fails or never runs.
static void estimate_scalar(Estimate *estimate, const Op *op) {
  Builder *builder = &estimate->outside;
  Guess guess = {.is_valid = literal_bool(builder, true), .is_certain = true};
  Values inputs = values_copy(estimate->guesses.arena, op_inputs(op));
  for (size_t i = 0; i < inputs.count; i++) {
    Guess input = guess_of(estimate, inputs.at[i]);
    inputs.at[i] = input.value;
    guess.is_valid = emit_and(builder, guess.is_valid, input.is_valid);
    guess.is_certain &= input.is_certain;
  }
  if (!op_is_speculatable(op)) {
    Value *divides = emit_immediate(builder, OP_NE, inputs.at[1], 0);
    Value *one = literal_integer(builder, inputs.at[1]->type.scalar, 1);
    inputs.at[1] = emit_select(builder, divides, inputs.at[1], one);
    guess.is_valid = emit_and(builder, guess.is_valid, divides);
  }
  Label label = op_value(op, LABEL_TO) ? LABEL_TO : LABEL_NONE;
  guess.value = emit_with(builder, op->code, inputs, label, op_group(op, LABEL_TO));
  set_guess(estimate, op->results.at[0], guess);
}

static void estimate_choice(Estimate *estimate, const Value *result, Guess condition, Values arms) {
  if (!have_guesses(estimate, values_slice(arms, 0, 1)) &&
      !have_guesses(estimate, values_slice(arms, 1, 1))) {
    return;
  }
  Builder *builder = &estimate->outside;
  Guess first = guess_of(estimate, arms.at[0]);
  Guess second = guess_of(estimate, arms.at[1]);
  Guess guess = {.is_certain = condition.is_certain && first.is_certain && second.is_certain};
  guess.value = emit_select(builder, condition.value, first.value, second.value);
  guess.is_valid = emit_select(builder, condition.value, first.is_valid, second.is_valid);
  guess.is_valid = emit_and(builder, condition.is_valid, guess.is_valid);
  set_guess(estimate, result, guess);
}

static void estimate_region(Estimate *estimate, const Region *region);

static void estimate_branch(Estimate *estimate, const Op *op) {
  Guess condition = guess_of(estimate, op->operands.at[0]);
  estimate_region(estimate, op->regions.at[0]);
  estimate_region(estimate, op->regions.at[1]);
  for (size_t i = 0; i < op->results.count; i++) {
    Value *result = op->results.at[i];
    Value *first = op->regions.at[0]->yields.at[i];
    Value *second = op->regions.at[1]->yields.at[i];
    if (!value_is_array(result)) {
      estimate_choice(estimate, result, condition, VALUES(first, second));
    }
    for (size_t axis = 0; axis < value_rank(result); axis++) {
      if (value_owns_size(result, axis)) {
        estimate_choice(estimate, value_size(result, axis), condition,
                        VALUES(value_size(first, axis), value_size(second, axis)));
      }
    }
  }
}

static void estimate_region(Estimate *estimate, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (op->code == OP_IF && have_guesses(estimate, op->operands)) {
      estimate_branch(estimate, op);
    } else if (opcode_is_scalar(op->code) && have_guesses(estimate, op->operands)) {
      estimate_scalar(estimate, op);
    }
  }
}

static Values guessed_sizes(Estimate *estimate, Values sizes) {
  Values guessed = values_copy(estimate->guesses.arena, sizes);
  for (size_t i = 0; i < sizes.count; i++) {
    Guess guess = guess_of(estimate, sizes.at[i]);
    guessed.at[i] = emit_select(&estimate->outside, guess.is_valid, guess.value,
                                literal_i64(&estimate->outside, 0));
  }
  return guessed;
}

// A probe must leave no trace in the accumulators around the segmap.
static bool skip_outer_contribution(Rewriter *rewriter, Op *op) {
  return op->code == OP_CONTRIBUTE && !value_is_inside_op(op->operands.at[0], rewriter->state);
}

// The sizes' values in the first row, or `guessed` if there is none. The probe stops once it has
// them.
static Values probe(Desugarer *desugarer, Builder *outside, Op *segmap, Values sizes,
                    Values guessed) {
  Value *zero = literal_i64(outside, 0);
  Op *branch = if_begin(outside, emit_immediate(outside, OP_GT, segmap->operands.at[0], 0));
  Rewriter rewriter = rewriter_new(outside, desugarer->scratch, skip_outer_contribution, segmap);
  const Region *body = segmap->regions.at[0];
  rewrite_bind(&rewriter, body->parameters.at[0], zero);
  Op *next = body->first;
  for (size_t i = 0; i < sizes.count; i++) {
    for (; !map_get(&rewriter.values, sizes.at[i]); next = next->next) {
      rewrite_op(&rewriter, next);
    }
  }
  if_else(outside, branch, rewritten_all(&rewriter, sizes));
  return body_end(outside, guessed);
}

static Values uncertain_sizes(Estimate *estimate, Arena *scratch, Values rows) {
  Values sizes = NO_VALUES;
  for (size_t i = 0; i < rows.count; i++) {
    for (size_t axis = 0; axis < value_rank(rows.at[i]); axis++) {
      Value *size = value_size(rows.at[i], axis);
      if (!guess_of(estimate, size).is_certain && !values_contain(sizes, size)) {
        VECTOR_PUSH(scratch, &sizes, size);
      }
    }
  }
  return sizes;
}

Values with_outer_sizes(Desugarer *desugarer, Op *segmap, Values rows) {
  Estimate estimate = {segmap, *desugarer->builder, {.arena = desugarer->scratch}};
  estimate.outside.region = segmap->parent;
  estimate.outside.before = NULL;
  estimate.outside.guards = NO_VALUES;
  Values inner = uncertain_sizes(&estimate, desugarer->scratch, rows);
  if (inner.count == 0) {
    return rows;
  }
  estimate_region(&estimate, segmap->regions.at[0]);
  Rewriter outer = rewriter_new(&estimate.outside, desugarer->scratch, NULL, NULL);
  rewrite_bind_all(&outer, inner, guessed_sizes(&estimate, inner));
  Values varying = uncertain_sizes(&estimate, desugarer->scratch, rows);
  if (varying.count > 0) {
    Values first =
        probe(desugarer, &estimate.outside, segmap, varying, rewritten_all(&outer, varying));
    require_equal_sizes(desugarer, first, varying);
    rewrite_bind_all(&outer, varying, first);
  }
  Values result = values_copy(desugarer->scratch, rows);
  for (size_t i = 0; i < rows.count; i++) {
    Values shape = as_shape(desugarer, rewritten_all(&outer, rows.at[i]->type.sizes));
    result.at[i] = emit_with_shape(desugarer->builder, rows.at[i], shape);
  }
  return result;
}
