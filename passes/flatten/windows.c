// Rewrites a loop or a branch that only chooses a window of an array, so that it gives the window's
// *place* and not its elements. Those then stay where they are:
//
//   ys = for(k; init: xs) |i, zs| {          start, size = for(k; init: 0, n) |i, start, size| {
//     yield view(zs; start: i; ...)    =>      yield add(start, i), ...
//   }                                        }
//                                            ys = view(xs; start: start; shape: size; ...)
//
// A loop may choose among several arrays, its *sources*. A place is a list of scalars: the number
// of its source, its shape, and then a start and steps for each source, of which only one counts.
//
// A sequential loop may also update its window. It then has one source, which it carries at the end
// of the place and updates instead. That array stays where it is, so a thread can borrow it.
#include "passes/flatten/prepare.h"

#include "ir/analysis/costs.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/positions.h"

// An array from outside the op, and the axes of it that the windows go along.
typedef struct {
  Value *array;
  Values axes;
} WindowSource;

// One result of an op, with all the results and carried arrays inside that it may come from.
typedef struct {
  Arena *arena;
  Builder *builder;
  const Op *op;
  size_t rank;
  Map choices; // As a set of results. That of a loop stands for its parameters too.
  VECTOR(WindowSource) sources;
  Values guards; // Those of the views from outside the op, which places now stand in for.
  bool carries_source;
  bool moves;      // Whether a view inside the op lies on the way from a source.
  bool is_strided; // Whether any view on that way may have a step other than 1.

  Rewriter rewriter;
  Map places; // From an old result or parameter to its Values.
} WindowChoice;

// Finding the sources.

// A source that is carried must be no larger than what the op was given, since it may be copied.
static bool is_followed_view(const WindowChoice *choice, const Value *array) {
  return value_defined_by(array, OP_VIEW) &&
         (!choice->carries_source || value_is_inside_op(array, choice->op));
}

static Value *array_behind(const WindowChoice *choice, Value *array) {
  while (is_followed_view(choice, array)) {
    array = array->op->operands.at[0];
  }
  return array;
}

// The axes of array_behind that the array goes along.
static Values axes_behind(const WindowChoice *choice, const Value *array) {
  Values axes = NO_VALUES;
  for (size_t k = 0; k < value_rank(array); k++) {
    Value *axis = literal_i64(choice->builder, (int64_t)k);
    for (const Value *view = array; is_followed_view(choice, view);
         view = view->op->operands.at[0]) {
      axis = op_window(view->op).axes.at[value_integer(axis)];
    }
    VECTOR_PUSH(choice->arena, &axes, axis);
  }
  return axes;
}

// Adds the source if it is new.
static size_t source_number(WindowChoice *choice, Value *array) {
  WindowSource source = {array_behind(choice, array), axes_behind(choice, array)};
  for (size_t i = 0; i < choice->sources.count; i++) {
    if (choice->sources.at[i].array == source.array &&
        values_equal(choice->sources.at[i].axes, source.axes)) {
      return i;
    }
  }
  VECTOR_PUSH(choice->arena, &choice->sources, source);
  return choice->sources.count - 1;
}

// The result of a loop or a branch that the array is, or that it is carried as. Otherwise null.
static Value *as_choice(Value *array) {
  const Op *op = array->op ? array->op : array->region->parent;
  if (!op_is_loop(op) && op->code != OP_IF) {
    return NULL;
  }
  return array->op ? array : op->results.at[carried_position(array)];
}

