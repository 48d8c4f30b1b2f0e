// Puts the digits of a reduction's index in the order in which its reads lie in memory, if the
// operator commutes:
//
//   segreduce(m * n) |p| { xs[p % n, p / n] }    =>    segreduce(m * n) |p| { xs[p / m, p % m] }
//
// Digits that stay in their order are still split off anew, so that all spellings split alike.
#include "passes/join/join.h"

#include "ir/analysis/affine.h"
#include "ir/analysis/digits.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/axes.h"

#include <string.h>

static bool has_ordered_effect(const Op *op) {
  return op_has_trait(op, TRAIT_EFFECT) && !op_is_guard(op);
}

bool is_unordered_reduction(const Op *op) {
  return op->code == OP_SEGREDUCE && op_has_flag(op, FLAG_COMMUTATIVE) &&
         op->results.count == reduction_count(op) && !is_marked_sequential(op) &&
         !op_holds(op, has_ordered_effect);
}

// The greater this is, the shorter the step that the read takes in memory with the digit. It is 0
// if the read does not move with it.
static size_t nearness(const AffineAnalysis *affine, const Op *read, const Value *digit) {
  Values at = op_group(read, LABEL_AT);
  for (size_t axis = 0; digit && axis < at.count; axis++) {
    AffineForm form = affine_form(affine, at.at[axis]);
    for (size_t i = 0; i < form.count; i++) {
      if (form.at[i].variable == digit) {
        return 2 * axis + 1 + (form.at[i].scale == 1 && form.at[i].factors.count == 0);
      }
    }
  }
  return 0;
}

// The reads that move with every digit each vote for an order.
typedef struct {
  Digits digits;
  AffineAnalysis affine;
  AxisOrder order;
  bool has_vote;
} DigitPoll;

// Returns whether it disagrees with an earlier read.
static bool vote(Op *op, void *state) {
  DigitPoll *poll = state;
  AxisOrder order = axes_natural();
  size_t keys[MAX_RANK];
  for (size_t i = 0; i < poll->digits.list.count; i++) {
    keys[i] = op->code == OP_INDEX ? nearness(&poll->affine, op, poll->digits.list.at[i].index) : 0;
    if (keys[i] == 0) {
      return false;
    }
    for (size_t k = i; k > 0 && keys[order.axes[k - 1]] > keys[i]; k--) {
      order.axes[k] = order.axes[k - 1];
      order.axes[k - 1] = i;
    }
  }
  bool disagrees = poll->has_vote && memcmp(&order, &poll->order, sizeof order) != 0;
  poll->order = disagrees ? axes_natural() : order;
  poll->has_vote = true;
  return disagrees;
}

static bool hold_poll(Op *op, void *state) {
  Map *polls = state;
  if (op->code != OP_SEGREDUCE) {
    return false;
  }
  DigitPoll poll = {find_digits(polls->arena, op), .order = axes_natural()};
  size_t count = poll.digits.list.count;
  if (count < 2 || count > MAX_RANK) {
    return false;
  }
  if (is_unordered_reduction(op)) {
    poll.affine = affine_analyse(polls->arena, op->regions.at[0]);
    walk_region(op->regions.at[0], vote, &poll);
  }
  if (count > 2 || !axes_stay_from(poll.order, 0)) {
    DigitPoll *kept = ARENA_NEW(polls->arena, DigitPoll);
    *kept = poll;
    map_put(polls, op, kept);
  }
  return false;
}

static bool reorder_op(Rewriter *rewriter, Op *op) {
  const DigitPoll *poll = map_get(rewriter->state, op);
  if (!poll) {
    return false;
  }
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  Values sizes = emit_digit_sizes(rewriter, &poll->digits);
  Op *clone = clone_op_begin(rewriter, op);
  Values indices = region_begin(builder, clone);
  Values leading = values_take(&indices, indices.count - 1);
  emit_as_proved(builder);
  Values digits =
      emit_digits(builder, arena, indices.at[0], values_permuted(arena, sizes, poll->order));
  digits = values_permuted(arena, digits, axes_inverse(poll->order));
  region_end(builder, inline_at_digits(rewriter, op, &poll->digits, leading, sizes, digits));
  clone_region(rewriter, clone, op_operator(op));
  Values results = op_end(builder, clone);
  inherit_names(results, op->results);
  rewrite_bind_all(rewriter, op->results, results);
  return true;
}

bool order_digits(Pass *pass, Function *function) {
  Map polls = {.arena = pass->scratch};
  walk_region(function->body, hold_poll, &polls);
  if (polls.count > 0) {
    rewrite_function(pass->module, function, pass->scratch, reorder_op, &polls);
  }
  return polls.count > 0;
}
