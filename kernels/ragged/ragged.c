// The ragged kernels, for a segmap that the `flatten` pass has left with one #[ragged] segop in its
// body. Each point of the segmap is a *segment*, with a length of its own:
//
//   segmap(n) |i| {
//     ...                                  the *prologue*: reads and checks, which may run twice
//     total = #[ragged] segreduce(length; ...) |j| { ... }            or a segmap or a segscan
//     ...                                  the *epilogue*
//   }
//
// A block takes a *group* of segments, one for each thread, and scans their lengths. That lays
// their elements end to end, and those are cut into *work items* of equal size. So nothing is
// stored for an element or a segment, and no block has more than a group and a work item to do.
//
//   ragged<<<groups>>>:
//     length = prologue(block * THREADS + thread);
//     if (all segments are very short) for (j < length) total = total op body(j);
//     else if (begin, end = BlockScan(length), end <= SLOTS) total = run_work_item(0);
//     else { if (thread == 0) queue.push(block, ceil(end / SLOTS)); return; }
//     epilogue(total);
//
//   ragged_long<<<queued work items>>>:
//     group, number = queue.find(atomicAdd(&ticket, 1));
//     length = prologue(group * THREADS + thread);
//     begin, end = BlockScan(length);
//     total = run_work_item(number);                 // looks back for a segment that began earlier
//     if (the thread's segment ends in this work item) epilogue(total);
//
// This file has the plan, the queue and the two kernels. group.c has what a thread does for its own
// segment, and work_item.c how a block shares the elements.
#include "kernels/ragged/ragged.h"

#include "ir/walk.h"
#include "kernels/common/blocked.h"
#include "kernels/ragged/internal.h"

enum {
  // A segment's rank in its group must fit a byte.
  MAX_THREADS = 256,
  // With an operator, more would crowd threads out of shared memory, and lengthen each warp's work.
  MAX_THREAD_SLOTS = 20,
};

Op *ragged_op_of(const Op *segmap) {
  FOR_EACH_OP (op, segmap->regions.at[0]) {
    if (op_is_segop(op) && op_has_flag(op, FLAG_RAGGED)) {
      return op;
    }
  }
  return NULL;
}

// The plan.

static bool is_from_prologue(const RaggedPlan *plan, const Value *value) {
  return value == plan->segmap->regions.at[0]->parameters.at[0] || is_in_prologue(plan, value->op);
}

// Keeps for the epilogue those of the values that come from the prologue, each once.
static void keep_values(RaggedPlan *plan, Map *kept, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    if (!is_from_prologue(plan, value) || !set_add(kept, value)) {
      continue;
    }
    if (value_is_array(value)) {
      INVARIANT(kept->arena->trap, value->op->code == OP_VIEW);
      keep_values(plan, kept, value->op->operands);
      VECTOR_PUSH(kept->arena, &plan->for_epilogue.views, value->op);
    } else {
      VECTOR_PUSH(kept->arena, &plan->for_epilogue.scalars, value);
    }
  }
}

static void find_prologue_values(Arena *arena, RaggedPlan *plan) {
  Map kept = {.arena = arena};
  for (size_t i = 0; i < plan->inner->regions.count; i++) {
    keep_values(plan, &kept, region_free_values(arena, plan->inner->regions.at[i]));
  }
  plan->for_elements = plan->for_epilogue;
  for (const Op *op = plan->inner->next; op; op = op->next) {
    keep_values(plan, &kept, op_free_values(arena, op));
  }
  keep_values(plan, &kept, plan->segmap->regions.at[0]->yields);
}

typedef struct {
  Arena *arena;
  const RaggedPlan *plan;
  Values bases;
} BaseSearch;

static bool is_element_index(const Op *inner, const Value *value) {
  return value == inner->regions.at[0]->parameters.at[0] ||
         (inner->code == OP_SEGSCAN && value == scan_last_region(inner)->parameters.at[0]);
}

// The value of the prologue to which the op adds the element's index, or null.
static Value *base_of(const RaggedPlan *plan, const Op *op) {
  for (size_t i = 0; op->code == OP_ADD && i < 2; i++) {
    if (is_element_index(plan->inner, op->operands.at[i]) &&
        is_from_prologue(plan, op->operands.at[1 - i])) {
      return op->operands.at[1 - i];
    }
  }
  return NULL;
}

