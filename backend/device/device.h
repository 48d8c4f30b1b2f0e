// What only device code has.
#ifndef HEDDLE_BACKEND_DEVICE_DEVICE_H
#define HEDDLE_BACKEND_DEVICE_DEVICE_H

#include "backend/emitter.h"

// ops.c: one of DEVICE_OPS.
LlvmValues generate_device_op(Emitter *emitter, const Op *op);

// kernel.c: in a kernel's own code, whether an earlier launch has failed.
LlvmValue generate_has_failed(Emitter *emitter);

// failure.c
void record_device_failure(Emitter *emitter, const Op *check, LlvmValues words);
// Jumps if an earlier launch has failed, which all threads agree on.
void leave_after_earlier_failure(LlvmCode *code, LlvmValue record, LlvmValue launch,
                                 LlvmBlock exit);

// ptxas_workarounds.c: gives PTX with the same meaning, without the instructions that ptxas gets
// wrong.
const char *apply_ptxas_workarounds(Arena *arena, const char *ptx);

// signs.c
void keep_bits_of_nans(LlvmCode *code);

// atomic.c
LlvmValue generate_atomic(Emitter *emitter, const Op *op);
void generate_atomic_update(Emitter *emitter, const Op *op);
void generate_locked(Emitter *emitter, const Op *op);

// heap.c
LlvmValues generate_turn(Emitter *emitter, const Op *op);
LlvmValues generate_claim(Emitter *emitter, const Op *op);
LlvmValues generate_reserve(Emitter *emitter, const Op *op);

// warp.c
LlvmValues generate_warp_reduce(Emitter *emitter, const Op *op);
LlvmValues generate_group_reduce(Emitter *emitter, const Op *op);
LlvmValues generate_group_scan(Emitter *emitter, const Op *op);

// merge.c
LlvmValues generate_merge_equal(Emitter *emitter, const Op *op);

// block.c
LlvmValues generate_block_reduce(Emitter *emitter, const Op *op);
LlvmValues generate_block_scan(Emitter *emitter, const Op *op);
LlvmValues generate_ticket(Emitter *emitter, const Op *op);
LlvmValues generate_arrive(Emitter *emitter, const Op *op);

// look_back.c
LlvmValues generate_look_back(Emitter *emitter, const Op *op);

#endif