// Returns whether the array is always a window of sources.
static bool trace(WindowChoice *choice, Value *array) {
  Value *viewed = array_behind(choice, array);
  for (const Value *view = array; view != viewed; view = view->op->operands.at[0]) {
    // An update of one element of a window must not show in another.
    if (choice->carries_source && !window_is_one_to_one(op_window(view->op))) {
      return false;
    }
    Values steps = op_window(view->op).step;
    for (size_t i = 0; i < steps.count; i++) {
      choice->is_strided |= !value_is_integer(steps.at[i], 1);
    }
    if (value_is_inside_op(view, choice->op)) {
      choice->moves = true;
    } else {
      choice->guards = guards_union(choice->arena, choice->guards, view->op->guards);
    }
  }
  if (viewed->op != choice->op && !value_is_inside_op(viewed, choice->op)) {
    source_number(choice, array);
    return true;
  }
  if (!values_equal(axes_behind(choice, array), axes_behind(choice, viewed))) {
    return false;
  }
  if (choice->carries_source && op_is_update(viewed->op)) {
    return !set_add(&choice->choices, viewed) || trace(choice, viewed->op->operands.at[0]);
  }
  Value *result = as_choice(viewed);
  if (!result) {
    return false;
  }
  const Op *op = result->op;
  Values first = op_is_loop(op) ? loop_inits(op) : op->regions.at[0]->yields;
  Values second = op_is_loop(op) ? loop_body(op)->yields : op->regions.at[1]->yields;
  return !set_add(&choice->choices, result) ||
         (trace(choice, first.at[result->position]) && trace(choice, second.at[result->position]));
}

// Places.

static Window take_window(const WindowChoice *choice, size_t source, Values shape, Values *place) {
  Window window = {.shape = shape, .axes = choice->sources.at[source].axes};
  window.start = values_take(place, value_rank(choice->sources.at[source].array));
  window.step = values_take(place, choice->rank);
  if (!choice->is_strided) {
    window.step = values_repeat(choice->arena, literal_i64(choice->builder, 1), choice->rank);
  }
  return window;
}

// The window of an old array in a `whole`, which stands for the one that it is a view of.
static Window window_within(WindowChoice *choice, const Value *array, Window whole) {
  if (!is_followed_view(choice, array)) {
    return whole;
  }
  Window own = op_window(rewritten(&choice->rewriter, (Value *)array)->op);
  return window_behind_window(builder_arithmetic(choice->builder),
                              window_within(choice, array->op->operands.at[0], whole), own);
}

static Values place_of_array(WindowChoice *choice, Value *array) {
  Arena *arena = choice->arena;
  Builder *builder = choice->builder;
  const Values *chosen = map_get(&choice->places, array_behind(choice, array));
  size_t own = chosen ? SIZE_MAX : source_number(choice, array);
  Values known = chosen ? values_drop(*chosen, 1 + choice->rank) : NO_VALUES;
  Values shape = rewritten(&choice->rewriter, array)->type.sizes;
  Values place = values_concat(
      arena, VALUES(chosen ? chosen->at[0] : literal_i64(builder, (int64_t)own)), shape);
  for (size_t i = 0; i < choice->sources.count; i++) {
    Value *source = choice->sources.at[i].array;
    if (chosen || i == own) {
      Window whole = chosen ? take_window(choice, i, shape, &known)
                            : window_of_row(builder, source, NO_VALUES);
      Window window = window_within(choice, array, whole);
      values_append(arena, &place, values_concat(arena, window.start, window.step));
    } else {
      values_append(
          arena, &place,
          values_repeat(arena, literal_i64(builder, 0), value_rank(source) + choice->rank));
    }
  }
  if (choice->carries_source) {
    VECTOR_PUSH(arena, &place, chosen ? known.at[0] : choice->sources.at[0].array);
  }
  return place;
}

// The array at a place, if its source is this one or a later one. `windows` are theirs.
static Value *emit_array_at(const WindowChoice *choice, Value *number, Values shape, size_t source,
                            Values windows) {
  Builder *builder = choice->builder;
  bool is_last = source + 1 == choice->sources.count;
  Op *branch =
      is_last ? NULL : if_begin(builder, emit_immediate(builder, OP_EQ, number, (int64_t)source));
  emit_as_proved(builder);
  Window window = take_window(choice, source, shape, &windows);
  Value *array = choice->carries_source ? windows.at[0] : choice->sources.at[source].array;
  Value *view = emit_view(builder, array, window);
  if (is_last) {
    return view;
  }
  if_else(builder, branch, VALUES(view));
  return body_end(builder, VALUES(emit_array_at(choice, number, shape, source + 1, windows))).at[0];
}

