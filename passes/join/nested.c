// Joins a reduction of reductions that have one operator, so that the inner totals are not stored:
//
//   rows = segmap(n) |i| {                       segreduce(n * m) |p| {
//     yield segreduce(m) |j| { f(i, j) }    =>     yield f(p / m, p % m)
//   }                                            }
//   segreduce(n) |i| { yield rows[i] }
//
// The elements keep their order, so the operator need not commute. A nest whose rows read the same
// elements stays as it is, since tiles can share those reads.
#include "passes/join/join.h"

#include "ir/analysis/affine.h"
#include "ir/analysis/coalescing.h"
#include "ir/analysis/digits.h"
#include "ir/analysis/segops.h"
#include "ir/analysis/uses.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"
#include "passes/common/trust.h"

#include <inttypes.h>

enum {
  // Of the ops before the inner reduction, which come to run for each element.
  MAX_REPEATED_OPS = 24,
  // The comparison of two operators gives up after this many ops for one result.
  STEPS_PER_RESULT = 256,
};

bool is_plain_reduction(const Op *op) {
  return op && op->code == OP_SEGREDUCE && op_inputs(op).count == 1 &&
         op->results.count == reduction_count(op) && !values_contain_array(op->results) &&
         !op_has_flag(op, SCHEDULE_FLAGS) && !region_can_fail(op_operator(op));
}

// The map whose elements are the operands of the reduction, and are used for nothing else; or null.
// `rows` gains what its body yields for each of them.
static Op *find_map(Arena *arena, const Uses *uses, const Op *outer, Values *rows) {
  const Region *body = outer->regions.at[0];
  Op *map = NULL;
  for (size_t i = 0; i < body->yields.count; i++) {
    const Op *read = value_defined_by(body->yields.at[i], OP_INDEX);
    const Value *array = read ? read->operands.at[0] : NULL;
    if (!read || !values_equal(op_group(read, LABEL_AT), body->parameters) ||
        !value_defined_by(array, OP_SEGMAP) || (map && array->op != map) ||
        users_of(uses, array).count > 1) {
      return NULL;
    }
    map = array->op;
    VECTOR_PUSH(arena, rows, map->regions.at[0]->yields.at[array->position]);
  }
  bool is_all = map && map->results.count == rows->count && region_op_count(body) == rows->count &&
                map->parent == outer->parent && values_equal(op_inputs(map), op_inputs(outer));
  return is_all && !op_has_flag(map, SCHEDULE_FLAGS) ? map : NULL;
}

// Whether a value of the outer operator is computed as one of the inner is.
static bool corresponds(const ReductionNest *nest, const Value *outer, const Value *inner,
                        int *steps_left) {
  if (value_region(outer) != op_operator(nest->outer)) {
    return outer == inner;
  }
  if (outer->kind == VALUE_PARAMETER) {
    size_t count = nest->totals.count;
    size_t side = outer->position - outer->position % count;
    size_t position = side + nest->totals.at[outer->position % count]->position;
    return inner == op_operator(nest->inner)->parameters.at[position];
  }
  if (!opcode_is_scalar(outer->op->code) || !value_defined_by(inner, outer->op->code) ||
      (*steps_left)-- <= 0) {
    return false;
  }
  Values left = outer->op->operands;
  Values right = inner->op->operands;
  if (op_has_trait(outer->op, TRAIT_COMMUTES) &&
      corresponds(nest, left.at[0], right.at[1], steps_left) &&
      corresponds(nest, left.at[1], right.at[0], steps_left)) {
    return true;
  }
  for (size_t i = 0; i < left.count; i++) {
    if (!corresponds(nest, left.at[i], right.at[i], steps_left)) {
      return false;
    }
  }
  return true;
}

// The outer reduction may take the inner one's totals in any order.
static bool has_one_operator(const ReductionNest *nest) {
  for (size_t i = 0; i < nest->totals.count; i++) {
    const Value *total = nest->totals.at[i];
    int steps_left = STEPS_PER_RESULT;
    if (total->op != nest->inner || values_contain(values_slice(nest->totals, 0, i), total)) {
      return false;
    }
    if (op_group(nest->outer, LABEL_INIT).at[i] !=
            op_group(nest->inner, LABEL_INIT).at[total->position] ||
        !corresponds(nest, op_operator(nest->outer)->yields.at[i],
                     op_operator(nest->inner)->yields.at[total->position], &steps_left)) {
      return false;
    }
  }
  return nest->totals.count == nest->inner->results.count;
}

// Whether it is a check that is the same in every row, as that of two rows' sizes is.
static bool is_shared_check(const Op *op) {
  return op->code == OP_CHECK && !any_is_inside_op(op->operands, op->parent->parent) &&
         !any_is_inside_op(op->guards, op->parent->parent);
}

static bool is_cheap_before_inner(const ReductionNest *nest) {
  size_t count = 0;
  for (const Op *op = nest->inner->previous; op; op = op->previous) {
    bool is_cheap = op->code == OP_INDEX || (opcode_is_scalar(op->code) && !op_calls_library(op));
    if (!is_shared_check(op) && (!is_cheap || ++count > MAX_REPEATED_OPS)) {
      return false;
    }
  }
  return true;
}

typedef struct {
  AffineAnalysis affine;
  IndexSet outer;
  IndexSet inner;
} NestIndices;

