#include "ir/analysis/estimate.h"

static const double NS_PER_CYCLE = 1 / 1.98;
// From the end of the work until the host goes on, and has made its next launch.
static const double WAIT_NS = 4400;
// For each multiprocessor.
static const double DRAM_BYTES_PER_CYCLE = 11.3;
// A launch that nearly reaches two bounds is slower than either.
static const double LESSER_BOUND_SHARE = 0.2;
// Beyond this for each multiprocessor, the device is taken to run out of memory.
static const double MEMORY_BYTES = 600e6;

enum {
  REGISTERS = 64 << 10, // Of a multiprocessor.
  MAX_RESIDENT_BLOCKS = 32,
  // Multiprocessors with more shared memory also hold more threads.
  SHARED_BYTES_PER_THREAD = 64,
  MAX_RESIDENT_THREADS = 2048,
  SHARED_BYTES_RESERVED = 1024, // For each block.
  BLOCK_TURNOVER = 400,         // The cycles from one block's end to the next one's start.
  // What is taken for a size that only the data decide.
  NOMINAL_SIZE = 1024,
};

// The target.

static Estimator *estimator_new(Builder *builder, Arena *arena, Value *multiprocessors,
                                Value *shared_limit) {
  Estimator *estimator = ARENA_NEW(arena, Estimator);
  *estimator = (Estimator){{builder, arena},
                           .nominal_size = NOMINAL_SIZE,
                           .typical.arena = arena,
                           .clamped.arena = arena};
  const Algebra *a = &estimator->algebra;
  estimator->multiprocessors = formula_of(a, multiprocessors);
  estimator->per_multiprocessor =
      formula_divide(a, formula_number(a, 1), estimator->multiprocessors);
  Formula shared = formula_of(a, shared_limit);
  estimator->shared_bytes = formula_plus(a, shared, SHARED_BYTES_RESERVED);
  estimator->resident_threads =
      formula_min(a, formula_times(a, shared, 1.0 / SHARED_BYTES_PER_THREAD),
                  formula_number(a, MAX_RESIDENT_THREADS));
  return estimator;
}

Estimator *estimator_on_host(Builder *builder, Arena *arena, const Op *subject) {
  Value *multiprocessors = emit(builder, OP_MULTIPROCESSORS, NO_VALUES);
  Value *shared_limit = emit(builder, OP_SHARED_LIMIT, NO_VALUES);
  Estimator *estimator = estimator_new(builder, arena, multiprocessors, shared_limit);
  estimator->subject = subject;
  return estimator;
}

Estimator *estimator_in_function(Builder *builder, Arena *arena, const Op *subject) {
  Estimator *estimator = estimator_on_host(builder, arena, subject);
  estimator->is_in_function = true;
  return estimator;
}

// All its code folds, so the builder needs no region.
Estimator *estimator_of_numbers(Module *module, Arena *arena) {
  Builder *builder = ARENA_NEW(arena, Builder);
  builder->module = module;
  Estimator *estimator =
      estimator_new(builder, arena, literal_i64(builder, NOMINAL_MULTIPROCESSORS),
                    literal_i64(builder, NOMINAL_SHARED_LIMIT));
  estimator->is_numeric = true;
  return estimator;
}

// Costs.

// How many of the launch's blocks a multiprocessor holds at once.
static Formula resident_blocks(Estimator *estimator, LaunchShape launch) {
  const Algebra *a = &estimator->algebra;
  double by_registers = REGISTERS / (launch.registers * launch.threads);
  Formula blocks = formula_min(
      a, formula_times(a, estimator->resident_threads, 1 / launch.threads),
      formula_number(a, by_registers < MAX_RESIDENT_BLOCKS ? by_registers : MAX_RESIDENT_BLOCKS));
  if (launch.shared_bytes.count == 0) {
    return blocks;
  }
  Formula each = formula_plus(a, launch.shared_bytes, SHARED_BYTES_RESERVED);
  return formula_min(a, blocks, formula_divide(a, estimator->shared_bytes, each));
}

static Formula both_bounds(const Algebra *a, Formula first, Formula second) {
  Formula greater = formula_times(a, formula_max(a, first, second), 1 - LESSER_BOUND_SHARE);
  return formula_add(a, greater,
                     formula_times(a, formula_add(a, first, second), LESSER_BOUND_SHARE));
}

Cost launch_cost(Estimator *estimator, LaunchShape launch) {
  const Algebra *a = &estimator->algebra;
  Formula one = formula_number(a, 1);
  Formula issue = formula_times(a, launch.instructions, 1.0 / INSTRUCTIONS_PER_CYCLE);
  Formula block_work = formula_settle(a, formula_max(a, issue, launch.access_cycles));
  // The blocks of the multiprocessor that has most.
  Formula own =
      formula_round_up(a, formula_multiply(a, launch.blocks, estimator->per_multiprocessor));
  Formula waves = formula_max(a, formula_divide(a, own, resident_blocks(estimator, launch)), one);

  Cost cost = {.traffic = launch.traffic, .launches = one};
  cost.work = formula_multiply(a, block_work, launch.blocks);
  cost.depth = formula_multiply(a, formula_plus(a, launch.depth, BLOCK_TURNOVER), waves);
  Formula moving = formula_multiply(a, formula_times(a, launch.traffic, 1 / DRAM_BYTES_PER_CYCLE),
                                    estimator->per_multiprocessor);
  Formula busy = formula_max(a, moving, formula_multiply(a, block_work, own));
  Formula cycles = both_bounds(a, busy, formula_settle(a, cost.depth));
  cost.time = formula_times(a, formula_plus(a, cycles, LAUNCH_CYCLES), NS_PER_CYCLE);
  return cost;
}

