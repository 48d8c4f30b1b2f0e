// The cost of a segop of the host whose threads each run whole points. The algorithms of kernels/
// spread those evenly over the device, so they differ only in what combining adds.
#include "passes/schedule/costs.h"

#include "ir/analysis/costs.h"
#include "ir/analysis/row_costs.h"
#include "ir/analysis/segops.h"
#include "ir/hardware.h"
#include "ir/walk.h"
#include "kernels/common/reads.h"
#include "kernels/contraction/contraction.h"
#include "passes/common/distribution/plan.h"

enum {
  THREADS = 256,
  LIGHT_REGISTERS = 32,
  HEAVY_REGISTERS = 48,
  // A thread takes this many points of a light body, and has all their reads in flight.
  LIGHT_ITEMS = 8,
  MAX_LIGHT_WEIGHT = 48,
  LAUNCHES_FOR_CONTROL = 5,
  LAUNCHES_FOR_COPY = 5, // With the scan that lays out its result.
};

// What an algorithm adds to the user's code.
typedef struct {
  double instructions; // For each point.
  double depth;        // For each block.
  double launches;
  double
      steps; // How often a block applies the operator, one after another, to combine its threads.
} Overhead;

static const Overhead MAP_OVERHEAD = {1, 0, 1, 0};
static const Overhead REDUCE_OVERHEAD = {4, 1200, 1, 8};
static const Overhead SCAN_OVERHEAD = {14, 7000, 1, 24};
static const Overhead RAGGED_OVERHEAD = {RAGGED_INSTRUCTIONS, RAGGED_DEPTH, 2, 0};

double estimate_registers(const Op *op) {
  return region_weight(op->regions.at[0]) > MAX_LIGHT_WEIGHT ? HEAVY_REGISTERS : LIGHT_REGISTERS;
}

// Each thread has this effort, `items` times.
static Cost spread_cost(CostWalk *walk, Formula points, double items, Effort each, Formula traffic,
                        double registers) {
  const Algebra *a = walk->algebra;
  double warps = (double)THREADS / WARP_SIZE;
  LaunchShape launch = {.traffic = traffic, .threads = THREADS, .registers = registers};
  launch.blocks = formula_times(a, points, 1 / (THREADS * items));
  // A lone block may have idle warps.
  Formula busy = formula_number(a, warps * items);
  if (!formula_is_number(each.instructions)) {
    busy = formula_min(a, busy, formula_plus(a, formula_times(a, points, 1.0 / WARP_SIZE), 1));
  }
  launch.instructions = formula_multiply(a, each.instructions, busy);
  launch.access_cycles = formula_multiply(a, each.access_cycles, busy);
  launch.depth = formula_times(a, each.depth, items);
  return launch_cost(walk->estimator, launch);
}

// The indices along which a warp's threads may go. Those of a reduction go along a segment, or
// across segments that lie side by side. Only a body without loops can have its reads transposed.
static Values lane_indices(Arena *arena, const Op *segop) {
  const Region *body = segop->regions.at[0];
  Values indices = values_slice(body->parameters, 0, op_inputs(segop).count);
  size_t last = indices.count - 1;
  if (segop->code == OP_SEGREDUCE) {
    bool goes_across = find_column_reads(arena, body, indices.count).count > 0;
    return values_slice(indices, last - goes_across, 1);
  }
  return region_weight(body) < HEAVY_WEIGHT ? indices : values_drop(indices, last);
}

// The segop's points, for each of `outer` points around it.
static Cost segop_cost(CostWalk *walk, EffortMeter *meter, const Op *segop, Formula outer,
                       Overhead overhead) {
  const Algebra *a = walk->algebra;
  double items = region_weight(segop->regions.at[0]) <= MAX_LIGHT_WEIGHT ? LIGHT_ITEMS : 1;
  meter->lanes = meter_indices(meter, lane_indices(a->arena, segop));
  meter->unrolling = items;
  Effort each = effort_of_point(meter, segop);
  each = effort_add(a, each, effort_of_allocations(meter));
  each.instructions = formula_plus(a, each.instructions, overhead.instructions);
  each.depth = formula_plus(a, each.depth, overhead.depth / items);
  Formula step = effort_of_operator(meter, segop).depth;
  each.depth = formula_add(a, each.depth, formula_times(a, step, overhead.steps / items));
  Formula points = formula_multiply(a, outer, estimate_points(walk->estimator, op_inputs(segop)));
  Cost cost =
      spread_cost(walk, points, items, each, take_traffic(walk, meter), estimate_registers(segop));
  return cost_then(walk->estimator, cost,
                   streaming_cost(walk->estimator, (Formula){0}, overhead.launches - 1));
}

