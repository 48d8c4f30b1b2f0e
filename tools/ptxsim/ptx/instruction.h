// A decoded PTX instruction.
//
// Every register, a predicate too, is 64 bits in each of 32 lanes. The bits above a value's width
// are junk, and whoever reads the value ignores them. A .b128 register is two such registers.
#ifndef PTXSIM_INSTRUCTION_H
#define PTXSIM_INSTRUCTION_H

#include "base.h"

typedef enum {
  KIND_BITS,
  KIND_UNSIGNED,
  KIND_SIGNED,
  KIND_FLOAT,
} TypeKind;

// Name, spelling, bits, kind.
#define TYPES(X)                                                                                   \
  X(TYPE_NONE, "", 0, KIND_BITS)                                                                   \
  X(TYPE_PRED, "pred", 1, KIND_BITS)                                                               \
  X(TYPE_B8, "b8", 8, KIND_BITS)                                                                   \
  X(TYPE_B16, "b16", 16, KIND_BITS)                                                                \
  X(TYPE_B32, "b32", 32, KIND_BITS)                                                                \
  X(TYPE_B64, "b64", 64, KIND_BITS)                                                                \
  X(TYPE_B128, "b128", 128, KIND_BITS)                                                             \
  X(TYPE_U8, "u8", 8, KIND_UNSIGNED)                                                               \
  X(TYPE_U16, "u16", 16, KIND_UNSIGNED)                                                            \
  X(TYPE_U32, "u32", 32, KIND_UNSIGNED)                                                            \
  X(TYPE_U64, "u64", 64, KIND_UNSIGNED)                                                            \
  X(TYPE_U16X2, "u16x2", 32, KIND_UNSIGNED)                                                        \
  X(TYPE_S8, "s8", 8, KIND_SIGNED)                                                                 \
  X(TYPE_S16, "s16", 16, KIND_SIGNED)                                                              \
  X(TYPE_S32, "s32", 32, KIND_SIGNED)                                                              \
  X(TYPE_S64, "s64", 64, KIND_SIGNED)                                                              \
  X(TYPE_S16X2, "s16x2", 32, KIND_SIGNED)                                                          \
  X(TYPE_E4M3, "e4m3", 8, KIND_FLOAT)                                                              \
  X(TYPE_E5M2, "e5m2", 8, KIND_FLOAT)                                                              \
  X(TYPE_E4M3X2, "e4m3x2", 16, KIND_FLOAT)                                                         \
  X(TYPE_E5M2X2, "e5m2x2", 16, KIND_FLOAT)                                                         \
  X(TYPE_F16, "f16", 16, KIND_FLOAT)                                                               \
  X(TYPE_BF16, "bf16", 16, KIND_FLOAT)                                                             \
  X(TYPE_F16X2, "f16x2", 32, KIND_FLOAT)                                                           \
  X(TYPE_BF16X2, "bf16x2", 32, KIND_FLOAT)                                                         \
  X(TYPE_TF32, "tf32", 32, KIND_FLOAT)                                                             \
  X(TYPE_F32, "f32", 32, KIND_FLOAT)                                                               \
  X(TYPE_F32X2, "f32x2", 64, KIND_FLOAT)                                                           \
  X(TYPE_F64, "f64", 64, KIND_FLOAT)

typedef enum __attribute__((packed)) {
#define X(name, spelling, bits, kind) name,
  TYPES(X)
#undef X
} Type;

static inline unsigned type_bits(Type type) {
#define X(name, spelling, bits, kind) bits,
  static const uint8_t widths[] = {TYPES(X)};
#undef X
  return widths[type];
}

static inline TypeKind type_kind(Type type) {
#define X(name, spelling, bits, kind) kind,
  static const uint8_t kinds[] = {TYPES(X)};
#undef X
  return (TypeKind)kinds[type];
}

static inline bool is_float(Type type) {
  return type_kind(type) == KIND_FLOAT;
}

static inline bool is_signed(Type type) {
  return type_kind(type) == KIND_SIGNED;
}

// The type of each half of a packed pair; any other type is its own element.
static inline Type element_type(Type type) {
  switch (type) {
  case TYPE_U16X2:
    return TYPE_U16;
  case TYPE_S16X2:
    return TYPE_S16;
  case TYPE_E4M3X2:
    return TYPE_E4M3;
  case TYPE_E5M2X2:
    return TYPE_E5M2;
  case TYPE_F16X2:
    return TYPE_F16;
  case TYPE_F32X2:
    return TYPE_F32;
  case TYPE_BF16X2:
    return TYPE_BF16;
  default:
    return type;
  }
}

static inline bool is_pair(Type type) {
  return element_type(type) != type;
}

static inline uint64_t top_bit(Type type) {
  uint64_t mask = low_bits(type_bits(type));
  return mask ^ mask >> 1;
}

// The width of each half of a pair.
static inline unsigned half_bits(Type type) {
  return (unsigned)smaller(type_bits(type) / 2, 32);
}

