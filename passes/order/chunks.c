// Deals a kernel's points out to *chunks*, each of which has bins of its own. One thread goes
// through a chunk in order, for each index of the own axes. The chunks' bins are then combined in a
// tree:
//
//   segmap(chunks, d) |c, j| { for (i = c; i < n; i += chunks) contribute(own; at: c, keys[i], j) }
//   while (there are more than 32 chunks) combine every 32 into one
//   segmap(k, d) |key, j| { contribute(acc; at: key, j; values: the combination of the rest) }
#include "ir/analysis/operators.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"
#include "passes/order/histograms.h"

enum {
  MAX_THREADS = 1 << 16,
  MIN_STEPS = 8,
  // The chunks' bins may always have this many scalars, which stay in the L2. Beyond that, they
  // have no more than there are points.
  CACHED_BINS = L2_BYTES / 8,
  FAN_IN = 32,

  // For estimates.
  BLOCK_THREADS = 256,
  THREAD_REGISTERS = 32,
  STEP_INSTRUCTIONS = 60,
  POINT_BYTES = 12,
};

typedef struct {
  Values own_sizes;
  Values dealt_sizes; // Of the other axes.
  Value *dealt;       // Their product.
  Value *bin_scalars;
  Value *count;
} ChunkPlan;

static Value *at_least_one(Builder *builder, Value *count) {
  return emit_immediate(builder, OP_MAX, count, 1);
}

static ChunkPlan plan_chunks(const Contributor *contributor) {
  Builder *builder = contributor->builder;
  ChunkPlan chunks = {0};
  for (size_t axis = 0; axis < contributor->space.count; axis++) {
    bool is_own = contributor->bin_axes[axis] != NO_BIN_AXIS;
    Values *sizes = is_own ? &chunks.own_sizes : &chunks.dealt_sizes;
    VECTOR_PUSH(contributor->arena, sizes, contributor->space.at[axis]);
  }
  chunks.dealt = emit_product(builder, chunks.dealt_sizes);
  Values destination = contributor->open->operands.at[0]->type.sizes;
  chunks.bin_scalars = emit_product(builder, rewritten_all(contributor->rewriter, destination));
  Value *own = at_least_one(builder, emit_product(builder, chunks.own_sizes));
  Value *room = emit_immediate(builder, OP_MAX, emit_mul(builder, own, chunks.dealt), CACHED_BINS);
  Value *fitting = emit_binary(builder, OP_DIV, room, at_least_one(builder, chunks.bin_scalars));
  Value *filling = emit_binary(builder, OP_DIV, literal_i64(builder, MAX_THREADS), own);
  Value *count = emit_divide_up(builder, chunks.dealt, literal_i64(builder, MIN_STEPS));
  count = emit_binary(builder, OP_MIN, count, emit_binary(builder, OP_MIN, fitting, filling));
  chunks.count = at_least_one(builder, count);
  return chunks;
}

// Opens a loop over the positions below `total` that are dealt to one of `hands`. Returns the
// position.
static Value *dealt_loop_begin(Builder *builder, Value *total, Value *hands, Value *hand,
                               Values inits) {
  for_begin(builder, emit_divide_up(builder, emit_sub(builder, total, hand), hands), inits);
  return emit_add(builder, emit_mul(builder, builder->region->parameters.at[0], hands), hand);
}

typedef struct {
  Value *bins;
  Value *chunk;
} OwnBins;

static void divert_to_chunk(Replay *replay, const Op *contribution, Values at, Values values) {
  (void)contribution;
  const OwnBins *own = replay->state;
  emit_contribute(replay->contributor->builder, own->bins,
                  values_concat(replay->contributor->arena, VALUES(own->chunk), at), values);
}

// Neighbouring threads differ along the kernel's last axis, as they did.
static void run_chunks(const Contributor *contributor, ChunkPlan chunks, Value *bins) {
  Builder *builder = contributor->builder;
  Arena *arena = contributor->arena;
  OwnBins own = {.bins = bins};
  Replay replay = {.contributor = contributor, .divert = divert_to_chunk, .state = &own};
  prepare_points(&replay);
  bool ends_with_own = contributor->bin_axes[contributor->space.count - 1] != NO_BIN_AXIS;
  segmap_begin(builder, ends_with_own
                            ? values_concat(arena, VALUES(chunks.count), chunks.own_sizes)
                            : values_concat(arena, chunks.own_sizes, VALUES(chunks.count)));
  Values thread = builder->region->parameters;
  own.chunk = thread.at[ends_with_own ? 0 : thread.count - 1];
  thread = values_drop(thread, ends_with_own);
  Value *position = dealt_loop_begin(builder, chunks.dealt, chunks.count, own.chunk, NO_VALUES);
  Values dealt = chunks.dealt_sizes.count > 0 ? emit_indices(builder, position, chunks.dealt_sizes)
                                              : NO_VALUES;
  Values indices = NO_VALUES;
  for (size_t axis = 0; axis < contributor->space.count; axis++) {
    Values *source = contributor->bin_axes[axis] == NO_BIN_AXIS ? &dealt : &thread;
    values_append(arena, &indices, values_take(source, 1));
  }
  replay_point(&replay, indices);
  body_end(builder, NO_VALUES);
  body_end(builder, NO_VALUES);
}

