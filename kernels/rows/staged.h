// A map whose threads have their rows in shared memory.
#ifndef HEDDLE_KERNELS_ROWS_STAGED_H
#define HEDDLE_KERNELS_ROWS_STAGED_H

#include "ir/analysis/row_costs.h"
#include "kernels/thread/thread.h"

// A part of the stage that has a row for each of the block's points.
typedef struct {
  Scalar scalar;
  Hosts sizes;   // Of a row.
  Host bytes;    // Of a row.
  Host pitch;    // The bytes from one row to the next.
  Host start;    // The sum of the pitches before it.
  size_t place;  // Its own number, or that of an earlier shelf whose storage it shares.
  Host is_dense; // Whether the rows lie end to end in global memory.

  const ReadRows *read; // Set if it is copied in; and out again, if it is lent.
  const MadeRows *made; // Set if the thread makes an array there.
  Value *result;        // Set if it is copied out.
} Shelf;

typedef struct {
  Op *segmap;
  const ThreadRows *rows;
  VECTOR(Shelf) shelves;
  Host bytes;    // For each point.
  Host points;   // That a block takes.
  Host resident; // How many blocks have room on a multiprocessor.
  Host can_run;  // The stage fits, and the arrays that are copied in have a row for each point.
} Stage;

Stage plan_stage(HostCode *host, Op *segmap, const ThreadRows *rows, Estimator *estimator,
                 StageEstimate estimate);
void map_on_stage(HostCode *host, const Stage *stage);

#endif
