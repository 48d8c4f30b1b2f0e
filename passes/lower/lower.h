// Lowering from the segop level to the kernel level. An array becomes a handful of scalars, and a
// segmented op a kernel and its launch. The same code lowers statements for the host and for a
// thread; they differ in where arrays live and how they are copied.
#ifndef HEDDLE_PASSES_LOWER_LOWER_H
#define HEDDLE_PASSES_LOWER_LOWER_H

#include "ir/analysis/costs.h"
#include "ir/hardware.h"
#include "ir/rewrite.h"
#include "passes/common/pass.h"

enum {
  DEFAULT_BLOCK_SIZE = 256,
};

typedef struct {
  Scalar scalar;
  Value *buffer; // On the host, the counted allocation; null in a kernel.
  Value *address;
  Values sizes;
  Values strides;    // In elements.
  bool is_packed;    // Known to be row-major, up to a factor common to all strides.
  bool is_contended; // Shared memory where several threads may overwrite one element.
  bool is_read_only; // Global memory that the kernel never writes.
} Array;

typedef struct Streak Streak;

typedef struct Accumulator Accumulator;

struct Accumulator {
  const Op *open;
  Array *destinations;
  bool is_shared;     // Other threads contribute too.
  bool is_in_block;   // Its destinations are in shared memory.
  Value *locks;       // Which the bins of a shared one have in common, once it needs them.
  int64_t lock_count; // A power of two.
  Array bin_locks;    // In their place in a team: one for each bin.
  Streak *streak;     // While equal keys are looked for or merged.
  // If not null, whether contributions go to the block's private bins instead.
  Value *prefers_private;
  Accumulator *private;
  // On the host: how many of the trials around can take back contributions to it, unless the host
  // value `is_too_large` holds.
  size_t allowing_trials;
  Value *is_too_large;
};

typedef struct Heap Heap;
typedef struct Histogram Histogram;
typedef struct Kernel Kernel;
typedef struct Team Team;

// The state of one function that is being generated: an entry's host code, or a kernel.
typedef struct {
  Pass *pass;
  Arena *arena;
  Builder *builder;
  Rewriter rewriter; // Maps scalars.
  Map arrays;
  Map accumulators;
  Kernel *kernel; // Null in host code.
  Team *team;     // While lowering what a team does together; see team.h.
  bool is_narrow; // Here positions in the kernel's read-only arrays are known to fit 32 bits.
  // On the host: the arrays whose last use is the op being lowered.
  Values dying;
  size_t trial_depth; // How many trials are around this host code.
} Lowering;

// A kernel's parameters are added as its code asks for host values, and host code can still be
// emitted meanwhile, since the launch comes last.
struct Kernel {
  Lowering *host;
  Lowering *device;
  const Op *op;
  Function *function;
  Values arguments;
  Map imported;
  Value *blocks;       // A host value.
  Value *shared_bytes; // Of dynamic shared memory: a host value, or null.
  Value *workers;      // A host value: at most this many threads make arrays.
  Value *counters;
  Value *counter_count;
  Heap *heap;                               // Null until a thread needs one.
  Op *turn;                                 // The outermost attempt that is being built, or null.
  Values places;                            // Where that attempt makes arrays; see private.c.
  VECTOR(const Accumulator *) accumulators; // The host's, to which it contributes.
  Values temporaries;                       // Buffers to release after the launch.
  VECTOR(Histogram *) histograms;           // With private bins, to merge before the launch.
  bool writes_inputs;
  bool skips_contributions; // For a pass over a body that another kernel runs again.
};

// statements.c
Lowering *lowering_new(Pass *pass, Builder builder);
Value *lowered(Lowering *lowering, Value *scalar);
Values lowered_all(Lowering *lowering, Values scalars);
Array lowered_array(Lowering *lowering, const Value *array);
void bind_array(Lowering *lowering, Value *value, Array array);
// Lowers a region's ops. Its parameters are bound, and its yields are left to the caller.
void lower_ops(Lowering *lowering, const Region *region);
// Applies an operator on scalars. If it fails, the result is `left`.
Values apply_operator(Lowering *lowering, const Region *operator, Values leading, Values left,
                      Values right);
bool region_can_fail_or_exhaust(const Region *region);
// A copy with storage of its own; `like` is the segop-level value that it is made for.
Array copy_array(Lowering *lowering, const Value *like, Array source);
void copy_elements(Lowering *lowering, Array to, Array from);

