// The rules by which `flatten` distributes a nest; see passes/common/distribution/plan.h.
#ifndef HEDDLE_PASSES_FLATTEN_RULES_H
#define HEDDLE_PASSES_FLATTEN_RULES_H

#include "passes/common/distribution/plan.h"

// What becomes of a distributed op.
typedef enum {
  AS_RAGGED,      // A segop: one kernel, which divides its elements evenly among threads.
  AS_NEST,        // A segop with more parallel work inside: its body is flattened in turn.
  AS_HOST_LOOP,   // A loop around parallel work: all segments that are still in it go in step.
  AS_SORT,        // One sort of all segments.
  AS_ACCUMULATOR, // An open or a close: that of one accumulator for all segments.
  AS_STORAGE,     // A scratch: room for all segments.
  AS_SEQUENTIAL,  // Code that updates or makes a large array: threads work on it where it is kept.
} Treatment;

Distribution *plan_flattening(Pass *pass, Op *root);
Treatment treatment_of(const Distribution *plan, Op *op);
// Whether the plan runs any parallel work in parallel.
bool is_worth_flattening(const Distribution *plan);
// Whether a segop can be one ragged kernel, with a thread for each element.
bool can_be_ragged(const Distribution *plan, Op *op);
// Whether a segop's region has contributions that would queue in such a kernel.
bool holds_contention(const Region *region);
// Whether the op makes rows whose size may be absurd until its checks have passed. Those must run
// before the host allocates the rows.
bool has_unchecked_rows(const Distribution *plan, const Op *op);
// The values of the nest that the op's operator uses.
Values operator_context(const Distribution *plan, const Op *op);

// Whether any array has a size that is defined in the nest `root`, and so may differ between
// segments.
bool has_irregular_array(Values values, const Op *root);
// Whether any is too large for a thread's registers, or may be.
bool has_large_array(Values values);
// Whether a large row of the nest's results is the array, or a view of it.
bool is_copied_to_results(const Value *array, const Op *root);
// The sizes of a large array that a thread of the nest would copy because of the op, or none.
Values copied_sizes(const Op *op, const Op *root);
// Whether it has those or parallel_sizes, and no attribute keeps the op sequential.
bool is_parallel_work(Op *op, const Op *root);
// Whether the op is or holds such work, and whether the region holds any.
bool holds_parallel_work(Op *op, const Op *root);
bool region_holds_parallel_work(const Region *region, const Op *root);
// Whether a thread would need more than registers for the arrays that the op makes.
bool makes_large_arrays(Op *op);
bool region_makes_large_arrays(const Region *region);

#endif
