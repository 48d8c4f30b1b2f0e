// Turns the segmented ops inside kernels into loops that fill arrays element by element.
//
//   ys = segmap(m) |j| {          empty = scratch(; type: f32; shape: m)
//     yield f(j)            =>    ys = for(m; init: empty) |j, ys| {
//   }                               yield update(ys; at: j; value: f(j))
//                                 }
//
// A reduction or scan that no parallel algorithm takes (one whose operands are arrays or too wide)
// becomes a kernel with one thread for each segment.
#include "passes/sequentialize.h"

#include "ir/analysis/operators.h"
#include "ir/analysis/queries.h"
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/passes.h"

typedef struct {
  Pass *pass;
  bool is_in_kernel;
} Sequentializer;

// One segmented op on its way to being loops.
typedef struct {
  Rewriter *rewriter;
  Builder *builder;
  Arena *arena;
  const Op *op;
  Values neutral;
  size_t reduction_count; // Of its results, those that lack the last axis.
  size_t fixed_axes;      // Leading axes that an enclosing segmap covers.
} Nest;

static Values store_rows(const Nest *nest, Values arrays, Values indices, Values rows) {
  Values stored = NO_VALUES;
  indices = values_drop(indices, nest->fixed_axes);
  for (size_t i = 0; i < rows.count; i++) {
    Value *row = rows.at[i];
    VECTOR_PUSH(nest->arena, &stored,
                indices.count > 0 ? emit_update_row(nest->builder, arrays.at[i], indices, row)
                                  : row);
  }
  return stored;
}

// `carried` is the operator's running values, and then the arrays that have an element here.
static Values emit_element(const Nest *nest, Values indices, Values carried) {
  const Op *op = nest->op;
  size_t count = nest->neutral.count;
  Values rows = inline_region(nest->rewriter, op->regions.at[0], indices);
  Values running = NO_VALUES;
  if (op->code != OP_SEGMAP) {
    Values operands =
        values_concat(nest->arena, values_slice(carried, 0, count), values_slice(rows, 0, count));
    running = inline_region(nest->rewriter, op_operator(op), operands);
    rows = values_drop(rows, count);
  }
  if (op->code == OP_SEGSCAN) {
    Values given = values_concat(nest->arena, running, rows);
    rows = inline_region(nest->rewriter, scan_last_region(op),
                         values_concat(nest->arena, indices, given));
  }
  return values_concat(nest->arena, running,
                       store_rows(nest, values_drop(carried, count), indices, rows));
}

static Values emit_loops(const Nest *nest, Values indices, Values arrays) {
  Builder *builder = nest->builder;
  Values sizes = op_inputs(nest->op);
  Value *size = rewritten(nest->rewriter, sizes.at[indices.count]);
  bool is_last = indices.count + 1 == sizes.count;
  Values mapped = values_drop(arrays, nest->reduction_count);
  for_begin(builder, size, is_last ? values_concat(nest->arena, nest->neutral, mapped) : arrays);
  const Region *body = builder->region;
  Values inner = values_concat(nest->arena, indices, values_slice(body->parameters, 0, 1));
  if (!is_last) {
    return body_end(builder, emit_loops(nest, inner, loop_carried(body)));
  }
  Values results = body_end(builder, emit_element(nest, inner, loop_carried(body)));
  Values totals =
      store_rows(nest, arrays, indices, values_slice(results, 0, nest->reduction_count));
  return values_concat(nest->arena, totals, values_drop(results, nest->neutral.count));
}

// Returns the op's results, or their rows at the leading `indices`.
static Values emit_sequentially(Rewriter *rewriter, const Op *op, Values indices) {
  Nest nest = {.rewriter = rewriter,
               .builder = rewriter->builder,
               .arena = rewriter->values.arena,
               .op = op,
               .neutral = rewritten_all(rewriter, op_group(op, LABEL_INIT)),
               .fixed_axes = indices.count};
  nest.reduction_count = op->code == OP_SEGREDUCE ? nest.neutral.count : 0;
  bool has_one_segment = indices.count + 1 == op_inputs(op).count;
  Values arrays = values_repeat(nest.arena, NULL, op->results.count);
  for (size_t i = has_one_segment ? nest.reduction_count : 0; i < arrays.count; i++) {
    Type type = type_row(op->results.at[i]->type, indices.count);
    type.sizes = rewritten_all(rewriter, type.sizes);
    arrays.at[i] = emit_scratch(nest.builder, type);
  }
  return emit_loops(&nest, indices, arrays);
}

void rewrite_as_loops(Rewriter *rewriter, const Op *op) {
  rewrite_bind_all(rewriter, op->results, emit_sequentially(rewriter, op, NO_VALUES));
}

const char *why_not_parallel(const Op *op) {
  Values neutral = op_group(op, LABEL_INIT);
  for (size_t i = 0; i < neutral.count; i++) {
    if (value_is_array(neutral.at[i])) {
      return "its operator works on arrays";
    }
  }
  if (op_has_flag(op, FLAG_SEQUENTIAL)) {
    return "it is marked #[sequential]";
  }
  Values stored = op->code == OP_SEGSCAN ? op->regions.at[0]->yields : neutral;
  return tuple_bytes(stored) > MAX_TUPLE_BYTES ? "its tuples are too wide for shared memory" : NULL;
}

// A single segment gets a space of one thread, whose results then lose that axis again.
static void give_segments_a_thread_each(Rewriter *rewriter, Op *op) {
  Builder *builder = rewriter->builder;
  Values sizes = rewritten_all(rewriter, op_inputs(op));
  size_t leading = sizes.count - 1;
  segmap_begin(builder,
               leading > 0 ? values_slice(sizes, 0, leading) : VALUES(literal_i64(builder, 1)));
  Values indices = values_slice(builder->region->parameters, 0, leading);
  Values results = body_end(builder, emit_sequentially(rewriter, op, indices));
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
    if (op->code == OP_OPEN || op_has_flag(op, FLAG_RAGGED)) {
      return false;
    }
    rewrite_as_loops(rewriter, op);
    return true;
  }
  // A team's own segops stay, as the host's do.
  if (op_is_team(op)) {
    return false;
  }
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

void pass_sequentialize(Pass *pass, Function *function) {
  Sequentializer state = {.pass = pass};
  rewrite_function(pass->module, function, pass->scratch, sequentialize_op, &state);
}
