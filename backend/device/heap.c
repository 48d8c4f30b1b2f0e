// What threads need to share the device heap: taking turns at an arena, and taking room from one.
#include "backend/device/device.h"
#include "backend/device/ptx.h"

enum {
  // A thread sleeps twice as long each time, so that the many that wait do not hold up the few that
  // have a turn. These are nanoseconds.
  SHORTEST_SLEEP = 1 << 8,
  LONGEST_SLEEP = 1 << 19,
  LOG_CLAIM_UNIT = 4,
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

// The lanes that are here together with one counter, as masks.
typedef struct {
  LlvmValue counter;
  Lanes active;
  LlvmValue peers;
  LlvmValue below; // Those before this lane.
} CounterPeers;

static CounterPeers find_peers(LlvmCode *code, LlvmValue counter) {
  Lanes active = ptx_active_lanes(code);
  LlvmValue peers = ptx_match(code, active, code_to_bits(code, counter));
  LlvmValue below = code_and(code, peers, ptx_register(code, "lanemask.lt"));
  return (CounterPeers){counter, active, peers, below};
}

static LlvmValue count_lanes(LlvmCode *code, LlvmValue mask) {
  return code_intrinsic(code, "llvm.ctpop", LLVM_VALUES(mask));
}

// The first of the peers adds their total to the counter, and all get its old value.
static LlvmValue add_together(LlvmCode *code, CounterPeers group, LlvmValue total) {
  LlvmValue old = code_variable(code, code_i64(code, 0));
  CODE_IF (code, code_compare_to(code, LLVMIntEQ, group.below, 0)) {
    code_set(code, old, ptx_atomic(code, LLVMAtomicRMWBinOpAdd, group.counter, total));
  }
  LlvmValue leader =
      code_intrinsic(code, "llvm.cttz", LLVM_VALUES(group.peers, code_bool(code, false)));
  LlvmValues own = LLVM_VALUES(code_get(code, old));
  return ptx_shuffle(code, group.active, own, FROM_LANE, leader, NULL).at[0];
}

LlvmValues generate_reserve(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues inputs = emitter_operands(emitter, op, LABEL_NONE);
  CounterPeers group = find_peers(code, inputs.at[0]);
  LlvmValue rank = count_lanes(code, group.below);
  LlvmValue count = count_lanes(code, group.peers);
  LlvmValue total = code_mul(code, inputs.at[1], code_resize(code, count, 64, false));
  return llvm_values_concat(code, LLVM_VALUES(add_together(code, group, total)),
                            LLVM_VALUES(rank, count));
}

// Adds a bit's weight to a variable, once for each lane of the mask.
static void add_for_lanes(LlvmCode *code, LlvmValue variable, LlvmValue mask, LlvmValue weight) {
  LlvmValue count = code_resize(code, count_lanes(code, mask), 64, false);
  LlvmValue amount = code_mul(code, count, weight);
  code_set(code, variable, code_add(code, code_get(code, variable), amount));
}

// A scan by shuffles needs neighbouring lanes, and these may be any. So they sum their amounts a
// bit at a time, by votes.
LlvmValues generate_claim(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues inputs = emitter_operands(emitter, op, LABEL_NONE);
  LlvmValue amount = inputs.at[1];
  CounterPeers group = find_peers(code, inputs.at[0]);
  LlvmValue before = code_variable(code, code_i64(code, 0));
  LlvmValue total = code_variable(code, code_i64(code, 0));
  LlvmValue next_weight = code_variable(code, code_i64(code, 1 << LOG_CLAIM_UNIT));
  CODE_LOOP (code, loop) {
    LlvmValue weight = code_get(code, next_weight);
    LlvmValue has_more = code_compare(code, LLVMIntUGE, amount, weight);
    LlvmValue with_more = ptx_ballot(code, group.active, has_more);
    code_jump_if(code, code_compare_to(code, LLVMIntEQ, with_more, 0), loop.end);
    LlvmValue has_bit = code_compare_to(code, LLVMIntNE, code_and(code, amount, weight), 0);
    LlvmValue with_bit = ptx_ballot(code, group.active, has_bit);
    add_for_lanes(code, before, code_and(code, with_bit, group.below), weight);
    add_for_lanes(code, total, code_and(code, with_bit, group.peers), weight);
    code_set(code, next_weight, code_immediate(code, LLVMShl, weight, 1));
  }
  LlvmValue old = add_together(code, group, code_get(code, total));
  return emitter_result(emitter, code_add(code, old, code_get(code, before)));
}
