#include "kernels/common/plane_tiles.h"

enum {
  SQUARE_SIDE_LOG2 = PLANE_TILE_SIZE_LOG2 / 2
};

// A tile is square, unless one of the axes is shorter than the square's side. Then it is just long
// enough for that axis, and longer in the other.
static Host choose_columns_log2(HostCode *host, Host rows, Host columns) {
  Host columns_log2 = min(host, log2_up(host, columns), SQUARE_SIDE_LOG2);
  Host rows_log2 = min(host, log2_up(host, rows), SQUARE_SIDE_LOG2);
  return choose(host, lt(host, columns_log2, SQUARE_SIDE_LOG2), columns_log2,
                sub(host, PLANE_TILE_SIZE_LOG2, rows_log2));
}

PlaneTiling tile_plane(HostCode *host, Hosts sizes, size_t axis) {
  size_t last = sizes.count - 1;
  Host columns_log2 = choose_columns_log2(host, sizes.at[axis], sizes.at[last]);
  Host rows_log2 = sub(host, PLANE_TILE_SIZE_LOG2, columns_log2);
  Hosts grid = hosts_copy(host->arena, sizes);
  grid.at[axis] = divide_up(host, grid.at[axis], power_of_two(host, rows_log2));
  grid.at[last] = divide_up(host, grid.at[last], power_of_two(host, columns_log2));
  return (PlaneTiling){axis, grid, rows_log2, columns_log2};
}

// The mask spares the backend from handling an oversized shift.
static Value *shift_count(Kernel *k, Host log2) {
  return bit_and(k, imported(k, i32(k->host, log2)), WARP_SIZE - 1);
}

PlaneTile block_plane_tile(Kernel *k, PlaneTiling tiling) {
  PlaneTile tile = {.corner = indices_at(k, tiling.grid, i32(k, block_id(k))),
                    .rows_log2 = shift_count(k, tiling.rows_log2),
                    .columns_log2 = shift_count(k, tiling.columns_log2)};
  Value **row = &tile.corner.at[tiling.axis];
  Value **column = &tile.corner.at[tile.corner.count - 1];
  *row = shl(k, *row, widen(k, tile.rows_log2));
  *column = shl(k, *column, widen(k, tile.columns_log2));
  return tile;
}

TileCell cell_by_columns(Kernel *k, PlaneTile tile, Value *number) {
  return (TileCell){bit_and(k, number, low_mask(k, tile.rows_log2)),
                    shr(k, number, tile.rows_log2)};
}

TileCell cell_by_rows(Kernel *k, PlaneTile tile, Value *number) {
  return (TileCell){shr(k, number, tile.columns_log2),
                    bit_and(k, number, low_mask(k, tile.columns_log2))};
}

Value *padded_slot(Kernel *k, PlaneTile tile, TileCell cell) {
  Value *slot = add(k, shl(k, cell.row, tile.columns_log2), cell.column);
  return add(k, slot, shr(k, slot, LOG_WARP_SIZE));
}
