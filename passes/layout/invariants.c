// A kernel whose threads go along other threads' rows works on a transposed copy, which
// kernels/rows/ makes for each launch unless the array is not dense. So a loop gets a view of one:
//
//   for(k) { ... ws[j, c] ... }   =>   side = #[fallback] if(it does not repay) { yield ws }
//                                             else { yield copy(transpose(ws)), transposed }
//                                      for(k) { ... side[j, c] ... }
#include "passes/layout/invariants.h"

#include "ir/analysis/row_costs.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/fallback.h"
#include "passes/common/positions.h"
#include "passes/layout/rows.h"

// The uses of one array in a loop.
typedef struct {
  Arena *arena;
  Value *array;
  const Op *kernel; // The first that reads it.
  ReadRows reads;   // In that kernel.
  bool is_used_otherwise;
} InvariantUses;

static void note_kernel(InvariantUses *uses, const Op *kernel) {
  bool has_threads = !op_has_flag(kernel, FLAG_TEAM | FLAG_TILED) && kernel->code != OP_SEGFILTER;
  ThreadRows rows = has_threads ? find_thread_rows(uses->arena, kernel) : (ThreadRows){0};
  const ReadRows *reads = following_reads(&rows, uses->array);
  if (!reads || has_rows_moved(&rows, uses->array, true) ||
      (uses->kernel && reads->leading != uses->reads.leading)) {
    uses->is_used_otherwise = true;
  } else if (!uses->kernel) {
    uses->kernel = kernel;
    uses->reads = *reads;
  }
}

static void note_uses(InvariantUses *uses, const Region *region) {
  uses->is_used_otherwise |= values_contain(region->yields, uses->array);
  for (const Op *op = region->first; op && !uses->is_used_otherwise; op = op->next) {
    uses->is_used_otherwise = values_contain(op->operands, uses->array);
    if (!op_is_segop(op)) {
      for (size_t i = 0; i < op->regions.count; i++) {
        note_uses(uses, op->regions.at[i]);
      }
    } else if (values_contain(op_free_values(uses->arena, op), uses->array)) {
      note_kernel(uses, op);
    }
  }
}

typedef VECTOR(InvariantUses) InvariantList;

// The arrays from outside the loop that only such kernels read.
static InvariantList list_invariants(Arena *arena, const Op *loop) {
  InvariantList list = {0};
  Values used = region_free_values(arena, loop_body(loop));
  for (size_t i = 0; i < used.count; i++) {
    const Op *view = value_defined_by(used.at[i], OP_VIEW);
    InvariantUses uses = {arena, .array = used.at[i]};
    if (value_rank(used.at[i]) > 1 && (!view || view_starts_like_its_array(view))) {
      note_uses(&uses, loop_body(loop));
    }
    if (uses.kernel && !uses.is_used_otherwise) {
      VECTOR_PUSH(arena, &list, uses);
    }
  }
  return list;
}

static Value *emit_repays(Rewriter *rewriter, const Op *loop, InvariantUses uses) {
  Estimator *estimator = estimator_on_host(rewriter->builder, uses.arena, loop);
  estimator->rewriter = rewriter;
  Formula visits = estimate_visits(estimator, uses.kernel, uses.reads.reads);
  visits = formula_multiply(&estimator->algebra, visits, estimate_iterations(estimator, loop));
  return emit_transposing_repays(estimator, uses.kernel, uses.array, uses.reads.leading, visits);
}

static Value *emit_side_by_side(Rewriter *rewriter, const Op *loop, InvariantUses uses) {
  Builder *builder = rewriter->builder;
  Value *array = rewritten(rewriter, uses.array);
  Value *is_in_vain = emit_unary(builder, OP_NOT, emit_repays(rewriter, loop, uses));
  if_else(builder, fallback_begin(builder, is_in_vain), VALUES(array));
  AxisOrder order = rows_across(array, uses.reads.leading);
  Value *copy = emit_dense_copy(builder, emit_permuted(builder, array, order));
  return body_end(builder, VALUES(emit_permuted(builder, copy, axes_inverse(order)))).at[0];
}

static bool is_loop_of_launches(const Op *op) {
  return op_is_loop(op) && op_contains_kernel((Op *)op) && !op_is_in_thread(op);
}

static bool transpose_before_loop(Rewriter *rewriter, Op *op) {
  Arena *arena = rewriter->values.arena;
  Map *transposed = rewriter->state;
  InvariantList list = is_loop_of_launches(op) ? list_invariants(arena, op) : (InvariantList){0};
  Values arrays = NO_VALUES;
  Values originals = NO_VALUES;
  Builder outer = *rewriter->builder;
  emit_as_proved(rewriter->builder);
  for (size_t i = 0; i < list.count; i++) {
    Value *array = list.at[i].array;
    if (set_add(transposed, array)) {
      VECTOR_PUSH(arena, &arrays, array);
      VECTOR_PUSH(arena, &originals, rewritten(rewriter, array));
      rewrite_bind(rewriter, array, emit_side_by_side(rewriter, op, list.at[i]));
    }
  }
  *rewriter->builder = outer;
  if (arrays.count == 0) {
    return false;
  }
  clone_op(rewriter, op);
  rewrite_bind_all(rewriter, arrays, originals);
  for (size_t i = 0; i < arrays.count; i++) {
    map_put(transposed, arrays.at[i], NULL);
  }
  return true;
}

static bool has_invariants(Op *op, void *arena) {
  return is_loop_of_launches(op) && list_invariants(arena, op).count > 0;
}

void transpose_before_loops(Pass *pass, Function *function) {
  if (walk_region(function->body, has_invariants, pass->scratch)) {
    Map transposed = {.arena = pass->scratch};
    rewrite_function(pass->module, function, pass->scratch, transpose_before_loop, &transposed);
  }
}
