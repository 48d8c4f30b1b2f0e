// A block takes consecutive points of a map. Their rows lie end to end in global memory, so all its
// threads copy them together, between there and a *stage* in shared memory. The arrays that a
// thread makes are on the stage too:
//
//   __shared__ T in[POINTS][PITCH], made[POINTS][PITCH], out[POINTS][PITCH];
//   for (v = threadIdx.x; v < POINTS * m / 4; v += THREADS)
//     *(float4 *)&in[v * 4 / m][v * 4 % m] = *(float4 *)&xs[first * m + v * 4];
//   __syncthreads();
//   if (threadIdx.x < POINTS) body(in[threadIdx.x], made[threadIdx.x], out[threadIdx.x]);
//   __syncthreads();
//   ... the first loop backwards, from out to ys ...
//
// A block of long rows has fewer points than threads. The spare threads keep more loads in flight.
#include "kernels/rows/staged.h"

#include "kernels/common/private_bins.h"
#include "kernels/thread/statements.h"

enum {
  THREADS = STAGE_THREADS,
  VECTORS_IN_FLIGHT = STAGE_VECTORS_IN_FLIGHT,
  UNROLLING = 4,
  BANK_BYTES = 4,
  // The rows of this many points are whole vectors, unless their elements are bytes.
  ALIGNED_POINTS = 8,
  // No stage has room for a row this long, so longer ones need not be counted.
  MAX_COUNTED_LENGTH = 1 << 20,
  // Left for the locks of private bins, and for the driver.
  SPARE_BYTES = 5 << 10,
};

// The plan.

// Sizes may be negative in code that never runs.
static Host count_row_bytes(HostCode *host, Scalar scalar, Hosts sizes) {
  Host length = i64(host, 1);
  for (size_t axis = 0; axis < sizes.count; axis++) {
    length = mul(host, length, clamp(host, sizes.at[axis], 0, MAX_COUNTED_LENGTH));
    length = axis > 0 ? min(host, length, MAX_COUNTED_LENGTH) : length;
  }
  return mul(host, length, scalar_bytes(scalar));
}

// An odd number of words puts the rows of a warp in different banks. Rows that are copied must also
// keep their vectors whole, so they get at best an odd number of vectors.
static Host choose_pitch(HostCode *host, Shelf shelf) {
  if (shelf.read || shelf.result) {
    Host is_even = is_multiple(host, shelf.bytes, 2 * VECTOR_BYTES);
    return add(host, shelf.bytes, choose(host, is_even, i64(host, VECTOR_BYTES), 0));
  }
  size_t word = scalar_bytes(shelf.scalar) > BANK_BYTES ? scalar_bytes(shelf.scalar) : BANK_BYTES;
  return bit_or(host, round_up(host, shelf.bytes, word), word);
}

// The shelf of the row that the array is a copy of, if nothing else reads that row. Otherwise null.
static const Shelf *find_source(const Stage *stage, const MadeRows *made) {
  for (size_t i = 0; i < stage->shelves.count; i++) {
    const Shelf *shelf = &stage->shelves.at[i];
    if (shelf->read && shelf->read->copy && shelf->read->copy == made->like->op) {
      return shelf;
    }
  }
  return NULL;
}

static void add_shelf(HostCode *host, Stage *stage, Shelf shelf) {
  shelf.bytes = count_row_bytes(host, shelf.scalar, shelf.sizes);
  const Shelf *source = shelf.made ? find_source(stage, shelf.made) : NULL;
  shelf.pitch = source ? source->pitch : choose_pitch(host, shelf);
  shelf.start = source ? source->start : stage->bytes;
  shelf.place = source ? source->place : stage->shelves.count;
  stage->bytes = source ? stage->bytes : add(host, stage->bytes, shelf.pitch);
  VECTOR_PUSH(host->arena, &stage->shelves, shelf);
}

