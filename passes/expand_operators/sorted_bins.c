// A histogram whose operator works on whole rows takes a lock for each contribution, so no more
// threads work at once than there are bins, and each runs the operator alone. If that would leave
// the device idle, a second version runs:
//
//   keys, order = sort the contributions by bin
//   totals = the scan of the rows in that order, which starts again at each new key
//   the last total of each key, combined with what its bin holds, is the new bin
//
// The scan and the map of the operator then get their parallelism as any other does.
#include "ir/analysis/operators.h"
#include "ir/analysis/segops.h"
#include "ir/analysis/uses.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"
#include "passes/expand_operators/expand.h"

enum {
  // With this many bins in use, locks keep enough threads busy.
  BUSY_BINS = 4096,
  // If each of them gets fewer elements than this, locks cost less than the launches of a sort.
  MIN_ELEMENTS_IN_BIN = 256,
};

// An accumulator to which each point of one map makes one contribution.
typedef struct {
  const Op *open;
  const Op *contribution;
  // The new arrays of what is contributed.
  Values positions;
  Values rows;
} RowHistogram;

typedef struct {
  Pass *pass;
  Map histograms; // From the accumulator, and from the map that contributes.
} BinSorter;

// Finding them.

// Why the accumulator can only take locks, or null. Its one contribution is its first user.
static const char *why_not_sorted(const BinSorter *sorter, const Op *open, Ops users) {
  if (is_marked_sequential(open)) {
    return "an attribute asks for that";
  }
  if (op_is_in_operator(open)) {
    return "it is part of another operator";
  }
  const Op *map = users.count == 2 ? users.at[0]->parent->parent : NULL;
  if (!map || map->code != OP_SEGMAP || map->parent != open->parent || op_inputs(map).count > 1 ||
      set_has(&sorter->histograms, map) || is_marked_sequential(map)) {
    return "its contributions are not just one for each element of a map";
  }
  // A scan also runs the operator for positions that are out of range.
  bool has_effects = region_holds(op_operator(open), op_may_assert) ||
                     region_contains(op_operator(open), OP_CONTRIBUTE);
  if (has_effects || uses_bin_indices(sorter->pass->scratch, open)) {
    return "its operator has an effect, or uses the position of its bin";
  }
  return NULL;
}

typedef struct {
  BinSorter *sorter;
  Uses uses;
} HistogramSearch;

static bool note_histogram(Op *op, void *state) {
  const HistogramSearch *search = state;
  BinSorter *sorter = search->sorter;
  if (op->code != OP_OPEN || !values_contain_array(op_group(op, LABEL_INIT))) {
    return false;
  }
  Ops users = users_of(&search->uses, op->results.at[0]);
  const char *reason = why_not_sorted(sorter, op, users);
  if (reason) {
    pass_remark(sorter->pass, REMARK_MISSED, op->attributes.location,
                "an accumulator's operator on rows runs sequentially in the thread that "
                "contributes: %s",
                reason);
    return false;
  }
  pass_remark(sorter->pass, REMARK_DONE, op->attributes.location,
              "an accumulator of rows is a sort and a scan if few bins have much to combine; "
              "otherwise each thread that contributes runs all of the operator");
  RowHistogram *histogram = ARENA_NEW(sorter->pass->scratch, RowHistogram);
  *histogram = (RowHistogram){op, .contribution = users.at[0]};
  map_put(&sorter->histograms, op->results.at[0], histogram);
  map_put(&sorter->histograms, users.at[0]->parent->parent, histogram);
  return false;
}

// The two versions.

static Values emit_with_locks(Rewriter *rewriter, const RowHistogram *histogram, Value *count) {
  Builder *builder = rewriter->builder;
  Value *accumulator = clone_op(rewriter, (Op *)histogram->open)->results.at[0];
  Values index = segmap_begin(builder, VALUES(count))->regions.at[0]->parameters;
  Values position = emit_rows(builder, histogram->positions, index);
  emit_contribute(builder, accumulator, position, emit_rows(builder, histogram->rows, index));
  body_end(builder, NO_VALUES);
  return emit_close(builder, accumulator);
}

// The sorted version, while it is being emitted.
typedef struct {
  Rewriter *rewriter;
  const RowHistogram *histogram;
  Values inits;
  Values bin_sizes;
  Value *bins;
  Value *count;
  Value *keys; // The bins' flat positions in order, with `bins` for one that is out of range.
  Value *order;
} SortedBins;

static void sort_by_bin(SortedBins *sorted) {
  Builder *builder = sorted->rewriter->builder;
  Values index = segmap_begin(builder, VALUES(sorted->count))->regions.at[0]->parameters;
  Values position = emit_rows(builder, sorted->histogram->positions, index);
  Value *is_inside = emit_all_in_range(builder, position, sorted->bin_sizes);
  Value *flat = emit_flat_position(builder, sorted->bin_sizes, position);
  Value *key = emit_cast(builder, emit_select(builder, is_inside, flat, sorted->bins), SCALAR_U32);
  Values pairs = body_end(builder, VALUES(key, index.at[0]));
  sorted->keys =
      emit_with(builder, OP_SORT, VALUES(pairs.at[0]), LABEL_VALUES, VALUES(pairs.at[1]));
  sorted->order = sorted->keys->op->results.at[1];
}

