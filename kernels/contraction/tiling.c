// The search goes down through the kernel's loops, sorts the axes by the reads that use them, and
// then sorts the ops by the axes that they use.
//
// `lower` erases tokens before it writes the kernel, so the ops are sorted without them: each runs
// after all the earlier checks that can run where it does. While the tokens are there, the last
// step makes sure that this was enough.
#include "kernels/contraction/tiling.h"

#include "ir/analysis/costs.h"
#include "ir/analysis/operators.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"

enum {
  // For one place and step, and for one point. Any more would not fit in static shared memory.
  MAX_SIDE_BYTES = 32,
  MAX_STAGED_BYTES = 128,
  MAX_TOTAL_BYTES = 256,
  MAX_SHARED_READS = 64,
  // So that every index has a bit of its own.
  MAX_LOOP_DEPTH = 8,
};

typedef struct {
  Arena *arena;
  Tiling *tiling;
  const AffineAnalysis *affine;
  IndexSet counters; // Of the tiled loop.
  IndexSet carried;  // What any loop of the nest carries.
  IndexSet varying;  // The counters, and what the tiled loop carries.
  Ops ops;           // All that comes before the end of the innermost body, less the loops around.
  VECTOR(IndexSet) reads; // What each read uses, of those that use a counter and nothing carried.
  // Sets of values: those that are computed from such reads, from those of them that no column
  // uses, and from nothing that differs within a tile.
  Map from_reads;
  Map from_shared_reads;
  Map uniform;
} TilingSearch;

static IndexSet indices_used(const TilingSearch *search, Values values) {
  return affine_motion(search->affine, values).uses;
}

static Values data_used(const TilingSearch *search, const Op *op) {
  return without_tokens(search->arena, op_free_values(search->arena, op));
}

static IndexSet op_uses(const TilingSearch *search, const Op *op) {
  return indices_used(search, op->results.count > 0 ? op->results : data_used(search, op));
}

static bool holds_check(const Op *op) {
  return op_holds(op, op_is_guard);
}

static bool ops_contain(Ops ops, const Op *op) {
  for (size_t i = 0; i < ops.count; i++) {
    if (ops.at[i] == op) {
      return true;
    }
  }
  return false;
}

// A branch that reads, as for padding, counts as one read.
bool op_is_read(const Op *op) {
  if (op->code == OP_IF) {
    return region_contains(op->regions.at[0], OP_INDEX) ||
           region_contains(op->regions.at[1], OP_INDEX);
  }
  return op->code == OP_INDEX;
}

// The loops.

// Threads at a tile's edge repeat their neighbours' work, and all must reach every barrier.
static bool is_unrepeatable(const Op *op) {
  return (op_has_trait(op, TRAIT_EFFECT) && !op_is_guard(op)) ||
         values_contain_array(op->results) || op->code == OP_OPEN;
}

static bool is_counted_loop(const Op *op) {
  return op->code == OP_FOR || (op->code == OP_SEGREDUCE && op_inputs(op).count == 1);
}

static bool has_outer_count(const Op *loop, const Op *kernel) {
  return !value_is_inside_op(loop->operands.at[0], kernel);
}

static bool is_marked_tiled(const Op *op) {
  return op_has_flag(op, FLAG_TILED);
}

// Whether `inner` and the loop around it are one: two parts of a reduction that are marked so, or
// two `for` loops of which the inner just goes on with what the outer carries.
static bool continues(const TilingSearch *search, const Op *inner) {
  const Region *body = inner->parent;
  const Op *outer = body->parent;
  const Op *kernel = search->tiling->kernel;
  if (inner->code != outer->code || inner->next || !has_outer_count(inner, kernel) ||
      !has_outer_count(outer, kernel) || !values_equal(body->yields, inner->results)) {
    return false;
  }
  if (inner->code == OP_SEGREDUCE) {
    return is_marked_tiled(inner) && is_marked_tiled(outer);
  }
  if (!values_equal(loop_inits(inner), loop_carried(body))) {
    return false;
  }
  Values used = region_free_values(search->arena, loop_body(inner));
  for (const Op *op = body->first; op != inner; op = op->next) {
    values_append(search->arena, &used, op_free_values(search->arena, op));
  }
  return !values_contain_any(used, loop_carried(body));
}

