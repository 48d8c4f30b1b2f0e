// If each lane read its own row of WIDTH elements, each of its accesses would be strided. The 32
// rows of a warp lie end to end, so it moves them as one block, and exchanges them through a small
// *stage* in shared memory:
//
//   for (r < ITEMS, j < WIDTH) x[r][j] = xs[(first + r * 32) * WIDTH + j * 32 + lane];
//   for (r < ITEMS) {
//     for (j < WIDTH) stage[j * 32 + lane] = x[r][j];
//     __syncwarp();
//     y = body(stage[lane * WIDTH ...]);
//     ...                                               // and the same backwards, for a result
//   }
#include "kernels/common/small_rows.h"

enum {
  // With a whole tile beside it, a block still has less than the 64 KiB of the smallest target.
  MAX_STAGE_BYTES = 20 << 10,
  // Each element of a row also takes three accesses, and a register until its round.
  MAX_UNROLLED_ROW_WEIGHT = MAX_UNROLLED_WEIGHT / 16,
};

// The reads of all the elements of an array's row, at the point of the space.
typedef struct {
  Value *array;
  Values shape;
  AffineReads reads; // In row-major order.
} RowRead;

typedef VECTOR(RowRead) RowReads;

// Finding the rows.

// The literal indices within the row, or none if the op is not such a read.
static Values place_in_row(const Region *body, size_t rank, const Op *op) {
  if (op->code != OP_INDEX || value_is_inside(op->operands.at[0], body) ||
      any_is_inside_op(op->guards, body->parent) || value_rank(op->operands.at[0]) <= rank) {
    return NO_VALUES;
  }
  Values at = op_group(op, LABEL_AT);
  bool is_at_point = values_equal(values_take(&at, rank), values_slice(body->parameters, 0, rank));
  return is_at_point && register_count((Type){.sizes = at}) >= 0 ? at : NO_VALUES;
}

// The body has to read every element, in order. Then they are all there to be read.
static RowRead find_row_read(Arena *arena, const Region *body, size_t rank, Value *array) {
  RowRead row = {.array = array};
  FOR_EACH_OP (op, body) {
    if (place_in_row(body, rank, op).count > 0 && op->operands.at[0] == array) {
      VECTOR_PUSH(arena, &row.reads, (AffineRead){.op = op});
    }
  }
  if (row.reads.count < 2) {
    return (RowRead){0};
  }
  row.shape = values_copy(arena, place_in_row(body, rank, row.reads.at[row.reads.count - 1].op));
  for (size_t axis = 0; axis < row.shape.count; axis++) {
    row.shape.at[axis] =
        module_literal(body->function->module, SCALAR_I64, row.shape.at[axis]->bits + 1);
  }
  bool is_whole = register_count((Type){.sizes = row.shape}) == (int64_t)row.reads.count;
  for (size_t i = 0; is_whole && i < row.reads.count; i++) {
    Values at = place_in_row(body, rank, row.reads.at[i].op);
    uint64_t position = 0;
    for (size_t axis = 0; axis < at.count; axis++) {
      position = (position * row.shape.at[axis]->bits) + at.at[axis]->bits;
      is_whole &= at.at[axis]->bits < row.shape.at[axis]->bits;
    }
    is_whole &= position == i;
  }
  return is_whole ? row : (RowRead){0};
}

static RowReads find_row_reads(Arena *arena, const Region *body, size_t rank) {
  RowReads rows = {0};
  Map seen = {.arena = arena};
  FOR_EACH_OP (op, body) {
    if (place_in_row(body, rank, op).count > 0 && set_add(&seen, op->operands.at[0])) {
      RowRead row = find_row_read(arena, body, rank, op->operands.at[0]);
      if (row.array) {
        VECTOR_PUSH(arena, &rows, row);
      }
    }
  }
  return rows;
}

// An odd distance between the lanes' rows puts them in different banks.
static size_t pitch_of(size_t width) {
  return width | 1;
}

static size_t wider_stage(size_t bytes, size_t width, Scalar scalar) {
  size_t needed = pitch_of(width) * scalar_bytes(scalar);
  return needed > bytes ? needed : bytes;
}

// For each lane. It is 0 if the body has no rows, or yields one that is not small.
static size_t stage_bytes(Arena *arena, const Region *body, size_t rank) {
  size_t bytes = 0;
  for (size_t i = 0; i < body->yields.count; i++) {
    Type type = body->yields.at[i]->type;
    if (register_count(type) <= 0) {
      return 0;
    }
    if (type.sizes.count > 0) {
      bytes = wider_stage(bytes, (size_t)register_count(type), type.scalar);
    }
  }
  RowReads rows = find_row_reads(arena, body, rank);
  for (size_t i = 0; i < rows.count; i++) {
    bytes = wider_stage(bytes, rows.at[i].reads.count, rows.at[i].array->type.scalar);
  }
  return bytes;
}

