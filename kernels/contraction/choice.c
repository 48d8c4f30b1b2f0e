// What a block does in a stage, and around its stages, is known while compiling. So for each
// geometry the host only counts tiles and stages, and compares two launches: one with a block for
// each tile, and one that splits the steps among enough blocks to fill the device. Splitting
// shortens each block's chain of stages, and adds the work of finishing and a part for the last
// block to combine, so it stops where those two balance. Where finishing is cheap beside the loop,
// it goes on until there are many waves of short blocks.
//
// The host skips the geometries that cannot win: a large tile that would be mostly empty, and a
// thin one where square ones would be full.
#include "kernels/contraction/choice.h"

#include "ir/analysis/effort.h"
#include "ir/analysis/operators.h"
#include "ir/walk.h"
#include "kernels/vocabulary/vocabulary.h"

#include <float.h>

// Instructions of a warp.
enum {
  STAGE_INSTRUCTIONS = 40,
  BLOCK_INSTRUCTIONS = 150,
  RUN_CELL_INSTRUCTIONS = 2, // For a cell that is part of a vector, and for one that is not.
  LONE_CELL_INSTRUCTIONS = 6,
  POINT_INSTRUCTIONS = 5,
  AGREEING_INSTRUCTIONS = 40,  // For the block to find out whether a thread has failed.
  BRANCHING_INSTRUCTIONS = 30, // A math function that is this long has branches.
};

// Cycles.
enum {
  STAGE_LATENCY = 220,    // Beyond its loads or its steps.
  ARRIVAL_LATENCY = 2400, // For a block's part to become visible, and for it to be counted.
};

enum {
  SCHEDULERS = 4,
  PASS_BYTES = 128,    // What shared memory moves in a cycle.
  LANE_PASS_BYTES = 8, // And the most that it gives to one lane.
  // What a multiprocessor reads from the L2 in a cycle, and writes to it, while all others do.
  L2_READ_BYTES = 36,
  L2_WRITE_BYTES = 18,
  DRAM_BYTES = 11,
  // What a multiprocessor has, and what a thread needs beside its totals and cells.
  TILE_REGISTERS = 64 << 10,
  OTHER_TILE_REGISTERS = 64,
  MAX_RESIDENT_TILES = 8,
  // A tile is thin where it is shorter than this.
  SQUARE_SIDE = 32,
  MAX_POSITIONS = 1 << POSITION_BITS,
};

// A stage's loads and steps overlap, and so do those of different blocks, but not perfectly.
static const double LESSER_SHARE = 0.2;
// Parts take memory and energy, so steps are split only if that saves this many cycles.
static const double SPLIT_SAVING = 1500;
// Tiles win the close calls. The estimates of other versions take the caches to do perfectly what
// tiles do by sharing, and leave out some waits that are counted here. So tiles get up to
// UNCOUNTED_CYCLES off, and then a share of the rest, but neither off a short launch.
static const double UNCOUNTED_CYCLES = 3000;
static const double CLOSE_CALL = 0.2;
static const double SHORT_NS = 3000;
// A fold has blocks for this many waves, which evens out the last.
static const double FOLD_WAVES = 2;
// With this many waves of short blocks, the multiprocessors all stay full until nearly the end.
// That saves about this share of the time of a few waves of long ones.
static const double SHORT_WAVES = 8;
static const double EVEN_END_SAVING = 0.1;

// What one block costs. *Work* is the cycles for which it keeps a multiprocessor busy, and *depth*
// those that it takes with one to itself.
typedef struct {
  double step_work;
  double stage_work; // For copying it.
  double stage_depth;
  double round_work; // For each time that the tiled loop starts.
  double tile_work;
  double tile_depth;
  double part_bytes;
  double part_work; // For storing its own and loading another.
  double part_depth;
  double folded_depth; // For one part of a fold.
  double resident;     // Blocks on a multiprocessor.
} BlockRates;

static double greater(double first, double second) {
  return first > second ? first : second;
}

static double lesser(double first, double second) {
  return first < second ? first : second;
}

