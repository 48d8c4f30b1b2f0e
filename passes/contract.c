// Decides which float products are contracted into an fma. It runs before any pass can duplicate
// code or choose a variant, and nothing contracts afterwards, so every copy of a value rounds
// alike.
//
//   y = add(mul(a, x), b)                         y = fma(a, x, b)
//   ps = map(xs) |x| { yield mul(x, x) }    =>    ps = map(xs) |x| { yield #[summed] mul(x, x) }
//   reduce(ps; init: 0) |a, b| { add(a, b) }      reduce(ps; init: 0) |a, b| { add(a, b) }
//
// A product is contracted only if nothing else uses it. If it gets to its `add` through an array,
// two arrays of its factors take that one's place, and fusion removes both. One that only a
// reduction's sum uses meets its `add` in the kernel, so it is marked #[summed], and the backend
// makes the fma.
//
// A program may write one product twice, as a softmax does that scales a row once to find its
// maximum and again to subtract that. So if a product is rounded, all that are alike are too.
#include "ir/analysis/alike.h"
#include "ir/analysis/operators.h"
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/passes.h"

// Where a float, or an array of floats, is used. `op` is null for a region's yield.
typedef struct {
  size_t count;
  const Op *op;
  const Region *region;
  size_t position;
} Use;

typedef struct {
  Arena *arena;
  Likeness likeness;
  Map uses;     // From a value to its last Use.
  Map products; // From a term of an add or a sub to the product that nothing else uses.
  Map rounded;  // The set of the Kinds of the products that are rounded.
  // While rewriting, a value that held a contracted product is bound to its first factor.
  Map split;   // The set of those values.
  Map seconds; // From each of them to the second factor.
} Contraction;

static bool is_float(const Value *value) {
  return scalar_is(value->type.scalar, CLASS_FLOAT);
}

static bool is_addition(const Op *op) {
  return op && (op->code == OP_ADD || op->code == OP_SUB);
}