static Value *key_at(const SortedBins *sorted, Value *index) {
  Builder *builder = sorted->rewriter->builder;
  return emit_cast(builder, emit_index(builder, sorted->keys, VALUES(index)), SCALAR_I64);
}

// Whether the key that is `step` from this one is another, or there is none.
static Value *key_changes(const SortedBins *sorted, Value *index, int64_t step) {
  Builder *builder = sorted->rewriter->builder;
  Value *next = emit_immediate(builder, OP_ADD, index, step);
  Value *has_next = emit_in_range(builder, next, sorted->count);
  Value *other = key_at(sorted, emit_select(builder, has_next, next, index));
  Value *differs = emit_binary(builder, OP_NE, key_at(sorted, index), other);
  return emit_or(builder, differs, emit_unary(builder, OP_NOT, has_next));
}

static Values apply_operator(const SortedBins *sorted, Values left, Values right) {
  Rewriter *rewriter = sorted->rewriter;
  const Region *combine = op_operator(sorted->histogram->open);
  rewrite_bind_all(rewriter, values_drop(combine->parameters, sorted->bin_sizes.count),
                   values_concat(rewriter->values.arena, left, right));
  Values rows = rewrite_operator(rewriter, combine);
  for (size_t i = 0; i < rows.count; i++) {
    rows.at[i] = emit_with_shape(rewriter->builder, rows.at[i], sorted->inits.at[i]->type.sizes);
  }
  return rows;
}

// Each operand has a flag in front, which says that a key starts within it.
static Values scan_each_key(const SortedBins *sorted) {
  Builder *builder = sorted->rewriter->builder;
  Arena *arena = sorted->rewriter->values.arena;
  Op *scan = op_begin(builder, OP_SEGSCAN, VALUES(sorted->count));
  op_add(builder->module, scan, LABEL_INIT,
         values_concat(arena, VALUES(literal_bool(builder, false)), sorted->inits));
  Values index = region_begin(builder, scan);
  Value *source = emit_index(builder, sorted->order, index);
  Values rows = emit_rows(builder, sorted->histogram->rows, VALUES(source));
  Value *counts = emit_binary(builder, OP_LT, key_at(sorted, index.at[0]), sorted->bins);
  rows = select_rows(builder, counts, rows, sorted->inits);
  region_end(builder, values_concat(arena, VALUES(key_changes(sorted, index.at[0], -1)), rows));

  Values right = region_begin(builder, scan);
  Values left = values_take(&right, right.count / 2);
  Value *flag = emit_or(builder, left.at[0], right.at[0]);
  left = select_rows(builder, right.at[0], sorted->inits, values_drop(left, 1));
  rows = apply_operator(sorted, left, values_drop(right, 1));
  region_end(builder, values_concat(arena, VALUES(flag), rows));
  return values_drop(segop_end_plainly(builder, scan), 1);
}

// Each total combined with its bin. There is at least one bin, to stand in where a key has none.
static Values combine_with_bins(const SortedBins *sorted, Values destinations, Values totals) {
  Builder *builder = sorted->rewriter->builder;
  Values index = segmap_begin(builder, VALUES(sorted->count))->regions.at[0]->parameters;
  Value *key = key_at(sorted, index.at[0]);
  Value *counts = emit_binary(builder, OP_LT, key, sorted->bins);
  key = emit_select(builder, counts, key, literal_i64(builder, 0));
  Values held = emit_rows(builder, destinations, emit_indices(builder, key, sorted->bin_sizes));
  held = select_rows(builder, counts, held, sorted->inits);
  return body_end(builder, apply_operator(sorted, held, emit_rows(builder, totals, index)));
}

// Overwrites each bin that has a key with the last row of that key.
static Value *store_last_rows(const SortedBins *sorted, Value *destination, Value *rows) {
  Builder *builder = sorted->rewriter->builder;
  Op *open = open_begin(builder, VALUES(destination), value_rank(destination), NO_VALUES);
  open->attributes.flags |= FLAG_DISJOINT;
  Value *accumulator = op_end(builder, open).at[0];
  Values at = segmap_begin(builder, rows->type.sizes)->regions.at[0]->parameters;
  Value *key = key_at(sorted, at.at[0]);
  Value *counts = emit_binary(builder, OP_LT, key, sorted->bins);
  Op *branch = if_begin(builder, emit_and(builder, counts, key_changes(sorted, at.at[0], 1)));
  Values bin = emit_indices(builder, key, sorted->bin_sizes);
  emit_contribute(builder, accumulator,
                  values_concat(sorted->rewriter->values.arena, bin, values_drop(at, 1)),
                  VALUES(emit_index(builder, rows, at)));
  if_end_void(builder, branch);
  body_end(builder, NO_VALUES);
  return emit_close(builder, accumulator).at[0];
}

