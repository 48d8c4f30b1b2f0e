// The rows that the threads of a kernel read, make and yield, one for each point of its space. In
// row-major order neighbouring threads' rows lie far apart, so a warp that goes along them touches
// 32 sectors in each step. kernels/rows/ finds them a better place.
//
//   segmap(n) |i| {
//     sums = scratch(; shape: m)                          made by the thread, and a result's row
//     yield for(m; init: sums) |j, sums| {
//       x = xs[i, j]                                      in the thread's own row
//       w = ws[rem(add(i, 1), n), j]                      in a row that follows the lanes
//       ...
#ifndef HEDDLE_IR_ANALYSIS_THREAD_ROWS_H
#define HEDDLE_IR_ANALYSIS_THREAD_ROWS_H

#include "ir/analysis/estimate.h"

// An array from outside the kernel, in whose rows a thread reads more than one element.
typedef struct {
  Value *array;
  size_t leading; // How many of its axes choose a row.
  Values fixed;   // Of an own row: the indices before the space's, which come from outside.
  Ops reads;      // Each is an `index` or a `view`; or there is one, a `take`.
  Ops updates;    // What is done to a row that is taken, and updated where it is.
  const Op *copy; // Set if the row is only read to make this copy, whose place it can then share.
} ReadRows;

typedef VECTOR(ReadRows) ReadRowsList;

// An array that each thread makes, whose sizes come from outside the kernel.
typedef struct {
  Value *like;   // What it is allocated for: the result of an op, or what a loop carries.
  size_t copies; // How many places that takes.
  Value *result; // The kernel's result whose row it ends as, or null.
  Ops accesses;
} MadeRows;

typedef struct {
  // Those whose row is chosen by just the indices of the space.
  ReadRowsList own;
  // Those of which neighbouring threads only ever read neighbouring rows.
  ReadRowsList following;
  // Those that cannot be in registers, for their size or because their indices vary.
  VECTOR(MadeRows) made;
  // The results that have a row for each point.
  Values yielded;
  // Whether a thread needs the heap for other arrays than `made`.
  bool has_other_scratch;
} ThreadRows;

ThreadRows find_thread_rows(Arena *arena, const Op *kernel);
// Null unless the array is among those that follow the lanes.
const ReadRows *following_reads(const ThreadRows *rows, const Value *array);
// Null unless the row of this result is made in place.
const MadeRows *maker_of_rows(const ThreadRows *rows, const Value *result);
// Whether the array is the copy of an own row, which a stage holds in that row's place.
bool is_copied_by_stage(const ThreadRows *rows, const Value *array);
// Whether the array's rows are among those that a stage holds, or else those that are transposed.
bool has_rows_moved(const ThreadRows *rows, const Value *array, bool is_staged);
// Whether one of the accesses is in a loop that is not known to be short.
bool any_is_in_long_loop(Ops accesses, const Op *kernel);
// How many elements one thread of the kernel touches in these accesses.
Formula estimate_visits(Estimator *estimator, const Op *kernel, Ops accesses);

#endif
