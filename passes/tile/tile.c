// Gives a reduction whose segments read the same elements a version in which a block takes a tile
// of whole segments, and shares their reads. The op that then reads the totals joins that version:
//
//   sums = segreduce(n, m, k) |i, j, l| {      if(tiles are cheaper) {
//     yield mul(a[i, l], b[l, j])                #[tiled] segmap(n, m) |i, j| {
//   }                                     =>       sum = segreduce(k) |l| { ... }
//   segmap(n, m) |i, j| {                          yield add(c[i, j], sum)
//     yield add(c[i, j], sums[i, j])             }
//   }                                          } else { as before }
//
// That op may be another reduction, as in a search for the nearest of m centres. The two then also
// get a version in which one thread makes each total, and one of those versions runs whenever the n
// * m totals would outweigh what they are made from. A map or a reduction that has such a loop in
// it already gets a tiled version too.
#include "ir/analysis/costs.h"
#include "ir/analysis/digits.h"
#include "ir/analysis/operators.h"
#include "ir/analysis/segops.h"
#include "ir/analysis/uses.h"
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "kernels/contraction/contraction.h"
#include "passes/common/idioms.h"
#include "passes/common/loops.h"
#include "passes/passes.h"
#include "passes/tile/unflatten.h"

// A reduction of several segments, and the op that reads each of its totals at one of its points.
typedef struct {
  Op *reduction;
  Op *reader; // It may be null.
  Values at;  // The reader's indices, in the order of the reduction's axes.
  size_t reads;
  Values kept;   // The reduction's results if later code uses them too, and otherwise none.
  Values totals; // While the two are being joined.
} ReadTotals;

typedef struct {
  Pass *pass;
  Uses uses;
  Map waiting; // From a reader to its ReadTotals, whose reduction waits to be emitted with it.
  ReadTotals *joined;
} Tiler;

// Finding the reader.

static bool is_plain_kernel(const Op *op) {
  return (op->code == OP_SEGMAP || op->code == OP_SEGREDUCE) &&
         !op_has_flag(op, FLAG_TEAM | FLAG_SEQUENTIAL) && !why_not_parallel(op);
}

static bool gives_only_totals(const Op *op) {
  return op->code == OP_SEGREDUCE && op->results.count == reduction_count(op);
}

// Whether the indices are the reader's own, in some order, and so reach each total once.
static bool is_permutation(const ReadTotals *pair) {
  Values own = pair->reader->regions.at[0]->parameters;
  if (pair->at.count != own.count || own.count + 1 != op_inputs(pair->reduction).count) {
    return false;
  }
  for (size_t axis = 0; axis < own.count; axis++) {
    if (!values_contain(pair->at, own.at[axis]) ||
        counter_limit(pair->at.at[axis]) != pair->reduction->operands.at[axis]) {
      return false;
    }
  }
  return true;
}

// Notes the op if it reads a total. Returns whether it uses one in any other way, or at other
// indices than those before it.
static bool note_read(Op *op, void *state) {
  ReadTotals *pair = state;
  Values totals = pair->reduction->results;
  for (size_t i = 0; i < op->regions.count; i++) {
    if (values_contain_any(op->regions.at[i]->yields, totals)) {
      return true;
    }
  }
  if (op->code != OP_INDEX || !values_contain_any(op->operands, totals)) {
    return values_contain_any(op->operands, totals);
  }
  pair->at = pair->reads++ > 0 ? pair->at : op_group(op, LABEL_AT);
  return !values_equal(op_group(op, LABEL_AT), pair->at);
}

