// Hands each op that only device code has to its generator.
#include "backend/device/device.h"
#include "backend/device/ptx.h"

static LlvmValue generate_dynamic_shared(LlvmCode *code) {
  return code_to_space(code, ptx_dynamic_shared(code, MEMORY_ALIGNMENT), SPACE_GENERIC);
}

static LlvmValues generate_shuffle(Emitter *emitter, const Op *op) {
  LlvmValues inputs = emitter_operands(emitter, op, LABEL_NONE);
  LlvmCode *code = emitter->code;
  return ptx_shuffle(code, ptx_all_lanes(code), LLVM_VALUES(inputs.at[0]), FROM_LANE, inputs.at[1],
                     NULL);
}

static Lanes lanes_of(Emitter *emitter, const Op *op) {
  if (!op_value(op, LABEL_LANES)) {
    return ptx_all_lanes(emitter->code);
  }
  return ptx_own_group(emitter->code, emitter_operand(emitter, op, LABEL_LANES));
}

LlvmValues generate_device_op(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  switch (op->code) {
  case OP_THREAD_ID:
    return emitter_result(emitter, ptx_thread(code));
  case OP_BLOCK_ID:
    return emitter_result(emitter, ptx_register(code, "ctaid.x"));
  case OP_BLOCK_COUNT:
    return emitter_result(emitter, ptx_register(code, "nctaid.x"));
  case OP_DYNAMIC_SHARED:
    return emitter_result(emitter, generate_dynamic_shared(code));
  case OP_BARRIER:
    ptx_barrier(code);
    return NO_LLVM_VALUES;
  case OP_WARP_BARRIER:
    ptx_warp_barrier(code, lanes_of(emitter, op));
    return NO_LLVM_VALUES;
  case OP_HAS_FAILED:
    return emitter_result(emitter, generate_has_failed(emitter));
  case OP_SHUFFLE:
    return generate_shuffle(emitter, op);
  case OP_ATOMIC:
    return emitter_result(emitter, generate_atomic(emitter, op));
  case OP_ATOMIC_UPDATE:
    generate_atomic_update(emitter, op);
    return NO_LLVM_VALUES;
  case OP_LOCKED:
    generate_locked(emitter, op);
    return NO_LLVM_VALUES;
  case OP_TURN:
    return generate_turn(emitter, op);
  case OP_CLAIM:
    return generate_claim(emitter, op);
  case OP_RESERVE:
    return generate_reserve(emitter, op);
  case OP_TICKET:
    return generate_ticket(emitter, op);
  case OP_ARRIVE:
    return generate_arrive(emitter, op);
  case OP_WARP_REDUCE:
    return generate_warp_reduce(emitter, op);
  case OP_TEAM_REDUCE:
    return op_value(op, LABEL_LANES) ? generate_group_reduce(emitter, op)
                                     : generate_block_reduce(emitter, op);
  case OP_TEAM_SCAN:
    return generate_group_scan(emitter, op);
  case OP_MERGE_EQUAL:
    return generate_merge_equal(emitter, op);
  case OP_BLOCK_REDUCE:
    return generate_block_reduce(emitter, op);
  case OP_BLOCK_SCAN:
    return generate_block_scan(emitter, op);
  case OP_LOOK_BACK:
    return generate_look_back(emitter, op);
  default:
    trap_raise(code->arena->trap, STATUS_INTERNAL, op->attributes.location,
               "device code cannot run %s", op_name(op));
  }
}
