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
// stored for an element or a segment, and the host need not learn how many work items there are.
//
//   ragged<<<groups>>>:
//     length = prologue(group * THREADS + thread);
//     begin, end = BlockScan(length);
//     if (threads would be done sooner) for (j < length) total = total op body(j);
//     else if (end <= SLOTS) total = run_work_item(0);
//     else { if (thread == 0) queue.push(group, ceil(end / item_slots(end))); return; }
//     epilogue(total);
//
//   ragged_long<<<enough blocks to fill the device>>>:
//     for (next = block; next < queue.work_items; next = ticket + blocks) {
//       ticket = atomicAdd(&tickets, 1);
//       group, number = queue.find(ticket);
//       length = prologue(group * THREADS + thread);
//       begin, end = BlockScan(length);
//       total = run_work_item(number);               // looks back for a segment that began earlier
//       if (the thread's segment ends in this work item) epilogue(total);
//     }
//
// For a map on an idle device, the first kernel has several blocks for each group.
//
// This file has the plan and the two kernels, and queue.c what passes between them. group.c has
// what a thread does for its own segment, and work_item.c how a block shares the elements.
#include "kernels/ragged/ragged.h"

#include "ir/walk.h"
#include "kernels/common/blocked.h"
#include "kernels/ragged/internal.h"

enum {
  // A segment's rank in its group must fit a byte.
  MAX_THREADS = 256,
  // With an operator, more would crowd threads out of shared memory, and lengthen each warp's work.
  MAX_THREAD_SLOTS = 20,
  // With fewer, a thread would not have several loads in flight.
  MIN_THREAD_SLOTS = 4,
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

// The size of queued work items. A few groups of middling length would leave most of the device
// idle, so their items are smaller. A fixed order of combining needs a fixed size.

// The groups are to be cut into so many items that each multiprocessor gets one, if it has a block.
// This gives the logarithm of the number of threads that one group's items have together.
static Host spread_of_groups(HostCode *host, const RaggedPlan *plan, Host groups, Host blocks) {
  Host takers = min(host, multiprocessors(host), blocks);
  Host items = max(host, divide(host, takers, max(host, groups, 1)), 1);
  return log2_up(host, mul(host, items, plan->threads));
}

static Value *queued_thread_slots(Kernel *k, const RaggedPlan *plan, Host spread, Value *end) {
  if (plan->has_fixed_order || plan->thread_slots <= MIN_THREAD_SLOTS) {
    return i32(k, plan->thread_slots);
  }
  return i32(k, clamp(k, add(k, shr(k, end, spread), 1), MIN_THREAD_SLOTS, plan->thread_slots));
}

// The kernels.

// The elements of a map need nothing of each other. So while multiprocessors are idle, several
// blocks share each group that is one work item, until a thread has as few slots as in the smallest
// queued item. This gives the logarithm of their number.
static Host sharing_of_groups(HostCode *host, const RaggedPlan *plan, Host spread) {
  if (plan->inner->code != OP_SEGMAP) {
    return i64(host, 0);
  }
  Host most = log2_up(host, divide_up(host, i64(host, plan->thread_slots), MIN_THREAD_SLOTS));
  return min(host, sub(host, spread, log2_up(host, i64(host, plan->threads))), most);
}

static void queue_group(Kernel *k, const SegmentGroup *group, Value *number, Host spread,
                        const WorkQueue *queue) {
  Value *end = place_segments(k, group, SCALAR_I64).group_end;
  Value *slots = mul(k, queued_thread_slots(k, group->plan, spread, end), k->threads);
  enqueue(k, queue, number, divide_up(k, end, i64(k, slots)));
}

// Of the blocks that share a group, the first does all but the others' part of a work item.
static void run_group(Kernel *k, const RaggedPlan *plan, Host spread, Host sharing,
                      const WorkQueue *queue) {
  Value *shift = bit_and(k, imported(k, u32(k->host, sharing)), 31); // Spares a range test.
  Value *number = i64(k, shr(k, u32(k, block_id(k)), shift));
  SegmentGroup group = begin_group(k, plan, number);
  group.sharers = imported(k, i32(k->host, power_of_two(k->host, sharing)));
  group.sharer = bit_and(k, i32(k, block_id(k)), sub(k, group.sharers, 1));
  SegmentPlacement placement = survey_group(k, &group);

  Value *is_complete = eq(k, group.sharer, 0);
  Values totals = values_slice(group.combiner.neutral, 0, plan->inner->results.count);
  IF (k, group.suits_threads, VAR(is_complete), VAR(totals)) {
    IF (k, is_complete, VAR(totals)) {
      totals = run_in_threads(k, &group);
    }
  } else {
    IF (k, le(k, placement.group_end, plan->slots), VAR(is_complete), VAR(totals)) {
      totals = run_work_item(k, &group, placement, NULL, i32(k, plan->thread_slots));
    } else {
      IF (k, is_complete) {
        queue_group(k, &group, number, spread, queue);
      }
      is_complete = boolean(k, false);
    }
  }
  finish_segment(k, &group, is_complete, totals);
}

static void run_groups(HostCode *host, const RaggedPlan *plan, Host spread,
                       const WorkQueue *queue) {
  Host sharing = sharing_of_groups(host, plan, spread);
  KERNEL (k, host, plan->segmap, "ragged", plan->threads, shl(host, queue->groups, sharing)) {
    open_queue(k, queue);
    IF (k, is_false(k, earlier_launch_has_failed(k))) {
      run_group(k, plan, spread, sharing, queue);
    }
  }
}

static void run_queued_item(Kernel *k, const RaggedPlan *plan, Host spread,
                            const QueuedItem *item) {
  SegmentGroup group = begin_group(k, plan, item->group);
  SegmentPlacement placement = place_segments(k, &group, SCALAR_I64);
  Value *thread_slots = queued_thread_slots(k, plan, spread, placement.group_end);
  Values totals = run_work_item(k, &group, placement, item, thread_slots);

  // The work item that has a segment's last element finishes it. An empty segment goes with the
  // element before it.
  Value *last = max(k, sub(k, add(k, placement.begin, group.length), 1), 0);
  Value *slots = i64(k, mul(k, thread_slots, plan->threads));
  Value *last_slot = sub(k, last, mul(k, item->number, slots));
  ATTEMPT (k, region_can_fail(plan->segmap->regions.at[0])) {
    finish_segment(k, &group, in_range(k, last_slot, slots), totals);
  }
}

// Each block may take one ticket, and each ticket entitles its holder to one more, until there are
// as many as work items. So no block takes a ticket only to learn that the queue is empty.
static void run_queue(HostCode *host, const RaggedPlan *plan, Host spread, const WorkQueue *queue) {
  KERNEL (k, host, plan->segmap, "ragged_long", plan->threads, queue->blocks) {
    Value *length = u32(k, queue_length(k, queue));
    Value *next = u32(k, block_id(k));
    FOR_FROM (k, next, length, 0) {
      QueuedItem item = dequeue(k, queue, length);
      run_queued_item(k, plan, spread, &item);
      next = add(k, u32(k, item.ticket), u32(k, block_count(k)));
    }
  }
}

void lower_ragged(HostCode *host, Op *segmap) {
  RaggedPlan plan = plan_ragged(host, segmap);
  Host groups = divide_up(host, lowered(host, segmap->operands.at[0]), plan.threads);
  WorkQueue queue = queue_new(host, &plan, groups);
  Host spread = spread_of_groups(host, &plan, groups, queue.blocks);
  run_groups(host, &plan, spread, &queue);
  run_queue(host, &plan, spread, &queue);
  queue_release(host, &queue);
}
