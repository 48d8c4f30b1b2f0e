// A block passes a tile through shared memory, so that both its reads and its writes are coalesced:
//
//   __shared__ T tile[ROWS][COLUMNS];
//   for (n = threadIdx.x; n < ROWS * COLUMNS; n += THREADS)
//     tile[n % ROWS][n / ROWS] = from[b][i0 + n % ROWS][j0 + n / ROWS];
//   __syncthreads();
//   for (n = threadIdx.x; n < ROWS * COLUMNS; n += THREADS)
//     to[b][i0 + n / COLUMNS][j0 + n % COLUMNS] = tile[n / COLUMNS][n % COLUMNS];
#include "kernels/copy/tiles.h"

#include "kernels/common/plane_tiles.h"
#include "kernels/copy/copy.h"

enum {
  THREADS = DEFAULT_BLOCK_SIZE,
  ROUNDS = PLANE_TILE_SIZE / THREADS,
};

// Appends to `joined` one axis that stands for `count` of the array's, and gives whether it can.
static Host join_axes(HostCode *host, HostArray *joined, HostArray array, size_t first,
                      size_t count) {
  Array part = {.sizes = values_of(hosts_slice(array.sizes, first, count)),
                .strides = values_of(hosts_slice(array.strides, first, count))};
  VECTOR_PUSH(host->arena, &joined->sizes, product(host, hosts_of(part.sizes)));
  VECTOR_PUSH(host->arena, &joined->strides,
              count > 0 ? array.strides.at[first + count - 1] : i64(host, 0));
  return count > 1 ? as_host(array_is_packed(host->builder, part)) : boolean(host, true);
}

// The axes before this one are the batch, and those after it the columns.
static Host split_at(HostCode *host, HostArray *matrices, HostArray array, size_t axis) {
  *matrices = (HostArray){array.scalar, .address = array.address};
  return both(host, join_axes(host, matrices, array, 0, axis),
              both(host, join_axes(host, matrices, array, axis, 1),
                   join_axes(host, matrices, array, axis + 1, array.sizes.count - axis - 1)));
}

static Hosts choose_all(HostCode *host, Host condition, Hosts first, Hosts second) {
  return hosts_of(
      emit_selects(host->builder, condition.value, values_of(first), values_of(second)));
}

static MatrixCopy split_both_at(HostCode *host, HostArray to, HostArray from, size_t axis) {
  MatrixCopy copy = {0};
  Host holds = split_at(host, &copy.to, to, axis);
  holds = both(host, holds, split_at(host, &copy.from, from, axis));
  holds = both(host, holds, eq(host, copy.from.strides.at[1], 1));
  holds = both(host, holds, eq(host, copy.to.strides.at[2], 1));
  Hosts plane = hosts_drop(copy.to.sizes, 1);
  holds = both(host, holds, gt(host, min(host, plane.at[0], plane.at[1]), 1));
  copy.suits_tiles = both(host, holds, ge(host, product(host, plane), MIN_TILED_PLANE));
  return copy;
}

MatrixCopy as_matrix_copy(HostCode *host, HostArray to, HostArray from) {
  MatrixCopy copy = split_both_at(host, to, from, 0);
  for (size_t axis = 1; axis + 1 < to.sizes.count; axis++) {
    MatrixCopy other = split_both_at(host, to, from, axis);
    Host is_better = other.suits_tiles;
    copy.to.sizes = copy.from.sizes = choose_all(host, is_better, other.to.sizes, copy.to.sizes);
    copy.to.strides = choose_all(host, is_better, other.to.strides, copy.to.strides);
    copy.from.strides = choose_all(host, is_better, other.from.strides, copy.from.strides);
    copy.suits_tiles = either(host, copy.suits_tiles, is_better);
  }
  copy.from.strides.at[1] = copy.to.strides.at[2] = i64(host, 1);
  return copy;
}

