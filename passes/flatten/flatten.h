// What the parts of the flatten pass share. flatten.c describes the pass.
#ifndef HEDDLE_PASSES_FLATTEN_FLATTEN_H
#define HEDDLE_PASSES_FLATTEN_FLATTEN_H

#include "ir/rewrite.h"
#include "passes/common/idioms.h"
#include "passes/common/pass.h"

// flatten.c

// The segmap has just been emitted. Gives the values that stand for its results.
Values flatten_segmap(Pass *pass, Builder *builder, Op *segmap);

// prepare.c

// Whether the op is, or holds, a segop that may run in parallel and whose size `root` defines.
bool holds_irregular(Op *op, const Op *root);
bool has_irregular_array(Values values, const Op *root);
// Why the segments cannot all go through a loop in step, or null.
const char *why_not_on_host(const Op *loop, const Op *root);

typedef struct {
  // A copy of a segmap, in no region, that has one axis and no irregular op under a branch that
  // could do without it.
  Op *nest;
  Value *last_index; // What stands for the segmap's last index in it.
  Ops recomputed;    // The inner maps that it does without.
} Prepared;

Prepared prepare_nest(Builder *builder, Arena *arena, Op *segmap);

typedef struct Preparer Preparer;

struct Preparer {
  Builder *builder;
  Arena *arena;
  Prepared prepared;
  Map recomputed; // The same maps, as a set.

  // Of one round.
  const Op *root;
  Rewriter rewriter;
  bool (*rule)(Preparer *preparer, Op *op);
};

// Whether the op updates an element, or a box whose sides run forwards along different axes.
bool updates_box(const Op *op);
// Makes such an update of `array`, which is a new value.
Value *update_by_map(Preparer *preparer, const Op *update, Value *array);

// branches.c

// Declines an op that is no branch around irregular work, or whose arms cannot both run.
bool take_branch_apart(Preparer *preparer, Op *op);

// recompute.c

// `recomputed` has the earlier segmaps that are.
bool is_worth_recomputing(Op *op, const Map *recomputed);
// An assert must run even for an element that nothing reads, and so must a check that is relied on.
void keep_only_asserts(Rewriter *rewriter, const Op *segmap);
// The indices are new values, and the array is a result of an old segmap.
Value *recompute_element(Rewriter *rewriter, const Value *array, Values indices);

// plan.c

typedef enum {
  PART_SERIAL,   // Runs in the segment's thread, in one kernel with its serial neighbours.
  PART_REPEATED, // Only reads and computes, and runs again in each kernel that needs it.
  // Each of the rest comes between two kernels.
  PART_RAGGED, // A segop whose elements are spread over all threads.
  PART_NEST,   // A regular map around irregular work. Its axes join the segments' in a new nest.
  PART_LOOP,   // A loop that the host runs.
  PART_OPEN,   // Of an accumulator that all threads share.
  PART_CLOSE,
} Part;

typedef struct {
  Part part;
  size_t position;    // In the nest, from 1.
  size_t chain;       // 1 more than the longest repeated chain into it; 0 if it is unrepeatable.
  const char *reason; // Why a serial op is not one of the last kinds, or null.
} Casting;

typedef struct {
  Pass *pass;
  Arena *arena;
  Op *root;
  Map refusals; // From an op that an earlier attempt ruled out to the reason.
  bool is_stale;
  Map castings;
  Map last_uses;
  size_t op_count;
  Ops ragged;
  size_t nest_count;
} Flattening;

Flattening *plan_flattening(Pass *pass, Op *root);
const Casting *casting_of(const Flattening *plan, const Op *op);
// The position of the last op that needs the value. One that is yielded is needed by a later one.
size_t last_needed(const Flattening *plan, const Value *value);
bool varies(const Flattening *plan, const Value *value);
bool any_varies(const Flattening *plan, Values values);
// Whether a thread would need more than registers for the arrays that the op makes.
bool makes_large_arrays(Op *op);

// stages.c

// Where a value of the nest is kept between kernels: in a row of `array`, or if its sizes vary, in
// the stretch of it that ends at the segment's element of `ends`.
typedef struct {
  Value *array;
  Value *ends;
} Home;

typedef struct {
  Values sizes;
  Value *ends;
  Value *total;
} Layout;

typedef struct {
  const Flattening *plan;
  Arena *arena;
  Builder *builder;
  Value *count; // Of segments.
  Map homes;
  Map counters; // From the counter of a loop in the nest to the host's.
  VECTOR(Layout) layouts;
  Ops pending;      // Serial ops that are still to be emitted.
  Rewriter emitted; // Knows only tokens: that of an op stands for that of the kernel that ran it.
} Flattener;

// One kernel over the segments.
typedef struct {
  Flattener *flattener;
  Builder *builder;
  Value *segment;
  Rewriter rewriter;
  Ops ops;    // Those of the nest that it runs, and that are not just repeated.
  Map starts; // From an array or an accumulator whose sizes vary to where its stretch starts.
} Stage;

// Emits the nest as kernels, and gives its results.
Values emit_flattened(Builder *builder, const Flattening *plan);
// The greatest size of any of its ragged ops, or null if that is not known ahead of them. Only
// one in every `stride` segments is asked.
Value *emit_longest(Builder *builder, const Flattening *plan, Value *stride);

// With the cursor in the body of a new segop over the segments. Pending guards come first.
Stage *stage_begin(Flattener *flattener);
Value *stage_value(Stage *stage, Value *old);
Values stage_values(Stage *stage, Values old);

// storage.c

void set_home(Flattener *flattener, const Value *old, Home home);
// An accumulator over new storage for an array of every segment.
Home open_storage(Flattener *flattener, const Value *old);
Value *read_home(Stage *stage, const Value *old, Home home);
// Brings into the stage what it takes to address an array, or an accumulator's destination.
void locate(Stage *stage, const Value *old, Home home);
// The indices, in its home, of an element of something that has been located.
Values home_indices(Stage *stage, const Value *old, Values indices);
void share_accumulator(Flattener *flattener, const Op *open);
void close_accumulator(Flattener *flattener, const Op *close);
bool redirect_contribution(Rewriter *rewriter, Op *op);

// ragged.c

// Emits the op, marked #[ragged], with contributions to the homes of its array results.
void emit_ragged(Stage *stage, const Op *old);
// Emits one point of a segmap, with the same contributions.
void emit_point(Stage *stage, const Op *segmap, Values indices);

#endif
