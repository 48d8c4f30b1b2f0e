// Tiles can fold their totals along a row. So a reduction that reads them flattened is done row by
// row, which keeps its order:
//
//   sums = segreduce(n, m, k) |i, j, l| { ... }      sums = segreduce(n, m, k) |i, j, l| { ... }
//   flat = reshape(sums; shape: n * m)         =>    rows = segreduce(n, m) |i, j| { f(sums[i, j]) }
//   segreduce(n * m) |p| { f(flat[p]) }              segreduce(n) |i| { rows[i] }
#include "passes/tile/unflatten.h"

#include "ir/analysis/segops.h"
#include "ir/analysis/uses.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "kernels/contraction/contraction.h"
#include "passes/common/idioms.h"
#include "passes/common/loops.h"

typedef struct {
  Arena *arena;
  Uses uses;
  Map reshapes; // From each reader to its reshape, and from that to itself.
  // While a reader is being rewritten.
  const Op *reshape;
  Values indices;
} Unflattener;

// The reduction of one segment that alone reads a flat array, and all of it, or null.
static Op *flat_reader(const Unflattener *unflattener, const Value *flat) {
  Ops users = users_of(&unflattener->uses, flat);
  Value *position = NULL;
  for (size_t i = 0; i < users.count; i++) {
    const Op *user = users.at[i];
    if (!user || user->code != OP_INDEX || (position && op_value(user, LABEL_AT) != position)) {
      return NULL;
    }
    position = op_value(user, LABEL_AT);
  }
  if (!position || counter_limit(position) != value_size(flat, 0)) {
    return NULL;
  }
  Op *reader = position->region->parent;
  bool is_plain = reader->code == OP_SEGREDUCE && op_inputs(reader).count == 1 &&
                  reader->results.count == reduction_count(reader) && !why_not_parallel(reader);
  return is_plain && reader->parent == flat->op->parent ? reader : NULL;
}

static bool note_reshape(Op *op, void *state) {
  Unflattener *unflattener = state;
  if (op->code != OP_RESHAPE || value_rank(op->results.at[0]) != 1 || op_is_in_thread(op)) {
    return false;
  }
  const Value *totals = op->operands.at[0];
  const Op *producer = value_defined_by(totals, OP_SEGREDUCE);
  if (producer && value_rank(totals) > 1 && users_of(&unflattener->uses, totals).count == 1 &&
      find_tiling_of_segments(unflattener->arena, producer)) {
    Op *reader = flat_reader(unflattener, op->results.at[0]);
    if (reader && !map_get(&unflattener->reshapes, reader)) {
      map_put(&unflattener->reshapes, reader, op);
      map_put(&unflattener->reshapes, op, op);
    }
  }
  return false;
}

static Values reduce_rows(Rewriter *rewriter, const Op *reader, Values shape, Values inits) {
  Unflattener *unflattener = rewriter->state;
  Builder *builder = rewriter->builder;
  Op *rows = segop_begin_like(builder, reader, shape, inits);
  unflattener->indices = builder->region->parameters;
  Value *position = literal_i64(builder, 0);
  for (size_t axis = 0; axis < shape.count; axis++) {
    position = emit_mul(builder, position, shape.at[axis]);
    position = emit_add(builder, position, unflattener->indices.at[axis]);
  }
  region_end(builder, inline_region_guarded(rewriter, reader->regions.at[0], VALUES(position)));
  clone_region(rewriter, rows, op_operator(reader));
  return op_end(builder, rows);
}

static void reduce_by_axes(Rewriter *rewriter, const Op *reader, const Op *reshape) {
  Builder *builder = rewriter->builder;
  ((Unflattener *)rewriter->state)->reshape = reshape;
  rely_on(builder, rewritten_guards(rewriter, reshape->guards));
  Values shape = rewritten(rewriter, reshape->operands.at[0])->type.sizes;
  Values inits = rewritten_all(rewriter, op_group(reader, LABEL_INIT));
  Values totals = reduce_rows(rewriter, reader, shape, inits);
  while (--shape.count > 0) {
    Op *outer = segop_begin_like(builder, reader, shape, inits);
    region_end(builder, emit_rows(builder, totals, builder->region->parameters));
    clone_region(rewriter, outer, op_operator(reader));
    totals = op_end(builder, outer);
  }
  rewrite_bind_all(rewriter, reader->results, totals);
}

static bool unflatten_op(Rewriter *rewriter, Op *op) {
  const Unflattener *unflattener = rewriter->state;
  const Op *reshape = map_get(&unflattener->reshapes, op);
  if (reshape && reshape != op) {
    reduce_by_axes(rewriter, op, reshape);
  } else if (op->code == OP_INDEX && unflattener->reshape &&
             op->operands.at[0]->op == unflattener->reshape) {
    Value *totals = rewritten(rewriter, unflattener->reshape->operands.at[0]);
    rewrite_bind(rewriter, op->results.at[0],
                 emit_index(rewriter->builder, totals, unflattener->indices));
    return true;
  }
  return reshape != NULL;
}

void unflatten_readers(Pass *pass, Function *function) {
  if (!region_contains(function->body, OP_RESHAPE)) {
    return;
  }
  Unflattener unflattener = {pass->scratch, uses_find(pass->scratch, function),
                             .reshapes.arena = pass->scratch};
  walk_region(function->body, note_reshape, &unflattener);
  if (unflattener.reshapes.count > 0) {
    rewrite_function(pass->module, function, pass->scratch, unflatten_op, &unflattener);
  }
}
