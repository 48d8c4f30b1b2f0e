// The cost of a #[team] segmap, with teams that are parts of warps and with teams that are blocks.
// It follows the code that kernels/team/ makes.
#include "passes/schedule/costs.h"

#include "ir/analysis/aliases.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/walk.h"
#include "kernels/contraction/contraction.h"
#include "kernels/team/team.h"
#include "kernels/thread/accumulate.h"

// The time of a version that cannot run, in nanoseconds.
static const double IMPOSSIBLE = 1e30;

enum {
  ELEMENTS_PER_LANE = 8,
  MAX_UNROLLED_WEIGHT = 48,
  UNROLLED_ELEMENTS = 4,
  ELEMENTS_PER_VECTOR = 4,
  BANKS_PER_VECTOR = 4,
  REGISTERS_FOR_TEAM = 8,
  TURN_CYCLES = 2 * SHARED_LATENCY, // Of one try at a bin in shared memory.
  // How many times longer a block's elements take if its arrays are in the L2, and if it has
  // atomics there too.
  SPILL_SLOWDOWN = 2,
  SPILL_SLOWDOWN_WITH_ATOMICS = 4,
  // In instructions: what a thread spends on starting a segop, and on each of its rounds.
  SEGOP_SETUP = 12,
  ROUND_OVERHEAD = 2,
  // A scan has more steps than a reduction, and takes them in every round.
  REDUCTION_STEPS_IN_BLOCK = 9,
  REDUCTION_STEPS_IN_WARP = 4,
};

typedef struct {
  Effort common; // Of what every thread of the team does: scalar code, collectives and barriers.
  Effort own;    // Of the elements that fall to its first thread.
  Effort all;    // Of all its elements.
} TeamEffort;

typedef struct {
  Estimator *estimator;
  const Algebra *algebra;
  EffortMeter *meter;
  bool is_block;
  Formula threads;
  Formula per_thread; // 1 over that.
} TeamModel;

static TeamEffort team_add(const Algebra *a, TeamEffort first, TeamEffort second) {
  return (TeamEffort){effort_add(a, first.common, second.common),
                      effort_add(a, first.own, second.own), effort_add(a, first.all, second.all)};
}

static Effort simple_effort(const Algebra *a, double instructions, double accesses, double depth) {
  return (Effort){formula_number(a, instructions), formula_number(a, accesses),
                  formula_number(a, depth + instructions * INSTRUCTION_LATENCY)};
}

static Effort barrier_effort(const TeamModel *model) {
  return simple_effort(model->algebra, 1, 0, model->is_block ? SHARED_LATENCY : 0);
}

// Combining one value of each thread.
static Effort collective_effort(const TeamModel *model, const Op *segop) {
  const Algebra *a = model->algebra;
  double words = (double)op_group(segop, LABEL_INIT).count;
  Effort step = effort_add(a, effort_of_operator(model->meter, segop),
                           simple_effort(a, words, words, SHARED_LATENCY));
  double steps = model->is_block ? REDUCTION_STEPS_IN_BLOCK : REDUCTION_STEPS_IN_WARP;
  return effort_repeated(a, step, formula_number(a, steps));
}

static Formula count_rounds(const TeamModel *model, Formula elements) {
  return formula_round_up(model->algebra,
                          formula_multiply(model->algebra, elements, model->per_thread));
}

// The threads take the elements in turn. The last round waits for its reads with none to overlap.
static TeamEffort share_out(const TeamModel *model, Effort each, Formula elements) {
  const Algebra *a = model->algebra;
  TeamEffort effort = {effort_add(a, simple_effort(a, SEGOP_SETUP, 0, 0), barrier_effort(model)),
                       effort_repeated(a, each, count_rounds(model, elements)),
                       effort_repeated(a, each, elements)};
  effort.own.depth = formula_add(a, effort.own.depth, each.depth);
  return effort;
}

