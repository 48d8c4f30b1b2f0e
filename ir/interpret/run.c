// The interpreter's main loop, with control flow, calls and the way in from the host.
#include "ir/hardware.h"
#include "ir/interpret.h"

#include "ir/interpret/machine.h"
#include "ir/scalar.h"
#include "support/text.h"

#include <inttypes.h>

static void gather(Machine *machine, const SlotUse *uses, size_t count, Cell *cells) {
  for (size_t i = 0; i < count; i++) {
    Cell *slot = &machine->slots[uses[i].slot];
    cells[i] = *slot;
    if (uses[i].kind == USE_SHARE) {
      array_retain(slot->array);
    } else if (uses[i].kind == USE_MOVE) {
      slot->array = NULL;
    }
  }
}

// Fails unless a size is the declared one. The step is null for the entry's own arguments and
// results, which are checked at every level.
static void expect_declared_size(Machine *machine, const RunStep *step, const Function *entry,
                                 int64_t declared, int64_t actual) {
  if (step) {
    expect_equal_sizes(machine, step, declared, actual);
  } else if (declared != actual) {
    trap_raise(machine->arena.trap, STATUS_FAILED, entry->attributes.location,
               "%s: sizes differ: %" PRId64 " and %" PRId64, entry->name, declared, actual);
  }
}

// Sets the sizes that the array owns, and checks the others.
static void bind_sizes(Machine *machine, const RunStep *step, const Function *function,
                       const Value *value, const StridedArray *array) {
  for (size_t axis = 0; axis < array->rank; axis++) {
    Cell *slot = &machine->slots[value_size(value, axis)->id];
    if (value_owns_size(value, axis)) {
      slot->integer = array->axes[axis].size;
    } else {
      expect_declared_size(machine, step, function, slot->integer, array->axes[axis].size);
    }
  }
}

static void bind(Machine *machine, const RunStep *step, const Function *function, Values values,
                 const Cell *cells) {
  for (size_t i = 0; i < values.count; i++) {
    machine->slots[values.at[i]->id] = cells[i];
    if (value_is_array(values.at[i])) {
      bind_sizes(machine, step, function, values.at[i], cells[i].array);
    }
  }
}

static void release_slots(Machine *machine, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    array_release(&machine->heap, cell_take(&machine->slots[arrays.at[i]->id]).array);
  }
}

static void move_cells(Cell *to, Cell *from, size_t count) {
  for (size_t i = 0; i < count; i++) {
    to[i] = from[i];
    from[i].array = NULL;
  }
}

static void run_arm(Machine *machine, RunStep *step, size_t arm) {
  move_cells(step->results, block_run(machine, step, step->blocks[arm]), step->op->results.count);
}

size_t match_arm(const Op *match, uint64_t bits) {
  Values cases = op_group(match, LABEL_CASES);
  size_t arm = 0;
  while (arm < cases.count && cases.at[arm]->bits != bits) {
    arm++;
  }
  return arm;
}

static void run_for(Machine *machine, RunStep *step) {
  Scalar counter = step->op->operands.at[0]->type.scalar;
  uint64_t count = step->operands[0].bits;
  if (scalar_is(counter, CLASS_SIGNED) && scalar_to_integer(counter, count) < 0) {
    count = 0;
  }
  RunBlock *body = step->blocks[0];
  size_t width = step->op->results.count;
  Cell *carried = step->operands + 1;
  for (uint64_t i = 0; i < count; i++) {
    body->arguments[0].bits = i;
    move_cells(body->arguments + 1, carried, width);
    carried = block_run(machine, step, body);
  }
  move_cells(step->results, carried, width);
}

static void run_while(Machine *machine, RunStep *step) {
  RunBlock *condition = step->blocks[0];
  RunBlock *body = step->blocks[1];
  Values results = step->op->results;
  Cell *carried = step->operands;
  for (;;) {
    for (size_t i = 0; i < results.count; i++) {
      condition->arguments[i] = cell_share(results.at[i], carried[i]);
    }
    if (!block_run(machine, step, condition)->bits) {
      break;
    }
    move_cells(body->arguments, carried, results.count);
    carried = block_run(machine, step, body);
  }
  move_cells(step->results, carried, results.count);
}

static Cell *run_function(Machine *machine, const RunStep *call, RunBlock *body) {
  const Function *function = body->region->function;
  Cell *results = block_run(machine, call, body);
  bind(machine, call, function, function->results, results);
  return results;
}

static void run_call(Machine *machine, RunStep *step) {
  RunBlock *body = step->blocks[0];
  move_cells(body->arguments, step->operands, step->op->operands.count);
  move_cells(step->results, run_function(machine, step, body), step->op->results.count);
}