static NestIndices analyse_indices(Arena *arena, const ReductionNest *nest) {
  AffineAnalysis affine = affine_analyse(arena, nest->reduced->regions.at[0]);
  return (NestIndices){affine,
                       affine_motion(&affine, nest->reduced->regions.at[0]->parameters).uses,
                       affine_motion(&affine, nest->inner->regions.at[0]->parameters).uses};
}

// Whether an element is read for every row alike, in whole or in part.
static bool is_shared_by_rows(Op *op, void *state) {
  const NestIndices *indices = state;
  if (op->code != OP_INDEX) {
    return false;
  }
  IndexSet uses = affine_motion(&indices->affine, op->operands).uses;
  return (uses & indices->inner) && !(uses & indices->outer);
}

// Threads divide cheaply only by what the host knows.
static bool is_worth_joining(Arena *arena, const ReductionNest *nest) {
  NestIndices indices = analyse_indices(arena, nest);
  if (!is_cheap_before_inner(nest) || !is_known_on_host(nest->inner->operands.at[0]) ||
      walk_op(nest->inner, is_shared_by_rows, &indices)) {
    return false;
  }
  // Rows that lie side by side are best read so, and only order.c could arrange that.
  return is_unordered_reduction(nest->inner) ||
         count_strided_accesses(arena, nest->inner, NULL).along[0] == 0;
}

bool should_join(Arena *arena, const ReductionNest *nest) {
  return is_plain_reduction(nest->inner) && has_one_operator(nest) && is_worth_joining(arena, nest);
}

typedef struct {
  Pass *pass;
  Uses uses;
  Map nests; // By the map, and by the outer reduction.
} NestJoiner;

static bool note_nest(Op *op, void *state) {
  NestJoiner *joiner = state;
  Arena *arena = joiner->pass->scratch;
  if (!is_plain_reduction(op)) {
    return false;
  }
  ReductionNest nest = {.outer = op};
  nest.map = find_map(arena, &joiner->uses, op, &nest.totals);
  if (!nest.map) {
    nest = (ReductionNest){op, .map = op, .totals = op->regions.at[0]->yields};
  }
  nest.inner = nest.map->regions.at[0]->last;
  nest.reduced = nest.map;
  if (!should_join(arena, &nest)) {
    return false;
  }
  ReductionNest *kept = ARENA_NEW(arena, ReductionNest);
  *kept = nest;
  map_put(&joiner->nests, nest.map, kept);
  map_put(&joiner->nests, nest.outer, kept);
  return false;
}

// The checks fail only if there is a row, even an empty one.
static void emit_shared_checks(Rewriter *rewriter, const ReductionNest *nest, Value *rows) {
  FOR_EACH_OP (op, nest->map->regions.at[0]) {
    if (is_shared_check(op)) {
      clone_guard_if(rewriter, op, emit_immediate(rewriter->builder, OP_GT, rows, 0));
    }
  }
}

static void emit_joined(Rewriter *rewriter, const ReductionNest *nest) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  const Region *row = nest->map->regions.at[0];
  Values sizes =
      rewritten_all(rewriter, VALUES(nest->map->operands.at[0], nest->inner->operands.at[0]));
  emit_shared_checks(rewriter, nest, sizes.at[0]);
  rely_on(builder, rewritten_guards(rewriter, nest->inner->guards));
  Value *count = emit_immediate(builder, OP_MAX, emit_product(builder, sizes), 0);
  Op *joined = segop_begin_like(builder, nest->inner, VALUES(count),
                                rewritten_all(rewriter, op_group(nest->inner, LABEL_INIT)));
  emit_as_proved(builder);
  Values digits = emit_digits(builder, arena, builder->region->parameters.at[0], sizes);
  rewrite_bind(rewriter, row->parameters.at[0], digits.at[0]);
  FOR_EACH_OP (op, row) {
    if (op != nest->inner && !is_shared_check(op)) {
      rewrite_op(rewriter, op);
    }
  }
  region_end(builder, inline_region(rewriter, nest->inner->regions.at[0], values_drop(digits, 1)));
  clone_region(rewriter, joined, op_operator(nest->inner));
  Values totals = op_end(builder, joined);
  for (size_t i = 0; i < totals.count; i++) {
    Value *total = totals.at[nest->totals.at[i]->position];
    total->name = nest->outer->results.at[i]->name;
    rewrite_bind(rewriter, nest->outer->results.at[i], total);
  }
}

// The joined reduction takes the map's place, and so reads its arrays when that did.
static bool join_op(Rewriter *rewriter, Op *op) {
  const NestJoiner *joiner = rewriter->state;
  const ReductionNest *nest = map_get(&joiner->nests, op);
  if (nest && op == nest->map) {
    pass_remark(joiner->pass, REMARK_DONE, nest->inner->attributes.location,
                "joined with the reduction of its results on line %" PRIu32,
                nest->outer->attributes.location.line);
    emit_joined(rewriter, nest);
  }
  return nest != NULL;
}

bool join_nested_reductions(Pass *pass, Function *function) {
  NestJoiner joiner = {pass, uses_find(pass->scratch, function), {.arena = pass->scratch}};
  walk_region(function->body, note_nest, &joiner);
  if (joiner.nests.count == 0) {
    return false;
  }
  rewrite_function(pass->module, function, pass->scratch, join_op, &joiner);
  wait_for_asserts(function, pass->scratch);
  return true;
}
