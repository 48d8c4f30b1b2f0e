// The function is copied on the assumption that no undecided size changes, and the type rules show
// which do. Only an optimistic start finds sizes that nested loops keep for each other.
#include "frontend/loop_sizes.h"

#include "ir/rewrite.h"

typedef struct {
  Map *undecided;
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
          value_size(body->yields.at[i], axis) != value_size(carried.at[i], axis)) {
        map_put(assumption->undecided, old_size, NULL);
        assumption->is_refuted = true;
      }
    }
  }
}

static bool clone_loop(Rewriter *rewriter, Op *op) {
  if (!op_is_loop(op)) {
    return false;
  }
  Op *clone = clone_op_begin(rewriter, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    clone_loop_region(rewriter, clone, op->regions.at[i]);
  }
  test_assumption(rewriter->state, loop_body(op), loop_body(clone));
  Values results = op_end(rewriter->builder, clone);
  inherit_names(results, op->results);
  rewrite_bind_all(rewriter, op->results, results);
  return true;
}

// Sizes that are now known may show that others cannot agree, as they would had they been written.
static bool clone_as_front_end(Rewriter *rewriter, Op *op) {
  rewriter->builder->is_front_end = true;
  return clone_loop(rewriter, op);
}

void settle_loop_sizes(Function *function, Arena *scratch, Map *undecided) {
  if (undecided->count == 0) {
    return;
  }
  Assumption assumption = {undecided, .is_refuted = true};
  while (assumption.is_refuted) {
    assumption.is_refuted = false;
    Region *trial = ARENA_NEW(scratch, Region);
    trial->function = function;
    Builder builder = builder_at_end(function->module, trial);
    Rewriter rewriter = rewriter_new(&builder, scratch, clone_loop, &assumption);
    rewrite_ops(&rewriter, function->body);
  }
  rewrite_function(function->module, function, scratch, clone_as_front_end, &assumption);
}
