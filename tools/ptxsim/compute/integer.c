// Integer arithmetic and bit manipulation.
#include "compute/compute.h"

__extension__ typedef __int128 Int128;
__extension__ typedef unsigned __int128 Uint128;

// Flipping the sign bit makes an unsigned comparison order signed values.
static inline bool is_less(Extension type, uint64_t a, uint64_t b) {
  return ((a & type.mask) ^ type.sign) < ((b & type.mask) ^ type.sign);
}

static inline uint64_t shift_left(uint64_t value, uint64_t amount) {
  return (value << (amount & 63)) & (0 - (uint64_t)((amount & 0xFFFFFFC0) == 0));
}

static inline uint64_t shift_right(uint64_t value, uint64_t amount) {
  return (value >> (amount & 63)) & (0 - (uint64_t)((amount & 0xFFFFFFC0) == 0));
}

static inline uint64_t shift_right_signed(uint64_t value, uint64_t amount) {
  uint64_t sign = 0 - (value >> 63);
  return shift_right(value ^ sign, amount) ^ sign;
}

static inline uint64_t permute_byte(uint64_t bytes, uint64_t selector) {
  uint64_t byte = bytes >> (selector & 7) * 8 & 0xFF;
  uint64_t sign = (0 - (byte >> 7)) & 0xFF;
  return byte ^ ((byte ^ sign) & (0 - (selector >> 3 & 1)));
}

static inline uint64_t permute_bytes(uint64_t a, uint64_t b, uint64_t selectors) {
  uint64_t bytes = b << 32 | (a & UINT32_MAX);
  return permute_byte(bytes, selectors) | permute_byte(bytes, selectors >> 4) << 8 |
         permute_byte(bytes, selectors >> 8) << 16 | permute_byte(bytes, selectors >> 12) << 24;
}

static inline uint64_t narrow_product(uint64_t a, uint64_t b) {
  return (a & UINT32_MAX) * (b & UINT32_MAX);
}

LANEWISE(add, a + b)
LANEWISE(subtract, a - b)
LANEWISE(negate, 0 - a)
LANEWISE(bitwise_and, (a & b))
LANEWISE(bitwise_or, a | b)
LANEWISE(bitwise_xor, a ^ b)
LANEWISE(bitwise_not, ~a)
LANEWISE(minimum, is_less(type, a, b) ? a : b)
LANEWISE(maximum, is_less(type, a, b) ? b : a)
LANEWISE(left, shift_left(a, b))
LANEWISE(right, shift_right(extend(type, a), b))
LANEWISE(right_signed, shift_right_signed(extend(type, a), b))
LANEWISE(permute, permute_bytes(a, b, c))
// A mul has no third source, which then reads as zero.
LANEWISE(multiply_add_narrow, narrow_product(a, b) + c)
LANEWISE(multiply_add, extend(type, a) * extend(type, b) + c)
LANEWISE(multiply_add_high_32, (extend(type, a) * extend(type, b) >> 32) + c)

static Int128 widen(Type type, uint64_t value) {
  value = extend(extension_of(type), value);
  return is_signed(type) ? (Int128)(int64_t)value : (Int128)value;
}

static uint64_t saturate_s32(Int128 value) {
  value = value > INT32_MAX ? INT32_MAX : value;
  return (uint64_t)(value < INT32_MIN ? INT32_MIN : value);
}

static uint64_t product_part(const Instruction *instruction, uint64_t a, uint64_t b) {
  Type type = instruction->type;
  Uint128 product = (Uint128)widen(type, a) * (Uint128)widen(type, b);
  return (uint64_t)(instruction->mode == MODE_HI ? product >> type_bits(type) : product);
}

static uint64_t product_24(const Instruction *instruction, uint64_t a, uint64_t b) {
  Extension narrow = {0xFFFFFF, is_signed(instruction->type) ? 0x800000 : 0};
  uint64_t product = extend(narrow, a) * extend(narrow, b);
  return instruction->mode == MODE_HI ? product >> 16 : product;
}

static uint64_t accumulate(const Instruction *instruction, uint64_t a, uint64_t b) {
  bool saturates = has_flag(instruction, FLAG_SAT);
  return saturates ? saturate_s32(widen(TYPE_S32, a) + widen(TYPE_S32, b)) : a + b;
}

// The manual leaves division by zero to the machine, which gives all ones.
static uint64_t divide(Type type, uint64_t a, uint64_t b, bool wants_remainder) {
  a = extend(extension_of(type), a);
  b = extend(extension_of(type), b);
  if (b == 0) {
    return UINT64_MAX;
  }
  if (!is_signed(type)) {
    return wants_remainder ? a % b : a / b;
  }
  if (b == UINT64_MAX) {
    return wants_remainder ? 0 : 0 - a;
  }
  return (uint64_t)(wants_remainder ? (int64_t)a % (int64_t)b : (int64_t)a / (int64_t)b);
}

