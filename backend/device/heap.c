// What threads need to share the device heap: taking turns at an arena, and taking room from one.
#include "backend/device/device.h"
#include "backend/device/ptx.h"

enum {
  // A thread sleeps twice as long each time, so that the many that wait do not hold up the few that
  // have a turn. These are nanoseconds.
  SHORTEST_SLEEP = 1 << 8,
  LONGEST_SLEEP = 1 << 19,
};

static void wait_for_turn(Code *code, Term lock) {
  Term sleep = code_variable(code, code_i32(code, SHORTEST_SLEEP));
  CODE_LOOP (code, loop) {
    Term old = ptx_compare_and_swap(code, lock, code_i64(code, 0), code_i64(code, 1));
    code_jump_if(code, code_compare_to(code, LLVMIntEQ, old, 0), loop.end);
    Term nanoseconds = code_get(code, sleep);
    ptx_sleep(code, nanoseconds);
    Term doubled = code_immediate(code, LLVMShl, nanoseconds, 1);
    Term longest = code_i32(code, LONGEST_SLEEP);
    code_set(code, sleep, code_intrinsic(code, "llvm.umin", TERMS(doubled, longest)));
  }
  ptx_fence(code, false);
}

// Runs the region while holding an arena of the heap, if the launch takes turns at those; otherwise
// that costs two branches. A lane that has the arena goes on while others of its warp still wait,
// since from sm_70 on a sleeping lane lets the rest run.
Terms generate_turn(Emitter *emitter, const Op *op) {
  Code *code = emitter->code;
  Terms at = emitter_operands(emitter, op, LABEL_AT);
  Term lock = at.at[0];
  CODE_IF (code, at.at[1]) {
    wait_for_turn(code, lock);
  }
  Terms results = generate_attempt(emitter, op);
  CODE_IF (code, at.at[1]) {
    ptx_fence(code, false);
    ptx_store_relaxed(code, lock, code_i64(code, 0));
  }
  return results;
}

Terms generate_reserve(Emitter *emitter, const Op *op) {
  Code *code = emitter->code;
  Terms inputs = emitter_operands(emitter, op, LABEL_NONE);
  Term counter = inputs.at[0];
  Lanes active = ptx_active_lanes(code);
  Term peers = ptx_match(code, active, code_to_bits(code, counter));
  Term below = code_and(code, peers, ptx_register(code, "lanemask.lt"));
  Term rank = code_intrinsic(code, "llvm.ctpop", TERMS(below));
  Term count = code_intrinsic(code, "llvm.ctpop", TERMS(peers));
  Term old = code_variable(code, code_i64(code, 0));
  CODE_IF (code, code_compare_to(code, LLVMIntEQ, below, 0)) {
    Term total = code_mul(code, inputs.at[1], code_resize(code, count, 64, false));
    code_set(code, old, ptx_atomic(code, LLVMAtomicRMWBinOpAdd, counter, total));
  }
  Term leader = code_intrinsic(code, "llvm.cttz", TERMS(peers, code_bool(code, false)));
  Terms shared = ptx_shuffle(code, active, TERMS(code_get(code, old)), FROM_LANE, leader, NULL);
  return terms_concat(code, shared, TERMS(rank, count));
}
