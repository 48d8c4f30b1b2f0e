#include "backend/device/ptx.h"

#include <inttypes.h>
#include <string.h>

enum {
  WORD_BITS = 32,
  ALL_LANES = -1,
};

#if LLVM_VERSION_MAJOR >= 22

static void limit_threads(LlvmCode *code, LlvmValue function, uint32_t threads) {
  const char *count = arena_format(code->arena, "%u", threads);
  LLVMAddTargetDependentFunctionAttr(function, "nvvm.maxntid", count);
}

void ptx_barrier(LlvmCode *code) {
  code_intrinsic(code, "llvm.nvvm.barrier.cta.sync.aligned.all", LLVM_VALUES(code_i32(code, 0)));
}

// Gives an atomic the scope of the device, which an `atom` instruction has by default. Loads and
// stores come out as volatile, which PTX's memory model treats as relaxed with the scope of the
// system.
static LlvmValue with_device_scope(LlvmCode *code, LlvmValue atomic) {
  LLVMSetAtomicSyncScopeID(atomic, LLVMGetSyncScopeID(code->context, "device", strlen("device")));
  return atomic;
}

#else

static void limit_threads(LlvmCode *code, LlvmValue function, uint32_t threads) {
  LLVMMetadataRef parts[] = {
      LLVMValueAsMetadata(function),
      LLVMMDStringInContext2(code->context, "maxntidx", strlen("maxntidx")),
      LLVMValueAsMetadata(code_i32(code, threads)),
  };
  LLVMMetadataRef node = LLVMMDNodeInContext2(code->context, parts, COUNT_OF(parts));
  LLVMAddNamedMetadataOperand(code->module, "nvvm.annotations",
                              LLVMMetadataAsValue(code->context, node));
}

void ptx_barrier(LlvmCode *code) {
  code_intrinsic(code, "llvm.nvvm.barrier0", NO_LLVM_VALUES);
}

// An atom instruction has this scope by default. Loads and stores come out volatile, which the
// memory model treats as relaxed, with the scope of the system.
static LlvmValue with_device_scope(LlvmCode *code, LlvmValue atomic) {
  (void)code;
  return atomic;
}

#endif

void ptx_mark_kernel(LlvmCode *code, LlvmValue function, uint32_t threads) {
  LLVMSetFunctionCallConv(function, LLVMPTXKernelCallConv);
  code_add_attribute(code, function, "convergent");
  limit_threads(code, function, threads);
}

LlvmValue ptx_register(LlvmCode *code, const char *name) {
  const char *intrinsic = arena_format(code->arena, "llvm.nvvm.read.ptx.sreg.%s", name);
  return code_intrinsic(code, intrinsic, NO_LLVM_VALUES);
}

LlvmValue ptx_thread(LlvmCode *code) {
  return ptx_register(code, "tid.x");
}

LlvmValue ptx_lane(LlvmCode *code) {
  return code_immediate(code, LLVMAnd, ptx_thread(code), WARP_SIZE - 1);
}

LlvmValue ptx_warp(LlvmCode *code) {
  return code_immediate(code, LLVMLShr, ptx_thread(code), LOG_WARP_SIZE);
}

LlvmValue ptx_static_shared(LlvmCode *code, size_t bytes, unsigned alignment) {
  LLVMTypeRef type = LLVMArrayType2(code_integer_type(code, 8), bytes > 0 ? bytes : 1);
  return code_global(code, "static_shared", LLVMGetUndef(type), SPACE_SHARED, alignment);
}

LlvmValue ptx_dynamic_shared(LlvmCode *code, unsigned alignment) {
  const char *name = "dynamic_shared";
  LlvmValue memory = LLVMGetNamedGlobal(code->module, name);
  if (!memory) {
    LLVMTypeRef type = LLVMArrayType2(code_integer_type(code, 8), 0);
    memory = LLVMAddGlobalInAddressSpace(code->module, type, name, SPACE_SHARED);
    LLVMSetAlignment(memory, alignment);
  }
  return memory;
}

Lanes ptx_all_lanes(LlvmCode *code) {
  return (Lanes){code_i32(code, WARP_SIZE), code_i32(code, ALL_LANES)};
}

