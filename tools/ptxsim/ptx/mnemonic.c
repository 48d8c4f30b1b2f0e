// Turns a mnemonic such as "ld.acquire.gpu.global.v2.u32" into an instruction without operands.
// The table of opcodes is the list of what the simulator knows; anything else is refused by name.
#include "compute/compute.h"
#include "ptx/parser.h"

#include <string.h>

#define BITS "b16 b32 b64 "
#define INTEGERS "u16 u32 u64 s16 s32 s64 "
#define WORDS "u32 u64 s32 s64 "
#define PAIRS "u16x2 s16x2 "
#define FLOATS "f32 f64 "
#define HALVES "f16 f16x2 bf16 bf16x2 "
#define ROUNDED "rn rz rm rp ftz "
#define COMPARISONS "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan and or xor ftz "
#define SPACES "global shared shared::cta local const param param::entry param::func "
#define SCOPES "cta cluster gpu sys "
#define MEMORY                                                                                     \
  BITS INTEGERS FLOATS SPACES SCOPES "b8 u8 s8 b128 v2 v4 v8 weak volatile relaxed mmio cg cs "    \
                                     "L1::evict_normal L1::evict_unchanged L1::evict_first "       \
                                     "L1::evict_last L1::no_allocate L2::cache_hint "              \
                                     "L2::evict_normal L2::evict_first L2::evict_last "
#define ATOMICS                                                                                    \
  BITS WORDS FLOATS HALVES SCOPES "global shared shared::cta v2 v4 v8 relaxed release noftz "      \
                                  "L2::cache_hint and or xor add inc dec min max "
#define MATRICES "sync aligned m8n8 x1 x2 x4 shared shared::cta b16 "
#define BARRIERS "cta sync arrive red aligned popc and or u32 pred "

