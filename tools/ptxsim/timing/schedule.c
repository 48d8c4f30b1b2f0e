// Runs a launch by the clock: places its blocks on the multiprocessors, and runs whichever warp is
// due next.
#include "timing/model.h"

enum {
  TICK = 32,          // Cycles. Warps that are due in the same tick run in any order.
  AGENDA_TICKS = 512, // A warp that is due later than this comes up early, and is put back.
  TIMED_TURN = 128,   // Instructions.
};

// Local memory is given addresses that nothing else has.
static const uint64_t FIRST_LOCAL_LINE = 1ULL << 45;

// The warps that are due in each tick, in a ring.
typedef struct Agenda {
  struct {
    WarpClock *first, *last;
  } ticks[AGENDA_TICKS];
  uint64_t tick;
  uint32_t count;
} Agenda;

static void agenda_add(Agenda *agenda, WarpClock *clock, Cycles at) {
  uint64_t tick = larger((uint64_t)at / TICK, agenda->tick);
  __auto_type list = &agenda->ticks[smaller(tick, agenda->tick + AGENDA_TICKS - 1) % AGENDA_TICKS];
  *(list->first ? &list->last->next : &list->first) = clock;
  list->last = clock;
  clock->next = NULL;
  clock->wake = at;
  clock->is_in_agenda = true;
  agenda->count++;
}

// Moves the clock on to the next warp that is due. Returns null if there is none.
static WarpClock *agenda_take(Agenda *agenda) {
  while (agenda->count > 0) {
    __auto_type list = &agenda->ticks[agenda->tick % AGENDA_TICKS];
    WarpClock *clock = list->first;
    if (!clock) {
      agenda->tick++;
      continue;
    }
    list->first = clock->next;
    agenda->count--;
    if ((uint64_t)clock->wake / TICK <= agenda->tick) {
      gpu.now = later(gpu.now, (Cycles)(agenda->tick * TICK));
      return clock;
    }
    agenda_add(agenda, clock, clock->wake);
  }
  return NULL;
}

// The place of a block is free from the time `at`.
static void schedule_block(Timing *timing, Block *block, Cycles at) {
  at += BLOCK_TURNOVER + take_turn(&gpu.dispatcher, gpu.now, DISPATCH_INTERVAL) - gpu.now;
  for (unsigned i = 0; i < timing->launch->warp_count; i++) {
    WarpClock *clock = block->warps[i].clock;
    Server *starter = &clock->multiprocessor->warp_starter;
    clock_restart(clock, at + take_turn(starter, gpu.now, WARP_START_INTERVAL) - gpu.now);
    agenda_add(timing->agenda, clock, clock->start);
  }
}

static Cycles block_end(const Block *block, unsigned warp_count) {
  Cycles end = 0;
  for (unsigned i = 0; i < warp_count; i++) {
    end = later(end, block->warps[i].clock->end);
  }
  return end;
}

bool replace_block(Timing *timing, Block *block) {
  Launch *launch = timing->launch;
  count_instructions(launch, block);
  timing->progress.blocks++;
  if (blocks_left(timing) > 0) {
    block_start(launch, block, launch->blocks_started++);
    return true;
  }
  Cycles end = later(gpu.now, block_end(block, launch->warp_count));
  gpu.drained = later(gpu.drained, end);
  timing->block_time += end - gpu.launch_start;
  timing->live_blocks--;
  return false;
}

void time_barrier(Block *block, const Barrier *barrier) {
  const Launch *launch = block->warps->launch;
  if (gpu.is_skipping) {
    return;
  }
  Cycles last = 0;
  Stall stall = STALL_INSTRUCTIONS;
  for (unsigned i = 0; i < launch->warp_count; i++) {
    const WarpClock *clock = block->warps[i].clock;
    bool took_part = barrier->waiting[i] || barrier->passed[i] || !block->warps[i].live;
    if (took_part && clock->end > last) {
      last = clock->end;
      stall = clock->stall;
    }
  }
  Cycles release = last + BARRIER_LATENCY;
  block->warps[0].clock->has_relayed = false;
  for (unsigned i = 0; i < launch->warp_count; i++) {
    WarpClock *clock = block->warps[i].clock;
    if (barrier->waiting[i]) {
      clock_hold(clock, release, stall);
      clock->longest_stretch = 0;
      if (!clock->is_in_agenda) {
        agenda_add(launch->timing->agenda, clock, release);
      }
    }
  }
}

_Noreturn static void fault_first_stuck(const Launch *launch) {
  Block *const *block = launch->resident.at;
  while ((*block)->live_threads == 0) {
    block++;
  }
  fault_stuck(*block);
}

void run_next_warp(Timing *timing) {
  WarpClock *clock = agenda_take(timing->agenda);
  if (!clock) {
    fault_first_stuck(timing->launch);
  }
  Warp *warp = clock->warp;
  clock->wake = 0;
  warp_run(warp, TIMED_TURN);
  clock->is_in_agenda = false;
  if (warp_can_run(warp)) {
    agenda_add(timing->agenda, clock, clock->wake > 0 ? clock->wake : clock->end);
  } else if (warp->block->live_threads == 0) {
    Cycles end = block_end(warp->block, timing->launch->warp_count);
    if (replace_block(timing, warp->block)) {
      schedule_block(timing, warp->block, end);
    }
  }
}

