// A reshape that joins the axes of a transposition has to move the elements, unless its readers can
// take them in the order of memory. Reductions that commute can, so they read the array behind it:
//
//   ys = reshape(transpose(xs); shape: m * n)
//   segreduce(m * n) |p| { yield ys[p] }    =>    segreduce(m * n) |p| { yield xs[p % n, p / n] }
//
// For other readers the host first copies the transposition with a map, which works in tiles.
#include "passes/join/join.h"

#include "ir/analysis/aliases.h"
#include "ir/analysis/digits.h"
#include "ir/analysis/segops.h"
#include "ir/analysis/uses.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/positions.h"

typedef struct {
  Arena *arena;
  Uses uses;
  Aliases aliases;
} ReshapeResolver;

// How many of the operand's last axes make up the result's last, or 0 if no whole number do.
static size_t count_joined_axes(Arena *arena, const Op *reshape) {
  Values from = reshape->operands.at[0]->type.sizes;
  Values to = op_group(reshape, LABEL_SHAPE);
  SizeProduct last = size_product(arena, values_drop(to, to.count - 1));
  size_t count = from.count;
  while (count > 0 &&
         !size_products_equal(arena, last,
                              size_product(arena, values_drop(from, from.count - count)))) {
    count--;
  }
  return count;
}

// Whether it is a read along the last axis by a reduction that may take any order.
static bool reduces_last_axis(const Op *user) {
  if (!user || user->code != OP_INDEX) {
    return false;
  }
  const Value *index = user->operands.at[user->operands.count - 1];
  const Op *reader = counter_limit(index) ? index->region->parent : NULL;
  return reader && is_unordered_reduction(reader) && index->position + 1 == op_inputs(reader).count;
}

static bool is_read_through(const ReshapeResolver *resolver, const Op *op) {
  if (!op || !reshape_hides_transposition(op) ||
      may_be_updated(&resolver->aliases, op->operands.at[0]) ||
      count_joined_axes(resolver->arena, op) < 2) {
    return false;
  }
  Ops users = users_of(&resolver->uses, op->results.at[0]);
  for (size_t i = 0; i < users.count; i++) {
    if (!reduces_last_axis(users.at[i])) {
      return false;
    }
  }
  return true;
}

static Value *emit_read_behind(Rewriter *rewriter, const Op *read, const Op *reshape) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  Values from = rewritten_all(rewriter, reshape->operands.at[0]->type.sizes);
  Values to = rewritten_all(rewriter, op_group(reshape, LABEL_SHAPE));
  Values at = rewritten_all(rewriter, op_group(read, LABEL_AT));
  size_t last = at.count - 1;
  builder->attributes.flags |= reshape->attributes.flags & FLAG_UNCHECKED;
  rely_on(builder, rewritten_guards(rewriter, reshape->guards));
  Values kept = values_take(&from, from.count - count_joined_axes(arena, reshape));
  Values leading = position_behind_reshape(builder_arithmetic(builder), kept,
                                           values_slice(to, 0, last), values_slice(at, 0, last));
  return emit_index(builder, rewritten(rewriter, reshape->operands.at[0]),
                    values_concat(arena, leading, emit_digits(builder, arena, at.at[last], from)));
}

// The view with each axis in one piece again, as a transposing map needs it.
static Value *emit_uncut(Rewriter *rewriter, const Op *view) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  Window cut = op_window(view);
  cut = (Window){rewritten_all(rewriter, cut.start), rewritten_all(rewriter, cut.shape), cut.axes,
                 rewritten_all(rewriter, cut.step)};
  Window whole = {.start = cut.start};
  for (size_t k = 0; k < cut.shape.count; k++) {
    if (k > 0 && cut.axes.at[k] == cut.axes.at[k - 1] && value_is_integer(cut.step.at[k], 1) &&
        cut.step.at[k - 1] == cut.shape.at[k]) {
      Value **size = &whole.shape.at[whole.shape.count - 1];
      *size = emit_immediate(builder, OP_MAX, emit_mul(builder, *size, cut.shape.at[k]), 0);
      whole.step.at[whole.step.count - 1] = cut.step.at[k];
    } else {
      VECTOR_PUSH(arena, &whole.shape, cut.shape.at[k]);
      VECTOR_PUSH(arena, &whole.axes, cut.axes.at[k]);
      VECTOR_PUSH(arena, &whole.step, cut.step.at[k]);
    }
  }
  builder->attributes.flags |= view->attributes.flags & FLAG_UNCHECKED;
  rely_on(builder, rewritten_guards(rewriter, view->guards));
  return emit_view(builder, rewritten(rewriter, view->operands.at[0]), whole);
}

static bool resolve_op(Rewriter *rewriter, Op *op) {
  const ReshapeResolver *resolver = rewriter->state;
  if (op->code == OP_INDEX && is_read_through(resolver, op->operands.at[0]->op)) {
    rewrite_bind(rewriter, op->results.at[0],
                 emit_read_behind(rewriter, op, op->operands.at[0]->op));
    return true;
  }
  if (!reshape_hides_transposition(op) || op_is_in_thread(op) ||
      may_be_updated(&resolver->aliases, op->operands.at[0]) || is_read_through(resolver, op)) {
    return false;
  }
  Op *reshape = clone_op_begin(rewriter, op);
  emit_as_proved(rewriter->builder);
  reshape->operands.at[0] =
      emit_dense_copy(rewriter->builder, emit_uncut(rewriter, op->operands.at[0]->op));
  rewrite_bind_all(rewriter, op->results, op_end(rewriter->builder, reshape));
  return true;
}

bool resolve_transposed_reshapes(Pass *pass, Function *function) {
  if (!region_holds(function->body, reshape_hides_transposition)) {
    return false;
  }
  ReshapeResolver resolver = {pass->scratch, uses_find(pass->scratch, function),
                              aliases_find(pass->scratch, function)};
  rewrite_function(pass->module, function, pass->scratch, resolve_op, &resolver);
  return true;
}
