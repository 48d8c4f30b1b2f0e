// Gives a map that has parallelism inside up to three versions, which the host chooses among:
//
//   if(n >= thread_from) { segmap(n) { the body, to be run sequentially } }
//   else { #[versions] if(n >= team_from) { #[team] segmap(n) { the body } }
//          else { the distributed nest, whose inner maps have versions too } }
//
// The first is also the nest's fallback (see passes/common/fallback.h). A nest that has no versions
// gets one for that purpose alone if distribution expands arrays.
//
// Each level of a nest adds two copies of its body, so code grows linearly with the depth.
#include "ir/analysis/segops.h"
#include "ir/analysis/size_limits.h"
#include "ir/walk.h"
#include "passes/common/fallback.h"
#include "passes/common/idioms.h"
#include "passes/extract/nest.h"

static bool is_work_for_team(const Op *op) {
  return !op_is_ordering(op) && !is_marked_sequential(op) && parallel_sizes(op).count > 0;
}

// A team keeps a long segment to itself, where the flatten pass shares it out.
static bool is_irregular_segop(Op *op, void *plan) {
  return op_is_segop(op) && !is_marked_sequential(op) && !are_invariant(plan, op_inputs(op));
}

// Whether the body has a loop or a branch around parallel work that distribution cannot take apart.
// A team can run it as it is, where `flatten` would need many launches.
static bool has_uneven_control(const Distribution *plan, const Region *body) {
  FOR_EACH_OP (op, body) {
    bool is_control = op_is_loop(op) || op->code == OP_IF;
    if (is_control && has_role(plan, op, ROLE_SEQUENTIAL) && op_holds(op, is_work_for_team)) {
      return true;
    }
  }
  return false;
}

// Whether the op reads, along a reduction, what other points of the nest read too.
static bool is_shared_read(Op *op, void *state) {
  const Op *reduction = state;
  Values own = reduction->regions.at[0]->parameters;
  if (op->code != OP_INDEX || !values_contain_any(op->operands, own)) {
    return false;
  }
  for (const Op *map = reduction->parent->parent; map; map = map->parent->parent) {
    Values indices = op_is_segop(map) ? map->regions.at[0]->parameters : NO_VALUES;
    for (size_t i = 0; i < indices.count; i++) {
      if (!values_contain(op->operands, indices.at[i])) {
        return true;
      }
    }
  }
  return false;
}

// Whether scalar code around a reduction takes a launch of its own, as the root of a sum does. That
// around a product is left to its tiles.
static bool has_launch_for_scalars(const Distribution *plan, const Region *region) {
  Op *reduction = (Op *)region_plan(plan, region)->last_distributed;
  if (!reduction || reduction->code != OP_SEGREDUCE ||
      walk_op(reduction, is_shared_read, reduction)) {
    return false;
  }
  FOR_EACH_OP (op, region) {
    bool is_per_point = has_role(plan, op, ROLE_SEQUENTIAL) || has_role(plan, op, ROLE_REPEATED);
    for (size_t i = 0; is_per_point && i < op->results.count; i++) {
      if (is_stored(plan, op->results.at[i]) || values_contain(region->yields, op->results.at[i])) {
        return true;
      }
    }
  }
  return false;
}

// Roughly how many launches the distributed region has, where a loop counts for two.
static size_t count_launches(const Distribution *plan, const Region *region) {
  size_t count = loops_over_own_arrays(plan, region) || has_launch_for_scalars(plan, region);
  FOR_EACH_OP (op, region) {
    const OpPlan *planned = op_plan(plan, op);
    if (planned->role != ROLE_DISTRIBUTED || !planned->is_worthwhile) {
      continue;
    }
    if (loan_of(plan, op)) {
      count++;
    } else if (op->code == OP_IF) {
      size_t first = count_launches(plan, op->regions.at[0]);
      size_t second = count_launches(plan, op->regions.at[1]);
      count += first > second ? first : second;
    } else {
      count += op_is_loop(op) ? 2 : 1;
    }
  }
  return count;
}

// Distribution runs such a segop once, whereas the other versions would run it for every element.
static bool is_hoisted_segop(Op *op, void *plan) {
  return has_role(plan, op, ROLE_HOST) && op_contains_kernel(op);
}

