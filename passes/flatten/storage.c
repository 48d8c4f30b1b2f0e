// Keeps a nest's arrays between kernels. One whose sizes are the same for all segments is a row of
// a larger array. The others lie end to end in a flat one, and a scan of their sizes says where.
#include "passes/flatten/flatten.h"

#include "ir/guards.h"
#include "passes/common/positions.h"

// Homes.

void set_home(Flattener *flattener, const Value *old, Home home) {
  Home *stored = ARENA_NEW(flattener->arena, Home);
  *stored = home;
  map_put(&flattener->homes, old, stored);
}

void set_regular_homes(Flattener *flattener, Values old, Values arrays) {
  for (size_t i = 0; i < old.count; i++) {
    set_home(flattener, old.at[i], (Home){arrays.at[i], NULL, flattener->segments});
  }
}

Home *home_of(const Flattener *flattener, const Value *old) {
  return map_get(&flattener->homes, old);
}

bool is_stored_in_rows(const Flattener *flattener, Type type) {
  return !any_is_inside_op(type.sizes, flattener->plan->root) && type.sizes.count < MAX_SOURCE_RANK;
}

bool has_own_rows(const Flattener *flattener, const Value *old) {
  const Home *home = home_of(flattener, old);
  return home && !home->ends && home->segments == flattener->segments;
}

// New storage.

// The latest layout for these sizes, or null. Arrays of the same sizes share one scan.
static const FlatLayout *find_layout(const Flattener *flattener, Values sizes) {
  for (size_t i = flattener->layouts.count; i-- > 0;) {
    if (values_equal(flattener->layouts.at[i].sizes, sizes)) {
      return &flattener->layouts.at[i];
    }
  }
  return NULL;
}

FlatLayout dense_layout(Flattener *flattener, Values sizes) {
  const FlatLayout *found = find_layout(flattener, sizes);
  if (found && found->segments == flattener->segments && !found->has_gaps) {
    return *found;
  }
  Builder *builder = flattener->builder;
  Value *count = flattener->segments->count;
  NestPoint *point = segment_begin(flattener, lengths_scan_begin(builder, count));
  Value *size = emit_product(builder, point_values(point, sizes));
  FlatLayout layout = {sizes, lengths_scan_end(builder, size), NULL, flattener->segments, false};
  layout.total = emit_length_before(builder, layout.ends, count);
  VECTOR_PUSH(flattener->arena, &flattener->layouts, layout);
  return layout;
}

// Inside a loop, a layout from outside it saves a scan and a wait in every iteration. The stretches
// of the segments that have left are never touched.
Home open_storage(Flattener *flattener, Type type) {
  Builder *builder = flattener->builder;
  if (is_stored_in_rows(flattener, type)) {
    Type rows = type_array_of(flattener->arena, VALUES(flattener->segments->count), type);
    return (Home){open_new_array(builder, rows), NULL, flattener->segments};
  }
  const FlatLayout *found = find_layout(flattener, type.sizes);
  FlatLayout layout = found ? *found : dense_layout(flattener, type.sizes);
  Value *accumulator = open_new_array(builder, (Type){type.scalar, VALUES(layout.total)});
  return (Home){accumulator, layout.ends, layout.segments};
}

Home close_storage(Flattener *flattener, Home home) {
  home.array = emit_close(flattener->builder, home.array).at[0];
  return home;
}

void rely_as_host(Flattener *flattener, const Op *op) {
  Values guards = rewritten_guards(&flattener->host, op->guards);
  for (size_t i = 0; i < guards.count; i++) {
    if (!value_is_inside_op(guards.at[i], flattener->plan->root)) {
      rely_on(flattener->builder, values_slice(guards, i, 1));
    }
  }
}

// The checks that are still pending run in the scan that sizes the storage.
void open_homes(Flattener *flattener, const Op *op, Values old) {
  Values outer = flattener->builder->guards;
  rely_as_host(flattener, op);
  for (size_t i = 0; i < old.count; i++) {
    set_home(flattener, old.at[i], open_storage(flattener, old.at[i]->type));
  }
  flattener->builder->guards = outer;
}

void close_homes(Flattener *flattener, Values old) {
  for (size_t i = 0; i < old.count; i++) {
    set_home(flattener, old.at[i], close_storage(flattener, *home_of(flattener, old.at[i])));
  }
}

// A segment's part.

HomePart part_of(const Flattener *flattener, Home home, Values sizes) {
  Builder *builder = flattener->builder;
  Value *number = segment_number(flattener, home.segments);
  if (!home.ends) {
    return (HomePart){home.array, number, NULL, sizes};
  }
  Value *size = emit_product(builder, sizes);
  Value *end = emit_index(builder, home.ends, VALUES(number));
  return (HomePart){home.array, NULL, emit_sub(builder, end, size), sizes};
}

HomePart part_for(const Flattener *flattener, const Value *old) {
  // An accumulator counts as its first destination.
  const Op *open = value_defined_by(old, OP_OPEN);
  Values sizes = point_values(flattener->point, (open ? open->operands.at[0] : old)->type.sizes);
  return part_of(flattener, *home_of(flattener, old), sizes);
}

