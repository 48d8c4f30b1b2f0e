// Decides which sequential loops and branches get a *loan*. A thread that updates a row must
// otherwise copy it first, or make it, however few of its elements it touches. With a loan the rows
// are made in parallel, and the op gets a kernel of its own that updates them where they are:
//
//   segmap(n) |i| {                              acc = #[lent] open(segmap(n, m) { ... })
//     row = segmap(m) { ... }                    segmap(n) |i| {
//     yield for(k; init: row) { ... }     =>       row = take(acc; start: i, 0; ...)
//   }                                              put(acc; ...; value: for(k; init: row) { ... })
//                                                }
//                                                close(acc)
#include "ir/analysis/aliases.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/walk.h"
#include "passes/common/distribution/row_loops.h"
#include "passes/extract/rules.h"

const Loan *loan_of(const Distribution *plan, const Op *op) {
  return map_get(&facts_of(plan)->loans, op);
}

bool is_large_work(const Op *op) {
  return parallel_sizes(op).count > 0 && !is_marked_sequential(op);
}

// It is if the array is small, or if the op goes along each of its long axes anyway.
bool is_cheap_to_copy(const Value *array, Op *op) {
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    Value *size = value_size(array, axis);
    if (!is_tiny(VALUES(size)) && !counts_to(op, size)) {
      return fits_registers(array->type);
    }
  }
  return true;
}

bool loops_over_own_arrays(const Distribution *plan, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (!(op_is_loop(op) || op_is_segop(op)) || !has_role(plan, op, ROLE_SEQUENTIAL)) {
      continue;
    }
    Values used = values_concat(plan->arena, op_plan(plan, op)->free, op->results);
    for (size_t i = 0; i < used.count; i++) {
      const Value *array = viewed_array(used.at[i]);
      if (!is_tiny(array->type.sizes) && !is_invariant(plan, array)) {
        return true;
      }
    }
  }
  return false;
}

// An op that has parallel work inside is left to be flattened.
static bool can_borrow(const Distribution *plan, const Op *op, size_t depth) {
  return (op_is_loop(op) || op->code == OP_IF) && !map_get(&plan->refusals, op) &&
         are_regular(plan, op->results, depth) && !op_holds(op, is_large_work);
}

// The array that the op updates in place to give this result, if that is worth borrowing.
static Value *row_to_borrow(const Distribution *plan, Op *op, const Value *result) {
  Value *row = value_is_array(result) ? storage_source(op, result->position) : NULL;
  if (!row || !values_equal(row->type.sizes, result->type.sizes) ||
      is_made_in_batch(plan, row, op_plan(plan, op)->batch) || is_cheap_to_copy(row, op)) {
    return NULL;
  }
  return row;
}

bool plan_loan(Distribution *plan, Op *op, const char *reason) {
  size_t depth = region_plan(plan, op->parent)->depth;
  if (!can_borrow(plan, op, depth)) {
    return false;
  }
  Loan *loan = ARENA_NEW(plan->arena, Loan);
  *loan = (Loan){values_repeat(plan->arena, NULL, op->results.count), reason};
  bool borrows = false;
  for (size_t i = 0; i < op->results.count; i++) {
    Value *row = row_to_borrow(plan, op, op->results.at[i]);
    // A loop names each row that it starts from, whereas a branch knows an array by one name.
    if (row && (op_is_loop(op) || !values_contain(loan->rows, row))) {
      loan->rows.at[i] = row;
      borrows = true;
      // What is gained is the parallel copy. An expanded array needs none.
      op_plan(plan, op)->is_worthwhile |= !is_expanded(plan, row, depth);
    }
  }
  for (size_t i = 0; borrows && i < op->results.count; i++) {
    hoist_values(plan, op->results.at[i]->type.sizes);
  }
  map_put(&facts_of(plan)->loans, op, borrows ? loan : NULL);
  return borrows;
}
