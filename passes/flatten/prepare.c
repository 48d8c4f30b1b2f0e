// Brings a nest into the shape that rules.c expects, in rounds that each copy it.
//
// 1. A large copy is left out, since arrays are values.
// 2. Loops and branches that choose a window of an array give only its place; see windows.c.
// 3. A view that is read after an update of its array is stored.
// 4. Rarer ops are written in terms of the basic ones; see basic_ops.c.
// 5. Branches around parallel work are taken apart; see branches.c.
// 6. A `for` whose steps may be small becomes a `while`; see small_steps.c.
// 7. A large reshape becomes a map.
// 8. Cheap maps are left out, and each read of one computes its element.
#include "passes/flatten/prepare.h"

#include "ir/analysis/costs.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/positions.h"

enum {
  MAX_RECOMPUTED_OPS = 40
};

// Copies and reshapes.

static Value *reshape_by_map(Builder *builder, Value *array, Values shape) {
  Values indices = segmap_begin(builder, shape)->regions.at[0]->parameters;
  indices = position_behind_reshape(builder_arithmetic(builder), array->type.sizes, shape, indices);
  return body_end(builder, VALUES(emit_index(builder, array, indices))).at[0];
}

static bool leave_out_copy(Preparer *preparer, Op *op) {
  if ((op->code != OP_COPY && op->code != OP_OPAQUE) || !has_large_array(op->results)) {
    return false;
  }
  rewrite_bind(&preparer->rewriter, op->results.at[0],
               rewritten(&preparer->rewriter, op->operands.at[0]));
  return true;
}

static bool replace_reshape(Preparer *preparer, Op *op) {
  if (op->code != OP_RESHAPE || !has_large_array(op->results)) {
    return false;
  }
  Value *array = rewritten(&preparer->rewriter, op->operands.at[0]);
  Values shape = rewritten_all(&preparer->rewriter, op_group(op, LABEL_SHAPE));
  rewrite_bind(&preparer->rewriter, op->results.at[0],
               reshape_by_map(preparer->builder, array, shape));
  return true;
}

// A view, or a map that is recomputed, reads its array only where it is used. If that were after an
// update of the array, the host would first copy the arrays of all segments whole. Such an op is
// *overtaken*, and its result is stored. An array with fewer axes is the cheaper copy, though.
static bool is_overtaken(const Preparer *preparer, const Op *op) {
  for (size_t i = 0; i < preparer->copies.count; i++) {
    const NeededCopy *copy = &preparer->copies.at[i];
    if (values_contain_any(copy->wanted, op->results) &&
        (op->code == OP_VIEW ? copy->reason == COPY_OF_PART
                             : value_rank(copy->updated) >= value_rank(op->results.at[0]))) {
      return true;
    }
  }
  return false;
}

static bool store_overtaken_view(Preparer *preparer, Op *op) {
  if (op->code != OP_VIEW || !is_overtaken(preparer, op)) {
    return false;
  }
  Builder *builder = preparer->builder;
  Value *view = clone_op(&preparer->rewriter, op)->results.at[0];
  rewrite_bind(&preparer->rewriter, op->results.at[0],
               fits_registers(view->type) ? emit_unary(builder, OP_COPY, view)
                                          : emit_dense_copy(builder, view));
  return true;
}

// Recomputing. A large array costs a buffer, a kernel and often a scan. One that a cheap map
// makes, and that is only read an element at a time, is not made at all.

typedef struct {
  const Op *segmap;
  const Map *recomputed;
} RecomputedMap;

static bool is_read_of(const Op *op, Values arrays) {
  return op->code == OP_INDEX && values_contain(arrays, op->operands.at[0]);
}

static bool has_result_of(Values values, const Op *op) {
  for (size_t i = 0; i < values.count; i++) {
    if (values.at[i]->op == op && value_is_array(values.at[i])) {
      return true;
    }
  }
  return false;
}

