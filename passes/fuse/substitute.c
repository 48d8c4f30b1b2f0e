// Computes a segmap's elements where they are read, if nothing else uses its arrays, and either no
// element is read twice or computing one again costs less than storing it. A read may be at any
// position, and through views and reshapes, so this covers transposes, slices, stencils and
// gathers.
#include "passes/fuse/fuse.h"

#include "ir/analysis/affine.h"
#include "ir/analysis/coalescing.h"
#include "ir/analysis/costs.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/positions.h"
#include "passes/common/trust.h"

#include <inttypes.h>

enum {
  // How often a broadcast or a gather is taken to read each element. A tile has 128 results on a
  // side, and so would compute the element only this often.
  NOMINAL_REPEATS = 1024,
  MAX_RUNS_FOR_READ = NOMINAL_REPEATS / 128,
  MAX_DEPTH = 64, // Substitution recurses. Groups, or the next round, take longer chains.
  // A read inside a branch puts the producer there, so a chain of pads would nest ever deeper.
  MAX_NESTING = 96,
};

typedef struct {
  Op *segmap;
  Ops reads;
  bool is_needed_whole;
  bool is_substituted;
  const char *figures; // The costs that decided that, or null.
  // These include the producers that are substituted into it.
  OpSummary summary;
  size_t depth;
  size_t nesting;     // Of the regions inside its body.
  bool is_transposed; // Its reads would coalesce better along another axis than its last.
  // The latest copy of its body, which serves reads of its other results too.
  const Region *latest_region;
  Values latest_address;
  Values latest_rows;
} Producer;

typedef struct {
  Fusion *fusion;
  Arena *scratch;
  VECTOR(Producer *) in_order;
  Map producers; // By op.
  Map affine;    // From a loop's or a segop's region to its AffineAnalysis.
} Substitution;

// Which of a producer's elements a read takes. A read is an `index` of one of the producer's
// results, or of a chain of views and reshapes that starts at one.

// Whether it is a view or a reshape. The op may be null.
static bool is_rearrangement(const Op *op) {
  return op && (op->code == OP_VIEW || op->code == OP_RESHAPE);
}

const Value *rearranged_array(const Value *value) {
  while (is_rearrangement(value->op)) {
    value = value->op->operands.at[0];
  }
  return value;
}

static const Op *source_of(const Op *op) {
  return op->operands.at[0]->op;
}

// The read's indices that choose among the producer's points.
static Values read_point(const Op *read) {
  Values at = op_group(read, LABEL_AT);
  const Op *source = source_of(read);
  return is_rearrangement(source) ? at : values_slice(at, 0, op_inputs(source).count);
}

// The read's indices and the operands of the views under it. Where these are equal, so is the
// point.
static Values read_address(Arena *arena, const Op *read) {
  Values address = values_copy(arena, read_point(read));
  for (const Op *op = source_of(read); is_rearrangement(op); op = source_of(op)) {
    values_append(arena, &address, values_drop(op->operands, 1));
  }
  return address;
}

// The read's indices into the producer's own result. What follows relies on all that the views and
// reshapes in between do.
static Values emit_read_position(Rewriter *rewriter, const Op *read) {
  Arithmetic arithmetic = builder_arithmetic(rewriter->builder);
  Values at = rewritten_all(rewriter, op_group(read, LABEL_AT));
  for (const Op *op = source_of(read); is_rearrangement(op); op = source_of(op)) {
    rewriter->builder->attributes.flags |= op->attributes.flags & FLAG_UNCHECKED;
    rely_on(rewriter->builder, rewritten_guards(rewriter, op->guards));
    Values shape = rewritten_all(rewriter, op_group(op, LABEL_SHAPE));
    if (op->code == OP_VIEW) {
      Window window = op_window(op);
      window.start = rewritten_all(rewriter, window.start);
      window.step = rewritten_all(rewriter, window.step);
      at = position_behind_window(arithmetic, window, at);
    } else {
      Values old_shape = rewritten_all(rewriter, op->operands.at[0]->type.sizes);
      at = position_behind_reshape(arithmetic, old_shape, shape, at);
    }
  }
  return at;
}

