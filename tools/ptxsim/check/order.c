// Happens-before, as the PTX memory model defines it.
//
// A vector clock would need an entry for each of millions of threads. Instead each synchronisation
// adds an event to a graph. An event covers what some threads have done so far, and everything
// that its two parents cover. A thread knows one event, and an earlier access happens before it if
// a search from there finds an event that covers the access. Time is the number of events, so the
// search can skip all that are older than the access, and is nearly always a few steps long.
#include "check/check.h"

#include <stdlib.h>

typedef struct {
  Event parents[2]; // What was known already, and what was then learnt.
  Thread thread;    // Any thread of the warp or block that it covers.
  Lanes lanes;      // The lanes of that warp; none if the event only joins its parents.
  bool covers_block;
  uint32_t search; // The last one to visit it.
} Node;

// What an acquiring read of one word gets, according to who reads.
typedef struct {
  Event for_device, for_block;
  Thread writer;
} Publication;

// An answer worth keeping: `event` covers `thread`, or its whole block, up to `time`.
typedef struct {
  Event event;
  Thread thread;
  uint32_t time;
} Memo;

enum {
  MEMO_COUNT = 1 << 14,
  MAX_LATEST_STEPS = 256,
};

struct Order {
  VECTOR(Node) nodes;
  VECTOR(Publication) publications;
  Table publication_at;
  VECTOR(Event) queue;
  uint32_t searches;
  Memo *memos[2]; // About threads, and about blocks.
};

Order *order_create(void) {
  Order *order = allocate_zeroed(1, sizeof *order);
  APPEND(order->nodes, (Node){0});
  return order;
}

void order_free(Order *order) {
  if (order) {
    free(order->nodes.at);
    free(order->publications.at);
    table_free(&order->publication_at);
    free(order->queue.at);
    free(order->memos[0]);
    free(order->memos[1]);
    free(order);
  }
}

uint32_t order_now(const Order *order) {
  return order->nodes.count;
}

static Event add_event(Order *order, Node node) {
  APPEND(order->nodes, node);
  return order->nodes.count - 1;
}

static Event join(Order *order, Event a, Event b) {
  Event newer = (Event)larger(a, b);
  Event older = (Event)smaller(a, b);
  const Event *parents = order->nodes.at[newer].parents;
  if (older == 0 || older == newer || older == parents[0] || older == parents[1]) {
    return newer;
  }
  return add_event(order, (Node){.parents = {a, b}});
}

static Event join_known(const Warp *warp, Lanes lanes, Event event) {
  Event previous = 0;
  for (Lanes rest = lanes; rest; rest &= rest - 1) {
    Event known = warp->order->threads[first_lane(rest)].known;
    event = known == previous ? event : join(warp->launch->order, event, known);
    previous = known;
  }
  return event;
}

// An event that covers all that these lanes have done and know.
static Event release(const Warp *warp, Lanes lanes, Event also) {
  Node node = {.parents = {join_known(warp, lanes, 0), also}, thread_of(warp, 0), lanes};
  return add_event(warp->launch->order, node);
}

static void set_known(Warp *warp, Lanes lanes, Event event) {
  for (Lanes rest = lanes; rest; rest &= rest - 1) {
    warp->order->threads[first_lane(rest)].known = event;
  }
}

void order_warp_barrier(Warp *warp, Lanes lanes) {
  set_known(warp, lanes, release(warp, lanes, 0));
  if (lanes == warp->present) {
    warp->order->barrier_time = order_now(warp->launch->order);
  }
}

void order_arrive(Warp *warp, Barrier *barrier, Lanes lanes) {
  barrier->knowledge = release(warp, lanes, barrier->knowledge);
}

