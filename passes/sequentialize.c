// Turns the segops inside kernels into loops that fill arrays element by element.
//
//   ys = segmap(m) |j| {          empty = scratch(; type: f32; shape: m)
//     yield f(j)            =>    ys = for(m; init: empty) |j, ys| {
//   }                               yield update(ys; at: j; value: f(j))
//                                 }
//
// A sort or a topk there becomes a heap sort. A reduction or scan that no parallel algorithm takes
// (one whose operands are arrays or too wide) becomes a kernel with one thread for each segment.
#include "passes/common/loops.h"

#include "ir/analysis/segops.h"
#include "ir/walk.h"
#include "kernels/contraction/contraction.h"
#include "passes/common/sort/sort.h"
#include "passes/passes.h"

typedef struct {
  Pass *pass;
  bool is_in_kernel;
} Sequentializer;

// Makes the op a segmap over its segments, with loops inside. A single segment gets a segmap of one
// point, whose results then lose that axis again.
static void give_segments_a_thread_each(Rewriter *rewriter, Op *op) {
  Builder *builder = rewriter->builder;
  Values sizes = rewritten_all(rewriter, op_inputs(op));
  size_t leading = sizes.count - 1;
  segmap_begin(builder,
               leading > 0 ? values_slice(sizes, 0, leading) : VALUES(literal_i64(builder, 1)));
  Values indices = values_slice(builder->region->parameters, 0, leading);
  Values results = body_end(builder, emit_as_loops(rewriter, op, indices));
  for (size_t i = 0; i < results.count; i++) {
    Values first = leading > 0 ? NO_VALUES : VALUES(literal_i64(builder, 0));
    rewrite_bind(rewriter, op->results.at[i], emit_row(builder, results.at[i], first));
  }
}

static bool sequentialize_op(Rewriter *rewriter, Op *op) {
  Sequentializer *state = rewriter->state;
  if (!op_is_segop(op) && op->code != OP_OPEN) {
    return false;
  }
  if (state->is_in_kernel) {
    if (op->code == OP_OPEN || op_has_flag(op, FLAG_RAGGED | FLAG_TILED)) {
      return false;
    }
    rewrite_as_loops(rewriter, op);
    return true;
  }
  // A team's own segops stay, as the host's do.
  if (op_is_team(op)) {
    return false;
  }
  mark_tiling(state->pass->scratch, op);
  // An accumulator's operator runs in the threads that contribute.
  state->is_in_kernel = true;
  const char *reason = op->code == OP_OPEN ? NULL : why_not_parallel(op);
  if (reason) {
    pass_remark(state->pass, REMARK_MISSED, op->attributes.location,
                "each segment runs in one thread, since %s", reason);
    give_segments_a_thread_each(rewriter, op);
  } else {
    clone_op(rewriter, op);
  }
  state->is_in_kernel = false;
  return true;
}

static bool is_ordering_in_thread(const Op *op) {
  return op_is_ordering(op) && op_is_in_thread(op);
}

static bool sort_by_heap(Rewriter *rewriter, Op *op) {
  if (!is_ordering_in_thread(op)) {
    return false;
  }
  rewrite_ordering(rewriter, op, order_by_heap);
  return true;
}

void pass_sequentialize(Pass *pass, Function *function) {
  if (region_holds(function->body, is_ordering_in_thread)) {
    rewrite_function(pass->module, function, pass->scratch, sort_by_heap, NULL);
  }
  Sequentializer state = {.pass = pass};
  rewrite_function(pass->module, function, pass->scratch, sequentialize_op, &state);
}
