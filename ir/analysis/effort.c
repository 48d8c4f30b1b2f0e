#include "ir/analysis/effort.h"

#include "ir/analysis/aliases.h"
#include "ir/analysis/coalescing.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/digits.h"
#include "ir/analysis/segops.h"
#include "ir/hardware.h"

// In instructions.
enum {
  FLOAT_DIVISION = 10,
  INTEGER_DIVISION = 24,
  DIVISION_BY_LITERAL = 5,
  EXPONENTIAL = 10,
  LIBRARY_CALL = 30,
  F64_LIBRARY_FACTOR = 3,
  ADDRESSING = 3,  // With the access itself.
  BRANCHING = 3,   // For an iteration, a branch or a check.
  HEAP_SORT = 300, // For each element.
};

enum {
  LINE_BYTES = 128,
  BYTES_PER_CYCLE = 64, // Between a multiprocessor and the L2.
  // The warps of all multiprocessors take turns at the heap's one counter.
  ALLOCATION_CYCLES = 750,
  // A loop whose body is no heavier than this has that many iterations in flight.
  MAX_UNROLLED_WEIGHT = 48,
  UNROLLED_ITERATIONS = 4,
};

Effort effort_add(const Algebra *algebra, Effort first, Effort second) {
  return (Effort){formula_add(algebra, first.instructions, second.instructions),
                  formula_add(algebra, first.access_cycles, second.access_cycles),
                  formula_add(algebra, first.depth, second.depth)};
}

Effort effort_repeated(const Algebra *algebra, Effort effort, Formula count) {
  return (Effort){formula_multiply(algebra, effort.instructions, count),
                  formula_multiply(algebra, effort.access_cycles, count),
                  formula_multiply(algebra, effort.depth, count)};
}

Effort effort_envelope(const Algebra *algebra, Effort first, Effort second) {
  return (Effort){formula_envelope(algebra, first.instructions, second.instructions),
                  formula_envelope(algebra, first.access_cycles, second.access_cycles),
                  formula_envelope(algebra, first.depth, second.depth)};
}

static const Algebra *algebra_of(const EffortMeter *meter) {
  return &meter->estimator->algebra;
}

static Effort plain_effort(const EffortMeter *meter, double instructions, double access_cycles,
                           double waiting) {
  const Algebra *a = algebra_of(meter);
  return (Effort){formula_number(a, instructions), formula_number(a, access_cycles),
                  formula_number(a, instructions * INSTRUCTION_LATENCY + waiting)};
}

static IndexSet own_indices(const Op *kernel) {
  return ((IndexSet)1 << op_inputs(kernel).count) - 1;
}

EffortMeter *effort_meter(Estimator *estimator, const Op *kernel) {
  Arena *arena = estimator->algebra.arena;
  EffortMeter *meter = ARENA_NEW(arena, EffortMeter);
  *meter = (EffortMeter){estimator, kernel, .unrolling = 1};
  meter->affine[0] = affine_analyse(arena, kernel->regions.at[0]);
  if (kernel->code == OP_SEGSCAN) {
    meter->affine[1] = affine_analyse(arena, scan_last_region(kernel));
  }
  meter->lanes = own_indices(kernel);
  return meter;
}

// The analysis that covers a region of the kernel, or null for its operator.
static const AffineAnalysis *analysis_of(const EffortMeter *meter, const Region *region) {
  while (region->parent && region->parent != meter->kernel) {
    region = region->parent->parent;
  }
  bool is_covered = region->parent && region != op_operator(meter->kernel);
  return is_covered ? &meter->affine[region != meter->kernel->regions.at[0]] : NULL;
}

IndexSet meter_indices(const EffortMeter *meter, Values indices) {
  const AffineAnalysis *analysis =
      indices.count > 0 ? analysis_of(meter, indices.at[0]->region) : NULL;
  return analysis ? affine_motion(analysis, indices).uses : 0;
}

// Accesses.

typedef struct {
  const Region *region; // Where it is made.
  Value *array;
  Motion motion;    // Of its address.
  Formula elements; // How many one access touches.
  bool is_written;
} Access;

typedef enum {
  IN_REGISTERS,
  IN_SHARED_MEMORY,
  ON_HEAP, // Where the arrays of a warp's threads are interleaved, if the host knows their sizes.
  IN_GLOBAL_MEMORY,
} Residency;

