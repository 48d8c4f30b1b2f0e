// What only device code has.
#ifndef HEDDLE_BACKEND_DEVICE_DEVICE_H
#define HEDDLE_BACKEND_DEVICE_DEVICE_H

#include "backend/emitter.h"

// ops.c: one of DEVICE_OPS.
Terms generate_device_op(Emitter *emitter, const Op *op);

// failure.c
void record_device_failure(Emitter *emitter, const Op *check, Terms words);
// Jumps if an earlier launch has failed, which all threads agree on.
void leave_after_earlier_failure(Code *code, Term record, Term launch, Block exit);

// ptxas_workarounds.c
const char *respell_ptx(Arena *arena, const char *ptx);

// signs.c
void keep_bits_of_nans(Code *code);

// atomic.c
Term generate_atomic(Emitter *emitter, const Op *op);
void generate_atomic_update(Emitter *emitter, const Op *op);
void generate_locked(Emitter *emitter, const Op *op);

// heap.c
Terms generate_turn(Emitter *emitter, const Op *op);
Terms generate_reserve(Emitter *emitter, const Op *op);

// warp.c
Terms generate_warp_reduce(Emitter *emitter, const Op *op);
Terms generate_group_reduce(Emitter *emitter, const Op *op);
Terms generate_group_scan(Emitter *emitter, const Op *op);

// merge.c
Terms generate_merge_equal(Emitter *emitter, const Op *op);

// block.c
Terms generate_block_reduce(Emitter *emitter, const Op *op);
Terms generate_block_scan(Emitter *emitter, const Op *op);
Terms generate_ticket(Emitter *emitter, const Op *op);
Terms generate_arrive(Emitter *emitter, const Op *op);

// look_back.c
Terms generate_look_back(Emitter *emitter, const Op *op);

#endif
