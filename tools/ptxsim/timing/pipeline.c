// When each instruction of a warp issues, and when its result is ready.
//
// A GPU issues in order, but in the order that ptxas chose and not that of the PTX. Here each
// stretch between two boundaries, such as a branch or a barrier, gets the best order there is: an
// instruction issues as soon as its operands are ready. So loads rise to the start of their
// stretch, but not past a store that may alias them, and no more are in flight than there are
// registers for.
#include "timing/model.h"

// How far a warp may run ahead of the clock. An access that other blocks can observe must happen
// at about its own time, since the order in which warps run decides what they see.
static const Cycles HORIZON = 128;
static const Cycles OBSERVED_HORIZON = 32;

void clock_restart(WarpClock *clock, Cycles at) {
  clock->start = clock->end = at;
  clock->longest_stretch = 0;
  clock->has_waited = clock->has_relayed = false;
}

void clock_hold(WarpClock *clock, Cycles until, Stall stall) {
  until = later(until, clock->end);
  Cycles length = until - clock->start;
  clock->warp->launch->timing->stalls[stall] += length;
  if (length > clock->longest_stretch) {
    clock->longest_stretch = length;
    clock->stall = stall;
  }
  clock->start = clock->end = until;
  clock->trips = 0;
}

static void end_stretch(WarpClock *clock, const Price *price, Cycles until) {
  bool awaited_load = clock->loaded > clock->start && clock->loaded <= until;
  Stall stall = awaited_load ? STALL_MEMORY : STALL_INSTRUCTIONS;
  clock_hold(clock, until, price->is_waiting ? STALL_OTHER_THREADS : stall);
}

static Cycles operands_ready(const WarpClock *clock, const Instruction *instruction) {
  Cycles at = clock->ready[instruction->guard];
  for (unsigned i = 0; i < instruction->source_count; i++) {
    Operand source = instruction->sources[i];
    at = later(at, clock->ready[source > 0 ? source : 0]);
  }
  return at;
}

// Other lanes may still be waiting for what another instruction gave the same register.
static void set_results(WarpClock *clock, const Instruction *instruction, Lanes lanes, Cycles at) {
  bool replaces = lanes == clock->warp->live || has_flag(instruction, FLAG_SOLE_WRITE);
  for (unsigned i = 0; i < instruction->result_count; i++) {
    Cycles *ready = &clock->ready[instruction->results[i]];
    *ready = replaces ? at : later(*ready, at);
  }
}

static uint32_t first_source(const Warp *warp, const Instruction *instruction, Lanes lanes) {
  return (uint32_t)operand_value(warp, instruction->sources[0])->lane[first_lane(lanes)];
}

// When all groups of asynchronous copies have arrived, but for the latest few.
static Cycles copies_arrive(const WarpClock *clock, const Instruction *wait, Lanes lanes) {
  if (wait->source_count == 0) {
    return clock->copied;
  }
  uint32_t pending = first_source(clock->warp, wait, lanes);
  bool is_known = pending < smaller(clock->copy_groups, MAX_COPY_GROUPS);
  return is_known ? clock->group_copied[(clock->copy_groups - 1 - pending) % MAX_COPY_GROUPS] : 0;
}

static void pass_boundary(WarpClock *clock, const Instruction *instruction, const Price *price,
                          Lanes lanes) {
  Cycles until = clock->end + price->latency;
  switch (lanes != 0 ? instruction->opcode : OP_NOP) {
  case OP_BARRIER:
    until = later(until, clock->order[CLASS_SHARED].settled - SHARED_LATENCY);
    break;
  case OP_FENCE:
    end_stretch(clock, price, until);
    clock_hold(clock, after_fence(clock, instruction), STALL_OTHER_THREADS);
    if (instruction->scope == SCOPE_DEVICE && has_flag(instruction, FLAG_ACQUIRE)) {
      clock->multiprocessor->invalidated = gpu.now;
    }
    return;
  case OP_SLEEP:
    until += first_source(clock->warp, instruction, lanes) * CYCLES_PER_NS;
    clock_hold(clock, until, STALL_OTHER_THREADS);
    return;
  case OP_COMMIT_COPIES:
    clock->group_copied[clock->copy_groups++ % MAX_COPY_GROUPS] = clock->copied;
    break;
  case OP_WAIT_FOR_COPIES:
    clock->loaded = copies_arrive(clock, instruction, lanes);
    until = later(until, clock->loaded);
    break;
  default:
    break;
  }
  end_stretch(clock, price, until);
}

