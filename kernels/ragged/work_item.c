// How a block runs one work item of a ragged kernel. Its elements are in *slots*, numbered from 0,
// and neighbouring lanes take neighbouring slots, whichever segments those are in. A segment is
// known by its *rank*, its number among those of the group that have elements.
//
//   ends[rank] = end;  table[rank] = what the prologue gave;     // each thread, for its segment
//   r = search(ends, thread * SLOTS_EACH);                       // each takes neighbouring slots
//   for (slot in the thread's) ranks[slot] = slot == ends[r] ? ++r : r;
//   __syncthreads();
//   for (slot in item) operands[slot] = body(table[ranks[slot]], slot);          // coalesced
//   __syncthreads();
//   operands = BlockScan(operands), starting anew with each rank;
//   __syncthreads();
//   prefix = look_back(ticket, operands[count - 1]);   // the first segment may have begun earlier
//   T at(slot) = ranks[slot] == ranks[0] ? prefix op operands[slot] : operands[slot];
//   reduction: total = at(ends[rank] - 1);
//   scan:      for (slot in item) last_region(table[ranks[slot]], slot, at(slot));
//
// That is run_by_ranks, which serves any work item. Two cheaper ways fill `operands` where they
// can: run_by_owners if all segments are short, and run_by_walking if they are few.
#include "kernels/ragged/internal.h"

#include "ir/walk.h"
#include "kernels/common/blocked.h"

enum {
  MAX_WALKED_SEGMENTS = 16,
  // A slot loop is unrolled this often, so that each lane has several loads in flight.
  ROUNDS_PER_CHUNK = 4,
  CHUNK_SLOTS = ROUNDS_PER_CHUNK * WARP_SIZE,
  MAX_UNROLLED_VISIT_WEIGHT = 100,
};

// The first or the last segment of a work item.
typedef struct {
  Value *rank;
  Value *first_slot; // -1 if it began in an earlier work item.
} EdgeSegment;

// A work item, as one thread sees it. Slots and ranks are i32.
typedef struct {
  const RaggedPlan *plan;
  const SegmentGroup *group;
  Value *warp;
  Value *lane;
  bool is_whole_group;
  Value *thread_slots; // At most those of the plan.
  Value *slots;        // Of each of the group's work items.
  Value *count;        // Those of this one end here.
  EdgeSegment first;
  EdgeSegment last;

  // The thread's own segment.
  Value *own_rank;
  Value *own_first;
  Value *own_end;
  Value *has_own_slots;

  // In shared memory, for each rank.
  Pointer ends; // -1 before the work item, and INT32_MAX from its last segment on.
  // The scalars that the elements use, and then, without bases, the segment's *origin*: the index
  // that an element of it would have in slot 0.
  Pointers table;

  // In shared memory, for each slot.
  Pointer ranks; // As u8.
  Pointers yields;
  Pointers operands; // The first of those.

  Value *walked_origin; // That of the segment which the warp is in, in run_by_walking.
  Values prefix;        // From the look-back; empty if there is none.
} WorkItem;

size_t work_item_bytes(const RaggedPlan *plan) {
  size_t slot_bytes = sizeof(uint8_t) + tuple_bytes(plan->inner->regions.at[0]->yields);
  size_t rank_bytes = sizeof(int32_t) + tuple_bytes(plan->for_elements.scalars) + sizeof(int64_t);
  size_t partial_bytes = tuple_bytes(op_group(plan->inner, LABEL_INIT));
  return plan->threads * (plan->thread_slots * slot_bytes + rank_bytes + partial_bytes);
}

// The table of segments.

// An i64 distance from slot 0 as an i32, cut to the range from -1 to the number of slots.
static Value *as_slot(Kernel *k, const WorkItem *work, Value *distance) {
  return i32(k, work->is_whole_group ? distance : clamp(k, distance, -1, i64(k, work->slots)));
}

// The threads of empty segments fill the places after the last rank, so a search needs no bound.
static void store_end(Kernel *k, const WorkItem *work, Value *nonempty) {
  Value *has_elements = gt(k, work->group->length, 0);
  Value *end = choose(k, gt(k, work->own_end, 0), work->own_end, -1);
  end = choose(k, both(k, has_elements, lt(k, end, work->count)), end, INT32_MAX);
  Value *spare = add(k, nonempty, sub(k, thread_id(k), work->own_rank));
  store(k, work->ends, choose(k, has_elements, work->own_rank, spare), end);
}

