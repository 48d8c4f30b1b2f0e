// A segmap's result is allocated before its body runs, so the sizes of its rows must be known
// first. Where the body defines one, it is computed again outside if that takes no element of an
// array and no loop. Otherwise the body is probed at index 0, and every row is checked against
// that. An empty map has no row to probe. Its sizes are those that can be computed on the path that
// its branches would take or on all paths alike, and 0 for the rest, as in ir/interpret/shapes.c.
#include "passes/desugar/desugar.h"

#include "ir/walk.h"

enum {
  // Calls that nest can reach exponentially many ops, so only this many are looked at.
  MAX_CALLED_OPS = 1 << 14
};

// A value of the body, as it is computed outside.
typedef struct {
  Value *value;
  Value *is_valid; // False where it took an unknown arm, or divided by 0.
  bool is_certain; // It is valid whenever the body runs without failing.
} Guess;

typedef struct {
  const Op *segmap; // Null inside a function that the body calls.
  Builder outside;
  Map guesses;
  size_t called_ops;
  Map *marked; // The ops emitted here that mean more to the segmaps around than their code says.
} Estimate;

static bool is_outside(const Estimate *estimate, const Value *value) {
  return estimate->segmap ? !value_is_inside_op(value, estimate->segmap) : value_is_constant(value);
}

static Guess guess_of(Estimate *estimate, Value *value) {
  const Guess *guess = map_get(&estimate->guesses, value);
  if (guess) {
    return *guess;
  }
  Builder *builder = &estimate->outside;
  bool is_known = is_outside(estimate, value);
  return (Guess){is_known ? value : literal_integer(builder, value->type.scalar, 0),
                 literal_bool(builder, is_known), is_known};
}

static void set_guess(Estimate *estimate, const Value *value, Guess guess) {
  Guess *kept = ARENA_NEW(estimate->guesses.arena, Guess);
  *kept = guess;
  map_put(&estimate->guesses, value, kept);
}

static bool has_guess(const Estimate *estimate, const Value *value) {
  return map_get(&estimate->guesses, value) || is_outside(estimate, value);
}

static bool have_guesses(const Estimate *estimate, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!has_guess(estimate, values.at[i])) {
      return false;
    }
  }
  return true;
}

// Repeats a scalar op outside the segmap, where nothing guards a division. A divisor of 0 makes the
// guess invalid, and then the body fails or never runs.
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

// A choice of sizes is marked, so that the segmaps around compare its arms too.
static Guess choose(Estimate *estimate, Guess condition, Guess first, Guess second, bool is_size) {
  Builder *builder = &estimate->outside;
  Guess guess = {.is_certain = condition.is_certain && first.is_certain && second.is_certain};
  guess.value = emit_select(builder, condition.value, first.value, second.value);
  guess.is_valid = emit_select(builder, condition.value, first.is_valid, second.is_valid);
  if (is_size) {
    set_add(estimate->marked, guess.value->op);
    set_add(estimate->marked, guess.is_valid->op);
  }
  guess.is_valid = emit_and(builder, condition.is_valid, guess.is_valid);
  return guess;
}

// A size on which all arms agree is known whatever the condition is. The types show that only in
// some variants, so the values are compared.
static void estimate_common_size(Estimate *estimate, Value *size, Values arms) {
  if (!have_guesses(estimate, arms)) {
    return;
  }
  Builder *builder = &estimate->outside;
  Guess common = guess_of(estimate, arms.at[0]);
  for (size_t i = 1; i < arms.count; i++) {
    Guess arm = guess_of(estimate, arms.at[i]);
    Value *agrees = emit_binary(builder, OP_EQ, arm.value, common.value);
    common.is_valid = emit_and(builder, common.is_valid, emit_and(builder, arm.is_valid, agrees));
  }
  Guess guess = guess_of(estimate, size);
  guess.value = emit_select(builder, guess.is_valid, guess.value, common.value);
  guess.is_valid = emit_select(builder, guess.is_valid, guess.is_valid, common.is_valid);
  set_guess(estimate, size, guess);
}

