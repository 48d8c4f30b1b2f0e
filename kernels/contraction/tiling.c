#include "kernels/contraction/tiling.h"

#include "ir/walk.h"

enum {
  // For one position in a tile. Any more would not fit in static shared memory.
  MAX_STAGED_BYTES = 32,
  MAX_STAGED_BYTES_WITHOUT_ROWS = 128,
  MAX_SHARED_READS = 64,
};

typedef struct {
  Arena *arena;
  Tiling *tiling;
  const Region *body; // The loop's.
  AffineAnalysis affine;
  // The bits that follow those of the axes: the loop's counter, and what the loop carries.
  IndexSet counter;
  IndexSet carried;
  Ops ops;                // Up to the end of the loop's body, less the loop itself.
  VECTOR(IndexSet) reads; // What each read uses, of those that use the counter and nothing carried.
  Map from_reads;         // The set of the values that are computed from those reads.
} TilingSearch;

static IndexSet indices_used(const TilingSearch *search, Values values) {
  return affine_motion(&search->affine, values).uses;
}

static bool varies_in_loop(const TilingSearch *search, const Op *op) {
  return indices_used(search, op->results) & (search->counter | search->carried);
}

// A branch that reads, as for padding, counts as one read.
static bool is_read(const Op *op) {
  if (op->code == OP_IF) {
    return region_contains(op->regions.at[0], OP_INDEX) ||
           region_contains(op->regions.at[1], OP_INDEX);
  }
  return op->code == OP_INDEX;
}

// Threads at a tile's edge repeat their neighbours' work, and all must reach every barrier.
static bool is_unrepeatable(const Op *op) {
  return op_has_trait(op, TRAIT_EFFECT) || values_contain_array(op->results) || op->code == OP_OPEN;
}

// Returns whether the op may run in a tile.
static bool survey(TilingSearch *search, Op *op) {
  IndexSet used = indices_used(search, op->results);
  bool is_moving_read = is_read(op) && (used & search->counter) && !(used & search->carried);
  if (is_moving_read) {
    VECTOR_PUSH(search->arena, &search->reads, used);
  }
  if (is_moving_read || set_has_any(&search->from_reads, op_free_values(search->arena, op))) {
    set_add_all(&search->from_reads, op->results);
  }
  VECTOR_PUSH(search->arena, &search->ops, op);
  return !op_holds(op, is_unrepeatable);
}

static bool is_tileable_loop(const Op *op) {
  return op->code == OP_FOR || (op->code == OP_SEGREDUCE && op_inputs(op).count == 1);
}

static bool find_loop(TilingSearch *search, const Op *kernel) {
  Tiling *tiling = search->tiling;
  const Region *body = kernel->regions.at[0];
  tiling->indices =
      values_slice(body->parameters, 0, body->parameters.count - (kernel->code == OP_SEGREDUCE));
  search->counter = (IndexSet)1 << tiling->indices.count;
  search->carried = search->counter << 1;
  const Op *loop = kernel;
  if (kernel->code == OP_SEGMAP) {
    Op *op = body->first;
    while (op && !is_tileable_loop(op) && survey(search, op)) {
      op = op->next;
    }
    if (!op || !is_tileable_loop(op)) {
      return false;
    }
    loop = op;
  }
  search->body = loop->regions.at[0];
  size_t position = loop == kernel ? tiling->indices.count : 0;
  tiling->loop = loop;
  tiling->count = loop->operands.at[position];
  tiling->counter = search->body->parameters.at[position];
  return !value_is_inside_op(tiling->count, kernel);
}

static bool survey_loop(TilingSearch *search) {
  const Op *loop = search->tiling->loop;
  Values inits = op_group(loop, LABEL_INIT);
  if (values_contain_array(inits) || inits.count != loop->results.count ||
      (op_operator(loop) && region_holds(op_operator(loop), is_unrepeatable))) {
    return false;
  }
  FOR_EACH_OP (op, search->body) {
    if (!survey(search, op)) {
      return false;
    }
  }
  return search->reads.count <= MAX_SHARED_READS;
}

// The reads that use an axis, as a bit for each.
static uint64_t reads_using(const TilingSearch *search, size_t axis) {
  uint64_t reads = 0;
  for (size_t i = 0; i < search->reads.count; i++) {
    reads |= ((search->reads.at[i] >> axis) & 1) << i;
  }
  return reads;
}

// The axes that exactly these reads use.
static IndexSet axes_with(const TilingSearch *search, uint64_t reads) {
  IndexSet axes = 0;
  for (size_t axis = 0; axis < search->tiling->indices.count; axis++) {
    axes |= (IndexSet)(reads_using(search, axis) == reads) << axis;
  }
  return axes;
}

