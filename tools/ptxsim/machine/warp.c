// The interpreter's main loop: runs one path of one warp, an instruction at a time for all lanes.
#include "check/check.h"
#include "machine/profile.h"
#include "timing/timing.h"

typedef enum {
  STEP_NEXT,   // The path goes on; its program counter has been moved.
  STEP_SWITCH, // The path is back among the others, or gone.
  STEP_SPIN,   // Likewise, because it spins.
  STEP_EARLY,  // Likewise, because the time of its next instruction has not come.
} Step;

static const Register lane_bits = {{
    1U << 0,  1U << 1,  1U << 2,  1U << 3,  1U << 4,  1U << 5,  1U << 6,  1U << 7,
    1U << 8,  1U << 9,  1U << 10, 1U << 11, 1U << 12, 1U << 13, 1U << 14, 1U << 15,
    1U << 16, 1U << 17, 1U << 18, 1U << 19, 1U << 20, 1U << 21, 1U << 22, 1U << 23,
    1U << 24, 1U << 25, 1U << 26, 1U << 27, 1U << 28, 1U << 29, 1U << 30, 1U << 31,
}};

VECTORISED Lanes true_lanes(const Register *predicate) {
  uint64_t lanes = 0;
  for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
    lanes |= lane_bits.lane[lane] & (0 - (predicate->lane[lane] & 1));
  }
  return (Lanes)lanes;
}

VECTORISED void write_register(Warp *warp, Operand slot, const Register *value, Lanes lanes) {
  uint64_t *target = warp->registers[slot].lane;
  if (lanes == ALL_LANES) {
    INDEPENDENT_ITERATIONS
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
      target[lane] = value->lane[lane];
    }
    return;
  }
  INDEPENDENT_ITERATIONS
  for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
    uint64_t mask = 0 - (uint64_t)((lanes & lane_bits.lane[lane]) != 0);
    target[lane] ^= (target[lane] ^ value->lane[lane]) & mask;
  }
}

VECTORISED unsigned count_distinct(const Register *values, uint64_t mask, Lanes lanes) {
  unsigned count = 0;
  for (; lanes != 0; count++) {
    uint64_t value = values->lane[first_lane(lanes)];
    uint64_t same = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
      same |= lane_bits.lane[lane] & (0 - (uint64_t)(((values->lane[lane] ^ value) & mask) == 0));
    }
    lanes &= ~(Lanes)same;
  }
  return count;
}

static void execute_compute(Warp *warp, const Instruction *instruction, Lanes lanes) {
  const Register *constants = warp->launch->kernel->constants;
  Register results[4];
  Operation operation;
  operation.instruction = instruction;
  operation.lanes = lanes;
  for (unsigned i = 0; i < COUNT_OF(operation.sources); i++) {
    Operand source = instruction->sources[i];
    operation.sources[i] = source > 0 ? &warp->registers[source] : &constants[-source];
  }
  // The lanes that have exited, or never existed, may be overwritten.
  bool is_direct = has_flag(instruction, FLAG_IN_PLACE) && lanes == warp->live;
  operation.results = is_direct ? &warp->registers[instruction->results[0]] : results;
  if (warp->tainted) {
    propagate_taint(warp, &operation);
  }
  instruction->compute(&operation);
  for (unsigned i = 0; !is_direct && i < instruction->result_count; i++) {
    write_register(warp, instruction->results[i], &results[i], lanes | ~warp->live);
  }
}

static Lanes enabled_lanes(Warp *warp, const Instruction *instruction, Lanes lanes) {
  if (!instruction->guard) {
    return lanes;
  }
  if (warp->tainted) {
    check_guard(warp, instruction, lanes);
  }
  Lanes holds = true_lanes(&warp->registers[instruction->guard]);
  return lanes & (has_flag(instruction, FLAG_GUARD_NEGATED) ? ~holds : holds);
}

// Lanes whose guard is false step over an instruction at which the others stop.
static void leave_behind(Warp *warp, const Path *path, Lanes enabled) {
  path_add(warp, (Path){path->pc + 1, path->lanes & ~enabled, PATH_READY});
}

