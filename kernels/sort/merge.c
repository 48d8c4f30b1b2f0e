// A merge sort, for rows that do not fit a block. In the first launch, each block sorts one tile:
//
//   for (i in the tile) tile[i] = (key(keys[row][start + i]), start + i);
//   bitonic_select(tile);
//   for (i in the tile) runs[row][start + i] = tile[i];
//
// Each further launch is a *pass*, which merges every `ways` neighbouring runs into one. An entry's
// place there is the sum of its *ranks* in those runs: how many of each come before it. No search
// waits for another, so a pass of many ways takes a small array little longer than one of two. A
// block takes a *span* of one run's entries, and has a group of threads for each way:
//
//   for (i in span) ranks[way][i] = way <  own ? upper_bound(runs[way], runs[own][i])
//                                 : way == own ? i
//                                 :              lower_bound(runs[way], runs[own][i]);
//   __syncthreads();
//   for (i in span) merged[sum(ranks[...][i])] = runs[own][i];
//
// So equal keys keep their order. The last pass writes the op's results instead of entries.
#include "kernels/sort/algorithms.h"

// Entries in global memory, with the rows end to end: an array of keys, and one of positions unless
// the keys alone give the results.
typedef struct {
  HostArrays arrays;
  Host offset;
} SortedRuns;

typedef struct {
  const SortLaunch *sort;
  SortedRuns from;
  SortedRuns to;
  Host run_log2; // This and the next are i32.
  Host ways_log2;
  Host is_last;
} MergePass;

// The elements of a row that one block takes. The last two are i32.
typedef struct {
  SortRow row;
  Value *start;
  Value *count;
} RowSpan;

static Host spans_in_row(HostCode *host, const SortLaunch *sort, Host span_log2) {
  return divide_up(host, row_length(sort), i64(host, power_of_two(host, span_log2)));
}

static RowSpan span_at(Kernel *k, const SortLaunch *sort, Host span_log2, Value *row,
                       Value *number) {
  Host most = power_of_two(k->host, span_log2);
  Value *start = mul(k, i32(k, number), most);
  return (RowSpan){row_at(k, sort, row, i64(k, 0)), start,
                   min(k, sub(k, i32(k, row_length(sort)), start), most)};
}

static Pointers runs_of_row(Kernel *k, const SortLaunch *sort, SortedRuns runs, SortRow row) {
  Value *first = add(k, mul(k, row.number, row_length(sort)), runs.offset);
  return advance_all(k, imported_pointers(k, runs.arrays), first);
}

// The tiles.

// All loads come first, so that they are in flight together.
static void fill_tile(Kernel *k, const SortLaunch *sort, SortTile tile, RowSpan span) {
  Value *last = sub(k, span.count, 1);
  Value *elements[SORT_ITEMS];
  for (size_t i = 0; i < SORT_ITEMS; i++) {
    Value *position = add(k, span.start, min(k, striped_slot(k, i32(k, i)), last));
    elements[i] = read_element(k, sort->keys, span.row, position);
  }
  for (size_t i = 0; i < SORT_ITEMS; i++) {
    Value *slot = striped_slot(k, i32(k, i));
    Values entry = entry_of(k, elements[i], add(k, span.start, slot));
    Values padding = padding_entry(k, tile);
    store_entry(k, tile, slot, emit_selects(k->builder, le(k, slot, last), entry, padding));
  }
}

static void sort_tiles(HostCode *host, const SortLaunch *sort, Host tile_log2, SortedRuns runs) {
  Host blocks = mul(host, sort->rows, spans_in_row(host, sort, tile_log2));
  KERNEL (k, host, sort->op, "sort_tiles", SORT_THREADS, blocks) {
    // The rows' last tiles, which may be short, come last and so are spread evenly.
    Division at = divide_by_uniform(k, block_id(k), sort->rows);
    RowSpan span = span_at(k, sort, tile_log2, at.remainder, at.quotient);
    SortTile tile = sort_tile_new(k, sort->keys.scalar);
    fill_tile(k, sort, tile, span);

    Value *padded_log2 = log2_up(k, span.count);
    bitonic_select(k, tile, power_of_two(k, padded_log2), padded_log2, padded_log2);

    Pointers run = advance_all(k, runs_of_row(k, sort, runs, span.row), span.start);
    REPEAT (k, round, striped_rounds(k, span.count)) {
      Value *slot = striped_slot(k, round);
      Values entry = load_entry(k, tile, slot);
      store_tuple(k, run, slot, VALUES(entry_key(k, entry), entry_position(k, entry)));
    }
  }
}

