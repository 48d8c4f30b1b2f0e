// What threads need to share the device heap: taking turns at an arena, and taking room from one.
#include "backend/device/device.h"
#include "backend/device/ptx.h"

enum {
  // A thread sleeps twice as long each time, so that the many that wait do not hold up the few that
  // have a turn. These are nanoseconds.
  SHORTEST_SLEEP = 1 << 8,
  LONGEST_SLEEP = 1 << 19,
};

static void wait_for_turn(LlvmCode *code, LlvmValue lock) {
  LlvmValue sleep = code_variable(code, code_i32(code, SHORTEST_SLEEP));
  CODE_LOOP (code, loop) {
    LlvmValue old = ptx_compare_and_swap(code, lock, code_i64(code, 0), code_i64(code, 1));
    code_jump_if(code, code_compare_to(code, LLVMIntEQ, old, 0), loop.end);
    LlvmValue nanoseconds = code_get(code, sleep);
    ptx_sleep(code, nanoseconds);
    LlvmValue doubled = code_immediate(code, LLVMShl, nanoseconds, 1);
    LlvmValue longest = code_i32(code, LONGEST_SLEEP);
    code_set(code, sleep, code_intrinsic(code, "llvm.umin", LLVM_VALUES(doubled, longest)));
  }
  ptx_fence(code, false);
}

// Runs the region while holding an arena of the heap, if the launch takes turns at those; otherwise
// that costs two branches. A lane that has the arena goes on while others of its warp still wait,
// since from sm_70 on a sleeping lane lets the rest run.
LlvmValues generate_turn(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues at = emitter_operands(emitter, op, LABEL_AT);
  LlvmValue lock = at.at[0];
  CODE_IF (code, at.at[1]) {
    wait_for_turn(code, lock);
  }
  LlvmValues results = generate_attempt(emitter, op);
  CODE_IF (code, at.at[1]) {
    ptx_fence(code, false);
    ptx_store_relaxed(code, lock, code_i64(code, 0));
  }
  return results;
}

LlvmValues generate_reserve(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues inputs = emitter_operands(emitter, op, LABEL_NONE);
  LlvmValue counter = inputs.at[0];
  Lanes active = ptx_active_lanes(code);
  LlvmValue peers = ptx_match(code, active, code_to_bits(code, counter));
  LlvmValue below = code_and(code, peers, ptx_register(code, "lanemask.lt"));
  LlvmValue rank = code_intrinsic(code, "llvm.ctpop", LLVM_VALUES(below));
  LlvmValue count = code_intrinsic(code, "llvm.ctpop", LLVM_VALUES(peers));
  LlvmValue old = code_variable(code, code_i64(code, 0));
  CODE_IF (code, code_compare_to(code, LLVMIntEQ, below, 0)) {
    LlvmValue total = code_mul(code, inputs.at[1], code_resize(code, count, 64, false));
    code_set(code, old, ptx_atomic(code, LLVMAtomicRMWBinOpAdd, counter, total));
  }
  LlvmValue leader = code_intrinsic(code, "llvm.cttz", LLVM_VALUES(peers, code_bool(code, false)));
  LlvmValues shared =
      ptx_shuffle(code, active, LLVM_VALUES(code_get(code, old)), FROM_LANE, leader, NULL);
  return llvm_values_concat(code, shared, LLVM_VALUES(rank, count));
}
