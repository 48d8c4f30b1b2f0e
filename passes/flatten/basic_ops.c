// Rewrites the ops that `flatten` has no rule for in terms of those that it has.
#include "passes/flatten/prepare.h"

#include "ir/analysis/segops.h"
#include "kernels/sort/key.h"
#include "passes/common/positions.h"

// An update of a large window becomes a scatter, which leaves the rest of the array where it is.
static Value *update_by_scatter(Preparer *preparer, const Op *old) {
  Builder *builder = preparer->builder;
  const Op *update = clone_op_begin(&preparer->rewriter, old);
  Value *array = update->operands.at[0];
  Value *value = op_value(update, LABEL_VALUE);
  Op *open = open_begin(builder, VALUES(array), value_rank(array), NO_VALUES);
  // Where a window has one place several times, the order of the writes is not defined.
  open->attributes.flags |= FLAG_DISJOINT;
  Value *accumulator = op_end(builder, open).at[0];
  Values indices = segmap_begin(builder, value->type.sizes)->regions.at[0]->parameters;
  Values at = position_behind_window(builder_arithmetic(builder), op_window(update), indices);
  emit_contribute(builder, accumulator, at, VALUES(emit_index(builder, value, indices)));
  body_end(builder, NO_VALUES);
  return emit_close(builder, accumulator).at[0];
}

static Values emit_sort(Builder *builder, Values arrays) {
  Op *sort = op_begin(builder, OP_SORT, values_slice(arrays, 0, 1));
  op_add(builder->module, sort, LABEL_VALUES, values_drop(arrays, 1));
  return op_end(builder, sort);
}

// A topk sorts the positions by the elements' keys, and reads the first few.
static Values select_by_sort(Builder *builder, Value *row, Value *kept) {
  Values index = segmap_begin(builder, row->type.sizes)->regions.at[0]->parameters;
  Value *key = emit_key(builder, OP_TOPK, emit_index(builder, row, index));
  key = emit_cast(builder, key, scalar_unsigned(scalar_bytes(row->type.scalar)));
  Value *positions = emit_sort(builder, body_end(builder, VALUES(key, index.at[0]))).at[1];
  index = segmap_begin(builder, VALUES(kept))->regions.at[0]->parameters;
  Value *position = emit_index(builder, positions, index);
  return body_end(builder, VALUES(emit_index(builder, row, VALUES(position)), position));
}

// A sort or a topk becomes a map over its rows, if it has several, of the sort of a vector.
static Values order_row_by_row(Preparer *preparer, const Op *op) {
  Builder *builder = preparer->builder;
  Values arrays =
      rewritten_all(&preparer->rewriter, op->code == OP_TOPK ? op_inputs(op) : op->operands);
  Values rows = values_slice(arrays.at[0]->type.sizes, 0, value_rank(arrays.at[0]) - 1);
  if (rows.count > 0) {
    arrays = emit_rows(builder, arrays, segmap_begin(builder, rows)->regions.at[0]->parameters);
  }
  Value *kept = op->code == OP_TOPK ? rewritten(&preparer->rewriter, op_value(op, LABEL_K)) : NULL;
  Values results = kept ? select_by_sort(builder, arrays.at[0], kept) : emit_sort(builder, arrays);
  return rows.count > 0 ? body_end(builder, results) : results;
}

static bool needs_own_map(const Preparer *preparer, const Op *scan) {
  const Region *last = scan_last_region(scan);
  return region_holds_parallel_work(last, preparer->root) || region_makes_large_arrays(last) ||
         holds_contention(last) || scan_must_fail_early(scan);
}

// A scan's last region becomes a map over what was scanned.
static Values scan_then_map(Preparer *preparer, const Op *scan) {
  Builder *builder = preparer->builder;
  Rewriter *rewriter = &preparer->rewriter;
  Op *clone = clone_op_begin(rewriter, scan);
  clone_region(rewriter, clone, scan->regions.at[0]);
  clone_region(rewriter, clone, op_operator(scan));
  Values scanned = segop_end_plainly(builder, clone);
  Values indices = segmap_begin(builder, op_inputs(clone))->regions.at[0]->parameters;
  Values given = values_concat(preparer->arena, indices, emit_rows(builder, scanned, indices));
  return body_end(builder, inline_region(rewriter, scan_last_region(scan), given));
}

// A reduction or a scan of several rows becomes a map over them.
static Values combine_row_by_row(Preparer *preparer, const Op *op) {
  Builder *builder = preparer->builder;
  Rewriter *rewriter = &preparer->rewriter;
  Values space = rewritten_all(rewriter, op_inputs(op));
  Values indices =
      segmap_begin(builder, values_take(&space, space.count - 1))->regions.at[0]->parameters;
  Op *clone =
      segop_begin_like(builder, op, space, rewritten_all(rewriter, op_group(op, LABEL_INIT)));
  Values given = values_concat(preparer->arena, indices, builder->region->parameters);
  region_end(builder, inline_region(rewriter, op->regions.at[0], given));
  clone_region(rewriter, clone, op_operator(op));
  if (op->code == OP_SEGSCAN) {
    given = values_concat(preparer->arena, indices, region_begin(builder, clone));
    region_end(builder, inline_region(rewriter, scan_last_region(op), given));
  }
  return body_end(builder, op_end(builder, clone));
}

bool reduce_to_basic_ops(Preparer *preparer, Op *op) {
  Values results = NO_VALUES;
  if (!holds_parallel_work(op, preparer->root)) {
    return false;
  }
  if (op->code == OP_UPDATE_VIEW && has_large_array(op_group(op, LABEL_VALUE))) {
    results = values_repeat(preparer->arena, update_by_scatter(preparer, op), 1);
  } else if (op->code == OP_TOPK || (op->code == OP_SORT && value_rank(op->operands.at[0]) > 1)) {
    results = order_row_by_row(preparer, op);
  } else if (op_is_segop(op) && op_operator(op) && op_inputs(op).count > 1) {
    results = combine_row_by_row(preparer, op);
  } else if (op->code == OP_SEGSCAN && !scan_is_plain(op) && needs_own_map(preparer, op)) {
    results = scan_then_map(preparer, op);
  } else {
    return false;
  }
  rewrite_bind_all(&preparer->rewriter, op->results, results);
  return true;
}
