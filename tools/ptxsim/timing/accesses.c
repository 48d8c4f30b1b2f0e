// When a warp's loads, stores and atomics may issue, and when they complete.
#include "timing/model.h"

static unsigned load_words(const Instruction *instruction) {
  bool fills_registers = instruction->opcode == OP_LD && !has_flag(instruction, FLAG_ASYNC) &&
                         alias_class(instruction) == CLASS_GLOBAL;
  return fills_registers ? (unsigned)larger(access_bytes(instruction) / sizeof(uint32_t), 1) : 0;
}

// A fence waits for the warp's accesses so far, and then makes a trip to the L2 of its own.
Cycles after_fence(const WarpClock *clock, const Instruction *instruction) {
  Cycles at = later(clock->end, clock->order[CLASS_SHARED].settled);
  if (instruction->scope != SCOPE_DEVICE) {
    return at + BARRIER_LATENCY;
  }
  return later(at, clock->order[CLASS_GLOBAL].settled) + FENCE_LATENCY;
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

Cycles order_access(WarpClock *clock, const Instruction *instruction, const Price *price,
                    Cycles at) {
  AliasClass class = alias_class(instruction);
  if (instruction->scope == SCOPE_DEVICE && class == CLASS_GLOBAL) {
    await_relay(clock, instruction, price);
    at = later(at, clock->start);
  }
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
  unsigned passes = (unsigned)larger(traffic->passes, price->joined_words / 2);
  return pass_shared_pipe(clock, price->is_joined ? 0 : passes) + SHARED_LATENCY;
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
