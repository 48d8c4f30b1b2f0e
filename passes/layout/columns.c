// Gives a scan the form that kernels/scan/columns.c takes: its columns are one axis, just before
// the scanned one, and its last region puts each result in its place.
//
//   #[interleaved] segscan(columns, n) |j, i| { yield xs[i, j] } |a, b| {...} |j, i, s| {
//     contribute(ys; at: i, j; values: s)
//   }
#include "passes/layout/columns.h"

#include "ir/analysis/costs.h"
#include "ir/guards.h"
#include "kernels/scan/scan.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"

// Of the kernel that gives each segment a thread.
enum {
  THREADS = 256,
  REGISTERS = 32,
  LOOP_WEIGHT = 8,
};

// The sizes of the results as they are stored, in three parts.
typedef struct {
  Values matrices;
  Value *length;
  Values columns;
} StoredShape;

static StoredShape stored_shape(Rewriter *rewriter, const Op *scan, AxisOrder stored) {
  Values space = rewritten_all(rewriter, op_inputs(scan));
  Values sizes = values_permuted(rewriter->values.arena, space, stored);
  size_t scanned = axes_inverse(stored).axes[space.count - 1];
  return (StoredShape){values_slice(sizes, 0, scanned), sizes.at[scanned],
                       values_drop(sizes, scanned + 1)};
}

// A thread's read of an element waits for its write of the one before.
static Cost cost_by_threads(Estimator *estimator, const Op *scan, ColumnSizes sizes) {
  const Algebra *a = &estimator->algebra;
  Formula segments = formula_multiply(a, sizes.matrices, sizes.columns);
  size_t weight = LOOP_WEIGHT;
  for (size_t i = 0; i < scan->regions.count; i++) {
    weight += region_weight(scan->regions.at[i]);
  }
  LaunchShape launch = {.threads = THREADS, .registers = REGISTERS};
  launch.blocks = formula_times(a, segments, 1.0 / THREADS);
  launch.traffic = column_scan_traffic(a, scan, sizes);
  launch.instructions = formula_times(a, sizes.length, (double)weight * THREADS / WARP_SIZE);
  launch.depth = formula_times(a, sizes.length, DRAM_LATENCY);
  return launch_cost(estimator, launch);
}

Value *emit_segments_for_threads(Rewriter *rewriter, const Op *scan, AxisOrder stored) {
  Builder *builder = rewriter->builder;
  StoredShape shape = stored_shape(rewriter, scan, stored);
  Estimator *estimator = estimator_on_host(builder, rewriter->values.arena, NULL);
  ColumnSizes sizes = {estimate_points(estimator, shape.matrices),
                       estimate_points(estimator, shape.columns),
                       estimate_size(estimator, shape.length)};
  Cost by_threads = cost_by_threads(estimator, scan, sizes);
  Cost by_tiles = column_scan_cost(estimator, scan, sizes);
  return emit_always_or_never(builder, emit_is_cheaper(estimator, by_threads, by_tiles));
}

// Takes the new scan's indices from the front of a region's parameters, and gives that point's
// place in the stored results.
static Values take_place(Rewriter *rewriter, StoredShape shape, Values *parameters) {
  Arena *arena = rewriter->values.arena;
  Values place = values_copy(arena, values_take(parameters, shape.matrices.count));
  Values column_and_row = values_take(parameters, 2);
  VECTOR_PUSH(arena, &place, column_and_row.at[1]);
  if (shape.columns.count > 0) {
    values_append(arena, &place,
                  emit_indices(rewriter->builder, column_and_row.at[0], shape.columns));
  }
  return place;
}

Values emit_interleaved(Rewriter *rewriter, const Op *scan, AxisOrder stored) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  StoredShape shape = stored_shape(rewriter, scan, stored);
  emit_as_proved(builder);
  Values results = values_copy(arena, scan->results);
  for (size_t i = 0; i < results.count; i++) {
    Type type = results.at[i]->type;
    type.sizes = values_permuted(arena, rewritten_all(rewriter, type.sizes), stored);
    results.at[i] = open_new_array(builder, type);
  }
  Value *columns = emit_product(builder, shape.columns);
  Op *interleaved = segop_begin_like(
      builder, scan, values_concat(arena, shape.matrices, VALUES(columns, shape.length)),
      rewritten_all(rewriter, op_group(scan, LABEL_INIT)));
  interleaved->attributes.flags |= FLAG_INTERLEAVED;
  Values given = builder->region->parameters;
  Values point = values_permuted(arena, take_place(rewriter, shape, &given), axes_inverse(stored));
  region_end(builder, inline_region(rewriter, scan->regions.at[0], point));
  clone_region(rewriter, interleaved, op_operator(scan));

  given = region_begin(builder, interleaved);
  Values place = take_place(rewriter, shape, &given);
  point = values_permuted(arena, place, axes_inverse(stored));
  Values elements =
      inline_region(rewriter, scan_last_region(scan), values_concat(arena, point, given));
  for (size_t i = 0; i < results.count; i++) {
    emit_contribute(builder, results.at[i], place, VALUES(elements.at[i]));
  }
  body_end(builder, NO_VALUES);
  for (size_t i = 0; i < results.count; i++) {
    results.at[i] = emit_close(builder, results.at[i]).at[0];
  }
  return results;
}
