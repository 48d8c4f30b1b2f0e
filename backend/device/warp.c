// Reductions and scans within a warp, by shuffles: step k combines lanes that are 2^k apart, always
// with the earlier operand on the left.
#include "backend/device/collective.h"
#include "backend/unroll.h"
#include "ir/walk.h"

enum {
  FIRST_REDUX_ARCHITECTURE = 80
};

Operator operator_of(Emitter *emitter, const Op *collective) {
  const Region *region = op_operator(collective);
  return (Operator){
      .emitter = emitter,
      .region = region,
      .lanes = ptx_all_lanes(emitter->code),
      .is_speculatable = region_is_speculatable(region),
      .is_unrolled = operator_is_unrolled(region),
  };
}

LlvmValues operator_apply(const Operator *combiner, LlvmValues earlier, LlvmValues later) {
  Emitter *emitter = combiner->emitter;
  return generate_region(emitter, combiner->region,
                         llvm_values_concat(emitter->code, earlier, later));
}

LlvmValues operator_apply_if(const Operator *combiner, LlvmValue condition, LlvmValues earlier,
                             LlvmValues later, LlvmValues otherwise) {
  LlvmCode *code = combiner->emitter->code;
  if (combiner->is_speculatable) {
    return code_select_all(code, condition, operator_apply(combiner, earlier, later), otherwise);
  }
  LlvmValues result = code_variables(code, otherwise);
  CODE_IF (code, condition) {
    code_set_all(code, result, operator_apply(combiner, earlier, later));
  }
  return code_get_all(code, result);
}

// The kind of redux.sync that computes one scalar of the operator's result, or null.
static const char *redux_kind(const Region *region, size_t position) {
  const Op *op = operator_component(region, position);
  Scalar scalar = region->yields.at[position]->type.scalar;
  if (!op || (scalar != SCALAR_I32 && scalar != SCALAR_U32)) {
    return NULL;
  }
  switch (op->code) {
  case OP_ADD:
  case OP_AND:
  case OP_OR:
  case OP_XOR:
    return op_name(op);
  case OP_MIN:
    return scalar == SCALAR_I32 ? "min" : "umin";
  case OP_MAX:
    return scalar == SCALAR_I32 ? "max" : "umax";
  default:
    return NULL;
  }
}

bool operator_has_redux(const Operator *combiner) {
  bool has_redux = combiner->is_speculatable &&
                   combiner->emitter->code->architecture >= FIRST_REDUX_ARCHITECTURE;
  for (size_t i = 0; has_redux && i < combiner->region->yields.count; i++) {
    has_redux = redux_kind(combiner->region, i) != NULL;
  }
  return has_redux;
}

static LlvmValues reduce_by_redux(const Operator *combiner, LlvmValues tuple) {
  LlvmCode *code = combiner->emitter->code;
  LlvmValues totals = llvm_values_new(code, tuple.count);
  for (size_t i = 0; i < tuple.count; i++) {
    totals.at[i] = ptx_redux(code, redux_kind(combiner->region, i), tuple.at[i]);
  }
  return totals;
}

// Only the first lane of each run of 2 * distance has a result that is used. The others compute
// something meaningless if that is harmless, since a test would cost more.
static LlvmValues reduce_step(const Operator *combiner, LlvmValues own, LlvmValue distance) {
  LlvmCode *code = combiner->emitter->code;
  LlvmValues above = ptx_shuffle(code, combiner->lanes, own, FROM_ABOVE, distance, NULL);
  LlvmValues earlier = combiner->is_reversed ? above : own;
  LlvmValues later = combiner->is_reversed ? own : above;
  if (combiner->is_speculatable) {
    return operator_apply(combiner, earlier, later);
  }
  LlvmValue run_mask = code_immediate(code, LLVMSub, code_add(code, distance, distance), 1);
  LlvmValue position = code_and(code, ptx_thread(code), run_mask);
  LlvmValue is_first = code_compare_to(code, LLVMIntEQ, position, 0);
  return operator_apply_if(combiner, is_first, earlier, later, own);
}

