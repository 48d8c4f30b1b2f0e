// Scans the columns of matrices in one pass, with no transpose. The op's last axis goes down the
// rows, the one before it across the columns, and any others count matrices. A matrix is cut into
// *panels* of up to 32 columns, and a tile is a run of a panel's rows, which is read in the order
// of memory. Each warp then scans columns of it on its own:
//
//   matrix, tile, panel = atomicAdd(&ticket, 1);
//   for (row, column in tile) shared[column][row] = body(column, row);       // coalesced
//   __syncthreads();
//   for (column = warp; column < columns; column += WARPS) {
//     T own = the combination of the lane's run of shared[column];
//     T before, total = WarpScan(own);
//     T running = look_back(column, tile, total) op before;
//     for (row in the lane's run) shared[column][row] = running = running op shared[column][row];
//   }
//   __syncthreads();
//   for (row, column in tile) last_region(column, row, shared[column][row]); // coalesced
//
// If there are more warps than columns, each column is cut into *strips*, which look back as tiles
// of their own do.
#include "kernels/scan/columns.h"

#include "kernels/common/collectives.h"
#include "kernels/common/private_bins.h"
#include "kernels/common/sweep.h"
#include "kernels/scan/scan.h"

enum {
  TILE_BYTES = 32 << 10,
  MAX_TILE_ELEMENTS = 8192,
  MAX_PANEL_WIDTH = 32,
  // Panels start at multiples of this, so that they share few sectors of memory.
  PANEL_ALIGNMENT = 8,
  // With these, a product divides any element's number by any width.
  RECIPROCAL_BITS = 18,
  // Columns are a little further apart than they are long, so that a row falls in different banks.
  PADDING = WARP_SIZE + MAX_PANEL_WIDTH,
};

_Static_assert(MAX_TILE_ELEMENTS *MAX_PANEL_WIDTH <= 1 << RECIPROCAL_BITS, "quotients are exact");

typedef struct {
  Hosts sizes;
  Host matrices;
  Host columns;
  Host length;
  Host panels;
  Host width;      // Of a panel.
  size_t capacity; // Of a tile.
  Host strips;     // Of a column, in a tile.
  Host run;        // The rows of each lane. It is odd, for the sake of the banks.
  Host rows;       // Of a tile.
  Host pitch;      // From one column to the next in shared memory.
  Host tiles;      // Of a panel.
} ColumnScan;

// What a block knows of its tile.
typedef struct {
  const ColumnScan *scan;
  Pointers shared;
  Value *matrix;
  Value *number; // Within its panel.
  Value *first_row;
  Value *first_column;
  Value *rows; // This and the next are i32. The last tile or panel may have fewer than the others.
  Value *columns;
  Value *reciprocal; // Of that.
} ColumnTile;

static size_t tile_capacity(const Op *op) {
  size_t fitting = TILE_BYTES / tuple_bytes(op->regions.at[0]->yields);
  return fitting < MAX_TILE_ELEMENTS ? fitting : MAX_TILE_ELEMENTS;
}

static ColumnScan plan_columns(HostCode *host, const Op *op) {
  Hosts sizes = lowered_all(host, op_inputs(op));
  ColumnScan scan = {.sizes = sizes,
                     .matrices = product(host, hosts_leading(hosts_leading(sizes))),
                     .columns = hosts_last(hosts_leading(sizes)),
                     .length = hosts_last(sizes),
                     .capacity = tile_capacity(op)};
  scan.panels = divide_up(host, scan.columns, MAX_PANEL_WIDTH);
  Host even = divide_up(host, scan.columns, max(host, scan.panels, 1));
  Host aligned = mul(host, divide_up(host, even, PANEL_ALIGNMENT), PANEL_ALIGNMENT);
  scan.width = max(host, min(host, aligned, scan.columns), 1);
  scan.strips = max(host, divide(host, block_size(host) / WARP_SIZE, scan.width), 1);
  Host lanes = mul(host, scan.strips, WARP_SIZE);
  Host longest = sub(host, divide(host, scan.capacity, mul(host, lanes, scan.width)), 1);
  scan.run = bit_or(host, min(host, longest, divide_up(host, scan.length, lanes)), 1);
  scan.rows = mul(host, scan.run, lanes);
  scan.pitch = add(host, scan.rows, divide_up(host, WARP_SIZE, scan.width));
  scan.tiles = divide_up(host, scan.length, scan.rows);
  return scan;
}