// Parallel work that `flatten` will take out of the kernel.

static bool is_parallel_work(const Op *op) {
  return op_is_segop(op) && !is_marked_sequential(op) && parallel_sizes(op).count > 0;
}

// Each segop becomes a ragged kernel. Each iteration of a loop also has a filter of the segments
// that go on, for which the host waits. A branch runs both arms, and joins the arrays that they
// give.
static Cost flattened_cost(CostWalk *walk, EffortMeter *meter, const Region *region,
                           Formula segments) {
  Estimator *estimator = walk->estimator;
  Cost cost = {0};
  FOR_EACH_OP (op, region) {
    Cost own = {0};
    if (is_parallel_work(op)) {
      own = segop_cost(walk, meter, op, segments, RAGGED_OVERHEAD);
    } else if (op->code == OP_OPEN || (!op_is_segop(op) && parallel_sizes(op).count > 0)) {
      own = streaming_cost(estimator, (Formula){0}, LAUNCHES_FOR_COPY);
    } else if (op_holds(op, is_parallel_work)) {
      if (op_is_loop(op) || values_contain_array(op->results)) {
        own = streaming_cost(estimator, (Formula){0}, LAUNCHES_FOR_CONTROL);
        own = cost_then(estimator, own, wait_cost(estimator));
      }
      for (size_t i = 0; i < op->regions.count; i++) {
        own = cost_then(estimator, own, flattened_cost(walk, meter, op->regions.at[i], segments));
      }
      own =
          op_is_loop(op) ? cost_repeated(estimator, own, estimate_iterations(estimator, op)) : own;
    }
    cost = cost_then(estimator, cost, own);
  }
  return cost;
}

Cost kernel_cost(CostWalk *walk, const Op *segop) {
  Estimator *estimator = walk->estimator;
  EffortMeter *meter = effort_meter(estimator, segop);
  const Tiling *tiling =
      op_has_flag(segop, FLAG_TILED) ? find_tiling(walk->algebra->arena, segop) : NULL;
  if (tiling) {
    effort_of_point(meter, segop);
    TileChoice *choice = choose_tiles(estimator, tiling, take_traffic(walk, meter));
    give_verdict(walk, segop, segop, VALUES(choice->geometry, choice->splits, choice->groups));
    return choice->cost;
  }
  Overhead overhead = segop->code == OP_SEGMAP
                          ? MAP_OVERHEAD
                          : (segop->code == OP_SEGREDUCE ? REDUCE_OVERHEAD : SCAN_OVERHEAD);
  const Region *body = segop->regions.at[0];
  bool may_flatten = !op_has_flag(segop, FLAG_THREADS) && region_holds(body, is_parallel_work);
  CostWalk flattened = may_flatten ? cost_walk_into(walk, body) : *walk;
  Cost cost = segop_cost(walk, meter, segop, formula_number(walk->algebra, 1), overhead);
  ThreadRows rows = find_thread_rows(walk->algebra->arena, segop);
  if (can_be_staged(segop, &rows)) {
    StageEstimate stage = estimate_stage(estimator, segop, &rows);
    cost = cost_select(estimator, stage.repays, cheaper_cost(estimator, stage.cost, cost), cost);
  }
  if (!may_flatten) {
    return cost;
  }
  Formula segments =
      walk->flattens_nothing ? (Formula){0} : estimate_points(estimator, op_inputs(segop));
  return cheaper_cost(estimator, cost, flattened_cost(&flattened, meter, body, segments));
}
