// What the files of the flatten pass share. flatten.c describes the pass.
#ifndef HEDDLE_PASSES_FLATTEN_FLATTEN_H
#define HEDDLE_PASSES_FLATTEN_FLATTEN_H

#include "passes/common/distribution/point.h"
#include "passes/common/idioms.h"

// flatten.c

// The segmap has just been emitted. Gives the values that stand for its results.
Values flatten_segmap(Pass *pass, Builder *builder, Op *segmap);

// rules.c

Distribution *plan_flattening(Pass *pass, Op *root);
// Whether any array has a size that is defined in the nest `root`, and so may differ between
// segments.
bool has_irregular_array(Values values, const Op *root);
// Whether the op is, or holds, a segop that may run in parallel and whose size varies.
bool holds_irregular(Op *op, const Op *root);
// The same for a segop's region, where that segop is the nest.
bool region_holds_irregular(const Region *region);
// Why the segments cannot all go through a loop in step, or null.
const char *why_not_on_host(const Op *loop, const Op *root);
// Whether the op only reads and computes scalars, so that it could run in several kernels.
bool is_repeatable(Op *op);
// Whether a thread would need more than registers for the arrays that the op makes.
bool makes_large_arrays(Op *op);
// A distributed segop is either such a regular map around irregular work, whose axes join the
// segments' in a new nest, or it is ragged.
bool is_inner_nest(const Distribution *plan, Op *op);

// What a plan spreads over all threads.
typedef struct {
  Ops ragged;
  bool has_inner_nest;
  bool is_irregular;         // Some of it is. Otherwise the plan is not worth carrying out.
  bool has_irregular_arrays; // A thread for each segment would keep those on the heap.
} SpreadWork;

SpreadWork find_spread_work(const Distribution *plan);

// distribute.c

// Where a value of the nest is kept between kernels: in a row of `array`, or if its sizes vary, in
// the part of it that ends at the segment's element of `ends`.
typedef struct {
  Value *array;
  Value *ends;
} Home;

// How arrays of these sizes, one for each segment, lie end to end.
typedef struct {
  Values sizes;
  Value *ends;
  Value *total;
} FlatLayout;

typedef struct {
  const Distribution *plan;
  Arena *arena;
  Builder *builder;
  Rewriter host; // Knows tokens, and the counters of the loops that the host runs.
  Value *count;  // Of segments.
  Map homes;
  VECTOR(FlatLayout) layouts;
  Ops batch; // Sequential ops that are still to be emitted.

  // Of the kernel that is being emitted.
  NestPoint *point; // Its one index is the segment.
  Map starts; // From an array or an accumulator whose sizes vary to the segment's offset in it.
} Flattener;

// Emits the nest as kernels, and gives its results.
Values emit_flattened(Builder *builder, const Distribution *plan);
// The greatest size of any of its ragged ops, or null if that is not known ahead of them. Only
// one in every `stride` segments is asked.
Value *emit_longest(Builder *builder, const Distribution *plan, Value *stride);
// With the cursor in the body of a new segop: starts the code of this segment with the pending
// batch.
NestPoint *segment_begin(Flattener *flattener, Value *segment);

// storage.c

void set_home(Flattener *flattener, const Value *old, Home home);
// Null if the value is not stored.
Home *home_of(const Flattener *flattener, const Value *old);
// An accumulator over new storage for an array of every segment.
Home open_storage(Flattener *flattener, const Value *old);
// The `fetch` of a segment's point.
Value *read_home(NestPoint *point, Value *old);
// Finds where the segment's part of a stored array starts, or that of an accumulator's destination.
void locate(Flattener *flattener, const Value *old);
// The indices, in its home, of an element of something that has been located.
Values home_indices(Flattener *flattener, const Value *old, Values indices);
// Opens or closes one accumulator in place of those of all segments.
void share_accumulator(Flattener *flattener, const Op *open);
void close_accumulator(Flattener *flattener, const Op *close);
// The hook that sends a segment's contributions to such an accumulator.
bool redirect_contribution(Rewriter *rewriter, Op *op);

// ragged.c

// Emits the op, marked #[ragged], with contributions to the homes of its array results.
void emit_ragged(Flattener *flattener, Op *old);
// Emits one element of a segmap, with the same contributions.
void emit_nest_element(Flattener *flattener, const Op *segmap, Values indices);

#endif