// What a thread did before it exited counts as done before a barrier of the whole block.
void order_barrier(Block *block, const Barrier *barrier) {
  Launch *launch = block->warps->launch;
  bool is_whole_block = barrier->knowledge == 0 &&
                        (barrier->expected == 0 || barrier->arrived == launch->block_threads);
  Event event = barrier->knowledge;
  for (unsigned i = 0; i < launch->warp_count; i++) {
    const Warp *warp = &block->warps[i];
    event = is_whole_block ? join_known(warp, warp->present, event)
                           : release(warp, barrier->waiting[i], event);
  }
  if (is_whole_block) {
    Node node = {.parents = {event}, .thread = thread_of(block->warps, 0), .covers_block = true};
    event = add_event(launch->order, node);
    block->barrier_time = order_now(launch->order);
  }
  for (unsigned i = 0; i < launch->warp_count; i++) {
    set_known(&block->warps[i], barrier->waiting[i], event);
  }
}

void order_fence(Warp *warp, const Instruction *instruction, Lanes lanes) {
  Order *order = warp->launch->order;
  for (Lanes rest = lanes; rest; rest &= rest - 1) {
    ThreadOrder *thread = &warp->order->threads[first_lane(rest)];
    for (unsigned scope = SCOPE_BLOCK;
         has_flag(instruction, FLAG_ACQUIRE) && scope <= instruction->scope; scope++) {
      thread->known = join(order, thread->known, thread->observed[scope]);
      thread->observed[scope] = 0;
    }
    if (has_flag(instruction, FLAG_RELEASE)) {
      thread->released[SCOPE_BLOCK] = release(warp, lane_bit(first_lane(rest)), 0);
      thread->released[instruction->scope] = thread->released[SCOPE_BLOCK];
    }
  }
}

// Publications are kept for each word of an access, so that a reader may use another width.
static uint64_t location_of(const Access *access, unsigned lane, unsigned byte) {
  uint64_t address = access->region->start + access->offsets.lane[lane] + byte;
  bool is_shared = access->region->kind == REGION_SHARED;
  return is_shared ? 1ULL << 63 | access->warp->block->serial << 20 | address : address;
}

static Publication *find_publication(Order *order, uint64_t location) {
  const uint64_t *index = table_find(&order->publication_at, location);
  return index ? &order->publications.at[*index] : NULL;
}

void order_read(const Access *access, unsigned lane) {
  const Instruction *instruction = access->instruction;
  Order *order = access->warp->launch->order;
  ThreadOrder *thread = &access->warp->order->threads[lane];
  for (unsigned byte = 0; byte < access_bytes(instruction); byte += 4) {
    const Publication *found = find_publication(order, location_of(access, lane, byte));
    if (!found) {
      continue;
    }
    bool is_near = same_block(found->writer, thread_of(access->warp, lane));
    Event seen[] = {[SCOPE_BLOCK] = is_near ? found->for_block : 0,
                    [SCOPE_DEVICE] = found->for_device};
    for (unsigned scope = SCOPE_BLOCK; scope <= instruction->scope; scope++) {
      Event *into = has_flag(instruction, FLAG_ACQUIRE) ? &thread->known : &thread->observed[scope];
      *into = join(order, *into, seen[scope]);
    }
  }
}

static void publish(Order *order, uint64_t location, Publication fresh, bool is_atomic) {
  Publication *old = find_publication(order, location);
  if (!old && fresh.for_block != 0) {
    *table_insert(&order->publication_at, location) = order->publications.count;
    APPEND(order->publications, fresh);
  }
  if (!old) {
    return;
  }
  // An atomic passes on what was published before it, and so does the same thread's next store.
  if (is_atomic || old->writer == fresh.writer) {
    bool is_alike = old->for_block == old->for_device && fresh.for_block == fresh.for_device;
    fresh.for_device = join(order, fresh.for_device, old->for_device);
    if (same_block(old->writer, fresh.writer)) {
      fresh.for_block = is_alike ? fresh.for_device : join(order, fresh.for_block, old->for_block);
    }
  }
  *old = fresh;
}

