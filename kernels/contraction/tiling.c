#include "kernels/contraction/tiling.h"

#include "ir/walk.h"

enum {
  // For one position in a tile. Any more would not fit in static shared memory.
  MAX_STAGED_BYTES = 32,
  MAX_STAGED_BYTES_WITHOUT_ROWS = 128,
  MAX_SHARED_READS = 64,
};

// What a value depends on: axes, and these.
typedef uint64_t Dependence;
static const Dependence ON_COUNTER = 1ULL << MAX_RANK;
static const Dependence ON_CARRIED = 1ULL << (MAX_RANK + 1);
static const Dependence ON_LOOP = 3ULL << MAX_RANK;
static const Dependence ON_MOVING_READ = 1ULL << (MAX_RANK + 2);

typedef struct {
  Arena *arena;
  Tiling *tiling;
  const Region *body; // The loop's.
  Map dependences;
  Ops ops;                  // Up to the end of the loop's body, less the loop itself.
  VECTOR(Dependence) reads; // Of each read that moves with the counter alone.
} Finder;

static Dependence dependence_of(const Finder *finder, Values values) {
  Dependence all = 0;
  for (size_t i = 0; i < values.count; i++) {
    const Dependence *known = map_get(&finder->dependences, values.at[i]);
    all |= known ? *known : 0;
  }
  return all;
}

static void set_dependence(Finder *finder, Values values, Dependence dependence) {
  Dependence *known = ARENA_NEW(finder->arena, Dependence);
  *known = dependence;
  for (size_t i = 0; i < values.count; i++) {
    map_put(&finder->dependences, values.at[i], known);
  }
}

static bool is_read(const Op *op) {
  if (op->code == OP_IF) {
    return region_contains(op->regions.at[0], OP_INDEX) ||
           region_contains(op->regions.at[1], OP_INDEX);
  }
  return op->code == OP_INDEX;
}

// Threads at a tile's edge repeat their neighbours' work, and all must reach every barrier.
static bool is_unrepeatable(Op *op, void *state) {
  (void)state;
  return op_has_trait(op, TRAIT_EFFECT) || values_contain_array(op->results) || op->code == OP_OPEN;
}

// Returns whether the op may run in a tile.
static bool survey(Finder *finder, Op *op) {
  Dependence dependence = dependence_of(finder, op_free_values(finder->arena, op));
  if (is_read(op) && (dependence & ON_LOOP) == ON_COUNTER) {
    VECTOR_PUSH(finder->arena, &finder->reads, dependence);
    dependence |= ON_MOVING_READ;
  }
  set_dependence(finder, op->results, dependence);
  VECTOR_PUSH(finder->arena, &finder->ops, op);
  return !walk_op(op, is_unrepeatable, NULL);
}

static bool is_tileable_loop(const Op *op) {
  return op->code == OP_FOR || (op->code == OP_SEGREDUCE && op_inputs(op).count == 1);
}

static bool find_loop(Finder *finder, const Op *kernel) {
  Tiling *tiling = finder->tiling;
  const Region *body = kernel->regions.at[0];
  tiling->indices =
      values_slice(body->parameters, 0, body->parameters.count - (kernel->code == OP_SEGREDUCE));
  for (size_t axis = 0; axis < tiling->indices.count; axis++) {
    set_dependence(finder, values_slice(tiling->indices, axis, 1), 1ULL << axis);
  }
  const Op *loop = kernel;
  if (kernel->code == OP_SEGMAP) {
    Op *op = body->first;
    while (op && !is_tileable_loop(op) && survey(finder, op)) {
      op = op->next;
    }
    if (!op || !is_tileable_loop(op)) {
      return false;
    }
    loop = op;
  }
  finder->body = loop->regions.at[0];
  size_t position = loop == kernel ? tiling->indices.count : 0;
  tiling->loop = loop;
  tiling->count = loop->operands.at[position];
  tiling->counter = finder->body->parameters.at[position];
  set_dependence(finder, VALUES(tiling->counter), ON_COUNTER);
  set_dependence(finder, values_drop(finder->body->parameters, position + 1), ON_CARRIED);
  return !value_is_inside_op(tiling->count, kernel);
}

static bool survey_loop(Finder *finder) {
  const Op *loop = finder->tiling->loop;
  Values inits = op_group(loop, LABEL_INIT);
  if (values_contain_array(inits) || inits.count != loop->results.count ||
      (op_operator(loop) && walk_region(op_operator(loop), is_unrepeatable, NULL))) {
    return false;
  }
  FOR_EACH_OP (op, finder->body) {
    if (!survey(finder, op)) {
      return false;
    }
  }
  return finder->reads.count <= MAX_SHARED_READS;
}

// The set of reads that depend on the axis.
static uint64_t signature(const Finder *finder, size_t axis) {
  uint64_t reads = 0;
  for (size_t i = 0; i < finder->reads.count; i++) {
    reads |= ((finder->reads.at[i] >> axis) & 1) << i;
  }
  return reads;
}

