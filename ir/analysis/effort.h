// What the code of a kernel costs the threads that run it, as formulas of the sizes. The code is of
// the segop level, and a segop inside it counts as a loop.
#ifndef HEDDLE_IR_ANALYSIS_EFFORT_H
#define HEDDLE_IR_ANALYSIS_EFFORT_H

#include "ir/analysis/affine.h"
#include "ir/analysis/thread_rows.h"

// Of a warp whose threads all run the code.
typedef struct {
  Formula instructions;
  Formula access_cycles; // As in a LaunchShape.
  Formula depth;
} Effort;

Effort effort_add(const Algebra *algebra, Effort first, Effort second);
Effort effort_repeated(const Algebra *algebra, Effort effort, Formula count);
Effort effort_envelope(const Algebra *algebra, Effort first, Effort second);

// Of a scalar op.
double count_instructions(const Op *op);

// The bytes of one array that a kernel touches, each counted once.
typedef struct {
  const Value *array; // No view.
  Formula bytes;
  bool is_written;
} Footprint;

// A walk through the code of one kernel.
typedef struct {
  Estimator *estimator;
  const Op *kernel;
  AffineAnalysis affine[2]; // Of its body, and of a scan's last region.
  // The indices that may differ between a warp's threads. An access is taken to coalesce if it
  // would along any one of them.
  IndexSet lanes;
  // How many runs of a light body a thread has in flight at once.
  double unrolling;
  // If not null, these rows are in transposed copies, or else staged in shared memory.
  const ThreadRows *rows;
  bool is_staged;
  // Of the code that has been measured so far:
  VECTOR(Footprint) footprints;
  size_t heap_arrays; // The places in it that take an array from the heap.
} EffortMeter;

// At first the lanes are all of the kernel's own indices, and nothing is unrolled.
EffortMeter *effort_meter(Estimator *estimator, const Op *kernel);
IndexSet meter_indices(const EffortMeter *meter, Values indices);

// One point of the kernel or of a segop in it: the regions, and the stores of what they yield.
Effort effort_of_point(EffortMeter *meter, const Op *segop);
// The same for a segop that one thread runs as a loop.
Effort effort_of_iteration(EffortMeter *meter, const Op *segop);
// Any op in the kernel, as one thread runs it.
Effort effort_of_op(EffortMeter *meter, const Op *op);
// One element of a copy of an array, or of a store to one, in the op.
// If the copy is shared, neighbouring threads take neighbouring elements.
Effort effort_of_element(EffortMeter *meter, const Op *op, Value *array, bool is_written,
                         bool is_shared);
// What the arrays on the heap add, of the code that has been measured.
Effort effort_of_allocations(const EffortMeter *meter);
// Only that of the operator, for one pair of operands.
Effort effort_of_operator(EffortMeter *meter, const Op *segop);

#endif