// `nest` runs from a loop of the kernel's body to the innermost.
static void note_loops(TilingSearch *search, Ops nest) {
  Tiling *tiling = search->tiling;
  size_t first_tiled = nest.count - 1;
  while (first_tiled > 0 && continues(search, nest.at[first_tiled])) {
    first_tiled--;
  }
  for (size_t i = 0; i < nest.count; i++) {
    const Op *loop = nest.at[i];
    Values parameters = loop->regions.at[0]->parameters;
    size_t axis = op_inputs(loop).count - 1;
    IndexSet carried = indices_used(search, values_drop(parameters, axis + 1));
    search->carried |= carried;
    if (i <= first_tiled) {
      VECTOR_PUSH(search->arena, &tiling->levels, (TiledLevel){.loop = loop});
    }
    if (i >= first_tiled) {
      VECTOR_PUSH(search->arena, &tiling->counts, loop->operands.at[axis]);
      VECTOR_PUSH(search->arena, &tiling->counters, parameters.at[axis]);
      search->varying |= carried;
    }
    for (Op *op = loop->parent->first; loop != tiling->kernel && op != loop; op = op->next) {
      VECTOR_PUSH(search->arena, &search->ops, op);
    }
  }
  tiling->body = nest.at[nest.count - 1]->regions.at[0];
  FOR_EACH_OP (op, tiling->body) {
    VECTOR_PUSH(search->arena, &search->ops, op);
  }
  search->counters = indices_used(search, tiling->counters);
  search->varying |= search->counters;
}

static bool can_repeat_loops(const TilingSearch *search) {
  const Tiling *tiling = search->tiling;
  for (size_t i = 0; i < search->ops.count; i++) {
    if (op_holds(search->ops.at[i], is_unrepeatable)) {
      return false;
    }
  }
  for (size_t i = 0; i + 1 < tiling->levels.count; i++) {
    if (tiling->levels.at[i].loop->code != OP_FOR) {
      return false;
    }
  }
  const Op *outermost = tiling->levels.at[0].loop;
  Values inits = op_group(outermost, LABEL_INIT);
  for (size_t i = 0; i < outermost->regions.count; i++) {
    if (region_holds(outermost->regions.at[i], is_unrepeatable)) {
      return false;
    }
  }
  return inits.count > 0 && inits.count == outermost->results.count &&
         !values_contain_array(inits) && tuple_bytes(inits) <= MAX_TOTAL_BYTES &&
         !any_is_inside_op(tiling->counts, tiling->kernel);
}

// The stretches of one sum meet in threads that do not know whose totals they hold.
static void note_operator(TilingSearch *search) {
  Tiling *tiling = search->tiling;
  const Op *loop = tiled_loop(tiling);
  const Region *combine = op_operator(loop);
  tiling->splits = combine && tiling->levels.count == 1 && !is_marked_sequential(loop) &&
                   !region_can_fail(combine) &&
                   !any_is_inside_op(op_group(loop, LABEL_INIT), tiling->kernel) &&
                   !any_is_inside_op(region_free_values(search->arena, combine), tiling->kernel);
  tiling->commutes = tiling->splits && op_has_flag(loop, FLAG_COMMUTATIVE);
}

// The sides.

static bool is_moving_read(const TilingSearch *search, const Op *op) {
  IndexSet used = op_uses(search, op);
  return op_is_read(op) && (used & search->counters) && !(used & search->carried);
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
// reads use. The rows are axes that only other reads use. Returns whether there are any columns.
static bool choose_sides(TilingSearch *search) {
  Tiling *tiling = search->tiling;
  for (size_t i = 0; i < search->ops.count; i++) {
    if (is_moving_read(search, search->ops.at[i])) {
      VECTOR_PUSH(search->arena, &search->reads, op_uses(search, search->ops.at[i]));
    }
  }
  IndexSet counted = 0; // What decides how often the loops run.
  for (size_t i = 0; i + 1 < tiling->levels.count; i++) {
    counted |= indices_used(search, op_inputs(tiling->levels.at[i].loop));
  }
  size_t rank = tiling->indices.count;
  IndexSet last = (IndexSet)1 << (rank - 1);
  if (search->reads.count > MAX_SHARED_READS || (counted & (last | search->carried))) {
    return false;
  }
  uint64_t by_columns = reads_using(search, rank - 1);
  IndexSet columns = tiling_folds(tiling) ? last : axes_with(search, by_columns) & ~counted;
  IndexSet rows = 0;
  for (size_t axis = 0; by_columns != 0 && axis < rank; axis++) {
    uint64_t reads = reads_using(search, axis);
    bool is_row = reads != 0 && (reads & by_columns) == 0 && !((counted >> axis) & 1);
    rows = is_row ? axes_with(search, reads) & ~counted : rows;
  }
  tiling->sides[SIDE_ROWS] = rows;
  tiling->sides[SIDE_COLUMNS] = columns;
  tiling->sides[SIDE_NEITHER] = (2 * last - 1) & ~rows & ~columns;
  return true;
}

// What the values that are staged for a side cannot depend on.
static IndexSet foreign_to(const TilingSearch *search, Side side) {
  const IndexSet *sides = search->tiling->sides;
  return search->carried | (side == SIDE_ROWS ? 0 : sides[SIDE_ROWS]) |
         (side == SIDE_COLUMNS ? 0 : sides[SIDE_COLUMNS]);
}

// The code before the loops.

static bool is_uniform(const TilingSearch *search, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = values.at[i];
    if (value->op && value_is_inside_op(value, search->tiling->kernel) &&
        !set_has(&search->uniform, value)) {
      return false;
    }
  }
  return !(indices_used(search, values) & (foreign_to(search, SIDE_NEITHER) | search->varying));
}