// Operands are written d for a result, s for a source and a for an address. Capitals mark operands
// that some forms leave out.
static const struct {
  const char *name;
  Opcode opcode;
  const char *operands;
  const char *modifiers;
  uint32_t flags;
} opcodes[] = {
    {"abs", OP_ABS, "ds", "s16 s32 s64 ftz " FLOATS HALVES, 0},
    {"activemask", OP_ACTIVEMASK, "d", "b32 ", 0},
    {"add", OP_ADD, "dss", INTEGERS PAIRS FLOATS HALVES ROUNDED "f32x2 sat cc ", 0},
    {"addc", OP_ADD, "dss", WORDS "cc ", FLAG_CARRY_IN},
    {"and", OP_AND, "dss", BITS "pred ", 0},
    {"atom", OP_ATOM, "dasSS", ATOMICS "acquire acq_rel cas exch b128 ", 0},
    {"bar.warp", OP_WARP_BARRIER, "s", "sync ", 0},
    {"bar", OP_BARRIER, "sS", BARRIERS, FLAG_ALIGNED},
    {"barrier", OP_BARRIER, "sS", BARRIERS, 0},
    {"bfe", OP_BFE, "dsss", WORDS, 0},
    {"bfi", OP_BFI, "dssss", "b32 b64 ", 0},
    {"bfind", OP_BFIND, "ds", WORDS "shiftamt ", 0},
    {"bmsk", OP_BMSK, "dss", "b32 clamp wrap ", 0},
    {"bra", OP_BRA, "", "uni ", 0},
    {"brev", OP_BREV, "ds", "b32 b64 ", 0},
    {"brx", OP_BRX, "", "idx uni ", 0},
    {"call", OP_CALL, "", "uni ", 0},
    {"clz", OP_CLZ, "ds", "b32 b64 ", 0},
    {"cnot", OP_CNOT, "ds", BITS, 0},
    {"copysign", OP_COPYSIGN, "dss", FLOATS, 0},
    {"cos", OP_COS, "ds", "approx ftz f32 ", 0},
    {"cp.async.commit_group", OP_COMMIT_COPIES, "", "", 0},
    {"cp.async.wait_all", OP_WAIT_FOR_COPIES, "", "", 0},
    {"cp.async.wait_group", OP_WAIT_FOR_COPIES, "s", "", 0},
    {"cp.async", OP_ASYNC_COPY, "",
     "ca cg shared shared::cta global L2::cache_hint L2::64B L2::128B L2::256B ", FLAG_ASYNC},
    {"createpolicy", OP_POLICY, "dS",
     "fractional L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged b64 ", 0},
    {"cvt.pack", OP_PACK, "dssS", "sat u8 s8 u16 s16 s32 b32 ", 0},
    {"cvt", OP_CVT, "dsS",
     INTEGERS FLOATS HALVES ROUNDED "u8 s8 tf32 e4m3x2 e5m2x2 rna rni rzi rmi rpi sat satfinite "
                                    "relu ",
     0},
    {"cvta", OP_CVTA, "ds", SPACES "to u64 ", 0},
    {"div", OP_DIV, "dss", INTEGERS FLOATS ROUNDED "approx full ", 0},
    {"dp2a", OP_DP2A, "dsss", "lo hi u32 s32 ", 0},
    {"dp4a", OP_DP4A, "dsss", "u32 s32 ", 0},
    {"ex2", OP_EX2, "ds", HALVES "approx ftz f32 ", 0},
    {"exit", OP_EXIT, "", "", 0},
    {"fence", OP_FENCE, "", SCOPES "sc acq_rel acquire release ", 0},
    {"fma", OP_FMA, "dsss", FLOATS HALVES ROUNDED "f32x2 sat relu ", 0},
    {"fns", OP_FNS, "dsss", "b32 ", 0},
    {"griddepcontrol", OP_NOP, "", "launch_dependents wait ", 0},
    {"isspacep", OP_ISSPACEP, "ds", "global shared shared::cta local param ", 0},
    {"ld", OP_LD, "daS", MEMORY "acquire nc ca lu cv L2::64B L2::128B L2::256B ", 0},
    {"ldmatrix", OP_LOAD_MATRICES, "da", MATRICES, 0},
    {"ldu", OP_LD, "da", BITS INTEGERS FLOATS "b8 u8 s8 b128 global v2 v4 ", FLAG_NC},
    {"lg2", OP_LG2, "ds", "approx ftz f32 ", 0},
    {"lop3", OP_LOP3, "dssss", "b32 ", 0},
    {"mad", OP_MAD, "dsss", INTEGERS FLOATS ROUNDED "lo hi wide sat cc ", 0},
    {"mad24", OP_MAD24, "dsss", "lo hi sat u32 s32 ", 0},
    {"madc", OP_MAD, "dsss", WORDS "lo hi cc ", FLAG_CARRY_IN},
    {"match", OP_MATCH, "dss", "any all sync b32 b64 ", 0},
    {"max", OP_MAX, "dssS", INTEGERS PAIRS FLOATS HALVES "ftz NaN xorsign abs relu ", 0},
    {"membar", OP_FENCE, "", "cta gl sys ", 0},
    {"min", OP_MIN, "dssS", INTEGERS PAIRS FLOATS HALVES "ftz NaN xorsign abs relu ", 0},
    {"mov", OP_MOV, "ds", BITS INTEGERS FLOATS "pred b128 ", 0},
    {"mul", OP_MUL, "dss", INTEGERS FLOATS HALVES ROUNDED "f32x2 lo hi wide sat ", 0},
    {"mul24", OP_MUL24, "dss", "lo hi u32 s32 ", 0},
    {"nanosleep", OP_SLEEP, "s", "u32 ", 0},
    {"neg", OP_NEG, "ds", "s16 s32 s64 ftz " FLOATS HALVES, 0},
    {"not", OP_NOT, "ds", BITS "pred ", 0},
    {"or", OP_OR, "dss", BITS "pred ", 0},
    {"popc", OP_POPC, "ds", "b32 b64 ", 0},
    {"prefetch", OP_NOP, "a", "global local L1 L2 L2::evict_last L2::evict_normal ", 0},
    {"prmt", OP_PRMT, "dsss", "b32 f4e b4e rc8 ecl ecr rc16 ", 0},
    {"rcp", OP_RCP, "ds", FLOATS ROUNDED "approx ", 0},
    {"red", OP_ATOM, "asS", ATOMICS, FLAG_NO_RESULT},
    {"redux", OP_REDUX, "dss", "sync add min max and or xor b32 u32 s32 ", 0},
    {"rem", OP_REM, "dss", INTEGERS, 0},
    {"ret", OP_RET, "", "uni ", 0},
    {"rsqrt", OP_RSQRT, "ds", FLOATS "approx ftz ", 0},
    {"sad", OP_SAD, "dsss", INTEGERS, 0},
    {"selp", OP_SELP, "dsss", BITS INTEGERS FLOATS, 0},
    {"set", OP_SET, "dssS", BITS INTEGERS FLOATS HALVES COMPARISONS, 0},
    {"setp", OP_SETP, "dssS", BITS INTEGERS FLOATS HALVES COMPARISONS, 0},
    {"shf", OP_SHF, "dsss", "l r clamp wrap b32 ", 0},
    {"shfl", OP_SHFL, "dssss", "sync up down bfly idx b32 ", 0},
    {"shl", OP_SHL, "dss", BITS, 0},
    {"shr", OP_SHR, "dss", BITS INTEGERS, 0},
    {"sin", OP_SIN, "ds", "approx ftz f32 ", 0},
    {"slct", OP_SLCT, "dsss", BITS INTEGERS FLOATS "ftz ", 0},
    {"sqrt", OP_SQRT, "ds", FLOATS ROUNDED "approx ", 0},
    {"st", OP_ST, "asS", MEMORY "release wb wt ", 0},
    {"stmatrix", OP_STORE_MATRICES, "as", MATRICES, 0},
    {"sub", OP_SUB, "dss", INTEGERS FLOATS HALVES ROUNDED "f32x2 sat cc ", 0},
    {"subc", OP_SUB, "dss", WORDS "cc ", FLAG_CARRY_IN},
    {"szext", OP_SZEXT, "dss", "clamp wrap u32 s32 ", 0},
    {"tanh", OP_TANH, "ds", HALVES "approx f32 ", 0},
    {"testp", OP_TESTP, "ds", FLOATS "finite infinite number notanumber normal subnormal ", 0},
    {"trap", OP_TRAP, "", "", 0},
    {"vote", OP_VOTE, "dss", "sync all any uni ballot pred b32 ", 0},
    {"xor", OP_XOR, "dss", BITS "pred ", 0},
};