// Whether axes are joined after a transposition, which no layout of the reader can then undo.
static bool read_hides_transposition(const Op *read, bool is_source_transposed) {
  bool has_joined = false;
  for (const Op *op = source_of(read); is_rearrangement(op); op = source_of(op)) {
    if (op->code == OP_RESHAPE) {
      has_joined |= reshape_joins_axes(op->operands.at[0]->type.sizes, op_group(op, LABEL_SHAPE));
    } else if (has_joined && view_is_transposing(op)) {
      return true;
    }
  }
  return has_joined && is_source_transposed;
}

// Whether the views under a read stay fixed in the loop, and repeat no element.
static bool is_chain_one_to_one(const Op *read, const Op *outermost_loop) {
  for (const Op *op = source_of(read); is_rearrangement(op); op = source_of(op)) {
    bool moves = value_is_inside_op(op->results.at[0], outermost_loop);
    if (op->code == OP_VIEW && (moves || !window_is_one_to_one(op_window(op)))) {
      return false;
    }
  }
  return true;
}

// Many reads may ask about one body, which is analysed once.
static const AffineAnalysis *analysis_of(Substitution *substitution, const Region *body) {
  AffineAnalysis *analysis = map_get(&substitution->affine, body);
  if (!analysis) {
    analysis = ARENA_NEW(substitution->scratch, AffineAnalysis);
    *analysis = affine_analyse(substitution->scratch, body);
    map_put(&substitution->affine, body, analysis);
  }
  return analysis;
}

// How often a read takes each element.
typedef struct {
  bool is_once; // For certain, since the indices of all its loops follow from its position.
  double times; // An estimate.
} Repetition;

// The indices of the loops and segops around a read, outermost first. A `while` or an operator has
// none, and gives a null.
static Values indices_around(Arena *arena, const Region *region, const Op *outermost_loop) {
  const Op *op = region->parent;
  Values indices =
      op == outermost_loop ? NO_VALUES : indices_around(arena, op->parent, outermost_loop);
  if (op->code == OP_WHILE || region == op_operator(op)) {
    VECTOR_PUSH(arena, &indices, NULL);
  } else if (op->code != OP_IF) {
    values_append(arena, &indices, values_slice(region->parameters, 0, op_inputs(op).count));
  }
  return indices;
}

// How often an index must go round an array that has fewer elements than it has steps.
static double count_laps(const Value *index, const Op *read) {
  const Value *count = counter_limit(index);
  int64_t length = register_count(read->operands.at[0]->type);
  bool goes_round = count->kind == VALUE_LITERAL && length > 0 && value_integer(count) > length;
  return goes_round ? (double)value_integer(count) / (double)length : 1;
}

// `outermost_loop` is the outermost loop or segop that is around the read and not around the
// producer, or null.
static Repetition find_repetition(Substitution *substitution, const Op *read,
                                  const Op *outermost_loop) {
  if (!outermost_loop) {
    return (Repetition){true, 1};
  }
  const Region *body = read->parent;
  while (body->parent != outermost_loop) {
    body = body->parent->parent;
  }
  const AffineAnalysis *analysis = analysis_of(substitution, body);
  Values point = read_point(read);
  Values known = affine_recoverable(analysis, point);
  Motion motion = affine_motion(analysis, point);
  Values indices = indices_around(substitution->scratch, read->parent, outermost_loop);
  bool is_one_to_one = is_chain_one_to_one(read, outermost_loop);
  Repetition repetition = {is_one_to_one, is_one_to_one ? 1 : NOMINAL_REPEATS};
  size_t axes = 0;
  for (size_t i = 0; i < indices.count; i++) {
    axes += values_contain(known, indices.at[i]);
  }
  for (size_t i = 0; i < indices.count; i++) {
    Value *index = indices.at[i];
    if (values_contain(known, index)) {
      continue;
    }
    repetition.is_once = false;
    // One index can go along each axis, as that of a stencil does though it is clamped or shifted.
    IndexSet bit = index ? affine_motion(analysis, VALUES(index)).uses : 0;
    if (axes < point.count && (bit & motion.moves & motion.direct)) {
      axes++;
      repetition.times *= count_laps(index, read);
    } else {
      const Value *count = index ? counter_limit(index) : NULL;
      bool is_known = count && count->kind == VALUE_LITERAL && value_integer(count) > 0;
      repetition.times *= is_known ? (double)value_integer(count) : NOMINAL_REPEATS;
    }
  }
  repetition.times = repetition.times < NOMINAL_REPEATS ? repetition.times : NOMINAL_REPEATS;
  return repetition;
}

// Choosing the producers.

