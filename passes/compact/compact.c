// Turns a filter that a program spells as a scan and a scatter into a segfilter, which reads the
// input once and never stores the ranks.
//
//   ranks = segscan(n; ...) |i| { flag }           count, all = segfilter(n; count: 1) |i| {
//   out = open(full(0; shape: ranks[n - 1]))   =>    yield keep, x
//   segmap(n) |i| { contribute(out; ...; x) }      }
//   ys = close(out)                                ys = view(all; shape: count)
//
// Several scatters may share the ranks. Any other work that was fused with them stays where it is.
// Other scans that are stored only because their totals are needed are left to totals.h.
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/dead.h"
#include "passes/common/filters.h"
#include "passes/compact/recognise.h"
#include "passes/compact/totals.h"
#include "passes/passes.h"

typedef struct {
  SpelledFilter filter;
  Values elements; // What stands for the scan's results at the scatter's own index.
  Value *count;    // The results of the segfilter.
  Values packed;
} FilterRewrite;

typedef struct {
  Pass *pass;
  Aliases aliases;
  Uses uses;
  Map rewrites; // From a filter's scan, and from each `open` that it scatters to.
} Compactor;

// Its body is the scan's, then the scan's last region, and then the scatter's moved ops.
static void emit_segfilter(Rewriter *rewriter, FilterRewrite *rewrite) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  const SpelledFilter *filter = &rewrite->filter;
  const Op *scan = filter->scan;
  segfilter_begin(builder, rewritten(rewriter, scan->operands.at[0]), filter->values.count);
  Values index = builder->region->parameters;
  // The flag stands in for the rank, on which none of the values depends.
  Values given = values_concat(arena, index, inline_region(rewriter, scan->regions.at[0], index));
  rewrite->elements = inline_region(rewriter, scan_last_region(scan), given);
  rewrite_bind_all(rewriter, filter->scatter->regions.at[0]->parameters, index);
  for (size_t i = 0; i < filter->moved.count; i++) {
    rewrite_op(rewriter, filter->moved.at[i]);
  }
  Values yields = values_concat(arena, VALUES(filter->keep), filter->values);
  rewrite->packed = body_end(builder, rewritten_all(rewriter, yields));
  rewrite->count = values_take(&rewrite->packed, 1).at[0];
  // What is left of the scatter, and of what filled its destinations, reads them only in dead code.
  rewrite->elements = literal_zeros(builder, scan->results);
  for (size_t i = 0; i < scan->results.count; i++) {
    Type type = scan->results.at[i]->type;
    type.sizes = rewritten_all(rewriter, type.sizes);
    rewrite_bind(rewriter, scan->results.at[i], emit_scratch(builder, type));
  }
}

// The results of a `close` are the kept parts of the arrays that were packed for its contribution.
static void replace_close(Rewriter *rewriter, const FilterRewrite *rewrite, const Op *close) {
  // Their size is the count, and the packed arrays have room for every element.
  emit_as_proved(rewriter->builder);
  Values packed = rewrite->packed;
  for (Op *const *op = rewrite->filter.contributions.at;
       (*op)->operands.at[0] != close->operands.at[0]; op++) {
    packed = values_drop(packed, op_group(*op, LABEL_VALUES).count);
  }
  for (size_t i = 0; i < close->results.count; i++) {
    Values shape = rewritten_all(rewriter, close->results.at[i]->type.sizes);
    rewrite_bind(rewriter, close->results.at[i],
                 emit_with_shape(rewriter->builder, packed.at[i], shape));
  }
}

// A filter's `open` and `contribute` ops are left out.
static bool compact_op(Rewriter *rewriter, Op *op) {
  const Compactor *compactor = rewriter->state;
  bool is_use = op->code == OP_INDEX || op->code == OP_CONTRIBUTE || op->code == OP_CLOSE;
  const Op *key = is_use ? op->operands.at[0]->op : op;
  FilterRewrite *rewrite = key ? map_get(&compactor->rewrites, key) : NULL;
  bool is_other_read = rewrite && op->code == OP_INDEX &&
                       !reads_own_element(&rewrite->filter, op) &&
                       !reads_last_element(&rewrite->filter, op);
  if (!rewrite || is_other_read) {
    return false;
  }
  if (op->code == OP_SEGSCAN) {
    emit_segfilter(rewriter, rewrite);
  } else if (op->code == OP_CLOSE) {
    replace_close(rewriter, rewrite, op);
  } else if (reads_own_element(&rewrite->filter, op)) {
    rewrite_bind(rewriter, op->results.at[0], rewrite->elements.at[op->operands.at[0]->position]);
  } else if (op->code == OP_INDEX) {
    Value *total = emit_cast(rewriter->builder, rewrite->count, op->results.at[0]->type.scalar);
    rewrite_bind(rewriter, op->results.at[0], total);
  }
  return true;
}

// Kernels are not searched: a segfilter cannot be inside one.
static void find_filters(Compactor *compactor, const Region *region) {
  FOR_EACH_OP (op, region) {
    SpelledFilter filter;
    if (op->code == OP_SEGSCAN &&
        recognise_filter(&compactor->aliases, &compactor->uses, op, &filter)) {
      FilterRewrite *rewrite = ARENA_NEW(compactor->pass->scratch, FilterRewrite);
      rewrite->filter = filter;
      map_put(&compactor->rewrites, op, rewrite);
      for (size_t i = 0; i < filter.contributions.count; i++) {
        map_put(&compactor->rewrites, filter.contributions.at[i]->operands.at[0]->op, rewrite);
      }
      pass_retract_misses(compactor->pass, "fuse", op->attributes.location);
      pass_remark(compactor->pass, REMARK_DONE, filter.contributions.at[0]->attributes.location,
                  "this scatter and its scan are a filter, and run as one pass");
    }
    for (size_t i = 0; i < op->regions.count && !op_is_segop(op) && op->code != OP_OPEN; i++) {
      find_filters(compactor, op->regions.at[i]);
    }
  }
}

// A scan that was fused with one filter's scatter can become a filter in the next round.
static void compact_filters(Pass *pass, Function *function) {
  while (region_contains(function->body, OP_SEGSCAN)) {
    Compactor compactor = {pass,
                           aliases_find(pass->scratch, function),
                           uses_find(pass->scratch, function),
                           {.arena = pass->scratch}};
    find_filters(&compactor, function->body);
    if (compactor.rewrites.count == 0) {
      return;
    }
    rewrite_function(pass->module, function, pass->scratch, compact_op, &compactor);
    remove_dead_code(function, pass->scratch);
  }
}

void pass_compact(Pass *pass, Function *function) {
  compact_filters(pass, function);
  find_totals_first(pass, function);
}
