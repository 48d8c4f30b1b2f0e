// Keeps a nest's arrays between kernels. One whose sizes are the same for all segments is a row of
// a larger array. The others lie end to end in a flat one, and a scan of their sizes says where.
#include "passes/flatten/flatten.h"

void set_home(Flattener *flattener, const Value *old, Home home) {
  Home *stored = ARENA_NEW(flattener->arena, Home);
  *stored = home;
  map_put(&flattener->homes, old, stored);
}

static Home home_of(const Flattener *flattener, const Value *old) {
  return *(const Home *)map_get(&flattener->homes, old);
}

static Values sizes_of(const Value *old) {
  const Op *open = value_defined_by(old, OP_OPEN);
  return (open ? open->operands.at[0] : old)->type.sizes;
}

static Layout layout_for(Flattener *flattener, Values sizes) {
  for (size_t i = 0; i < flattener->layouts.count; i++) {
    if (values_equal(flattener->layouts.at[i].sizes, sizes)) {
      return flattener->layouts.at[i];
    }
  }
  Builder *builder = flattener->builder;
  lengths_scan_begin(builder, flattener->count);
  Value *size = emit_product(builder, stage_values(stage_begin(flattener), sizes));
  Layout layout = {sizes, lengths_scan_end(builder, size), NULL};
  layout.total = emit_length_before(builder, layout.ends, flattener->count);
  VECTOR_PUSH(flattener->arena, &flattener->layouts, layout);
  return layout;
}

Home open_storage(Flattener *flattener, const Value *old) {
  Builder *builder = flattener->builder;
  if (!any_varies(flattener->plan, old->type.sizes) && value_rank(old) < MAX_SOURCE_RANK) {
    Type type = type_array_of(flattener->arena, VALUES(flattener->count), old->type);
    return (Home){open_new_array(builder, type), NULL};
  }
  Layout layout = layout_for(flattener, old->type.sizes);
  return (Home){open_new_array(builder, (Type){old->type.scalar, VALUES(layout.total)}),
                layout.ends};
}

void locate(Stage *stage, const Value *old, Home home) {
  if (home.ends) {
    Value *size = emit_product(stage->builder, stage_values(stage, sizes_of(old)));
    Value *end = emit_index(stage->builder, home.ends, VALUES(stage->segment));
    map_put(&stage->starts, old, emit_sub(stage->builder, end, size));
  }
}

Value *read_home(Stage *stage, const Value *old, Home home) {
  Builder *builder = stage->builder;
  Arena *arena = stage->flattener->arena;
  locate(stage, old, home);
  if (old->type.scalar == SCALAR_ACC) {
    return home.array;
  }
  if (!home.ends) {
    return emit_row(builder, home.array, VALUES(stage->segment));
  }
  Window window = {.start = VALUES(map_get(&stage->starts, old)),
                   .shape = stage_values(stage, old->type.sizes),
                   .axes = values_repeat(arena, literal_i64(builder, 0), value_rank(old))};
  for (size_t axis = 0; axis < value_rank(old); axis++) {
    VECTOR_PUSH(arena, &window.step, emit_product(builder, values_drop(window.shape, axis + 1)));
  }
  return emit_view(builder, home.array, window);
}

Values home_indices(Stage *stage, const Value *old, Values indices) {
  Builder *builder = stage->builder;
  Arena *arena = stage->flattener->arena;
  Value *start = map_get(&stage->starts, old);
  if (!start) {
    return values_concat(arena, VALUES(stage->segment), indices);
  }
  Value *position = indices.at[0];
  for (size_t axis = 1; axis < indices.count; axis++) {
    position = emit_mul(builder, position, stage_value(stage, sizes_of(old).at[axis]));
    position = emit_add(builder, position, indices.at[axis]);
  }
  return values_repeat(arena, emit_add(builder, start, position), 1);
}

void share_accumulator(Flattener *flattener, const Op *open) {
  Builder *builder = flattener->builder;
  Rewriter rewriter = rewriter_new(builder, flattener->arena, NULL, NULL);
  Op *shared = clone_op_begin(&rewriter, open);
  // Its destinations have one shape, and are stored already.
  shared->guards = NO_VALUES;
  for (size_t i = 0; i < op_inputs(open).count; i++) {
    shared->operands.at[i] = home_of(flattener, open->operands.at[i]).array;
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
  Value *ends = home_of(flattener, open->operands.at[0]).ends;
  set_home(flattener, open->results.at[0], (Home){op_end(builder, shared).at[0], ends});
}

void close_accumulator(Flattener *flattener, const Op *close) {
  Home home = home_of(flattener, close->operands.at[0]);
  Values arrays = emit_close(flattener->builder, home.array);
  for (size_t i = 0; i < arrays.count; i++) {
    set_home(flattener, close->results.at[i], (Home){arrays.at[i], home.ends});
  }
}

// What is out of one segment's range must not land in another's stretch.
bool redirect_contribution(Rewriter *rewriter, Op *op) {
  Stage *stage = rewriter->state;
  Builder *builder = stage->builder;
  Value *old = op->code == OP_CONTRIBUTE ? op->operands.at[0] : NULL;
  const Home *home = old ? map_get(&stage->flattener->homes, old) : NULL;
  if (!home) {
    return false;
  }
  Values indices = rewritten_all(rewriter, op_group(op, LABEL_AT));
  Values at = home_indices(stage, old, indices);
  for (size_t axis = 0; home->ends && axis < indices.count; axis++) {
    Value *fits =
        emit_in_range(builder, indices.at[axis], stage_value(stage, sizes_of(old).at[axis]));
    at.at[0] = emit_select(builder, fits, at.at[0], literal_i64(builder, -1));
  }
  emit_contribute(builder, home->array, at, rewritten_all(rewriter, op_group(op, LABEL_VALUES)));
  return true;
}
