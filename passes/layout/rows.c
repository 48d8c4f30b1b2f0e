// A map that yields rows stores each in a stretch of its own. To store them in another order, it
// puts each into a window of a new array:
//
//   ys = segmap(n) |i| { yield row }        acc = #[lent] open(scratch(; shape: 4, n))
//                                     =>    segmap(n) |i| { put(acc; column i; value: row) }
//                                           ys = close(acc), transposed
#include "passes/layout/rows.h"

#include "ir/analysis/aliases.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/analysis/thread_rows.h"
#include "ir/guards.h"
#include "ir/hardware.h"
#include "ir/modest.h"
#include "ir/walk.h"
#include "passes/common/distribution/plan.h"
#include "passes/common/distribution/row_loops.h"
#include "passes/common/idioms.h"
#include "passes/common/operands.h"

enum {
  // Transposing before and after a loop moves each element four times, in launches of its own. A
  // read in vain mostly finds its sector in the cache, at a third of the price.
  TRANSPOSING_PRICE = 4 * 3,
};

// Reductions and scans.

bool body_loops_along_rows(Arena *arena, const Op *op) {
  if ((op->code != OP_SEGREDUCE && op->code != OP_SEGSCAN) ||
      op_has_flag(op, FLAG_SEQUENTIAL | FLAG_SEQUENTIAL_INNER | FLAG_TILED) ||
      !region_contains_trait(op->regions.at[0], TRAIT_REPEATS)) {
    return false;
  }
  ReadRowsList own = find_thread_rows(arena, op).own;
  for (size_t i = 0; i < own.count; i++) {
    if (any_is_in_long_loop(own.at[i].reads, op)) {
      return true;
    }
  }
  return false;
}

Values emit_after_own_map(Rewriter *rewriter, const Op *op) {
  Builder *builder = rewriter->builder;
  const Op *previous = builder_previous(builder);
  Operands operands = operands_prepare(rewriter, op);
  if (builder_previous(builder) != previous && op_can_fail(builder_previous(builder))) {
    rely_on(builder, VALUES(op_token(builder_previous(builder))));
  }
  emit_as_proved(builder);
  Op *clone = clone_op_begin(rewriter, op);
  Values yields = operands_at(&operands, region_begin(builder, clone));
  size_t needed = op->code == OP_SEGREDUCE ? reduction_count(op) : yields.count;
  region_end(builder, values_slice(yields, 0, needed));
  for (size_t i = 1; i < op->regions.count; i++) {
    clone_region(rewriter, clone, op->regions.at[i]);
  }
  return values_concat(rewriter->values.arena, op_end(builder, clone),
                       values_drop(operands.arrays, needed));
}

// Maps.

// Of the work that `flatten` might share out, which includes the copy of any large array.
static Values work_sizes(Op *op, const Op *kernel) {
  bool is_at_top = op->parent->parent == kernel;
  for (size_t i = 0; is_at_top && op->code != OP_VIEW && i < op->results.count; i++) {
    if (!op_is_kernel(op) && !fits_registers(op->results.at[i]->type)) {
      return op->results.at[i]->type.sizes;
    }
  }
  return parallel_sizes(op);
}

// `flatten` takes no kernel that puts windows. The new arrays are allocated before any check.
bool can_store_rows_across(Arena *arena, const Op *segmap) {
  if (op_has_flag(segmap, FLAG_SEQUENTIAL | FLAG_TEAM | FLAG_TILED)) {
    return false;
  }
  for (size_t i = 0; i < segmap->results.count; i++) {
    Type row = type_row(segmap->results.at[i]->type, op_inputs(segmap).count);
    Value *yield = segmap->regions.at[0]->yields.at[i];
    bool is_made_there = value_is_inside_op(viewed_array(yield), segmap);
    if (!counts_are_modest(row.sizes) || (!is_made_there && !fits_registers(row))) {
      return false;
    }
  }
  return op_has_flag(segmap, FLAG_THREADS) || is_outweighed_by_loops(arena, segmap, work_sizes);
}

AxisOrder rows_across(const Value *array, size_t leading) {
  AxisOrder order = axes_natural();
  for (size_t k = 0; k < value_rank(array); k++) {
    order.axes[k] = (k + leading) % value_rank(array);
  }
  return order;
}

static double count_foreign_visits(Estimator *estimator, const Op *kernel, const ThreadRows *rows,
                                   const ReadRows *reads) {
  double visits = formula_constant(estimate_visits(estimator, kernel, reads->reads));
  for (size_t i = 0; i < rows->own.count; i++) {
    if (rows->own.at[i].array == reads->array) {
      visits -= formula_constant(estimate_visits(estimator, kernel, rows->own.at[i].reads));
    }
  }
  return visits;
}

static const Op *kernel_around(const Op *op) {
  const Op *kernel = NULL;
  for (; op; op = op->parent->parent) {
    kernel = op_is_segop(op) ? op : kernel;
  }
  return kernel;
}

typedef struct {
  bool all_follow;
  double foreign_visits; // How many elements a thread reads of other threads' rows.
} RowReaders;

static RowReaders find_row_readers(Estimator *estimator, const Uses *uses, const Value *array,
                                   size_t leading) {
  Arena *arena = estimator->algebra.arena;
  Ops users = users_of(uses, array);
  RowReaders readers = {.all_follow = users.count > 0};
  const Op *last = NULL;
  for (size_t i = 0; readers.all_follow && i < users.count; i++) {
    const Op *kernel = kernel_around(users.at[i]);
    if (!kernel || op_has_flag(kernel, FLAG_TEAM | FLAG_TILED)) {
      readers.all_follow = false;
    } else if (kernel != last) {
      ThreadRows rows = find_thread_rows(arena, kernel);
      const ReadRows *reads = following_reads(&rows, array);
      readers.all_follow = reads && reads->leading == leading;
      readers.foreign_visits += reads ? count_foreign_visits(estimator, kernel, &rows, reads) : 0;
    }
    last = kernel;
  }
  return readers;
}