// The part of the array that has a row for each point.
static Array rows_behind(HostCode *host, const ReadRows *read) {
  Array whole = plain_array(lowered_array(host, read->array));
  return array_part(host->builder, whole, values_of(lowered_all(host, read->fixed)));
}

// The rows are read ahead of the checks that guard them, so they must all be there.
static Host has_all_rows(HostCode *host, const ReadRows *read, Hosts space) {
  Array whole = plain_array(lowered_array(host, read->array));
  Host holds =
      as_host(array_holds(host->builder, whole, values_of(lowered_all(host, read->fixed))));
  Hosts sizes = hosts_of(rows_behind(host, read).sizes);
  for (size_t axis = 0; axis < space.count; axis++) {
    holds = both(host, holds, ge(host, sizes.at[axis], space.at[axis]));
  }
  return holds;
}

static Host rows_are_dense(HostCode *host, const ReadRows *read, Hosts space) {
  Array part = rows_behind(host, read);
  part.is_packed = part.is_packed && space.count == 1;
  part.sizes = values_concat(host->arena, values_of(space), values_drop(part.sizes, space.count));
  return as_host(array_is_dense(host->builder, part));
}

// The estimate does not know of padding. Whole warps of points leave no lanes idle.
static Host count_points(HostCode *host, Host wanted, Host fitting) {
  Host points = min(host, wanted, fitting);
  Host unit = choose(host, ge(host, points, ALIGNED_POINTS), i64(host, ALIGNED_POINTS), 1);
  unit = choose(host, ge(host, points, WARP_SIZE), i64(host, WARP_SIZE), unit);
  return bit_and(host, points, UNARY(host, OP_NEG, unit));
}

// Whatever the count of points, each shelf starts on a vector.
static Host shelf_offset(HostCode *host, const Stage *stage, Host start, size_t number) {
  Host bytes = add(host, mul(host, start, stage->points), number * VECTOR_BYTES);
  return round_down(host, bytes, VECTOR_BYTES);
}

static Host stage_bytes(HostCode *host, const Stage *stage) {
  return shelf_offset(host, stage, stage->bytes, stage->shelves.count + 1);
}

Stage plan_stage(HostCode *host, Op *segmap, const ThreadRows *rows, Estimator *estimator,
                 StageEstimate estimate) {
  Hosts space = lowered_all(host, op_inputs(segmap));
  Stage stage = {segmap, rows, .bytes = i64(host, 0), .can_run = boolean(host, true)};
  for (size_t i = 0; i < rows->own.count; i++) {
    const ReadRows *read = &rows->own.at[i];
    HostArray array = lowered_array(host, read->array);
    add_shelf(host, &stage,
              (Shelf){array.scalar, hosts_drop(array.sizes, read->leading),
                      .is_dense = rows_are_dense(host, read, space), .read = read});
    stage.can_run = both(host, stage.can_run, has_all_rows(host, read, space));
  }
  for (size_t i = 0; i < rows->yielded.count; i++) {
    Value *result = rows->yielded.at[i];
    HostArray array = lowered_array(host, result);
    add_shelf(host, &stage,
              (Shelf){array.scalar, hosts_drop(array.sizes, space.count),
                      .is_dense = boolean(host, true), .made = maker_of_rows(rows, result),
                      .result = result});
  }
  for (size_t i = 0; i < rows->made.count; i++) {
    const MadeRows *made = &rows->made.at[i];
    for (size_t copy = 0; !made->result && copy < made->copies; copy++) {
      Type type = made->like->type;
      add_shelf(host, &stage, (Shelf){type.scalar, lowered_all(host, type.sizes), .made = made});
    }
  }
  Host room = sub(host, shared_limit(host), SPARE_BYTES + stage.shelves.count * VECTOR_BYTES);
  Host wanted = i64(host, as_host(emit_formula(&estimator->algebra, estimate.points)));
  stage.points = count_points(host, wanted, divide(host, room, max(host, stage.bytes, 1)));
  stage.resident = i64(host, as_host(emit_formula(&estimator->algebra, estimate.resident)));
  stage.can_run = both(host, stage.can_run, gt(host, stage.points, 0));
  return stage;
}

