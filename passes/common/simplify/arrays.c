// Rules for reading arrays. Reads go through views to the array behind them, and an element that
// is cheaper to compute than to read is computed, so that neither need exist.
#include "passes/common/simplify/internal.h"

#include "ir/analysis/affine.h"
#include "ir/analysis/digits.h"
#include "ir/guards.h"
#include "ir/specialization.h"
#include "ir/walk.h"
#include "passes/common/positions.h"
#include "passes/common/trust.h"

enum {
  MAX_CHEAP_OPS = 8,
  MAX_VIEW_CHAIN = 8,
};

static bool spend_on_op(Op *op, void *budget) {
  bool is_cheap = opcode_is_scalar(op->code) ? !op_has_trait(op, TRAIT_LIBRARY | TRAIT_DIVIDES)
                                             : op->code == OP_SEGMAP;
  return !is_cheap || --*(int *)budget < 0;
}

// Whether its rows are scalars, or come from segmaps in its own body: no array is read.
static bool yields_own_rows(const Op *segmap) {
  const Region *body = segmap->regions.at[0];
  for (size_t i = 0; i < body->yields.count; i++) {
    const Value *row = body->yields.at[i];
    if (value_is_array(row) && (value_region(row) != body || !yields_own_rows(row->op))) {
      return false;
    }
  }
  return true;
}

Op *cheap_producer(const Value *array) {
  Op *segmap = value_defined_by(array, OP_SEGMAP);
  int budget = MAX_CHEAP_OPS;
  bool is_cheap = segmap && segmap->results.count <= MAX_CHEAP_OPS &&
                  !walk_region(segmap->regions.at[0], spend_on_op, &budget) &&
                  yields_own_rows(segmap);
  return is_cheap ? segmap : NULL;
}

// Whether reading the array behind a view or a reshape, in its place, can cause no copy. Inside a
// segop, an array from outside is never updated in place.
static bool can_read_through(const Simplifier *simplifier, const Op *view) {
  const Value *array = view->operands.at[0];
  if (is_stable(simplifier, array) || cheap_producer(array)) {
    return true;
  }
  const RegionScope *home = scope_of(simplifier, array);
  for (const RegionScope *scope = scope_of(simplifier, view->results.at[0]); scope != home;
       scope = scope->outer) {
    if (op_is_segop(scope->region->parent)) {
      return true;
    }
  }
  return false;
}

// Later passes recurse through views of views, so a chain of them is kept short, even if that
// causes a copy.
static bool ends_long_view_chain(const Op *op) {
  size_t length = 0;
  for (; op && op->code == OP_VIEW && length < MAX_VIEW_CHAIN; op = op->operands.at[0]->op) {
    length++;
  }
  return length == MAX_VIEW_CHAIN;
}

// The view or reshape that gives the array, if a read may go through it; or null. What is emitted
// next then relies on that op's guards.
static const Op *look_through(Simplifier *simplifier, const Value *array, Opcode code) {
  const Op *op = value_defined_by(array, code);
  if (!op || !(can_read_through(simplifier, op) || ends_long_view_chain(op))) {
    return NULL;
  }
  Builder *builder = simplifier->builder;
  builder->attributes.flags |= op->attributes.flags & FLAG_UNCHECKED;
  rely_on(builder, op->guards);
  if (builder->guards.count > (size_t)2 * MAX_GUARDS) {
    builder->guards =
        values_repeat(&builder->module->arena, emit_join(builder, builder->guards), 1);
  }
  return op;
}

static Value *emit_simply(void *simplifier, Opcode code, Value *left, Value *right) {
  return simple_scalar(simplifier, code, VALUES(left, right));
}

static Arithmetic simple_arithmetic(Simplifier *simplifier) {
  return (Arithmetic){emit_simply, simplifier, simplifier->builder->module};
}

static Values locate(Simplifier *simplifier, Window window, Values position) {
  return position_behind_window(simple_arithmetic(simplifier), window, position);
}

