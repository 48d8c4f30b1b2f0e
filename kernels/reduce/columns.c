// Reduces along an axis that is not contiguous in memory, with no transpose. Picture a row-major
// matrix whose *columns* are the segments. A block takes a *strip* of neighbouring columns and some
// of the rows. Its threads form *bands*, each as wide as the strip, which divide those rows:
//
//   sharer, strip = blockIdx.x / strips, blockIdx.x % strips;
//   band, x = threadIdx.x / band_size, threadIdx.x % band_size;
//   column = (strip * band_size + x) * WIDTH;          // a vector's worth, if memory allows
//   T own[WIDTH] = neutral;
//   for (row in the band's share of the block's rows)
//     for (j < WIDTH) own[j] = own[j] op body(column + j, row);         // coalesced
//   for (n = bands; n > 1; n = ceil(n / 8)) {          // a tree over the bands
//     shared[band][x] = own;
//     __syncthreads();
//     own = shared[8 * band][x] op ... op shared[8 * band + 7][x];
//     __syncthreads();
//   }
//   if (band == 0) totals[column ...] = own;
//
// If several blocks share a strip, each stores a row of parts in place of the totals, and the last
// to finish reduces those rows in the same way.
#include "kernels/common/private_bins.h"
#include "kernels/reduce/reduction.h"

enum {
  UNROLLED_ROWS = 8,
  // If a row has work for this many threads, a band is a whole number of warps.
  MIN_THREADS_FOR_WARP_BANDS = 4 * WARP_SIZE,
  BANDS_PER_ROUND = 8,
  // Of the totals that a thread keeps in registers.
  MAX_HELD_BYTES = 64,
};

// How the matrix is divided among blocks and threads.
typedef struct {
  size_t width;   // Columns for each thread.
  Host band_size; // In threads.
  Host bands;     // In a block.
  Host strips;
  Host sharers; // Of a strip.
  Host rows;    // For each block.
} ColumnLayout;

// A thread of the kernel. It holds one tuple for each of its columns, in one list.
typedef struct {
  const Reduction *reduction;
  ColumnLayout layout;
  AffineReads reads; // Those that are made as vectors.
  Combiner combiner; // For one column.
  Values neutral;    // For all of the thread's.
  Pointers shared;   // Where bands exchange their totals.
  Value *band;
  Value *column;         // The first.
  Values column_indices; // The same, as the leading indices of the op's space.
  Value *has_work;
} ColumnThread;

static bool unrolls_rows(size_t weight, size_t width) {
  return weight * width * UNROLLED_ROWS <= MAX_UNROLLED_WEIGHT / 4;
}

// A band of a wide matrix is one warp, unless the device is full with fewer bands and there are too
// few rows to give each a round of loads.
static Host wide_band_size(HostCode *host, const Reduction *reduction, Host per_row) {
  uint32_t threads = reduction->blocking.threads;
  Host resident = mul(host, resident_blocks(host, threads, "reduce.blocks"), threads);
  Host bands =
      max(host, divide_up(host, resident, per_row), divide(host, reduction->length, UNROLLED_ROWS));
  Host warps = divide_up(host, i64(host, threads / WARP_SIZE), bands);
  return mul(host, max(host, warps, 1), WARP_SIZE);
}

static ColumnLayout choose_layout(HostCode *host, const Reduction *reduction, size_t width) {
  uint32_t threads = reduction->blocking.threads;
  Host per_row = max(host, divide(host, reduction->segments, width), 1);
  Host is_wide = ge(host, per_row, MIN_THREADS_FOR_WARP_BANDS);
  Host band_size =
      choose(host, is_wide, wide_band_size(host, reduction, per_row), min(host, per_row, threads));
  Host bands = divide(host, threads, band_size);
  Host strips = divide_up(host, per_row, band_size);
  Host length = max(host, reduction->length, 1);
  Host max_sharers = divide_up(host, resident_blocks(host, threads, "reduce.blocks"), strips);
  // Fewer rows for each thread would not repay combining the parts.
  size_t in_flight = unrolls_rows(reduction->weight, width) ? UNROLLED_ROWS : 1;
  size_t min_rows =
      (patient_elements(reduction, in_flight) + in_flight - 1) / in_flight * in_flight;
  Host rows = max(host, divide_up(host, length, max_sharers), mul(host, bands, min_rows));
  return (ColumnLayout){width, band_size, bands, strips, divide_up(host, length, rows), rows};
}

static ColumnThread locate_thread(Kernel *k, const Reduction *reduction, ColumnLayout layout,
                                  AffineReads reads, Value *strip) {
  ColumnThread self = {reduction, layout, reads, .combiner = combiner_of(k, k->op, false)};
  for (size_t j = 0; j < layout.width; j++) {
    values_append(k->arena, &self.neutral, self.combiner.neutral);
  }
  self.shared = shared_tuples(k, self.neutral, k->threads);
  Values at = indices_at(k, HOSTS(layout.bands, layout.band_size), thread_id(k));
  self.band = at.at[0];
  self.column = mul(k, add(k, mul(k, strip, layout.band_size), at.at[1]), layout.width);
  self.column_indices = indices_at(k, hosts_leading(reduction->sweep.sizes), self.column);
  self.has_work = both(k, lt(k, self.column, reduction->segments), lt(k, self.band, layout.bands));
  return self;
}