// Copying. Distances are in bytes, and are i32.

// The rows that a block copies to or from one shelf.
typedef struct {
  const Shelf *shelf;
  bool is_inward;
  Pointer shared;
  Pointer global;
  Value *vectors_end;
  Value *end;
} RowCopy;

// The number of the row is the upper half of a product. That is exact for every multiple of
// VECTOR_BYTES within a stage. Rows without padding are all taken for the first.
static Pointer on_shelf(Kernel *k, RowCopy copy, Value *distance, size_t piece_bytes) {
  HostCode *host = k->host;
  Host bytes = copy.shelf->bytes;
  Host inverse = divide_up(host, INT64_C(1) << 32, max(host, bytes, 1));
  inverse = u32(host, choose(host, eq(host, copy.shelf->pitch, bytes), 0, inverse));
  Value *vector = piece_bytes < VECTOR_BYTES ? round_down(k, distance, VECTOR_BYTES) : distance;
  Value *row = i32(k, BINARY(k, OP_MUL_HI, u32(k, vector), inverse));
  return advance(k, copy.shared, u32(k, add(k, distance, mul(k, row, VECTOR_BYTES))));
}

// Copies `count` pieces of `bytes`, each THREADS pieces after the last. All loads come first, so
// that they are in flight together.
static void copy_pieces(Kernel *k, RowCopy copy, Value *first, size_t bytes, size_t count) {
  Scalar bits = scalar_unsigned(bytes < VECTOR_BYTES ? bytes : BANK_BYTES);
  Pointer to[VECTORS_IN_FLIGHT];
  Values pieces[VECTORS_IN_FLIGHT];
  for (size_t i = 0; i < count; i++) {
    size_t ahead = i * THREADS * bytes;
    Pointer shared = on_shelf(k, copy, add(k, first, ahead), bytes);
    Pointer global = advance(k, advance(k, copy.global, first), ahead);
    Pointer from = copy.is_inward ? global : shared;
    to[i] = copy.is_inward ? shared : global;
    pieces[i] = load_vector(k, pointer_as(from, bits), 0, bytes / scalar_bytes(bits));
  }
  for (size_t i = 0; i < count; i++) {
    store_vector(k, pointer_as(to[i], bits), 0, pieces[i]);
  }
}

static bool is_lent(const Shelf *shelf) {
  return shelf->read && shelf->read->updates.count > 0;
}

static Host first_row(HostCode *host, const Shelf *shelf) {
  return shelf->read ? as_host(rows_behind(host, shelf->read).address)
                     : lowered_array(host, shelf->result).address;
}

// Whether the rows of every block start on a vector.
static Host suits_vectors(HostCode *host, const Stage *stage, const Shelf *shelf) {
  return both(host, is_aligned(host, first_row(host, shelf), VECTOR_BYTES),
              is_multiple(host, mul(host, stage->points, shelf->bytes), VECTOR_BYTES));
}

static void copy_vectors(Kernel *k, RowCopy copy) {
  size_t step = (size_t)THREADS * VECTOR_BYTES;
  Value *ahead = mul(k, thread_id(k), VECTOR_BYTES);
  Value *distance = ahead;
  // Nothing waits for a store.
  if (copy.is_inward) {
    FOR_WHOLE_STEPS (k, distance, ahead, copy.vectors_end, step * VECTORS_IN_FLIGHT) {
      copy_pieces(k, copy, distance, VECTOR_BYTES, VECTORS_IN_FLIGHT);
    }
  }
  FOR_FROM (k, distance, copy.vectors_end, step) {
    copy_pieces(k, copy, distance, VECTOR_BYTES, 1);
  }
}

