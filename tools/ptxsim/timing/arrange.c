// What ptxas makes of a kernel as a whole: which instructions it fuses, which branches it
// predicates, which loops it unrolls, and which loads it may move. These rules were read from its
// output.
#include "timing/model.h"

#include <stdlib.h>

enum {
  // How far apart two instructions may be for ptxas to be credited with relating them.
  SIGHT = 128,
  VECTOR_BYTES = 16,
};

static bool reads(const Instruction *instruction, Operand slot) {
  for (unsigned i = 0; i < instruction->source_count; i++) {
    if (instruction->sources[i] == slot) {
      return true;
    }
  }
  return false;
}

static bool writes(const Instruction *instruction, Operand slot) {
  for (unsigned i = 0; i < instruction->result_count; i++) {
    if (instruction->results[i] == slot) {
      return true;
    }
  }
  return false;
}

// The one instruction that uses the result of another, if it is in the same basic block; or 0.
static uint32_t only_user(const Code *code, uint32_t pc) {
  if (!has_flag(&code->at[pc], FLAG_USED_ONCE)) {
    return 0;
  }
  for (uint32_t i = pc + 1; i < smaller(code->count, pc + SIGHT); i++) {
    if (reads(&code->at[i], code->at[pc].results[0])) {
      return i;
    }
    if (code->at[i].opcode == OP_BRA) {
      break;
    }
  }
  return 0;
}

static bool is_integer_sum(const Instruction *instruction) {
  Opcode opcode = instruction->opcode;
  return (opcode == OP_ADD || opcode == OP_SUB) && !is_float(instruction->type);
}

static bool is_logic(const Instruction *instruction) {
  Opcode opcode = instruction->opcode;
  return opcode == OP_AND || opcode == OP_OR || opcode == OP_XOR || opcode == OP_NOT;
}

// One machine instruction adds three values, or adds to a product or a shifted value, or computes
// any logic of three values, or combines a comparison with a predicate.
static bool can_fuse(const Instruction *first, const Instruction *second) {
  if (is_integer_sum(second)) {
    return is_integer_sum(first) || first->opcode == OP_MUL ||
           (first->opcode == OP_SHL && is_constant(first->sources[1]));
  }
  return is_logic(second) && (is_logic(first) || first->opcode == OP_SETP);
}

static void fuse_pairs(const Code *code, Price *prices) {
  bool *is_fused = allocate_zeroed(code->count, sizeof *is_fused);
  for (uint32_t pc = 0; pc < code->count; pc++) {
    uint32_t user = code->at[pc].compute && !is_fused[pc] ? only_user(code, pc) : 0;
    if (user != 0 && !is_fused[user] && can_fuse(&code->at[pc], &code->at[user])) {
      is_fused[user] = true;
      prices[user] = prices[pc];
      // Only the integer pipe adds three values.
      prices[user].interval *= is_integer_sum(&code->at[pc]) ? 2 : 1;
      prices[pc] = (Price){.role = ROLE_FOLDED};
    }
  }
  free(is_fused);
}

// Whether a forward branch skips few enough instructions to be predicated. It may end the first arm
// of an if, and so skip a jump over the second.
static bool skips_little(const Code *code, const Price *prices, uint32_t branch) {
  uint32_t end = code->at[branch].target;
  float slots = 0;
  for (uint32_t pc = branch + 1; pc < end && slots <= MAX_PREDICATED; pc++) {
    const Instruction *instruction = &code->at[pc];
    slots += prices[pc].slots;
    if (instruction->opcode == OP_BRA && instruction->target > pc) {
      end = (uint32_t)larger(end, instruction->target);
    } else if (prices[pc].role >= ROLE_BOUNDARY) {
      return false;
    }
  }
  return end > branch && slots <= MAX_PREDICATED;
}

