#include "tools/generate/delay.h"

#include "ir/guards.h"
#include "ir/walk.h"

// Whether `later` cannot run before `op`. A `close` waits for the contributions before it, though
// it uses none of their results.
static bool must_follow(const Op *later, const Op *op, Arena *scratch) {
  Values used = op_free_values(scratch, later);
  for (size_t i = 0; i < used.count; i++) {
    if (value_binder(used.at[i])->op == op) {
      return true;
    }
  }
  return later->code == OP_CLOSE;
}

void delay_failures(Region *region, Arena *scratch) {
  FOR_EACH_OP_REVERSE (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      delay_failures(op->regions.at[i], scratch);
    }
    if (!op_can_fail(op)) {
      continue;
    }
    Op *follower = op->next;
    while (follower && !must_follow(follower, op, scratch)) {
      follower = follower->next;
    }
    op_remove(op);
    op_insert(op, region, follower);
  }
}