Lanes ptx_active_lanes(LlvmCode *code) {
  return (Lanes){code_i32(code, WARP_SIZE),
                 code_intrinsic(code, "llvm.nvvm.activemask", NO_LLVM_VALUES)};
}

Lanes ptx_own_group(LlvmCode *code, LlvmValue count) {
  if (count == code_i32(code, WARP_SIZE)) {
    return ptx_all_lanes(code);
  }
  LlvmValue outside = code_sub(code, code_i32(code, WARP_SIZE), count);
  LlvmValue lowest = code_lshr(code, code_i32(code, ALL_LANES), outside);
  LlvmValue first = code_and(code, ptx_thread(code), outside);
  return (Lanes){count, code_shl(code, lowest, first)};
}

void ptx_warp_barrier(LlvmCode *code, Lanes lanes) {
  code_intrinsic(code, "llvm.nvvm.bar.warp.sync", LLVM_VALUES(lanes.mask));
}

void ptx_sleep(LlvmCode *code, LlvmValue nanoseconds) {
  code_intrinsic(code, "llvm.nvvm.nanosleep", LLVM_VALUES(nanoseconds));
}

LlvmValues ptx_to_words(LlvmCode *code, LlvmValues tuple) {
  LlvmValues words = {ARENA_ARRAY(code->arena, LlvmValue, 2 * tuple.count), 0, 2 * tuple.count};
  for (size_t i = 0; i < tuple.count; i++) {
    LlvmValue bits = code_to_bits(code, tuple.at[i]);
    VECTOR_PUSH(code->arena, &words, code_resize(code, bits, WORD_BITS, false));
    if (llvm_bits(bits) > WORD_BITS) {
      LlvmValue high = code_immediate(code, LLVMLShr, bits, WORD_BITS);
      VECTOR_PUSH(code->arena, &words, code_resize(code, high, WORD_BITS, false));
    }
  }
  return words;
}

LlvmValues ptx_from_words(LlvmCode *code, LlvmValues words, LlvmValues model) {
  LlvmValues tuple = llvm_values_new(code, model.count);
  const LlvmValue *word = words.at;
  for (size_t i = 0; i < model.count; i++) {
    LlvmValue bits = *word++;
    if (llvm_bits(model.at[i]) > WORD_BITS) {
      LlvmValue low = code_resize(code, bits, 64, false);
      LlvmValue high = code_resize(code, *word++, 64, false);
      bits = code_or(code, low, code_immediate(code, LLVMShl, high, WORD_BITS));
    }
    tuple.at[i] = code_from_bits(code, bits, LLVMTypeOf(model.at[i]));
  }
  return tuple;
}

LlvmValues ptx_shuffle(LlvmCode *code, Lanes lanes, LlvmValues tuple, ShuffleSource source,
                       LlvmValue operand, LlvmValue *has_source) {
  static const char *const modes[] = {
      [FROM_LANE] = "idx", [FROM_BELOW] = "up", [FROM_ABOVE] = "down"};
  // The second byte has the bits of a lane's number that name its group; the first is the limit.
  LlvmValue outside = code_sub(code, code_i32(code, WARP_SIZE), lanes.count);
  LlvmValue group = code_immediate(code, LLVMShl, outside, 8);
  LlvmValue bounds = code_immediate(code, LLVMOr, group, source == FROM_BELOW ? 0 : WARP_SIZE - 1);
  LlvmValues words = ptx_to_words(code, tuple);
  for (size_t i = 0; i < words.count; i++) {
    bool gives_predicate = has_source && i == 0;
    const char *name = arena_format(code->arena, "llvm.nvvm.shfl.sync.%s.i32%s", modes[source],
                                    gives_predicate ? "p" : "");
    words.at[i] = code_intrinsic(code, name, LLVM_VALUES(lanes.mask, words.at[i], operand, bounds));
    if (gives_predicate) {
      *has_source = code_field(code, words.at[i], 1);
      words.at[i] = code_field(code, words.at[i], 0);
    }
  }
  return ptx_from_words(code, words, tuple);
}

