// Sorts the arrays of all segments at once. Where their lengths vary, the elements are laid end to
// end, each with its segment's number. A sort of them all by their keys, and then a stable one by
// those numbers, leaves each segment sorted in its own stretch.
#include "passes/flatten/flatten.h"

#include "passes/common/sort/sort.h"

static Ordering sort_of(const Flattener *flattener, Values arrays) {
  return ordering_new(flattener->builder, flattener->arena, OP_SORT, arrays, NULL);
}

static void sort_rows(Flattener *flattener, const Op *sort) {
  Values rows = NO_VALUES;
  for (size_t i = 0; i < sort->operands.count; i++) {
    Value *array = sort->operands.at[i];
    Type type = {array->type.scalar, sort->operands.at[0]->type.sizes};
    Home home = has_own_rows(flattener, array) ? *home_of(flattener, array)
                                               : emit_stored_copy(flattener, array, type);
    VECTOR_PUSH(flattener->arena, &rows, home.array);
  }
  Ordering ordering = sort_of(flattener, rows);
  set_regular_homes(flattener, sort->results, order_in_parallel(&ordering));
}

// How many bits a segment's number has. It must fit a u32.
static Value *emit_number_bits(Builder *builder, Value *count) {
  Value *message = literal_string(builder, "sort: too many rows of differing lengths: ");
  emit_check(builder, emit_immediate(builder, OP_LE, count, UINT32_MAX), VALUES(message, count));
  Value *last = emit_immediate(builder, OP_SUB, emit_immediate(builder, OP_MAX, count, 1), 1);
  return emit_bit_count(builder, last);
}

static void sort_stretches(Flattener *flattener, const Op *sort) {
  size_t count = sort->operands.count;
  Value *bits = emit_number_bits(flattener->builder, flattener->segments->count);
  FlatLayout layout = dense_layout(flattener, sort->operands.at[0]->type.sizes);
  Ordering by_key =
      sort_of(flattener, emit_end_to_end(flattener, layout, sort->operands, SCALAR_U32));
  by_key.spares_memory = true;
  Values sorted = order_in_parallel(&by_key);
  Ordering by_segment =
      sort_of(flattener, values_concat(flattener->arena, values_drop(sorted, count),
                                       values_slice(sorted, 0, count)));
  by_segment.bits = bits;
  by_segment.spares_memory = true;
  sorted = values_drop(order_in_parallel(&by_segment), 1);
  for (size_t i = 0; i < count; i++) {
    set_home(flattener, sort->results.at[i], (Home){sorted.at[i], layout.ends, layout.segments});
  }
}

void emit_segmented_sort(Flattener *flattener, Op *sort) {
  emit_batch(flattener, position_before(flattener, sort));
  rely_as_host(flattener, sort);
  if (is_stored_in_rows(flattener, sort->operands.at[0]->type)) {
    sort_rows(flattener, sort);
  } else {
    sort_stretches(flattener, sort);
  }
}
