// Scans the columns of narrow matrices in one pass, with no transpose. The op's last axis goes down
// the rows, the one before it across the columns, and any others count matrices. A tile is a run of
// whole rows, so it is contiguous in memory. Each warp then scans columns of it on its own:
//
//   matrix, tile = atomicAdd(&ticket, 1);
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
  // Columns are a little further apart than they are long, so that a row falls in different banks.
  PADDING = WARP_SIZE + MAX_SCANNED_COLUMNS,
};

typedef struct {
  Hosts sizes;
  Host matrices;
  Host columns;
  Host length;
  size_t capacity; // Of a tile.
  Host strips;     // Of a column, in a tile.
  Host run;        // The rows of each lane. It is odd, for the sake of the banks.
  Host rows;       // Of a tile.
  Host pitch;      // From one column to the next in shared memory.
  Host tiles;      // Of a matrix.
} ColumnScan;

// What a block knows of its tile.
typedef struct {
  const ColumnScan *scan;
  Pointers shared;
  Value *matrix;
  Value *number; // Within its matrix.
  Value *first_row;
  Value *rows; // An i32. The last tile may have fewer than the others.
} ColumnTile;

static ColumnScan plan_columns(HostCode *host, const Op *op) {
  Hosts sizes = lowered_all(host, op_inputs(op));
  size_t fitting = TILE_BYTES / tuple_bytes(op->regions.at[0]->yields);
  ColumnScan scan = {.sizes = sizes,
                     .matrices = product(host, hosts_leading(hosts_leading(sizes))),
                     .columns = hosts_last(hosts_leading(sizes)),
                     .length = hosts_last(sizes),
                     .capacity = fitting < MAX_TILE_ELEMENTS ? fitting : MAX_TILE_ELEMENTS};
  Host columns = max(host, scan.columns, 1);
  scan.strips = max(host, divide(host, block_size(host) / WARP_SIZE, columns), 1);
  Host lanes = mul(host, scan.strips, WARP_SIZE);
  Host longest = sub(host, divide(host, scan.capacity, mul(host, lanes, columns)), 1);
  scan.run = bit_or(host, min(host, longest, divide_up(host, scan.length, lanes)), 1);
  scan.rows = mul(host, scan.run, lanes);
  scan.pitch = add(host, scan.rows, divide_up(host, WARP_SIZE, columns));
  scan.tiles = divide_up(host, scan.length, scan.rows);
  return scan;
}

// Runs the body or the last region on each element of the tile, in the order of memory.
static void sweep_columns(Kernel *k, const ColumnTile *tile, const Sweep *sweep) {
  const ColumnScan *scan = tile->scan;
  Hosts batch = hosts_leading(hosts_leading(scan->sizes));
  Values matrix = batch.count > 0 ? indices_at(k, batch, tile->matrix) : NO_VALUES;
  Value *count = mul(k, tile->rows, i32(k, scan->columns));
  REPEAT (k, round, divide_up(k, sub(k, count, thread_id(k)), k->threads)) {
    Value *element = add(k, mul(k, round, k->threads), thread_id(k));
    Division at = divide_by_uniform(k, element, scan->columns);
    Value *slot = add(k, mul(k, at.remainder, i32(k, scan->pitch)), at.quotient);
    Values arguments = values_copy(k->arena, matrix);
    VECTOR_PUSH(k->arena, &arguments, widen(k, at.remainder));
    VECTOR_PUSH(k->arena, &arguments, add(k, tile->first_row, widen(k, at.quotient)));
    values_append(k->arena, &arguments, load_tuple(k, sweep->inputs, slot));
    bind_scalars(k->lowering, sweep->body->parameters, arguments);
    store_tuple(k, sweep->outputs, slot, sweep_element(k, sweep, (AffineReads){0}, NULL));
  }
}

static void scan_strip(Kernel *k, const ColumnTile *tile, Combiner combiner, Value *number) {
  const ColumnScan *scan = tile->scan;
  Division at = divide_by_uniform(k, number, scan->columns);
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

  Value *segment = add(k, mul(k, tile->matrix, scan->columns), widen(k, column));
  Value *place = add(k, mul(k, tile->number, scan->strips), widen(k, strip));
  Value *starts = eq(k, place, 0);
  Value *origin = mul(k, segment, mul(k->host, scan->tiles, scan->strips));
  LookBackTile self = {i32(k, add(k, origin, place)), starts, starts,
                       .warp_tiles = mul(k->host, scan->columns, scan->strips)};
  Values running = combine(combiner, look_back(combiner, lanes.total, self), lanes.before);
  REPEAT (k, row, count, VAR(running)) {
    running = combine(combiner, running, load_tuple(k, run, row));
    store_tuple(k, run, row, running);
  }
}

void scan_columns(HostCode *host, Op *segscan) {
  ColumnScan scan = plan_columns(host, segscan);
  const Region *body = segscan->regions.at[0];
  Host blocks = mul(host, mul(host, scan.matrices, scan.tiles), min(host, scan.columns, 1));
  KERNEL (k, host, segscan, "scan_columns", block_size(host), blocks) {
    Pointers shared = shared_tuples(k, body->yields, scan.capacity + PADDING);
    privatise_histograms(k);
    Values at = indices_at(k, HOSTS(scan.matrices, scan.tiles), take_ticket(k));
    Value *first_row = mul(k, at.at[1], scan.rows);
    ColumnTile tile = {&scan,     shared,
                       at.at[0],  at.at[1],
                       first_row, i32(k, min(k, sub(k, scan.length, first_row), scan.rows))};
    Combiner combiner = combiner_of(k, segscan, false);

    sweep_columns(k, &tile, &(Sweep){body, .outputs = shared, .neutral = combiner.neutral});
    sync_block(k);
    Host strips = mul(host, scan.columns, scan.strips);
    FOR (k, number, warp_id(k), i32(k, strips), k->threads / WARP_SIZE) {
      scan_strip(k, &tile, combiner, number);
    }
    sync_block(k);
    sweep_columns(k, &tile, &(Sweep){scan_last_region(segscan), .inputs = shared});
  }
}
