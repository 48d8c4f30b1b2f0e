// Finds races in shared and global memory, and read-only loads of bytes that the launch writes.
//
// Each cell of memory remembers two writes and two reads of the running launch. A new access is
// checked against those, so every race reported is real, but one can be missed where more threads
// than that touch a cell. A page's cells are as large as the smallest access to it.
#include "check/check.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
  PAGE_BYTES = 1024
};

typedef struct {
  uint32_t site; // One more than the instruction's index; 0 if there is no access.
  Thread thread;
  uint32_t time;
} Record;

// The first of the two planes that hold such accesses.
enum {
  WRITES = 0,
  READS = 2,
  PLANE_COUNT = 4,
};

typedef struct Page {
  unsigned cell_shift;
  Record *planes[PLANE_COUNT]; // Each is allocated when first needed.
} Page;

// One lane's access, as it is checked.
typedef struct {
  const Access *access;
  const Instruction *code;
  Arena *arena;
  bool writes;
  unsigned lane;
  Record record;
} Visit;

static void forget_history(Region *region) {
  region->history = NULL;
}

void forget_shared_history(Block *block) {
  forget_history(&block->shared);
  arena_free(&block->history);
}

void forget_global_history(Launch *launch) {
  for (uint32_t i = 0; i < launch->regions_with_history.count; i++) {
    forget_history(launch->regions_with_history.at[i]);
  }
  free((void *)launch->regions_with_history.at);
  arena_free(&launch->history);
}

static Record *new_plane(Arena *arena, unsigned cell_shift) {
  return arena_allocate(arena, (PAGE_BYTES >> cell_shift) * sizeof(Record));
}

static void split_cells(Arena *arena, Page *page, unsigned cell_shift) {
  for (unsigned plane = 0; plane < PLANE_COUNT; plane++) {
    const Record *old = page->planes[plane];
    page->planes[plane] = old ? new_plane(arena, cell_shift) : NULL;
    for (unsigned cell = 0; old && cell < (unsigned)PAGE_BYTES >> cell_shift; cell++) {
      page->planes[plane][cell] = old[cell >> (page->cell_shift - cell_shift)];
    }
  }
  page->cell_shift = cell_shift;
}

static Page *page_at(const Visit *visit, uint64_t offset, unsigned size_shift) {
  Page **page = &visit->access->region->history[offset / PAGE_BYTES];
  if (!*page) {
    *page = arena_allocate(visit->arena, sizeof(Page));
    (*page)->cell_shift = size_shift;
  } else if ((*page)->cell_shift > size_shift) {
    split_cells(visit->arena, *page, size_shift);
  }
  return *page;
}

static const Instruction *instruction_of(const Visit *visit, const Record *record) {
  return &visit->code[record->site - 1];
}

// Program order and barriers settle most cases without a search.
static inline bool is_plainly_ordered(const Visit *visit, const Record *earlier) {
  const Warp *warp = visit->access->warp;
  Thread thread = visit->record.thread;
  return earlier->thread == thread ||
         (same_block(earlier->thread, thread) && earlier->time < warp->block->barrier_time) ||
         (same_warp(earlier->thread, thread) && earlier->time < warp->order->barrier_time);
}

// Whether a lane stores what its location holds already, once the lanes below it have stored.
static bool stores_nothing_new(const Access *access, unsigned lane) {
  const Instruction *store = access->instruction;
  uint64_t offset = access->offsets.lane[lane];
  size_t size = store->element_bytes;
  for (unsigned i = 0; i < store->elements; i++) {
    const Register *values = operand_value(access->warp, store->sources[1 + i]);
    const void *held = access->region->bytes + offset + i * size;
    for (unsigned below = 0; below < lane; below++) {
      if (has_lane(access->lanes, below) && access->offsets.lane[below] == offset) {
        held = &values->lane[below];
      }
    }
    if (memcmp(held, &values->lane[lane], size) != 0) {
      return false;
    }
  }
  return true;
}