static void copy_rest(Kernel *k, RowCopy copy) {
  size_t bytes = scalar_bytes(copy.shelf->scalar);
  Value *first = add(k, copy.vectors_end, mul(k, thread_id(k), bytes));
  FOR (k, distance, first, copy.end, THREADS * bytes) {
    copy_pieces(k, copy, distance, bytes, 1);
  }
}

// The whole block copies the rows of `count` points, from position `first` on: those that are read,
// or else those of the results and those that are lent.
static void copy_rows(Kernel *k, const Stage *stage, Pointers shared, Value *first, Value *count,
                      bool are_read) {
  HostCode *host = k->host;
  VECTOR(RowCopy) copies = {0};
  Host all_suit = boolean(host, true);
  for (size_t i = 0; i < stage->shelves.count; i++) {
    const Shelf *shelf = &stage->shelves.at[i];
    if (are_read ? !shelf->read : !shelf->result && !is_lent(shelf)) {
      continue;
    }
    Host suits = suits_vectors(host, stage, shelf);
    all_suit = both(host, all_suit, suits);
    Pointer rows = {imported(k, first_row(host, shelf)), SCALAR_U8,
                    .is_read_only = are_read && !is_lent(shelf)};
    RowCopy copy = {shelf, are_read, shared.at[i],
                    .global = advance(k, rows, mul(k, first, shelf->bytes))};
    copy.end = mul(k, count, i32(host, choose(host, shelf->is_dense, shelf->bytes, 0)));
    copy.vectors_end = bit_and(k, copy.end, choose(host, suits, i32(host, -VECTOR_BYTES), 0));
    copy_vectors(k, copy);
    VECTOR_PUSH(k->arena, &copies, copy);
  }
  IF (k, ne(k, count, i32(host, choose(host, all_suit, stage->points, 0)))) {
    for (size_t i = 0; i < copies.count; i++) {
      copy_rest(k, copies.at[i]);
    }
  }
}

// The kernel.

static Array row_on_shelf(Kernel *k, const Shelf *shelf, Pointer shared, Value *slot) {
  Pointer first = advance(k, shared, u32(k, mul(k, slot, i32(k->host, shelf->pitch))));
  return array_dense(k->builder, pointer_as(first, shelf->scalar), imported_all(k, shelf->sizes));
}

// The reads see an array all of whose rows are the thread's own.
static void redirect_reads(Kernel *k, const ReadRows *read, Array row) {
  Values still = values_repeat(k->arena, i64(k, 0), read->leading);
  row.strides = values_concat(k->arena, still, row.strides);
  row.sizes = imported_all(k, lowered_array(k->host, read->array).sizes);
  for (size_t i = 0; i < read->reads.count; i++) {
    place_array(k->lowering, read->reads.at[i], row);
  }
}

// Rows that do not lie end to end are copied by their own threads.
static void copy_unless_dense(Kernel *k, const Shelf *shelf, Array row, bool is_inward) {
  IF (k, is_false(k->host, shelf->is_dense)) {
    Array all = imported_array(k, host_array_of(rows_behind(k->host, shelf->read)));
    all.is_read_only = !is_lent(shelf);
    Array own = array_part(k->builder, all, lowered_all(k, k->op->regions.at[0]->parameters));
    thread_copy(k, is_inward ? row : own, is_inward ? own : row);
  }
}

