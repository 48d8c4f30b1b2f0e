#include "api/trust.h"

#include "ir/walk.h"
#include "support/map.h"

typedef struct {
  const Function *entry;
  Map visited; // The functions that have been searched.
} Search;

// Constants, sizes and the entry's scalars never come from a failed call unnoticed.
static bool is_sound(const Search *search, const Value *count) {
  return value_is_constant(count) || count->kind == VALUE_SIZE ||
         (count->kind == VALUE_PARAMETER && count->region == search->entry->body);
}

static bool trusts_its_operands(Op *op, void *state) {
  Search *search = state;
  if (op->code == OP_WHILE || (op->code == OP_FOR && !is_sound(search, op->operands.at[0]))) {
    return true;
  }
  if (op->callee && !map_get(&search->visited, op->callee)) {
    map_put(&search->visited, op->callee, op);
    return walk_region(op->callee->body, trusts_its_operands, search);
  }
  bool addresses = opcode_has_label(op->code, LABEL_AT) || opcode_has_label(op->code, LABEL_START);
  return addresses && op_has_flag(op, FLAG_UNCHECKED);
}

bool entry_trusts_its_arguments(const Function *entry, Arena *scratch) {
  return walk_region(entry->body, trusts_its_operands, &(Search){entry, {.arena = scratch}});
}
