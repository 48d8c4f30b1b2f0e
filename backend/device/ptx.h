// The GPU's own instructions. All differences between versions of LLVM are hidden behind these.
#ifndef HEDDLE_BACKEND_DEVICE_PTX_H
#define HEDDLE_BACKEND_DEVICE_PTX_H

#include "backend/llvm/code.h"
#include "ir/hardware.h"

#include <llvm/Config/llvm-config.h>

// The pass that answers libdevice's questions about the target.
#if LLVM_VERSION_MAJOR >= 22
#define PTX_REFLECT_PASS "nvvm-reflect"
#else
#define PTX_REFLECT_PASS "function(nvvm-reflect)"
#endif

void ptx_mark_kernel(LlvmCode *code, LlvmValue function, uint32_t threads);

// A special register, such as "ctaid.x".
LlvmValue ptx_register(LlvmCode *code, const char *name);
LlvmValue ptx_thread(LlvmCode *code);
LlvmValue ptx_lane(LlvmCode *code);
LlvmValue ptx_warp(LlvmCode *code);

LlvmValue ptx_static_shared(LlvmCode *code, size_t bytes, unsigned alignment);
LlvmValue ptx_dynamic_shared(LlvmCode *code, unsigned alignment);

// The lanes that take part in something, among an aligned group of a power of two.
typedef struct {
  LlvmValue count;
  LlvmValue mask;
} Lanes;

Lanes ptx_all_lanes(LlvmCode *code);
// Those that happen to be executing together.
Lanes ptx_active_lanes(LlvmCode *code);
// The group of this size that the lane is in.
Lanes ptx_own_group(LlvmCode *code, LlvmValue count);

void ptx_barrier(LlvmCode *code);
void ptx_warp_barrier(LlvmCode *code, Lanes lanes);
void ptx_sleep(LlvmCode *code, LlvmValue nanoseconds);

// A tuple of any scalars as 32-bit words, each scalar starting a new one, and back to the types of
// `model`.
LlvmValues ptx_to_words(LlvmCode *code, LlvmValues tuple);
LlvmValues ptx_from_words(LlvmCode *code, LlvmValues words, LlvmValues model);

typedef enum {
  FROM_LANE,  // That of the given number in the group.
  FROM_BELOW, // The lane that is lower by the given distance, or if there is none, itself.
  FROM_ABOVE,
} ShuffleSource;

// If `has_source` is not null, it is set to whether there was a lane at that distance.
LlvmValues ptx_shuffle(LlvmCode *code, Lanes lanes, LlvmValues tuple, ShuffleSource source,
                       LlvmValue operand, LlvmValue *has_source);
// A mask of the lanes in which the condition holds.
LlvmValue ptx_ballot(LlvmCode *code, Lanes lanes, LlvmValue condition);
// A mask of the lanes that have the same 64-bit word.
LlvmValue ptx_match(LlvmCode *code, Lanes lanes, LlvmValue word);
// redux.sync over the whole warp, of a kind such as "umin".
LlvmValue ptx_redux(LlvmCode *code, const char *kind, LlvmValue word);

// Atomics, all relaxed and of the device's scope. The pointer may be in any space.

LlvmValue ptx_load_relaxed(LlvmCode *code, LLVMTypeRef type, LlvmValue pointer);
void ptx_store_relaxed(LlvmCode *code, LlvmValue pointer, LlvmValue value);
LlvmValue ptx_atomic(LlvmCode *code, LLVMAtomicRMWBinOp kind, LlvmValue pointer, LlvmValue value);
// Returns the old value.
LlvmValue ptx_compare_and_swap(LlvmCode *code, LlvmValue pointer, LlvmValue expected,
                               LlvmValue replacement);

// LLVM drops or rejects stronger orderings, so these two are assembly.

// Acquires and releases, for the block or for the whole device.
void ptx_fence(LlvmCode *code, bool is_block_only);
// Adds 1 to a counter in global memory, or resets it if it is at `last`, and returns its old value.
LlvmValue ptx_count_round(LlvmCode *code, LlvmValue counter, LlvmValue last,
                          bool acquires_and_releases);

// An i32 that the optimiser can learn nothing about.
LlvmValue ptx_opaque(LlvmCode *code, LlvmValue word);
// Flips or clears the top one of 16, 32 or 64 bits, in a way that LLVM cannot make a neg or abs of.
LlvmValue ptx_change_sign(LlvmCode *code, LlvmValue bits, bool flips);

#endif
