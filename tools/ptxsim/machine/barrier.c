// The barriers of a block, and the exit of threads, which may complete one.
#include "check/check.h"
#include "timing/timing.h"

#include <string.h>

static uint64_t reduced_value(const Barrier *barrier, const Instruction *instruction) {
  switch (instruction->mode) {
  case MODE_AND:
    return barrier->false_count == 0;
  case MODE_OR:
    return barrier->true_count != 0;
  default:
    return barrier->true_count;
  }
}

static void deliver_reduction(Warp *warp, const Barrier *barrier, const Path *path) {
  const Instruction *instruction = instruction_at(warp, path->pc);
  if (instruction->result_count == 0) {
    return;
  }
  Register value;
  Register taint;
  for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
    value.lane[lane] = reduced_value(barrier, instruction);
    taint.lane[lane] = barrier->is_tainted ? UINT64_MAX : 0;
  }
  write_register(warp, instruction->results[0], &value, path->lanes);
  if (settings.check) {
    write_taint(warp, instruction->results[0], &taint, instruction->result_bits, path->lanes);
  }
}

// A thread may return early, and a barrier then does not wait for it. One that instead went round
// the barrier and on to the code after it shows that the barrier is in divergent code.
static void check_bypassed(Warp *warp, const Barrier *barrier) {
  uint32_t cleared = 0;
  for (Lanes rest = warp->present & ~warp->live; rest; rest &= rest - 1) {
    uint32_t pc = warp->last_access[first_lane(rest)];
    if (pc > barrier->pc && pc != cleared &&
        leads_to(&warp->launch->kernel->code, barrier->pc, pc)) {
      fault(warp, instruction_at(warp, barrier->pc), first_lane(rest),
            CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "divergent barrier: this thread went round it to line %u while others waited",
            instruction_at(warp, pc)->line);
    }
    cleared = pc;
  }
}

static void release_warp(Warp *warp, const Barrier *barrier) {
  if (settings.check) {
    if (barrier->is_aligned && barrier->expected == 0) {
      check_bypassed(warp, barrier);
    }
    memset(warp->last_access, 0, sizeof warp->last_access);
  }
  for (unsigned i = 0; i < warp->path_count; i++) {
    Path *path = &warp->paths[i];
    if (path->state == PATH_AT_BARRIER && (path->lanes & barrier->waiting[warp->index])) {
      deliver_reduction(warp, barrier, path);
      path->state = PATH_READY;
      path->pc++;
    }
  }
}

// With a thread count, a warp counts as 32 threads once all its remaining lanes have arrived.
static bool is_complete(const Block *block, const Barrier *barrier) {
  if (barrier->expected == 0) {
    return barrier->arrived == block->live_threads;
  }
  uint32_t threads = 0;
  uint32_t waiting = 0;
  for (unsigned i = 0; i < block->warps->launch->warp_count; i++) {
    Lanes arrived = barrier->waiting[i] | barrier->passed[i];
    threads += arrived != 0 && (block->warps[i].live & ~arrived) == 0 ? WARP_SIZE : 0;
    waiting += count_lanes(barrier->waiting[i]);
  }
  bool others_exited =
      waiting == block->live_threads && waiting < block->warps->launch->block_threads;
  return threads >= barrier->expected || others_exited;
}

static void release_if_complete(Block *block, Barrier *barrier) {
  if (barrier->arrived == 0 || !is_complete(block, barrier)) {
    return;
  }
  if (settings.check) {
    order_barrier(block, barrier);
  }
  if (block->warps->clock) {
    time_barrier(block, barrier);
  }
  for (unsigned i = 0; i < block->warps->launch->warp_count; i++) {
    release_warp(&block->warps[i], barrier);
  }
  *barrier = (Barrier){0};
}

// All threads must reach an aligned barrier at one instruction. With a thread count that holds
// only within a warp, since warps with different jobs meet at such barriers.
static void check_convergence(Warp *warp, const Instruction *instruction, const Barrier *barrier,
                              Lanes lanes) {
  uint32_t pc = pc_of(warp, instruction);
  uint32_t other = barrier->arrived > 0 && barrier->expected == 0 ? barrier->pc : pc;
  for (unsigned i = 0; i < warp->path_count; i++) {
    if (warp->paths[i].state == PATH_AT_BARRIER && warp->paths[i].pc != pc) {
      other = warp->paths[i].pc;
    }
  }
  if (other != pc) {
    fault(warp, instruction, first_lane(lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
          "divergent barrier: other threads wait at line %u", instruction_at(warp, other)->line);
  }
}

static void count_votes(Warp *warp, const Instruction *instruction, Barrier *barrier, Lanes lanes) {
  Operand predicate = instruction->sources[instruction->source_count - 1];
  Lanes ayes = true_lanes(operand_value(warp, predicate));
  barrier->true_count += count_lanes(lanes & ayes);
  barrier->false_count += count_lanes(lanes & ~ayes);
  barrier->is_tainted |= settings.check && (tainted_lanes(warp, predicate) & lanes) != 0;
}

void execute_barrier(Warp *warp, const Instruction *instruction, Lanes lanes) {
  unsigned lane = first_lane(lanes);
  bool reduces = instruction->result_count > 0;
  bool has_count = instruction->source_count == 2 + reduces;
  uint32_t name = (uint32_t)operand_value(warp, instruction->sources[0])->lane[lane];
  uint32_t count = (uint32_t)operand_value(warp, instruction->sources[1])->lane[lane];
  if (name >= BARRIER_COUNT || (has_count && count % WARP_SIZE != 0)) {
    fault(warp, instruction, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
          "a barrier needs a number below 16, and a thread count that is a multiple of 32");
  }
  Barrier *barrier = &warp->block->barriers[name];
  barrier->is_aligned = has_flag(instruction, FLAG_ALIGNED);
  if (settings.check && barrier->is_aligned) {
    check_convergence(warp, instruction, barrier, lanes);
  }
  barrier->pc = pc_of(warp, instruction);
  barrier->expected = has_count ? count : 0;
  barrier->arrived += count_lanes(lanes);
  if (reduces) {
    count_votes(warp, instruction, barrier, lanes);
  }
  if (has_flag(instruction, FLAG_ARRIVE)) {
    barrier->passed[warp->index] |= lanes;
    if (settings.check) {
      order_arrive(warp, barrier, lanes);
    }
    path_add(warp, (Path){barrier->pc + 1, lanes, PATH_READY});
  } else {
    barrier->waiting[warp->index] |= lanes;
    path_add(warp, (Path){barrier->pc, lanes, PATH_AT_BARRIER});
  }
  release_if_complete(warp->block, barrier);
}

void exit_lanes(Warp *warp, Lanes lanes) {
  Block *block = warp->block;
  warp->live &= ~lanes;
  block->live_threads -= count_lanes(lanes);
  resolve_collectives(warp);
  for (unsigned i = 0; i < BARRIER_COUNT; i++) {
    release_if_complete(block, &block->barriers[i]);
  }
}
