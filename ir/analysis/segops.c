#include "ir/analysis/segops.h"

#include "ir/guards.h"
#include "ir/walk.h"

bool scan_is_plain(const Op *scan) {
  const Region *post = scan_last_region(scan);
  Values scanned =
      values_slice(post->parameters, op_inputs(scan).count, op_group(scan, LABEL_INIT).count);
  for (size_t i = 0; i < post->yields.count; i++) {
    if (!values_contain(scanned, post->yields.at[i])) {
      return false;
    }
  }
  return !post->first;
}

size_t reduction_count(const Op *op) {
  return op->code == OP_SEGREDUCE ? op_group(op, LABEL_INIT).count : 0;
}

const char *source_name(const Op *op) {
  switch (op->code) {
  case OP_SEGMAP:
    return opcode_info(OP_MAP)->name;
  case OP_SEGREDUCE:
    return opcode_info(OP_REDUCE)->name;
  case OP_SEGSCAN:
    return opcode_info(OP_SCAN)->name;
  case OP_SEGFILTER:
    return opcode_info(OP_FILTER)->name;
  case OP_OPEN:
    return "an accumulator";
  default:
    return op_name(op);
  }
}

bool op_is_team(const Op *op) {
  return op->code == OP_SEGMAP && op_has_flag(op, FLAG_TEAM);
}

bool op_needs_own_kernel(const Op *op) {
  return op_has_flag(op, FLAG_TEAM | FLAG_TILED | FLAG_RAGGED) || op->code == OP_TAKE ||
         (op->code == OP_CONTRIBUTE && op_operator(accumulator_scope(op->operands.at[0])));
}

// Passes copy an attribute onto the ops that it covers, so the outermost is the one that was
// written.
const char *why_marked_sequential(const Op *op) {
  if ((op->attributes.flags & FLAG_SHORT) == FLAG_SHORT) {
    return "it is no longer than the small array that it is written to";
  }
  const char *reason = op_has_flag(op, FLAG_SEQUENTIAL)         ? "it is marked #[sequential]"
                       : op_has_flag(op, FLAG_SEQUENTIAL_OUTER) ? "it is marked #[sequential_outer]"
                                                                : NULL;
  for (const Op *outer = op->parent->parent; outer; outer = outer->parent->parent) {
    if (op_has_flag(outer, FLAG_SEQUENTIAL | FLAG_SEQUENTIAL_INNER)) {
      reason = op_has_flag(outer, FLAG_SEQUENTIAL)
                   ? "an op around it is marked #[sequential]"
                   : "an op around it is marked #[sequential_inner]";
    }
  }
  return reason;
}

bool is_marked_sequential(const Op *op) {
  return why_marked_sequential(op) != NULL;
}

bool op_is_in_thread(const Op *op) {
  for (const Op *outer = op->parent->parent; outer; outer = outer->parent->parent) {
    if (op_is_segop(outer) || outer->code == OP_OPEN) {
      return true;
    }
  }
  return false;
}

bool op_is_in_operator(const Op *op) {
  for (const Region *region = op->parent; region->parent; region = region->parent->parent) {
    if (region == op_operator(region->parent)) {
      return true;
    }
  }
  return false;
}

bool scan_must_fail_early(const Op *segscan) {
  return (region_can_fail(segscan->regions.at[0]) || region_can_fail(op_operator(segscan))) &&
         region_holds(scan_last_region(segscan), op_trusts_operands);
}