static Producer *producer_of(const Substitution *substitution, const Value *value) {
  const Op *op = rearranged_array(value)->op;
  return op ? map_get(&substitution->producers, op) : NULL;
}

// Whether it is a view or a reshape that reads can be followed through. One of a segmap that yields
// rows is not: it needs the rows to be stored.
static bool rearranges_points(const Op *op) {
  if (!is_rearrangement(op)) {
    return false;
  }
  const Value *array = op->operands.at[0];
  const Op *segmap = value_defined_by(array, OP_SEGMAP);
  return !segmap || op_inputs(segmap).count == value_rank(array);
}

static void note_whole_uses(const Substitution *substitution, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    Producer *producer = producer_of(substitution, values.at[i]);
    if (producer) {
      producer->is_needed_whole = true;
    }
  }
}

static void find_uses(Substitution *substitution, const Region *region) {
  Arena *scratch = substitution->scratch;
  FOR_EACH_OP (op, region) {
    Producer *read = op->code == OP_INDEX ? producer_of(substitution, op->operands.at[0]) : NULL;
    if (read) {
      VECTOR_PUSH(scratch, &read->reads, op);
    } else if (!rearranges_points(op)) {
      note_whole_uses(substitution, op->operands);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      find_uses(substitution, op->regions.at[i]);
    }
    if (op->code == OP_SEGMAP) {
      Producer *producer = ARENA_NEW(scratch, Producer);
      producer->segmap = op;
      map_put(&substitution->producers, op, producer);
      VECTOR_PUSH(scratch, &substitution->in_order, producer);
    }
  }
  note_whole_uses(substitution, region->yields);
}

// The ops around a read, below the producer's region.
typedef struct {
  const Op *top;     // The outermost, or the read itself.
  const Op *repeats; // The outermost loop or segop, or null.
  const Op *segop;   // The outermost segop, or null.
  bool is_in_loop;
} ReadContext;

static ReadContext context_of(const Op *read, const Op *segmap) {
  ReadContext around = {.top = read};
  while (around.top->parent != segmap->parent) {
    const Op *op = around.top->parent->parent;
    around.top = op;
    around.repeats = op_has_trait(op, TRAIT_REPEATS) ? op : around.repeats;
    around.segop = op_is_segop(op) ? op : around.segop;
    around.is_in_loop |= op_is_loop(op);
  }
  return around;
}

// Consecutive reads of several results at one point share a copy of the producer's body.
static bool needs_own_copy(Arena *arena, const Producer *producer, size_t number) {
  const Op *read = producer->reads.at[number];
  const Op *previous = number > 0 ? producer->reads.at[number - 1] : NULL;
  return !previous || read->parent != previous->parent ||
         !values_equal(read_address(arena, read), read_address(arena, previous));
}

static bool is_at_own_point(const Op *read, const Op *segmap, const Op *consumer) {
  return consumer && consumer->parent == segmap->parent && source_of(read) == segmap &&
         values_equal(op_inputs(consumer), op_inputs(segmap)) &&
         values_equal(read_point(read), consumer->regions.at[0]->parameters);
}

// Returns whether some element may be computed more than once.
static bool find_readership(Substitution *substitution, const Producer *producer,
                            Readership *readers) {
  bool repeats = false;
  const Op *latest = NULL;
  for (size_t i = 0; i < producer->reads.count; i++) {
    const Op *read = producer->reads.at[i];
    if (needs_own_copy(substitution->scratch, producer, i)) {
      ReadContext around = context_of(read, producer->segmap);
      Repetition repetition = find_repetition(substitution, read, around.repeats);
      repeats |= i > 0 || !repetition.is_once;
      readers->reads += repetition.times;
      readers->runs += repetition.times < MAX_RUNS_FOR_READ ? repetition.times : MAX_RUNS_FOR_READ;
      readers->kernels += i == 0 || around.segop != latest;
      readers->can_take_it_in |= is_at_own_point(read, producer->segmap, around.segop);
      latest = around.segop;
    }
  }
  return repeats;
}

// Whether its cost is that of its ops, and it may run any number of times.
static bool can_be_repeated(const Producer *producer) {
  return !(producer->summary.contents & (HAS_CHECKS | HAS_LOOPS | HAS_NEW_ARRAYS));
}

