// The constants are fitted to the simulator's estimates, for keys in random order.
#include "kernels/sort/costs.h"

#include "kernels/sort/network.h"

enum {
  SORT_REGISTERS = 32,
  // A block's cycles, for keys of 32 bits. All its warps go through the network, however short the
  // tile is, and a step is one exchange for each entry.
  TILE_WORK = 3100,
  NETWORK_STEP_DEPTH = 130,
  MERGE_WORK = 900,
  MERGE_DEPTH = 4000,
  // The same for a step of a selection, and for a pruning, which grows with the bits of `kept`.
  READING_DEPTH = 1200,
  PRUNING_DEPTH = 1350,
};

static const double EXCHANGE_WORK = 0.058;
// What each further 32 bits of an entry add.
static const double NETWORK_WORD_SHARE = 0.55;
static const double MERGE_WORD_SHARE = 0.27;
// The other ways take less memory, so they win where the times are close.
static const double MERGING_HANDICAP = 1.2;
// How much of its time a selecting block keeps a multiprocessor busy.
static const double SELECTION_BUSY_SHARE = 0.55;

bool needs_positions(SortSizes sizes) {
  return sizes.value_bytes > 0 || scalar_is(sizes.scalar, CLASS_FLOAT);
}

static bool has_wide_keys(SortSizes sizes) {
  return key_type(sizes.scalar) == SCALAR_U64;
}

static double network_weight(SortSizes sizes) {
  return 1 + NETWORK_WORD_SHARE * has_wide_keys(sizes);
}

static double merge_weight(SortSizes sizes) {
  return 1 + MERGE_WORD_SHARE * (has_wide_keys(sizes) + needs_positions(sizes));
}

static Formula count_elements(const Algebra *a, SortSizes sizes) {
  return formula_multiply(a, formula_of(a, sizes.rows), formula_of(a, sizes.length));
}

// These kernels do so much for each byte that their traffic is never the limit.
static Cost blocks_cost(Estimator *estimator, Formula blocks, Formula work, Formula depth) {
  Formula instructions = formula_times(&estimator->algebra, work, INSTRUCTIONS_PER_CYCLE);
  return launch_cost(estimator,
                     (LaunchShape){blocks, .threads = SORT_THREADS, .registers = SORT_REGISTERS,
                                   .instructions = instructions, .depth = depth});
}

// Merge sorts.

// A pass of w ways takes `fixed + w * way`, and doubles the runs log2(w) times. The cost of each
// doubling is least near w = 4 + fixed / (3 * way).
static Value *best_ways_log2(Estimator *estimator, SortSizes sizes) {
  const Algebra *a = &estimator->algebra;
  Formula own = formula_multiply(a, count_elements(a, sizes), estimator->per_multiprocessor);
  Formula way = formula_times(a, own, merge_weight(sizes) * MERGE_WORK / (1 << SEARCHES_LOG2));
  Formula fixed = formula_number(a, LAUNCH_CYCLES + MERGE_DEPTH / 2.0);
  Formula extra = formula_divide(a, formula_times(a, fixed, 1.0 / 3), formula_plus(a, way, 1));
  Value *ways = add(a->builder, i64(a->builder, emit_formula(a, extra)), 4);
  return clamp(a->builder, log2_up(a->builder, ways), 1, MAX_WAYS_LOG2);
}

MergePlan plan_merges(Estimator *estimator, SortSizes sizes, Value *tile_log2) {
  Builder *builder = estimator->algebra.builder;
  MergePlan plan = {.tile_log2 = tile_log2 ? tile_log2 : i64(builder, SORT_SLOTS_LOG2)};
  plan.levels = max(builder, sub(builder, log2_up(builder, sizes.length), plan.tile_log2), 1);
  plan.passes = divide_up(builder, plan.levels, best_ways_log2(estimator, sizes));
  plan.ways_log2 = divide_up(builder, plan.levels, plan.passes);
  return plan;
}

static Cost tiles_cost(Estimator *estimator, SortSizes sizes, MergePlan plan) {
  const Algebra *a = &estimator->algebra;
  Builder *builder = a->builder;
  Value *in_row =
      add(builder, shr(builder, sub(builder, max(builder, sizes.length, 1), 1), plan.tile_log2), 1);
  Formula tiles = formula_of(a, in_row);
  Formula entries = formula_divide(a, formula_of(a, sizes.length), tiles);
  Formula levels = formula_of(a, plan.tile_log2);
  Formula steps = formula_times(a, formula_multiply(a, levels, formula_plus(a, levels, 1)), 0.5);
  Formula work = formula_times(a, formula_multiply(a, entries, steps), EXCHANGE_WORK);
  work = formula_times(a, formula_plus(a, work, TILE_WORK), network_weight(sizes));
  return blocks_cost(estimator, formula_multiply(a, formula_of(a, sizes.rows), tiles), work,
                     formula_times(a, steps, NETWORK_STEP_DEPTH * network_weight(sizes)));
}