// The op is a `select` or an `if`, or in a function that is not yet desugared, a `match`.
static void estimate_choice(Estimate *estimate, const Op *op, Value *result, Values arms) {
  bool is_size = result->kind == VALUE_SIZE || set_has(estimate->marked, op);
  Builder *builder = &estimate->outside;
  Guess guess = guess_of(estimate, arms.at[arms.count - 1]);
  bool is_informed = has_guess(estimate, arms.at[arms.count - 1]);
  for (size_t arm = arms.count - 1; arm-- > 0;) {
    Guess condition = guess_of(estimate, op->operands.at[0]);
    if (op->code == OP_MATCH) {
      Value *literal = op_group(op, LABEL_CASES).at[arm];
      condition.value = emit_binary(builder, OP_EQ, condition.value, literal);
    }
    guess = choose(estimate, condition, guess_of(estimate, arms.at[arm]), guess, is_size);
    is_informed |= has_guess(estimate, arms.at[arm]);
  }
  if (is_informed) {
    set_guess(estimate, result, guess);
  }
  if (is_size) {
    estimate_common_size(estimate, result, arms);
  }
}

static void estimate_region(Estimate *estimate, const Region *region);

static void estimate_branch(Estimate *estimate, const Op *op) {
  for (size_t arm = 0; arm < op->regions.count; arm++) {
    estimate_region(estimate, op->regions.at[arm]);
  }
  Values yields = values_repeat(estimate->guesses.arena, NULL, op->regions.count);
  Values sizes = values_copy(estimate->guesses.arena, yields);
  for (size_t i = 0; i < op->results.count; i++) {
    Value *result = op->results.at[i];
    for (size_t arm = 0; arm < yields.count; arm++) {
      yields.at[arm] = op->regions.at[arm]->yields.at[i];
    }
    if (!value_is_array(result)) {
      estimate_choice(estimate, op, result, yields);
    }
    for (size_t axis = 0; axis < value_rank(result); axis++) {
      for (size_t arm = 0; arm < sizes.count; arm++) {
        sizes.at[arm] = value_size(yields.at[arm], axis);
      }
      if (value_owns_size(result, axis)) {
        estimate_choice(estimate, op, value_size(result, axis), sizes);
      }
    }
  }
}

static void pass_guesses(Estimate *to, Values targets, Estimate *from, Values sources) {
  for (size_t i = 0; i < targets.count; i++) {
    if (!value_is_array(targets.at[i]) && has_guess(from, sources.at[i])) {
      set_guess(to, targets.at[i], guess_of(from, sources.at[i]));
    }
  }
}

static void estimate_call(Estimate *estimate, const Op *op) {
  const Region *body = op->callee->body;
  Estimate callee = {.outside = estimate->outside,
                     .guesses.arena = estimate->guesses.arena,
                     .called_ops = estimate->called_ops + region_op_count(body),
                     .marked = estimate->marked};
  pass_guesses(&callee, body->parameters, estimate, op->operands);
  estimate_region(&callee, body);
  pass_guesses(estimate, op->results, &callee, body->yields);
  estimate->called_ops = callee.called_ops;
}

// Makes a guess valid only if the segmap has rows. The test is marked, so that it passes the same
// condition on to the segmaps around. There is a segmap, since a function that is called has no
// arrays.
static void set_guess_for_rows(Estimate *estimate, const Value *value, Guess guess) {
  Builder *builder = &estimate->outside;
  Value *has_rows = emit_immediate(builder, OP_GT, estimate->segmap->operands.at[0], 0);
  has_rows = emit_unary(builder, OP_COPY, has_rows);
  set_add(estimate->marked, has_rows->op);
  guess.is_valid = emit_and(builder, guess.is_valid, has_rows);
  set_guess(estimate, value, guess);
}

