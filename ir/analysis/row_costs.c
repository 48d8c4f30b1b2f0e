#include "ir/analysis/row_costs.h"

#include "ir/analysis/effort.h"
#include "ir/hardware.h"

enum {
  REGISTERS = 40,
  // With this many blocks on a multiprocessor, some copy while others compute. It holds no more
  // than the second number.
  OVERLAPPING_BLOCKS = 3,
  MAX_RESIDENT_BLOCKS = 16,
  // What a thread spends on finding its part of an array's rows, and on each vector of it.
  COPY_START_INSTRUCTIONS = 14,
  COPY_VECTOR_INSTRUCTIONS = 10,
  ALLOCATION_INSTRUCTIONS = 40, // For an array on the heap.
  // The L2 moves this much in the time that a thread issues an instruction, and in that of a
  // launch.
  BYTES_PER_INSTRUCTION = 1,
  BYTES_PER_LAUNCH = 2 << 20,
  L1_BYTES_PER_LAUNCH = 64 << 20, // And the L1s this much.
};

// Rows.

static Formula row_bytes(Estimator *estimator, const Value *array, size_t leading) {
  Formula length = estimate_points(estimator, values_drop(array->type.sizes, leading));
  return formula_times(&estimator->algebra, length, (double)scalar_bytes(array->type.scalar));
}

// The bytes of the sectors that a thread's visits touch, in an array whose rows lie end to end.
static Formula strided_bytes(Estimator *estimator, const Value *array, size_t leading,
                             Formula visits) {
  const Algebra *a = &estimator->algebra;
  Formula each =
      formula_min(a, row_bytes(estimator, array, leading), formula_number(a, SECTOR_BYTES));
  return formula_multiply(a, visits, each);
}

static Formula visits_to_result(Estimator *estimator, const Op *segmap, const ThreadRows *rows,
                                const Value *result) {
  const MadeRows *made = maker_of_rows(rows, result);
  Values row = values_drop(result->type.sizes, op_inputs(segmap).count);
  return made ? estimate_visits(estimator, segmap, made->accesses)
              : estimate_points(estimator, row);
}

static LaunchShape shape_of_launch(EffortMeter *meter, Formula points, double threads) {
  Estimator *estimator = meter->estimator;
  const Algebra *a = &estimator->algebra;
  Values indices = meter->kernel->regions.at[0]->parameters;
  meter->lanes = meter_indices(meter, values_drop(indices, indices.count - 1));
  Effort each = effort_of_point(meter, meter->kernel);
  each = effort_add(a, each, effort_of_allocations(meter));
  Formula total = estimate_points(estimator, op_inputs(meter->kernel));
  Formula warps = formula_max(a, formula_times(a, formula_min(a, points, total), 1.0 / WARP_SIZE),
                              formula_number(a, 1));
  LaunchShape launch = {.blocks = formula_divide(a, total, points),
                        .threads = threads,
                        .registers = REGISTERS,
                        .instructions = formula_multiply(a, each.instructions, warps),
                        .access_cycles = formula_multiply(a, each.access_cycles, warps),
                        .depth = each.depth};
  for (size_t i = 0; i < meter->footprints.count; i++) {
    launch.traffic = formula_add(a, launch.traffic, meter->footprints.at[i].bytes);
  }
  return launch;
}

// The stage.

// For one point.
typedef struct {
  Formula copied;   // The bytes that are copied in or out.
  Formula returned; // Those of them that are copied both ways.
  Formula kept;     // Those of the arrays that stay on the stage.
  Formula strided;  // What its accesses would move without a stage.
  double arrays;    // How many are copied.
} StageLoad;

static void add_copied(Estimator *estimator, StageLoad *load, const Value *array, size_t leading,
                       Formula visits) {
  const Algebra *a = &estimator->algebra;
  load->copied = formula_add(a, load->copied, row_bytes(estimator, array, leading));
  load->strided = formula_add(a, load->strided, strided_bytes(estimator, array, leading, visits));
  load->arrays++;
}

