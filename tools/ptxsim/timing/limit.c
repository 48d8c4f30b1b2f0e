// Names what bounded a launch: a resource that it kept busy, or else what its warps waited for.
#include "timing/model.h"

// A resource that is busy for this share of a launch bounds it.
static const double SATURATED = 0.7;
// A launch that has fewer blocks than this for each multiprocessor, on average, leaves it idle.
static const double UNDERUSED = 0.5;

// How long each resource was busy, in the place where it was busiest.
static void find_busy(const Timing *timing, Cycles busy[LIMIT_COUNT]) {
  busy[LIMIT_DRAM] = gpu.dram_busy;
  busy[LIMIT_ATOMICS] = gpu.line_busy;
  for (unsigned i = 0; i < L2_SLICES; i++) {
    busy[LIMIT_L2] = later(busy[LIMIT_L2], gpu.slices[i].busy);
  }
  for (unsigned i = 0; i < smaller(timing->launch->resident.count, MULTIPROCESSORS); i++) {
    const Multiprocessor *multiprocessor = &gpu.multiprocessors[i];
    Cycles port = later(multiprocessor->port_in.busy, multiprocessor->port_out.busy);
    busy[LIMIT_L2] = later(busy[LIMIT_L2], port);
    busy[LIMIT_SHARED_PIPE] = later(busy[LIMIT_SHARED_PIPE], multiprocessor->shared_pipe.busy);
    for (unsigned k = 0; k < SCHEDULERS; k++) {
      const Server *pipes = multiprocessor->schedulers[k].pipes;
      Cycles integer = later(pipes[PIPE_INTEGER].busy, pipes[PIPE_MULTIPLY].busy);
      busy[LIMIT_ISSUE] = later(busy[LIMIT_ISSUE], multiprocessor->schedulers[k].issue.busy);
      busy[LIMIT_INTEGER_PIPE] = later(busy[LIMIT_INTEGER_PIPE], integer);
      busy[LIMIT_DOUBLE_PIPE] = later(busy[LIMIT_DOUBLE_PIPE], pipes[PIPE_DOUBLE].busy);
      busy[LIMIT_SPECIAL_PIPE] = later(busy[LIMIT_SPECIAL_PIPE], pipes[PIPE_SPECIAL].busy);
    }
  }
}

static size_t greatest(const Cycles *times, size_t count) {
  size_t index = 0;
  for (size_t i = 1; i < count; i++) {
    index = times[i] > times[index] ? i : index;
  }
  return index;
}

Limit find_limit(const Timing *timing, Cycles duration) {
  static const Limit by_stall[] = {
      [STALL_INSTRUCTIONS] = LIMIT_INSTRUCTION_LATENCY,
      [STALL_MEMORY] = LIMIT_MEMORY_LATENCY,
      [STALL_OTHER_THREADS] = LIMIT_OTHER_THREADS,
  };
  if (duration < HOST_SUBMIT_NS * CYCLES_PER_NS) {
    return LIMIT_LAUNCH;
  }
  Cycles busy[LIMIT_COUNT] = {0};
  find_busy(timing, busy);
  Limit busiest = (Limit)greatest(busy, LIMIT_COUNT);
  bool is_saturated = busy[busiest] >= SATURATED * (duration - BLOCK_TURNOVER - DRAM_LATENCY);
  bool is_shared = busiest == LIMIT_DRAM || busiest == LIMIT_ATOMICS;
  if (timing->block_time < UNDERUSED * duration * MULTIPROCESSORS && !(is_saturated && is_shared)) {
    return LIMIT_FEW_BLOCKS;
  }
  return is_saturated ? busiest : by_stall[greatest(timing->stalls, STALL_COUNT)];
}
