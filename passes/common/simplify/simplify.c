// Folds, shares and hoists code, and removes what is dead, at the segop and kernel levels.
//
//   is = segmap(n) |i| { yield i }                  c = mul(k, 2)
//   ys = segmap(n) |i| {                            ys = segmap(n) |i| {
//     j = is[i]                              =>       yield add(xs[i], c)
//     check(j is in range of n)                     }
//     yield add(xs[j], mul(k, 2))
//   }
//
// A round rebuilds the function once, in order. Operands are simplified before their users, so each
// rule looks only at an op and at the definitions of its operands. Dead code goes after each round.
//
// This file has the rounds, the scopes, and the sharing and placing of new ops.
#include "passes/common/simplify/simplify.h"

#include "ir/analysis/costs.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/dead.h"
#include "passes/common/simplify/internal.h"
#include "passes/common/trust.h"

#include <string.h>

enum {
  // Later rounds find what removing dead code and loop parameters has exposed.
  MAX_ROUNDS = 8
};

void simplifier_enter(Simplifier *simplifier) {
  RegionScope *outer = simplifier->scope;
  RegionScope *scope = ARENA_NEW(simplifier->scratch, RegionScope);
  *scope = (RegionScope){outer, simplifier->builder->region, outer ? outer->depth + 1 : 0, true};
  map_put(&simplifier->scopes, scope->region, scope);
  simplifier->scope = scope;
  for (size_t i = 0; i < scope->region->parameters.count; i++) {
    Value *limit = counter_limit(scope->region->parameters.at[i]);
    if (limit) {
      learn_positive(simplifier, limit);
    }
  }
}

void simplifier_leave(Simplifier *simplifier, Values yields) {
  region_end(simplifier->builder, yields);
  simplifier->scope->is_open = false;
  simplifier->scope = simplifier->scope->outer;
}

RegionScope *scope_of(const Simplifier *simplifier, const Value *value) {
  return value_is_constant(value) ? NULL : map_get(&simplifier->scopes, value_region(value));
}

// A replacement takes the old value's name, and is stable if that was.
static void inherit(Simplifier *simplifier, const Value *old, Value *replacement) {
  if (value_is_array(old) && !may_be_updated(&simplifier->aliases, old)) {
    set_add(&simplifier->stable, replacement);
  }
  if (!replacement->name && !value_is_constant(replacement)) {
    replacement->name = old->name;
  }
}

void replace_value(Simplifier *simplifier, Value *old, Value *replacement) {
  rewrite_bind(&simplifier->rewriter, old, replacement);
  inherit(simplifier, old, replacement);
}

void replace_values(Simplifier *simplifier, Values old, Values replacements) {
  for (size_t i = 0; i < old.count; i++) {
    replace_value(simplifier, old.at[i], replacements.at[i]);
  }
}

bool is_stable(const Simplifier *simplifier, const Value *array) {
  return set_has(&simplifier->stable, array);
}

Op *clone_unfinished(Simplifier *simplifier, const Op *op) {
  Op *clone = clone_op_begin(&simplifier->rewriter, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    const Region *region = op->regions.at[i];
    Values parameters = clone_region_begin(&simplifier->rewriter, clone, region);
    replace_values(simplifier, region->parameters, parameters);
    if (op->code == OP_SEGSCAN && i == 2) {
      share_equal_scans(simplifier, op);
    }
    simplifier_enter(simplifier);
    simplifier_leave(simplifier, rewrite_ops(&simplifier->rewriter, region));
  }
  return clone;
}

size_t deepest_scope(const Simplifier *simplifier, Values values) {
  size_t depth = 0;
  for (size_t i = 0; i < values.count; i++) {
    const RegionScope *scope = scope_of(simplifier, values.at[i]);
    depth = scope && scope->depth > depth ? scope->depth : depth;
  }
  return depth;
}

RegionScope *hoisting_target(const Simplifier *simplifier, Values values, bool may_leave_branches) {
  size_t depth = deepest_scope(simplifier, values);
  RegionScope *target = simplifier->scope;
  for (const RegionScope *scope = target; scope->depth > depth; scope = scope->outer) {
    const Op *owner = scope->region->parent;
    if (op_has_trait(owner, TRAIT_REPEATS)) {
      target = scope->outer;
    } else if (owner->code != OP_IF || !may_leave_branches) {
      break;
    }
  }
  return target;
}

// Ops are equal when their codes and the operands after each label are, and they round alike.
static uint32_t *key_of(Arena *arena, const Op *op, size_t *bytes) {
  size_t header = 1 + COUNT_OF(op->group_ends);
  uint32_t *key = ARENA_ARRAY(arena, uint32_t, header + op->operands.count);
  key[0] = 2 * op->code + op_has_flag(op, FLAG_SUMMED);
  memcpy(key + 1, op->group_ends, sizeof op->group_ends);
  for (size_t i = 0; i < op->operands.count; i++) {
    key[header + i] = op->operands.at[i]->id;
  }
  if (op_has_trait(op, TRAIT_COMMUTES) && key[header] > key[header + 1]) {
    key[header] = op->operands.at[1]->id;
    key[header + 1] = op->operands.at[0]->id;
  }
  *bytes = (header + op->operands.count) * sizeof *key;
  return key;
}

Values share_op(Simplifier *simplifier, Op *op, RegionScope *scope) {
  size_t bytes = 0;
  const uint32_t *key = key_of(simplifier->scratch, op, &bytes);
  const Op *equal = dictionary_get(&simplifier->shared, key, bytes);
  if (equal && ((RegionScope *)map_get(&simplifier->scopes, equal->parent))->is_open) {
    return equal->results;
  }
  dictionary_put(&simplifier->shared, key, bytes, op);
  op->parent = scope->region;
  return op_end(simplifier->builder, op);
}