// Gives the levels their code. Returns whether a whole tile then goes round each loop together.
static bool sort_invariants(TilingSearch *search) {
  Tiling *tiling = search->tiling;
  TiledLevel *level = tiling->levels.at;
  bool has_own_checks = false;
  for (size_t i = 0; i < search->ops.count; i++) {
    Op *op = search->ops.at[i];
    while (level->loop != tiled_loop(tiling) && op->parent != level->loop->parent) {
      level++;
      has_own_checks = false;
    }
    if (op_uses(search, op) & search->varying) {
      continue;
    }
    if (is_uniform(search, data_used(search, op)) && (!has_own_checks || op_is_speculatable(op))) {
      set_add(&search->uniform, op);
      set_add_all(&search->uniform, op->results);
      VECTOR_PUSH(search->arena, &level->uniform, op);
    } else {
      has_own_checks |= holds_check(op);
      VECTOR_PUSH(search->arena, &level->fixed, op);
    }
  }
  for (size_t i = 0; i + 1 < tiling->levels.count; i++) {
    if (!is_uniform(search, op_inputs(tiling->levels.at[i].loop))) {
      return false;
    }
  }
  return true;
}

// Staged values and steps.

static void follow_reads(TilingSearch *search) {
  for (size_t i = 0; i < search->ops.count; i++) {
    const Op *op = search->ops.at[i];
    Values used = data_used(search, op);
    bool is_read = is_moving_read(search, op);
    if (is_read || set_has_any(&search->from_reads, used)) {
      set_add_all(&search->from_reads, op->results);
    }
    if ((is_read && !(op_uses(search, op) & search->tiling->sides[SIDE_COLUMNS])) ||
        (!is_read && set_has_any(&search->from_shared_reads, used))) {
      set_add_all(&search->from_shared_reads, op->results);
    }
  }
}

// Without rows, what the columns read is not shared. It is staged so that its reads coalesce, but
// only up to where it meets what is shared.
static bool can_be_staged(const TilingSearch *search, const Op *op) {
  IndexSet used = op_uses(search, op);
  bool suits_columns =
      !(used & foreign_to(search, SIDE_COLUMNS)) &&
      (search->tiling->sides[SIDE_ROWS] || !set_has_any(&search->from_shared_reads, op->results));
  return (suits_columns || !(used & foreign_to(search, SIDE_ROWS))) &&
         set_has_any(&search->from_reads, op->results);
}

// The ops that `roots` and `checks` need, in order, less the uniform ones. The search stops at
// those that could be staged, if `stops` is there to collect their results.
static Ops needed_ops(const TilingSearch *search, Values roots, Ops checks, Values *stops) {
  Map wanted = {.arena = search->arena};
  set_add_all(&wanted, roots);
  Ops backwards = {0};
  for (size_t i = search->ops.count; i-- > 0;) {
    Op *op = search->ops.at[i];
    bool is_wanted = set_has_any(&wanted, op->results);
    if (stops && is_wanted && can_be_staged(search, op)) {
      values_append(search->arena, stops, op->results);
    } else if ((is_wanted || ops_contain(checks, op)) && !set_has(&search->uniform, op)) {
      VECTOR_PUSH(search->arena, &backwards, op);
      set_add_all(&wanted, data_used(search, op));
    }
  }
  Ops ops = {0};
  for (size_t i = backwards.count; i-- > 0;) {
    VECTOR_PUSH(search->arena, &ops, backwards.at[i]);
  }
  return ops;
}