// The cycles for which a warp's load of its items for one step holds shared memory.
static double item_passes(TileGeometry geometry, const Staged *staged) {
  size_t in_slice = geometry.lanes[SIDE_ROWS] * geometry.lanes[SIDE_COLUMNS];
  size_t slower = staged->side == SIDE_ROWS ? geometry.lanes[SIDE_COLUMNS] : 1;
  double slices = greater((double)WARP_SIZE / (double)in_slice, 1);
  double lanes =
      lesser(greater((double)WARP_SIZE / (double)slower, 1), (double)geometry.lanes[staged->side]);
  double bytes = (double)(geometry.items[staged->side] * scalar_bytes(staged->value->type.scalar));
  return greater(bytes * lanes * slices / PASS_BYTES, bytes / LANE_PASS_BYTES);
}

// The instructions of a step that a thread's points cannot overlap.
static double serial_instructions(const Tiling *tiling) {
  double count = 0;
  for (size_t i = 0; i < tiling->steps.count; i++) {
    double own =
        op_calls_library(tiling->steps.at[i]) ? count_instructions(tiling->steps.at[i]) : 0;
    count += own >= BRANCHING_INSTRUCTIONS ? own : 0;
  }
  return count;
}

static BlockRates rate_block(TileGeometry geometry, const Tiling *tiling) {
  double points = (double)thread_points(geometry);
  double step = points * (double)step_weight(tiling);
  double step_passes = 0;
  double copying = STAGE_INSTRUCTIONS + (stages_can_fail(tiling) ? AGREEING_INSTRUCTIONS : 0);
  double cell_bytes = 0;
  for (size_t i = 0; i < tiling->staged.count; i++) {
    const Staged *staged = &tiling->staged.at[i];
    double cells = (double)thread_cells(geometry, staged);
    double own = staged->runs.count > 0 ? RUN_CELL_INSTRUCTIONS : LONE_CELL_INSTRUCTIONS;
    step += (double)geometry.items[staged->side] / MAX_RUN;
    step_passes += item_passes(geometry, staged);
    copying += cells * (own + (double)cell_weight(staged));
    cell_bytes += cells * (double)tuple_bytes(staged->reads);
  }
  double total_bytes = (double)tuple_bytes(tiled_totals(tiling));
  double slices = (double)geometry.slices;
  double finishing = BLOCK_INSTRUCTIONS + points * 2 +
                     points / slices * (POINT_INSTRUCTIONS + (double)epilogue_weight(tiling));
  double part_bytes = (double)tile_points(geometry) * total_bytes;
  double registers =
      OTHER_TILE_REGISTERS + 2 * (points * total_bytes + cell_bytes) / sizeof(uint32_t);
  double threads = (double)tile_threads(geometry);
  double warps = threads / WARP_SIZE / SCHEDULERS; // For each scheduler.
  BlockRates rates = {
      .step_work = warps * greater(step, step_passes * SCHEDULERS) / slices,
      .stage_work = greater(warps * copying, cell_bytes * threads / L2_READ_BYTES),
      .round_work = warps * (STAGE_INSTRUCTIONS + points * (double)surrounding_weight(tiling)),
      .tile_work = warps * finishing + (tiling_folds(tiling) ? 0 : part_bytes / L2_WRITE_BYTES),
      .tile_depth = finishing * INSTRUCTION_LATENCY,
      .part_bytes = part_bytes,
      .part_work =
          warps * BLOCK_INSTRUCTIONS + part_bytes / L2_WRITE_BYTES + part_bytes / L2_READ_BYTES};
  // A thread with few points waits for each step before the next.
  double chain = greater((double)step_weight(tiling), points * serial_instructions(tiling));
  double steps = greater(step, INSTRUCTION_LATENCY * chain) * (double)geometry.depth / slices;
  rates.stage_depth = greater(steps, DRAM_LATENCY) + copying + STAGE_LATENCY;
  double resident =
      lesser(TILE_REGISTERS / (lesser(registers, UINT8_MAX) * threads),
             (double)NOMINAL_SHARED_LIMIT / (double)tile_shared_bytes(geometry, tiling));
  rates.resident = (int)lesser(resident, MAX_RESIDENT_TILES);
  if (tiling->splits) {
    size_t at_once = parts_in_flight(op_operator(tiled_loop(tiling)), thread_points(geometry));
    rates.part_depth = part_bytes / L2_READ_BYTES + 2.0 * L2_LATENCY / (slices * (double)at_once);
  }
  if (tiling_folds(tiling)) {
    size_t at_once = lanes_per_row(geometry) * parts_in_flight(op_operator(tiling->kernel), 1);
    rates.folded_depth = 2.0 * L2_LATENCY / (double)at_once;
  }
  return rates;
}