// What each modifier sets. One that is allowed but not listed, such as a cache hint, does nothing.
static const struct Modifier {
  const char *name;
  Mode mode;
  Rounding rounding;
  Space space;
  Scope scope;
  uint8_t elements;
  uint32_t flags;
} modifiers[] = {
    {"lo", .mode = MODE_LO},
    {"hi", .mode = MODE_HI},
    {"wide", .mode = MODE_WIDE},
    {"eq", .mode = MODE_EQ},
    {"ne", .mode = MODE_NE},
    {"lt", .mode = MODE_LT},
    {"le", .mode = MODE_LE},
    {"gt", .mode = MODE_GT},
    {"ge", .mode = MODE_GE},
    {"ls", .mode = MODE_LE},
    {"hs", .mode = MODE_GE},
    {"equ", .mode = MODE_EQU},
    {"neu", .mode = MODE_NEU},
    {"ltu", .mode = MODE_LTU},
    {"leu", .mode = MODE_LEU},
    {"gtu", .mode = MODE_GTU},
    {"geu", .mode = MODE_GEU},
    {"num", .mode = MODE_NUM},
    {"nan", .mode = MODE_NAN},
    {"and", .mode = MODE_AND},
    {"or", .mode = MODE_OR},
    {"xor", .mode = MODE_XOR},
    {"add", .mode = MODE_ADD},
    {"min", .mode = MODE_MIN},
    {"max", .mode = MODE_MAX},
    {"inc", .mode = MODE_INC},
    {"dec", .mode = MODE_DEC},
    {"cas", .mode = MODE_CAS},
    {"exch", .mode = MODE_EXCH},
    {"popc", .mode = MODE_POPC},
    {"up", .mode = MODE_UP},
    {"down", .mode = MODE_DOWN},
    {"bfly", .mode = MODE_BFLY},
    {"idx", .mode = MODE_IDX},
    {"all", .mode = MODE_ALL},
    {"any", .mode = MODE_ANY},
    {"uni", .mode = MODE_UNI},
    {"ballot", .mode = MODE_BALLOT},
    {"l", .mode = MODE_LEFT},
    {"r", .mode = MODE_RIGHT},
    {"f4e", .mode = MODE_F4E},
    {"b4e", .mode = MODE_B4E},
    {"rc8", .mode = MODE_RC8},
    {"ecl", .mode = MODE_ECL},
    {"ecr", .mode = MODE_ECR},
    {"rc16", .mode = MODE_RC16},
    {"finite", .mode = MODE_FINITE},
    {"infinite", .mode = MODE_INFINITE},
    {"number", .mode = MODE_NUMBER},
    {"notanumber", .mode = MODE_NOTANUMBER},
    {"normal", .mode = MODE_NORMAL},
    {"subnormal", .mode = MODE_SUBNORMAL},

    {"rz", .rounding = ROUND_ZERO},
    {"rm", .rounding = ROUND_DOWN},
    {"rp", .rounding = ROUND_UP},
    {"rna", .rounding = ROUND_AWAY},
    {"rni", .flags = FLAG_INTEGRAL},
    {"rzi", .rounding = ROUND_ZERO, .flags = FLAG_INTEGRAL},
    {"rmi", .rounding = ROUND_DOWN, .flags = FLAG_INTEGRAL},
    {"rpi", .rounding = ROUND_UP, .flags = FLAG_INTEGRAL},

    {"global", .space = SPACE_GLOBAL},
    {"shared", .space = SPACE_SHARED},
    {"shared::cta", .space = SPACE_SHARED},
    {"local", .space = SPACE_LOCAL},
    {"const", .space = SPACE_CONST},
    {"param", .space = SPACE_PARAM},
    {"param::entry", .space = SPACE_PARAM},
    {"param::func", .space = SPACE_CALL},

    // No launch has clusters, so each block is a cluster of its own.
    {"cta", .scope = SCOPE_BLOCK},
    {"cluster", .scope = SCOPE_BLOCK},
    {"gpu", .scope = SCOPE_DEVICE},
    {"gl", .scope = SCOPE_DEVICE},
    {"sys", .scope = SCOPE_DEVICE},
    {"volatile", .scope = SCOPE_DEVICE},

    {"v2", .elements = 2},
    {"v4", .elements = 4},
    {"v8", .elements = 8},
    {"x1", .elements = 1},
    {"x2", .elements = 2},
    {"x4", .elements = 4},

    {"ftz", .flags = FLAG_FTZ},
    {"sat", .flags = FLAG_SAT},
    {"satfinite", .flags = FLAG_SATFINITE},
    {"relu", .flags = FLAG_RELU},
    {"NaN", .flags = FLAG_NAN},
    {"xorsign", .flags = FLAG_XORSIGN},
    {"abs", .flags = FLAG_ABS},
    {"approx", .flags = FLAG_APPROX},
    {"full", .flags = FLAG_FULL},
    {"cc", .flags = FLAG_CARRY_OUT},
    {"clamp", .flags = FLAG_CLAMP},
    {"shiftamt", .flags = FLAG_SHIFTAMT},
    {"to", .flags = FLAG_TO},
    {"nc", .flags = FLAG_NC},
    {"cg", .flags = FLAG_PAST_L1},
    {"cv", .flags = FLAG_PAST_L1},
    {"acquire", .flags = FLAG_ACQUIRE},
    {"release", .flags = FLAG_RELEASE},
    {"acq_rel", .flags = FLAG_ACQUIRE | FLAG_RELEASE},
    {"L2::cache_hint", .flags = FLAG_CACHE_HINT},
    {"aligned", .flags = FLAG_ALIGNED},
    {"arrive", .flags = FLAG_ARRIVE},
    {"sync", .flags = FLAG_SYNC},
};