double instructions_per_byte(void) {
  return INSTRUCTIONS_PER_CYCLE * WARP_SIZE / DRAM_BYTES_PER_CYCLE;
}

double launch_cost_in_bytes(void) {
  return LAUNCH_CYCLES * DRAM_BYTES_PER_CYCLE * NOMINAL_MULTIPROCESSORS;
}

Cost streaming_cost(Estimator *estimator, Formula bytes, double launches) {
  const Algebra *a = &estimator->algebra;
  Formula moving = formula_multiply(a, formula_times(a, bytes, NS_PER_CYCLE / DRAM_BYTES_PER_CYCLE),
                                    estimator->per_multiprocessor);
  double each = (LAUNCH_CYCLES + BLOCK_TURNOVER + DRAM_LATENCY) * NS_PER_CYCLE;
  return (Cost){formula_plus(a, moving, launches * each), bytes,
                .launches = formula_number(a, launches)};
}

Cost wait_cost(Estimator *estimator) {
  return (Cost){.time = formula_number(&estimator->algebra, WAIT_NS)};
}

Cost cost_then(Estimator *estimator, Cost first, Cost second) {
  const Algebra *a = &estimator->algebra;
  return (Cost){formula_add(a, first.time, second.time),
                formula_add(a, first.traffic, second.traffic),
                formula_add(a, first.work, second.work),
                formula_add(a, first.depth, second.depth),
                formula_add(a, first.launches, second.launches),
                formula_add(a, first.memory, second.memory)};
}

// An iteration takes the memory that the last has given back.
Cost cost_repeated(Estimator *estimator, Cost cost, Formula count) {
  const Algebra *a = &estimator->algebra;
  return (Cost){formula_multiply(a, cost.time, count),     formula_multiply(a, cost.traffic, count),
                formula_multiply(a, cost.work, count),     formula_multiply(a, cost.depth, count),
                formula_multiply(a, cost.launches, count), cost.memory};
}

// Where the host chooses, it is told only the time and the memory.
Cost cost_select(Estimator *estimator, Value *condition, Cost if_true, Cost if_false) {
  if (condition->kind == VALUE_LITERAL) {
    return condition->bits ? if_true : if_false;
  }
  const Algebra *a = &estimator->algebra;
  Cost cost = {.time = formula_select(a, condition, if_true.time, if_false.time)};
  cost.memory = formula_select(a, condition, if_true.memory, if_false.memory);
  return cost;
}

Cost cost_within_memory(Estimator *estimator, Cost cost) {
  const Algebra *a = &estimator->algebra;
  Formula available = formula_times(a, estimator->multiprocessors, MEMORY_BYTES);
  Formula needed = formula_settle(a, cost.memory);
  Formula penalty = formula_select(a, emit_at_most(a, needed, available), (Formula){0}, needed);
  cost.time = formula_settle(a, formula_add(a, cost.time, penalty));
  return cost;
}

Value *emit_is_cheaper(Estimator *estimator, Cost first, Cost second) {
  return emit_at_most(&estimator->algebra, first.time, second.time);
}

Cost cheaper_cost(Estimator *estimator, Cost first, Cost second) {
  return cost_select(estimator, emit_is_cheaper(estimator, first, second), first, second);
}

// With three digits, and a prefix such as k or M.
static const char *describe_amount(Arena *arena, Formula amount, const char *unit) {
  static const char *const prefixes[] = {"", "k", "M", "G", "T"};
  double number = formula_constant(amount);
  size_t power = 0;
  for (; number >= 999.5 && power + 1 < COUNT_OF(prefixes); power++) {
    number /= 1000;
  }
  int64_t tenths = number < 1e15 ? (int64_t)(number * 10 + 0.5) : INT64_MAX;
  const char *digits = tenths < 1000 && power > 0
                           ? arena_format(arena, "%d.%d", (int)(tenths / 10), (int)(tenths % 10))
                           : arena_format(arena, "%.0f", number);
  return arena_format(arena, "%s %s%s", digits, prefixes[power], unit);
}

const char *cost_describe(Arena *arena, Cost cost) {
  double launches = formula_constant(cost.launches);
  double tenths = formula_constant(cost.time) / 100;
  int64_t rounded = tenths < 1e17 ? (int64_t)(tenths + 0.5) : INT64_MAX;
  return arena_format(
      arena, "%lld.%d us (%.0f launch%s, traffic %s, work %s, depth %s, memory %s)",
      (long long)(rounded / 10), (int)(rounded % 10), launches, launches < 1.5 ? "" : "es",
      describe_amount(arena, cost.traffic, "B"), describe_amount(arena, cost.work, "cycles"),
      describe_amount(arena, cost.depth, "cycles"), describe_amount(arena, cost.memory, "B"));
}
