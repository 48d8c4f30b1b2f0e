// How a segop's body reads memory, which decides how its kernel is laid out.
#ifndef HEDDLE_KERNELS_COMMON_READS_H
#define HEDDLE_KERNELS_COMMON_READS_H

#include "ir/analysis/affine.h"
#include "kernels/thread/thread.h"

// A read that can be made ahead of the body: it is unconditional, its array comes from outside, and
// each index is one of the space's or a value from outside. The last is one of the space's, plus
// a *shift* that is the same all over the space.
typedef struct {
  Op *op;
  size_t axis;     // The axis of the space that moves along the array's last axis.
  AffineForm last; // The last index.
} AffineRead;

typedef VECTOR(AffineRead) AffineReads;

bool is_among(AffineReads reads, const Op *op);

typedef struct {
  AffineReads along;  // Those that follow the last axis of the space, and only with their own last.
  AffineReads across; // Those that follow another, and use the last for an outer axis: transposes.
  // Whether the reads along the space are all that uses its indices, and each covers just the
  // space. Then the space may as well have one axis.
  bool is_flat;
  // Whether it scatters, or reads other places that it computes from the last index. Those coalesce
  // best when neighbouring lanes take neighbouring elements. A gather does not count.
  bool is_scattered;
  size_t widest_bytes; // Of the elements that are read along the space.
  size_t weight;       // Roughly its instructions; HEAVY_WEIGHT if it loops or makes arrays.
} AccessPattern;

// The body's first `rank` parameters are the indices.
AccessPattern find_access_pattern(Arena *arena, const Region *body, size_t rank);
// The reads that are contiguous from one segment to the next, if they outnumber those that are
// contiguous along a segment; otherwise none.
AffineReads find_column_reads(Arena *arena, const Region *body, size_t rank);

Host read_shift(HostCode *host, AffineRead read);
// Whether the read is in bounds all over a space of these sizes, and `width` neighbours can be read
// at once from any position that is a multiple of it.
Host read_is_vectorisable(HostCode *host, AffineRead read, Hosts sizes, bool is_flat, size_t width);
// The read's indices into its array, at a point of the space.
Values read_indices(Kernel *k, AffineRead read, Values indices);
// `width` neighbours from that point, for a read that is vectorisable.
Values read_vector(Kernel *k, AffineRead read, Values indices, size_t width);
// The same from a position in the array of an `index`.
Values load_contiguous(Kernel *k, const Op *read, Values at, size_t width);
// Lowers a body whose parameters are bound, and whose `reads` are bound to what they read.
void lower_body(Kernel *k, const Region *body, AffineReads reads);

#endif