// The checks that differ from step to step, before an op or null, that use none of these indices.
static Ops varying_checks(const TilingSearch *search, const Op *end, IndexSet foreign) {
  Ops checks = {0};
  for (size_t i = 0; i < search->ops.count && search->ops.at[i] != end; i++) {
    IndexSet used = op_uses(search, search->ops.at[i]);
    if (holds_check(search->ops.at[i]) && (used & search->varying) && !(used & foreign)) {
      VECTOR_PUSH(search->arena, &checks, search->ops.at[i]);
    }
  }
  return checks;
}

static Value *last_index(const Op *read) {
  return read->operands.at[read->operands.count - 1];
}

// Finds the indices with which any read in the op goes to its neighbour in memory.
typedef struct {
  const TilingSearch *search;
  IndexSet found;
} NeighbourSearch;

static bool note_neighbours(Op *op, void *state) {
  NeighbourSearch *neighbours = state;
  if (op->code == OP_INDEX) {
    Motion motion = affine_motion(neighbours->search->affine, VALUES(last_index(op)));
    neighbours->found |= motion.moves & ~motion.jumps;
  }
  return false;
}

// Whether the read goes to its neighbour with each step of the index, and otherwise ignores that.
static bool reads_run(const TilingSearch *search, const Op *read, Value *moving) {
  if (read->code != OP_INDEX) {
    return false;
  }
  Values others = values_copy(search->arena, op_group(read, LABEL_AT));
  others.count--;
  AffineForm last = affine_form(search->affine, last_index(read));
  AffineForm own = {0};
  for (size_t i = 0; i < last.count; i++) {
    if (last.at[i].variable == moving) {
      VECTOR_PUSH(search->arena, &own, last.at[i]);
    } else if (last.at[i].variable) {
      VECTOR_PUSH(search->arena, &others, last.at[i].variable);
    }
  }
  return affine_shifted_variable(own) &&
         !(indices_used(search, others) & indices_used(search, VALUES(moving)));
}

// A run is read ahead of the code for its later elements, so none of that may be a check.
static void find_runs(const TilingSearch *search, Staged *staged) {
  IndexSet moving = indices_used(search, VALUES(staged->moving));
  for (size_t i = 0; i < staged->ops.count; i++) {
    const Op *op = staged->ops.at[i];
    bool moves = op_is_read(op) && (op_uses(search, op) & moving);
    if (holds_check(op) || (moves && !reads_run(search, op, staged->moving))) {
      staged->runs.count = 0;
      return;
    }
    if (moves) {
      RunRead run = {op, affine_form(search->affine, last_index(op))};
      VECTOR_PUSH(search->arena, &staged->runs, run);
    }
  }
}

static Staged stage(const TilingSearch *search, Value *value) {
  const Tiling *tiling = search->tiling;
  Staged staged = {value, .side = SIDE_ROWS};
  IndexSet used = indices_used(search, VALUES(value));
  while (staged.side < SIDE_NEITHER && !(used & tiling->sides[staged.side])) {
    staged.side++;
  }
  Ops checks = varying_checks(search, value->op, foreign_to(search, staged.side));
  staged.ops = needed_ops(search, VALUES(value), checks, NULL);
  NeighbourSearch neighbours = {search, 0};
  for (size_t i = 0; i < staged.ops.count; i++) {
    if (op_is_read(staged.ops.at[i])) {
      values_append(search->arena, &staged.reads, staged.ops.at[i]->results);
    }
    if (op_uses(search, staged.ops.at[i]) & search->counters) {
      walk_op(staged.ops.at[i], note_neighbours, &neighbours);
    }
  }
  staged.is_along_loop =
      staged.side == SIDE_NEITHER || !(neighbours.found & tiling->sides[staged.side]);
  staged.moving = tiling->counters.at[tiling->counters.count - 1];
  for (size_t axis = 0; !staged.is_along_loop && axis < tiling->indices.count; axis++) {
    if ((tiling->sides[staged.side] >> axis) & 1) {
      staged.moving = tiling->indices.at[axis];
    }
  }
  find_runs(search, &staged);
  return staged;
}

