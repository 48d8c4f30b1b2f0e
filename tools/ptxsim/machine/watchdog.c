// Notices when lanes spin, and when a launch can never end or has run for too long.
//
// A path spins if two iterations of a loop in a row read the same volatile, relaxed or atomic
// values and write the same data. Being wrong about that only costs a turn.
//
// A deadlock is reported only on strong evidence. When no block has ended for a while, the state of
// a lane is hashed whenever it writes memory or goes round a loop. If every warp that can run has
// looped many times since any lane was last in a new state, nothing will ever change.
#include "machine/machine.h"

#include <stdlib.h>

enum {
  MAX_POLLING_LOOPS = 1024, // A loop that polls yields this often, whatever it reads.
  IDLE_ROUNDS = 64,
  HOSTILE_IDLE_ROUNDS = 4096,
  SEEN_BITS = 1 << 28,
  NOVELTIES_PER_WARP = 128, // More than this, and the launch is just busy.
  STALE_LOOPS = 128,
};

static uint64_t hash_lane(const Warp *warp, uint32_t pc, unsigned lane) {
  uint64_t hash = mix(mix(warp->block->serial, warp->index * WARP_SIZE + lane), pc);
  for (uint32_t slot = 1; slot < warp->launch->kernel->slot_count; slot++) {
    hash = mix(hash, warp->registers[slot].lane[lane]);
  }
  return hash;
}

static void stop_watching(Watchdog *watchdog) {
  free(watchdog->seen);
  watchdog->seen = NULL;
  watchdog->idle_rounds = 0;
}

// Returns whether all the lanes are in states that they have been in before.
static bool observe(const Warp *warp, uint32_t pc, Lanes lanes) {
  Launch *launch = warp->launch;
  Watchdog *watchdog = &launch->watchdog;
  bool is_stale = true;
  for (Lanes rest = lanes; rest; rest &= rest - 1) {
    uint64_t bit = hash_lane(warp, pc, first_lane(rest)) % SEEN_BITS;
    is_stale &= watchdog->seen[bit / 64] >> bit % 64 & 1;
    watchdog->seen[bit / 64] |= 1ULL << bit % 64;
  }
  if (is_stale) {
    return true;
  }
  watchdog->epoch++;
  uint64_t warps = (uint64_t)launch->resident.count * launch->warp_count;
  if (++watchdog->novelties > NOVELTIES_PER_WARP * warps) {
    stop_watching(watchdog);
    watchdog->false_starts++;
  }
  return false;
}

void watch_write(const Access *access, Lanes lanes, uint64_t sample) {
  Warp *warp = access->warp;
  warp->trace = mix(warp->trace, sample + access->offsets.lane[first_lane(lanes)]);
  if (access->instruction->scope != SCOPE_NONE) {
    warp->has_signalled = true;
    warp->launch->signals++;
  }
  if (warp->launch->watchdog.seen) {
    observe(warp, pc_of(warp, access->instruction), lanes);
  }
}

bool is_spinning(Warp *warp, Path path) {
  const Watchdog *watchdog = &warp->launch->watchdog;
  if (watchdog->seen && observe(warp, path.pc, path.lanes)) {
    warp->stale_loops = warp->stale_since == watchdog->epoch ? warp->stale_loops + 1 : 1;
    warp->stale_since = watchdog->epoch;
  }
  if (!warp->has_polled) {
    return false;
  }
  bool repeats = warp->trace == warp->previous_trace;
  warp->previous_trace = warp->trace;
  warp->trace = 0;
  warp->has_polled = false;
  return repeats || ++warp->polling_loops % MAX_POLLING_LOOPS == 0;
}

// Returns a warp that loops for ever if all that can run do, and otherwise null.
static Warp *find_hopeless_warp(const Launch *launch) {
  Warp *found = NULL;
  for (uint32_t i = 0; i < launch->resident.count; i++) {
    for (unsigned k = 0; k < launch->warp_count; k++) {
      Warp *warp = &launch->resident.at[i]->warps[k];
      if (!warp_can_run(warp)) {
        continue;
      }
      if (warp->stale_since != launch->watchdog.epoch ||
          warp->stale_loops < (uint64_t)STALE_LOOPS * warp->path_count) {
        return NULL;
      }
      found = found ? found : warp;
    }
  }
  return found;
}

_Noreturn static void fault_deadlock(const Warp *warp) {
  const Launch *launch = warp->launch;
  const Path *path = warp->paths;
  while (path->state != PATH_READY && path->state != PATH_SPINNING) {
    path++;
  }
  bool has_waiting_blocks = launch->blocks_started < volume(launch->request.grid);
  fault(warp, instruction_at(warp, path->pc), first_lane(path->lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
        "deadlock: this thread loops, and no running thread can release it%s",
        has_waiting_blocks ? "; it may be waiting for a block that has not started" : "");
}

void watch_span(Warp *warp, Path path) {
  if (stats_span() + warp->issued > settings.span_limit) {
    warp->launch->counters.span_instructions = warp->issued;
    fault(warp, instruction_at(warp, path.pc), first_lane(path.lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
          "the span has passed PTXSIM_SPAN_LIMIT");
  }
}

void watch_instructions(Warp *warp, Path path) {
  uint64_t of_ended_blocks = stats_instructions() + warp->launch->counters.warp_instructions;
  if (of_ended_blocks + warp->issued > settings.instruction_limit) {
    fault(warp, instruction_at(warp, path.pc), first_lane(path.lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
          "the instructions have passed PTXSIM_INSTRUCTION_LIMIT");
  }
}

void watch_round(Launch *launch, bool made_progress) {
  Watchdog *watchdog = &launch->watchdog;
  if (made_progress) {
    stop_watching(watchdog);
    return;
  }
  if (watchdog->seen) {
    const Warp *warp = find_hopeless_warp(launch);
    if (warp) {
      fault_deadlock(warp);
    }
    return;
  }
  // Watching is slow, so a launch that turned out to be busy is left alone for longer.
  uint64_t patience = settings.hostile ? HOSTILE_IDLE_ROUNDS : IDLE_ROUNDS;
  if (++watchdog->idle_rounds >= patience * (1 + watchdog->false_starts)) {
    watchdog->seen = allocate_zeroed(SEEN_BITS / 64, sizeof(uint64_t));
    watchdog->novelties = 0;
    watchdog->epoch++;
  }
}

// No warp of the block can run. A wait within a warp is the likelier cause, so that is sought
// first.
void fault_stuck(Block *block) {
  const Warp *waiter = block->warps;
  for (unsigned i = block->warps->launch->warp_count; i-- > 0;) {
    const Warp *warp = &block->warps[i];
    waiter = warp->path_count > 0 ? warp : waiter;
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
      unsigned lane = first_lane(path->lanes);
      if (path->state == PATH_AT_COLLECTIVE) {
        fault(warp, instruction_at(warp, path->pc), lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "wrong .sync mask: 0x%08x names lanes that never arrive with that mask",
              warp->exchange->members[lane]);
      }
    }
  }
  fault(waiter, instruction_at(waiter, waiter->paths[0].pc), first_lane(waiter->paths[0].lanes),
        CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock: this barrier waits for threads that never reach it");
}
