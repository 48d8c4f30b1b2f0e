// A kernel that contributes to an accumulator from outside it. Its code can be *replayed* in other
// kernels, in which something else takes the place of those contributions, and it has no other
// effect but its failures.
#ifndef HEDDLE_PASSES_ORDER_CONTRIBUTOR_H
#define HEDDLE_PASSES_ORDER_CONTRIBUTOR_H

#include "ir/rewrite.h"

enum {
  NO_BIN_AXIS = -1
};

typedef struct {
  Rewriter *rewriter;
  Builder *builder;
  Arena *arena;
  // These are of the old code.
  Op *kernel;
  const Op *ragged; // Or null.
  const Op *open;
  Ops contributions;
  // An axis of the kernel is *own* if every contribution has its index as that of one axis of the
  // bins. Points that differ there never meet in a bin.
  int bin_axes[MAX_RANK];

  // These are of the new code.
  Value *accumulator;
  Values space;
  Values bin_sizes;
  Values neutral;
  Value *ends; // Of a ragged kernel, after number_elements: where each segment's elements end.
} Contributor;

Contributor *contributor_new(Rewriter *rewriter, Op *kernel, Value *accumulator);
// Whether two threads may contribute to one place, in a way whose order can show.
bool needs_order(const Contributor *contributor);
// The body, or the last region of a scan, that holds a contribution.
const Region *top_region(const Contributor *contributor, const Op *contribution);
// The operator's results for one bin, with the neutral element's sizes.
Values emit_combination(const Contributor *contributor, Values bin, Values left, Values right);

// Each point of the kernel is an *element*, and so is each point of its ragged op. The first
// function prepares the other two, which number the elements in the order of the program.
void number_elements(Contributor *contributor);
Value *emit_element_count(const Contributor *contributor);
Value *emit_element_number(const Contributor *contributor, const Op *contribution);

typedef struct Replay Replay;

struct Replay {
  const Contributor *contributor;
  // Emits what takes a contribution's place. It may be null.
  void (*divert)(Replay *replay, const Op *contribution, Values at, Values values);
  void *state;
  // If not null, an i64 that each contribution raises by 1 afterwards, through loops and branches.
  Value *counter;
  Values scanned;
  bool is_in_one_thread;
};

// Emits the whole kernel again.
void replay_kernel(Replay *replay);
// Comes before a kernel that uses replay_point.
void prepare_points(Replay *replay);
// Emits what one point of the kernel does, for one thread to run.
void replay_point(Replay *replay, Values indices);

// Opens the body of a host loop that goes on while the arrays have more than `least` rows, and
// returns its parameters. The body yields shorter arrays, and then values for the `others`.
Values shrinking_begin(Builder *builder, Values arrays, Values others, int64_t least);
// An accumulator with an operator, over new arrays that are filled with `neutral`. The cursor is
// left in the operator, whose parameters this returns.
Values open_filled(Builder *builder, Values sizes, Values neutral);

#endif