// The tuple of the thread's column j.
static Values tuple_of(const ColumnThread *self, Values tuples, size_t j) {
  size_t count = self->combiner.neutral.count;
  return values_slice(tuples, j * count, count);
}

static Values combine_columns(Kernel *k, const ColumnThread *self, Values left, Values right) {
  Values tuples = NO_VALUES;
  for (size_t j = 0; j < self->layout.width; j++) {
    Values tuple = combine(self->combiner, tuple_of(self, left, j), tuple_of(self, right, j));
    values_append(k->arena, &tuples, tuple);
  }
  return tuples;
}

// Runs the body on an element whose parameters and reads are bound, stores its values for the op's
// other results, and returns the tuple that is to be reduced.
static Values compute_element(Kernel *k, const ColumnThread *self, Value *position) {
  Sweep sweep = self->reduction->sweep;
  sweep.neutral = self->combiner.neutral;
  Values element = sweep_element(k, &sweep, self->reads, position);
  Values others = values_drop(element, sweep.neutral.count);
  for (size_t i = 0; i < others.count; i++) {
    if (others.at[i]) {
      Pointer result = imported_pointer(k, lowered_array(k->host, sweep.results.at[i]));
      store(k, result, position, others.at[i]);
    }
  }
  return tuple_of(self, element, 0);
}

// The thread's elements in a row of the matrix.
static Values compute_row(Kernel *k, const ColumnThread *self, Value *row) {
  AffineReads reads = self->reads;
  Values indices = values_concat(k->arena, self->column_indices, VALUES(row));
  Values *vectors = ARENA_ARRAY(k->arena, Values, reads.count);
  for (size_t i = 0; i < reads.count; i++) {
    vectors[i] = read_vector(k, reads.at[i], indices, self->layout.width);
  }
  size_t axis = indices.count - 2;
  Values tuples = NO_VALUES;
  for (size_t j = 0; j < self->layout.width; j++) {
    indices.at[axis] = add(k, self->column_indices.at[axis], j);
    bind_scalars(k->lowering, self->reduction->sweep.body->parameters, indices);
    for (size_t i = 0; i < reads.count; i++) {
      bind_scalar(k->lowering, reads.at[i].op->results.at[0], vectors[i].at[j]);
    }
    Value *position = add(k, mul(k, add(k, self->column, j), self->reduction->length), row);
    values_append(k->arena, &tuples, compute_element(k, self, position));
  }
  return tuples;
}

// The parts are a matrix too, with a row for each sharer.
static Value *part_position(Kernel *k, const ColumnThread *self, Value *sharer) {
  return add(k, mul(k, sharer, self->reduction->segments), self->column);
}

static Values load_parts(Kernel *k, const ColumnThread *self, Pointers parts, Value *sharer) {
  Values *loaded = load_tuples(k, parts, part_position(k, self, sharer), self->layout.width);
  Values tuples = NO_VALUES;
  for (size_t j = 0; j < self->layout.width; j++) {
    values_append(k->arena, &tuples, loaded[j]);
  }
  return tuples;
}

// Combines the band's share of the rows from `row` up to `end`, of which there are at most
// `max_rows`. They are rows of `parts`, or of the op's elements if that is null.
static Values reduce_band(Kernel *k, const ColumnThread *self, const Pointers *parts, Value *row,
                          Value *end, Host max_rows) {
  Value *stride = i64(k, 1);
  if (self->reduction->commutes) {
    // The bands take turns, so that a warp which holds several still reads one run of memory.
    stride = imported(k, self->layout.bands);
    row = add(k, row, self->band);
  } else {
    Host run = divide_up(k->host, max_rows, self->layout.bands);
    row = add(k, row, mul(k, self->band, run));
    end = min(k, end, add(k, row, run));
  }
  end = choose(k, self->has_work, end, row);

  size_t weight = parts ? region_weight(self->combiner.region) : self->reduction->weight;
  bool unrolls = unrolls_rows(weight, self->layout.width);
  Values own = self->neutral;
  // An unrolled loop leaves its last few rows to a plain one.
  for (size_t rows = unrolls ? UNROLLED_ROWS : 1; rows > 0; rows /= UNROLLED_ROWS) {
    Value *reach = mul(k, stride, rows - 1);
    FOR_FROM (k, row, sub(k, end, reach), add(k, reach, stride), VAR(own)) {
      Value *next = row;
      for (size_t i = 0; i < rows; i++) {
        Values tuples = parts ? load_parts(k, self, *parts, next) : compute_row(k, self, next);
        own = combine_columns(k, self, own, tuples);
        next = add(k, next, stride);
      }
    }
  }
  return own;
}