static void predicate_short_branches(const Code *code, Price *prices) {
  for (uint32_t pc = 0; pc < code->count; pc++) {
    const Instruction *branch = &code->at[pc];
    if (branch->opcode != OP_BRA || branch->target <= pc) {
      continue;
    }
    if (!branch->guard) {
      prices[pc] = (Price){.slots = prices[pc].is_predicated ? 0 : (float)branch->weight};
    } else if (skips_little(code, prices, pc)) {
      prices[pc] = (Price){.role = ROLE_PREDICATE};
      for (uint32_t i = pc + 1; i < branch->target; i++) {
        prices[i].is_predicated = true;
      }
    }
  }
}

static bool is_access(const Instruction *instruction) {
  return instruction->opcode == OP_LD || instruction->opcode == OP_ST ||
         instruction->opcode == OP_ATOM;
}

static bool is_poll(const Instruction *instruction) {
  return is_access(instruction) && instruction->scope != SCOPE_NONE &&
         instruction->result_count > 0 && !has_flag(instruction, FLAG_UNUSED);
}

// Linking has made each loop contiguous, with one backward branch, at its end.
typedef struct {
  uint32_t header, latch;
} Loop;

// A loop only waits if it polls, and has neither a barrier nor an ordinary access to global memory.
static bool only_waits(const Code *code, Loop loop) {
  bool polls = false;
  for (uint32_t pc = loop.header; pc <= loop.latch; pc++) {
    const Instruction *instruction = &code->at[pc];
    bool is_ordinary = is_access(instruction) && alias_class(instruction) == CLASS_GLOBAL &&
                       instruction->scope == SCOPE_NONE && !has_flag(instruction, FLAG_PAST_L1);
    if (is_ordinary || instruction->opcode == OP_BARRIER) {
      return false;
    }
    // Code that runs a warp in lockstep reads volatile shared memory without waiting for anyone.
    polls |= is_poll(instruction) &&
             (alias_class(instruction) == CLASS_GLOBAL || instruction->opcode == OP_ATOM);
  }
  return polls;
}

// The instruction of a loop that gives this operand to the one at `user`, in the same trip.
static const Instruction *writer_of(const Code *code, Loop loop, uint32_t user, Operand slot) {
  for (uint32_t pc = user; pc-- > loop.header;) {
    if (writes(&code->at[pc], slot)) {
      return &code->at[pc];
    }
  }
  return NULL;
}

// Whether an operand is a counter to which the loop adds a constant.
static bool is_counter(const Code *code, Loop loop, uint32_t user, Operand slot) {
  const Instruction *step = writer_of(code, loop, user, slot);
  step = step ? step : writer_of(code, loop, loop.latch, slot);
  if (step && (step->opcode == OP_MOV || step->opcode == OP_CVT)) {
    step = writer_of(code, loop, (uint32_t)(step - code->at), step->sources[0]);
  }
  if (!step || !is_integer_sum(step) || !is_constant(step->sources[1])) {
    return false;
  }
  const Instruction *source = writer_of(code, loop, (uint32_t)(step - code->at), step->sources[0]);
  return !source || source->opcode == OP_MOV;
}

static bool tests_counter(const Code *code, Loop loop, uint32_t branch) {
  const Instruction *test = writer_of(code, loop, branch, code->at[branch].guard);
  if (!test || test->opcode != OP_SETP) {
    return false;
  }
  uint32_t pc = (uint32_t)(test - code->at);
  return is_counter(code, loop, pc, test->sources[0]) ||
         is_counter(code, loop, pc, test->sources[1]);
}

// ptxas unrolls a short loop that has only one way out, whose trips it can count, and which does
// not write global memory. Returns the branch that ends such a loop, or 0.
static uint32_t exit_if_unrolled(const Code *code, const Price *prices, Loop loop) {
  uint32_t exit = 0;
  float slots = 0;
  for (uint32_t pc = loop.header; pc < loop.latch; pc++) {
    const Instruction *instruction = &code->at[pc];
    bool is_boundary = prices[pc].role >= ROLE_BOUNDARY;
    bool is_exit = is_boundary && instruction->opcode == OP_BRA && instruction->guard && exit == 0;
    bool writes_global = is_access(instruction) && instruction->opcode != OP_LD &&
                         alias_class(instruction) == CLASS_GLOBAL;
    slots += prices[pc].slots;
    if ((is_boundary && !is_exit) || writes_global || is_poll(instruction) ||
        instruction->keeps_rolled || slots > MAX_UNROLLED) {
      return 0;
    }
    exit = is_exit ? pc : exit;
  }
  return exit != 0 && tests_counter(code, loop, exit) ? exit : 0;
}

