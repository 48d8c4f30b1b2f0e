// Rules for checks, branches and loops.
#include "passes/common/simplify/internal.h"

#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/trust.h"

enum {
  // Up to here, running both arms of a branch costs less than choosing between them.
  MAX_OPS_IN_SELECT = 6
};

// If the facts decide the condition of a guard or a branch, what replaces the op relies on them.
static bool is_decided(Simplifier *simplifier, const Op *op, bool truth) {
  Values operands = rewritten_all(&simplifier->rewriter, op->operands);
  Values tokens = NO_VALUES;
  Premises premises = {simplifier->scope, op->code == OP_CHECK, deepest_scope(simplifier, operands),
                       &tokens};
  if (!proves_truth(simplifier, premises, operands.at[0], truth)) {
    return false;
  }
  rely_on(simplifier->builder, tokens);
  values_append(simplifier->scratch, &simplifier->cited, simplifier->builder->guards);
  return true;
}

void simplify_guard(Simplifier *simplifier, Op *op) {
  bool is_long_join = op_is_join(op) && simplifier->builder->guards.count > MAX_GUARDS;
  if (is_long_join || !is_decided(simplifier, op, true)) {
    learn_from_guard(simplifier, clone_op(&simplifier->rewriter, op));
    return;
  }
  if (op_has_flag(op, FLAG_TRUSTED)) {
    mark_trusted(simplifier->builder->guards);
  }
}

static bool is_costly(const Op *op) {
  return op_has_trait(op, TRAITS_ACTION | TRAIT_LIBRARY | TRAIT_DIVIDES);
}

static bool can_select(const Op *branch) {
  const Region *first = branch->regions.at[0];
  const Region *second = branch->regions.at[1];
  for (size_t i = 0; i < first->yields.count; i++) {
    if (value_is_array(first->yields.at[i]) && first->yields.at[i] != second->yields.at[i]) {
      return false;
    }
  }
  return !region_holds(first, is_costly) && !region_holds(second, is_costly) &&
         region_op_count(first) + region_op_count(second) <= MAX_OPS_IN_SELECT;
}

static Values select_between_arms(Simplifier *simplifier, const Op *branch) {
  Values results = rewrite_ops(&simplifier->rewriter, branch->regions.at[0]);
  Values others = rewrite_ops(&simplifier->rewriter, branch->regions.at[1]);
  for (size_t i = 0; i < results.count; i++) {
    results.at[i] = simple_scalar(simplifier, OP_SELECT,
                                  VALUES(branch->operands.at[0], results.at[i], others.at[i]));
  }
  return results;
}

// What both arms yield is defined outside them.
static Values end_branch(Simplifier *simplifier, Op *branch) {
  Values results = values_copy(simplifier->scratch, op_end(simplifier->builder, branch));
  for (size_t i = 0; i < results.count; i++) {
    if (branch->regions.at[0]->yields.at[i] == branch->regions.at[1]->yields.at[i]) {
      results.at[i] = branch->regions.at[0]->yields.at[i];
    }
  }
  return results;
}

void simplify_branch(Simplifier *simplifier, const Op *op) {
  Rewriter *rewriter = &simplifier->rewriter;
  Value *condition = rewritten(rewriter, op->operands.at[0]);
  for (size_t arm = 0; arm < 2; arm++) {
    if (is_decided(simplifier, op, arm == 0)) {
      // The arm's ops say for themselves whether they are checked.
      simplifier->builder->attributes.flags &= ~(unsigned)FLAG_UNCHECKED;
      replace_values(simplifier, op->results,
                     inline_region_guarded(rewriter, op->regions.at[arm], NO_VALUES));
      return;
    }
  }
  Op *branch = clone_op_begin(rewriter, op);
  for (size_t arm = 0; arm < 2; arm++) {
    region_begin(simplifier->builder, branch);
    simplifier_enter(simplifier);
    learn_truth(simplifier, condition, arm == 0);
    simplifier_leave(simplifier, rewrite_ops(rewriter, op->regions.at[arm]));
  }
  Values results =
      can_select(branch) ? select_between_arms(simplifier, branch) : end_branch(simplifier, branch);
  replace_values(simplifier, op->results, results);
}

// Of one value for each that the loop carries, those that stay in the loop.
static Values varying(Simplifier *simplifier, const Op *loop, Values values) {
  Values kept = NO_VALUES;
  for (size_t i = 0; i < values.count; i++) {
    if (!loop_keeps_value(loop, i)) {
      VECTOR_PUSH(simplifier->scratch, &kept, values.at[i]);
    }
  }
  return kept;
}

// The reverse: puts the initial values back in the places of those that were left out.
static Values with_invariants(Simplifier *simplifier, const Op *loop, Values kept) {
  Values values = rewritten_all(&simplifier->rewriter, loop_inits(loop));
  size_t next = 0;
  for (size_t i = 0; i < values.count; i++) {
    values.at[i] = loop_keeps_value(loop, i) ? values.at[i] : kept.at[next++];
  }
  return values;
}

static void rebuild_region(void *state, const Region *old) {
  Simplifier *simplifier = state;
  const Op *op = old->parent;
  Builder *builder = simplifier->builder;
  Values carried = with_invariants(simplifier, op, loop_carried(builder->region));
  for (size_t i = 0; i < carried.count; i++) {
    for (size_t axis = 0; axis < value_rank(carried.at[i]); axis++) {
      if (!loop_keeps_size(op, i, axis)) {
        value_own_size(builder->module, carried.at[i], axis);
      } else if (value_owns_size(loop_carried(old).at[i], axis)) {
        simplifier->has_refined_types = true;
      }
    }
  }
  replace_values(simplifier, loop_carried(old), carried);
  simplifier_enter(simplifier);
  Values yields = rewrite_ops(&simplifier->rewriter, old);
  simplifier_leave(simplifier, old == loop_body(op) ? varying(simplifier, op, yields) : yields);
}

static Values rebuild_loop(Simplifier *simplifier, const Op *op, Values inits) {
  Values results = rebuild_control(&simplifier->rewriter, op, varying(simplifier, op, inits),
                                   rebuild_region, simplifier);
  return with_invariants(simplifier, op, results);
}

static Values simplify_for(Simplifier *simplifier, const Op *op, Values inits) {
  Value *count = rewritten(&simplifier->rewriter, op->operands.at[0]);
  if (range_of(simplifier, count).greatest <= 0) {
    return inits;
  }
  if (!value_is_integer(count, 1)) {
    return rebuild_loop(simplifier, op, inits);
  }
  Value *zero = literal_integer(simplifier->builder, count->type.scalar, 0);
  const Region *body = loop_body(op);
  replace_values(simplifier, body->parameters,
                 values_concat(simplifier->scratch, VALUES(zero), inits));
  return rewrite_ops(&simplifier->rewriter, body);
}

static Values simplify_while(Simplifier *simplifier, const Op *op, Values inits) {
  const Region *test = op->regions.at[0];
  const Value *first_answer = test->yields.at[0];
  if (first_answer->region == test) {
    first_answer = inits.at[first_answer->position];
  }
  if (!value_is_integer(first_answer, false)) {
    return rebuild_loop(simplifier, op, inits);
  }
  inline_region(&simplifier->rewriter, test, inits);
  return inits;
}

void simplify_loop(Simplifier *simplifier, const Op *op) {
  Values inits = rewritten_all(&simplifier->rewriter, loop_inits(op));
  Values results = op->code == OP_FOR ? simplify_for(simplifier, op, inits)
                                      : simplify_while(simplifier, op, inits);
  replace_values(simplifier, op->results, results);
}
