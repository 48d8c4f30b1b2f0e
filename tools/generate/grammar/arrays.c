// Rules that read, update, view and build arrays.
#include "tools/generate/grammar/grammar.h"

Value *emit_full(Generator *generator, Value *row, Values sizes) {
  if (sizes.count == 0) {
    return row;
  }
  return emit_with(&generator->builder, OP_FULL, VALUES(row), LABEL_SHAPE, sizes);
}

Value *emit_iota(Generator *generator, Value *size) {
  return emit_unary(&generator->builder, OP_IOTA, size);
}

static bool is_position_in(const Generator *generator, const Value *value, Type like) {
  return map_get(&generator->ranges, value) == like.sizes.at[0];
}

// A position, mirrored position or neighbour from an enclosing map or loop, or null.
static Value *pick_position(Generator *generator, Value *size) {
  Builder *builder = &generator->builder;
  Value *position = pick_value(generator, is_position_in, (Type){.sizes = VALUES(size)});
  if (!position || !chance(generator, 3)) {
    return position;
  }
  Value *next = emit_immediate(builder, OP_ADD, position, 1);
  return chance(generator, 2) ? emit_sub(builder, size, next)
                              : emit_binary(builder, OP_MOD, next, size);
}

// Positions along leading axes, which are in range if the guard holds.
typedef struct {
  Values positions;
  Value *guard;
} Access;

static Access pick_access(Generator *generator, const Value *array, size_t axis_count) {
  Builder *builder = &generator->builder;
  Access access = {values_repeat(generator->arena, NULL, axis_count), literal_bool(builder, true)};
  for (size_t axis = 0; axis < axis_count; axis++) {
    Value *size = value_size(array, axis);
    Value *position = pick_position(generator, size);
    if (!position) {
      position = near_range(generator, need_scalar(generator, SCALAR_I64), size);
      Value *is_inside = emit_in_range(builder, position, size);
      access.guard = emit_and(builder, access.guard, is_inside);
    }
    if (chance(generator, 8)) {
      position = emit_cast(builder, position, SCALAR_I32);
    }
    access.positions.at[axis] = position;
  }
  return access;
}

// Reads, or with a value updates, where the access allows it, and otherwise gives the fallback.
static Value *emit_access(Generator *generator, Value *array, Access access, Value *value,
                          Value *fallback) {
  Builder *builder = &generator->builder;
  bool is_safe = !is_reckless(generator);
  bool is_asserted = generator->failures == FAILURES_ASSERTS && chance(generator, 2);
  if (is_asserted) {
    pin(generator, true);
    emit_assertion(generator, access.guard, access.positions.at[0]);
    pin(generator, false);
  }
  bool is_guarded = is_safe && !is_asserted && !value_is_integer(access.guard, 1);
  Op *branch = is_guarded ? if_begin(builder, access.guard) : NULL;
  Op *op = op_begin(builder, value ? OP_UPDATE : OP_INDEX, VALUES(array));
  op_add(builder->module, op, LABEL_AT, access.positions);
  if (value) {
    op_add(builder->module, op, LABEL_VALUE, VALUES(value));
  }
  if (is_asserted || (is_safe && chance(generator, 4))) {
    op->attributes.flags |= FLAG_UNCHECKED;
  }
  Values results = op_end(builder, op);
  if (branch) {
    if_else(builder, branch, results);
    results = body_end(builder, VALUES(fallback));
  }
  return results.at[0];
}

static bool has_such_rows(const Generator *generator, const Value *value, Type row) {
  (void)generator;
  size_t rank = value_rank(value);
  return rank > row.sizes.count &&
         (row.sizes.count == 0 ||
          (value->type.scalar == row.scalar &&
           values_equal(values_drop(value->type.sizes, rank - row.sizes.count), row.sizes)));
}

Value *make_element(Generator *generator, Type type) {
  Value *array = pick_value(generator, has_such_rows, type);
  if (!array) {
    return NULL;
  }
  Access access = pick_access(generator, array, value_rank(array) - type.sizes.count);
  Value *filler = make_literal(generator, scalar_type(array->type.scalar));
  bool is_certain = value_is_integer(access.guard, 1);
  Value *fallback = is_certain ? NULL : emit_full(generator, filler, type.sizes);
  Value *element = emit_access(generator, array, access, NULL, fallback);
  return value_is_array(element) ? element : emit_cast(&generator->builder, element, type.scalar);
}

Value *update_somewhere(Generator *generator, Value *array) {
  Type type = array->type;
  size_t axis_count = 1 + choose(generator, type.sizes.count);
  Value *value = need(generator, type_row(type, axis_count));
  return emit_access(generator, array, pick_access(generator, array, axis_count), value, array);
}