static ColumnTile take_tile(Kernel *k, const ColumnScan *scan, Pointers shared) {
  Values at = indices_at(k, HOSTS(scan->matrices, scan->tiles, scan->panels), take_ticket(k));
  ColumnTile tile = {scan, shared, .matrix = at.at[0], .number = at.at[1]};
  tile.first_row = mul(k, tile.number, scan->rows);
  tile.first_column = mul(k, at.at[2], scan->width);
  tile.rows = i32(k, min(k, sub(k, scan->length, tile.first_row), scan->rows));
  tile.columns = i32(k, min(k, sub(k, scan->columns, tile.first_column), scan->width));
  tile.reciprocal = divide_up(k, i32(k, 1 << RECIPROCAL_BITS), tile.columns);
  return tile;
}

static Division divide_by_columns(Kernel *k, const ColumnTile *tile, Value *number) {
  Value *quotient = shr(k, mul(k, number, tile->reciprocal), RECIPROCAL_BITS);
  return (Division){quotient, sub(k, number, mul(k, quotient, tile->columns))};
}

// Runs the body or the last region on each element of the tile, in the order of memory.
static void sweep_columns(Kernel *k, const ColumnTile *tile, const Sweep *sweep) {
  const ColumnScan *scan = tile->scan;
  Hosts batch = hosts_leading(hosts_leading(scan->sizes));
  Values matrix = batch.count > 0 ? indices_at(k, batch, tile->matrix) : NO_VALUES;
  Value *count = mul(k, tile->rows, tile->columns);
  REPEAT (k, round, divide_up(k, sub(k, count, thread_id(k)), k->threads)) {
    Value *element = add(k, mul(k, round, k->threads), thread_id(k));
    Division at = divide_by_columns(k, tile, element);
    Value *slot = add(k, mul(k, at.remainder, i32(k, scan->pitch)), at.quotient);
    Values arguments = values_copy(k->arena, matrix);
    VECTOR_PUSH(k->arena, &arguments, add(k, tile->first_column, widen(k, at.remainder)));
    VECTOR_PUSH(k->arena, &arguments, add(k, tile->first_row, widen(k, at.quotient)));
    values_append(k->arena, &arguments, load_tuple(k, sweep->inputs, slot));
    bind_scalars(k->lowering, sweep->body->parameters, arguments);
    store_tuple(k, sweep->outputs, slot, sweep_element(k, sweep, (AffineReads){0}, NULL));
  }
}

// Looks back for a strip of a column, unless the column has no other. Many short columns would
// otherwise need much memory for descriptors.
static Values strip_prefix(Kernel *k, const ColumnTile *tile, Combiner combiner, Values total,
                           Value *strip, Value *column) {
  const ColumnScan *scan = tile->scan;
  HostCode *host = k->host;
  Host places = mul(host, scan->tiles, scan->strips);
  Host looks_back = gt(host, places, 1);
  Values prefix = combiner.neutral;
  IF (k, looks_back, VAR(prefix)) {
    Value *segment = add(k, mul(k, tile->matrix, scan->columns), tile->first_column);
    Value *origin = mul(k, add(k, segment, widen(k, column)), places);
    Value *place = add(k, mul(k, tile->number, scan->strips), widen(k, strip));
    Value *starts = eq(k, place, 0);
    Host in_block = choose(host, looks_back, mul(host, scan->width, scan->strips), 0);
    LookBackTile self = {i32(k, add(k, origin, place)), starts, starts, .warp_tiles = in_block};
    prefix = look_back(combiner, total, self);
  }
  return prefix;
}