// One level of the tree: of the first `bands`, band b combines those from 8 * b up to 8 * b + 8.
static Values combine_round(Kernel *k, const ColumnThread *self, Value *bands, Values own) {
  Value *thread = thread_id(k);
  store_tuple(k, self->shared, thread, own);
  sync_block(k);
  Value *band_size = i32(k, self->layout.band_size);
  Value *band_start = mul(k, i32(k, self->band), band_size);
  Value *first = add(k, mul(k, band_start, BANDS_PER_ROUND - 1), thread);
  Value *end = min(k, add(k, first, mul(k, band_size, BANDS_PER_ROUND)), mul(k, bands, band_size));
  Values total = self->neutral;
  FOR (k, slot, first, end, band_size, VAR(total)) {
    total = combine_columns(k, self, total, load_tuple(k, self->shared, slot));
  }
  sync_block(k);
  return total;
}

// Gives the first band the combination of all.
static Values combine_bands(Kernel *k, const ColumnThread *self, Values own) {
  Value *bands = i32(k, self->layout.bands);
  WHILE (k, gt(k, bands, 1), VAR(bands), VAR(own)) {
    own = combine_round(k, self, bands, own);
    bands = divide_up(k, bands, BANDS_PER_ROUND);
  }
  return own;
}

static void store_from_first_band(Kernel *k, const Sharer *sharer, Pointers to, Value *position,
                                  Values own) {
  const ColumnThread *self = sharer->state;
  Values total = combine_bands(k, self, own);
  Values *tuples = ARENA_ARRAY(k->arena, Values, self->layout.width);
  for (size_t j = 0; j < self->layout.width; j++) {
    tuples[j] = tuple_of(self, total, j);
  }
  IF (k, both(k, self->has_work, eq(k, self->band, 0))) {
    store_tuples(k, to, position, tuples, self->layout.width);
  }
}

static Values reduce_strip_parts(Kernel *k, const Sharer *sharer, Pointers parts) {
  Value *end = imported(k, sharer->sharers);
  return reduce_band(k, sharer->state, &parts, i64(k, 0), end, sharer->sharers);
}

static void launch_columns(HostCode *host, const Reduction *reduction, AffineReads reads,
                           size_t width) {
  ColumnLayout layout = choose_layout(host, reduction, width);
  // With no segments the operator must not run at all, since it may assert.
  Host blocks = mul(host, layout.sharers, min(host, layout.strips, reduction->segments));
  KERNEL (k, host, reduction->op, "reduce_columns", reduction->blocking.threads, blocks) {
    privatise_histograms(k);
    Values at = indices_at(k, HOSTS(layout.sharers, layout.strips), i32(k, block_id(k)));
    ColumnThread self = locate_thread(k, reduction, layout, reads, at.at[1]);
    Value *first = mul(k, at.at[0], layout.rows);
    Value *end = min(k, add(k, first, layout.rows), reduction->length);
    Values own = reduce_band(k, &self, NULL, first, end, layout.rows);
    Sharer sharer = {.sharers = layout.sharers,
                     .groups = layout.strips,
                     .group = at.at[1],
                     .total_position = self.column,
                     .part_position = part_position(k, &self, at.at[0]),
                     .store_result = store_from_first_band,
                     .reduce_parts = reduce_strip_parts,
                     .state = &self};
    finish_in_last_block(k, reduction, &sharer, own);
  }
}

// The most columns for a thread: a vector of each read and each total, if registers and the size of
// the code allow.
static size_t choose_width(const Reduction *reduction, AffineReads reads) {
  Values neutral = op_group(reduction->op, LABEL_INIT);
  size_t width = vector_width(neutral);
  for (size_t i = 0; i < reads.count; i++) {
    size_t fitting = vector_width(reads.at[i].op->results);
    width = fitting < width ? fitting : width;
  }
  while (width > 1 && (width * tuple_bytes(neutral) > MAX_HELD_BYTES ||
                       width * reduction->weight > MAX_UNROLLED_WEIGHT / 8)) {
    width /= 2;
  }
  return width;
}

// Whether every thread can make these reads as vectors of `width` columns.
static Host allows_vectors(HostCode *host, Hosts sizes, AffineReads reads, size_t width) {
  Host allows = is_multiple(host, sizes.at[sizes.count - 2], width);
  for (size_t i = 0; i < reads.count; i++) {
    allows = both(host, allows, read_is_vectorisable(host, reads.at[i], sizes, false, width));
  }
  return allows;
}

void reduce_columns(HostCode *host, const Reduction *reduction, AffineReads reads) {
  size_t width = reads.count > 0 ? choose_width(reduction, reads) : 1;
  Hosts sizes = reduction->sweep.sizes;
  IF (host, width > 1 ? allows_vectors(host, sizes, reads, width) : boolean(host, false)) {
    launch_columns(host, reduction, reads, width);
  } else {
    launch_columns(host, reduction, (AffineReads){0}, 1);
  }
}
