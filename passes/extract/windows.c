// Keeps in its thread the work on a short window whose length only the data decide:
//
//   bytes = segmap(length) |j| { ... }
//   block = update_view(padding: [64]u8; start: 0; value: bytes)
//
// The length cannot exceed that of the array, or the update fails. So there is too little to share
// among threads, and no need to ask the device how much there is.
#include "ir/analysis/aliases.h"
#include "ir/analysis/segops.h"
#include "ir/walk.h"
#include "passes/common/distribution/row_loops.h"
#include "passes/extract/rules.h"

enum {
  // A thread makes an array of this literal size itself, if it has other work on it.
  MAX_SHORT_LENGTH = 256
};

static bool is_short(const Value *array) {
  uint64_t length = 1;
  for (size_t axis = 0; axis < value_rank(array) && length <= MAX_SHORT_LENGTH; axis++) {
    const Value *size = value_size(array, axis);
    if (size->kind != VALUE_LITERAL || size->bits > MAX_SHORT_LENGTH) {
      return false;
    }
    length *= size->bits;
  }
  return length <= MAX_SHORT_LENGTH;
}

static bool mark_short_window(Op *op, void *root) {
  if (op->code != OP_UPDATE_VIEW || !is_short(op->operands.at[0])) {
    return false;
  }
  Value *window = op_value(op, LABEL_VALUE);
  Window place = op_window(op);
  place.shape = window->type.sizes;
  if (!any_is_inside_op(place.shape, root) || !window_is_one_to_one(place)) {
    return false;
  }
  op->attributes.flags |= FLAG_SHORT;
  Op *maker = window->op;
  if (maker && maker->parent == op->parent && is_light(maker) &&
      (maker->code == OP_SEGMAP || maker->code == OP_COPY)) {
    maker->attributes.flags |= FLAG_SHORT;
  }
  return false;
}

void keep_short_windows_sequential(Op *root) {
  walk_region(root->regions.at[0], mark_short_window, root);
}
