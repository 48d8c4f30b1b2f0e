// What kind of segop an op is, and where it stands.
#ifndef HEDDLE_IR_ANALYSIS_SEGOPS_H
#define HEDDLE_IR_ANALYSIS_SEGOPS_H

#include "ir/ir.h"

// What a remark calls the op: the name of the source op that it comes from.
const char *source_name(const Op *op);
// How many of a segop's results are reductions, which lack its last axis.
size_t reduction_count(const Op *op);

// Whether a scan's last region only yields some of the scanned values as they are.
bool scan_is_plain(const Op *scan);
// Whether a scan's elements can fail, and its last region trusts them not to have. Such a scan runs
// in two passes, so that a failure comes in an earlier launch and that region never runs.
bool scan_must_fail_early(const Op *segscan);

// Whether it is a segmap whose points each get a team of threads.
bool op_is_team(const Op *op);
// Whether a segmap that is or holds the op has a kernel that no other map can share.
bool op_needs_own_kernel(const Op *op);

// What the compiler marks an op with that it has found too short to be shared among threads.
enum {
  FLAG_SHORT = FLAG_SEQUENTIAL | FLAG_THREADS
};

// Whether an attribute, on it or on an op around it, forbids running the op in parallel.
bool is_marked_sequential(const Op *op);
// Which attribute does, as a remark says it, or null.
const char *why_marked_sequential(const Op *op);
// Whether it is inside a segop, or an accumulator's operator.
bool op_is_in_thread(const Op *op);
// Whether it is inside the operator of any op.
bool op_is_in_operator(const Op *op);

#endif
