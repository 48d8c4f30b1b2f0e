// An array that a team's loop carries has one place in shared memory. In general its first value
// and each next one are made elsewhere, and copied there. This file finds those that can be made in
// that place.
#include "kernels/team/team.h"

#include "ir/walk.h"

typedef struct {
  const Value *array;
  size_t count;
} UseCount;

static void count_among(UseCount *uses, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    uses->count += values.at[i] == uses->array;
  }
}

static bool count_uses(Op *op, void *uses) {
  count_among(uses, op->operands);
  for (size_t i = 0; i < op->regions.count; i++) {
    count_among(uses, op->regions.at[i]->yields);
  }
  return false;
}

bool team_carries_where_made(const Op *loop, size_t position) {
  const Value *first = loop_inits(loop).at[position];
  bool is_made = first->op && (op_is_segop(first->op) || first->op->code == OP_COPY);
  if (!is_made || first->op->parent != loop->parent ||
      !values_equal(first->type.sizes, loop->results.at[position]->type.sizes)) {
    return false;
  }
  UseCount uses = {.array = first};
  walk_region(loop->parent, count_uses, &uses);
  count_among(&uses, loop->parent->yields);
  return uses.count == 1;
}

// An array that a loop carries, and the segop in the loop's body that makes its next value.
typedef struct {
  const Value *carried;
  const Op *segop;
  bool is_past_segop;
} Succession;

// Whether the op may see the carried array once the segop has begun to overwrite it.
static bool needs_old_elements(Op *op, void *state) {
  const Succession *succession = state;
  for (size_t i = 0; i < op->regions.count; i++) {
    if (values_contain(op->regions.at[i]->yields, succession->carried)) {
      return true;
    }
  }
  if (!values_contain(op->operands, succession->carried)) {
    return false;
  }
  if (op->code != OP_INDEX) {
    return true;
  }
  const Region *body = succession->segop->regions.at[0];
  return succession->is_past_segop &&
         (op->parent != body || !values_equal(op_group(op, LABEL_AT), body->parameters));
}

Value *team_overwrites_carried(const Value *result) {
  const Region *body = result->op->parent;
  size_t position = 0;
  while (position < body->yields.count && body->yields.at[position] != result) {
    position++;
  }
  bool is_in_loop = body->parent && op_is_loop(body->parent);
  if (!value_is_array(result) || !is_in_loop || position == body->yields.count) {
    return NULL;
  }
  Value *carried = loop_carried(body).at[position];
  Succession succession = {carried, .segop = result->op};
  bool is_needed = values_contain(body->yields, carried) ||
                   !values_equal(carried->type.sizes, result->type.sizes) ||
                   !values_equal(carried->type.sizes, op_inputs(result->op));
  FOR_EACH_OP (op, body) {
    succession.is_past_segop |= op == result->op;
    is_needed = is_needed || walk_op(op, needs_old_elements, &succession);
  }
  return is_needed ? NULL : carried;
}