// Combines one bin over the chunks that are dealt to one of `hands`.
static Values combine_chunks(const Contributor *contributor, Values arrays, Values bin,
                             Value *hands, Value *hand) {
  Builder *builder = contributor->builder;
  Value *chunk =
      dealt_loop_begin(builder, value_size(arrays.at[0], 0), hands, hand, contributor->neutral);
  Values part = emit_rows(builder, arrays, values_concat(contributor->arena, VALUES(chunk), bin));
  return body_end(builder, emit_combination(contributor, bin, loop_carried(builder->region), part));
}

static void merge_chunks(const Contributor *contributor, Values arrays) {
  Builder *builder = contributor->builder;
  arrays = shrinking_begin(builder, arrays, NO_VALUES, FAN_IN);
  Value *fewer = emit_divide_up(builder, value_size(arrays.at[0], 0), literal_i64(builder, FAN_IN));
  segmap_begin(builder, values_concat(contributor->arena, VALUES(fewer), contributor->bin_sizes));
  Values indices = builder->region->parameters;
  Values totals =
      combine_chunks(contributor, arrays, values_drop(indices, 1), fewer, indices.at[0]);
  arrays = body_end(builder, body_end(builder, totals));

  Values bin = segmap_begin(builder, contributor->bin_sizes)->regions.at[0]->parameters;
  totals =
      combine_chunks(contributor, arrays, bin, literal_i64(builder, 1), literal_i64(builder, 0));
  emit_contribute(builder, contributor->accumulator, bin, totals);
  body_end(builder, NO_VALUES);
}

void accumulate_in_chunks(const Contributor *contributor) {
  Builder *builder = contributor->builder;
  ChunkPlan chunks = plan_chunks(contributor);
  Values sizes = values_concat(contributor->arena, VALUES(chunks.count), contributor->bin_sizes);
  Values operands = values_drop(open_filled(builder, sizes, contributor->neutral), 1);
  Values combined = inline_region(contributor->rewriter, op_operator(contributor->open), operands);
  Value *bins = body_end(builder, combined).at[0];
  run_chunks(contributor, chunks, bins);
  merge_chunks(contributor, emit_close(builder, bins));
}

Cost cost_of_steps(Estimator *estimator, Formula threads, Formula steps, Formula traffic) {
  const Algebra *a = &estimator->algebra;
  double block_instructions = (double)BLOCK_THREADS / WARP_SIZE * STEP_INSTRUCTIONS;
  LaunchShape launch = {.blocks =
                            formula_round_up(a, formula_times(a, threads, 1.0 / BLOCK_THREADS)),
                        .traffic = traffic,
                        .threads = BLOCK_THREADS,
                        .registers = THREAD_REGISTERS,
                        .instructions = formula_times(a, steps, block_instructions),
                        .depth = formula_times(a, steps, DRAM_LATENCY)};
  return launch_cost(estimator, launch);
}

// The bins are filled, and merged in about two launches.
Cost cost_of_chunks(const Contributor *contributor, Estimator *estimator, Value *per_point) {
  const Algebra *a = &estimator->algebra;
  ChunkPlan chunks = plan_chunks(contributor);
  Formula count = formula_of(a, chunks.count);
  Formula own = formula_of(a, emit_product(contributor->builder, chunks.own_sizes));
  Formula dealt = formula_multiply(a, formula_of(a, chunks.dealt), formula_of(a, per_point));
  Formula steps = formula_divide(a, dealt, count);
  Cost running = cost_of_steps(estimator, formula_multiply(a, count, own), steps,
                               formula_times(a, formula_multiply(a, dealt, own), POINT_BYTES));
  Formula scalars = formula_multiply(a, count, formula_of(a, chunks.bin_scalars));
  Formula bytes = formula_times(a, scalars, (double)tuple_bytes(contributor->neutral));
  Cost sweep = cost_of_steps(estimator, formula_times(a, scalars, 1.0 / MIN_STEPS),
                             formula_number(a, MIN_STEPS), bytes);
  return cost_then(estimator, running, cost_repeated(estimator, sweep, formula_number(a, 3)));
}
