// There is one list of geometries for all contractions. They are written for a sum of f32 products,
// and are cut down, or left out, for longer code, wider values, and sums that must keep their
// order.
#include "kernels/contraction/geometry.h"

#include "ir/analysis/costs.h"
#include "ir/analysis/operators.h"
#include "ir/hardware.h"
#include "ir/walk.h"

enum {
  // Of a thread's totals, and of the cells that it has in flight.
  MAX_TOTALS_BYTES = 256,
  MAX_CELLS_BYTES = 160,
  // Static shared memory is limited to 48 KiB, and collectives need some.
  MAX_SHARED_BYTES = 40 << 10,
  // A thread has a copy of the code for each of its points and cells. These limit their weight.
  MAX_STEP_WEIGHT = 160,
  MAX_SURROUNDING_WEIGHT = 1280,
  MAX_CELLS_WEIGHT = 640,
  // Narrower tiles are not padded.
  MIN_PADDED_LENGTH = 16,
  BANKS = 32,
  MAX_PARTS_IN_FLIGHT = 16,
  READ_WEIGHT = 3, // With its address.
  CHECK_WEIGHT = 3,
  LONG_OP_WEIGHT = 20,
  LOOP_WEIGHT = 100,
};

typedef enum {
  WITH_ROWS = 1 << 0,
  WITHOUT_ROWS = 1 << 1,
} Aspect;

typedef struct {
  TileGeometry geometry;
  unsigned aspects;
  unsigned needed_by;  // For these aspects it is never left out.
  size_t least_points; // For the others it is, if a thread could not have this many.
} ListedGeometry;

static const ListedGeometry GEOMETRIES[] = {
    // 128 x 64, for large products.
    {{{16, 8, 1}, {8, 8, 1}, .slices = 1, .depth = 16}, WITH_ROWS, 0, 32},
    // 32 x 32, for any.
    {{{8, 8, 1}, {4, 4, 1}, .slices = 2, .depth = 32}, WITH_ROWS, WITH_ROWS, 0},
    // 16 x 64, for a few rows.
    {{{4, 16, 1}, {4, 4, 1}, .slices = 2, .depth = 32}, WITH_ROWS, 0, 16},
    // 64 x 4, for a few columns.
    {{{16, 1, 1}, {4, 4, 1}, .slices = 8, .depth = 64}, WITH_ROWS, 0, 16},
    // 32 x 32, for a short sum.
    {{{8, 8, 1}, {4, 4, 1}, .slices = 1, .depth = 16, .is_brief = true}, WITH_ROWS, 0, 16},
    // 64 x 32, for middling products.
    {{{16, 8, 1}, {4, 4, 1}, .slices = 2, .depth = 32}, WITH_ROWS, 0, 16},
    // 1 x 512, for many elements and no rows.
    {{{1, 128, 1}, {1, 4, 1}, .slices = 1, .depth = 256}, WITHOUT_ROWS, 0, 4},
    // 1 x 32, for a vector times a matrix.
    {{{1, 8, 1}, {1, 4, 1}, .slices = 16, .depth = 256}, WITH_ROWS | WITHOUT_ROWS, WITHOUT_ROWS, 4},
};

// Weights.

static bool add_weight(Op *op, void *state) {
  size_t *weight = state;
  if (op_has_trait(op, TRAIT_REPEATS)) {
    *weight += LOOP_WEIGHT;
  } else if (op_is_guard(op) || op->code == OP_INDEX) {
    *weight += op_is_guard(op) ? CHECK_WEIGHT : READ_WEIGHT;
  } else if (op_has_trait(op, TRAIT_LIBRARY | TRAIT_DIVIDES | TRAIT_EFFECT)) {
    bool is_by_literal =
        op_has_trait(op, TRAIT_DIVIDES) && op->operands.at[1]->kind == VALUE_LITERAL;
    *weight += is_by_literal ? READ_WEIGHT : LONG_OP_WEIGHT;
  } else {
    *weight += !op_has_flag(op, FLAG_SUMMED);
  }
  return false;
}

static size_t ops_weight(Ops ops) {
  size_t weight = 0;
  for (size_t i = 0; i < ops.count; i++) {
    walk_op(ops.at[i], add_weight, &weight);
  }
  return weight;
}

static size_t weight_after(const Op *loop) {
  size_t weight = 0;
  for (Op *op = loop->next; op; op = op->next) {
    walk_op(op, add_weight, &weight);
  }
  return weight;
}