LlvmValue ptx_ballot(LlvmCode *code, Lanes lanes, LlvmValue condition) {
  return code_intrinsic(code, "llvm.nvvm.vote.ballot.sync", LLVM_VALUES(lanes.mask, condition));
}

LlvmValue ptx_match(LlvmCode *code, Lanes lanes, LlvmValue word) {
  return code_intrinsic(code, "llvm.nvvm.match.any.sync.i64", LLVM_VALUES(lanes.mask, word));
}

LlvmValue ptx_redux(LlvmCode *code, const char *kind, LlvmValue word) {
  const char *name = arena_format(code->arena, "llvm.nvvm.redux.sync.%s", kind);
  return code_intrinsic(code, name, LLVM_VALUES(word, code_i32(code, ALL_LANES)));
}

static LlvmValue make_relaxed(LlvmCode *code, LlvmValue access) {
  LLVMSetOrdering(access, LLVMAtomicOrderingMonotonic);
  return with_device_scope(code, access);
}

LlvmValue ptx_load_relaxed(LlvmCode *code, LLVMTypeRef type, LlvmValue pointer) {
  return make_relaxed(code, code_load(code, type, pointer));
}

void ptx_store_relaxed(LlvmCode *code, LlvmValue pointer, LlvmValue value) {
  make_relaxed(code, code_store(code, pointer, value));
}

LlvmValue ptx_atomic(LlvmCode *code, LLVMAtomicRMWBinOp kind, LlvmValue pointer, LlvmValue value) {
  LLVMAtomicOrdering relaxed = LLVMAtomicOrderingMonotonic;
  LlvmValue atomic = LLVMBuildAtomicRMW(code->builder, kind, pointer, value, relaxed, false);
  return with_device_scope(code, atomic);
}

LlvmValue ptx_compare_and_swap(LlvmCode *code, LlvmValue pointer, LlvmValue expected,
                               LlvmValue replacement) {
  LLVMAtomicOrdering relaxed = LLVMAtomicOrderingMonotonic;
  LlvmValue atomic = LLVMBuildAtomicCmpXchg(code->builder, pointer, expected, replacement, relaxed,
                                            relaxed, false);
  return code_field(code, with_device_scope(code, atomic), 0);
}

void ptx_fence(LlvmCode *code, bool is_block_only) {
  const char *text = is_block_only ? "fence.acq_rel.cta;" : "fence.acq_rel.gpu;";
  code_assembly(code, code_void_type(code), text, "", NO_LLVM_VALUES);
}

LlvmValue ptx_count_round(LlvmCode *code, LlvmValue counter, LlvmValue last,
                          bool acquires_and_releases) {
  const char *text = acquires_and_releases ? "atom.acq_rel.gpu.global.inc.u32 $0, [$1], $2;"
                                           : "atom.relaxed.gpu.global.inc.u32 $0, [$1], $2;";
  LlvmValue global = code_to_space(code, counter, SPACE_GLOBAL);
  return code_assembly(code, LLVMTypeOf(last), text, "=r,l,r", LLVM_VALUES(global, last));
}

LlvmValue ptx_opaque(LlvmCode *code, LlvmValue word) {
  return code_assembly(code, LLVMTypeOf(word), "mov.b32 $0, $1;", "=r,r", LLVM_VALUES(word));
}

LlvmValue ptx_change_sign(LlvmCode *code, LlvmValue bits, bool flips) {
  unsigned width = llvm_bits(bits);
  uint64_t sign = UINT64_C(1) << (width - 1);
  const char *text = arena_format(code->arena, "%s.b%u $0, $1, %#" PRIx64 ";",
                                  flips ? "xor" : "and", width, flips ? sign : sign - 1);
  const char *narrow = width == WORD_BITS ? "=r,r" : "=h,h";
  const char *constraints = width > WORD_BITS ? "=l,l" : narrow;
  LLVMTypeRef type = code_signature(code, LLVMTypeOf(bits), LLVM_VALUES(bits));
  LlvmValue assembly = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints),
                                        false, false, LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(code->builder, type, assembly, &bits, 1, "");
}