Type type_named(Text name) {
#define X(type, spelling, bits, kind) spelling,
  static const char *const spellings[] = {TYPES(X)};
#undef X
  for (size_t type = 0; type < COUNT_OF(spellings); type++) {
    if (text_is(name, spellings[type])) {
      return (Type)type;
    }
  }
  return TYPE_NONE;
}

// Whether `word` is in a list whose every word is followed by a space.
static bool is_listed(const char *list, Text word) {
  for (; *list; list = strchr(list, ' ') + 1) {
    if (strncmp(list, word.start, word.length) == 0 && list[word.length] == ' ') {
      return true;
    }
  }
  return false;
}

static void apply_modifier(Instruction *instruction, const struct Modifier *modifier) {
  if (modifier->mode != MODE_NONE) {
    *(instruction->mode == MODE_NONE ? &instruction->mode : &instruction->combine) = modifier->mode;
  }
  instruction->rounding = modifier->rounding ? modifier->rounding : instruction->rounding;
  instruction->space = modifier->space ? modifier->space : instruction->space;
  instruction->scope = modifier->scope ? modifier->scope : instruction->scope;
  instruction->elements = modifier->elements ? modifier->elements : instruction->elements;
  instruction->flags |= modifier->flags;
}

static void apply_word(Instruction *instruction, Text word) {
  Type type = type_named(word);
  if (type != TYPE_NONE) {
    instruction->type = instruction->type == TYPE_NONE ? type : instruction->type;
    instruction->source_type = type;
    return;
  }
  for (size_t i = 0; i < COUNT_OF(modifiers); i++) {
    if (text_is(word, modifiers[i].name)) {
      apply_modifier(instruction, &modifiers[i]);
      return;
    }
  }
}