bool proves_indices_inside(const Simplifier *simplifier, Premises premises, const Value *array,
                           Values at) {
  for (size_t axis = 0; axis < at.count; axis++) {
    if (!proves_in_range(simplifier, premises, at.at[axis], value_size(array, axis))) {
      return false;
    }
  }
  return true;
}

static bool proves_axis_inside(const Simplifier *simplifier, Premises premises, Value *size,
                               AxisUse use) {
  if (use.length) {
    return proves_at_most(simplifier, premises, use.length, size, 0);
  }
  return use.position && proves_in_range(simplifier, premises, use.position, size);
}

// It can prove this of rows, transposes, broadcasts and prefixes.
bool proves_window_inside(const Simplifier *simplifier, Premises premises, const Value *array,
                          Window window) {
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    if (!proves_axis_inside(simplifier, premises, value_size(array, axis),
                            window_axis_use(window, axis))) {
      return false;
    }
  }
  return true;
}

// Whether the view shows a run of whole rows, which is as packed as its array is.
static bool shows_whole_rows(const Simplifier *simplifier, const Op *view) {
  const Value *array = view->operands.at[0];
  Window window = op_window(view);
  Premises premises = premises_in(simplifier->scope, NULL);
  int64_t fixed_axes = (int64_t)value_rank(array) - (int64_t)window.shape.count;
  for (size_t k = 0; k < window.shape.count; k++) {
    int64_t axis = value_integer(window.axes.at[k]);
    if (axis != fixed_axes + (int64_t)k || !value_is_integer(window.step.at[k], 1) ||
        (k > 0 && !proves_at_most(simplifier, premises, value_size(array, (size_t)axis),
                                  window.shape.at[k], 0))) {
      return false;
    }
  }
  return true;
}

// Whether it reshapes a view that is better read where it is: one with gaps or repeats, which would
// be copied, or a row that a segop takes from the host's array. Where the axis that is contiguous
// behind a transposition is joined to others, the `join` pass decides.
static bool is_better_read_behind(const Simplifier *simplifier, const Op *reshape) {
  const Op *view = value_defined_by(reshape->operands.at[0], OP_VIEW);
  if (!view || !can_read_through(simplifier, view) || reshape_hides_transposition(reshape)) {
    return false;
  }
  const Op *around = value_region(view->operands.at[0])->parent;
  bool is_on_host = !around || !(op_is_segop(around) || op_is_inside_segop(around));
  return !shows_whole_rows(simplifier, view) || (is_on_host && op_is_inside_segop(view));
}

// The point of a space, if the value is written as its row-major position. Otherwise none.
static Values point_of_position(Simplifier *simplifier, Value *position, Values space) {
  Value *last = space.at[--space.count];
  if (space.count == 0) {
    bool is_inside = proves_in_range(simplifier, BY_DEFINITION, position, last);
    return values_repeat(simplifier->scratch, position, is_inside);
  }
  const Op *sum = value_defined_by(position, OP_ADD);
  for (size_t side = 0; sum && side < 2; side++) {
    Value *index = sum->operands.at[side];
    Value *rows = other_factor(sum->operands.at[1 - side], last);
    Values point = rows && proves_in_range(simplifier, BY_DEFINITION, index, last)
                       ? point_of_position(simplifier, rows, space)
                       : NO_VALUES;
    if (point.count > 0) {
      return values_concat(simplifier->scratch, point, VALUES(index));
    }
  }
  return NO_VALUES;
}

// The indices behind a reshape that joins leading axes, if they take no division. Otherwise none.
static Values unjoined_indices(Simplifier *simplifier, const Op *reshape, Value *row) {
  Values from = reshape->operands.at[0]->type.sizes;
  Values rest = values_drop(op_group(reshape, LABEL_SHAPE), 1);
  if (from.count < rest.count + 2) {
    return NO_VALUES;
  }
  Values joined = values_take(&from, from.count - rest.count);
  return values_equal(from, rest) ? point_of_position(simplifier, row, joined) : NO_VALUES;
}

