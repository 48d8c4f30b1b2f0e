// Runs a launch: decides which blocks are resident, and whose turn it is.
//
// Ordinarily one block runs to its end before the next starts, and another is admitted only while
// all that are resident spin. A hostile schedule keeps a few blocks resident, takes them from the
// grid in random order, and runs their warps in short random turns, at a different pace each.
// The timing model has a third schedule, in timing/schedule.c.
#include "check/check.h"
#include "machine/profile.h"
#include "timing/timing.h"

#include <fenv.h>
#include <stdlib.h>

enum {
  TURN_INSTRUCTIONS = 1 << 16,
  // Blocks that spin and write may still be waiting for one that has not started.
  ROUNDS_BETWEEN_ADMISSIONS = 64,
  HOSTILE_MIN_BLOCKS = 2,
  HOSTILE_MAX_BLOCKS = 8,
  HOSTILE_MAX_PACE = 16,
  HOSTILE_TURN_BITS = 9,
};

uint64_t block_shared_bytes(const Kernel *kernel, uint64_t dynamic_bytes) {
  return round_up(kernel->static_shared_bytes + dynamic_bytes, 128) + RESERVED_SHARED_BYTES;
}

static unsigned blocks_by_size(const Kernel *kernel, uint64_t threads, uint64_t dynamic_bytes) {
  if (threads == 0 || threads > MAX_BLOCK_THREADS || dynamic_bytes > kernel->dynamic_shared_limit) {
    return 0;
  }
  uint64_t room = (uint64_t)settings.opt_in_shared_bytes + RESERVED_SHARED_BYTES;
  uint64_t by_shared = room / block_shared_bytes(kernel, dynamic_bytes);
  uint64_t by_threads = MAX_MULTIPROCESSOR_THREADS / round_up(threads, WARP_SIZE);
  return (unsigned)smaller(smaller(by_shared, by_threads), MAX_MULTIPROCESSOR_BLOCKS);
}

// Each scheduler has its share of the registers, and gives them to a thread in eights.
unsigned resident_blocks(Kernel *kernel, uint64_t threads, uint64_t dynamic_bytes) {
  unsigned blocks = blocks_by_size(kernel, threads, dynamic_bytes);
  if (!settings.timing || blocks == 0) {
    return blocks;
  }
  uint64_t warp_registers = round_up(register_allocation(kernel)->registers, 8) * WARP_SIZE;
  uint64_t warps = MULTIPROCESSOR_REGISTERS / SCHEDULERS / warp_registers * SCHEDULERS;
  return (unsigned)smaller(blocks, warps * WARP_SIZE / round_up(threads, WARP_SIZE));
}

// A permutation of 0 to count - 1: one of the next power of two, repeated until it is in range.
static uint64_t shuffled(uint64_t index, uint64_t count, uint64_t key) {
  unsigned bits = 64 - (unsigned)__builtin_clzll(count);
  do {
    for (uint64_t round = 0; round < 3; round++) {
      uint64_t secret = mix(key, round);
      index = (index * (secret >> 8 | 1) + (secret >> 32)) & low_bits(bits);
      index ^= index >> (bits + 1) / 2;
    }
  } while (index >= count);
  return index;
}

static bool admit_block(Launch *launch, uint64_t limit) {
  uint64_t blocks = volume(launch->request.grid);
  if (launch->resident.count >= limit || launch->blocks_started == blocks) {
    return false;
  }
  Block *block =
      launch->spare.count > 0 ? launch->spare.at[--launch->spare.count] : block_create(launch);
  APPEND(launch->resident, block);
  uint64_t serial = launch->blocks_started++;
  if (settings.hostile) {
    serial = shuffled(serial, blocks, mix(settings.seed, launch->serial));
    block->pace = 1 + (uint32_t)(random_next() % HOSTILE_MAX_PACE);
  }
  block_start(launch, block, serial);
  return true;
}

void count_instructions(Launch *launch, const Block *block) {
  Counters *counters = &launch->counters;
  for (unsigned i = 0; i < launch->warp_count; i++) {
    counters->warp_instructions += block->warps[i].issued;
    counters->span_instructions = larger(counters->span_instructions, block->warps[i].issued);
  }
}

// Returns whether any block has ended.
static bool retire_blocks(Launch *launch) {
  uint32_t kept = 0;
  uint32_t before = launch->resident.count;
  for (uint32_t i = 0; i < before; i++) {
    Block *block = launch->resident.at[i];
    if (block->live_threads > 0) {
      launch->resident.at[kept++] = block;
    } else {
      count_instructions(launch, block);
      APPEND(launch->spare, block);
    }
  }
  launch->resident.count = kept;
  return kept < before;
}

// Returns whether the block has a warp that spins.
static bool run_warps_in_order(Launch *launch, Block *block, uint64_t budget) {
  bool has_run = false;
  bool spins = false;
  for (unsigned i = 0; i < launch->warp_count; i++) {
    Warp *warp = &block->warps[i];
    if (warp_can_run(warp)) {
      has_run = true;
      spins |= warp_run(warp, budget);
    }
  }
  if (!has_run) {
    fault_stuck(block);
  }
  return spins;
}

bool run_block(Launch *launch, Block *block, uint64_t block_budget, uint64_t warp_budget) {
  uint64_t end = launch->steps + block_budget;
  while (block->live_threads > 0 && launch->steps < end) {
    if (run_warps_in_order(launch, block, warp_budget)) {
      return true;
    }
  }
  return false;
}

