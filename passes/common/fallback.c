#include "passes/common/fallback.h"

#include "ir/analysis/operators.h"
#include "ir/walk.h"

static bool rounds_by_grouping(const Op *op) {
  return op_operator(op) && !operator_is_exact(op_operator(op));
}

bool may_fall_back(const Settings *settings, Op *nest) {
  return settings->versions == VERSIONS_ALL &&
         !(settings->deterministic && op_holds(nest, rounds_by_grouping));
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