// Where axes are joined, finding the position takes divisions, which pays only to avoid storing
// something. Fusion decides that for the other segmaps.
static Value *index_reshape(Simplifier *simplifier, const Op *reshape, Values at) {
  Value *array = reshape->operands.at[0];
  Values from = array->type.sizes;
  Values to = op_group(reshape, LABEL_SHAPE);
  Values leading = unjoined_indices(simplifier, reshape, at.at[0]);
  if (leading.count > 0) {
    return simple_index(simplifier, array,
                        values_concat(simplifier->scratch, leading, values_drop(at, 1)));
  }
  if (reshape_joins_axes(from, to) && !cheap_producer(array) &&
      !is_better_read_behind(simplifier, reshape)) {
    return NULL;
  }
  return simple_index(simplifier, array,
                      position_behind_reshape(simple_arithmetic(simplifier), from, to, at));
}

// Computes an element of a cheap segmap in place of reading it.
static Value *index_producer(Simplifier *simplifier, const Value *array, Values at) {
  size_t rank = op_inputs(array->op).count;
  mark_trusted(simplifier->builder->guards);
  Values rows =
      inline_region(&simplifier->rewriter, array->op->regions.at[0], values_slice(at, 0, rank));
  Value *row = rows.at[array->position];
  return at.count > rank ? simple_index(simplifier, row, values_drop(at, rank)) : row;
}

// If they are equal, what is emitted next relies on the checks that show it.
static bool proves_equal(const Simplifier *simplifier, Value *left, Value *right) {
  Arena *arena = simplifier->scratch;
  if (size_products_equal(arena, size_product(arena, VALUES(left)),
                          size_product(arena, VALUES(right)))) {
    return true;
  }
  Values tokens = NO_VALUES;
  Premises premises = premises_in(simplifier->scope, &tokens);
  bool is_equal = proves_at_most(simplifier, premises, left, right, 0) &&
                  proves_at_most(simplifier, premises, right, left, 0);
  rely_on(simplifier->builder, is_equal ? tokens : NO_VALUES);
  return is_equal;
}

// The position that the indices along this axis and the next are the two parts of, or null.
static Value *undivided_position(const Simplifier *simplifier, const Value *array, Values at,
                                 size_t axis) {
  const Op *division = division_of_parts(at.at[axis], at.at[axis + 1]);
  bool is_split =
      division && proves_equal(simplifier, division->operands.at[1], value_size(array, axis + 1));
  return is_split ? division->operands.at[0] : NULL;
}

static Values with_pair_replaced(Arena *arena, Values values, size_t first, Value *replacement) {
  Values leading = values_concat(arena, values_slice(values, 0, first), VALUES(replacement));
  return values_concat(arena, leading, values_drop(values, first + 2));
}

static bool is_known_strided(const Value *array) {
  const Function *function = value_region(array)->function;
  return array->kind == VALUE_PARAMETER && !array->region->parent && function->specialization &&
         function->specialization->layouts && argument_layout(function, array) == LAYOUT_STRIDED;
}

// Fusion through a reshape leaves xs[p / m, p % m]. Where xs is stored, a reshape of it on the host
// saves the divisions.
static Value *index_undivided(Simplifier *simplifier, Value *array, Values at) {
  if (at.count < 2 || !is_stable(simplifier, array) || value_defined_by(array, OP_VIEW) ||
      is_known_strided(array)) {
    return NULL;
  }
  RegionScope *scope = hoisting_target(simplifier, VALUES(array), true);
  const Op *owner = scope->region->parent;
  if (scope == simplifier->scope || (owner && (op_is_segop(owner) || op_is_inside_segop(owner)))) {
    return NULL;
  }
  for (size_t axis = 0; axis + 1 < at.count; axis++) {
    Value *position = undivided_position(simplifier, array, at, axis);
    if (position) {
      Value *size = simple_scalar(simplifier, OP_MUL, values_slice(array->type.sizes, axis, 2));
      Op *reshape = op_begin(simplifier->builder, OP_RESHAPE, VALUES(array));
      op_add(simplifier->builder->module, reshape, LABEL_SHAPE,
             with_pair_replaced(simplifier->scratch, array->type.sizes, axis, size));
      set_proved(reshape, NO_VALUES);
      Value *joined = share_op(simplifier, reshape, scope).at[0];
      set_add(&simplifier->stable, joined);
      return simple_index(simplifier, joined,
                          with_pair_replaced(simplifier->scratch, at, axis, position));
    }
  }
  return NULL;
}