// The reduction moves down to its reader, so nothing may rely on its checks, and nothing between
// them may use its totals or update what it reads.
static bool find_reader(const Tiler *tiler, ReadTotals *pair) {
  Values totals = pair->reduction->results;
  Op *next = pair->reduction->next;
  while (next && (opcode_is_scalar(next->code) || op_is_guard(next) || next->code == OP_VIEW) &&
         !values_contain_any(next->operands, totals)) {
    next = next->next;
  }
  pair->reader = next;
  if (!next || pair->reduction->token || !is_plain_kernel(next) ||
      region_holds(next->regions.at[0], op_is_kernel) || walk_op(next, note_read, pair) ||
      !is_permutation(pair)) {
    return false;
  }
  size_t uses = 0;
  for (size_t i = 0; i < totals.count; i++) {
    uses += users_of(&tiler->uses, totals.at[i]).count;
  }
  pair->kept = uses > pair->reads ? totals : NO_VALUES;
  if (next->code == OP_SEGREDUCE) {
    return pair->kept.count == 0 && gives_only_totals(next);
  }
  return pair->kept.count == 0 || values_equal(pair->at, next->regions.at[0]->parameters);
}

// Joining.

static bool read_total(Rewriter *rewriter, Op *op) {
  const ReadTotals *pair = ((const Tiler *)rewriter->state)->joined;
  if (op->code != OP_INDEX || op->operands.at[0]->op != pair->reduction) {
    return false;
  }
  rewrite_bind(rewriter, op->results.at[0], pair->totals.at[op->operands.at[0]->position]);
  return true;
}

// One segment of a reduction, as a nest of reductions.
typedef struct {
  const Op *reduction;
  Values indices;
  Digits digits;
  Values sizes; // Of the digits.
} SegmentNest;

// Emits the reductions over the digits after these. The mark on each says that they are one.
static Values emit_digit_loops(Rewriter *rewriter, const SegmentNest *nest, Values digits) {
  Builder *builder = rewriter->builder;
  const Op *reduction = nest->reduction;
  if (digits.count == nest->sizes.count) {
    return inline_at_digits(rewriter, reduction, &nest->digits, nest->indices, nest->sizes, digits);
  }
  Op *loop = segop_begin_like(builder, reduction, values_slice(nest->sizes, digits.count, 1),
                              rewritten_all(rewriter, op_group(reduction, LABEL_INIT)));
  loop->attributes.flags |= nest->sizes.count > 1 ? FLAG_TILED : 0;
  digits = values_concat(rewriter->values.arena, digits, builder->region->parameters);
  region_end(builder, emit_digit_loops(rewriter, nest, digits));
  clone_region(rewriter, loop, op_operator(reduction));
  return op_end(builder, loop);
}

// A reduction over several axes gets a loop for each, so that no thread divides in earnest. Their
// sizes are emitted at the cursor.
static SegmentNest plan_segments(Rewriter *rewriter, const Op *reduction) {
  SegmentNest nest = {reduction, .digits = find_digits(rewriter->values.arena, reduction)};
  Values space = op_inputs(reduction);
  nest.sizes = nest.digits.list.count > 1
                   ? emit_digit_sizes(rewriter, &nest.digits)
                   : rewritten_all(rewriter, values_drop(space, space.count - 1));
  return nest;
}

// The reader with the reduction inside it, or without one a segmap over the segments.
static Op *emit_joined(Rewriter *rewriter, ReadTotals *pair) {
  Builder *builder = rewriter->builder;
  SegmentNest nest = plan_segments(rewriter, pair->reduction);
  if (!pair->reader) {
    Values space = rewritten_all(rewriter, op_inputs(pair->reduction));
    Op *segmap = segmap_begin(builder, values_slice(space, 0, space.count - 1));
    nest.indices = builder->region->parameters;
    body_end(builder, emit_digit_loops(rewriter, &nest, NO_VALUES));
    return segmap;
  }
  const Region *body = pair->reader->regions.at[0];
  Op *joined = clone_op_begin(rewriter, pair->reader);
  clone_region_begin(rewriter, joined, body);
  nest.indices = rewritten_all(rewriter, pair->at);
  pair->totals = emit_digit_loops(rewriter, &nest, NO_VALUES);
  ((Tiler *)rewriter->state)->joined = pair;
  rewriter->hook = read_total;
  Values kept = values_slice(pair->totals, 0, pair->kept.count);
  region_end(builder, values_concat(rewriter->values.arena, rewrite_ops(rewriter, body), kept));
  rewriter->hook = NULL;
  if (op_operator(pair->reader)) {
    clone_region(rewriter, joined, op_operator(pair->reader));
  }
  op_end(builder, joined);
  return joined;
}