// A size that the types leave open needs no probe if the loop turns out to keep it. It is still 0
// in an empty map, since how much turns out so depends on the variant.
static void estimate_loop(Estimate *estimate, const Op *loop) {
  for (size_t i = 0; i < loop->results.count; i++) {
    const Value *result = loop->results.at[i];
    for (size_t axis = 0; axis < value_rank(result); axis++) {
      Value *initial = value_size(loop_inits(loop).at[i], axis);
      if (value_owns_size(result, axis) && loop_keeps_size(loop, i, axis) &&
          has_guess(estimate, initial)) {
        set_guess_for_rows(estimate, value_size(result, axis), guess_of(estimate, initial));
      }
    }
  }
}

static void estimate_op(Estimate *estimate, const Op *op) {
  switch (op->code) {
  case OP_FOR:
  case OP_WHILE:
    estimate_loop(estimate, op);
    break;
  case OP_IF:
  case OP_MATCH:
    if (has_guess(estimate, op->operands.at[0]) || values_contain_array(op->results)) {
      estimate_branch(estimate, op);
    }
    break;
  case OP_SELECT:
    if (has_guess(estimate, op->operands.at[0]) || set_has(estimate->marked, op)) {
      estimate_choice(estimate, op, op->results.at[0], values_drop(op->operands, 1));
    }
    break;
  case OP_COPY:
    pass_guesses(estimate, op->results, estimate, op->operands);
    if (set_has(estimate->marked, op) && has_guess(estimate, op->results.at[0])) {
      set_guess_for_rows(estimate, op->results.at[0], guess_of(estimate, op->results.at[0]));
    }
    break;
  case OP_CALL:
    if (estimate->called_ops < MAX_CALLED_OPS) {
      estimate_call(estimate, op);
    }
    break;
  default:
    if (opcode_is_scalar(op->code) && have_guesses(estimate, op->operands)) {
      estimate_scalar(estimate, op);
    }
  }
}

static void estimate_region(Estimate *estimate, const Region *region) {
  FOR_EACH_OP (op, region) {
    estimate_op(estimate, op);
  }
}

// Each size's guess where that is valid, and else its fallback.
static Values guessed_sizes(Estimate *estimate, Values sizes, Values fallbacks) {
  Values guessed = values_copy(estimate->guesses.arena, sizes);
  for (size_t i = 0; i < sizes.count; i++) {
    Guess guess = guess_of(estimate, sizes.at[i]);
    guessed.at[i] = emit_select(&estimate->outside, guess.is_valid, guess.value, fallbacks.at[i]);
  }
  return guessed;
}

// A probe must leave no trace in the accumulators around the segmap.
static bool skip_outer_contribution(Rewriter *rewriter, Op *op) {
  return op->code == OP_CONTRIBUTE && !value_is_inside_op(op->operands.at[0], rewriter->state);
}

// The sizes' values in the first row, or 0 if there is none. The probe stops once it has them.
static Values probe(Desugarer *desugarer, Builder *outside, Op *segmap, Values sizes) {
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
  return body_end(outside, values_repeat(desugarer->scratch, zero, sizes.count));
}

// The sizes of the rows that are not known for certain outside the segmap.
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
  Estimate estimate = {
      segmap, *desugarer->builder, {.arena = desugarer->scratch}, 0, &desugarer->marked};
  estimate.outside.region = segmap->parent;
  estimate.outside.before = NULL;
  estimate.outside.guards = NO_VALUES;
  estimate.outside.keeps_dependences = false;
  Values inner = uncertain_sizes(&estimate, desugarer->scratch, rows);
  if (inner.count == 0) {
    return rows;
  }
  estimate_region(&estimate, segmap->regions.at[0]);
  Rewriter outer = rewriter_new(&estimate.outside, desugarer->scratch, NULL, NULL);
  Values zeros = values_repeat(desugarer->scratch, literal_i64(&estimate.outside, 0), inner.count);
  rewrite_bind_all(&outer, inner, guessed_sizes(&estimate, inner, zeros));
  Values varying = uncertain_sizes(&estimate, desugarer->scratch, rows);
  if (varying.count > 0) {
    Values probed = probe(desugarer, &estimate.outside, segmap, varying);
    Values first = guessed_sizes(&estimate, varying, probed);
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