// The element, if the array's definition gives it more directly than a read would; or null.
static Value *known_element(Simplifier *simplifier, Value *array, Values at) {
  const Op *view = look_through(simplifier, array, OP_VIEW);
  if (view) {
    return simple_index(simplifier, view->operands.at[0], locate(simplifier, op_window(view), at));
  }
  const Op *reshape = look_through(simplifier, array, OP_RESHAPE);
  if (reshape) {
    return index_reshape(simplifier, reshape, at);
  }
  if (cheap_producer(array)) {
    return index_producer(simplifier, array, at);
  }
  const Op *update = value_defined_by(array, OP_UPDATE);
  if (update && values_equal(op_group(update, LABEL_AT), at)) {
    return op_value(update, LABEL_VALUE);
  }
  const Op *list = value_defined_by(array, OP_ARRAY);
  if (list && at.at[0]->kind == VALUE_LITERAL && at.at[0]->bits < list->operands.count) {
    return list->operands.at[at.at[0]->bits];
  }
  return NULL;
}

Value *simple_index(Simplifier *simplifier, Value *array, Values at) {
  Value *element = known_element(simplifier, array, at);
  element = element ? element : index_undivided(simplifier, array, at);
  if (element) {
    return element;
  }
  Op *op = op_begin(simplifier->builder, OP_INDEX, VALUES(array));
  op_add(simplifier->builder->module, op, LABEL_AT, at);
  if (op_has_flag(op, FLAG_UNCHECKED) &&
      proves_indices_inside(simplifier, BY_DEFINITION, array, at)) {
    set_proved(op, NO_VALUES);
  }
  return share_op(simplifier, op, simplifier->scope).at[0];
}

static bool shows_whole_array(const Value *array, Window window) {
  if (!values_equal(window.shape, array->type.sizes)) {
    return false;
  }
  for (size_t axis = 0; axis < window.shape.count; axis++) {
    bool moves_alike = value_is_integer(window.axes.at[axis], (int64_t)axis) &&
                       value_is_integer(window.step.at[axis], 1);
    if (!value_is_integer(window.start.at[axis], 0) ||
        !(moves_alike || value_is_integer(window.shape.at[axis], 1))) {
      return false;
    }
  }
  return true;
}

// Whether the window is the whole array, with axes of 1 added.
static bool only_adds_unit_axes(const Value *array, Window window) {
  size_t axis = 0;
  for (size_t k = 0; k < window.shape.count; k++) {
    if (axis < value_rank(array) && window.shape.at[k] == value_size(array, axis) &&
        value_is_integer(window.axes.at[k], (int64_t)axis) &&
        value_is_integer(window.start.at[axis], 0) && value_is_integer(window.step.at[k], 1)) {
      axis++;
    } else if (!value_is_integer(window.shape.at[k], 1)) {
      return false;
    }
  }
  return axis == value_rank(array);
}

// Opens a segmap over a shape, and returns its indices.
static Values begin_segmap(Simplifier *simplifier, Values shape) {
  Op *segmap = segmap_begin(simplifier->builder, shape);
  simplifier_enter(simplifier);
  return segmap->regions.at[0]->parameters;
}

