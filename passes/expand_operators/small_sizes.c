// An array can be in registers only if its sizes are literals. So a nest whose operator works on
// arrays of unknown size gets a version for each of the smallest sizes, which the host picks:
//
//   if(d == 2) { the nest, with 2 for d } else { if(d == 3) {...} else { ... the nest as it is } }
//
// If the operator has several unknown sizes, a version is for all of them being equal.
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/expand_operators/expand.h"

enum {
  SMALLEST_SIZE = 2,
  // Pairs, vectors in space, quaternions, and the matrices that act on them.
  LARGEST_SIZE = 4,
};

typedef struct {
  Arena *arena;
  Op *root;
  const Op *op; // The first in the nest that gains from versions.
  Values sizes; // Its operands' unknown ones.
} SizeSearch;

static bool would_fit(const Op *op, int64_t unknown_size) {
  Values inits = op_group(op, LABEL_INIT);
  int64_t total = 0;
  for (size_t i = 0; i < inits.count; i++) {
    int64_t count = 1;
    for (size_t axis = 0; axis < value_rank(inits.at[i]) && count <= MAX_OPERAND_ELEMENTS; axis++) {
      const Value *size = value_size(inits.at[i], axis);
      bool is_known = size->kind == VALUE_LITERAL;
      if (is_known && (size->bits == 0 || size->bits > MAX_OPERAND_ELEMENTS)) {
        return false;
      }
      count *= is_known ? value_integer(size) : unknown_size;
    }
    total += count;
  }
  return total <= MAX_OPERAND_ELEMENTS;
}

static bool gains_from_versions(Op *op, void *state) {
  SizeSearch *search = state;
  if (!needs_expanding(op) || !would_fit(op, SMALLEST_SIZE)) {
    return false;
  }
  Values inits = op_group(op, LABEL_INIT);
  search->op = op;
  search->sizes = NO_VALUES;
  for (size_t i = 0; i < inits.count; i++) {
    for (size_t axis = 0; axis < value_rank(inits.at[i]); axis++) {
      Value *size = value_size(inits.at[i], axis);
      if (size->kind != VALUE_LITERAL && !values_contain(search->sizes, size)) {
        VECTOR_PUSH(search->arena, &search->sizes, size);
      }
    }
  }
  return search->sizes.count > 0 && !any_is_inside_op(search->sizes, search->root);
}

// The arrays that the nest uses are viewed under the literal too, so that its types have it.
static Values emit_for_size(Rewriter *rewriter, const SizeSearch *search, Value *literal) {
  Arena *arena = search->arena;
  Values used = without_tokens(arena, op_free_values(arena, search->root));
  Values changed = values_concat(arena, used, search->sizes);
  Values before = rewritten_all(rewriter, changed);
  for (size_t i = 0; i < search->sizes.count; i++) {
    map_put(&rewriter->values, search->sizes.at[i], literal);
  }
  for (size_t i = 0; i < used.count; i++) {
    if (value_is_array(used.at[i])) {
      Values shape = rewritten_all(rewriter, used.at[i]->type.sizes);
      map_put(&rewriter->values, used.at[i],
              emit_with_shape(rewriter->builder, before.at[i], shape));
    }
  }
  Values results = clone_op(rewriter, search->root)->results;
  for (size_t i = 0; i < changed.count; i++) {
    map_put(&rewriter->values, changed.at[i], before.at[i]);
  }
  return with_sizes_of(rewriter, search->root, results);
}

static Values emit_versions_from(Rewriter *rewriter, const SizeSearch *search, int64_t size) {
  Builder *builder = rewriter->builder;
  if (size > LARGEST_SIZE || !would_fit(search->op, size)) {
    return with_sizes_of(rewriter, search->root, clone_op(rewriter, search->root)->results);
  }
  Value *applies = literal_bool(builder, true);
  for (size_t i = 0; i < search->sizes.count; i++) {
    Value *is_equal =
        emit_immediate(builder, OP_EQ, rewritten(rewriter, search->sizes.at[i]), size);
    applies = emit_and(builder, applies, is_equal);
  }
  Op *branch = if_begin(builder, applies);
  if_else(builder, branch, emit_for_size(rewriter, search, literal_i64(builder, size)));
  return body_end(builder, emit_versions_from(rewriter, search, size + 1));
}

static bool version_nest(Rewriter *rewriter, Op *op) {
  Pass *pass = rewriter->state;
  SizeSearch search = {pass->scratch, .root = op};
  if (!op_is_segop(op) || op_is_in_thread(op) || !walk_op(op, gains_from_versions, &search)) {
    return false;
  }
  int64_t largest = LARGEST_SIZE;
  while (!would_fit(search.op, largest)) {
    largest--;
  }
  pass_remark(pass, REMARK_DONE, search.op->attributes.location,
              "%s has a version for each size of its operands from %d to %d",
              source_name(search.op), SMALLEST_SIZE, (int)largest);
  emit_as_proved(rewriter->builder);
  rewrite_bind_all(rewriter, op->results, emit_versions_from(rewriter, &search, SMALLEST_SIZE));
  return true;
}

void version_small_sizes(Pass *pass, Function *function) {
  rewrite_function(pass->module, function, pass->scratch, version_nest, pass);
}