static _Noreturn void fail_assertion(Machine *machine, const RunStep *step) {
  Values parts = op_group(step->op, LABEL_MESSAGE);
  const Cell *cells = step_group(step, LABEL_MESSAGE);
  Text message = {.arena = &machine->arena};
  for (size_t i = 0; i < parts.count; i++) {
    const Value *part = parts.at[i];
    bool is_string = part->kind == VALUE_STRING;
    text_append(&message, is_string ? part->name
                                    : describe_scalar(machine, part->type.scalar, cells[i].bits));
  }
  trap_raise(machine->arena.trap, STATUS_FAILED, step->op->attributes.location, "%s",
             parts.count > 0 ? text_string(&message) : "assertion failed");
}

static void dispatch(Machine *machine, RunStep *step) {
  switch (step->code) {
  case OP_IF:
    run_arm(machine, step, step->operands[0].bits ? 0 : 1);
    break;
  case OP_TOGETHER:
    run_arm(machine, step, 0);
    break;
  case OP_MATCH:
    run_arm(machine, step, match_arm(step->op, step->operands[0].bits));
    break;
  case OP_FOR:
    run_for(machine, step);
    break;
  case OP_WHILE:
    run_while(machine, step);
    break;
  case OP_CALL:
    run_call(machine, step);
    break;
  case OP_ASSERT:
  case OP_CHECK:
    if (!step->operands[0].bits && !op_has_flag(step->op, FLAG_QUIET)) {
      fail_assertion(machine, step);
    }
    break;
  case OP_MULTIPROCESSORS:
    step->results[0] = (Cell){.integer = NOMINAL_MULTIPROCESSORS};
    break;
  case OP_SHARED_LIMIT:
    step->results[0] = (Cell){.integer = NOMINAL_SHARED_LIMIT};
    break;
  case OP_TUNING:
  case OP_OPAQUE:
  case OP_COERCE:
    move_cells(step->results, step->operands, 1);
    break;
  case OP_VIEW:
  case OP_TRANSPOSE:
  case OP_SLICE:
  case OP_RESHAPE:
  case OP_EXPAND:
  case OP_BROADCAST:
    run_view_op(machine, step);
    break;
  case OP_SIZE:
  case OP_INDEX:
  case OP_UPDATE:
  case OP_UPDATE_VIEW:
  case OP_IOTA:
  case OP_FULL:
  case OP_ARRAY:
  case OP_SCRATCH:
  case OP_COPY:
  case OP_CONCAT:
  case OP_PAD:
    run_array_op(machine, step);
    break;
  case OP_TOPK:
  case OP_SORT:
    run_ordering_op(machine, step);
    break;
  case OP_FLAT_MAP:
    run_flat_map(machine, step);
    break;
  case OP_MAP:
  case OP_FILTER:
  case OP_REDUCE:
  case OP_SCAN:
  case OP_STREAM:
  case OP_SEGMAP:
  case OP_SEGREDUCE:
  case OP_SEGSCAN:
  case OP_SEGFILTER:
    run_parallel_op(machine, step);
    break;
  case OP_SCATTER:
  case OP_HIST:
  case OP_ACCUMULATE:
  case OP_OPEN:
  case OP_CONTRIBUTE:
  case OP_TAKE:
  case OP_PUT:
  case OP_CLOSE:
    run_accumulator_op(machine, step);
    break;
  default:
    trap_raise(machine->arena.trap, STATUS_INTERNAL, step->op->attributes.location,
               "%s cannot be interpreted", op_name(step->op));
  }
}

static void run_step(Machine *machine, RunStep *step) {
  const Op *op = step->op;
  for (size_t i = 0; i < step->typing->agreements.count; i++) {
    Agreement sizes = step->typing->agreements.at[i];
    expect_equal_sizes(machine, step, machine->slots[sizes.expected->id].integer,
                       machine->slots[sizes.actual->id].integer);
  }
  gather(machine, step->uses, op->operands.count, step->operands);
  dispatch(machine, step);
  // An accumulator keeps its operands until it is closed.
  if (step->code != OP_OPEN) {
    cells_release(machine, op->operands, step->operands);
  }
  bind(machine, step, NULL, op->results, step->results);
  release_slots(machine, step->dying);
}

static inline void run_scalar_step(Machine *machine, const RunStep *step) {
  uint64_t operands[3];
  for (size_t i = 0; i < step->op->operands.count; i++) {
    operands[i] = machine->slots[step->uses[i].slot].bits;
  }
  uint64_t *result = &machine->slots[step->result_slot].bits;
  if (!scalar_evaluate(step->code, step->from, step->to, operands, result)) {
    step_fail(machine, step, "division by zero");
  }
}

