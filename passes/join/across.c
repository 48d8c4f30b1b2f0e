// Totals that are reduced along another axis than their last have not been fused with that
// reduction. If the two can be joined, this moves the inner one to where its total is read:
//
//   ys = segmap(a) |i| { segmap(b) |j| { segreduce(c) |k| { f(i, j, k) } } }
//   segmap(b) |j| { segreduce(a) |i| { ys[i, j] } }
//
//   =>  segmap(b) |j| { segreduce(a) |i| { segreduce(c) |k| { f(i, j, k) } } }
#include "passes/join/join.h"

#include "ir/analysis/aliases.h"
#include "ir/analysis/uses.h"
#include "ir/guards.h"
#include "ir/walk.h"

typedef struct {
  Arena *arena;
  Function *function;
  Uses uses;
  Aliases aliases; // Found when first needed.
  Map nests;       // By the outermost map, and by the outer reduction.
} TotalMover;

// The indices at which the reduction reads all its operands, if they are all the results of one
// op, and are used for nothing else. Otherwise none. `arrays` gains them.
static Values find_only_reads(const TotalMover *mover, const Op *outer, Values *arrays) {
  const Region *body = outer->regions.at[0];
  Values at = NO_VALUES;
  for (size_t i = 0; i < body->yields.count; i++) {
    const Op *read = value_defined_by(body->yields.at[i], OP_INDEX);
    Value *array = read ? read->operands.at[0] : NULL;
    if (!read || !array->op || users_of(&mover->uses, array).count > 1 ||
        (i > 0 &&
         (array->op != arrays->at[0]->op || !values_equal(op_group(read, LABEL_AT), at)))) {
      return NO_VALUES;
    }
    at = op_group(read, LABEL_AT);
    VECTOR_PUSH(mover->arena, arrays, array);
  }
  bool is_all = region_op_count(body) == arrays->count && arrays->count > 0 &&
                arrays->at[0]->op->results.count == arrays->count;
  return is_all ? at : NO_VALUES;
}

static bool is_level(const Op *op) {
  return op && op->code == OP_SEGMAP && op_inputs(op).count == 1 &&
         !op_has_flag(op, SCHEDULE_FLAGS);
}

// The outermost op around the reduction in the region, if the indices are just those of the ops
// from there to the reduction, so that each element is read once. Otherwise null.
static const Op *reader_in(const Region *region, const Op *outer, Values at) {
  const Op *op = outer;
  for (size_t i = 0; i < at.count; i++) {
    op = i > 0 ? op->parent->parent : op;
    if ((i > 0 && !is_level(op)) || !values_contain(at, op->regions.at[0]->parameters.at[0])) {
      return NULL;
    }
  }
  return op->parent == region ? op : NULL;
}

// Follows the nest's totals down through a perfect nest of maps, one for each index.
static bool find_levels(ReductionNest *nest, Values at) {
  for (size_t axis = 0; axis < at.count; axis++) {
    Op *level = nest->totals.at[0]->op;
    if (!is_level(level) || level->operands.at[0] != counter_limit(at.at[axis]) ||
        (axis > 0 && (level->parent->parent != nest->map || level->previous || level->next))) {
      return false;
    }
    for (size_t i = 0; i < nest->totals.count; i++) {
      if (nest->totals.at[i]->op != level) {
        return false;
      }
      nest->totals.at[i] = level->regions.at[0]->yields.at[nest->totals.at[i]->position];
    }
    nest->map = level;
    if (at.at[axis] == nest->outer->regions.at[0]->parameters.at[0]) {
      nest->reduced = level;
    }
  }
  nest->inner = nest->map->regions.at[0]->last;
  return true;
}

static bool can_move_to(TotalMover *mover, Op *map, const Op *reader) {
  if (!mover->aliases.arena) {
    mover->aliases = aliases_find(mover->arena, mover->function);
  }
  Values used = op_free_values(mover->arena, map);
  for (size_t i = 0; i < used.count; i++) {
    if (next_update(&mover->aliases, used.at[i], map) <= op_span(&mover->aliases, reader).last) {
      return false;
    }
  }
  return !op_contains_trait(map, TRAIT_EFFECT) && !op_can_fail(map);
}

static bool note_nest(Op *op, void *state) {
  TotalMover *mover = state;
  ReductionNest nest = {.outer = op};
  Values at = is_plain_reduction(op) ? find_only_reads(mover, op, &nest.totals) : NO_VALUES;
  Op *map = at.count > 1 ? nest.totals.at[0]->op : NULL;
  const Op *reader = map ? reader_in(map->parent, op, at) : NULL;
  if (reader && find_levels(&nest, at) && should_join(mover->arena, &nest) &&
      can_move_to(mover, map, reader)) {
    ReductionNest *kept = ARENA_NEW(mover->arena, ReductionNest);
    *kept = nest;
    map_put(&mover->nests, map, kept);
    map_put(&mover->nests, op, kept);
  }
  return false;
}

static bool move_op(Rewriter *rewriter, Op *op) {
  const ReductionNest *nest = map_get(rewriter->state, op);
  if (!nest || op != nest->outer) {
    return nest != NULL;
  }
  const Region *body = op->regions.at[0];
  Op *clone = clone_op_begin(rewriter, op);
  clone_region_begin(rewriter, clone, body);
  Values at = rewritten_all(rewriter, op_group(body->first, LABEL_AT));
  const Op *level = nest->map;
  for (size_t axis = at.count; axis-- > 0; level = level->parent->parent) {
    rewrite_bind(rewriter, level->regions.at[0]->parameters.at[0], at.at[axis]);
  }
  rewrite_ops(rewriter, nest->map->regions.at[0]);
  region_end(rewriter->builder, rewritten_all(rewriter, nest->totals));
  clone_region(rewriter, clone, op_operator(op));
  Values results = op_end(rewriter->builder, clone);
  inherit_names(results, op->results);
  rewrite_bind_all(rewriter, op->results, results);
  return true;
}

bool move_totals_to_readers(Pass *pass, Function *function) {
  TotalMover mover = {pass->scratch, function, uses_find(pass->scratch, function),
                      .nests.arena = pass->scratch};
  walk_region(function->body, note_nest, &mover);
  if (mover.nests.count > 0) {
    rewrite_function(pass->module, function, pass->scratch, move_op, &mover.nests);
  }
  return mover.nests.count > 0;
}
