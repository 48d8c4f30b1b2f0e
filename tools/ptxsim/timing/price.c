// Says what each PTX instruction of a kernel becomes in machine code: how many instructions, on
// which pipe, and how freely ptxas may move others past it.
#include "timing/model.h"

#include <stdlib.h>

enum {
  // How far apart two instructions may be for ptxas to be credited with relating them.
  SIGHT = 128
};

// `count` machine instructions on one pipe, which mostly depend on each other.
static Price on_pipe(Pipe pipe, double count) {
  static const struct {
    Cycles interval, latency;
  } pipes[] = {
      [PIPE_NONE] = {0, ARITHMETIC_LATENCY},
      [PIPE_INTEGER] = {INTEGER_INTERVAL, ARITHMETIC_LATENCY},
      [PIPE_MULTIPLY] = {INTEGER_INTERVAL, ARITHMETIC_LATENCY},
      [PIPE_DOUBLE] = {DOUBLE_INTERVAL, DOUBLE_LATENCY},
      [PIPE_SPECIAL] = {SPECIAL_INTERVAL, SPECIAL_LATENCY},
      [PIPE_SHARED] = {SHUFFLE_INTERVAL, SHUFFLE_LATENCY},
  };
  return (Price){(float)count, (float)(count * pipes[pipe].interval),
                 (float)(count * pipes[pipe].latency), .pipe = pipe};
}

// Adds instructions on pipes that they do not fill.
static Price with_others(Price price, double count) {
  price.slots += (float)count;
  price.latency += (float)(count * ARITHMETIC_LATENCY);
  return price;
}

static Price with_latency(Price price, Cycles latency) {
  price.latency = (float)latency;
  return price;
}

static Price as_role(Role role, Price price) {
  price.role = role;
  return price;
}

// ptxas moves about half of the additions and left shifts to the multiplier, to spare this pipe.
static Price on_either_pipe(double count) {
  Price price = on_pipe(PIPE_INTEGER, count);
  price.interval /= 2;
  return price;
}

static const Price FOLDED = {.role = ROLE_FOLDED};

static bool is_constant(Operand operand) {
  return operand <= 0;
}

static unsigned words_of(Type type) {
  return type_bits(type) == 64 ? 2 : 1;
}

// A correctly rounded quotient, reciprocal or root has a branch to a routine for its hard cases.
static Price price_special_function(const Instruction *instruction) {
  bool is_rounded = !has_flag(instruction, FLAG_APPROX | FLAG_FULL);
  if (instruction->type == TYPE_F64) {
    return as_role(ROLE_SUBROUTINE, with_others(on_pipe(PIPE_DOUBLE, 8), 10));
  }
  if (is_rounded) {
    return as_role(ROLE_SUBROUTINE, with_others(on_pipe(PIPE_SPECIAL, 1), 9));
  }
  // Subnormal operands are scaled up and down again, unless they may be flushed.
  double scaling = has_flag(instruction, FLAG_FTZ) || instruction->opcode == OP_TANH ? 0 : 3;
  return with_others(on_pipe(PIPE_SPECIAL, 1), scaling + (instruction->opcode == OP_DIV));
}

static Price price_float(const Instruction *instruction) {
  Pipe pipe = instruction->source_type == TYPE_F64 ? PIPE_DOUBLE : PIPE_NONE;
  switch (instruction->opcode) {
  case OP_ABS:
  case OP_NEG:
    return FOLDED;
  case OP_ADD:
  case OP_FMA:
  case OP_MAD:
  case OP_MUL:
  case OP_SUB:
    return on_pipe(pipe, 1);
  case OP_MAX:
  case OP_MIN:
    return pipe == PIPE_DOUBLE ? with_others(on_pipe(pipe, 1), 4) : on_pipe(PIPE_INTEGER, 1);
  case OP_SET:
  case OP_SETP:
  case OP_TESTP:
    return on_pipe(pipe == PIPE_DOUBLE ? pipe : PIPE_INTEGER, 1);
  case OP_COPYSIGN:
  case OP_SELP:
  case OP_SLCT:
    return on_pipe(PIPE_INTEGER, words_of(instruction->type));
  default:
    return price_special_function(instruction);
  }
}

static Price price_conversion(const Instruction *instruction) {
  Type to = instruction->type;
  Type from = instruction->source_type;
  if (!is_float(to) && !is_float(from)) {
    bool extends_sign = is_signed(from) && type_bits(to) > type_bits(from);
    return extends_sign || has_flag(instruction, FLAG_SAT) ? on_pipe(PIPE_INTEGER, 1) : FOLDED;
  }
  bool is_wide = type_bits(to) == 64 || type_bits(from) == 64;
  bool is_quick = !is_wide && is_float(to) && !has_flag(instruction, FLAG_INTEGRAL);
  return on_pipe(is_quick ? PIPE_INTEGER : PIPE_SPECIAL, 1);
}