void order_write(const Access *access, unsigned lane) {
  const Instruction *instruction = access->instruction;
  const Warp *warp = access->warp;
  const ThreadOrder *thread = &warp->order->threads[lane];
  Publication fresh = {thread->released[SCOPE_DEVICE], thread->released[SCOPE_BLOCK],
                       thread_of(warp, lane)};
  if (has_flag(instruction, FLAG_RELEASE)) {
    fresh.for_block = fresh.for_device = release(warp, lane_bit(lane), 0);
  }
  if (instruction->scope == SCOPE_BLOCK) {
    fresh.for_device = 0;
  }
  for (unsigned byte = 0; byte < access_bytes(instruction); byte += 4) {
    publish(warp->launch->order, location_of(access, lane, byte), fresh,
            instruction->opcode == OP_ATOM);
  }
}

static Memo *memo_slot(const Order *order, Event event, Thread thread, bool about_block) {
  uint64_t subject = about_block ? thread / MAX_BLOCK_THREADS : thread;
  return &order->memos[about_block][mix(event, subject << 32) % MEMO_COUNT];
}

typedef struct {
  uint32_t time; // Up to which the thread is covered; 0 if it is not.
  bool about_block;
} Coverage;

static Coverage coverage_at(const Order *order, Event event, Thread thread, uint32_t time) {
  const Node *node = &order->nodes.at[event];
  if (node->covers_block
          ? same_block(node->thread, thread)
          : same_warp(node->thread, thread) && has_lane(node->lanes, thread % WARP_SIZE)) {
    return (Coverage){event, node->covers_block};
  }
  const Memo *memo = memo_slot(order, event, thread, true);
  if (memo->event == event && same_block(memo->thread, thread) && memo->time >= time) {
    return (Coverage){memo->time, true};
  }
  memo = memo_slot(order, event, thread, false);
  bool is_known = memo->event == event && memo->thread == thread && memo->time >= time;
  return (Coverage){is_known ? memo->time : 0, false};
}

static void visit(Order *order, Event event, uint32_t time) {
  if (event >= time && order->nodes.at[event].search != order->searches) {
    order->nodes.at[event].search = order->searches;
    APPEND(order->queue, event);
  }
}

// Follows only what was learnt last, which leads through the earlier holders of a lock. A full
// search would also enter every other lock that each of them had held.
static Coverage search_latest(const Order *order, Event event, Thread thread, uint32_t time) {
  Coverage coverage = {0};
  for (unsigned step = 0; step < MAX_LATEST_STEPS && event >= time && !coverage.time; step++) {
    const Event *parents = order->nodes.at[event].parents;
    coverage = coverage_at(order, event, thread, time);
    if (!coverage.time && parents[0] >= time) {
      coverage = coverage_at(order, parents[0], thread, time);
    }
    event = parents[1] ? parents[1] : parents[0];
  }
  return coverage;
}

// Breadth first, since the answer is usually near.
static Coverage search_all(Order *order, Event event, Thread thread, uint32_t time) {
  Coverage coverage = {0};
  order->searches++;
  order->queue.count = 0;
  visit(order, event, time);
  for (uint32_t next = 0; next < order->queue.count && !coverage.time; next++) {
    Event current = order->queue.at[next];
    coverage = coverage_at(order, current, thread, time);
    visit(order, order->nodes.at[current].parents[0], time);
    visit(order, order->nodes.at[current].parents[1], time);
  }
  return coverage;
}

// The memos keep a long chain, such as a lock's, from being walked again by each thread that joins
// it.
bool order_covers(Order *order, Event event, Thread thread, uint32_t time) {
  if (!order->memos[0]) {
    order->memos[0] = allocate_zeroed(MEMO_COUNT, sizeof(Memo));
    order->memos[1] = allocate_zeroed(MEMO_COUNT, sizeof(Memo));
  }
  Coverage coverage = search_latest(order, event, thread, time);
  if (!coverage.time) {
    coverage = search_all(order, event, thread, time);
  }
  if (coverage.time) {
    *memo_slot(order, event, thread, coverage.about_block) = (Memo){event, thread, coverage.time};
  }
  return coverage.time != 0;
}