// Versions.

// Whether the totals would take more memory than all the arrays that the reduction reads, and are
// enough for a thread each on all of the device.
static Value *emit_totals_outweigh(Rewriter *rewriter, const Op *joined) {
  Arena *arena = rewriter->values.arena;
  Estimator *estimator = estimator_on_host(rewriter->builder, arena, NULL);
  const Algebra *a = &estimator->algebra;
  Formula read = estimate_bytes_used(estimator, joined);
  Formula points = estimate_points(estimator, op_inputs(joined));
  Formula threads = formula_multiply(a, estimator->multiprocessors, estimator->resident_threads);
  double bytes = (double)tuple_bytes(joined->regions.at[0]->first->results);
  Value *are_heavier = emit_at_most(a, read, formula_times(a, points, bytes));
  return emit_and(rewriter->builder, are_heavier, emit_at_most(a, threads, points));
}

// The scheduler compares the costs of the two arms of a threshold. This gives the count for one:
// the version's points, or the largest if it must run whatever it costs.
static Value *emit_version_count(Rewriter *rewriter, const Op *version, bool stores_less) {
  Builder *builder = rewriter->builder;
  Value *is_needed =
      stores_less ? emit_totals_outweigh(rewriter, version) : literal_bool(builder, false);
  Value *points = emit_product(builder, op_inputs(version));
  return emit_select(builder, is_needed, literal_i64(builder, INT64_MAX), points);
}

// Moves an op that has just been emitted to the first arm of a new branch, and opens the second.
static void offer_version(Builder *builder, Value *condition, Op *version) {
  op_remove(version);
  Op *branch = if_begin(builder, condition);
  branch->attributes.flags |= FLAG_VERSIONS;
  op_insert(version, builder->region, NULL);
  if_else(builder, branch, version->results);
}

static void end_versions(Rewriter *rewriter, Values old) {
  Values results = body_end(rewriter->builder, rewritten_all(rewriter, old));
  inherit_names(results, old);
  rewrite_bind_all(rewriter, old, results);
}

// Takes the version out again, and returns false, if it cannot be tiled.
static bool offer_tiles(Rewriter *rewriter, const Op *named, Op *version, bool stores_less) {
  const Tiler *tiler = rewriter->state;
  Builder *builder = rewriter->builder;
  const Tiling *tiling = find_tiling(tiler->pass->scratch, version);
  if (!tiling) {
    op_remove(version);
    return false;
  }
  pass_remark(tiler->pass, REMARK_DONE, named->attributes.location,
              "%s has a tiled version, which runs if it is cheaper", source_name(named));
  version->attributes.flags |= FLAG_TILED;
  builder->attributes.location = version->attributes.location = named->attributes.location;
  Value *runs = emit_tiles_can_run(builder, tiling);
  if (tiler->pass->settings->versions != VERSIONS_TILED) {
    // A count of -1 reaches no threshold.
    Value *count = emit_version_count(rewriter, version, stores_less);
    count = emit_select(builder, runs, count, literal_i64(builder, -1));
    runs = emit_threshold(builder, named, "tile", count, 0);
  }
  offer_version(builder, runs, version);
  return true;
}