// The moves that hand values on to a loop's next trip are real, and wait for those values.
static void keep_last_moves(const Code *code, Price *prices, Loop loop) {
  unsigned branches = 0;
  for (uint32_t pc = loop.latch; pc-- > loop.header && branches < 2;) {
    const Instruction *instruction = &code->at[pc];
    branches += instruction->opcode == OP_BRA && instruction->guard;
    if (instruction->opcode == OP_MOV && !has_flag(instruction, FLAG_SOLE_WRITE) &&
        !prices[pc].is_predicated) {
      prices[pc].role = ROLE_ARITHMETIC;
    }
  }
}

static void arrange_loop(const Code *code, Price *prices, Loop loop) {
  bool waits = only_waits(code, loop);
  uint32_t exit = exit_if_unrolled(code, prices, loop);
  for (uint32_t pc = loop.header; pc <= loop.latch; pc++) {
    prices[pc].is_waiting |= waits;
    // A store of the trip before may alias it.
    prices[pc].passes_stores &= exit == 0 || has_flag(&code->at[pc], FLAG_NC);
  }
  if (exit != 0) {
    prices[exit].role = ROLE_UNROLLED_EXIT;
    prices[loop.latch] = (Price){.role = ROLE_FOLDED};
  } else {
    keep_last_moves(code, prices, loop);
  }
}

static void arrange_loops(const Code *code, Price *prices) {
  for (uint32_t pc = 0; pc < code->count; pc++) {
    if (code->at[pc].opcode == OP_BRA && code->at[pc].target <= pc) {
      arrange_loop(code, prices, (Loop){code->at[pc].target, pc});
    }
  }
}

// ptxas tells two accesses apart only if they have one base, and offsets that keep them apart.
static bool is_clear_of_stores(const Code *code, const Price *prices, uint32_t pc) {
  const Instruction *load = &code->at[pc];
  if (has_flag(load, FLAG_NC | FLAG_ASYNC) || load->space == SPACE_CONST) {
    return true;
  }
  bool has_same_base = true;
  uint32_t farthest = pc > SIGHT - 1 ? pc - (SIGHT - 1) : 0;
  for (uint32_t i = pc; i-- > farthest;) {
    const Instruction *earlier = &code->at[i];
    if (prices[i].role == ROLE_BOUNDARY) {
      return true;
    }
    has_same_base &= !writes(earlier, load->sources[0]);
    if (is_access(earlier) && earlier->opcode != OP_LD &&
        alias_class(earlier) == alias_class(load)) {
      bool overlaps = earlier->offset < load->offset + access_bytes(load) &&
                      load->offset < earlier->offset + access_bytes(earlier);
      if (!has_same_base || earlier->sources[0] != load->sources[0] || overlaps) {
        return false;
      }
    }
  }
  return false;
}

static bool gives_uniform_result(const Instruction *instruction, const bool *is_uniform) {
  if (instruction->opcode == OP_SPECIAL) {
    return instruction->target >= SPECIAL_NTID && instruction->target <= SPECIAL_NCTAID;
  }
  bool result = has_flag(instruction, FLAG_SOLE_WRITE) &&
                (instruction->compute || instruction->space == SPACE_PARAM);
  for (unsigned i = 0; i < instruction->source_count; i++) {
    result &= is_constant(instruction->sources[i]) || is_uniform[instruction->sources[i]];
  }
  return result;
}

// Shared memory adds up the lanes that only count, wherever they do.
static bool only_counts(const Kernel *kernel, const Instruction *atomic) {
  Operand addend = atomic->sources[1];
  return atomic->space == SPACE_SHARED && atomic->element_bytes == 4 && atomic->mode == MODE_ADD &&
         is_constant(addend) && kernel->constants[-addend].lane[0] == 1;
}

