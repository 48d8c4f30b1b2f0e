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

void ptx_mark_kernel(Code *code, Term function, uint32_t threads);

// A special register, such as "ctaid.x".
Term ptx_register(Code *code, const char *name);
Term ptx_thread(Code *code);
Term ptx_lane(Code *code);
Term ptx_warp(Code *code);

Term ptx_static_shared(Code *code, size_t bytes, unsigned alignment);
Term ptx_dynamic_shared(Code *code, unsigned alignment);

// The lanes that take part in something, among an aligned group of a power of two.
typedef struct {
  Term count;
  Term mask;
} Lanes;

Lanes ptx_all_lanes(Code *code);
// Those that happen to be executing together.
Lanes ptx_active_lanes(Code *code);
// The group of this size that the lane is in.
Lanes ptx_own_group(Code *code, Term count);

void ptx_barrier(Code *code);
void ptx_warp_barrier(Code *code, Lanes lanes);
void ptx_sleep(Code *code, Term nanoseconds);

// A tuple of any scalars as 32-bit words, each scalar starting a new one, and back to the types of
// `model`.
Terms ptx_to_words(Code *code, Terms tuple);
Terms ptx_from_words(Code *code, Terms words, Terms model);

typedef enum {
  FROM_LANE,  // That of the given number in the group.
  FROM_BELOW, // The lane that is lower by the given distance, or if there is none, itself.
  FROM_ABOVE,
} ShuffleSource;

// If `has_source` is not null, it is set to whether there was a lane at that distance.
Terms ptx_shuffle(Code *code, Lanes lanes, Terms tuple, ShuffleSource source, Term operand,
                  Term *has_source);
// A mask of the lanes in which the condition holds.
Term ptx_ballot(Code *code, Lanes lanes, Term condition);
// A mask of the lanes that have the same 64-bit word.
Term ptx_match(Code *code, Lanes lanes, Term word);
// redux.sync over the whole warp, of a kind such as "umin".
Term ptx_redux(Code *code, const char *kind, Term word);

// Atomics, all relaxed and of the device's scope. The pointer may be in any space.

Term ptx_load_relaxed(Code *code, LLVMTypeRef type, Term pointer);
void ptx_store_relaxed(Code *code, Term pointer, Term value);
Term ptx_atomic(Code *code, LLVMAtomicRMWBinOp kind, Term pointer, Term value);
// Returns the old value.
Term ptx_compare_and_swap(Code *code, Term pointer, Term expected, Term replacement);

// LLVM drops or rejects stronger orderings, so these two are assembly.

// Acquires and releases, for the block or for the whole device.
void ptx_fence(Code *code, bool is_block_only);
// Adds 1 to a counter in global memory, or resets it if it is at `last`, and returns its old value.
Term ptx_count_round(Code *code, Term counter, Term last, bool acquires_and_releases);

// An i32 that the optimiser can learn nothing about.
Term ptx_opaque(Code *code, Term word);
// Flips or clears the top one of 16, 32 or 64 bits, in a way that LLVM cannot make a neg or abs of.
Term ptx_change_sign(Code *code, Term bits, bool flips);

#endif
