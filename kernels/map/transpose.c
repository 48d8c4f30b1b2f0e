// A map that reads arrays transposed, as in ys[i][j] = body(xs[j][i]). A block stages a
// two-dimensional tile of them in shared memory, so that both its reads and its writes are
// coalesced:
//
//   __shared__ T tile[ROWS][COLUMNS];                      // padded against bank conflicts
//   for (n = threadIdx.x; n < ROWS * COLUMNS; n += blockDim.x) {
//     row = n % ROWS, column = n / ROWS;
//     if (in the space) tile[row][column] = xs[j0 + column][i0 + row];
//   }
//   __syncthreads();
//   for (n = threadIdx.x; n < ROWS * COLUMNS; n += blockDim.x) {
//     row = n / COLUMNS, column = n % COLUMNS;
//     if (in the space) ys[i0 + row][j0 + column] = body(tile[row][column]);
//   }
#include "kernels/map/transpose.h"

#include "kernels/common/plane_tiles.h"

enum {
  THREADS = DEFAULT_BLOCK_SIZE,
  MAX_STAGED_READS = MAX_TILE_BYTES / (PADDED_PLANE_TILE_SIZE * sizeof(int64_t)),
};

// A block's tile. Its columns are indices of the space's last axis, and its rows of `axis`, along
// which the reads are contiguous.
typedef struct {
  const Sweep *sweep;
  size_t axis;
  PlaneTile plane;
  AffineReads reads; // Those that are staged,
  Pointers shared;   // and where.
} TransposedTile;

// The point of the space at a place in the tile.
static Values indices_of(Kernel *k, const TransposedTile *tile, TileCell cell) {
  Values indices = values_copy(k->arena, tile->plane.corner);
  size_t last = indices.count - 1;
  indices.at[tile->axis] = add(k, indices.at[tile->axis], i64(k, cell.row));
  indices.at[last] = add(k, indices.at[last], i64(k, cell.column));
  return indices;
}

static Value *is_in_space(Kernel *k, const TransposedTile *tile, Values indices) {
  Hosts sizes = tile->sweep->sizes;
  return both(k, lt(k, indices.at[tile->axis], sizes.at[tile->axis]),
              lt(k, indices.at[indices.count - 1], hosts_last(sizes)));
}

// Element `number` in column-major order. A read that is out of bounds is skipped here, and
// reported later by the body's own check.
static void stage_element(Kernel *k, const TransposedTile *tile, Value *number) {
  TileCell cell = cell_by_columns(k, tile->plane, number);
  Values indices = indices_of(k, tile, cell);
  IF (k, is_in_space(k, tile, indices)) {
    for (size_t i = 0; i < tile->reads.count; i++) {
      Array array = lowered_array(k, tile->reads.at[i].op->operands.at[0]);
      Values at = read_indices(k, tile->reads.at[i], indices);
      IF (k, array_holds(k->builder, array, at)) {
        Value *element = load(k, array_element(k->builder, array, at), 0);
        store(k, tile->shared.at[i], padded_slot(k, tile->plane, cell), element);
      }
    }
  }
}

// Element `number` in row-major order.
static void compute_element(Kernel *k, const TransposedTile *tile, Value *number) {
  TileCell cell = cell_by_rows(k, tile->plane, number);
  Values indices = indices_of(k, tile, cell);
  IF (k, is_in_space(k, tile, indices)) {
    bind_scalars(k->lowering, tile->sweep->body->parameters, indices);
    Values staged = load_tuple(k, tile->shared, padded_slot(k, tile->plane, cell));
    for (size_t i = 0; i < tile->reads.count; i++) {
      bind_scalar(k->lowering, tile->reads.at[i].op->results.at[0], staged.at[i]);
    }
    Values yields = sweep_element(k, tile->sweep, tile->reads, NULL);
    for (size_t i = 0; i < yields.count; i++) {
      Array result = imported_array(k, lowered_array(k->host, tile->sweep->results.at[i]));
      array_store(k->builder, result, indices, yields.at[i]);
    }
  }
}

// Gives shared memory to as many of the reads along the tile's axis as fit. The body makes the rest
// itself.
static void choose_staged_reads(Kernel *k, TransposedTile *tile, AffineReads across) {
  for (size_t i = 0; i < across.count && tile->reads.count < MAX_STAGED_READS; i++) {
    if (across.at[i].axis == tile->axis) {
      Pointer shared =
          shared_array(k, across.at[i].op->results.at[0]->type.scalar, PADDED_PLANE_TILE_SIZE);
      VECTOR_PUSH(k->arena, &tile->reads, across.at[i]);
      VECTOR_PUSH(k->arena, &tile->shared, shared);
    }
  }
}

void map_by_transposing(HostCode *host, Op *segmap, const Sweep *sweep, AffineReads across) {
  size_t axis = across.at[0].axis;
  PlaneTiling tiling = tile_plane(host, sweep->sizes, axis);
  KERNEL (k, host, segmap, "transpose", THREADS, product(host, tiling.grid)) {
    TransposedTile tile = {sweep, axis, .plane = block_plane_tile(k, tiling)};
    choose_staged_reads(k, &tile, across);
    REPEAT (k, round, i32(k, PLANE_TILE_SIZE / THREADS)) {
      stage_element(k, &tile, add(k, mul(k, round, THREADS), thread_id(k)));
    }
    sync_block(k);
    REPEAT (k, round, i32(k, PLANE_TILE_SIZE / THREADS)) {
      compute_element(k, &tile, add(k, mul(k, round, THREADS), thread_id(k)));
    }
  }
}