static void relate_accesses(const Kernel *kernel, const Code *code, Price *prices) {
  bool *is_uniform = allocate_zeroed(kernel->slot_count, sizeof *is_uniform);
  for (uint32_t pc = 0; pc < code->count; pc++) {
    const Instruction *instruction = &code->at[pc];
    Operand address = instruction->sources[0];
    if (instruction->opcode == OP_LD && instruction->scope == SCOPE_NONE) {
      prices[pc].passes_stores = is_clear_of_stores(code, prices, pc);
    } else if (instruction->opcode == OP_ATOM && (is_constant(address) || is_uniform[address]) &&
               !is_float(instruction->type) && instruction->mode <= MODE_MAX) {
      prices[pc].is_merged = true;
      prices[pc].slots += 6;
    } else if (instruction->opcode == OP_ATOM) {
      prices[pc].is_merged = only_counts(kernel, instruction);
    }
    bool result = gives_uniform_result(instruction, is_uniform);
    for (unsigned i = 0; i < instruction->result_count; i++) {
      is_uniform[instruction->results[i]] = result;
    }
  }
  free(is_uniform);
}

// How many low bits of an instruction's result are surely zero, given that of each register.
static unsigned zeros_of_result(const Kernel *kernel, const Instruction *instruction,
                                const uint8_t *zeros) {
  unsigned of[3];
  uint64_t constants[3];
  for (unsigned i = 0; i < COUNT_OF(of); i++) {
    Operand source = i < instruction->source_count ? instruction->sources[i] : 0;
    constants[i] = is_constant(source) ? kernel->constants[-source].lane[0] : 0;
    of[i] = is_constant(source) ? (unsigned)__builtin_ctzll(constants[i] | VECTOR_BYTES)
                                : zeros[source];
  }
  switch (instruction->mode == MODE_HI || is_float(instruction->source_type)
              ? OP_NOP
              : instruction->opcode) {
  case OP_CVT:
  case OP_CVTA:
  case OP_MOV:
    return instruction->result_count == 1 ? of[0] : 0;
  case OP_ADD:
  case OP_OR:
  case OP_SELP:
  case OP_SUB:
  case OP_XOR:
    return (unsigned)smaller(of[0], of[1]);
  case OP_AND:
    return (unsigned)larger(of[0], of[1]);
  case OP_MUL:
    return of[0] + of[1];
  case OP_MAD:
    return (unsigned)smaller(of[0] + of[1], of[2]);
  case OP_SHL:
    return of[0] + (uint8_t)constants[1];
  default:
    return 0;
  }
}

static bool is_joinable(const Instruction *access) {
  return (access->opcode == OP_LD || access->opcode == OP_ST) && access->space == SPACE_SHARED &&
         access->scope == SCOPE_NONE && !access->guard && access->weight > 0 &&
         access_bytes(access) >= sizeof(uint32_t);
}

// A later access of the same kind and base, at this distance, that nothing keeps apart from the
// first; or 0.
static uint32_t find_neighbour(const Code *code, const Price *prices, uint32_t first,
                               int64_t distance) {
  const Instruction *access = &code->at[first];
  for (uint32_t pc = first + 1; pc < smaller(code->count, first + SIGHT); pc++) {
    const Instruction *other = &code->at[pc];
    bool conflicts =
        is_access(other) && other->space == SPACE_SHARED && other->opcode != access->opcode;
    if (conflicts || prices[pc].role >= ROLE_PREDICATE ||
        writes(&code->at[pc - 1], access->sources[0])) {
      break;
    }
    if (is_joinable(other) && !prices[pc].is_joined && other->sources[0] == access->sources[0] &&
        other->offset == access->offset + distance && access_bytes(other) == access_bytes(access)) {
      return pc;
    }
  }
  return 0;
}