// Short segments need no search, since each one's thread gives its slots their rank.
static void store_own_ranks(Kernel *k, const WorkItem *work) {
  Value *rank = cast(k, work->own_rank, SCALAR_U8);
  FOR (k, slot, work->own_first, work->own_end, 1) {
    store(k, work->ranks, slot, rank);
  }
}

// The origin is added to the bases here, if there are any. An element can then take its slot for
// its index, which saves it a load and an addition.
static Values own_table_row(Kernel *k, const WorkItem *work, Value *origin) {
  Values used = work->plan->for_elements.scalars;
  Values row = values_copy(k->arena, values_slice(work->group->scalars, 0, used.count));
  for (size_t i = 0; i < used.count; i++) {
    if (values_contain(work->plan->bases, used.at[i])) {
      row.at[i] = add(k, row.at[i], origin);
    }
  }
  return work->plan->bases.count > 0 ? row : values_concat(k->arena, row, VALUES(origin));
}

static EdgeSegment load_edge(Kernel *k, Pointer edge) {
  Values words = load_vector(k, edge, 0, 2);
  return (EdgeSegment){words.at[0], words.at[1]};
}

// Each thread enters its own segment, and all learn which are the first and the last. `start` is
// where slot 0 is among the group's elements.
static void fill_table(Kernel *k, WorkItem *work, SegmentPlacement placement, Value *start) {
  Value *begin = sub(k, placement.begin, start);
  work->own_rank = placement.rank;
  work->own_first = as_slot(k, work, begin);
  work->own_end = as_slot(k, work, add(k, begin, work->group->length));
  Value *first_slot = work->is_whole_group ? work->own_first : max(k, work->own_first, 0);
  work->has_own_slots = lt(k, first_slot, work->own_end);
  work->ends = shared_array(k, SCALAR_I32, k->threads);
  IF (k, work->is_whole_group ? work->group->is_short : boolean(k, false)) {
    store_own_ranks(k, work);
  } else {
    store_end(k, work, placement.nonempty);
  }

  Values row = own_table_row(k, work, UNARY(k, OP_NEG, begin));
  work->table = shared_tuples(k, row, k->threads);
  Pointer edges = shared_array(k, SCALAR_I32, 4);
  IF (k, work->has_own_slots) {
    store_tuple(k, work->table, work->own_rank, row);
    // The first segment has slot 0, unless it is the group's first and follows the gap.
    IF (k, eq(k, min(k, first_slot, work->own_rank), 0)) {
      store_vector(k, edges, 0, VALUES(work->own_rank, work->own_first));
    }
    IF (k, eq(k, work->own_end, work->count)) {
      store_vector(k, edges, 2, VALUES(work->own_rank, work->own_first));
    }
  }
  sync_block(k);
  work->first = load_edge(k, edges);
  work->last = load_edge(k, advance(k, edges, 2));
}

// A binary search for the rank of a slot's segment, which is among the `count` from `rank` on.
static Value *search_rank(Kernel *k, const WorkItem *work, Value *slot, Value *rank,
                          uint32_t count) {
  for (int64_t step = count / 2; step > 0; step /= 2) {
    Value *probe = add(k, rank, step - 1);
    if (count < k->threads) {
      probe = min(k, probe, k->threads - 1);
    }
    Value *has_ended = le(k, load(k, work->ends, probe), slot);
    rank = choose(k, has_ended, add(k, rank, step), rank);
  }
  return rank;
}

// Binds what the elements use of a segment's prologue, and gives what they add to their slot to
// make their index.
static Value *enter_segment(Kernel *k, const WorkItem *work, Value *rank) {
  Values row = load_tuple(k, work->table, rank);
  bind_prologue_values(k, &work->plan->for_elements, row);
  return work->plan->bases.count > 0 ? i64(k, 0) : row.at[row.count - 1];
}

// Slot loops.

// Generates the code for one slot, and gives the new `carried`. A loop calls it several times.
typedef Values (*SlotVisitor)(Kernel *k, const WorkItem *work, Value *slot, Values carried);

// A warp's part in visiting the slots from `begin` to `end`, which are cut into aligned chunks.
typedef struct {
  SlotVisitor visit;
  const Region *region; // That each visit runs.
  Value *begin;
  Value *end;
  Value *first_chunk;
  Value *chunk_stride;
  // If there are any, a visit is given nothing, and what it gives is stored here for its slot.
  Pointers results;
} SlotLoop;

