// Changes stored arrays in place: through an accumulator that all segments share, or by sequential
// code that each segment's thread runs on its own part. If the old array is still needed, the host
// copies all of it first, as for any other update.
#include "passes/flatten/flatten.h"

#include "ir/analysis/costs.h"
#include "ir/analysis/operators.h"
#include "ir/tagged.h"
#include "passes/common/positions.h"

// Whether the op may update the array in its home. An array from an outer region is needed again.
static bool has_writable_home(const Flattener *flattener, const Op *op, const Value *array) {
  return home_of(flattener, array) && value_region(array) == op->parent;
}

// Accumulators.

// Whether the operator must know which bin of which segment it works on.
static bool needs_own_bin(const Distribution *plan, const Op *open) {
  return op_operator(open) &&
         (uses_bin_indices(plan->arena, open) || operator_context(plan, open).count > 0);
}

// Whether the destinations may be updated where they are. They must be laid out alike, and as
// `wanted` is, unless that has no segments.
static bool are_ready(const Flattener *flattener, const Op *open, Home wanted) {
  Values destinations = op_inputs(open);
  for (size_t i = 0; i < destinations.count; i++) {
    if (!has_writable_home(flattener, open, destinations.at[i])) {
      return false;
    }
    const Home *home = home_of(flattener, destinations.at[i]);
    wanted = wanted.segments ? wanted : *home;
    if (home->ends != wanted.ends || home->segments != wanted.segments) {
      return false;
    }
  }
  return true;
}

// For an operator that needs its own bin: a layout with no gaps, whose `array`, if it is flat, has
// the number of each element's segment.
static Home emit_owners(Flattener *flattener, const Op *open) {
  Type type = open->operands.at[0]->type;
  emit_batch(flattener, position_before(flattener, open));
  if (is_stored_in_rows(flattener, type)) {
    return (Home){.segments = flattener->segments};
  }
  FlatLayout layout = dense_layout(flattener, type.sizes);
  Value *owners = emit_end_to_end(flattener, layout, NO_VALUES, SCALAR_I64).at[0];
  return (Home){owners, layout.ends, layout.segments};
}

// Inlines the operator for the segment that has this bin of the shared accumulator.
static Values combine_in_own_bin(const Flattener *outer, const Op *open, Home owners, Values bin,
                                 Values operands) {
  Builder *builder = outer->builder;
  Value *segment = owners.ends ? emit_index(builder, owners.array, bin) : bin.at[0];
  Flattener *flattener = operator_segment_begin(outer, segment);
  Values indices = values_drop(bin, 1);
  if (owners.ends) {
    Values sizes = point_values(flattener->point, open->operands.at[0]->type.sizes);
    Value *start = part_of(flattener, owners, sizes).start;
    indices = emit_indices(builder, emit_sub(builder, bin.at[0], start), sizes);
  }
  return point_inline(flattener->point, op_operator(open),
                      values_concat(flattener->arena, indices, operands));
}

static void add_operator(const Flattener *flattener, const Op *open, Op *shared, Home owners) {
  Builder *builder = flattener->builder;
  const Region *operator = op_operator(open);
  Values given = region_begin(builder, shared);
  Values bin = values_take(&given, op_index_count(shared));
  FlaggedPair pair = tagged_begin(builder, given, op_inputs(open).count);
  Values operands = values_concat(flattener->arena, pair.left, pair.right);
  if (owners.segments) {
    operands = combine_in_own_bin(flattener, open, owners, bin, operands);
  } else {
    Rewriter rewriter = rewriter_new(builder, flattener->arena, NULL, NULL);
    rewriter.outer = &flattener->host;
    rewrite_bind_all(&rewriter, values_drop(operator->parameters, op_index_count(open)), operands);
    operands = rewrite_ops(&rewriter, operator);
  }
  region_end(builder, tagged_end(builder, pair, operands));
}

// If the neutral element differs between segments, the operator is tagged; see ir/tagged.h.
void share_accumulator(Flattener *flattener, Op *open) {
  Builder *builder = flattener->builder;
  Arena *arena = flattener->arena;
  rely_as_host(flattener, open);
  Home owners = needs_own_bin(flattener->plan, open) ? emit_owners(flattener, open) : (Home){0};
  bool is_in_place = are_ready(flattener, open, owners);
  Values destinations = op_inputs(open);
  Values arrays = NO_VALUES;
  Home home = {0};
  for (size_t i = 0; i < destinations.count; i++) {
    Type type = {destinations.at[i]->type.scalar, destinations.at[0]->type.sizes};
    home = is_in_place ? *home_of(flattener, destinations.at[i])
                       : emit_stored_copy(flattener, destinations.at[i], type);
    VECTOR_PUSH(arena, &arrays, home.array);
  }
  INVARIANT(arena->trap, home.array != NULL);
  Values neutral = op_group(open, LABEL_INIT);
  if (any_is_inside_op(neutral, flattener->plan->root)) {
    Value *flag = literal_bool(builder, true);
    VECTOR_PUSH(arena, &arrays, emit_filled(builder, flag, home.array->type.sizes));
    neutral = literal_zeros(builder, values_concat(arena, neutral, VALUES(flag)));
  }
  Op *shared = open_begin(builder, arrays, value_rank(home.array), neutral);
  shared->attributes = open->attributes;
  if (op_operator(open)) {
    add_operator(flattener, open, shared, owners);
  }
  home.array = op_end(builder, shared).at[0];
  set_home(flattener, open->results.at[0], home);
}

