// A segmap's result is allocated before its body runs, so the sizes of its rows must be known
// first. Where the body defines one, it is computed again outside if that takes no element of an
// array and no loop. Otherwise the body is probed at index 0, and every row is checked against
// that.
#include "passes/desugar/desugar.h"

#include "ir/walk.h"

typedef struct {
  const Op *segmap;
  Builder outside;
  Rewriter known; // From the values in the body that can be computed outside it to their copies.
} Estimate;

static bool is_known(const Estimate *estimate, const Value *value) {
  return map_get(&estimate->known.values, value) || !value_is_inside_op(value, estimate->segmap);
}

static bool are_known(const Estimate *estimate, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!is_known(estimate, values.at[i])) {
      return false;
    }
  }
  return true;
}

// Out here nothing guards a division. If its divisor is 0, the body fails or never runs.
static void estimate_division(Estimate *estimate, const Op *op) {
  Builder *builder = &estimate->outside;
  Values operands = rewritten_all(&estimate->known, op->operands);
  Scalar scalar = operands.at[0]->type.scalar;
  Value *is_zero = emit_immediate(builder, OP_EQ, operands.at[1], 0);
  Op *branch = if_begin(builder, is_zero);
  if_else(builder, branch, VALUES(literal_integer(builder, scalar, 0)));
  Value *result = emit(builder, op->code, operands);
  rewrite_bind_all(&estimate->known, op->results, body_end(builder, VALUES(result)));
}

static void estimate_choice(Estimate *estimate, Value *result, Values condition_and_arms) {
  if (are_known(estimate, condition_and_arms)) {
    Values operands = rewritten_all(&estimate->known, condition_and_arms);
    rewrite_bind(&estimate->known, result, emit(&estimate->outside, OP_SELECT, operands));
  }
}

static void estimate_region(Estimate *estimate, const Region *region);

static void estimate_branch(Estimate *estimate, const Op *op) {
  Value *condition = op->operands.at[0];
  estimate_region(estimate, op->regions.at[0]);
  estimate_region(estimate, op->regions.at[1]);
  for (size_t i = 0; i < op->results.count; i++) {
    Value *result = op->results.at[i];
    Value *first = op->regions.at[0]->yields.at[i];
    Value *second = op->regions.at[1]->yields.at[i];
    if (!value_is_array(result)) {
      estimate_choice(estimate, result, VALUES(condition, first, second));
    }
    for (size_t axis = 0; axis < value_rank(result); axis++) {
      if (value_owns_size(result, axis)) {
        estimate_choice(estimate, value_size(result, axis),
                        VALUES(condition, value_size(first, axis), value_size(second, axis)));
      }
    }
  }
}

static void estimate_region(Estimate *estimate, const Region *region) {
  FOR_EACH_OP (op, region) {
    if ((op->code != OP_IF && !opcode_is_scalar(op->code)) || !are_known(estimate, op->operands)) {
      continue;
    }
    if (op->code == OP_IF) {
      estimate_branch(estimate, op);
    } else if (op_is_speculatable(op)) {
      clone_op(&estimate->known, op);
    } else {
      estimate_division(estimate, op);
    }
  }
}

// A probe must leave no trace in the accumulators around the segmap.
static bool skip_outer_contribution(Rewriter *rewriter, Op *op) {
  return op->code == OP_CONTRIBUTE && !value_is_inside_op(op->operands.at[0], rewriter->state);
}

// The sizes' values in the first row, or zeros if there is none. The probe stops once it has them.
static Values probe(Desugarer *desugarer, Builder *outside, Op *segmap, Values sizes) {
  Value *zero = literal_i64(outside, 0);
  Op *branch = if_begin(outside, emit_immediate(outside, OP_GT, segmap->operands.at[0], 0));
  Rewriter rewriter = rewriter_new(outside, desugarer->scratch, skip_outer_contribution, segmap);
  const Region *body = segmap->regions.at[0];
  rewrite_bind(&rewriter, body->parameters.at[0], zero);
  Op *next = body->first;
  for (size_t i = 0; i < sizes.count; i++) {
    for (; !map_get(&rewriter.values, sizes.at[i]); next = next->next) {
      rewrite_op(&rewriter, next);
    }
  }
  if_else(outside, branch, rewritten_all(&rewriter, sizes));
  return body_end(outside, values_repeat(desugarer->scratch, zero, sizes.count));
}

static Values unknown_sizes(const Estimate *estimate, Arena *scratch, Values rows) {
  Values sizes = NO_VALUES;
  for (size_t i = 0; i < rows.count; i++) {
    for (size_t axis = 0; axis < value_rank(rows.at[i]); axis++) {
      Value *size = value_size(rows.at[i], axis);
      if (!is_known(estimate, size) && !values_contain(sizes, size)) {
        VECTOR_PUSH(scratch, &sizes, size);
      }
    }
  }
  return sizes;
}

Values with_outer_sizes(Desugarer *desugarer, Op *segmap, Values rows) {
  Estimate estimate = {.segmap = segmap, .outside = *desugarer->builder};
  estimate.outside.region = segmap->parent;
  estimate.outside.before = NULL;
  estimate.known = rewriter_new(&estimate.outside, desugarer->scratch, NULL, NULL);
  if (unknown_sizes(&estimate, desugarer->scratch, rows).count == 0) {
    return rows;
  }
  estimate_region(&estimate, segmap->regions.at[0]);
  Values varying = unknown_sizes(&estimate, desugarer->scratch, rows);
  if (varying.count > 0) {
    Values first = probe(desugarer, &estimate.outside, segmap, varying);
    require_equal_sizes(desugarer, first, varying);
    rewrite_bind_all(&estimate.known, varying, first);
  }
  Values result = values_copy(desugarer->scratch, rows);
  for (size_t i = 0; i < rows.count; i++) {
    Values shape = as_shape(desugarer, rewritten_all(&estimate.known, rows.at[i]->type.sizes));
    result.at[i] = emit_with_shape(desugarer->builder, rows.at[i], shape);
  }
  return result;
}