// Visits a *batch* of slots, a warp apart. The results are stored last, since no visit's read of
// shared memory could rise above the store of the one before, nor could the loads that depend on
// it.
static Values visit_rounds(Kernel *k, const WorkItem *work, const SlotLoop *loop, Value *first,
                           int64_t rounds, Values carried) {
  Values given[ROUNDS_PER_CHUNK];
  for (int64_t round = 0; round < rounds; round++) {
    given[round] = loop->visit(k, work, add(k, first, round * WARP_SIZE), carried);
    carried = values_drop(given[round], loop->results.count);
  }
  for (int64_t round = 0; round < rounds; round++) {
    store_tuple(k, loop->results, add(k, first, round * WARP_SIZE), given[round]);
  }
  return carried;
}

// The results of a batch wait in registers, of which the second kernel has few to spare. Its checks
// would keep the loads apart anyway.
static int64_t rounds_per_batch(const WorkItem *work, const Region *region) {
  if (tuple_bytes(region->yields) > VECTOR_BYTES) {
    return 1;
  }
  if (work->is_whole_group) {
    return ROUNDS_PER_CHUNK;
  }
  return region_can_fail(region) ? 1 : ROUNDS_PER_CHUNK / 2;
}

static Values run_slot_loop(Kernel *k, const WorkItem *work, SlotLoop loop, Values carried) {
  bool is_light = region_weight(loop.region) <= MAX_UNROLLED_VISIT_WEIGHT;
  int64_t batch = rounds_per_batch(work, loop.region);
  Value *start =
      add(k, round_down(k, loop.begin, WARP_SIZE), mul(k, loop.first_chunk, CHUNK_SLOTS));
  FOR (k, chunk, start, loop.end, mul(k, loop.chunk_stride, CHUNK_SLOTS), VAR(carried)) {
    Value *is_whole =
        both(k, ge(k, chunk, loop.begin), le(k, add(k, chunk, CHUNK_SLOTS), loop.end));
    IF (k, is_light ? is_whole : boolean(k, false), VAR(carried)) {
      Value *first = add(k, chunk, work->lane);
      for (int64_t round = 0; round < ROUNDS_PER_CHUNK; round += batch) {
        carried = visit_rounds(k, work, &loop, add(k, first, round * WARP_SIZE), batch, carried);
      }
    } else {
      Value *end = min(k, add(k, chunk, CHUNK_SLOTS), loop.end);
      Value *first = add(k, chunk, work->lane);
      first = choose(k, lt(k, first, loop.begin), add(k, first, WARP_SIZE), first);
      FOR (k, slot, first, end, WARP_SIZE, VAR(carried)) {
        carried = visit_rounds(k, work, &loop, slot, 1, carried);
      }
    }
  }
  return carried;
}

// The warps take the chunks in turn: those of the block, or of all the blocks that share its group.
static void visit_all_slots(Kernel *k, const WorkItem *work, SlotVisitor visit,
                            const Region *region, Pointers results) {
  const SegmentGroup *group = work->group;
  Value *begin = max(k, work->first.first_slot, 0);
  Value *warp = add(k, mul(k, group->sharer, k->threads / WARP_SIZE), work->warp);
  Value *warps = mul(k, group->sharers, k->threads / WARP_SIZE);
  SlotLoop loop = {visit, region, begin, work->count, warp, warps, results};
  run_slot_loop(k, work, loop, NO_VALUES);
}

// A SlotVisitor that runs the body, once the slots have their ranks, and gives what it yields.
static Values make_element(Kernel *k, const WorkItem *work, Value *slot, Values carried) {
  (void)carried;
  Value *rank = i32(k, load(k, work->ranks, slot));
  Value *index = add(k, enter_segment(k, work, rank), i64(k, slot));
  return run_element(k, work->group, work->plan->inner->regions.at[0], VALUES(index));
}

static void store_elements(Kernel *k, const WorkItem *work) {
  visit_all_slots(k, work, make_element, work->plan->inner->regions.at[0], work->yields);
}

// There are three ways to run the elements. Each leaves in `operands` their segmented scan within
// the work item; for a reduction, at least in the last slot of each segment.

// By ranks. Each thread has a *run* of neighbouring slots from `run` on, and a mask of `starts`,
// with a bit for each of them at which a segment follows another.

