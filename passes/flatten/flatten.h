// What the files of the flatten pass share. flatten.c describes the pass.
#ifndef HEDDLE_PASSES_FLATTEN_FLATTEN_H
#define HEDDLE_PASSES_FLATTEN_FLATTEN_H

#include "passes/common/distribution/point.h"
#include "passes/common/idioms.h"
#include "passes/flatten/rules.h"

// The segments that a kernel runs over: all of the nest's, or some that are chosen from `outer`.
typedef struct Segments Segments;

struct Segments {
  Value *count;
  const Segments *outer;
  Value *positions; // For each, its number among the outer ones.
};

// Where a value of the nest is kept between kernels, for each of some segments: in a row of
// `array`, or else in the stretch of it that ends at the segment's element of `ends`.
typedef struct {
  Value *array; // An accumulator, while the home is open.
  Value *ends;
  const Segments *segments;
} Home;

// How arrays of these sizes, one for each segment, lie in a flat one.
typedef struct {
  Values sizes;
  Value *ends;
  Value *total;
  const Segments *segments;
  bool has_gaps; // Otherwise they lie end to end, in order.
} FlatLayout;

// One segment's part of a home, inside a kernel.
typedef struct {
  Value *array;
  Value *row;   // Its index, or null if the home is flat.
  Value *start; // Only if it is flat.
  Values sizes;
} HomePart;

typedef struct {
  const Distribution *plan;
  Arena *arena;
  Builder *builder;
  Rewriter host; // Knows tokens, and the counters of the loops that the host runs.
  const Segments *segments;
  Map homes;
  VECTOR(FlatLayout) layouts;
  Ops batch;          // Sequential ops that are still to be emitted.
  const Op *large_op; // One that is known to be too much for threads, or null.

  // Of the kernel that is being emitted.
  NestPoint *point; // Its one index is the segment.
  Map numbers;      // From Segments to the segment's number among them.
  Map parts;        // From an accumulator of the nest to the segment's HomePart.
} Flattener;

// Emits an op for all segments, and gives its results homes.
typedef void (*OpEmitter)(Flattener *flattener, Op *op);

// flatten.c

// The segmap has just been emitted. Gives the values that stand for its results.
Values flatten_segmap(Pass *pass, Builder *builder, Op *segmap);

// distribute.c

Flattener *flattener_new(Builder *builder, const Distribution *plan);
// Emits the nest as kernels, and gives its results.
Values emit_flattened(Flattener *flattener);
// Emits a region's ops, but for the last batch, which is left pending.
void emit_flattened_ops(Flattener *flattener, const Region *region);

// With the cursor in the body of a new segop: starts the code of this segment with the pending
// batch.
NestPoint *segment_begin(Flattener *flattener, Value *segment);
// The same in an operator, which gets a flattener of its own, with nothing pending.
Flattener *operator_segment_begin(const Flattener *flattener, Value *segment);
// The number of that segment among these, which are the current ones or some around them.
Value *segment_number(const Flattener *flattener, const Segments *segments);
// Opens a segmap over the segments, and calls segment_begin.
NestPoint *batch_begin(Flattener *flattener);
// Ends it, and gives arrays of the `wanted` values, which may be old or new. It also stores the
// values of the batch that are needed after position `end`, which are none if that is SIZE_MAX. A
// kernel with nothing to do is dropped.
Values batch_end(Flattener *flattener, size_t end, Values wanted);
// Those two steps, with nothing wanted.
void emit_batch(Flattener *flattener, size_t end);
// The position at which the batch before the op ends.
size_t position_before(const Flattener *flattener, const Op *op);

// storage.c

void set_home(Flattener *flattener, const Value *old, Home home);
// Each of these is a row of the array beside it.
void set_regular_homes(Flattener *flattener, Values old, Values arrays);
// Null if the value is not stored.
Home *home_of(const Flattener *flattener, const Value *old);
// Whether arrays of this type are kept as the rows of a larger one.
bool is_stored_in_rows(const Flattener *flattener, Type type);
// Whether the value is stored so, with a row for each current segment and no others.
bool has_own_rows(const Flattener *flattener, const Value *old);
// The layout that has just the current segments, in order. Its sizes are old values.
FlatLayout dense_layout(Flattener *flattener, Values sizes);
// An accumulator over new storage, with room for a value of this type for every segment.
Home open_storage(Flattener *flattener, Type type);
Home close_storage(Flattener *flattener, Home home);
// Gives each of the values such a home, after the checks that the op relies on.
void open_homes(Flattener *flattener, const Op *op, Values old);
void close_homes(Flattener *flattener, Values old);
// A new home of this type, with a copy of the array in it.
Home emit_stored_copy(Flattener *flattener, Value *old, Type type);
// Makes what the host emits next rely on the checks that the op relies on, as far as they have run.
void rely_as_host(Flattener *flattener, const Op *op);

