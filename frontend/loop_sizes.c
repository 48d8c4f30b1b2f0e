// Finds the sizes that loops do not change. It guesses that no undecided size changes, copies the
// nest of loops on that guess, and sees from the copy's types which sizes do change after all.
// Those are ruled out, and it guesses again. Starting from the hopeful guess is what finds a size
// that two nested loops each keep only if the other does.
#include "frontend/loop_sizes.h"

#include "ir/rewrite.h"

enum {
  // Each guess may rule out just one size. After this many, the nest is taken to change them all.
  MAX_GUESSES = 16
};

typedef struct {
  Map *undecided;
  bool is_in_nest;
  bool is_guessing;
  bool is_abandoned;
  bool is_refuted;
} SizeAssumption;

// Copies a region of a loop. A carried array owns only the sizes that are known to change.
static void clone_loop_region(Rewriter *rewriter, Op *clone, const Region *region) {
  const SizeAssumption *assumption = rewriter->state;
  Values parameters = region_begin(rewriter->builder, clone);
  Values carried = loop_carried(rewriter->builder->region);
  Values leaders = loop_carried(loop_body(region->parent));
  for (size_t i = 0; i < carried.count; i++) {
    for (size_t axis = 0; axis < value_rank(carried.at[i]); axis++) {
      if (value_owns_size(leaders.at[i], axis) &&
          !set_has(assumption->undecided, value_size(leaders.at[i], axis))) {
        value_own_size(rewriter->builder->module, carried.at[i], axis);
      }
    }
  }
  inherit_names(parameters, region->parameters);
  rewrite_bind_all(rewriter, region->parameters, parameters);
  region_end(rewriter->builder, rewrite_ops(rewriter, region));
}

// Rules out each undecided size that the copied body does not yield unchanged.
static void test_assumption(SizeAssumption *assumption, const Region *old_body,
                            const Region *body) {
  Values carried = loop_carried(body);
  for (size_t i = 0; i < carried.count; i++) {
    for (size_t axis = 0; axis < value_rank(carried.at[i]); axis++) {
      const Value *old_size = value_size(loop_carried(old_body).at[i], axis);
      if (value_owns_size(loop_carried(old_body).at[i], axis) &&
          set_has(assumption->undecided, old_size) &&
          (assumption->is_abandoned ||
           value_size(body->yields.at[i], axis) != value_size(carried.at[i], axis))) {
        map_put(assumption->undecided, old_size, NULL);
        assumption->is_refuted = true;
      }
    }
  }
}

static void clone_loop(Rewriter *rewriter, const Op *op) {
  Op *clone = clone_op_begin(rewriter, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    clone_loop_region(rewriter, clone, op->regions.at[i]);
  }
  test_assumption(rewriter->state, loop_body(op), loop_body(clone));
  Values results = op_end(rewriter->builder, clone);
  inherit_names(results, op->results);
  rewrite_bind_all(rewriter, op->results, results);
}

// Copies the nest into a region that is thrown away, until a copy rules out no more sizes.
static void guess_until_right(Rewriter *rewriter, const Op *loop) {
  SizeAssumption *assumption = rewriter->state;
  Builder *builder = rewriter->builder;
  Builder at_loop = *builder;
  assumption->is_guessing = true;
  assumption->is_refuted = true;
  for (size_t guess = 1; assumption->is_refuted; guess++) {
    assumption->is_refuted = false;
    assumption->is_abandoned = guess > MAX_GUESSES;
    builder->region = ARENA_NEW(rewriter->values.arena, Region);
    builder->region->function = at_loop.region->function;
    builder->is_front_end = false;
    clone_loop(rewriter, loop);
  }
  assumption->is_guessing = false;
  *builder = at_loop;
}

// Rewrites each nest with the sizes that it keeps. The final copy is checked as a front end's code
// is, since sizes that have become literals may now be seen to disagree.
static bool settle_op(Rewriter *rewriter, Op *op) {
  SizeAssumption *assumption = rewriter->state;
  rewriter->builder->is_front_end = !assumption->is_guessing;
  if (!op_is_loop(op)) {
    return false;
  }
  bool is_outermost = !assumption->is_in_nest;
  assumption->is_in_nest = true;
  if (is_outermost) {
    guess_until_right(rewriter, op);
  }
  clone_loop(rewriter, op);
  assumption->is_in_nest = !is_outermost;
  return true;
}

void settle_loop_sizes(Function *function, Arena *scratch, Map *undecided) {
  if (undecided->count > 0) {
    SizeAssumption assumption = {.undecided = undecided};
    rewrite_function(function->module, function, scratch, settle_op, &assumption);
  }
}