static bool note_base(Op *op, void *state) {
  BaseSearch *search = state;
  Value *base = base_of(search->plan, op);
  if (base) {
    VECTOR_PUSH(search->arena, &search->bases, base);
  }
  return false;
}

static bool has_index_or_base(const BaseSearch *search, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (is_element_index(search->plan->inner, values.at[i]) ||
        values_contain(search->bases, values.at[i])) {
      return true;
    }
  }
  return false;
}

// Whether the op uses the element's index or a base for anything but their sum.
static bool has_other_use(Op *op, void *state) {
  const BaseSearch *search = state;
  for (size_t i = 0; i < op->regions.count; i++) {
    if (has_index_or_base(search, op->regions.at[i]->yields)) {
      return true;
    }
  }
  return op != search->plan->inner && !base_of(search->plan, op) &&
         has_index_or_base(search, op->operands);
}

static Values find_bases(Arena *arena, const RaggedPlan *plan) {
  BaseSearch search = {arena, plan, NO_VALUES};
  walk_op(plan->inner, note_base, &search);
  bool is_refuted = walk_op(plan->inner, has_other_use, &search);
  for (size_t i = 0; i < plan->for_elements.views.count; i++) {
    is_refuted |= has_other_use(plan->for_elements.views.at[i], &search);
  }
  return is_refuted ? NO_VALUES : search.bases;
}

// A work item is as large as a scan's tile. If shared memory is short, it gives up threads first.
static void size_work_items(HostCode *host, RaggedPlan *plan) {
  const Op *inner = plan->inner;
  if (inner->code == OP_SEGMAP) {
    Values word = VALUES(i32(host->builder, 0));
    plan->thread_slots = choose_blocking(host, word, word, 1).items;
  } else {
    size_t weight = 2 * region_weight(op_operator(inner));
    Values yields = inner->regions.at[0]->yields;
    size_t items = choose_blocking(host, op_group(inner, LABEL_INIT), yields, weight).items;
    plan->thread_slots = items < MAX_THREAD_SLOTS ? items : MAX_THREAD_SLOTS;
  }
  plan->threads = block_size(host) < MAX_THREADS ? block_size(host) : MAX_THREADS;
  while (work_item_bytes(plan) > MAX_TILE_BYTES && plan->threads > WARP_SIZE) {
    plan->threads /= 2;
  }
  while (work_item_bytes(plan) > MAX_TILE_BYTES && plan->thread_slots > 1) {
    plan->thread_slots--;
  }
  plan->slots = plan->threads * plan->thread_slots;
}

static RaggedPlan plan_ragged(HostCode *host, Op *segmap) {
  Op *inner = ragged_op_of(segmap);
  INVARIANT(host->arena->trap, op_inputs(segmap).count == 1 && op_inputs(inner).count == 1 &&
                                   !values_contain_array(inner->results));
  bool rounds = op_operator(inner) && !operator_is_exact(op_operator(inner));
  RaggedPlan plan = {segmap, inner, .has_fixed_order = host->settings->deterministic && rounds};
  find_prologue_values(host->arena, &plan);
  plan.bases = find_bases(host->arena, &plan);
  size_work_items(host, &plan);
  return plan;
}

// The queue is an array of i64 words. The first counts the work items and the groups that it holds.
// Each entry after that has the ticket of a group's first work item, and the group's number.

#define QUEUE_WORD(code, items, group) bit_or(code, shl(code, items, 32), group)
#define ITEM_HALF(code, word) shr(code, word, 32)
#define GROUP_HALF(code, word) bit_and(code, word, UINT32_MAX)

// Queues the block's group. One atomic takes both its tickets and its entry, so the entries are in
// the order of their tickets.
static void enqueue(Kernel *k, const SegmentGroup *group, Pointer queue) {
  Value *end = place_segments(k, group, SCALAR_I64).group_end;
  IF (k, is_first_thread(k)) {
    Value *items = divide_up(k, end, group->plan->slots);
    Value *before = atomic(k, queue, "add", QUEUE_WORD(k, items, 1));
    Value *first_ticket = ITEM_HALF(k, before);
    Value *entry = QUEUE_WORD(k, first_ticket, block_id(k));
    store(k, queue, add(k, GROUP_HALF(k, before), 1), entry);
    ATTEMPT (k, true) {
      Value *message = literal_string(k->builder, "the nest has too many elements for one launch");
      emit_check(k->builder, le(k, add(k, first_ticket, items), INT32_MAX), VALUES(message));
    }
  }
}

