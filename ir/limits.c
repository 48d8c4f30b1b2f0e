#include "ir/limits.h"

#include "ir/walk.h"

// A function, with all that it calls.
typedef struct {
  size_t depth;
  size_t op_count;
  bool has_arrays;
} InlinedSize;

typedef struct {
  Arena *scratch;
  Map extents; // By function.
  size_t most_ops;
} SizeSurvey;

static const InlinedSize *measure_function(SizeSurvey *survey, const Function *function,
                                           size_t depth);

static void require_depth(const SizeSurvey *survey, const Op *op, size_t depth) {
  if (depth > MAX_NESTING) {
    trap_raise(survey->scratch->trap, STATUS_REJECTED, op->attributes.location,
               "code and calls are nested more than %d deep", MAX_NESTING);
  }
}

static void include(InlinedSize *extent, InlinedSize inner) {
  extent->depth = inner.depth + 1 > extent->depth ? inner.depth + 1 : extent->depth;
  extent->op_count += inner.op_count;
  extent->has_arrays |= inner.has_arrays;
}

bool must_be_inlined(const Function *function, bool has_arrays) {
  return has_arrays || function->is_entry;
}

static InlinedSize measure_call(SizeSurvey *survey, const Op *call, size_t depth) {
  require_depth(survey, call, depth + 1);
  InlinedSize callee = *measure_function(survey, call->callee, depth + 1);
  require_depth(survey, call, depth + 1 + callee.depth);
  callee.op_count = must_be_inlined(call->callee, callee.has_arrays) ? callee.op_count : 0;
  return callee;
}

// `depth` counts what is around the region, through the calls that led here.
static InlinedSize measure_region(SizeSurvey *survey, const Region *region, size_t depth) {
  InlinedSize extent = {.has_arrays = values_contain_array(region->parameters)};
  FOR_EACH_OP (op, region) {
    extent.op_count++;
    extent.has_arrays |= values_contain_array(op->results);
    for (size_t i = 0; i < op->regions.count; i++) {
      require_depth(survey, op, depth + 1);
      include(&extent, measure_region(survey, op->regions.at[i], depth + 1));
    }
    if (op->callee) {
      include(&extent, measure_call(survey, op, depth));
    }
    if (extent.op_count > survey->most_ops) {
      trap_raise(survey->scratch->trap, STATUS_REJECTED, op->attributes.location,
                 "'%s' has more than %zu ops once its calls are inlined, as those on arrays and of "
                 "entries must be",
                 region->function->name, survey->most_ops);
    }
  }
  return extent;
}

static const InlinedSize *measure_function(SizeSurvey *survey, const Function *function,
                                           size_t depth) {
  InlinedSize *extent = map_get(&survey->extents, function);
  if (!extent) {
    extent = ARENA_NEW(survey->scratch, InlinedSize);
    *extent = measure_region(survey, function->body, depth);
    map_put(&survey->extents, function, extent);
  }
  return extent;
}

void check_limits(Module *module, Arena *scratch) {
  size_t written = 0;
  for (size_t i = 0; i < module->functions.count; i++) {
    written += region_op_count(module->functions.at[i]->body);
  }
  SizeSurvey survey = {
      scratch, {.arena = scratch}, written > MAX_INLINED_OPS ? written : MAX_INLINED_OPS};
  for (size_t i = 0; i < module->functions.count; i++) {
    measure_function(&survey, module->functions.at[i], 0);
  }
}
