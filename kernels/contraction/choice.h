// Chooses how a contraction is tiled, by estimated cost.
#ifndef HEDDLE_KERNELS_CONTRACTION_CHOICE_H
#define HEDDLE_KERNELS_CONTRACTION_CHOICE_H

#include "ir/analysis/estimate.h"
#include "kernels/contraction/geometry.h"

// The values are i64, and are literals if the estimator's formulas are numbers.
typedef struct {
  TileGeometries geometries; // The candidates.
  Value *geometry;           // The position of the cheapest.
  Value *splits;             // At most this many blocks sum each tile,
  Value *groups;             // and fold each row.
  Cost cost;
} TileChoice;

// It takes the sizes from the estimator, and writes a few hundred instructions of host code.
// `traffic` is the bytes that DRAM moves, which are the same for all tiles.
TileChoice *choose_tiles(Estimator *estimator, const Tiling *tiling, Formula traffic);
// Such as "its tiles are 32 x 32 x 16, and up to 8 blocks share each sum", for a choice of
// literals.
const char *tile_choice_describe(Arena *arena, const TileChoice *choice);
// Of all the arrays that the op reads from.
Formula estimate_bytes_used(Estimator *estimator, const Op *op);
// A bool of the segop level: whether the tiled kernel can run at all. Its loop must have steps, and
// those and the positions along each side must fit 31 bits.
Value *emit_tiles_can_run(Builder *builder, const Tiling *tiling);

#endif