// The last entry that does not start after the ticket. One thread searches, and all get the result.
static Value *find_entry(Kernel *k, Pointer queue, Host entries, Value *ticket) {
  Pointer found = shared_array(k, SCALAR_I64, 1);
  IF (k, is_first_thread(k)) {
    Value *low = i64(k, 0);
    Value *high = imported(k, entries);
    Host steps = log2_up(k->host, entries);
    REPEAT (k, step, steps, VAR(low), VAR(high)) {
      Value *middle = shr(k, add(k, low, high), 1);
      Value *entry = load(k, queue, add(k, middle, 1));
      Value *is_after = gt(k, ITEM_HALF(k, entry), ticket);
      low = choose(k, is_after, low, middle);
      high = choose(k, is_after, middle, high);
    }
    store(k, found, 0, load(k, queue, add(k, low, 1)));
  }
  sync_block(k);
  return load(k, found, 0);
}

// The kernels.

static void run_groups(HostCode *host, const RaggedPlan *plan, Host groups, HostArray queue) {
  KERNEL (k, host, plan->segmap, "ragged", plan->threads, groups) {
    SegmentGroup group = begin_group(k, plan, block_id(k));
    Value *is_complete = boolean(k, true);
    Values totals = values_slice(group.combiner.neutral, 0, plan->inner->results.count);
    IF (k, group_suits_threads(k, &group), VAR(is_complete), VAR(totals)) {
      totals = run_in_threads(k, &group);
    } else {
      SegmentPlacement placement = place_segments(k, &group, SCALAR_I32);
      IF (k, le(k, placement.group_end, plan->slots), VAR(is_complete), VAR(totals)) {
        totals = run_work_item(k, &group, placement, i64(k, 0), NULL);
      } else {
        enqueue(k, &group, imported_pointer(k, queue));
        is_complete = boolean(k, false);
      }
    }
    finish_segment(k, &group, is_complete, totals);
  }
}

static void run_queue(HostCode *host, const RaggedPlan *plan, HostArray queue) {
  Host counts = host_read(host, host_pointer(queue));
  KERNEL (k, host, plan->segmap, "ragged_long", plan->threads, ITEM_HALF(host, counts)) {
    // The work items of a map do not wait for each other, so they may start in any order.
    Value *ticket = plan->inner->code == OP_SEGMAP ? block_id(k) : take_ticket(k);
    Value *wide_ticket = i64(k, ticket);
    Pointer entries = imported_pointer(k, queue);
    Value *entry = find_entry(k, entries, GROUP_HALF(host, counts), wide_ticket);
    SegmentGroup group = begin_group(k, plan, GROUP_HALF(k, entry));
    SegmentPlacement placement = place_segments(k, &group, SCALAR_I64);
    Value *number = sub(k, wide_ticket, ITEM_HALF(k, entry));
    Values totals = run_work_item(k, &group, placement, number, ticket);

    // The work item that has a segment's last element finishes it. An empty segment goes with the
    // element before it.
    Value *last = max(k, sub(k, add(k, placement.begin, group.length), 1), 0);
    Value *last_slot = sub(k, last, mul(k, number, plan->slots));
    finish_segment(k, &group, in_range(k, last_slot, plan->slots), totals);
  }
}

void lower_ragged(HostCode *host, Op *segmap) {
  RaggedPlan plan = plan_ragged(host, segmap);
  Host groups = divide_up(host, lowered(host, segmap->operands.at[0]), plan.threads);
  HostArray queue = host_allocate(host, SCALAR_I64, HOSTS(add(host, groups, 1)));
  host_write(host, host_pointer(queue), i64(host, 0));
  run_groups(host, &plan, groups, queue);
  run_queue(host, &plan, queue);
  host_release(host, queue);
}