static void run_point(Kernel *k, const Stage *stage, Pointers shared, Value *first, Value *slot) {
  const Op *segmap = stage->segmap;
  const Region *body = segmap->regions.at[0];
  Value *position = add(k, first, widen(k, slot));
  bind_scalars(k->lowering, body->parameters,
               indices_at(k, lowered_all(k->host, op_inputs(segmap)), position));
  Array *rows = ARENA_ARRAY(k->arena, Array, stage->shelves.count);
  for (size_t i = 0; i < stage->shelves.count; i++) {
    const Shelf *shelf = &stage->shelves.at[i];
    rows[i] = row_on_shelf(k, shelf, shared.at[i], slot);
    if (shelf->read) {
      copy_unless_dense(k, shelf, rows[i], true);
      redirect_reads(k, shelf->read, rows[i]);
    } else if (shelf->place != i) {
      place_array(k->lowering, shelf->made->like->op, rows[i]);
    } else if (shelf->made) {
      place_array(k->lowering, shelf->made->like, rows[i]);
    }
  }
  ATTEMPT (k, may_fail_in_kernel(body)) {
    lower_ops(k->lowering, body);
    for (size_t i = 0; i < stage->shelves.count; i++) {
      const Shelf *shelf = &stage->shelves.at[i];
      if (shelf->result && !shelf->made) {
        thread_copy(k, rows[i], lowered_array(k, body->yields.at[shelf->result->position]));
      } else if (is_lent(shelf)) {
        copy_unless_dense(k, shelf, rows[i], false);
      }
    }
    for (size_t i = 0; i < body->yields.count; i++) {
      if (!value_is_array(body->yields.at[i])) {
        store_row(k, segmap->results.at[i], position, body->yields.at[i]);
      }
    }
  }
}

static void run_tile(Kernel *k, const Stage *stage, Pointers shared, Value *number, Host total) {
  Value *first = mul(k, number, stage->points);
  Value *count = i32(k, min(k, sub(k, total, first), stage->points));
  copy_rows(k, stage, shared, first, count, true);
  sync_block(k);
  IF (k, lt(k, thread_id(k), count)) {
    run_point(k, stage, shared, first, thread_id(k));
  }
  sync_block(k);
  copy_rows(k, stage, shared, first, count, false);
}

// Whether some rows are both copied out and, for the next tile, copied in again.
static bool reuses_shelves(const Stage *stage) {
  for (size_t i = 0; i < stage->shelves.count; i++) {
    if (is_lent(&stage->shelves.at[i]) || stage->shelves.at[i].place != i) {
      return true;
    }
  }
  return false;
}

static Pointers allocate_shelves(Kernel *k, const Stage *stage) {
  HostCode *host = k->host;
  Pointer memory = dynamic_shared(k, SCALAR_U8, stage_bytes(host, stage));
  Pointers shelves = {0};
  for (size_t i = 0; i < stage->shelves.count; i++) {
    Host offset = shelf_offset(host, stage, stage->shelves.at[i].start, stage->shelves.at[i].place);
    VECTOR_PUSH(k->arena, &shelves, advance(k, memory, i32(host, offset)));
  }
  return shelves;
}

// The heap and private bins are paid for by the block. So a map that may need them gets no more
// blocks than fill the device, and they take the tiles in turn.
void map_on_stage(HostCode *host, const Stage *stage) {
  Op *segmap = stage->segmap;
  Host total = product(host, lowered_all(host, op_inputs(segmap)));
  Host tiles = divide_up(host, total, stage->points);
  bool is_bounded =
      stage->rows->has_other_scratch || find_histograms(host->arena, segmap).count > 0;
  Host blocks = tiles;
  if (is_bounded) {
    Host filling = tuning(host, "map.blocks", mul(host, multiprocessors(host), stage->resident));
    blocks = min(host, tiles, max(host, filling, 1));
  }
  KERNEL (k, host, segmap, "map_rows", THREADS, blocks) {
    Pointers shared = allocate_shelves(k, stage);
    privatise_histograms(k);
    k->lowering->unrolling = UNROLLING;
    if (is_bounded) {
      FOR (k, number, block_id(k), tiles, blocks) {
        run_tile(k, stage, shared, number, total);
        if (reuses_shelves(stage)) {
          sync_block(k);
        }
      }
    } else {
      run_tile(k, stage, shared, block_id(k), total);
    }
  }
}
