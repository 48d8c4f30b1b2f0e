// What reductions and scans share: an operator inside collectives, and tuples in global memory.
#ifndef HEDDLE_PASSES_LOWER_COMBINE_H
#define HEDDLE_PASSES_LOWER_COMBINE_H

#include "passes/compact/form.h"
#include "passes/lower/sweep.h"

// An op's operator in one kernel. If it is segmented, its tuples start with a bool that says that a
// segment starts among the elements that they stand for; the rest then covers the last segment.
typedef struct {
  Kernel *kernel;
  const Region *region;
  Values neutral;
  bool is_segmented;
} Combiner;

Combiner combiner_of(Kernel *kernel, const Op *op, bool is_segmented);
// For the kernel's own op.
Combiner combiner_new(Kernel *kernel, bool is_segmented);
// The same operator on tuples without the flag.
Combiner combiner_plain(Combiner combiner);
Values combiner_apply(Combiner combiner, Values left, Values right);
// Combines `count` tuples in order.
Values combiner_fold(Combiner combiner, const Values *tuples, size_t count);
// Gives a collective its `init`, if it takes one, and its operator, and ends it.
Values combiner_finish(Combiner combiner, Op *collective);
Values combiner_collective(Combiner combiner, Opcode code, Values tuple);
Values combiner_reduce_lanes(Combiner combiner, Values tuple, Value *lanes);

// Whether the condition holds in any of a group of lanes, or of the block if `lanes` is null.
Value *emit_any_lane(Builder *builder, Value *condition, Value *lanes);

// between_blocks.c

// Global arrays that hold one tuple at each position. The first makes them, on the host.
Values partials_allocate(Lowering *host, Values like, Value *count, Values *buffers);
Values partials_load(Kernel *kernel, Values addresses, Values like, Value *position);
void partials_store(Kernel *kernel, Values addresses, Value *position, Values tuple);

// Opens a branch that only thread 0 takes.
Op *first_thread_begin(Kernel *kernel);

// For a kernel with one block for each tile: the block's tile, an i32, and the start of its
// look-back, which lacks only `init` and the operator.
Value *take_ticket(Kernel *kernel);
Op *look_back_begin(Kernel *kernel, Values total, Value *number, Value *starts, Value *holds_start);

// short_rows.c, for an op of several segments that needs no scratch.
// On the host: whether a thread should take each.
Value *rows_are_short(Lowering *host, const Op *op);
// `totals` are the host's addresses of the reductions.
void reduce_short_rows(Lowering *host, Op *segreduce, Values totals);
void scan_short_rows(Lowering *host, Op *segscan);

// compact.c
void lower_compaction(Lowering *host, Op *segscan, Compaction form);

#endif
