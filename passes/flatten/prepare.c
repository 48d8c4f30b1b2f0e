// Brings a nest into the shape that rules.c expects, in rounds that each copy it.
//
// 1. Branches around irregular work are taken apart; see branches.c.
// 2. Whatever else makes an irregular array becomes a map. So does the destination of a scatter or
//    histogram that is irregular in any way, which thereby gets storage of its own.
// 3. Cheap irregular maps are left out, and each read of one computes its element.
#include "passes/flatten/prepare.h"

#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/positions.h"

enum {
  MAX_RECOMPUTED_OPS = 40
};

// Making maps.

static bool is_open_around_irregular(const Preparer *preparer, const Op *open) {
  for (Op *op = open->next; op; op = op->next) {
    if (op->code == OP_CLOSE && op->operands.at[0] == open->results.at[0]) {
      break;
    }
    if (holds_irregular(op, preparer->root)) {
      return true;
    }
  }
  return false;
}

// Clones the `open`, with each destination that is not yet a map of this region copied by one.
static void open_on_copies(Preparer *preparer, const Op *open) {
  Builder *builder = preparer->builder;
  Op *clone = clone_op_begin(&preparer->rewriter, open);
  for (size_t i = 0; i < op_inputs(open).count; i++) {
    Value *destination = clone->operands.at[i];
    const Op *map = value_defined_by(destination, OP_SEGMAP);
    if (!map || map->parent != builder->region) {
      Values indices = segmap_begin(builder, destination->type.sizes)->regions.at[0]->parameters;
      clone->operands.at[i] =
          body_end(builder, VALUES(emit_index(builder, destination, indices))).at[0];
    }
  }
  if (op_operator(open)) {
    clone_region(&preparer->rewriter, clone, op_operator(open));
  }
  rewrite_bind_all(&preparer->rewriter, open->results, op_end(builder, clone));
}

bool updates_box(const Op *op) {
  if (op->code != OP_UPDATE_VIEW) {
    return op->code == OP_UPDATE;
  }
  Values axes = op_group(op, LABEL_AXES);
  for (size_t k = 0; k < axes.count; k++) {
    if (!value_is_integer(op_group(op, LABEL_STEP).at[k], 1) ||
        (k > 0 && value_integer(axes.at[k]) <= value_integer(axes.at[k - 1]))) {
      return false;
    }
  }
  return true;
}

Value *update_by_map(Preparer *preparer, const Op *update, Value *array) {
  Builder *builder = preparer->builder;
  Rewriter *rewriter = &preparer->rewriter;
  Value *value = rewritten(rewriter, op_value(update, LABEL_VALUE));
  Values start =
      rewritten_all(rewriter, op_group(update, update->code == OP_UPDATE ? LABEL_AT : LABEL_START));
  Values axes = op_group(update, LABEL_AXES);
  Values indices = segmap_begin(builder, array->type.sizes)->regions.at[0]->parameters;
  Value *is_inside = literal_bool(builder, true);
  Values within = NO_VALUES;
  for (size_t axis = 0; axis < indices.count; axis++) {
    Value *distance = emit_sub(builder, indices.at[axis], start.at[axis]);
    Value *side = literal_i64(builder, 1);
    if (within.count < axes.count && value_is_integer(axes.at[within.count], (int64_t)axis)) {
      side = value_size(value, within.count);
      VECTOR_PUSH(preparer->arena, &within, distance);
    }
    is_inside = emit_and(builder, is_inside, emit_in_range(builder, distance, side));
  }
  Op *branch = if_begin(builder, is_inside);
  if_else(builder, branch, VALUES(emit_row(builder, value, within)));
  return body_end(builder, body_end(builder, VALUES(emit_index(builder, array, indices)))).at[0];
}

static Value *reshape_by_map(Builder *builder, Value *array, Values shape) {
  Values indices = segmap_begin(builder, shape)->regions.at[0]->parameters;
  indices = position_behind_reshape(builder_arithmetic(builder), array->type.sizes, shape, indices);
  return body_end(builder, VALUES(emit_index(builder, array, indices))).at[0];
}

// What stands for the op's one result, or null if it has no such form.
static Value *as_map(Preparer *preparer, const Op *op) {
  Builder *builder = preparer->builder;
  Values inputs = rewritten_all(&preparer->rewriter, op_inputs(op));
  Values shape = rewritten_all(&preparer->rewriter, op_group(op, LABEL_SHAPE));
  switch (op->code) {
  case OP_COPY:
    return inputs.at[0];
  case OP_RESHAPE:
    return reshape_by_map(builder, inputs.at[0], shape);
  case OP_SCRATCH:
    return emit_zeros(builder, op->results.at[0]->type.scalar, shape);
  default:
    return updates_box(op) ? update_by_map(preparer, op, inputs.at[0]) : NULL;
  }
}

static bool make_map(Preparer *preparer, Op *op) {
  bool is_irregular = has_irregular_array(op_inputs(op), preparer->root) ||
                      has_irregular_array(op->results, preparer->root);
  if (op->code == OP_OPEN && (is_irregular || is_open_around_irregular(preparer, op))) {
    open_on_copies(preparer, op);
    return true;
  }
  Value *array = is_irregular ? as_map(preparer, op) : NULL;
  if (array) {
    rewrite_bind(&preparer->rewriter, op->results.at[0], array);
  }
  return array != NULL;
}

// Recomputing. An array of varying size costs a scan, a buffer and a kernel. One that a cheap map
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
  if (!has_irregular_array(op->results, preparer->root) ||
      !is_worth_recomputing(op, &preparer->recomputed)) {
    return false;
  }
  set_add(&preparer->recomputed, op);
  VECTOR_PUSH(preparer->arena, &preparer->prepared.recomputed, op);
  keep_only_asserts(&preparer->rewriter, op);
  return true;
}

// Rounds.

// Only the ops of the nest's own body, and of the loops that the host may run, can become kernels.
static bool is_at_top(const Op *op, const Op *root) {
  Op *outer = op->parent->parent;
  while (outer->code == OP_FOR && !why_not_on_host(outer, root) && holds_irregular(outer, root)) {
    outer = outer->parent->parent;
  }
  return outer == root;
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
  return is_at_top(op, preparer->root) && !op_has_flag(op, SCHEDULE_FLAGS) &&
         preparer->rule(preparer, op);
}

// Replaces the nest by a copy with one axis, in which the rule has rewritten the ops that it takes.
static void run_round(Preparer *preparer, bool (*rule)(Preparer *preparer, Op *op)) {
  Builder *builder = preparer->builder;
  PreparedNest *prepared = &preparer->prepared;
  const Op *old = prepared->nest;
  preparer->root = old;
  preparer->rule = rule;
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
  run_round(&preparer, take_branch_apart);
  run_round(&preparer, make_map);
  run_round(&preparer, leave_out_map);
  return preparer.prepared;
}
