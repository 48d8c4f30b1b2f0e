// The shapes of tile that a contraction can run in. Each is a kernel of its own.
#ifndef HEDDLE_KERNELS_CONTRACTION_GEOMETRY_H
#define HEDDLE_KERNELS_CONTRACTION_GEOMETRY_H

#include "kernels/contraction/tiling.h"

enum {
  // Of the positions along a side, and of the steps.
  POSITION_BITS = 30,
  // The most neighbours that a thread loads or stores at once.
  MAX_RUN = 4,
};

// How a tile is divided among a block's threads. The arrays are indexed by Side. All the numbers
// are powers of two.
typedef struct {
  size_t lanes[SIDE_NEITHER + 1];
  size_t items[SIDE_NEITHER + 1]; // For each lane. Together they are a thread's *register tile*.
  size_t slices;                  // Groups of threads that divide the steps of each stage.
  size_t depth;                   // The steps of a *stage*, which are in shared memory together.
  bool is_brief;                  // It is meant for loops of a stage or two.
  bool is_optional;               // Whether another one serves all sizes.
} TileGeometry;

typedef VECTOR(TileGeometry) TileGeometries;

// Those whose registers, shared memory and length of code suit the contraction. There is at least
// one.
TileGeometries list_geometries(Arena *arena, const Tiling *tiling);

size_t tile_threads(TileGeometry geometry);
size_t tile_length(TileGeometry geometry, Side side);
// The points of a block's tile, and of a register tile.
size_t tile_points(TileGeometry geometry);
size_t thread_points(TileGeometry geometry);
// A *cell* is a staged value at one place and step. This is how many a thread copies in a stage.
size_t thread_cells(TileGeometry geometry, const Staged *staged);
// From one step to the next in shared memory, in cells.
size_t step_pitch(TileGeometry geometry, const Staged *staged);
// What is added to that after every SKEW_STEPS, so that a transposing store has no bank conflicts.
size_t step_skew(TileGeometry geometry, const Staged *staged);
enum {
  SKEW_STEPS = 8
};
// Of one stage, in whole vectors.
size_t stage_bytes(TileGeometry geometry, const Staged *staged);
// From one row of totals to the next in shared memory, and the bytes of one scalar of all totals.
size_t totals_pitch(TileGeometry geometry, const Tiling *tiling);
size_t totals_bytes(TileGeometry geometry, const Tiling *tiling, const Value *total);
// Two stages and the totals take turns in this much.
size_t tile_shared_bytes(TileGeometry geometry, const Tiling *tiling);
// In a fold, the neighbouring lanes of a warp that share a row of the tile.
size_t lanes_per_row(TileGeometry geometry);
// How many other blocks' totals a thread loads at once, for so many points.
size_t parts_in_flight(const Region *combine, size_t points);

// Roughly the instructions for one point: in a step, around the loops, and in the epilogue. The
// last is for a cell, beyond one read.
size_t step_weight(const Tiling *tiling);
size_t surrounding_weight(const Tiling *tiling);
size_t epilogue_weight(const Tiling *tiling);
size_t cell_weight(const Staged *staged);

#endif