// The elements of a run share the overhead of a round, and that of each access.
static double share_left_by_runs(TeamRuns runs, const Op *segop, Effort each) {
  size_t accesses = runs.accesses.count + segop->results.count - reduction_count(segop);
  double overhead = (double)(1 + accesses) * ROUND_OVERHEAD;
  double saved = overhead - overhead / (double)runs.width;
  return runs.width > 1 ? 1 - saved / formula_constant(each.instructions) : 1;
}

// Shared memory has atomic instructions only for integers. Other updates are tried again until they
// succeed, so the threads that want one bin take turns.
static Formula contention_in(const TeamModel *model, const Region *region) {
  const Algebra *a = model->algebra;
  Formula cycles = {0};
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      cycles = formula_add(a, cycles, contention_in(model, op->regions.at[i]));
    }
    const Op *open = op->code == OP_CONTRIBUTE ? accumulator_scope(op->operands.at[0]) : NULL;
    if (!open || !op_operator(open) ||
        !value_is_inside_op(op->operands.at[0], model->meter->kernel)) {
      continue;
    }
    Type bins = open->operands.at[0]->type;
    if (!accumulator_has_atomics(open) || !scalar_is(bins.scalar, CLASS_INTEGER)) {
      Formula count = formula_plus(a, estimate_points(model->estimator, bins.sizes), 1);
      Formula turns = formula_divide(a, model->threads, count);
      cycles = formula_add(a, cycles, formula_times(a, turns, TURN_CYCLES));
    }
  }
  return cycles;
}

static Effort measure_point(const TeamModel *model, const Op *segop, size_t lane_axis) {
  EffortMeter *meter = model->meter;
  const Region *body = segop->regions.at[0];
  meter->lanes = meter_indices(meter, values_slice(body->parameters, lane_axis, 1));
  bool is_unrolled = segop->code != OP_SEGSCAN && region_weight(body) <= MAX_UNROLLED_WEIGHT;
  meter->unrolling = is_unrolled ? UNROLLED_ELEMENTS : 1;
  const Algebra *a = model->algebra;
  TeamRuns runs = find_team_runs(a->arena, segop);
  // The assembler unrolls a short loop over runs again.
  meter->unrolling *=
      runs.width > 1 && region_weight(body) * runs.width <= MAX_UNROLLED_WEIGHT ? 2 : 1;
  Effort each = effort_of_point(meter, segop);
  meter->unrolling = 1;
  each = effort_add(a, each, simple_effort(a, ROUND_OVERHEAD, 0, 0));
  double left = share_left_by_runs(runs, segop, each);
  each.instructions = formula_times(a, each.instructions, left);
  each.depth = formula_add(a, formula_times(a, each.depth, left), contention_in(model, body));
  return each;
}

// A few lanes take each segment, and then combine their totals.
static TeamEffort grouped_effort(const TeamModel *model, const Op *segop) {
  const Algebra *a = model->algebra;
  Values sizes = op_inputs(segop);
  size_t last = sizes.count - 1;
  Formula share =
      formula_times(a, estimate_size(model->estimator, sizes.at[last]), 1.0 / LANES_PER_SEGMENT);
  TeamModel group = *model;
  group.is_block = false;
  Effort each = effort_add(a, effort_repeated(a, measure_point(model, segop, last), share),
                           collective_effort(&group, segop));
  Formula lanes = formula_times(a, estimate_points(model->estimator, values_slice(sizes, 0, last)),
                                LANES_PER_SEGMENT);
  TeamEffort effort = share_out(model, each, lanes);
  effort.own = effort_repeated(a, each, count_rounds(model, lanes));
  return effort;
}

// The points of a register tile share their reads and their loop, and do not wait for each other.
static Effort in_register_tiles(const TeamModel *model, const Op *segop, Effort each,
                                Formula points) {
  const Algebra *a = model->algebra;
  if (!find_direct_tiling(a->arena, segop)) {
    return each;
  }
  Value *repays = emit_at_most(a, formula_times(a, model->threads, MIN_DIRECT_POINTS), points);
  Formula share =
      formula_select(a, repays, formula_number(a, 1.0 / DIRECT_SIDE), formula_number(a, 1));
  return effort_repeated(a, each, share);
}