static AxisSet axes_with(const Finder *finder, uint64_t reads) {
  AxisSet axes = 0;
  for (size_t axis = 0; axis < finder->tiling->indices.count; axis++) {
    axes |= (AxisSet)(signature(finder, axis) == reads) << axis;
  }
  return axes;
}

// The last axis is a column, so that results are stored coalesced.
static bool choose_sides(Finder *finder) {
  Tiling *tiling = finder->tiling;
  size_t rank = tiling->indices.count;
  uint64_t by_columns = signature(finder, rank - 1);
  AxisSet columns = axes_with(finder, by_columns);
  AxisSet rows = 0;
  for (size_t axis = 0; by_columns != 0 && axis < rank; axis++) {
    uint64_t reads = signature(finder, axis);
    rows = reads != 0 && (reads & by_columns) == 0 ? axes_with(finder, reads) : rows;
  }
  tiling->sides[SIDE_ROWS] = rows;
  tiling->sides[SIDE_COLUMNS] = columns;
  tiling->sides[SIDE_NEITHER] = ((1ULL << rank) - 1) & ~rows & ~columns;
  return rows != 0 || by_columns == 0;
}

static bool can_be_staged(const Tiling *tiling, Dependence dependence) {
  AxisSet rows = tiling->sides[SIDE_ROWS];
  bool is_shared = !(dependence & tiling->sides[SIDE_COLUMNS]) || (rows && !(dependence & rows));
  return is_shared && (dependence & (ON_CARRIED | ON_MOVING_READ)) == ON_MOVING_READ;
}

// The surveyed ops that `roots` need, in order. The search stops at those that could be staged, if
// `stops` is there to collect their results.
static Ops needed_ops(const Finder *finder, Values roots, Values *stops) {
  Map wanted = {.arena = finder->arena};
  set_add_all(&wanted, roots);
  Ops backwards = {0};
  for (size_t i = finder->ops.count; i-- > 0;) {
    Op *op = finder->ops.at[i];
    if (!set_has_any(&wanted, op->results)) {
      continue;
    }
    if (stops && can_be_staged(finder->tiling, dependence_of(finder, op->results))) {
      values_append(finder->arena, stops, op->results);
    } else {
      VECTOR_PUSH(finder->arena, &backwards, op);
      set_add_all(&wanted, op_free_values(finder->arena, op));
    }
  }
  Ops ops = {0};
  for (size_t i = backwards.count; i-- > 0;) {
    VECTOR_PUSH(finder->arena, &ops, backwards.at[i]);
  }
  return ops;
}

static bool reads_along_loop(Op *op, void *finder) {
  return op->code == OP_INDEX &&
         dependence_of(finder, values_drop(op->operands, op->operands.count - 1)) & ON_COUNTER;
}

static void stage(Finder *finder, Value *value) {
  Tiling *tiling = finder->tiling;
  Staged staged = {value, SIDE_ROWS, needed_ops(finder, VALUES(value), NULL), false};
  Dependence dependence = dependence_of(finder, VALUES(value));
  while (staged.side < SIDE_NEITHER && !(dependence & tiling->sides[staged.side])) {
    staged.side++;
  }
  for (size_t i = 0; i < staged.ops.count; i++) {
    staged.is_along_loop |= walk_op(staged.ops.at[i], reads_along_loop, finder);
  }
  VECTOR_PUSH(finder->arena, &tiling->staged, staged);
}

static void divide_ops(Finder *finder) {
  Tiling *tiling = finder->tiling;
  Values staged = NO_VALUES;
  Ops needed = needed_ops(finder, finder->body->yields, &staged);
  for (size_t i = 0; i < needed.count; i++) {
    if (dependence_of(finder, needed.at[i]->results) & ON_LOOP) {
      VECTOR_PUSH(finder->arena, &tiling->steps, needed.at[i]);
    }
  }
  for (size_t i = 0; i < finder->ops.count; i++) {
    if (!(dependence_of(finder, finder->ops.at[i]->results) & ON_LOOP)) {
      VECTOR_PUSH(finder->arena, &tiling->fixed, finder->ops.at[i]);
    }
  }
  for (size_t i = staged.count; i-- > 0;) {
    stage(finder, staged.at[i]);
  }
}

Tiling *find_tiling(Arena *arena, const Op *kernel) {
  Tiling *tiling = ARENA_NEW(arena, Tiling);
  Finder finder = {.arena = arena, .tiling = tiling, .dependences.arena = arena};
  if (!find_loop(&finder, kernel) || tiling->indices.count == 0 || !survey_loop(&finder) ||
      !choose_sides(&finder)) {
    return NULL;
  }
  divide_ops(&finder);
  size_t most = tiling->sides[SIDE_ROWS] ? MAX_STAGED_BYTES : MAX_STAGED_BYTES_WITHOUT_ROWS;
  return tiling->staged.count > 0 && staged_bytes(tiling) <= most ? tiling : NULL;
}

Values values_in_axes(Arena *arena, Values values, AxisSet axes) {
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
