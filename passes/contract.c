// Decides which float products are contracted into an fma. It runs before any pass can duplicate
// code or choose a variant, and nothing contracts afterwards, so every copy of a value rounds
// alike.
//
//   y = add(mul(a, x), b)                         y = fma(a, x, b)
//   ps = map(xs) |x| { yield mul(x, x) }    =>    ps = map(xs) |x| { yield #[summed] mul(x, x) }
//   reduce(ps; init: 0) |a, b| { add(a, b) }      reduce(ps; init: 0) |a, b| { add(a, b) }
//
// A product is contracted only if nothing else uses it. One that only a reduction's sum uses meets
// its `add` in the kernel, so it is marked #[summed], and the backend makes the fma.
//
// Products that are written alike, such as those of two calls of one function on the same array,
// count as one: either all of them are contracted in the same way, or none is.
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/passes.h"
#include "passes/simplify/simplify.h"
#include "support/floats.h"

// Where a float, or an array of floats, is used. `op` is null for a region's yield.
typedef struct {
  size_t count;
  const Op *op;
  const Region *region;
  size_t position;
} Use;

typedef enum {
  FATE_ROUNDED,
  FATE_CONTRACTED,
  FATE_SUMMED
} FateKind;

typedef struct {
  FateKind kind;
  const Value *sum; // For FATE_CONTRACTED: the leader of the add or sub.
} Fate;

typedef struct {
  Arena *arena;
  Map uses;               // From a value to its last Use.
  Map leaders;            // From a value to the first one that is written alike.
  Dictionary expressions; // From an opcode and its operands' leaders to a leader.
  Map fates;              // From a product's leader to its Fate.
} Contraction;

static bool is_float(const Value *value) {
  return scalar_is(value->type.scalar, CLASS_FLOAT);
}

// pow(x, 2) is x * x on every device.
static bool is_product(const Op *op) {
  if (!op || (op->code != OP_MUL && op->code != OP_POW) || !is_float(op->results.at[0])) {
    return false;
  }
  const Value *right = op->operands.at[1];
  return op->code == OP_MUL ||
         (right->kind == VALUE_LITERAL && float_to_double(right->type.scalar, right->bits) == 2);
}

static bool finds_product(Op *op, void *state) {
  (void)state;
  return is_product(op);
}

static Value *factor(const Op *product, size_t position) {
  return product->operands.at[product->code == OP_MUL ? position : 0];
}

static void note_uses(Contraction *contraction, Values values, const Op *op, const Region *region) {
  for (size_t i = 0; i < values.count; i++) {
    if (!is_float(values.at[i]) || value_is_constant(values.at[i])) {
      continue;
    }
    Use *use = map_get(&contraction->uses, values.at[i]);
    if (!use) {
      use = ARENA_NEW(contraction->arena, Use);
      map_put(&contraction->uses, values.at[i], use);
    }
    *use = (Use){use->count + 1, op, region, i};
  }
}

static const Use *only_use(const Contraction *contraction, const Value *value) {
  const Use *use = map_get(&contraction->uses, value);
  return use && use->count == 1 ? use : NULL;
}

// Value numbering. Taking two different values to be alike can only prevent a contraction.

static Value *leader(const Contraction *contraction, const Value *value) {
  Value *first = map_get(&contraction->leaders, value);
  return first ? first : (Value *)value;
}

static void number(Contraction *contraction, Value *value, Opcode code, Values operands) {
  uint32_t *key = ARENA_ARRAY(contraction->arena, uint32_t, 1 + operands.count);
  key[0] = code;
  bool swaps = (opcode_info(code)->traits & TRAIT_COMMUTES) &&
               leader(contraction, operands.at[0])->id > leader(contraction, operands.at[1])->id;
  for (size_t i = 0; i < operands.count; i++) {
    key[1 + i] = leader(contraction, operands.at[swaps ? 1 - i : i])->id;
  }
  size_t bytes = (1 + operands.count) * sizeof *key;
  Value *first = dictionary_get(&contraction->expressions, key, bytes);
  if (first) {
    map_put(&contraction->leaders, value, first);
  } else {
    dictionary_put(&contraction->expressions, key, bytes, value);
  }
}

// The rows that any maps take from one array are alike.
static void number_op(Contraction *contraction, const Op *op) {
  if (op->code == OP_MAP) {
    for (size_t i = 0; i < op->operands.count; i++) {
      number(contraction, op->regions.at[0]->parameters.at[i], OP_MAP,
             values_slice(op->operands, i, 1));
    }
  } else if (op->code == OP_COERCE) {
    map_put(&contraction->leaders, op->results.at[0], leader(contraction, op->operands.at[0]));
  } else if (is_product(op)) {
    number(contraction, op->results.at[0], OP_MUL, VALUES(factor(op, 0), factor(op, 1)));
  } else if (op->regions.count == 0 && op->results.count == 1 && !op->callee) {
    number(contraction, op->results.at[0], op->code, op->operands);
  }
}