static Residency residency_of(const EffortMeter *meter, const Value *array) {
  if (!value_is_inside_op(array, meter->kernel)) {
    return IN_GLOBAL_MEMORY;
  }
  const Op *maker = value_region(array)->parent;
  while (!op_is_segop(maker)) {
    maker = maker->parent->parent;
  }
  if (op_is_team(maker)) {
    return IN_SHARED_MEMORY;
  }
  if (fits_registers(array->type)) {
    return IN_REGISTERS;
  }
  bool is_on_stage = meter->is_staged && !any_is_inside_op(array->type.sizes, meter->kernel);
  return is_on_stage ? IN_SHARED_MEMORY : ON_HEAP;
}

// The number of places that an access reaches, as the indices around it run, and how many of those
// indices it follows.
static Formula count_places(EffortMeter *meter, const Access *access, size_t *followed) {
  const Algebra *a = algebra_of(meter);
  Formula places = access->elements;
  for (const Region *region = access->region; region != meter->kernel->parent;
       region = region->parent->parent) {
    const Op *op = region->parent;
    size_t count = op_is_segop(op) ? op_inputs(op).count : op_is_loop(op);
    for (size_t i = 0; region != op_operator(op) && i < count; i++) {
      Values indices = op_is_loop(op) ? region->parameters : values_slice(region->parameters, i, 1);
      if (meter_indices(meter, indices) & access->motion.uses) {
        Formula length = op_is_loop(op) ? estimate_iterations(meter->estimator, op)
                                        : estimate_size(meter->estimator, op->operands.at[i]);
        places = formula_multiply(a, places, length);
        ++*followed;
      }
    }
  }
  return places;
}

static void add_footprint(EffortMeter *meter, const Value *array, Formula bytes, bool is_written) {
  const Algebra *a = algebra_of(meter);
  for (size_t i = 0; i < meter->footprints.count; i++) {
    Footprint *known = &meter->footprints.at[i];
    if (known->array == array && known->is_written == is_written) {
      known->bytes = formula_envelope(a, known->bytes, bytes);
      return;
    }
  }
  VECTOR_PUSH(a->arena, &meter->footprints, (Footprint){array, bytes, is_written});
}

// An access that follows more indices than the array has axes, or the data, comes back to the same
// places.
static void note_global_access(EffortMeter *meter, const Access *access, const Value *array) {
  const Algebra *a = algebra_of(meter);
  size_t followed = 0;
  Formula places = count_places(meter, access, &followed);
  bool is_gather = access->motion.uses != access->motion.direct;
  size_t each = is_gather ? SECTOR_BYTES : scalar_bytes(array->type.scalar);
  Formula bytes = formula_times(a, places, (double)each);
  if (is_gather || followed > value_rank(array)) {
    bytes = formula_min(a, bytes, estimate_bytes(meter->estimator, array));
  }
  add_footprint(meter, array, bytes, access->is_written);
}

// A team that comes back to the same places finds them in the L2.
static bool is_read_again(EffortMeter *meter, const Access *access, const Value *array) {
  size_t followed = 0;
  count_places(meter, access, &followed);
  return op_is_team(meter->kernel) && followed > value_rank(array);
}

// What a thread waits for. A read that walks along the thread's own row, or through a window that
// its neighbours overlap, finds most of its elements in a sector that it has had already.
static double read_latency(const EffortMeter *meter, const Access *access, bool is_coalesced) {
  IndexSet walks = access->motion.moves & ~access->motion.jumps;
  if (!(is_coalesced ? walks & ~own_indices(meter->kernel) & ~meter->lanes : walks)) {
    return DRAM_LATENCY;
  }
  return SHARED_LATENCY +
         DRAM_LATENCY * (double)scalar_bytes(access->array->type.scalar) / SECTOR_BYTES;
}

// The L1 takes a cycle for each line that a warp touches. Threads that each have a row of their own
// are at least a row apart.
static Formula scattered_cycles(const EffortMeter *meter, const Value *array, bool is_gather) {
  const Algebra *a = algebra_of(meter);
  Formula most = formula_number(a, WARP_SIZE);
  if (is_gather || value_rank(array) == 1) {
    return most;
  }
  Formula row = estimate_size(meter->estimator, value_size(array, value_rank(array) - 1));
  double share = (double)scalar_bytes(array->type.scalar) * WARP_SIZE / LINE_BYTES;
  return formula_min(a, formula_plus(a, formula_times(a, row, share), 1), most);
}

