// A test around each element would make its loads wait for those of the element before, and one
// warp at the edge of an array would then take longer than all the others. So a slot outside the
// tile reads the nearest element inside, and only a whole batch has a test:
//
//   for (slot = first; slot < first + 32 * ITEMS; slot += 32 * BATCH) {
//     if (slot < tile.count) {
//       for (i < BATCH) x[i] = body(start + clamp(slot + 32 * i, skipped, tile.count - 1));
//     }
//     for (i < BATCH) shared[slot + 32 * i] = the tile has that slot ? x[i] : neutral;
//   }
#include "kernels/common/batches.h"

#include "ir/walk.h"

enum {
  MAX_BATCH = 11
};

// The greatest that divides the items, and has at most half the code of an unrolled sweep.
static size_t batch_size(const Sweep *sweep) {
  size_t size = MAX_BATCH;
  while (size > 1 && (sweep->items % size != 0 || 2 * size > sweep->items)) {
    size--;
  }
  return size;
}

static bool does_more_than_read(const Op *op) {
  return !opcode_is_scalar(op->code) && op->code != OP_INDEX && op->code != OP_VIEW;
}

bool only_reads(const Region *body) {
  return !region_holds(body, does_more_than_read) && !may_fail_in_kernel(body);
}

bool suits_batches(const Sweep *sweep) {
  const Region *body = sweep->body;
  return batch_size(sweep) > 1 && sweep->outputs.count == body->yields.count &&
         sweep->outputs.count > 0 && sweep->inputs.count == 0 && region_contains(body, OP_INDEX) &&
         only_reads(body);
}

// What the body yields at the nearest slot that the tile has, with neutral operands if that is
// another.
static Values element_near(Kernel *k, const Sweep *sweep, Tile tile, Value *slot) {
  Value *nearest = min(k, tile.skipped ? max(k, slot, tile.skipped) : slot, sub(k, tile.count, 1));
  Value *position = add(k, tile.start, i64(k, nearest));
  bind_scalars(k->lowering, sweep->body->parameters, indices_at(k, sweep->sizes, position));
  Values element = sweep_element(k, sweep, (AffineReads){0}, position);
  Value *is_inside = eq(k, slot, nearest);
  for (size_t i = 0; i < sweep->neutral.count; i++) {
    element.at[i] = choose(k, is_inside, element.at[i], sweep->neutral.at[i]);
  }
  return element;
}

void sweep_in_batches(Kernel *k, const Sweep *sweep, Tile tile, Value *first) {
  size_t size = batch_size(sweep);
  Value *end = add(k, first, sweep->items * WARP_SIZE);
  Value *has_any = tile.skipped ? lt(k, tile.skipped, tile.count) : boolean(k, true);
  FOR (k, slot, first, end, size * WARP_SIZE) {
    IF (k, both(k, has_any, lt(k, slot, tile.count))) {
      Values elements[MAX_BATCH];
      for (size_t i = 0; i < size; i++) {
        elements[i] = element_near(k, sweep, tile, add(k, slot, i * WARP_SIZE));
      }
      for (size_t i = 0; i < size; i++) {
        store_tuple(k, sweep->outputs, add(k, slot, i * WARP_SIZE), elements[i]);
      }
    } else {
      for (size_t i = 0; i < size; i++) {
        store_tuple(k, sweep->outputs, add(k, slot, i * WARP_SIZE), sweep->neutral);
      }
    }
  }
}
