// A long launch is sampled. The clock runs for a while to reach a steady state, and then for a
// while to measure how fast the work goes. Then it is stopped, the resident blocks take even turns,
// and their work is charged at the measured rate. That goes on until several times as much is done
// as was timed, or the work changes its kind, or blocks run out; and then the clock runs again.
#include "timing/model.h"

#include <stdlib.h>

enum {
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
    run_next_warp(timing);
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
  uint64_t blocks = start.blocks + (timing->live_blocks + 1) / 2;
  uint64_t usual = work_of(start) / blocks / launch->warp_count;
  uint64_t warp_turn = blocks_left(timing) > 0 ? usual + usual / 4 + 1
                                               : larger(usual / SAMPLE_SHARE, MIN_SKIPPED_TURN);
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

static uint32_t live_warps(const Launch *launch) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < launch->resident.count; i++) {
    for (unsigned k = 0; k < launch->warp_count; k++) {
      count += launch->resident.at[i]->warps[k].live != 0;
    }
  }
  return count;
}

// The rate that a sample measured holds only while the device is as full as it then was. The last
// waves are left to the clock, to see how the device drains.
static bool is_steady(const Timing *timing, uint32_t sampled_warps, bool had_blocks_left) {
  uint64_t wave = timing->launch->resident.count;
  return had_blocks_left ? blocks_left(timing) >= 2 * wave
                         : 16 * live_warps(timing->launch) > 15 * sampled_warps;
}

// How long the pipes of the multiprocessors have been busy, on average. Issue is PIPE_NONE.
typedef struct {
  Cycles busy[PIPE_SHARED + 1];
} PipeUse;

static PipeUse pipe_use(const Timing *timing) {
  PipeUse use = {0};
  unsigned count = (unsigned)smaller(timing->launch->resident.count, MULTIPROCESSORS);
  for (unsigned i = 0; i < count; i++) {
    use.busy[PIPE_SHARED] += gpu.multiprocessors[i].shared_pipe.busy / count;
    for (unsigned k = 0; k < SCHEDULERS; k++) {
      const Scheduler *scheduler = &gpu.multiprocessors[i].schedulers[k];
      for (unsigned pipe = PIPE_NONE; pipe < PIPE_SHARED; pipe++) {
        const Server *server = pipe == PIPE_NONE ? &scheduler->issue : &scheduler->pipes[pipe];
        use.busy[pipe] += server->busy / (count * SCHEDULERS);
      }
    }
  }
  return use;
}

static Cycles busiest_pipe_since(const Timing *timing, PipeUse start) {
  PipeUse now = pipe_use(timing);
  Cycles most = 0;
  for (unsigned pipe = 0; pipe < COUNT_OF(now.busy); pipe++) {
    most = later(most, now.busy[pipe] - start.busy[pipe]);
  }
  return most;
}

// Skipped work cannot go faster than the pipes, the L2, DRAM and the busiest line's atomics allow.
static void skip_ahead(Timing *timing, Progress sample, uint32_t sampled_warps) {
  Progress start = progress_now(timing);
  PipeUse pipes = pipe_use(timing);
  Cycles l2_busy = gpu.l2_busy;
  Cycles dram_busy = gpu.dram_busy;
  bool had_blocks_left = blocks_left(timing) > 0;
  gpu.is_skipping = true;
  for (unsigned rounds = 0; is_steady(timing, sampled_warps, had_blocks_left); rounds++) {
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
    Cycles least = later(by_memory, busiest_pipe_since(timing, pipes));
    gpu.now = later(gpu.now + later(by_rate, least), gpu.drained - STORE_QUEUE);
    resume_clock(timing);
  }
}

void run_sampled(Timing *timing) {
  while (timing->live_blocks > 0) {
    run_sample(timing);
    uint32_t warps = live_warps(timing->launch);
    Progress sample = run_sample(timing);
    if (timing->live_blocks > 0 && work_of(sample) > 0) {
      skip_ahead(timing, sample, warps);
    }
  }
}
