// Merges the contributions of a warp's lanes that have equal keys, so that a popular bin costs one
// atomic for each warp.
#include "backend/device/collective.h"

static LlvmValue count_lanes(LlvmCode *code, LlvmValue mask) {
  return code_intrinsic(code, "llvm.ctpop", LLVM_VALUES(mask));
}

// Combines the lanes of each key, as a tree. In each round a lane takes in the next remaining lane
// of its key, and then every second one drops out. `above` is a mask of the higher lanes of the
// key, and `rank` counts the lower ones.
static LlvmValues combine_peers(const Operator *combiner, LlvmValues own, LlvmValue above,
                                LlvmValue rank) {
  LlvmCode *code = combiner->emitter->code;
  LlvmValue lane = ptx_lane(code);
  LlvmValue peers = code_variable(code, above);
  LlvmValue place = code_variable(code, rank);
  LlvmValues total = code_variables(code, own);
  CODE_LOOP (code, rounds) {
    LlvmValue left = code_get(code, peers);
    LlvmValue has_next = code_compare_to(code, LLVMIntNE, left, 0);
    LlvmValue busy = ptx_ballot(code, combiner->lanes, has_next);
    code_jump_if(code, code_compare_to(code, LLVMIntEQ, busy, 0), rounds.end);
    LlvmValues held = code_get_all(code, total);
    LlvmValue source = code_intrinsic(code, "llvm.cttz", LLVM_VALUES(left, code_bool(code, false)));
    source = code_select(code, has_next, source, lane);
    LlvmValues next = ptx_shuffle(code, combiner->lanes, held, FROM_LANE, source, NULL);
    code_set_all(code, total, operator_apply_if(combiner, has_next, held, next, held));
    LlvmValue position = code_get(code, place);
    LlvmValue dropping = ptx_ballot(code, combiner->lanes, code_resize(code, position, 1, false));
    code_set(code, peers, code_and(code, left, code_not(code, dropping)));
    code_set(code, place, code_immediate(code, LLVMLShr, position, 1));
  }
  return code_get_all(code, total);
}

LlvmValues generate_merge_equal(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  Operator combiner = operator_of(emitter, op);
  combiner.lanes = ptx_active_lanes(code);
  LlvmValue peers = ptx_match(code, combiner.lanes, emitter_operand(emitter, op, LABEL_AT));
  LlvmValue below = code_and(code, peers, ptx_register(code, "lanemask.lt"));
  LlvmValue above = code_and(code, peers, ptx_register(code, "lanemask.gt"));
  LlvmValue follows = code_compare_to(code, LLVMIntNE, below, 0);
  LlvmValue merges = count_lanes(code, ptx_ballot(code, combiner.lanes, follows));
  LlvmValue leads = code_not(code, follows);
  LlvmValues own = emitter_operands(emitter, op, LABEL_NONE);
  LlvmValues total = code_variables(code, own);
  Branch all = code_if(code, code_compare_to(code, LLVMIntEQ, peers, -1));
  Operator whole_warp = operator_of(emitter, op);
  code_set_all(code, total, warp_reduce(&whole_warp, own, steps_to_span(code, WARP_SIZE)));
  code_else(code, &all);
  code_set_all(code, total, combine_peers(&combiner, own, above, count_lanes(code, below)));
  code_end_if(code, &all);
  return llvm_values_concat(code, LLVM_VALUES(leads, merges), code_get_all(code, total));
}