// A quotient by a constant is a product. Any other starts from a float's reciprocal.
static Price price_division(const Instruction *instruction) {
  unsigned words = words_of(instruction->type);
  if (is_constant(instruction->sources[1])) {
    return with_others(on_pipe(PIPE_MULTIPLY, words * words + 1), 2 * words);
  }
  return words == 2 ? as_role(ROLE_SUBROUTINE, with_others(on_pipe(PIPE_MULTIPLY, 35), 45))
                    : with_others(on_pipe(PIPE_SPECIAL, 3), is_signed(instruction->type) ? 20 : 14);
}

static Price price_product(const Instruction *instruction) {
  if (words_of(instruction->type) == 2) {
    bool is_short = is_constant(instruction->sources[1]);
    return on_pipe(PIPE_MULTIPLY, instruction->mode == MODE_HI ? 8 : 4 - 2 * is_short);
  }
  Price price = on_pipe(PIPE_MULTIPLY, 1);
  price.interval *= instruction->mode == MODE_LO ? 1 : 2;
  return price;
}

static Price price_integer(const Instruction *instruction) {
  unsigned words = words_of(instruction->source_type);
  switch (instruction->opcode) {
  case OP_ADD:
  case OP_NEG:
  case OP_SHL:
  case OP_SUB:
    return on_either_pipe(words);
  case OP_DIV:
  case OP_REM:
    return price_division(instruction);
  case OP_DP2A:
  case OP_DP4A:
  case OP_MAD:
  case OP_MAD24:
  case OP_MUL:
  case OP_MUL24:
    return price_product(instruction);
  case OP_BFIND:
  case OP_BREV:
  case OP_CLZ:
  case OP_POPC:
    return on_pipe(PIPE_SPECIAL, words);
  case OP_MAX:
  case OP_MIN:
    return on_pipe(PIPE_INTEGER, words * words);
  case OP_BFE:
  case OP_BFI:
    return on_pipe(PIPE_INTEGER, 2 * words);
  default:
    return on_pipe(PIPE_INTEGER, words);
  }
}

static Price price_computation(const Instruction *instruction) {
  if (instruction->opcode == OP_MOV && type_bits(instruction->type) == 32 &&
      instruction->source_count + instruction->result_count > 2) {
    return on_pipe(PIPE_INTEGER, 1); // Halves are packed or unpacked.
  }
  if (instruction->weight == 0) {
    // A register that is set in several places is not always coalesced with its sources.
    bool stays = instruction->opcode == OP_MOV && !has_flag(instruction, FLAG_SOLE_WRITE);
    return (Price){.slots = stays ? 0.5F * (float)words_of(instruction->type) : 0,
                   .role = ROLE_FOLDED};
  }
  if (instruction->opcode == OP_CVT) {
    return price_conversion(instruction);
  }
  return is_float(instruction->source_type) ? price_float(instruction) : price_integer(instruction);
}

// With a mask that is no constant, the lanes must first find out whether theirs agree.
static Price price_collective(const Instruction *instruction, Price price) {
  if (is_constant(instruction->sources[instruction->source_count - 1])) {
    return price;
  }
  price.slots += 4;
  price.pipe = PIPE_SHARED;
  price.interval += (float)(MATCH_INTERVAL + REDUX_INTERVAL);
  price.latency += (float)(MATCH_LATENCY + VOTE_LATENCY + BRANCH_LATENCY);
  return price;
}

static Price price_access(const Instruction *instruction) {
  if (instruction->space == SPACE_PARAM && is_constant(instruction->sources[0])) {
    return (Price){.slots = 0.5F, .role = ROLE_FOLDED};
  }
  return (Price){.slots = instruction->weight, .role = ROLE_ACCESS};
}