// `rank` is that of the slot before the run, and `starts` is 0.
static Value *find_starts(Kernel *k, const WorkItem *work, Value *run, Value *rank, Value *starts) {
  Scalar scalar = starts->type.scalar;
  Value *end = load(k, work->ends, rank);
  FOR_FROM (k, end, add(k, run, work->plan->thread_slots), 0, VAR(rank), VAR(starts)) {
    Value *bit = bit_and(k, cast(k, sub(k, end, run), scalar), 8 * scalar_bytes(scalar) - 1);
    starts = bit_or(k, starts, power_of_two(k, bit));
    rank = add(k, rank, 1);
    end = load(k, work->ends, rank);
  }
  return starts;
}

// Stores the run's ranks, up to four at a time. One multiplication moves each of their bits of the
// mask to a byte of its own, and another gives each byte the sum of those up to it.
static void store_ranks(Kernel *k, const WorkItem *work, Value *run, Value *rank, Value *starts) {
  const int64_t bits_to_bytes = 0x00204081;
  const int64_t each_byte = 0x01010101;
  size_t slots = work->plan->thread_slots;
  size_t width = slots % 4 == 0 ? 4 : 2 - slots % 2;
  Scalar word = scalar_unsigned(width);
  Pointer own = advance(k, work->ranks, run);
  rank = u32(k, rank);
  for (size_t i = 0; i < slots; i += width) {
    Value *bits = bit_and(k, u32(k, shr(k, starts, i)), (1 << width) - 1);
    Value *steps = bit_and(k, mul(k, bits, bits_to_bytes), each_byte);
    Value *ranks = mul(k, add(k, steps, rank), each_byte);
    Value *packed = cast(k, ranks, word);
    store(k, pointer_as(advance(k, own, i), word), 0, packed);
    rank = shr(k, ranks, 24);
  }
}

// The scan also reads the gap before the first segment, and the last run's slots beyond the end.
// They get the neutral element.
static void pad_operands(Kernel *k, const WorkItem *work) {
  Values neutral = work->group->combiner.neutral;
  Value *thread = thread_id(k);
  IF (k, lt(k, thread, work->first.first_slot)) {
    store_tuple(k, work->operands, thread, neutral);
  }
  for (size_t done = 0; done + 1 < work->plan->thread_slots; done += k->threads) {
    Value *beyond = add(k, work->count, add(k, thread, done));
    IF (k, lt(k, beyond, work->plan->slots)) {
      store_tuple(k, work->operands, beyond, neutral);
    }
  }
}

// The run's operands, as tuples for a segmented Combiner.
static Values *load_flagged(Kernel *k, const WorkItem *work, Value *starts) {
  Values *tuples = load_blocked(k, work->operands, work->plan->thread_slots);
  for (size_t i = 0; i < work->plan->thread_slots; i++) {
    Value *flag = ne(k, bit_and(k, starts, INT64_C(1) << i), 0);
    tuples[i] = values_concat(k->arena, VALUES(flag), tuples[i]);
  }
  return tuples;
}

// Replaces the run's operands by their scan from `running` on, and gives the last.
static Values scan_run(Kernel *k, const WorkItem *work, Combiner segmented, Value *starts,
                       Values running) {
  Values *tuples = load_flagged(k, work, starts);
  for (size_t i = 0; i < work->plan->thread_slots; i++) {
    running = combine(segmented, running, tuples[i]);
    tuples[i] = values_drop(running, 1);
  }
  store_blocked(k, work->operands, work->plan->thread_slots, tuples);
  return running;
}

// For a reduction, whose runs are each scanned on their own. The slots before a run's first start
// still lack what earlier runs hold of their segment, and only the last of them can be its total.
static void complete_first_total(Kernel *k, const WorkItem *work, Value *run, Value *starts,
                                 Values before) {
  Value *bounded = bit_or(k, starts, INT64_C(1) << work->plan->thread_slots);
  Value *lacking = i32(k, UNARY(k, OP_CTZ, bounded));
  IF (k, gt(k, lacking, 0)) {
    Value *slot = sub(k, min(k, add(k, run, lacking), work->count), 1);
    Values total = combine(work->group->combiner, before, load_tuple(k, work->operands, slot));
    store_tuple(k, work->operands, slot, total);
  }
}

