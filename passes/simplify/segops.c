// Rules for whole segops: hoisting them, and seeing that a result is only a view of another array.
#include "passes/simplify/simplify.h"

#include "ir/guards.h"
#include "ir/modest.h"
#include "ir/walk.h"

typedef struct {
  const Simplifier *simplifier;
  Grounds grounds;
  Values free;
} Speculation;

// A count that is computed may be absurd where the op was never going to run.
static bool is_modest(const Speculation *speculation, Value *count) {
  if (count->kind == VALUE_SIZE || count_is_modest(count)) {
    return true;
  }
  for (size_t i = 0; i < speculation->free.count; i++) {
    Values sizes = speculation->free.at[i]->type.sizes;
    for (size_t axis = 0; axis < sizes.count; axis++) {
      if (proves_at_most(speculation->simplifier, speculation->grounds, count, sizes.at[axis], 0)) {
        return true;
      }
    }
  }
  return false;
}

static bool are_modest(const Speculation *speculation, Values counts) {
  for (size_t i = 0; i < counts.count; i++) {
    if (!is_modest(speculation, counts.at[i])) {
      return false;
    }
  }
  return true;
}

static bool needs_guards(Op *op, void *state) {
  const Speculation *speculation = state;
  switch (op->code) {
  case OP_INDEX:
  case OP_UPDATE:
    return !proves_indices_inside(speculation->simplifier, speculation->grounds, op->operands.at[0],
                                  op_group(op, LABEL_AT));
  case OP_VIEW:
    return !proves_window_inside(speculation->simplifier, speculation->grounds, op->operands.at[0],
                                 op_window(op));
  case OP_FOR:
  case OP_SEGMAP:
  case OP_SEGREDUCE:
  case OP_SEGSCAN:
  case OP_SEGFILTER:
    return !are_modest(speculation, op_inputs(op));
  case OP_IF:
  case OP_ARRAY:
    return false;
  default:
    return !op_is_speculatable(op);
  }
}

static bool has_updated_result(const Simplifier *simplifier, const Op *old) {
  for (size_t i = 0; i < old->results.count; i++) {
    const Value *result = old->results.at[i];
    if (value_is_array(result) && may_be_updated(&simplifier->aliases, result)) {
      return true;
    }
  }
  return false;
}

static bool rest_on_proof(Op *op, void *tokens) {
  if (op_is_access_or_division(op) || op->guards.count > 0) {
    set_proved(op, *(Values *)tokens);
  }
  return false;
}

// A segop may be much work, so it never leaves a branch. A cheap one is better left unstored. All
// that is in it is proved safe afresh, and then relies on that proof alone.
static void hoist_if_invariant(Simplifier *simplifier, const Op *old, Op *segop) {
  if (simplifier->scope->depth == 0 || segop->results.count == 0 ||
      has_updated_result(simplifier, old) || cheap_producer(segop->results.at[0])) {
    return;
  }
  Values free = without_tokens(simplifier->scratch, op_free_values(simplifier->scratch, segop));
  Scope *target = hoisting_target(simplifier, free, false);
  Values tokens = NO_VALUES;
  Speculation speculation = {simplifier, grounds_in(target, &tokens), free};
  if (target != simplifier->scope && !walk_op(segop, needs_guards, &speculation)) {
    walk_op(segop, rest_on_proof, &tokens);
    op_remove(segop);
    op_insert(segop, target->region, NULL);
  }
}

// A window in the making, whose leading axes are a segmap's.
typedef struct {
  const Op *segmap;
  Window window;
  int steps_left;
} Tracing;

static bool trace_index(Simplifier *simplifier, Tracing *tracing, size_t axis, const Value *index,
                        Value *scale) {
  Value **step = &tracing->window.step.at[index->position];
  Value **moved = &tracing->window.axes.at[index->position];
  if (!value_is_integer(*step, 0) && !value_is_integer(*moved, (int64_t)axis)) {
    return false;
  }
  *moved = literal_i64(simplifier->builder, (int64_t)axis);
  *step = simple_scalar(simplifier, OP_ADD, VALUES(*step, scale));
  return true;
}

// Adds scale * term to the window's position along an axis, if the term is affine in the indices.
static bool trace(Simplifier *simplifier, Tracing *tracing, size_t axis, Value *term,
                  Value *scale) {
  if (!value_is_inside_op(term, tracing->segmap)) {
    Value **start = &tracing->window.start.at[axis];
    Value *distance = simple_scalar(simplifier, OP_MUL, VALUES(term, scale));
    *start = simple_scalar(simplifier, OP_ADD, VALUES(*start, distance));
    return true;
  }
  if (term->kind == VALUE_PARAMETER) {
    return trace_index(simplifier, tracing, axis, term, scale);
  }
  if (!term->op || tracing->steps_left-- <= 0) {
    return false;
  }
  Value **operands = term->op->operands.at;
  switch (term->op->code) {
  case OP_ADD:
    return trace(simplifier, tracing, axis, operands[0], scale) &&
           trace(simplifier, tracing, axis, operands[1], scale);
  case OP_SUB:
    return trace(simplifier, tracing, axis, operands[0], scale) &&
           trace(simplifier, tracing, axis, operands[1],
                 simple_scalar(simplifier, OP_NEG, VALUES(scale)));
  case OP_NEG:
    return trace(simplifier, tracing, axis, operands[0],
                 simple_scalar(simplifier, OP_NEG, VALUES(scale)));
  case OP_MUL: {
    bool first_varies = value_is_inside_op(operands[0], tracing->segmap);
    Value *factor = operands[first_varies];
    return !value_is_inside_op(factor, tracing->segmap) &&
           trace(simplifier, tracing, axis, operands[!first_varies],
                 simple_scalar(simplifier, OP_MUL, VALUES(scale, factor)));
  }
  default:
    return false;
  }
}

