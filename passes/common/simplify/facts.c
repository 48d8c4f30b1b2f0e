// Proves comparisons of integers from intervals, from the definitions of the operands, and from the
// facts that the branches, loops and checks around the cursor establish. Each proof has a fixed
// budget of steps, which keeps the pass linear.
#include "passes/common/simplify/internal.h"

#include "ir/guards.h"

enum {
  PROOF_STEPS = 48,
  // How far into nested `and`, `or` and `not` a fact is taken apart.
  MAX_FACT_DEPTH = 8,
};

// What establishes a fact.
typedef struct {
  Op *guard;    // Null for a branch or a loop.
  size_t depth; // Of the guard's deepest operand.
} FactSource;

// As an upper bound: value <= other + slack. As a lower bound: other <= value + slack. As a truth:
// the value equals the literal `other`.
typedef struct KnownFact {
  Int128 slack;
  const struct KnownFact *older;
  const RegionScope *scope;
  Value *other;
  FactSource source;
} KnownFact;

typedef struct {
  const Simplifier *simplifier;
  Premises premises;
  int steps_left;
  bool is_using_fact;
} Proof;

// Scopes close in the reverse of their order, so the facts that have lapsed are the newest.
static const KnownFact *current_facts(const Map *facts, const Value *value) {
  const KnownFact *fact = map_get(facts, value);
  while (fact && !fact->scope->is_open) {
    fact = fact->older;
  }
  return fact;
}

static void add_fact(Simplifier *simplifier, Map *facts, const Value *value, KnownFact fact,
                     FactSource source) {
  if (!value_is_constant(value)) {
    KnownFact *kept = ARENA_NEW(simplifier->scratch, KnownFact);
    *kept = fact;
    kept->source = source;
    kept->scope = simplifier->scope;
    kept->older = current_facts(facts, value);
    map_put(facts, value, kept);
  }
}

// The first of these facts that the proof may use.
static const KnownFact *usable(Proof *proof, const KnownFact *fact) {
  Premises premises = proof->premises;
  for (; fact && premises.scope && proof->steps_left-- > 0; fact = fact->older) {
    const Op *guard = fact->source.guard;
    if (fact->scope->depth <= premises.scope->depth && fact->source.depth <= premises.max_depth &&
        (premises.trusts_checks || !guard || guard->code != OP_CHECK)) {
      return fact;
    }
  }
  return NULL;
}

// Records that the proof relies on a fact's check. The kernel level has no tokens, and moves no op
// that could need one.
static void cite(const Proof *proof, const KnownFact *fact) {
  Op *guard = fact->source.guard;
  Values *tokens = proof->premises.tokens;
  if (tokens && guard && guard->parent->function->level == LEVEL_SEGOP) {
    *tokens = guards_union(proof->simplifier->scratch, *tokens, VALUES(op_token(guard)));
  }
}

Premises premises_in(const RegionScope *scope, Values *tokens) {
  return (Premises){scope, true, SIZE_MAX, tokens};
}

static bool at_most(Proof *proof, Value *left, Value *right, Int128 slack);

// The op that gives an integer, if it computes on whole numbers without wrapping.
static const Op *exact_op(const Proof *proof, const Value *value) {
  return value->kind == VALUE_RESULT && range_of(proof->simplifier, value).is_exact ? value->op
                                                                                    : NULL;
}

// Whether the op's result <= right + slack, going by its operands.
static bool bound_from_above(Proof *proof, const Op *op, Value *right, Int128 slack) {
  Value *first = op->operands.at[op->code == OP_SELECT];
  Value *second = op->operands.at[op_inputs(op).count - 1];
  IntegerRange first_range = range_of(proof->simplifier, first);
  IntegerRange second_range = range_of(proof->simplifier, second);
  switch (op->code) {
  case OP_CAST:
    return at_most(proof, first, right, slack);
  case OP_ADD:
    return at_most(proof, first, right, slack - second_range.greatest) ||
           at_most(proof, second, right, slack - first_range.greatest);
  case OP_SUB:
    return at_most(proof, first, right, slack + second_range.least);
  case OP_MIN:
    return at_most(proof, second, right, slack) || at_most(proof, first, right, slack);
  case OP_MAX:
  case OP_SELECT:
    return at_most(proof, first, right, slack) && at_most(proof, second, right, slack);
  case OP_REM:
  case OP_MOD:
    return at_most(proof, second, right, slack + 1);
  case OP_DIV:
  case OP_SHR:
  case OP_AND:
    return first_range.least >= 0 && at_most(proof, first, right, slack);
  default:
    return false;
  }
}

