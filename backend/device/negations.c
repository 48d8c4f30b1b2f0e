// For sm_90 to sm_103, ptxas 12.9 and 13.0 join max(max(a, -b), c) into one three-way instruction
// and drop the minus. So too with min, at 16 and 32 bits, signed or not, and with a setp and a selp
// in place of either. The PTX need not show a negation: ptxas makes one of `sub h, b` once it has
// learnt that h is 0, from a branch or by unrolling a loop. Any target's PTX may run on those GPUs.
//
// So this walks back from each min or max, to those that can feed it, and from them to the
// instructions that could turn out to be negations. The result of each is or-ed with a zero from
// constant memory. ptxas cannot know that zero, since the host may write there, so whatever else it
// learns, it has no negation to fold:
//
//   sub.s32 %r3, %r1, %r2;          sub.s32 %r3, %r1, %r2;
//                                   or.b32  %r3, %r3, %zero32;
//   max.s32 %r5, %r4, %r3;     =>   max.s32 %r5, %r4, %r3;
//   max.s32 %r7, %r5, %r6;          max.s32 %r7, %r5, %r6;
//
// An add or a xor would not do, as two of them can cancel. The walk passes through all arithmetic,
// since any may turn out to be a copy, and through calls and local memory, which ptxas removes. It
// stops at shared and global memory, whose stores ptxas forwards only after it has joined. It works
// on the text, because LLVM makes negations, min and max as it selects instructions.
#include "backend/device/negations.h"

#include "support/map.h"
#include "support/text.h"
#include "support/vector.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// What ptxas may find that a value is used for.
enum {
  IN_MIN = 1 << 0,
  IN_MAX = 1 << 1,
  IN_INNER = 1 << 2, // An operand of a min that feeds a min, or of a max that feeds a max.
  // Of a predicate, or of an integer that holds one.
  SELECTS = 1 << 3,
  SELECTS_INNER = 1 << 4,
};

typedef enum {
  ROLE_COPY,   // Its result may turn out to be one of its operands.
  ROLE_OPAQUE, // Its result is never an operand, nor the negation of one.
  ROLE_MASK,   // It clears low bits, so ptxas never takes its result for a negation.
  ROLE_NEGATE, // Its result may turn out to be a negation, or a copy.
  ROLE_MIN,
  ROLE_MAX,
  ROLE_COMPARE, // An ordering of integers.
  ROLE_SELECT,
} InstructionRole;

typedef struct Instruction Instruction;

// A register, or all of one kind of memory.
typedef struct {
  const char *name;
  VECTOR(Instruction *) writers;
  VECTOR(Instruction *) readers;
  bool is_suspect; // It depends on what may be a negation.
  unsigned uses;
} PtxPlace;

typedef VECTOR(PtxPlace *) PtxPlaces;

struct Instruction {
  InstructionRole role;
  PtxPlaces results;
  PtxPlaces operands;
  PtxPlace *predicate; // Of a selection.
  const char *body;    // Where its function's body starts in the text.
  const char *end;
};

typedef struct {
  Arena *arena;
  VECTOR(Instruction *) instructions;
  Dictionary places;   // Of the function that is being read.
  PtxPlace parameters; // Shared by all functions.
  PtxPlaces pending;
} Flow;

// Reading the PTX.

// Whether an opcode such as "max.s32" has one of the parts in a list such as "s16 s32".
static bool has_part(const char *opcode, const char *list) {
  for (const char *part = opcode; *part; part += *part == '.') {
    size_t length = strcspn(part, ".");
    for (const char *word = list; *word; word += *word == ' ') {
      size_t word_length = strcspn(word, " ");
      if (word_length == length && memcmp(word, part, length) == 0) {
        return true;
      }
      word += word_length;
    }
    part += length;
  }
  return false;
}

static const char *last_operand(const char *end) {
  while (!isspace((unsigned char)end[-1])) {
    end--;
  }
  return end;
}

// Whether the operand is a literal that lacks one of the lowest 16 bits.
static bool is_mask(const char *operand) {
  return *operand != '%' && (uint16_t)strtoull(operand, NULL, 0) != UINT16_MAX;
}

static InstructionRole role_of(const char *opcode, const char *end) {
  bool is_narrow = has_part(opcode, "s16 u16 s32 u32");
  if (has_part(opcode, "setp") && !has_part(opcode, "eq ne")) {
    return is_narrow ? ROLE_COMPARE : ROLE_OPAQUE;
  }
  if (has_part(opcode, "global shared const volatile relaxed atom redux vote popc clz rzi")) {
    return ROLE_OPAQUE;
  }
  if (has_part(opcode, "selp")) {
    return has_part(opcode, "b64 s64 u64 f32 f64") ? ROLE_COPY : ROLE_SELECT;
  }
  if (is_narrow && has_part(opcode, "min max")) {
    return has_part(opcode, "min") ? ROLE_MIN : ROLE_MAX;
  }
  if (has_part(opcode, "and") && is_mask(last_operand(end))) {
    return ROLE_MASK;
  }
  bool is_integer = is_narrow || has_part(opcode, "s64 u64 b16 b32 b64");
  bool can_negate = has_part(opcode, "neg sub subc mul mad div rem abs not xor");
  return is_integer && can_negate ? ROLE_NEGATE : ROLE_COPY;
}

