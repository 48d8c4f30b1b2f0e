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
} FloatUse;

typedef struct {
  Arena *arena;
  Likeness likeness;
  Map uses;    // From a value to its last FloatUse.
  Map addends; // From an operand of an add or a sub to the product that nothing else uses.
  Map rounded; // The set of the ValueClasses of the products that are rounded.
  // While rewriting, a value that held a contracted product is bound to its first factor.
  Map split;          // The set of those values.
  Map second_factors; // From each of them to the second factor.
} FmaPlan;

static bool is_float(const Value *value) {
  return scalar_is(value->type.scalar, CLASS_FLOAT);
}

static void note_uses(FmaPlan *plan, Values values, const Op *op, const Region *region) {
  for (size_t i = 0; i < values.count; i++) {
    if (!is_float(values.at[i]) || value_is_constant(values.at[i])) {
      continue;
    }
    FloatUse *use = map_get(&plan->uses, values.at[i]);
    if (!use) {
      use = ARENA_NEW(plan->arena, FloatUse);
      map_put(&plan->uses, values.at[i], use);
    }
    *use = (FloatUse){use->count + 1, op, region, i};
  }
}

static const FloatUse *only_use(const FmaPlan *plan, const Value *value) {
  const FloatUse *use = map_get(&plan->uses, value);
  return use && use->count == 1 ? use : NULL;
}

static void find_uses(FmaPlan *plan, const Region *region) {
  FOR_EACH_OP (op, region) {
    likeness_add(&plan->likeness, op);
    if (op->code != OP_SIZE) {
      note_uses(plan, op->operands, op, region);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      find_uses(plan, op->regions.at[i]);
    }
  }
  note_uses(plan, region->yields, NULL, region);
}