// control.c
// Gives the scalars that stand for its yields.
Values lower_arm(Lowering *lowering, const Region *arm);
void lower_if(Lowering *lowering, Op *branch);
void lower_loop(Lowering *lowering, Op *loop);
// Gives the array when the condition holds, and otherwise a copy of it.
Array reuse_or_copy(Lowering *lowering, Value *condition, const Value *like, Array array);

// trial.c
// Runs an arm if `is_wanted`. Gives whether it has run to its end, and then what lower_arm does.
Values lower_trial(Lowering *host, Value *is_wanted, const Region *arm);
// These come with each write to an array that is not new. The first does nothing in a kernel.
void announce_write(Lowering *lowering, Array array);
void announce_contributions(Lowering *host, const Accumulator *accumulator);

// array.c
Array array_packed(Builder *builder, Scalar scalar, Value *address, Values sizes, Value *step);
Array array_window(Builder *builder, Array array, Window window);
Array array_part(Builder *builder, Array array, Values indices);
Value *array_element(Builder *builder, Array array, Values indices);
// The same for a read, in 32 bits where the lowering may.
Value *element_to_read(const Lowering *lowering, Array array, Values indices);
// No two elements are further apart than this.
Value *array_extent(Builder *builder, Array array);
// Whether the leading indices are in range.
Value *array_holds(Builder *builder, Array array, Values indices);
Value *array_is_packed(Builder *builder, Array array);
Value *array_is_dense(Builder *builder, Array array);
Value *emit_is_multiple(Builder *builder, Value *number, size_t power_of_two);
// An i32 that is not negative, as an i64.
Value *emit_widened(Builder *builder, Value *number);
Value *emit_offset(Builder *builder, Value *pointer, Value *index, Scalar scalar);
Values emit_loads(Builder *builder, Value *pointer, Scalar scalar, size_t count, bool read_only);
Value *emit_load(Builder *builder, Value *pointer, Scalar scalar);
void emit_store(Builder *builder, Value *pointer, Values values);
// Gives the old value.
Value *emit_atomic(Builder *builder, Value *address, const char *kind, Value *value);
// Overwrites the element of an array that has no axes left.
void array_store(Builder *builder, Array element, Value *value);
// The size of `count` elements, rounded up to whole vectors.
Value *emit_vector_bytes(Builder *builder, Value *count, Scalar scalar);
Value *emit_typed(Builder *builder, Opcode code, Values inputs, Scalar scalar);

// bits.c
Value *power_of_two(Builder *builder, Value *log2);
// A number with its lowest `count` bits set.
Value *low_mask(Builder *builder, Value *count);
// The least e with 2^e >= count.
Value *log2_up(Builder *builder, Value *count);
// The logarithm of the largest power of two from 1 to 32 that is at most this i64.
Value *lanes_log2_within(Builder *builder, Value *count);

// range.c
// A loop from `first` to below `end`. At its end, `counter` becomes the first that did not run.
typedef struct {
  Value *counter;
  Values carried;
  Value *step;
} Range;

Range range_begin(Builder *builder, Value *first, Value *end, Value *step, Values inits);
// The same for threads whose counters are `own` ahead of a common one. They stop together, before
// the first step that is not wholly below `end`, so that their accesses are not split.
Range whole_steps_begin(Builder *builder, Value *first, Value *own, Value *end, Value *step,
                        Values inits);
Values range_end(Builder *builder, Range *range, Values carried);
// For a loop that finds its next counter as it goes, and so needs no `step`.
Values range_end_at(Builder *builder, Range *range, Value *next, Values carried);

// host.c
Array host_allocate(Lowering *host, Scalar scalar, Values sizes);
// Each does nothing in a kernel.
void retain_array(Lowering *lowering, Array array);
void release_array(Lowering *lowering, Array array);
void release_buffers(Lowering *host, Values buffers);
void lower_host_ops(Lowering *host, const Region *region);
// Releases, ahead of a loop, the dying arrays that its regions do not use.
void release_before_loop(Lowering *lowering, const Op *loop);
// Makes the region's yields own a reference each.
void retain_yields(Lowering *lowering, const Region *region);

// one_thread.c
bool host_runs_in_one_thread(Op *op);
void lower_in_one_thread(Lowering *host, Op *op);