// A large list that is never updated is shared and hoisted like a scalar. Each thread would
// otherwise make its own, from as many kernel parameters as it has elements.
static bool is_shareable_table(const Simplifier *simplifier, const Op *op) {
  return op->code == OP_ARRAY && !fits_registers(op->results.at[0]->type) &&
         !may_be_updated(&simplifier->aliases, op->results.at[0]);
}

static void simplify_other(Simplifier *simplifier, const Op *op) {
  Op *clone = clone_unfinished(simplifier, op);
  Values operands = clone->operands;
  if (op->code == OP_OFFSET && value_is_integer(operands.at[1], 0)) {
    replace_values(simplifier, op->results, operands);
  } else if (op_has_trait(op, TRAITS_ACTION) && !is_shareable_table(simplifier, op)) {
    replace_values(simplifier, op->results, op_end(simplifier->builder, clone));
  } else {
    RegionScope *target = hoisting_target(simplifier, operands, true);
    replace_values(simplifier, op->results, share_op(simplifier, clone, target));
  }
}

// For the ops that have one result and no region.
static Value *simplify_expression(Simplifier *simplifier, const Op *op) {
  Rewriter *rewriter = &simplifier->rewriter;
  Values inputs = rewritten_all(rewriter, op_inputs(op));
  switch (op->code) {
  case OP_CAST:
  case OP_BITCAST:
    return simple_conversion(simplifier, op->code, inputs.at[0], op->results.at[0]->type.scalar);
  case OP_INDEX:
    return simple_index(simplifier, inputs.at[0], rewritten_all(rewriter, op_group(op, LABEL_AT)));
  case OP_VIEW:
    return simple_view(simplifier, inputs.at[0], op_window(clone_op_begin(rewriter, op)),
                       !may_be_updated(&simplifier->aliases, op->results.at[0]));
  case OP_RESHAPE:
    return simple_reshape(simplifier, inputs.at[0],
                          rewritten_all(rewriter, op_group(op, LABEL_SHAPE)));
  default:
    simplifier->builder->attributes.flags |= op->attributes.flags & (FLAG_SUMMED | FLAG_ON_DEVICE);
    return simple_scalar(simplifier, op->code, inputs);
  }
}

// An op's token stands for the checks inside it. Where outer checks have made those needless, it
// must now stand for the outer ones.
static void rely_on_cited(Simplifier *simplifier, size_t first) {
  for (size_t i = first; i < simplifier->cited.count; i++) {
    if (scope_of(simplifier, simplifier->cited.at[i])->is_open) {
      rely_on(simplifier->builder, values_slice(simplifier->cited, i, 1));
    }
  }
}

static bool simplify_op(Rewriter *rewriter, Op *op) {
  Simplifier *simplifier = rewriter->state;
  size_t first_cited = simplifier->cited.count;
  Opcode code = op->code;
  if (opcode_is_scalar(code) || code == OP_INDEX || code == OP_VIEW || code == OP_RESHAPE) {
    replace_value(simplifier, op->results.at[0], simplify_expression(simplifier, op));
  } else if (op_is_guard(op)) {
    simplify_guard(simplifier, op);
  } else if (code == OP_IF) {
    simplify_branch(simplifier, op);
  } else if (op_is_loop(op)) {
    simplify_loop(simplifier, op);
  } else if (code == OP_COPY) {
    simplify_copy(simplifier, op);
  } else if (op_is_segop(op)) {
    simplify_segop(simplifier, op);
  } else if (code != OP_UPDATE_VIEW || !write_in_place(simplifier, op)) {
    simplify_other(simplifier, op);
  }
  if (op->token) {
    rely_on_cited(simplifier, first_cited);
  }
  return true;
}

// Returns whether some type has become more precise, which the number of ops does not show.
static bool run_round(Function *function, Arena *scratch) {
  Simplifier simplifier = {.scratch = scratch,
                           .aliases = aliases_find(scratch, function),
                           .scopes.arena = scratch,
                           .shared.map.arena = scratch,
                           .stable.arena = scratch,
                           .ranges.arena = scratch,
                           .truths.arena = scratch,
                           .upper_bounds.arena = scratch,
                           .lower_bounds.arena = scratch};
  Region old = detach_body(function);
  Builder builder = builder_at_end(function->module, function->body);
  simplifier.builder = &builder;
  simplifier.rewriter = rewriter_new(&builder, scratch, simplify_op, &simplifier);
  replace_values(&simplifier, old.parameters, old.parameters);
  simplifier_enter(&simplifier);
  simplifier_leave(&simplifier, rewrite_ops(&simplifier.rewriter, &old));
  return simplifier.has_refined_types;
}

void simplify_function(Function *function, Arena *scratch) {
  remove_dead_code(function, scratch);
  size_t op_count = region_op_count(function->body);
  for (size_t round = 0; round < MAX_ROUNDS; round++) {
    arena_free(scratch);
    bool has_refined_types = run_round(function, scratch);
    if (function->level == LEVEL_SEGOP) {
      wait_for_trusted_checks(function, scratch);
    }
    remove_dead_code(function, scratch);
    size_t earlier_count = op_count;
    op_count = region_op_count(function->body);
    if (op_count == earlier_count && !has_refined_types) {
      break;
    }
  }
}
