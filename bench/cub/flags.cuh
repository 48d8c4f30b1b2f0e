// CUB has no map or scan over segments, so their elements must first be told apart.
#pragma once

#include "launch.cuh"

// Marks the first element of each segment with its number, or as a bool with `true`. Segment 0
// needs no mark, and gets none.
template <typename Mark> void mark_starts(Array<int64_t> offsets, Mark *marks, int count) {
  const int64_t *starts = offsets.at;
  clear(marks, count);
  for_each_index(offsets.count - 1, [=] __device__(int segment) {
    if (starts[segment] < starts[segment + 1]) {
      marks[starts[segment]] = Mark(segment);
    }
  });
}