// Also raises `waiting` to the access's latency, since the reads of one body overlap.
static Effort measure_access(EffortMeter *meter, Access access, double *waiting) {
  const Algebra *a = algebra_of(meter);
  const Value *array = viewed_array(access.array);
  double bytes = (double)scalar_bytes(array->type.scalar) * WARP_SIZE;
  Effort effort =
      plain_effort(meter, ADDRESSING, bytes > BYTES_PER_CYCLE ? bytes / BYTES_PER_CYCLE : 1, 0);
  double latency = SHARED_LATENCY;
  switch (residency_of(meter, array)) {
  case IN_REGISTERS:
    return plain_effort(meter, 1, 0, 0);
  case IN_SHARED_MEMORY:
    effort.access_cycles = formula_number(a, 1);
    break;
  case ON_HEAP: {
    Formula threads = estimate_points(meter->estimator, op_inputs(meter->kernel));
    Formula own = estimate_bytes(meter->estimator, array);
    add_footprint(meter, array, formula_multiply(a, threads, own), access.is_written);
    if (any_is_inside_op(array->type.sizes, meter->kernel)) {
      effort.access_cycles = formula_number(a, WARP_SIZE);
    }
    latency = L2_LATENCY;
    break;
  }
  case IN_GLOBAL_MEMORY: {
    IndexSet gathering = access.motion.uses & ~access.motion.direct & meter->lanes;
    IndexSet moving = access.motion.moves & access.motion.direct & meter->lanes;
    bool is_coalesced = moving & ~access.motion.jumps;
    if (meter->rows && has_rows_moved(meter->rows, array, meter->is_staged)) {
      latency = meter->is_staged ? SHARED_LATENCY : DRAM_LATENCY;
    } else {
      if (!is_coalesced) {
        effort.access_cycles =
            moving || gathering ? scattered_cycles(meter, array, gathering) : formula_number(a, 1);
      }
      latency = read_latency(meter, &access, is_coalesced);
      latency = latency > L2_LATENCY && is_read_again(meter, &access, array) ? L2_LATENCY : latency;
    }
    note_global_access(meter, &access, array);
    break;
  }
  }
  if (!access.is_written && latency > *waiting) {
    *waiting = latency;
  }
  return effort;
}

static Access access_at(const EffortMeter *meter, const Op *op, Value *array, Values position) {
  const AffineAnalysis *analysis = analysis_of(meter, op->parent);
  Access access = {op->parent, array, .elements = formula_number(algebra_of(meter), 1)};
  access.motion = analysis ? address_motion(analysis, array, position) : (Motion){0};
  access.is_written = op->code != OP_INDEX;
  return access;
}

Effort effort_of_element(EffortMeter *meter, const Op *op, Value *array, bool is_written,
                         bool is_shared) {
  Access access = access_at(meter, op, array, NO_VALUES);
  access.elements = estimate_points(meter->estimator, array->type.sizes);
  access.is_written = is_written;
  // The copy's own index, along which neighbours are adjacent.
  IndexSet own = (IndexSet)1 << (sizeof(IndexSet) * 8 - 1);
  access.motion.uses |= own;
  access.motion.direct |= own;
  access.motion.moves |= own;
  IndexSet lanes = meter->lanes;
  meter->lanes = is_shared ? own : lanes;
  double waiting = 0;
  Effort effort = measure_access(meter, access, &waiting);
  meter->lanes = lanes;
  return effort_add(algebra_of(meter), effort,
                    plain_effort(meter, 0, 0, waiting / UNROLLED_ITERATIONS));
}

// Ops.

double count_instructions(const Op *op) {
  Scalar scalar = op->operands.at[0]->type.scalar;
  bool is_wide = scalar_bytes(scalar) == sizeof(uint64_t);
  if (scalar_is(scalar, CLASS_INTEGER) && op_has_trait(op, TRAIT_DIVIDES)) {
    return op->operands.at[1]->kind == VALUE_LITERAL || divides_index_by_size(op)
               ? DIVISION_BY_LITERAL
               : INTEGER_DIVISION;
  }
  double count = 0;
  if (op_calls_library(op)) {
    bool is_short = op->code == OP_EXP || op->code == OP_EXP2 || op->code == OP_RSQRT;
    count = is_short ? EXPONENTIAL : LIBRARY_CALL;
  } else if (op->code == OP_DIV || op->code == OP_FLOOR_DIV || op->code == OP_SQRT) {
    count = FLOAT_DIVISION;
  } else {
    return op_has_flag(op, FLAG_SUMMED) ? 0 : 1 + is_wide;
  }
  return is_wide ? count * F64_LIBRARY_FACTOR : count;
}

static Effort measure_region(EffortMeter *meter, const Region *region, double unrolling);

