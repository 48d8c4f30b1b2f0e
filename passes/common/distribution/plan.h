// Distribution cuts the body of a map into a series of flat kernels, as loop distribution cuts a
// loop. `extract` does it where the inner sizes are the same at every point of the map, and
// `flatten` where they vary. Both plan it here, each with rules of its own, and point.h helps them
// emit it.
//
// A plan changes no code. It gives each op of the nest a *role*:
//
//   segmap(n) |i| {
//     row = view(xs; ...)            repeated      in each kernel that uses it
//     a = log(ys[i])                 sequential    kernel 1, which stores an array of n
//     b = segreduce(m) { row, a }    distributed   kernel 2, over n * m points
//     yield exp(b)                   sequential    kernel 3
//   }
//
// A distributed op is a *cut*, and the sequential ops between two cuts are a *batch*, which becomes
// one kernel. A value that is used beyond a cut, such as `a`, is *stored* for all points. If it
// cannot be, the cuts between its definition and its last use are *refused*, and run sequentially.
#ifndef HEDDLE_PASSES_COMMON_DISTRIBUTION_PLAN_H
#define HEDDLE_PASSES_COMMON_DISTRIBUTION_PLAN_H

#include "passes/common/pass.h"

typedef enum {
  ROLE_SEQUENTIAL,  // Runs in one thread for each point, with the rest of its batch.
  ROLE_REPEATED,    // Is cheap, and runs again in each kernel that needs it.
  ROLE_HOST,        // Is the same at every point, and runs once, outside the nest.
  ROLE_DISTRIBUTED, // Becomes kernels or host code of its own, for all points at once.
} OpRole;

typedef struct {
  OpRole role;
  const char *reason; // Why a sequential op is not distributed. Empty if nothing is lost by that.
  bool is_worthwhile; // For a distributed op: distributing it exposes more parallelism.
  bool is_cut;        // The batch before it must have run first.
  size_t position;    // In its region, from 1.
  size_t next_cut;    // The position of the first cut after it, or one beyond the last op.
  size_t batch;       // Unique in the nest, and not 0.
  size_t cost;        // For a repeated op, with all that is repeated for it.
  Values free;
} OpPlan;

typedef struct {
  size_t depth; // How many axes the nest has there.
  size_t op_count;
  size_t last_batch;
  const Op *last_distributed;
  bool is_worthwhile; // Whether any of its ops is.
  bool is_flat;       // A segop's region that a thread runs as it is, whatever its ops' roles are.
} RegionPlan;

typedef struct Distribution Distribution;

// What a pass decides for itself. Those marked as optional may be null.
typedef struct {
  // Makes one attempt, by calling plan_roles and plan_storage on the root's regions.
  void (*plan_root)(Distribution *plan);
  // The cost of computing the op again in another kernel, or 0 if it should run only once.
  size_t (*repetition_cost)(const Distribution *plan, Op *op);
  // Optional. Returns whether the op is the same at every point. It is then never distributed, and
  // the rules may give it ROLE_HOST, now or later in the attempt.
  bool (*plan_invariant)(Distribution *plan, Op *op);
  // Returns null if the op is distributed, and otherwise why not. It plans the op's regions too.
  const char *(*try_distribute)(Distribution *plan, Op *op, OpPlan *planned);
  // Optional. Is told of each sequential op, and may refuse others because of it.
  void (*note_sequential)(Distribution *plan, Op *op);
  // Returns null if the value can be stored between kernels, and otherwise the reason to give for
  // the cuts that are refused.
  const char *(*try_store)(Distribution *plan, Value *value);
  // Optional, and true if null. Whether a region's yield may be written after its last batch, and
  // not by it.
  bool (*is_yielded_late)(const Distribution *plan, Value *yield, size_t last_batch);
} DistributionRules;

struct Distribution {
  Pass *pass;
  Arena *arena;
  Op *root;
  const DistributionRules *rules;
  void *state; // For the rules.

  Map refusals;  // From an op that an attempt ruled out to the reason.
  bool is_stale; // This attempt has learnt something, so another must follow.

  // What the latest attempt decided.
  Map ops;
  Map regions;
  Map last_uses;
  Ops distributed; // Each after those inside it.
  size_t batch_count;
};

Distribution *plan_distribution(Pass *pass, Op *root, const DistributionRules *rules, void *state);

// These two give null for code that is outside the nest, or inside a sequential op.
static inline OpPlan *op_plan(const Distribution *plan, const Op *op) {
  return op ? map_get(&plan->ops, op) : NULL;
}
static inline RegionPlan *region_plan(const Distribution *plan, const Region *region) {
  return map_get(&plan->regions, region);
}
// The op may be null.
static inline bool has_role(const Distribution *plan, const Op *op, OpRole role) {
  return op_plan(plan, op) && op_plan(plan, op)->role == role;
}
// Whether it is the result of a sequential op, and is needed beyond that op's batch.
bool is_stored(const Distribution *plan, const Value *value);
// The results of these ops, and the sizes that they own, that are needed after that position in
// their region.
Values results_needed_after(const Distribution *plan, Ops ops, size_t position);
// Each value, followed by the sizes that it owns.
Values with_owned_sizes(Arena *arena, Values values);
// Whether the sizes are literals, and too small to be worth a kernel.
bool is_tiny(Values sizes);
// Whether its sizes are. A reduction over several axes counts as a nest of one for each.
bool is_tiny_segop(const Op *op);
// The sizes of a segop, a sort, a copy or an update of a window. None if they are too small to be
// worth more than one thread, or if it is another op.
Values parallel_sizes(const Op *op);
void remark_sequential(Pass *pass, const Op *op, const char *reason);

// For the rules.

// Gives each op its role. The rules can then judge the region's yields, before plan_storage.
RegionPlan *plan_roles(Distribution *plan, const Region *region, size_t depth);
// Finds what must be stored between the region's kernels, and refuses the cuts that prevent that.
void plan_storage(Distribution *plan, const Region *region);
// Makes the op sequential from the next attempt on. Returns the reason.
const char *refuse(Distribution *plan, const Op *op, const char *reason);
// What it costs to compute the value again, or 0 if it is not repeated.
size_t repeated_cost(const Distribution *plan, const Value *value);

#endif
