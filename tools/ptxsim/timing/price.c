// What one PTX instruction becomes in machine code: how many instructions, and on which pipe.
#include "timing/model.h"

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
    return on_pipe(PIPE_INTEGER, is_constant(instruction->sources[2]) ? words : 3 * words);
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
    return (Price){.slots = 1, .role = ROLE_FOLDED};
  }
  return (Price){.slots = instruction->weight, .role = ROLE_ACCESS};
}

Price price_alone(const Instruction *instruction) {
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
    // About every other one needs two more, which make its lanes meet again.
    return (Price){(instruction->guard ? 2.0F : 1.0F) * (float)instruction->weight,
                   .latency = (float)(instruction->weight * BRANCH_LATENCY), .role = ROLE_BOUNDARY};
  case OP_NOP:
    return (Price){.slots = instruction->weight};
  default:
    return instruction->compute ? price_computation(instruction)
                                : (Price){.slots = 1, .role = ROLE_BOUNDARY};
  }
}