// Rebuilding.

// `old` corresponds to the op's results.
static Values with_places(WindowChoice *choice, const Op *op, Values old) {
  Values values = NO_VALUES;
  for (size_t i = 0; i < old.count; i++) {
    values_append(choice->arena, &values,
                  set_has(&choice->choices, op->results.at[i])
                      ? place_of_array(choice, old.at[i])
                      : VALUES(rewritten(&choice->rewriter, old.at[i])));
  }
  return values;
}

static void bind_place(WindowChoice *choice, Value *old, Values *values) {
  size_t count = 1 + choice->rank + choice->carries_source;
  for (size_t i = 0; i < choice->sources.count; i++) {
    count += value_rank(choice->sources.at[i].array) + choice->rank;
  }
  Values *place = ARENA_NEW(choice->arena, Values);
  *place = values_take(values, count);
  map_put(&choice->places, old, place);
  Values shape = values_copy(choice->arena, values_slice(*place, 1, choice->rank));
  for (size_t axis = 0; axis < shape.count; axis++) {
    if (!value_owns_size(old, axis)) {
      shape.at[axis] = rewritten(&choice->rewriter, value_size(old, axis));
    }
  }
  rewrite_bind(
      &choice->rewriter, old,
      emit_array_at(choice, place->at[0], shape, 0, values_drop(*place, 1 + choice->rank)));
}

// Binds the op's old results or parameters to what the new ones stand for.
static void bind_all(WindowChoice *choice, const Op *op, Values old, Values values) {
  for (size_t i = 0; i < old.count; i++) {
    if (set_has(&choice->choices, op->results.at[i])) {
      bind_place(choice, old.at[i], &values);
      continue;
    }
    Values value = values_take(&values, 1);
    if (value.at[0]->kind == VALUE_PARAMETER) {
      inherit_owned_sizes(choice->builder->module, value, values_slice(old, i, 1));
    }
    rewrite_bind(&choice->rewriter, old.at[i], value.at[0]);
  }
}

static void rebuild_region(void *state, const Region *old) {
  WindowChoice *choice = state;
  const Op *op = old->parent;
  if (op_is_loop(op)) {
    bind_all(choice, op, loop_carried(old), loop_carried(choice->builder->region));
  }
  Values yields = rewrite_ops(&choice->rewriter, old);
  bool is_condition = op_is_loop(op) && old != loop_body(op);
  region_end(choice->builder, is_condition ? yields : with_places(choice, op, old->yields));
}

static void update_source(WindowChoice *choice, const Op *old) {
  Builder *builder = choice->builder;
  Arithmetic arithmetic = builder_arithmetic(builder);
  const Op *update = clone_op_begin(&choice->rewriter, old);
  Values place = place_of_array(choice, old->operands.at[0]);
  Values rest = values_drop(place, 1 + choice->rank);
  Window window = take_window(choice, 0, values_slice(place, 1, choice->rank), &rest);
  Value *value = op_value(update, LABEL_VALUE);
  Value **source = &place.at[place.count - 1];
  if (old->code == OP_UPDATE) {
    Values at = position_behind_window(arithmetic, window, op_group(update, LABEL_AT));
    *source = emit_update_row(builder, *source, at, value);
  } else {
    window = window_behind_window(arithmetic, window, op_window(update));
    *source = emit_update_view(builder, *source, window, value);
  }
  bind_place(choice, old->results.at[0], &place);
}

static bool rebuild_with_places(Rewriter *rewriter, Op *op) {
  WindowChoice *choice = rewriter->state;
  if (!set_has_any(&choice->choices, op->results)) {
    return false;
  }
  if (op_is_update(op)) {
    update_source(choice, op);
    return true;
  }
  Values inits = op_is_loop(op) ? with_places(choice, op, loop_inits(op)) : NO_VALUES;
  Values results = rebuild_control(rewriter, op, inits, rebuild_region, choice);
  if (op_can_fail(results.at[0]->op)) {
    rely_on(choice->builder, VALUES(op_token(results.at[0]->op)));
  }
  bind_all(choice, op, op->results, results);
  return true;
}