// A pass.

_Static_assert(SORT_THREADS *SEARCHES_PER_THREAD == 1 << SEARCHES_LOG2, "all threads search");

typedef struct {
  const MergePass *pass;
  RowSpan span;
  Pointers from;       // The row's entries.
  Value *merged_start; // Of the runs that become one with the span's.
  Host span_log2;
  Pointer ranks; // In shared memory, for each way and each entry of the span.
} MergeBlock;

// For each limit, how many of the run's keys do not exceed it. The searches go in step, so
// that their loads are in flight together.
static Values upper_bounds(Kernel *k, Pointer run, Value *length, Values limits) {
  Values counts = values_repeat(k->arena, i32(k, 0), SEARCHES_PER_THREAD);
  Value *candidates = add(k, length, 1);
  WHILE (k, gt(k, candidates, 1), VAR(counts), VAR(candidates)) {
    Value *half = shr(k, candidates, 1);
    Values next = NO_VALUES;
    for (size_t i = 0; i < SEARCHES_PER_THREAD; i++) {
      Value *more = add(k, counts.at[i], half);
      Value *is_within = le(k, load(k, advance(k, run, -1), widen(k, more)), limits.at[i]);
      VECTOR_PUSH(k->arena, &next, choose(k, is_within, more, counts.at[i]));
    }
    counts = next;
    candidates = sub(k, candidates, half);
  }
  return counts;
}

// The ranks, in the run that starts here, of the entries at these places in another.
static Values search_run(Kernel *k, const MergeBlock *block, Value *start, Values places) {
  Pointer keys = block->from.at[0];
  Value *left = sub(k, i32(k, row_length(block->pass->sort)), start);
  Value *length = min(k, left, power_of_two(k->host, block->pass->run_log2));
  // Of a later run only the lesser keys count, and no key is less than 0.
  Value *strictness = cast(k, gt(k, start, block->span.start), keys.scalar);
  Values own = NO_VALUES;
  Values limits = NO_VALUES;
  for (size_t i = 0; i < SEARCHES_PER_THREAD; i++) {
    VECTOR_PUSH(k->arena, &own, load(k, keys, places.at[i]));
    VECTOR_PUSH(k->arena, &limits, sub(k, own.at[i], strictness));
  }
  Values counts = upper_bounds(k, advance(k, keys, start), length, limits);
  Values ranks = NO_VALUES;
  for (size_t i = 0; i < SEARCHES_PER_THREAD; i++) {
    VECTOR_PUSH(k->arena, &ranks, choose(k, lt(k, own.at[i], strictness), 0, counts.at[i]));
  }
  return ranks;
}

// The ranks in the span's own run are left 0, as are those in runs past the row's end.
static void find_ranks(Kernel *k, const MergeBlock *block) {
  HostCode *host = k->host;
  RowSpan span = block->span;
  Host group_size = shr(host, SORT_THREADS, block->pass->ways_log2);
  Value *way = shr(k, thread_id(k), bit_and(k, log2_up(host, group_size), 31));
  Value *member = bit_and(k, thread_id(k), sub(host, group_size, 1));
  Value *items[SEARCHES_PER_THREAD];
  Values places = NO_VALUES;
  for (size_t i = 0; i < SEARCHES_PER_THREAD; i++) {
    items[i] = add(k, member, mul(k, group_size, i));
    VECTOR_PUSH(k->arena, &places, add(k, span.start, min(k, items[i], sub(k, span.count, 1))));
  }

  Host run_length = power_of_two(host, block->pass->run_log2);
  Value *start = add(k, block->merged_start, mul(k, way, run_length));
  Value *is_other = ge(k, bit_xor(k, start, span.start), run_length);
  Value *exists = lt(k, start, i32(k, row_length(block->pass->sort)));
  Values ranks = values_repeat(k->arena, i32(k, 0), SEARCHES_PER_THREAD);
  IF (k, both(k, is_other, exists), VAR(ranks)) {
    ranks = search_run(k, block, start, places);
  }
  Pointer of_way = advance(k, block->ranks, mul(k, way, power_of_two(host, block->span_log2)));
  for (size_t i = 0; i < SEARCHES_PER_THREAD; i++) {
    store(k, of_way, items[i], ranks.at[i]);
  }
}