static bool apply_words(Instruction *instruction, const char *at, const char *end,
                        const char *allowed) {
  while (at < end) {
    const char *dot = memchr(at + 1, '.', (size_t)(end - at - 1));
    Text word = {at + 1, (uint32_t)((dot ? dot : end) - at - 1)};
    if (!is_listed(allowed, word)) {
      return false;
    }
    apply_word(instruction, word);
    at = word.start + word.length;
  }
  return true;
}

static uint8_t weight_of(const Instruction *instruction) {
  bool is_rounded = !has_flag(instruction, FLAG_APPROX | FLAG_FULL);
  switch (instruction->opcode) {
  case OP_MOV:
  case OP_CVTA:
    return 0;
  case OP_LD:
    return instruction->space != SPACE_PARAM && instruction->space != SPACE_CALL;
  case OP_DIV:
  case OP_REM:
  case OP_SQRT:
    if (is_float(instruction->type)) {
      return is_rounded ? 8 : 1;
    }
    return type_bits(instruction->type) == 64 ? 64 : 16;
  default:
    return 1;
  }
}

static bool complete_access(Instruction *instruction) {
  bool is_wide = instruction->type == TYPE_B128;
  instruction->elements = is_wide ? 2 : (uint8_t)larger(instruction->elements, 1);
  instruction->element_bytes = is_wide ? 8 : (uint8_t)(type_bits(instruction->type) / 8);
  if (instruction->opcode == OP_ATOM) {
    instruction->scope = instruction->scope ? instruction->scope : SCOPE_DEVICE;
    return instruction->type != TYPE_NONE && instruction->mode != MODE_NONE;
  }
  if (instruction->opcode == OP_ST && instruction->space == SPACE_PARAM) {
    instruction->space = SPACE_CALL;
  }
  bool lacks_scope = has_flag(instruction, FLAG_ACQUIRE | FLAG_RELEASE) && !instruction->scope;
  return instruction->type != TYPE_NONE && access_bytes(instruction) <= 32 && !lacks_scope;
}

