// Reduces or scans with any operator, as a tree whose levels are maps, after Brent and Kung, "A
// Regular Layout for Parallel Adders":
//
//   rows = init, then the n operands
//   for (each level) {
//     combined = segmap(pairs) |i| { yield rows[place(i) - distance] op rows[place(i)] }
//     rows = rows, with `combined` at those places
//   }
//
// The distance doubles from level to level, until the last row is the total. For a scan it then
// halves again, which completes the rows in between. The operator runs n times for a reduction and
// fewer than 2n for a scan, and operands keep their order.
#include "ir/guards.h"
#include "passes/common/idioms.h"
#include "passes/common/operands.h"
#include "passes/expand_operators/expand.h"

// The rows at first, first + step, and so on.
typedef struct {
  Value *first;
  Value *step;
  Value *count;
} RowSeries;

// Each of its places takes in the row that is `distance` before it.
typedef struct {
  RowSeries places;
  Value *distance;
} TreeLevel;

static Value *emit_place(Builder *builder, RowSeries series, Value *index) {
  return emit_add(builder, series.first, emit_mul(builder, index, series.step));
}

static Window window_of_series(Builder *builder, const Value *array, RowSeries series) {
  Window window = window_of_row(builder, array, NO_VALUES);
  window.start.at[0] = series.first;
  window.step.at[0] = series.step;
  window.shape.at[0] = series.count;
  return window;
}

// Replaces those rows of each array. The vectors share one kernel, since there may be hundreds.
static Values replace_rows(Builder *builder, Values arrays, RowSeries series, Values rows) {
  Arena *arena = &builder->module->arena;
  Values results = values_copy(arena, arrays);
  Values vectors = NO_VALUES;
  Values sources = NO_VALUES;
  for (size_t i = 0; i < arrays.count; i++) {
    if (value_rank(arrays.at[i]) == 1) {
      VECTOR_PUSH(arena, &vectors, arrays.at[i]);
      VECTOR_PUSH(arena, &sources, rows.at[i]);
    } else {
      Window window = window_of_series(builder, arrays.at[i], series);
      results.at[i] = emit_update_view(builder, arrays.at[i], window, rows.at[i]);
    }
  }
  if (vectors.count == 0) {
    return results;
  }
  Op *open = open_begin(builder, vectors, 1, NO_VALUES);
  open->attributes.flags |= FLAG_DISJOINT;
  Value *accumulator = op_end(builder, open).at[0];
  Values index = segmap_begin(builder, VALUES(series.count))->regions.at[0]->parameters;
  Value *place = emit_place(builder, series, index.at[0]);
  emit_contribute(builder, accumulator, VALUES(place), emit_rows(builder, sources, index));
  body_end(builder, NO_VALUES);
  vectors = emit_close(builder, accumulator);
  for (size_t i = 0; i < arrays.count; i++) {
    results.at[i] = value_rank(arrays.at[i]) == 1 ? values_take(&vectors, 1).at[0] : results.at[i];
  }
  return results;
}

// Pairs are counted from the last row, so that it takes part in every level.
static TreeLevel reduction_level(Builder *builder, Value *length, Value *number) {
  Value *distance = emit_binary(builder, OP_SHL, literal_i64(builder, 1), number);
  Value *reach = emit_binary(builder, OP_SHR, length, number);
  Value *pairs = emit_immediate(builder, OP_SHR, emit_immediate(builder, OP_ADD, reach, 1), 1);
  return (TreeLevel){{length, emit_immediate(builder, OP_MUL, distance, -2), pairs}, distance};
}

// Of 2 * height levels. On the way down, the places are those halfway between the complete ones.
static TreeLevel scan_level(Builder *builder, Value *length, Value *height, Value *number) {
  Value *from_end = emit_sub(builder, emit_add(builder, height, height), number);
  Value *shift = emit_binary(builder, OP_MIN, number, emit_immediate(builder, OP_SUB, from_end, 1));
  Value *distance = emit_binary(builder, OP_SHL, literal_i64(builder, 1), shift);
  Value *step = emit_add(builder, distance, distance);
  Value *goes_down = emit_binary(builder, OP_GE, number, height);
  Value *skipped = emit_select(builder, goes_down, distance, literal_i64(builder, 0));
  Value *rest = emit_sub(builder, emit_immediate(builder, OP_ADD, length, 1), skipped);
  Value *pairs = emit_immediate(builder, OP_SHR, emit_binary(builder, OP_SHR, rest, shift), 1);
  Value *first = emit_immediate(builder, OP_SUB, emit_add(builder, skipped, step), 1);
  // A level may have no pairs, and its first place must still be a row.
  return (TreeLevel){{emit_binary(builder, OP_MIN, first, length), step, pairs}, distance};
}