static TeamEffort segop_effort(const TeamModel *model, const Op *segop) {
  const Algebra *a = model->algebra;
  Values sizes = op_inputs(segop);
  size_t last = sizes.count - 1;
  if (segop->code == OP_SEGREDUCE && last > 0 && team_groups_segments(a->arena, segop) &&
      !find_direct_tiling(a->arena, segop)) {
    return grouped_effort(model, segop);
  }
  if (segop->code == OP_SEGREDUCE && last > 0) {
    // A thread takes each segment.
    Effort each = effort_repeated(a, measure_point(model, segop, last - 1),
                                  estimate_size(model->estimator, sizes.at[last]));
    Formula segments = estimate_points(model->estimator, values_slice(sizes, 0, last));
    each = in_register_tiles(model, segop, each, segments);
    TeamEffort effort = share_out(model, each, segments);
    effort.own = effort_repeated(a, each, count_rounds(model, segments));
    return effort;
  }
  Formula points = estimate_points(model->estimator, sizes);
  Effort each = in_register_tiles(model, segop, measure_point(model, segop, last), points);
  TeamEffort effort = share_out(model, each, points);
  if (segop->code != OP_SEGMAP) {
    Formula times = segop->code == OP_SEGSCAN ? formula_times(a, count_rounds(model, points), 1.5)
                                              : formula_number(a, 1);
    effort.common =
        effort_add(a, effort.common, effort_repeated(a, collective_effort(model, segop), times));
  }
  return effort;
}

static TeamEffort copy_effort(const TeamModel *model, const Op *op, Value *to, Value *from) {
  const Algebra *a = model->algebra;
  Effort each = effort_of_element(model->meter, op, from, false, true);
  each = effort_add(a, each, effort_of_element(model->meter, op, to, true, true));
  each.access_cycles = formula_times(a, each.access_cycles, ELEMENTS_PER_VECTOR);
  Formula elements = estimate_points(model->estimator, from->type.sizes);
  return share_out(model, each, formula_times(a, elements, 1.0 / ELEMENTS_PER_VECTOR));
}

static TeamEffort region_effort(const TeamModel *model, const Region *region);

static bool is_carried_by_copying(const Op *loop, size_t position) {
  return value_is_array(loop->results.at[position]) && !loop_updates_in_place(loop, position);
}

static bool is_made_in_place(const Value *array) {
  return array->op && op_is_segop(array->op) && team_overwrites_carried(array);
}

// Whether the loop updates an array from outside the team, which must then be copied first.
static bool updates_outer_array(const Op *team, const Op *loop, size_t position) {
  Value *first = loop_inits(loop).at[position];
  return value_is_array(first) && loop_updates_in_place(loop, position) &&
         !value_is_inside_op(viewed_array(first), team);
}

static TeamEffort copies_before_loop(const TeamModel *model, const Op *loop) {
  TeamEffort effort = {0};
  for (size_t i = 0; i < loop->results.count; i++) {
    if (updates_outer_array(model->meter->kernel, loop, i)) {
      TeamEffort copy = copy_effort(model, loop, loop->results.at[i], loop_inits(loop).at[i]);
      effort = team_add(model->algebra, effort, copy);
    }
  }
  return effort;
}

static TeamEffort loop_effort(const TeamModel *model, const Op *loop) {
  const Algebra *a = model->algebra;
  TeamEffort each = {0};
  for (size_t i = 0; i < loop->regions.count; i++) {
    each = team_add(a, each, region_effort(model, loop->regions.at[i]));
  }
  for (size_t i = 0; i < loop->results.count; i++) {
    if (is_carried_by_copying(loop, i) && !is_made_in_place(loop_body(loop)->yields.at[i])) {
      each = team_add(a, each, copy_effort(model, loop, loop->results.at[i], loop->results.at[i]));
    }
  }
  Formula count = estimate_iterations(model->estimator, loop);
  return (TeamEffort){effort_repeated(a, each.common, count), effort_repeated(a, each.own, count),
                      effort_repeated(a, each.all, count)};
}

static bool is_shared_out(const Op *op) {
  return op_is_segop(op) || op->code == OP_COPY || op->code == OP_UPDATE_VIEW;
}