static bool needs_whole_result(Op *op, void *state) {
  const Op *segmap = state;
  for (size_t i = 0; i < op->regions.count; i++) {
    if (has_result_of(op->regions.at[i]->yields, segmap)) {
      return true;
    }
  }
  return has_result_of(op->operands, segmap) && !is_read_of(op, segmap->results);
}

static bool uses_result(Op *op, void *segmap) {
  return has_result_of(op->operands, segmap) || needs_whole_result(op, segmap);
}

// A chain of recomputed maps could multiply the work at every link.
static bool is_costly(Op *op, void *state) {
  const RecomputedMap *candidate = state;
  switch (op->code) {
  case OP_SEGMAP:
    return op != candidate->segmap && (op->token || op->parent->parent->code != OP_SEGMAP ||
                                       walk_region(op->parent, uses_result, op));
  case OP_INDEX:
    return op->operands.at[0]->op && set_has(candidate->recomputed, op->operands.at[0]->op);
  case OP_IF:
    return values_contain_array(op->results);
  default:
    return !opcode_is_scalar(op->code) && op->code != OP_VIEW && !op_is_guard(op);
  }
}

// `recomputed` has the earlier segmaps that are.
static bool is_worth_recomputing(Op *op, const Map *recomputed) {
  if (op->code != OP_SEGMAP || op->results.count == 0 || op_has_flag(op, FLAG_DENSE) ||
      region_op_count(op->regions.at[0]) > MAX_RECOMPUTED_OPS) {
    return false;
  }
  return !walk_op(op, is_costly, &(RecomputedMap){op, recomputed}) &&
         !walk_op(op->parent->parent, needs_whole_result, op);
}

// Replaces the segmap by one with no results. An assert must run even for an element that nothing
// reads, and so must a check that is relied on.
static void keep_only_asserts(Rewriter *rewriter, const Op *segmap) {
  if (!segmap->token && !region_contains(segmap->regions.at[0], OP_ASSERT)) {
    return;
  }
  Builder *builder = rewriter->builder;
  segop_begin_like(builder, segmap, rewritten_all(rewriter, op_inputs(segmap)), NO_VALUES);
  rewrite_bind_all(rewriter, segmap->regions.at[0]->parameters, builder->region->parameters);
  FOR_EACH_OP (op, segmap->regions.at[0]) {
    if (op->code == OP_SEGMAP) {
      keep_only_asserts(rewriter, op);
    } else {
      rewrite_op(rewriter, op);
    }
  }
  body_end(builder, NO_VALUES);
}

// The indices are new values, and the array is a result of an old segmap.
static Value *recompute_element(Rewriter *rewriter, const Value *array, Values indices) {
  const Region *body = array->op->regions.at[0];
  rewrite_bind_all(rewriter, body->parameters, values_slice(indices, 0, body->parameters.count));
  Inheritance outer = rewrite_inherit(rewriter);
  FOR_EACH_OP (op, body) {
    if (op->code != OP_SEGMAP) {
      rewrite_op(rewriter, op);
    }
  }
  rewriter->inherited = outer;
  Value *row = body->yields.at[array->position];
  indices = values_drop(indices, body->parameters.count);
  if (value_defined_by(row, OP_SEGMAP) && row->op->parent == body) {
    return recompute_element(rewriter, row, indices);
  }
  return emit_row(rewriter->builder, rewritten(rewriter, row), indices);
}

static bool leave_out_map(Preparer *preparer, Op *op) {
  if (!has_large_array(op->results) || !is_worth_recomputing(op, &preparer->recomputed) ||
      is_overtaken(preparer, op)) {
    return false;
  }
  set_add(&preparer->recomputed, op);
  VECTOR_PUSH(preparer->arena, &preparer->prepared.recomputed, op);
  keep_only_asserts(&preparer->rewriter, op);
  return true;
}

// Rounds.