// Launches.

// The contraction's sizes, each as one quantity.
typedef struct {
  const Algebra *algebra;
  const Tiling *tiling;
  Formula lengths[SIDE_NEITHER + 1];
  Formula steps;
  Formula rounds;          // How often the loops around the tiled one run it.
  Formula multiprocessors; // That the blocks are to fill.
  Formula per_multiprocessor;
  Formula least_split; // The cycles that a launch would take at least, if it split its sums.
  // Of the other loops of one point, which a thread runs alone: in each step, and around them.
  Effort step_loops;
  Effort other_loops;
} ContractionSizes;

// One way to launch it. All but the geometry's number are f64. Host code that only compares times
// keeps the first four.
typedef struct {
  Value *geometry;
  Value *splits;
  Value *groups;
  Value *cycles; // Unless DRAM takes longer.
  Value *work;   // Of the multiprocessor that has most.
  Value *depth;  // Of all waves.
} TileCandidate;

#define CANDIDATE_VARS(candidate)                                                                  \
  VAR((candidate).geometry), VAR((candidate).splits), VAR((candidate).groups),                     \
      VAR((candidate).cycles), VAR((candidate).work), VAR((candidate).depth)

// A geometry, and what it makes of the sizes.
typedef struct {
  const ContractionSizes *sizes;
  size_t number;
  BlockRates rates;
  Formula tiles;
  Formula stages;
  Formula loop_work; // This and the next are for all of a tile's steps.
  Formula loop_depth;
  Formula other_work; // And these for the rest of what a block does.
  Formula other_depth;
  Formula groups;
} TileCount;

static Formula count_pieces(const Algebra *a, Formula length, size_t piece) {
  return piece == 1 ? length : formula_round_up(a, formula_times(a, length, 1 / (double)piece));
}

// Adds loops that each of a tile's points runs.
static void add_loops(const Algebra *a, TileGeometry geometry, Effort loops, Formula *work,
                      Formula *depth) {
  double points = (double)tile_points(geometry);
  Formula issue = formula_times(a, loops.instructions, 1.0 / SCHEDULERS);
  Formula busy = formula_add(a, issue, loops.access_cycles);
  *work = formula_add(a, *work, formula_times(a, busy, points / WARP_SIZE));
  *depth = formula_add(a, *depth,
                       formula_times(a, loops.depth, points / (double)tile_threads(geometry)));
}

static TileCount count_tiles(const ContractionSizes *sizes, TileGeometry geometry, size_t number) {
  const Algebra *a = sizes->algebra;
  BlockRates rates = rate_block(geometry, sizes->tiling);
  TileCount count = {sizes, number, rates, .stages = count_pieces(a, sizes->steps, geometry.depth)};
  Formula rows = count_pieces(a, sizes->lengths[SIDE_ROWS], tile_length(geometry, SIDE_ROWS));
  rows = formula_multiply(a, rows, sizes->lengths[SIDE_NEITHER]);
  Formula columns =
      count_pieces(a, sizes->lengths[SIDE_COLUMNS], tile_length(geometry, SIDE_COLUMNS));
  count.tiles = formula_settle(a, formula_multiply(a, rows, columns));
  Formula round = formula_add(a, formula_times(a, sizes->steps, rates.step_work),
                              formula_times(a, count.stages, rates.stage_work));
  round = formula_plus(a, formula_settle(a, round), rates.round_work);
  count.loop_work = formula_multiply(a, round, sizes->rounds);
  count.loop_depth =
      formula_multiply(a, formula_times(a, count.stages, rates.stage_depth), sizes->rounds);
  Effort in_steps =
      effort_repeated(a, sizes->step_loops, formula_multiply(a, sizes->steps, sizes->rounds));
  add_loops(a, geometry, in_steps, &count.loop_work, &count.loop_depth);
  count.other_work = formula_number(a, rates.tile_work);
  count.other_depth = formula_number(a, rates.tile_depth);
  add_loops(a, geometry, sizes->other_loops, &count.other_work, &count.other_depth);
  if (tiling_folds(sizes->tiling)) {
    Formula blocks = formula_times(a, sizes->multiprocessors, FOLD_WAVES * rates.resident);
    rows = formula_max(a, rows, formula_number(a, rates.resident));
    count.groups = formula_round_up(a, formula_min(a, formula_divide(a, blocks, rows), columns));
  }
  return count;
}