static size_t operator_weight(const Op *op) {
  size_t weight = 0;
  if (op_operator(op)) {
    walk_region(op_operator(op), add_weight, &weight);
  }
  return weight;
}

size_t step_weight(const Tiling *tiling) {
  size_t weight = ops_weight(tiling->steps) + operator_weight(tiled_loop(tiling));
  return weight > 0 ? weight : 1;
}

size_t surrounding_weight(const Tiling *tiling) {
  size_t weight = 0;
  for (size_t i = 0; i < tiling->levels.count; i++) {
    const TiledLevel *level = &tiling->levels.at[i];
    weight += ops_weight(level->fixed) + (i > 0 ? weight_after(level->loop) : 0);
  }
  return weight;
}

size_t epilogue_weight(const Tiling *tiling) {
  const TiledLevel *outermost = &tiling->levels.at[0];
  return ops_weight(outermost->fixed) + weight_after(outermost->loop) +
         operator_weight(tiling->kernel);
}

size_t cell_weight(const Staged *staged) {
  return ops_weight(staged->ops) - READ_WEIGHT;
}

// Sizes.

size_t tile_threads(TileGeometry geometry) {
  return geometry.lanes[SIDE_ROWS] * geometry.lanes[SIDE_COLUMNS] * geometry.slices;
}

size_t tile_length(TileGeometry geometry, Side side) {
  return geometry.lanes[side] * geometry.items[side];
}

size_t tile_points(TileGeometry geometry) {
  return tile_length(geometry, SIDE_ROWS) * tile_length(geometry, SIDE_COLUMNS);
}

size_t thread_points(TileGeometry geometry) {
  return geometry.items[SIDE_ROWS] * geometry.items[SIDE_COLUMNS];
}

size_t thread_cells(TileGeometry geometry, const Staged *staged) {
  return (geometry.depth * tile_length(geometry, staged->side) + tile_threads(geometry) - 1) /
         tile_threads(geometry);
}

static bool is_padded(TileGeometry geometry, const Staged *staged) {
  return staged->is_along_loop && tile_length(geometry, staged->side) >= MIN_PADDED_LENGTH;
}

size_t step_pitch(TileGeometry geometry, const Staged *staged) {
  return tile_length(geometry, staged->side) + (is_padded(geometry, staged) ? MAX_RUN : 0);
}

// A warp stores a run of steps for this many places at once.
size_t step_skew(TileGeometry geometry, const Staged *staged) {
  size_t places = (size_t)BANKS * MAX_RUN / geometry.depth;
  if (!is_padded(geometry, staged) || geometry.depth <= SKEW_STEPS) {
    return 0;
  }
  return places > MAX_RUN ? places : MAX_RUN;
}