// The steps make the body's yields, and these checks.
static void divide_body(TilingSearch *search, Ops checks) {
  Tiling *tiling = search->tiling;
  Values staged = NO_VALUES;
  Ops needed = needed_ops(search, tiling->body->yields, checks, &staged);
  tiling->steps.count = tiling->staged.count = 0;
  for (size_t i = 0; i < needed.count; i++) {
    if (op_uses(search, needed.at[i]) & search->varying) {
      VECTOR_PUSH(search->arena, &tiling->steps, needed.at[i]);
    }
  }
  for (size_t i = staged.count; i-- > 0;) {
    VECTOR_PUSH(search->arena, &tiling->staged, stage(search, staged.at[i]));
  }
}

// The checks that no staged value makes.
static Ops remaining_checks(const TilingSearch *search) {
  const Tiling *tiling = search->tiling;
  Ops checks = varying_checks(search, NULL, 0);
  Ops remaining = {0};
  for (size_t i = 0; i < checks.count; i++) {
    bool is_made = false;
    for (size_t s = 0; s < tiling->staged.count; s++) {
      is_made |= ops_contain(tiling->staged.at[s].ops, checks.at[i]);
    }
    if (!is_made) {
      VECTOR_PUSH(search->arena, &remaining, checks.at[i]);
    }
  }
  return remaining;
}

// Whether a tile would do.

// Whether a check that the op relies on differs from step to step, and is not among these.
static bool misses_guard(const TilingSearch *search, const Op *op, Ops made) {
  Values free = op_free_values(search->arena, op);
  for (size_t i = 0; i < free.count; i++) {
    const Op *check = value_is_token(free.at[i]) ? free.at[i]->op : NULL;
    if (check && value_is_inside_op(free.at[i], search->tiling->kernel) &&
        (op_uses(search, check) & search->varying) && !ops_contain(made, check)) {
      return true;
    }
  }
  return false;
}

// Values are staged ahead of the steps before them. In a `for` loop, an op that trusts its operands
// relies on the checks of those steps too.
static bool keeps_guards(const TilingSearch *search) {
  const Tiling *tiling = search->tiling;
  bool relies_on_steps =
      tiled_loop(tiling)->code == OP_FOR && varying_checks(search, NULL, 0).count > 0;
  for (size_t s = 0; s < tiling->staged.count; s++) {
    Ops ops = tiling->staged.at[s].ops;
    for (size_t i = 0; i < ops.count; i++) {
      if (misses_guard(search, ops.at[i], ops) ||
          (relies_on_steps && op_holds(ops.at[i], op_trusts_operands))) {
        return false;
      }
    }
  }
  for (size_t i = 0; i < search->ops.count; i++) {
    const Op *op = search->ops.at[i];
    if (!(op_uses(search, op) & search->varying) && misses_guard(search, op, (Ops){0})) {
      return false;
    }
  }
  return true;
}

static bool shares_what_fits(const Tiling *tiling) {
  size_t bytes[SIDE_NEITHER + 1] = {0};
  for (size_t i = 0; i < tiling->staged.count; i++) {
    bytes[tiling->staged.at[i].side] += scalar_bytes(tiling->staged.at[i].value->type.scalar);
  }
  size_t on_sides = bytes[SIDE_ROWS] + bytes[SIDE_COLUMNS];
  bool shares = tiling->sides[SIDE_ROWS] ? on_sides > 0 : bytes[SIDE_NEITHER] > 0;
  return shares && on_sides <= MAX_SIDE_BYTES && on_sides + bytes[SIDE_NEITHER] <= MAX_STAGED_BYTES;
}

// The search.

static Tiling *tile_nest(Arena *arena, const AffineAnalysis *affine, const Op *kernel, Ops nest) {
  if (!is_marked_tiled(nest.at[nest.count - 1]) &&
      region_holds(kernel->regions.at[0], is_marked_tiled)) {
    return NULL;
  }
  Tiling *tiling = ARENA_NEW(arena, Tiling);
  TilingSearch search = {arena,
                         tiling,
                         affine,
                         .from_reads.arena = arena,
                         .from_shared_reads.arena = arena,
                         .uniform.arena = arena};
  tiling->kernel = kernel;
  tiling->indices = kernel->regions.at[0]->parameters;
  tiling->indices.count -= nest.at[0] == kernel;
  note_loops(&search, nest);
  if (!can_repeat_loops(&search) || !choose_sides(&search) || !sort_invariants(&search)) {
    return NULL;
  }
  note_operator(&search);
  follow_reads(&search);
  divide_body(&search, (Ops){0});
  Ops checks = remaining_checks(&search);
  if (checks.count > 0) {
    divide_body(&search, checks);
  }
  return shares_what_fits(tiling) && keeps_guards(&search) ? tiling : NULL;
}