// PTX lets a later load see any one of several unordered stores of one size. If they all store the
// same value, it does not matter which.
static bool repeats_store(const Visit *visit, const Instruction *first) {
  return access_bytes(first) == access_bytes(visit->access->instruction) &&
         stores_nothing_new(visit->access, visit->lane);
}

static bool may_be_concurrent(const Visit *visit, const Record *earlier) {
  const Instruction *first = instruction_of(visit, earlier);
  const Instruction *second = visit->access->instruction;
  if (first->scope == SCOPE_NONE && second->scope == SCOPE_NONE) {
    return first->opcode == OP_ST && second->opcode == OP_ST &&
           (visit->access->region->kind != REGION_SHARED || repeats_store(visit, first));
  }
  Scope needed = same_block(earlier->thread, visit->record.thread) ? SCOPE_BLOCK : SCOPE_DEVICE;
  return first->scope >= needed && second->scope >= needed;
}

// A thread that has seen a volatile, relaxed or atomic write through a read of that kind may then
// use the word freely. Which thread did is not kept, so any such read excuses the write.
static bool was_observed(const Visit *visit, const Page *page, unsigned cell, const Record *write) {
  for (unsigned plane = READS; plane < PLANE_COUNT && page->planes[plane]; plane++) {
    const Record *read = &page->planes[plane][cell];
    if (read->site != 0 && read->time >= write->time && read->thread != write->thread &&
        instruction_of(visit, read)->scope != SCOPE_NONE) {
      return instruction_of(visit, write)->scope != SCOPE_NONE &&
             visit->access->instruction->scope == SCOPE_NONE;
    }
  }
  return false;
}

_Noreturn static void fault_conflict(const Visit *visit, const Record *earlier, bool is_race) {
  const Access *access = visit->access;
  const Launch *launch = access->warp->launch;
  const Instruction *other = instruction_of(visit, earlier);
  Dimensions block = coordinates(earlier->thread / MAX_BLOCK_THREADS, launch->request.grid);
  Dimensions thread = coordinates(earlier->thread % MAX_BLOCK_THREADS, launch->request.threads);
  fault(access->warp, access->instruction, visit->lane, CUDA_ERROR_LAUNCH_FAILED,
        "%s: this %s at offset %" PRIu64 " in %s %s the %s at line %u by block (%u,%u,%u), thread "
        "(%u,%u,%u)",
        is_race ? "race" : "read-only load of bytes written in the same launch",
        access_verb(access->instruction), access->offsets.lane[visit->lane],
        region_name(access->region), is_race ? "is not ordered after" : "overlaps",
        access_verb(other), other->line, block.x, block.y, block.z, thread.x, thread.y, thread.z);
}

static void check_against(const Visit *visit, const Page *page, unsigned cell, unsigned plane) {
  const Record *earlier = &page->planes[plane][cell];
  const Warp *warp = visit->access->warp;
  if (earlier->site == 0) {
    return;
  }
  if (has_flag(instruction_of(visit, earlier), FLAG_NC) ||
      has_flag(visit->access->instruction, FLAG_NC)) {
    fault_conflict(visit, earlier, false);
  }
  if (is_plainly_ordered(visit, earlier) || may_be_concurrent(visit, earlier) ||
      (plane < READS && was_observed(visit, page, cell, earlier))) {
    return;
  }
  Event known = warp->order->threads[visit->lane].known;
  if (!order_covers(warp->launch->order, known, earlier->thread, earlier->time)) {
    fault_conflict(visit, earlier, true);
  }
}

// Whether all that would conflict with the old access will conflict with the new one too.
static inline bool supersedes(const Visit *visit, const Record *old) {
  if (old->site == 0) {
    return true;
  }
  const Instruction *before = instruction_of(visit, old);
  const Instruction *now = visit->access->instruction;
  if (before->scope == SCOPE_NONE) {
    return now->scope == SCOPE_NONE && (has_flag(now, FLAG_NC) || !has_flag(before, FLAG_NC)) &&
           is_plainly_ordered(visit, old);
  }
  // An atomic has seen the write before it, and so is ordered after that.
  return (visit->writes && now->opcode == OP_ATOM) || is_plainly_ordered(visit, old);
}