static TeamEffort op_effort(const TeamModel *model, const Op *op) {
  const Algebra *a = model->algebra;
  if (op_is_segop(op)) {
    return segop_effort(model, op);
  }
  if (op->code == OP_COPY) {
    return copy_effort(model, op, op->results.at[0], op->operands.at[0]);
  }
  if (op->code == OP_UPDATE_VIEW) {
    return copy_effort(model, op, op->operands.at[0], op_value(op, LABEL_VALUE));
  }
  if (op_is_loop(op) && op_holds(op, is_shared_out)) {
    return team_add(a, copies_before_loop(model, op), loop_effort(model, op));
  }
  if (op->code == OP_IF && op_holds(op, is_shared_out)) {
    TeamEffort first = region_effort(model, op->regions.at[0]);
    TeamEffort second = region_effort(model, op->regions.at[1]);
    return (TeamEffort){effort_envelope(a, first.common, second.common),
                        effort_envelope(a, first.own, second.own),
                        effort_envelope(a, first.all, second.all)};
  }
  model->meter->lanes = 0;
  return (TeamEffort){.common = effort_of_op(model->meter, op)};
}

static TeamEffort region_effort(const TeamModel *model, const Region *region) {
  TeamEffort effort = {0};
  FOR_EACH_OP (op, region) {
    effort = team_add(model->algebra, effort, op_effort(model, op));
  }
  return effort;
}

// With the copies of its rows to the results.
static TeamEffort team_effort(const TeamModel *model, const Op *team) {
  const Region *body = team->regions.at[0];
  TeamEffort effort = region_effort(model, body);
  for (size_t i = 0; i < body->yields.count; i++) {
    Value *row = body->yields.at[i];
    if (value_is_array(row) && !team_writes_directly(body, i) && body->last) {
      effort = team_add(model->algebra, effort, copy_effort(model, body->last, row, row));
    }
  }
  return effort;
}

// What a team needs.

typedef struct {
  Estimator *estimator;
  const Region *body;
  Formula bytes;
  Formula width;
  bool can_spill;
} TeamDemand;

static void add_array(TeamDemand *demand, const Value *array) {
  const Algebra *a = &demand->estimator->algebra;
  for (size_t i = 0; i < demand->body->yields.count; i++) {
    if (demand->body->yields.at[i] == array && team_writes_directly(demand->body, i)) {
      return;
    }
  }
  if (value_is_array(array)) {
    demand->bytes = formula_add(a, demand->bytes, estimate_bytes(demand->estimator, array));
    demand->width =
        formula_max(a, demand->width, estimate_points(demand->estimator, array->type.sizes));
  }
}

static bool carries_own_array(const TeamDemand *demand, const Op *loop, size_t position) {
  return (is_carried_by_copying(loop, position) && !team_carries_where_made(loop, position)) ||
         updates_outer_array(demand->body->parent, loop, position);
}

static void add_demand(TeamDemand *demand, const Region *region) {
  FOR_EACH_OP (op, region) {
    bool allocates =
        op_is_segop(op) || op->code == OP_COPY || op->code == OP_SCRATCH || op->code == OP_ARRAY;
    for (size_t i = 0; i < op->results.count; i++) {
      if (allocates ? !is_made_in_place(op->results.at[i])
                    : op_is_loop(op) && carries_own_array(demand, op, i)) {
        add_array(demand, op->results.at[i]);
      }
    }
    if (op_is_segop(op) || op->code == OP_UPDATE_VIEW) {
      Values sizes = op_is_segop(op) ? op_inputs(op) : op_value(op, LABEL_VALUE)->type.sizes;
      sizes.count -= op->code == OP_SEGREDUCE && sizes.count > 1;
      demand->width = formula_max(&demand->estimator->algebra, demand->width,
                                  estimate_points(demand->estimator, sizes));
    }
    for (size_t i = 0; !op_is_segop(op) && i < op->regions.count; i++) {
      add_demand(demand, op->regions.at[i]);
    }
  }
}

