#include "passes/trust.h"

#include "ir/guards.h"

// Which ops wait, and for which of the ops that come before them in the regions around them.
typedef struct {
  bool (*waits)(const Op *op);
  bool (*is_awaited)(Op *op);
  unsigned join_flags;
} Order;

// A join stands for its guards, so they leave the list.
static Values with_token(Arena *arena, Values tokens, Op *op) {
  Values kept = NO_VALUES;
  for (size_t i = 0; i < tokens.count; i++) {
    if (!op_is_join(op) || !values_contain(op->guards, tokens.at[i])) {
      VECTOR_PUSH(arena, &kept, tokens.at[i]);
    }
  }
  VECTOR_PUSH(arena, &kept, op_token(op));
  return kept;
}

static void impose(const Order *order, Arena *arena, const Region *region, Values earlier) {
  Module *module = region->function->module;
  FOR_EACH_OP (op, region) {
    if (earlier.count > MOST_GUARDS && !op_is_join(op)) {
      Builder builder = builder_before(module, op);
      builder.attributes.flags = order->join_flags;
      earlier = values_repeat(arena, emit_join(&builder, earlier), 1);
    }
    if (earlier.count > 0 && order->waits(op)) {
      op->guards = guards_union(&module->arena, op->guards, earlier);
      trim_guards(op);
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      impose(order, arena, op->regions.at[i], earlier);
    }
    if (order->is_awaited(op)) {
      earlier = with_token(arena, earlier, op);
    }
  }
}

static bool is_while(const Op *op) {
  return op->code == OP_WHILE;
}

static bool waits_for_asserts(const Op *op) {
  return !is_while(op) && op_trusts_operands(op) && (op->guards.count == 0 || op_may_overrun(op));
}

void wait_for_asserts(Function *function, Arena *scratch) {
  impose(&(Order){is_while, op_can_fail, 0}, scratch, function->body, NO_VALUES);
  impose(&(Order){waits_for_asserts, op_can_fail_assert, 0}, scratch, function->body, NO_VALUES);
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
  impose(&(Order){op_trusts_operands, is_trusted, FLAG_TRUSTED}, scratch, function->body,
         NO_VALUES);
}
