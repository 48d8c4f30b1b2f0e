#include "backend/memos.h"

#include "ir/walk.h"

enum {
  // A memo costs about as much as this many ops, and that much again for each value in it. A
  // stretch is remembered if that adds at most half to a call that must compute it after all.
  OPS_FOR_LOOKUP = 12,
  OPS_FOR_VALUE = 2,
  // Calls are followed no further than this, since a few functions can stand for very many ops.
  MAX_OPS = 1 << 16,
};

typedef struct {
  Arena *arena;
  VECTOR(Memo *) stretches;
  Map stretch_of; // Each op that is in one.
} MemoSearch;

static bool asks_runtime(const Op *op) {
  return op->code == OP_MULTIPROCESSORS || op->code == OP_SHARED_LIMIT || op->code == OP_TUNING;
}

// Stops at an op that is more than arithmetic, and counts the others.
static bool count_arithmetic(Op *op, void *count) {
  ++*(size_t *)count;
  if (op->code == OP_CALL) {
    const Function *callee = op->callee;
    return callee->threads > 0 || callee->outline || *(size_t *)count > MAX_OPS ||
           walk_region(callee->body, count_arithmetic, count);
  }
  return !asks_runtime(op) && op->code != OP_IF && !opcode_is_scalar(op->code);
}

// How many ops it comes to, or 0 if it is more than arithmetic.
static size_t arithmetic_length(Op *op) {
  size_t count = 0;
  return walk_op(op, count_arithmetic, &count) ? 0 : count;
}

// Integer code before a formula is left out, since it often works on addresses, which do change.
static bool starts_stretch(const Op *op) {
  return !opcode_is_scalar(op->code) || op->results.at[0]->type.scalar == SCALAR_F64;
}

// `user` is the stretch that uses the values, or null.
static void note_uses(MemoSearch *search, Memo *user, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    Memo *maker = value->op ? map_get(&search->stretch_of, value->op) : NULL;
    if (maker && maker != user && !values_contain(maker->results, value)) {
      VECTOR_PUSH(search->arena, &maker->results, value);
    }
    if (user && maker != user && !value_is_constant(value) && !values_contain(user->keys, value)) {
      VECTOR_PUSH(search->arena, &user->keys, value);
    }
  }
}

static void search_region(MemoSearch *search, const Region *region) {
  Memo *stretch = NULL;
  FOR_EACH_OP (op, region) {
    size_t length = arithmetic_length(op);
    stretch = length > 0 ? stretch : NULL;
    if (length > 0 && !stretch && starts_stretch(op)) {
      stretch = ARENA_NEW(search->arena, Memo);
      stretch->first = op;
      VECTOR_PUSH(search->arena, &search->stretches, stretch);
    }
    if (stretch) {
      stretch->last = op;
      stretch->length += length;
      map_put(&search->stretch_of, op, stretch);
      note_uses(search, stretch, op_free_values(search->arena, op));
      continue;
    }
    note_uses(search, NULL, op->operands);
    for (size_t i = 0; i < op->regions.count; i++) {
      search_region(search, op->regions.at[i]);
    }
  }
  note_uses(search, NULL, region->yields);
}

void find_memos(Memos *memos, const Function *function) {
  // Its callers remember a function that is all arithmetic.
  size_t length = 0;
  if (!function->is_entry && !walk_region(function->body, count_arithmetic, &length)) {
    return;
  }
  MemoSearch search = {memos->by_first_op.arena, .stretch_of.arena = memos->by_first_op.arena};
  search_region(&search, function->body);
  for (size_t i = 0; i < search.stretches.count; i++) {
    Memo *memo = search.stretches.at[i];
    size_t values = memo->keys.count + memo->results.count;
    if (2 * (OPS_FOR_LOOKUP + OPS_FOR_VALUE * values) <= memo->length) {
      memo->word = memos->word_count;
      memos->word_count += 1 + values;
      map_put(&memos->by_first_op, memo->first, memo);
    }
  }
}
