// Keeps a nest's arrays between kernels. One whose sizes are the same for all segments is a row of
// a larger array. The others lie end to end in a flat one, and a scan of their sizes says where.
#include "passes/flatten/flatten.h"

#include "passes/common/positions.h"

void set_home(Flattener *flattener, const Value *old, Home home) {
  Home *stored = ARENA_NEW(flattener->arena, Home);
  *stored = home;
  map_put(&flattener->homes, old, stored);
}

Home *home_of(const Flattener *flattener, const Value *old) {
  return map_get(&flattener->homes, old);
}

// An accumulator counts as its first destination.
static Values sizes_of(const Value *old) {
  const Op *open = value_defined_by(old, OP_OPEN);
  return (open ? open->operands.at[0] : old)->type.sizes;
}

// Arrays of the same sizes share one scan.
static FlatLayout layout_for(Flattener *flattener, Values sizes) {
  for (size_t i = 0; i < flattener->layouts.count; i++) {
    if (values_equal(flattener->layouts.at[i].sizes, sizes)) {
      return flattener->layouts.at[i];
    }
  }
  Builder *builder = flattener->builder;
  NestPoint *point = segment_begin(flattener, lengths_scan_begin(builder, flattener->count));
  Value *size = emit_product(builder, point_values(point, sizes));
  FlatLayout layout = {sizes, lengths_scan_end(builder, size), NULL};
  layout.total = emit_length_before(builder, layout.ends, flattener->count);
  VECTOR_PUSH(flattener->arena, &flattener->layouts, layout);
  return layout;
}

Home open_storage(Flattener *flattener, const Value *old) {
  Builder *builder = flattener->builder;
  if (!any_is_inside_op(old->type.sizes, flattener->plan->root) &&
      value_rank(old) < MAX_SOURCE_RANK) {
    Type type = type_array_of(flattener->arena, VALUES(flattener->count), old->type);
    return (Home){open_new_array(builder, type), NULL};
  }
  FlatLayout layout = layout_for(flattener, old->type.sizes);
  return (Home){open_new_array(builder, (Type){old->type.scalar, VALUES(layout.total)}),
                layout.ends};
}

void locate(Flattener *flattener, const Value *old) {
  Value *ends = home_of(flattener, old)->ends;
  if (ends) {
    Value *size = emit_product(flattener->builder, point_values(flattener->point, sizes_of(old)));
    Value *end = emit_index(flattener->builder, ends, flattener->point->indices);
    map_put(&flattener->starts, old, emit_sub(flattener->builder, end, size));
  }
}

Value *read_home(NestPoint *point, Value *old) {
  Flattener *flattener = point->state;
  const Home *home = home_of(flattener, old);
  // A value from outside the nest has a home if a loop starts from it, but needs no read.
  if (!home || !value_is_inside_op(old, flattener->plan->root)) {
    return NULL;
  }
  Builder *builder = flattener->builder;
  Arena *arena = flattener->arena;
  locate(flattener, old);
  if (old->type.scalar == SCALAR_ACC) {
    return home->array;
  }
  if (!home->ends) {
    return emit_row(builder, home->array, point->indices);
  }
  Window window = {.start = VALUES(map_get(&flattener->starts, old)),
                   .shape = point_values(point, old->type.sizes),
                   .axes = values_repeat(arena, literal_i64(builder, 0), value_rank(old))};
  for (size_t axis = 0; axis < value_rank(old); axis++) {
    VECTOR_PUSH(arena, &window.step, emit_product(builder, values_drop(window.shape, axis + 1)));
  }
  return emit_view(builder, home->array, window);
}

Values home_indices(Flattener *flattener, const Value *old, Values indices) {
  Builder *builder = flattener->builder;
  Arena *arena = flattener->arena;
  Value *start = map_get(&flattener->starts, old);
  if (!start) {
    return values_concat(arena, flattener->point->indices, indices);
  }
  Value *position =
      emit_flat_position(builder, point_values(flattener->point, sizes_of(old)), indices);
  return values_repeat(arena, emit_add(builder, start, position), 1);
}

void share_accumulator(Flattener *flattener, const Op *open) {
  Builder *builder = flattener->builder;
  Rewriter rewriter = rewriter_new(builder, flattener->arena, NULL, NULL);
  Op *shared = clone_op_begin(&rewriter, open);
  // Its destinations have one shape, and are stored already.
  shared->guards = NO_VALUES;
  for (size_t i = 0; i < op_inputs(open).count; i++) {
    shared->operands.at[i] = home_of(flattener, open->operands.at[i])->array;
  }
  size_t rank = value_rank(shared->operands.at[0]);
  op_group(shared, LABEL_RANK).at[0] = literal_i64(builder, (int64_t)rank);
  const Region *operator = op_operator(open);
  if (operator) {
    Values operands = values_drop(region_begin(builder, shared), rank);
    rewrite_bind_all(&rewriter, values_drop(operator->parameters, value_rank(open->operands.at[0])),
                     operands);
    region_end(builder, rewrite_ops(&rewriter, operator));
  }
  Value *ends = home_of(flattener, open->operands.at[0])->ends;
  set_home(flattener, open->results.at[0], (Home){op_end(builder, shared).at[0], ends});
}

void close_accumulator(Flattener *flattener, const Op *close) {
  Home home = *home_of(flattener, close->operands.at[0]);
  Values arrays = emit_close(flattener->builder, home.array);
  for (size_t i = 0; i < arrays.count; i++) {
    set_home(flattener, close->results.at[i], (Home){arrays.at[i], home.ends});
  }
}

// What is out of one segment's range must not land in another's part of a flat array.
bool redirect_contribution(Rewriter *rewriter, Op *op) {
  const NestPoint *point = rewriter->state;
  Flattener *flattener = point->state;
  Builder *builder = flattener->builder;
  Value *old = op->code == OP_CONTRIBUTE ? op->operands.at[0] : NULL;
  const Home *home = old ? home_of(flattener, old) : NULL;
  if (!home) {
    return false;
  }
  Values indices = rewritten_all(rewriter, op_group(op, LABEL_AT));
  Values at = home_indices(flattener, old, indices);
  for (size_t axis = 0; home->ends && axis < indices.count; axis++) {
    Value *fits = emit_in_range(builder, indices.at[axis],
                                point_value(flattener->point, sizes_of(old).at[axis]));
    at.at[0] = emit_select(builder, fits, at.at[0], literal_i64(builder, -1));
  }
  emit_contribute(builder, home->array, at, rewritten_all(rewriter, op_group(op, LABEL_VALUES)));
  return true;
}