static Price price_alone(const Instruction *instruction) {
  switch (instruction->opcode) {
  case OP_ATOM:
  case OP_LD:
  case OP_ST:
    return price_access(instruction);
  case OP_SPECIAL:
    return instruction->target == SPECIAL_NTID || instruction->target == SPECIAL_NCTAID
               ? FOLDED
               : (Price){.slots = 1, .latency = SPECIAL_REGISTER_LATENCY};
  case OP_ACTIVEMASK:
    return on_pipe(PIPE_INTEGER, 1);
  case OP_SHFL:
    return instruction->weight == 0 ? FOLDED
                                    : price_collective(instruction, on_pipe(PIPE_SHARED, 1));
  case OP_VOTE:
    return price_collective(instruction, with_latency(on_pipe(PIPE_INTEGER, 1), VOTE_LATENCY));
  case OP_REDUX:
    return price_collective(instruction,
                            (Price){2, REDUX_INTERVAL, REDUX_LATENCY, .pipe = PIPE_SHARED});
  case OP_MATCH:
    return price_collective(instruction,
                            (Price){1, MATCH_INTERVAL, MATCH_LATENCY, .pipe = PIPE_SHARED});
  case OP_BRA:
    return (Price){instruction->weight, .latency = instruction->weight * (float)BRANCH_LATENCY,
                   .role = ROLE_BOUNDARY};
  case OP_NOP:
    return (Price){.slots = instruction->weight};
  default:
    return instruction->compute ? price_computation(instruction)
                                : (Price){.slots = 1, .role = ROLE_BOUNDARY};
  }
}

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
      prices[user] =
          is_integer_sum(&code->at[pc]) ? on_pipe(PIPE_INTEGER, prices[user].slots) : prices[pc];
      prices[pc] = FOLDED;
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
    } else if (prices[pc].role == ROLE_BOUNDARY || prices[pc].role == ROLE_SUBROUTINE) {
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

// A loop only waits if it polls, and has neither a barrier nor an ordinary access to global memory.
static bool only_waits(const Code *code, uint32_t first, uint32_t last) {
  bool polls = false;
  for (uint32_t pc = first; pc <= last; pc++) {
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

static void mark_waiting_loops(const Code *code, Price *prices) {
  for (uint32_t latch = 0; latch < code->count; latch++) {
    uint32_t header = code->at[latch].target;
    if (code->at[latch].opcode == OP_BRA && header <= latch && only_waits(code, header, latch)) {
      for (uint32_t pc = header; pc <= latch; pc++) {
        prices[pc].is_waiting = true;
      }
    }
  }
}

// ptxas tells two accesses apart only if they have one base, and offsets that keep them apart.
static bool passes_stores(const Code *code, const Price *prices, uint32_t pc) {
  const Instruction *load = &code->at[pc];
  if (has_flag(load, FLAG_NC | FLAG_ASYNC) || load->space == SPACE_CONST) {
    return true;
  }
  bool has_same_base = true;
  for (uint32_t i = pc; i-- > 0 && pc - i < SIGHT;) {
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

static void relate_accesses(const Kernel *kernel, Price *prices) {
  const Code *code = &kernel->code;
  bool *is_uniform = allocate_zeroed(kernel->slot_count, sizeof *is_uniform);
  for (uint32_t pc = 0; pc < code->count; pc++) {
    const Instruction *instruction = &code->at[pc];
    Operand address = instruction->sources[0];
    if (instruction->opcode == OP_LD && instruction->scope == SCOPE_NONE) {
      prices[pc].passes_stores = passes_stores(code, prices, pc);
    } else if (instruction->opcode == OP_ATOM && (is_constant(address) || is_uniform[address]) &&
               !is_float(instruction->type) && instruction->mode <= MODE_MAX) {
      prices[pc].is_merged = true;
      prices[pc].slots += 6;
    }
    bool result = gives_uniform_result(instruction, is_uniform);
    for (unsigned i = 0; i < instruction->result_count; i++) {
      is_uniform[instruction->results[i]] = result;
    }
  }
  free(is_uniform);
}

// ptxas does not say where it spills, so those accesses are spread evenly over the code.
static void add_spills(const Code *code, Price *prices, uint32_t spill_bytes) {
  for (uint32_t pc = 0; pc < code->count; pc++) {
    prices[pc].spills = (float)spill_bytes / sizeof(uint32_t) / (float)code->count;
    prices[pc].slots += prices[pc].spills;
  }
}

Price *price_kernel(const Kernel *kernel, const Allocation *allocation) {
  const Code *code = &kernel->code;
  Price *prices = arena_allocate(&kernel->entry->module->arena, code->count * sizeof *prices);
  for (uint32_t pc = 0; pc < code->count; pc++) {
    prices[pc] = price_alone(&code->at[pc]);
  }
  fuse_pairs(code, prices);
  predicate_short_branches(code, prices);
  mark_waiting_loops(code, prices);
  relate_accesses(kernel, prices);
  add_spills(code, prices, allocation->spill_bytes);
  return prices;
}