// Inside a segop, code that ends up sequential still has the parallelism around it.
static bool loses_parallelism(const Producer *producer, ReadContext around) {
  unsigned own = producer->segmap->attributes.flags & SCHEDULE_FLAGS;
  unsigned other = around.segop ? around.segop->attributes.flags & SCHEDULE_FLAGS : 0;
  if (around.is_in_loop && (producer->summary.contents & HAS_LOOPS)) {
    return true;
  }
  return !op_is_inside_segop(producer->segmap) && (!around.segop || (other & ~own));
}

// How many regions around the op are inside `outer`'s own, or inside the function's if that is
// null.
static size_t depth_within(const Op *op, const Op *outer) {
  size_t depth = 0;
  for (op = op->parent->parent; op != outer; op = op->parent->parent) {
    depth++;
  }
  return depth;
}

// Why the producer cannot be computed at this read, or null.
static const char *obstacle_at(Substitution *substitution, const Producer *producer,
                               const Op *read) {
  const Op *segmap = producer->segmap;
  ReadContext around = context_of(read, segmap);
  OpSpan span = op_span(&substitution->fusion->aliases, around.repeats ? around.repeats : read);
  if (span.last >= producer->summary.deadline) {
    return "an array that it reads is updated in between";
  }
  unsigned other_flags = around.segop ? around.segop->attributes.flags : 0;
  if (segmap->attributes.flags & SCHEDULE_FLAGS & ~other_flags) {
    return "only one of them is marked sequential";
  }
  if (read_hides_transposition(read, producer->is_transposed)) {
    return "it is transposed and then reshaped, so its reads would not coalesce";
  }
  if (producer->nesting > 0 && depth_within(read, NULL) + producer->nesting > MAX_NESTING) {
    return "the code would be nested too deeply";
  }
  if (loses_parallelism(producer, around) &&
      !(can_be_repeated(producer) && is_as_quick_as_read(producer->summary))) {
    return "it would no longer run in parallel";
  }
  return NULL;
}

// If elements may be computed more than once, this sets the producer's figures.
static const char *obstacle_to_repeating(Substitution *substitution, Producer *producer) {
  Readership readers = {0};
  if (!find_readership(substitution, producer, &readers)) {
    return NULL;
  }
  if (!can_be_repeated(producer)) {
    return "its elements may be read more than once, and it has checks, loops or arrays";
  }
  Arena *arena = substitution->scratch;
  RecomputingCosts costs = weigh_recomputing(producer->segmap, producer->summary, readers);
  producer->figures = arena_format(
      arena, "recomputing an element costs as much as %.0f instructions, and storing it %.0f",
      costs.recomputing, costs.storing);
  return costs.recomputing < costs.storing ? NULL : producer->figures;
}

static const char *find_obstacle(Substitution *substitution, Producer *producer) {
  if (producer->summary.contents & (HAS_ASSERTS | HAS_CONTRIBUTIONS)) {
    return "it has asserts or contributions, which must run for every element";
  }
  if (producer->segmap->token) {
    return "later code relies on its checks";
  }
  if (producer->summary.contents & HAS_SEGOPS) {
    return "it has parallelism of its own inside";
  }
  if (producer->depth > MAX_DEPTH) {
    return "the chain is too long";
  }
  const char *obstacle = obstacle_to_repeating(substitution, producer);
  for (size_t i = 0; i < producer->reads.count && !obstacle; i++) {
    obstacle = obstacle_at(substitution, producer, producer->reads.at[i]);
  }
  return obstacle;
}

// Charges a producer's cost to the nearest segmap around each of its reads.
static void charge_readers(const Substitution *substitution, const Producer *producer) {
  for (size_t i = 0; i < producer->reads.count; i++) {
    const Op *op = producer->reads.at[i];
    while (op && op->code != OP_SEGMAP) {
      op = op->parent->parent;
    }
    Producer *reader = op ? map_get(&substitution->producers, op) : NULL;
    if (reader) {
      summary_add(&reader->summary, producer->summary);
      reader->is_transposed |= producer->is_transposed;
      reader->summary.reads--;
      reader->summary.read_bytes -= scalar_bytes(producer->reads.at[i]->results.at[0]->type.scalar);
      reader->depth = producer->depth >= reader->depth ? producer->depth + 1 : reader->depth;
      size_t nesting = depth_within(producer->reads.at[i], op) + producer->nesting;
      reader->nesting = nesting > reader->nesting ? nesting : reader->nesting;
    }
  }
}