static size_t whole_vectors(size_t count, const Value *like) {
  return (count * scalar_bytes(like->type.scalar) + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES;
}

size_t stage_bytes(TileGeometry geometry, const Staged *staged) {
  size_t skews = geometry.depth / SKEW_STEPS * step_skew(geometry, staged);
  return whole_vectors(geometry.depth * step_pitch(geometry, staged) + skews, staged->value);
}

// A fold's neighbouring threads read different rows.
size_t totals_pitch(TileGeometry geometry, const Tiling *tiling) {
  size_t length = tile_length(geometry, SIDE_COLUMNS);
  return length + (tiling_folds(tiling) && length / 2 >= MIN_PADDED_LENGTH ? MAX_RUN : 0);
}

size_t totals_bytes(TileGeometry geometry, const Tiling *tiling, const Value *total) {
  size_t rows = geometry.slices * tile_length(geometry, SIDE_ROWS);
  return whole_vectors(rows * totals_pitch(geometry, tiling), total);
}

size_t tile_shared_bytes(TileGeometry geometry, const Tiling *tiling) {
  size_t for_stages = 0;
  for (size_t i = 0; i < tiling->staged.count; i++) {
    for_stages += 2 * stage_bytes(geometry, &tiling->staged.at[i]);
  }
  size_t for_totals = 0;
  Values totals = tiled_totals(tiling);
  for (size_t i = 0; i < totals.count; i++) {
    for_totals += totals_bytes(geometry, tiling, totals.at[i]);
  }
  return for_stages > for_totals ? for_stages : for_totals;
}

size_t lanes_per_row(TileGeometry geometry) {
  size_t lanes = tile_threads(geometry) / tile_length(geometry, SIDE_ROWS);
  size_t length = tile_length(geometry, SIDE_COLUMNS);
  lanes = lanes < length ? lanes : length;
  return lanes < WARP_SIZE ? lanes : WARP_SIZE;
}

size_t parts_in_flight(const Region *combine, size_t points) {
  size_t bytes = points * tuple_bytes(combine->yields);
  size_t weight = points * operator_weight(combine->parent);
  size_t parts = MAX_PARTS_IN_FLIGHT;
  while (parts > 1 && (parts * bytes > MAX_TOTALS_BYTES || parts * weight > MAX_STEP_WEIGHT)) {
    parts /= 2;
  }
  return parts;
}

// Fitting a geometry to a contraction.

// No value takes less than a register.
static size_t register_bytes(Values values) {
  size_t bytes = 0;
  for (size_t i = 0; i < values.count; i++) {
    size_t own = scalar_bytes(values.at[i]->type.scalar);
    bytes += own > sizeof(uint32_t) ? own : sizeof(uint32_t);
  }
  return bytes;
}

static bool points_fit(TileGeometry geometry, const Tiling *tiling) {
  size_t bytes = 0;
  for (size_t i = 0; i < tiling->levels.count; i++) {
    bytes += register_bytes(op_group(tiling->levels.at[i].loop, LABEL_INIT));
  }
  size_t points = thread_points(geometry);
  return points * bytes <= MAX_TOTALS_BYTES && points * step_weight(tiling) <= MAX_STEP_WEIGHT &&
         points * surrounding_weight(tiling) <= MAX_SURROUNDING_WEIGHT;
}

static bool cells_fit(TileGeometry geometry, const Tiling *tiling) {
  size_t bytes = 0;
  size_t weight = 0;
  bool has_several = false;
  for (size_t i = 0; i < tiling->staged.count; i++) {
    const Staged *staged = &tiling->staged.at[i];
    size_t cells = thread_cells(geometry, staged);
    bytes += cells * register_bytes(staged->reads);
    weight += cells * (READ_WEIGHT + cell_weight(staged));
    has_several |= cells > 1;
  }
  return (!has_several || (bytes <= MAX_CELLS_BYTES && weight <= MAX_CELLS_WEIGHT)) &&
         tile_shared_bytes(geometry, tiling) <= MAX_SHARED_BYTES;
}

// Halves the register tile, if it can. Threads of the slices, if there are any, take over the other
// half, and the tile grows if there is none.
static TileGeometry spread_out(TileGeometry geometry) {
  size_t *items = geometry.items;
  bool has_more_rows = items[SIDE_ROWS] >= items[SIDE_COLUMNS] && items[SIDE_ROWS] > 1;
  Side side = has_more_rows ? SIDE_ROWS : SIDE_COLUMNS;
  items[side] = (items[side] + 1) / 2;
  if (geometry.slices > 1) {
    geometry.slices /= 2;
    geometry.lanes[side] *= 2;
  }
  return geometry;
}

// Returns whether the geometry is still worth having.
static bool fit(TileGeometry *geometry, const Tiling *tiling, size_t least_points) {
  bool is_needed = !geometry->is_optional;
  while (geometry->slices > 1 && !tiling->commutes) {
    *geometry = spread_out(*geometry);
  }
  while (thread_points(*geometry) > (is_needed ? 1 : least_points) &&
         !points_fit(*geometry, tiling)) {
    *geometry = spread_out(*geometry);
  }
  while (geometry->depth > MAX_RUN && !cells_fit(*geometry, tiling)) {
    geometry->depth /= 2;
  }
  while (is_needed && geometry->slices > geometry->depth) {
    *geometry = spread_out(*geometry);
  }
  return is_needed || (points_fit(*geometry, tiling) && cells_fit(*geometry, tiling) &&
                       geometry->slices <= geometry->depth);
}

TileGeometries list_geometries(Arena *arena, const Tiling *tiling) {
  Aspect aspect = tiling->sides[SIDE_ROWS] ? WITH_ROWS : WITHOUT_ROWS;
  TileGeometries list = {0};
  for (size_t i = 0; i < COUNT_OF(GEOMETRIES); i++) {
    TileGeometry geometry = GEOMETRIES[i].geometry;
    geometry.is_optional = !(GEOMETRIES[i].needed_by & aspect);
    if ((GEOMETRIES[i].aspects & aspect) && fit(&geometry, tiling, GEOMETRIES[i].least_points)) {
      VECTOR_PUSH(arena, &list, geometry);
    }
  }
  return list;
}