// The whole.

static bool holds_copying_update(const Preparer *preparer, const Op *loop) {
  for (size_t i = 0; i < preparer->copies.count; i++) {
    const NeededCopy *copy = &preparer->copies.at[i];
    if (op_is_update(copy->updater) && copy->wanted.count > 0 &&
        has_large_array(copy->updater->results) &&
        value_is_inside_op(copy->updater->results.at[0], loop)) {
      return true;
    }
  }
  return false;
}

// Whether a sequential loop may carry a source. It must be the outermost such loop, since a thread
// cannot update in place the window that an inner one would give. Its updates must be in place, or
// each would copy the whole source where it had copied a window.
static bool may_carry_source(const Preparer *preparer, Op *loop) {
  const Op *root = preparer->root;
  bool is_outermost =
      loop->parent->parent == root || region_holds_parallel_work(loop->parent, root);
  return is_outermost && !holds_copying_update(preparer, loop);
}

static WindowChoice choice_new(const Preparer *preparer, const Value *result) {
  const Map empty = {.arena = preparer->arena};
  return (WindowChoice){preparer->arena, preparer->builder, result->op, value_rank(result),
                        empty,           .places = empty};
}

// Returns whether the result's choice is worth rewriting. Several sources gain nothing in a branch,
// or where parallel work would read the chosen array.
static bool find_choice(const Preparer *preparer, Op *old, Value *result, WindowChoice *choice) {
  if (fits_registers(result->type)) {
    return false;
  }
  bool is_sequential =
      op_is_loop(old) && !region_holds_parallel_work(loop_body(old), preparer->root);
  *choice = choice_new(preparer, result);
  if (trace(choice, result)) {
    return choice->sources.count == 1 || is_sequential;
  }
  *choice = choice_new(preparer, result);
  choice->carries_source = true;
  return is_sequential && trace(choice, result) && choice->sources.count == 1 && choice->moves &&
         may_carry_source(preparer, old);
}

// Replaces the last op, which stands for `old`, once for each choice that it makes. `results` stand
// for those of `old`.
static void rewrite_choices(Preparer *preparer, Op *old, Op *op, Values results) {
  for (size_t i = 0; i < results.count; i++) {
    WindowChoice choice;
    if (results.at[i]->op != op || !find_choice(preparer, old, results.at[i], &choice)) {
      continue;
    }
    choice.rewriter =
        rewriter_new(preparer->builder, preparer->arena, rebuild_with_places, &choice);
    choice.rewriter.inherited.guards = choice.guards;
    Ops rest = {0};
    for (Op *next = op; next; next = next->next) {
      VECTOR_PUSH(preparer->arena, &rest, next);
    }
    for (size_t k = 0; k < rest.count; k++) {
      rewrite_op(&choice.rewriter, rest.at[k]);
    }
    op = (*(Values *)map_get(&choice.places, results.at[i])).at[0]->op;
    for (size_t k = 0; k < rest.count; k++) {
      op_remove(rest.at[k]);
    }
    for (size_t k = 0; k < results.count; k++) {
      results.at[k] = rewritten(&choice.rewriter, results.at[k]);
    }
  }
}

bool carry_windows(Preparer *preparer, Op *old) {
  if (!op_is_loop(old) && old->code != OP_IF) {
    return false;
  }
  Op *op = clone_op(&preparer->rewriter, old);
  Values results = values_copy(preparer->arena, op->results);
  rewrite_choices(preparer, old, op, results);
  for (size_t i = 0; i < results.count; i++) {
    // The copy to the nest's results is parallel work, which a mere view would hide.
    if (value_defined_by(results.at[i], OP_VIEW) &&
        is_copied_to_results(old->results.at[i], preparer->root)) {
      results.at[i] = emit_dense_copy(preparer->builder, results.at[i]);
    }
  }
  rewrite_bind_all(&preparer->rewriter, old->results, results);
  return true;
}
