// Reduces or scans many short segments, the *rows*. A warp sweeps a multiple of 32 of them into
// shared memory, and each lane then goes through its own from end to end, so that there are no
// flags and no collectives:
//
//   T *shared = the warp's part of dynamic shared memory;
//   for (slot in the warp's rows) shared[slot] = body(slot);               // coalesced
//   __syncwarp();
//   for (row = lane; row < rows; row += 32) {
//     T total = neutral;
//     for (slot in row) {                        // unrolled, and a vector at a time
//       total = total op shared[slot];
//       shared[slot] = total;                    // in a scan
//     }
//     totals[first_row + row] = total;           // in a reduction
//   }
//   __syncwarp();
//   for (slot in the warp's rows) last_region(slot, shared[slot]);         // in a scan
#include "kernels/short_rows/short_rows.h"

#include "kernels/common/collectives.h"
#include "kernels/common/private_bins.h"
#include "kernels/common/sweep.h"

enum {
  THREADS = 128,
  // For each lane. A block then needs at most 64 KiB, which every target has.
  MAX_LANE_BYTES = 512,
  // Lanes that are a multiple of this apart all use the same banks.
  BANK_BYTES = 128,
  // A lane takes several rows until it has this many elements, as long as MIN_BLOCKS remain.
  WANTED_ELEMENTS = 64,
  MIN_BLOCKS = 256,
  // How many loads of each array a lane has in flight.
  SWEPT_VECTORS = 8,
  UNROLLED_ELEMENTS = 16,
  // What an unrolled loop leaves over goes to one that is unrolled this many times less.
  UNROLLING_RATIO = 4,
};

// The rows that a warp has in shared memory.
typedef struct {
  Combiner combiner;
  Pointers operands; // Of the operator.
  Pointers totals;   // In global memory. A scan has none.
  Value *first;
  Value *count; // This and the next are i32.
  Value *length;
} WarpRows;

// What shared memory holds of each element. A scan's may have more than the operands, for its last
// region.
static Values stored_tuple(const Op *op) {
  return op->code == OP_SEGSCAN ? op->regions.at[0]->yields : op_group(op, LABEL_INIT);
}

static size_t max_lane_elements(const Op *op) {
  return MAX_LANE_BYTES / tuple_bytes(stored_tuple(op));
}

// A row must fit, and must not have a length that puts all lanes in the same banks.
Host rows_are_short(HostCode *host, const Op *op) {
  Host length = hosts_last(lowered_all(host, op_inputs(op)));
  size_t colliding = BANK_BYTES / VECTOR_BYTES * vector_width(stored_tuple(op));
  return both(host, le(host, length, max_lane_elements(op)),
              is_false(host, is_multiple(host, length, colliding)));
}

static Host choose_rows_per_lane(HostCode *host, const Op *op, Host rows, Host length) {
  length = max(host, length, 1);
  Host wanted = divide_up(host, WANTED_ELEMENTS, length);
  Host fitting = divide(host, max_lane_elements(op), length);
  Host available = divide(host, rows, (size_t)THREADS * MIN_BLOCKS);
  return max(host, min(host, min(host, wanted, fitting), available), 1);
}

// Gives each warp dynamic shared memory for `count` tuples, and returns this one's.
static Pointers warp_shared_tuples(Kernel *k, Values like, Host count) {
  Host block_bytes = mul(k->host, count, THREADS / WARP_SIZE * tuple_bytes(like));
  Pointer next = dynamic_shared(k, SCALAR_U8, block_bytes);
  Value *narrow_count = i32(k, count);
  next = advance(k, next, mul(k, warp_id(k), mul(k, narrow_count, tuple_bytes(like))));
  Pointers arrays = {0};
  for (size_t i = 0; i < like.count; i++) {
    next = pointer_as(next, like.at[i]->type.scalar);
    VECTOR_PUSH(k->arena, &arrays, next);
    next = advance(k, next, narrow_count);
  }
  return arrays;
}

// Chooses the sweep's items, and runs it.
static void sweep_rows(Kernel *k, Sweep sweep, Stretch elements) {
  sweep.items = SWEPT_VECTORS * sweep_width(k->arena, &sweep);
  while (sweep.items > 1 && sweep.items * region_weight(sweep.body) > MAX_UNROLLED_WEIGHT / 2) {
    sweep.items /= 2;
  }
  sweep_stretch(k, &sweep, elements, NO_VALUES);
}