// A team has a lane for every few elements, or more if that is what it takes to fill the device, or
// to make a block's teams so few that their arrays fit. It is a power of two.
static Value *emit_lanes(Estimator *estimator, TeamDemand demand, Formula count) {
  const Algebra *a = &estimator->algebra;
  Builder *builder = a->builder;
  Formula resident = formula_multiply(a, estimator->resident_threads, estimator->multiprocessors);
  Formula filling = formula_divide(a, resident, formula_plus(a, count, 1));
  Formula lanes = formula_max(a, formula_times(a, demand.width, 1.0 / ELEMENTS_PER_LANE),
                              formula_min(a, filling, demand.width));
  double fitting = 2.0 * THREADS_IN_WARP_TEAMS / MAX_WARP_TEAMS_BYTES;
  lanes = formula_max(a, lanes, formula_plus(a, formula_times(a, demand.bytes, fitting), 1));
  lanes = formula_min(a, lanes, formula_number(a, WARP_SIZE));
  Value *whole = emit_cast(builder, emit_formula(a, lanes), SCALAR_I64);
  Value *log2 = emit_sub(builder, literal_i64(builder, 63), emit_unary(builder, OP_CLZ, whole));
  return emit_binary(builder, OP_SHL, literal_i64(builder, 1), log2);
}

static Cost provided_that(Estimator *estimator, Value *condition, Cost cost) {
  const Algebra *a = &estimator->algebra;
  cost.time = formula_select(a, condition, cost.time, formula_number(a, IMPOSSIBLE));
  return cost;
}

bool is_impossible(Cost cost) {
  return formula_constant(cost.time) >= IMPOSSIBLE;
}

static TeamModel team_model(EffortMeter *meter, bool is_block, Formula threads) {
  const Algebra *a = &meter->estimator->algebra;
  return (TeamModel){meter->estimator, a,       meter,
                     is_block,         threads, formula_divide(a, formula_number(a, 1), threads)};
}

// The launch has the traffic, and the blocks and the shared memory of one thread for each team.
static Cost warps_cost(const TeamModel *model, TeamEffort effort, LaunchShape launch) {
  const Algebra *a = model->algebra;
  Formula bytes = launch.shared_bytes;
  Effort warp = effort_add(a, effort.common, effort.own);
  Formula per_block = formula_times(a, model->per_thread, THREADS_IN_WARP_TEAMS);
  double warps = (double)THREADS_IN_WARP_TEAMS / WARP_SIZE;
  launch.blocks = formula_multiply(a, launch.blocks,
                                   formula_times(a, model->threads, 1.0 / THREADS_IN_WARP_TEAMS));
  launch.threads = THREADS_IN_WARP_TEAMS;
  launch.shared_bytes = formula_multiply(a, bytes, per_block);
  launch.instructions = formula_times(a, warp.instructions, warps);
  // The rows of small teams meet in the banks of shared memory.
  Formula conflicts = formula_plus(a, formula_times(a, model->per_thread, BANKS_PER_VECTOR), 1);
  launch.access_cycles =
      formula_multiply(a, formula_times(a, warp.access_cycles, warps), conflicts);
  launch.depth = warp.depth;
  Value *fits = emit_at_most(a, bytes, formula_number(a, MAX_WARP_TEAMS_BYTES / warps));
  return provided_that(model->estimator, fits, launch_cost(model->estimator, launch));
}

// What the L2 cannot hold is written and read back.
static Formula spilled_traffic(const Algebra *a, LaunchShape launch) {
  Formula all = formula_settle(a, formula_multiply(a, launch.blocks, launch.shared_bytes));
  Value *stays = emit_at_most(a, all, formula_number(a, L2_BYTES));
  return formula_select(a, stays, (Formula){0}, formula_times(a, all, 2));
}