// The columns are the last axis, so that results are stored coalesced, and the axes that the same
// reads use. The rows are axes that only other reads use. Returns whether any read is then shared.
static bool choose_sides(TilingSearch *search) {
  Tiling *tiling = search->tiling;
  size_t rank = tiling->indices.count;
  uint64_t by_columns = reads_using(search, rank - 1);
  IndexSet columns = axes_with(search, by_columns);
  IndexSet rows = 0;
  for (size_t axis = 0; by_columns != 0 && axis < rank; axis++) {
    uint64_t reads = reads_using(search, axis);
    rows = reads != 0 && (reads & by_columns) == 0 ? axes_with(search, reads) : rows;
  }
  tiling->sides[SIDE_ROWS] = rows;
  tiling->sides[SIDE_COLUMNS] = columns;
  tiling->sides[SIDE_NEITHER] = ((1ULL << rank) - 1) & ~rows & ~columns;
  return rows != 0 || by_columns == 0;
}

// Whether the op's results come from the loop's reads, and are the same for all rows or all
// columns.
static bool can_be_staged(const TilingSearch *search, const Op *op) {
  const IndexSet *sides = search->tiling->sides;
  IndexSet used = indices_used(search, op->results);
  bool is_shared =
      !(used & sides[SIDE_COLUMNS]) || (sides[SIDE_ROWS] && !(used & sides[SIDE_ROWS]));
  return is_shared && !(used & search->carried) && set_has_any(&search->from_reads, op->results);
}

// The surveyed ops that `roots` need, in order. The search stops at those that could be staged, if
// `stops` is there to collect their results.
static Ops needed_ops(const TilingSearch *search, Values roots, Values *stops) {
  Map wanted = {.arena = search->arena};
  set_add_all(&wanted, roots);
  Ops backwards = {0};
  for (size_t i = search->ops.count; i-- > 0;) {
    Op *op = search->ops.at[i];
    if (!set_has_any(&wanted, op->results)) {
      continue;
    }
    if (stops && can_be_staged(search, op)) {
      values_append(search->arena, stops, op->results);
    } else {
      VECTOR_PUSH(search->arena, &backwards, op);
      set_add_all(&wanted, op_free_values(search->arena, op));
    }
  }
  Ops ops = {0};
  for (size_t i = backwards.count; i-- > 0;) {
    VECTOR_PUSH(search->arena, &ops, backwards.at[i]);
  }
  return ops;
}

static bool reads_along_loop(Op *op, void *state) {
  const TilingSearch *search = state;
  return op->code == OP_INDEX &&
         indices_used(search, values_drop(op->operands, op->operands.count - 1)) & search->counter;
}

static void stage(TilingSearch *search, Value *value) {
  Tiling *tiling = search->tiling;
  Staged staged = {value, SIDE_ROWS, needed_ops(search, VALUES(value), NULL), false};
  IndexSet used = indices_used(search, VALUES(value));
  while (staged.side < SIDE_NEITHER && !(used & tiling->sides[staged.side])) {
    staged.side++;
  }
  for (size_t i = 0; i < staged.ops.count; i++) {
    staged.is_along_loop |= walk_op(staged.ops.at[i], reads_along_loop, search);
  }
  VECTOR_PUSH(search->arena, &tiling->staged, staged);
}

// Sorts the ops into those that run once, those that run in each step, and those that are staged.
static void divide_ops(TilingSearch *search) {
  Tiling *tiling = search->tiling;
  Values staged = NO_VALUES;
  Ops needed = needed_ops(search, search->body->yields, &staged);
  for (size_t i = 0; i < needed.count; i++) {
    if (varies_in_loop(search, needed.at[i])) {
      VECTOR_PUSH(search->arena, &tiling->steps, needed.at[i]);
    }
  }
  for (size_t i = 0; i < search->ops.count; i++) {
    if (!varies_in_loop(search, search->ops.at[i])) {
      VECTOR_PUSH(search->arena, &tiling->fixed, search->ops.at[i]);
    }
  }
  for (size_t i = staged.count; i-- > 0;) {
    stage(search, staged.at[i]);
  }
}

Tiling *find_tiling(Arena *arena, const Op *kernel) {
  Tiling *tiling = ARENA_NEW(arena, Tiling);
  TilingSearch search = {.arena = arena,
                         .tiling = tiling,
                         .affine = affine_analyse(arena, kernel->regions.at[0]),
                         .from_reads.arena = arena};
  if (!find_loop(&search, kernel) || tiling->indices.count == 0 || !survey_loop(&search) ||
      !choose_sides(&search)) {
    return NULL;
  }
  divide_ops(&search);
  size_t max_bytes = tiling->sides[SIDE_ROWS] ? MAX_STAGED_BYTES : MAX_STAGED_BYTES_WITHOUT_ROWS;
  return tiling->staged.count > 0 && staged_bytes(tiling) <= max_bytes ? tiling : NULL;
}

Values values_in_axes(Arena *arena, Values values, IndexSet axes) {
  Values chosen = NO_VALUES;
  for (size_t axis = 0; axis < values.count; axis++) {
    if ((axes >> axis) & 1) {
      VECTOR_PUSH(arena, &chosen, values.at[axis]);
    }
  }
  return chosen;
}

size_t staged_bytes(const Tiling *tiling) {
  size_t bytes = 0;
  for (size_t i = 0; i < tiling->staged.count; i++) {
    bytes += scalar_bytes(tiling->staged.at[i].value->type.scalar);
  }
  return bytes;
}