Value *make_update(Generator *generator, Type type) {
  return update_somewhere(generator, need(generator, type));
}

static void set_window_axis(Generator *generator, Window *window, size_t axis, Value *start,
                            Value *size, int64_t step) {
  window->start = values_copy(generator->arena, window->start);
  window->shape = values_copy(generator->arena, window->shape);
  window->step = values_copy(generator->arena, window->step);
  window->start.at[axis] = start;
  window->shape.at[axis] = size;
  window->step.at[axis] = number(generator, step);
}

static Window reversed_window(Generator *generator, const Value *array, size_t axis) {
  Window window = window_of_row(&generator->builder, array, NO_VALUES);
  Value *size = value_size(array, axis);
  Value *last = emit_immediate(&generator->builder, OP_SUB, size, 1);
  set_window_axis(generator, &window, axis, last, size, -1);
  return window;
}

static Window odd_window(Generator *generator, const Value *array, size_t axis) {
  Window window = window_of_row(&generator->builder, array, NO_VALUES);
  Value *half = emit_immediate(&generator->builder, OP_DIV, value_size(array, axis), 2);
  set_bound(generator, half, size_bound(generator, value_size(array, axis)));
  set_window_axis(generator, &window, axis, number(generator, 1), half, 2);
  return window;
}

// Emits a `view` or an `update_view` exactly as given. The shorthands in builder.h would fold some
// away.
static Value *emit_window_op(Generator *generator, Value *array, Window window, Value *value) {
  Builder *builder = &generator->builder;
  Op *op = op_begin(builder, value ? OP_UPDATE_VIEW : OP_VIEW, VALUES(array));
  op_add(builder->module, op, LABEL_START, window.start);
  op_add(builder->module, op, LABEL_AXES, window.axes);
  op_add(builder->module, op, LABEL_STEP, window.step);
  op_add(builder->module, op, value ? LABEL_VALUE : LABEL_SHAPE,
         value ? VALUES(value) : window.shape);
  return op_end(builder, op).at[0];
}

Value *make_window_update(Generator *generator, Type type) {
  Value *array = need(generator, type);
  size_t axis = choose(generator, type.sizes.count);
  Window window = chance(generator, 3) ? reversed_window(generator, array, axis)
                                       : odd_window(generator, array, axis);
  // A value that overlaps its destination is the hard case.
  if (chance(generator, 3)) {
    Window source = window_of_row(&generator->builder, array, NO_VALUES);
    source.shape = window.shape;
    offer(generator, emit_window_op(generator, array, source, NULL));
  }
  return emit_window_op(generator, array, window,
                        need(generator, (Type){type.scalar, window.shape}));
}

Value *make_filled(Generator *generator, Type type) {
  Builder *builder = &generator->builder;
  Value *length = type.sizes.at[0];
  if (length->kind == VALUE_LITERAL && value_integer(length) > 0 && chance(generator, 2)) {
    Values rows = NO_VALUES;
    while (rows.count < (size_t)value_integer(length)) {
      VECTOR_PUSH(generator->arena, &rows, need(generator, type_row(type, 1)));
    }
    return emit(builder, OP_ARRAY, rows);
  }
  size_t axis_count = 1 + choose(generator, type.sizes.count);
  Value *row = need(generator, type_row(type, axis_count));
  if (chance(generator, 3)) {
    Value *expanded = emit_with(builder, OP_EXPAND, VALUES(row), LABEL_SHAPE, type.sizes);
    return with_type(generator, expanded, type);
  }
  return emit_full(generator, row, values_slice(type.sizes, 0, axis_count));
}

static Value *make_transposed(Generator *generator, Type type) {
  size_t rank = type.sizes.count;
  Values permutation = values_repeat(generator->arena, NULL, rank);
  for (size_t axis = 0; axis < rank; axis++) {
    size_t other = choose(generator, axis + 1);
    permutation.at[axis] = permutation.at[other];
    permutation.at[other] = number(generator, (int64_t)axis);
  }
  Type source = {type.scalar, values_copy(generator->arena, type.sizes)};
  for (size_t axis = 0; axis < rank; axis++) {
    source.sizes.at[value_integer(permutation.at[axis])] = type.sizes.at[axis];
  }
  Value *array = need(generator, source);
  return emit_with(&generator->builder, OP_TRANSPOSE, VALUES(array), LABEL_PERM, permutation);
}