static PtxPlace *find_place(Flow *flow, const char *name, size_t length) {
  PtxPlace *place = dictionary_get(&flow->places, name, length);
  if (!place) {
    place = ARENA_NEW(flow->arena, PtxPlace);
    place->name = arena_string(flow->arena, name, length);
    dictionary_put(&flow->places, name, length, place);
  }
  return place;
}

// What a load or a store touches, of the memory that ptxas may turn into registers.
static PtxPlace *find_memory(Flow *flow, const char *opcode) {
  return has_part(opcode, "param") ? &flow->parameters : find_place(flow, "local", strlen("local"));
}

// The first operand holds the results, and may be a list in braces. Addresses are passed over.
static void read_registers(Flow *flow, Instruction *instruction, const char *next) {
  PtxPlaces *places = &instruction->results;
  for (bool is_in_list = false; next < instruction->end; next++) {
    if (*next == '{' || *next == '}') {
      is_in_list = *next == '{';
    } else if (*next == ',' && !is_in_list) {
      places = &instruction->operands;
    } else if (*next == '[') {
      next += strcspn(next, "];");
    } else if (*next == '%') {
      VECTOR_PUSH(flow->arena, places, find_place(flow, next, strcspn(next, " ,;|}")));
    }
  }
}

static void read_instruction(Flow *flow, const char *body, const char *start, const char *end) {
  size_t length = strcspn(start, " \t;");
  const char *opcode = arena_string(flow->arena, start, length);
  Instruction *instruction = ARENA_NEW(flow->arena, Instruction);
  *instruction = (Instruction){.role = role_of(opcode, end), .body = body, .end = end};
  read_registers(flow, instruction, start + length);
  PtxPlaces *operands = &instruction->operands;
  if (has_part(opcode, "selp") && operands->count > 0 && *last_operand(end) == '%') {
    instruction->predicate = operands->at[--operands->count];
  } else if (has_part(opcode, "ld")) {
    VECTOR_PUSH(flow->arena, operands, find_memory(flow, opcode));
  } else if (has_part(opcode, "st")) {
    VECTOR_PUSH(flow->arena, &instruction->results, find_memory(flow, opcode));
  }
  for (size_t i = 0; i < instruction->results.count; i++) {
    VECTOR_PUSH(flow->arena, &instruction->results.at[i]->writers, instruction);
  }
  for (size_t i = 0; i < operands->count; i++) {
    VECTOR_PUSH(flow->arena, &operands->at[i]->readers, instruction);
  }
  VECTOR_PUSH(flow->arena, &flow->instructions, instruction);
}

// LLVM opens a function with a brace at the start of a line, and indents its instructions. A line
// may hold several, in a scope of their own. It predicates only branches.
static void read_module(Flow *flow, const char *ptx) {
  const char *body = NULL;
  for (const char *next = ptx; *next; next++) {
    if (*next == '{' && next > ptx && next[-1] == '\n') {
      body = next + 1;
      flow->places = (Dictionary){.map.arena = flow->arena};
    }
    next += strspn(next, " \t{}");
    const char *stop = next + strcspn(next, ";\n");
    if (!*stop) {
      return;
    }
    if (body && *stop == ';' && islower((unsigned char)*next)) {
      read_instruction(flow, body, next, stop + 1);
    }
    next = stop;
  }
}

// Walking forward from each possible negation.

static void suspect_results(Flow *flow, const Instruction *instruction) {
  for (size_t i = 0; i < instruction->results.count; i++) {
    PtxPlace *result = instruction->results.at[i];
    if (!result->is_suspect) {
      result->is_suspect = true;
      VECTOR_PUSH(flow->arena, &flow->pending, result);
    }
  }
}

static void find_suspects(Flow *flow) {
  for (size_t i = 0; i < flow->instructions.count; i++) {
    if (flow->instructions.at[i]->role == ROLE_NEGATE) {
      suspect_results(flow, flow->instructions.at[i]);
    }
  }
  while (flow->pending.count > 0) {
    const PtxPlace *place = flow->pending.at[--flow->pending.count];
    for (size_t i = 0; i < place->readers.count; i++) {
      if (place->readers.at[i]->role != ROLE_OPAQUE) {
        suspect_results(flow, place->readers.at[i]);
      }
    }
  }
}

// Walking back from each min and max.

static void add_uses(Flow *flow, PtxPlace *place, unsigned uses) {
  if (uses & ~place->uses) {
    place->uses |= uses;
    VECTOR_PUSH(flow->arena, &flow->pending, place);
  }
}