static uint64_t extract_field(Type type, uint64_t value, unsigned start, unsigned length) {
  value = extend(extension_of(type), value);
  if (length == 0) {
    return 0;
  }
  uint64_t field = is_signed(type) ? shift_right_signed(value, start) : shift_right(value, start);
  uint64_t mask = low_bits(length);
  return extend((Extension){mask, is_signed(type) ? mask ^ mask >> 1 : 0}, field);
}

static uint64_t insert_field(uint64_t field, uint64_t into, unsigned start, unsigned length) {
  uint64_t mask = shift_left(low_bits(length), start);
  return (into & ~mask) | (shift_left(field, start) & mask);
}

static uint64_t find_top_bit(const Instruction *instruction, uint64_t value) {
  value = extend(extension_of(instruction->type), value);
  if (is_signed(instruction->type) && (int64_t)value < 0) {
    value = ~value;
  }
  if (value == 0) {
    return UINT32_MAX;
  }
  unsigned position = 63 - (unsigned)__builtin_clzll(value);
  return has_flag(instruction, FLAG_SHIFTAMT) ? type_bits(instruction->type) - 1 - position
                                              : position;
}

static uint64_t find_nth_bit(uint32_t mask, uint32_t base, int32_t offset) {
  if (offset == 0) {
    return base < 32 && has_lane(mask, base) ? base : UINT32_MAX;
  }
  int32_t step = offset > 0 ? 1 : -1;
  for (uint32_t position = base; position < 32; position += (uint32_t)step) {
    offset -= has_lane(mask, position) ? step : 0;
    if (offset == 0) {
      return position;
    }
  }
  return UINT32_MAX;
}

static uint64_t reverse_bits(uint64_t value, unsigned bits) {
  uint64_t reversed = 0;
  for (unsigned i = 0; i < bits; i++) {
    reversed = reversed << 1 | (value >> i & 1);
  }
  return reversed;
}

// A bit position or count under .clamp or .wrap.
static unsigned limit_to_word(const Instruction *instruction, uint64_t amount) {
  return (unsigned)(has_flag(instruction, FLAG_CLAMP) ? smaller((uint32_t)amount, 32)
                                                      : amount & 31);
}

static uint64_t funnel_shift(const Instruction *instruction, const uint64_t sources[4]) {
  uint64_t both = sources[1] << 32 | (uint32_t)sources[0];
  unsigned amount = limit_to_word(instruction, sources[2]);
  return instruction->mode == MODE_LEFT ? both << amount >> 32 : both >> amount;
}

static uint64_t look_up_logic(const uint64_t sources[4]) {
  uint64_t result = 0;
  for (unsigned row = 0; row < 8; row++) {
    uint64_t term = sources[3] >> row & 1 ? UINT64_MAX : 0;
    for (unsigned i = 0; i < 3; i++) {
      term &= row >> (2 - i) & 1 ? sources[i] : ~sources[i];
    }
    result |= term;
  }
  return result;
}

// Each of prmt's special modes is four ordinary selectors.
static uint64_t mode_selectors(Mode mode, uint64_t control) {
  static const uint16_t selectors[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232},
  };
  return selectors[mode - MODE_F4E][control & 3];
}

static uint64_t dot_product(const Instruction *instruction, const uint64_t sources[4]) {
  unsigned terms = instruction->opcode == OP_DP4A ? 4 : 2;
  unsigned first_byte = instruction->mode == MODE_HI ? 2 : 0;
  uint64_t sum = sources[2];
  for (unsigned i = 0; i < terms; i++) {
    sum += extract_field(instruction->type, sources[0], i * 32 / terms, 32 / terms) *
           extract_field(instruction->source_type, sources[1], (first_byte + i) * 8, 8);
  }
  return sum;
}

static uint64_t choose_extreme(const Instruction *instruction, uint64_t a, uint64_t b) {
  Extension type = extension_of(instruction->type);
  uint64_t chosen = is_less(type, a, b) == (instruction->opcode == OP_MIN) ? a : b;
  return has_flag(instruction, FLAG_RELU) && is_less(type, chosen, 0) ? 0 : chosen;
}

static uint64_t integer_scalar(const Instruction *instruction, const uint64_t sources[4]);

static uint64_t each_half(const Instruction *instruction, const uint64_t sources[4]) {
  Instruction half = *instruction;
  half.type = element_type(instruction->type);
  uint64_t upper[4] = {sources[0] >> 16, sources[1] >> 16};
  return (integer_scalar(&half, sources) & 0xFFFF) | integer_scalar(&half, upper) << 16;
}

