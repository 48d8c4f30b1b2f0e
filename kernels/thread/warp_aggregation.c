// Merges contributions with equal keys before they reach memory, where they would queue. A thread
// holds back its latest one, and when it lets that go, the lanes of its warp with the same key
// merge too (warp-aggregated atomics):
//
//   if (key == held_key) {
//     held = op(held, value);
//   } else {
//     peers = __match_any_sync(held_key);
//     merged = the combination of `held` over peers;
//     if (first of peers) contribute(held_key, merged);
//     held_key = key; held = value;
//   }
//
// That costs instructions when keys differ, so a kernel can first *probe* a sample of them.
#include "kernels/thread/accumulate.h"

#include "ir/walk.h"

// Variables of the thread. Indices that are out of range hold nothing.
struct WarpAggregation {
  Pointers repeats; // For a probe, which has none of the others.
  Pointers indices;
  Pointers values;
};

static Values get(Kernel *k, Pointers variables) {
  return load_tuple(k, variables, i64(k, 0));
}

static void set(Kernel *k, Pointers variables, Values values) {
  store_tuple(k, variables, i64(k, 0), values);
}

// Gives whether this lane is the first of its key, how many lanes were not, and the merged values.
static Values merge_lanes(Kernel *k, Accumulator *accumulator, Values indices, Values values) {
  Builder *builder = k->builder;
  Pointer bin = array_element(builder, accumulator->destinations[0], indices);
  Value *key = bitcast(k, bin.address, SCALAR_U64);
  Op *merge = op_begin(builder, OP_MERGE_EQUAL, values);
  op_add(builder->module, merge, LABEL_AT, VALUES(key));
  Values right = region_begin(builder, merge);
  Values left = values_take(&right, values.count);
  return body_end(builder, apply_operator(k, op_operator(accumulator->open), indices, left, right));
}

static void let_go(Kernel *k, Accumulator *accumulator, Values indices, Values values) {
  IF (k, array_holds(k->builder, accumulator->destinations[0], indices)) {
    Values merged = merge_lanes(k, accumulator, indices, values);
    if (accumulator->aggregation->repeats.count > 0) {
      set(k, accumulator->aggregation->repeats, values_slice(merged, 1, 1));
    } else {
      IF (k, merged.at[0]) {
        contribute_at(k, accumulator, indices, values_drop(merged, 2));
      }
    }
  }
}

void aggregate_contribution(Kernel *k, Accumulator *accumulator, Values indices, Values values) {
  const WarpAggregation *aggregation = accumulator->aggregation;
  const Region *operator = op_operator(accumulator->open);
  if (aggregation->repeats.count > 0) {
    let_go(k, accumulator, indices, values);
    return;
  }
  Values held_indices = get(k, aggregation->indices);
  Values held = get(k, aggregation->values);
  // Only an operator that can do no harm may see what is out of range.
  Value *is_same = region_contains_trait(operator, TRAIT_UNSAFE | TRAIT_DIVIDES)
                       ? array_holds(k->builder, accumulator->destinations[0], indices)
                       : boolean(k, true);
  for (size_t axis = 0; axis < indices.count; axis++) {
    is_same = both(k, is_same, eq(k, indices.at[axis], held_indices.at[axis]));
  }
  IF (k, is_same, VAR(values)) {
    values = apply_operator(k, operator, indices, held, values);
  } else {
    let_go(k, accumulator, held_indices, held);
    set(k, aggregation->indices, indices);
  }
  set(k, aggregation->values, values);
}

void probe_begin(Kernel *k, Values handles) {
  k->lowering->skips_contributions = true;
  for (size_t i = 0; i < handles.count; i++) {
    WarpAggregation *probe = ARENA_NEW(k->arena, WarpAggregation);
    probe->repeats = local_tuple(k, VALUES(i32(k, 0)));
    accumulator_of(k->lowering, handles.at[i])->aggregation = probe;
  }
}

Value *probe_end(Kernel *k, Values handles) {
  k->lowering->skips_contributions = false;
  Value *most = i32(k, 0);
  for (size_t i = 0; i < handles.count; i++) {
    Accumulator *accumulator = accumulator_of(k->lowering, handles.at[i]);
    most = max(k, most, get(k, accumulator->aggregation->repeats).at[0]);
    accumulator->aggregation = NULL;
  }
  return most;
}

void aggregation_begin(Kernel *k, Values handles) {
  for (size_t i = 0; i < handles.count; i++) {
    Accumulator *accumulator = accumulator_of(k->lowering, handles.at[i]);
    WarpAggregation *aggregation = accumulator->aggregation = ARENA_NEW(k->arena, WarpAggregation);
    size_t rank = accumulator->destinations[0].sizes.count;
    Hosts neutral = lowered_all(k->host, op_group(accumulator->open, LABEL_INIT));
    aggregation->indices = local_tuple(k, values_repeat(k->arena, i64(k, -1), rank));
    aggregation->values = local_tuple(k, imported_all(k, neutral));
  }
}

void aggregation_end(Kernel *k, Values handles) {
  for (size_t i = 0; i < handles.count; i++) {
    Accumulator *accumulator = accumulator_of(k->lowering, handles.at[i]);
    Values indices = get(k, accumulator->aggregation->indices);
    let_go(k, accumulator, indices, get(k, accumulator->aggregation->values));
    accumulator->aggregation = NULL;
  }
}