static StageLoad measure_stage(Estimator *estimator, const Op *segmap, const ThreadRows *rows) {
  const Algebra *a = &estimator->algebra;
  StageLoad load = {0};
  for (size_t i = 0; i < rows->own.count; i++) {
    ReadRows read = rows->own.at[i];
    bool is_lent = read.updates.count > 0;
    add_copied(estimator, &load, read.array, read.leading,
               estimate_visits(estimator, segmap, is_lent ? read.updates : read.reads));
    if (is_lent) {
      load.returned = formula_add(a, load.returned, row_bytes(estimator, read.array, read.leading));
    }
  }
  for (size_t i = 0; i < rows->yielded.count; i++) {
    const Value *result = rows->yielded.at[i];
    const MadeRows *made = maker_of_rows(rows, result);
    size_t leading = op_inputs(segmap).count;
    Formula visits = visits_to_result(estimator, segmap, rows, result);
    if (made && is_copied_by_stage(rows, made->like)) {
      load.returned = formula_add(a, load.returned, row_bytes(estimator, result, leading));
      load.strided =
          formula_add(a, load.strided, strided_bytes(estimator, result, leading, visits));
    } else {
      add_copied(estimator, &load, result, leading, visits);
    }
  }
  for (size_t i = 0; i < rows->made.count; i++) {
    MadeRows made = rows->made.at[i];
    if (!made.result) {
      load.strided = formula_plus(a, load.strided, ALLOCATION_INSTRUCTIONS * BYTES_PER_INSTRUCTION);
      Formula bytes = formula_times(a, estimate_bytes(estimator, made.like), (double)made.copies);
      Formula visits = estimate_visits(estimator, segmap, made.accesses);
      load.kept =
          is_copied_by_stage(rows, made.like) ? load.kept : formula_add(a, load.kept, bytes);
      load.strided = formula_add(
          a, load.strided, formula_times(a, visits, (double)scalar_bytes(made.like->type.scalar)));
    }
  }
  return load;
}

// A point for each thread. There are fewer, down to a warp's, if blocks would not overlap or not
// reach every multiprocessor; and fewer still if no more fit.
static Formula choose_points(Estimator *estimator, Formula fitting, Formula total) {
  const Algebra *a = &estimator->algebra;
  Formula share = formula_multiply(a, total, estimator->per_multiprocessor);
  Formula points = formula_times(a, formula_min(a, fitting, share), 1.0 / OVERLAPPING_BLOCKS);
  points = formula_min(a, points, formula_number(a, STAGE_THREADS));
  points = formula_max(a, points, formula_number(a, WARP_SIZE));
  return formula_min(a, points, fitting);
}

bool can_be_staged(const Op *kernel, const ThreadRows *rows) {
  return kernel->code == OP_SEGMAP && rows->own.count + rows->made.count + rows->yielded.count > 0;
}

StageEstimate estimate_stage(Estimator *estimator, const Op *segmap, const ThreadRows *rows) {
  const Algebra *a = &estimator->algebra;
  StageLoad load = measure_stage(estimator, segmap, rows);
  Formula bytes = formula_settle(a, formula_plus(a, formula_add(a, load.copied, load.kept), 1));
  Formula fitting = formula_settle(a, formula_divide(a, estimator->shared_bytes, bytes));
  StageEstimate stage = {
      .points = choose_points(estimator, fitting, estimate_points(estimator, op_inputs(segmap)))};
  stage.resident = formula_min(a, formula_divide(a, fitting, stage.points),
                               formula_number(a, MAX_RESIDENT_BLOCKS));

  Formula moved = formula_add(a, load.copied, load.returned);
  Formula vectors = formula_times(a, moved, 1.0 / VECTOR_BYTES);
  Formula copying = formula_plus(a, formula_times(a, vectors, COPY_VECTOR_INSTRUCTIONS),
                                 load.arrays * COPY_START_INSTRUCTIONS);
  Formula price = formula_add(a, moved, formula_times(a, copying, BYTES_PER_INSTRUCTION));
  Value *fits = emit_at_most(a, formula_number(a, 1), fitting);
  stage.repays = emit_and(a->builder, fits, emit_at_most(a, price, load.strided));

  EffortMeter *meter = effort_meter(estimator, segmap);
  meter->rows = rows;
  meter->is_staged = true;
  LaunchShape launch = shape_of_launch(meter, stage.points, STAGE_THREADS);
  launch.shared_bytes = formula_multiply(a, bytes, stage.points);
  Formula rounds =
      formula_multiply(a, vectors, formula_times(a, stage.points, 1.0 / STAGE_THREADS));
  Formula waits =
      formula_plus(a, formula_times(a, rounds, 1.0 / STAGE_VECTORS_IN_FLIGHT), load.arrays);
  launch.depth = formula_add(a, launch.depth, formula_times(a, waits, DRAM_LATENCY));
  launch.instructions =
      formula_add(a, launch.instructions,
                  formula_multiply(a, copying, formula_times(a, stage.points, 1.0 / WARP_SIZE)));
  stage.cost = launch_cost(estimator, launch);
  return stage;
}

