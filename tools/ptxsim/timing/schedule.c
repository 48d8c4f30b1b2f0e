// Runs a launch by the clock: places its blocks on the multiprocessors, and runs whichever warp is
// due next.
//
// A long launch is sampled. The clock runs for a while to reach a steady state, and then for a
// while to measure how fast the work goes. Then it is stopped, the resident blocks take even turns,
// and their work is charged at the measured rate. That goes on until several times as much is done
// as was timed, or the work changes its kind, or blocks run out; and then the clock runs again.
#include "timing/model.h"

#include <stdlib.h>

enum {
  TICK = 32,          // Cycles. Warps that are due in the same tick run in any order.
  AGENDA_TICKS = 512, // A warp that is due later than this comes up early, and is put back.
  TIMED_TURN = 128,   // Instructions.
  // A sample lasts at least this many instructions and cycles, and this share of the launch so far.
  SAMPLE_STEPS = 1 << 20,
  SAMPLE_CYCLES = 8192,
  SAMPLE_SHARE = 32,
  MAX_SAMPLE_WAITING = 1 << 23, // Instructions of waiting, which could else go on for very long.
  SKIPPED_SAMPLES = 12,         // How much work is skipped at once.
  MIN_SKIPPED_TURN = 256,       // Instructions of each warp.
  WATCHED_STEPS = 128,          // Instructions of each warp, that the watchdog takes as a round.
  WAITING_WEIGHT = 32,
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

static uint64_t blocks_left(const Timing *timing) {
  return volume(timing->launch->request.grid) - timing->launch->blocks_started;
}

static uint64_t work_of(Progress progress) {
  return progress.steps - progress.waiting;
}

static Progress progress_since(const Timing *timing, Progress start) {
  Progress now = timing->progress;
  return (Progress){gpu.now - start.time, now.steps - start.steps, now.waiting - start.waiting,
                    now.lines - start.lines, now.blocks - start.blocks};
}

static Progress progress_now(const Timing *timing) {
  return progress_since(timing, (Progress){0});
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

// Returns whether another block has taken the place of the one that has ended.
static bool replace_block(Timing *timing, Block *block) {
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
  const WarpClock *last = NULL;
  for (unsigned i = 0; i < launch->warp_count; i++) {
    const WarpClock *clock = block->warps[i].clock;
    bool took_part = barrier->waiting[i] || barrier->passed[i] || !block->warps[i].live;
    last = took_part && (!last || clock->end > last->end) ? clock : last;
  }
  Cycles release = last ? last->end + BARRIER_LATENCY : gpu.now;
  block->warps[0].clock->has_relayed = false;
  Stall stall = last ? last->stall : STALL_INSTRUCTIONS;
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

static void run_warp(Timing *timing, WarpClock *clock) {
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

_Noreturn static void fault_first_stuck(const Launch *launch) {
  Block *const *block = launch->resident.at;
  while ((*block)->live_threads == 0) {
    block++;
  }
  fault_stuck(*block);
}

// A launch that finishes blocks or reaches new memory is not stuck.
static void watch(Timing *timing) {
  uint64_t signs = timing->progress.blocks + gpu.dram_bytes;
  watch_round(timing->launch, signs != timing->signs_of_life);
  timing->signs_of_life = signs;
}

// Waiting counts for more, so that a deadlock is found soon and long work is left alone.
static uint64_t watched_steps(const Timing *timing) {
  return timing->progress.steps + WAITING_WEIGHT * timing->progress.waiting;
}

// Blocks that start together go through their phases together, so a sample takes whole waves.
static bool is_enough(const Timing *timing, Progress sample, uint64_t steps) {
  bool has_wave = sample.blocks >= timing->launch->resident.count || blocks_left(timing) == 0;
  return (sample.steps >= steps && sample.time >= SAMPLE_CYCLES && has_wave) ||
         sample.waiting >= larger(steps, MAX_SAMPLE_WAITING);
}

static Progress run_sample(Timing *timing) {
  const Launch *launch = timing->launch;
  Progress start = progress_now(timing);
  uint64_t steps = larger(SAMPLE_STEPS, work_of(start) / SAMPLE_SHARE);
  uint64_t round = (uint64_t)WATCHED_STEPS * launch->warp_count * launch->resident.count;
  uint64_t round_end = watched_steps(timing) + round;
  while (timing->live_blocks > 0 && !is_enough(timing, progress_since(timing, start), steps)) {
    WarpClock *clock = agenda_take(timing->agenda);
    if (!clock) {
      fault_first_stuck(launch);
    }
    run_warp(timing, clock);
    if (watched_steps(timing) >= round_end) {
      round_end += round;
      watch(timing);
    }
  }
  timing->timed += gpu.now - start.time;
  return progress_since(timing, start);
}

static int compare_serials(const void *first, const void *second) {
  uint64_t one = (*(Block *const *)first)->serial;
  uint64_t other = (*(Block *const *)second)->serial;
  return (one > other) - (one < other);
}

// The oldest block goes first, since the others may depend on it. While blocks are left, a turn is
// long enough for a usual one to finish.
static Progress run_round(Timing *timing) {
  Launch *launch = timing->launch;
  Progress start = progress_now(timing);
  uint64_t usual = work_of(start) / launch->blocks_started;
  uint64_t turn = blocks_left(timing) > 0 ? 2 * usual : usual / SAMPLE_SHARE;
  uint64_t warp_turn = larger(turn / launch->warp_count, MIN_SKIPPED_TURN);
  qsort((void *)launch->resident.at, launch->resident.count, sizeof(Block *), compare_serials);
  for (uint32_t i = 0; i < launch->resident.count; i++) {
    Block *block = launch->resident.at[i];
    if (block->live_threads > 0) {
      run_block(launch, block, warp_turn * launch->warp_count, warp_turn);
      if (block->live_threads == 0) {
        replace_block(timing, block);
      }
    }
  }
  watch(timing);
  return progress_since(timing, start);
}

// Two pieces of work are of one kind if they access about as much memory for each instruction.
static bool is_alike(Progress one, Progress other) {
  double first = ((double)one.lines + 1) / ((double)work_of(one) + 1) + 1e-3;
  double second = ((double)other.lines + 1) / ((double)work_of(other) + 1) + 1e-3;
  return first < 1.25 * second && second < 1.25 * first;
}

// The rate that a sample measured holds only while the device is as full as it then was. The last
// waves are left to the clock, to see how the device drains.
static bool is_steady(const Timing *timing, uint32_t sampled_blocks, bool had_blocks_left) {
  uint64_t wave = timing->launch->resident.count;
  return had_blocks_left ? blocks_left(timing) >= 2 * wave
                         : 16 * timing->live_blocks > 15 * sampled_blocks;
}

static void resume_clock(Timing *timing) {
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

// Skipped work cannot go faster than the L2, DRAM and the busiest line's atomics allow.
static void skip_ahead(Timing *timing, Progress sample, uint32_t sampled_blocks) {
  Progress start = progress_now(timing);
  Cycles l2_busy = gpu.l2_busy;
  Cycles dram_busy = gpu.dram_busy;
  bool had_blocks_left = blocks_left(timing) > 0;
  gpu.is_skipping = true;
  for (unsigned rounds = 0; is_steady(timing, sampled_blocks, had_blocks_left); rounds++) {
    // The first round only finishes blocks that were under way, so it is like no other.
    bool has_changed = !is_alike(run_round(timing), sample) && (rounds > 0 || !had_blocks_left);
    if (has_changed || work_of(progress_since(timing, start)) > SKIPPED_SAMPLES * work_of(sample)) {
      break;
    }
  }
  gpu.is_skipping = false;
  Progress skipped = progress_since(timing, start);
  if (skipped.steps > 0) {
    Cycles by_rate = sample.time * (double)work_of(skipped) / (double)work_of(sample);
    Cycles by_memory = later(gpu.l2_busy - l2_busy, gpu.dram_busy - dram_busy);
    gpu.now = later(gpu.now + later(by_rate, by_memory), gpu.drained - STORE_QUEUE);
    resume_clock(timing);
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
  while (timing->live_blocks > 0) {
    run_sample(timing);
    uint32_t blocks = timing->live_blocks;
    Progress sample = run_sample(timing);
    if (timing->live_blocks > 0 && work_of(sample) > 0) {
      skip_ahead(timing, sample, blocks);
    }
  }
  gpu.now = later(gpu.now, gpu.drained);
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
