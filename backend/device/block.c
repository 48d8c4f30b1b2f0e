// Collectives of a whole block. Each warp works by shuffles, and one lane of it posts the warp's
// total in shared memory. After one barrier, lane k of a warp picks up the total of warp k, and the
// totals are combined by shuffles too.
#include "backend/device/collective.h"

static unsigned warp_count(const Emitter *emitter) {
  uint32_t threads = emitter->frame->function->threads;
  INVARIANT(emitter->code->arena->trap, threads > 0 && threads % WARP_SIZE == 0);
  return threads / WARP_SIZE;
}

static bool has_barrier(const Emitter *emitter, const Op *op) {
  switch (op->code) {
  case OP_BARRIER:
  case OP_TICKET:
  case OP_ARRIVE:
  case OP_LOOK_BACK:
    return true;
  case OP_TEAM_REDUCE:
    return !op_value(op, LABEL_LANES) && warp_count(emitter) > 1;
  case OP_BLOCK_REDUCE:
  case OP_BLOCK_SCAN:
    return warp_count(emitter) > 1;
  default:
    return false;
  }
}

static bool is_in_loop(const Op *op) {
  for (const Op *outer = op->parent->parent; outer; outer = outer->parent->parent) {
    if (op_has_trait(outer, TRAIT_REPEATS)) {
      return true;
    }
  }
  return false;
}

// Whether a fast thread could post again while a slow one has yet to read what was posted the last
// time. Any other barrier in the same region comes between the two.
static bool can_overtake(const Emitter *emitter, const Op *collective) {
  if (collective->code == OP_ARRIVE || !is_in_loop(collective)) {
    return false;
  }
  FOR_EACH_OP (op, collective->parent) {
    if (op != collective && has_barrier(emitter, op)) {
      return false;
    }
  }
  return true;
}

// A collective's shared memory: an array for each scalar, so that lanes read consecutive banks.
static LlvmValues storage_of(Emitter *emitter, const Op *collective, LlvmValues tuple,
                             unsigned slots) {
  LlvmValues *storage = map_get(&emitter->frame->storage, collective);
  if (storage) {
    return *storage;
  }
  storage = ARENA_NEW(emitter->code->arena, LlvmValues);
  *storage = llvm_values_new(emitter->code, tuple.count);
  for (size_t i = 0; i < tuple.count; i++) {
    unsigned bytes = (llvm_bits(tuple.at[i]) + 7) / 8;
    storage->at[i] = ptx_static_shared(emitter->code, (size_t)slots * bytes, bytes);
  }
  map_put(&emitter->frame->storage, collective, storage);
  return *storage;
}

typedef struct {
  unsigned slots;
  LlvmValue is_writer;
  LlvmValue write_slot;
  LlvmValue read_slot;
} WarpExchange;

// Some threads write a tuple to the collective's shared memory, and after a barrier all read one.
static LlvmValues exchange(Emitter *emitter, const Op *collective, LlvmValues tuple,
                           WarpExchange plan) {
  LlvmCode *code = emitter->code;
  LlvmValues storage = storage_of(emitter, collective, tuple, plan.slots);
  if (can_overtake(emitter, collective)) {
    ptx_barrier(code);
  }
  CODE_IF (code, plan.is_writer) {
    for (size_t i = 0; i < tuple.count; i++) {
      LlvmValue slot = code_offset(code, storage.at[i], LLVMTypeOf(tuple.at[i]), plan.write_slot);
      code_store(code, slot, tuple.at[i]);
    }
  }
  ptx_barrier(code);
  LlvmValues received = llvm_values_new(code, tuple.count);
  for (size_t i = 0; i < tuple.count; i++) {
    LLVMTypeRef type = LLVMTypeOf(tuple.at[i]);
    received.at[i] = code_load(code, type, code_offset(code, storage.at[i], type, plan.read_slot));
  }
  return received;
}

static LlvmValue is_first_thread(LlvmCode *code) {
  return code_compare_to(code, LLVMIntEQ, ptx_thread(code), 0);
}

LlvmValues block_broadcast(Emitter *emitter, const Op *collective, LlvmValues tuple) {
  LlvmValue zero = code_i32(emitter->code, 0);
  return exchange(emitter, collective, tuple,
                  (WarpExchange){1, is_first_thread(emitter->code), zero, zero});
}