// Finds the array outside the segmap that a row is a window onto, and relies on what the row's op
// does. A scalar's window has no axes.
static Value *source_of_row(Simplifier *simplifier, const Op *segmap, Value *row, Window *window) {
  if (!value_is_inside_op(row, segmap)) {
    *window = window_of_row(simplifier->builder, row, NO_VALUES);
    return value_is_array(row) ? row : NULL;
  }
  if (value_defined_by(row, OP_INDEX)) {
    *window = (Window){.start = op_group(row->op, LABEL_AT)};
  } else if (value_defined_by(row, OP_VIEW)) {
    *window = op_window(row->op);
  } else {
    return NULL;
  }
  Values fixed = values_concat(simplifier->scratch, window->step, row->op->guards);
  for (size_t i = 0; i < fixed.count; i++) {
    if (value_is_inside_op(fixed.at[i], segmap)) {
      return NULL;
    }
  }
  simplifier->builder->attributes.flags |= row->op->attributes.flags & FLAG_UNCHECKED;
  rely_on(simplifier->builder, row->op->guards);
  return value_is_inside_op(row->op->operands.at[0], segmap) ? NULL : row->op->operands.at[0];
}

// The result as a view, or else the result itself.
static Value *as_view(Simplifier *simplifier, const Op *segmap, Value *result) {
  Arena *scratch = simplifier->scratch;
  Window row = {0};
  simplifier->builder->attributes.flags =
      (simplifier->builder->attributes.flags & FLAG_LOCATED) | FLAG_PROVED;
  simplifier->builder->guards = simplifier->rewriter.inherited.guards;
  Value *array =
      source_of_row(simplifier, segmap, segmap->regions.at[0]->yields.at[result->position], &row);
  if (!array || !is_stable(simplifier, array)) {
    return result;
  }
  Value *zero = literal_i64(simplifier->builder, 0);
  Values zeros = values_repeat(scratch, zero, op_inputs(segmap).count);
  Tracing tracing = {.segmap = segmap,
                     .window = {.start = values_repeat(scratch, zero, row.start.count),
                                .shape = result->type.sizes,
                                .axes = values_concat(scratch, zeros, row.axes),
                                .step = values_concat(scratch, zeros, row.step)},
                     .steps_left = MAX_RANK};
  for (size_t axis = 0; axis < row.start.count; axis++) {
    if (!trace(simplifier, &tracing, axis, row.start.at[axis],
               literal_i64(simplifier->builder, 1))) {
      return result;
    }
  }
  return simple_view(simplifier, array, tracing.window, true);
}

// The one scalar op that combines a component of the operands, by itself; or null.
static const Op *lone_combiner(const Region *combine, size_t component) {
  const Op *op = operator_component(combine, component);
  return op && op->operands.at[0] == combine->parameters.at[component] ? op : NULL;
}

static bool are_equal_components(const Op *op, size_t first, size_t second) {
  Values inits = op_group(op, LABEL_INIT);
  Values operands = op->regions.at[0]->yields;
  if (inits.at[first] != inits.at[second] || operands.at[first] != operands.at[second]) {
    return false;
  }
  const Op *one = lone_combiner(op_operator(op), first);
  const Op *other = lone_combiner(op_operator(op), second);
  return one && other && one->code == other->code;
}

void share_equal_scans(Simplifier *simplifier, const Op *scan) {
  Values scanned = values_drop(scan_last_region(scan)->parameters, op_inputs(scan).count);
  for (size_t later = 1; later < op_group(scan, LABEL_INIT).count; later++) {
    for (size_t earlier = 0; earlier < later; earlier++) {
      if (are_equal_components(scan, earlier, later)) {
        replace_value(simplifier, scanned.at[later],
                      rewritten(&simplifier->rewriter, scanned.at[earlier]));
        break;
      }
    }
  }
}

void simplify_segop(Simplifier *simplifier, const Op *op) {
  Op *segop = clone_unfinished(simplifier, op);
  Values results = values_copy(simplifier->scratch, op_end(simplifier->builder, segop));
  if (op_operator(segop) && operator_commutes(op_operator(segop))) {
    segop->attributes.flags |= FLAG_COMMUTATIVE;
  }
  hoist_if_invariant(simplifier, op, segop);
  if (op->code == OP_SEGMAP && !op_has_flag(op, FLAG_DENSE)) {
    for (size_t i = 0; i < results.count; i++) {
      if (!may_be_updated(&simplifier->aliases, op->results.at[i])) {
        results.at[i] = as_view(simplifier, segop, results.at[i]);
      }
    }
  }
  replace_values(simplifier, op->results, results);
}