// The blocks of the multiprocessor that has most.
static Formula count_own(const TileCount *count, Formula blocks) {
  const Algebra *a = count->sizes->algebra;
  return formula_round_up(a, formula_multiply(a, blocks, count->sizes->per_multiprocessor));
}

// `after` is the cycles for which the last block then combines parts.
static TileCandidate candidate(const TileCount *count, Formula splits, Formula work, Formula depth,
                               Formula after) {
  const Algebra *a = count->sizes->algebra;
  work = formula_settle(a, work);
  depth = formula_settle(a, depth);
  after = formula_add(a, after, formula_times(a, count->groups, count->rates.folded_depth));
  after = formula_plus(a, after, tiling_folds(count->sizes->tiling) ? ARRIVAL_LATENCY : 0);
  Formula sum = formula_settle(a, formula_add(a, work, depth));
  Formula cycles = formula_add(a, formula_times(a, formula_max(a, work, depth), 1 - LESSER_SHARE),
                               formula_times(a, sum, LESSER_SHARE));
  return (TileCandidate){
      i64(a->builder, count->number), emit_formula(a, splits),
      emit_formula(a, count->groups), emit_formula(a, formula_add(a, cycles, after)),
      emit_formula(a, work),          emit_formula(a, formula_add(a, depth, after))};
}

static TileCandidate with_whole_sums(const TileCount *count) {
  const Algebra *a = count->sizes->algebra;
  Formula one = formula_number(a, 1);
  Formula own = count_own(count, count->tiles);
  Formula work = formula_settle(a, formula_add(a, count->loop_work, count->other_work));
  Formula depth = formula_settle(a, formula_add(a, count->loop_depth, count->other_depth));
  Formula waves = formula_max(a, formula_times(a, own, 1 / count->rates.resident), one);
  return candidate(count, one, formula_multiply(a, work, own), formula_multiply(a, depth, waves),
                   (Formula){0});
}

// At least 1.
static Formula round_down_count(const Algebra *a, Formula count) {
  Value *whole = i64(a->builder, emit_formula(a, count));
  return formula_of(a, max(a->builder, whole, 1));
}

// `filling` blocks for each tile would all just be resident.
static TileCandidate with_split_sums(const TileCount *count, Formula filling) {
  const Algebra *a = count->sizes->algebra;
  BlockRates rates = count->rates;
  Formula load = formula_multiply(a, count->tiles, count->sizes->per_multiprocessor);
  Formula ending = formula_plus(a, count->other_work, rates.part_work);
  Formula each = formula_multiply(a, load, ending);
  Formula squared = formula_divide(a, count->loop_depth, formula_plus(a, each, rates.part_depth));
  Formula balance = formula_of(a, UNARY(a->builder, OP_SQRT, emit_formula(a, squared)));
  Formula most = formula_min(a, formula_min(a, filling, balance), count->stages);
  Formula splits = round_down_count(a, most);
  Formula share = formula_divide(a, formula_number(a, 1), splits);
  Formula work = formula_multiply(a, formula_settle(a, count->loop_work), share);
  work = formula_settle(a, formula_add(a, work, ending));
  work = formula_multiply(a, work, count_own(count, formula_multiply(a, count->tiles, splits)));
  Formula depth = formula_add(a, formula_multiply(a, count->loop_depth, share), count->other_depth);
  Formula after = formula_plus(a, formula_times(a, splits, rates.part_depth), ARRIVAL_LATENCY);
  return candidate(count, splits, work, depth, after);
}

