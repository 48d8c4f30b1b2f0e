// Decides what becomes of each op of a nest, without changing anything.
//
// A value is *invariant* if it is the same at every point of the maps around it, and an array is
// *regular* if its sizes are. Only scalars and regular arrays can be kept from one kernel for the
// next, so the ops between the making and the last use of anything else share a kernel.
#ifndef HEDDLE_PASSES_EXTRACT_PLAN_H
#define HEDDLE_PASSES_EXTRACT_PLAN_H

#include "passes/common/pass.h"

typedef enum {
  ROLE_SERIAL,   // Runs in a thread, in one kernel with its serial neighbours: its batch.
  ROLE_REPEATED, // Is cheap, and runs again in each kernel that needs it.
  ROLE_HOST,     // Is invariant, and runs once, outside the nest.
  ROLE_PARALLEL, // Becomes kernels or host code of its own, for all points of the nest at once.
} Role;

typedef struct {
  Role role;
  bool is_invariant;
  bool is_late;       // For a host op: it relies on checks that vary, so their batch runs first.
  bool is_worthwhile; // For a parallel op: distributing it exposes more parallelism.
  size_t position;    // In its region, from 1.
  size_t batch;       // Unique in the nest, and not 0.
  size_t cost;        // For a repeated op, with all that is repeated for it.
  Values free;
  const char *reason; // Why a serial op is not parallel.
} Step;

// A region of a parallel op.
typedef struct {
  size_t depth; // How many axes the nest has there.
  size_t op_count;
  size_t last_batch;
  bool is_worthwhile;
  bool is_flat; // A segop's region that a thread runs as it is, whatever its steps say.
} Scope;

typedef struct {
  Arena *arena;
  Op *root;
  Map updated; // The arrays whose storage an update may take over.

  // What earlier attempts ruled out. Both only grow, so the attempts end.
  Map refusals; // From an op that cannot be parallel to the reason.
  Map varying;  // Results of loops that turned out not to be invariant.
  bool is_stale;

  Map steps;
  Map scopes;
  Map invariant;
  Map stored;  // Results of serial ops that later kernels need.
  Map claimed; // The arrays that serial ops update.
  size_t batch_count;
} Plan;

Plan *plan_nest(Arena *arena, Op *root);

static inline Step *plan_step(const Plan *plan, const Op *op) {
  return map_get(&plan->steps, op);
}
static inline bool ends_batch(const Step *step) {
  return step->role == ROLE_PARALLEL || step->is_late;
}
static inline Scope *plan_scope(const Plan *plan, const Region *region) {
  return map_get(&plan->scopes, region);
}

// The rest is shared by the planner's files, and by those that carry a plan out.

// values.c: what is known about values.
bool is_invariant(const Plan *plan, const Value *value);
bool are_invariant(const Plan *plan, Values values);
// Whether the host has them already, as the plan stands.
bool are_on_host(const Plan *plan, Values values);
bool are_regular(const Plan *plan, Values values, size_t depth);
// Whether the sizes are literals, and too small to be worth a kernel.
bool is_tiny(Values sizes);
// Whether the array, or the one that it views, is a result of that batch.
bool is_made_in_batch(const Plan *plan, Value *array, size_t batch);
// Whether a kernel of its own should copy the array into a result, and not that batch's threads.
bool is_gathered(const Plan *plan, Value *value, size_t batch);
// Moves the ops that give these invariant values to the host.
void hoist_values(Plan *plan, Values values);
void hoist_op(Plan *plan, const Op *op);
// Each value, followed by the sizes that it owns.
Values with_owned_sizes(Arena *arena, Values values);
// Adds to `seen` each array whose storage may be taken over by an update in the op, and returns the
// ones that are new to it.
Values find_updated(Map *seen, Op *op);

// plan.c: regions.
void refuse(Plan *plan, const Op *op, const char *reason);
// Gives each op its role. The region's yields can then be judged, before plan_storage.
Scope *plan_roles(Plan *plan, const Region *region, size_t depth);
// Finds what must be stored between kernels, and refuses the ops that make that impossible.
void plan_storage(Plan *plan, const Region *region);

// parallel.c: single ops. Returns null if the op can be parallel, and otherwise why not, which is
// an empty string for an op that has no parallelism to lose.
const char *plan_parallel(Plan *plan, Op *op, Step *step, size_t depth);
// The reason for a loop that a team could still run, though the host cannot.
extern const char UNEVEN_LOOP[];

#endif