// Records a miss for each consumer that reads through a view or a reshape. Grouping reports the
// rest.
static void note_rearranged_miss(Fusion *fusion, const Producer *producer, const char *obstacle) {
  for (size_t i = 0; i < producer->reads.count; i++) {
    const Op *read = producer->reads.at[i];
    const Op *consumer = context_of(read, producer->segmap).segop;
    if (consumer && is_rearrangement(read->operands.at[0]->op)) {
      VECTOR_PUSH(fusion->pass->scratch, &fusion->misses,
                  (MissedFusion){producer->segmap, consumer, obstacle});
    }
  }
}

// Returns whether the producer will be substituted.
static bool decide(Substitution *substitution, Producer *producer) {
  Fusion *fusion = substitution->fusion;
  const char *obstacle = "its whole array is needed too";
  if (!producer->is_needed_whole && producer->reads.count > 0) {
    obstacle = find_obstacle(substitution, producer);
  }
  if (obstacle) {
    map_put(&fusion->obstacles, producer->segmap, (void *)obstacle);
    note_rearranged_miss(fusion, producer, obstacle);
    return false;
  }
  producer->is_substituted = true;
  charge_readers(substitution, producer);
  const Op *reader = context_of(producer->reads.at[0], producer->segmap).top;
  pass_remark(fusion->pass, REMARK_DONE, producer->segmap->attributes.location,
              "fused into its consumer on line %" PRIu32 "%s%s", reader->attributes.location.line,
              producer->figures ? ": " : "", producer->figures ? producer->figures : "");
  return true;
}

// Computing their elements.

static void compute_read(Rewriter *rewriter, Producer *producer, const Op *read) {
  const Substitution *substitution = rewriter->state;
  Values address = rewritten_all(rewriter, read_address(substitution->scratch, read));
  Values at = emit_read_position(rewriter, read);
  Values point = values_slice(at, 0, op_inputs(producer->segmap).count);
  if (producer->latest_region != rewriter->builder->region ||
      !values_equal(producer->latest_address, address)) {
    mark_trusted(rewriter->builder->guards);
    producer->latest_rows = inline_region_guarded(rewriter, producer->segmap->regions.at[0], point);
    producer->latest_region = rewriter->builder->region;
    producer->latest_address = address;
  }
  Value *row = producer->latest_rows.at[rearranged_array(read->operands.at[0])->position];
  rewrite_bind(rewriter, read->results.at[0],
               emit_row(rewriter->builder, row, values_drop(at, point.count)));
}

// Drops a substituted producer with its views and reshapes, and computes what is read from them.
static bool substitute_op(Rewriter *rewriter, Op *op) {
  const Substitution *substitution = rewriter->state;
  Producer *producer = op->code == OP_INDEX || is_rearrangement(op)
                           ? producer_of(substitution, op->operands.at[0])
                           : map_get(&substitution->producers, op);
  if (!producer || !producer->is_substituted) {
    return false;
  }
  if (op->code == OP_INDEX) {
    compute_read(rewriter, producer, op);
  }
  return true;
}

// Whether its reads would coalesce better along another axis than its last.
static bool reads_transposed(Arena *arena, const Op *segmap) {
  size_t last = op_inputs(segmap).count - 1;
  if (last == 0) {
    return false;
  }
  StridedAccesses strides = count_strided_accesses(arena, segmap, NULL);
  for (size_t axis = 0; axis < last; axis++) {
    if (strides.along[axis] < strides.along[last]) {
      return true;
    }
  }
  return false;
}

bool substitute_producers(Fusion *fusion) {
  Arena *scratch = fusion->pass->scratch;
  Substitution substitution = {
      .fusion = fusion, .scratch = scratch, .producers.arena = scratch, .affine.arena = scratch};
  find_uses(&substitution, fusion->function->body);
  for (size_t i = 0; i < substitution.in_order.count; i++) {
    Producer *producer = substitution.in_order.at[i];
    producer->summary =
        summarize(fusion, producer->segmap, op_free_values(scratch, producer->segmap));
    producer->nesting = region_nesting(producer->segmap->regions.at[0]);
    producer->is_transposed = reads_transposed(scratch, producer->segmap);
  }
  bool has_changed = false;
  for (size_t i = 0; i < substitution.in_order.count; i++) {
    has_changed |= decide(&substitution, substitution.in_order.at[i]);
  }
  if (has_changed) {
    rewrite_function(fusion->pass->module, fusion->function, scratch, substitute_op, &substitution);
    wait_for_trusted_checks(fusion->function, scratch);
  }
  return has_changed;
}