static void run_steps(Machine *machine, RunBlock *block) {
  for (size_t i = 0; i < block->step_count; i++) {
    if (block->steps[i].is_scalar) {
      run_scalar_step(machine, &block->steps[i]);
    } else {
      run_step(machine, &block->steps[i]);
    }
  }
}

static void run_and_count_steps(Machine *machine, RunBlock *block) {
  RegionRuns *outer = machine->runs;
  IdealCost cost = {0};
  for (RunStep *step = block->steps; step < block->steps + block->step_count; step++) {
    if (step->is_scalar) {
      run_scalar_step(machine, step);
      cost.work++;
      cost.depth++;
    } else {
      RegionRuns runs = region_runs_begin(machine, step->op);
      machine->runs = &runs;
      run_step(machine, step);
      machine->runs = outer;
      cost_append(&cost, op_ideal_cost(machine, step->op, &runs));
      cost.widest = step->code == OP_OPAQUE ? 0 : cost.widest;
    }
  }
  region_runs_add(machine, block->region, cost);
}

Cell *block_run(Machine *machine, const RunStep *step, RunBlock *block) {
  const Region *region = block->region;
  bind(machine, step, region->function, region->parameters, block->arguments);
  release_slots(machine, block->unused);
  if (machine->runs) {
    run_and_count_steps(machine, block);
  } else {
    run_steps(machine, block);
  }
  gather(machine, block->yield_uses, region->yields.count, block->yields);
  return block->yields;
}

static Cell import_value(Machine *machine, HostValue value) {
  if (value.rank == 0) {
    return (Cell){.bits = element_load(value.data, scalar_bytes(value.scalar))};
  }
  return (Cell){
      .array = array_borrow(&machine->heap, value.scalar, value.sizes, value.rank, value.data)};
}

static HostValue export_value(Machine *machine, Arena *arena, const Value *declared, Cell cell) {
  HostValue value = {.scalar = declared->type.scalar, .rank = value_rank(declared)};
  value.sizes = ARENA_ARRAY(arena, int64_t, value.rank);
  if (value.rank > 0) {
    array_sizes(cell.array, value.sizes);
  }
  int64_t count = 0;
  bool fits = count_elements(value.sizes, value.rank, &count);
  value.data = arena_allocate(arena, fits ? (size_t)count : SIZE_MAX, scalar_bytes(value.scalar));
  StridedArray *target =
      array_borrow(&machine->heap, value.scalar, value.sizes, value.rank, value.data);
  place_write(machine, NULL, place_of(target), cell);
  array_release(&machine->heap, target);
  return value;
}

typedef struct {
  Machine machine;
  Arena *arena;
  const Function *function;
  const HostValue *arguments;
  HostValue *results;
} InterpretedCall;

static void run_entry(void *data) {
  InterpretedCall *call = data;
  Machine *machine = &call->machine;
  const Function *function = call->function;
  RunBlock *body = plan_function(machine, function);
  if (machine->runs) {
    *machine->runs = region_runs_begin(machine, NULL);
  }
  for (size_t i = 0; i < function->body->parameters.count; i++) {
    body->arguments[i] = import_value(machine, call->arguments[i]);
  }
  Cell *results = run_function(machine, NULL, body);
  for (size_t i = 0; i < function->results.count; i++) {
    call->results[i] = export_value(machine, call->arena, function->results.at[i], results[i]);
  }
  cells_release(machine, function->results, results);
  INVARIANT(call->arena->trap, !machine->heap.first);
}

static void call_entry(Arena *arena, const Function *function, const HostValue *arguments,
                       HostValue *results, RegionRuns *runs) {
  Machine machine = {.arena.trap = arena->trap, .heap.trap = arena->trap, .runs = runs};
  InterpretedCall call = {machine, arena, function, arguments, results};
  Status status = trap_run(arena->trap, run_entry, &call);
  heap_free(&call.machine.heap);
  arena_free(&call.machine.arena);
  if (status != STATUS_OK) {
    trap_raise_again(arena->trap);
  }
}

void interpret(Arena *arena, const Function *function, const HostValue *arguments,
               HostValue *results) {
  call_entry(arena, function, arguments, results, NULL);
}

IdealCost interpret_and_count(Arena *arena, const Function *function, const HostValue *arguments,
                              HostValue *results) {
  RegionRuns runs = {0};
  call_entry(arena, function, arguments, results, &runs);
  return runs.total;
}