// A warp that has no element of a segop passes it by.
static Cost blocks_cost(const TeamModel *model, TeamEffort effort, LaunchShape launch,
                        Value *may_spill) {
  const Algebra *a = model->algebra;
  Value *fits = emit_at_most(a, launch.shared_bytes, model->estimator->shared_bytes);
  if (!value_is_integer(may_spill, false)) {
    bool has_atomics = region_contains(model->meter->kernel->regions.at[0], OP_CONTRIBUTE);
    double factor = has_atomics ? SPILL_SLOWDOWN_WITH_ATOMICS : SPILL_SLOWDOWN;
    Formula slowdown = formula_select(a, fits, formula_number(a, 1), formula_number(a, factor));
    double more_threads = THREADS_IN_SPILLING_BLOCK / formula_constant(model->threads);
    Formula delay =
        formula_select(a, fits, formula_number(a, 1), formula_number(a, factor / more_threads));
    effort.own.depth = formula_multiply(a, formula_settle(a, effort.own.depth), delay);
    effort.all.access_cycles =
        formula_multiply(a, formula_settle(a, effort.all.access_cycles), slowdown);
    launch.traffic = formula_add(a, launch.traffic,
                                 formula_select(a, fits, (Formula){0}, spilled_traffic(a, launch)));
    launch.shared_bytes = formula_select(a, fits, launch.shared_bytes, (Formula){0});
    fits = emit_binary(a->builder, OP_OR, fits, may_spill);
  }
  launch.threads = formula_constant(model->threads);
  double warps = launch.threads / WARP_SIZE;
  Effort block = effort_add(a, effort_repeated(a, effort.common, formula_number(a, warps)),
                            effort_repeated(a, effort.all, formula_number(a, 1.0 / WARP_SIZE)));
  launch.instructions = block.instructions;
  launch.access_cycles = block.access_cycles;
  launch.depth = formula_add(a, effort.common.depth, effort.own.depth);
  return provided_that(model->estimator, fits, launch_cost(model->estimator, launch));
}

static Value *emit_may_spill(const Algebra *a, TeamDemand demand, Formula count) {
  return demand.can_spill && demand.bytes.count > 0
             ? emit_at_most(a, formula_multiply(a, count, demand.bytes),
                            formula_number(a, MAX_SPILLED_BYTES))
             : literal_bool(a->builder, false);
}

TeamCosts team_costs(CostWalk *walk, const Op *team) {
  Estimator *estimator = walk->estimator;
  const Algebra *a = walk->algebra;
  TeamDemand demand = {estimator, team->regions.at[0], .width = formula_number(a, 0)};
  demand.can_spill = walk->settings->versions == VERSIONS_ALL && team_can_spill(team);
  add_demand(&demand, demand.body);
  Formula count = estimate_points(estimator, op_inputs(team));
  TeamCosts costs = {.width = emit_cast(a->builder, emit_formula(a, demand.width), SCALAR_I64)};
  costs.lanes = emit_lanes(estimator, demand, count);
  costs.spills = emit_may_spill(a, demand, count);

  EffortMeter *meter = effort_meter(estimator, team);
  uint32_t threads = walk->settings->block_size ? walk->settings->block_size : DEFAULT_BLOCK_SIZE;
  TeamModel warps = team_model(meter, false, formula_of(a, costs.lanes));
  TeamModel blocks = team_model(meter, true, formula_number(a, threads));
  TeamEffort in_warps = team_effort(&warps, team);
  // Both kinds of team touch the same bytes, which count once.
  meter->footprints.count = 0;
  TeamEffort in_blocks = team_effort(&blocks, team);

  LaunchShape launch = {count, take_traffic(walk, meter), .shared_bytes = demand.bytes,
                        .registers = estimate_registers(team) + REGISTERS_FOR_TEAM};
  Formula memory = {0};
  for (size_t i = 0; i < team->results.count; i++) {
    memory = formula_add(a, memory, estimate_bytes(estimator, team->results.at[i]));
  }
  launch.traffic = formula_add(a, launch.traffic, memory);
  Value *can_run = literal_bool(a->builder, meter->heap_arrays == 0);
  costs.in_warps = provided_that(estimator, can_run, warps_cost(&warps, in_warps, launch));
  costs.in_blocks =
      provided_that(estimator, can_run, blocks_cost(&blocks, in_blocks, launch, costs.spills));
  costs.in_warps.memory = costs.in_blocks.memory = memory;
  return costs;
}