// A team cannot sort, or keep its contributions in a fixed order.
static bool is_beyond_teams(Op *op, void *nest) {
  bool has_no_order = op->code == OP_CONTRIBUTE && ((MapNest *)nest)->pass->settings->deterministic;
  return has_no_order || op_is_ordering(op);
}

static bool is_in_kernel(const Builder *builder) {
  const Op *outer = builder->region->parent;
  return outer && (op_is_segop(outer) || op_is_inside_segop(outer));
}

static bool is_irregular(const MapNest *nest, const Op *op) {
  return walk_region(op->regions.at[0], is_irregular_segop, (void *)nest->plan);
}

// If the host knows how long a segment can be at most, it can tell what a team would take at worst.
static bool is_within_limits(const MapNest *nest, const Op *op) {
  return op == nest->plan->root && is_irregular_within_limits(nest->pass->scratch, op);
}

static bool has_versions(const MapNest *nest, const Op *op) {
  const Region *body = op->regions.at[0];
  Versions forced = nest->pass->settings->versions;
  if (forced == VERSIONS_FLAT || forced == VERSIONS_TILED || is_in_kernel(nest->builder)) {
    return false;
  }
  bool is_uneven = has_uneven_control(nest->plan, body);
  if (region_plan(nest->plan, body)->is_flat && !is_uneven) {
    return false;
  }
  if (forced != VERSIONS_ALL || op_has_flag(op, FLAG_TEAM_VERSION)) {
    return true;
  }
  return (is_uneven || count_launches(nest->plan, body) > 1) &&
         (!is_irregular(nest, op) || is_within_limits(nest, op)) &&
         !walk_region(body, is_hoisted_segop, (void *)nest->plan);
}

// Opens the branch that is taken if the nest has at least as many points as a tuning value says.
static Op *version_begin(const MapNest *inner, const Op *op, const char *kind, int64_t from) {
  Builder *builder = inner->builder;
  Value *count = emit_product(builder, inner->sizes);
  return if_begin(builder, emit_threshold(builder, op, kind, count, from));
}

// Ends that branch. Its arms may use different values for one size, so the first arm's are imposed.
static Values version_end(const MapNest *inner, const Op *branch, Values arrays) {
  Builder *builder = inner->builder;
  Values first = branch->regions.at[0]->yields;
  arrays = values_copy(inner->pass->scratch, arrays);
  for (size_t i = 0; i < arrays.count; i++) {
    if (value_is_array(arrays.at[i])) {
      arrays.at[i] = emit_with_shape(builder, arrays.at[i], first.at[i]->type.sizes);
    }
  }
  return body_end(builder, arrays);
}

// The segmap over the axes of `inner`, with its body as it is.
static Op *emit_as_one_kernel(const MapNest *nest, const MapNest *inner, const Op *segmap) {
  Op *op = segop_begin_like(nest->builder, segmap, inner->sizes, NO_VALUES);
  NestPoint *point = point_at(nest, nest->builder->region->parameters);
  body_end(nest->builder, point_inline(point, segmap->regions.at[0], point_inner_indices(point)));
  return op;
}

static Values emit_flat(const MapNest *nest, MapNest *inner, const Op *op) {
  const Region *body = op->regions.at[0];
  if (region_plan(nest->plan, body)->is_flat) {
    return emit_as_one_kernel(nest, inner, op)->results;
  }
  place_indices(inner, body->parameters);
  return distribute_mapped(inner, body);
}

static Values emit_team_or_flat(const MapNest *nest, MapNest *inner, const Op *op) {
  const Region *body = op->regions.at[0];
  if (op_has_flag(op, FLAG_NO_TEAM_VERSION) || walk_region(body, is_beyond_teams, inner)) {
    return emit_flat(nest, inner, op);
  }
  pass_remark(nest->pass, REMARK_DONE, op->attributes.location,
              "map has a version with a warp or a block for each element, which runs if its arrays "
              "fit in shared memory");
  Op *branch = version_begin(inner, op, "team", 1);
  branch->attributes.flags |= FLAG_VERSIONS;
  Op *kernel = emit_as_one_kernel(nest, inner, op);
  kernel->attributes.flags |= FLAG_TEAM;
  if_else(nest->builder, branch, kernel->results);
  return version_end(inner, branch, emit_flat(nest, inner, op));
}