// A match makes a pass for each distinct value.
static Cycles further_passes(const Warp *warp, const Instruction *instruction, Lanes lanes) {
  if (instruction->opcode != OP_MATCH || lanes == 0) {
    return 0;
  }
  const Register *values = operand_value(warp, instruction->sources[0]);
  return (count_distinct(values, low_bits(type_bits(instruction->type)), lanes) - 1) *
         MATCH_INTERVAL;
}

// Returns when the result is ready.
static Cycles issue(WarpClock *clock, const Instruction *instruction, const Price *price,
                    Lanes lanes, Cycles at) {
  at = occupy(clock, &clock->scheduler->issue, at, price->slots, 0);
  Cycles extra = 0;
  if (price->pipe == PIPE_SHARED) {
    extra = further_passes(clock->warp, instruction, lanes);
    at = occupy_shared_pipe(clock, at, price->interval + extra);
  } else if (price->pipe != PIPE_NONE) {
    Cycles interval = price->interval;
    at = occupy(clock, &clock->scheduler->pipes[price->pipe], at, interval, interval);
  }
  clock->issue = at;
  clock->end = later(clock->end, at + price->slots);
  return at + price->latency + extra;
}

static bool must_wait(const WarpClock *clock, const Instruction *instruction, const Price *price,
                      Cycles at) {
  if (price->role != ROLE_ACCESS || alias_class(instruction) != CLASS_GLOBAL) {
    return at > later(gpu.now, clock->scheduler->issue.free_at) + HORIZON;
  }
  return at > gpu.now + (instruction->scope == SCOPE_NONE ? 2 * HORIZON : OBSERVED_HORIZON);
}

// With the clock stopped, an instruction only adds to how busy its pipes are.
static void tally(WarpClock *clock, const Price *price) {
  Scheduler *scheduler = clock->scheduler;
  scheduler->issue.busy += price->slots;
  (price->pipe == PIPE_SHARED ? &clock->multiprocessor->shared_pipe
                              : &scheduler->pipes[price->pipe])
      ->busy += price->interval;
}

static bool advance(WarpClock *clock, const Instruction *instruction, const Price *price,
                    Lanes lanes) {
  Cycles at = operands_ready(clock, instruction);
  if (price->role == ROLE_FOLDED) {
    occupy(clock, &clock->scheduler->issue, at, price->slots, 0);
    set_results(clock, instruction, lanes, at);
    return true;
  }
  if (price->role == ROLE_PREDICATE) {
    clock->predicate = at;
    return true;
  }
  if (price->role == ROLE_UNROLLED_EXIT && clock->trips + 1 < UNROLLED_TRIPS) {
    clock->trips++;
    return true;
  }
  if (is_deferred(instruction)) {
    clock->copied = later(clock->copied, at);
    return true;
  }
  at = later(at, price->is_predicated ? later(clock->start, clock->predicate) : clock->start);
  if (price->role == ROLE_ACCESS && lanes != 0) {
    at = order_access(clock, instruction, price, at);
  }
  if (must_wait(clock, instruction, price, at)) {
    clock->wake = at;
    return false;
  }
  Cycles ready = issue(clock, instruction, price, lanes, at);
  set_results(clock, instruction, lanes, ready);
  if (price->role == ROLE_BOUNDARY || price->role == ROLE_UNROLLED_EXIT) {
    pass_boundary(clock, instruction, price, lanes);
  } else if (price->role == ROLE_SUBROUTINE) {
    end_stretch(clock, price, ready);
  }
  return true;
}

bool time_instruction(Warp *warp, const Instruction *instruction, Lanes lanes) {
  WarpClock *clock = warp->clock;
  Timing *timing = warp->launch->timing;
  const Price *price = &timing->prices[pc_of(warp, instruction)];
  if (gpu.is_skipping) {
    tally(clock, price);
  } else if (!advance(clock, instruction, price, lanes)) {
    return false;
  } else if (price->spills > 0) {
    occupy_shared_pipe(clock, gpu.now, price->spills);
  }
  timing->progress.steps++;
  timing->progress.waiting += price->is_waiting;
  return true;
}