void close_accumulator(Flattener *flattener, Op *close) {
  Home home = *home_of(flattener, close->operands.at[0]);
  Values arrays = emit_close(flattener->builder, home.array);
  for (size_t i = 0; i < close->results.count; i++) {
    home.array = arrays.at[i];
    set_home(flattener, close->results.at[i], home);
  }
}

// What is out of one segment's range must not land in another's part of a flat array.
bool redirect_contribution(Rewriter *rewriter, Op *op) {
  const NestPoint *point = rewriter->state;
  Flattener *flattener = point->state;
  Builder *builder = flattener->builder;
  const HomePart *part =
      op->code == OP_CONTRIBUTE ? map_get(&flattener->parts, op->operands.at[0]) : NULL;
  if (!part) {
    return false;
  }
  Values indices = rewritten_all(rewriter, op_group(op, LABEL_AT));
  Values at = part_indices(flattener, *part, indices);
  if (!part->row) {
    Value *fits = emit_all_in_range(builder, indices, part->sizes);
    at.at[0] = emit_select(builder, fits, at.at[0], literal_i64(builder, -1));
  }
  Values values = rewritten_all(rewriter, op_group(op, LABEL_VALUES));
  bool is_tagged = op_inputs(part->array->op).count > values.count;
  Values tags = values_repeat(flattener->arena, literal_bool(builder, true), is_tagged);
  emit_contribute(builder, part->array, at, values_concat(flattener->arena, values, tags));
  return true;
}

// Sequential code.

// For each result, the large array that threads should update where it is stored, or null. A loop
// names each array that it starts from, whereas a branch knows one by a single name.
static Values find_borrowed(const Flattener *flattener, const Op *op) {
  Values borrowed = values_repeat(flattener->arena, NULL, op->results.count);
  for (size_t i = 0; i < borrowed.count; i++) {
    Value *array = updated_in_place(op, i);
    if (array && !fits_registers(array->type) &&
        (op_is_loop(op) || !values_contain(borrowed, array))) {
      borrowed.at[i] = array;
    }
  }
  return borrowed;
}

// Gives the result an open home that lends the array.
static void lend(Flattener *flattener, Value *array, const Value *result) {
  Home home = has_writable_home(flattener, result->op, array)
                  ? *home_of(flattener, array)
                  : emit_stored_copy(flattener, array, result->type);
  home.array = emit_open_to_lend(flattener->builder, home.array);
  set_home(flattener, result, home);
}

// Runs the op on the windows that the thread takes, and puts those back.
static void run_on_loan(Flattener *flattener, Op *op, Values borrowed) {
  Values taken = values_copy(flattener->arena, borrowed);
  for (size_t i = 0; i < taken.count; i++) {
    if (borrowed.at[i]) {
      HomePart part = part_for(flattener, op->results.at[i]);
      taken.at[i] = emit_take(flattener->builder, part.array, window_of_part(flattener, part));
    }
  }
  Values results = point_run_on_loan(flattener->point, op, borrowed, taken);
  for (size_t i = 0; i < taken.count; i++) {
    if (taken.at[i]) {
      const Op *take = taken.at[i]->op;
      emit_put(flattener->builder, take->operands.at[0], op_window(take), results.at[i]);
    }
  }
}

void emit_in_threads(Flattener *flattener, Op *op) {
  Values borrowed = find_borrowed(flattener, op);
  Values lent = NO_VALUES;
  Values written = NO_VALUES;
  Values yielded = NO_VALUES;
  for (size_t i = 0; i < op->results.count; i++) {
    Value *result = op->results.at[i];
    Values *list = is_stored_in_rows(flattener, result->type) ? &yielded : &written;
    list = borrowed.at[i] ? &lent : list;
    VECTOR_PUSH(flattener->arena, list, result);
  }
  for (size_t i = 0; i < lent.count; i++) {
    lend(flattener, borrowed.at[lent.at[i]->position], lent.at[i]);
  }
  open_homes(flattener, op, written);
  NestPoint *point = batch_begin(flattener);
  run_on_loan(flattener, op, borrowed);
  for (size_t i = 0; i < written.count; i++) {
    HomePart part = part_for(flattener, written.at[i]);
    write_part(flattener, part, NO_VALUES, point_value(point, written.at[i]));
  }
  set_regular_homes(flattener, yielded, batch_end(flattener, SIZE_MAX, yielded));
  close_homes(flattener, values_concat(flattener->arena, written, lent));
}