Value *emit_slice(Generator *generator, Value *array, size_t axis, Value *start, Value *stop,
                  Value *step) {
  Builder *builder = &generator->builder;
  Op *op = op_begin(builder, OP_SLICE, VALUES(array));
  op_add(builder->module, op, LABEL_AXIS, VALUES(number(generator, (int64_t)axis)));
  op_add(builder->module, op, LABEL_START, start ? VALUES(start) : NO_VALUES);
  op_add(builder->module, op, LABEL_STOP, stop ? VALUES(stop) : NO_VALUES);
  op_add(builder->module, op, LABEL_STEP, step ? VALUES(step) : NO_VALUES);
  Value *slice = op_end(builder, op).at[0];
  set_bound(generator, value_size(slice, axis), size_bound(generator, value_size(array, axis)));
  return slice;
}

Value *emit_concat(Generator *generator, Value *first, Value *second, size_t axis) {
  Value *label = number(generator, (int64_t)axis);
  Value *both =
      emit_with(&generator->builder, OP_CONCAT, VALUES(first, second), LABEL_AXIS, VALUES(label));
  set_bound(generator, value_size(both, axis),
            size_bound(generator, value_size(first, axis)) +
                size_bound(generator, value_size(second, axis)));
  return both;
}

static Value *make_rotated(Generator *generator, Type type) {
  Value *array = need(generator, type);
  size_t axis = choose(generator, type.sizes.count);
  Value *cut = need_between(generator, -2, 3);
  Value *tail = emit_slice(generator, array, axis, cut, NULL, NULL);
  Value *head = emit_slice(generator, array, axis, NULL, cut, NULL);
  return emit_concat(generator, tail, head, axis);
}

static Value *make_reshaped(Generator *generator, Type type) {
  Type source = {type.scalar, values_copy(generator->arena, type.sizes)};
  size_t other = choose(generator, type.sizes.count);
  source.sizes.at[0] = type.sizes.at[other];
  source.sizes.at[other] = type.sizes.at[0];
  Value *array = need(generator, source);
  return emit_with(&generator->builder, OP_RESHAPE, VALUES(array), LABEL_SHAPE, type.sizes);
}

static Value *make_reversed(Generator *generator, Type type) {
  Value *array = need(generator, type);
  size_t axis = choose(generator, type.sizes.count);
  if (chance(generator, 2)) {
    return emit_slice(generator, array, axis, NULL, NULL, number(generator, -1));
  }
  return emit_window_op(generator, array, reversed_window(generator, array, axis), NULL);
}

static Value *make_copied(Generator *generator, Type type) {
  Type source = type;
  if (is_reckless(generator) && type.sizes.at[0]->kind != VALUE_LITERAL) {
    source = array_of(generator, pick_size(generator, type_row(type, 1)), type_row(type, 1));
  }
  Value *array = need(generator, source);
  return emit_unary(&generator->builder, chance(generator, 2) ? OP_COPY : OP_OPAQUE, array);
}

// Either the keys, or values in the order of other keys.
static Value *make_sorted(Generator *generator, Type type) {
  Value *array = need(generator, type);
  if (chance(generator, 2)) {
    return emit_unary(&generator->builder, OP_SORT, array);
  }
  Value *keys = need(generator, (Type){pick_scalar(generator, CLASS_DATA), type.sizes});
  Op *op = op_begin(&generator->builder, OP_SORT, VALUES(keys));
  op_add(generator->builder.module, op, LABEL_VALUES, VALUES(array));
  return op_end(&generator->builder, op).at[1];
}

Value *make_rearranged(Generator *generator, Type type) {
  static const GrammarRule rules[] = {make_transposed, make_transposed, make_rotated, make_reshaped,
                                      make_reversed,   make_copied,     make_sorted};
  return with_type(generator, RANDOM_ITEM(&generator->random, rules)(generator, type), type);
}

static Value *resize_by_slice(Generator *generator, Value *array, Value *amount, size_t axis) {
  static const int64_t steps[] = {1, 1, 2, 3, -1, -2};
  Value *step = number(generator, RANDOM_ITEM(&generator->random, steps));
  bool is_start = chance(generator, 2);
  return emit_slice(generator, array, axis, is_start ? amount : NULL, is_start ? NULL : amount,
                    step);
}

static Value *resize_by_concat(Generator *generator, Value *array, Value *amount, size_t axis) {
  Value *other = chance(generator, 2) ? array : resize_by_slice(generator, array, amount, axis);
  return emit_concat(generator, other, array, axis);
}

