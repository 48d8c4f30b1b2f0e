// The cost model: what the target is like, and how long it takes for a launch. Every choice between
// ways to run something compares these costs.
//
// A launch is bound by the slowest of three things. Its *traffic* is the bytes that DRAM moves. Its
// *work* is the cycles for which it keeps multiprocessors busy, issuing instructions or accessing
// their L1 and shared memory. Its *depth* is the cycles that a block takes with a multiprocessor to
// itself, once for each wave of blocks.
//
// The speeds are those of an H100, for each multiprocessor. Other devices differ from it in much
// the same way for all the candidates of a choice.
#ifndef HEDDLE_IR_ANALYSIS_ESTIMATE_H
#define HEDDLE_IR_ANALYSIS_ESTIMATE_H

#include "ir/analysis/formula.h"
#include "ir/hardware.h"
#include "ir/rewrite.h"

// Latencies, in cycles.
enum {
  INSTRUCTION_LATENCY = 3, // On average, since some instructions overlap.
  SHARED_LATENCY = 30,     // Of shared memory, the L1, a shuffle or a barrier.
  L2_LATENCY = 330,
  DRAM_LATENCY = 700,
};

enum {
  L2_BYTES = 32 << 20,
  // That a multiprocessor issues. Its four schedulers seldom all do at once.
  INSTRUCTIONS_PER_CYCLE = 3,
  // What a launch takes beyond its work: the gap before it, its start and its last stores. That is
  // nearly as long as the host needs to make one.
  LAUNCH_CYCLES = 3600,
};

// What a ragged kernel, which is two launches, adds to the user's code: instructions for an element
// and for a segment, and cycles of depth.
enum {
  RAGGED_INSTRUCTIONS = 60,
  RAGGED_SEGMENT_INSTRUCTIONS = 150,
  RAGGED_DEPTH = 12000,
};

typedef struct {
  Algebra algebra;
  Formula per_multiprocessor; // 1 over their number.
  Formula multiprocessors;
  Formula resident_threads; // This and the next are of one multiprocessor.
  Formula shared_bytes;

  double nominal_size; // What is taken for a size that only the data decide.
  // If not null, the code that is estimated is being rewritten, and this gives its values at hand.
  const Rewriter *rewriter;

  // For typical.c.
  const Op *subject;
  bool is_in_function;
  Values arguments; // For that function.
  Map typical;
  Map clamped;
  bool is_numeric;
  bool has_guessed; // A nominal size or count has been used.
} Estimator;

// One whose formulas are host code, at the segop or the kernel level, for the device that runs it.
// The cursor must stay where it is, or move on in its region. If the op that is estimated is not
// null, the cursor is before it, and what the op defines is not at hand. At the kernel level,
// assume each value of the segop level that a size depends on to be its lowered one.
Estimator *estimator_on_host(Builder *builder, Arena *arena, const Op *subject);
// The same with the cursor in a function that will be called just before the op. The function gains
// a parameter for each value that it needs from there.
Estimator *estimator_in_function(Builder *builder, Arena *arena, const Op *subject);
// One whose formulas are all numbers, for an H100. Sizes are nominal unless they are assumed.
Estimator *estimator_of_numbers(Module *module, Arena *arena);
void estimator_assume(Estimator *estimator, const Value *integer, Value *value);

// What `multiprocessors` or `shared_limit` gives on the target.
Value *ask_device(const Estimator *estimator, Opcode code);
// The value of a scalar, which the host works out again if the subject defines it. Null if it
// depends on an array's elements or on a counter.
Value *typical_value(Estimator *estimator, Value *scalar);
// Whether that is certainly its value.
bool estimator_knows(Estimator *estimator, Value *scalar);
// A size or a count. One that follows a counter is the mean of its first and last values.
Formula estimate_size(Estimator *estimator, Value *size);
Formula estimate_points(Estimator *estimator, Values sizes);
Formula estimate_bytes(Estimator *estimator, const Value *array);
// How often a `for` or a `while` runs its body.
Formula estimate_iterations(Estimator *estimator, const Op *loop);

typedef struct {
  Formula time; // In nanoseconds. It follows from the next four.
  Formula traffic;
  Formula work;
  Formula depth;
  Formula launches;
  Formula memory; // The bytes that it allocates.
} Cost;

typedef struct {
  Formula blocks;
  Formula traffic;
  // The rest are for one block.
  double threads;
  double registers;      // Of a thread.
  Formula shared_bytes;  // Those that limit how many blocks are resident.
  Formula instructions;  // That its warps issue.
  Formula access_cycles; // One for 128 bytes of the L1 or shared memory, and two of the L2.
  Formula depth;
} LaunchShape;

Cost launch_cost(Estimator *estimator, LaunchShape launch);
// The instructions that threads could run in the time that DRAM takes to move a byte.
double instructions_per_byte(void);
// The bytes that DRAM moves in the time that a further launch adds.
double launch_cost_in_bytes(void);
// Of some launches that do nothing but move these bytes between them.
Cost streaming_cost(Estimator *estimator, Formula bytes, double launches);
// Of the host's waiting for a value from the device.
Cost wait_cost(Estimator *estimator);
Cost cost_then(Estimator *estimator, Cost first, Cost second);
Cost cost_repeated(Estimator *estimator, Cost cost, Formula count);
Cost cost_select(Estimator *estimator, Value *condition, Cost if_true, Cost if_false);
// What would run out of memory pays a nanosecond for each byte, so that a leaner way wins.
Cost cost_within_memory(Estimator *estimator, Cost cost);
// A bool: whether the first takes no longer than the second.
Value *emit_is_cheaper(Estimator *estimator, Cost first, Cost second);
Cost cheaper_cost(Estimator *estimator, Cost first, Cost second);
// Such as "12.5 us: 2 launches, 8.4 MB of traffic, ...", for a cost of numbers.
const char *cost_describe(Arena *arena, Cost cost);

#endif