static void keep_cheaper(const Algebra *a, TileCandidate *best, TileCandidate other,
                         double saving) {
  Formula limit = formula_plus(a, formula_of(a, other.cycles), saving);
  IF (a->builder, emit_at_most(a, limit, formula_of(a, best->cycles)), CANDIDATE_VARS(*best)) {
    *best = other;
  }
}

// If the best launch has this geometry, cuts its blocks short, provided that the even end pays for
// their parts and that those stay in the L2. It then takes about as long, with far less depth.
static void shorten_blocks(const TileCount *count, Formula filling, TileCandidate *best) {
  const Algebra *a = count->sizes->algebra;
  BlockRates rates = count->rates;
  if (SHORT_WAVES * rates.resident * rates.part_bytes * NOMINAL_MULTIPROCESSORS > L2_BYTES) {
    return;
  }
  Formula splits = formula_settle(a, formula_times(a, filling, SHORT_WAVES));
  Formula load = formula_multiply(a, count->tiles, count->sizes->per_multiprocessor);
  Formula each = formula_plus(a, formula_times(a, load, rates.part_work), rates.part_depth);
  Formula price = formula_plus(a, formula_multiply(a, splits, each), ARRIVAL_LATENCY);
  Formula saving = formula_times(a, formula_multiply(a, load, count->loop_work), EVEN_END_SAVING);
  Value *repays =
      both(a->builder, emit_at_most(a, price, saving), emit_at_most(a, splits, count->stages));
  Value *is_best = eq(a->builder, best->geometry, count->number);
  IF (a->builder, both(a->builder, is_best, repays), VAR(best->splits)) {
    best->splits = emit_formula(a, round_down_count(a, splits));
  }
}

static void try_geometry(const ContractionSizes *sizes, TileGeometry geometry, size_t number,
                         TileCandidate *best) {
  const Algebra *a = sizes->algebra;
  Builder *builder = a->builder;
  TileCount count = count_tiles(sizes, geometry, number);
  if (best->cycles) {
    keep_cheaper(a, best, with_whole_sums(&count), 0);
  } else {
    *best = with_whole_sums(&count);
  }
  if (!sizes->tiling->splits) {
    return;
  }
  Formula room = formula_times(a, sizes->multiprocessors, count.rates.resident);
  Value *has_room = emit_at_most(a, formula_times(a, count.tiles, 2), room);
  Value *is_slow = emit_at_most(a, sizes->least_split, formula_of(a, best->cycles));
  Formula filling =
      formula_settle(a, formula_divide(a, room, formula_plus(a, count.tiles, DBL_MIN)));
  IF (builder, both(builder, has_room, is_slow), CANDIDATE_VARS(*best)) {
    keep_cheaper(a, best, with_split_sums(&count, filling), SPLIT_SAVING);
  }
  shorten_blocks(&count, filling, best);
}

static bool is_thin(TileGeometry geometry, const Tiling *tiling, Side side) {
  return tiling->sides[SIDE_ROWS] && geometry.is_optional &&
         tile_length(geometry, side) < SQUARE_SIDE;
}

static Value *may_win(const ContractionSizes *sizes, TileGeometry geometry) {
  const Algebra *a = sizes->algebra;
  Value *may = boolean(a->builder, true);
  for (Side side = SIDE_ROWS; geometry.is_optional && side <= SIDE_COLUMNS; side++) {
    double length = (double)tile_length(geometry, side);
    Formula own = sizes->lengths[side];
    if (is_thin(geometry, sizes->tiling, side)) {
      Formula most = formula_number(a, lesser(MAX_RUN * length, SQUARE_SIDE));
      may = both(a->builder, may, emit_at_most(a, own, most));
    } else if (length > SQUARE_SIDE) {
      may = both(a->builder, may, emit_at_most(a, formula_number(a, length / 4 + 1), own));
    }
  }
  return may;
}