// The `fetch` of a segment's point.
Value *read_home(NestPoint *point, Value *old);
// The current segment's part of a home, which has these new sizes.
HomePart part_of(const Flattener *flattener, Home home, Values sizes);
// The same for the home of an old array.
HomePart part_for(const Flattener *flattener, const Value *old);
Window window_of_part(const Flattener *flattener, HomePart part);
// Writes an element, or a row of them, at these indices of a part that is open.
void write_part(const Flattener *flattener, HomePart part, Values indices, Value *row);
// The indices in the home of the part's element at these.
Values part_indices(const Flattener *flattener, HomePart part, Values indices);
// Opens the kernel's #[ragged] segmap, and gives its indices. It has no points unless `is_wanted`.
Values ragged_map_begin(const Flattener *flattener, Values sizes, Value *is_wanted);
// Emits the kernel's #[ragged] op: a copy of the array to the part, if `is_wanted` holds.
void copy_to_part(const Flattener *flattener, HomePart part, Value *array, Value *is_wanted);
// For each element of a dense layout: the elements of these old arrays, and then its segment's
// number, as this type.
Values emit_end_to_end(Flattener *flattener, FlatLayout layout, Values old, Scalar number);

// updates.c

// Opens or closes one accumulator in place of those of all segments.
void share_accumulator(Flattener *flattener, Op *open);
void close_accumulator(Flattener *flattener, Op *close);
// The hook that sends a segment's contributions to such an accumulator.
bool redirect_contribution(Rewriter *rewriter, Op *op);
// A kernel in which each segment's thread runs the op on its own.
void emit_in_threads(Flattener *flattener, Op *op);

// ragged.c

// Emits the op, marked #[ragged], with contributions to the homes of its array results. `operands`
// are stored arrays that stand in for its body, or none.
void emit_ragged(Flattener *flattener, Op *old, Values operands);

// levels.c

// Runs a segop's body as a new nest, which has a segment for each of its elements. What the body
// yields goes to the open homes of `arrays`.
void emit_inner_nest(Flattener *flattener, const Op *op, Values arrays);
// Does so for a reduction or a scan, and gives the `operands` for emit_ragged.
Values emit_operands(Flattener *flattener, Op *op);

// loops.c

void emit_host_loop(Flattener *flattener, Op *loop);

// sorts.c

void emit_segmented_sort(Flattener *flattener, Op *sort);

// limits.c

// What limits the work that is left to a thread.
typedef struct {
  const char *name; // Of the tuning value that can set it.
  double launches;  // That flattening the work would add, beyond its ragged kernels.
  double runs;      // How often a thread has that work, one time after another.
} WorkLimit;

// The most elements that a thread should take.
Value *emit_limit(const Flattener *flattener, const WorkLimit *limit);
// The same where there are few segments, as a number.
int64_t limit_for_few_segments(const Flattener *flattener, const WorkLimit *limit);

// probe.c

typedef struct {
  Op *op; // A distributed op, or null for the whole nest. Of a segop, each element is asked.
  const WorkLimit *limit;        // Holds if the host knows all sizes.
  const WorkLimit *probed_limit; // Holds otherwise. If it is null, the answer is then no.
  Value *stride;                 // If it is not null, only one in this many segments is asked.
} WorkQuery;

// Whether no thread would meet parallel work beyond the limit. It is a literal if the answer is
// always the same.
Value *emit_work_is_small(Flattener *flattener, WorkQuery query);
// The same for one run of a region in the current segment's thread, as code of that thread. Null if
// the test would itself take parallel work.
Value *emit_region_is_small(Flattener *flattener, const Region *region, Values arguments,
                            Value *most);

// small_steps.c

// For a `while` whose state has been loaded: emits a kernel in which each thread takes its segment
// up to the next iteration that has large work. Gives the new state, or none if that is not
// possible.
Values emit_small_steps(Flattener *flattener, const Op *loop);

// versions.c

// The most work that a thread takes in one op of a loop's body. Null if it takes none.
Value *emit_step_limit(Flattener *flattener);

// Each of these emits the test of whether threads should do some work alone. It is a literal if the
// answer is always the same. The first is for a whole nest. `space` is that of the segmap that it
// came from, and `last_index` what stands for the last index of that.
Value *emit_nest_suits_threads(Flattener *flattener, const Value *last_index, Values space);
// For a loop or a sort in each segment's thread, or a segop's body in each element's.
Value *emit_op_suits_threads(Flattener *flattener, Op *op);
// Emits the op in the first way where that test holds, and otherwise in the second.
void emit_op_versions(Flattener *flattener, Op *op, Value *test, OpEmitter first, OpEmitter second);

// remarks.c

// `segmap` is the nest as it was, and `recomputed` the maps that were left out of it.
void remark_on_flattening(const Distribution *plan, Op *segmap, Ops recomputed);
// For a nest, or an op of the nest `root`, whose inner work is always left to threads.
void remark_on_small_work(Pass *pass, Op *op, const Op *root);
// For an op of the nest that is flattened, at least if it is large.
void remark_on_flattened(const Distribution *plan, Op *op, Treatment treatment);

#endif