void resume_clock(Timing *timing) {
  const Launch *launch = timing->launch;
  *timing->agenda = (Agenda){.tick = (uint64_t)gpu.now / TICK};
  for (uint32_t i = 0; i < launch->resident.count; i++) {
    for (unsigned k = 0; k < launch->warp_count; k++) {
      WarpClock *clock = launch->resident.at[i]->warps[k].clock;
      clock_restart(clock, gpu.now);
      clock->is_in_agenda = false;
      if (warp_can_run(clock->warp)) {
        agenda_add(timing->agenda, clock, gpu.now);
      }
    }
  }
}

// The first blocks go to the multiprocessors in turn, and each later one takes a place that is
// freed.
static void place_block(Timing *timing, unsigned place) {
  Launch *launch = timing->launch;
  Block *block = block_create(launch);
  APPEND(launch->resident, block);
  Multiprocessor *multiprocessor = &gpu.multiprocessors[place % MULTIPROCESSORS];
  size_t times = (size_t)launch->kernel->slot_count + timing->load_registers;
  for (unsigned i = 0; i < launch->warp_count; i++) {
    WarpClock *clock = arena_allocate(&launch->storage, sizeof *clock + times * sizeof(Cycles));
    clock->warp = &block->warps[i];
    clock->warp->clock = clock;
    uint64_t warp_number = (uint64_t)place * launch->warp_count + i;
    clock->warp->first_local_line =
        FIRST_LOCAL_LINE + warp_number * (launch->kernel->local_bytes / 4);
    clock->multiprocessor = multiprocessor;
    unsigned number = place / MULTIPROCESSORS * launch->warp_count + i;
    clock->scheduler = &multiprocessor->schedulers[number % SCHEDULERS];
    clock->ready = (Cycles *)(clock + 1);
    clock->loads = clock->ready + launch->kernel->slot_count;
  }
  block_start(launch, block, launch->blocks_started++);
  schedule_block(timing, block, gpu.now);
  timing->live_blocks++;
}

// The L1 gets what shared memory leaves, which comes in only a few sizes.
static uint64_t l1_bytes(const Launch *launch, unsigned blocks) {
  static const unsigned kibibytes[] = {8, 16, 32, 64, 100, 132, 164, 196, 228};
  uint64_t needed =
      blocks * block_shared_bytes(launch->kernel, launch->request.dynamic_shared_bytes);
  size_t choice = 0;
  while (choice + 1 < COUNT_OF(kibibytes) && kibibytes[choice] * 1024ULL < needed) {
    choice++;
  }
  return L1_AND_SHARED_BYTES - kibibytes[choice] * 1024;
}

static Timing *begin_timing(Launch *launch, unsigned blocks_each) {
  Kernel *kernel = launch->request.kernel;
  const Allocation *allocation = register_allocation(kernel);
  kernel->prices = kernel->prices ? kernel->prices : price_kernel(kernel, allocation);
  uint64_t places = smaller(volume(launch->request.grid), (uint64_t)blocks_each * MULTIPROCESSORS);
  gpu_begin_launch((unsigned)smaller(places, MULTIPROCESSORS), l1_bytes(launch, blocks_each));

  Timing *timing = launch->timing = arena_allocate(&launch->storage, sizeof *timing);
  timing->launch = launch;
  timing->prices = kernel->prices;
  timing->load_registers =
      (uint32_t)larger(allocation->registers, OTHER_REGISTERS + 8) - OTHER_REGISTERS;
  timing->agenda = arena_allocate(&launch->storage, sizeof *timing->agenda);
  timing->agenda->tick = (uint64_t)gpu.now / TICK;
  for (unsigned place = 0; place < places; place++) {
    place_block(timing, place);
  }
  return timing;
}

void run_timed(Launch *launch) {
  const LaunchRequest *request = &launch->request;
  // A GPU would refuse a block that has too many registers. Here timing changes no outcome.
  unsigned blocks_each = (unsigned)larger(
      resident_blocks(request->kernel, launch->block_threads, request->dynamic_shared_bytes), 1);
  Timing *timing = begin_timing(launch, blocks_each);
  run_sampled(timing);
  // Writes are still queued when the last warp ends, and they too are this launch's to pay for.
  Cycles memory_done = gpu.launch_start + BLOCK_TURNOVER + later(gpu.dram_busy, gpu.l2_busy);
  gpu.now = later(later(gpu.now, gpu.drained), memory_done);
  Cycles duration = gpu.now - gpu.launch_start;
  uint64_t places = launch->resident.count;
  launch->estimate = (Estimate){
      .nanoseconds = duration / CYCLES_PER_NS,
      .dram_bytes = gpu.dram_bytes,
      .l2_bytes = gpu.l2_bytes,
      .allocation = request->kernel->allocation,
      .resident_warps = (places + MULTIPROCESSORS - 1) / MULTIPROCESSORS * launch->warp_count,
      .bytes_in_flight = (uint64_t)(timing->byte_time / later(timing->timed, 1) /
                                    (double)smaller(places, MULTIPROCESSORS)),
      .limit = find_limit(timing, duration),
  };
}