// Fills in what the modifiers imply. Returns false if one that is needed is missing.
static bool complete(Form *form) {
  Instruction *instruction = &form->instruction;
  instruction->weight = weight_of(instruction);
  switch (instruction->opcode) {
  case OP_LD:
  case OP_ST:
  case OP_ATOM:
    return complete_access(instruction);
  case OP_FENCE:
    if (!has_flag(instruction, FLAG_ACQUIRE | FLAG_RELEASE)) {
      instruction->flags |= FLAG_ACQUIRE | FLAG_RELEASE;
    }
    return instruction->scope != SCOPE_NONE;
  case OP_BARRIER:
    form->operands = instruction->mode == MODE_NONE ? form->operands : "dssS";
    return instruction->mode != MODE_NONE || has_flag(instruction, FLAG_SYNC | FLAG_ARRIVE);
  case OP_SHFL:
  case OP_VOTE:
  case OP_MATCH:
  case OP_REDUX:
    return instruction->mode != MODE_NONE && has_flag(instruction, FLAG_SYNC);
  case OP_SET:
  case OP_SETP:
    // Here .lo and .hi are the unsigned "lower" and "higher".
    instruction->mode = instruction->mode == MODE_LO ? MODE_LT : instruction->mode;
    instruction->mode = instruction->mode == MODE_HI ? MODE_GT : instruction->mode;
    return instruction->mode >= MODE_EQ && instruction->mode <= MODE_NAN;
  case OP_MUL:
  case OP_MAD:
    return is_float(instruction->type) == (instruction->mode == MODE_NONE);
  case OP_SHF:
  case OP_TESTP:
    return instruction->mode != MODE_NONE;
  default:
    return true;
  }
}

static bool decode(Form *form) {
  Text mnemonic = form->mnemonic;
  for (size_t i = 0; i < COUNT_OF(opcodes); i++) {
    size_t length = strlen(opcodes[i].name);
    if (length > mnemonic.length || memcmp(mnemonic.start, opcodes[i].name, length) != 0 ||
        (length < mnemonic.length && mnemonic.start[length] != '.')) {
      continue;
    }
    form->instruction.opcode = opcodes[i].opcode;
    form->instruction.flags = opcodes[i].flags;
    form->operands = opcodes[i].operands;
    return apply_words(&form->instruction, mnemonic.start + length,
                       mnemonic.start + mnemonic.length, opcodes[i].modifiers) &&
           complete(form);
  }
  return false;
}

static bool lacks_type(const Instruction *instruction) {
  return instruction->opcode < OP_ACTIVEMASK && instruction->opcode != OP_ISSPACEP &&
         instruction->type == TYPE_NONE;
}

// A module spells only a few hundred different mnemonics, so each is decoded once.
const Form *decode_mnemonic(Parser *parser, Text mnemonic) {
  uint64_t *known = table_insert(&parser->mnemonics, text_hash(mnemonic) | 1);
  Form *form = (Form *)(uintptr_t)*known;
  if (form && form->mnemonic.length == mnemonic.length &&
      memcmp(form->mnemonic.start, mnemonic.start, mnemonic.length) == 0) {
    return form;
  }
  form = arena_allocate(&parser->scratch, sizeof *form);
  form->mnemonic = mnemonic;
  if (!decode(form) || lacks_type(&form->instruction)) {
    parse_error(parser, "unknown instruction '%.*s'", TEXT(mnemonic));
  }
  *known = (uintptr_t)form;
  return form;
}