static Values emit_sorted(SortedBins *sorted, Values destinations) {
  sort_by_bin(sorted);
  Values rows = combine_with_bins(sorted, destinations, scan_each_key(sorted));
  Values results = values_copy(sorted->rewriter->values.arena, destinations);
  for (size_t i = 0; i < results.count; i++) {
    results.at[i] = store_last_rows(sorted, destinations.at[i], rows.at[i]);
  }
  return results;
}

// How many such histograms the segops around this one make at once.
static Value *emit_histogram_count(Rewriter *rewriter, const Op *open) {
  Values sizes = NO_VALUES;
  for (const Op *outer = open->parent->parent; outer; outer = outer->parent->parent) {
    if (op_is_segop(outer)) {
      values_append(rewriter->values.arena, &sizes, rewritten_all(rewriter, op_inputs(outer)));
    }
  }
  return emit_product(rewriter->builder, sizes);
}

static Value *emit_prefers_sorting(const SortedBins *sorted) {
  Builder *builder = sorted->rewriter->builder;
  Value *width = literal_i64(builder, 0);
  for (size_t i = 0; i < sorted->inits.count; i++) {
    width = emit_add(builder, width, emit_product(builder, sorted->inits.at[i]->type.sizes));
  }
  Value *in_use = emit_binary(builder, OP_MIN, sorted->count, sorted->bins);
  Value *locks =
      emit_mul(builder, in_use, emit_histogram_count(sorted->rewriter, sorted->histogram->open));
  Value *is_idle = emit_in_range(builder, emit_immediate(builder, OP_SUB, locks, 1),
                                 literal_i64(builder, BUSY_BINS - 1));
  Value *least = emit_immediate(builder, OP_MUL, in_use, MIN_ELEMENTS_IN_BIN);
  Value *is_long = emit_binary(builder, OP_GE, emit_mul(builder, sorted->count, width), least);
  Value *keys_fit = emit_immediate(builder, OP_LE, sorted->bins, UINT32_MAX);
  return emit_and(builder, emit_and(builder, is_idle, is_long), keys_fit);
}

static Values emit_both_versions(Rewriter *rewriter, const RowHistogram *histogram) {
  Builder *builder = rewriter->builder;
  const Op *open = histogram->open;
  Values destinations = rewritten_all(rewriter, op_inputs(open));
  SortedBins sorted = {rewriter, histogram, rewritten_all(rewriter, op_group(open, LABEL_INIT)),
                       values_slice(destinations.at[0]->type.sizes, 0, op_index_count(open)),
                       .count = value_size(histogram->rows.at[0], 0)};
  sorted.bins = emit_product(builder, sorted.bin_sizes);
  Op *branch = if_begin(builder, emit_prefers_sorting(&sorted));
  if_else(builder, branch, emit_sorted(&sorted, destinations));
  return body_end(builder, emit_with_locks(rewriter, histogram, sorted.count));
}

// The rewriting.

// The map yields what it contributed. Rows that it only read become views again.
static void collect_contributions(Rewriter *rewriter, const Op *map, RowHistogram *histogram) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  Values inits = rewritten_all(rewriter, op_group(histogram->open, LABEL_INIT));
  clone_region_begin(rewriter, clone_op_begin(rewriter, map), map->regions.at[0]);
  Values yields = rewrite_ops(rewriter, map->regions.at[0]);
  values_append(arena, &yields,
                rewritten_all(rewriter, op_group(histogram->contribution, LABEL_AT)));
  Values rows = rewritten_all(rewriter, op_group(histogram->contribution, LABEL_VALUES));
  rely_on(builder, rewritten_guards(rewriter, histogram->contribution->guards));
  for (size_t i = 0; i < rows.count; i++) {
    VECTOR_PUSH(arena, &yields, emit_with_shape(builder, rows.at[i], inits.at[i]->type.sizes));
  }
  histogram->rows = body_end(builder, yields);
  rewrite_bind_all(rewriter, map->results, values_take(&histogram->rows, map->results.count));
  histogram->positions = values_take(&histogram->rows, op_index_count(histogram->open));
}

static bool sort_op(Rewriter *rewriter, Op *op) {
  const BinSorter *sorter = rewriter->state;
  bool takes_accumulator = op->code == OP_CONTRIBUTE || op->code == OP_CLOSE;
  const void *key = op->code == OP_OPEN ? (void *)op->results.at[0] : op;
  RowHistogram *histogram =
      map_get(&sorter->histograms, takes_accumulator ? op->operands.at[0] : key);
  if (!histogram) {
    return false;
  }
  emit_as_proved(rewriter->builder);
  if (op->code == OP_SEGMAP) {
    collect_contributions(rewriter, op, histogram);
  } else if (op->code == OP_CLOSE) {
    rely_on(rewriter->builder, rewritten_guards(rewriter, histogram->open->guards));
    rewrite_bind_all(rewriter, op->results, emit_both_versions(rewriter, histogram));
  }
  return true;
}

void sort_contributions(Pass *pass, Function *function) {
  BinSorter sorter = {pass, {.arena = pass->scratch}};
  HistogramSearch search = {&sorter, uses_find(pass->scratch, function)};
  walk_region(function->body, note_histogram, &search);
  rewrite_function(pass->module, function, pass->scratch, sort_op, &sorter);
}