// Widens an integer to 64 bits without a branch, so that one vector loop serves every type.
typedef struct {
  uint64_t mask, sign;
} Extension;

static inline Extension extension_of(Type type) {
  return (Extension){low_bits(type_bits(type)), is_signed(type) ? top_bit(type) : 0};
}

static inline uint64_t extend(Extension extension, uint64_t value) {
  return ((value & extension.mask) ^ extension.sign) - extension.sign;
}

typedef enum __attribute__((packed)) {
  // These only compute registers from registers.
  OP_ABS,
  OP_ADD,
  OP_AND,
  OP_BFE,
  OP_BFI,
  OP_BFIND,
  OP_BMSK,
  OP_BREV,
  OP_CLZ,
  OP_CNOT,
  OP_COPYSIGN,
  OP_COS,
  OP_CVT,
  OP_CVTA,
  OP_DIV,
  OP_DP2A,
  OP_DP4A,
  OP_EX2,
  OP_FMA,
  OP_FNS,
  OP_ISSPACEP,
  OP_LG2,
  OP_LOP3,
  OP_MAD,
  OP_MAD24,
  OP_MAX,
  OP_MIN,
  OP_MOV,
  OP_MUL,
  OP_MUL24,
  OP_NEG,
  OP_NOT,
  OP_OR,
  OP_PACK,
  OP_POPC,
  OP_PRMT,
  OP_RCP,
  OP_REM,
  OP_RSQRT,
  OP_SAD,
  OP_SELP,
  OP_SET,
  OP_SETP,
  OP_SHF,
  OP_SHL,
  OP_SHR,
  OP_SIN,
  OP_SLCT,
  OP_SQRT,
  OP_SUB,
  OP_SZEXT,
  OP_TANH,
  OP_TESTP,
  OP_XOR,
  // These need the machine.
  OP_ACTIVEMASK,
  OP_ATOM,
  OP_BARRIER,
  OP_BRA,
  OP_COMMIT_COPIES,
  OP_EXIT,
  OP_FENCE,
  OP_LD,
  OP_MATCH,
  OP_NOP,
  OP_REDUX,
  OP_SHFL,
  OP_SLEEP,
  OP_SPECIAL,
  OP_ST,
  OP_TRAP,
  OP_VOTE,
  OP_WAIT_FOR_COPIES,
  OP_WARP_BARRIER,
  // These are gone once a kernel is linked.
  OP_ASYNC_COPY,
  OP_BRX,
  OP_CALL,
  OP_LOAD_MATRICES,
  OP_POLICY,
  OP_RET,
  OP_STORE_MATRICES,
} Opcode;

// The modifier that picks one behaviour of an opcode.
typedef enum __attribute__((packed)) {
  MODE_NONE,
  MODE_LO,
  MODE_HI,
  MODE_WIDE,
  MODE_EQ,
  MODE_NE,
  MODE_LT,
  MODE_LE,
  MODE_GT,
  MODE_GE,
  MODE_EQU,
  MODE_NEU,
  MODE_LTU,
  MODE_LEU,
  MODE_GTU,
  MODE_GEU,
  MODE_NUM,
  MODE_NAN,
  MODE_AND,
  MODE_OR,
  MODE_XOR,
  MODE_ADD,
  MODE_MIN,
  MODE_MAX,
  MODE_INC,
  MODE_DEC,
  MODE_CAS,
  MODE_EXCH,
  MODE_POPC,
  MODE_UP,
  MODE_DOWN,
  MODE_BFLY,
  MODE_IDX,
  MODE_ALL,
  MODE_ANY,
  MODE_UNI,
  MODE_BALLOT,
  MODE_LEFT,
  MODE_RIGHT,
  MODE_F4E,
  MODE_B4E,
  MODE_RC8,
  MODE_ECL,
  MODE_ECR,
  MODE_RC16,
  MODE_FINITE,
  MODE_INFINITE,
  MODE_NUMBER,
  MODE_NOTANUMBER,
  MODE_NORMAL,
  MODE_SUBNORMAL,
} Mode;

typedef enum __attribute__((packed)) {
  ROUND_NEAREST,
  ROUND_ZERO,
  ROUND_DOWN,
  ROUND_UP,
  ROUND_AWAY,
} Rounding;

typedef enum __attribute__((packed)) {
  SPACE_GENERIC,
  SPACE_GLOBAL,
  SPACE_SHARED,
  SPACE_LOCAL,
  SPACE_CONST,
  SPACE_PARAM, // A kernel's parameters.
  SPACE_CALL,  // The parameters of a call, which live beside the thread's local variables.
} Space;

// Which threads an access is atomic for. A plain access has no scope.
typedef enum __attribute__((packed)) {
  SCOPE_NONE,
  SCOPE_BLOCK,
  SCOPE_DEVICE,
} Scope;