Pointer small_row_stage(Kernel *k) {
  size_t rank = op_inputs(k->op).count;
  size_t bytes = stage_bytes(k->arena, k->op->regions.at[0], rank);
  size_t later =
      k->op->code == OP_SEGSCAN ? stage_bytes(k->arena, scan_last_region(k->op), rank) : 0;
  bytes = later > bytes ? later : bytes;
  if (bytes == 0 || bytes * k->threads > MAX_STAGE_BYTES) {
    return (Pointer){0};
  }
  Pointer stages = dynamic_shared(k, SCALAR_U8, i64(k->host, bytes * k->threads));
  return advance(k, stages, mul(k, warp_id(k), bytes * WARP_SIZE));
}

bool stages_small_rows(Arena *arena, const Op *op, Value *array) {
  bool keeps_order =
      op->code == OP_SEGSCAN || (op->code == OP_SEGREDUCE && !op_has_flag(op, FLAG_COMMUTATIVE));
  return keeps_order && find_row_read(arena, op->regions.at[0], op_inputs(op).count, array).array;
}

bool has_small_rows(Arena *arena, const Sweep *sweep) {
  return sweep->stage.address && stage_bytes(arena, sweep->body, sweep->sizes.count) > 0;
}

Host small_rows_are_dense(HostCode *host, const Sweep *sweep) {
  RowReads rows = find_row_reads(host->arena, sweep->body, sweep->sizes.count);
  Host are_dense = boolean(host, true);
  for (size_t i = 0; i < rows.count; i++) {
    Array array = plain_array(lowered_array(host, rows.at[i].array));
    // What is known of the whole array need not hold for the part that is read.
    array.is_packed = false;
    array.sizes = values_concat(host->arena, values_of(sweep->sizes), rows.at[i].shape);
    are_dense = both(host, are_dense, as_host(array_is_dense(host->builder, array)));
  }
  return are_dense;
}

// Moving them.

// Where the stage holds the j-th element that this lane moves to or from global memory.
static Value *staged_place(Kernel *k, size_t width, size_t j) {
  Value *element = u32(k, add(k, lane_id(k), j * WARP_SIZE));
  return add(k, element, mul(k, divide(k, element, width), pitch_of(width) - width));
}

// The first of those elements, in the rows from this position on.
static Pointer first_moved(Kernel *k, Pointer array, size_t width, Value *position) {
  return advance(k, advance(k, array, mul(k, position, width)), lane_id(k));
}

// All the elements that the lane fetches for `rounds` rounds, as they lie in memory.
static Values fetch_rows(Kernel *k, RowRead row, Value *position, size_t rounds) {
  Pointer array = array_element(k->builder, lowered_array(k, row.array), NO_VALUES);
  Pointer first = first_moved(k, array, row.reads.count, position);
  Values elements = NO_VALUES;
  for (size_t j = 0; j < rounds * row.reads.count; j++) {
    VECTOR_PUSH(k->arena, &elements, load(k, first, j * WARP_SIZE));
  }
  return elements;
}

// Exchanges one round's elements for the lane's own row, and binds the reads to that.
static void bind_own_row(Kernel *k, Pointer stage, RowRead row, Values fetched) {
  size_t width = fetched.count;
  stage = pointer_as(stage, row.array->type.scalar);
  for (size_t j = 0; j < width; j++) {
    store(k, stage, staged_place(k, width, j), fetched.at[j]);
  }
  sync_warp(k);
  Pointer own = advance(k, stage, mul(k, lane_id(k), pitch_of(width)));
  for (size_t j = 0; j < width; j++) {
    bind_scalar(k->lowering, row.reads.at[j].op->results.at[0], load(k, own, j));
  }
  sync_warp(k);
}

// Stores the warp's rows of a result, from `position` on.
static void store_own_row(Kernel *k, Pointer stage, Pointer result, Value *position, Values row) {
  size_t width = row.count;
  Pointer first = first_moved(k, result, width, position);
  if (width == 1) {
    store(k, first, 0, row.at[0]);
    return;
  }
  stage = pointer_as(stage, result.scalar);
  Pointer own = advance(k, stage, mul(k, lane_id(k), pitch_of(width)));
  for (size_t j = 0; j < width; j++) {
    store(k, own, j, row.at[j]);
  }
  sync_warp(k);
  for (size_t j = 0; j < width; j++) {
    Value *element = load(k, stage, staged_place(k, width, j));
    store(k, first, j * WARP_SIZE, element);
  }
  sync_warp(k);
}

