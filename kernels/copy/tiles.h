// Copies between arrays whose elements are adjacent along different axes.
#ifndef HEDDLE_KERNELS_COPY_TILES_H
#define HEDDLE_KERNELS_COPY_TILES_H

#include "kernels/vocabulary/array.h"

// Two arrays of one shape, as batches of matrices. Each has three axes.
typedef struct {
  Host suits_tiles; // Those of `to` are row-major, those of `from` column-major, and not tiny.
  HostArray to;
  HostArray from;
} MatrixCopy;

MatrixCopy as_matrix_copy(HostCode *host, HostArray to, HostArray from);
void copy_by_tiles(HostCode *host, HostArray to, HostArray from);

#endif