static uint64_t integer_scalar(const Instruction *instruction, const uint64_t sources[4]) {
  Type type = instruction->type;
  if (is_pair(type)) {
    return each_half(instruction, sources);
  }
  uint64_t a = sources[0];
  uint64_t b = sources[1];
  uint64_t c = sources[2];
  unsigned bits = type_bits(type);
  uint64_t unsigned_a = a & low_bits(bits);
  switch (instruction->opcode) {
  case OP_ADD:
    return accumulate(instruction, a, b);
  case OP_SUB:
    return saturate_s32(widen(type, a) - widen(type, b));
  case OP_MUL:
  case OP_MAD:
    return accumulate(instruction, product_part(instruction, a, b), c);
  case OP_MUL24:
  case OP_MAD24:
    return accumulate(instruction, product_24(instruction, a, b), c);
  case OP_DIV:
  case OP_REM:
    return divide(type, a, b, instruction->opcode == OP_REM);
  case OP_ABS:
    return widen(type, a) < 0 ? 0 - a : a;
  case OP_SAD:
    return c + (widen(type, a) < widen(type, b) ? b - a : a - b);
  case OP_MIN:
  case OP_MAX:
    return choose_extreme(instruction, a, b);
  case OP_CNOT:
    return unsigned_a == 0;
  case OP_POPC:
    return (uint64_t)__builtin_popcountll(unsigned_a);
  case OP_CLZ:
    return unsigned_a == 0 ? bits : (unsigned)__builtin_clzll(unsigned_a) - (64 - bits);
  case OP_BFIND:
    return find_top_bit(instruction, a);
  case OP_FNS:
    return find_nth_bit((uint32_t)a, (uint32_t)b, (int32_t)c);
  case OP_BREV:
    return reverse_bits(a, bits);
  case OP_BFE:
    return extract_field(type, a, b & 0xFF, c & 0xFF);
  case OP_BFI:
    return insert_field(a, b, c & 0xFF, sources[3] & 0xFF);
  case OP_SZEXT:
    return extract_field(type, a, 0, limit_to_word(instruction, b));
  case OP_BMSK:
    return low_bits(limit_to_word(instruction, b)) << limit_to_word(instruction, a);
  case OP_SHF:
    return funnel_shift(instruction, sources);
  case OP_LOP3:
    return look_up_logic(sources);
  case OP_PRMT:
    return permute_bytes(a, b, mode_selectors(instruction->mode, c));
  default:
    return dot_product(instruction, sources);
  }
}

static void general(const Operation *operation) {
  compute_each(operation, integer_scalar);
}

// add, sub and mad with .cc or a carry in. The carry is the last source and the second result.
static void with_carry(const Operation *operation) {
  const Instruction *instruction = operation->instruction;
  const Register *const *sources = operation->sources;
  unsigned bits = type_bits(instruction->type);
  for (Lanes rest = operation->lanes; rest; rest &= rest - 1) {
    unsigned lane = first_lane(rest);
    uint64_t a = sources[0]->lane[lane];
    uint64_t b = sources[1]->lane[lane];
    if (instruction->opcode == OP_MAD) {
      a = product_part(instruction, a, b);
      b = sources[2]->lane[lane];
    }
    Uint128 total = a & low_bits(bits);
    Uint128 change = b & low_bits(bits);
    if (has_flag(instruction, FLAG_CARRY_IN)) {
      change += sources[instruction->source_count - 1]->lane[lane] & 1;
    }
    total = instruction->opcode == OP_SUB ? total - change : total + change;
    operation->results[0].lane[lane] = (uint64_t)total;
    if (has_flag(instruction, FLAG_CARRY_OUT)) {
      operation->results[1].lane[lane] = (uint64_t)(total >> bits) & 1;
    }
  }
}

static Compute multiplication_for(const Instruction *instruction) {
  unsigned bits = type_bits(instruction->type);
  if (instruction->mode == MODE_HI) {
    return bits == 32 ? multiply_add_high_32 : general;
  }
  return instruction->mode == MODE_LO && bits <= 32 ? multiply_add_narrow : multiply_add;
}

Compute integer_compute_for(const Instruction *instruction) {
  if (has_flag(instruction, FLAG_CARRY_IN | FLAG_CARRY_OUT)) {
    return with_carry;
  }
  if (has_flag(instruction, FLAG_SAT | FLAG_RELU) || is_pair(instruction->type)) {
    return general;
  }
  switch (instruction->opcode) {
  case OP_ADD:
    return add;
  case OP_SUB:
    return subtract;
  case OP_NEG:
    return negate;
  case OP_AND:
    return bitwise_and;
  case OP_OR:
    return bitwise_or;
  case OP_XOR:
    return bitwise_xor;
  case OP_NOT:
    return bitwise_not;
  case OP_MIN:
    return minimum;
  case OP_MAX:
    return maximum;
  case OP_SHL:
    return left;
  case OP_SHR:
    return is_signed(instruction->type) ? right_signed : right;
  case OP_PRMT:
    return instruction->mode == MODE_NONE ? permute : general;
  case OP_MUL:
  case OP_MAD:
    return multiplication_for(instruction);
  default:
    return general;
  }
}