// A thread's cells in one half of the copy. They are evenly spaced, in the tile and in memory.
typedef struct {
  Value *is_inside[ROUNDS];
  Pointer global[ROUNDS];
  Pointer shared[ROUNDS];
} CellWalk;

typedef TileCell (*CellOrder)(Kernel *k, PlaneTile tile, Value *number);

static Value *distance_to(Kernel *k, HostArray matrices, TileCell cell) {
  return add(k, mul(k, widen(k, cell.row), matrices.strides.at[1]),
             mul(k, widen(k, cell.column), matrices.strides.at[2]));
}

static CellWalk walk_cells(Kernel *k, PlaneTile tile, Pointer shared, HostArray matrices,
                           CellOrder order) {
  Value *rows = i32(k, min(k, sub(k, matrices.sizes.at[1], tile.corner.at[1]), PLANE_TILE_SIZE));
  Value *columns = i32(k, min(k, sub(k, matrices.sizes.at[2], tile.corner.at[2]), PLANE_TILE_SIZE));
  TileCell cell = order(k, tile, thread_id(k));
  TileCell step = order(k, tile, i32(k, THREADS));
  Pointer global = array_element(k->builder, imported_array(k, matrices), tile.corner);
  global = advance(k, pointer_as(global, shared.scalar), distance_to(k, matrices, cell));
  CellWalk walk;
  for (size_t round = 0; round < ROUNDS; round++) {
    walk.is_inside[round] = both(k, lt(k, cell.row, rows), lt(k, cell.column, columns));
    walk.global[round] = global;
    walk.shared[round] = advance(k, shared, padded_slot(k, tile, cell));
    cell = (TileCell){add(k, cell.row, step.row), add(k, cell.column, step.column)};
    global = advance(k, global, distance_to(k, matrices, step));
  }
  return walk;
}

// All loads come first, so that they are in flight together.
static void read_tile(Kernel *k, const CellWalk *walk) {
  Value *elements[ROUNDS];
  for (size_t round = 0; round < ROUNDS; round++) {
    Pointer from = walk->global[round];
    from.is_read_only = true;
    elements[round] = cast(k, 0, from.scalar);
    IF (k, walk->is_inside[round], VAR(elements[round])) {
      elements[round] = load(k, from, 0);
    }
  }
  for (size_t round = 0; round < ROUNDS; round++) {
    store(k, walk->shared[round], 0, elements[round]);
  }
}

static void write_tile(Kernel *k, const CellWalk *walk) {
  for (size_t round = 0; round < ROUNDS; round++) {
    IF (k, walk->is_inside[round]) {
      Value *element = load(k, walk->shared[round], 0);
      store(k, walk->global[round], 0, element);
    }
  }
}

void copy_by_tiles(HostCode *host, HostArray to, HostArray from) {
  size_t bytes = scalar_bytes(to.scalar);
  // No side of a tile is longer than the block, so that each round moves along one axis only.
  Hosts sizes = to.sizes;
  PlaneTiling tiling = tile_plane(
      host, HOSTS(sizes.at[0], max(host, sizes.at[1], ROUNDS), max(host, sizes.at[2], ROUNDS)), 1);
  const char *name = arena_format(host->arena, COPY_KERNEL_PREFIX "transposed_b%zu", 8 * bytes);
  Kernel *k = kernel_new(host, name, NOWHERE, THREADS, product(host, tiling.grid));
  PlaneTile tile = block_plane_tile(k, tiling);
  Pointer shared = shared_array(k, scalar_unsigned(bytes), PADDED_PLANE_TILE_SIZE);
  CellWalk reads = walk_cells(k, tile, shared, from, cell_by_columns);
  read_tile(k, &reads);
  sync_block(k);
  CellWalk writes = walk_cells(k, tile, shared, to, cell_by_rows);
  write_tile(k, &writes);
  kernel_end(k);
  emit_launch(k);
}
