// Fuses segops, so that arrays between them are never stored and shared inputs are read once.
//
//   ys = segmap(n) |i| { yield f(xs[i]) }          zs = segscan(n; init: 0) |i| {
//   ss = segscan(n; init: 0) |i| {                   yield f(xs[i])
//     yield ys[i]                           =>     } |a, b| {...} |i, s| {
//   } |a, b| {...} |i, s| { yield s }                yield g(s)
//   zs = segmap(n) |i| { yield g(ss[i]) }          }
//
// There are two ways. substitute.c computes a segmap's elements where they are read, at whatever
// positions. group.c merges segops over the same space that read each other only at their own
// indices, and keeps their results. Merging two nests makes siblings of their inner segops, so the
// pass goes in rounds, one for each level, and the pipeline simplifies the code after each.
#include "passes/fuse/fuse.h"

#include "passes/common/positions.h"
#include "passes/passes.h"

#include <inttypes.h>

static void report_misses(const Fusion *fusion) {
  for (size_t i = 0; i < fusion->misses.count; i++) {
    Miss miss = fusion->misses.at[i];
    pass_remark(fusion->pass, REMARK_MISSED, miss.producer->attributes.location,
                "not fused with its consumer on line %" PRIu32 ": %s",
                miss.consumer->attributes.location.line, miss.reason);
  }
}

// An entry's results are dense, so a view among them is copied. That copy is a consumer too.
static void copy_yielded_views(Pass *pass, Region *body) {
  for (size_t i = 0; i < body->yields.count; i++) {
    Value *result = body->yields.at[i];
    const Op *view = value_defined_by(result, OP_VIEW);
    if (!view || view_is_transposing(view) || view_starts_like_its_array(view)) {
      continue;
    }
    const Value *array = rearranged_array(result);
    const Op *producer = value_defined_by(array, OP_SEGMAP);
    if (producer && op_inputs(producer).count == value_rank(array) &&
        !values_contain(body->yields, array)) {
      Builder builder = builder_at_end(pass->module, body);
      builder.attributes.location = view->attributes.location;
      body->yields.at[i] = emit_dense_copy(&builder, result);
    }
  }
}

// A reduction joins a scan only when nothing else is left to do. Sooner, it could keep the scan
// from a consumer that needs the reduction's result, such as the scatter of a filter.
bool pass_fuse_round(Pass *pass, Function *function, bool is_first) {
  if (is_first && function->is_entry) {
    copy_yielded_views(pass, function->body);
  }
  Fusion fusion = {.pass = pass,
                   .function = function,
                   .aliases = aliases_find(pass->scratch, function),
                   .obstacles.arena = pass->scratch,
                   .affine.arena = pass->scratch};
  bool has_substituted = substitute_producers(&fusion);
  if (has_substituted) {
    fusion.aliases = aliases_find(pass->scratch, function);
  }
  size_t earlier_misses = fusion.misses.count;
  bool has_changed = merge_groups(&fusion) || has_substituted;
  if (!has_changed && !pass->settings->deterministic) {
    fusion.may_scan_reductions = true;
    fusion.misses.count = earlier_misses;
    has_changed = merge_groups(&fusion);
  }
  if (!has_changed) {
    report_misses(&fusion);
  }
  return has_changed;
}
