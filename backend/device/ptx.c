#include "backend/device/ptx.h"

#include <inttypes.h>
#include <string.h>

enum {
  WORD_BITS = 32,
  ALL_LANES = -1,
};

#if LLVM_VERSION_MAJOR >= 22

static void limit_threads(Code *code, Term function, uint32_t threads) {
  const char *count = arena_format(code->arena, "%u", threads);
  LLVMAddTargetDependentFunctionAttr(function, "nvvm.maxntid", count);
}

void ptx_barrier(Code *code) {
  code_intrinsic(code, "llvm.nvvm.barrier.cta.sync.aligned.all", TERMS(code_i32(code, 0)));
}

// Gives an atomic the scope of the device, which an `atom` instruction has by default. Loads and
// stores come out as volatile, which PTX's memory model treats as relaxed with the scope of the
// system.
static Term with_device_scope(Code *code, Term atomic) {
  LLVMSetAtomicSyncScopeID(atomic, LLVMGetSyncScopeID(code->context, "device", strlen("device")));
  return atomic;
}

#else

static void limit_threads(Code *code, Term function, uint32_t threads) {
  LLVMMetadataRef parts[] = {
      LLVMValueAsMetadata(function),
      LLVMMDStringInContext2(code->context, "maxntidx", strlen("maxntidx")),
      LLVMValueAsMetadata(code_i32(code, threads)),
  };
  LLVMMetadataRef node = LLVMMDNodeInContext2(code->context, parts, COUNT_OF(parts));
  LLVMAddNamedMetadataOperand(code->module, "nvvm.annotations",
                              LLVMMetadataAsValue(code->context, node));
}

void ptx_barrier(Code *code) {
  code_intrinsic(code, "llvm.nvvm.barrier0", NO_TERMS);
}

// An atom instruction has this scope by default. Loads and stores come out volatile, which the
// memory model treats as relaxed, with the scope of the system.
static Term with_device_scope(Code *code, Term atomic) {
  (void)code;
  return atomic;
}

#endif

void ptx_mark_kernel(Code *code, Term function, uint32_t threads) {
  LLVMSetFunctionCallConv(function, LLVMPTXKernelCallConv);
  code_add_attribute(code, function, "convergent");
  limit_threads(code, function, threads);
}

Term ptx_register(Code *code, const char *name) {
  const char *intrinsic = arena_format(code->arena, "llvm.nvvm.read.ptx.sreg.%s", name);
  return code_intrinsic(code, intrinsic, NO_TERMS);
}

Term ptx_thread(Code *code) {
  return ptx_register(code, "tid.x");
}

Term ptx_lane(Code *code) {
  return code_immediate(code, LLVMAnd, ptx_thread(code), WARP_SIZE - 1);
}

Term ptx_warp(Code *code) {
  return code_immediate(code, LLVMLShr, ptx_thread(code), LOG_WARP_SIZE);
}

Term ptx_static_shared(Code *code, size_t bytes, unsigned alignment) {
  LLVMTypeRef type = LLVMArrayType2(code_integer_type(code, 8), bytes > 0 ? bytes : 1);
  return code_global(code, "static_shared", LLVMGetUndef(type), SPACE_SHARED, alignment);
}

Term ptx_dynamic_shared(Code *code, unsigned alignment) {
  const char *name = "dynamic_shared";
  Term memory = LLVMGetNamedGlobal(code->module, name);
  if (!memory) {
    LLVMTypeRef type = LLVMArrayType2(code_integer_type(code, 8), 0);
    memory = LLVMAddGlobalInAddressSpace(code->module, type, name, SPACE_SHARED);
    LLVMSetAlignment(memory, alignment);
  }
  return memory;
}

Lanes ptx_all_lanes(Code *code) {
  return (Lanes){code_i32(code, WARP_SIZE), code_i32(code, ALL_LANES)};
}

Lanes ptx_active_lanes(Code *code) {
  return (Lanes){code_i32(code, WARP_SIZE), code_intrinsic(code, "llvm.nvvm.activemask", NO_TERMS)};
}

Lanes ptx_own_group(Code *code, Term count) {
  if (count == code_i32(code, WARP_SIZE)) {
    return ptx_all_lanes(code);
  }
  Term outside = code_sub(code, code_i32(code, WARP_SIZE), count);
  Term lowest = code_lshr(code, code_i32(code, ALL_LANES), outside);
  Term first = code_and(code, ptx_thread(code), outside);
  return (Lanes){count, code_shl(code, lowest, first)};
}

void ptx_warp_barrier(Code *code, Lanes lanes) {
  code_intrinsic(code, "llvm.nvvm.bar.warp.sync", TERMS(lanes.mask));
}

void ptx_sleep(Code *code, Term nanoseconds) {
  code_intrinsic(code, "llvm.nvvm.nanosleep", TERMS(nanoseconds));
}

Terms ptx_to_words(Code *code, Terms tuple) {
  Terms words = {ARENA_ARRAY(code->arena, Term, 2 * tuple.count), 0, 2 * tuple.count};
  for (size_t i = 0; i < tuple.count; i++) {
    Term bits = code_to_bits(code, tuple.at[i]);
    VECTOR_PUSH(code->arena, &words, code_resize(code, bits, WORD_BITS, false));
    if (term_bits(bits) > WORD_BITS) {
      Term high = code_immediate(code, LLVMLShr, bits, WORD_BITS);
      VECTOR_PUSH(code->arena, &words, code_resize(code, high, WORD_BITS, false));
    }
  }
  return words;
}