static bool finds_product(Op *op, void *state) {
  (void)state;
  return op_is_float_product(op);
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

static void survey(Contraction *contraction, const Region *region) {
  FOR_EACH_OP (op, region) {
    likeness_add(&contraction->likeness, op);
    if (op->code != OP_SIZE) {
      note_uses(contraction, op->operands, op, region);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      survey(contraction, op->regions.at[i]);
    }
  }
  note_uses(contraction, region->yields, NULL, region);
}

// The value that takes over a used value's elements, but for their sign; or null.
static const Value *passed_on(const Use *use) {
  const Op *op = use->op;
  if (!op) {
    const Op *owner = use->region->parent;
    return owner && owner->code == OP_MAP ? owner->results.at[use->position] : NULL;
  }
  switch (op->code) {
  case OP_MAP:
    return op->regions.at[0]->parameters.at[use->position];
  case OP_CAST: // widen-sums marks its own.
    return op_has_flag(op, FLAG_SUMMED) && op->results.at[0]->type.scalar == SCALAR_F32 &&
                   scalar_is_half(op->operands.at[0]->type.scalar)
               ? op->results.at[0]
               : NULL;
  case OP_NEG:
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

// Whether each element of a value gets to its use once at most. An array's use must not be in a
// branch either, since fusion would not follow it there.
static bool is_used_once(const Value *value, const Use *use) {
  size_t loops = use->op && use->op->code == OP_INDEX ? use->op->operands.count - 1 : 0;
  for (const Region *region = use->region; region != value_region(value);
       region = region->parent->parent) {
    bool repeats = op_has_trait(region->parent, TRAIT_REPEATS);
    if (repeats ? loops-- == 0 : value_is_array(value)) {
      return false;
    }
  }
  return true;
}

// The next value on a product's way to an add or a sub, or null. A map that has other results may
// have to be stored, and two factors would then cost twice what their product does.
static const Value *next_carrier(const Contraction *contraction, const Value *value) {
  const Use *use = only_use(contraction, value);
  if (!use || !is_used_once(value, use)) {
    return NULL;
  }
  const Op *op = use->op;
  bool carries = op ? op->code == OP_NEG || op->code == OP_MAP || op->code == OP_INDEX
                    : use->region->yields.count == 1;
  return carries ? passed_on(use) : NULL;
}

// The term of an add or a sub that a product becomes, if that is its only use; or null. An fma of
// bf16 would be slower than its two steps on the GPUs that have no instruction for it.
static const Value *only_term(const Contraction *contraction, const Value *product) {
  const Value *term = product;
  while (next_carrier(contraction, term)) {
    term = next_carrier(contraction, term);
  }
  const Use *use = only_use(contraction, term);
  bool is_term = use && is_addition(use->op) && is_used_once(term, use);
  return is_term && product->type.scalar != SCALAR_BF16 ? term : NULL;
}

static const Kind *product_kind(Contraction *contraction, const Op *product) {
  return likeness_kind(&contraction->likeness, product->results.at[0]);
}

// The product that one term of an add or a sub can still be contracted with, or null.
static const Op *term_product(Contraction *contraction, const Op *sum, size_t position) {
  const Op *product = map_get(&contraction->products, sum->operands.at[position]);
  return product && !set_has(&contraction->rounded, product_kind(contraction, product)) ? product
                                                                                        : NULL;
}

static bool find_rounded(Op *op, void *state) {
  Contraction *contraction = state;
  if (op_is_float_product(op)) {
    const Value *term = only_term(contraction, op->results.at[0]);
    if (term) {
      map_put(&contraction->products, term, op);
    } else if (!is_only_summed(contraction, op->results.at[0])) {
      set_add(&contraction->rounded, product_kind(contraction, op));
    }
  } else if (is_addition(op)) {
    // An fma rounds one of two products, and they would no longer cancel.
    const Op *left = term_product(contraction, op, 0);
    const Op *right = term_product(contraction, op, 1);
    if (left && right && product_kind(contraction, left) == product_kind(contraction, right)) {
      set_add(&contraction->rounded, product_kind(contraction, left));
    }
  }
  return false;
}

// Of two products it takes the kind that the program has first, so that sums that are alike round
// alike.
static bool choose_product(Op *op, void *state) {
  Contraction *contraction = state;
  if (!is_addition(op)) {
    return false;
  }
  const Op *product = term_product(contraction, op, 0);
  const Op *right = term_product(contraction, op, 1);
  if (!product || (right && product_kind(contraction, right)->number <
                                product_kind(contraction, product)->number)) {
    product = right;
  }
  for (const Value *carrier = product ? product->results.at[0] : NULL; carrier;
       carrier = next_carrier(contraction, carrier)) {
    set_add(&contraction->split, carrier);
  }
  return false;
}

// An fma treats its two terms differently, so the simplifier could not prove this afterwards.
static bool mark_commutative(Op *op, void *state) {
  (void)state;
  if ((op->code == OP_REDUCE || op->code == OP_SCAN) &&
      walk_region(op_operator(op), finds_product, NULL) && operator_commutes(op_operator(op))) {
    op->attributes.flags |= FLAG_COMMUTATIVE;
  }
  return false;
}

static void bind_result(Rewriter *rewriter, const Op *old, Op *replacement) {
  Values results = op_end(rewriter->builder, replacement);
  inherit_names(results, old->results);
  rewrite_bind_all(rewriter, old->results, results);
}

static void emit_fma(Rewriter *rewriter, const Op *sum) {
  const Contraction *contraction = rewriter->state;
  Builder *builder = rewriter->builder;
  size_t position = set_has(&contraction->split, sum->operands.at[0]) ? 0 : 1;
  Value *first = rewritten(rewriter, sum->operands.at[position]);
  Value *second = map_get(&contraction->seconds, sum->operands.at[position]);
  Value *other = rewritten(rewriter, sum->operands.at[1 - position]);
  if (sum->code == OP_SUB) {
    // A literal takes the sign at no cost.
    Value **factor = second->kind == VALUE_LITERAL ? &second : &first;
    Value **negated = position == 0 ? &other : factor;
    *negated = emit_unary(builder, OP_NEG, *negated);
  }
  bind_result(rewriter, sum, op_begin(builder, OP_FMA, VALUES(first, second, other)));
}

// Adds the second factor of each of the old values that is split.
static Values with_seconds(const Contraction *contraction, Values firsts, Values olds) {
  Values all = values_copy(contraction->arena, firsts);
  for (size_t i = 0; i < olds.count; i++) {
    Value *second = map_get(&contraction->seconds, olds.at[i]);
    if (second) {
      VECTOR_PUSH(contraction->arena, &all, second);
    }
  }
  return all;
}

// Binds the old values to what with_seconds made of them.
static void bind_with_seconds(Rewriter *rewriter, Values olds, Values all) {
  Contraction *contraction = rewriter->state;
  Values firsts = values_slice(all, 0, olds.count);
  inherit_names(firsts, olds);
  rewrite_bind_all(rewriter, olds, firsts);
  for (size_t i = 0, next = olds.count; i < olds.count; i++) {
    if (set_has(&contraction->split, olds.at[i])) {
      map_put(&contraction->seconds, olds.at[i], all.at[next++]);
    }
  }
}

static void split_map(Rewriter *rewriter, const Op *map) {
  const Contraction *contraction = rewriter->state;
  Builder *builder = rewriter->builder;
  const Region *body = map->regions.at[0];
  Op *clone = clone_op_begin(rewriter, map);
  op_add(builder->module, clone, LABEL_NONE, with_seconds(contraction, NO_VALUES, map->operands));
  bind_with_seconds(rewriter, body->parameters, region_begin(builder, clone));
  Values yields = with_seconds(contraction, rewrite_ops(rewriter, body), body->yields);
  bind_with_seconds(rewriter, map->results, body_end(builder, yields));
}

// For a product, a neg or an index.
static void split_value(Rewriter *rewriter, Op *op) {
  Contraction *contraction = rewriter->state;
  Value *second = map_get(&contraction->seconds, op->operands.at[0]);
  if (op_is_float_product(op)) {
    Values factors = rewritten_all(rewriter, VALUES(product_factor(op, 0), product_factor(op, 1)));
    rewrite_bind(rewriter, op->results.at[0], factors.at[0]);
    second = factors.at[1];
  } else {
    clone_op(rewriter, op);
  }
  if (op->code == OP_INDEX) {
    Op *twin = clone_op_begin(rewriter, op);
    twin->operands.at[0] = second;
    second = op_end(rewriter->builder, twin).at[0];
  }
  map_put(&contraction->seconds, op->results.at[0], second);
}

// A product of 16-bit floats is exact in the f32 that they are summed in. The arrays between it and
// the sum change their type with it.
static void emit_summed(Rewriter *rewriter, const Op *product) {
  Builder *builder = rewriter->builder;
  Scalar type = product->results.at[0]->type.scalar;
  type = scalar_is_half(type) ? SCALAR_F32 : type;
  Value *first = emit_cast(builder, rewritten(rewriter, product_factor(product, 0)), type);
  Value *second = emit_cast(builder, rewritten(rewriter, product_factor(product, 1)), type);
  Op *summed = op_begin(builder, OP_MUL, VALUES(first, second));
  summed->attributes.flags |= FLAG_SUMMED;
  bind_result(rewriter, product, summed);
}

static bool contract_op(Rewriter *rewriter, Op *op) {
  Contraction *contraction = rewriter->state;
  bool takes_split = set_has_any(&contraction->split, op->operands);
  bool gives_split = set_has_any(&contraction->split, op->results);
  if (op->code == OP_MAP && (takes_split || gives_split)) {
    split_map(rewriter, op);
  } else if (gives_split) {
    split_value(rewriter, op);
  } else if (takes_split && is_addition(op)) {
    emit_fma(rewriter, op);
  } else if (op_is_float_product(op) && is_only_summed(contraction, op->results.at[0]) &&
             !set_has(&contraction->rounded, product_kind(contraction, op))) {
    emit_summed(rewriter, op);
  } else {
    return false;
  }
  return true;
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
  Map empty = {.arena = arena};
  Contraction contraction = {arena, likeness_new(arena), empty, empty, empty, empty, empty};
  survey(&contraction, function->body);
  walk_region(function->body, find_rounded, &contraction);
  walk_region(function->body, choose_product, &contraction);
  walk_region(function->body, mark_commutative, NULL);
  rewrite_function(pass->module, function, arena, contract_op, &contraction);
}