static const Op *op_in_region(const Op *op, const Region *region) {
  while (op && op->parent != region) {
    op = op->parent->parent;
  }
  return op;
}

bool is_copied_again_by_rows(const Uses *uses, const Op *copy) {
  const Op *next = copy->next;
  while (next && opcode_is_scalar(next->code)) {
    next = next->next;
  }
  Ops users = users_of(uses, copy->results.at[0]);
  for (size_t i = 0; i < users.count; i++) {
    const Op *user = users.at[i];
    if (!user || user->code != OP_VIEW || !kernel_around(user) ||
        user->parent->parent != kernel_around(user) || op_in_region(user, copy->parent) != next) {
      return false;
    }
  }
  return users.count > 0;
}

static Estimator *nominal_estimator(Arena *arena, const Op *op) {
  return estimator_of_numbers(op->parent->function->module, arena);
}

bool readers_follow_rows(Arena *arena, const Uses *uses, const Value *result) {
  size_t leading = op_inputs(result->op).count;
  return find_row_readers(nominal_estimator(arena, result->op), uses, result, leading).all_follow;
}

// Each iteration saves what the reads of other threads' rows move in vain. A thread's own row can
// be staged instead.
static bool repays_transposing(Estimator *estimator, const Op *loop, Type row, RowReaders readers) {
  double length = formula_constant(estimate_points(estimator, row.sizes));
  double per_sector = (double)SECTOR_BYTES / (double)scalar_bytes(row.scalar);
  double wasted = readers.foreign_visits * ((length < per_sector ? length : per_sector) - 1);
  double iterations = formula_constant(estimate_iterations(estimator, loop));
  return readers.all_follow && iterations * wasted > TRANSPOSING_PRICE * length;
}

AxisOrder choose_carried_order(Arena *arena, const Uses *uses, const Op *loop, size_t position) {
  const Value *carried = loop_carried(loop_body(loop)).at[position];
  const Value *next = loop_body(loop)->yields.at[position];
  const Op *maker = value_defined_by(next, OP_SEGMAP);
  if (!maker || maker->parent != loop_body(loop) || op_inputs(maker).count == value_rank(next) ||
      !values_equal(carried->type.sizes, loop_inits(loop).at[position]->type.sizes) ||
      !can_store_rows_across(arena, maker)) {
    return axes_natural();
  }
  size_t leading = op_inputs(maker).count;
  Estimator *estimator = nominal_estimator(arena, loop);
  RowReaders readers = find_row_readers(estimator, uses, carried, leading);
  bool repays = repays_transposing(estimator, loop, type_row(next->type, leading), readers);
  return repays ? rows_across(next, leading) : axes_natural();
}

// Where the row at these indices lies in an array that is stored in this order.
static Window window_of_stored_row(Builder *builder, Values indices, const Value *row,
                                   AxisOrder stored) {
  Arena *arena = &builder->module->arena;
  size_t rank = value_rank(row);
  Values zeros = values_repeat(arena, literal_i64(builder, 0), rank);
  Window window = {.start = values_permuted(arena, values_concat(arena, indices, zeros), stored),
                   .shape = row->type.sizes,
                   .step = values_repeat(arena, literal_i64(builder, 1), rank)};
  AxisOrder places = axes_inverse(stored);
  for (size_t k = 0; k < rank; k++) {
    VECTOR_PUSH(arena, &window.axes, literal_i64(builder, (int64_t)places.axes[indices.count + k]));
  }
  return window;
}

Values emit_storing_across(Rewriter *rewriter, const Op *segmap, AxisOrder space,
                           const AxisOrder *stored) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  size_t rank = op_inputs(segmap).count;
  emit_as_proved(builder);
  Values lenders = values_repeat(arena, NULL, segmap->results.count);
  for (size_t i = 0; i < lenders.count; i++) {
    Type type = segmap->results.at[i]->type;
    if (!axes_stay_from(stored[i], rank)) {
      type.sizes = values_permuted(arena, rewritten_all(rewriter, type.sizes), stored[i]);
      lenders.at[i] = emit_open_to_lend(builder, emit_scratch(builder, type));
    }
  }
  Values sizes = values_permuted(arena, rewritten_all(rewriter, op_inputs(segmap)), space);
  segop_begin_like(builder, segmap, sizes, NO_VALUES)->attributes.flags |= FLAG_THREADS;
  Values indices = values_permuted(arena, builder->region->parameters, axes_inverse(space));
  Values rows = inline_region(rewriter, segmap->regions.at[0], indices);
  Values yields = NO_VALUES;
  for (size_t i = 0; i < rows.count; i++) {
    if (lenders.at[i]) {
      emit_put(builder, lenders.at[i],
               window_of_stored_row(builder, indices, rows.at[i], stored[i]), rows.at[i]);
    } else {
      VECTOR_PUSH(arena, &yields, rows.at[i]);
    }
  }
  Values yielded = body_end(builder, yields);
  Values results = values_copy(arena, lenders);
  for (size_t i = 0; i < results.count; i++) {
    Values array = lenders.at[i] ? emit_close(builder, lenders.at[i]) : values_take(&yielded, 1);
    results.at[i] =
        emit_permuted(builder, array.at[0], axes_inverse(lenders.at[i] ? stored[i] : space));
  }
  return results;
}