// Whether left <= the op's result + slack.
static bool bound_from_below(Proof *proof, Value *left, const Op *op, Int128 slack) {
  Value *first = op->operands.at[op->code == OP_SELECT];
  Value *second = op->operands.at[op_inputs(op).count - 1];
  IntegerRange second_range = range_of(proof->simplifier, second);
  switch (op->code) {
  case OP_CAST:
    return at_most(proof, left, first, slack);
  case OP_ADD:
    return at_most(proof, left, first, slack + second_range.least) ||
           at_most(proof, left, second, slack + range_of(proof->simplifier, first).least);
  case OP_SUB:
    return at_most(proof, second, first, slack - range_of(proof->simplifier, left).greatest) ||
           at_most(proof, left, first, slack - second_range.greatest);
  case OP_MAX:
    return at_most(proof, left, first, slack) || at_most(proof, left, second, slack);
  case OP_MIN:
  case OP_SELECT:
    return at_most(proof, left, first, slack) && at_most(proof, left, second, slack);
  default:
    return false;
  }
}

static bool follows_from_definitions(Proof *proof, Value *left, Value *right, Int128 slack) {
  // A loop that runs at all has a positive count, which clamping has not changed.
  Value *limit = counter_limit(left);
  if (limit &&
      (limit == right ? slack >= -1 : at_most(proof, unclamped(limit), right, slack + 1))) {
    return true;
  }
  const Op *above = exact_op(proof, left);
  const Op *below = exact_op(proof, right);
  return (above && above->operands.count > 0 && bound_from_above(proof, above, right, slack)) ||
         (below && below->operands.count > 0 && bound_from_below(proof, left, below, slack));
}

static bool follows_from_facts(Proof *proof, Value *left, Value *right, Int128 slack) {
  const KnownFact *uppers = current_facts(&proof->simplifier->upper_bounds, left);
  const KnownFact *lowers = current_facts(&proof->simplifier->lower_bounds, right);
  for (const KnownFact *fact = usable(proof, uppers); fact; fact = usable(proof, fact->older)) {
    if (at_most(proof, fact->other, right, slack - fact->slack)) {
      cite(proof, fact);
      return true;
    }
  }
  for (const KnownFact *fact = usable(proof, lowers); fact; fact = usable(proof, fact->older)) {
    if (at_most(proof, left, fact->other, slack - fact->slack)) {
      cite(proof, fact);
      return true;
    }
  }
  return false;
}

static bool at_most(Proof *proof, Value *left, Value *right, Int128 slack) {
  if (left == right) {
    return slack >= 0;
  }
  IntegerRange left_range = range_of(proof->simplifier, left);
  IntegerRange right_range = range_of(proof->simplifier, right);
  if (left_range.greatest <= right_range.least + slack) {
    return true;
  }
  if (left_range.least > right_range.greatest + slack || proof->steps_left-- <= 0) {
    return false;
  }
  if (follows_from_definitions(proof, left, right, slack)) {
    return true;
  }
  // Facts may form cycles, as an equality does, so a chain takes only one of them.
  if (!proof->premises.scope || proof->is_using_fact) {
    return false;
  }
  proof->is_using_fact = true;
  bool follows = follows_from_facts(proof, left, right, slack);
  proof->is_using_fact = false;
  return follows;
}

bool proves_at_most(const Simplifier *simplifier, Premises premises, Value *left, Value *right,
                    Int128 slack) {
  Proof proof = {simplifier, premises, PROOF_STEPS, false};
  return at_most(&proof, left, right, slack);
}

bool proves_in_range(const Simplifier *simplifier, Premises premises, Value *index, Value *size) {
  return proves_at_most(simplifier, premises, literal_i64(simplifier->builder, 0), index, 0) &&
         proves_at_most(simplifier, premises, index, size, -1);
}

// The i64 that a u64 was cast from, or the u64 itself.
static Value *without_unsigned_cast(Value *value) {
  const Op *cast = value->type.scalar == SCALAR_U64 ? value_defined_by(value, OP_CAST) : NULL;
  return cast && cast->operands.at[0]->type.scalar == SCALAR_I64 ? cast->operands.at[0] : value;
}

// Recognises the one unsigned comparison that tests both ends of a range.
static Value *range_test_index(const Simplifier *simplifier, Opcode code, Values operands) {
  Value *index = without_unsigned_cast(operands.at[0]);
  bool is_range_test = code == OP_LT && index != operands.at[0] &&
                       range_of(simplifier, operands.at[1]).greatest <= INT64_MAX;
  return is_range_test ? index : NULL;
}

// There is no `gt` or `ge` here, since algebra.c has turned them into `lt` and `le`.
bool proves_comparison(const Simplifier *simplifier, Premises premises, Opcode code,
                       Values operands, bool truth) {
  if (operands.count != 2 || !scalar_is(operands.at[0]->type.scalar, CLASS_INTEGER)) {
    return false;
  }
  Value *left = operands.at[0];
  Value *right = operands.at[1];
  Value *index = range_test_index(simplifier, code, operands);
  if (index && truth) {
    return proves_in_range(simplifier, premises, index, without_unsigned_cast(right));
  }
  if (code == OP_LT || code == OP_LE) {
    Int128 slack = (code == OP_LT) == truth ? -1 : 0;
    return proves_at_most(simplifier, premises, truth ? left : right, truth ? right : left, slack);
  }
  if ((code == OP_EQ) == truth) {
    return proves_at_most(simplifier, premises, left, right, 0) &&
           proves_at_most(simplifier, premises, right, left, 0);
  }
  return proves_at_most(simplifier, premises, left, right, -1) ||
         proves_at_most(simplifier, premises, right, left, -1);
}

