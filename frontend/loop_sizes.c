// Each nest of loops is copied on the assumption that no undecided size changes, and the type rules
// show which do. Only an optimistic start finds sizes that nested loops keep for each other.
#include "frontend/loop_sizes.h"

#include "ir/rewrite.h"

enum {
  // A trial may refute only one size, so a nest that needs more is taken to change them all.
  MAX_TRIALS = 16
};

typedef struct {
  Map *undecided;
  bool is_in_nest;
  bool is_on_trial;
  bool is_abandoned;
  bool is_refuted;
} Assumption;

static void clone_loop_region(Rewriter *rewriter, Op *clone, const Region *region) {
  const Assumption *assumption = rewriter->state;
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

static void test_assumption(Assumption *assumption, const Region *old_body, const Region *body) {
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

// Copies the nest into a region that is thrown away, until the assumption holds.
static void try_nest(Rewriter *rewriter, const Op *loop) {
  Assumption *assumption = rewriter->state;
  Builder *builder = rewriter->builder;
  Builder at_loop = *builder;
  assumption->is_on_trial = true;
  assumption->is_refuted = true;
  for (size_t trial = 1; assumption->is_refuted; trial++) {
    assumption->is_refuted = false;
    assumption->is_abandoned = trial > MAX_TRIALS;
    builder->region = ARENA_NEW(rewriter->values.arena, Region);
    builder->region->function = at_loop.region->function;
    builder->is_front_end = false;
    clone_loop(rewriter, loop);
  }
  assumption->is_on_trial = false;
  *builder = at_loop;
}

// Sizes that are now known may show that others cannot agree, as they would had they been written.
static bool settle_op(Rewriter *rewriter, Op *op) {
  Assumption *assumption = rewriter->state;
  rewriter->builder->is_front_end = !assumption->is_on_trial;
  if (!op_is_loop(op)) {
    return false;
  }
  bool is_outermost = !assumption->is_in_nest;
  assumption->is_in_nest = true;
  if (is_outermost) {
    try_nest(rewriter, op);
  }
  clone_loop(rewriter, op);
  assumption->is_in_nest = !is_outermost;
  return true;
}

void settle_loop_sizes(Function *function, Arena *scratch, Map *undecided) {
  if (undecided->count > 0) {
    Assumption assumption = {.undecided = undecided};
    rewrite_function(function->module, function, scratch, settle_op, &assumption);
  }
}