Terms ptx_from_words(Code *code, Terms words, Terms model) {
  Terms tuple = terms_new(code, model.count);
  const Term *word = words.at;
  for (size_t i = 0; i < model.count; i++) {
    Term bits = *word++;
    if (term_bits(model.at[i]) > WORD_BITS) {
      Term low = code_resize(code, bits, 64, false);
      Term high = code_resize(code, *word++, 64, false);
      bits = code_or(code, low, code_immediate(code, LLVMShl, high, WORD_BITS));
    }
    tuple.at[i] = code_from_bits(code, bits, LLVMTypeOf(model.at[i]));
  }
  return tuple;
}

Terms ptx_shuffle(Code *code, Lanes lanes, Terms tuple, ShuffleSource source, Term operand,
                  Term *has_source) {
  static const char *const modes[] = {
      [FROM_LANE] = "idx", [FROM_BELOW] = "up", [FROM_ABOVE] = "down"};
  // The second byte has the bits of a lane's number that name its group; the first is the limit.
  Term outside = code_sub(code, code_i32(code, WARP_SIZE), lanes.count);
  Term group = code_immediate(code, LLVMShl, outside, 8);
  Term bounds = code_immediate(code, LLVMOr, group, source == FROM_BELOW ? 0 : WARP_SIZE - 1);
  Terms words = ptx_to_words(code, tuple);
  for (size_t i = 0; i < words.count; i++) {
    bool gives_predicate = has_source && i == 0;
    const char *name = arena_format(code->arena, "llvm.nvvm.shfl.sync.%s.i32%s", modes[source],
                                    gives_predicate ? "p" : "");
    words.at[i] = code_intrinsic(code, name, TERMS(lanes.mask, words.at[i], operand, bounds));
    if (gives_predicate) {
      *has_source = code_field(code, words.at[i], 1);
      words.at[i] = code_field(code, words.at[i], 0);
    }
  }
  return ptx_from_words(code, words, tuple);
}

Term ptx_ballot(Code *code, Lanes lanes, Term condition) {
  return code_intrinsic(code, "llvm.nvvm.vote.ballot.sync", TERMS(lanes.mask, condition));
}

Term ptx_match(Code *code, Lanes lanes, Term word) {
  return code_intrinsic(code, "llvm.nvvm.match.any.sync.i64", TERMS(lanes.mask, word));
}

Term ptx_redux(Code *code, const char *kind, Term word) {
  const char *name = arena_format(code->arena, "llvm.nvvm.redux.sync.%s", kind);
  return code_intrinsic(code, name, TERMS(word, code_i32(code, ALL_LANES)));
}

static Term make_relaxed(Code *code, Term access) {
  LLVMSetOrdering(access, LLVMAtomicOrderingMonotonic);
  return with_device_scope(code, access);
}

Term ptx_load_relaxed(Code *code, LLVMTypeRef type, Term pointer) {
  return make_relaxed(code, code_load(code, type, pointer));
}

void ptx_store_relaxed(Code *code, Term pointer, Term value) {
  make_relaxed(code, code_store(code, pointer, value));
}

Term ptx_atomic(Code *code, LLVMAtomicRMWBinOp kind, Term pointer, Term value) {
  LLVMAtomicOrdering relaxed = LLVMAtomicOrderingMonotonic;
  Term atomic = LLVMBuildAtomicRMW(code->builder, kind, pointer, value, relaxed, false);
  return with_device_scope(code, atomic);
}

Term ptx_compare_and_swap(Code *code, Term pointer, Term expected, Term replacement) {
  LLVMAtomicOrdering relaxed = LLVMAtomicOrderingMonotonic;
  Term atomic = LLVMBuildAtomicCmpXchg(code->builder, pointer, expected, replacement, relaxed,
                                       relaxed, false);
  return code_field(code, with_device_scope(code, atomic), 0);
}

void ptx_fence(Code *code, bool is_block_only) {
  const char *text = is_block_only ? "fence.acq_rel.cta;" : "fence.acq_rel.gpu;";
  code_assembly(code, code_void_type(code), text, "", NO_TERMS);
}

Term ptx_count_round(Code *code, Term counter, Term last, bool acquires_and_releases) {
  const char *text = acquires_and_releases ? "atom.acq_rel.gpu.global.inc.u32 $0, [$1], $2;"
                                           : "atom.relaxed.gpu.global.inc.u32 $0, [$1], $2;";
  Term global = code_to_space(code, counter, SPACE_GLOBAL);
  return code_assembly(code, LLVMTypeOf(last), text, "=r,l,r", TERMS(global, last));
}

Term ptx_opaque(Code *code, Term word) {
  return code_assembly(code, LLVMTypeOf(word), "mov.b32 $0, $1;", "=r,r", TERMS(word));
}

Term ptx_change_sign(Code *code, Term bits, bool flips) {
  unsigned width = term_bits(bits);
  uint64_t sign = UINT64_C(1) << (width - 1);
  const char *text = arena_format(code->arena, "%s.b%u $0, $1, %#" PRIx64 ";",
                                  flips ? "xor" : "and", width, flips ? sign : sign - 1);
  const char *narrow = width == WORD_BITS ? "=r,r" : "=h,h";
  const char *constraints = width > WORD_BITS ? "=l,l" : narrow;
  LLVMTypeRef type = code_signature(code, LLVMTypeOf(bits), TERMS(bits));
  Term assembly = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints),
                                   false, false, LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(code->builder, type, assembly, &bits, 1, "");
}
