// What a kernel costs with its threads' rows in each of the places that kernels/rows/ has for them:
// on a *stage* in shared memory, or side by side in transposed copies.
#ifndef HEDDLE_IR_ANALYSIS_ROW_COSTS_H
#define HEDDLE_IR_ANALYSIS_ROW_COSTS_H

#include "ir/analysis/thread_rows.h"

enum {
  STAGE_THREADS = 128,         // In a block.
  STAGE_VECTORS_IN_FLIGHT = 4, // For each thread that copies.
};

typedef struct {
  Formula points;   // That a block takes.
  Formula resident; // How many blocks have room on a multiprocessor.
  Value *repays;    // A bool: whether it fits, and saves more than its copies cost.
  Cost cost;
} StageEstimate;

// Whether the kernel is a map that has rows to put on a stage.
bool can_be_staged(const Op *kernel, const ThreadRows *rows);
StageEstimate estimate_stage(Estimator *estimator, const Op *segmap, const ThreadRows *rows);

// An array whose rows follow the lanes, or a result that has rows.
typedef struct {
  Value *array;
  size_t leading; // How many of its axes choose a row.
  Value *repays;  // For one launch.
} Transposable;

typedef VECTOR(Transposable) Transposables;

// Whether a transposed copy saves more than it costs, if each thread visits so many elements.
Value *emit_transposing_repays(Estimator *estimator, const Op *kernel, const Value *array,
                               size_t leading, Formula visits);
Transposables list_transposables(Estimator *estimator, const Op *kernel, const ThreadRows *rows);
// Of the map with transposed copies of all of those, and with its own arrays on the heap.
Cost transposed_cost(Estimator *estimator, const Op *segmap, const ThreadRows *rows);

#endif