typedef enum {
  SPECIAL_TID,
  SPECIAL_NTID,
  SPECIAL_CTAID,
  SPECIAL_NCTAID,
  SPECIAL_LANEID,
  SPECIAL_WARPID,
  SPECIAL_NWARPID,
  SPECIAL_SMID,
  SPECIAL_NSMID,
  SPECIAL_GRIDID,
  SPECIAL_LANEMASK_EQ,
  SPECIAL_LANEMASK_LT,
  SPECIAL_LANEMASK_LE,
  SPECIAL_LANEMASK_GT,
  SPECIAL_LANEMASK_GE,
  SPECIAL_CLOCK,
  SPECIAL_DYNAMIC_SHARED,
  SPECIAL_TOTAL_SHARED,
} Special;

enum {
  FLAG_FTZ = 1 << 0,
  FLAG_SAT = 1 << 1,
  FLAG_SATFINITE = 1 << 2,
  FLAG_RELU = 1 << 3,
  FLAG_NAN = 1 << 4,
  FLAG_XORSIGN = 1 << 5,
  FLAG_ABS = 1 << 6,
  FLAG_APPROX = 1 << 7,
  FLAG_FULL = 1 << 8,
  FLAG_INTEGRAL = 1 << 9, // .rni, .rzi, .rmi or .rpi
  FLAG_CARRY_IN = 1 << 10,
  FLAG_CARRY_OUT = 1 << 11,
  FLAG_CLAMP = 1 << 12,
  FLAG_SHIFTAMT = 1 << 13,
  FLAG_TO = 1 << 14,
  FLAG_NC = 1 << 15,
  FLAG_ACQUIRE = 1 << 16,
  FLAG_RELEASE = 1 << 17,
  FLAG_CACHE_HINT = 1 << 18,
  FLAG_ALIGNED = 1 << 19,
  FLAG_ARRIVE = 1 << 20,
  FLAG_SYNC = 1 << 21,
  FLAG_NO_RESULT = 1 << 22, // red, as opposed to atom
  FLAG_GUARD_NEGATED = 1 << 23,
  FLAG_SHORT_ADDRESS = 1 << 24, // The address is in a 32-bit register.
  FLAG_IN_PLACE = 1 << 25,      // The one result is no source, so it can be written directly.
  FLAG_PAST_L1 = 1 << 26,       // .cg or .cv
  FLAG_ASYNC = 1 << 27,         // The load or the store that a cp.async consists of.
  FLAG_SOLE_WRITE = 1 << 28,    // No other instruction writes its first result,
  FLAG_USED_ONCE = 1 << 29,     // and one operand reads that,
  FLAG_UNUSED = 1 << 30,        // or none.
};

// Where shared, local and parameter addresses appear in the generic address space. Global and
// constant addresses are generic as they are.
#define WINDOW_BYTES (1ULL << 32)

static inline uint64_t window_of(Space space) {
  bool has_window = space == SPACE_SHARED || space == SPACE_LOCAL || space == SPACE_PARAM;
  return has_window ? (1ULL << 48) + space * WINDOW_BYTES : 0;
}

static inline Space space_of(uint64_t generic_address) {
  uint64_t window = (generic_address - (1ULL << 48)) / WINDOW_BYTES;
  bool has_window = window == SPACE_SHARED || window == SPACE_LOCAL || window == SPACE_PARAM;
  return has_window ? (Space)window : SPACE_GLOBAL;
}

// A register if positive, otherwise the negated index of a constant. Constant 0 is zero, so an
// operand that was left out reads as zero, and a guard of 0 means that there is none.
typedef int32_t Operand;

enum {
  MAX_RESULTS = 8,
  MAX_SOURCES = 9,
};

typedef struct {
  _Alignas(64) uint64_t lane[WARP_SIZE];
} Register;

typedef struct Instruction Instruction;

// One execution of a computing instruction. Lanes outside `lanes` may be computed or left alone.
typedef struct {
  const Instruction *instruction;
  Lanes lanes;
  const Register *sources[4];
  Register *results;
} Operation;

typedef void (*Compute)(const Operation *operation);

struct Instruction {
  Compute compute; // Null if the instruction needs the machine.
  Opcode opcode;
  uint8_t weight; // What it adds to warp_instructions.
  uint8_t result_count, source_count;
  uint32_t flags;
  Operand guard;
  uint32_t target; // A branch's destination, a call's site, or a Special.
  Type type;
  Type source_type; // The second type in the mnemonic, or else the first.
  Mode mode;
  Mode combine; // How set and setp fold in their last source.
  Rounding rounding;
  Space space;
  Scope scope;
  uint8_t elements;             // How many values a memory access moves,
  uint8_t element_bytes;        // and the size of each.
  uint8_t result_bits;          // The declared width of the first result.
  bool keeps_rolled;            // It follows .pragma "nounroll".
  Operand sources[MAX_SOURCES]; // An address comes first, and a member mask last.
  Operand results[MAX_RESULTS];
  uint32_t line;
  int64_t offset; // Added to the address; for a special register, the axis.
};

static inline bool has_flag(const Instruction *instruction, uint32_t flag) {
  return (instruction->flags & flag) != 0;
}

static inline unsigned access_bytes(const Instruction *instruction) {
  return (unsigned)instruction->elements * instruction->element_bytes;
}

#endif
