// The queue between the two ragged kernels. Only the device reads it, and the host clears only its
// first word: the groups that are queued clear what else the second kernel will use. So an empty
// queue costs no more than a launch whose blocks end at once. A lone group clears the first word
// too, which saves the host a transfer.
#include "kernels/ragged/internal.h"

// The queue's i64 words.
enum {
  COUNTS,      // Of the work items and of the groups that it holds.
  COUNTERS,    // Two u32: of the tickets that are taken, and for the ring of descriptors.
  FIRST_ENTRY, // Each entry has the ticket of a group's first work item, and the group's number.
};

#define QUEUE_WORD(code, items, group) bit_or(code, shl(code, items, 32), group)
#define ITEM_HALF(code, word) shr(code, word, 32)
#define GROUP_HALF(code, word) bit_and(code, word, UINT32_MAX)

enum {
  // With this many descriptors for each block, few work items have to wait for theirs.
  PLACES_PER_BLOCK = 8,
  MAX_BLOCKS = 1 << 16,
  // A multiprocessor has registers for no more of the second kernel's threads. Further blocks would
  // only start late, and lengthen a launch that has nothing to do.
  RESIDENT_THREADS = 1536,
};

WorkQueue queue_new(HostCode *host, const RaggedPlan *plan, Host groups) {
  WorkQueue queue = {.groups = groups,
                     .place_words = look_back_words(op_group(plan->inner, LABEL_INIT))};
  Host filling = mul(host, multiprocessors(host), RESIDENT_THREADS / plan->threads);
  Host blocks = clamp(host, tuning(host, "flatten.blocks", filling), 1, MAX_BLOCKS);
  queue.blocks = choose(host, gt(host, groups, 0), blocks, 0);
  queue.places = power_of_two(host, log2_up(host, mul(host, blocks, PLACES_PER_BLOCK)));
  queue.descriptors =
      host_allocate(host, SCALAR_I64, HOSTS(mul(host, queue.places, queue.place_words)));
  queue.words = host_allocate(host, SCALAR_I64, HOSTS(add(host, groups, FIRST_ENTRY)));
  IF (host, gt(host, groups, 1)) {
    host_write(host, advance(host, host_pointer(queue.words), COUNTS), i64(host, 0));
  }
  return queue;
}

void queue_release(HostCode *host, const WorkQueue *queue) {
  host_release(host, queue->words);
  host_release(host, queue->descriptors);
}

// The thread that clears the word is the only one that may add to it.
void open_queue(Kernel *k, const WorkQueue *queue) {
  Host clearers = u32(k->host, eq(k->host, queue->groups, 1));
  IF (k, lt(k, bit_or(k, u32(k, block_id(k)), u32(k, thread_id(k))), clearers)) {
    store(k, imported_pointer(k, queue->words), COUNTS, i64(k, 0));
  }
}

// A warp clears the descriptors of these tickets, if they are the first to have their places.
static void clear_descriptors(Kernel *k, const WorkQueue *queue, Value *first, Value *end) {
  if (queue->place_words == 0) {
    return;
  }
  first = add(k, mul(k, first, queue->place_words), i64(k, lane_id(k)));
  end = mul(k, min(k, end, queue->places), queue->place_words);
  FOR (k, word, first, end, WARP_SIZE) {
    store(k, imported_pointer(k, queue->descriptors), word, i64(k, 0));
  }
}

// One atomic takes both the group's tickets and its entry, so the entries are in the order of their
// tickets. Gives the first ticket.
static Value *add_entry(Kernel *k, Pointer words, Value *group, Value *items) {
  Value *before = atomic(k, advance(k, words, COUNTS), "add", QUEUE_WORD(k, items, 1));
  Value *first = i64(k, u32(k, ITEM_HALF(k, before)));
  Value *entry = QUEUE_WORD(k, first, group);
  store(k, words, add(k, GROUP_HALF(k, before), FIRST_ENTRY), entry);
  IF (k, eq(k, before, 0)) {
    store(k, words, COUNTERS, i64(k, 0));
  }
  return first;
}

void enqueue(Kernel *k, const WorkQueue *queue, Value *group, Value *items) {
  IF (k, eq(k, warp_id(k), 0)) {
    Value *first = i64(k, 0);
    IF (k, is_first_thread(k), VAR(first)) {
      first = add_entry(k, imported_pointer(k, queue->words), group, items);
    }
    first = shuffle(k, first, i32(k, 0));
    Value *end = add(k, first, items);
    clear_descriptors(k, queue, first, end);
    ATTEMPT (k, true) {
      Value *message = literal_string(k->builder, "the nest has too many elements for one launch");
      emit_check(k->builder, le(k, end, INT32_MAX), VALUES(message));
    }
  }
}

// The second kernel writes only the counters.
static Value *read_word(Kernel *k, const WorkQueue *queue, Value *position) {
  Pointer words = imported_pointer(k, queue->words);
  words.is_read_only = true;
  return load(k, words, position);
}

// One thread reads it for its block, since most blocks may have nothing else to do.
Value *queue_length(Kernel *k, const WorkQueue *queue) {
  Pointer length = shared_array(k, SCALAR_I32, 1);
  IF (k, is_first_thread(k)) {
    Value *items = i32(k, ITEM_HALF(k, read_word(k, queue, i64(k, COUNTS))));
    IF (k, ne(k, items, 0), VAR(items)) {
      Value *has_failed = earlier_launch_has_failed(k);
      items = choose(k, has_failed, 0, items);
    }
    store(k, length, 0, items);
  }
  sync_block(k);
  return load(k, length, 0);
}

// The last entry that does not start after the ticket. One thread searches, and all get the result.
static Value *find_entry(Kernel *k, const WorkQueue *queue, Value *ticket) {
  Pointer found = shared_array(k, SCALAR_I64, 1);
  IF (k, is_first_thread(k)) {
    Value *low = i64(k, FIRST_ENTRY);
    Value *high = add(k, GROUP_HALF(k, read_word(k, queue, i64(k, COUNTS))), FIRST_ENTRY);
    WHILE (k, lt(k, add(k, low, 1), high), VAR(low), VAR(high)) {
      Value *middle = shr(k, add(k, low, high), 1);
      Value *is_after = gt(k, ITEM_HALF(k, read_word(k, queue, middle)), ticket);
      low = choose(k, is_after, low, middle);
      high = choose(k, is_after, middle, high);
    }
    store(k, found, 0, read_word(k, queue, low));
  }
  sync_block(k);
  return load(k, found, 0);
}

QueuedItem dequeue(Kernel *k, const WorkQueue *queue, Value *length) {
  Pointer tickets = pointer_as(advance(k, imported_pointer(k, queue->words), COUNTERS), SCALAR_U32);
  QueuedItem item = {.ring.tiles = i32(k, length)};
  item.ticket = take_ticket_from(k, tickets, item.ring.tiles);
  Value *entry = find_entry(k, queue, i64(k, item.ticket));
  item.group = GROUP_HALF(k, entry);
  item.number = sub(k, i64(k, item.ticket), ITEM_HALF(k, entry));
  item.ring.descriptors = imported_pointer(k, queue->descriptors);
  item.ring.places = i32(k, queue->places);
  item.ring.counter = advance(k, tickets, 1);
  return item;
}