static unsigned distance(Thread a, Thread b) {
  return (a != b) + !same_warp(a, b) + !same_block(a, b);
}

static inline Record *slot_at(const Visit *visit, Page *page, unsigned cell, unsigned plane) {
  if (!page->planes[plane]) {
    page->planes[plane] = new_plane(visit->arena, page->cell_shift);
  }
  return &page->planes[plane][cell];
}

// Of several readers, those far apart are kept, since a writer is least likely to follow both.
static inline void remember(const Visit *visit, Page *page, unsigned cell) {
  unsigned plane = visit->writes ? WRITES : READS;
  Record *first = slot_at(visit, page, cell, plane);
  if (supersedes(visit, first)) {
    *first = visit->record;
    Record *second = page->planes[plane + 1] ? &page->planes[plane + 1][cell] : NULL;
    if (second && supersedes(visit, second)) {
      second->site = 0;
    }
    return;
  }
  Record *second = slot_at(visit, page, cell, plane + 1);
  if (visit->writes || supersedes(visit, second) ||
      distance(first->thread, visit->record.thread) >= distance(first->thread, second->thread)) {
    *second = visit->record;
  }
}

static inline void visit_lane(Visit *visit, unsigned lane) {
  const Access *access = visit->access;
  uint64_t offset = access->offsets.lane[lane];
  unsigned size = access_bytes(access->instruction);
  visit->lane = lane;
  visit->record.thread = visit->record.thread / WARP_SIZE * WARP_SIZE + lane;
  access->warp->last_access[lane] = visit->record.site - 1;
  Page *page = page_at(visit, offset, (unsigned)__builtin_ctz(size));
  unsigned first = (unsigned)(offset % PAGE_BYTES) >> page->cell_shift;
  unsigned planes = visit->writes ? PLANE_COUNT : READS;
  for (unsigned cell = first; cell < first + (size >> page->cell_shift); cell++) {
    for (unsigned plane = 0; plane < planes; plane++) {
      if (page->planes[plane]) {
        check_against(visit, page, cell, plane);
      }
    }
    remember(visit, page, cell);
  }
}

static Visit begin_visit(const Access *access, bool writes) {
  Warp *warp = access->warp;
  Launch *launch = warp->launch;
  Region *region = access->region;
  Arena *arena = region->kind == REGION_SHARED ? &warp->block->history : &launch->history;
  if (!region->history) {
    size_t pages = region->reach / PAGE_BYTES + 1;
    region->history = (Page **)arena_allocate(arena, pages * sizeof(Page *));
    if (region->kind != REGION_SHARED) {
      APPEND(launch->regions_with_history, region);
    }
  }
  Record record = {pc_of(warp, access->instruction) + 1, thread_of(warp, 0),
                   order_now(launch->order)};
  return (Visit){access, launch->kernel->code.at, arena, writes, .record = record};
}

void check_access(const Access *access) {
  const Instruction *instruction = access->instruction;
  if (instruction->opcode == OP_ATOM) {
    return;
  }
  Visit visit = begin_visit(access, instruction->opcode == OP_ST);
  bool synchronises = instruction->scope != SCOPE_NONE;
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    if (synchronises && !visit.writes) {
      order_read(access, first_lane(rest));
    }
    visit_lane(&visit, first_lane(rest));
    if (synchronises && visit.writes) {
      order_write(access, first_lane(rest));
    }
  }
}

void check_atomic(const Access *access, unsigned lane, bool writes) {
  // A red reads nothing that a later fence could acquire.
  if (!has_flag(access->instruction, FLAG_NO_RESULT)) {
    order_read(access, lane);
  }
  Visit visit = begin_visit(access, writes);
  visit_lane(&visit, lane);
  if (writes) {
    order_write(access, lane);
  }
}