static void append_elements(Kernel *k, Values *elements, Array array) {
  if (array.sizes.count == 0) {
    VECTOR_PUSH(k->arena, elements, load(k, array_element(k->builder, array, NO_VALUES), 0));
    return;
  }
  for (int64_t i = 0; i < value_integer(array.sizes.at[0]); i++) {
    append_elements(k, elements, array_part(k->builder, array, VALUES(i64(k, i))));
  }
}

// Runs the body, whose parameters and `reads` are bound, and gives all the elements that it yields.
static Values compute_elements(Kernel *k, const Sweep *sweep, AffineReads reads) {
  Values yields = sweep->body->yields;
  Values elements = values_copy(k->arena, sweep->neutral);
  for (size_t i = elements.count; i < yields.count; i++) {
    Type type = yields.at[i]->type;
    values_append(k->arena, &elements,
                  values_repeat(k->arena, cast(k, 0, type.scalar), (size_t)register_count(type)));
  }
  ATTEMPT (k, may_fail_in_kernel(sweep->body), VAR(elements)) {
    lower_body(k, sweep->body, reads);
    elements = NO_VALUES;
    for (size_t i = 0; i < yields.count; i++) {
      if (value_is_array(yields.at[i])) {
        Array row = lowered_array(k, yields.at[i]);
        row.sizes = yields.at[i]->type.sizes;
        append_elements(k, &elements, row);
      } else {
        VECTOR_PUSH(k->arena, &elements, lowered(k, yields.at[i]));
      }
    }
  }
  return elements;
}

// One element for each lane, from `position` and `first_slot` on. Its rows are bound.
static void run_round(Kernel *k, const Sweep *sweep, AffineReads reads, Value *position,
                      Value *first_slot) {
  Value *slot = add(k, first_slot, lane_id(k));
  Values indices = indices_at(k, sweep->sizes, add(k, position, widen(k, lane_id(k))));
  Values inputs = load_tuple(k, sweep->inputs, slot);
  bind_scalars(k->lowering, sweep->body->parameters, values_concat(k->arena, indices, inputs));
  Values elements = compute_elements(k, sweep, reads);
  store_tuple(k, sweep->outputs, slot, elements);
  Values yields = sweep->body->yields;
  size_t first_result = yields.count - sweep->results.count;
  for (size_t i = 0; i < yields.count; i++) {
    Values row = values_take(&elements, (size_t)register_count(yields.at[i]->type));
    if (i >= first_result) {
      HostArray result = lowered_array(k->host, sweep->results.at[i - first_result]);
      store_own_row(k, sweep->stage, imported_pointer(k, result), position, row);
    }
  }
}

// All loads come first, so that they are in flight together.
static void run_rounds(Kernel *k, const Sweep *sweep, Tile tile, Value *first_slot, size_t rounds) {
  RowReads rows = find_row_reads(k->arena, sweep->body, sweep->sizes.count);
  Value *position = add(k, tile.start, widen(k, first_slot));
  Values *fetched = ARENA_ARRAY(k->arena, Values, rows.count);
  AffineReads reads = {0};
  for (size_t i = 0; i < rows.count; i++) {
    fetched[i] = fetch_rows(k, rows.at[i], position, rounds);
    for (size_t j = 0; j < rows.at[i].reads.count; j++) {
      VECTOR_PUSH(k->arena, &reads, rows.at[i].reads.at[j]);
    }
  }
  for (size_t round = 0; round < rounds; round++) {
    for (size_t i = 0; i < rows.count; i++) {
      bind_own_row(k, sweep->stage, rows.at[i], values_take(&fetched[i], rows.at[i].reads.count));
    }
    Value *slot = add(k, first_slot, round * WARP_SIZE);
    run_round(k, sweep, reads, add(k, position, round * WARP_SIZE), slot);
  }
}

void sweep_small_rows(Kernel *k, const Sweep *sweep, Tile tile, Value *share) {
  if (region_weight(sweep->body) * sweep->items <= MAX_UNROLLED_ROW_WEIGHT) {
    run_rounds(k, sweep, tile, share, sweep->items);
    return;
  }
  FOR (k, slot, share, add(k, share, sweep->items * WARP_SIZE), WARP_SIZE) {
    run_rounds(k, sweep, tile, slot, 1);
  }
}
