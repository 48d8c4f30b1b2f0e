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

static Progress progress_between(Progress start, Progress end) {
  return (Progress){end.time - start.time, end.steps - start.steps, end.waiting - start.waiting,
                    end.lines - start.lines, end.blocks - start.blocks};
}

static Progress progress_now(const Timing *timing) {
  Progress now = timing->progress;
  now.time = gpu.now;
  return now;
}

// How far a launch has come, and how long each resource has been busy.
typedef struct {
  Progress progress;
  Cycles pipes[PIPE_SHARED + 1]; // On average over the multiprocessors. Issue is PIPE_NONE.
  Cycles slices[L2_SLICES];
  Cycles dram, line;
} Reading;

static Reading take_reading(const Timing *timing) {
  Reading reading = {progress_now(timing), .dram = gpu.dram_busy, .line = gpu.line_busy};
  unsigned count = (unsigned)smaller(timing->launch->resident.count, MULTIPROCESSORS);
  for (unsigned i = 0; i < count; i++) {
    reading.pipes[PIPE_SHARED] += gpu.multiprocessors[i].shared_pipe.busy / count;
    for (unsigned k = 0; k < SCHEDULERS; k++) {
      const Scheduler *scheduler = &gpu.multiprocessors[i].schedulers[k];
      for (unsigned pipe = PIPE_NONE; pipe < PIPE_SHARED; pipe++) {
        const Server *server = pipe == PIPE_NONE ? &scheduler->issue : &scheduler->pipes[pipe];
        reading.pipes[pipe] += server->busy / (count * SCHEDULERS);
      }
    }
  }
  for (unsigned i = 0; i < L2_SLICES; i++) {
    reading.slices[i] = gpu.slices[i].busy;
  }
  return reading;
}

// The part of a launch between two readings.
typedef struct {
  Progress progress;
  Cycles hot_spot; // How long the busiest slice or line of the L2 was busy,
  Cycles least;    // and the busiest resource of any kind.
} Piece;

static Cycles greatest_rise(const Cycles *start, const Cycles *end, size_t count) {
  Cycles most = 0;
  for (size_t i = 0; i < count; i++) {
    most = later(most, end[i] - start[i]);
  }
  return most;
}

static Piece piece_between(const Reading *start, const Reading *end) {
  Cycles slice = greatest_rise(start->slices, end->slices, L2_SLICES);
  Cycles pipe = greatest_rise(start->pipes, end->pipes, COUNT_OF(end->pipes));
  Cycles hot_spot = later(slice, end->line - start->line);
  return (Piece){progress_between(start->progress, end->progress), hot_spot,
                 later(later(hot_spot, pipe), end->dram - start->dram)};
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
static bool is_enough(const Timing *timing, Progress start, uint64_t steps) {
  Progress sample = progress_between(start, progress_now(timing));
  bool has_wave = sample.blocks >= timing->launch->resident.count || blocks_left(timing) == 0;
  return (sample.steps >= steps && sample.time >= SAMPLE_CYCLES && has_wave) ||
         sample.waiting >= larger(steps, MAX_SAMPLE_WAITING);
}

static Piece run_sample(Timing *timing) {
  const Launch *launch = timing->launch;
  Reading start = take_reading(timing);
  uint64_t steps = larger(SAMPLE_STEPS, work_of(start.progress) / SAMPLE_SHARE);
  uint64_t round = (uint64_t)WATCHED_STEPS * launch->warp_count * launch->resident.count;
  uint64_t round_end = watched_steps(timing) + round;
  while (timing->live_blocks > 0 && !is_enough(timing, start.progress, steps)) {
    run_next_warp(timing);
    if (watched_steps(timing) >= round_end) {
      round_end += round;
      watch(timing);
    }
  }
  timing->timed += gpu.now - start.progress.time;
  Reading end = take_reading(timing);
  return piece_between(&start, &end);
}

static int compare_serials(const void *first, const void *second) {
  uint64_t one = (*(Block *const *)first)->serial;
  uint64_t other = (*(Block *const *)second)->serial;
  return (one > other) - (one < other);
}

// The oldest block goes first, since the others may depend on it. While blocks are left, a turn is
// long enough for a usual one to finish.
static void run_round(Timing *timing) {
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
}

static bool is_near(double one, double other) {
  return one < 1.25 * other && other < 1.25 * one;
}

static double lines_per_step(Piece piece) {
  return ((double)piece.progress.lines + 1) / ((double)work_of(piece.progress) + 1) + 1e-3;
}

static Cycles time_at_rate(Piece piece, Piece sample) {
  return sample.progress.time * (double)work_of(piece.progress) / (double)work_of(sample.progress);
}

// A hot spot that is busy for less than half of the time holds nothing up, so all such are equal.
static double hot_share(Piece piece, Piece sample) {
  return later(piece.hot_spot / (time_at_rate(piece, sample) + 1), 0.5);
}

// Work is of the sample's kind if it accesses about as much memory for each instruction, and crowds
// into one place about as much.
static bool is_alike(Piece piece, Piece sample) {
  return is_near(lines_per_step(piece), lines_per_step(sample)) &&
         is_near(hot_share(piece, sample), hot_share(sample, sample));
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

// Skipped work goes at the sample's rate, but no faster than its busiest resource allows.
static Cycles skipped_time(const Reading *start, const Reading *end, Piece sample) {
  Piece skipped = piece_between(start, end);
  return later(time_at_rate(skipped, sample), skipped.least);
}

static void skip_ahead(Timing *timing, Piece sample, uint32_t sampled_warps) {
  Reading start = take_reading(timing);
  Reading alike = start; // After the last round that was of the sample's kind.
  Reading end = start;
  uint64_t last_work = work_of(start.progress) + SKIPPED_SAMPLES * work_of(sample.progress);
  bool had_blocks_left = blocks_left(timing) > 0;
  gpu.is_skipping = true;
  for (unsigned rounds = 0;
       work_of(end.progress) <= last_work && is_steady(timing, sampled_warps, had_blocks_left);
       rounds++) {
    run_round(timing);
    end = take_reading(timing);
    // The first round only finishes blocks that were under way, so it is like no other.
    if (!is_alike(piece_between(&alike, &end), sample) && (rounds > 0 || !had_blocks_left)) {
      break;
    }
    alike = end;
  }
  gpu.is_skipping = false;
  if (end.progress.steps > start.progress.steps) {
    Cycles time = skipped_time(&start, &alike, sample) + skipped_time(&alike, &end, sample);
    gpu.now = later(gpu.now + time, gpu.drained - STORE_QUEUE);
    resume_clock(timing);
  }
}

void run_sampled(Timing *timing) {
  while (timing->live_blocks > 0) {
    run_sample(timing);
    uint32_t warps = live_warps(timing->launch);
    Piece sample = run_sample(timing);
    if (timing->live_blocks > 0 && work_of(sample.progress) > 0) {
      skip_ahead(timing, sample, warps);
    }
  }
}