static bool has_truth(Proof *proof, Value *condition, bool truth) {
  if (condition->kind == VALUE_LITERAL) {
    return condition->bits == truth;
  }
  const KnownFact *fact = usable(proof, current_facts(&proof->simplifier->truths, condition));
  if (fact) {
    if (fact->other->bits == truth) {
      cite(proof, fact);
    }
    return fact->other->bits == truth;
  }
  const Op *op = condition->op;
  if (!op || proof->steps_left-- <= 0) {
    return false;
  }
  Value **operands = op->operands.at;
  if (op->code == OP_NOT) {
    return has_truth(proof, operands[0], !truth);
  }
  if (op->code == (truth ? OP_AND : OP_OR)) {
    return has_truth(proof, operands[0], truth) && has_truth(proof, operands[1], truth);
  }
  if (op->code == (truth ? OP_OR : OP_AND)) {
    return has_truth(proof, operands[0], truth) || has_truth(proof, operands[1], truth);
  }
  return op_has_trait(op, TRAIT_COMPARES) &&
         proves_comparison(proof->simplifier, proof->premises, op->code, op->operands, truth);
}

bool proves_truth(const Simplifier *simplifier, Premises premises, Value *condition, bool truth) {
  Proof proof = {simplifier, premises, PROOF_STEPS, false};
  return has_truth(&proof, condition, truth);
}

static void learn_at_most(Simplifier *simplifier, Value *left, Value *right, Int128 slack,
                          FactSource source) {
  KnownFact fact = {.other = right, .slack = slack};
  add_fact(simplifier, &simplifier->upper_bounds, left, fact, source);
  fact.other = left;
  add_fact(simplifier, &simplifier->lower_bounds, right, fact, source);
}

// Clamping a positive count at 0 made no difference to it.
void learn_positive(Simplifier *simplifier, Value *count) {
  learn_at_most(simplifier, literal_i64(simplifier->builder, 0), unclamped(count), -1,
                (FactSource){0});
}

static void learn_comparison(Simplifier *simplifier, const Op *op, bool truth, FactSource source) {
  Value *left = op->operands.at[0];
  Value *right = op->operands.at[1];
  Value *index = range_test_index(simplifier, op->code, op->operands);
  if (index && truth) {
    learn_at_most(simplifier, literal_i64(simplifier->builder, 0), index, 0, source);
    learn_at_most(simplifier, index, without_unsigned_cast(right), -1, source);
  } else if (op->code == OP_LT || op->code == OP_LE) {
    Int128 slack = (op->code == OP_LT) == truth ? -1 : 0;
    learn_at_most(simplifier, truth ? left : right, truth ? right : left, slack, source);
  } else if ((op->code == OP_EQ) == truth) {
    learn_at_most(simplifier, left, right, 0, source);
    learn_at_most(simplifier, right, left, 0, source);
  } else if (proves_at_most(simplifier, BY_DEFINITION, right, left, 0)) {
    learn_at_most(simplifier, right, left, -1, source);
  }
}

static void learn_to_depth(Simplifier *simplifier, Value *condition, bool truth, FactSource source,
                           int depth) {
  KnownFact fact = {.other = literal_bool(simplifier->builder, truth)};
  add_fact(simplifier, &simplifier->truths, condition, fact, source);
  const Op *op = condition->op;
  if (!op || depth == 0) {
    return;
  }
  if (op->code == OP_NOT || op->code == (truth ? OP_AND : OP_OR)) {
    for (size_t i = 0; i < op->operands.count; i++) {
      learn_to_depth(simplifier, op->operands.at[i], truth != (op->code == OP_NOT), source,
                     depth - 1);
    }
  } else if (op_has_trait(op, TRAIT_COMPARES) &&
             scalar_is(op->operands.at[0]->type.scalar, CLASS_INTEGER)) {
    learn_comparison(simplifier, op, truth, source);
  }
}

void learn_truth(Simplifier *simplifier, Value *condition, bool truth) {
  learn_to_depth(simplifier, condition, truth, (FactSource){0}, MAX_FACT_DEPTH);
}

void learn_from_guard(Simplifier *simplifier, Op *guard) {
  FactSource source = {guard, deepest_scope(simplifier, guard->operands)};
  learn_to_depth(simplifier, guard->operands.at[0], true, source, MAX_FACT_DEPTH);
}