// Only the ops of the nest's own body, and of its loops and branches around parallel work, can
// become kernels. Windows are followed through the other loops and branches too.
static void find_top_regions(Preparer *preparer, const Region *region) {
  set_add(&preparer->top_regions, region);
  FOR_EACH_OP (op, region) {
    bool is_control = op_is_loop(op) || op->code == OP_IF;
    for (size_t i = 0; is_control && i < op->regions.count; i++) {
      if (preparer->rule == carry_windows || holds_parallel_work(op, preparer->root)) {
        find_top_regions(preparer, op->regions.at[i]);
      }
    }
  }
}

static bool prepare_op(Rewriter *rewriter, Op *op) {
  Preparer *preparer = rewriter->state;
  const Value *read = op->code == OP_INDEX ? op->operands.at[0] : NULL;
  if (read && read->op && set_has(&preparer->recomputed, read->op)) {
    Values indices = rewritten_all(rewriter, op_group(op, LABEL_AT));
    rewrite_bind(rewriter, op->results.at[0], recompute_element(rewriter, read, indices));
    return true;
  }
  // The maps that the rules write stay within the arrays that the op was given.
  if (!op_is_access_or_division(op)) {
    emit_as_proved(rewriter->builder);
  }
  return set_has(&preparer->top_regions, op->parent) && !op_has_flag(op, SCHEDULE_FLAGS) &&
         preparer->rule(preparer, op);
}

static bool note_cheap_map(Op *op, void *maps) {
  if (has_large_array(op->results) && is_worth_recomputing(op, &(Map){0})) {
    set_add(maps, op);
  }
  return false;
}

// Only three of the rules ask.
static NeededCopies copies_of_round(const Preparer *preparer) {
  Region *body = preparer->root->regions.at[0];
  bool asks = preparer->rule == carry_windows || preparer->rule == store_overtaken_view ||
              preparer->rule == leave_out_map;
  if (!asks || !region_holds(body, op_has_destination)) {
    return (NeededCopies){0};
  }
  Map maps = {.arena = preparer->arena};
  if (preparer->rule == leave_out_map) {
    walk_region(body, note_cheap_map, &maps);
  }
  return find_copies(preparer->arena, body, (CopyAssumptions){.left_out = &maps}).copies;
}

// Replaces the nest by a copy with one axis, in which the rule has rewritten the ops that it takes.
static void run_round(Preparer *preparer, bool (*rule)(Preparer *preparer, Op *op)) {
  Builder *builder = preparer->builder;
  PreparedNest *prepared = &preparer->prepared;
  const Op *old = prepared->nest;
  preparer->root = old;
  preparer->rule = rule;
  preparer->top_regions = (Map){.arena = preparer->arena};
  find_top_regions(preparer, old->regions.at[0]);
  preparer->copies = copies_of_round(preparer);
  preparer->rewriter = rewriter_new(builder, preparer->arena, prepare_op, preparer);
  Values space = op_inputs(old);
  prepared->nest = segop_begin_like(builder, old, VALUES(emit_product(builder, space)), NO_VALUES);
  Values indices = emit_indices(builder, builder->region->parameters.at[0], space);
  region_end(builder, inline_region(&preparer->rewriter, old->regions.at[0], indices));
  prepared->last_index = rewritten(&preparer->rewriter, prepared->last_index);
}

PreparedNest prepare_nest(Builder *builder, Arena *arena, Op *segmap) {
  Values indices = segmap->regions.at[0]->parameters;
  Preparer preparer = {.builder = builder,
                       .arena = arena,
                       .prepared = {.nest = segmap, .last_index = indices.at[indices.count - 1]},
                       .recomputed.arena = arena};
  run_round(&preparer, leave_out_copy);
  run_round(&preparer, carry_windows);
  run_round(&preparer, store_overtaken_view);
  run_round(&preparer, reduce_to_basic_ops);
  run_round(&preparer, take_branch_apart);
  run_round(&preparer, count_in_threads);
  run_round(&preparer, replace_reshape);
  run_round(&preparer, leave_out_map);
  return preparer.prepared;
}