Formula estimate_bytes_used(Estimator *estimator, const Op *op) {
  Values used = op_free_values(estimator->algebra.arena, op);
  Formula bytes = {0};
  for (size_t i = 0; i < used.count; i++) {
    if (value_is_array(used.at[i])) {
      bytes = formula_add(&estimator->algebra, bytes, estimate_bytes(estimator, used.at[i]));
    }
  }
  return bytes;
}

// Each staged value is read once, unless that is more than all the op's arrays have.
static Formula count_staged_bytes(Estimator *estimator, const ContractionSizes *sizes) {
  const Algebra *a = sizes->algebra;
  const Tiling *tiling = sizes->tiling;
  Formula staged = {0};
  for (size_t i = 0; i < tiling->staged.count; i++) {
    Side side = tiling->staged.at[i].side;
    Formula places = side == SIDE_NEITHER ? formula_number(a, 1) : sizes->lengths[side];
    double bytes = (double)tuple_bytes(tiling->staged.at[i].reads);
    staged = formula_add(a, staged, formula_times(a, places, bytes));
  }
  Formula times = formula_multiply(a, sizes->steps, sizes->lengths[SIDE_NEITHER]);
  return formula_min(a, formula_multiply(a, formula_settle(a, staged), times),
                     estimate_bytes_used(estimator, tiling->kernel));
}

static Value *tuned(const Estimator *estimator, const char *name, Value *fallback) {
  return estimator->is_numeric ? fallback : emit_tuning(estimator->algebra.builder, name, fallback);
}

static Effort add_if_loop(EffortMeter *meter, Effort effort, Op *op) {
  return op_contains_trait(op, TRAIT_REPEATS)
             ? effort_add(&meter->estimator->algebra, effort, effort_of_op(meter, op))
             : effort;
}

static void measure_loops(Estimator *estimator, ContractionSizes *sizes) {
  const Tiling *tiling = sizes->tiling;
  EffortMeter *meter = effort_meter(estimator, tiling->kernel);
  meter->lanes = meter_indices(meter, values_drop(tiling->indices, tiling->indices.count - 1));
  for (size_t i = 0; i < tiling->steps.count; i++) {
    sizes->step_loops = add_if_loop(meter, sizes->step_loops, tiling->steps.at[i]);
  }
  for (size_t i = tiling->levels.count; i-- > 0;) {
    const Op *loop = tiling->levels.at[i].loop;
    if (i + 1 < tiling->levels.count) {
      sizes->other_loops =
          effort_repeated(sizes->algebra, sizes->other_loops, estimate_iterations(estimator, loop));
    }
    FOR_EACH_OP (op, loop->parent) {
      sizes->other_loops =
          op == loop ? sizes->other_loops : add_if_loop(meter, sizes->other_loops, op);
    }
  }
}

static ContractionSizes find_sizes(Estimator *estimator, const Tiling *tiling) {
  const Algebra *a = &estimator->algebra;
  ContractionSizes sizes = {a, tiling, .rounds = formula_number(a, 1)};
  Value *actual = ask_device(estimator, OP_MULTIPROCESSORS);
  sizes.multiprocessors =
      formula_of(a, max(a->builder, tuned(estimator, "tile.blocks_from", actual), 1));
  sizes.per_multiprocessor = formula_divide(a, sizes.rounds, sizes.multiprocessors);
  for (Side side = SIDE_ROWS; side <= SIDE_NEITHER; side++) {
    Values own = values_in_axes(a->arena, op_inputs(tiling->kernel), tiling->sides[side]);
    sizes.lengths[side] = formula_settle(a, estimate_points(estimator, own));
  }
  sizes.steps = formula_settle(a, estimate_points(estimator, tiling->counts));
  for (size_t i = 0; i + 1 < tiling->levels.count; i++) {
    Formula iterations = estimate_iterations(estimator, tiling->levels.at[i].loop);
    sizes.rounds = formula_settle(a, formula_multiply(a, sizes.rounds, iterations));
  }
  Formula bytes =
      formula_multiply(a, count_staged_bytes(estimator, &sizes), sizes.per_multiprocessor);
  Formula moving = formula_times(a, bytes, 1.0 / DRAM_BYTES);
  sizes.least_split = formula_settle(a, formula_plus(a, moving, ARRIVAL_LATENCY + DRAM_LATENCY));
  measure_loops(estimator, &sizes);
  return sizes;
}

