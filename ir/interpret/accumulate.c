// Scatters, histograms and accumulators. Each owns its destinations, which are its first operands,
// while contributions are applied to them in program order.
#include "ir/interpret/machine.h"

static size_t destination_count(const RunStep *scope) {
  return op_inputs(scope->op).count;
}

static void claim_destinations(Machine *machine, RunStep *scope) {
  for (size_t i = 0; i < destination_count(scope); i++) {
    claim_destination(machine, scope, i);
  }
}

static void take_destinations(RunStep *scope, Cell *results) {
  for (size_t i = 0; i < destination_count(scope); i++) {
    results[i] = cell_take(&scope->operands[i]);
  }
}

typedef struct {
  int64_t positions[MAX_RANK];
  size_t rank;
  Cell *values; // One for each destination.
} BinUpdate;

// Returns whether the contribution is in range.
static bool find_place(StridedArray *destination, const BinUpdate *contribution,
                       ArrayPlace *place) {
  *place = place_of(destination);
  for (size_t axis = 0; axis < contribution->rank; axis++) {
    int64_t position = contribution->positions[axis];
    if (position < 0 || position >= destination->axes[axis].size) {
      return false;
    }
    *place = place_at(*place, position);
  }
  return true;
}

static void overwrite(Machine *machine, const RunStep *scope, const BinUpdate *contribution) {
  for (size_t i = 0; i < destination_count(scope); i++) {
    ArrayPlace place;
    if (find_place(scope->operands[i].array, contribution, &place)) {
      place_write(machine, scope, place, contribution->values[i]);
    }
  }
}

// Combines a contribution with what its bin holds. The operator gets copies of the old rows, since
// what it yields is written over them.
static void combine(Machine *machine, const RunStep *scope, BinUpdate contribution) {
  RunBlock *block = scope->blocks[scope->op->regions.count - 1];
  Values yields = block->region->yields;
  size_t index_count = block->region->parameters.count - 2 * yields.count;
  Cell *old = block->arguments + index_count;
  for (size_t i = 0; i < yields.count; i++) {
    // The destinations agree on their leading sizes, so only the first can be out of range.
    ArrayPlace place;
    if (!find_place(scope->operands[i].array, &contribution, &place)) {
      return;
    }
    old[i] = place_read(machine, place);
    if (place.rank > 0) {
      old[i].array = array_make_private(&machine->heap, old[i].array);
    }
    old[yields.count + i] = cell_share(yields.at[i], contribution.values[i]);
  }
  for (size_t axis = 0; axis < index_count; axis++) {
    block->arguments[axis].integer = contribution.positions[axis];
  }
  contribution.values = block_run(machine, scope, block);
  overwrite(machine, scope, &contribution);
  cells_release(machine, yields, contribution.values);
}

static void apply(Machine *machine, const RunStep *scope, const BinUpdate *contribution) {
  if (op_operator(scope->op)) {
    combine(machine, scope, *contribution);
  } else {
    overwrite(machine, scope, contribution);
  }
}

static void run_contribute(Machine *machine, const RunStep *step) {
  Values indices = op_group(step->op, LABEL_AT);
  const Cell *cells = step_group(step, LABEL_AT);
  BinUpdate contribution = {.rank = indices.count, .values = step_group(step, LABEL_VALUES)};
  for (size_t axis = 0; axis < indices.count; axis++) {
    contribution.positions[axis] =
        scalar_to_integer(indices.at[axis]->type.scalar, cells[axis].bits);
  }
  apply(machine, step->operands[0].scope, &contribution);
}

// Until the end, the step's results hold the current row of each array of values.
static void run_scatter_or_hist(Machine *machine, RunStep *step) {
  Values indices = op_group(step->op, LABEL_AT);
  const Cell *index_arrays = step_group(step, LABEL_AT);
  const Cell *value_arrays = step_group(step, LABEL_VALUES);
  size_t width = destination_count(step);
  BinUpdate contribution = {.rank = indices.count, .values = step->results};
  claim_destinations(machine, step);
  for (int64_t i = 0; i < index_arrays[0].array->axes[0].size; i++) {
    for (size_t axis = 0; axis < indices.count; axis++) {
      Cell index = place_read(machine, place_at(place_of(index_arrays[axis].array), i));
      contribution.positions[axis] = scalar_to_integer(indices.at[axis]->type.scalar, index.bits);
    }
    for (size_t k = 0; k < width; k++) {
      contribution.values[k] = place_read(machine, place_at(place_of(value_arrays[k].array), i));
    }
    apply(machine, step, &contribution);
    for (size_t k = 0; k < width; k++) {
      if (value_arrays[k].array->rank > 1) {
        array_release(&machine->heap, contribution.values[k].array);
      }
    }
  }
  take_destinations(step, step->results);
}

static void run_accumulate(Machine *machine, RunStep *step) {
  RunBlock *body = step->blocks[0];
  claim_destinations(machine, step);
  body->arguments[0].scope = step;
  const Cell *yields = block_run(machine, step, body);
  take_destinations(step, step->results);
  for (size_t i = 0; i < body->region->yields.count; i++) {
    step->results[destination_count(step) + i] = yields[i];
  }
}

// The accumulator shares the storage, so this makes a copy.
static void run_take(Machine *machine, RunStep *step) {
  int64_t sizes[MAX_RANK];
  size_t rank = step_integers(step, LABEL_SHAPE, sizes);
  step->results[0].array =
      array_make_private(&machine->heap, window_view(machine, step, sizes, rank));
}

static void run_close(Machine *machine, RunStep *step) {
  RunStep *open = step->operands[0].scope;
  take_destinations(open, step->results);
  cells_release(machine, open->op->operands, open->operands);
}

void run_accumulator_op(Machine *machine, RunStep *step) {
  switch (step->code) {
  case OP_CONTRIBUTE:
    run_contribute(machine, step);
    break;
  case OP_ACCUMULATE:
    run_accumulate(machine, step);
    break;
  case OP_OPEN:
    claim_destinations(machine, step);
    step->results[0].scope = step;
    break;
  case OP_TAKE:
    run_take(machine, step);
    break;
  case OP_PUT:
    write_window(machine, step);
    break;
  case OP_CLOSE:
    run_close(machine, step);
    break;
  default:
    run_scatter_or_hist(machine, step);
  }
}
