#include "passes/common/fallback.h"

#include "ir/analysis/operators.h"
#include "ir/walk.h"

// The versions of a nest group operands differently, and scatter to an outer array in other orders.
static bool differs_between_versions(Op *op, void *nest) {
  if (op->code == OP_CONTRIBUTE && !value_is_inside_op(op->operands.at[0], nest)) {
    const Op *open = accumulator_scope(op->operands.at[0]);
    return op_operator(open) ? contribution_rounds(op) : !op_has_flag(open, FLAG_DISJOINT);
  }
  return op_operator(op) && !operator_is_exact(op_operator(op));
}

bool may_fall_back(const Settings *settings, Op *nest) {
  return settings->versions == VERSIONS_ALL &&
         !(settings->deterministic && walk_op(nest, differs_between_versions, nest));
}

bool may_add_teams(const Settings *settings) {
  Versions forced = settings->versions;
  return forced == VERSIONS_ALL || forced == VERSIONS_WARP || forced == VERSIONS_BLOCK;
}

Op *fallback_begin(Builder *builder, Value *condition) {
  if (!condition) {
    condition = emit_unary(builder, OP_OPAQUE, literal_bool(builder, false));
  }
  Op *branch = if_begin(builder, condition);
  branch->attributes.flags |= FLAG_FALLBACK;
  return branch;
}