static void run_by_ranks(Kernel *k, const WorkItem *work) {
  const RaggedPlan *plan = work->plan;
  Value *run = mul(k, thread_id(k), plan->thread_slots);
  Value *has_run = lt(k, run, work->count);
  Value *starts = plan->thread_slots <= 32 ? u32(k, 0) : u64(k, 0);
  IF (k, has_run, VAR(starts)) {
    Value *rank = search_rank(k, work, sub(k, run, 1), i32(k, 0), k->threads);
    starts = find_starts(k, work, run, rank, starts);
    store_ranks(k, work, run, rank, starts);
  }
  sync_block(k);
  store_elements(k, work);
  if (plan->inner->code == OP_SEGMAP) {
    return;
  }
  pad_operands(k, work);
  sync_block(k);

  bool is_scan = plan->inner->code == OP_SEGSCAN;
  Combiner segmented = combiner_of(k, plan->inner, true);
  Values own = segmented.neutral;
  IF (k, has_run, VAR(own)) {
    own = is_scan ? combine_all(segmented, load_flagged(k, work, starts), plan->thread_slots)
                  : scan_run(k, work, segmented, starts, own);
    // One test of the bits is cheaper than the fold of the flags.
    own = values_concat(k->arena, VALUES(ne(k, starts, 0)), values_drop(own, 1));
  }
  Values before = block_scan(segmented, own).before;
  IF (k, has_run) {
    if (is_scan) {
      scan_run(k, work, segmented, starts, before);
    } else {
      complete_first_total(k, work, run, starts, values_drop(before, 1));
    }
  }
}

// By owners, for a whole group of short segments. The thread of each segment scans its operands.
static void run_by_owners(Kernel *k, const WorkItem *work) {
  store_elements(k, work);
  if (work->plan->inner->code == OP_SEGMAP) {
    return;
  }
  sync_block(k);
  Values running = work->group->combiner.neutral;
  FOR (k, slot, work->own_first, work->own_end, 1, VAR(running)) {
    running = combine(work->group->combiner, running, load_tuple(k, work->operands, slot));
    store_tuple(k, work->operands, slot, running);
  }
}

// By walking, for a map or a commutative reduction of few segments. Each warp has an equal share of
// the slots, goes through the segments there one at a time, and keeps its totals in registers.

// A SlotVisitor that runs the body in the walked segment, and adds its operands to the total.
static Values add_element(Kernel *k, const WorkItem *work, Value *slot, Values total) {
  Value *index = add(k, work->walked_origin, i64(k, slot));
  Values element = run_element(k, work->group, work->plan->inner->regions.at[0], VALUES(index));
  return total.count > 0 ? combine(work->group->combiner, total, element) : total;
}

// Numbers the partial totals, of which a warp has one for each of its segments. From each to the
// next the rank grows, or the warp, or both, so the sum is different for each.
static Value *partial_number(Kernel *k, const WorkItem *work, Value *rank, Value *warp) {
  return add(k, sub(k, rank, work->first.rank), warp);
}

static void run_by_walking(Kernel *k, WorkItem *work) {
  const Op *inner = work->plan->inner;
  Combiner combiner = work->group->combiner;
  Pointers partials = shared_tuples(k, combiner.neutral, k->threads);
  Value *share = mul(k, work->thread_slots, WARP_SIZE);
  Value *share_begin = mul(k, work->warp, share);
  Value *share_end = min(k, add(k, share_begin, share), work->count);

  Value *begin = max(k, share_begin, work->first.first_slot);
  Value *rank = search_rank(k, work, begin, work->first.rank, MAX_WALKED_SEGMENTS);
  FOR_FROM (k, begin, share_end, 0, VAR(rank)) {
    Value *end = min(k, load(k, work->ends, rank), share_end);
    work->walked_origin = enter_segment(k, work, rank);
    SlotLoop loop = {add_element, inner->regions.at[0],     begin, end,
                     i32(k, 0),   .chunk_stride = i32(k, 1)};
    Values total = run_slot_loop(k, work, loop, combiner.neutral);
    if (inner->code == OP_SEGREDUCE) {
      total = warp_reduce_lanes(combiner, total, i32(k, WARP_SIZE));
      Value *number = partial_number(k, work, rank, work->warp);
      IF (k, eq(k, work->lane, 0)) {
        store_tuple(k, partials, number, total);
      }
    }
    begin = end;
    rank = add(k, rank, 1);
  }
  if (inner->code == OP_SEGMAP) {
    return;
  }
  sync_block(k);

  // The thread of each segment combines what the warps have for it.
  IF (k, work->has_own_slots) {
    Value *last_slot = sub(k, work->own_end, 1);
    Value *first_warp = divide(k, work->own_first, share);
    Value *first = partial_number(k, work, work->own_rank, first_warp);
    Values total = load_tuple(k, partials, first);
    REPEAT (k, i, sub(k, divide(k, last_slot, share), first_warp), VAR(total)) {
      total = combine(combiner, total, load_tuple(k, partials, add(k, add(k, first, i), 1)));
    }
    store_tuple(k, work->operands, last_slot, total);
  }
}