static void tile_alone(Rewriter *rewriter, Op *op) {
  Arena *scratch = rewriter->values.arena;
  Op *version = NULL;
  if (is_plain_kernel(op) && find_tiling_of_segments(scratch, op)) {
    version = emit_joined(rewriter, &(ReadTotals){.reduction = op});
  } else if (is_plain_kernel(op) && find_tiling(scratch, op)) {
    version = clone_op(rewriter, op);
  }
  bool has_versions = version && offer_tiles(rewriter, op, version, false);
  clone_op(rewriter, op);
  if (has_versions) {
    end_versions(rewriter, op->results);
  }
}

// Whether the op reads an array that has an element for each point of a reduction around it.
static bool reads_all_points(Op *op, void *state) {
  const Op *reduction = state;
  Values indices = reduction->regions.at[0]->parameters;
  size_t found = 0;
  for (size_t axis = 0; op->code == OP_INDEX && axis + 1 < indices.count; axis++) {
    found += values_contain(op->operands, indices.at[axis]);
  }
  return found + 1 == indices.count;
}

// Whether the totals can outweigh what they are made from, and one thread could make each.
static bool has_thread_version(const ReadTotals *pair) {
  const Region *body = pair->reduction->regions.at[0];
  return pair->reader->code == OP_SEGREDUCE && !needs_scratch(pair->reduction) &&
         !region_holds(body, op_is_kernel) && !walk_region(body, reads_all_points, pair->reduction);
}

static void offer_threads(Rewriter *rewriter, ReadTotals *pair) {
  Builder *builder = rewriter->builder;
  Op *joined = emit_joined(rewriter, pair);
  joined->attributes.flags |= FLAG_THREADS;
  builder->attributes.location = pair->reader->attributes.location;
  Value *count = emit_version_count(rewriter, joined, true);
  offer_version(builder, emit_threshold(builder, pair->reader, "thread", count, INT64_MAX), joined);
}

static void tile_together(Rewriter *rewriter, ReadTotals *pair) {
  bool has_threads = has_thread_version(pair);
  bool has_tiles = offer_tiles(rewriter, pair->reduction, emit_joined(rewriter, pair), has_threads);
  if (has_threads) {
    offer_threads(rewriter, pair);
  }
  if (has_tiles) {
    clone_op(rewriter, pair->reduction);
    clone_op(rewriter, pair->reader);
  } else {
    tile_alone(rewriter, pair->reduction);
    tile_alone(rewriter, pair->reader);
  }
  for (int versions = has_tiles + has_threads; versions > 0; versions--) {
    end_versions(rewriter,
                 values_concat(rewriter->values.arena, pair->reader->results, pair->kept));
  }
}

static void tile_kernel(Rewriter *rewriter, Op *op) {
  Tiler *tiler = rewriter->state;
  Arena *scratch = tiler->pass->scratch;
  ReadTotals *pair = map_get(&tiler->waiting, op);
  if (pair) {
    tile_together(rewriter, pair);
    return;
  }
  pair = ARENA_NEW(scratch, ReadTotals);
  pair->reduction = op;
  if (gives_only_totals(op) && is_plain_kernel(op) && find_reader(tiler, pair) &&
      (has_thread_version(pair) || find_tiling_of_segments(scratch, op))) {
    map_put(&tiler->waiting, pair->reader, pair);
  } else {
    tile_alone(rewriter, op);
  }
}

// What is inside a kernel or an accumulator's operator is copied as it is.
static bool tile_op(Rewriter *rewriter, Op *op) {
  if (!op_is_segop(op) && op->code != OP_OPEN) {
    return false;
  }
  rewriter->hook = NULL;
  tile_kernel(rewriter, op);
  rewriter->hook = tile_op;
  return true;
}

void pass_tile(Pass *pass, Function *function) {
  if (pass->settings->versions == VERSIONS_FLAT) {
    return;
  }
  unflatten_readers(pass, function);
  Tiler tiler = {
      .pass = pass, .uses = uses_find(pass->scratch, function), .waiting.arena = pass->scratch};
  rewrite_function(pass->module, function, pass->scratch, tile_op, &tiler);
}
