// Brings contractions out of two spellings in which tiles would not find them. A flat index that
// the body splits becomes the axes that it stands for:
//
//   segmap(n * m) |p| {                           all = segmap(n, m) |i, j| {
//     yield dot(a[p / m], b[p % m])        =>       yield dot(a[i], b[j])
//   }                                             }
//                                                 reshape(all; shape: n * m)
//
// And a sum that is skipped only on the diagonal, or on one side of it, is *speculated*. That at
// most doubles the work, which tiles more than repay:
//
//   if(eq(i, j)) { yield inf }                    sum = dot(a[i], b[j])
//   else { yield dot(a[i], b[j]) }         =>     if(eq(i, j)) { yield inf } else { yield sum }
#include "ir/analysis/digits.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "kernels/contraction/contraction.h"
#include "passes/common/distribution/plan.h"
#include "passes/common/idioms.h"
#include "passes/passes.h"

static bool is_long_sum(const Op *op) {
  return op->code == OP_FOR || (op->code == OP_SEGREDUCE && !is_tiny_segop(op));
}

// Flat indices.

static bool is_flat_map_of_sums(Op *op, void *arena) {
  return op->code == OP_SEGMAP && !op_has_flag(op, SCHEDULE_FLAGS) &&
         !values_contain_array(op->regions.at[0]->yields) &&
         find_digits(arena, op).list.count > 1 && region_holds(op->regions.at[0], is_long_sum);
}

// Emits nothing that stays, and returns false, unless tiles would find rows among the new axes.
static bool split_index(Rewriter *rewriter, Op *op) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  if (!is_flat_map_of_sums(op, arena)) {
    return false;
  }
  Digits digits = find_digits(arena, op);
  Values shape = rewritten_all(rewriter, op_inputs(op));
  size_t leading = shape.count - 1;
  if (leading + digits.list.count > MAX_RANK) {
    return false;
  }
  Values sizes = emit_digit_sizes(rewriter, &digits);
  Values space = values_concat(arena, values_slice(shape, 0, leading), sizes);
  Op *split = segop_begin_like(builder, op, space, NO_VALUES);
  Values indices = builder->region->parameters;
  Values results =
      body_end(builder, inline_at_digits(rewriter, op, &digits, values_slice(indices, 0, leading),
                                         sizes, values_drop(indices, leading)));
  const Tiling *tiling = find_tiling(arena, split);
  if (!tiling || !tiling->sides[SIDE_ROWS]) {
    op_remove(split);
    return false;
  }
  pass_remark(rewriter->state, REMARK_DONE, op->attributes.location,
              "its index stands for the rows and columns of a product, which become its axes");
  emit_as_proved(builder);
  for (size_t i = 0; i < results.count; i++) {
    rewrite_bind(rewriter, op->results.at[i],
                 emit_with(builder, OP_RESHAPE, VALUES(results.at[i]), LABEL_SHAPE, shape));
  }
  return true;
}

// Branches.

static bool is_segop_index(const Value *value) {
  return counter_limit(value) && op_is_segop(value->region->parent);
}

// Whether the branch compares two indices so that about half of all pairs, or more, take the arm.
static bool is_common_arm(const Op *branch, size_t arm) {
  const Op *test = branch->operands.at[0]->op;
  if (!test || test->operands.count != 2 || !is_segop_index(test->operands.at[0]) ||
      !is_segop_index(test->operands.at[1])) {
    return false;
  }
  switch (test->code) {
  case OP_EQ:
  case OP_NE:
    return arm == (test->code == OP_EQ);
  case OP_LT:
  case OP_LE:
  case OP_GT:
  case OP_GE:
    return counter_limit(test->operands.at[0]) == counter_limit(test->operands.at[1]);
  default:
    return false;
  }
}

// Whether they are one value, or a check that the read relies on says that they are equal.
static bool are_equal_sizes(const Op *read, Value *first, Value *second) {
  for (size_t i = 0; i < read->guards.count; i++) {
    const Op *check = read->guards.at[i]->op;
    const Op *test =
        check->code == OP_CHECK ? value_defined_by(check->operands.at[0], OP_EQ) : NULL;
    if (test && (values_equal(test->operands, VALUES(first, second)) ||
                 values_equal(test->operands, VALUES(second, first)))) {
      return true;
    }
  }
  return first == second;
}

// A read is safe outside its branch if each position is a counter that runs over just that axis.
static bool may_need_branch(const Op *op) {
  if (op->code != OP_INDEX) {
    return !op_is_speculatable(op);
  }
  Values at = op_group(op, LABEL_AT);
  for (size_t axis = 0; axis < at.count; axis++) {
    Value *limit = counter_limit(at.at[axis]);
    if (!limit || !are_equal_sizes(op, limit, value_size(op->operands.at[0], axis))) {
      return true;
    }
  }
  return false;
}

// Whether the loop has a read that changes with the first index and not with the second.
static bool reads_by_only(const Op *loop, const Value *first, const Value *second) {
  FOR_EACH_OP (op, loop->regions.at[0]) {
    if (op->code == OP_INDEX && values_contain(op->operands, first) &&
        !values_contain(op->operands, second)) {
      return true;
    }
  }
  return false;
}

static bool is_worth_speculating(Arena *arena, const Op *branch, const Op *op) {
  Values pair = branch->operands.at[0]->op->operands;
  if (!is_long_sum(op) || op_may_overrun(op) || values_contain_array(op->results) ||
      any_is_inside_op(op_free_values(arena, op), branch)) {
    return false;
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    if (region_holds(op->regions.at[i], may_need_branch)) {
      return false;
    }
  }
  return reads_by_only(op, pair.at[0], pair.at[1]) && reads_by_only(op, pair.at[1], pair.at[0]);
}

static void speculate_sums(Pass *pass, const Region *region) {
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      speculate_sums(pass, op->regions.at[i]);
    }
    for (size_t arm = 0; op->code == OP_IF && arm < op->regions.count; arm++) {
      FOR_EACH_OP (inner, op->regions.at[arm]) {
        if (is_common_arm(op, arm) && is_worth_speculating(pass->scratch, op, inner)) {
          pass_remark(pass, REMARK_DONE, op->attributes.location,
                      "its sum is made for all pairs, so that tiles can take it");
          op_remove(inner);
          op_insert(inner, op->parent, op);
        }
      }
    }
  }
}

void pass_uncover(Pass *pass, Function *function) {
  speculate_sums(pass, function->body);
  if (walk_region(function->body, is_flat_map_of_sums, pass->scratch)) {
    rewrite_function(pass->module, function, pass->scratch, split_index, pass);
  }
}