// What an instruction's operands are used for, given what its result is.
static unsigned operand_uses(InstructionRole role, unsigned uses) {
  switch (role) {
  case ROLE_COPY:
  case ROLE_SELECT:
    return uses;
  case ROLE_OPAQUE:
    break;
  case ROLE_MASK:
  case ROLE_NEGATE: // Its result gets hidden, and with it all that is behind.
    return uses & ~(unsigned)IN_INNER;
  case ROLE_MIN:
    return uses | IN_MIN | (uses & IN_MIN ? IN_INNER : 0);
  case ROLE_MAX:
    return uses | IN_MAX | (uses & IN_MAX ? IN_INNER : 0);
  case ROLE_COMPARE:
    return (uses & SELECTS ? IN_MIN | IN_MAX : 0) | (uses & SELECTS_INNER ? IN_INNER : 0);
  }
  return 0;
}

// A selection counts as a min or max only if it may pick a negation, or what depends on one.
static unsigned predicate_uses(const Instruction *selection, unsigned uses) {
  unsigned passed = uses & (SELECTS | SELECTS_INNER);
  if (selection->role != ROLE_SELECT || !selection->results.at[0]->is_suspect) {
    return passed;
  }
  return passed | SELECTS | (uses & (IN_MIN | IN_MAX) ? SELECTS_INNER : 0);
}

static void visit(Flow *flow, const Instruction *instruction, unsigned uses) {
  if (instruction->predicate) {
    add_uses(flow, instruction->predicate, predicate_uses(instruction, uses));
  }
  for (size_t i = 0; i < instruction->operands.count; i++) {
    add_uses(flow, instruction->operands.at[i], operand_uses(instruction->role, uses));
  }
}

// A place is pending once for each use that it gains, so this takes linear time.
static void find_uses(Flow *flow) {
  for (size_t i = 0; i < flow->instructions.count; i++) {
    visit(flow, flow->instructions.at[i], 0);
  }
  while (flow->pending.count > 0) {
    const PtxPlace *place = flow->pending.at[--flow->pending.count];
    for (size_t i = 0; i < place->writers.count; i++) {
      visit(flow, place->writers.at[i], place->uses);
    }
  }
}

// Writing the PTX.

// Gives 0 for what is no integer register.
static int register_bits(const PtxPlace *place) {
  static const struct {
    const char *prefix;
    int bits;
  } CLASSES[] = {{"%rs", 16}, {"%r", 32}, {"%rd", 64}};
  size_t length = strcspn(place->name, "0123456789");
  for (size_t i = 0; i < COUNT_OF(CLASSES); i++) {
    if (strlen(CLASSES[i].prefix) == length && !memcmp(CLASSES[i].prefix, place->name, length)) {
      return CLASSES[i].bits;
    }
  }
  return 0;
}

// The width of an instruction's result, or 0 if it need not be hidden.
static int bits_to_hide(const Instruction *instruction) {
  if (instruction->role != ROLE_NEGATE || instruction->results.count == 0) {
    return 0;
  }
  const PtxPlace *result = instruction->results.at[0];
  return result->uses & IN_INNER ? register_bits(result) : 0;
}

static void copy_up_to(Text *text, const char **next, const char *end) {
  text_append_bytes(text, *next, (size_t)(end - *next));
  *next = end;
}

// Loads a zero of each width that a function needs, given the first instruction that needs one.
static void load_zeros(Text *text, const Flow *flow, size_t first) {
  const char *body = flow->instructions.at[first]->body;
  int loaded = 0; // The widths are powers of two.
  for (size_t i = first; i < flow->instructions.count; i++) {
    const Instruction *instruction = flow->instructions.at[i];
    if (instruction->body != body) {
      return;
    }
    int bits = bits_to_hide(instruction) & ~loaded;
    if (bits) {
      text_format(text, "\n\t.reg .b%d \t%%zero%d;", bits, bits);
      text_format(text, "\n\tld.const.b%d \t%%zero%d, [heddle_zero];", bits, bits);
      loaded |= bits;
    }
  }
}

const char *hide_negations(Arena *arena, const char *ptx) {
  static const char HEADER_END[] = ".address_size 64\n";
  static const char ZERO[] = "\n.visible .const .align 8 .u64 heddle_zero = 0;\n";
  Flow flow = {.arena = arena, .parameters.name = "param"};
  read_module(&flow, ptx);
  find_suspects(&flow);
  find_uses(&flow);

  Text text = {.arena = arena};
  const char *next = ptx;
  for (size_t i = 0; i < flow.instructions.count; i++) {
    const Instruction *instruction = flow.instructions.at[i];
    int bits = bits_to_hide(instruction);
    if (!bits) {
      continue;
    }
    if (next == ptx) {
      copy_up_to(&text, &next, strstr(ptx, HEADER_END) + strlen(HEADER_END));
      text_append(&text, ZERO);
    }
    if (next < instruction->body) {
      copy_up_to(&text, &next, instruction->body);
      load_zeros(&text, &flow, i);
    }
    const char *result = instruction->results.at[0]->name;
    copy_up_to(&text, &next, instruction->end);
    text_format(&text, "\n\tor.b%d \t%s, %s, %%zero%d;", bits, result, result, bits);
  }
  text_append(&text, next);
  return text_string(&text);
}