static Step execute_branch(Warp *warp, const Instruction *instruction, Path *path, Lanes enabled) {
  Path taken = {instruction->target, enabled, PATH_READY};
  if (taken.pc <= path->pc && is_spinning(warp, taken)) {
    taken.state = PATH_SPINNING;
  } else if (enabled == path->lanes) {
    *path = taken;
    return STEP_NEXT;
  }
  leave_behind(warp, path, enabled);
  path_add(warp, taken);
  return taken.state == PATH_SPINNING ? STEP_SPIN : STEP_SWITCH;
}

// An instruction after which other lanes than before may be the ones to run.
static Step execute_waiting(Warp *warp, const Instruction *instruction, Path *path, Lanes enabled) {
  if (instruction->opcode == OP_EXIT) {
    exit_lanes(warp, enabled);
  } else if (instruction->opcode == OP_BARRIER) {
    execute_barrier(warp, instruction, enabled);
  } else if (execute_collective(warp, instruction, enabled)) {
    path->pc++;
    return STEP_NEXT;
  }
  leave_behind(warp, path, enabled);
  return STEP_SWITCH;
}

static Step execute(Warp *warp, const Instruction *instruction, Path *path, Lanes enabled) {
  switch (instruction->opcode) {
  case OP_BRA:
    return execute_branch(warp, instruction, path, enabled);
  case OP_LD:
  case OP_ST:
  case OP_ATOM:
    execute_access(warp, instruction, enabled);
    break;
  case OP_SPECIAL:
  case OP_ACTIVEMASK:
    execute_special(warp, instruction, enabled);
    break;
  case OP_FENCE:
    if (warp->order) {
      order_fence(warp, instruction, enabled);
    }
    break;
  case OP_COMMIT_COPIES:
  case OP_NOP:
  case OP_SLEEP:
  case OP_WAIT_FOR_COPIES:
    break;
  case OP_TRAP:
    fault(warp, instruction, first_lane(enabled), CUDA_ERROR_LAUNCH_FAILED, "trap");
  default:
    return execute_waiting(warp, instruction, path, enabled);
  }
  path->pc++;
  // A write that other lanes of this warp spin on lets them catch up with the writer.
  if (warp->has_spinners && instruction->scope != SCOPE_NONE && warp->has_signalled) {
    wake_spinners(warp);
    path_add(warp, *path);
    return STEP_SWITCH;
  }
  return STEP_NEXT;
}

// Runs until the path stops, or reaches lanes that are ready and should join it or go first.
static Step run_path(Warp *warp, Path path, uint64_t *budget) {
  const Instruction *code = warp->launch->kernel->code.at;
  Tally *tallies = warp->launch->tallies;
  uint32_t limit = next_ready_pc(warp);
  while (path.pc < limit && *budget > 0) {
    const Instruction *instruction = &code[path.pc];
    Lanes enabled = enabled_lanes(warp, instruction, path.lanes);
    if (warp->clock && !time_instruction(warp, instruction, enabled)) {
      path_add(warp, path);
      return STEP_EARLY;
    }
    --*budget;
    warp->issued += instruction->weight;
    if (tallies) {
      tallies[path.pc].issued++;
      tallies[path.pc].enabled += enabled != 0;
    }
    if (enabled == 0) {
      path.pc++;
    } else if (instruction->compute) {
      execute_compute(warp, instruction, enabled);
      path.pc++;
    } else {
      Step step = execute(warp, instruction, &path, enabled);
      if (step != STEP_NEXT) {
        return step;
      }
    }
  }
  path_add(warp, path);
  return STEP_SWITCH;
}

bool warp_run(Warp *warp, uint64_t budget) {
  Path path;
  if (!path_take(warp, &path)) {
    wake_spinners(warp);
    if (!path_take(warp, &path)) {
      return false;
    }
  }
  if (settings.span_limit > 0) {
    watch_span(warp, path);
  }
  if (settings.instruction_limit > 0) {
    watch_instructions(warp, path);
  }
  uint64_t left = budget;
  Step step = STEP_NEXT;
  do {
    step = run_path(warp, path, &left);
  } while (step == STEP_SWITCH && left > 0 && path_take(warp, &path));
  bool spins = step == STEP_SPIN;
  warp->has_signalled &= !spins;
  warp->launch->steps += budget - left;
  return spins;
}