Window window_of_part(const Flattener *flattener, HomePart part) {
  Builder *builder = flattener->builder;
  Arena *arena = flattener->arena;
  if (part.row) {
    const Op *open = value_defined_by(part.array, OP_OPEN);
    return window_of_row(builder, open ? open->operands.at[0] : part.array, VALUES(part.row));
  }
  Window window = {.start = values_repeat(arena, part.start, 1),
                   .shape = part.sizes,
                   .axes = values_repeat(arena, literal_i64(builder, 0), part.sizes.count)};
  for (size_t axis = 0; axis < part.sizes.count; axis++) {
    VECTOR_PUSH(arena, &window.step, emit_product(builder, values_drop(part.sizes, axis + 1)));
  }
  return window;
}

Value *read_home(NestPoint *point, Value *old) {
  Flattener *flattener = point->state;
  // A value from outside the nest has a home if it is one of the results, but needs no read.
  if (!home_of(flattener, old) || !value_is_inside_op(old, flattener->plan->root)) {
    return NULL;
  }
  HomePart *part = ARENA_NEW(flattener->arena, HomePart);
  *part = part_for(flattener, old);
  if (old->type.scalar == SCALAR_ACC) {
    map_put(&flattener->parts, old, part);
    return part->array;
  }
  return part->row ? emit_row(flattener->builder, part->array, VALUES(part->row))
                   : emit_view(flattener->builder, part->array, window_of_part(flattener, *part));
}

Values part_indices(const Flattener *flattener, HomePart part, Values indices) {
  if (part.row) {
    return values_concat(flattener->arena, VALUES(part.row), indices);
  }
  Value *position = emit_flat_position(flattener->builder, part.sizes, indices);
  return values_repeat(flattener->arena, emit_add(flattener->builder, part.start, position), 1);
}

void write_part(const Flattener *flattener, HomePart part, Values indices, Value *row) {
  Builder *builder = flattener->builder;
  Values within = NO_VALUES;
  if (value_is_array(row)) {
    within = segmap_begin(builder, row->type.sizes)->regions.at[0]->parameters;
  }
  Values at = part_indices(flattener, part, values_concat(flattener->arena, indices, within));
  emit_contribute(builder, part.array, at, VALUES(emit_row(builder, row, within)));
  if (value_is_array(row)) {
    body_end(builder, NO_VALUES);
  }
}

// Copies.

Values ragged_map_begin(const Flattener *flattener, Values sizes, Value *is_wanted) {
  Builder *builder = flattener->builder;
  Value *length = emit_product(builder, sizes);
  length = emit_select(builder, is_wanted, length, literal_i64(builder, 0));
  segmap_begin(builder, VALUES(length))->attributes.flags |= FLAG_RAGGED;
  return emit_indices(builder, builder->region->parameters.at[0], sizes);
}

void copy_to_part(const Flattener *flattener, HomePart part, Value *array, Value *is_wanted) {
  Values indices = ragged_map_begin(flattener, part.sizes, is_wanted);
  write_part(flattener, part, indices, emit_index(flattener->builder, array, indices));
  body_end(flattener->builder, NO_VALUES);
}

// Pending checks run in these kernels, and stay pending, since a kernel may have no points.
static NestPoint *copy_begin(Flattener *flattener, Values inner_sizes) {
  Values space = values_concat(flattener->arena, VALUES(flattener->segments->count), inner_sizes);
  segmap_begin(flattener->builder, space);
  return segment_begin(flattener, flattener->builder->region->parameters.at[0]);
}

Home emit_stored_copy(Flattener *flattener, Value *old, Type type) {
  Builder *builder = flattener->builder;
  if (is_stored_in_rows(flattener, type)) {
    Value *array = point_value(copy_begin(flattener, type.sizes), old);
    Value *element = emit_index(builder, array, values_drop(builder->region->parameters, 1));
    return (Home){body_end(builder, VALUES(element)).at[0], NULL, flattener->segments};
  }
  Home home = open_storage(flattener, type);
  NestPoint *point = copy_begin(flattener, NO_VALUES);
  Value *array = point_value(point, old);
  HomePart part = part_of(flattener, home, point_values(point, type.sizes));
  copy_to_part(flattener, part, array, literal_bool(builder, true));
  body_end(builder, NO_VALUES);
  return close_storage(flattener, home);
}

Values emit_end_to_end(Flattener *flattener, FlatLayout layout, Values old, Scalar number) {
  Builder *builder = flattener->builder;
  Values flat = NO_VALUES;
  for (size_t i = 0; i <= old.count; i++) {
    Type type = {i < old.count ? old.at[i]->type.scalar : number, VALUES(layout.total)};
    VECTOR_PUSH(flattener->arena, &flat, open_new_array(builder, type));
  }
  NestPoint *point = copy_begin(flattener, NO_VALUES);
  Values arrays = point_values(point, old);
  Value *own_number = emit_cast(builder, point->indices.at[0], number);
  HomePart part = part_of(flattener, (Home){NULL, layout.ends, layout.segments},
                          point_values(point, layout.sizes));
  Values indices = ragged_map_begin(flattener, part.sizes, literal_bool(builder, true));
  Values elements =
      values_concat(flattener->arena, emit_rows(builder, arrays, indices), VALUES(own_number));
  for (size_t i = 0; i < flat.count; i++) {
    part.array = flat.at[i];
    write_part(flattener, part, indices, elements.at[i]);
  }
  body_end(builder, NO_VALUES);
  body_end(builder, NO_VALUES);
  for (size_t i = 0; i < flat.count; i++) {
    flat.at[i] = emit_close(builder, flat.at[i]).at[0];
  }
  return flat;
}