// copy.c
void host_copy(Lowering *host, Array to, Array from);
void copy_element(Builder *builder, Array to, Array from, Values indices);
void thread_copy(Lowering *device, Array to, Array from);

// private.c
// Storage that belongs to this thread and this place in the code, and is reused each time. The host
// expects it to be taken whenever the lowered region `as_if_in` runs.
Array private_allocate(Lowering *device, const Value *like, Values sizes, const Region *as_if_in);
// An `attempt` in which arrays may be made. They do not outlive it, and it has no barrier.
Op *attempt_begin(Lowering *device, Values fallback);
Values attempt_end(Lowering *device, Op *attempt, Values yields);
// These two are for a kernel that has a heap. The first, which a whole warp reaches, is false if
// any thread that it has waited for was refused memory. The second is host code just before the
// launch.
Value *heap_has_sufficed(Kernel *kernel);
void heap_request(Kernel *kernel);

// accumulate.c
bool accumulator_needs_locks(const Op *open);
// Whether making some contributions twice changes nothing.
bool accumulator_is_idempotent(const Op *open);
void lower_open(Lowering *lowering, Op *open);
void lower_contribute(Lowering *lowering, Op *contribute);
// The indices are lowered, and in range.
void contribute_at(Lowering *device, Accumulator *accumulator, Values indices, Values values);
void lower_close(Lowering *lowering, Op *close);

// bins.c
// For a kernel that has other work to do: gives its blocks private bins, if they repay it at
// launch, after any dynamic shared memory that it has so far. All threads must reach its end, where
// kernel_launch merges them.
void privatise_histograms(Kernel *kernel);
void merge_histograms(Kernel *kernel);

// streak.c, for accumulators of scalars.
// Between these two, contributions to the handles are not made. The second gives whether several
// lanes had equal keys.
void probe_begin(Kernel *kernel, Values handles);
Value *probe_end(Kernel *kernel, Values handles);
// Between these two, they are merged where keys are equal.
void streaks_begin(Kernel *kernel, Values handles);
void streaks_end(Kernel *kernel, Values handles);
void streak_contribute(Lowering *device, Accumulator *accumulator, Values indices, Values values);

// kernel.c
Kernel *kernel_new(Lowering *host, const char *name, Location location, uint32_t threads);
// A kernel for an op, with all that the op uses bound in it.
Kernel *kernel_begin(Lowering *host, const Op *op, const char *kind, uint32_t threads,
                     Value *blocks);
void kernel_launch(Kernel *kernel);
// `shared_bytes` may be null.
void emit_launch(Lowering *host, Function *kernel, Values arguments, Value *blocks,
                 Value *shared_bytes);
Value *kernel_import(Kernel *kernel, Value *host_value);
Values kernel_import_all(Kernel *kernel, Values host_values);
// The reverse: the host value that a constant or a parameter stands for; null for any other value.
Value *kernel_argument_of(const Kernel *kernel, Value *device_value);
// A parameter whose argument is filled in once the kernel is complete.
Value *kernel_add_pointer(Kernel *kernel);
// Finds what the host knows these scalars of the old code to be, if it knows them all.
bool find_on_host(const Kernel *kernel, Values scalars, Values *found);
// An i64 that is known to fit.
Value *kernel_import_i32(Kernel *kernel, Value *host_value);
Array kernel_import_array(Kernel *kernel, Array host_array);
// Words that are 0, and that the kernel leaves 0.
Value *kernel_counters(Kernel *kernel, Value *host_count);
Value *kernel_thread(Kernel *kernel);
// As i64: the block's number, and the thread's number in the grid.
Value *kernel_block(Kernel *kernel);
Value *kernel_global_thread(Kernel *kernel);
uint32_t block_size(const Lowering *lowering);
// How many blocks of this size fill the device, as a tuning value with this name.
Value *resident_blocks(Lowering *host, uint32_t threads, const char *name);

// results.c
// Allocates and binds, on the host, the arrays of a segmented op's results.
void allocate_results(Lowering *host, Values results);
// Stores what a body yields, a scalar or a row, at a flat position in one of those.
void store_result(Kernel *kernel, const Value *result, Value *position, Value *row);

// The algorithms.
void lower_segmap(Lowering *host, Op *segmap);
void lower_segreduce(Lowering *host, Op *segreduce);
void lower_segscan(Lowering *host, Op *segscan);

#endif
