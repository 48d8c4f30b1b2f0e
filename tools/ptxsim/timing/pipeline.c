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

// Returns when an instruction gets its turn. One that has risen to a time before the clock's is not
// held up, but the end of its stretch still is, by all but the `slack` that a queue takes up.
static Cycles occupy(WarpClock *clock, Server *server, Cycles at, Cycles service, Cycles slack) {
  Cycles turn = take_turn(server, gpu.now, service);
  clock->end = later(clock->end, server->free_at - slack);
  return at < gpu.now ? at : later(at, turn);
}

static Cycles occupy_shared_pipe(WarpClock *clock, Cycles at, Cycles service) {
  return occupy(clock, &clock->multiprocessor->shared_pipe, at, service, ACCESS_QUEUE);
}

static unsigned load_words(const Instruction *instruction) {
  bool fills_registers = instruction->opcode == OP_LD && !has_flag(instruction, FLAG_ASYNC) &&
                         alias_class(instruction) == CLASS_GLOBAL;
  return fills_registers ? (unsigned)larger(access_bytes(instruction) / sizeof(uint32_t), 1) : 0;
}

// A fence waits for the warp's accesses so far, and then makes a trip to the L2 of its own.
static Cycles after_fence(const WarpClock *clock, const Instruction *instruction) {
  Cycles at = later(clock->end, clock->order[CLASS_SHARED].settled);
  if (instruction->scope != SCOPE_DEVICE) {
    return at + BARRIER_LATENCY;
  }
  return later(at, clock->order[CLASS_GLOBAL].settled) + FENCE_LATENCY;
}

static Cycles access_may_issue(const WarpClock *clock, const Instruction *instruction,
                               const Price *price, Cycles at) {
  AliasClass class = alias_class(instruction);
  if (has_flag(instruction, FLAG_RELEASE)) {
    return later(at, after_fence(clock, instruction));
  }
  if (instruction->opcode != OP_LD || instruction->scope != SCOPE_NONE) {
    at = later(at, clock->order[class].accessed);
  } else if (!price->passes_stores) {
    at = later(at, clock->order[class].stored);
  }
  uint32_t registers = clock->warp->launch->timing->load_registers;
  for (unsigned i = 0, place = clock->next_load; i < load_words(instruction); i++) {
    at = later(at, clock->loads[place]);
    place = place + 1 < registers ? place + 1 : 0;
  }
  return at;
}