// Of a pass with the mean number of ways. The last may have fewer than the rest.
static Cost pass_cost(Estimator *estimator, SortSizes sizes, MergePlan plan) {
  const Algebra *a = &estimator->algebra;
  Builder *builder = a->builder;
  Value *earlier = sub(builder, plan.passes, 1);
  Value *last_log2 = sub(builder, plan.levels, mul(builder, earlier, plan.ways_log2));
  Value *all =
      add(builder, shl(builder, earlier, plan.ways_log2), power_of_two(builder, last_log2));
  Formula ways = formula_divide(a, formula_of(a, all), formula_of(a, plan.passes));
  Formula searches = formula_multiply(a, count_elements(a, sizes), ways);
  return blocks_cost(estimator, formula_times(a, searches, 1.0 / (1 << SEARCHES_LOG2)),
                     formula_number(a, MERGE_WORK * merge_weight(sizes)),
                     formula_number(a, MERGE_DEPTH));
}

Cost merge_sort_cost(Estimator *estimator, SortSizes sizes, MergePlan plan) {
  const Algebra *a = &estimator->algebra;
  Cost tiles = tiles_cost(estimator, sizes, plan);
  Cost pass = pass_cost(estimator, sizes, plan);
  Cost cost =
      cost_then(estimator, tiles, cost_repeated(estimator, pass, formula_of(a, plan.passes)));
  cost.time = formula_times(a, cost.time, MERGING_HANDICAP);
  // It holds the arguments, the results and two copies of the runs, all at once.
  size_t entry_bytes =
      scalar_bytes(key_type(sizes.scalar)) + needs_positions(sizes) * sizeof(int32_t);
  size_t bytes = 2 * (scalar_bytes(sizes.scalar) + sizes.value_bytes + entry_bytes);
  cost.memory = formula_times(a, count_elements(a, sizes), (double)bytes);
  return cost_within_memory(estimator, cost);
}

// Selections.

// A block prunes after its first step and its last. In between, the threshold rises ever more
// slowly, so it does so only a few times, and only if it keeps many.
Cost selection_cost(Estimator *estimator, SortSizes sizes) {
  const Algebra *a = &estimator->algebra;
  Formula steps = formula_times(a, formula_of(a, sizes.length), 1.0 / READS_PER_STEP);
  Formula further = formula_min(a, formula_times(a, steps, 0.1), formula_number(a, 4));
  Formula kept_share = formula_times(a, formula_of(a, sizes.kept), 1.0 / MAX_SELECTED_IN_BLOCK);
  Formula at_ends =
      formula_min(a, formula_max(a, steps, formula_number(a, 1)), formula_number(a, 2));
  Formula prunings = formula_add(a, at_ends, formula_multiply(a, further, kept_share));
  Formula levels = formula_of(a, log2_up(a->builder, sizes.kept));
  Formula pruning = formula_times(a, levels, PRUNING_DEPTH * network_weight(sizes));
  Formula depth = formula_settle(a, formula_add(a, formula_times(a, steps, READING_DEPTH),
                                                formula_multiply(a, prunings, pruning)));
  return blocks_cost(estimator, formula_of(a, sizes.rows),
                     formula_times(a, depth, SELECTION_BUSY_SHARE), depth);
}

// What goes by digits. Its scans are bound by latency, so each counts as two launches or more, and
// its scattered accesses as whole sectors.

Cost radix_sort_cost(Estimator *estimator, SortSizes sizes, Value *bits) {
  enum {
    BITS_IN_ROUND = 4,
    ROUND_LAUNCHES = 7,
    ROUND_BYTES = 36
  };
  const Algebra *a = &estimator->algebra;
  double bytes = ROUND_BYTES + (double)sizes.value_bytes;
  Cost round =
      streaming_cost(estimator, formula_times(a, count_elements(a, sizes), bytes), ROUND_LAUNCHES);
  return cost_repeated(estimator, round, formula_of(a, divide_up(a->builder, bits, BITS_IN_ROUND)));
}

Cost radix_select_cost(Estimator *estimator, SortSizes sizes, Cost whole_sort) {
  enum {
    BITS_IN_ROUND = 11,
    ROUND_LAUNCHES = 7,
    ROUND_BYTES = 12,
    OTHER_LAUNCHES = 7,
    OTHER_BYTES = 16
  };
  const Algebra *a = &estimator->algebra;
  size_t rounds = (key_bits(sizes.scalar) + BITS_IN_ROUND - 1) / BITS_IN_ROUND;
  Formula bytes =
      formula_times(a, count_elements(a, sizes), (double)(rounds * ROUND_BYTES + OTHER_BYTES));
  Cost selecting =
      streaming_cost(estimator, bytes, (double)(rounds * ROUND_LAUNCHES + OTHER_LAUNCHES));
  Formula share =
      formula_divide(a, formula_of(a, sizes.kept), formula_plus(a, formula_of(a, sizes.length), 1));
  return cost_then(estimator, selecting, cost_repeated(estimator, whole_sort, share));
}
