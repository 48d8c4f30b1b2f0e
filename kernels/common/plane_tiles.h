// The tiles in which a block transposes. A tile lies in the plane of two axes of a space: its rows
// are indices of some axis, and its columns of the last.
#ifndef HEDDLE_KERNELS_COMMON_PLANE_TILES_H
#define HEDDLE_KERNELS_COMMON_PLANE_TILES_H

#include "kernels/vocabulary/vocabulary.h"

enum {
  PLANE_TILE_SIZE_LOG2 = 10,
  PLANE_TILE_SIZE = 1 << PLANE_TILE_SIZE_LOG2,
  // One element of padding after each 32 keeps both directions free of bank conflicts.
  PADDED_PLANE_TILE_SIZE = PLANE_TILE_SIZE + PLANE_TILE_SIZE / WARP_SIZE,
  // A smaller plane would leave its block nearly idle.
  MIN_TILED_PLANE = PLANE_TILE_SIZE / 4,
};

typedef struct {
  size_t axis; // Of the rows.
  Hosts grid;  // How many tiles there are along each axis.
  Host rows_log2;
  Host columns_log2;
} PlaneTiling;

typedef struct {
  Values corner;    // The indices of its first element.
  Value *rows_log2; // This and the next are i32.
  Value *columns_log2;
} PlaneTile;

// A place in a tile. Both are i32.
typedef struct {
  Value *row;
  Value *column;
} TileCell;

PlaneTiling tile_plane(HostCode *host, Hosts sizes, size_t axis);
// The tile of this block, in a grid that has one for each.
PlaneTile block_plane_tile(Kernel *k, PlaneTiling tiling);
// The cell that has this number in column-major order, and in row-major order.
TileCell cell_by_columns(Kernel *k, PlaneTile tile, Value *number);
TileCell cell_by_rows(Kernel *k, PlaneTile tile, Value *number);
// Where shared memory keeps a cell.
Value *padded_slot(Kernel *k, PlaneTile tile, TileCell cell);

#endif