static void run_in_order(Launch *launch) {
  uint64_t limit = (uint64_t)MULTIPROCESSORS * blocks_by_size(launch->kernel, launch->block_threads,
                                                              launch->request.dynamic_shared_bytes);
  uint64_t patience = ROUNDS_BETWEEN_ADMISSIONS;
  while (launch->resident.count > 0 || admit_block(launch, limit)) {
    uint64_t signals = launch->signals;
    bool all_spin = true;
    for (uint32_t i = 0; i < launch->resident.count; i++) {
      all_spin &= run_block(launch, launch->resident.at[i], TURN_INSTRUCTIONS, TURN_INSTRUCTIONS);
    }
    bool made_progress = retire_blocks(launch);
    if (all_spin && (signals == launch->signals || --patience == 0)) {
      patience = ROUNDS_BETWEEN_ADMISSIONS;
      // Doubling spares a grid-wide barrier a round for each block.
      for (uint32_t more = launch->resident.count; more > 0; more--) {
        made_progress |= admit_block(launch, limit);
      }
    }
    watch_round(launch, made_progress);
  }
}

static void run_random_warp(Launch *launch, Block *block) {
  unsigned start = (unsigned)(random_next() % launch->warp_count);
  for (unsigned i = 0; i < launch->warp_count; i++) {
    Warp *warp = &block->warps[(start + i) % launch->warp_count];
    if (warp_can_run(warp)) {
      uint64_t longest = 1ULL << random_next() % HOSTILE_TURN_BITS;
      warp_run(warp, 1 + random_next() % longest);
      return;
    }
  }
  fault_stuck(block);
}

static void run_hostile(Launch *launch) {
  uint64_t limit =
      HOSTILE_MIN_BLOCKS + random_next() % (HOSTILE_MAX_BLOCKS - HOSTILE_MIN_BLOCKS + 1);
  while (admit_block(launch, limit) || launch->resident.count > 0) {
    for (uint32_t i = 0; i < launch->resident.count; i++) {
      Block *block = launch->resident.at[random_next() % launch->resident.count];
      for (uint32_t turn = 0; turn < block->pace && block->live_threads > 0; turn++) {
        run_random_warp(launch, block);
      }
    }
    watch_round(launch, retire_blocks(launch));
  }
}

static void run_until_fault(Launch *launch, void (*schedule)(Launch *)) {
  if (setjmp(launch->on_fault) == 0) {
    schedule(launch);
  }
}

static void launch_free(Launch *launch) {
  for (uint32_t i = 0; i < launch->resident.count; i++) {
    forget_shared_history(launch->resident.at[i]);
  }
  for (uint32_t i = 0; i < launch->spare.count; i++) {
    forget_shared_history(launch->spare.at[i]);
  }
  forget_global_history(launch);
  order_free(launch->order);
  free((void *)launch->resident.at);
  free((void *)launch->spare.at);
  arena_free(&launch->storage);
  free(launch->watchdog.seen);
  free(launch);
}

static Launch *run_with(const LaunchRequest *request, uint64_t serial, void (*schedule)(Launch *)) {
  Launch *launch = allocate_zeroed(1, sizeof *launch);
  launch->request = *request;
  launch->kernel = request->kernel;
  launch->serial = serial;
  launch->block_threads = (uint32_t)volume(request->threads);
  launch->warp_count = (launch->block_threads + WARP_SIZE - 1) / WARP_SIZE;
  launch->parameters.kind = REGION_PARAMETERS;
  launch->parameters.size = launch->parameters.reach = request->kernel->entry->parameter_bytes;
  launch->parameters.bytes = request->parameters;
  launch->order = settings.check ? order_create() : NULL;
  launch->tallies = profile_launch(launch);
  if (!settings.is_dry) {
    run_until_fault(launch, schedule);
  }
  return launch;
}

static Launch *run_untimed(const LaunchRequest *request, uint64_t serial) {
  return run_with(request, serial, settings.hostile ? run_hostile : run_in_order);
}

// Timing must change no result and no count. So a run by the clock, which has no checks, is undone
// and done again without it, unless that cannot make a difference.
static Launch *run_and_estimate(const LaunchRequest *request, uint64_t serial) {
  Settings wanted = settings;
  settings.check = settings.hostile = false;
  settings.profile_path = NULL;
  Launch *timed = run_with(request, serial, run_timed);
  settings = wanted;
  bool is_observed = settings.check || settings.hostile || settings.profile_path;
  bool repeats = timed->depends_on_schedule || is_observed || timed->result != CUDA_SUCCESS;
  journal_close(&timed->journal, repeats);
  if (!repeats) {
    return timed;
  }
  Launch *launch = run_untimed(request, serial);
  launch->estimate = timed->estimate;
  // A fault that only the clock's schedule brings out is a fault all the same.
  bool only_timed_fails = timed->result != CUDA_SUCCESS && launch->result == CUDA_SUCCESS;
  launch_free(only_timed_fails ? launch : timed);
  return only_timed_fails ? timed : launch;
}

CUresult run_launch(const LaunchRequest *request) {
  static uint64_t launches;
  // The host may run with another rounding mode, or with subnormal numbers flushed.
  fenv_t host_environment;
  fegetenv(&host_environment);
  fesetenv(FE_DFL_ENV);
  Launch *launch = (settings.timing ? run_and_estimate : run_untimed)(request, ++launches);
  fesetenv(&host_environment);

  stats_add_launch(request->kernel->entry->name, volume(request->grid), launch->block_threads,
                   launch->counters, launch->estimate);
  CUresult result = launch->result;
  if (result != CUDA_SUCCESS) {
    report("%s", launch->fault);
  }
  launch_free(launch);
  return result;
}
