// What the parts of the interpreter share.
//
// plan.c turns each region into a block of steps, and finds where each array is last used. Calls
// never form a cycle, so nothing is ever running twice: every value has one slot, and every step
// and block has its own room for what goes in and out. A cell that holds an array owns a reference
// to it. An array is moved out of its slot at its last use, which is how an update can tell that it
// may work in place.
#ifndef HEDDLE_IR_INTERPRET_MACHINE_H
#define HEDDLE_IR_INTERPRET_MACHINE_H

#include "ir/interpret.h"
#include "ir/interpret/array.h"
#include "ir/typing.h"

typedef struct RunStep RunStep;

typedef union {
  uint64_t bits;
  int64_t integer; // For an i64.
  StridedArray *array;
  RunStep *scope; // For an accumulator: the step whose first operands are its destinations.
} Cell;

typedef enum {
  USE_SCALAR,
  USE_SHARE, // An array that is used again later, and so gains a reference.
  USE_MOVE,  // The last use of an array, which takes the reference out of its slot.
} UseKind;

typedef struct {
  uint32_t slot;
  UseKind kind;
} SlotUse;

// A region that is ready to run: a step for each op.
typedef struct {
  const Region *region;
  Cell *arguments;
  Values unused; // Arrays to release on entry.
  RunStep *steps;
  size_t step_count;
  SlotUse *yield_uses;
  Cell *yields;
} RunBlock;

struct RunStep {
  const Op *op;
  Opcode code;
  bool is_scalar;
  Scalar from; // For a scalar op, the types of the first operand and of the result,
  Scalar to;
  uint32_t result_slot; // and where the result goes.
  SlotUse *uses;
  Cell *operands;
  Cell *results;
  RunBlock **blocks; // For a call, the callee's body.
  Typing *typing;
  Values dying; // Arrays to release afterwards.
};

// A point in a run, which all elements of the parallel ops around it share. It tells apart calls
// and the iterations of loops.
typedef struct Moment {
  Map reached;         // From each op that some element has run here to the moment inside that op.
  struct Moment *next; // The next iteration.
} Moment;

// What the runs of an op's regions have cost so far.
typedef struct {
  Moment *moment;
  bool is_first;  // No other element has run the op at the same moment.
  bool are_turns; // Each run waits for the one before.
  IdealCost total;
  uint64_t most_work; // In any one run.
  uint64_t most_depth;
} RegionRuns;

typedef struct {
  Arena arena;
  ArrayHeap heap;
  Cell *slots;
  // For shapes.c: a scalar is unknown if it is marked with the current round.
  uint64_t *unknown_in_round;
  uint64_t round;
  RegionRuns *runs; // Those of the innermost op that is running. Null unless costs are counted.
} Machine;

// plan.c
RunBlock *plan_function(Machine *machine, const Function *function);

// cell.c

// Reports a broken rule. It is the program's fault at the source level and in an unchecked op, and
// otherwise that of the pass that lost the check.
_Noreturn void step_fail(Machine *machine, const RunStep *step, const char *format, ...)
    PRINTF_LIKE(3);
void expect_equal_sizes(Machine *machine, const RunStep *step, int64_t expected, int64_t actual);
void expect_sizes_not_negative(Machine *machine, const RunStep *step, const int64_t *sizes,
                               size_t rank);
// Such as "[2][3]".
const char *describe_sizes(Machine *machine, const int64_t *sizes, size_t rank);
const char *describe_scalar(Machine *machine, Scalar scalar, uint64_t bits);

// The operands after a label, or null if there are none.
Cell *step_group(const RunStep *step, Label label);
// Reads the i64 operands after a label, and returns how many there are.
size_t step_integers(const RunStep *step, Label label, int64_t integers[static MAX_RANK]);

Cell cell_share(const Value *value, Cell cell);
// Moves out what a cell holds.
Cell cell_take(Cell *cell);
void cells_release(Machine *machine, Values values, Cell *cells);
// An array of the value's type, all of whose sizes are in scope.
StridedArray *zeros_like(Machine *machine, const RunStep *step, const Value *value);

// An element or a row of an array: what is left of it at some leading positions.
typedef struct {
  StridedArray *array;
  char *data;
  size_t rank;
} ArrayPlace;

ArrayPlace place_of(StridedArray *array);
ArrayPlace place_at(ArrayPlace place, int64_t position);
Cell place_read(Machine *machine, ArrayPlace place);
// Checks that a row has the place's sizes. The cell keeps its reference.
void place_write(Machine *machine, const RunStep *step, ArrayPlace place, Cell cell);

// count.c

void cost_append(IdealCost *cost, IdealCost next);
// For an op that is about to run, or with no op for the entry.
RegionRuns region_runs_begin(Machine *machine, const Op *op);
// Adds a run that has just ended to the machine's `runs`.
void region_runs_add(Machine *machine, const Region *region, IdealCost run);
// For an op that has just run.
IdealCost op_ideal_cost(const Machine *machine, const Op *op, const RegionRuns *runs);

// run.c

// Binds the block's arguments, runs it, and returns its yields. Both pass their references on.
Cell *block_run(Machine *machine, const RunStep *step, RunBlock *block);
size_t match_arm(const Op *match, uint64_t bits);

// The rest of the ops. Each takes the step's operands, and fills in its results.
void run_view_op(Machine *machine, RunStep *step);
void run_array_op(Machine *machine, RunStep *step);
void run_ordering_op(Machine *machine, RunStep *step);
void run_flat_map(Machine *machine, RunStep *step);
void run_parallel_op(Machine *machine, RunStep *step);
void run_accumulator_op(Machine *machine, RunStep *step);

// views.c

typedef struct {
  int64_t start;
  int64_t count;
  int64_t step;
} SliceRange;

// The positions that a slice picks along an axis, given its operands' slots. A step of 0 counts
// as 1.
SliceRange slice_range(const Machine *machine, const Op *slice, int64_t size);
// The view that `view` or `take` gives, or that `update_view` or `put` replaces.
StridedArray *window_view(Machine *machine, const RunStep *step, const int64_t *sizes, size_t rank);
// Overwrites that view with the step's value.
void write_window(Machine *machine, const RunStep *step);
// A view with the sizes, which repeats unit axes and adds leading ones.
StridedArray *stretch(Machine *machine, const Value *value, Cell cell, const int64_t *sizes,
                      size_t rank);

// arrays.c

// Makes one of the first operands safe to write to, without disturbing the others.
StridedArray *claim_destination(Machine *machine, RunStep *step, size_t position);
// The size of an axis after padding, or -1 if there can be no such size.
int64_t padded_size(int64_t size, int64_t before, int64_t after);

// shapes.c

// Gives a value to each size that the results of a map own, without running its body.
void find_sizes_of_empty_map(Machine *machine, const Op *map);

#endif
