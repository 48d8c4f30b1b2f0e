// Brings a nest into the shape that the planner expects, in rounds that each copy it.
//
// 1. Branches around irregular work are taken apart; see branches.c.
// 2. Whatever else makes an irregular array becomes a map. So does the destination of a scatter or
//    histogram that is irregular in any way, which thereby gets storage of its own.
// 3. Cheap irregular maps are left out; see recompute.c.
#include "passes/flatten/flatten.h"

#include "ir/analysis/queries.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"

static bool any_is_inside(Values values, const Op *root) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_inside_op(values.at[i], root)) {
      return true;
    }
  }
  return false;
}

static bool is_irregular(Op *op, void *root) {
  return op != root && op_is_segop(op) && !is_marked_sequential(op) &&
         any_is_inside(op_inputs(op), root);
}

bool holds_irregular(Op *op, const Op *root) {
  return walk_op(op, is_irregular, (void *)root);
}

bool has_irregular_array(Values values, const Op *root) {
  for (size_t i = 0; i < values.count; i++) {
    if (any_is_inside(values.at[i]->type.sizes, root)) {
      return true;
    }
  }
  return false;
}

const char *why_not_on_host(const Op *loop, const Op *root) {
  if (loop->code == OP_WHILE) {
    return "the number of its iterations may vary within the enclosing map";
  }
  if (value_is_inside_op(loop->operands.at[0], root)) {
    return "the number of its iterations varies within the enclosing map";
  }
  return values_contain_array(loop->results) ? "it carries an array" : NULL;
}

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
    return emit_filled(builder, module_literal(builder->module, op->results.at[0]->type.scalar, 0),
                       shape);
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

// Rounds.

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
  rewriter->builder->attributes.flags |= op_is_access_or_division(op) ? 0 : FLAG_PROVED;
  return is_at_top(op, preparer->root) && !op_has_flag(op, SCHEDULE_FLAGS) &&
         preparer->rule(preparer, op);
}

// The copy has one axis.
static void run_round(Preparer *preparer, bool (*rule)(Preparer *preparer, Op *op)) {
  Builder *builder = preparer->builder;
  Prepared *prepared = &preparer->prepared;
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

Prepared prepare_nest(Builder *builder, Arena *arena, Op *segmap) {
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