// Gives lane k what lane `holder` of warp k has. If `is_padded`, lanes beyond the last warp get
// `init`; otherwise they get a copy of that warp's.
static LlvmValues gather_warps(Emitter *emitter, const Op *op, LlvmValues tuple, int64_t holder,
                               bool is_padded) {
  LlvmCode *code = emitter->code;
  unsigned warps = warp_count(emitter);
  LlvmValue lane = ptx_lane(code);
  WarpExchange plan = {.slots = warps};
  plan.is_writer = code_compare_to(code, LLVMIntEQ, lane, holder);
  plan.write_slot = ptx_warp(code);
  plan.read_slot = code_intrinsic(code, "llvm.umin", LLVM_VALUES(lane, code_i32(code, warps - 1)));
  LlvmValues totals = exchange(emitter, op, tuple, plan);
  if (!is_padded) {
    return totals;
  }
  LlvmValue has_warp = code_compare_to(code, LLVMIntULT, lane, warps);
  return code_select_all(code, has_warp, totals, emitter_operands(emitter, op, LABEL_INIT));
}

// For a team_reduce every warp combines the totals for itself, which saves a second barrier.
LlvmValues generate_block_reduce(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  Operator combiner = operator_of(emitter, op);
  bool is_for_all = op->code == OP_TEAM_REDUCE;
  unsigned warps = warp_count(emitter);
  LlvmValues own = emitter_operands(emitter, op, LABEL_NONE);
  LlvmValues total = warp_reduce(&combiner, own, steps_to_span(code, WARP_SIZE));
  if (warps > 1) {
    unsigned lanes = operator_has_redux(&combiner) ? WARP_SIZE : warps;
    bool is_exact = lanes == warps && (warps & (warps - 1)) == 0;
    LlvmValues totals = gather_warps(emitter, op, total, 0, !is_exact || !combiner.is_speculatable);
    LlvmValues result = code_variables(code, totals);
    LlvmValue is_first_warp = code_compare_to(code, LLVMIntULT, ptx_thread(code), WARP_SIZE);
    CODE_IF (code, is_for_all ? code_bool(code, true) : is_first_warp) {
      code_set_all(code, result, warp_reduce(&combiner, totals, steps_to_span(code, lanes)));
    }
    total = code_get_all(code, result);
  }
  return is_for_all ? warp_last_of(&combiner, total, code_i32(code, 1)) : total;
}

LlvmValues generate_block_scan(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  Operator combiner = operator_of(emitter, op);
  unsigned warps = warp_count(emitter);
  LlvmValues init = emitter_operands(emitter, op, LABEL_INIT);
  LlvmValues own = emitter_operands(emitter, op, LABEL_NONE);
  LlvmValues inclusive = warp_scan(&combiner, own, steps_to_span(code, WARP_SIZE));
  LlvmValues in_warp = warp_preceding(&combiner, inclusive, ptx_lane(code), init);
  if (warps == 1) {
    return llvm_values_concat(code, in_warp,
                              warp_last_of(&combiner, inclusive, code_i32(code, WARP_SIZE)));
  }
  // Every warp scans the totals for itself, which saves a second barrier.
  LlvmValues totals =
      gather_warps(emitter, op, inclusive, WARP_SIZE - 1, !combiner.is_speculatable);
  LlvmValues running = warp_scan(&combiner, totals, steps_to_span(code, warps));
  LlvmValues before_warp = warp_preceding(&combiner, running, ptx_warp(code), init);
  LlvmValues prefix = operator_apply(&combiner, before_warp, in_warp);
  return llvm_values_concat(code, prefix, warp_last_of(&combiner, running, code_i32(code, warps)));
}

// Counts this block at the op's counter, and gives every thread the number of blocks that have
// counted before this one.
static LlvmValue count_block(Emitter *emitter, const Op *op, LlvmValue last,
                             bool acquires_and_releases) {
  LlvmCode *code = emitter->code;
  LlvmValue counter = emitter_operand(emitter, op, LABEL_NONE);
  LlvmValue earlier = code_variable(code, code_i32(code, 0));
  CODE_IF (code, is_first_thread(code)) {
    code_set(code, earlier, ptx_count_round(code, counter, last, acquires_and_releases));
  }
  return block_broadcast(emitter, op, LLVM_VALUES(code_get(code, earlier))).at[0];
}

static LlvmValue last_count(Emitter *emitter, const Op *op) {
  return code_immediate(emitter->code, LLVMSub, emitter_value(emitter, op_inputs(op).at[1]), 1);
}

LlvmValues generate_ticket(Emitter *emitter, const Op *op) {
  return emitter_result(emitter, count_block(emitter, op, last_count(emitter, op), false));
}

// The first barrier puts every thread's writes before thread 0's release, and the broadcast's puts
// its acquire before every thread's reads.
LlvmValues generate_arrive(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValue last = last_count(emitter, op);
  ptx_barrier(code);
  LlvmValue earlier = count_block(emitter, op, last, true);
  return emitter_result(emitter, code_compare(code, LLVMIntEQ, earlier, last));
}