static Value *resize_by_pad(Generator *generator, Value *array, Value *amount, size_t axis) {
  Builder *builder = &generator->builder;
  Values before = values_repeat(generator->arena, number(generator, 0), value_rank(array));
  Values after = values_copy(generator->arena, before);
  bool is_before = chance(generator, 2);
  before.at[axis] = is_before ? amount : number(generator, 2);
  after.at[axis] = is_before ? number(generator, 2) : amount;
  Op *op = op_begin(builder, OP_PAD, VALUES(array));
  op_add(builder->module, op, LABEL_BEFORE, before);
  op_add(builder->module, op, LABEL_AFTER, after);
  op_add(builder->module, op, LABEL_VALUE,
         VALUES(make_literal(generator, scalar_type(array->type.scalar))));
  Value *padded = op_end(builder, op).at[0];
  for (size_t i = 0; i < value_rank(array); i++) {
    int64_t bound = size_bound(generator, value_size(array, i));
    set_bound(generator, value_size(padded, i), i == axis ? bound + 5 : bound);
  }
  return padded;
}

static Value *flatten(Generator *generator, Value *array) {
  Value *flat = emit_with(&generator->builder, OP_RESHAPE, VALUES(array), LABEL_SHAPE,
                          VALUES(number(generator, -1)));
  int64_t bound = 1;
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    bound *= size_bound(generator, value_size(array, axis));
  }
  set_bound(generator, value_size(flat, 0), bound);
  return flat;
}

// Stretches the array's first slice along an axis over the whole of it, where it has one.
static Value *broadcast_first(Generator *generator, Value *array, size_t axis) {
  Value *first = emit_slice(generator, array, axis, NULL, number(generator, 1), NULL);
  Value *stretched = emit(&generator->builder, OP_BROADCAST, VALUES(first, array));
  for (size_t i = 0; i < value_rank(array); i++) {
    set_bound(generator, value_size(stretched, i), size_bound(generator, value_size(array, i)));
  }
  return stretched;
}

// Each row and its successor, as an overlapping view with one more axis.
static Value *sliding_pairs(Generator *generator, Value *array) {
  Builder *builder = &generator->builder;
  Window window = window_of_row(builder, array, NO_VALUES);
  Value *fewer = emit_immediate(builder, OP_SUB, value_size(array, 0), 1);
  Value *count = emit_immediate(builder, OP_MAX, fewer, 0);
  set_bound(generator, count, size_bound(generator, value_size(array, 0)));
  set_window_axis(generator, &window, 0, number(generator, 0), number(generator, 2), 1);
  window.shape = values_concat(generator->arena, VALUES(count), window.shape);
  window.axes = values_concat(generator->arena, VALUES(number(generator, 0)), window.axes);
  window.step = values_concat(generator->arena, VALUES(number(generator, 1)), window.step);
  return emit_window_op(generator, array, window, NULL);
}

// The greatest elements of each row.
static Value *resize_by_topk(Generator *generator, Value *array, Value *amount) {
  Builder *builder = &generator->builder;
  Value *length = value_size(array, value_rank(array) - 1);
  Value *count = emit_binary(builder, OP_MIN, emit_immediate(builder, OP_ADD, amount, 2), length);
  set_bound(generator, count, size_bound(generator, length));
  Op *op = op_begin(builder, OP_TOPK, VALUES(array));
  op_add(builder->module, op, LABEL_K, VALUES(count));
  return op_end(builder, op).at[0];
}

Value *resize(Generator *generator, Value *array, Value *amount) {
  size_t axis = choose(generator, value_rank(array));
  switch (choose(generator, 9)) {
  case 0:
    return resize_by_concat(generator, array, amount, axis);
  case 1:
    return resize_by_pad(generator, array, amount, axis);
  case 2:
    return flatten(generator, array);
  case 3:
    return broadcast_first(generator, array, axis);
  case 4:
    return emit_window_op(generator, array, odd_window(generator, array, axis), NULL);
  case 5:
    return value_rank(array) + 1 < MAX_AXES ? sliding_pairs(generator, array) : array;
  case 6:
    return resize_by_topk(generator, array, amount);
  default:
    return resize_by_slice(generator, array, amount, axis);
  }
}

// A digest of an array that is resized and then reshaped. Nothing else uses the resized array, so
// it can be fused through the reshape.
Value *make_flattened_digest(Generator *generator, Type type) {
  Value *array = pick_array(generator);
  if (!array) {
    return NULL;
  }
  Value *resized = resize(generator, array, need_between(generator, -2, 3));
  return emit_cast(&generator->builder, digest(generator, flatten(generator, resized)),
                   type.scalar);
}