// Combines elements into `total` from *slot towards `end`, `step` at a time in accesses of `width`,
// and leaves *slot where no whole step remains. A scan replaces each by the total so far.
static Values combine_steps(Kernel *k, const WarpRows *rows, Value **slot, Value *end, size_t step,
                            size_t width, Values total) {
  FOR_FROM (k, *slot, sub(k, end, step - width), step, VAR(total)) {
    Pointers here = advance_all(k, rows->operands, *slot);
    for (size_t i = 0; i < step; i += width) {
      Values *tuples = load_tuples(k, here, i32(k, i), width);
      for (size_t j = 0; j < width; j++) {
        tuples[j] = total = combine(rows->combiner, total, tuples[j]);
      }
      if (k->op->code == OP_SEGSCAN) {
        store_tuples(k, here, i32(k, i), tuples, width);
      }
    }
  }
  return total;
}

// Goes through the lane's rows, whose length is a multiple of `width`.
static void combine_rows(Kernel *k, const WarpRows *rows, size_t width, size_t unrolled) {
  FOR (k, row, lane_id(k), rows->count, WARP_SIZE) {
    Value *slot = mul(k, row, rows->length);
    Value *end = add(k, slot, rows->length);
    Values total = rows->combiner.neutral;
    for (size_t step = unrolled; step > width; step /= UNROLLING_RATIO) {
      total = combine_steps(k, rows, &slot, end, step, width, total);
    }
    total = combine_steps(k, rows, &slot, end, width, width, total);
    store_tuple(k, rows->totals, add(k, rows->first, widen(k, row)), total);
  }
}

// The same with the widest accesses that the length allows, of `width`, 4, 2 and 1 elements.
static void combine_rows_widest(Kernel *k, const WarpRows *rows, size_t width) {
  if (region_weight(rows->combiner.region) * UNROLLED_ELEMENTS > MAX_UNROLLED_WEIGHT / 8) {
    combine_rows(k, rows, 1, 1);
  } else if (width == 1) {
    combine_rows(k, rows, 1, UNROLLED_ELEMENTS);
  } else IF (k, is_multiple(k, rows->length, width)) {
    combine_rows(k, rows, width, width > 2 ? UNROLLED_ELEMENTS : width);
  } else {
    combine_rows_widest(k, rows, width > 4 ? 4 : width / 2);
  }
}

static void launch_short_rows(HostCode *host, Op *op, const char *kind, HostArrays totals) {
  bool is_scan = op->code == OP_SEGSCAN;
  Hosts sizes = lowered_all(host, op_inputs(op));
  Host length = hosts_last(sizes);
  Host count = product(host, hosts_leading(sizes));
  Host per_lane = choose_rows_per_lane(host, op, count, length);
  Host per_warp = mul(host, per_lane, WARP_SIZE);
  KERNEL (k, host, op, kind, THREADS, divide_up(host, count, mul(host, per_lane, THREADS))) {
    Pointers shared = warp_shared_tuples(k, stored_tuple(op), mul(host, per_warp, length));
    privatise_histograms(k);
    Combiner combiner = combiner_of(k, op, false);
    Value *first = mul(k, shr(k, global_thread_id(k), LOG_WARP_SIZE), per_warp);
    WarpRows rows = {.combiner = combiner,
                     .operands = pointers_slice(shared, 0, combiner.neutral.count),
                     .totals = imported_pointers(k, totals),
                     .first = first,
                     .count = max(k, i32(k, min(k, sub(k, count, first), per_warp)), 0),
                     .length = i32(k, length)};
    Stretch elements = {mul(k, first, length), mul(k, rows.count, rows.length), lane_id(k),
                        i32(k, WARP_SIZE), .starts_aligned = true};

    Sweep in = {op->regions.at[0], sizes, .outputs = shared, .neutral = combiner.neutral,
                .results = is_scan ? NO_VALUES : values_drop(op->results, totals.count)};
    sweep_rows(k, in, elements);
    sync_warp(k);
    combine_rows_widest(k, &rows, vector_width(combiner.neutral));
    if (is_scan) {
      sync_warp(k);
      Sweep out = {scan_last_region(op), sizes, .inputs = shared, .results = op->results};
      sweep_rows(k, out, elements);
    }
  }
}

void scan_short_rows(HostCode *host, Op *segscan) {
  launch_short_rows(host, segscan, "scan_by_thread", (HostArrays){0});
}

void reduce_short_rows(HostCode *host, Op *segreduce, HostArrays totals) {
  launch_short_rows(host, segreduce, "reduce_by_thread", totals);
}