// The flatten pass gives an irregular nest its own, which it chooses by the real lengths.
static bool has_thread_version(const MapNest *nest, const Op *op) {
  bool is_left_to_flatten =
      nest->pass->settings->versions == VERSIONS_ALL && is_irregular(nest, op);
  return op->code == OP_SEGMAP && has_versions(nest, op) && !is_left_to_flatten &&
         !op_has_flag(op, FLAG_NO_THREAD_VERSION | FLAG_TEAM_VERSION);
}

Values emit_versions(const MapNest *nest, MapNest *inner, const Op *op) {
  Versions forced = nest->pass->settings->versions;
  if (!has_versions(nest, op)) {
    return emit_flat(nest, inner, op);
  }
  if (forced == VERSIONS_THREAD) {
    return emit_as_one_kernel(nest, inner, op)->results;
  }
  if (forced != VERSIONS_ALL || !has_thread_version(nest, op)) {
    return emit_team_or_flat(nest, inner, op);
  }
  Op *branch = version_begin(inner, op, "thread", INT64_MAX);
  if (may_fall_back(nest->pass->settings, (Op *)op)) {
    branch->attributes.flags |= FLAG_FALLBACK;
  }
  Op *kernel = emit_as_one_kernel(nest, inner, op);
  kernel->attributes.flags |= FLAG_THREADS;
  pass_remark(nest->pass, REMARK_DONE, op->attributes.location,
              "map has a version with a thread for each element");
  if_else(nest->builder, branch, kernel->results);
  return version_end(inner, branch, emit_team_or_flat(nest, inner, op));
}

// Whether the value is only a row of one of the nest's results.
static bool is_result_row(const Distribution *plan, Value *value) {
  const Region *region = value_region(value);
  for (size_t i = 0; region->parent->code == OP_SEGMAP && i < region->yields.count; i++) {
    if (region->yields.at[i] == value) {
      return region->parent == plan->root || is_result_row(plan, region->parent->results.at[i]);
    }
  }
  return false;
}

// Whether distributing the op keeps an array of its own for every point of the nest.
static bool expands_array(Op *op, void *state) {
  const Distribution *plan = state;
  const OpPlan *planned = op_plan(plan, op);
  if (!planned || region_plan(plan, op->parent)->is_flat) {
    return false;
  }
  for (size_t i = 0; i < op->results.count; i++) {
    Value *result = op->results.at[i];
    bool is_kept = planned->role == ROLE_DISTRIBUTED || is_stored(plan, result);
    if (is_kept && value_is_array(result) && !is_tiny(result->type.sizes) &&
        !is_result_row(plan, result)) {
      return true;
    }
  }
  return false;
}

static bool needs_own_fallback(const MapNest *nest) {
  Op *root = nest->plan->root;
  if (is_in_kernel(nest->builder) || has_thread_version(nest, root) ||
      !may_fall_back(nest->pass->settings, root)) {
    return false;
  }
  bool stores_operands =
      root->code == OP_SEGREDUCE && !region_plan(nest->plan, root->regions.at[0])->is_flat;
  return stores_operands || walk_op(root, expands_array, (void *)nest->plan);
}

Op *own_fallback_begin(const MapNest *nest) {
  if (!needs_own_fallback(nest)) {
    return NULL;
  }
  Op *root = nest->plan->root;
  Op *branch = fallback_begin(nest->builder, NULL);
  NestPoint *copier = point_at(nest, NO_VALUES);
  point_values(copier, op_free_values(nest->pass->scratch, root));
  Op *kernel = clone_op(&copier->rewriter, root);
  kernel->attributes.flags |= FLAG_SEQUENTIAL_INNER;
  if_else(nest->builder, branch, kernel->results);
  return branch;
}

void own_fallback_end(const MapNest *nest, const Op *branch) {
  Values results = nest->plan->root->results;
  place_values(nest, results, version_end(nest, branch, rewritten_all(nest->host, results)));
}
