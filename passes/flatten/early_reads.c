// Keeps a read before the update that follows it. A view, or a map that is recomputed, reads its
// array only where it is used. If that were after an update of the array, the host would first copy
// the arrays of all segments whole. Such an op is *overtaken*, and its result is stored:
//
//   row = view(xs; ...)                      row = segmap(m) |j| { xs[i, j] }
//   ys = update_view(xs; ...)         =>     ys = update_view(xs; ...)
//   zs = update_view(ys; value: row)         zs = update_view(ys; value: row)
#include "passes/flatten/prepare.h"

#include "ir/analysis/costs.h"
#include "ir/walk.h"
#include "passes/common/positions.h"

// The later op of its region that is, or holds, the first update of an array that the op reads.
// An array with fewer axes than the op's results does not count, since it is the cheaper copy.
static Op *first_overtaker(const Preparer *preparer, const Op *op) {
  size_t update =
      next_update_of_own(&preparer->aliases, preparer->root, op, value_rank(op->results.at[0]));
  Op *later = update == NEVER ? NULL : op->next;
  while (later && op_span(&preparer->aliases, later).last < update) {
    later = later->next;
  }
  return later;
}

static bool is_used_from(const Preparer *preparer, const Op *op, const Op *first) {
  for (const Op *later = first; later; later = later->next) {
    if (values_contain_any(op_free_values(preparer->arena, later), op->results)) {
      return true;
    }
  }
  return first && values_contain_any(op->parent->yields, op->results);
}

bool is_overtaken(const Preparer *preparer, const Op *op) {
  return is_used_from(preparer, op, first_overtaker(preparer, op));
}

static bool has_view_of(Values arrays, const Op *view) {
  for (size_t i = 0; i < arrays.count; i++) {
    for (const Value *array = arrays.at[i]; value_defined_by(array, OP_VIEW);
         array = array->op->operands.at[0]) {
      if (array->op == view) {
        return true;
      }
    }
  }
  return false;
}

static bool may_write_through(Op *op, void *view) {
  for (size_t i = 0; op->code == OP_IF && i < op->regions.count; i++) {
    if (has_view_of(op->regions.at[i]->yields, view)) {
      return true;
    }
  }
  return has_view_of(op_is_loop(op) ? loop_inits(op) : op_destinations(op), view);
}

// A view that repeats elements may be far larger than its array, which is then the cheaper copy.
static bool is_part_of_array(const Op *view) {
  for (; view && view->code == OP_VIEW; view = view->operands.at[0]->op) {
    if (!window_is_one_to_one(op_window(view))) {
      return false;
    }
  }
  return true;
}

bool store_overtaken_view(Preparer *preparer, Op *op) {
  Op *overtaker =
      op->code == OP_VIEW && is_part_of_array(op) ? first_overtaker(preparer, op) : NULL;
  if (!is_used_from(preparer, op, overtaker) || walk_op(overtaker, may_write_through, op)) {
    return false;
  }
  Builder *builder = preparer->builder;
  Value *view = clone_op(&preparer->rewriter, op)->results.at[0];
  rewrite_bind(&preparer->rewriter, op->results.at[0],
               fits_registers(view->type) ? emit_unary(builder, OP_COPY, view)
                                          : emit_dense_copy(builder, view));
  return true;
}