static double unrolling_of(const Region *body) {
  return region_weight(body) <= MAX_UNROLLED_WEIGHT ? UNROLLED_ITERATIONS : 1;
}

static Effort measure_copy(EffortMeter *meter, const Op *op, Value *to, Value *from) {
  const Algebra *a = algebra_of(meter);
  Effort each = effort_of_element(meter, op, from, false, false);
  each = effort_add(a, each, effort_of_element(meter, op, to, true, false));
  return effort_repeated(a, each, estimate_points(meter->estimator, from->type.sizes));
}

static Effort measure_put(EffortMeter *meter, const Op *put) {
  const Algebra *a = algebra_of(meter);
  Value *row = op_value(put, LABEL_VALUE);
  Value *whole = accumulator_scope(put->operands.at[0])->operands.at[0];
  Access access = access_at(meter, put, whole, op_group(put, LABEL_START));
  access.elements = estimate_points(meter->estimator, row->type.sizes);
  double waiting = 0;
  Effort each = effort_add(a, effort_of_element(meter, put, row, false, false),
                           measure_access(meter, access, &waiting));
  return effort_repeated(a, each, access.elements);
}

static Effort measure_loop(EffortMeter *meter, const Op *loop) {
  const Algebra *a = algebra_of(meter);
  Effort each = plain_effort(meter, BRANCHING, 0, 0);
  for (size_t i = 0; i < loop->regions.count; i++) {
    const Region *region = loop->regions.at[i];
    each = effort_add(
        a, each, measure_region(meter, region, loop->code == OP_FOR ? unrolling_of(region) : 1));
  }
  return effort_repeated(a, each, estimate_iterations(meter->estimator, loop));
}

Effort effort_of_iteration(EffortMeter *meter, const Op *segop) {
  double outer = meter->unrolling;
  meter->unrolling = unrolling_of(segop->regions.at[0]);
  Effort each = effort_of_point(meter, segop);
  meter->unrolling = outer;
  return effort_add(algebra_of(meter), each, plain_effort(meter, 1, 0, 0));
}

// A team that opens an accumulator keeps it in arrays of its own, which its `close` gives.
static Values contributed_arrays(const EffortMeter *meter, const Op *open) {
  bool is_teams_own =
      op_is_team(meter->kernel) && value_is_inside_op(open->results.at[0], meter->kernel);
  for (const Op *op = open; is_teams_own && op; op = op->next) {
    if (op->code == OP_CLOSE && accumulator_scope(op->operands.at[0]) == open) {
      return op->results;
    }
  }
  return op_inputs(open);
}

static Effort measure_contribution(EffortMeter *meter, const Op *op, double *waiting) {
  const Algebra *a = algebra_of(meter);
  const Op *open = accumulator_scope(op->operands.at[0]);
  Effort effort = plain_effort(meter, BRANCHING, 0, 0);
  Values arrays = contributed_arrays(meter, open);
  for (size_t i = 0; i < arrays.count; i++) {
    Access access = access_at(meter, op, arrays.at[i], op_group(op, LABEL_AT));
    access.elements =
        estimate_points(meter->estimator, op_group(op, LABEL_VALUES).at[i]->type.sizes);
    Effort each = measure_access(meter, access, waiting);
    effort = effort_add(a, effort, effort_repeated(a, each, access.elements));
  }
  // An atomic instruction is about as slow again as the access.
  return op_operator(open) ? effort_add(a, effort, effort) : effort;
}

static void count_heap_arrays(EffortMeter *meter, const Op *op) {
  bool allocates = op_is_kernel(op) || op->code == OP_COPY || op->code == OP_SCRATCH;
  for (size_t i = 0; i < op->results.count; i++) {
    const Value *result = op->results.at[i];
    if (value_is_array(result) &&
        (allocates || (op_is_loop(op) && !loop_updates_in_place(op, i)))) {
      meter->heap_arrays += residency_of(meter, result) == ON_HEAP;
    }
  }
}

