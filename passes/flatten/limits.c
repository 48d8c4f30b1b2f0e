// How many elements a thread may take by itself: as many as it gets through in the time that the
// flattened code would need. With L elements in each segment, the two cost
//
//   alone      L * max(the depth of an element, segments * its work)
//   flattened  launches + segments * (setup + L * (its work, coalesced + balancing))
//
// and the limit is the L at which these meet. Only the longest segment is known. The others may all
// be empty, so one thread's depth must never exceed the flattened code's launches and setup either.
#include "passes/flatten/flatten.h"

#include "ir/analysis/effort.h"
#include "ir/walk.h"
#include "kernels/vocabulary/kernel.h"

enum {
  // So few elements of a row are in a line or two, and cost a thread less than the model says.
  MIN_LIMIT = 8,
  // A copy is about this much for an element. So is a quarter of an element of a sort, which takes
  // so many launches when it is flattened that its limit comes out much the same.
  PLAIN_INSTRUCTIONS = 8,
  PLAIN_DEPTH = 50,
  // An array of varying size needs a scan of the sizes, a wait for their total, and a further pass.
  LAUNCHES_FOR_ARRAY = 16,
  NOMINAL_STEPS = 3, // Of a loop whose count is no literal.
};

// The sums, over a nest's innermost parallel ops, of what one element costs a warp. An op in a loop
// counts once for each step.
typedef struct {
  EffortMeter *meter;
  double steps; // The most that any op has.
  double ops;
  double arrays; // The ops that make any of varying size.
  double instructions;
  double access_cycles;
  double depth;
} ElementCosts;

static double count_steps(const Op *op, const Op *root) {
  double steps = 1;
  for (const Op *outer = op->parent->parent; outer != root; outer = outer->parent->parent) {
    if (op_is_segop(outer)) {
      steps = 1; // A loop inside an element counts as more elements.
    } else if (op_is_loop(outer)) {
      const Value *count = outer->code == OP_FOR ? outer->operands.at[0] : NULL;
      bool is_known = count && count->kind == VALUE_LITERAL && value_integer(count) > 0;
      steps *= is_known ? (double)value_integer(count) : NOMINAL_STEPS;
    }
  }
  return steps;
}

static bool add_element_cost(Op *op, void *state) {
  ElementCosts *costs = state;
  const Op *root = costs->meter->kernel;
  if (!is_parallel_work(op, root)) {
    return false;
  }
  double steps = count_steps(op, root);
  costs->steps = steps > costs->steps ? steps : costs->steps;
  costs->ops += steps;
  costs->arrays += has_irregular_array(op->results, root) ? steps : 0;
  if (!op_is_segop(op)) {
    costs->instructions += steps * PLAIN_INSTRUCTIONS;
    costs->access_cycles += steps * WARP_SIZE;
    costs->depth += steps * PLAIN_DEPTH;
  } else if (!region_holds_parallel_work(op->regions.at[0], root)) {
    Effort effort = effort_of_iteration(costs->meter, op);
    costs->instructions += steps * formula_constant(effort.instructions);
    costs->access_cycles += steps * formula_constant(effort.access_cycles);
    costs->depth += steps * formula_constant(effort.depth);
  }
  return false;
}

static ElementCosts find_element_costs(const Flattener *flattener) {
  const Op *root = flattener->plan->root;
  Estimator *numbers = estimator_of_numbers(flattener->builder->module, flattener->arena);
  ElementCosts costs = {.meter = effort_meter(numbers, root), .steps = 1};
  walk_region(root->regions.at[0], add_element_cost, &costs);
  costs.depth = costs.depth > PLAIN_DEPTH ? costs.depth : PLAIN_DEPTH;
  return costs;
}

// All is in cycles.
static Value *emit_break_even(Estimator *estimator, ElementCosts costs, const WorkLimit *limit,
                              Formula segments) {
  const Algebra *a = &estimator->algebra;
  Formula warps = formula_multiply(a, formula_times(a, segments, 1.0 / WARP_SIZE),
                                   estimator->per_multiprocessor);
  double issue = costs.instructions / INSTRUCTIONS_PER_CYCLE;
  double alone = issue > costs.access_cycles ? issue : costs.access_cycles;
  double flattened = issue + costs.ops * RAGGED_INSTRUCTIONS / INSTRUCTIONS_PER_CYCLE;
  Formula saving = formula_times(a, warps, alone > flattened ? alone - flattened : 0);
  // Few threads are not spread over the device, since each block is on one multiprocessor.
  Formula in_block = formula_min(a, formula_times(a, segments, 1.0 / WARP_SIZE),
                                 formula_number(a, (double)DEFAULT_BLOCK_SIZE / WARP_SIZE));
  saving = formula_max(a, saving, formula_times(a, in_block, alone));
  saving = formula_max(a, saving, formula_number(a, costs.depth * limit->runs));

  double setup = costs.ops * RAGGED_SEGMENT_INSTRUCTIONS / INSTRUCTIONS_PER_CYCLE;
  double launches =
      2 * costs.ops + LAUNCHES_FOR_ARRAY * costs.arrays + limit->launches * costs.steps;
  double fixed = costs.ops * RAGGED_DEPTH + launches * LAUNCH_CYCLES;
  Formula overhead = formula_plus(a, formula_times(a, warps, setup), fixed);
  Formula length =
      formula_max(a, formula_divide(a, overhead, saving), formula_number(a, MIN_LIMIT));
  return emit_cast(a->builder, emit_formula(a, length), SCALAR_I64);
}

Value *emit_limit(const Flattener *flattener, const WorkLimit *limit) {
  Estimator *estimator = estimator_on_host(flattener->builder, flattener->arena, NULL);
  Formula segments = formula_of(&estimator->algebra, flattener->segments->count);
  Value *length = emit_break_even(estimator, find_element_costs(flattener), limit, segments);
  return emit_tuning(flattener->builder, limit->name, length);
}

int64_t limit_for_few_segments(const Flattener *flattener, const WorkLimit *limit) {
  ElementCosts costs = find_element_costs(flattener);
  return value_integer(emit_break_even(costs.meter->estimator, costs, limit, (Formula){0}));
}