static void survey(Contraction *contraction, const Region *region) {
  FOR_EACH_OP (op, region) {
    number_op(contraction, op);
    if (op->code != OP_SIZE) {
      note_uses(contraction, op->operands, op, region);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      survey(contraction, op->regions.at[i]);
    }
  }
  note_uses(contraction, region->yields, NULL, region);
}

// The value that takes over a used value's elements unchanged, or null. widen-sums marks its casts.
static const Value *passed_on(const Use *use) {
  const Op *op = use->op;
  if (!op) {
    const Op *owner = use->region->parent;
    return owner && owner->code == OP_MAP ? owner->results.at[use->position] : NULL;
  }
  switch (op->code) {
  case OP_MAP:
    return op->regions.at[0]->parameters.at[use->position];
  case OP_CAST:
    return op_has_flag(op, FLAG_SUMMED) && op->results.at[0]->type.scalar == SCALAR_F32 &&
                   scalar_is_half(op->operands.at[0]->type.scalar)
               ? op->results.at[0]
               : NULL;
  case OP_INDEX:
  case OP_VIEW:
  case OP_SLICE:
  case OP_TRANSPOSE:
  case OP_RESHAPE:
  case OP_EXPAND:
  case OP_COERCE:
  case OP_COPY:
    return op->results.at[0];
  default:
    return NULL;
  }
}

// The one use that a value's elements end in, or null if they have none or several.
static const Use *final_use(const Contraction *contraction, const Value *value) {
  const Use *use = only_use(contraction, value);
  while (use && passed_on(use)) {
    use = only_use(contraction, passed_on(use));
  }
  return use && use->op ? use : NULL;
}

static bool is_only_summed(const Contraction *contraction, const Value *product) {
  const Use *use = final_use(contraction, product);
  if (!use || use->op->code != OP_REDUCE || use->position >= op_inputs(use->op).count) {
    return false;
  }
  Values operands = op_operator(use->op)->parameters;
  const Use *left = final_use(contraction, operands.at[use->position]);
  const Use *right = final_use(contraction, operands.at[operands.count / 2 + use->position]);
  return left && right && left->op == right->op && left->op->code == OP_ADD &&
         !scalar_is_half(left->op->results.at[0]->type.scalar);
}

// The op that is a scalar's only use, unless a loop or a parallel op repeats that use.
static const Op *only_user(const Contraction *contraction, const Value *scalar) {
  const Use *use = only_use(contraction, scalar);
  for (const Region *region = use ? use->region : NULL; region; region = region->parent->parent) {
    if (region == value_region(scalar)) {
      return use->op;
    }
    if (op_has_trait(region->parent, TRAIT_REPEATS)) {
      break;
    }
  }
  return NULL;
}

// The op that gives a term of a sum, looking through a negation.
static const Op *term_source(const Value *term) {
  return value_defined_by(term, OP_NEG) ? term->op->operands.at[0]->op : term->op;
}

// The add or sub that is the only use of a product, or of its negation; or null.
static const Op *only_sum(const Contraction *contraction, const Value *product) {
  const Op *user = only_user(contraction, product);
  if (user && user->code == OP_NEG) {
    user = only_user(contraction, user->results.at[0]);
  }
  if (!user || (user->code != OP_ADD && user->code != OP_SUB)) {
    return NULL;
  }
  const Op *left = term_source(user->operands.at[0]);
  const Op *right = term_source(user->operands.at[1]);
  bool is_both_terms =
      is_product(left) && is_product(right) &&
      leader(contraction, left->results.at[0]) == leader(contraction, right->results.at[0]);
  return is_both_terms ? NULL : user;
}

// An fma of bf16 would be slower than its two steps on the GPUs that have no instruction for it.
static Fate own_fate(const Contraction *contraction, const Value *product) {
  const Op *sum = product->type.scalar == SCALAR_BF16 ? NULL : only_sum(contraction, product);
  if (sum) {
    return (Fate){FATE_CONTRACTED, leader(contraction, sum->results.at[0])};
  }
  return (Fate){.kind = is_only_summed(contraction, product) ? FATE_SUMMED : FATE_ROUNDED};
}