static Effort measure_op(EffortMeter *meter, const Op *op, double *waiting) {
  const Algebra *a = algebra_of(meter);
  count_heap_arrays(meter, op);
  if (opcode_is_scalar(op->code)) {
    return plain_effort(meter, count_instructions(op), 0, 0);
  }
  if (op_is_segop(op)) {
    Effort each = effort_of_iteration(meter, op);
    return effort_repeated(a, each, estimate_points(meter->estimator, op_inputs(op)));
  }
  switch (op->code) {
  case OP_INDEX:
  case OP_UPDATE:
    return measure_access(meter, access_at(meter, op, op->operands.at[0], op_group(op, LABEL_AT)),
                          waiting);
  case OP_CONTRIBUTE:
    return measure_contribution(meter, op, waiting);
  case OP_COPY: {
    Effort effort = measure_copy(meter, op, op->results.at[0], op->operands.at[0]);
    bool is_free = meter->is_staged && is_copied_by_stage(meter->rows, op->results.at[0]);
    return is_free ? (Effort){0} : effort;
  }
  case OP_UPDATE_VIEW:
    return measure_copy(meter, op, op->operands.at[0], op_value(op, LABEL_VALUE));
  case OP_PUT:
    return is_lent_in_place(op) ? (Effort){0} : measure_put(meter, op);
  case OP_FOR:
  case OP_WHILE:
    return measure_loop(meter, op);
  case OP_IF: {
    Effort first = measure_region(meter, op->regions.at[0], meter->unrolling);
    Effort second = measure_region(meter, op->regions.at[1], meter->unrolling);
    return effort_add(a, effort_envelope(a, first, second), plain_effort(meter, BRANCHING, 0, 0));
  }
  case OP_CALL:
    return plain_effort(meter, (double)(region_weight(op->callee->body) % HEAVY_WEIGHT), 0, 0);
  case OP_SORT:
  case OP_TOPK:
    return effort_repeated(a, plain_effort(meter, HEAP_SORT, WARP_SIZE, L2_LATENCY),
                           estimate_points(meter->estimator, op->operands.at[0]->type.sizes));
  case OP_ARRAY:
    return plain_effort(meter, (double)op->operands.count, 0, 0);
  default:
    return plain_effort(meter, op_is_guard(op) ? BRANCHING : 0, 0, 0);
  }
}

Effort effort_of_op(EffortMeter *meter, const Op *op) {
  double waiting = 0;
  Effort effort = measure_op(meter, op, &waiting);
  return effort_add(algebra_of(meter), effort, plain_effort(meter, 0, 0, waiting));
}

static Effort measure_region(EffortMeter *meter, const Region *region, double unrolling) {
  const Algebra *a = algebra_of(meter);
  Effort effort = {0};
  double waiting = 0;
  FOR_EACH_OP (op, region) {
    effort = effort_add(a, effort, measure_op(meter, op, &waiting));
  }
  return effort_add(a, effort, plain_effort(meter, 0, 0, waiting / unrolling));
}

// Points.

// A point stores a scalar beside those of its neighbours, and a row in a stretch of its own.
static Effort measure_yield(EffortMeter *meter, const Region *region, Value *result) {
  const Op *segop = region->parent;
  size_t rank = op_inputs(segop).count;
  Values row = values_drop(result->type.sizes, rank);
  Access access = {region, result, .elements = estimate_points(meter->estimator, row),
                   .is_written = true};
  IndexSet indices = meter_indices(meter, values_slice(region->parameters, 0, rank));
  IndexSet last = meter_indices(meter, values_slice(region->parameters, rank - 1, 1));
  access.motion = (Motion){indices, indices, indices, row.count > 0 ? indices : indices & ~last};
  double waiting = 0;
  return effort_repeated(algebra_of(meter), measure_access(meter, access, &waiting),
                         access.elements);
}

Effort effort_of_allocations(const EffortMeter *meter) {
  double count = (double)meter->heap_arrays;
  return plain_effort(meter, 0, count * ALLOCATION_CYCLES, count * DRAM_LATENCY);
}

Effort effort_of_operator(EffortMeter *meter, const Op *segop) {
  return op_operator(segop) ? measure_region(meter, op_operator(segop), 1) : (Effort){0};
}

Effort effort_of_point(EffortMeter *meter, const Op *segop) {
  const Algebra *a = algebra_of(meter);
  const Region *last = segop->code == OP_SEGSCAN ? scan_last_region(segop) : segop->regions.at[0];
  Effort effort = measure_region(meter, segop->regions.at[0], meter->unrolling);
  effort = effort_add(a, effort, effort_of_operator(meter, segop));
  if (segop->code == OP_SEGSCAN) {
    effort = effort_add(a, effort, measure_region(meter, last, meter->unrolling));
  }
  for (size_t i = reduction_count(segop); i < segop->results.count; i++) {
    if (value_is_array(segop->results.at[i])) {
      effort = effort_add(a, effort, measure_yield(meter, last, segop->results.at[i]));
    }
  }
  return effort;
}