// Tries the loops of a region that is inside `around`, each after those inside it.
static Tiling *search_region(Arena *arena, const AffineAnalysis *affine, const Op *kernel,
                             Ops around, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (!is_counted_loop(op)) {
      continue;
    }
    Ops nest = {around.at, around.count, 0};
    VECTOR_PUSH(arena, &nest, op);
    Tiling *tiling = (op->code == OP_FOR || is_marked_tiled(op)) && nest.count < MAX_LOOP_DEPTH
                         ? search_region(arena, affine, kernel, nest, op->regions.at[0])
                         : NULL;
    // An inner loop that is unrolled is better left in the steps of the one around it.
    bool is_short =
        tiling && tiling->levels.count > 1 && fits_registers((Type){.sizes = tiling->counts});
    Tiling *outer = !tiling || is_short ? tile_nest(arena, affine, kernel, nest) : NULL;
    if (tiling || outer) {
      return outer ? outer : tiling;
    }
  }
  return NULL;
}

static bool has_operator_for_tiles(const Op *kernel) {
  Values inits = op_group(kernel, LABEL_INIT);
  return inits.count == kernel->results.count && !values_contain_array(inits) &&
         tuple_bytes(inits) <= MAX_TOTAL_BYTES;
}

// Such an op needs the heap once it is a loop, or once a copy has been placed before it.
static bool gives_large_array(const Op *op) {
  for (size_t i = 0; op->code != OP_VIEW && i < op->results.count; i++) {
    if (!fits_registers(op->results.at[i]->type)) {
      return true;
    }
  }
  return op_is_ordering(op);
}

Tiling *find_tiling(Arena *arena, const Op *kernel) {
  const Region *body = kernel->regions.at[0];
  bool suits =
      kernel->code == OP_SEGMAP || (kernel->code == OP_SEGREDUCE && has_operator_for_tiles(kernel));
  if (!suits || !region_holds(body, is_counted_loop) || needs_scratch(kernel) ||
      region_holds(body, gives_large_array)) {
    return NULL;
  }
  AffineAnalysis affine = affine_analyse(arena, body);
  return search_region(arena, &affine, kernel, (Ops){0}, body);
}

Tiling *find_tiling_of_segments(Arena *arena, const Op *segreduce) {
  if (segreduce->code != OP_SEGREDUCE || op_inputs(segreduce).count < 2) {
    return NULL;
  }
  AffineAnalysis affine = affine_analyse(arena, segreduce->regions.at[0]);
  Op *loop = (Op *)segreduce;
  return tile_nest(arena, &affine, segreduce, (Ops){&loop, 1, 0});
}

static bool clear_mark(Op *op, void *state) {
  (void)state;
  op->attributes.flags &= ~(unsigned)FLAG_TILED;
  return false;
}

void mark_tiling(Arena *arena, Op *kernel) {
  const Tiling *tiling = is_marked_tiled(kernel) ? find_tiling(arena, kernel) : NULL;
  walk_op(kernel, clear_mark, NULL);
  if (!tiling) {
    return;
  }
  kernel->attributes.flags |= FLAG_TILED;
  Op *loop = tiling->body->parent;
  for (size_t i = 0; i < tiling->counts.count; i++, loop = loop->parent->parent) {
    loop->attributes.flags |= FLAG_TILED;
  }
}

const Op *tiled_loop(const Tiling *tiling) {
  return tiling->levels.at[tiling->levels.count - 1].loop;
}

Values tiled_totals(const Tiling *tiling) {
  return op_group(tiling->levels.at[0].loop, LABEL_INIT);
}

bool tiling_folds(const Tiling *tiling) {
  return tiling->kernel->code == OP_SEGREDUCE && tiled_loop(tiling) != tiling->kernel;
}

bool any_can_fail(Ops ops) {
  for (size_t i = 0; i < ops.count; i++) {
    if (holds_check(ops.at[i])) {
      return true;
    }
  }
  return false;
}

bool stages_can_fail(const Tiling *tiling) {
  const Region *combine = op_operator(tiled_loop(tiling));
  bool can_fail = any_can_fail(tiling->steps) || (combine && region_can_fail(combine));
  for (size_t i = 0; i < tiling->staged.count; i++) {
    can_fail |= any_can_fail(tiling->staged.at[i].ops);
  }
  return can_fail;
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