// If the use only moves a value's elements, or negates them: the value that then has them. Or null.
static const Value *passed_on(const FloatUse *use) {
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
static const FloatUse *final_use(const FmaPlan *plan, const Value *value) {
  const FloatUse *use = only_use(plan, value);
  while (use && passed_on(use)) {
    use = only_use(plan, passed_on(use));
  }
  return use && use->op ? use : NULL;
}

// Whether all that becomes of a product is to be added up by a reduction, in 32 bits or more.
static bool is_only_summed(const FmaPlan *plan, const Value *product) {
  const FloatUse *use = final_use(plan, product);
  if (!use || use->op->code != OP_REDUCE || use->position >= op_inputs(use->op).count) {
    return false;
  }
  Values operands = op_operator(use->op)->parameters;
  const FloatUse *left = final_use(plan, operands.at[use->position]);
  const FloatUse *right = final_use(plan, operands.at[operands.count / 2 + use->position]);
  return left && right && left->op == right->op && left->op->code == OP_ADD &&
         !scalar_is_half(left->op->results.at[0]->type.scalar);
}

// Whether each element of a value gets to its use once at most. An array's use must not be in a
// branch either, since fusion would not follow it there.
static bool is_used_once(const Value *value, const FloatUse *use) {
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
static const Value *next_carrier(const FmaPlan *plan, const Value *value) {
  const FloatUse *use = only_use(plan, value);
  if (!use || !is_used_once(value, use)) {
    return NULL;
  }
  const Op *op = use->op;
  bool carries = op ? op->code == OP_NEG || op->code == OP_MAP || op->code == OP_INDEX
                    : use->region->yields.count == 1;
  return carries ? passed_on(use) : NULL;
}

// The operand of an add or a sub that a product becomes, if that is its only use; or null. An fma
// of bf16 would be slower than its two steps on the GPUs that have no instruction for it.
static const Value *only_addend(const FmaPlan *plan, const Value *product) {
  const Value *addend = product;
  while (next_carrier(plan, addend)) {
    addend = next_carrier(plan, addend);
  }
  const FloatUse *use = only_use(plan, addend);
  bool is_addend = use && op_is_addition(use->op) && is_used_once(addend, use);
  return is_addend && product->type.scalar != SCALAR_BF16 ? addend : NULL;
}

static const ValueClass *product_class(FmaPlan *plan, const Op *product) {
  return likeness_class(&plan->likeness, product->results.at[0]);
}

// The product that one operand of an add or a sub can still be contracted with, or null.
static const Op *addend_product(FmaPlan *plan, const Op *sum, size_t position) {
  const Op *product = map_get(&plan->addends, sum->operands.at[position]);
  return product && !set_has(&plan->rounded, product_class(plan, product)) ? product : NULL;
}

// Finds the products that could be contracted, and the classes of those that cannot.
static bool find_rounded(Op *op, void *state) {
  FmaPlan *plan = state;
  if (op_is_float_product(op)) {
    const Value *addend = only_addend(plan, op->results.at[0]);
    if (addend) {
      map_put(&plan->addends, addend, op);
    } else if (!is_only_summed(plan, op->results.at[0])) {
      set_add(&plan->rounded, product_class(plan, op));
    }
  } else if (op_is_addition(op)) {
    // An fma rounds one of two products, and they would no longer cancel.
    const Op *left = addend_product(plan, op, 0);
    const Op *right = addend_product(plan, op, 1);
    if (left && right && product_class(plan, left) == product_class(plan, right)) {
      set_add(&plan->rounded, product_class(plan, left));
    }
  }
  return false;
}

// Chooses the product that a sum is contracted with, and marks the values on its way there. Of two,
// it takes the class that the program has first, so that sums that are alike round alike.
static bool choose_product(Op *op, void *state) {
  FmaPlan *plan = state;
  if (!op_is_addition(op)) {
    return false;
  }
  const Op *product = addend_product(plan, op, 0);
  const Op *right = addend_product(plan, op, 1);
  if (!product ||
      (right && product_class(plan, right)->number < product_class(plan, product)->number)) {
    product = right;
  }
  for (const Value *carrier = product ? product->results.at[0] : NULL; carrier;
       carrier = next_carrier(plan, carrier)) {
    set_add(&plan->split, carrier);
  }
  return false;
}

// An fma treats the two operands of its sum differently, so afterwards nothing could prove that an
// operator commutes.
static bool mark_commutative(Op *op, void *state) {
  (void)state;
  if ((op->code == OP_REDUCE || op->code == OP_SCAN) &&
      region_holds(op_operator(op), op_is_float_product) && operator_commutes(op_operator(op))) {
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
  const FmaPlan *plan = rewriter->state;
  Builder *builder = rewriter->builder;
  size_t position = set_has(&plan->split, sum->operands.at[0]) ? 0 : 1;
  Value *first = rewritten(rewriter, sum->operands.at[position]);
  Value *second = map_get(&plan->second_factors, sum->operands.at[position]);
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
static Values with_second_factors(const FmaPlan *plan, Values firsts, Values olds) {
  Values all = values_copy(plan->arena, firsts);
  for (size_t i = 0; i < olds.count; i++) {
    Value *second = map_get(&plan->second_factors, olds.at[i]);
    if (second) {
      VECTOR_PUSH(plan->arena, &all, second);
    }
  }
  return all;
}

// Binds the old values to what with_second_factors made of them.
static void bind_with_second_factors(Rewriter *rewriter, Values olds, Values all) {
  FmaPlan *plan = rewriter->state;
  Values firsts = values_slice(all, 0, olds.count);
  inherit_names(firsts, olds);
  rewrite_bind_all(rewriter, olds, firsts);
  for (size_t i = 0, next = olds.count; i < olds.count; i++) {
    if (set_has(&plan->split, olds.at[i])) {
      map_put(&plan->second_factors, olds.at[i], all.at[next++]);
    }
  }
}

// Gives a map a second input or result beside each that carries a contracted product.
static void split_map(Rewriter *rewriter, const Op *map) {
  const FmaPlan *plan = rewriter->state;
  Builder *builder = rewriter->builder;
  const Region *body = map->regions.at[0];
  Op *clone = clone_op_begin(rewriter, map);
  op_add(builder->module, clone, LABEL_NONE, with_second_factors(plan, NO_VALUES, map->operands));
  bind_with_second_factors(rewriter, body->parameters, region_begin(builder, clone));
  Values yields = with_second_factors(plan, rewrite_ops(rewriter, body), body->yields);
  bind_with_second_factors(rewriter, map->results, body_end(builder, yields));
}

// Rewrites a product, or a neg or an index of one, as its two factors.
static void split_value(Rewriter *rewriter, Op *op) {
  FmaPlan *plan = rewriter->state;
  Value *second = map_get(&plan->second_factors, op->operands.at[0]);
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
  map_put(&plan->second_factors, op->results.at[0], second);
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
  FmaPlan *plan = rewriter->state;
  bool takes_split = set_has_any(&plan->split, op->operands);
  bool gives_split = set_has_any(&plan->split, op->results);
  if (op->code == OP_MAP && (takes_split || gives_split)) {
    split_map(rewriter, op);
  } else if (gives_split) {
    split_value(rewriter, op);
  } else if (takes_split && op_is_addition(op)) {
    emit_fma(rewriter, op);
  } else if (op_is_float_product(op) && is_only_summed(plan, op->results.at[0]) &&
             !set_has(&plan->rounded, product_class(plan, op))) {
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
  if (pass->settings->never_contracts || !region_holds(function->body, op_is_float_product)) {
    return;
  }
  Arena *arena = pass->scratch;
  Map empty = {.arena = arena};
  FmaPlan plan = {arena, likeness_new(arena), empty, empty, empty, empty, empty};
  find_uses(&plan, function->body);
  walk_region(function->body, find_rounded, &plan);
  walk_region(function->body, choose_product, &plan);
  walk_region(function->body, mark_commutative, NULL);
  rewrite_function(pass->module, function, arena, contract_op, &plan);
}
