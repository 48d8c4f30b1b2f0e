// The parts that collectives are made of. They work on any operator and any tuple of scalars.
#ifndef HEDDLE_BACKEND_DEVICE_COLLECTIVE_H
#define HEDDLE_BACKEND_DEVICE_COLLECTIVE_H

#include "backend/device/device.h"
#include "backend/device/ptx.h"

// warp.c

typedef struct {
  Emitter *emitter;
  const Region *region;
  Lanes lanes;          // Those that take part.
  bool is_speculatable; // It may run on anything, in lanes whose result is not used.
  bool is_unrolled;
  bool is_reversed; // Higher lanes hold the earlier operands.
} Operator;

Operator operator_of(Emitter *emitter, const Op *collective);
LlvmValues operator_apply(const Operator *combiner, LlvmValues earlier, LlvmValues later);
// The combination where `condition` holds, and elsewhere `otherwise`.
LlvmValues operator_apply_if(const Operator *combiner, LlvmValue condition, LlvmValues earlier,
                             LlvmValues later, LlvmValues otherwise);

// Whether one instruction for each scalar reduces a whole warp.
bool operator_has_redux(const Operator *combiner);

// The least number of steps for which 2^steps >= lanes.
LlvmValue steps_to_span(LlvmCode *code, unsigned lanes);
// Gives the first lane of each group of 2^steps the combination of its group.
LlvmValues warp_reduce(const Operator *combiner, LlvmValues tuple, LlvmValue steps);
// Gives each of the first 2^steps lanes the combination of itself and those before it.
LlvmValues warp_scan(const Operator *combiner, LlvmValues tuple, LlvmValue steps);

// What the lane or the warp before `position` has; `init` for the first.
LlvmValues warp_preceding(const Operator *combiner, LlvmValues inclusive, LlvmValue position,
                          LlvmValues init);
// What lane `count - 1` has.
LlvmValues warp_last_of(const Operator *combiner, LlvmValues tuple, LlvmValue count);

// block.c

// Gives every thread the tuple that thread 0 has, by way of a barrier.
LlvmValues block_broadcast(Emitter *emitter, const Op *collective, LlvmValues tuple);

#endif
