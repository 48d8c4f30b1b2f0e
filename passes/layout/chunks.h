// Runs a reduction or a scan with one thread for each chunk of consecutive operands:
//
//   totals  = segmap(segments, chunks) { yield the sequential reduction of the chunk }
//   carries = the reduction or scan of the totals
//   segmap(segments, chunks) { scan the chunk, starting from its carry }      (for a scan)
//
// Order is kept, so the operator need not commute.
#ifndef HEDDLE_PASSES_LAYOUT_CHUNKS_H
#define HEDDLE_PASSES_LAYOUT_CHUNKS_H

#include "passes/common/axes.h"
#include "passes/common/operands.h"

typedef struct {
  // Of chunks in a segment; at least 1. The literal 1 needs segments, and adds no axis to them.
  Value *count;
  AxisOrder threads; // Of the op's axes, where the last now counts chunks.
  AxisOrder stored;  // Of the results that have all of the op's axes.
} Chunking;

// Returns a reduction's totals, then the op's other results as they are stored. A scan of more than
// one chunk takes its operands twice.
Values emit_in_chunks(const Operands *operands, Chunking chunking);

#endif
