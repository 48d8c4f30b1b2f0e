// What each op of a source program costs on an ideal machine, given what its regions have cost.
#include "ir/interpret/machine.h"

static uint64_t greater(uint64_t first, uint64_t second) {
  return first > second ? first : second;
}

void cost_append(IdealCost *cost, IdealCost next) {
  cost->work += next.work;
  cost->depth += next.depth;
  cost->steps += next.steps;
  cost->sorts += next.sorts;
  cost->widest = greater(cost->widest, next.widest);
}

static uint64_t axis_size(const Machine *machine, const Value *array, size_t axis) {
  return machine->slots[value_size(array, axis)->id].bits;
}

static uint64_t element_count(const Machine *machine, const Value *value) {
  uint64_t count = 1;
  for (size_t axis = 0; axis < value_rank(value); axis++) {
    count *= axis_size(machine, value, axis);
  }
  return count;
}

static Moment *moment_new(Machine *machine) {
  Moment *moment = ARENA_NEW(&machine->arena, Moment);
  moment->reached.arena = &machine->arena;
  return moment;
}

RegionRuns region_runs_begin(Machine *machine, const Op *op) {
  if (!op) {
    return (RegionRuns){.moment = moment_new(machine)};
  }
  Map *reached = &machine->runs->moment->reached;
  RegionRuns runs = {.moment = map_get(reached, op)};
  runs.are_turns =
      op->code == OP_FOR || op->code == OP_WHILE || op->attributes.flags & FLAG_SEQUENTIAL_OUTER;
  if (!runs.moment) {
    runs.is_first = true;
    runs.moment = moment_new(machine);
    map_put(reached, op, runs.moment);
  }
  return runs;
}

// Whether the region made the array without storing its elements.
static bool is_unstored(const Value *value, const Region *region) {
  if (!value_is_array(value) || !value->op || value->op->parent != region) {
    return false;
  }
  switch (value->op->code) {
  case OP_COERCE:
    return is_unstored(value->op->operands.at[0], region);
  case OP_BROADCAST:
  case OP_EXPAND:
  case OP_FULL:
  case OP_INDEX:
  case OP_IOTA:
  case OP_SLICE:
  case OP_TRANSPOSE:
  case OP_VIEW:
    return true;
  default:
    return false;
  }
}

void region_runs_add(Machine *machine, const Region *region, IdealCost run) {
  RegionRuns *runs = machine->runs;
  // What a map, a branch or a loop yields must be stored, which is a copy.
  for (size_t i = 0; region->parent && i < region->yields.count; i++) {
    const Value *yielded = region->yields.at[i];
    if (is_unstored(yielded, region)) {
      uint64_t work = element_count(machine, yielded);
      bool is_first = set_add(&runs->moment->reached, yielded);
      cost_append(&run, (IdealCost){.work = work, .depth = 1, .steps = is_first, .widest = work});
    }
  }
  cost_append(&runs->total, run);
  runs->most_work = greater(runs->most_work, run.work);
  runs->most_depth = greater(runs->most_depth, run.depth);
  if (runs->are_turns) {
    if (!runs->moment->next) {
      runs->moment->next = moment_new(machine);
    }
    runs->moment = runs->moment->next;
  }
}

// The height of a binary tree with that many leaves.
static uint64_t tree_height(uint64_t leaves) {
  return leaves > 1 ? 64 - (uint64_t)__builtin_clzll(leaves - 1) : 0;
}

// An op, apart from what its regions do.
typedef struct {
  uint64_t work;
  uint64_t depth;
  uint64_t rounds; // How many runs of its regions wait for each other, if not all of them.
  enum {
    KIND_SEQUENCE,
    KIND_STEP,
    KIND_SORT
  } kind;
} OwnCost;

static OwnCost parallel_step(uint64_t work, uint64_t depth, uint64_t rounds) {
  return (OwnCost){work, depth, rounds, KIND_STEP};
}

static OwnCost own_cost(const Machine *machine, const Op *op) {
  switch (op->code) {
  case OP_MAP:
    return parallel_step(axis_size(machine, op->operands.at[0], 0), 1, 1);
  case OP_FLAT_MAP:
  case OP_FILTER: {
    // A scan finds where each row's results go.
    uint64_t length = axis_size(machine, op->operands.at[0], 0);
    uint64_t work = length + element_count(machine, op->results.at[0]);
    return parallel_step(work, 1 + tree_height(length), 1);
  }
  case OP_REDUCE:
  case OP_SCAN: {
    uint64_t length = axis_size(machine, op->operands.at[0], 0);
    return parallel_step(length, 1, tree_height(length + 1));
  }
  case OP_SCATTER:
  case OP_HIST: {
    const Value *values = op_group(op, LABEL_VALUES).at[0];
    uint64_t rounds = tree_height(axis_size(machine, values, 0) + 1);
    return parallel_step(element_count(machine, values), 1, rounds);
  }
  case OP_SORT:
  case OP_TOPK: {
    const Value *keys = op->operands.at[0];
    uint64_t height = greater(1, tree_height(axis_size(machine, keys, value_rank(keys) - 1)));
    return (OwnCost){element_count(machine, keys) * height, height, 0, KIND_SORT};
  }
  case OP_UPDATE:
  case OP_UPDATE_VIEW:
    return parallel_step(element_count(machine, op_value(op, LABEL_VALUE)), 1, 0);
  case OP_ARRAY:
  case OP_CONCAT:
  case OP_COPY:
  case OP_PAD:
  case OP_RESHAPE:
    return parallel_step(element_count(machine, op->results.at[0]), 1, 0);
  default:
    // Among these are views, `iota` and `full`, whose elements need not be stored.
    return (OwnCost){1, 1, 0, KIND_SEQUENCE};
  }
}

IdealCost op_ideal_cost(const Machine *machine, const Op *op, const RegionRuns *runs) {
  OwnCost own = own_cost(machine, op);
  uint64_t work = own.work + runs->total.work;
  unsigned flags = op->attributes.flags;
  if (flags & FLAG_SEQUENTIAL) {
    return (IdealCost){.work = work, .depth = work};
  }
  if (own.kind == KIND_SEQUENCE || flags & FLAG_SEQUENTIAL_OUTER) {
    IdealCost cost = {.work = own.work, .depth = own.work};
    cost_append(&cost, runs->total);
    return cost;
  }
  IdealCost inner = runs->total;
  inner.depth = runs->most_depth;
  if (flags & FLAG_SEQUENTIAL_INNER) {
    inner = (IdealCost){.depth = runs->most_work};
  }
  return (IdealCost){.work = work,
                     .depth = own.depth + own.rounds * inner.depth,
                     .steps = inner.steps + (runs->is_first && own.kind == KIND_STEP),
                     .sorts = inner.sorts + (runs->is_first && own.kind == KIND_SORT),
                     .widest = greater(own.work, inner.widest)};
}
