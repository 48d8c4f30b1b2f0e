// The rules by which `extract` distributes a nest; see passes/common/distribution/plan.h.
//
// A value is *invariant* if it is the same at every point of the maps around it, and an array is
// *regular* if its sizes are. Scalars and regular arrays are stored between kernels by *expanding*
// them: they gain the nest's axes. Nothing else can be stored.
#ifndef HEDDLE_PASSES_EXTRACT_RULES_H
#define HEDDLE_PASSES_EXTRACT_RULES_H

#include "passes/common/distribution/plan.h"

// rules.c

Distribution *plan_extraction(Pass *pass, Op *root);

// facts.c

// What the rules know about the values of a nest.
typedef struct {
  Map updated; // The arrays whose storage an update may take over.
  Map wanted;  // Scalar ops that the host should run, though it must wait for checks that vary.
  Map varying; // Results of loops that an earlier attempt found not to be invariant.
  // Of the latest attempt:
  Map invariant; // Values, and the ops that the host could run.
  Map claimed;   // The arrays that sequential ops update.
  Map loans;     // From a distributed op that runs in a thread for each point to its Loan.
} NestFacts;

static inline NestFacts *facts_of(const Distribution *plan) {
  return plan->state;
}

bool is_invariant(const Distribution *plan, const Value *value);
bool are_invariant(const Distribution *plan, Values values);
// Whether the host has them already, as the plan stands.
bool are_on_host(const Distribution *plan, Values values);
// Also requires that they have room for `depth` more axes.
bool are_regular(const Distribution *plan, Values values, size_t depth);
// Whether the array, or the one that it views, is a result of that batch.
bool is_made_in_batch(const Distribution *plan, Value *array, size_t batch);
// Whether a kernel of its own should copy the array into a result, and not that batch's threads.
bool is_gathered(const Distribution *plan, Value *value, size_t batch);
// Moves the op, or those that give the values, to the host with all that they use. Does nothing to
// what is not invariant.
void hoist_op(Distribution *plan, const Op *op);
void hoist_values(Distribution *plan, Values values);
// Whether the array is already one row of a larger one, which an update can be made to directly.
bool is_expanded(const Distribution *plan, const Value *array, size_t depth);
// For values that must be invariant if an op is to be distributed. Returns whether they are. If
// only guards keep them from it, the next attempt finds that they are.
bool demand_invariant(Distribution *plan, Values values);
// Adds to `seen` each array whose storage may be taken over by an update in the op, and returns the
// ones that are new to it.
Values find_updated(Map *seen, Op *op);

// windows.c

void keep_short_windows_sequential(Op *root);

// loans.c

// Sequential code that borrows rows of expanded arrays, and updates them where they are.
typedef struct {
  Values rows; // For each result of the op, the array that it updates; null if there is none.
  const char *reason; // Why the op itself is sequential.
} Loan;

// Null for an op that has none.
const Loan *loan_of(const Distribution *plan, const Op *op);
// Gives the op a loan if it should have one, and returns whether it has.
bool plan_loan(Distribution *plan, Op *op, const char *reason);
// Whether a thread that ran the op would hardly notice the cost of copying the array first.
bool is_cheap_to_copy(const Value *array, Op *op);
// Whether the region has a sequential loop or segop that works on arrays which the nest makes.
bool loops_over_own_arrays(const Distribution *plan, const Region *region);
// Whether the op has parallel_sizes, and no attribute keeps it sequential.
bool is_large_work(const Op *op);

#endif