static void move_entry(Kernel *k, const MergeBlock *block, Value *item) {
  HostCode *host = k->host;
  const MergePass *pass = block->pass;
  const SortLaunch *sort = pass->sort;
  SortRow row = block->span.row;
  Value *source = add(k, block->span.start, item);
  Values words = load_tuple(k, block->from, source);
  Value *place = add(k, block->merged_start, bit_and(k, source, low_mask(host, pass->run_log2)));
  Host span_length = power_of_two(host, block->span_log2);
  REPEAT (k, way, power_of_two(host, pass->ways_log2), VAR(place)) {
    place = add(k, place, load(k, block->ranks, add(k, item, mul(k, way, span_length))));
  }

  IF (k, is_false(k, pass->is_last)) {
    store_tuple(k, runs_of_row(k, sort, pass->to, row), place, words);
  } else IF (k, lt(k, place, i32(k, sort->kept))) {
    Values entry = entry_with_key(k, words.at[0], words.count > 1 ? words.at[1] : i32(k, 0));
    write_results(k, sort, row, entry, add(k, mul(k, row.number, sort->kept), widen(k, place)));
  }
}

static void merge_runs(HostCode *host, const MergePass *pass) {
  const SortLaunch *sort = pass->sort;
  Host span_log2 = sub(host, SEARCHES_LOG2, pass->ways_log2);
  Host merged_mask = low_mask(host, add(host, pass->run_log2, pass->ways_log2));
  Host spans = spans_in_row(host, sort, span_log2);
  KERNEL (k, host, sort->op, "merge", SORT_THREADS, mul(host, sort->rows, spans)) {
    Division at = divide_by_uniform(k, block_id(k), spans);
    MergeBlock block = {pass, span_at(k, sort, span_log2, at.quotient, at.remainder),
                        .span_log2 = span_log2};
    block.from = runs_of_row(k, sort, pass->from, block.span.row);
    for (size_t i = 0; i < block.from.count; i++) {
      block.from.at[i].is_read_only = true;
    }
    block.merged_start = sub(k, block.span.start, bit_and(k, block.span.start, merged_mask));
    block.ranks = shared_array(k, SCALAR_I32, 1 << SEARCHES_LOG2);

    find_ranks(k, &block);
    sync_block(k);
    REPEAT (k, round, striped_rounds(k, block.span.count)) {
      move_entry(k, &block, striped_slot(k, round));
    }
  }
}

// The host.

void sort_by_merging(HostCode *host, const SortLaunch *sort, MergePlan plan) {
  SortSizes sizes = sizes_of_sort(sort);
  Host tile_log2 = i32(host, as_host(plan.tile_log2));
  Host ways_log2 = i32(host, as_host(plan.ways_log2));
  Host passes = i32(host, as_host(plan.passes));
  Host length_log2 = log2_up(host, i32(host, row_length(sort)));

  // The passes go to and fro between the two halves of these arrays.
  Host entries = mul(host, sort->rows, row_length(sort));
  Values like = VALUES(cast(host, 0, key_type(sizes.scalar)).value, i32(host, 0).value);
  HostArrays arrays =
      host_allocate_tuples(host, values_slice(like, 0, needs_positions(sizes) ? 2 : 1),
                           mul(host, entries, i64(host, min(host, passes, 2))));
  sort_tiles(host, sort, tile_log2, (SortedRuns){arrays, i64(host, 0)});
  REPEAT (host, counter, passes) {
    Host done = as_host(counter);
    Host offset = mul(host, i64(host, bit_and(host, done, 1)), entries);
    MergePass pass = {sort, .from = {arrays, offset}, .to = {arrays, sub(host, entries, offset)}};
    pass.run_log2 = add(host, tile_log2, mul(host, done, ways_log2));
    pass.ways_log2 = min(host, ways_log2, sub(host, length_log2, pass.run_log2));
    pass.is_last = eq(host, add(host, done, 1), passes);
    merge_runs(host, &pass);
  }
  host_release_tuples(host, arrays);
}
