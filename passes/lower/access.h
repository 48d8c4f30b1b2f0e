// How a segmented op's body reads memory, which decides how its kernel is laid out.
#ifndef HEDDLE_PASSES_LOWER_ACCESS_H
#define HEDDLE_PASSES_LOWER_ACCESS_H

#include "passes/lower/space.h"

// A read that can be made ahead of the body: it is unconditional, its array comes from outside, and
// each index is one of the space's or a value from outside. The last may be the sum of both.
typedef struct {
  Op *op;
  size_t axis;  // The axis of the space that moves along the array's last axis.
  Value *shift; // What is added to that index, or null.
} Stream;

typedef VECTOR(Stream) Streams;

typedef struct {
  Streams along;  // Those that follow the last axis of the space, and only with their own last.
  Streams across; // Those that follow another, and use the last for an outer axis: transposes.
  // Whether the streams along the space are all that uses its indices, and each covers just the
  // space. Then the space may as well have one axis.
  bool is_flat;
  // Whether it reads or writes other places that move with the last index. Those coalesce best when
  // neighbouring lanes take neighbouring elements.
  bool is_scattered;
  size_t widest_bytes; // Of the elements of the streams along.
  size_t weight;       // Roughly its instructions; HEAVY_WEIGHT if it loops or makes arrays.
} Accesses;

// The body's first `rank` parameters are the indices.
Accesses analyse_accesses(Arena *arena, const Region *body, size_t rank);

// On the host: whether every read of the stream is in bounds, and `width` neighbours can be read at
// once from any position that is a multiple of it.
Value *stream_is_vectorisable(Lowering *host, Stream stream, Values sizes, bool is_flat,
                              size_t width);
// In the kernel: the stream's indices into its array, at a point of the space.
Values stream_indices(Lowering *device, Stream stream, Values indices);
// In the kernel: `width` neighbours from that point, for a stream that is vectorisable.
Values load_stream(Lowering *device, Stream stream, Values indices, size_t width);
// Lowers a body whose parameters are bound, and whose `streams` are bound to what they read.
void lower_body(Lowering *device, const Region *body, Streams streams);

#endif