static void scan_strip(Kernel *k, const ColumnTile *tile, Combiner combiner, Value *number) {
  const ColumnScan *scan = tile->scan;
  Division at = divide_by_columns(k, tile, number);
  Value *strip = at.quotient;
  Value *column = at.remainder;
  Value *first = mul(k, add(k, mul(k, strip, WARP_SIZE), lane_id(k)), i32(k, scan->run));
  Value *count = min(k, i32(k, scan->run), sub(k, tile->rows, first));
  Pointers run = advance_all(k, pointers_slice(tile->shared, 0, combiner.neutral.count),
                             add(k, mul(k, column, i32(k, scan->pitch)), first));
  Values own = combiner.neutral;
  REPEAT (k, row, count, VAR(own)) {
    own = combine(combiner, own, load_tuple(k, run, row));
  }
  Scanned lanes = team_scan(combiner, own, i32(k, WARP_SIZE));

  Values prefix = strip_prefix(k, tile, combiner, lanes.total, strip, column);
  Values running = combine(combiner, prefix, lanes.before);
  REPEAT (k, row, count, VAR(running)) {
    running = combine(combiner, running, load_tuple(k, run, row));
    store_tuple(k, run, row, running);
  }
}

void scan_columns(HostCode *host, Op *segscan) {
  ColumnScan scan = plan_columns(host, segscan);
  const Region *body = segscan->regions.at[0];
  Host blocks = mul(host, mul(host, scan.matrices, scan.tiles), scan.panels);
  KERNEL (k, host, segscan, "scan_columns", block_size(host), blocks) {
    Pointers shared = shared_tuples(k, body->yields, scan.capacity + PADDING);
    privatise_histograms(k);
    ColumnTile tile = take_tile(k, &scan, shared);
    Combiner combiner = combiner_of(k, segscan, false);

    sweep_columns(k, &tile, &(Sweep){body, .outputs = shared, .neutral = combiner.neutral});
    sync_block(k);
    Value *strips = mul(k, tile.columns, i32(k, scan.strips));
    FOR (k, number, warp_id(k), strips, k->threads / WARP_SIZE) {
      scan_strip(k, &tile, combiner, number);
    }
    sync_block(k);
    sweep_columns(k, &tile, &(Sweep){scan_last_region(segscan), .inputs = shared});
  }
}

// Its cost.

enum {
  TYPICAL_THREADS = 256,
  TYPICAL_REGISTERS = 48,
  // The instructions of a warp, beside the user's own: for a strip, and for 32 elements.
  STRIP_WEIGHT = 90,
  ELEMENT_WEIGHT = 54,
  // Cycles, for a tile and for each of its elements.
  TILE_DEPTH = 2200,
  ELEMENT_DEPTH = 2,
};

static Formula count_elements(const Algebra *a, ColumnSizes sizes) {
  return formula_multiply(a, formula_multiply(a, sizes.matrices, sizes.columns), sizes.length);
}

Formula column_scan_traffic(const Algebra *algebra, const Op *segscan, ColumnSizes sizes) {
  double bytes = (double)tuple_bytes(segscan->regions.at[0]->yields);
  return formula_times(algebra, count_elements(algebra, sizes), 2 * bytes);
}

Cost column_scan_cost(Estimator *estimator, const Op *segscan, ColumnSizes sizes) {
  const Algebra *a = &estimator->algebra;
  Formula width = formula_min(a, sizes.columns, formula_number(a, MAX_PANEL_WIDTH));
  Formula in_tile = formula_min(a, formula_multiply(a, width, sizes.length),
                                formula_number(a, (double)tile_capacity(segscan)));
  Formula strips = formula_max(a, width, formula_number(a, (double)TYPICAL_THREADS / WARP_SIZE));
  size_t weight = ELEMENT_WEIGHT + region_weight(segscan->regions.at[0]) +
                  2 * region_weight(op_operator(segscan)) +
                  region_weight(scan_last_region(segscan));

  LaunchShape launch = {.threads = TYPICAL_THREADS, .registers = TYPICAL_REGISTERS};
  launch.blocks = formula_divide(a, count_elements(a, sizes), formula_plus(a, in_tile, 1));
  launch.traffic = column_scan_traffic(a, segscan, sizes);
  launch.shared_bytes = formula_number(a, TILE_BYTES);
  launch.instructions = formula_add(a, formula_times(a, strips, STRIP_WEIGHT),
                                    formula_times(a, in_tile, (double)weight / WARP_SIZE));
  launch.depth = formula_plus(a, formula_times(a, in_tile, ELEMENT_DEPTH), TILE_DEPTH);
  return launch_cost(estimator, launch);
}
