#include "passes/common/trust.h"

#include "ir/guards.h"
#include "ir/walk.h"

// Which ops wait, and for which of the ops that come before them in the regions around them.
typedef struct {
  bool (*waits)(const Op *op);
  bool (*is_awaited)(Op *op);
  unsigned join_flags;
} Order;

static Values tokens_of(Arena *arena, Ops ops) {
  Values tokens = values_repeat(arena, NULL, ops.count);
  for (size_t i = 0; i < ops.count; i++) {
    tokens.at[i] = op_token(ops.at[i]);
  }
  return tokens;
}

// A join stands for its guards, so their ops leave the list.
static Ops with_op(Arena *arena, Ops ops, Op *op) {
  Ops kept = {0};
  for (size_t i = 0; i < ops.count; i++) {
    if (!op_is_join(op) || !values_contain(op->guards, ops.at[i]->token)) {
      VECTOR_PUSH(arena, &kept, ops.at[i]);
    }
  }
  VECTOR_PUSH(arena, &kept, op);
  return kept;
}

static void impose_in(const Order *order, Arena *arena, const Region *region, Ops earlier) {
  Module *module = region->function->module;
  FOR_EACH_OP (op, region) {
    if (earlier.count > MAX_GUARDS && !op_is_join(op)) {
      Builder builder = builder_before(module, op);
      builder.attributes.flags = order->join_flags;
      earlier = with_op(arena, earlier, emit_join(&builder, tokens_of(arena, earlier))->op);
    }
    if (earlier.count > 0 && order->waits(op)) {
      op->guards = guards_union(&module->arena, op->guards, tokens_of(arena, earlier));
      trim_guards(op);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      impose_in(order, arena, op->regions.at[i], earlier);
    }
    if (order->is_awaited(op)) {
      earlier = with_op(arena, earlier, op);
    }
  }
}

static bool waits(Op *op, void *order) {
  return ((const Order *)order)->waits(op);
}

static void impose(Order order, Arena *arena, const Function *function) {
  if (walk_region(function->body, waits, &order)) {
    impose_in(&order, arena, function->body, (Ops){0});
  }
}

static bool waits_for_asserts(const Op *op) {
  return !op_may_not_end(op) && op_trusts_operands(op) &&
         (op->guards.count == 0 || op_may_overrun(op));
}

void wait_for_asserts(Function *function, Arena *scratch) {
  impose((Order){op_may_not_end, op_can_fail, 0}, scratch, function);
  impose((Order){waits_for_asserts, op_can_fail_assert, 0}, scratch, function);
}

void mark_trusted(Values guards) {
  for (size_t i = 0; i < guards.count; i++) {
    if (guards.at[i]->op->code != OP_ASSERT) {
      guards.at[i]->op->attributes.flags |= FLAG_TRUSTED;
    }
  }
}

static bool is_trusted(Op *op) {
  return op_has_flag(op, FLAG_TRUSTED) && op_can_fail(op);
}

void wait_for_trusted_checks(Function *function, Arena *scratch) {
  impose((Order){op_trusts_operands, is_trusted, FLAG_TRUSTED}, scratch, function);
}