// The rows that the tree starts from. With `init` in front, there is always a last one.
static Values emit_leaves(const Operands *operands, Values segment, Value *length) {
  Builder *builder = operands->rewriter->builder;
  Arena *arena = operands->rewriter->values.arena;
  Values inits = rewritten_all(operands->rewriter, op_group(operands->op, LABEL_INIT));
  Value *zero = literal_i64(builder, 0);
  Value *one = literal_i64(builder, 1);
  Value *count = emit_add(builder, length, one);
  Values rows = values_copy(arena, inits);
  for (size_t i = 0; i < rows.count; i++) {
    rows.at[i] = emit_scratch(builder, type_array_of(arena, VALUES(count), inits.at[i]->type));
  }
  segmap_begin(builder, VALUES(one));
  rows = replace_rows(builder, rows, (RowSeries){zero, one, one}, body_end(builder, inits));

  Values index = segmap_begin(builder, VALUES(length))->regions.at[0]->parameters;
  Values yields = operands_at(operands, values_concat(arena, segment, index));
  Values given = body_end(builder, values_slice(yields, 0, rows.count));
  return replace_rows(builder, rows, (RowSeries){one, one, length}, given);
}

static Values combine_level(Rewriter *rewriter, const Op *op, Values rows, TreeLevel level) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  Op *map = segmap_begin(builder, VALUES(level.places.count));
  map->attributes.flags |= op->attributes.flags & FLAG_SEQUENTIAL_INNER;
  Value *place = emit_place(builder, level.places, builder->region->parameters.at[0]);
  Values left = emit_rows(builder, rows, VALUES(emit_sub(builder, place, level.distance)));
  Values right = emit_rows(builder, rows, VALUES(place));
  rewrite_bind_all(rewriter, op_operator(op)->parameters, values_concat(arena, left, right));
  Values combined = rewrite_operator(rewriter, op_operator(op));
  for (size_t i = 0; i < combined.count; i++) {
    combined.at[i] = emit_with_shape(builder, combined.at[i], right.at[i]->type.sizes);
  }
  return replace_rows(builder, rows, level.places, body_end(builder, combined));
}

// A segment's totals, or the arrays that its scan gives.
static Values combine_segment(const Operands *operands, Values segment, Value *length) {
  Builder *builder = operands->rewriter->builder;
  const Op *op = operands->op;
  Values rows = emit_leaves(operands, segment, length);
  Value *one = literal_i64(builder, 1);
  bool is_scan = op->code == OP_SEGSCAN;
  Value *bits = emit_bit_count(builder, is_scan ? emit_add(builder, length, one) : length);
  Value *height = is_scan ? emit_sub(builder, bits, one) : bits;
  for_begin(builder, is_scan ? emit_add(builder, height, height) : height, rows);
  Value *number = builder->region->parameters.at[0];
  TreeLevel level = is_scan ? scan_level(builder, length, height, number)
                            : reduction_level(builder, length, number);
  rows = body_end(builder,
                  combine_level(operands->rewriter, op, loop_carried(builder->region), level));
  if (!is_scan) {
    return emit_rows(builder, rows, VALUES(length));
  }
  Values scanned = values_copy(operands->rewriter->values.arena, rows);
  for (size_t i = 0; i < rows.count; i++) {
    Window window = window_of_series(builder, rows.at[i], (RowSeries){one, one, length});
    scanned.at[i] = emit_view(builder, rows.at[i], window);
  }
  return scanned;
}

Values emit_as_tree(Rewriter *rewriter, const Op *op) {
  Builder *builder = rewriter->builder;
  emit_as_proved(builder);
  Operands operands = operands_prepare(rewriter, op);
  Values space = rewritten_all(rewriter, op_inputs(op));
  Values segments = values_take(&space, space.count - 1);
  if (segments.count == 0) {
    return operands_finish(&operands, combine_segment(&operands, NO_VALUES, space.at[0]));
  }
  Values segment = segmap_begin(builder, segments)->regions.at[0]->parameters;
  Values combined = body_end(builder, combine_segment(&operands, segment, space.at[0]));
  return operands_finish(&operands, combined);
}