// No look-back has been timed at much under 7 ns a tile, however small the tiles. The latencies and
// queues here do not explain that, so blocks that wait for others and then publish take turns.
static void await_relay(WarpClock *clock, const Instruction *instruction, const Price *price) {
  bool publishes = instruction->opcode == OP_ST || instruction->mode == MODE_EXCH;
  if (!publishes) {
    clock->has_waited |= price->is_waiting;
    return;
  }
  WarpClock *first = clock->warp->block->warps[0].clock;
  if (clock->has_waited && !first->has_relayed) {
    first->has_relayed = true;
    clock_hold(clock, take_turn(&gpu.relay, gpu.now, RELAY_INTERVAL), STALL_OTHER_THREADS);
  }
  clock->has_waited = false;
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

// The store of an asynchronous copy happens when its data arrive, and the warp does not wait.
static bool is_deferred(const Instruction *instruction) {
  return has_flag(instruction, FLAG_ASYNC) && instruction->opcode == OP_ST;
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
  if (price->role == ROLE_ACCESS && instruction->scope == SCOPE_DEVICE && lanes != 0 &&
      alias_class(instruction) == CLASS_GLOBAL) {
    await_relay(clock, instruction, price);
  }
  at = later(at, price->is_predicated ? later(clock->start, clock->predicate) : clock->start);
  if (price->role == ROLE_ACCESS && lanes != 0) {
    at = access_may_issue(clock, instruction, price, at);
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

// Returns when the pipe has finished the last of its passes.
static Cycles pass_shared_pipe(WarpClock *clock, Cycles passes) {
  if (gpu.is_skipping) {
    clock->multiprocessor->shared_pipe.busy += passes;
    return gpu.now;
  }
  return occupy_shared_pipe(clock, clock->issue, passes) + passes - 1;
}

// An atomic that shared memory lacks is a loop of a load and a compare-and-swap. Each trip lets
// only one of the lanes that want a word through, whichever warps they are in.
static Cycles time_retries(WarpClock *clock, const Access *access, const Traffic *traffic,
                           const Price *price) {
  unsigned trips = traffic->most_on_one_word;
  Cycles done = pass_shared_pipe(clock, traffic->passes + traffic->serial_passes + 2 * trips);
  if (gpu.is_skipping) {
    return done;
  }
  Server *words = clock->multiprocessor->contended_words;
  Server *word = &words[mix(access->warp->block->serial, traffic->busiest_word) % CONTENDED_WORDS];
  Cycles service = trips * SHARED_RETRY_LATENCY;
  done = later(done, trips > 1 ? take_turn(word, gpu.now, service) : 0) + service;
  occupy(clock, &clock->scheduler->issue, clock->issue, 4 * trips, 0);
  clock_hold(clock, done,
             trips > 1 || price->is_waiting ? STALL_OTHER_THREADS : STALL_INSTRUCTIONS);
  return done;
}

// Besides exchanges, shared memory has atomics only for 32-bit integers.
static Cycles time_shared_atomic(WarpClock *clock, const Access *access, const Traffic *traffic,
                                 const Price *price) {
  const Instruction *instruction = access->instruction;
  bool is_exchange = instruction->mode == MODE_CAS || instruction->mode == MODE_EXCH;
  if (!is_exchange && !price->is_merged &&
      (is_float(instruction->type) || instruction->element_bytes != 4)) {
    return time_retries(clock, access, traffic, price);
  }
  unsigned passes = price->is_merged ? traffic->passes : traffic->serial_passes;
  return pass_shared_pipe(clock, passes * SHARED_ATOMIC_INTERVAL) + SHARED_LATENCY;
}

static Cycles time_lines(WarpClock *clock, const Access *access, const Traffic *traffic,
                         const Price *price) {
  Timing *timing = access->warp->launch->timing;
  Cycles at = pass_shared_pipe(clock, traffic->passes);
  Completion last = {0};
  unsigned bytes = 0;
  for (unsigned i = 0; i < traffic->line_count; i++) {
    LineUse use = traffic->lines[i];
    use.passes = price->is_merged ? 1 : use.passes;
    Completion line = access_line(clock->multiprocessor, access, use, at);
    last = (Completion){later(last.done, line.done), later(last.accepted, line.accepted)};
    bytes += use.bytes;
  }
  timing->progress.lines += price->is_waiting ? 0 : traffic->line_count;
  if (gpu.is_skipping) {
    return gpu.now;
  }
  clock->end = later(clock->end, last.accepted - STORE_QUEUE);
  gpu.drained = later(gpu.drained, last.done);
  if (access->instruction->result_count > 0 && last.done > at + L1_LATENCY) {
    clock->loaded = last.done;
    timing->byte_time += bytes * (last.done - at);
  }
  return last.done;
}

static Cycles time_completion(WarpClock *clock, const Access *access, const Traffic *traffic,
                              const Price *price) {
  if (access->instruction->space == SPACE_CALL) {
    return clock->issue;
  }
  if (traffic->line_count > 0) {
    return time_lines(clock, access, traffic, price);
  }
  if (access->instruction->opcode == OP_ATOM) {
    return time_shared_atomic(clock, access, traffic, price);
  }
  return pass_shared_pipe(clock, traffic->passes) + SHARED_LATENCY;
}

void time_access(const Access *access, const Traffic *traffic) {
  const Instruction *instruction = access->instruction;
  WarpClock *clock = access->warp->clock;
  Timing *timing = access->warp->launch->timing;
  const Price *price = &timing->prices[pc_of(access->warp, instruction)];
  if (price->role != ROLE_ACCESS) {
    return;
  }
  Cycles done = time_completion(clock, access, traffic, price);
  if (gpu.is_skipping || is_deferred(instruction)) {
    return;
  }
  for (unsigned i = 0; i < instruction->result_count; i++) {
    clock->ready[instruction->results[i]] = later(clock->ready[instruction->results[i]], done);
  }
  for (unsigned i = load_words(instruction); i > 0; i--) {
    clock->loads[clock->next_load] = done;
    clock->next_load = clock->next_load + 1 < timing->load_registers ? clock->next_load + 1 : 0;
  }
  __auto_type order = &clock->order[alias_class(instruction)];
  if (!has_flag(instruction, FLAG_NC | FLAG_ASYNC)) {
    order->accessed = later(order->accessed, clock->issue);
    order->settled = later(order->settled, done);
  }
  if (instruction->opcode != OP_LD || instruction->scope != SCOPE_NONE) {
    order->stored = order->accessed;
  }
  if (has_flag(instruction, FLAG_ACQUIRE | FLAG_RELEASE)) {
    bool acquires = has_flag(instruction, FLAG_ACQUIRE);
    clock_hold(clock, acquires ? done : clock->issue, STALL_OTHER_THREADS);
    if (acquires && instruction->scope == SCOPE_DEVICE) {
      clock->multiprocessor->invalidated = gpu.now;
    }
  }
}