// Transposed copies.

Value *emit_transposing_repays(Estimator *estimator, const Op *kernel, const Value *array,
                               size_t leading, Formula visits) {
  const Algebra *a = &estimator->algebra;
  visits = formula_multiply(a, visits, estimate_points(estimator, op_inputs(kernel)));
  double each = (double)scalar_bytes(array->type.scalar);
  Formula price = formula_add(a, formula_times(a, estimate_bytes(estimator, array), 2),
                              formula_times(a, visits, each));
  Formula strided = formula_settle(a, strided_bytes(estimator, array, leading, visits));
  Value *repays = emit_at_most(a, formula_plus(a, price, BYTES_PER_LAUNCH), strided);
  if (array->op == kernel) {
    return repays;
  }
  // A warp's first read of rows that are shorter than a sector brings all of them into the L1.
  Value *is_long =
      emit_at_most(a, formula_number(a, SECTOR_BYTES), row_bytes(estimator, array, leading));
  Value *is_much = emit_at_most(a, formula_plus(a, price, L1_BYTES_PER_LAUNCH), strided);
  return emit_and(a->builder, repays, emit_or(a->builder, is_long, is_much));
}

static Transposable weigh_transposition(Estimator *estimator, const Op *kernel, Value *array,
                                        size_t leading, Formula visits) {
  return (Transposable){array, leading,
                        emit_transposing_repays(estimator, kernel, array, leading, visits)};
}

Transposables list_transposables(Estimator *estimator, const Op *kernel, const ThreadRows *rows) {
  Arena *arena = estimator->algebra.arena;
  Transposables all = {0};
  for (size_t i = 0; i < rows->following.count; i++) {
    ReadRows read = rows->following.at[i];
    // A reduction leaves its own rows to a map wherever moving them repays.
    if (kernel->code == OP_SEGREDUCE && has_rows_moved(rows, read.array, true)) {
      continue;
    }
    Formula visits = estimate_visits(estimator, kernel, read.reads);
    VECTOR_PUSH(arena, &all,
                weigh_transposition(estimator, kernel, read.array, read.leading, visits));
  }
  for (size_t i = 0; i < rows->yielded.count; i++) {
    Value *result = rows->yielded.at[i];
    Formula visits = visits_to_result(estimator, kernel, rows, result);
    VECTOR_PUSH(arena, &all,
                weigh_transposition(estimator, kernel, result, op_inputs(kernel).count, visits));
  }
  return all;
}

Cost transposed_cost(Estimator *estimator, const Op *segmap, const ThreadRows *rows) {
  const Algebra *a = &estimator->algebra;
  EffortMeter *meter = effort_meter(estimator, segmap);
  meter->rows = rows;
  double threads = 2 * STAGE_THREADS;
  Cost cost = launch_cost(estimator, shape_of_launch(meter, formula_number(a, threads), threads));
  Formula bytes = {0};
  for (size_t i = 0; i < rows->following.count; i++) {
    bytes = formula_add(a, bytes, estimate_bytes(estimator, rows->following.at[i].array));
  }
  for (size_t i = 0; i < rows->yielded.count; i++) {
    bytes = formula_add(a, bytes, estimate_bytes(estimator, rows->yielded.at[i]));
  }
  double copies = (double)(rows->following.count + rows->yielded.count);
  return cost_then(estimator, cost, streaming_cost(estimator, formula_times(a, bytes, 2), copies));
}