static Values end_segmap(Simplifier *simplifier, Values yields) {
  Op *segmap = simplifier->builder->region->parent;
  simplifier_leave(simplifier, yields);
  return op_end(simplifier->builder, segmap);
}

// Making only the window stores no more than making the array, unless the window repeats elements
// or is made more often.
static bool is_better_computed(const Simplifier *simplifier, const Value *array, Window window) {
  return cheap_producer(array) && scope_of(simplifier, array) == simplifier->scope &&
         window_is_one_to_one(window);
}

Value *simple_view(Simplifier *simplifier, Value *array, Window window, bool is_final) {
  const Op *inner = look_through(simplifier, array, OP_VIEW);
  if (inner) {
    return simple_view(
        simplifier, inner->operands.at[0],
        window_behind_window(simple_arithmetic(simplifier), op_window(inner), window), is_final);
  }
  if (shows_whole_array(array, window)) {
    return array;
  }
  if (is_better_computed(simplifier, array, window)) {
    Values at = locate(simplifier, window, begin_segmap(simplifier, window.shape));
    return end_segmap(simplifier, VALUES(simple_index(simplifier, array, at))).at[0];
  }
  // What a kernel has stored needs no copy to be a result in that shape.
  if (is_final && simplifier->scope->depth == 0 && value_defined_by(array, OP_SEGMAP) &&
      only_adds_unit_axes(array, window)) {
    return simple_reshape(simplifier, array, window.shape);
  }
  Op *op = window_op_begin(simplifier->builder, OP_VIEW, array, window);
  bool is_safe = proves_window_inside(simplifier, BY_DEFINITION, array, window);
  if (is_safe) {
    set_proved(op, NO_VALUES);
  }
  if (!is_final) {
    return op_end(simplifier->builder, op).at[0];
  }
  RegionScope *scope =
      is_safe ? hoisting_target(simplifier, op->operands, true) : simplifier->scope;
  return share_op(simplifier, op, scope).at[0];
}

Value *simple_reshape(Simplifier *simplifier, Value *array, Values shape) {
  const Op *inner = look_through(simplifier, array, OP_RESHAPE);
  array = inner ? inner->operands.at[0] : array;
  if (values_equal(shape, array->type.sizes)) {
    return array;
  }
  return emit_with(simplifier->builder, OP_RESHAPE, VALUES(array), LABEL_SHAPE, shape);
}

// A copy of a view is kept, since it gives the elements a new order in memory.
void simplify_copy(Simplifier *simplifier, Op *op) {
  Value *source = rewritten(&simplifier->rewriter, op->operands.at[0]);
  Value *old = op->results.at[0];
  bool is_needless = !value_is_array(source) ||
                     (is_stable(simplifier, source) && !may_be_updated(&simplifier->aliases, old) &&
                      !value_defined_by(source, OP_VIEW));
  Op *producer = cheap_producer(source);
  Op *copy = NULL;
  if (!is_needless) {
    copy = clone_unfinished(simplifier, producer ? producer : op);
    source = op_end(simplifier->builder, copy).at[producer ? source->position : 0];
  }
  replace_value(simplifier, old, source);
}

// Extraction has its own way with a window that is updated inside a segop.
bool write_in_place(Simplifier *simplifier, const Op *op) {
  Builder *builder = simplifier->builder;
  Op *update = clone_op_begin(&simplifier->rewriter, op);
  Value *value = op_value(update, LABEL_VALUE);
  if (!cheap_producer(value) || op_is_inside_segop(update)) {
    return false;
  }
  Value *array = update->operands.at[0];
  Value *accumulator = emit_open(builder, VALUES(array), value_rank(array));
  Values position = begin_segmap(simplifier, value->type.sizes);
  Values at = locate(simplifier, op_window(update), position);
  emit_contribute(builder, accumulator, at, VALUES(simple_index(simplifier, value, position)));
  end_segmap(simplifier, NO_VALUES);
  replace_values(simplifier, op->results, emit_close(builder, accumulator));
  return true;
}