LlvmValues warp_reduce(const Operator *combiner, LlvmValues tuple, LlvmValue steps) {
  LlvmCode *code = combiner->emitter->code;
  if (steps == code_i32(code, LOG_WARP_SIZE) && operator_has_redux(combiner)) {
    return reduce_by_redux(combiner, tuple);
  }
  LlvmValues partial = code_variables(code, tuple);
  CODE_FOR (code, step, steps, combiner->is_unrolled) {
    LlvmValue distance = code_shl(code, code_i32(code, 1), step.counter);
    code_set_all(code, partial, reduce_step(combiner, code_get_all(code, partial), distance));
  }
  return code_get_all(code, partial);
}

LlvmValues warp_scan(const Operator *combiner, LlvmValues tuple, LlvmValue steps) {
  LlvmCode *code = combiner->emitter->code;
  LlvmValues partial = code_variables(code, tuple);
  CODE_FOR (code, step, steps, combiner->is_unrolled) {
    LlvmValue distance = code_shl(code, code_i32(code, 1), step.counter);
    LlvmValues own = code_get_all(code, partial);
    LlvmValue has_source = NULL;
    LlvmValues below = ptx_shuffle(code, combiner->lanes, own, FROM_BELOW, distance, &has_source);
    code_set_all(code, partial, operator_apply_if(combiner, has_source, below, own, own));
  }
  return code_get_all(code, partial);
}

LlvmValue steps_to_span(LlvmCode *code, unsigned lanes) {
  int64_t steps = 0;
  while (1U << steps < lanes) {
    steps++;
  }
  return code_i32(code, steps);
}

LlvmValues warp_preceding(const Operator *combiner, LlvmValues inclusive, LlvmValue position,
                          LlvmValues init) {
  LlvmCode *code = combiner->emitter->code;
  LlvmValue before = code_immediate(code, LLVMSub, position, 1);
  LlvmValues shuffled = ptx_shuffle(code, combiner->lanes, inclusive, FROM_LANE, before, NULL);
  return code_select_all(code, code_compare_to(code, LLVMIntEQ, position, 0), init, shuffled);
}

LlvmValues warp_last_of(const Operator *combiner, LlvmValues tuple, LlvmValue count) {
  LlvmCode *code = combiner->emitter->code;
  LlvmValue last = code_immediate(code, LLVMSub, count, 1);
  return ptx_shuffle(code, combiner->lanes, tuple, FROM_LANE, last, NULL);
}

static LlvmValue steps_for(LlvmCode *code, LlvmValue lanes) {
  if (LLVMIsAConstantInt(lanes)) {
    unsigned count = (unsigned)LLVMConstIntGetZExtValue(lanes);
    return steps_to_span(code, count < WARP_SIZE ? count : WARP_SIZE);
  }
  return code_intrinsic(code, "llvm.ctpop", LLVM_VALUES(code_immediate(code, LLVMSub, lanes, 1)));
}

LlvmValues generate_warp_reduce(Emitter *emitter, const Op *op) {
  Operator combiner = operator_of(emitter, op);
  LlvmValue steps = steps_for(emitter->code, emitter_operand(emitter, op, LABEL_LANES));
  return warp_reduce(&combiner, emitter_operands(emitter, op, LABEL_NONE), steps);
}

static Operator group_operator(Emitter *emitter, const Op *op) {
  Operator combiner = operator_of(emitter, op);
  combiner.lanes = ptx_own_group(emitter->code, emitter_operand(emitter, op, LABEL_LANES));
  return combiner;
}

LlvmValues generate_group_reduce(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  Operator combiner = group_operator(emitter, op);
  LlvmValue steps = steps_for(code, combiner.lanes.count);
  LlvmValues total = warp_reduce(&combiner, emitter_operands(emitter, op, LABEL_NONE), steps);
  return warp_last_of(&combiner, total, code_i32(code, 1));
}

LlvmValues generate_group_scan(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  Operator combiner = group_operator(emitter, op);
  LlvmValue count = combiner.lanes.count;
  LlvmValue steps = steps_for(code, count);
  LlvmValues inclusive = warp_scan(&combiner, emitter_operands(emitter, op, LABEL_NONE), steps);
  LlvmValue highest = code_immediate(code, LLVMSub, count, 1);
  LlvmValue position = code_and(code, ptx_thread(code), highest);
  LlvmValues init = emitter_operands(emitter, op, LABEL_INIT);
  LlvmValues before = warp_preceding(&combiner, inclusive, position, init);
  return llvm_values_concat(code, before, warp_last_of(&combiner, inclusive, count));
}