// Returns whether there are accesses to fill a vector of so many bytes, and if so joins them.
static bool join_vector(const Code *code, Price *prices, uint32_t first, unsigned bytes) {
  unsigned step = access_bytes(&code->at[first]);
  uint32_t others[VECTOR_BYTES / sizeof(uint32_t)];
  for (unsigned i = 1; i < bytes / step; i++) {
    others[i] = find_neighbour(code, prices, first, (int64_t)i * step);
    if (others[i] == 0) {
      return false;
    }
  }
  for (unsigned i = 1; i < bytes / step; i++) {
    prices[others[i]].is_joined = true;
    prices[others[i]].slots = 0;
  }
  prices[first].joined_words = (uint8_t)(bytes / sizeof(uint32_t));
  return true;
}

// ptxas joins neighbouring accesses to shared memory into a vector, if it can tell that they are
// aligned.
static void join_shared_accesses(const Kernel *kernel, const Code *code, Price *prices) {
  uint8_t *zeros = allocate_zeroed(kernel->slot_count, sizeof *zeros);
  for (uint32_t pc = 0; pc < code->count; pc++) {
    const Instruction *instruction = &code->at[pc];
    if (is_joinable(instruction) && !prices[pc].is_joined) {
      Operand base = instruction->sources[0];
      uint64_t known = is_constant(base) ? kernel->constants[-base].lane[0] : 1ULL << zeros[base];
      uint64_t low_part =
          is_constant(base) ? known + instruction->offset : known | instruction->offset;
      unsigned bytes = 1U << __builtin_ctzll(low_part | VECTOR_BYTES);
      while (bytes > access_bytes(instruction) && !join_vector(code, prices, pc, bytes)) {
        bytes /= 2;
      }
    }
    uint8_t result = (uint8_t)smaller(zeros_of_result(kernel, instruction, zeros), VECTOR_BYTES);
    for (unsigned i = 0; i < instruction->result_count; i++) {
      zeros[instruction->results[i]] = result;
    }
  }
  free(zeros);
}

// ptxas does not say where it spills, so those accesses are spread evenly over the code.
static void add_spills(const Code *code, Price *prices, uint32_t spill_bytes) {
  for (uint32_t pc = 0; pc < code->count; pc++) {
    prices[pc].spills = (float)spill_bytes / sizeof(uint32_t) / (float)code->count;
    prices[pc].slots += prices[pc].spills;
  }
}

// A copy of the code in which a register that only ever holds a constant is that constant. The mask
// of the active lanes counts as one too, since ptxas knows that they agree on it.
static Code with_constants_folded(const Kernel *kernel) {
  Code code = {0};
  Operand *known = allocate_zeroed(kernel->slot_count, sizeof *known);
  for (Operand slot = 0; slot < (Operand)kernel->slot_count; slot++) {
    known[slot] = slot;
  }
  for (uint32_t pc = 0; pc < kernel->code.count; pc++) {
    Instruction instruction = kernel->code.at[pc];
    for (unsigned i = 0; i < instruction.source_count; i++) {
      Operand source = instruction.sources[i];
      instruction.sources[i] = is_constant(source) ? source : known[source];
    }
    bool is_copy = instruction.opcode == OP_MOV && instruction.source_count == 1 &&
                   instruction.result_count == 1 && is_constant(instruction.sources[0]);
    bool is_known =
        (is_copy || instruction.opcode == OP_ACTIVEMASK) && has_flag(&instruction, FLAG_SOLE_WRITE);
    for (unsigned i = 0; i < instruction.result_count; i++) {
      known[instruction.results[i]] = is_known ? instruction.sources[0] : instruction.results[i];
    }
    APPEND(code, instruction);
  }
  free(known);
  return code;
}

Price *price_kernel(const Kernel *kernel, const Allocation *allocation) {
  Code code = with_constants_folded(kernel);
  Price *prices = arena_allocate(&kernel->entry->module->arena, code.count * sizeof *prices);
  for (uint32_t pc = 0; pc < code.count; pc++) {
    prices[pc] = price_alone(&code.at[pc]);
  }
  fuse_pairs(&code, prices);
  predicate_short_branches(&code, prices);
  relate_accesses(kernel, &code, prices);
  join_shared_accesses(kernel, &code, prices);
  arrange_loops(&code, prices);
  add_spills(&code, prices, allocation->spill_bytes);
  free(code.at);
  return prices;
}