// The work item as a whole.

static void run_elements(Kernel *k, WorkItem *work) {
  const Op *inner = work->plan->inner;
  bool is_unordered = inner->code == OP_SEGMAP ||
                      (inner->code == OP_SEGREDUCE && op_has_flag(inner, FLAG_COMMUTATIVE));
  if (work->is_whole_group) {
    IF (k, work->group->is_short) {
      run_by_owners(k, work);
    } else {
      run_by_ranks(k, work);
    }
  } else if (is_unordered) {
    IF (k, lt(k, sub(k, work->last.rank, work->first.rank), MAX_WALKED_SEGMENTS)) {
      run_by_walking(k, work);
    } else {
      run_by_ranks(k, work);
    }
  } else {
    run_by_ranks(k, work);
  }
}

// The combination of a segment's operands up to a slot, with those in earlier work items.
static Values scanned_at(Kernel *k, const WorkItem *work, Value *rank, Value *slot) {
  Values scanned = load_tuple(k, work->operands, slot);
  if (work->prefix.count > 0) {
    IF (k, eq(k, rank, work->first.rank), VAR(scanned)) {
      scanned = combine(work->group->combiner, work->prefix, scanned);
    }
  }
  return scanned;
}

// A SlotVisitor that runs a scan's last region.
static Values finish_element(Kernel *k, const WorkItem *work, Value *slot, Values carried) {
  Value *rank = i32(k, load(k, work->ranks, slot));
  Value *index = add(k, enter_segment(k, work, rank), i64(k, slot));
  Values given = values_concat(k->arena, VALUES(index), scanned_at(k, work, rank, slot));
  size_t scanned = work->operands.count;
  Pointers passed_on = pointers_slice(work->yields, scanned, work->yields.count - scanned);
  given = values_concat(k->arena, given, load_tuple(k, passed_on, slot));
  run_element(k, work->group, scan_last_region(work->plan->inner), given);
  return carried;
}

Values run_work_item(Kernel *k, const SegmentGroup *group, SegmentPlacement placement,
                     const QueuedItem *queued, Value *thread_slots) {
  const RaggedPlan *plan = group->plan;
  const Op *inner = plan->inner;
  WorkItem work = {.plan = plan, .group = group, .lane = lane_id(k), .is_whole_group = !queued};
  work.thread_slots = thread_slots;
  work.slots = mul(k, thread_slots, plan->threads);
  work.warp = divide(k, thread_id(k), WARP_SIZE);
  work.ranks = shared_array(k, SCALAR_U8, plan->slots);
  work.yields = shared_tuples(k, inner->regions.at[0]->yields, plan->slots);
  work.operands = pointers_slice(work.yields, 0, group->combiner.neutral.count);
  Value *start = queued ? mul(k, queued->number, i64(k, work.slots)) : i64(k, 0);
  work.count = as_slot(k, &work, sub(k, placement.group_end, start));
  fill_table(k, &work, placement, start);
  run_elements(k, &work);
  if (inner->code == OP_SEGMAP) {
    return NO_VALUES;
  }
  sync_block(k);

  if (queued) {
    Values last_total = load_tuple(k, work.operands, sub(k, work.count, 1));
    LookBackTile self = {queued->ticket, .starts = ge(k, work.first.first_slot, 0),
                         .holds_start = ge(k, work.last.first_slot, 0),
                         .has_fixed_order = plan->has_fixed_order, .ring = &queued->ring};
    work.prefix = look_back(group->combiner, last_total, self);
  }
  if (inner->code == OP_SEGSCAN) {
    visit_all_slots(k, &work, finish_element, scan_last_region(inner), (Pointers){0});
    return NO_VALUES;
  }
  Values total = group->combiner.neutral;
  IF (k, work.has_own_slots, VAR(total)) {
    total = scanned_at(k, &work, work.own_rank, sub(k, work.own_end, 1));
  }
  return total;
}
