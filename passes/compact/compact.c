// Turns a filter into one pass over its input. The output gets room for every element and no
// initial contents, and is cut to length afterwards; the ranks are never stored.
//
//   ranks = segscan(n; ...) { flags }           out = open(scratch(n)); count = open(scratch(1))
//   out = open(full(0; ranks[n - 1]))           segscan(n; ...) { the shape of form.h }
//   segmap(n) { contribute(out; rank - 1) }     ys = view(close(out); shape: close(count)[0])
//   ys = close(out)
//
// Several scatters may share the ranks. Any other work that was fused with them stays where it is.
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/common/dead.h"
#include "passes/compact/filter.h"
#include "passes/compact/form.h"
#include "passes/passes.h"

typedef struct {
  Filter filter;
  Values elements;  // What stands for the scan's results at the scatter's own index.
  Values survivors; // The outputs, before they are cut.
  Value *count;
} Rewrite;

typedef struct {
  Pass *pass;
  FilterSearch search;
  Map rewrites; // From a filter's scan and opens.
} Compactor;

static Value *open_scratch(Builder *builder, Values like, Value *length) {
  Values arrays = NO_VALUES;
  for (size_t i = 0; i < like.count; i++) {
    Type type = {like.at[i]->type.scalar, VALUES(length)};
    VECTOR_PUSH(&builder->module->arena, &arrays, emit_scratch(builder, type));
  }
  return emit_open(builder, arrays, 1);
}

static void emit_compaction(Rewriter *rewriter, Rewrite *rewrite) {
  Builder *builder = rewriter->builder;
  const Filter *filter = &rewrite->filter;
  Value *zero = literal_i64(builder, 0);
  Value *length = rewritten(rewriter, filter->scan->operands.at[0]);
  Value *survivors = open_scratch(builder, filter->values, length);
  Value *count = open_scratch(builder, VALUES(zero), literal_i64(builder, 1));

  Op *scan = op_begin(builder, OP_SEGSCAN, VALUES(length));
  op_add(builder->module, scan, LABEL_INIT, VALUES(zero));
  Values index = region_begin(builder, scan);
  // The flag stands in for the rank, which nothing that is kept depends on.
  Values given = inline_region(rewriter, filter->scan->regions.at[0], index);
  given = values_concat(rewriter->values.arena, index, given);
  rewrite->elements = inline_region(rewriter, scan_last_region(filter->scan), given);
  rewrite_bind_all(rewriter, filter->scatter->regions.at[0]->parameters, index);
  for (size_t i = 0; i < filter->moved.count; i++) {
    rewrite_op(rewriter, filter->moved.at[i]);
  }
  compaction_finish(builder, rewritten(rewriter, filter->keep),
                    rewritten_all(rewriter, filter->values), survivors, count);
  // In the scatter's own kernel, only dead code reads them.
  rewrite->elements = literal_zeros(builder, filter->scan->results);

  rewrite->survivors = emit_close(builder, survivors);
  Value *counts = emit_unary(builder, OP_CLOSE, count);
  Op *choice = if_begin(builder, emit_binary(builder, OP_GT, length, zero));
  if_else(builder, choice, VALUES(emit_index(builder, counts, VALUES(zero))));
  rewrite->count = body_end(builder, VALUES(zero)).at[0];
}

static void cut_outputs(Rewriter *rewriter, const Rewrite *rewrite, const Op *close) {
  // There is room for every element.
  rewriter->builder->attributes.flags |= FLAG_PROVED;
  Values survivors = rewrite->survivors;
  for (Op *const *op = rewrite->filter.contributions.at;
       (*op)->operands.at[0] != close->operands.at[0]; op++) {
    survivors = values_drop(survivors, op_group(*op, LABEL_VALUES).count);
  }
  for (size_t i = 0; i < close->results.count; i++) {
    Values shape = rewritten_all(rewriter, close->results.at[i]->type.sizes);
    rewrite_bind(rewriter, close->results.at[i],
                 emit_with_shape(rewriter->builder, survivors.at[i], shape));
  }
}

static bool compact_op(Rewriter *rewriter, Op *op) {
  const Compactor *compactor = rewriter->state;
  bool is_use = op->code == OP_INDEX || op->code == OP_CONTRIBUTE || op->code == OP_CLOSE;
  const Op *key = is_use ? op->operands.at[0]->op : op;
  Rewrite *rewrite = key ? map_get(&compactor->rewrites, key) : NULL;
  if (!rewrite) {
    return false;
  }
  if (op->code == OP_SEGSCAN) {
    emit_compaction(rewriter, rewrite);
  } else if (op->code == OP_CLOSE) {
    cut_outputs(rewriter, rewrite, op);
  } else if (filter_reads_element(&rewrite->filter, op)) {
    rewrite_bind(rewriter, op->results.at[0], rewrite->elements.at[op->operands.at[0]->position]);
  } else if (op->code == OP_INDEX) {
    Value *total = emit_cast(rewriter->builder, rewrite->count, op->results.at[0]->type.scalar);
    rewrite_bind(rewriter, op->results.at[0], total);
  }
  return true;
}

// Kernels are not searched: a filter inside one is sequential anyway.
static void find_filters(Compactor *compactor, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (op->code == OP_CHECK) {
      filter_search_pass_check(&compactor->search, op);
    }
    Filter filter;
    if (op->code == OP_SEGSCAN && filter_match(&compactor->search, op, &filter)) {
      Rewrite *rewrite = ARENA_NEW(compactor->pass->scratch, Rewrite);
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
void pass_compact(Pass *pass, Function *function) {
  while (region_contains(function->body, OP_SEGSCAN)) {
    Compactor compactor = {
        pass, filter_search_new(pass->scratch, function), {.arena = pass->scratch}};
    find_filters(&compactor, function->body);
    if (compactor.rewrites.count == 0) {
      return;
    }
    rewrite_function(pass->module, function, pass->scratch, compact_op, &compactor);
    remove_dead_code(function, pass->scratch);
  }
}