static bool decide(Op *op, void *state) {
  Contraction *contraction = state;
  // An fma treats its two terms differently, so the simplifier could not prove this afterwards.
  if ((op->code == OP_REDUCE || op->code == OP_SCAN) &&
      walk_region(op_operator(op), finds_product, NULL) && operator_commutes(op_operator(op))) {
    op->attributes.flags |= FLAG_COMMUTATIVE;
  }
  if (!is_product(op)) {
    return false;
  }
  Fate own = own_fate(contraction, op->results.at[0]);
  const Value *first = leader(contraction, op->results.at[0]);
  Fate *shared = map_get(&contraction->fates, first);
  if (!shared) {
    shared = ARENA_NEW(contraction->arena, Fate);
    *shared = own;
    map_put(&contraction->fates, first, shared);
  } else if (shared->kind != own.kind || shared->sum != own.sum) {
    shared->kind = FATE_ROUNDED;
  }
  return false;
}

static bool has_fate(const Contraction *contraction, const Op *op, FateKind kind) {
  return is_product(op) &&
         ((Fate *)map_get(&contraction->fates, leader(contraction, op->results.at[0])))->kind ==
             kind;
}

// Which term of an add or a sub to contract, or -1. If both could be, it is the one that comes
// first in the sum's leader, so that sums that are written alike round alike.
static int contracted_term(const Contraction *contraction, const Op *sum) {
  bool left = has_fate(contraction, term_source(sum->operands.at[0]), FATE_CONTRACTED);
  bool right = has_fate(contraction, term_source(sum->operands.at[1]), FATE_CONTRACTED);
  if (left && right) {
    const Value *first = leader(contraction, sum->results.at[0])->op->operands.at[0];
    return leader(contraction, first) == leader(contraction, sum->operands.at[0]) ? 0 : 1;
  }
  return left ? 0 : (right ? 1 : -1);
}

static void bind_result(Rewriter *rewriter, const Op *old, Op *replacement) {
  Values results = op_end(rewriter->builder, replacement);
  inherit_names(results, old->results);
  rewrite_bind_all(rewriter, old->results, results);
}

// The product is left for the simplifier to remove.
static void emit_fma(Rewriter *rewriter, const Op *sum, int position) {
  Builder *builder = rewriter->builder;
  const Value *term = sum->operands.at[position];
  const Op *product = term_source(term);
  Value *first = rewritten(rewriter, factor(product, 0));
  Value *second = rewritten(rewriter, factor(product, 1));
  Value *other = rewritten(rewriter, sum->operands.at[1 - position]);
  bool is_subtracted = sum->code == OP_SUB && position == 1;
  if (is_subtracted != (term->op != product)) {
    // A literal takes the sign at no cost.
    Value **negated = second->kind == VALUE_LITERAL ? &second : &first;
    *negated = emit_unary(builder, OP_NEG, *negated);
  }
  if (sum->code == OP_SUB && position == 0) {
    other = emit_unary(builder, OP_NEG, other);
  }
  bind_result(rewriter, sum, op_begin(builder, OP_FMA, VALUES(first, second, other)));
}

// A product of 16-bit floats is exact in the f32 that they are summed in. The arrays between it and
// the sum change their type with it.
static void emit_summed(Rewriter *rewriter, const Op *product) {
  Builder *builder = rewriter->builder;
  Scalar type = product->results.at[0]->type.scalar;
  type = scalar_is_half(type) ? SCALAR_F32 : type;
  Value *first = emit_cast(builder, rewritten(rewriter, factor(product, 0)), type);
  Value *second = emit_cast(builder, rewritten(rewriter, factor(product, 1)), type);
  Op *summed = op_begin(builder, OP_MUL, VALUES(first, second));
  summed->attributes.flags |= FLAG_SUMMED;
  bind_result(rewriter, product, summed);
}

static bool contract_op(Rewriter *rewriter, Op *op) {
  const Contraction *contraction = rewriter->state;
  if (has_fate(contraction, op, FATE_SUMMED)) {
    emit_summed(rewriter, op);
    return true;
  }
  int position = op->code == OP_ADD || op->code == OP_SUB ? contracted_term(contraction, op) : -1;
  if (position >= 0) {
    emit_fma(rewriter, op, position);
  }
  return position >= 0;
}

static bool unmark_product(Op *op, void *state) {
  (void)state;
  if (op->code != OP_CAST) {
    op->attributes.flags &= ~(unsigned)FLAG_SUMMED;
  }
  return false;
}

void pass_contract(Pass *pass, Function *function) {
  walk_region(function->body, unmark_product, NULL);
  if (pass->settings->never_contracts || !walk_region(function->body, finds_product, NULL)) {
    return;
  }
  Arena *arena = pass->scratch;
  Contraction contraction = {arena, .uses.arena = arena, .leaders.arena = arena,
                             .expressions.map.arena = arena, .fates.arena = arena};
  survey(&contraction, function->body);
  walk_region(function->body, decide, &contraction);
  rewrite_function(pass->module, function, arena, contract_op, &contraction);
}
