// Questions about segop-level code that several passes ask.
#ifndef HEDDLE_IR_ANALYSIS_QUERIES_H
#define HEDDLE_IR_ANALYSIS_QUERIES_H

#include "ir/ir.h"

// Whether a scan's last region does no more than choose among the scanned values.
bool scan_is_plain(const Op *scan);
// How many of a segop's results are reductions, which lack its last axis.
size_t reduction_count(const Op *op);
// The array under any number of views.
Value *viewed_array(Value *value);
// What a remark calls the op: the source op that it is the segop level's form of.
const char *source_name(const Op *op);
bool op_is_team(const Op *op);
bool contains_team(const Region *region);
// Whether an attribute, on it or on an op around it, forbids running the op in parallel.
bool is_marked_sequential(const Op *op);
// Whether it is inside a segop, or an accumulator's operator.
bool op_is_in_thread(const Op *op);
// Whether it might hang or fault on the values that stand in for those of a failed element.
bool op_holds_trusting_code(Op *op);
// Whether a scan's elements can fail, and its last region trusts them not to have. In two passes
// the failure comes in an earlier launch, and so that region never runs.
bool scan_must_fail_early(const Op *segscan);

#endif