// It takes as long as one block of that depth would, with all the traffic.
static Cost cost_of(Estimator *estimator, TileCandidate best, Formula traffic) {
  const Algebra *a = &estimator->algebra;
  Formula cycles = formula_of(a, best.cycles);
  Formula uncounted = formula_number(a, UNCOUNTED_CYCLES);
  Formula enough = formula_max(a, cycles, formula_times(a, uncounted, 2));
  Value *less = sub(a->builder, emit_formula(a, enough), emit_formula(a, uncounted));
  Cost cost =
      launch_cost(estimator, (LaunchShape){.traffic = traffic,
                                           .threads = WARP_SIZE,
                                           .registers = OTHER_TILE_REGISTERS,
                                           .depth = formula_min(a, cycles, formula_of(a, less))});
  cost.time = formula_plus(a, formula_times(a, cost.time, 1 - CLOSE_CALL), CLOSE_CALL * SHORT_NS);
  cost.work = formula_multiply(a, formula_of(a, best.work), estimator->multiprocessors);
  cost.depth = formula_of(a, best.depth);
  return cost;
}

TileChoice *choose_tiles(Estimator *estimator, const Tiling *tiling, Formula traffic) {
  const Algebra *a = &estimator->algebra;
  Builder *builder = a->builder;
  ContractionSizes sizes = find_sizes(estimator, tiling);
  TileGeometries geometries = list_geometries(a->arena, tiling);
  TileCandidate best = {0};
  for (size_t i = 0; i < geometries.count; i++) {
    if (!geometries.at[i].is_optional) {
      try_geometry(&sizes, geometries.at[i], i, &best);
    }
  }
  for (size_t i = 0; i < geometries.count; i++) {
    Value *is_tried =
        geometries.at[i].is_optional ? may_win(&sizes, geometries.at[i]) : boolean(builder, false);
    IF (builder, is_tried, CANDIDATE_VARS(best)) {
      try_geometry(&sizes, geometries.at[i], i, &best);
    }
  }
  TileChoice *choice = ARENA_NEW(a->arena, TileChoice);
  *choice = (TileChoice){geometries, tuned(estimator, "tile.shape", best.geometry),
                         tuned(estimator, "tile.splits", i64(builder, best.splits)),
                         i64(builder, best.groups), cost_of(estimator, best, traffic)};
  return choice;
}

const char *tile_choice_describe(Arena *arena, const TileChoice *choice) {
  TileGeometry geometry = choice->geometries.at[value_integer(choice->geometry)];
  int splits = (int)value_integer(choice->splits);
  return arena_format(
      arena, "its tiles are %zu x %zu x %zu%s", tile_length(geometry, SIDE_ROWS),
      tile_length(geometry, SIDE_COLUMNS), geometry.depth,
      splits > 1 ? arena_format(arena, ", and up to %d blocks share each sum", splits) : "");
}

// Whether the product of these integers, which are not negative, is at most MAX_POSITIONS.
static Value *emit_fits(Builder *builder, Values factors) {
  Value *fits = boolean(builder, true);
  Value *so_far = i64(builder, 1);
  for (size_t i = 0; i < factors.count; i++) {
    Value *factor = i64(builder, factors.at[i]);
    so_far = mul(builder, so_far, factor);
    fits = both(builder, fits, le(builder, bit_or(builder, factor, so_far), MAX_POSITIONS - 1));
  }
  return fits;
}

Value *emit_tiles_can_run(Builder *builder, const Tiling *tiling) {
  Value *can_run = emit_fits(builder, tiling->counts);
  for (size_t i = 0; i < tiling->counts.count; i++) {
    can_run = both(builder, can_run, gt(builder, i64(builder, tiling->counts.at[i]), 0));
  }
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    Values sizes =
        values_in_axes(&builder->module->arena, op_inputs(tiling->kernel), tiling->sides[side]);
    can_run = both(builder, can_run, emit_fits(builder, sizes));
  }
  return can_run;
}
